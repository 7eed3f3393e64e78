import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage import data

from bksvd_cli import denoise
from tests.scenes.noisy import random, star_field, white


@pytest.mark.parametrize("quality", ["fast", "balanced", "best"])
@pytest.mark.parametrize("clean", [data.camera()[:256, 128:384], data.coffee()[60:252, 200:392]])
def test_the_deviation_is_calibrated_and_changes_no_pixel(clean, quality):
    noisy = np.random.default_rng(0).normal(100.0 * clean, 2500)
    result, deviation = denoise(noisy, sigma=2500, quality=quality, return_std=True)
    assert_array_equal(result, denoise(noisy, sigma=2500, quality=quality))
    errors, deviation = (result - 100.0 * clean).ravel(), deviation.ravel()
    assert 0.85 < np.mean(np.abs(errors) < 1.645 * deviation) < 0.97
    sure, *_, unsure = np.array_split(errors[np.argsort(deviation)], 5)
    assert unsure.std() > 2.5 * sure.std()


def test_far_above_the_noise_nothing_is_removed_and_the_deviation_says_so():
    rng = np.random.default_rng(0)
    _, deviation = denoise(rng.normal(1e4 * rng.random((64, 64)), 1), sigma=1, return_std=True)
    assert 0.7 < np.median(deviation) < 1.25


@pytest.mark.parametrize("flux", [700, 15_000])
def test_the_interval_holds_at_the_peaks_of_stars(flux):
    sky, places = star_field(2.6, np.full(144, flux), sky=400)
    result, std = denoise(np.random.default_rng(1).poisson(sky), return_std=True)
    peaks = tuple(np.rint(places).astype(int).T)
    assert np.mean(np.abs(result - sky)[peaks] < 1.645 * std[peaks]) > 0.8
    assert np.mean(std[peaks] / np.sqrt(sky[peaks])) < 1.05


@pytest.mark.parametrize("photons", [False, True])
def test_the_interval_is_not_too_wide_on_an_empty_sky(photons):
    sky, _ = star_field(3, np.full(144, 1000))
    noisy = random().poisson(sky) if photons else white(sky, 10)
    result, std = denoise(noisy, return_std=True)
    assert 0.8 < np.mean((np.abs(result - sky) < 1.645 * std)[sky < 101]) < 0.97


def test_stars_that_are_too_faint_to_keep_are_flagged():
    sky, places = star_field(2, np.full(144, 136))
    noisy, peaks = white(sky, 10), tuple(np.rint(places).astype(int).T)
    result, std = denoise(noisy, return_std=True)
    assert_array_equal(result, denoise(noisy))
    lost = (sky - result)[peaks] > 16.45
    assert np.mean(std[peaks][lost] > 10) > 0.3


def test_a_tiny_image_has_a_deviation():
    _, deviation = denoise(np.arange(6).reshape(2, 3), sigma=1, return_std=True)
    assert deviation.shape == (2, 3)
    assert (deviation > 0).all()


@pytest.mark.parametrize("clean", [data.camera()[:256, 128:384], data.coffee()[60:252, 200:392]])
def test_the_interval_holds_with_kept_grain(clean):
    noisy = np.random.default_rng(0).normal(clean, 25)
    result, deviation = denoise(noisy, sigma=25, keep_grain=0.8, return_std=True)
    assert 0.85 < np.mean(np.abs(result - clean) < 1.645 * deviation) < 0.95
