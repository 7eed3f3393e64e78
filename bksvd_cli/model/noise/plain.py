"""Areas of one exact value, such as bars and borders. Noise would have changed them, so they stay."""

import numpy as np

from bksvd_cli.frames import Flags, Samples
from bksvd_cli.model.noise.model import ChannelGroup
from bksvd_cli.model.pyramid import box_means

SIDE = 7  # Noise of half a step leaves a square of this side alone once in a hundred million.
FEWEST_PHOTONS = 2.0  # With fewer, such a square is empty by chance.


def plain_areas(values: Samples, group: ChannelGroup) -> Flags | None:
    """For (channels, height, width): the pixels that lie in a constant square, if any do."""
    same = np.zeros(values.shape[1:], bool)
    same[1:, 1:] = True
    for plane in values:
        same[1:, 1:] &= (plane[1:, 1:] == plane[:-1, 1:]) & (plane[1:, 1:] == plane[1:, :-1])
        if np.count_nonzero(same) < SIDE**2:
            return None
    same[0], same[:, 0] = same[1], same[:, 1]
    for plane, channel in zip(values, group.channels, strict=True):
        if gain := channel.curve.gain:
            same &= channel.curve.variance(plane) >= FEWEST_PHOTONS * gain**2
    half = 0.5 / SIDE**2
    return box_means(box_means(same, SIDE) > 1 - half, SIDE) > half
