"""Colour in which a pixel may be missing in some channels only."""

import numpy as np

from bksvd_cli.frames import Estimate, Flags, Floats
from bksvd_cli.model.inpaint.fill import Recipe, fill_planes
from bksvd_cli.model.pyramid import smooth_fill
from bksvd_cli.reports import Progress, no_progress, part_of


def fill_channels(
    planes: Floats,
    seen: Flags,
    wanted: Flags,
    recipe: Recipe,
    *,
    with_variance: bool = False,
    progress: Progress = no_progress,
) -> Estimate:
    """Like `fill_planes`, with flags of (channels, height, width), or of one channel for all.

    If they differ, each channel is first filled alone. Then only what the others do not explain is
    filled again, which in a photograph is far smoother than the channel itself.
    """
    count, wanted = len(planes), np.logical_or.reduce(wanted)
    if (seen == seen[0]).all():
        return fill_planes(
            planes,
            seen[0],
            wanted & ~seen[0],
            recipe,
            with_variance=with_variance,
            progress=progress,
        )

    def fill(plane: Floats, channel: int, turn: int) -> Estimate:
        lost = wanted & ~seen[channel]
        if not lost.any():
            return Estimate(smooth_fill(plane, seen[channel]), np.zeros_like(plane))
        span = part_of(progress, turn / (2 * count), (turn + 1) / (2 * count))
        return fill_planes(
            plane, seen[channel], lost, recipe, with_variance=with_variance, progress=span
        )

    alone = [fill(planes[c : c + 1], c, c) for c in range(count)]
    estimates, variances = np.empty_like(planes), np.zeros_like(planes)
    for c in range(count):
        others = [filled for index, filled in enumerate(alone) if index != c]
        guide = np.mean([filled.planes for filled in others], axis=0)
        slope = _slope(alone[c].planes[0], guide[0], seen[c])
        rest = fill(alone[c].planes - slope * guide, c, count + c)
        estimates[c] = rest.planes + slope * guide
        if with_variance:
            inherited = np.mean([np.sqrt(f.variance) for f in others if f.variance is not None], 0)
            variances[c] = rest.variance + np.square(slope * inherited)
    return Estimate(estimates, variances if with_variance else None)


def _slope(plane: Floats, guide: Floats, seen: Flags) -> float:
    """How steps between the seen pixels of `plane`, in reading order, follow those of `guide`."""
    steps, guide_steps = (np.diff(values[seen].astype(np.float64)) for values in (plane, guide))
    return float(steps @ guide_steps / (guide_steps @ guide_steps + len(steps) + 1))
