import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import binary_dilation, gaussian_filter, laplace
from skimage.restoration import inpaint_biharmonic

from bksvd_cli import denoise, estimate_noise, inpaint
from bksvd_cli.errors import ImageError, UsageError
from bksvd_cli.model.sparse.dictionary import overcomplete_dct
from bksvd_cli.restore.arrays import as_series
from bksvd_cli.restore.inpaint.inpainter import Inpainter
from bksvd_cli.settings import InpaintSettings
from tests.scenes.damaged import (
    colour_photograph,
    hole,
    noise,
    photograph,
    rms,
    scattered,
    scratches,
)

SHAPE = (96, 96)


def biharmonic(image, mask):
    return inpaint_biharmonic(
        image.astype(float), mask.copy(), channel_axis=-1 if image.ndim > 2 else None
    )


@pytest.mark.parametrize("quality", ["fast", "balanced", "best"])
@pytest.mark.parametrize("mask", [scattered(SHAPE, 0.5), scratches(SHAPE)], ids=["half", "lines"])
def test_it_beats_biharmonic_and_keeps_the_other_pixels(mask, quality):
    image = colour_photograph()
    result = inpaint(image, mask, quality=quality)
    assert rms(result - image) < rms(biharmonic(image, mask) - image)
    assert_array_equal(result[~mask], image[~mask])


@pytest.mark.parametrize("options", [{}, {"denoise": True}, {"method": "ksvd", "iterations": 1}])
def test_what_lies_under_the_mask_has_no_effect(options):
    image = photograph(64) + noise((64, 64), 10)
    mask = scratches(image.shape) | hole(image.shape, 30, 8, 14)
    results = [inpaint(np.where(mask, x, image), mask, **options) for x in (0, 1e300, np.nan)]
    assert np.isfinite(results[0]).all()
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


def test_without_a_mask_nan_and_masked_samples_are_filled():
    image, mask = photograph(48).astype(np.float32), scratches((48, 48))
    expected = inpaint(image, mask)
    assert_array_equal(inpaint(np.where(mask, np.inf, image)), expected)
    assert_array_equal(inpaint(np.ma.array(image, mask=mask)), expected)


@pytest.mark.parametrize("denoising", [False, True])
def test_nan_outside_a_mask_stays_and_does_not_spread(denoising):
    image, mask = photograph(64) + noise((64, 64), 8), scattered((64, 64), 0.3)
    absent = hole(image.shape, 0, 20, 24) & ~mask
    image[absent] = np.nan
    assert_array_equal(np.isnan(inpaint(image, mask, denoise=denoising)), absent)


def test_an_edge_is_carried_through_a_hole():
    rows, columns = np.mgrid[:160, :160]
    image = gaussian_filter(np.where(columns + 0.4 * rows > 110, 200.0, 50.0), 0.7)
    mask = hole(image.shape, 60, 60, 40)
    assert rms(inpaint(image, mask) - image) < 0.4 * rms(biharmonic(image, mask) - image)


@pytest.mark.parametrize("corner", [(45, 45), (0, 0)], ids=["inside", "at the border"])
def test_a_hole_gets_the_texture_around_it(corner):
    image = 100 + gaussian_filter(noise((140, 140), 60), 1)
    mask = hole(image.shape, *corner, 48)
    result, middle = inpaint(image, mask), hole(image.shape, *np.add(corner, 10), 28)
    assert 0.6 < rms(laplace(result)[middle]) / rms(laplace(image)) < 1.2
    assert abs(result[mask].mean() - 100) < 10


@pytest.mark.parametrize("width", [2, 5, 24])
def test_a_fill_is_as_grainy_as_a_noisy_picture(width):
    clean = np.tile(np.linspace(60, 200, 128), (128, 1))
    mask = scratches(clean.shape, width)
    result = inpaint(clean + noise(clean.shape, 12), mask)
    assert 0.75 * 12 < rms((result - clean)[mask]) < 1.25 * 12


def test_a_lone_pixel_gets_the_best_estimate_and_no_grain():
    mask = np.zeros(SHAPE, bool)
    mask[::4, ::4] = True
    assert rms(inpaint(100 + noise(SHAPE, 12), mask)[mask] - 100) < 0.5 * 12


