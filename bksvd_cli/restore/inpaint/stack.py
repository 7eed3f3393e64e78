"""The frames of a series as they help to fill one another, along depth and time."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice
from threading import Lock

import numpy as np

from bksvd_cli.frames import Box, Estimate, Flags, Frame, Restored, Series
from bksvd_cli.model.inpaint.guided import ALIKE, between
from bksvd_cli.model.inpaint.motion import View
from bksvd_cli.parallel import thread_count
from bksvd_cli.restore.inpaint.damage import Damage, full_channels, nothing_to_fill_from
from bksvd_cli.restore.inpaint.filling import SHARED_AREA, Filler, Neighbours, Scale
from bksvd_cli.restore.tiles import MARGIN, boxes_of, grid_of
from bksvd_cli.settings import InpaintSettings

MOTION = 32  # Pixels around a tile in which a neighbour is searched.
JUDGED_SIDE = 512  # Of the part that tells whether the frames beside a lost one are related.
ORDERED_AXES = "ZT"  # Along the others, frames may have nothing to do with each other.

Pair = tuple[int, int]


class Stack:
    """A series with its damage. `masks` has one for each frame, or is None to fill no-data."""

    def __init__(
        self, series: Series, masks: Sequence[Flags] | None, settings: InpaintSettings
    ) -> None:
        self._series, self._masks, self._grow = series, masks, settings.grow
        self._reach = settings.reach
        self.is_shared = series.box.area <= SHARED_AREA  # Threads then take whole frames.
        at_once = thread_count() if self.is_shared else 1
        held = 2 * self._reach * len(list(self._ways(0))) + at_once  # Each tile asks again.
        self._held, self._lock = lru_cache(held)(self._read), Lock()
        self.has_neighbours = any(before or after for _, before, after in self._ways(0))
        self._pairs: dict[tuple[int, int], Pair | None] = {}

    def _read(self, index: int) -> tuple[Frame, Damage]:
        frame, mask = self._series.read(index), None if self._masks is None else self._masks[index]
        return frame, Damage.of(frame, mask, self._grow, cells=self._series.cells)

    def read(self, index: int) -> tuple[Frame, Damage]:
        with self._lock:
            return self._held(index)

    def _ways(self, index: int) -> Iterator[tuple[str, range, range]]:
        """For each axis that relates frames: its name, and those before and after, outward."""
        axes = self._series.frame_axes
        for number in self._series.related_axes:
            name, length = axes[number]
            step = math.prod(later for _, later in axes[number + 1 :])
            at = index // step % length
            before = range(index - step, index - (at + 1) * step, -step)
            after = range(index + step, index + (length - at) * step, step)
            yield name, before[: self._reach], after[: self._reach]

    def _has(self, index: int, scale: Scale) -> bool:
        return bool(self.read(index)[1].planes(scale.channels)[0].all(axis=0).any())

    def _view(self, index: int, scale: Scale, box: Box, margin: int = 0) -> View | None:
        """With a margin all round, which is unseen beyond the frame. None if nothing was seen."""
        (frame, damage), outer = self.read(index), box.grown(margin, *self._series.box.shape)
        seen = np.logical_and.reduce(damage.crop(outer).planes(scale.channels)[0])
        if not seen.any():
            return None
        planes = scale.planes_of(frame.pixels[outer.slices], seen)
        room = margin - abs(np.subtract(box, outer)).reshape(2, 2).T
        return View.of(np.pad(planes, [(0, 0), *room]), np.pad(seen, room))

    def neighbours_of(self, index: int) -> Neighbours | None:
        ways = [way for _, *both in self._ways(index) for way in both if way]

        def views(scale: Scale, box: Box) -> list[Iterator[View]]:
            view = partial(self._view, scale=scale, box=box, margin=MOTION)
            return [filter(None, map(view, way)) for way in ways]

        return views if ways else None

    def blind_frames(self) -> dict[int, bool]:
        """The frames that have a channel with nothing to fill from, and whether all are so."""
        first = self._series.read(0)
        whole = first.pixels.dtype.kind != "f" and first.nodata is None and first.hidden is None
        blind = {}
        for index in range(0 if whole and self._masks is None else self._series.count):
            if (damage := self.read(index)[1]).lost is not None:
                blind[index] = bool(damage.unseen.all())
                if not self.has_neighbours:
                    self._refuse_if_masked(index)
        return blind

    def _refuse_if_masked(self, index: int) -> None:
        """A channel that came without values may pass through, but not one that a mask emptied."""
        frame, damage = self.read(index)
        absent = frame.unseen()
        if absent is None or (full_channels(damage.unseen) & ~full_channels(absent)).any():
            raise nothing_to_fill_from(self._grow)

    def _lost(self, index: int, fillers: Sequence[Filler]) -> list[Filler]:
        lost, count = self.read(index)[1].lost, self._series.shape[2]
        channels = np.broadcast_to(False if lost is None else lost.any(axis=(0, 1)), count)
        return [filler for filler in fillers if channels[filler.scale.channels].any()]

    def can_bridge(self, index: int, fillers: Sequence[Filler]) -> bool:
        """Whether the channels that are wholly lost can be made from other frames."""
        scales = [filler.scale for filler in self._lost(index, fillers)]
        if scales and all(self._pair(index, scale) for scale in scales):
            return True
        self._refuse_if_masked(index)
        return False

    def _pair(self, index: int, scale: Scale) -> Pair | None:
        """The nearest frames with values on both sides, or at an end the two nearest.

        Of several axes, it takes that along which they agree best.
        """
        key = index, scale.channels.start
        if key not in self._pairs:
            boxes, found = boxes_of(self._series.box, JUDGED_SIDE), []
            for name, *ways in self._ways(index):
                before, after = (
                    [*islice((i for i in way if self._has(i, scale)), 2)] for way in ways
                )
                near = (before[:1] + after[:1]) if before and after else before or after
                if not near:
                    continue
                pair = near[0], near[-1]
                one, other = (self._view(i, scale, boxes[len(boxes) // 2]) for i in pair)
                alike = between(one, other, 0.5)[1] if one and other and len(near) > 1 else 0.0
                if name in ORDERED_AXES or alike >= ALIKE:
                    found.append((bool(before and after), alike, pair))
            self._pairs[key] = max(found)[2] if found else None
        return self._pairs[key]

    def with_lost_planes(
        self, index: int, filled: Restored, region: Box, fillers: Sequence[Filler]
    ) -> Restored:
        """`filled`, whose arrays are overwritten, with the channels that were wholly lost."""
        damage = self.read(index)[1].crop(region)
        if damage.lost is None or not self.can_bridge(index, fillers):
            return filled
        lost = np.broadcast_to(damage.lost, filled.pixels.shape)
        for filler in self._lost(index, fillers):
            scale = filler.scale
            for inner, outer in grid_of(self._series.box, self._series.box, 2 * MARGIN):
                if not (box := inner.overlap(region)):
                    continue
                planes, variance = self._between(index, filler, outer)
                source = box.within(outer).slices
                target = (*box.within(region).slices, scale.channels)
                pixels = scale.pixels_of(planes, filled.pixels.dtype.type)
                np.copyto(filled.pixels[target], pixels[source], where=lost[target])
                if filled.std is not None and variance is not None:
                    std = scale.stds_of(variance)
                    np.copyto(filled.std[target], std[source], where=lost[target])
        return filled

    def _between(self, index: int, filler: Filler, box: Box) -> Estimate:
        scale = filler.scale
        first, second = self._pair(index, scale) or (index, index)
        one, other = (self._view(i, scale, box) for i in (first, second))
        one, other = one or other, other or one
        if one is None or other is None:  # Neither saw this part: the usual level is all there is.
            blank = np.zeros((len(scale.offsets), *box.shape), np.float32)
            return Estimate(blank, blank + np.inf)
        share = (index - first) / (second - first) if first < index < second else 0.0
        one, other = (
            view if view.seen.all() else View(filler.smoothly(*view, ~view.seen), view.seen)
            for view in (one, other)
        )
        return between(one, other, share)[0]
