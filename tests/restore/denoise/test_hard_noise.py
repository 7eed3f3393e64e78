"""Noise that no one level describes, and pictures that pass for noise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats
from skimage import data

from bksvd_cli import denoise, estimate_noise
from bksvd_cli.errors import UsageError
from tests.scenes.noisy import COLOUR, GREY, as_bytes, grainy, page, random, rms, star_field, white

RADIUS = np.hypot(*np.mgrid[-128:128, -128:128])


def error(noisy, clean, **options):
    return rms(denoise(noisy, **options) - clean)


@pytest.mark.parametrize("noisy", [white(COLOUR, 12), grainy(COLOUR, 10, 0.8)])
@pytest.mark.parametrize("ground", ["bars", "lid", "type"])
def test_quiet_surroundings_do_not_speak_for_the_picture(noisy, ground):
    inside, shape = np.s_[24:216, 48:272], (240, 320, 3)
    grounds = {"bars": np.full(shape, 16), "lid": white(np.full(shape, 240), 0.8), "type": page(20)}
    canvas = as_bytes(grounds[ground])
    canvas[inside] = as_bytes(noisy)
    result = denoise(canvas)
    assert rms(result[inside] - COLOUR) < 1.15 * error(canvas[inside], COLOUR)
    assert rms((result - canvas)[:, :32]) < {"bars": 0.1, "lid": 1.2, "type": 3}[ground]


@pytest.mark.parametrize(("tone", "sigma"), [(20, 0.3), (240, 0.8)])
def test_a_quiet_surround_is_not_the_end_of_a_curve(tone, sigma):
    noisy, inside = white(GREY, 10), np.s_[60:-60, 60:-60]
    canvas = white(np.full(np.add(GREY.shape, 120), tone), sigma, 1)
    canvas[inside] = noisy
    assert rms(denoise(canvas)[inside] - GREY) < 1.08 * error(noisy, GREY)


def test_each_part_of_a_mosaic_gets_its_own_level():
    parts = white(GREY, 5), white(GREY, 15)
    for part, result in zip(parts, np.hsplit(denoise(np.hstack(parts)), 2), strict=True):
        assert rms(result - GREY) < 1.08 * error(part, GREY)


def test_a_noise_map_is_followed_and_the_gauge_comes_near_it():
    stds = 4 + 20 * np.square(RADIUS / 181)
    noisy = white(GREY, stds)
    known = error(noisy, GREY, noise_map=stds)
    assert known < 0.85 * error(noisy, GREY, sigma=rms(stds))
    assert error(noisy, GREY) < 1.05 * known
    assert estimate_noise(noisy).uneven
    with pytest.raises(UsageError):
        denoise(noisy, noise_map=stds, sigma=3)


def test_a_sun_in_linear_light_spoils_nothing_around_it():
    clean = np.where(RADIUS < 9, 50_000, 0.01 + GREY / 1275)
    noisy = white(clean, np.sqrt(clean / 300))
    left = denoise(noisy) - clean
    for part, share in (((RADIUS >= 9) & (RADIUS < 13), 1), (RADIUS > 30, 0.5)):
        assert rms(left[part]) < share * rms((noisy - clean)[part])


def test_grain_that_was_enlarged():
    small = GREY[64:160, 64:160]
    clean, noisy = (ndimage.zoom(x, 4) for x in (small, white(small, 15)))
    assert error(as_bytes(noisy), clean) < 0.65 * rms(noisy - clean)


def test_speckle():
    clean = 0.02 + np.square(GREY / 255)
    noisy = clean * random().exponential(1, clean.shape)
    assert error(noisy, clean) < rms(ndimage.uniform_filter(noisy, 5) - clean)


def test_counts_on_a_large_offset():
    counts = random().poisson(GREY / 100)
    assert error(np.int32(counts + 2**30), GREY / 100 + 2**30) < 0.4 * rms(counts - GREY / 100)


@pytest.mark.parametrize("period", [3, 5, 7.3])
def test_a_grating_is_not_noise(period):
    clean = 8 * GREY * (1 + 0.5 * np.cos(2 * np.pi * np.arange(256) / period)) + 5
    noisy = random().poisson(clean)
    assert error(noisy, clean) <= rms(noisy - clean)


def test_like_frames_of_photon_noise_are_all_recognised():
    clean = 1 + data.cell()[200:456:2, 280:536:2] / 12
    kinds = {estimate_noise(white(random(n).poisson(clean), 1, n + 9)).kind for n in range(8)}
    assert kinds == {"poisson"}


@pytest.mark.parametrize("share", [0.01, 0.05])
def test_salt_and_pepper(share):
    noisy, draw = as_bytes(white(GREY, 3)), random(1).random(GREY.shape)
    noisy[draw < share / 2], noisy[draw > 1 - share / 2] = 0, 255
    assert error(noisy, GREY, hot_pixels=True) < 0.6 * rms(ndimage.median_filter(noisy, 3) - GREY)


@pytest.mark.parametrize("photons", [0.3, 1, 3])
@pytest.mark.parametrize("gain", [1, 13, 0.37])
def test_zeros_among_few_counts_are_no_pepper(photons, gain):
    clean = photons * GREY[:128, :128] / GREY.mean()
    noisy = random().poisson(clean) * gain
    assert error(noisy, gain * clean, hot_pixels=True) < 1.05 * error(noisy, gain * clean)


def test_heavy_tails_leave_no_pepper():
    sky = np.pad(star_field(3, np.full(9, 3e4))[0], 80, "edge")
    left = denoise(sky + 10 * stats.t.rvs(4, size=sky.shape, random_state=0)) - sky
    assert np.mean(np.abs(left[sky < 101]) > 20) < 5e-4


def test_few_photons_keep_their_mean_when_read_noise_makes_a_tail():
    clean = 1 + np.pad(GREY[64:192, 64:192], 64) / 12
    noisy = white(random().poisson(clean), 1)
    assert estimate_noise(noisy).channels[0].tails
    assert denoise(noisy).mean() == pytest.approx(noisy.mean(), rel=0.002)


@pytest.mark.parametrize("picture", [data.coffee, data.grass, data.camera])
def test_texture_has_no_heavy_tails(picture):
    assert not any(channel.tails for channel in estimate_noise(white(picture(), 5)).channels)


def mosaic(pattern):
    linear = 4000 * np.square(data.coffee()[40:296, 150:406] / 255) * [0.5, 1, 0.6] + 20
    colours = np.tile(np.reshape(["RGB".index(c) for c in pattern], (2, 2)), (128, 128))
    return np.take_along_axis(linear, colours[..., None], 2)[..., 0]


@pytest.mark.parametrize("pattern", ["RGGB", "GBRG"])
def test_a_mosaic_is_found_and_its_four_parts_help_one_another(pattern):
    clean = mosaic(pattern)[:255, :253] / 10
    noisy = random().poisson(clean)
    apart = np.empty(clean.shape)
    for row, column in np.ndindex(2, 2):
        apart[row::2, column::2] = denoise(noisy[row::2, column::2])
    found = error(noisy, clean)
    assert found < 0.98 * rms(apart - clean)
    assert found < 1.01 * error(noisy, clean, bayer=pattern)
    assert len(estimate_noise(noisy).channels) == 4


@pytest.mark.parametrize(
    "plain", [white(GREY, 20), GREY + 30 * (np.arange(256) % 2), page(9, "L"), data.brick()]
)
def test_other_pictures_are_no_mosaics(plain):
    assert len(estimate_noise(plain).channels) == 1


def test_kept_grain_is_even_and_has_no_colour():
    noisy = white(COLOUR, 15)
    grain = denoise(noisy, keep_grain=0.4) - denoise(noisy)
    assert_allclose(grain[..., 0], grain[..., 2], atol=0.3)
    assert grain.std() == pytest.approx(0.4 * 15 / np.sqrt(3), rel=0.12)
    assert abs(stats.kurtosis(grain[..., 0], axis=None)) < 0.3


def test_a_masked_array_keeps_its_mask_and_its_values():
    noisy = np.ma.masked_where(RADIUS < 20, np.where(RADIUS < 20, -9999, white(GREY, 15)))
    result = denoise(noisy)
    assert_array_equal(result.mask, noisy.mask)
    assert (result.data[noisy.mask] == -9999).all()
    assert rms((result - GREY).compressed()) < 7.5


def test_masked_values_do_not_hide_pepper():
    noisy = white(GREY, 3).clip(1, 254)
    noisy[random(1).random(GREY.shape) < 0.02] = 0
    noisy[:4, :4] = -9999
    result = denoise(np.ma.masked_less(noisy, 0), hot_pixels=True)
    assert rms((result - GREY).compressed()) < 3
