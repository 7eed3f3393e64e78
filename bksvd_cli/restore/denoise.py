"""Denoising: measure the noise, make it white with variance 1, restore, and change back."""

from dataclasses import dataclass, replace
from typing import Literal, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from bksvd_cli.errors import ImageError
from bksvd_cli.frames import Box, Flags, Floats, Frame, Restored, Samples, Series, result_type
from bksvd_cli.model.noise.estimate import channels_of
from bksvd_cli.model.noise.hot import hot_pixels
from bksvd_cli.model.noise.observation import Observation, finite_values
from bksvd_cli.model.noise.record import Bundle, NoiseModel
from bksvd_cli.model.noise.stars import keep_flux
from bksvd_cli.parallel import threads
from bksvd_cli.reports import Progress, no_progress, part_of
from bksvd_cli.restore.adapt import Adapted, adapt
from bksvd_cli.restore.arrays import FITTING_SHARE, SharedOptions, as_series, choose, frame_progress
from bksvd_cli.restore.blotches import restore_across_scales
from bksvd_cli.restore.estimate_noise import noise_to_remove
from bksvd_cli.restore.planes import restore_planes
from bksvd_cli.restore.tiles import MARGIN, restore_in_tiles, sample_parts
from bksvd_cli.settings import DenoiseSettings, Method, NoiseKind, Quality

WITHOUT_TEXTURE = 0.99  # A measured white level includes about 1% of the picture's finest detail.


@dataclass(frozen=True)
class Denoiser:
    """The noise and the dictionaries of one series.

    Attributes:
        noise: as measured or given, whatever the strength.
        levels: the model that scales the planes. The paper's methods correct it as they learn.
        adapted: for each bundle; None if it is left as it is.
    """

    settings: DenoiseSettings
    noise: NoiseModel
    levels: NoiseModel
    adapted: tuple[Adapted | None, ...]
    warnings: tuple[str, ...] = ()

    @property
    def sigma(self) -> float:
        return self.noise.sigma

    def restore(
        self,
        frame: Frame,
        *,
        region: Box | None = None,
        with_deviation: bool = False,
        progress: Progress = no_progress,
    ) -> Restored:
        """Denoise one of the series' frames. Unseen pixels come back as they were."""
        height, width, _ = frame.pixels.shape
        region = region or Box(0, 0, height, width)
        # Smoothing, whitening and the half-size pass all reach further than a patch.
        margin = MARGIN if self.levels.kind is NoiseKind.WHITE else 2 * MARGIN
        hot = None
        if self.settings.hot_pixels and self.settings.strength:
            hot = hot_pixels(frame, self.levels, region.grown(margin, height, width))

        def restore_tile(tile: Frame, box: Box, progress: Progress) -> Restored:
            its_hot = None if hot is None else hot[box.slices]
            return self._restore_tile(tile, box, its_hot, with_deviation, progress)

        restored = restore_in_tiles(
            frame, restore_tile, region=region, with_deviation=with_deviation, margin=margin,
            progress=progress,
        )  # fmt: skip
        filled = 0 if hot is None else int(hot[region.slices].any(axis=2).sum())
        return replace(restored, filled=filled)

    def _restore_tile(
        self, tile: Frame, box: Box, hot: Flags | None, with_deviation: bool, progress: Progress
    ) -> Restored:
        pixels, count = tile.pixels.astype(result_type(tile.pixels)), len(self.adapted)
        deviation = np.zeros(pixels.shape, np.float32) if with_deviation else None
        for index, (bundle, span) in enumerate(self.levels.spans()):
            part, spread = channels_of(tile, span), None
            values, seen = finite_values(part, bundle, None if hot is None else hot[..., span])
            if (adapted := self.adapted[index]) is not None:
                its_progress = part_of(progress, index / count, (index + 1) / count)
                values, spread = self._restore_bundle(
                    bundle, adapted, values, seen, box, with_deviation, its_progress
                )
            unseen = part.unseen()
            wanted = True if unseen is None else ~unseen
            np.copyto(pixels[..., span], np.moveaxis(values, 0, -1), where=wanted)
            if deviation is not None:
                known = 0 if spread is None else np.moveaxis(spread, 0, -1)
                deviation[..., span] = np.where(wanted, known, np.nan)
        return Restored(pixels, deviation)

    def _restore_bundle(
        self,
        bundle: Bundle,
        adapted: Adapted,
        noisy: Samples,
        seen: Flags | None,
        box: Box,
        with_deviation: bool,
        progress: Progress,
    ) -> tuple[Samples, Floats | None]:
        """The values and their deviation, as (channels, height, width)."""
        settings = self.settings
        observation = Observation(noisy, bundle, strength=settings.strength, chroma=settings.chroma)
        restorer = restore_across_scales if bundle.is_correlated else restore_planes
        estimate, variance = restorer(
            observation.planes, adapted, seen=seen, origin=(box.top, box.left),
            with_variance=with_deviation, progress=progress,
        )  # fmt: skip
        values = observation.values_of(estimate)
        if settings.method is Method.TUNED:
            before = noisy if seen is None else np.where(seen, noisy, values)
            for plane, its_before, channel in zip(values, before, bundle.channels, strict=True):
                keep_flux(plane, its_before, channel.sigma)
        return values, None if variance is None else observation.deviation_of(variance, values)


