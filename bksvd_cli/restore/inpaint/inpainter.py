"""Inpainting: learn from the pixels that were seen, fill the others, and denoise all if asked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from numpy.typing import ArrayLike

from bksvd_cli.frames import Box, Flags, NoiseMap, Region, Restored, Series
from bksvd_cli.model.noise.model import NoiseModel
from bksvd_cli.reports import Progress, no_progress, part_of, share_of
from bksvd_cli.restore.denoise.denoiser import Denoiser
from bksvd_cli.restore.denoise.noise import measure
from bksvd_cli.restore.inpaint.damage import Damage, with_damage
from bksvd_cli.restore.inpaint.denoising import Filled, denoise_together
from bksvd_cli.restore.inpaint.fillers import fit_fillers, sample_of
from bksvd_cli.restore.inpaint.filling import Filler, fill_frame, one_at_a_time
from bksvd_cli.restore.inpaint.stack import Stack
from bksvd_cli.restore.tiles import MARGIN, map_tiles
from bksvd_cli.settings import InpaintSettings, Quality

FILLING_SHARE = 0.5  # Of the time, with denoising.
TWICE_FROM = 0.2  # With a smaller share missing, a second round of denoising gains next to nothing.


@dataclass(frozen=True)
class Inpainter:
    """A series with its masks, scales, dictionaries and noise.

    Attributes:
        seen: the series, with the pixels to be filled marked as having no data.
        sigma: the noise of the seen pixels.
        empty: no pixel has a value, so it passes through.
    """

    stack: Stack
    seen: Series
    settings: InpaintSettings
    fillers: tuple[Filler, ...]
    sigma: float
    denoiser: Denoiser | None
    warnings: tuple[str, ...]
    empty: bool

    @classmethod
    def fit(
        cls,
        series: Series,
        masks: Sequence[Flags] | None,
        settings: InpaintSettings,
        dictionary: ArrayLike | None = None,
        given: NoiseModel | NoiseMap | None = None,
        progress: Progress = no_progress,
    ) -> "Inpainter":
        """Measure the noise and learn the dictionaries, from the pixels that were seen."""
        stack, seen = Stack(series, masks, settings), with_damage(series, masks, settings.grow)
        blind, warnings = stack.blind_frames(), list[str]()
        sample, denoiser, noise = sample_of(seen, settings.seed), None, None
        if settings.denoise:
            first = part_of(progress, 0, FILLING_SHARE)
            denoiser = Denoiser.fit(seen, settings.denoising, dictionary, given, first)
            progress, noise = part_of(progress, FILLING_SHARE, 1), denoiser.noise
            warnings += denoiser.warnings
        elif settings.sigma is None:
            noise = measure(sample)
        fillers = fit_fillers(sample, noise, settings, dictionary, progress)
        if left := sum(not stack.can_bridge(index, fillers) for index in blind):
            warnings.append(f"Not filled: a channel without any value, in {left} frame(s).")
        empty = len(blind) == series.count and all(blind.values())
        sigma = noise.sigma if noise else settings.sigma or 0.0
        return cls(stack, seen, settings, fillers, sigma, denoiser, tuple(warnings), empty)

    def regions(self, box: Box, with_std: bool, progress: Progress) -> Iterator[Region]:
        """`box` of each frame, whole: a hole is filled from far around it."""
        if self.denoiser and self.stack.has_neighbours:
            fill = partial(self._to_denoise, self.denoiser, with_std=with_std)
            yield from denoise_together(fill, self.denoiser, box, with_std, progress)
            return
        each = map_tiles if self.stack.is_shared else one_at_a_time
        frames = each(partial(self._restore, box, with_std), range(self.seen.count), progress)
        for index, restored in enumerate(frames):
            yield Region(index, box, restored)

    def _restore(self, box: Box, with_std: bool, index: int, progress: Progress) -> Restored:
        """Fill one frame, and denoise it alone if asked."""
        if (denoiser := self.denoiser) is None:
            filled = self._fill(index, box, with_std, progress)
            return replace(filled, filled=self.seen.count_pixels(self._damage(index, box).wanted))
        outer = box.grown(2 * MARGIN, *self.seen.box.shape)
        noisy = self._to_denoise(
            denoiser, index, outer, with_std, part_of(progress, 0, FILLING_SHARE)
        )
        denoised = denoiser.at(index, outer).restore(
            noisy.frame, box.within(outer), with_std, part_of(progress, FILLING_SHARE, 1)
        )
        return noisy.added_to(denoised, box, denoiser)

    def _fill(self, index: int, box: Box, with_std: bool, progress: Progress) -> Restored:
        filled = fill_frame(
            *self.stack.read(index), self.fillers, box, neighbours=self.stack.neighbours_of(index),
            seed=self.settings.seed, with_std=with_std, progress=progress,
        )  # fmt: skip
        return self.stack.with_lost_planes(index, filled, box, self.fillers)

    def _damage(self, index: int, box: Box) -> Damage:
        """What `_fill` fills, which includes the channels that other frames stand in for."""
        damage = self.stack.read(index)[1].crop(box)
        if damage.lost is not None and self.stack.can_bridge(index, self.fillers):
            return Damage(damage.wanted | damage.lost, damage.unseen)
        return damage

    def _to_denoise(
        self,
        denoiser: Denoiser,
        index: int,
        box: Box,
        with_std: bool,
        progress: Progress = no_progress,
    ) -> Filled:
        (frame, whole), damage = self.stack.read(index), self._damage(index, box)
        scattered = whole.count() > TWICE_FROM * self.seen.box.area
        twice = scattered and self.settings.effort is not Quality.FAST
        restored = self._fill(index, box, with_std, share_of(progress, 0, 1 + twice))
        filled = Filled.of(restored, box, damage, frame.crop(box).hidden)
        if twice:
            return filled.with_clean_fill(denoiser.at(index, box), share_of(progress, 1, 2))
        return filled

    @property
    def few_counts(self) -> bool:
        """Rounding the result to integers would undo the denoising."""
        return self.denoiser is not None and self.denoiser.few_counts
