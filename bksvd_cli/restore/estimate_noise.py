"""The noise of a series, by the default estimator or by one of the paper's."""

from collections.abc import Iterator
from functools import partial

from bksvd_cli.errors import UsageError
from bksvd_cli.frames import Region, Restored, Series
from bksvd_cli.model.noise.model import NoiseModel
from bksvd_cli.reports import Progress, no_progress
from bksvd_cli.restore import mosaic
from bksvd_cli.restore.denoise.denoiser import Denoiser
from bksvd_cli.restore.denoise.series_noise import SeriesNoise
from bksvd_cli.restore.tiles import Tile, grid_of, map_tiles
from bksvd_cli.settings import DenoiseSettings, Method


class Measurement:
    """The noise of a series: its `model`, and on demand its map."""

    def __init__(self, series: Series, settings: DenoiseSettings) -> None:
        """A method of the paper gives white noise at the level that it learns by eq. 53."""
        if settings.method is Method.KSVD:
            raise UsageError(
                "--method ksvd has no noise estimate. Leave it out, or choose another."
            )
        self._series = mosaic.with_pattern(series, settings.bayer)
        cells = mosaic.as_cells(self._series)
        learned = Denoiser.fit(cells, settings).noise if settings.follows_paper else None
        self._found = SeriesNoise.of(cells, settings, learned)
        self.model: NoiseModel = self._found.model

    def regions(self) -> Iterator[Region]:
        """Each sample's standard deviation, in place of its value."""
        found, cells = self._found, self._found.sample.series

        def work(index: int, tile: Tile, _: Progress) -> Region:
            stds = found.stds(index, tile.outer)[tile.inner.within(tile.outer).slices]
            return Region(index, tile.inner, Restored(stds))

        tiles = grid_of(cells.box, cells.box)
        for index in range(cells.count):
            regions = map_tiles(partial(work, index), tiles, no_progress)
            yield from (
                mosaic.as_mosaic(regions, self._series.box) if self._series.mosaic else regions
            )
