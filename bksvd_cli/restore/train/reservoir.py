"""A fair sample of patches from any number of images, in memory that does not grow with them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Doubles, Flags, Floats, Frame, Series
from bksvd_cli.kernels.lanes import aligned_zeros
from bksvd_cli.model.noise.estimate import estimate_groups
from bksvd_cli.model.sparse.learning import TrainingPatches
from bksvd_cli.restore.adapt import training_patches
from bksvd_cli.restore.mosaic import packed
from bksvd_cli.restore.sampling import median_and_contrast, sample_parts
from bksvd_cli.settings import NoiseKind

MODEL_ERROR = 1 / 40  # Of the contrast: what a few atoms leave of a noise-free photograph.
LEAST_NOISE_PIXELS = 1024  # With fewer, detail cannot be told from noise, and is taken for detail.
LARGEST = 1e6  # Units. Values further out mark bad pixels, and would overflow float32's sums.
CHUNK = 4096  # Patches copied at once.


class GreySample(NamedTuple):
    """Parts of one grey picture or stack, divided by `unit`: its noise `sigma`, or more."""

    planes: list[tuple[Floats, Flags | None]]
    unit: float
    sigma: float


def _greys(frame: Frame, spans: list[slice]) -> Iterator[tuple[Doubles, Flags | None]]:
    """Brightness, scaled to have one channel's noise, and then each channel that is no colour."""
    unseen, count = frame.unseen(), frame.pixels.shape[2]
    for span in spans:
        channels = range(count)[span]
        seen = None if unseen is None else np.logical_not(unseen[..., channels].any(axis=2))
        grey = np.zeros(frame.pixels.shape[:2])
        for c in channels:
            np.add(grey, frame.pixels[..., c], out=grey, where=True if seen is None else seen)
        yield (grey if len(channels) == 1 else grey / math.sqrt(len(channels))), seen


def sources_in(series: Series, sigma: float | None, seed: int) -> Iterator[GreySample]:
    """The grey pictures of a series that are not blank. Their noise is measured unless given.

    A mosaic stays one grey picture, because `denoise` codes it so.
    """
    parts = sample_parts(series, seed)
    for planes in zip(*(list(_greys(part, series.spans)) for part in parts), strict=True):
        values = np.concatenate([p.ravel() if seen is None else p[seen] for p, seen in planes])
        if not len(values) or not np.ptp(values):
            continue
        median, contrast = median_and_contrast(values)
        noise = sigma or 0.0
        if sigma is None and len(values) >= LEAST_NOISE_PIXELS:
            noise = _noise_of(planes, mosaic=bool(series.mosaic))
        unit = sigma or max(noise, MODEL_ERROR * contrast)
        scaled = ((np.clip((p - median) / unit, -LARGEST, LARGEST), seen) for p, seen in planes)
        yield GreySample([(plane.astype(np.float32), seen) for plane, seen in scaled], unit, noise)


def _noise_of(planes: tuple[tuple[Doubles, Flags | None], ...], *, mosaic: bool) -> float:
    """A mosaic's colours are measured apart, or its pattern would pass for noise."""
    marked = (plane if seen is None else np.where(seen, plane, np.nan) for plane, seen in planes)
    parts = [Frame(packed(plane, np.nan) if mosaic else plane[..., None]) for plane in marked]
    groups = estimate_groups(parts, None, NoiseKind.WHITE)
    return math.sqrt(np.mean([c.sigma**2 for group in groups for c in group.channels]))


class Reservoir:
    """Holds up to `capacity` patches; each one offered is equally likely to be among them."""

    def __init__(self, capacity: int, size: int, seed: int) -> None:
        self.capacity, self.size, self.offered = capacity, size, 0
        self._random = np.random.default_rng(seed)
        self._patches = aligned_zeros(0, size * size)
        self._masks: Floats | None = None
        self._held = 0

    def offer(self, source: GreySample) -> int:
        """Let some of its patches in, in place of older ones, and return how many it has."""
        examples = training_patches(source.planes, self.size)
        count = len(examples.corners)
        if not count:
            return 0
        self.offered += count
        free = min(self.capacity - self._held, count)
        taken = int(
            np.clip(self._random.binomial(self.capacity, count / self.offered), free, count)
        )
        slots = self._random.choice(self._held, taken - free, replace=False)
        slots = np.concatenate([slots, self._held + np.arange(free)])
        corners = np.sort(self._random.choice(examples.corners, taken, replace=False))
        self._make_room(self._held + free, gaps=examples.mask is not None)
        for first in range(0, taken, CHUNK):
            some = slice(first, first + CHUNK)
            patches, masks = examples.cut(corners[some], self.size)
            self._patches[slots[some]] = patches[:, : self.size**2]
            if self._masks is not None:
                self._masks[slots[some]] = 1 if masks is None else masks[:, : self.size**2]
        self._held += free
        return count

    def _make_room(self, count: int, *, gaps: bool) -> None:
        """Grow by doubling, since the capacity may be far above what the images hold."""
        if gaps and self._masks is None:
            self._masks = aligned_zeros(*self._patches.shape)
            self._masks[:] = 1
        if count > len(self._patches):
            rows = min(2 * count, self.capacity)
            self._patches = _lengthened(self._patches, rows)
            self._masks = None if self._masks is None else _lengthened(self._masks, rows)

    def examples(self) -> TrainingPatches:
        """The patches, one below the other."""
        corners = np.arange(self._held, dtype=np.int32) * self.size**2
        masks = None if self._masks is None else self._masks.reshape(-1, self.size)
        return TrainingPatches(self._patches.reshape(-1, self.size), corners, masks)


def _lengthened(rows: Floats, count: int) -> Floats:
    longer = aligned_zeros(count, rows.shape[1])
    longer[: len(rows)] = rows
    return longer
