"""Filling, coarse to fine: code the patches near seen pixels, and refine all by group passes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Flags, Floats
from bksvd_cli.model.coding import Coder, code_plane
from bksvd_cli.model.color import opponent_basis
from bksvd_cli.model.holes.conditioning import Pass, refine
from bksvd_cli.model.holes.deviation import error_variance
from bksvd_cli.model.patches import Grid
from bksvd_cli.model.pyramid import block_sums, depths, double, halve, smooth_fill
from bksvd_cli.reports import Progress, no_progress, part_of

SHALLOW = 2  # Pixels this near a seen one are coded; deeper ones start from half the size.
DOUBT = 1.0  # That start counts as an observation, with this times the variance of its patch.
CODING_SHARE = 0.2  # Of the time.
PROBE = Pass(step=4)  # What tells the variance of a fill that had no passes.


@dataclass(frozen=True)
class Recipe:
    """How one bundle of channels is filled.

    Attributes:
        passes: for every scale.
        coding_only: the paper's way. The passes serve only where no patch reaches.
    """

    coder: Coder
    grid: Grid
    passes: tuple[Pass, ...]
    weighted: bool = True
    coding_only: bool = False


class Filled(NamedTuple):
    """Planes, and if asked for, the variance of each sample's error."""

    planes: Floats
    variance: Floats | None = None


def fill_planes(
    planes: Floats,
    seen: Flags,
    wanted: Flags,
    recipe: Recipe,
    *,
    with_variance: bool = False,
    progress: Progress = no_progress,
) -> Filled:
    """Estimate the wanted pixels of planes (channels, height, width) from the seen ones.

    The planes are finite, of any size, and scaled so that detail below 1 does not matter. At least
    one pixel is seen, and one is wanted.
    """
    return _fill(planes, seen, wanted, recipe, True, with_variance, progress)


def _fill(
    planes: Floats,
    seen: Flags,
    wanted: Flags,
    recipe: Recipe,
    finest: bool,
    with_variance: bool,
    progress: Progress,
) -> Filled:
    height, width = seen.shape
    side = max(recipe.coder.size, *(settings.least_side for settings in recipe.passes))
    depth = depths(seen, SHALLOW + 1)
    deep = wanted & (depth > SHALLOW)
    coarse_variance, coarse_share = None, 0.0
    if deep.any():
        small, small_seen = halve(planes, seen)
        small_wanted = block_sums(wanted) & ~small_seen
        coarse_share = small_wanted.sum() / wanted.sum()
        small, coarse_variance = _fill(
            small, small_seen, small_wanted, recipe, False, with_variance,
            part_of(progress, 0, coarse_share),
        )  # fmt: skip
        planes = np.where(seen, planes, double(small, seen.shape))
        if coarse_variance is not None:
            coarse_variance = double(coarse_variance, seen.shape) * deep
    else:
        planes = smooth_fill(planes, seen)
    doubts = np.where(depth <= SHALLOW, -np.sign(depth), DOUBT).astype(np.float32)

    extra = ((0, max(side - height, 0)), (0, max(side - width, 0)))
    planes, doubts = _mirrored(planes, extra), _mirrored(doubts, extra)
    coded = coarse_share + (1 - coarse_share) * (1 if recipe.coding_only else CODING_SHARE)
    if finest:
        reached = wanted if recipe.coding_only else wanted & ~deep
        planes = _coded(
            planes,
            doubts == 0,
            np.pad(reached, extra),
            recipe,
            part_of(progress, coarse_share, coded),
        )
    inside = np.s_[:, :height, :width]
    final = finest and recipe.coding_only
    if final and not with_variance:
        return Filled(planes[inside])
    refined, posterior = refine(
        planes, doubts, np.pad(wanted, extra), [PROBE] if final else recipe.passes,
        part_of(progress, coded, 1),
    )  # fmt: skip
    result = (planes if final else refined)[inside]
    if not with_variance:
        return Filled(result)
    variance = error_variance(posterior, seen, wanted, coarse_variance)
    return Filled(result, variance + np.square(result - refined[inside]))


def _mirrored(planes: Floats, extra: tuple[tuple[int, int], ...]) -> Floats:
    if not np.any(extra):
        return planes
    return np.pad(planes, ((0, 0),) * (planes.ndim - 2) + extra, mode="symmetric")


def _coded(
    planes: Floats, seen: Flags, wanted: Flags, recipe: Recipe, progress: Progress
) -> Floats:
    """Eq. 73 for each opponent channel, at the wanted pixels."""
    count = len(planes)
    basis = opponent_basis(np.ones(count)).astype(np.float32) / np.float32(count**0.5)
    coded = [
        code_plane(
            plane, recipe.coder, recipe.grid, seen=seen, wanted=wanted, weighted=recipe.weighted,
            progress=part_of(progress, index / count, (index + 1) / count),
        )[wanted]
        for index, plane in enumerate(np.tensordot(basis, planes, 1))
    ]  # fmt: skip
    planes = planes.copy()
    planes[:, wanted] = count * basis.T @ coded
    return planes
