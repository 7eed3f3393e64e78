"""Halving and doubling planes (..., height, width) in which some pixels were not seen.

scikit-image's pyramids would blur the unseen pixels into the others.
"""

from typing import Literal

import numpy as np

from bksvd_cli.frames import Flags, Floats, Indices, Samples
from bksvd_cli.model.patches import patch_means


def enlarged(planes: Samples, side: int, mode: Literal["symmetric", "constant"]) -> Samples:
    """Padded below and to the right, to at least `side`."""
    if min(planes.shape[-2:]) >= side:
        return planes
    extra = [(0, max(side - length, 0)) for length in planes.shape[-2:]]
    return np.pad(planes, [(0, 0)] * (planes.ndim - 2) + extra, mode=mode)


def block_sums(planes: Samples) -> Samples:
    """Over blocks of 2x2, so for flags "any". An odd last row or column counts twice."""
    height, width = planes.shape[-2:]
    if height % 2 or width % 2:
        leading = [(0, 0)] * (planes.ndim - 2)
        planes = np.pad(planes, [*leading, (0, height % 2), (0, width % 2)], mode="edge")
    rows = planes[..., ::2, :] + planes[..., 1::2, :]
    return rows[..., ::2] + rows[..., 1::2]


def halve(planes: Floats, seen: Flags) -> tuple[Samples, Flags]:
    """The mean of the seen pixels in each block, and where there were any."""
    counts = block_sums(seen.astype(np.float32))
    return block_sums(planes * seen) / np.maximum(counts, 1), counts > 0


def double(planes: Floats, shape: tuple[int, ...]) -> Floats:
    """Linear interpolation back to the `shape` that was halved."""
    for length in (shape[-1], shape[-2]):
        edged = np.concatenate([planes[..., :1], planes, planes[..., -1:]], axis=-1) / 4
        near, wide = 3 * edged[..., 1:-1], np.empty((*planes.shape, 2), np.float32)
        wide[..., 0], wide[..., 1] = near + edged[..., :-2], near + edged[..., 2:]
        planes = wide.reshape(*planes.shape[:-1], -1)[..., :length].swapaxes(-1, -2)
    return planes


def smooth_fill(planes: Floats, seen: Flags) -> Floats:
    """Each unseen pixel from the finest level that has it. Something must have been seen."""
    if seen.all():
        return planes
    return np.where(seen, planes, double(smooth_fill(*halve(planes, seen)), seen.shape))


def box_means(plane: Samples, width: int) -> Floats:
    """The mean around each pixel of (height, width), over an odd `width` of up to 15."""
    height, length = plane.shape
    return patch_means(np.pad(plane, width // 2, mode="symmetric"), width)[:height, :length]


def widen(flags: Flags) -> None:
    """Add the eight neighbours of each flag, in place."""
    for view in (flags, flags.T):
        view[1:] |= view[:-1]
        view[:-1] |= view[1:]


def depths(seen: Flags, most: int, wanted: Flags | None = None) -> Indices:
    """Steps from each (wanted) pixel to a seen one, up to `most`; a diagonal counts as one."""
    steps, reached = np.zeros(seen.shape, np.int32), seen.copy()
    for _ in range(most):
        beyond = ~reached if wanted is None else wanted & ~reached
        if not beyond.any():
            break
        steps += beyond
        widen(reached)
    return steps
