"""Denoising frames whose gaps were filled."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from bksvd_cli.frames import Box, Flags, Floats, Frame, Region, Restored, Tally, whole_frames
from bksvd_cli.model.pyramid import box_means
from bksvd_cli.reports import Progress
from bksvd_cli.restore.denoise.denoiser import Denoiser
from bksvd_cli.restore.inpaint.damage import Damage
from bksvd_cli.restore.tiles import MARGIN

SHARE_WIDTH = 9  # The share of missing pixels is taken over this width.
STRETCH = 0.7  # Times that share: gives the seen pixels the noise that the denoiser expects of all.
# What is added to the denoiser's variance, as `tests/benchmarks/refit.py` refits it:
NOISE_SHARE = 0.37  # the noise's variance times this and the missing share,
FILL_SHARE = 0.23  # and this much of the fill's variance, beyond the noise's.


@dataclass(frozen=True)
class Filled:
    """The region `box` of a frame, as the denoiser is to read it, and the fill's `std`."""

    box: Box
    frame: Frame
    damage: Damage
    std: Floats | None
    tally: Tally

    @classmethod
    def of(cls, fill: Restored, box: Box, damage: Damage, hidden: Flags | None) -> "Filled":
        hidden = None if hidden is None else hidden & ~damage.wanted
        frame = Frame(fill.pixels, damage.unseen & ~damage.wanted, hidden)
        return cls(box, frame, damage, fill.std, fill.tally)

    def with_clean_fill(self, denoiser: Denoiser, progress: Progress) -> "Filled":
        """A fill repeats its neighbours' noise, which looks like structure: denoise it first."""
        pixels = denoiser.restore(self.frame, progress=progress).pixels
        with np.errstate(invalid="ignore"):  # Unseen pixels may be infinite.
            noise = (self.frame.pixels - pixels) * (1 + STRETCH * self._missing_shares())
        np.add(pixels, noise, out=pixels, where=~self.damage.unseen)
        return replace(self, frame=replace(self.frame, pixels=pixels))

    def added_to(self, denoised: Restored, box: Box, denoiser: Denoiser) -> Restored:
        """The denoiser's result for `box` of the frame, with the fill's error and counts."""
        std, inside = denoised.std, box.within(self.box).slices
        if std is not None and self.std is not None:
            sigmas = np.array(denoiser.noise.channel_sigmas, np.float32)
            own, shares = self.std[inside], self._missing_shares()[inside]
            # Roots first, since the squares of a file's values may not fit float32.
            beyond = np.sqrt(FILL_SHARE * np.maximum(own - sigmas, 0)) * np.sqrt(own + sigmas)
            std = np.hypot(std, np.hypot(beyond, sigmas * np.sqrt(NOISE_SHARE * shares)))
        filled = denoiser.seen.count_pixels(self.damage.wanted[inside])
        return Restored(denoised.pixels, std, filled, denoised.tally.plus(self.tally))

    def _missing_shares(self) -> Floats:
        channels = np.moveaxis(self.damage.wanted, -1, 0)
        return np.dstack([box_means(flags, SHARE_WIDTH) for flags in channels])


def denoise_together(
    fill: Callable[[int, Box], Filled],
    denoiser: Denoiser,
    box: Box,
    with_std: bool,
    progress: Progress,
) -> Iterator[Region]:
    """`box` of each frame of a stack. A frame is filled when first read, and held until done."""
    outer = box.grown(4 * MARGIN, *denoiser.seen.box.shape)  # It holds the margins of any tile.
    held: dict[int, Filled] = {}

    def read(index: int, part: Box) -> Frame:
        if outer.overlap(part) != part:  # The axis of the neighbours is chosen at the centre.
            return fill(index, part).frame
        if index not in held:
            held[index] = fill(index, outer)
        return held[index].frame.crop(part.within(outer))

    together = replace(denoiser, seen=replace(denoiser.seen, reader=read))
    for index, _, denoised in whole_frames(together.regions(box, with_std, progress), box):
        yield Region(index, box, held.pop(index).added_to(denoised, box, denoiser))
