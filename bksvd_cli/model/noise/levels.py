"""From the gauge's readings to the levels that a tile is restored at."""

import numpy as np

from bksvd_cli.frames import Flags, Floats, Frame, Samples
from bksvd_cli.kernels.bands import BLOCK
from bksvd_cli.model.blurs import blur
from bksvd_cli.model.noise.bands import block_means, total_level
from bksvd_cli.model.noise.gauge import Readings

MOST_UNSEEN = 0.1  # Of a block. What is filled in has less noise, and smoother noise.
# Noise that is too faint for the gauge is taken to be this share of its floor.
LEAST_OF_FLOOR = 0.3
# Doubt beyond the usual lowers a log level this many times itself.
USUAL_DOUBT, CAUTION = 0.12, 1.25
FAR_OFF = 0.7  # In logarithms. The gauge errs by less wherever one level explains an image.
UNEVEN, UNEVEN_SHARE = 0.25, 0.15  # Noise is uneven if this share is further off, in logarithms.
PLANE_APART = 0.15  # In logarithms: from here on, a plane of a stack gets its own level.


def seen_blocks(frame: Frame) -> Flags:
    """The blocks that the gauge can read."""
    unseen = frame.unseen()
    if unseen is None:
        return np.ones([-(-side // BLOCK) for side in frame.pixels.shape[:2]], bool)
    return block_means(np.asarray(unseen.any(axis=2))) <= MOST_UNSEEN


def clipped_shares(plane: Samples, black: float | None, white: float | None) -> Floats:
    """Of each block."""
    shares = np.zeros([-(-side // BLOCK) for side in plane.shape], np.float32)
    for limit in (black, white):
        if limit is not None:
            shares += block_means(plane == limit)
    return shares


def _caution(doubts: Floats) -> Samples:
    """By how much a log level is lowered."""
    return CAUTION * np.maximum(doubts - USUAL_DOUBT, 0)


def believed(readings: Readings, floor: float) -> Floats:
    """The levels without the gauge's floor, and lowered where texture may have passed for noise."""
    levels = np.sqrt(
        np.maximum(np.square(readings.levels) - floor**2, (LEAST_OF_FLOOR * floor) ** 2)
    )
    return levels * np.exp(-_caution(readings.doubts))[:, None]


def log_level(readings: Readings) -> Floats:
    """Each block's, over all planes and bands."""
    return np.log(np.square(total_level(readings.levels)).mean(axis=0)) / 2


def beyond_doubt(excess: Samples, doubts: Floats) -> Samples:
    """Of noise that is read in excess of a model, in logarithms, the part that is believed."""
    return np.minimum(excess, np.maximum(excess - _caution(doubts), 0))


def is_uneven(excess: Samples) -> bool:
    return bool(np.mean(np.abs(excess) > UNEVEN) >= UNEVEN_SHARE)


def _if_beyond(excess: Samples, limit: float) -> Samples:
    """Itself from `limit` on, nothing up to two thirds of that, and no step between."""
    return excess * np.clip(3 * np.abs(excess) / limit - 2, 0, 1)


def depths(excess: Samples, doubts: Floats, *, uneven: bool, stack: bool) -> Floats:
    """For white noise, each block's factor on the level of its model.

    Unless the noise is `uneven`, that is 1 wherever the model is not far off. A plane of a `stack`
    may be off as a whole.
    """
    excess = beyond_doubt(excess, doubts)
    own = _if_beyond(np.median(excess), PLANE_APART) if stack else 0
    if uneven and (not stack or is_uneven(excess - own)):
        return np.exp(excess)
    return np.exp(own + _if_beyond(blur(excess - own, 1), FAR_OFF))
