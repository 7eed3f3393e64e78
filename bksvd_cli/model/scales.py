"""What lies below the frequencies that a patch can tell from noise.

Departure: the paper works at one scale.
"""

from collections.abc import Callable

import numpy as np

from bksvd_cli.frames import Floats
from bksvd_cli.kernels.lanes import aligned_copy
from bksvd_cli.model.patches import spread, taper_of
from bksvd_cli.model.pyramid import block_sums, double

COARSE_BLUR = 2.0  # Pixels. Finer detail is better estimated at full size.
COARSE_SHARE = 0.8  # The two scales' errors are partly independent, so a blend beats either.
CELL = 4  # Pixels: two halvings.
MOST_TAPS = 15  # An odd number that fits one vector.


def blur(plane: Floats, deviation: float) -> Floats:
    """A Gaussian blur, cut off at 2.5 deviations or MOST_TAPS, with mirrored borders."""
    taps = min(2 * round(2.5 * deviation) + 1, MOST_TAPS)
    taper = taper_of(taps, taps**2 / (8 * deviation**2))
    taper /= taper.sum()
    padded = aligned_copy(np.pad(plane, taps // 2, mode="symmetric"))
    return spread(padded, taps, taper)[taps - 1 :, taps - 1 :]


def wide_blur(plane: Floats, deviation: float) -> Floats:
    """Nearly a Gaussian blur, for deviations from CELL to 3 CELL, worked out on cells' means."""
    height, width = plane.shape
    cells = blur(block_sums(block_sums(plane)) * np.float32(CELL**-2), deviation / CELL)
    return double(double(cells, (-(-height // 2), -(-width // 2))), plane.shape)


def _halved(plane: Floats) -> Floats:
    """Sums of 2x2 pixels over 2, which keeps white noise at variance 1."""
    return block_sums(plane) * np.float32(0.5)


def with_coarse_scale(
    estimate: Floats,
    noisy: Floats,
    restore: Callable[[Floats, tuple[int, int]], Floats],
    origin: tuple[int, int],
) -> Floats:
    """Take the estimate's low frequencies mostly from `noisy`, restored at half size.

    There the signal is twice as far above the noise, so faint shading survives and blotches do not.
    `restore` gets the half-size plane and its origin.
    """
    (height, width), top, left = noisy.shape, origin[0] % 2, origin[1] % 2
    rims = ((top, (height - top) % 2), (left, (width - left) % 2))
    noisy, even = (np.pad(plane, rims, mode="reflect") for plane in (noisy, estimate))
    change = restore(_halved(noisy), (origin[0] // 2, origin[1] // 2)) - _halved(even)
    change *= np.float32(COARSE_SHARE / 2)
    enlarged = change.repeat(2, axis=1).repeat(2, axis=0)
    return estimate + blur(enlarged, COARSE_BLUR)[top : top + height, left : left + width]
