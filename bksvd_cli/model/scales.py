"""What lies below the frequencies that a patch can tell from noise.

Departure: the paper works at one scale.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Floats
from bksvd_cli.kernels.lanes import aligned_empty
from bksvd_cli.model.blurs import blur_aligned
from bksvd_cli.model.pyramid import block_sums


class Blend(NamedTuple):
    """How much is taken from half the size, and the blur that keeps it to the low frequencies."""

    share: float
    width: float


def _halved(planes: Floats) -> Floats:
    """Sums of 2x2 pixels over 2, which keeps white noise at variance 1."""
    return block_sums(planes) * np.float32(0.5)


def with_coarse_scale(
    estimate: Floats,
    noisy: Floats,
    restore: Callable[[Floats, tuple[int, int]], Floats],
    origin: tuple[int, int],
    blend: Blend,
) -> Floats:
    """Take the low frequencies of planes (..., height, width) from `noisy`, restored at half size.

    There the signal is twice as far above the noise, so faint shading survives and blotches do not.
    `restore` gets the half-size planes and their origin.
    """
    (height, width), top, left = noisy.shape[-2:], origin[0] % 2, origin[1] % 2
    rims = [(0, 0)] * (noisy.ndim - 2) + [(top, (height - top) % 2), (left, (width - left) % 2)]
    noisy, even = (
        np.pad(part, rims, "reflect") if np.any(rims) else part for part in (noisy, estimate)
    )
    change = restore(_halved(noisy), (origin[0] // 2, origin[1] // 2)) - _halved(even)
    change *= np.float32(blend.share / 2)
    result = estimate.copy()
    for index in np.ndindex(change.shape[:-2]):
        enlarged = aligned_empty(*even.shape[-2:])  # Not `repeat`, which holds the GIL.
        enlarged[::2, ::2] = enlarged[::2, 1::2] = change[index]
        enlarged[1::2] = enlarged[::2]
        result[index] += blur_aligned(enlarged, blend.width)[
            top : top + height, left : left + width
        ]
    return result
