"""The frequencies of a large block, in rings, and the part of a spectrum that can be noise."""

import numpy as np

from bksvd_cli.frames import Doubles, Floats

SIDE = 16

# Frequencies are in half cycles across 8 pixels, so 8 is the highest along an axis.
RING_EDGES = (0.6, 1.2, 1.8, 2.6, 3.6, 5.0, 6.5, 8.0)
COLOUR_RING, BRIGHTNESS_RING = 1, 3  # The lowest rings that flat blocks show clear of the picture.
STEEP = 2.5**2  # Power that falls by more than this from a ring to the next is wide grain.
PICTURE_FALL = 3.0  # A photograph's power falls about as this power of the frequency.
LEAST_NOISE = 0.3  # Of a ring's power in the flattest blocks.
MOST_RISE = 1.5**2  # From the lowest ring measured to frequency zero.
PICTURE_ROUNDS = 3

_DOWN, _ACROSS = np.divmod(np.arange(SIDE * SIDE), SIDE)
RADIUS = np.hypot(_DOWN, _ACROSS) * 8 / SIDE
RING, PARITY = np.digitize(RADIUS, RING_EDGES), (_DOWN + _ACROSS) % 2
RING_MEANS = (np.eye(len(RING_EDGES) + 1)[RING] / np.bincount(RING)).astype(np.float32)
_RING_SQUARES = np.append(0, (RADIUS**2 @ RING_MEANS)[1:])  # The innermost stands for zero.


def half_means(band: tuple[float, float]) -> Floats:
    """Weights that average a band's even coefficients, and its odd ones."""
    inside = (band[0] < RADIUS) & (band[1] > RADIUS)
    halves = np.eye(2, dtype=np.float32)[PARITY] * inside[:, None]
    return halves / halves.sum(axis=0)


def noise_spectrum(power: Doubles, ring: int) -> tuple[Doubles, float]:
    """The noise's deviations relative to that in `ring`, and its share of the power there."""
    smooth = _smooth_spectrum(power, ring)
    share = float((smooth @ RING_MEANS)[ring])
    return np.sqrt(smooth / share).reshape(SIDE, SIDE), min(share, 1)


def _gaussian_below(logs: Doubles, ring: int) -> Doubles:
    """The logarithms of the lower rings' power, if it falls like that of blurred white noise."""
    squares = _RING_SQUARES
    slope = max((logs[ring] - logs[ring + 1]) / (squares[ring + 1] - squares[ring]), 0)
    return logs[ring] + slope * (squares[ring] - squares[:ring])


def _smooth_spectrum(power: Doubles, ring: int) -> Doubles:
    """Smoothed, and levelled off below `ring`, where the picture rises and noise does not."""
    rings = power @ RING_MEANS
    if ring > COLOUR_RING and rings[ring - 1] > STEEP * rings[ring]:
        ring = COLOUR_RING
    logs, squares = np.log(rings), _RING_SQUARES
    levelled = logs.copy()
    for _ in range(PICTURE_ROUNDS if ring > COLOUR_RING else 0):
        # What the first ring holds beyond the noise is the picture, and reaches the others too.
        picture = max(rings[1] - np.exp(_gaussian_below(levelled, ring)[1]), 0)
        picture *= (squares[1] / squares[ring:]) ** (PICTURE_FALL / 2)
        levelled[ring:] = np.log(np.maximum(rings[ring:] - picture, LEAST_NOISE * rings[ring:]))
    ceiling = _gaussian_below(levelled, ring)
    levelled[:ring] = np.minimum(logs[:ring], ceiling)
    rise = ceiling[0] - (ceiling[1] if ring > COLOUR_RING else logs[1])
    levelled[0] = levelled[1] + min(rise, np.log(MOST_RISE))
    # What depends on direction, such as a scanner's streaks, is kept after smoothing.
    ratio = power / np.exp(np.interp(RADIUS**2, squares[1:], logs[1:]))
    ratio = np.where(ring > RING, 1, ratio).reshape(SIDE, SIDE)
    window = np.exp(-(np.subtract.outer(np.arange(SIDE), np.arange(SIDE)) ** 2) / 2)
    window /= window.sum(axis=1, keepdims=True)
    return np.exp(np.interp(RADIUS**2, squares, levelled)) * (window @ ratio @ window.T).ravel()
