"""Type and line art, whose strokes could pass for strong noise.

Noise changes every pixel. Between strokes there are runs that do not change, or after lossy
compression hardly do.
"""

import math

import numpy as np

from bksvd_cli.frames import Doubles, Flags, Samples
from bksvd_cli.model.noise.flat import flat_variance

TIES = 0.5  # In an exactly drawn block, most pixels equal their neighbour...
TILT = 1.6  # ...and, unlike sparse photons, they favour the low frequencies.
FAINT = 1 / 128  # Of the range: ties among such small steps come from rounding.
BOLD = 0.401  # Of the range, within one block; not round, so that no 8-bit step ties with it.
SMALL_STEP = 0.15  # Of a block's typical step. An eighth of the steps of noise are smaller,
SMALL_STEPS = 0.27  # and more than this share of those of type.
MANY = 0.4  # Of the blocks that are not faint.
CLEAN_MAJORITY = 25  # Noise-free blocks for each flat noisy one that make an image noise-free...
PHOTOGRAPH_SHARE = 0.1  # ...unless the others are at least this many...
PHOTOGRAPH_DETAIL = 1 / 64  # ...and have no more of the range in their finest detail than this.
MOST_CONSTANT = 0.3  # Of a block's rows or columns.


def may_hold_noise(samples: Samples, low: Doubles, high: Doubles) -> Flags:
    """For one channel's blocks: False if constant or drawn, and for all if those are the rule."""
    span = float(samples.max()) - float(samples.min())
    usable, visible = low + high > 0, low > (FAINT * span) ** 2
    ties = samples[:, 1:] == samples[:, :-1]
    if ties.any():
        sparse = visible & (np.count_nonzero(ties, axis=1) > TIES * ties.shape[1])
        if 2 * np.count_nonzero(low[sparse] > TILT * high[sparse]) > sparse.sum():
            usable &= ~sparse
    tilted = visible & (low > TILT * high)
    if tilted.sum() > MANY * visible.sum():
        bold = _bold(samples, span)
        if np.count_nonzero(_stroked(samples[bold & tilted])) > MANY * visible.sum():
            usable &= ~bold
    if 2 * usable.sum() < len(usable) and usable.any():
        variance, flat = flat_variance(low[usable], high[usable])
        # A photograph on a plain ground has no flat block either if its noise is correlated.
        photograph = usable.mean() > PHOTOGRAPH_SHARE and variance < (PHOTOGRAPH_DETAIL * span) ** 2
        usable &= photograph or CLEAN_MAJORITY * flat > np.count_nonzero(~usable)
    return usable


def partly_drawn(samples: Samples) -> Flags:
    """For blocks (channels, blocks, pixels): whether they hold strokes or a constant area."""
    side = math.isqrt(samples.shape[2])
    squares = samples.reshape(*samples.shape[:2], side, side)
    rows = (squares == squares[..., :1]).all(axis=0).all(axis=2)
    columns = (squares == squares[..., :1, :]).all(axis=0).all(axis=1)
    drawn = np.maximum(rows.mean(axis=1), columns.mean(axis=1)) >= MOST_CONSTANT
    middle = samples[len(samples) // 2]
    bold = _bold(middle, float(middle.max()) - float(middle.min()))
    strokes = _stroked(middle[bold])
    drawn[bold] |= strokes | (2 * strokes.sum() > len(strokes))
    return drawn


def _bold(samples: Samples, span: float) -> Flags:
    return samples.max(axis=1).astype(np.float64) - samples.min(axis=1) > BOLD * span


def _stroked(samples: Samples) -> Flags:
    squares = np.square(np.diff(samples.astype(np.float64), axis=1))
    small = squares <= SMALL_STEP**2 * squares.mean(axis=1, keepdims=True)
    return np.count_nonzero(small, axis=1) > SMALL_STEPS * small.shape[1]
