"""The noise of a colour mosaic, read where its picture is weakest.

Each colour alone is undersampled, so its texture passes for noise, to the flat blocks and to the
gauge alike. Patches of the whole mosaic have directions that hold next to no picture, and their
principal components find those (Pyatykh, Hesser and Zheng, 2013).
"""

from collections.abc import Sequence

import numpy as np

from bksvd_cli.frames import Frame
from bksvd_cli.model.noise.blocks import cut_blocks
from bksvd_cli.model.noise.flat import SIDE, flat_variance
from bksvd_cli.model.noise.model import ChannelGroup
from bksvd_cli.model.noise.stabilising import stable
from bksvd_cli.model.noise.survey import MOST_BLOCKS

WEAKEST, WEAK = slice(12), slice(12, 40)  # Components: one set is read, the other shows flatness.
FEWEST_PATCHES = 8 * SIDE**2
ROUNDS = 2


def excess_removed(group: ChannelGroup, parts: Sequence[Frame]) -> ChannelGroup:
    """The group, scaled down if its curves give the mosaic more noise than it has."""
    cuts = [cut_blocks(part, SIDE // 2, 2 * MOST_BLOCKS // len(parts))[0] for part in parts]
    cells, channels = np.concatenate(cuts, axis=1), group.channels
    varies = np.ptp(cells, axis=2).all(axis=0)
    for channel, samples in zip(channels, cells, strict=True):
        varies &= ~np.isin(
            samples, [x for x in (channel.black, channel.white) if x is not None]
        ).any(axis=1)
    if varies.sum() < FEWEST_PATCHES or not group.is_noisy:
        return group
    patches = np.hstack(list(map(stable, channels, cells[:, varies].astype(np.float64))))
    patches -= patches.mean(axis=0)
    # Fitted on one half and read on the other, or the weakest components would be weak by chance.
    fitting, reading = patches[::2], patches[1::2]
    weights = np.ones((len(fitting), 1))
    for _ in range(ROUNDS):
        components = np.linalg.eigh((weights * fitting).T @ fitting)[1]
        weights = 1 / np.square(fitting @ components[:, WEAK]).mean(axis=1, keepdims=True)
    powers = np.square(reading @ components)
    variance, _ = flat_variance(powers[:, WEAK].mean(axis=1), powers[:, WEAKEST].mean(axis=1))
    # Few photons do not reach variance 1, and show no texture either.
    return (
        group if any(c.has_few_counts for c in channels) else group.scaled(min(variance, 1) ** 0.5)
    )
