"""A second pass at half the size, for the blotches of correlated noise that exceed a patch."""

import numpy as np

from bksvd_cli.frames import Flags, Floats
from bksvd_cli.model.noise.scales import double, halve, smoothed
from bksvd_cli.reports import Progress, part_of
from bksvd_cli.restore.adapt import Adapted
from bksvd_cli.restore.planes import Estimate, restore_planes

COARSE_SHARE = 0.2  # Of the time: the half-size pass has a quarter of the pixels.
COARSE_WIDTH = 3  # Smoothing that keeps the half-size pass to the frequencies that it does better.


def restore_two_scales(
    planes: Floats,
    adapted: Adapted,
    *,
    seen: Flags | None,
    origin: tuple[int, int],
    with_variance: bool,
    progress: Progress,
) -> Estimate:
    """Like `restore_planes`, with the lowest frequencies from a pass at half the size.

    Sums of 2x2 pixels, halved, keep noise white.
    """
    fine, variance = restore_planes(
        planes, adapted, seen=seen, origin=origin, with_variance=with_variance,
        progress=part_of(progress, 0, 1 - COARSE_SHARE),
    )  # fmt: skip
    top, left = origin[0] % 2, origin[1] % 2  # So that every tile pairs the same pixels.
    noisy, restored = (
        halve(np.pad(part, ((0, 0), (top, 0), (left, 0)), mode="edge")) / 2
        for part in (planes if seen is None else np.where(seen, planes, fine), fine)
    )
    coarse, _ = restore_planes(
        noisy, adapted, origin=(origin[0] // 2, origin[1] // 2),
        progress=part_of(progress, 1 - COARSE_SHARE, 1),
    )  # fmt: skip
    change = double(coarse - restored, (fine.shape[1] + top, fine.shape[2] + left))[:, top:, left:]
    return Estimate(fine + smoothed(change / 2, COARSE_WIDTH), variance)