def test_denoising_too_beats_biharmonic_and_then_denoising():
    clean, mask = photograph(128), scattered((128, 128), 0.5)
    noisy = clean + noise(clean.shape, 15)
    in_turn = denoise(biharmonic(noisy, mask), sigma=15)
    result, deviation = inpaint(noisy, mask, denoise=True, return_std=True)
    assert rms(result - clean) < 0.9 * rms(in_turn - clean)
    assert 0.8 < np.mean(np.abs(result - clean) < 1.645 * deviation) < 0.97


def test_a_noise_model_is_used_in_place_of_measuring():
    noisy, mask = 100 + noise(SHAPE, 10), scratches(SHAPE)
    right, too_low = (estimate_noise(noise(SHAPE, sigma, seed=2)) for sigma in (10, 1))
    assert rms(inpaint(noisy, mask, denoise=True, noise_model=right) - 100) < 3
    assert rms(inpaint(noisy, mask, denoise=True, noise_model=too_low) - 100) > 8
    with pytest.raises(UsageError, match="needs --denoise"):
        inpaint(noisy, mask, noise_model=right)


def test_other_channels_tell_what_one_channel_lacks():
    image, mask = colour_photograph().astype(np.float32), hole(SHAPE, 20, 30, 30)
    damaged = image.copy()
    damaged[mask, 1] = np.nan
    result, deviation = inpaint(damaged, return_std=True)
    assert rms((result - image)[..., 1]) < 0.25 * rms((inpaint(image, mask) - image)[..., 1])
    assert_array_equal(result[..., ::2], image[..., ::2])
    assert_array_equal(deviation > 0, np.isnan(damaged))


def test_a_colour_mosaic_is_filled_though_no_pixel_is_whole():
    image = colour_photograph(64)
    mask = np.tile([[0, 1], [1, 2]], (32, 32))[..., None] != np.arange(3)
    alone = np.dstack([biharmonic(image[..., c], mask[..., c]) for c in range(3)])
    assert rms(inpaint(image, mask) - image) < 0.8 * rms(alone - image)


@pytest.mark.parametrize("share", [0.25, 0.5])
def test_the_deviation_tells_the_error(share):
    image, mask = photograph(160), scattered((160, 160), share)
    result, deviation = inpaint(image, mask, return_std=True)
    assert_array_equal(result, inpaint(image, mask))
    assert not deviation[~mask].any()
    errors, deviation = (result - image)[mask], deviation[mask]
    assert 0.85 < np.mean(np.abs(errors) < 1.645 * deviation) < 0.95
    for fifth in np.array_split(np.argsort(deviation), 5):
        assert 0.7 < rms(errors[fifth]) / rms(deviation[fifth]) < 1.35


@pytest.mark.parametrize(("gain", "offset"), [(257, 0), (2.0**-60, 0), (2.0**70, 0), (1, 2.0**40)])
def test_units_do_not_matter(gain, offset):
    image, mask = photograph(64).astype(float), scattered((64, 64), 0.4)
    result = (inpaint(image * gain + offset, mask) - offset) / gain
    assert rms(result - inpaint(image, mask)) < 0.1 * rms(result - image)


def test_a_bright_star_does_not_spoil_the_sky():
    rows, columns = np.mgrid[-48:48, -48:48]
    star = 1e7 * np.exp(-(rows**2 + columns**2) / 8)
    image, mask = 1000 + star + noise(SHAPE, 5), scattered(SHAPE, 0.1)
    result, deviation = inpaint(image, mask, return_std=True)
    assert np.isfinite(deviation).all()
    assert rms((result - image)[mask & (star < 1e-9)]) < 8
    assert abs((result - 1000).sum() / star.sum() - 1) < 0.02


@pytest.mark.parametrize("shape", [(1, 2), (2, 1), (1, 90), (3, 3), (7, 50), (40, 9, 3), (9, 9, 4)])
def test_tiny_pictures(shape):
    image = np.random.default_rng(0).uniform(100, 110, shape)
    mask = scattered(shape, 0.5)
    mask.flat[0], mask.flat[1] = True, False
    result, deviation = inpaint(image, mask, return_std=True)
    assert result.shape == deviation.shape == shape
    assert_allclose(result, 105, atol=15)


