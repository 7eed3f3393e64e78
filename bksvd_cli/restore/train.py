"""Learning a dictionary from many images, to use on others."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from bksvd_cli.errors import ImageError, UsageError
from bksvd_cli.frames import Flags, Floats, Samples, Series
from bksvd_cli.model.dictionary import (
    ATOMS,
    PATCH_SIZE,
    checked_atoms,
    mutual_coherence,
    overcomplete_dct,
)
from bksvd_cli.model.inference import Inference
from bksvd_cli.model.learning import Examples, rounds_of
from bksvd_cli.model.lessons import PATCHES, training_lessons, training_max_atoms
from bksvd_cli.parallel import threads
from bksvd_cli.reports import Progress, no_progress
from bksvd_cli.restore.arrays import as_series, choose
from bksvd_cli.restore.damage import masks_for, with_damage
from bksvd_cli.restore.sampling import Reservoir, sources_in
from bksvd_cli.settings import Method, TrainSettings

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
        for source in sources_in(seen, settings.sigma, settings.seed):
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
    examples: Examples,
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
    lessons = training_lessons(settings, examples, size, afresh=afresh)
    most = training_max_atoms(settings, size)
    atoms, sparsity, errors = start, 0.0, []
    for state in rounds_of(examples, start, lessons, max_atoms=most, seed=settings.seed):
        atoms, sparsity = state.learned.atoms, state.atoms_per_patch
        errors.append(state.error * unit)
        if isinstance(state.rule, Inference) and state.rule.learns_noise:
            sigma = state.rule.noise * unit
        progress(f"Learning, error {errors[-1]:.5g}", len(errors) / lessons.rounds)
    warnings: tuple[str, ...] = ()
    if errors and sparsity * count < FEW_USES * len(atoms):
        warnings = (
            f"the patches hold too little above the noise to learn {len(atoms)} atoms; "
            "give more pictures, fewer --atoms or a lower --sigma",
        )
    converged, coherence = len(errors) < lessons.rounds, mutual_coherence(atoms)
    return Trained(
        atoms, sigma, sparsity, coherence, tuple(errors), count, converged, settings, warnings
    )


def train(
    images: Samples | Iterable[ArrayLike],
    *,
    mask: Samples | Iterable[ArrayLike | None] | None = None,
    atoms: int | None = None,
    patch_size: int | None = None,
    patches: int | None = None,
    iterations: int | None = None,
    method: str = "tuned",
    sigma: float | None = None,
    dictionary: ArrayLike | None = None,
    max_atoms: int | None = None,
    update_coefficients: bool = False,
    channel_axis: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Trained:
    """Learn a dictionary. Pass the result to `denoise` or `inpaint` as `dictionary`.

    The options are those of `bksvd train`. NaN, infinite and masked pixels are not read.

    Args:
        images: one array, shaped as for `denoise`, or several in a list or from a generator.
        mask: true where a pixel is damaged; one array for all images, or a list with one for each.
        atoms: how many; 256, or as many as `dictionary` has.
        patch_size: their side, from 2 to 16; 8, or that of `dictionary`.
        patches: the most to sample.
        iterations: the most rounds; learning stops earlier when it has converged.
        sigma: the images' noise; measured for each if None.
        dictionary: to start from, in place of the overcomplete DCT.
    """
    settings = TrainSettings(
        atoms=atoms,
        patch_size=patch_size,
        patches=patches,
        iterations=iterations,
        method=choose(Method, method),
        sigma=sigma,
        max_atoms=max_atoms,
        update_coefficients=update_coefficients,
        seed=seed,
    )
    with threads(jobs):
        sources = _sources(images, mask, channel_axis)
        return learn(sources, settings, dictionary=dictionary, progress=progress)


def _sources(
    images: Any, mask: Any, channel_axis: int | None
) -> Iterator[tuple[Series, list[Flags] | None]]:
    shared, finished = mask is None or hasattr(mask, "__array__"), object()
    masks = iter(() if shared else mask)
    mismatch = UsageError("Give one mask for all images, or as many masks as images.")
    for image in [images] if hasattr(images, "__array_interface__") else images:
        own: Any = mask if shared else next(masks, finished)
        if own is finished:
            raise mismatch
        series, layout = as_series(image, channel_axis)
        yield series, None if own is None else masks_for(own, layout)
    if next(masks, finished) is not finished:
        raise mismatch
