"""What each quality does, given how many atoms the image's patches take: few mean strong noise.

`tests/benchmarks/search_passes.py` refits the passes, on the training photographs.
"""

import math
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np

from bksvd_cli.model.groups import GroupPass
from bksvd_cli.model.patches import Grid
from bksvd_cli.model.sparse.coding import Thresholds
from bksvd_cli.model.sparse.learning import LearningSchedule
from bksvd_cli.settings import Quality

CODING = Thresholds(first=11.3, fall=1, last=7, flat=1.05, leak=1 / 36)
LEARNING = replace(CODING, first=12, last=8, flat=1.4)  # Higher, or the atoms learn the noise.
LEARNING_IN_STRONG_NOISE = replace(LEARNING, first=15, flat=1.1)
ADAPTING = LearningSchedule(0, 0, LEARNING, memory=0.6, overshoot=1.45, anchor=60, prior=2.2)

STRONG_NOISE = 0.8  # Atoms a patch; a photograph takes about 0.5 at sigma 50 and 1.2 at 25,
LIGHT_NOISE = 2.5  # and 2 at sigma 15 and 6 at sigma 5.
COLOUR_GAIN = 2.5  # Brightness sums three channels, so takes this many times a grey image's atoms.
FULL_IMAGE = 256 * 256  # Learning grows with an image's side, which keeps its cost in proportion.
LEARNING_PATCHES = {Quality.FAST: 12_000, Quality.BALANCED: 7000, Quality.BEST: 80_000}
# A factor on those, by atoms a patch. In strong noise patches are cheap and each tells little.
# Texture that stands clear of the noise repays learning most, until its patches cost too much.
LEARNING_EFFORT = (
    (0.6, 2.3),
    (0.9, 1.0),
    (1.5, 1.0),
    (2.0, 6.5),
    (2.7, 6.5),
    (3.5, 3.0),
    (6.0, 1.8),
    (12.0, 0.8),
    (36.0, 0.2),
)
MOST_EFFORT = {Quality.FAST: 2.0, Quality.BEST: 4.5}  # Their counts are higher to begin with.
ROUND_PATCHES = 4000  # At FULL_IMAGE. More updates on fewer patches adapt the atoms further,
ROUND_LIMITS = (2, 18)  # but each has a fixed cost.

# Where patches take few atoms, only the most used are kept for coding: quicker, and as good.
FEW_ATOMS, KEPT_ATOMS = 1.8, 192

HALF_GRID, THIRD_GRID = Grid(1, 2, 1), Grid(1, 3, 1)
PILOT_GRID, SPARSE_GRID = Grid(1, 5, 2), Grid(1, 8, 3)
# Up to so many atoms a patch, code this grid. Half the patches lose 0.02 dB and a quarter 0.1: a
# fair price at the commonest noise levels, and wherever light noise makes each patch slow.
GRIDS = (
    (STRONG_NOISE, HALF_GRID),
    (FEW_ATOMS, Grid(1, 4, 1)),
    (5.0, HALF_GRID),
    (9.0, THIRD_GRID),
    (12.0, PILOT_GRID),
    (math.inf, SPARSE_GRID),
)


class Noise(Enum):
    """The kinds that have schedules of their own."""

    WHITE = "white"
    STRONG = "strong"  # And white.
    CORRELATED = "correlated"  # Whitened, which leaves it neither quite white nor Gaussian.


@dataclass(frozen=True)
class Schedule:
    """How one image is restored once its dictionary is learned.

    Attributes:
        grid: the patches to code.
        coarse: those to code at half size too, if any; see `with_coarse_scale`.
        weighted, taper: see `code_plane`.
        grade: tells the refiner how good the patch estimate is.
        turns: how many views of the estimate the refiner averages; 0 leaves it as it is.
    """

    grid: Grid
    coarse: Grid | None = None
    passes: tuple[GroupPass, ...] = ()
    weighted: bool = True
    taper: float = 0.0
    grade: float = 0.0
    turns: int = 0


def _passes(*rows: tuple[Any, ...]) -> tuple[GroupPass, ...]:
    return tuple(starmap(GroupPass, rows))


