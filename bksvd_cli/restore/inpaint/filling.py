"""Filling a frame: each group of channels in its own scale, in tiles that follow the damage."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from bksvd_cli.frames import (
    Box,
    Doubles,
    Estimate,
    Flags,
    Floats,
    Frame,
    Restored,
    Samples,
    Tally,
    result_type,
)
from bksvd_cli.model.inpaint.channels import fill_channels
from bksvd_cli.model.inpaint.fill import Recipe, fill_planes
from bksvd_cli.model.inpaint.guided import with_neighbours
from bksvd_cli.model.inpaint.motion import View
from bksvd_cli.model.inpaint.texture import texture_for
from bksvd_cli.reports import Progress, no_progress, part_of, share_of
from bksvd_cli.restore.inpaint.damage import Damage
from bksvd_cli.restore.tiles import Item, Tile, map_tiles

LARGEST_VALUE = 1e9  # In units of a scale; beyond it, sums of squares would overflow float32.
SHARED_AREA = 1 << 20  # Pixels. Larger tiles and frames are filled one at a time, for memory.
FEATHER = 0.5  # Of its margin: how far a tile's fill fades into that of an earlier one.


@dataclass(frozen=True)
class Scale:
    """The map from some channels to planes in which detail below 1 does not matter."""

    channels: slice
    offsets: Doubles
    unit: float

    def planes_of(self, pixels: Samples, seen: Flags) -> Floats:
        """(channels, height, width), with 0 where the pixels were not seen."""
        kind = result_type(pixels)
        values = np.moveaxis(pixels[..., self.channels], -1, 0).astype(kind, order="C")
        offsets = self.offsets.astype(kind)[:, None, None]
        np.copyto(values, offsets, where=~seen)
        with np.errstate(over="ignore"):
            values = (values - offsets) / kind(self.unit)
        return np.clip(values, -LARGEST_VALUE, LARGEST_VALUE, out=values).astype("f4", copy=False)

    def pixels_of(self, planes: Floats, kind: type[np.floating]) -> Samples:
        """The inverse of `planes_of`."""
        return np.moveaxis(planes, 0, -1).astype(kind) * kind(self.unit) + self.offsets.astype(kind)

    def stds_of(self, variance: Floats) -> Floats:
        """The pixels' standard deviations, from the planes' variance."""
        return np.moveaxis(np.sqrt(variance), 0, -1) * np.float32(self.unit)


Neighbours = Callable[[Scale, Box], Iterable[Iterable[View]]]
"""For each way along an axis, the other frames around a box, the nearest first."""


@dataclass(frozen=True)
class Filler:
    """How one group of channels is filled.

    Attributes:
        grain: the noise, in units of the scale, that even thin damage gets; None for no texture.
    """

    scale: Scale
    recipe: Recipe
    grain: float | None

    def fill(
        self,
        planes: Floats,
        *,
        seen: Flags,
        wanted: Flags,
        random: np.random.Generator,
        with_variance: bool = False,
        progress: Progress = no_progress,
    ) -> Estimate:
        """With texture, which counts as error. The flags have the channels first."""
        planes, variance = fill_channels(
            planes, seen, wanted, self.recipe, with_variance=with_variance, progress=progress
        )
        if self.grain is not None:
            texture = texture_for(planes, np.logical_or.reduce(seen), self.grain, random)
            if texture is not None:
                planes = planes + texture
                variance = None if variance is None else variance + np.square(texture)
        return Estimate(planes, variance)

    def smoothly(self, planes: Floats, seen: Flags, wanted: Flags) -> Floats:
        """Without texture, and with the same flags for all channels."""
        return fill_planes(planes, seen, wanted, self.recipe).planes


def fill_frame(
    frame: Frame,
    damage: Damage,
    fillers: Sequence[Filler],
    region: Box,
    *,
    neighbours: Neighbours | None = None,
    seed: int = 0,
    with_std: bool = False,
    progress: Progress = no_progress,
) -> Restored:
    """Fill a region, from the same tiles as for the whole frame. Other pixels keep their values."""
    pixels = frame.pixels[region.slices].astype(result_type(frame.pixels))
    deviation = np.zeros(pixels.shape, np.float32) if with_std else None
    tiles = [tile for tile in damage.tiles if tile.outer.overlap(region)]
    small = [tile for tile in tiles if tile.outer.area <= SHARED_AREA]
    large = [tile for tile in tiles if tile.outer.area > SHARED_AREA]

    def work(tile: Tile, progress: Progress) -> Restored:
        random = np.random.default_rng([seed, *tile.inner])
        return _fill_tile(
            frame, damage, tile.outer, fillers, neighbours, random, with_std, progress
        )

    middle = sum(t.inner.area for t in small) / max(sum(t.inner.area for t in tiles), 1)
    results = chain(
        map_tiles(work, small, part_of(progress, 0, middle)),
        one_at_a_time(work, large, part_of(progress, middle, 1)),
    )
    written = np.zeros(pixels.shape[:2], bool)
    for tile, result in zip(small + large, results, strict=True):
        box = tile.outer.overlap(region) or region
        source, target = box.within(tile.outer).slices, box.within(region).slices
        where = np.nonzero(np.broadcast_to(damage.wanted[box.slices], pixels[target].shape))
        shares = _shares(tile, where[0] + box.top, where[1] + box.left)
        shares = np.where(written[target][where[:2]], shares, 1)
        for whole, part in ((pixels, result.pixels), (deviation, result.std)):
            if whole is not None and part is not None:
                new = part[source][where]
                old = np.where(shares < 1, whole[target][where], new)
                whole[target][where] = np.where(shares > 0, old + shares * (new - old), old)
        written[target][where[:2]] = True
    return Restored(pixels, deviation, tally=Tally(guessed=damage.guessed(tiles, region)))


def one_at_a_time(
    work: Callable[[Item, Progress], Restored], items: Sequence[Item], progress: Progress
) -> Iterator[Restored]:
    """Like `map_tiles`, but the threads share only the work within an item."""
    return (work(item, share_of(progress, at, len(items))) for at, item in enumerate(items))


def _shares(tile: Tile, rows: Samples, columns: Samples) -> Doubles:
    """1 inside the tile, and falling to 0 in its margin."""
    top, left, bottom, right = tile.inner
    outside = np.max([top - rows, rows + 1 - bottom, left - columns, columns + 1 - right], axis=0)
    margin = max(abs(near - far) for near, far in zip(*tile, strict=True))
    return np.clip(1 - outside / (FEATHER * margin + 1), 0, 1)


def _fill_tile(
    frame: Frame,
    damage: Damage,
    box: Box,
    fillers: Sequence[Filler],
    neighbours: Neighbours | None,
    random: np.random.Generator,
    with_std: bool,
    progress: Progress,
) -> Restored:
    """The result is good at the wanted samples alone."""
    pixels, damage = frame.pixels[box.slices], damage.crop(box)
    values = np.empty(pixels.shape, result_type(pixels))
    deviation = np.empty(pixels.shape, np.float32) if with_std else None
    for index, filler in enumerate(fillers):
        scale = filler.scale
        seen, wanted = damage.planes(scale.channels)
        if not wanted.any():
            continue
        planes, anywhere = scale.planes_of(pixels, seen), np.logical_or.reduce(seen)
        seen[~seen.any(axis=(1, 2))] = anywhere  # A blind channel goes along as zeros.
        fill = partial(filler.fill, seen=seen, wanted=wanted, random=random)
        estimate = fill(
            planes, with_variance=with_std, progress=share_of(progress, index, len(fillers))
        )
        if neighbours and (ours := np.logical_and.reduce(seen)).any():
            others = neighbours(scale, box)
            estimate = with_neighbours(
                estimate,
                View.of(planes, ours),
                np.logical_or.reduce(wanted),
                others,
                filler.smoothly,
                fill,
            )
        values[..., scale.channels] = scale.pixels_of(estimate.planes, values.dtype.type)
        if deviation is not None and estimate.variance is not None:
            deviation[..., scale.channels] = scale.stds_of(estimate.variance)
    return Restored(values, deviation)
