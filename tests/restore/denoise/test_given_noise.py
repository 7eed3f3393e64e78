"""What the user says of the noise is obeyed by every step, or refused."""

import numpy as np
import pytest

from bksvd_cli import denoise
from bksvd_cli.errors import ImageError, UsageError
from bksvd_cli.frames import Frame, Series
from bksvd_cli.restore.restorer import Restorer
from bksvd_cli.settings import DenoiseSettings, InpaintSettings
from tests.commands import noisy, rms, scene


@pytest.mark.parametrize("kind", ["poisson", "correlated"])
def test_a_low_sigma_is_not_undone_by_the_refiner(kind):
    picture = noisy(sigma=12)
    assert rms(denoise(picture, sigma=1, noise=kind), picture) < 1


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_noise_map_without_any_value_is_refused(value):
    with pytest.raises(ImageError, match="noise map has no finite value"):
        denoise(noisy(), noise_map=np.full(noisy().shape, value))


def test_a_true_map_of_few_photons_has_the_strength_of_the_curve():
    light = scene(96, 96) / 100
    counts = np.random.default_rng(0).poisson(light).astype(float)
    series, stated = Series.of([Frame(counts[..., None])]), np.sqrt(light, dtype=np.float32)
    restorer = Restorer.fit(series, DenoiseSettings(), noise_map=lambda _, box: stated[..., None])
    (region,) = restorer.regions()
    tally = region.restored.tally
    assert tally.noise / tally.samples == pytest.approx(light.mean(), rel=0.08)


def test_a_path_is_no_noise_model():
    with pytest.raises(UsageError, match="what estimate_noise returns"):
        denoise(noisy(), noise_model="camera.json")


def test_transparent_pixels_are_not_reported_as_having_no_data():
    pixels, hidden = noisy()[..., None], np.zeros((48, 56, 1), bool)
    mask = np.zeros((48, 56), bool)
    hidden[:10], mask[30, 10:20], pixels[40, 40] = True, True, np.nan
    series = Series.of([Frame(pixels, hidden=hidden)])
    (region,) = Restorer.fit(series, InpaintSettings(denoise=True), masks=[mask]).regions()
    assert (region.restored.filled, region.restored.tally.unseen) == (10, 1)
