"""Faint stars keep their flux, and nothing else gains any."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from bksvd_cli import denoise
from bksvd_cli.model.noise.curve import Curve
from bksvd_cli.model.noise.model import Channel
from bksvd_cli.model.photometry.stars import keep_flux
from tests.scenes.noisy import GREY, grainy, random, rms, star_field, white

SKY, SIGMA = 100.0, 10.0
NOISES = {
    "white": lambda clean: white(clean, SIGMA),
    "photons": lambda clean: random().poisson(clean) * 1.0,
    "uneven": lambda clean: white(clean, np.linspace(0.5, 1, clean.shape[1]) * SIGMA),
    "correlated": lambda clean: grainy(clean, SIGMA, 0.5),
}


def stars(width, peak, count=144):
    """`peak` is in standard deviations of the noise."""
    return star_field(width, np.full(count, peak * SIGMA * 1.133 * width**2), SKY)


def flux(image, places, width):
    apertures = np.ones(image.shape, bool)
    apertures[tuple(np.rint(places).astype(int).T)] = False
    return np.sum(image[ndimage.distance_transform_edt(apertures) <= 1.5 * width + 0.5] - SKY)


def channel(sigma=SIGMA):
    return Channel(Curve.even(sigma**2), sigma)


def flattened(noisy):
    """What a harsh denoiser does."""
    return ndimage.gaussian_filter(noisy, 2)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("width", "peak", "tolerance"), [(2, 7, 0.05), (3, 3, 0.15), (5, 5, 0.05)])
def test_what_a_blur_spread_is_given_back(width, peak, tolerance, noise):
    clean, places = stars(width, peak)
    noisy = NOISES[noise](clean)
    result = flattened(noisy)
    keep_flux(result[None], noisy[None], [channel()])
    assert flux(result, places, width) == pytest.approx(flux(clean, places, width), rel=tolerance)


@pytest.mark.parametrize("swell", [0, 4 * SIGMA])
def test_the_narrowest_stars_keep_their_flux_through_denoising(swell):
    clean, places = stars(2, 5)
    result = (
        denoise(white(clean + (nebula := swell * np.sin(np.arange(len(clean)) / 18)), SIGMA))
        - nebula
    )
    assert flux(result, places, 2) == pytest.approx(flux(clean, places, 2), rel=0.05)


@pytest.mark.parametrize("sky", [0.03, 0.3, SKY])
@pytest.mark.parametrize("noise", NOISES)
def test_pure_noise_gains_no_stars(noise, sky):
    noisy = NOISES[noise](np.full((400, 500), sky))
    result = flattened(noisy)
    keep_flux(result[None], noisy[None], [channel(noisy.std())])
    assert_array_equal(result, flattened(noisy))


def test_an_estimate_from_many_planes_does_not_get_the_noise_of_one():
    clean, places = stars(3, 4)
    result = clean.copy()
    keep_flux(result[None], white(clean, SIGMA)[None], [channel()])
    assert flux(result, places, 3) == pytest.approx(flux(clean, places, 3), rel=0.03)
    assert rms(result - clean) < 0.015 * SIGMA  # Each star's own loss would give 0.055.


def test_a_star_keeps_its_colour_and_is_restored_once():
    clean, places = stars(3, 8)
    clean = SKY + np.multiply.outer([1, 0.25, 1], clean - SKY)
    noisy = white(clean, SIGMA)
    result = np.array(list(map(flattened, noisy)))
    keep_flux(result, noisy, [channel()] * 3)
    got, wanted = (x[:, *np.rint(places).astype(int).T].mean(axis=1) - SKY for x in (result, clean))
    assert got == pytest.approx(wanted, rel=0.15)  # The blur leaves a third.


def test_a_photograph_is_all_but_untouched(monkeypatch):
    noisy = white(GREY, 25)
    kept = rms(denoise(noisy, sigma=25) - GREY)
    monkeypatch.setattr("bksvd_cli.restore.denoise.finishing.keep_flux", lambda *_: None)
    assert kept < 1.002 * rms(denoise(noisy, sigma=25) - GREY)
