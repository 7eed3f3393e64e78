"""Fitting the dictionary, and the settings that go with it, to the image at hand."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from bksvd_cli.frames import Flags, Floats
from bksvd_cli.kernels.lanes import aligned_zeros
from bksvd_cli.model.patches import Grid, patch_means
from bksvd_cli.model.presets import CODING, Schedule, learning_schedule, schedule_for
from bksvd_cli.model.sparse.coding import AnyCoder, Coder, Thresholds
from bksvd_cli.model.sparse.dictionary import (
    ATOMS,
    PATCH_SIZE,
    checked_atoms,
    overcomplete_dct,
    start_dictionary,
)
from bksvd_cli.model.sparse.learning import (
    LearningSchedule,
    Round,
    TrainingPatches,
    coder_for,
    last_round,
)
from bksvd_cli.model.sparse.schedules import paper_schedule
from bksvd_cli.reports import Progress, no_progress
from bksvd_cli.settings import RestoreSettings


@dataclass(frozen=True)
class FittedCoder:
    """All that `restore_planes` needs to know about an image."""

    coder: AnyCoder
    schedule: Schedule
    noise: float = 1.0  # As learned by eq. 53, in the planes' units; the coder allows for it.
    window_schedule: Schedule | None = None

    def for_windows(self) -> "FittedCoder":
        """For the planes of a window of frames, which are restored as colour channels are."""
        return replace(self, schedule=self.window_schedule or self.schedule)


def training_patches(samples: Sequence[tuple[Floats, Flags | None]], size: int) -> TrainingPatches:
    """Stack finite planes, each with where it was seen, and list the patches that show anything."""
    height, width = sum(len(plane) for plane, _ in samples), max(p.shape[1] for p, _ in samples)
    mosaic, usable, top = aligned_zeros(height, width), np.zeros((height, width), bool), 0
    mask = aligned_zeros(height, width) if any(seen is not None for _, seen in samples) else None
    for plane, seen in samples:
        rows, columns = plane.shape
        mosaic[top : top + rows, :columns] = plane
        usable[top : top + max(rows - size + 1, 0), : max(columns - size + 1, 0)] = True
        if mask is not None:
            mask[top : top + rows, :columns] = 1 if seen is None else seen
        top += rows
    if mask is not None:
        usable &= patch_means(mask, size) > 0
    return TrainingPatches(mosaic, np.flatnonzero(usable).astype(np.int32), mask)


def _atoms_per_patch(examples: TrainingPatches, coder: Coder) -> float:
    freedoms = coder.code(*examples.probe(coder.size))
    return float(freedoms.sum()) / max(len(freedoms), 1)


def tuned_coder(
    examples: TrainingPatches,
    given: Floats | None,
    learning: LearningSchedule,
    thresholds: Thresholds,
    settings: RestoreSettings,
    progress: Progress,
) -> Coder:
    """Adapt the start dictionary; or a `given` one, if the settings ask for iterations."""
    if settings.iterations is not None or given is not None:
        learning = replace(learning, rounds=settings.iterations or 0, kept=None)
    start = start_dictionary() if given is None else given
    atoms, costs = _learn(examples, start, learning, settings, progress).learned
    if learning.kept:
        kept = np.argsort(costs, kind="stable")[: learning.kept]
        atoms, costs = atoms[kept], costs[kept]
    return Coder(atoms, thresholds, costs=costs, max_atoms=settings.max_atoms)


def _learn(
    examples: TrainingPatches,
    start: Floats,
    learning: LearningSchedule,
    settings: RestoreSettings,
    progress: Progress,
) -> Round:
    return last_round(
        examples,
        start,
        learning,
        max_atoms=settings.max_atoms,
        seed=settings.seed,
        progress=progress,
    )


def _adapt_as_in_paper(
    samples: Sequence[tuple[Floats, Flags | None]],
    settings: RestoreSettings,
    given: Floats | None,
    progress: Progress,
) -> FittedCoder:
    """Sec. VI: start from the overcomplete DCT, then code every patch and average plainly."""
    start = overcomplete_dct(ATOMS, PATCH_SIZE) if given is None else given
    size = math.isqrt(start.shape[1])
    examples = training_patches(samples, size)
    frozen = settings.iterations == 0 or (given is not None and settings.iterations is None)
    learning = paper_schedule(settings, examples, size, frozen=frozen)
    state = _learn(examples, start, learning, settings, progress)
    coder = coder_for(state.learned, state.rule, settings.max_atoms)
    return FittedCoder(coder, Schedule(Grid(), weighted=False), state.rule.noise)


def adapt(
    samples: Sequence[tuple[Floats, Flags | None]],
    settings: RestoreSettings,
    *,
    colour: bool,
    correlated: bool = False,
    dictionary: ArrayLike | None = None,
    progress: Progress = no_progress,
) -> FittedCoder:
    """Learn from sample planes with unit noise; for colour, from those of brightness.

    A given `dictionary` is used as it is, unless the settings ask for iterations.
    """
    given = None if dictionary is None else checked_atoms(dictionary)
    if settings.follows_paper:
        return _adapt_as_in_paper(samples, settings, given, progress)
    first = Coder(start_dictionary() if given is None else given, CODING)
    examples = training_patches(samples, first.size)
    atoms_per_patch = _atoms_per_patch(examples, first)
    learning = learning_schedule(settings.effort, atoms_per_patch, len(examples.corners))
    coder = tuned_coder(examples, given, learning, CODING, settings, progress)
    schedule = partial(schedule_for, settings.effort, atoms_per_patch)
    return FittedCoder(
        coder, schedule(colour=colour, correlated=correlated), 1.0, schedule(colour=True)
    )
