"""Sparse coding of patches, and of whole planes, whose noise is white with variance 1."""

import math
from dataclasses import dataclass

import numpy as np

from bksvd_cli.frames import Flags, Floats, Indices
from bksvd_cli.kernels import coding, overlap
from bksvd_cli.kernels.coding import BATCH, WIDE, Moments
from bksvd_cli.kernels.lanes import aligned_copy, aligned_zeros, padded
from bksvd_cli.model.patches import Band, Grid, average_bands, cut_patches, taper_of
from bksvd_cli.reports import Progress, no_progress

CHUNK = 2048  # Patches cut, coded and added back at once, while they are in cache.
NO_MOMENTS = Moments(aligned_zeros(0, 0), aligned_zeros(0, 0), aligned_zeros(0))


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


class Coder:
    """A dictionary and a rule, ready to code patches from any thread."""

    def __init__(
        self,
        atoms: Floats,
        thresholds: Thresholds,
        *,
        costs: Floats | None = None,
        max_atoms: int | None = None,
    ) -> None:
        """atoms is (K, P * P); costs (K,) is added to each atom's threshold."""
        count, pixels = atoms.shape
        self.atoms, self.thresholds, self.size = atoms, thresholds, math.isqrt(pixels)
        dense = math.ceil(1 / thresholds.leak) if thresholds.leak else pixels
        self.most = min(max_atoms or pixels, dense, pixels)
        rows = aligned_zeros(padded(count, WIDE), padded(pixels))
        rows[:count, :pixels] = atoms
        blocks = rows.reshape(-1, WIDE, rows.shape[1]).transpose(0, 2, 1)
        gram, all_costs = aligned_zeros(len(rows), len(rows)), aligned_zeros(len(rows))
        np.matmul(rows, rows.T, out=gram)
        if costs is not None:
            all_costs[:count] = costs
        self.tables = coding.Tables(
            rows, aligned_copy([blocks, blocks**2]), gram, aligned_copy(gram.diagonal()), all_costs
        )
        self._rule = coding.Rule(*(np.float32(getattr(thresholds, n)) for n in coding.Rule._fields))
        self._whole = aligned_copy([np.arange(rows.shape[1]) < pixels])

    def new_moments(self) -> Moments:
        """Empty sums for `code` to add to."""
        count, length = self.tables.atoms.shape
        return Moments(
            aligned_zeros(count, count), aligned_zeros(count, length), aligned_zeros(count)
        )

    def _new_scratch(self) -> coding.Scratch:
        count, length = self.tables.atoms.shape
        return coding.Scratch(
            batch=aligned_zeros(2, BATCH, length),
            products=aligned_zeros(3, count // WIDE, BATCH, WIDE),
            directions=aligned_zeros(self.most + 1, count),
            factor=np.empty((self.most, self.most), np.float32),
            values=np.empty((2, self.most), np.float32),
            chosen=np.empty(self.most, np.int32),
            seen=np.empty(length + 1, np.int32),
        )

    def code(
        self, patches: Floats, masks: Floats | None = None, moments: Moments = NO_MOMENTS
    ) -> Floats:
        """Replace each patch by its posterior mean (eq. 25), and return its degrees of freedom.

        patches and masks (1 where seen) are as `cut_patches` makes them. A patch with no seen pixel
        has infinite freedom.
        """
        means, energies, counts, freedoms = np.zeros((4, len(patches)), np.float32)
        masks = self._whole if masks is None else masks
        coding.centre(patches, masks, means, energies, counts)
        busy = (energies > self.thresholds.flat * (counts - 1)) & (counts > 1)
        partial, scratch = counts < self.size**2, self._new_scratch()
        for masked in (False, True):
            which = np.flatnonzero(busy & (partial == masked)).astype(np.int32)
            coding.code(
                self.tables,
                self._rule,
                scratch,
                which,
                masked,
                masks,
                means,
                patches,
                freedoms,
                moments,
            )
        patches[~busy] = means[~busy, None]
        freedoms[counts == 0] = np.inf
        return freedoms


def code_plane(
    plane: Floats,
    coder: Coder,
    grid: Grid,
    *,
    seen: Flags | None = None,
    wanted: Flags | None = None,
    weighted: bool = True,
    progress: Progress = no_progress,
) -> Floats:
    """Code the patches of a finite plane (height, width), and average them.

    Departure: if `weighted`, a patch counts 1 / (1 + its degrees of freedom).
    A pixel that no patch with a seen pixel covers keeps its value. For `wanted`, see `average_bands`.
    """
    size, width = coder.size, plane.shape[1]
    if min(plane.shape) < size:
        raise ValueError(f"need a plane of at least {size} a side")
    plane, taper = aligned_copy(plane), taper_of(size)
    mask = None if seen is None else aligned_copy(seen)

    def estimate_band(corners: Indices) -> Band:
        top = int(corners[0]) // width
        sums = aligned_zeros(2, int(corners[-1]) // width + size - top, width)
        for first in range(0, len(corners), CHUNK):
            chunk = corners[first : first + CHUNK]
            patches = cut_patches(plane, chunk, size)
            freedoms = coder.code(patches, None if mask is None else cut_patches(mask, chunk, size))
            weights = 1 / (1 + freedoms) if weighted else np.isfinite(freedoms).astype(np.float32)
            overlap.add_patches(
                patches, chunk - top * width, weights, taper, size, sums[0], sums[-1]
            )
        return Band(top, sums)

    return average_bands(
        estimate_band,
        grid,
        size,
        taper,
        plane[None],
        wanted=wanted,
        stage="Coding",
        progress=progress,
    )[0]