def test_one_seen_pixel_fills_a_whole_picture():
    mask = np.ones((70, 130), bool)
    mask[69, 3] = False
    assert_array_equal(inpaint(np.where(mask, 0, 77), mask), 77)


@pytest.mark.parametrize("denoising", [False, True])
@pytest.mark.parametrize("masked", [False, True])
def test_frames_and_channels_without_any_value_pass_through(masked, denoising):
    clean, mask = np.array([colour_photograph(48)] * 3, float), scratches((48, 48))
    stack = clean.copy()
    stack[:, mask] = stack[0] = stack[1, ..., 2] = np.nan
    result = inpaint(stack, mask if masked else None, channel_axis=-1, denoise=denoising)
    blind = np.isnan(stack).all(axis=(1, 2), keepdims=True)
    assert_array_equal(np.isnan(result), np.broadcast_to(blind, stack.shape))
    assert np.nanmean(np.abs(result - clean)[:, mask]) < 0.2 * clean.std()
    (warning,) = Inpainter.fit(as_series(stack, -1)[0], None, InpaintSettings()).warnings
    assert "without any value, in 2 frame" in warning


def test_a_picture_without_any_value_is_refused():
    with pytest.raises(ImageError, match="nothing to fill from"):
        inpaint(np.full(SHAPE, np.nan))


def test_an_empty_mask_gives_a_copy():
    assert_array_equal(inpaint(photograph(), np.zeros(SHAPE)), photograph())


@pytest.mark.parametrize(
    ("mask", "options", "cause"),
    [
        (np.ones(SHAPE), {}, "nothing to fill from"),
        (hole(SHAPE, 0, 0, 1), {"grow": 10**9}, "lower --grow"),
        (np.zeros((96, 95)), {}, "does not fit"),
        (np.zeros((95, 95)), {"bayer": "RGGB"}, "does not fit"),
        (np.zeros((2, 96, 96)), {}, "does not fit"),
        ("mask.png", {}, "not a mask"),
    ],
)
def test_masks_that_cannot_be_used(mask, options, cause):
    with pytest.raises(ImageError, match=cause):
        inpaint(photograph(), mask, **options)


def test_growing_by_one_takes_in_the_eight_neighbours():
    mask = scratches(SHAPE, 1)
    wider = binary_dilation(mask, np.ones((3, 3)))
    assert_array_equal(inpaint(photograph(), mask, grow=1), inpaint(photograph(), wider))


def test_each_frame_of_a_stack_may_have_its_own_mask():
    stack = np.array([photograph(48), photograph(48).T], float)[:, None]
    masks = np.array([scattered((48, 48), 0.3, seed) for seed in (0, 1)])[:, None]
    result = inpaint(np.where(masks, 0, stack), masks, channel_axis=1)
    assert_array_equal(result[~masks], stack[~masks])
    assert rms((result - stack)[masks]) < 0.3 * stack.std()


def test_colour_under_transparency_is_not_read():
    image = np.dstack([colour_photograph(), np.where(hole(SHAPE, 0, 0, 40), 0, 255)])
    mask, changed = hole(SHAPE, 40, 10, 12), image.copy()
    changed[:40, :40, :3] = 255
    assert_array_equal(inpaint(image, mask)[mask], inpaint(changed, mask)[mask])


@pytest.mark.parametrize("method", ["greedy", "sequential", "variational", "ksvd"])
@pytest.mark.parametrize("given", [False, True], ids=["learning", "with a dictionary"])
def test_the_papers_methods_fill_gaps_and_holes(method, given):
    image = photograph(32)
    mask = scattered(image.shape, 0.4) | hole(image.shape, 0, 0, 10)
    options = {"dictionary": overcomplete_dct(64, 6)} if given else {"iterations": 1}
    result, deviation = inpaint(image, mask, method=method, return_std=True, **options)
    assert rms((result - image)[mask]) < 0.6 * image.std()
    assert_array_equal(deviation > 0, mask)