NEAR, TALL, WIDE = (32, 32), (44, 32), (64, 64)  # Search windows.
# Columns: size, members, step, window, pixel_ridge, patch_share, trust, guide_noise, leave, taper.
_GREY = _passes(
    (11, 32, 9, NEAR, 1.6, 0.00, 0.95, 0.55, 0.50, 0.3),
    (6, 16, 5, NEAR, 1.6, 0.45, 0.40, 0.10, 0.00, 0.6),
)
_STRONG_GREY = _passes(
    (11, 32, 8, WIDE, 1.2, 0.00, 0.95, 0.55, 0.50, 0.3),
    (6, 32, 5, NEAR, 1.3, 0.45, 0.40, 0.10, 0.00, 0.6),
)
_CORRELATED_GREY = _passes(
    (11, 32, 7, NEAR, 1.2, 0.00, 0.95, 0.55, 0.50, 0.3),
    (6, 32, 5, NEAR, 1.3, 0.45, 0.40, 0.10, 0.00, 0.6),
)
_COLOUR = _passes(
    (8, 32, 8, WIDE, 1.4, 0.00, 0.35, 0.45, 0.50, 1.0),
    (5, 32, 5, NEAR, 1.5, 0.00, 0.20, 0.10, 0.00, 1.0),
)
_CORRELATED_COLOUR = _passes(
    (4, 16, 4, NEAR, 3.5, 0.00, 0.38, 0.37, 0.30, 1.0),
    (6, 16, 6, NEAR, 2.9, 0.00, 0.00, 0.10, 0.00, 1.0),
)
_BEST_GREY = _passes(
    (14, 32, 6, WIDE, 1.2, 0.00, 1.15, 1.00, 0.51, 0.4),
    (8, 32, 5, WIDE, 1.2, 0.40, 0.35, 0.05, 0.45, 0.4),
    (4, 16, 4, WIDE, 1.2, 0.40, 0.50, 0.10, 0.30, 0.4),
    (6, 32, 4, WIDE, 1.2, 0.40, 0.55, 0.10, 0.15, 0.4),
    (5, 32, 3, WIDE, 1.3, 0.00, 0.30, 0.20, 0.00, 0.9),
)
_BEST_COLOUR = _passes(
    (12, 32, 5, WIDE, 1.4, 0.00, 0.35, 0.45, 0.54, 1.0),
    (4, 32, 4, TALL, 1.4, 0.00, 0.37, 0.10, 0.58, 1.0),
    (3, 32, 3, TALL, 1.5, 0.00, 0.37, 0.05, 0.48, 1.0),
    (6, 32, 3, TALL, 2.0, 0.00, 0.58, 0.50, 0.30, 1.0),
    (7, 32, 4, TALL, 1.8, 0.00, 0.00, 0.10, 0.07, 1.0),
    (3, 32, 3, TALL, 1.5, 0.00, 0.10, 0.10, 0.00, 1.0),
)
_BEST_CORRELATED_COLOUR = _passes(
    (8, 32, 8, WIDE, 1.4, 0.00, 0.35, 0.45, 0.56, 1.0),
    (4, 32, 4, WIDE, 2.1, 0.00, 0.38, 0.37, 0.30, 1.0),
    (6, 32, 5, WIDE, 1.5, 0.00, 0.00, 0.10, 0.00, 1.0),
)

_FAST = Schedule(HALF_GRID, SPARSE_GRID, taper=0.8)
_balanced = partial(Schedule, grade=0.6, turns=1)
_best = partial(Schedule, Grid(), Grid(), grade=1.2, turns=8)
SCHEDULES = {  # Each for grey, and for colour. The passes and the refiner mend a rough pilot.
    **{(Quality.FAST, noise): (_FAST, _FAST) for noise in Noise},
    (Quality.BALANCED, Noise.WHITE): (
        _balanced(PILOT_GRID, None, _GREY),
        _balanced(PILOT_GRID, SPARSE_GRID, _COLOUR),
    ),
    (Quality.BALANCED, Noise.STRONG): (
        _balanced(HALF_GRID, THIRD_GRID, _STRONG_GREY),
        _balanced(HALF_GRID, THIRD_GRID, _COLOUR),
    ),
    (Quality.BALANCED, Noise.CORRELATED): (
        _balanced(HALF_GRID, THIRD_GRID, _CORRELATED_GREY),
        _balanced(SPARSE_GRID, SPARSE_GRID, _CORRELATED_COLOUR),
    ),
    (Quality.BEST, Noise.WHITE): (_best(_BEST_GREY), _best(_BEST_COLOUR)),
    (Quality.BEST, Noise.STRONG): (_best(_BEST_GREY), _best(_BEST_COLOUR)),
    (Quality.BEST, Noise.CORRELATED): (_best(_BEST_GREY), _best(_BEST_CORRELATED_COLOUR)),
}


def learning_schedule(quality: Quality, atoms_per_patch: float, available: int) -> LearningSchedule:
    """How the start dictionary is adapted to an image that has `available` patches."""
    effort = float(np.interp(atoms_per_patch, *np.transpose(LEARNING_EFFORT)))
    patches = LEARNING_PATCHES[quality] * min(effort, MOST_EFFORT.get(quality, effort))
    rounds = int(np.clip(round(patches / ROUND_PATCHES), *ROUND_LIMITS))
    return replace(
        ADAPTING,
        rounds=rounds,
        kept=KEPT_ATOMS if atoms_per_patch < FEW_ATOMS and quality is not Quality.BEST else None,
        patches=math.ceil(patches / rounds * math.sqrt(available / FULL_IMAGE)),
        rule=LEARNING_IN_STRONG_NOISE if atoms_per_patch < STRONG_NOISE else LEARNING,
    )


def _resized(settings: GroupPass, change: int) -> GroupPass:
    """With a patch wider or narrower by `change`, unless it would be too small for its step."""
    size = settings.size + change
    return replace(settings, size=size) if size >= settings.step else settings


def schedule_for(
    quality: Quality, atoms_per_patch: float, *, colour: bool, correlated: bool = False
) -> Schedule:
    """The schedule for an image. Stronger noise needs larger patches to tell what is alike."""
    light = LIGHT_NOISE * (COLOUR_GAIN if colour else 1)
    change = 1 if atoms_per_patch < STRONG_NOISE else -1 if atoms_per_patch > light else 0
    noise = Noise.CORRELATED if correlated else Noise.STRONG if change > 0 else Noise.WHITE
    schedule = SCHEDULES[quality, noise][colour]
    grids = [schedule.grid]
    if quality is not Quality.BEST:
        grids.append(next(grid for most, grid in GRIDS if atoms_per_patch < most))
    return replace(
        schedule,
        grid=max(grids, key=lambda grid: grid.across),
        # Colour differences are faint and smooth however sharp the brightness is.
        coarse=schedule.coarse if colour or change >= 0 else None,
        passes=tuple(_resized(settings, change) for settings in schedule.passes),
    )
