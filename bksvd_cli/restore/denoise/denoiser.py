"""Denoising: measure the noise, make it white with variance 1, restore, and change back."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bksvd_cli.errors import ImageError
from bksvd_cli.frames import (
    Box,
    Flags,
    Floats,
    Frame,
    Region,
    Restored,
    Samples,
    Series,
    result_type,
    whole_frames,
)
from bksvd_cli.model.noise.hot import hot_pixels
from bksvd_cli.model.noise.model import ChannelGroup, NoiseModel
from bksvd_cli.model.noise.transform import NoiseTransform, finite_values
from bksvd_cli.model.photometry.stars import keep_flux
from bksvd_cli.reports import Progress, no_progress, part_of, share_of
from bksvd_cli.restore.adapt import FittedCoder, adapt
from bksvd_cli.restore.denoise.blotches import restore_across_scales
from bksvd_cli.restore.denoise.noise import noise_to_remove
from bksvd_cli.restore.denoise.planes import restore_planes
from bksvd_cli.restore.sampling import sample_parts
from bksvd_cli.restore.tiles import MARGIN, Tile, grid_of, map_tiles
from bksvd_cli.settings import DenoiseSettings, NoiseKind

WITHOUT_TEXTURE = 0.99  # A measured white level includes about 1% of the picture's finest detail.


@dataclass(frozen=True)
class Denoiser:
    """The noise and the dictionaries of one series.

    Attributes:
        noise: as measured or given, whatever the strength.
        levels: the model that scales the planes. The paper's methods correct it as they learn.
        fitted: for each group; None if it is left as it is.
    """

    seen: Series
    settings: DenoiseSettings
    noise: NoiseModel
    levels: NoiseModel
    fitted: tuple[FittedCoder | None, ...]
    warnings: tuple[str, ...] = ()

    @property
    def sigma(self) -> float:
        return self.noise.sigma

    @classmethod
    def fit(
        cls,
        series: Series,
        settings: DenoiseSettings,
        dictionary: ArrayLike | None = None,
        noise_model: NoiseModel | None = None,
        progress: Progress = no_progress,
    ) -> "Denoiser":
        """Measure the noise of a series, unless its model is given, and learn its dictionaries."""
        model = noise_model or noise_to_remove(series, settings)
        levels = model
        if settings.sigma is None and not settings.follows_paper and model.kind is NoiseKind.WHITE:
            levels = model.scaled([WITHOUT_TEXTURE] * len(model.groups))
        samples = list(sample_parts(series, settings.seed))
        count = samples[0].pixels.shape[2]
        if count != len(model.channels):
            raise ImageError(
                f"the noise model has {len(model.channels)} channel(s), but the image has {count}",
                "Estimate the model from an image of the same kind",
            )
        # Eq. 53 would learn the strength away.
        strength = settings.strength if not settings.follows_paper else 1.0
        fitted: list[FittedCoder | None] = [None] * len(model.groups)
        for index, (group, span) in enumerate(levels.spans()):
            if group.is_noisy and settings.strength:
                parts = (finite_values(s.channels(span), group) for s in samples)
                fitted[index] = adapt(
                    [(NoiseTransform(v, group, strength=strength).plane(0), s) for v, s in parts],
                    settings, colour=len(group.channels) > 1, dictionary=dictionary,
                    progress=part_of(progress, index / len(fitted), (index + 1) / len(fitted)),
                )  # fmt: skip
        unused = settings.chroma != 1 and not series.colour
        warnings = ("--chroma has no effect on an image without colour",) if unused else ()
        noise = model.scaled([part.noise if part else 1.0 for part in fitted])
        return cls(series, settings, noise, levels, tuple(fitted), warnings)

    @property
    def few_counts(self) -> bool:
        return self.noise.few_counts and self.settings.strength > 0

    def regions(self, box: Box, with_std: bool, progress: Progress) -> Iterator[Region]:
        for index in range(self.seen.count):
            its_progress = share_of(progress, index, self.seen.count)
            yield from self._tiles(self.seen, index, box, with_std, its_progress)

    def restore(
        self,
        frame: Frame,
        box: Box | None = None,
        with_std: bool = False,
        progress: Progress = no_progress,
    ) -> Restored:
        still = self.seen.showing(frame)
        box = box or still.box
        return next(whole_frames(self._tiles(still, 0, box, with_std, progress), box)).restored

    def _tiles(
        self, series: Series, index: int, box: Box, with_std: bool, progress: Progress
    ) -> Iterator[Region]:
        # Smoothing, whitening and the half-size pass all reach further than a patch.
        margin = MARGIN if self.levels.kind is NoiseKind.WHITE else 2 * MARGIN

        def work(tile: Tile, progress: Progress) -> Region:
            frame, hot = series.read(index, tile.outer), None
            inner = tile.inner.within(tile.outer).slices
            if self.settings.hot_pixels and self.settings.strength:
                hot = hot_pixels(frame, self.levels, Box(0, 0, *tile.outer.shape))
            restored = self._restore_tile(frame, tile.outer, hot, with_std, progress)
            std = None if restored.std is None else restored.std[inner]
            filled = 0 if hot is None else int(hot[inner].any(axis=2).sum())
            return Region(index, tile.inner, Restored(restored.pixels[inner], std, filled))

        return map_tiles(work, grid_of(box, margin, series.box), progress)

    def _restore_tile(
        self, tile: Frame, box: Box, hot: Flags | None, with_std: bool, progress: Progress
    ) -> Restored:
        pixels, count = tile.pixels.astype(result_type(tile.pixels)), len(self.fitted)
        deviation = np.zeros(pixels.shape, np.float32) if with_std else None
        for index, (group, span) in enumerate(self.levels.spans()):
            part, spread = tile.channels(span), None
            values, seen = finite_values(part, group, None if hot is None else hot[..., span])
            if (fitted := self.fitted[index]) is not None:
                its_progress = part_of(progress, index / count, (index + 1) / count)
                values, spread = self._restore_group(
                    group, fitted, values, seen, box, with_std, its_progress
                )
            unseen = part.unseen()
            wanted = True if unseen is None else ~unseen
            np.copyto(pixels[..., span], np.moveaxis(values, 0, -1), where=wanted)
            if deviation is not None:
                known = 0 if spread is None else np.moveaxis(spread, 0, -1)
                deviation[..., span] = np.where(wanted, known, np.nan)
        return Restored(pixels, deviation)

    def _restore_group(
        self,
        group: ChannelGroup,
        fitted: FittedCoder,
        noisy: Samples,
        seen: Flags | None,
        box: Box,
        with_std: bool,
        progress: Progress,
    ) -> tuple[Samples, Floats | None]:
        """The values and their deviation, as (channels, height, width)."""
        settings = self.settings
        observation = NoiseTransform(
            noisy, group, strength=settings.strength, chroma=settings.chroma
        )
        restorer = restore_across_scales if group.is_correlated else restore_planes
        estimate, variance = restorer(
            observation.planes, fitted, seen=seen, origin=(box.top, box.left),
            with_variance=with_std, progress=progress,
        )  # fmt: skip
        values = observation.values_of(estimate)
        if not settings.follows_paper:
            before = noisy if seen is None else np.where(seen, noisy, values)
            for plane, its_before, channel in zip(values, before, group.channels, strict=True):
                keep_flux(plane, its_before, channel.sigma)
        return values, None if variance is None else observation.deviation_of(variance, values)
