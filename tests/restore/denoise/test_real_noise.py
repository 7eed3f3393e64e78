"""What the blind default promises for noise that is not white."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data

from bksvd_cli import denoise, estimate_noise
from bksvd_cli.errors import ImageError, UsageError
from bksvd_cli.frames import Box
from bksvd_cli.restore import tiles
from bksvd_cli.restore.arrays import as_series
from bksvd_cli.restore.denoise.denoiser import Denoiser
from bksvd_cli.settings import DenoiseSettings
from tests.scenes.noisy import (
    COLOUR,
    GREY,
    as_bytes,
    as_jpeg,
    grainy,
    page,
    random,
    rms,
    star_field,
    white,
)

SHAPED = {
    "photons": (random().poisson(GREY / 12) * 12.0, GREY),
    "grain": (grainy(GREY, 12), GREY),
    "colour grain": (grainy(COLOUR, 10), COLOUR),
    "jpeg": (as_jpeg(white(COLOUR, 15), 80), COLOUR),
}


def restore(image, region=None, **options):
    series, _ = as_series(image)
    return Denoiser.fit(series, DenoiseSettings(**options)).restore(series.read(0), region)


@pytest.mark.parametrize("name", SHAPED)
def test_the_default_beats_assuming_white_noise(name):
    noisy, clean = SHAPED[name]
    error = rms(denoise(noisy) - clean)
    assert error < 0.65 * rms(noisy - clean)
    assert error < 0.9 * rms(denoise(noisy, noise="white") - clean)


def test_blind_is_as_good_as_sigma_given():
    noisy = as_bytes(white(GREY, 25))
    assert rms(denoise(noisy) - GREY) < 1.006 * rms(denoise(noisy, sigma=25) - GREY)  # 0.05 dB


@pytest.mark.parametrize("photons", [0.1, 0.3, 2, 20])
def test_flat_regions_keep_their_counts(photons):
    counts = random().poisson(photons * np.repeat([1, 3], 96) * np.ones((192, 1)))
    result = denoise(counts)
    for half in (np.s_[:, :80], np.s_[:, 112:]):
        assert result[half].mean() == pytest.approx(counts[half].mean(), rel=0.01)
        assert result[half].std() < 0.15 * counts[half].std()


def test_clipping_is_undone_and_saturation_stays():
    clean = np.repeat([8.0, 128, 247], 64) * np.ones((160, 1))
    noisy = as_bytes(white(clean, 20))
    noisy[-32:] = 255
    result = denoise(noisy)
    assert result[:110, :56].mean() == pytest.approx(8, abs=2)  # The input's is 12.6.
    assert result[:110, -56:].mean() == pytest.approx(247, abs=2)
    assert_allclose(result[-16:], 255, atol=0.5)


def test_a_sigma_that_the_image_does_not_have_unclips_nothing():
    clean = as_bytes(np.repeat([0, 12, 243, 255], 48) * np.ones((64, 1)))
    assert denoise(clean, sigma=25)[32, 72] == pytest.approx(12, abs=1)


def test_clean_pictures_are_left_nearly_alone():
    assert rms(denoise(page(11)) - page(11)) < 1.5
    for clean in (as_bytes(COLOUR), data.gravel()[:192, :192], as_jpeg(page(11), 75)):
        assert rms(denoise(clean) - clean) < 3


def test_a_grey_picture_saved_as_colour_is_denoised_as_well():
    noisy = white(GREY, 15)
    result = denoise(np.dstack([noisy] * 3))
    assert rms(result[..., 0] - GREY) < 1.1 * rms(denoise(noisy) - GREY)
    assert np.ptp(result, axis=2).max() < 0.01


@pytest.mark.parametrize("empty", [0, np.nan])
def test_an_empty_channel_does_not_stop_the_others(empty):
    noisy = white(COLOUR, 20)
    noisy[..., 2] = empty
    result = denoise(noisy)
    assert_array_equal(result[..., 2], noisy[..., 2])
    assert rms(result[..., :2] - COLOUR[..., :2]) < 9


@pytest.mark.parametrize("name", SHAPED)
def test_unseen_pixels_come_back_and_do_not_spread(name):
    noisy, clean = SHAPED[name]
    holed = noisy.astype(float)
    holed[60:90, 50:100], holed[::23, ::19], holed[5, 7] = np.nan, np.inf, -np.inf
    seen, (result, deviation) = np.isfinite(holed), denoise(holed, return_std=True)
    assert_array_equal(result[~seen], holed[~seen])
    assert_array_equal(np.isfinite(deviation), seen)
    assert rms((result - clean)[seen]) < 1.06 * rms((denoise(noisy) - clean)[seen])


@pytest.mark.parametrize(
    ("add", "brightest"),
    [
        (lambda sky: white(sky, 10), 3e6),
        (lambda sky: random().poisson(sky), 3e6),
        (lambda sky: grainy(sky, 10, 0.7), 1e5),
    ],
)
@pytest.mark.parametrize("width", [1.3, 3])
def test_stars_keep_their_flux_and_hot_pixels_go(width, add, brightest):
    fluxes = np.geomspace(3e4, brightest, 36)
    sky, places = star_field(width, fluxes)
    noisy, hot = add(sky).astype(float), np.s_[3::32, 5::32]
    noisy[hot] += np.geomspace(120, 30_000, 36).reshape(6, 6)
    kept, repaired = restore(noisy), restore(noisy, hot_pixels=True)
    assert (kept.filled, repaired.filled) == (0, 36)
    assert np.abs(repaired.pixels[hot] - 100).max() < 25
    assert rms(kept.pixels[3::32, 6::32] - 100) < 15
    for (row, column), flux in zip(places.astype(int), fluxes, strict=True):
        aperture = np.s_[row - 5 : row + 7, column - 5 : column + 7]
        for result in (kept, repaired):
            assert abs(np.sum(result.pixels[aperture][..., 0] - noisy[aperture])) < 0.015 * flux


@pytest.mark.parametrize("name", ["photons", "grain"])
def test_an_undeclared_fill_value_does_not_spread(name):
    noisy, clean = SHAPED[name]
    marked = noisy.astype(np.float32)
    marked[100, 100] = np.finfo(np.float32).min
    error = denoise(marked) - clean
    error[100, 100] = 0
    assert rms(error[80:120, 80:120]) < 2 * rms(noisy - clean)
    assert rms(error) < 0.7 * rms(noisy - clean)


@pytest.mark.parametrize("scale", [1e-200, 1e60, np.where(GREY > 250, 1e200, 1)])
def test_units_beyond_float32_are_refused(scale):
    with pytest.raises(ImageError, match="Rescale"):
        denoise(white(GREY, 10) * scale)


def test_faint_stars_in_grain_are_not_shrunk():
    fluxes = np.full(64, 2500.0)
    sky, places = star_field(3.5, fluxes)
    noisy = grainy(sky, 10, 0.7)
    change = denoise(noisy) - noisy
    sums = [
        change[row - 3 : row + 5, column - 3 : column + 5].sum()
        for row, column in places.astype(int)
    ]
    assert abs(np.mean(sums / fluxes)) < 0.01


def test_strength_and_chroma():
    noisy, _ = SHAPED["colour grain"]
    assert_array_equal(denoise(noisy, strength=0, hot_pixels=True), noisy)
    removed = [rms(denoise(noisy, strength=s, quality="fast") - noisy) for s in (0.3, 1, 2)]
    assert removed[0] < removed[1] < removed[2]
    change = denoise(noisy, chroma=0, quality="fast") - noisy
    assert rms(change[..., 0] - change[..., 2]) < 0.01 * rms(change)


def test_sigma_sets_the_level_of_a_shaped_model():
    series, _ = as_series(SHAPED["grain"][0])
    denoiser = Denoiser.fit(
        series, DenoiseSettings(sigma=5, noise=estimate_noise(SHAPED["grain"][0]).kind)
    )
    assert (denoiser.noise.kind, denoiser.sigma) == ("correlated", pytest.approx(5))


def test_a_model_from_one_image_serves_another():
    noisy, clean = SHAPED["grain"]
    model = estimate_noise(grainy(np.zeros_like(GREY), 12, seed=1))
    assert rms(denoise(noisy, noise_model=model) - clean) < 0.65 * 12
    with pytest.raises(ImageError, match="1 channel"):
        denoise(COLOUR, noise_model=model)
    with pytest.raises(UsageError):
        denoise(noisy, noise_model=model, sigma=3)


@pytest.mark.parametrize("name", ["photons", "colour grain"])
def test_tiles_regions_and_jobs_agree(name, monkeypatch):
    noisy, clean = SHAPED[name]
    whole, region = denoise(noisy, jobs=1), Box(71, 83, 130, 140)
    assert_array_equal(denoise(noisy, jobs=3), whole)
    part = restore(noisy, region).pixels.squeeze()
    assert rms(part - whole[region.slices]) < 0.1 * rms(whole - clean)
    model = estimate_noise(noisy)
    given = rms(denoise(noisy, noise_model=model) - clean)
    monkeypatch.setattr(tiles, "TILE_SIDE", 127)
    assert rms(denoise(noisy, noise_model=model) - clean) == pytest.approx(given, rel=0.002)
    # The gauge reads tiles this small with less around them.
    assert rms(denoise(noisy) - clean) == pytest.approx(rms(whole - clean), rel=0.02)


@pytest.mark.parametrize("seed", range(40))
def test_any_small_odd_image_gives_a_finite_result(seed):
    draw = random(seed)
    shape = (*draw.integers(1, 60, 2), draw.integers(1, 6))
    image = [draw.normal(0, 1, shape), draw.poisson(0.2, shape), draw.standard_cauchy(shape) ** 3][
        seed % 3
    ]
    image = np.where(draw.random(shape) < draw.choice([0, 0, 0.1, 0.9, 1]), np.nan, image)
    noise = draw.choice(["auto", "white", "poisson", "correlated"])
    result = denoise(image, noise=noise, hot_pixels=seed % 2 == 0, channel_axis=-1)
    assert_array_equal(np.isfinite(result), np.isfinite(image))
