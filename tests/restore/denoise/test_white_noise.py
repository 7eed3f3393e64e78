"""What `bksvd_cli.denoise` promises for white noise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

from bksvd_cli import denoise
from bksvd_cli.errors import ImageError, UsageError
from bksvd_cli.frames import Box
from bksvd_cli.restore import tiles
from bksvd_cli.restore.arrays import as_series
from bksvd_cli.restore.denoise.denoiser import Denoiser
from bksvd_cli.settings import DenoiseSettings

GREY = data.camera()[60:252, 150:374].astype(float)
COLOUR = data.astronaut()[40:168, 140:300].astype(float)
QUALITIES = ("fast", "balanced", "best")


def noisy(clean, sigma, seed=0):
    return np.random.default_rng(seed).normal(clean, sigma)


def psnr(clean, result):
    return peak_signal_noise_ratio(clean, result.astype(float), data_range=255)


@pytest.mark.parametrize(("clean", "least"), [(GREY, 29.3), (COLOUR, 30.3)], ids=["grey", "colour"])
def test_each_quality(clean, least):
    image = noisy(clean, 25)
    fast, balanced, best = (psnr(clean, denoise(image, sigma=25, quality=q)) for q in QUALITIES)
    assert least < fast < balanced - 0.15 < best - 0.15


def test_any_number_of_jobs_gives_the_same_bytes():
    image = noisy(COLOUR, 15)
    assert len({denoise(image, jobs=jobs).tobytes() for jobs in (1, 2, 5)}) == 1


@pytest.mark.parametrize(("scale", "offset"), [(257, 0), (1 / 255, 0), (1e-20, 0), (1, -1e9)])
def test_units_do_not_matter(scale, offset):
    image = noisy(GREY, 20)
    difference = (denoise(image * scale + offset) - offset) / scale - denoise(image)
    assert np.sqrt(np.mean(difference**2)) < 0.2  # Rounding can tip a choice of atom or member.


@pytest.mark.parametrize("shape", [(1, 1), (1, 30), (30, 1), (3, 5), (7, 9, 3), (45, 8, 2)])
@pytest.mark.parametrize("sigma", [None, 5])
def test_images_smaller_than_a_patch(shape, sigma):
    image = noisy(np.full(shape, 100), 5)
    result = denoise(image, sigma=sigma)
    assert result.shape == shape
    if image.size == 1 or (sigma is None and shape[0] * shape[1] < 64):  # Nothing to measure on.
        assert_allclose(result, image)
    else:
        assert result.std() < 0.6 * image.std()


@pytest.mark.parametrize("sigma", [None, 10])
def test_a_constant_image_is_unchanged(sigma):
    assert_array_equal(
        denoise(np.full((50, 60, 3), (3, 200, 77), np.uint8), sigma=sigma)[9], [(3, 200, 77)] * 60
    )


@pytest.mark.parametrize("quality", QUALITIES)
def test_pure_noise_comes_out_flat(quality):
    result = denoise(noisy(np.zeros((160, 160)), 1), quality=quality)
    assert result.std() < 0.08
    assert np.abs(result).max() < (2 if quality == "fast" else 1)  # The noise reaches 4.


@pytest.mark.parametrize("quality", QUALITIES)
def test_a_signal_far_above_the_noise(quality):
    rows, columns = np.mgrid[:96, :128]
    clean = 1e4 * (np.hypot(rows - 50, columns - 30) < 20) + 1e4 * np.exp(-((rows - 9) ** 2) / 8)
    clean[:, 64:] = 40 * GREY[:96, :64]
    error = denoise(noisy(clean, 1), sigma=1, quality=quality) - clean
    assert error.std() < 0.85
    assert np.abs(error).max() < 6


def test_brightness_is_kept_and_floats_are_not_clipped():
    image = noisy(GREY - 128, 30)
    result = denoise(image)
    assert abs(result.mean() - image.mean()) < 0.1
    assert result.min() < -100


def test_tiles_leave_no_seams(monkeypatch):
    image = noisy(GREY, 25)
    whole = denoise(image, sigma=25)
    monkeypatch.setattr(tiles, "TILE_SIDE", 75)
    tiled = denoise(image, sigma=25, jobs=1)
    assert_array_equal(tiled, denoise(image, sigma=25, jobs=4))
    assert abs(psnr(GREY, tiled) - psnr(GREY, whole)) < 0.02
    joins = np.s_[:, [73, 74, 148, 149]]
    assert (tiled - GREY)[joins].std() < 1.02 * (whole - GREY)[joins].std()


def test_a_region_shows_what_the_whole_run_gives():
    series, _ = as_series(noisy(GREY, 25))
    denoiser, box = Denoiser.fit(series, DenoiseSettings()), Box(71, 83, 120, 150)
    preview = denoiser.restore(series.read(0), box).pixels
    assert (preview - denoiser.restore(series.read(0)).pixels[box.slices]).std() < 0.3


def test_channel_axis_and_stacks():
    image = noisy(COLOUR, 10)
    moved = denoise(np.moveaxis(image, 2, 0), channel_axis=0, quality="fast")
    assert_allclose(np.moveaxis(moved, 0, 2), denoise(image, quality="fast"), atol=1e-3)
    stack = noisy(np.stack([GREY] * 5)[..., None], 20)
    assert psnr(GREY, denoise(stack, channel_axis=-1, quality="fast")[4, ..., 0]) > 30
    with pytest.raises(ImageError, match="channel_axis"):
        denoise(stack[..., 0])


def test_alpha_comes_back_as_it_was():
    alpha = np.full((*COLOUR.shape[:2], 1), 255.0)
    alpha[:30] = np.arange(30)[:, None, None]
    image = np.concatenate([noisy(COLOUR, 20), alpha], axis=2)
    result = denoise(image, sigma=20, quality="fast")
    assert_array_equal(result[..., 3:], alpha)
    assert psnr(COLOUR[1:], result[1:, :, :3]) > 31


@pytest.mark.parametrize("options", [{"quality": "good"}, {"sigma": -1}, {"sigma": np.nan}])
def test_bad_options_are_refused(options):
    with pytest.raises(UsageError):
        denoise(GREY, **options)


def test_numpy_numbers_serve_as_options():
    image = noisy(GREY[:64, :64], 16)
    actual = denoise(image.astype(np.longdouble), sigma=np.uint8(16), iterations=2.0)
    assert_array_equal(actual, denoise(image, sigma=16, iterations=2))


def test_a_band_of_sparse_counts_is_not_taken_for_alpha():
    counts = np.random.default_rng(0).poisson(0.4, GREY.shape)
    result = denoise(np.dstack([noisy(GREY, 20), counts]), quality="fast")
    assert psnr(GREY, result[..., 0]) > 30


@pytest.mark.parametrize("shape", [(1, 400), (400, 2), (4, 400)])
def test_an_image_thinner_than_a_patch_is_denoised(shape):
    assert denoise(noisy(np.zeros(shape), 10), sigma=10).std() < 4
