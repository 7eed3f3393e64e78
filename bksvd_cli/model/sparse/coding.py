"""Sparse coding of patches, and of whole planes, whose noise is white with variance 1."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from bksvd_cli.frames import Flags, Floats, Indices
from bksvd_cli.kernels import coding, overlap
from bksvd_cli.kernels.coding import Moments, Source, Target
from bksvd_cli.kernels.lanes import aligned_copy, aligned_empty, aligned_zeros, padded
from bksvd_cli.kernels.pursuit import BATCH, WIDE, Scratch, Tables
from bksvd_cli.kernels.rules import ThresholdRule
from bksvd_cli.model.patches import Band, Grid, average_bands, cut_patches, taper_of
from bksvd_cli.reports import Progress, no_progress

CHUNK = 5600  # Patches cut, coded and added back at once, while they are in cache.
NOTHING = aligned_zeros(0)
NO_MOMENTS = Moments(aligned_zeros(0, 0), aligned_zeros(0, 0), aligned_zeros(0), aligned_zeros(0))


@dataclass(frozen=True)
class Thresholds:
    """When an atom is added: while Q^2 / S exceeds max(first - fall * atoms so far, last).

    Departure: lambda is 0, and these stand in for it. The threshold falls because a patch that has
    needed several atoms probably needs another.

    Attributes:
        flat: a patch whose variance is below this gets no atoms, and costs no search.
        leak: the share of its residual that a patch keeps for each atom chosen, to stand for those
            too weak to be. Coding stops when that is all of it: such a patch is not sparse.
    """

    first: float
    fall: float = 0.0
    last: float = 0.0
    flat: float = 0.0
    leak: float = 0.0
    noise: ClassVar[float] = 1.0

    def raised_to(self, level: float) -> "Thresholds":
        """Those that suit noise of this deviation, if it is above 1."""
        scale = max(level, 1) ** 2
        return replace(
            self, first=scale * self.first, fall=scale * self.fall, last=scale * self.last
        )


class Centred(NamedTuple):
    """What `AnyCoder.centre` measured on each patch's seen pixels."""

    means: Floats
    energies: Floats
    counts: Floats
    masks: Floats  # A single row if no masks were given.


