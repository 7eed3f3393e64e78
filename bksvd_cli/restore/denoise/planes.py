"""The heart of denoising: planes with white noise of variance 1 in, their estimate out."""

from dataclasses import replace
from functools import partial

import numpy as np

from bksvd_cli.frames import Flags, Floats
from bksvd_cli.model.groups import filter_groups
from bksvd_cli.model.pyramid import enlarged
from bksvd_cli.model.scales import Blend, with_coarse_scale
from bksvd_cli.model.sparse.coding import code_plane
from bksvd_cli.parallel import ordered_map
from bksvd_cli.reports import Progress, no_progress, part_of
from bksvd_cli.restore.adapt import FittedCoder

CODING_COST = 4000  # Coding a patch, in the units of `GroupPass.cost`.
SHADING = Blend(0.8, 2.0)  # The two scales' errors are partly independent, so a blend beats either.
BLOTCHES = Blend(0.85, 1.3)  # At half the size, correlated noise is nearer to white.
HALVINGS = 2
COARSE_PASSES = 2  # Only the lowest frequencies of a smaller size are kept, and those need no more.
COARSE_TIME = 0.2  # The smaller sizes' share, to pace progress.
SMALLEST_SIDE = 64  # Half of anything smaller has too few patches to compare.


def _sparse_estimate(
    plane: Floats,
    fitted: FittedCoder,
    seen: Flags | None,
    origin: tuple[int, int],
    progress: Progress,
) -> Floats:
    coder, schedule = fitted.coder, fitted.schedule
    grid, coarse = replace(schedule.grid, origin=origin), schedule.coarse
    code = partial(code_plane, weighted=schedule.weighted, taper=schedule.taper)
    estimate = code(plane, coder, grid, seen=seen, progress=progress)
    if coarse is None or min(plane.shape) < 2 * coder.size:
        return estimate
    return with_coarse_scale(
        estimate,
        plane if seen is None else np.where(seen, plane, estimate),
        lambda half, half_origin: code(half, coder, replace(coarse, origin=half_origin)),
        origin,
        SHADING,
    )


def restore_planes(
    planes: Floats,
    fitted: FittedCoder,
    *,
    seen: Flags | None = None,
    origin: tuple[int, int] = (0, 0),
    progress: Progress = no_progress,
) -> Floats:
    """Code each plane, then filter groups over all of them, matched on the first.

    Args:
        planes: (channels, height, width), finite and of any size; one grey plane, or the opponent
            channels of a colour picture.
        seen: (height, width). The other pixels are filled by the coder, then count as seen; more
            than a patch from any seen pixel they keep the value given.
        origin: where the planes lie in the whole image.
    """
    coder, schedule = fitted.coder, fitted.schedule
    channels, height, width = planes.shape
    thin = min(height, width) < coder.size
    if thin:  # A mirror image would turn its noise into stripes, so what is added counts as unseen.
        schedule, seen = (
            replace(schedule, passes=()),
            np.ones((height, width), bool) if seen is None else seen,
        )
    side = max([coder.size] + [settings.least_side for settings in schedule.passes])
    planes = enlarged(planes, side, "symmetric")
    seen = None if seen is None else enlarged(seen, side, "constant" if thin else "symmetric")

    coding_cost = CODING_COST / (schedule.grid.down * schedule.grid.across)
    coded = coding_cost / (coding_cost + sum(settings.cost for settings in schedule.passes))
    sparse = partial(_sparse_estimate, fitted=fitted, seen=seen, origin=origin)
    if channels == 1:
        pilot = sparse(planes[0], progress=part_of(progress, 0, coded))[None]
    else:
        pilot = np.array(list(ordered_map(partial(sparse, progress=no_progress), planes)))
        progress("Coding", coded)
    if seen is not None:
        planes = np.where(seen, planes, pilot)
    result = filter_groups(
        pilot, planes, schedule.passes, origin=origin, progress=part_of(progress, coded, 1)
    )
    return result[:, :height, :width]


def restore_across_scales(
    planes: Floats,
    fitted: FittedCoder,
    *,
    seen: Flags | None = None,
    origin: tuple[int, int] = (0, 0),
    progress: Progress = no_progress,
    halvings: int = HALVINGS,
) -> Floats:
    """Like `restore_planes`, and again at smaller sizes for blotches that exceed a patch."""
    last = halvings == 0 or min(planes.shape[1:]) < SMALLEST_SIDE
    fine = restore_planes(
        planes, fitted, seen=seen, origin=origin,
        progress=part_of(progress, 0, 1 if last else 1 - COARSE_TIME),
    )  # fmt: skip
    if last:
        return fine

    def coarse(half: Floats, origin: tuple[int, int]) -> Floats:
        rest = part_of(progress, 1 - COARSE_TIME, 1)
        passes = fitted.schedule.passes[-COARSE_PASSES:]
        lighter = replace(fitted, schedule=replace(fitted.schedule, passes=passes))
        return restore_across_scales(
            half, lighter, origin=origin, progress=rest, halvings=halvings - 1
        )

    filled = planes if seen is None else np.where(seen, planes, fine)
    return with_coarse_scale(fine, filled, coarse, origin, BLOTCHES)