def fit(
    series: Series,
    settings: DenoiseSettings,
    *,
    dictionary: ArrayLike | None = None,
    noise_model: NoiseModel | None = None,
    progress: Progress = no_progress,
) -> Denoiser:
    """Measure the noise of a series, unless its model is given, and learn its dictionaries."""
    model = noise_model or noise_to_remove(series, settings)
    levels = model
    if settings.sigma is None and settings.method is Method.TUNED and model.kind is NoiseKind.WHITE:
        levels = model.scaled([WITHOUT_TEXTURE] * len(model.bundles))
    samples = list(sample_parts(series, settings.seed))
    count = samples[0].pixels.shape[2]
    if count != len(model.channels):
        raise ImageError(
            f"the noise model is for {len(model.channels)} channel(s), but the image has {count}",
            "Estimate the model from an image of the same kind",
        )
    # Eq. 53 would learn the strength away, so the paper's methods learn without it.
    strength = settings.strength if settings.method is Method.TUNED else 1.0
    adapted: list[Adapted | None] = [None] * len(model.bundles)
    for index, (bundle, span) in enumerate(levels.spans()):
        if bundle.is_noisy and settings.strength:
            parts = (finite_values(channels_of(s, span), bundle) for s in samples)
            adapted[index] = adapt(
                [(Observation(v, bundle, strength=strength).plane(0), seen) for v, seen in parts],
                settings, colour=len(bundle.channels) > 1, dictionary=dictionary,
                progress=part_of(progress, index / len(adapted), (index + 1) / len(adapted)),
            )  # fmt: skip
    unused = settings.chroma != 1 and not series.colour
    warnings = ("--chroma has no effect on an image without colour",) if unused else ()
    noise = model.scaled([part.noise if part else 1.0 for part in adapted])
    return Denoiser(settings, noise, levels, tuple(adapted), warnings)


class Options(SharedOptions, total=False):
    """The keywords of `denoise`, for its overloads."""

    strength: float
    noise: str
    chroma: float
    hot_pixels: bool


@overload
def denoise(
    image: ArrayLike, *, return_std: Literal[False] = False, **options: Unpack[Options]
) -> Samples: ...
@overload
def denoise(
    image: ArrayLike, *, return_std: Literal[True], **options: Unpack[Options]
) -> tuple[Samples, Samples]: ...
def denoise(
    image: ArrayLike,
    *,
    sigma: float | None = None,
    quality: str | None = None,
    strength: float = 1.0,
    noise: str = "auto",
    noise_model: NoiseModel | None = None,
    chroma: float = 1.0,
    hot_pixels: bool = False,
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
    """Remove the noise from an image, and return floats in its own units.

    The options are those of `bksvd denoise`. NaN, infinite and masked pixels are left as they are.

    Args:
        image: (height, width), or (height, width, channels) with up to four channels.
        sigma: the noise's deviation; measured if None. Alone, it means white noise.
        quality: "fast", "balanced" (the default) or "best".
        strength: a factor on the noise level; 0 leaves the pixels as they are.
        noise: "auto", or the kind to assume: "white", "poisson" or "correlated".
        noise_model: from `estimate_noise`, to use in place of measuring.
        chroma: a further factor on the colour noise.
        hot_pixels: fill isolated outliers from their surroundings.
        channel_axis: needed for any other shape; the axes before the last two others are frames.
        return_std: also return each sample's standard deviation.
    """
    settings = DenoiseSettings(
        sigma=sigma,
        quality=None if quality is None else choose(Quality, quality),
        strength=strength,
        noise=choose(NoiseKind, noise),
        chroma=chroma,
        hot_pixels=hot_pixels,
        method=choose(Method, method),
        iterations=iterations,
        max_atoms=max_atoms,
        update_coefficients=update_coefficients,
        seed=seed,
    )
    if noise_model:
        settings.check_room_for_noise_model()
    series, layout = as_series(image, channel_axis)
    with threads(jobs):
        denoiser = fit(
            series, settings, dictionary=dictionary, noise_model=noise_model,
            progress=part_of(progress, 0, FITTING_SHARE),
        )  # fmt: skip
        count = len(series.frames)
        results = [
            denoiser.restore(
                frame, with_deviation=return_std, progress=frame_progress(progress, index, count)
            )
            for index, frame in enumerate(series.frames)
        ]
    return layout.returned(results)
