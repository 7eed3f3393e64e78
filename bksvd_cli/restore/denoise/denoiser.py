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
    Frame,
    Region,
    Restored,
    Series,
    whole_frames,
)
from bksvd_cli.model.cells import apart
from bksvd_cli.model.noise.model import NoiseModel
from bksvd_cli.model.refiner import DOUBTFUL, HELPFUL, refine, share_taken
from bksvd_cli.parallel import ordered_map
from bksvd_cli.reports import Progress, no_progress, share_of
from bksvd_cli.restore.adapt import FittedCoder, adapt
from bksvd_cli.restore.denoise.canvas import Canvas
from bksvd_cli.restore.denoise.drafts import Draft, Helped, smoothed, surroundings
from bksvd_cli.restore.denoise.errors import Errors
from bksvd_cli.restore.denoise.finishing import finished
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

SIMULATED = 0.75  # The refiner learned from simulated sensors, and is too sure of real ones.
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
        """The first step of denoising, for one group of channels in a tile of a run of frames."""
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

    def draft(self, estimated: Estimated, coder: FittedCoder, with_std: bool) -> Draft:
        """The second step: back to the file's units, and refine."""
        tile, joint, schedule = estimated.tile, estimated.joint(), coder.schedule
        values, group = tile.values_for(estimated.alone), tile.stabiliser.group
        share = self._refined_share(coder) * (min(values.shape[1:]) >= coder.coder.size)
        plain = group.channels[0].curve.is_even and not (group.is_correlated or group.uneven)
        share *= 1 if plain or joint else SIMULATED
        if not (share or joint or with_std):
            return Draft(tile, values)
        refinement, errors, helped = Refinement(tile, values, schedule.grade, joint), None, None
        blend, correction, variance = refined = refine(
            refinement.scene, schedule.turns if share else 1
        )
        if with_std:
            errors = Errors.of(refinement, variance + np.square((1 - share) * correction))
        if share or joint:
            values = values + refinement.change_for(blend + np.float32(share) * correction)
        if joint:
            view = Refinement(tile, values, schedule.grade)
            # The smoother trusts the neighbours no more than the refiner did.
            trust = np.interp(share_taken(refinement.scene, refined), (DOUBTFUL, HELPFUL), (0, 1))
            helped = Helped(view, refined, share * float(trust), follows=estimated.step is not None)
        return Draft(tile, values, errors, helped)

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
        run, tile = part
        noisy = {group: coder for group, coder in enumerate(self.coders) if coder}
        streams: list[Iterator[Sequence[Draft]]] = []
        for group, coder in noisy.items():
            frames = self.estimates(
                group, series, run, tile.outer, no_progress if streams else progress
            )
            draft = partial(self.draft, coder=coder, with_std=with_std)
            streams.append(surroundings(ordered_map(draft, frames, ahead=1)))

        def region(frame: tuple[Any, ...]) -> Region:
            index, *around = frame
            inner = tile.inner.within(tile.outer)
            canvas = Canvas(series, series.read(index, tile.outer), inner, with_std)
            for group, draft in zip(noisy, map(smoothed, around), strict=True):
                canvas.put(
                    self.found.spans[group],
                    draft.tile,
                    *finished(draft, self.settings, colour=series.colour),
                )
            return Region(index, tile.inner, canvas.restored())

        return ordered_map(region, zip(run, *streams, strict=True), ahead=1)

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
