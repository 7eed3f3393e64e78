"""Inpainting: learn from the pixels that were seen, fill the others, and denoise all if asked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Unpack, overload

from numpy.typing import ArrayLike

from bksvd_cli.frames import Box, Flags, Frame, Restored, Samples, Series
from bksvd_cli.model.noise.record import NoiseModel
from bksvd_cli.parallel import threads
from bksvd_cli.reports import Progress, no_progress, part_of
from bksvd_cli.restore import denoise as denoising
from bksvd_cli.restore.arrays import FITTING_SHARE, SharedOptions, as_series, choose, frame_progress
from bksvd_cli.restore.damage import Damage, blind_frames, masks_for, with_damage
from bksvd_cli.restore.estimate_noise import measure
from bksvd_cli.restore.fill_and_denoise import denoise_filled
from bksvd_cli.restore.fillers import fit_fillers, sample_of
from bksvd_cli.restore.filling import Filler, fill_frame
from bksvd_cli.restore.tiles import MARGIN
from bksvd_cli.settings import InpaintSettings, Method, Quality

FILLING_SHARE = 0.5  # Of the time, with denoising.
TWICE_FROM = 0.2  # With a smaller share missing, a second round of denoising gains next to nothing.


@dataclass(frozen=True)
class Inpainter:
    """The scales, dictionaries and noise of one series.

    Attributes:
        sigma: the noise of the seen pixels.
    """

    settings: InpaintSettings
    fillers: tuple[Filler, ...]
    sigma: float
    denoiser: denoising.Denoiser | None = None
    warnings: tuple[str, ...] = ()

    @property
    def few_counts(self) -> bool:
        """Rounding the result to integers would undo the denoising."""
        return self.denoiser is not None and self.denoiser.noise.few_counts

    def restore(
        self,
        frame: Frame,
        mask: Flags | None,
        *,
        region: Box | None = None,
        with_deviation: bool = False,
        progress: Progress = no_progress,
    ) -> Restored:
        """Fill one of the series' frames. Without denoising, other pixels keep their values."""
        height, width, _ = frame.pixels.shape
        region = region or Box(0, 0, height, width)
        damage = Damage.of(frame, mask, self.settings.grow)
        outer = region if self.denoiser is None else region.grown(2 * MARGIN, height, width)
        share = 1 if self.denoiser is None else FILLING_SHARE
        filled = fill_frame(
            frame, damage, self.fillers, outer, seed=self.settings.seed,
            with_deviation=with_deviation, progress=part_of(progress, 0, share),
        )  # fmt: skip
        if self.denoiser is None:
            return filled
        scattered = damage.count() > TWICE_FROM * height * width
        return denoise_filled(
            filled, damage.crop(outer), self.denoiser, region.within(outer),
            twice=scattered and self.settings.effort is not Quality.FAST,
            progress=part_of(progress, share, 1),
        )  # fmt: skip


def fit(
    series: Series,
    masks: Sequence[Flags] | None,
    settings: InpaintSettings,
    *,
    dictionary: ArrayLike | None = None,
    noise_model: NoiseModel | None = None,
    progress: Progress = no_progress,
) -> Inpainter:
    """Measure the noise of a series and learn its dictionaries, from the pixels that were seen.

    Args:
        masks: one for each frame; None to fill what is NaN or declared as no data.
        noise_model: for denoising, in place of measuring.
    """
    if noise_model:
        settings.check_room_for_noise_model()
    blind, warnings = blind_frames(series, masks), []
    if blind:
        warnings.append(f"Not filled: a channel without any value, in {blind} frame(s).")
    seen = with_damage(series, masks, settings.grow)
    sample, denoiser, noise = sample_of(seen, settings.seed), None, None
    if settings.denoise:
        denoiser = denoising.fit(
            seen, settings.denoising, dictionary=dictionary, noise_model=noise_model,
            progress=part_of(progress, 0, FILLING_SHARE),
        )  # fmt: skip
        progress, noise = part_of(progress, FILLING_SHARE, 1), denoiser.noise
        warnings += denoiser.warnings
    elif settings.sigma is None:
        noise = measure(sample)
    fillers = fit_fillers(sample, noise, settings, dictionary, progress)
    sigma = noise.sigma if noise else settings.sigma or 0.0
    return Inpainter(settings, fillers, sigma, denoiser, tuple(warnings))


class Options(SharedOptions, total=False):
    """The keywords of `inpaint`, for its overloads."""

    denoise: bool
    grow: int


@overload
def inpaint(
    image: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    return_std: Literal[False] = False,
    **options: Unpack[Options],
) -> Samples: ...
@overload
def inpaint(
    image: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    return_std: Literal[True],
    **options: Unpack[Options],
) -> tuple[Samples, Samples]: ...
def inpaint(
    image: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    denoise: bool = False,
    grow: int = 0,
    noise_model: NoiseModel | None = None,
    sigma: float | None = None,
    quality: str | None = None,
    method: str = "tuned",
    dictionary: ArrayLike | None = None,
    iterations: int | None = None,
    max_atoms: int | None = None,
    update_coefficients: bool = False,
    channel_axis: int | None = None,
    return_std: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Samples | tuple[Samples, Samples]:
    """Fill the masked pixels of an image, and return floats in its own units.

    The options are those of `bksvd inpaint`. What the masked pixels hold has no effect.

    Args:
        image: (height, width), or (height, width, channels) with up to four channels.
        mask: true, or not 0, where to fill; (height, width), or shaped like the image. If None,
            what is NaN, infinite, or masked in a masked array is filled.
        denoise: restore the other pixels too. Otherwise they come back as they were.
        grow: widen the mask by this many pixels.
        noise_model: from `estimate_noise`, for `denoise` to use in place of measuring.
        sigma: the deviation of the seen pixels' noise; measured if None.
        quality: "fast", "balanced" (the default) or "best".
        channel_axis: needed for any other shape; the axes before the last two others are frames.
        return_std: also return each sample's standard deviation, which is 0 where it was kept.
    """
    settings = InpaintSettings(
        denoise=denoise,
        grow=grow,
        sigma=sigma,
        quality=None if quality is None else choose(Quality, quality),
        method=choose(Method, method),
        iterations=iterations,
        max_atoms=max_atoms,
        update_coefficients=update_coefficients,
        seed=seed,
    )
    series, layout = as_series(image, channel_axis)
    masks = None if mask is None else masks_for(mask, layout)
    with threads(jobs):
        fitting = part_of(progress, 0, FITTING_SHARE)
        inpainter = fit(
            series,
            masks,
            settings,
            dictionary=dictionary,
            noise_model=noise_model,
            progress=fitting,
        )
        count = len(series.frames)
        results = [
            inpainter.restore(
                frame,
                None if masks is None else masks[index],
                with_deviation=return_std,
                progress=frame_progress(progress, index, count),
            )
            for index, frame in enumerate(series.frames)
        ]
    return layout.returned(results)
