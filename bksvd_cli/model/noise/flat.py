"""Noise as the finest detail of flat blocks shows it.

A block is flat if its lower frequencies hold no more than noise. Its level is read from the higher
ones, which are independent of them, so that choosing the quietest blocks biases nothing.
"""

import numpy as np

from bksvd_cli.frames import Doubles, Flags, Floats

SIDE = 8
FEWEST_FLAT = 24  # The quietest blocks stand in, this many or this share, when none is flat.
LEAST_FLAT_SHARE = 0.01
MOST_ROUNDS = 12
TIE_DIGITS = 12
STRIPED = 1.9  # Noise alone exceeds this many times its median power once in 200 blocks.

_FREQUENCY = np.add.outer(np.arange(SIDE), np.arange(SIDE)).ravel()
# The two lowest frequencies are nearly all slope, which the blocks have lost.
_LOW, _HIGH = (_FREQUENCY > 1) & (_FREQUENCY < SIDE), _FREQUENCY >= SIDE
_BAND_MEANS = np.stack([band / band.sum() for band in (_LOW, _HIGH)], axis=1, dtype=np.float32)


def band_powers(coefficients: Floats) -> tuple[Doubles, Doubles]:
    """Each block's mean power in the lower frequencies, and in the higher ones."""
    low, high = (np.square(coefficients) @ _BAND_MEANS).T.astype(np.float64)
    return low, high


def flat_variance(low: Doubles, high: Doubles) -> tuple[float, int]:
    """The variance that is the mean `high` of the blocks whose `low` is under it; their count."""
    order = np.argsort(low)
    low, high = low[order], high[order]
    means = np.cumsum(high) / np.arange(1, len(high) + 1)
    fewest = min(max(FEWEST_FLAT, int(LEAST_FLAT_SHARE * len(low))), (len(low) + 1) // 2)
    variance, flat = float(np.partition(high, len(high) // 2)[len(high) // 2]), -1
    for _ in range(MOST_ROUNDS):
        before, flat = flat, int(low.searchsorted(variance))
        if flat == before:
            break
        variance = float(means[max(flat, fewest) - 1])
    return variance, flat


def without_stripes(low: Doubles, high: Doubles) -> Flags:
    """False for blocks of fine stripes, which are flat at the low frequencies alone."""
    flat = low <= np.median(high)
    return (
        high <= STRIPED * np.median(high[flat]) if flat.sum() >= FEWEST_FLAT else np.ones_like(flat)
    )


def brightness_bins(means: Doubles, usable: Flags, count: int) -> np.ndarray:
    """Ranges halfway between equally wide and equally full, so that rare levels get their own."""
    if not usable.any() or not (span := np.ptp(means[usable])):
        return np.zeros(len(means), np.intp)
    # Rounded, so that blocks with equal means share a range whatever the image's units.
    means = ((means - means[usable].min()) / span).clip(0, 1).round(TIE_DIGITS)
    ordered = np.sort(means[usable])
    rank = np.linspace(0, 1, len(ordered))
    place = rank + np.sqrt(ordered)
    edges = ordered[np.searchsorted(place, 2 * np.arange(1, count) / count)]
    return np.searchsorted(edges, means)
