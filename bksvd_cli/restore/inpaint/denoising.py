"""Denoising a frame whose gaps were filled."""

from dataclasses import replace

import numpy as np

from bksvd_cli.frames import Box, Flags, Floats, Frame, Restored
from bksvd_cli.model.pyramid import box_means
from bksvd_cli.reports import Progress, part_of
from bksvd_cli.restore.denoise.denoiser import Denoiser
from bksvd_cli.restore.inpaint.damage import Damage

SHARE_WIDTH = 9  # The share of missing pixels is taken over this width.
STRETCH = 0.7  # Times that share: gives the seen pixels the noise that the denoiser expects of all.
# What is added to the denoiser's variance, as fitted on the training photographs:
NOISE_SHARE = 0.37  # the noise's variance times this and the missing share,
FILL_SHARE = 0.23  # and this much of the fill's variance, beyond the noise's.


def denoise_filled(
    filled: Restored,
    damage: Damage,
    denoiser: Denoiser,
    region: Box,
    *,
    hidden: Flags | None,
    twice: bool,
    progress: Progress,
) -> Restored:
    """Denoise a region of `filled`, whose pixels are overwritten. It has a deviation if that does.

    A fill repeats its neighbours' noise, which then looks like structure. So if `twice`, the fill
    is replaced by its denoised self, and the seen pixels are denoised once more.
    """
    hidden = None if hidden is None else hidden & ~damage.wanted
    frame = Frame(filled.pixels, damage.unseen & ~damage.wanted, hidden)
    if twice:
        first = denoiser.restore(frame, None, False, part_of(progress, 0, 0.5)).pixels
        with np.errstate(invalid="ignore"):  # Unseen pixels may be infinite.
            noise = (frame.pixels - first) * (1 + STRETCH * _missing_shares(damage))
        np.add(first, noise, out=first, where=~damage.unseen)
        frame, progress = replace(frame, pixels=first), part_of(progress, 0.5, 1)
    result = denoiser.restore(frame, region, filled.std is not None, progress)
    deviation = result.std
    if deviation is not None and filled.std is not None:
        sigmas = np.array(denoiser.noise.channel_sigmas, np.float32)
        own, shares = filled.std[region.slices], _missing_shares(damage)[region.slices]
        # Roots first, since the squares of a file's values may not fit float32.
        beyond = np.sqrt(FILL_SHARE * np.maximum(own - sigmas, 0)) * np.sqrt(own + sigmas)
        deviation = np.hypot(deviation, np.hypot(beyond, sigmas * np.sqrt(NOISE_SHARE * shares)))
    return replace(result, std=deviation, tally=result.tally.plus(filled.tally))


def _missing_shares(damage: Damage) -> Floats:
    return np.dstack([box_means(flags, SHARE_WIDTH) for flags in np.moveaxis(damage.wanted, -1, 0)])
