"""Further passes at smaller sizes, for the blotches of correlated noise that exceed a patch."""

from dataclasses import replace

import numpy as np

from bksvd_cli.frames import Estimate, Flags, Floats
from bksvd_cli.model.pyramid import block_sums, double
from bksvd_cli.model.scales import blur
from bksvd_cli.reports import Progress, part_of
from bksvd_cli.restore.adapt import FittedCoder
from bksvd_cli.restore.denoise.planes import restore_planes

HALVINGS = 2
SHORT_SCHEDULE, LAST_PASSES = 4, 2  # A longer schedule was chosen for quality, and is kept whole.
COARSE_TIME = 0.2  # The smaller sizes' share, to pace progress.
COARSE_BLUR = 1.0  # Pixels. Keeps a smaller size to the frequencies that it does better.
SMALLEST_SIDE = 64  # Half of anything smaller has too few patches to compare.


def _lighter(fitted: FittedCoder) -> FittedCoder:
    """Only the lowest frequencies of a smaller size are kept, and those need fewer passes."""
    schedule = fitted.schedule
    if len(schedule.passes) > SHORT_SCHEDULE:
        return fitted
    passes = schedule.passes[-LAST_PASSES:]
    return replace(fitted, schedule=replace(schedule, passes=passes))


def restore_across_scales(
    planes: Floats,
    fitted: FittedCoder,
    *,
    seen: Flags | None = None,
    origin: tuple[int, int],
    with_variance: bool = False,
    progress: Progress,
    halvings: int = HALVINGS,
) -> Estimate:
    """Like `restore_planes`, with the lowest frequencies from the same at half the size."""
    last = halvings == 0 or min(planes.shape[1:]) < SMALLEST_SIDE
    fine = restore_planes(
        planes, fitted, seen=seen, origin=origin, with_variance=with_variance,
        progress=part_of(progress, 0, 1 if last else 1 - COARSE_TIME),
    )  # fmt: skip
    if last:
        return fine
    top, left = origin[0] % 2, origin[1] % 2  # So that every tile pairs the same pixels.
    # Sums of 2x2 pixels over 2 keep white noise at variance 1.
    rims = ((0, 0), (top, 0), (left, 0))
    filled = planes if seen is None else np.where(seen, planes, fine.planes)
    noisy, restored = (
        block_sums(np.pad(part, rims, mode="edge")) for part in (filled, fine.planes)
    )
    noisy /= 2
    restored /= 2
    coarse, _ = restore_across_scales(
        noisy, _lighter(fitted), origin=(origin[0] // 2, origin[1] // 2),
        progress=part_of(progress, 1 - COARSE_TIME, 1), halvings=halvings - 1,
    )  # fmt: skip
    _, height, width = planes.shape
    change = double(coarse - restored, (height + top, width + left))[:, top:, left:]
    for plane, its_change in zip(fine.planes, change, strict=True):
        plane += blur(its_change / 2, COARSE_BLUR)
    return fine
