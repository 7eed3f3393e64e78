"""What `estimate_noise` finds in noise that is known."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

from bksvd_cli import estimate_noise
from bksvd_cli.errors import UsageError
from bksvd_cli.frames import Frame, Series
from bksvd_cli.restore.denoise.noise import measure
from bksvd_cli.restore.sampling import SAMPLE_FRAMES
from tests.scenes.noisy import COLOUR, GREY, RAMP, as_bytes, as_jpeg, grainy, page, random, white


@pytest.mark.parametrize("stored", [np.asarray, as_bytes])
@pytest.mark.parametrize("sigma", [10, 25, 50])
@pytest.mark.parametrize("clean", [GREY, COLOUR], ids=["grey", "colour"])
def test_white_noise_is_white_whether_clipped_or_not(clean, sigma, stored):
    model = estimate_noise(stored(white(clean, sigma)))
    assert model.kind == "white"
    assert model.sigma == pytest.approx(sigma, rel=0.04)


def test_each_channel_has_its_own_level():
    model = estimate_noise(white(COLOUR, [10, 20, 30]))
    assert model.channel_sigmas == pytest.approx((10, 20, 30), rel=0.05)
    assert model.sigma == pytest.approx(np.sqrt(1400 / 3), rel=0.03)


@pytest.mark.parametrize("scale", [1e-25, 257, 1e25])
@pytest.mark.parametrize("noisy", [white(GREY, 20), random().poisson(GREY), grainy(GREY, 10)])
def test_the_estimate_scales_with_the_image(noisy, scale):
    model, scaled = estimate_noise(noisy), estimate_noise(noisy * scale)
    assert scaled.kind == model.kind
    assert scaled.sigma / scale == pytest.approx(model.sigma, rel=1e-3)


@pytest.mark.parametrize("share", [0.02, 0.5, 0.8])
def test_scattered_gaps_are_left_out(share):
    noisy = np.where(random(1).random(GREY.shape) < share, np.nan, white(GREY, 15))
    assert estimate_noise(noisy).sigma == pytest.approx(15, rel=0.06)


@pytest.mark.parametrize("value", [np.nan, np.inf, 0, 4095, -3e38])
def test_areas_without_noise_are_left_out(value):
    noisy = white(GREY * 8 + 500, 80).astype(np.float32)
    noisy[:, :160] = value
    assert estimate_noise(noisy).sigma == pytest.approx(80, rel=0.05)


def test_a_plain_ground_does_not_lower_the_level_of_colour_noise():
    canvas = np.pad(as_bytes(white(COLOUR, 12)), ((75, 75), (100, 100), (0, 0)), constant_values=16)
    assert estimate_noise(canvas).sigma == pytest.approx(12, rel=0.04)


def test_hot_pixels_do_not_upset_the_estimate():
    model = estimate_noise(white(GREY, 10) + 5000 * (random(1).random(GREY.shape) < 0.003))
    assert (model.kind, model.sigma) == ("white", pytest.approx(10, rel=0.04))


@pytest.mark.parametrize("offset", [100, 32768])
def test_gain_and_read_noise(offset):
    counts = random().poisson(np.repeat([0, 20, 100, 400], 64) * np.ones((256, 1)))
    found = estimate_noise(np.rint(white(3.0 * counts, 12, seed=1) + offset).astype(np.uint16))
    assert found.kind == "poisson"
    assert found.summary()["gains"] == pytest.approx([3], rel=0.06)
    assert found.summary()["black_levels"] == pytest.approx([offset], abs=30)
    assert found.summary()["read_noises"] == pytest.approx([12], rel=0.25)


def test_the_gain_of_bright_data_without_flat_blocks():
    photons = 2 * ndimage.gaussian_filter(data.gravel()[:256, :256] * 1.0, 1.3)
    model = estimate_noise(100 + 2.2 * random().poisson(photons), noise="poisson")
    assert model.summary()["gains"][0] == pytest.approx(2.2, rel=0.2)


def test_steep_shading_does_not_hide_the_gain():
    found = estimate_noise(random().poisson(np.linspace(20, 4000, 160) * np.ones((128, 1))))
    assert found.summary()["gains"] == pytest.approx([1], rel=0.1)


def test_an_icon_of_a_few_pixels_is_not_taken_for_noise():
    assert estimate_noise(random().integers(0, 256, (5, 5))).sigma == 0


def test_saturation_is_found_in_twelve_bits_of_sixteen():
    noisy = np.minimum(np.rint(white(RAMP * 20, 60)), 4095).astype(np.uint16)
    (channel,) = estimate_noise(noisy).channels
    assert (channel.white, channel.sigma) == (4095, pytest.approx(60, rel=0.03))
    assert channel.clipped == pytest.approx(np.mean(noisy == 4095), abs=0.02)


def test_noise_that_peaks_in_the_middle_tones_gets_a_free_curve():
    (channel,) = estimate_noise(white(RAMP, 12 - np.abs(RAMP - 120) / 12)).channels
    sigmas = channel.curve.deviation(np.array([45.0, 120.0, 195.0]))
    assert sigmas == pytest.approx([5.75, 12, 5.75], rel=0.15)


@pytest.mark.parametrize(
    ("noisy", "few"),
    [
        (random().poisson(0.3, (128, 128)), True),
        (random().poisson(GREY / 64), True),
        (random().poisson(GREY / 2), False),
        (254 + (random().random((128, 128)) < np.linspace(0, 0.2, 128)) - 9 * np.eye(128), False),
        (100 * random().poisson(GREY / 64), False),
        (as_bytes(white(GREY / 16, 1)), False),
    ],
)
def test_few_counts(noisy, few):
    assert estimate_noise(noisy).few_counts == few


@pytest.mark.parametrize("width", [0.6, 1.0])
def test_correlated_noise_has_its_level_and_grain(width):
    model = estimate_noise(grainy(RAMP, 10, width))
    assert (model.kind, model.sigma) == ("correlated", pytest.approx(10, rel=0.1))
    assert model.summary()["grain_size"] == pytest.approx(width * np.sqrt(4 * np.pi), rel=0.2)
    assert "grain" in model.describe()[-1]


def test_a_jpeg_has_coarse_colour_noise():
    (group,) = estimate_noise(as_jpeg(white(COLOUR, 15), 90)).groups
    assert group.spectra[0].size < 1.5
    assert min(grain.size for grain in group.spectra[1:]) > 3


@pytest.mark.parametrize("texture", [data.gravel, data.grass, data.brick])
def test_texture_is_not_noise(texture):
    assert estimate_noise(texture()).sigma < texture().std() / 6


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("size", [9, 14])
def test_type_is_not_noise(size, mode):
    assert estimate_noise(page(size, mode)).sigma == 0
    assert estimate_noise(as_jpeg(page(size, mode), 70)).sigma < 3


@pytest.mark.parametrize("kind", ["white", "poisson", "correlated"])
def test_a_kind_can_be_asked_for(kind):
    assert estimate_noise(random().poisson(GREY), noise=kind).kind == kind


def test_an_unknown_kind_and_a_method_without_an_estimate_are_refused():
    for options in ({"noise": "pink"}, {"method": "ksvd"}):
        with pytest.raises(UsageError):
            estimate_noise(GREY, **options)


def test_a_long_stack_is_sampled():
    reads = []

    def read(index, box):
        reads.append(index)
        return Frame(white(GREY, 10, seed=index)[..., None])

    assert measure(Series(read, 1000, (*GREY.shape, 1))).sigma == pytest.approx(10, rel=0.04)
    assert len(set(reads)) == SAMPLE_FRAMES