class AnyCoder(ABC):
    """A dictionary, laid out so that any thread can code patches with it.

    Attributes:
        atoms: (K, P * P).
        size: P.
        most: the most atoms that a pursuit adds to one patch.
    """

    def __init__(self, atoms: Floats, most: int | None, costs: Floats | None = None) -> None:
        count, pixels = atoms.shape
        self.atoms, self.size, self.most = atoms, math.isqrt(pixels), min(most or pixels, pixels)
        rows = aligned_zeros(padded(count, WIDE), padded(pixels))
        rows[:count, :pixels] = atoms
        blocks = rows.reshape(-1, WIDE, rows.shape[1]).transpose(0, 2, 1)
        gram, all_costs = aligned_zeros(len(rows), len(rows)), aligned_zeros(len(rows))
        np.matmul(rows, rows.T, out=gram)
        if costs is not None:
            all_costs[:count] = costs
        self.tables = Tables(
            rows, aligned_copy([blocks, blocks**2]), gram, aligned_copy(gram.diagonal()), all_costs
        )
        self._whole = aligned_copy([np.arange(rows.shape[1]) < pixels])

    @abstractmethod
    def code(
        self, patches: Floats, masks: Floats | None = None, moments: Moments = NO_MOMENTS
    ) -> Floats:
        """Replace each patch by its posterior mean (eq. 25), and return its degrees of freedom.

        patches and masks (1 where seen) are as `cut_patches` makes them. A patch with no seen pixel
        has infinite freedom.
        """

    def new_moments(self) -> Moments:
        """Empty sums for `code` to add to."""
        count, length = self.tables.atoms.shape
        shapes = (count, count), (count, length), (count,), (3,)
        return Moments(*(aligned_zeros(*shape) for shape in shapes))

    def centre(self, patches: Floats, masks: Floats | None) -> Centred:
        """Take the mean of its seen pixels out of each patch, and zero the others."""
        means, energies, counts = np.zeros((3, len(patches)), np.float32)
        masks = self._whole if masks is None else masks
        coding.centre(patches, masks, means, energies, counts)
        return Centred(means, energies, counts, masks)

    def add_coded(self, source: Source, target: Target) -> None:
        """Add the estimates of a plane's patches to its sums."""
        plane, mask, sums, weights = (
            flat.reshape(-1, source.stride)
            for flat in (source.pixels, source.seen, target.sums, target.corner_weights)
        )
        for first in range(0, len(source.corners), CHUNK):
            chunk = source.corners[first : first + CHUNK]
            patches = cut_patches(plane, chunk, self.size)
            freedoms = self.code(
                patches, cut_patches(mask, chunk, self.size) if len(mask) else None
            )
            shares = 1 / (1 + freedoms) if target.weighted else np.isfinite(freedoms)
            overlap.add_patches(
                patches, chunk - target.first, shares.astype(np.float32), target.taper, self.size,
                sums, weights,
            )  # fmt: skip

    def _new_scratch(self) -> Scratch:
        count, length = self.tables.atoms.shape
        return Scratch(
            batch=aligned_zeros(2, BATCH + 1, length),
            held=np.empty(BATCH, np.int32),
            means=np.empty(BATCH, np.float32),
            spare=aligned_zeros(length),
            products=aligned_empty(3, count // WIDE, BATCH, WIDE),
            directions=aligned_empty(self.most + 2, count),
            factor=np.empty((self.most, self.most), np.float32),
            values=np.empty((4, self.most), np.float32),
            chosen=np.empty(self.most, np.int32),
            seen=np.empty(length + 1, np.int32),
        )


class Coder(AnyCoder):
    """The tuned method's coder."""

    def __init__(
        self,
        atoms: Floats,
        thresholds: Thresholds,
        *,
        costs: Floats | None = None,
        max_atoms: int | None = None,
    ) -> None:
        """atoms is (K, P * P); costs (K,) is added to each atom's threshold."""
        dense = math.ceil(1 / thresholds.leak) if thresholds.leak else atoms.shape[1]
        super().__init__(atoms, min(max_atoms or dense, dense), costs)
        self.thresholds = thresholds
        self._rule = ThresholdRule(
            *(np.float32(getattr(thresholds, n)) for n in ThresholdRule._fields)
        )

    def code(
        self, patches: Floats, masks: Floats | None = None, moments: Moments = NO_MOMENTS
    ) -> Floats:
        corners = np.arange(len(patches), dtype=np.int32) * np.int32(patches.shape[1])
        seen = NOTHING if masks is None else masks.ravel()
        source = Source(aligned_copy(patches).ravel(), seen, self.size, self.size, corners)
        patches[:] = 0
        target = Target(
            patches.ravel(), np.zeros(patches.size, np.float32), 0, taper_of(self.size), False
        )
        return self._code(source, target, moments)

    def add_coded(self, source: Source, target: Target) -> None:
        self._code(source, target, NO_MOMENTS)

    def _code(self, source: Source, target: Target, moments: Moments) -> Floats:
        freedoms, scratch = np.empty(len(source.corners), np.float32), self._new_scratch()
        flat, leak = np.float32(self.thresholds.flat), np.float32(self.thresholds.leak)
        for masked in (False, True) if len(source.seen) else (False,):
            coding.code(
                self.tables, self._rule, flat, leak, scratch, self._whole, source, masked, target,
                freedoms, moments,
            )  # fmt: skip
        return freedoms


def code_plane(
    plane: Floats,
    coder: AnyCoder,
    grid: Grid,
    *,
    seen: Flags | None = None,
    wanted: Flags | None = None,
    weighted: bool = True,
    taper: float = 0.0,
    progress: Progress = no_progress,
) -> Floats:
    """Code the patches of a finite plane (height, width), and average them.

    Departure: if `weighted`, a patch counts 1 / (1 + its degrees of freedom). For `taper`, see
    `taper_of`.
    A pixel that no patch with a seen pixel covers keeps its value. `wanted` is `average_bands`'s.
    """
    size, width = coder.size, plane.shape[1]
    if min(plane.shape) < size:
        raise ValueError(f"need a plane of at least {size} a side")
    plane, window = aligned_copy(plane), taper_of(size, taper)
    mask = NOTHING if seen is None else aligned_copy(seen).ravel()

    def estimate_band(corners: Indices) -> Band:
        top = int(corners[0]) // width
        sums = aligned_zeros(2, int(corners[-1]) // width + size - top, width)
        coder.add_coded(
            Source(plane.ravel(), mask, width, size, corners),
            Target(sums[0].ravel(), sums[1].ravel(), top * width, window, weighted),
        )
        return Band(top, sums)

    return average_bands(
        estimate_band,
        grid,
        size,
        window,
        plane[None],
        wanted=wanted,
        stage="Coding",
        progress=progress,
    )[0]
