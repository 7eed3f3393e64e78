"""Denoising: measure the noise, make it white with variance 1, restore, change back, and refine."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, product
from typing import Any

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
from bksvd_cli.model.cells import apart
from bksvd_cli.model.noise.model import NoiseModel
from bksvd_cli.model.noise.plain import plain_areas
from bksvd_cli.model.photometry.stars import keep_flux
from bksvd_cli.model.refiner import refine
from bksvd_cli.parallel import ordered_map
from bksvd_cli.reports import Progress, no_progress, share_of
from bksvd_cli.restore.adapt import FittedCoder, adapt
from bksvd_cli.restore.denoise.canvas import Canvas
from bksvd_cli.restore.denoise.neighbours import (
    Estimated,
    restore_cosines,
    runs_of,
    with_neighbours,
)
from bksvd_cli.restore.denoise.planes import restore_across_scales, restore_planes
from bksvd_cli.restore.denoise.preparing import Prepared, Refinement
from bksvd_cli.restore.denoise.series_noise import NoiseMap, SeriesNoise
from bksvd_cli.restore.tiles import Tile, grid_of, map_tiles
from bksvd_cli.settings import DenoiseSettings

# The refiner learned from simulated sensors and cameras, and is too sure of real ones. So their
# correction is lessened, and the error map of processed noise is widened.
SIMULATED, PROCESSED = 0.75, 1.25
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
                pictures = map(Prepared.picture, found.prepared_sample(index))
                planes = [(white[0], seen) for white, seen in pictures]
                coder = adapt(
                    planes, settings, colour=series.colour and preparer.group.noisy_planes > 1,
                    correlated=preparer.group.is_correlated, dictionary=dictionary,
                    progress=share_of(progress, index, len(found.preparers)),
                )  # fmt: skip
            coders.append(coder)
        return cls(series, settings, found, tuple(coders))

    def estimates(
        self, group: int, series: Series, run: Sequence[int], box: Box, progress: Progress
    ) -> Iterator[Estimated]:
        """The first half of denoising, for one group of channels in a tile of a run of frames."""
        coder = self.coders[group]
        assert coder

        def alone(number: int) -> Estimated:
            tile = self.found.prepare(group, series, run[number], box)  # Noise of variance 1.
            (white, seen), noise = tile.picture(), tile.stabiliser.group
            restore = restore_across_scales if noise.is_correlated else restore_planes
            zoom = 2 if noise.is_mosaic else 1
            estimate = restore(  # Bayesian K-SVD, and then the groups.
                white, coder, seen=seen, origin=(zoom * box.top, zoom * box.left),
                progress=progress if len(run) == 1 else no_progress,
            )  # fmt: skip
            return Estimated(tile, apart(estimate[0]) if noise.is_mosaic else estimate)

        frames = ordered_map(alone, range(len(run)), ahead=1)
        refined = self._refined_share(coder) == 1
        together = partial(
            restore_cosines, coder=coder, origin=(box.top, box.left), refined=refined
        )
        return with_neighbours(frames, together, self.settings.reach) if len(run) > 1 else frames

    def finish(
        self, estimated: Estimated, coder: FittedCoder, with_std: bool
    ) -> tuple[Samples, Floats | None]:
        """The second half: back to the file's units, refine, and keep what must be kept."""
        settings, tile = self.settings, estimated.tile
        noisy, group = tile.stabiliser.values, tile.stabiliser.group
        values, stds = self._refined(estimated, coder, with_std)
        shrunk = values.copy() if stds else values
        if tile.seen is not None:
            noisy = np.where(tile.seen, noisy, values)
        if not settings.follows_paper:
            sigmas = [channel.sigma for channel in group.channels]
            # The places of a mosaic see a star at different points.
            spans = (
                [slice(at, at + 1) for at in range(len(sigmas))] if group.is_mosaic else [np.s_[:]]
            )
            list(ordered_map(lambda s: keep_flux(values[s], noisy[s], sigmas[s]), spans))
            if not group.is_correlated and (plain := plain_areas(noisy, group)) is not None:
                np.copyto(values, noisy, where=plain)
                np.copyto(shrunk, noisy, where=plain)
        std = None
        if stds:  # What a source gets back has its noise in it.
            std = np.minimum(np.hypot(stds[0], values - shrunk, dtype=np.float32), stds[1])
        if settings.keep_grain:
            grain = noisy - values
            values += settings.keep_grain * (grain.mean(axis=0) if self.seen.colour else grain)
            if std is not None and stds:
                kept = settings.keep_grain / math.sqrt(len(values) if self.seen.colour else 1)
                std = np.hypot(std, kept * np.sqrt(stds[1] - std) * np.sqrt(stds[1] + std))
        return values, std

    def _refined(
        self, estimated: Estimated, coder: FittedCoder, with_std: bool
    ) -> tuple[Samples, tuple[Floats, Floats] | None]:
        """The file's values. If asked for, their standard deviation and its upper limit."""
        tile, joint, schedule = estimated.tile, estimated.joint(), coder.schedule
        values, group, stds = tile.values_for(estimated.alone), tile.stabiliser.group, None
        share = self._refined_share(coder) * (min(values.shape[1:]) >= coder.coder.size)
        plain = group.channels[0].curve.is_even and not (group.is_correlated or group.uneven)
        share *= 1 if plain or joint else SIMULATED
        if not (share or joint or with_std):
            return values, None
        refinement = Refinement(tile, values, schedule.grade, joint)
        blend, correction, variance = refine(refinement.scene, schedule.turns if share else 1)
        if with_std:
            std = refinement.stds_for(variance + np.square((1 - share) * correction))
            std *= PROCESSED if group.is_correlated else 1
            stds = std, np.maximum(std, refinement.stds_for(np.ones_like(variance)))
        if share or joint:
            values = values + refinement.change_for(blend + np.float32(share) * correction)
        return values, stds

    def _refined_share(self, coder: FittedCoder) -> float:
        settings, chroma = self.settings, self.found.preparers[0].chroma
        if settings.no_refine or self.seen.cells or not (coder.schedule.turns and chroma):
            return 0.0
        distance = max(abs(math.log(settings.strength)), abs(math.log(chroma)))
        return max(1 - distance / math.log(UNREFINED_FROM), 0)

    def at(self, index: int, box: Box) -> "Denoiser":
        """For frames that stand for this region of this frame."""
        return replace(self, found=self.found.at(index, box))

    def regions(self, box: Box, with_std: bool, progress: Progress) -> Iterator[Region]:
        return self._regions(self.seen, box, with_std, progress)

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
        return next(whole_frames(self._regions(still, box, with_std, progress), box)).restored

    def _regions(
        self, series: Series, box: Box, with_std: bool, progress: Progress
    ) -> Iterator[Region]:
        runs, tiles = list(runs_of(series, self.settings.reach)), grid_of(box, series.box)
        parts, work = list(product(runs, tiles)), partial(self._tile, series, with_std)
        if len(runs) == series.count:
            yield from map_tiles(lambda *where: next(work(*where)), parts, progress)
            return
        regions = chain.from_iterable(work(part, no_progress) for part in parts)
        for done, region in enumerate(regions, 1):
            progress("Restoring planes", done / (series.count * len(tiles)))
            yield region

    def _tile(
        self, series: Series, with_std: bool, part: tuple[Sequence[int], Tile], progress: Progress
    ) -> Iterator[Region]:
        """One tile of each frame in a run."""
        (run, tile), noisy = (
            part,
            {group: coder for group, coder in enumerate(self.coders) if coder},
        )
        streams = [
            self.estimates(group, series, run, tile.outer, no_progress if number else progress)
            for number, group in enumerate(noisy)
        ]

        def finished(frame: tuple[Any, ...]) -> Region:
            index, *estimates = frame
            inner = tile.inner.within(tile.outer)
            canvas = Canvas(series, series.read(index, tile.outer), inner, with_std)
            for (group, coder), estimated in zip(noisy.items(), estimates, strict=True):
                span = self.found.spans[group]
                canvas.put(span, estimated.tile, *self.finish(estimated, coder, with_std))
            return Region(index, tile.inner, canvas.restored())

        return ordered_map(finished, zip(run, *streams, strict=True), ahead=1)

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
        unused = self.settings.chroma != 1 and not self.seen.colour
        return ("--chroma has no effect on an image without colour channels",) if unused else ()
