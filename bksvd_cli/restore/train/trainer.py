"""Learning a dictionary from many images, to use on others."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from bksvd_cli.errors import ImageError, UsageError
from bksvd_cli.frames import Flags, Floats, Samples, Series
from bksvd_cli.model.sparse.dictionary import (
    ATOMS,
    PATCH_SIZE,
    checked_atoms,
    mutual_coherence,
    overcomplete_dct,
)
from bksvd_cli.model.sparse.inference import Inference
from bksvd_cli.model.sparse.learning import TrainingPatches, rounds_of
from bksvd_cli.model.sparse.schedules import PATCHES, training_max_atoms, training_schedule
from bksvd_cli.reports import Progress, no_progress
from bksvd_cli.restore.inpaint.damage import with_damage
from bksvd_cli.restore.mosaic import with_pattern
from bksvd_cli.restore.train.reservoir import Reservoir, sources_in
from bksvd_cli.settings import TrainSettings

TUNED_PATCHES = 200_000  # 51 MB at 8x8, and about what 256 atoms can make use of.
MOST_SAMPLES = 1 << 30  # Patches times their pixels: 4 GB, and within reach of 32-bit corners.
FEW_USES = 10  # An atom that fewer patches than this use, on average, is a copy of them.


@dataclass(frozen=True, eq=False)
class Trained:
    """A dictionary and how it was learned. It can be passed wherever an array of atoms can.

    Attributes:
        atoms: (K, P * P), rows of unit length.
        sigma: the images' noise in their own units: as given, as measured, or by eq. 53.
        atoms_per_patch: the mean in the last round.
        coherence: the largest product between two atoms.
        errors: each round's root mean square residual, in the images' units.
        patches: how many were learned from.
        converged: learning stopped before the last round allowed.
    """

    atoms: Floats
    sigma: float
    atoms_per_patch: float
    coherence: float
    errors: tuple[float, ...]
    patches: int
    converged: bool
    settings: TrainSettings
    warnings: tuple[str, ...] = ()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Samples:
        return np.array(self.atoms, dtype, copy=copy)

    def summary(self) -> dict[str, Any]:
        """For JSON."""
        return {
            "method": str(self.settings.method),
            "atoms": len(self.atoms),
            "patch_size": math.isqrt(self.atoms.shape[1]),
            "patches": self.patches,
            "iterations": len(self.errors),
            "converged": self.converged,
            "seed": self.settings.seed,
            "sigma": self.sigma,
            "atoms_per_patch": self.atoms_per_patch,
            "coherence": self.coherence,
            "errors": list(self.errors),
        }


def _start(settings: TrainSettings, dictionary: ArrayLike | None) -> Floats:
    if dictionary is None:
        return overcomplete_dct(settings.atoms or ATOMS, settings.patch_size or PATCH_SIZE)
    atoms = checked_atoms(dictionary)
    count, size = len(atoms), math.isqrt(atoms.shape[1])
    if settings.atoms not in (None, count) or settings.patch_size not in (None, size):
        raise UsageError(
            f"The dictionary to start from has {count} atoms of {size}x{size}. "
            "Leave out --atoms and --patch-size, or make them match."
        )
    return atoms


def learn(
    sources: Iterable[tuple[Series, Sequence[Flags] | None]],
    settings: TrainSettings,
    *,
    dictionary: ArrayLike | None = None,
    progress: Progress = no_progress,
) -> Trained:
    """Sample the series, one at a time, and learn. Pixels under their masks are not read."""
    start = _start(settings, dictionary)
    size = math.isqrt(start.shape[1])
    capacity = settings.patches or PATCHES.get(settings.method, TUNED_PATCHES)
    if capacity * size**2 > MOST_SAMPLES:
        raise UsageError(f"--patches can be at most {MOST_SAMPLES // size**2} at this patch size.")
    reservoir, squares = Reservoir(capacity, size, settings.seed), np.zeros(2)
    for series, masks in sources:
        seen = series if masks is None else with_damage(series, masks)
        for source in sources_in(with_pattern(seen, None), settings.sigma, settings.seed):
            squares += reservoir.offer(source) * np.square([source.unit, source.sigma])
    if not reservoir.offered:
        raise ImageError(
            f"there is nothing to learn from: every image is blank or smaller than {size}x{size}",
            "Give pictures that show something, or a smaller --patch-size",
        )
    unit, sigma = np.sqrt(squares / reservoir.offered).tolist()
    examples, afresh = reservoir.examples(), dictionary is None
    return learn_from(
        examples, start, settings, afresh=afresh, unit=unit, sigma=sigma, progress=progress
    )


def learn_from(
    examples: TrainingPatches,
    start: Floats,
    settings: TrainSettings,
    *,
    afresh: bool = True,
    unit: float = 1.0,
    sigma: float = 1.0,
    progress: Progress = no_progress,
) -> Trained:
    """Learn from patches that were divided by `unit`, and whose noise was `sigma` before that.

    `afresh` says that `start` has not been learned from anything.
    """
    count, size = len(examples.corners), math.isqrt(start.shape[1])
    learning = training_schedule(settings, examples, size, afresh=afresh)
    most = training_max_atoms(settings, size)
    atoms, sparsity, errors = start, 0.0, []
    for state in rounds_of(examples, start, learning, max_atoms=most, seed=settings.seed):
        atoms, sparsity = state.learned.atoms, state.atoms_per_patch
        errors.append(state.error * unit)
        if isinstance(state.rule, Inference) and state.rule.learns_noise:
            sigma = state.rule.noise * unit
        progress(f"Learning, error {errors[-1]:.5g}", len(errors) / learning.rounds)
    warnings: tuple[str, ...] = ()
    if errors and sparsity * count < FEW_USES * len(atoms):
        warnings = (
            f"the patches hold too little above the noise to learn {len(atoms)} atoms; "
            "give more pictures, fewer --atoms or a lower --sigma",
        )
    converged, coherence = len(errors) < learning.rounds, mutual_coherence(atoms)
    return Trained(
        atoms, sigma, sparsity, coherence, tuple(errors), count, converged, settings, warnings
    )
