"""Which frames of a series help one another, and the window that slides along them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bksvd_cli.frames import Box, Floats, Samples, Series
from bksvd_cli.model.noise.bands import WIDTHS
from bksvd_cli.model.refiner import RefinerInput, refine
from bksvd_cli.model.stacks.alignment import Guide, offsets_in
from bksvd_cli.model.stacks.warping import warps_for
from bksvd_cli.model.stacks.window import Member, restore_window
from bksvd_cli.restore.adapt import FittedCoder
from bksvd_cli.restore.denoise.planes import restore_planes
from bksvd_cli.restore.denoise.preparing import Prepared
from bksvd_cli.restore.tiles import grid_of

HELD_PIXELS = 1 << 26  # Frames of several tiles are finished together, about this much at a time.
PROBE_SIDE = 256
LEAST_FRESH = 0.9  # Of the power removed from two frames, what their difference must have.


@dataclass
class Estimated:
    """One group of channels in a tile of a frame.

    Attributes:
        alone: the patch estimate of the white planes.
        step: the scene's shift from the frame before; None at a scene's start.
    """

    tile: Prepared
    alone: Floats
    step: tuple[int, int] | None = None
    _sums: Floats | None = None
    _counts: Floats = field(default_factory=lambda: np.zeros((1, 1), np.float32))

    @cached_property
    def guide(self) -> Guide:
        return Guide(self.alone[0])

    @cached_property
    def removed(self) -> Floats:
        """From the first stabilised plane."""
        return -self.tile.whitening.change_for(self.alone)[0]

    def step_to(self, later: "Estimated") -> tuple[int, int] | None:
        """None at a cut. So too if they share their noise, which would then pass for the scene.

        Repeated, interpolated and averaged frames do: they differ by less than was removed.
        """
        change = self.tile.stabiliser.planes[0] - later.tile.stabiliser.planes[0]
        steps = np.diff([change, self.removed, later.removed])
        for seen in (self.tile.seen, later.tile.seen):
            steps *= True if seen is None else seen[:, 1:] & seen[:, :-1]
        apart, *removed = np.einsum("cij,cij->c", steps, steps)
        return None if apart < LEAST_FRESH * sum(removed) else self.guide.shift_to(later.guide)

    def add(self, planes: Floats, weights: Floats) -> None:
        planes *= weights
        self._sums = planes if self._sums is None else np.add(self._sums, planes, out=self._sums)
        self._counts = self._counts + weights

    def joint(self) -> tuple[Samples, Samples] | None:
        """The mean over its windows: the estimate, and the clues. None if it had no neighbour."""
        if self._sums is None:
            return None
        change, clues = np.split(
            self._sums / np.where(self._counts, self._counts, 1), [len(self.alone)]
        )
        return self.alone + change, clues


def runs_of(series: Series, neighbours: int) -> Iterator[list[int]]:
    """The indices of frames that lie along one axis, for all frames."""
    axes = series.frame_axes
    indices = np.arange(series.count).reshape([length for _, length in axes])
    related = series.related_axes
    if not (neighbours and related):
        yield from indices.reshape(-1, 1).tolist()
        return
    if len(related) > 1:
        related.sort(
            key=lambda axis: (
                _change(series, indices, axis) / math.log(1 + min(axes[axis][1], 2 * neighbours))
            )
        )
    tiled = len(grid_of(series.box, series.box)) > 1
    most = max(HELD_PIXELS // series.box.area, 4 * neighbours)
    for line in np.moveaxis(indices, related[0], -1).reshape(-1, indices.shape[related[0]]):
        parts = -(-len(line) // most) if tiled else 1
        yield from (part.tolist() for part in np.array_split(line, parts))


def _change(series: Series, indices: np.ndarray, axis: int) -> float:
    """The mean squared difference between two neighbours in the middle of the series."""
    middle = [(length - 1) // 2 for length in indices.shape]
    beside = [at + (index == axis) for index, at in enumerate(middle)]
    top, left = (max(side - PROBE_SIDE, 0) // 2 for side in series.box.shape)
    box = Box(top, left, top + PROBE_SIDE, left + PROBE_SIDE).grown(0, *series.box.shape)
    frames = (series.read(int(indices[*at]), box) for at in (middle, beside))
    one, other = (
        np.ma.array(frame.pixels * 1.0, mask=False if (lost := frame.unseen()) is None else lost)
        for frame in frames
    )
    return float(np.ma.filled(np.square(one - other).mean(), np.inf))


def restore_cosines(
    planes: Floats, coder: FittedCoder, origin: tuple[int, int], *, refined: bool
) -> Floats:
    """The first plane of a window's DCT is a picture like any other, so it can be refined."""
    estimate = restore_planes(planes, coder.for_windows(), origin=origin)
    if refined:
        unit, levels = np.ones((1, 1), np.float32), np.ones((1, len(WIDTHS), 1, 1), np.float32)
        scene = RefinerInput(
            planes[:1] - estimate[:1], estimate[:1], unit, levels, coder.schedule.grade
        )
        estimate[:1] += refine(scene).correction
    return estimate


def with_neighbours(
    frames: Iterable[Estimated], restore: Callable[[Floats], Floats], neighbours: int
) -> Iterator[Estimated]:
    """The same frames, each restored in the half-overlapping windows that hold it.

    `restore` takes the planes of a window's DCT. No window reaches across a cut.
    """
    length, held, fresh = max(2 * neighbours, 3), list[Estimated](), 0
    for frame in frames:
        step = held[-1].step_to(frame) if held else None
        if step is None:
            _restore(held[-length:] if fresh else [], restore)
            yield from held
            held, fresh = [], 0
        frame.step, fresh = step, fresh + 1
        held.append(frame)
        if len(held) >= length and fresh >= neighbours:
            _restore(held[-length:], restore)
            yield from held[: 1 - length]
            held, fresh = held[1 - length :], 0
    _restore(held[-length:] if fresh else [], restore)
    yield from held


def _restore(frames: list[Estimated], restore: Callable[[Floats], Floats]) -> None:
    if len(frames) < 2:
        return
    members = [Member(f.tile.whitening.white, f.alone, f.tile.seen) for f in frames]
    offsets = offsets_in([f.guide for f in frames], [f.step or (0, 0) for f in frames])
    warps = warps_for(offsets, frames[0].alone.shape[1:])
    results = restore_window(members, warps, restore)
    # A frame at a window's end has neighbours on one side only, and counts less.
    taper = np.sin(np.pi * (np.arange(len(frames), dtype=np.float32) + 0.5) / len(frames))
    for frame, (planes, valid), weight in zip(frames, results, taper, strict=True):
        frame.add(planes, weight * valid)
