"""Denoising: measure the noise, make it white with variance 1, restore, change back, and refine."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from bksvd_cli.frames import (
    Box,
    Floats,
    Frame,
    Region,
    Restored,
    Samples,
    Series,
    whole_frames,
)
from bksvd_cli.model.noise.model import NoiseModel
from bksvd_cli.model.noise.plain import plain_areas
from bksvd_cli.model.photometry.stars import keep_flux
from bksvd_cli.model.refiner import refine
from bksvd_cli.reports import Progress, no_progress, share_of
from bksvd_cli.restore.adapt import FittedCoder, adapt
from bksvd_cli.restore.denoise.canvas import Canvas
from bksvd_cli.restore.denoise.planes import restore_across_scales, restore_planes
from bksvd_cli.restore.denoise.preparing import Prepared, Refinement
from bksvd_cli.restore.denoise.series_noise import NoiseMap, SeriesNoise
from bksvd_cli.restore.tiles import Tile, grid_of, map_tiles
from bksvd_cli.settings import DenoiseSettings

UNREFINED_FROM = 1.5  # The refiner would undo a strength, so it fades out by this factor from 1.


@dataclass(frozen=True)
class Denoiser:
    """A series with its noise and its dictionaries.

    Attributes:
        coders: for each group of channels; None if it is left as it is.
    """

    seen: Series
    settings: DenoiseSettings
    found: SeriesNoise
    coders: tuple[FittedCoder | None, ...]

    @classmethod
    def fit(
        cls,
        series: Series,
        settings: DenoiseSettings,
        dictionary: ArrayLike | None = None,
        noise: NoiseModel | NoiseMap | None = None,
        progress: Progress = no_progress,
    ) -> "Denoiser":
        """Measure the `noise` unless it is given, and learn from a sample that was made white."""
        found, coders = SeriesNoise.of(series, settings, noise), []
        for index, preparer in enumerate(found.preparers):
            coder = None
            if preparer.group.is_noisy and settings.strength:
                planes = [
                    (tile.whitening.white[0], tile.seen) for tile in found.prepared_sample(index)
                ]
                coder = adapt(
                    planes, settings, colour=preparer.group.noisy_planes > 1, dictionary=dictionary,
                    progress=share_of(progress, index, len(found.preparers)),
                )  # fmt: skip
            coders.append(coder)
        return cls(series, settings, found, tuple(coders))

    def denoise(
        self, tile: Prepared, coder: FittedCoder, box: Box, with_std: bool, progress: Progress
    ) -> tuple[Samples, Floats | None]:
        """The whole of denoising, for a tile that was made white: values and standard deviations."""
        settings, noisy, group = self.settings, tile.stabiliser.values, tile.stabiliser.group
        values = self.patch_estimate(tile, coder, box, progress)

        share, std = self._refined_share(coder), None
        if share or with_std:
            refinement = Refinement(tile, values, coder.schedule.grade)
            correction, variance = refine(refinement.scene, coder.schedule.turns if share else 1)
            if with_std:
                std = refinement.stds_for(variance + np.square((1 - share) * correction))
            if share:
                values = values + refinement.change_for(np.float32(share) * correction)

        if tile.seen is not None:
            noisy = np.where(tile.seen, noisy, values)
        if not settings.follows_paper:
            for plane, before, channel in zip(values, noisy, group.channels, strict=True):
                keep_flux(plane, before, channel.sigma)
            if not group.is_correlated and (plain := plain_areas(noisy, group)) is not None:
                np.copyto(values, noisy, where=plain)
        if settings.keep_grain:
            grain = noisy - values
            values += settings.keep_grain * (grain.mean(axis=0) if self.seen.colour else grain)
        return values, std

    def patch_estimate(
        self, tile: Prepared, coder: FittedCoder, box: Box, progress: Progress = no_progress
    ) -> Samples:
        """Bayesian K-SVD and the group passes, in the file's units."""
        restore = restore_across_scales if tile.stabiliser.group.is_correlated else restore_planes
        estimate = restore(
            tile.whitening.white, coder, seen=tile.seen, origin=box[:2], progress=progress
        )
        return tile.values_for(estimate)

    def _refined_share(self, coder: FittedCoder) -> float:
        settings = self.settings
        if not (settings.refine and coder.schedule.turns and settings.chroma):
            return 0.0
        apart = max(abs(math.log(settings.strength)), abs(math.log(settings.chroma)))
        return max(1 - apart / math.log(UNREFINED_FROM), 0)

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
        """Denoise a region of another frame of the same kind."""
        still = self.seen.showing(frame)
        box = box or still.box
        return next(whole_frames(self._tiles(still, 0, box, with_std, progress), box)).restored

    def _tiles(
        self, series: Series, index: int, box: Box, with_std: bool, progress: Progress
    ) -> Iterator[Region]:
        work = partial(self._tile, series, index, with_std)
        return map_tiles(work, grid_of(box, self.found.margin, series.box), progress)

    def _tile(
        self, series: Series, index: int, with_std: bool, tile: Tile, progress: Progress
    ) -> Region:
        frame, inner = series.read(index, tile.outer), tile.inner.within(tile.outer)
        canvas = Canvas(frame, inner, self.found.outliers(frame), with_std)
        for group, (span, coder) in enumerate(zip(self.found.spans, self.coders, strict=True)):
            if coder is not None:
                prepared = self.found.prepare(group, series, index, tile.outer, canvas.hot)
                its_progress = share_of(progress, group, len(self.coders))
                values, std = self.denoise(prepared, coder, tile.outer, with_std, its_progress)
                canvas.put(span, values, std, prepared.noise_power(values, inner))
        return Region(index, tile.inner, canvas.restored())

    @property
    def noise(self) -> NoiseModel:
        """As measured or given, whatever the strength. The paper's methods correct it by eq. 53."""
        return self.found.model.scaled([coder.noise if coder else 1.0 for coder in self.coders])

    @property
    def sigma(self) -> float:
        return self.noise.sigma

    @property
    def few_counts(self) -> bool:
        return self.noise.few_counts and self.settings.strength > 0

    @property
    def warnings(self) -> tuple[str, ...]:
        unused = self.settings.chroma != 1 and not (self.seen.colour or self.seen.cells)
        return ("--chroma has no effect on an image without colour",) if unused else ()
