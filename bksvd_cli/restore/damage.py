"""Which samples are to be filled, and tiles that follow them, so that work follows the damage."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bksvd_cli.errors import ImageError
from bksvd_cli.frames import Box, Flags, Frame, Indices, Series
from bksvd_cli.model.pyramid import block_sums, depths
from bksvd_cli.restore.arrays import Layout

CELL_HALVINGS = 3
CELL = 1 << CELL_HALVINGS  # Tiles are made of cells this many pixels a side.
LEAST_MARGIN = 3  # In cells: a search window's reach, and a patch.
MARGIN_PER_DEPTH = 3  # A hole sees this many times its depth around it,
MOST_BEYOND_DEPTH = 16  # but no more than its depth and this many cells.
TILE_CELLS = 64  # The longest side of a tile, unless it has a wide margin:
TILE_PER_MARGIN = 4  # then this many margins.
UNSPLIT_CELLS = 24  # Splitting a shorter tile seldom pays, and trying takes time.
TILE_OVERHEAD = 300  # What one more tile costs, as an area in cells.


class Tile(NamedTuple):
    """`inner` is filled from what `outer` holds."""

    inner: Box
    outer: Box


@dataclass(frozen=True)
class Damage:
    """Flags of (height, width, channels), or with one channel where all are alike.

    Attributes:
        wanted: to be filled.
        unseen: never read; all that is wanted, and perhaps more.
    """

    wanted: Flags
    unseen: Flags

    @classmethod
    def of(cls, frame: Frame, mask: Flags | None, grow: int) -> "Damage":
        """Without a mask, what is NaN or declared as no data is wanted."""
        height, width, _ = frame.pixels.shape
        if mask is None:
            absent = Frame(frame.pixels, frame.nodata).unseen()
            wanted = np.zeros((height, width, 1), bool) if absent is None else _merged(absent)
            wanted = wanted if frame.hidden is None else wanted & ~frame.hidden
        elif mask.shape[:2] == (height, width):
            wanted = _merged(mask.reshape(height, width, -1))
        else:
            raise ImageError(
                f"the mask is {mask.shape[1]}x{mask.shape[0]} but the image is {width}x{height}",
                "Give a mask of the image's size",
            )
        if grow:
            wanted = np.dstack([_grown(wanted[..., c], grow) for c in range(wanted.shape[2])])
        others = frame.unseen()
        unseen = wanted if others is None else _merged(wanted | others)
        if any(channel.all() for channel in np.moveaxis(unseen, -1, 0)) and wanted.any():
            raise ImageError(
                "every pixel is masked or without a value, so there is nothing to fill from",
                "Mask only the damage" + (", or lower --grow" if grow else ""),
            )
        return cls(wanted, unseen)

    def crop(self, box: Box) -> "Damage":
        return Damage(self.wanted[box.slices], self.unseen[box.slices])

    def planes(self, channels: slice) -> tuple[Flags, Flags]:
        """Where those channels were seen, and are wanted, with the channels first."""
        unseen, wanted = (
            np.moveaxis(flags if flags.shape[2] == 1 else flags[..., channels], -1, 0)
            for flags in (self.unseen, self.wanted)
        )
        return np.logical_not(unseen, order="C"), wanted

    def count(self) -> int:
        """How many pixels are wanted, in any channel."""
        return int(np.count_nonzero(_in_any_channel(self.wanted)))

    def tiles(self) -> list[Tile]:
        """Tiles whose inner boxes do not overlap, and hold all that is wanted."""
        wanted = _cells(_in_any_channel(self.wanted))
        seen = [_cells(~channel) for channel in np.moveaxis(self.unseen, -1, 0)]
        deepest = np.max([depths(cells, max(cells.shape), wanted) for cells in seen], axis=0)
        reach = np.minimum(MARGIN_PER_DEPTH * deepest, deepest + MOST_BEYOND_DEPTH)
        return _tiles_for(wanted * (LEAST_MARGIN + reach), self.wanted.shape)


class _DamagedFrames(Sequence[Frame]):
    def __init__(self, frames: Sequence[Frame], masks: Sequence[Flags] | None, grow: int) -> None:
        self._frames, self._masks, self._grow = frames, masks, grow
        self._latest: dict[int, Frame] = {}

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, index: Any) -> Any:
        if index not in self._latest:
            frame, mask = self._frames[index], None if self._masks is None else self._masks[index]
            unseen = Damage.of(frame, mask, self._grow).unseen
            self._latest = {index: Frame(frame.pixels, unseen)}
        return self._latest[index]


def with_damage(series: Series, masks: Sequence[Flags] | None, grow: int = 0) -> Series:
    """The series, with all that must not be read marked as no data."""
    return replace(series, frames=_DamagedFrames(series.frames, masks, grow))


def masks_for(mask: ArrayLike, layout: Layout) -> list[Flags]:
    """An array's mask as one for each frame. It is (height, width), or shaped like the array."""
    flags, (*leading, height, width, channels) = np.asarray(mask), layout.shape
    if flags.dtype.kind not in "buif":
        raise ImageError(f"an array of {flags.dtype} is not a mask", "Pass True where to fill")
    flags = flags.astype(bool, copy=False)
    if flags.ndim == 2:
        return [flags] * math.prod(leading)
    if flags.ndim == len(layout.shape):
        own = np.moveaxis(flags, -1 if layout.channel_axis is None else layout.channel_axis, -1)
        if own.shape[:-1] == layout.shape[:-1] and own.shape[-1] in (1, channels):
            own = own[..., : channels - (layout.alpha is not None)]
            return list(own.reshape(-1, *own.shape[-3:]))
    raise ImageError(
        f"a mask of shape {flags.shape} does not fit the image",
        f"Pass one of shape {(height, width)}, or one shaped like the image",
    )


