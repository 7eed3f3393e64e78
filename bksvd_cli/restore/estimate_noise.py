"""The noise of a series, by the default estimator or by one of the paper's."""

from bksvd_cli.errors import UsageError
from bksvd_cli.frames import Series
from bksvd_cli.model.noise.model import NoiseModel
from bksvd_cli.restore.denoise.denoiser import Denoiser
from bksvd_cli.restore.denoise.noise import measure
from bksvd_cli.restore.mosaic import as_cells
from bksvd_cli.settings import DenoiseSettings, Method


def noise_of(series: Series, settings: DenoiseSettings) -> NoiseModel:
    """A method of the paper gives white noise at the level that it learns by eq. 53."""
    if settings.method is Method.KSVD:
        raise UsageError("--method ksvd has no noise estimate. Leave it out, or choose another.")
    cells = as_cells(series)
    if settings.follows_paper:
        return Denoiser.fit(cells, settings).noise
    return measure(cells, settings.noise)
