"""What each quality does, given how many atoms the image's patches take: few mean strong noise.

The passes were searched on CC0 photographs at sigma 25 by `tests/benchmarks/search_passes.py`.
"""

import math
from dataclasses import dataclass, replace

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
ROUND_PATCHES = 4000  # At FULL_IMAGE. More updates on fewer patches adapt the atoms further,
ROUND_LIMITS = (2, 18)  # but each has a fixed cost.

# Where patches take few atoms, only the most used are kept for coding: quicker, and as good.
FEW_ATOMS, KEPT_ATOMS = 1.8, 192

WIDE_WINDOW = (64, 64)  # In strong noise and in colour, the first pass gains by looking further.
HALF_GRID, PILOT_GRID, SPARSE_GRID = Grid(1, 2, 1), Grid(1, 5, 2), Grid(1, 8, 3)
# Up to so many atoms a patch, code this grid. Half the patches lose 0.04 dB: a fair price at the
# commonest noise levels, and wherever patches cost so much that light noise would be slow.
GRIDS = (
    (STRONG_NOISE, Grid()),
    (FEW_ATOMS, HALF_GRID),
    (3.2, Grid()),
    (5.0, HALF_GRID),
    (9.0, Grid(1, 3, 1)),
    (12.0, PILOT_GRID),
    (math.inf, SPARSE_GRID),
)
COARSE_GRIDS = {Quality.FAST: SPARSE_GRID, Quality.BALANCED: Grid(1, 3, 1), Quality.BEST: Grid()}
GRADES = {Quality.FAST: 0.0, Quality.BALANCED: 0.6, Quality.BEST: 1.2}
TURNS = {Quality.FAST: 0, Quality.BALANCED: 1, Quality.BEST: 8}

# Columns: size, members, step, pixel_ridge, patch_share, trust, guide_noise, leave, taper.
_BALANCED_GREY = (
    (11, 32, 7, 1.2, 0.00, 0.95, 0.55, 0.50, 0.3),
    (6, 32, 5, 1.3, 0.45, 0.40, 0.10, 0.00, 0.6),
)
_BALANCED_COLOUR = (
    (8, 32, 8, 1.4, 0.00, 0.35, 0.45, 0.50, 1.0),
    (5, 32, 5, 1.5, 0.00, 0.20, 0.10, 0.00, 1.0),
)
# What is left of a camera's noise after whitening repays a further pass, with small patches.
_CAMERA = (
    (8, 32, 8, 1.4, 0.00, 0.35, 0.45, 0.56, 1.0),
    (4, 32, 4, 2.1, 0.00, 0.38, 0.37, 0.30, 1.0),
    (6, 32, 5, 1.5, 0.00, 0.00, 0.10, 0.00, 1.0),
)
_BEST_GREY = (
    (14, 32, 6, 1.2, 0.00, 1.15, 1.00, 0.51, 0.4),
    (8, 32, 5, 1.2, 0.40, 0.35, 0.05, 0.45, 0.4),
    (4, 16, 4, 1.2, 0.40, 0.50, 0.10, 0.30, 0.4),
    (6, 32, 4, 1.2, 0.40, 0.55, 0.10, 0.15, 0.4),
    (5, 32, 3, 1.3, 0.00, 0.30, 0.20, 0.00, 0.9),
)
_BEST_COLOUR = (
    (12, 32, 5, 1.4, 0.00, 0.35, 0.45, 0.54, 1.0),
    (4, 32, 4, 1.4, 0.00, 0.37, 0.10, 0.58, 1.0),
    (3, 32, 3, 1.5, 0.00, 0.37, 0.05, 0.48, 1.0),
    (6, 32, 3, 2.0, 0.00, 0.58, 0.50, 0.30, 1.0),
    (7, 32, 4, 1.8, 0.00, 0.00, 0.10, 0.07, 1.0),
    (3, 32, 3, 1.5, 0.00, 0.10, 0.10, 0.00, 1.0),
)
_COLUMNS = ("pixel_ridge", "patch_share", "trust", "guide_noise", "leave", "taper")


def _passes(window: tuple[int, int], rows: tuple[tuple[float, ...], ...]) -> tuple[GroupPass, ...]:
    return tuple(
        GroupPass(int(size), int(k), int(step), window, **dict(zip(_COLUMNS, rest, strict=True)))
        for size, k, step, *rest in rows
    )


PASSES = {  # By quality, and by whether the image is in colour.
    (Quality.BALANCED, False): _passes((32, 32), _BALANCED_GREY),
    (Quality.BALANCED, True): _passes((32, 32), _BALANCED_COLOUR),
    (Quality.BEST, False): _passes(WIDE_WINDOW, _BEST_GREY),
    (Quality.BEST, True): _passes((44, 32), _BEST_COLOUR),
}


@dataclass(frozen=True)
class Schedule:
    """How one image is restored once its dictionary is learned.

    Attributes:
        weighted: see `code_plane`.
        coarse: the patches to code at half size too, if any; see `with_coarse_scale`.
        grade: tells the refiner how good the patch estimate is.
        turns: how many views of the estimate the refiner averages; 0 leaves it as it is.
    """

    grid: Grid
    passes: tuple[GroupPass, ...] = ()
    weighted: bool = True
    coarse: Grid | None = None
    grade: float = 0.0
    turns: int = 0


def learning_schedule(quality: Quality, atoms_per_patch: float, available: int) -> LearningSchedule:
    """How the start dictionary is adapted to an image that has `available` patches."""
    effort = float(np.interp(atoms_per_patch, *np.transpose(LEARNING_EFFORT)))
    patches = LEARNING_PATCHES[quality] * effort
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
    grid = next(grid for most, grid in GRIDS if atoms_per_patch < most)
    light = LIGHT_NOISE * (COLOUR_GAIN if colour else 1)
    strong = atoms_per_patch < STRONG_NOISE
    change = 1 if strong else -1 if atoms_per_patch > light else 0
    passes = PASSES.get((quality, colour), ())
    if colour and correlated and passes:
        passes = _passes(WIDE_WINDOW if quality is Quality.BEST else (32, 32), _CAMERA)
    passes = tuple(_resized(settings, change) for settings in passes)
    # Colour differences are faint and smooth however sharp the brightness is.
    coarse = COARSE_GRIDS[quality] if colour or atoms_per_patch < light else None
    if passes and (strong or colour) and not correlated:
        passes = (replace(passes[0], window=WIDE_WINDOW), *passes[1:])
    if quality is Quality.BEST:
        grid = Grid()
    elif passes and (strong or correlated):
        grid = HALF_GRID if grid == Grid() else grid  # Enough for a pilot.
    elif passes:  # The passes and the refiner make up for a rough pilot, to 0.015 dB.
        grid = grid if grid == SPARSE_GRID else PILOT_GRID
        coarse = SPARSE_GRID if colour else None
        if not colour:
            passes = (replace(passes[0], step=passes[0].step + 2), *passes[1:])
    return Schedule(grid, passes, coarse=coarse, grade=GRADES[quality], turns=TURNS[quality])