def _merged(flags: Flags) -> Flags:
    alike = all(np.array_equal(flags[..., 0], flags[..., c]) for c in range(1, flags.shape[2]))
    return flags[..., :1] if alike else flags


def _in_any_channel(flags: Flags) -> Flags:
    return reduce(np.logical_or, np.moveaxis(flags, -1, 0))


def _cells(flags: Flags) -> Flags:
    for _ in range(CELL_HALVINGS):
        flags = block_sums(flags)
    return flags


def _grown(mask: Flags, pixels: int) -> Flags:
    from skimage.morphology import isotropic_dilation  # Slow to import, and seldom needed.

    pixels, grown = min(pixels, sum(mask.shape)), np.zeros(mask.shape, bool)
    for _, outer in _tiles_for(_cells(mask) * -(-pixels // CELL), mask.shape):
        # The half makes a step of one pixel include the diagonal neighbours.
        grown[outer.slices] |= isotropic_dilation(mask[outer.slices], pixels + 0.5)
    return grown


def _tiles_for(margins: Indices, shape: tuple[int, ...]) -> list[Tile]:
    """Cover the cells that have a margin, and turn cells into pixels."""

    def in_pixels(box: Box) -> Box:
        return Box(*(CELL * side for side in box)).grown(0, *shape[:2])

    whole = _tight(margins, Box(0, 0, *margins.shape))
    return [Tile(*map(in_pixels, tile)) for tile in _split(margins, whole)] if whole else []


def _tight(margins: Indices, box: Box) -> Tile | None:
    """The least tile for the marked cells of `box`."""
    part = margins[box.slices]
    rows, columns = (np.flatnonzero(part.any(axis=axis)).tolist() for axis in (1, 0))
    if not rows:
        return None
    top, left = box.top, box.left
    inner = Box(top + rows[0], left + columns[0], top + rows[-1] + 1, left + columns[-1] + 1)
    return Tile(inner, inner.grown(int(part.max()), *margins.shape))


def _cost(tile: Tile) -> int:
    top, left, bottom, right = tile.outer
    return (bottom - top) * (right - left) + TILE_OVERHEAD


def _split(margins: Indices, tile: Tile) -> Iterator[Tile]:
    """Cut across the longer side, at the shallowest damage near the middle, while that pays."""
    box, part = tile.inner, margins[tile.inner.slices]
    tall = part.shape[0] >= part.shape[1]
    profile = part.max(axis=1 if tall else 0)
    length = len(profile)
    if length > UNSPLIT_CELLS:
        cuts = np.arange(length // 4, length - length // 4)
        cut = int(cuts[np.lexsort((np.abs(2 * cuts - length), profile[cuts]))[0]])
        if tall:
            halves = box._replace(bottom=box.top + cut), box._replace(top=box.top + cut)
        else:
            halves = box._replace(right=box.left + cut), box._replace(left=box.left + cut)
        parts = [tight for half in halves if (tight := _tight(margins, half))]
        pieces = [piece for half_tile in parts for piece in _split(margins, half_tile)]
        too_long = length > max(TILE_CELLS, TILE_PER_MARGIN * profile.max())
        if too_long or sum(map(_cost, pieces)) < _cost(tile):
            yield from pieces
            return
    yield tile
