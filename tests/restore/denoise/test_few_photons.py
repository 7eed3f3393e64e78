"""Photon counting where most pixels stay empty, and what only looks like it."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from bksvd_cli import denoise, estimate_noise
from bksvd_cli.model.noise.counts import is_sparse
from tests.scenes.noisy import GREY, RAMP, as_bytes, grainy, page, random, rms, star_field, white

_FIELD = ndimage.gaussian_filter(random(5).normal(size=(6, 128, 128)), (1.5, 3, 3))
CELLS = np.maximum(_FIELD / _FIELD.std() - 0.8, 0)  # On a ground without any light.
STARS = star_field(3, np.full(64, 900), 0)[0]


@pytest.mark.parametrize("read", [0, 0.15])
@pytest.mark.parametrize("photons", [0.03, 0.15, 0.8])
@pytest.mark.parametrize("scene", [CELLS, np.stack([GREY[:128, :128]] * 6)], ids=["dark", "lit"])
def test_a_stack_is_denoised_and_keeps_its_mean(scene, photons, read):
    clean = photons * scene / scene.mean()
    noisy = white(random().poisson(clean), read)
    result = denoise(noisy, axes="ZYX")
    assert rms(result - clean) < 0.4 * rms(noisy - clean)
    assert result.mean() == pytest.approx(noisy.mean(), rel=0.002)


@pytest.mark.parametrize(("gain", "black", "read"), [(1, 0, 0), (7, 100, 0), (9.3, 200, 1.5)])
@pytest.mark.parametrize("clean", [RAMP / 500, GREY / 1000])
def test_the_gain_of_a_still_is_found(clean, gain, black, read):
    noisy = np.uint16(np.rint(white(black + gain * random(1).poisson(clean), read)))
    (channel,) = estimate_noise(noisy).channels
    assert channel.curve.gain == pytest.approx(gain, rel=0.3 if read else 0)


@pytest.mark.parametrize("read", [0, 0.15])
def test_an_even_field_keeps_its_mean(read):
    noisy = white(random(1).poisson(np.full((256, 256), 0.05)), read)
    assert denoise(noisy).mean() == pytest.approx(noisy.mean(), rel=0.002)


def test_stars_on_a_dark_sky_add_nothing_to_the_mean():
    counts = random().poisson(0.2 + STARS / 45)
    assert denoise(counts).mean() == pytest.approx(counts.mean(), rel=0.002)


@pytest.mark.parametrize("sky", [0.5, 2, 5])
@pytest.mark.parametrize("flux", [1e3, 1e4])
def test_a_dark_sky_keeps_its_level_between_bright_stars(flux, sky):
    clean = np.pad(star_field(3, np.full(16, flux), sky)[0], 64, "edge")
    counts, empty = random().poisson(clean), clean < sky + 0.01
    assert denoise(counts)[empty].mean() == pytest.approx(counts[empty].mean(), rel=0.015)


def test_dark_colours_keep_their_mean_beside_a_bright_one():
    counts = np.uint8(random().poisson(np.dstack(CELLS[:3]) * 10 + [0, 0, 12]))
    assert denoise(counts).mean(axis=(0, 1)) == pytest.approx(counts.mean(axis=(0, 1)), rel=0.002)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("unit", [2.0**-90, 2.0**70])
def test_the_unit_of_a_photon_does_not_matter(unit):
    counts = np.float32(random().poisson(GREY[:128, :128] / 8))
    assert rms(denoise(counts * np.float32(unit)) / unit - denoise(counts)) < 0.05


LOOKALIKES = {
    "hot pixels": white(100 + STARS, 3) + 300 * (random(1).random(STARS.shape) < 0.01),
    "warm pixels": white(100 + STARS, 3)
    + random(1).exponential(200, STARS.shape) * (random(2).random(STARS.shape) < 0.01),
    "sharp stars": white(star_field(1.2, np.full(144, 300))[0], 10),
    "bright stars": white(star_field(2, np.geomspace(100, 3e4, 144))[0], 10),
    "clipped sky": as_bytes(white(np.where(RAMP > 170, GREY, RAMP / 20 - 8), 4)),
    "clipped grain": as_bytes(grainy(RAMP / 100 - 1, 1)),
    "dither": 85 * np.asarray(Image.fromarray(as_bytes(GREY / 3)).convert("1"), np.uint8),
    "type on black": 255 - page(11, "L"),
    "labels": np.uint8(ndimage.label(CELLS[0] > 0)[0]),
    "clean stars": np.uint16(STARS),
}


@pytest.mark.parametrize("kind", LOOKALIKES)
def test_other_dark_pictures_are_not_taken_for_it(kind):
    (channel,) = estimate_noise(LOOKALIKES[kind]).channels
    assert not is_sparse(channel.curve, channel.darkest)
