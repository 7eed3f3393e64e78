"""Filling, coarse to fine: code the patches near seen pixels, and refine all by group passes."""

from dataclasses import dataclass

import numpy as np

from bksvd_cli.frames import Estimate, Flags, Floats
from bksvd_cli.model.colour import opponent_basis
from bksvd_cli.model.inpaint.conditioning import Pass, refine
from bksvd_cli.model.inpaint.uncertainty import error_variance
from bksvd_cli.model.patches import Grid
from bksvd_cli.model.pyramid import block_sums, depths, double, enlarged, halve, smooth_fill
from bksvd_cli.model.sparse.coding import AnyCoder, code_plane
from bksvd_cli.reports import Progress, no_progress, part_of

SHALLOW = 2  # Pixels this near a seen one are coded; deeper ones start from half the size.
DOUBT = 1.0  # That start counts as an observation, with this times the variance of its patch.
CODING_SHARE = 0.2  # Of the time.
PROBE = Pass(step=4)  # What tells the variance of a fill that had no passes.


@dataclass(frozen=True)
class Recipe:
    """How one group of channels is filled.

    Attributes:
        passes: for every scale.
        as_in_paper: patches are averaged plainly, and the passes serve only the coarser scales.
    """

    coder: AnyCoder
    grid: Grid
    passes: tuple[Pass, ...]
    as_in_paper: bool = False


def fill_planes(
    planes: Floats,
    seen: Flags,
    wanted: Flags,
    recipe: Recipe,
    *,
    finest: bool = True,
    with_variance: bool = False,
    progress: Progress = no_progress,
) -> Estimate:
    """Estimate the wanted pixels of planes (channels, height, width) from the seen ones.

    The planes are finite, of any size, and scaled so that detail below 1 does not matter. At least
    one pixel is seen, and one is wanted. Only the `finest` scale is coded.

    Departure: the paper fills no further than a patch reaches.
    """
    depth = depths(seen, SHALLOW + 1)
    deep = wanted & (depth > SHALLOW)
    inherited, started = None, 0.0
    if deep.any():
        small, small_seen = halve(planes, seen)
        small_wanted = block_sums(wanted) & ~small_seen
        started = np.count_nonzero(small_wanted) / (np.count_nonzero(wanted) + 1)
        small, coarse = fill_planes(
            small, small_seen, small_wanted, recipe, finest=False, with_variance=with_variance,
            progress=part_of(progress, 0, started),
        )  # fmt: skip
        planes = np.where(seen, planes, double(small, seen.shape))
        inherited = None if coarse is None else double(coarse, seen.shape) * deep
    else:
        planes = smooth_fill(planes, seen)
    progress = part_of(progress, started, 1)

    side = max(recipe.coder.size, *(settings.least_side for settings in recipe.passes))
    inside = np.s_[:, : seen.shape[0], : seen.shape[1]]
    planes, depth = enlarged(planes, side, "symmetric"), enlarged(depth, side, "symmetric")
    targets, final = enlarged(wanted, side, "constant"), finest and recipe.as_in_paper
    coded = 1 if final else CODING_SHARE * finest
    if finest:
        shallow = targets & (depth <= SHALLOW)
        planes = _coded(planes, depth == 0, shallow, recipe, part_of(progress, 0, coded))
    if final and not with_variance:
        return Estimate(planes[inside])
    doubts = np.where(depth <= SHALLOW, -np.sign(depth), DOUBT).astype(np.float32)
    passes = [PROBE] if final else recipe.passes
    refined, posterior = refine(planes, doubts, targets, passes, part_of(progress, coded, 1))
    result = (planes if final else refined)[inside]
    if not with_variance:
        return Estimate(result)
    variance = error_variance(posterior, seen, wanted, inherited)
    return Estimate(result, variance + np.square(result - refined[inside]))


def _coded(
    planes: Floats, seen: Flags, wanted: Flags, recipe: Recipe, progress: Progress
) -> Floats:
    """Eq. 73 at the wanted pixels, in opponent channels. Before passes, brightness is enough."""
    count, plain = len(planes), recipe.as_in_paper
    basis = (opponent_basis(np.ones(count)) / count**0.5).astype(np.float32)
    basis = basis if plain else basis[:1]
    changes = []
    for index, plane in enumerate(np.tensordot(basis, planes, 1)):
        span = part_of(progress, index / len(basis), (index + 1) / len(basis))
        coded = code_plane(
            plane,
            recipe.coder,
            recipe.grid,
            seen=seen,
            wanted=wanted,
            weighted=not plain,
            progress=span,
        )
        changes.append(coded[wanted] - plane[wanted])
    planes = planes.copy()
    planes[:, wanted] += count * basis.T @ changes
    return planes
