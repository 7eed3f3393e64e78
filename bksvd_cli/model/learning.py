"""Dictionary learning: code the patches, then update each atom by eq. 51."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Floats, Indices
from bksvd_cli.kernels.coding import Moments, update_atoms
from bksvd_cli.kernels.lanes import aligned_copy
from bksvd_cli.model.coding import Coder, Thresholds
from bksvd_cli.model.patches import cut_patches
from bksvd_cli.parallel import ordered_map
from bksvd_cli.reports import Progress, no_progress

CHUNK = 3200  # Patches whose moments one thread sums; each chunk's sums take 320 kB to merge.
UNUSED_SHARE = 0.1  # Of the mean use, credited to every atom, so that an unused one can come back.


class Examples(NamedTuple):
    """Patches to learn from: `corners` in an aligned plane with unit noise; `mask` is 1 where seen."""

    plane: Floats
    corners: Indices
    mask: Floats | None = None


@dataclass(frozen=True)
class Lessons:
    """How a dictionary is learned. Departure: all of these make a few short rounds enough.

    Attributes:
        patches: drawn afresh for each round.
        memory: the share of the earlier rounds' sums that is kept.
        overshoot: each update is stretched by this factor.
        anchor: the start atoms, times this, are added to sum(x y'), so rare atoms do not drift.
        prior: an atom's threshold rises by this times the log of how rarely it is used.
    """

    rounds: int
    patches: int
    thresholds: Thresholds
    memory: float = 0.0
    overshoot: float = 1.0
    anchor: float = 0.0
    prior: float = 0.0


class Learned(NamedTuple):
    atoms: Floats
    costs: Floats


def _moments_of(examples: Examples, coder: Coder, corners: Indices) -> Moments:
    masks = None if examples.mask is None else cut_patches(examples.mask, corners, coder.size)
    moments = coder.new_moments()
    coder.code(cut_patches(examples.plane, corners, coder.size), masks, moments)
    return moments


def learn(
    examples: Examples,
    start: Floats,
    lessons: Lessons,
    *,
    max_atoms: int | None = None,
    seed: int = 0,
    progress: Progress = no_progress,
) -> Learned:
    """Adapt the atoms `start` (K, P * P) to the examples: Algorithm 1, with the noise known."""
    random = np.random.default_rng(seed)
    (count, pixels), available = start.shape, len(examples.corners)
    atoms, costs, sums = start, np.zeros(count, np.float32), None
    for done in range(lessons.rounds if available else 0):
        coder = Coder(atoms, lessons.thresholds, costs=costs, max_atoms=max_atoms)
        corners = examples.corners
        if available > lessons.patches:
            corners = corners[np.sort(random.integers(available, size=lessons.patches))]
        sums = sums or coder.new_moments()
        for running in sums:
            running *= np.float32(lessons.memory)
        n_chunks = -(-len(corners) // CHUNK)
        chunks = (np.ascontiguousarray(corners[first::n_chunks]) for first in range(n_chunks))
        for moments in ordered_map(partial(_moments_of, examples, coder), chunks):
            for running, part in zip(sums, moments, strict=True):
                running += part

        cross, updated = aligned_copy(sums.cross), aligned_copy(coder.tables.atoms)
        cross[:count, :pixels] += np.float32(lessons.anchor) * start
        update_atoms(sums.second.copy(), cross, updated)
        atoms = atoms + np.float32(lessons.overshoot) * (updated[:count, :pixels] - atoms)
        atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
        uses = sums.uses[:count] + UNUSED_SHARE * sums.uses[:count].mean() + 1
        costs = np.float32(lessons.prior) * np.log(uses.mean() / uses)
        progress("Learning", (done + 1) / lessons.rounds)
    return Learned(atoms, costs)
