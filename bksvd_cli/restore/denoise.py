"""Denoising: measure the noise, make it white with variance 1, restore, and change back."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bksvd_cli.frames import Box, Doubles, Flags, Floats, Frame, Restored, Samples, Series
from bksvd_cli.model.color import opponent_basis
from bksvd_cli.model.noise.white import white_sigma
from bksvd_cli.parallel import threads
from bksvd_cli.reports import Progress, no_progress, part_of
from bksvd_cli.restore.adapt import Adapted, adapt
from bksvd_cli.restore.arrays import COLOUR_CHANNELS, as_series, choose
from bksvd_cli.restore.planes import restore_planes
from bksvd_cli.restore.tiles import restore_in_tiles, result_type, sample_boxes
from bksvd_cli.settings import DenoiseSettings, Method, Quality


@dataclass(frozen=True)
class Bundle:
    """Channels that are restored together, and the map that gives them unit noise."""

    channels: list[int]
    offsets: Doubles
    forward: Doubles

    def to_planes(self, frame: Frame) -> tuple[Floats, Flags | None]:
        unseen, kind = frame.unseen(), result_type(frame)
        values = (
            np.moveaxis(frame.pixels, -1, 0)[self.channels]
            - self.offsets.astype(kind)[:, None, None]
        )
        seen = None if unseen is None else ~unseen[..., self.channels].any(axis=-1)
        if seen is not None:
            values[:, ~seen] = 0
        return np.tensordot(self.forward.astype(kind), values, 1).astype(
            np.float32, copy=False
        ), seen


@dataclass(frozen=True)
class Denoiser:
    """The noise and the dictionary of one series."""

    sigma: float
    bundles: list[tuple[Bundle, Adapted]]
    warnings: tuple[str, ...] = ()

    def restore(
        self,
        frame: Frame,
        *,
        region: Box | None = None,
        with_deviation: bool = False,
        progress: Progress = no_progress,
    ) -> Restored:
        """Denoise one of the series' frames. Unseen pixels come back as they were."""

        def restore_tile(tile: Frame, box: Box, progress: Progress) -> Restored:
            pixels, count = tile.pixels.astype(result_type(tile)), len(self.bundles)
            deviation = np.zeros(pixels.shape, np.float32) if with_deviation else None
            for index, (bundle, adapted) in enumerate(self.bundles):
                planes, seen = bundle.to_planes(tile)
                estimate, variance = restore_planes(
                    planes,
                    adapted,
                    seen=seen,
                    origin=(box.top, box.left),
                    with_variance=with_deviation,
                    progress=part_of(progress, index / count, (index + 1) / count),
                )
                back = np.linalg.inv(bundle.forward).astype(pixels.dtype)
                for channel, weights, offset in zip(
                    bundle.channels, back, bundle.offsets, strict=True
                ):
                    values = np.tensordot(weights, estimate, 1) + pixels.dtype.type(offset)
                    np.copyto(pixels[..., channel], values, where=True if seen is None else seen)
                    if deviation is not None and variance is not None:
                        deviation[..., channel] = np.sqrt(np.tensordot(weights**2, variance, 1))
            return Restored(pixels, deviation)

        return restore_in_tiles(
            frame, restore_tile, region=region, with_deviation=with_deviation, progress=progress
        )


def fit(
    series: Series,
    settings: DenoiseSettings,
    *,
    dictionary: Floats | None = None,
    progress: Progress = no_progress,
) -> Denoiser:
    """Measure the noise of a series and learn its dictionary."""
    samples = [frame.crop(box) for _, frame, box in sample_boxes(series, settings.seed)]
    first, unseen = series.frames[0], series.frames[0].unseen()
    count = first.pixels.shape[2]
    sigmas, offsets = np.full(count, settings.sigma or 0.0), np.zeros(count)
    for c in range(count):
        plane, missing = first.pixels[..., c], None if unseen is None else unseen[..., c]
        if settings.sigma is None:
            sigmas[c] = white_sigma(plane, missing, series.limits)
        values = (plane[::8, ::8] if missing is None else plane[~missing][::64]).ravel()
        offsets[c] = np.sort(values)[len(values) // 2] if len(values) else 0
    levels = sigmas * settings.strength
    noisy = [c for c in range(count) if levels[c] > 0]
    together = [c for c in noisy if series.colour and c < COLOUR_CHANNELS]
    groups = [group for group in [together, *([c] for c in noisy if c not in together)] if group]
    bundles = []
    for index, group in enumerate(groups):
        bundle = Bundle(group, offsets[group], opponent_basis(levels[group]) / levels[group])
        adapted = adapt(
            [(planes[0], seen) for planes, seen in map(bundle.to_planes, samples)],
            settings,
            colour=len(group) > 1,
            dictionary=dictionary,
            progress=part_of(progress, index / len(groups), (index + 1) / len(groups)),
        )
        bundles.append((bundle, adapted))
    return Denoiser(float(np.sqrt(np.mean(sigmas**2))), bundles)


def denoise(
    image: ArrayLike,
    *,
    sigma: float | None = None,
    quality: str | None = None,
    strength: float = 1.0,
    method: str = "tuned",
    dictionary: Floats | None = None,
    iterations: int | None = None,
    max_atoms: int | None = None,
    update_coefficients: bool = False,
    channel_axis: int | None = None,
    return_std: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Samples | tuple[Samples, Samples]:
    """Remove the noise from an image, and return floats in its own units."""
    settings = DenoiseSettings(
        sigma=sigma,
        quality=None if quality is None else choose(Quality, quality),
        strength=strength,
        method=choose(Method, method),
        iterations=iterations,
        max_atoms=max_atoms,
        update_coefficients=update_coefficients,
        seed=seed,
    )
    series, layout = as_series(image, channel_axis)
    with threads(jobs):
        denoiser = fit(series, settings, dictionary=dictionary, progress=part_of(progress, 0, 0.1))
        step = 0.9 / len(series.frames)
        results = [
            denoiser.restore(
                frame,
                with_deviation=return_std,
                progress=part_of(progress, 0.1 + index * step, 0.1 + (index + 1) * step),
            )
            for index, frame in enumerate(series.frames)
        ]
    clean = layout.rebuild([result.pixels for result in results])
    deviations = [result.deviation for result in results if result.deviation is not None]
    return (clean, layout.rebuild(deviations, alpha=False)) if return_std else clean
