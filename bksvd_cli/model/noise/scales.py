"""Moving planes between scales, and smoothing them."""

import numpy as np

from bksvd_cli.frames import Flags, Samples


def halve(planes: Samples) -> Samples:
    """Sums of 2x2 pixels over the last two axes; an odd side counts its last line twice."""
    odd = [(0, 0)] * (planes.ndim - 2) + [(0, size % 2) for size in planes.shape[-2:]]
    planes = np.pad(planes, odd, mode="edge")
    rows = planes[..., ::2, :] + planes[..., 1::2, :]
    return rows[..., ::2] + rows[..., 1::2]


def double(planes: Samples, shape: tuple[int, ...]) -> Samples:
    """Each pixel as 2x2, cut to the last two sizes of `shape`."""
    return planes.repeat(2, axis=-2).repeat(2, axis=-1)[..., : shape[-2], : shape[-1]]


def smoothed(planes: Samples, width: int) -> Samples:
    """Two passes of a box of odd `width` over the last two axes."""
    # Imported here so that white noise needs no scipy.
    from scipy.ndimage import uniform_filter

    return uniform_filter(uniform_filter(planes, width, axes=(-2, -1)), width, axes=(-2, -1))


def fill_unseen(plane: Samples, seen: Flags, fallback: float) -> Samples:
    """Give each unseen pixel the mean of the seen ones in the smallest square that has any."""
    if seen.all() or not seen.any():
        return np.where(seen, plane, fallback)
    counts = halve(seen.astype(plane.dtype))
    means = halve(np.where(seen, plane, 0)) / np.maximum(counts, 1)
    return np.where(seen, plane, double(fill_unseen(means, counts > 0, fallback), plane.shape))
