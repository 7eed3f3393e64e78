"""Gaussian blurs of planes, with mirrored borders."""

import math
from functools import cache

import numpy as np

from bksvd_cli.frames import Floats, Samples
from bksvd_cli.kernels import bands
from bksvd_cli.kernels.lanes import aligned_copy, aligned_empty, aligned_zeros
from bksvd_cli.model.pyramid import block_sums, double

REACH = 3.0  # Standard deviations, beyond which the Gaussian is cut off.
CELL = 4  # Pixels: two halvings.


@cache
def taps_of(width: float) -> Floats:
    """The weights along one axis, for a standard deviation of `width` pixels."""
    offsets = np.arange(-math.ceil(REACH * width), math.ceil(REACH * width) + 1)
    taps = np.exp(-0.5 * np.square(offsets / width))
    return (taps / taps.sum()).astype(np.float32)


def blur_aligned(plane: Floats, width: float) -> Floats:
    """`blur` without its copy, for a plane that `aligned_empty` made, as the result is."""
    taps, out = taps_of(width), aligned_empty(*plane.shape)
    bands.blur(plane, taps, aligned_zeros(2, plane.shape[1] + len(taps) + bands.RUN), out)
    return out


def blur(plane: Samples, width: float) -> Floats:
    return blur_aligned(aligned_copy(plane), width)


def wide_blur(plane: Samples, width: float) -> Floats:
    """Nearly `blur`, for a width of CELL or more, worked out on the means of cells."""
    rows, columns = plane.shape
    cells = blur(block_sums(block_sums(plane)) * np.float32(CELL**-2), width / CELL)
    return double(double(cells, (-(-rows // 2), -(-columns // 2))), plane.shape)
