"""Planes help their neighbours, and never harm them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage import data

from bksvd_cli import denoise
from bksvd_cli.restore import tiles
from bksvd_cli.restore.denoise import drafts
from tests.scenes.noisy import GREY, random, rms, white

SIGMA = 20
STILL = np.stack([GREY[40:136, 60:156]] * 9)
OTHERS = np.stack([f()[100:196, 200:296] for f in (data.brick, data.moon, data.coins, data.grass)])


def restored(stack, **options):
    return denoise(stack[..., None], channel_axis=-1, **options)[..., 0]


def gains(clean, stds=SIGMA):
    """Of each plane over itself alone, in dB."""
    noisy = white(clean, stds)
    alone, together = (np.square(restored(noisy, neighbours=n) - clean) for n in (0, None))
    return 10 * np.log10(alone.mean(axis=(1, 2)) / together.mean(axis=(1, 2)))


def panned(step):
    return np.stack(
        [ndimage.shift(GREY, (0.4 * step * t, -step * t))[60:188, 40:168] for t in range(9)]
    )


@pytest.mark.parametrize(("clean", "least"), [(STILL, 3), (panned(0.6), 2.5), (panned(7), 2)])
def test_still_and_moving_scenes_gain(clean, least):
    found = gains(clean)
    assert found.mean() > least
    assert found.min() > 0.5


@pytest.mark.parametrize(
    "clean",
    [
        OTHERS,
        np.concatenate([STILL[:4], OTHERS[[2] * 4]]),
        np.stack([STILL[0], OTHERS[2]] * 4),
        np.stack([np.rot90(GREY[:128, :128], turn) for turn in range(4)]),
    ],
    ids=["unrelated", "cut", "interleaved", "turned"],
)
def test_no_plane_is_worse_than_alone(clean):
    assert gains(clean * 1.0).min() > -0.1


def test_spots_that_wander_on_an_empty_ground_lose_little():
    paths = random(2).uniform(8, 88, (25, 2)) + random(3).normal(0, 2, (8, 25, 2)).cumsum(axis=0)
    profiles = np.exp(-np.square(np.arange(96) - paths[..., None]) / 3.4)
    clean = 8 * SIGMA * np.einsum("tsi,tsj->tij", profiles[:, :, 0], profiles[:, :, 1])
    assert gains(clean).mean() > -0.1


SHARED = {
    "repeated": lambda noise: noise[[0, 0, 0, 1, 1, 1, 2, 2, 2]],
    "averaged": lambda noise: ndimage.uniform_filter1d(noise, 3, axis=0),
    "interpolated": lambda noise: ndimage.zoom(noise[:5], (1.8, 1, 1), order=1),
    "fixed pattern": lambda noise: 0.7 * (noise + noise[0, ::-1]),
}


@pytest.mark.parametrize("kind", SHARED)
def test_frames_that_share_their_noise_are_no_worse_than_alone(kind):
    noisy = STILL + SHARED[kind](white(0 * STILL, SIGMA))
    alone, together = (np.square(restored(noisy, neighbours=n) - STILL) for n in (0, None))
    assert np.all(together.mean(axis=(1, 2)) < 1.023 * alone.mean(axis=(1, 2)))


def test_each_frame_keeps_its_mean_under_a_flickering_lamp():
    noisy = white(np.full((8, 96, 96), 100.0) + 2 * (np.arange(8) == 3)[:, None, None], 10)
    assert restored(noisy).mean(axis=(1, 2)) == pytest.approx(noisy.mean(axis=(1, 2)), rel=0.001)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [1e20, 1e30, 3e38])
def test_an_undeclared_fill_value_does_not_spread_through_counts(value):
    counts = np.float32(8 * random().poisson(STILL[:6] / 8))
    plain, counts[2, 40, 40] = restored(counts) - STILL[:6], value
    error = restored(counts) - STILL[:6]
    error[2, 40, 40] = 0
    assert rms(error) < 1.5 * rms(plain)


def test_a_quiet_plane_gets_its_own_level():
    clean = np.stack([np.rot90(GREY[:128, :128], turn) for turn in range(4)])
    noisy = white(clean, np.array([20, 4, 20, 20])[:, None, None])
    result = restored(noisy)
    for plane in (1, 2):
        assert rms(result[plane] - clean[plane]) < 1.05 * rms(denoise(noisy[plane]) - clean[plane])


@pytest.mark.parametrize("quality", ["fast", "balanced"])
@pytest.mark.parametrize("course", [[1], [1, 1, 1], [1, 0.7, 0.5]])
@pytest.mark.parametrize(("ground", "width"), [(STILL[0], 2), (OTHERS[3], 0.85)])
def test_a_transient_keeps_its_height_and_does_not_leak(ground, width, course, quality):
    centres, still = np.s_[12::24, 12::24], np.stack([ground * 1.0] * 9)
    spots, wanted = np.zeros(ground.shape), np.pad(course, (4, 5 - len(course)))
    spots[centres] = 1
    spots = ndimage.gaussian_filter(spots, width)
    flashed = still + np.multiply.outer(wanted, 10 * SIGMA * spots / spots.max())
    noisy = white(flashed, SIGMA)
    heights = (restored(noisy, quality=quality) - still)[:, *centres].mean(axis=(1, 2)) / (
        10 * SIGMA
    )
    assert heights[4] > 0.95
    assert np.abs(heights - wanted)[2:].max() < 0.1


def test_the_smoother_lessens_flicker_and_error(monkeypatch):
    field = ndimage.gaussian_filter(random().normal(size=(12, 96, 96)), (2, 1.5, 1.5))
    clean = 3 * SIGMA * np.maximum(field / field.std() - 1, 0)
    noisy = white(clean, SIGMA)
    smoothed = restored(noisy) - clean
    monkeypatch.setattr(drafts, "smooth", lambda scene: 0 * scene.estimate)
    plain = restored(noisy) - clean
    assert rms(np.diff(smoothed, 4, axis=0)) < 0.85 * rms(np.diff(plain, 4, axis=0))
    assert rms(smoothed) < rms(plain)


def test_counts_keep_their_mean_and_the_interval_holds():
    clean = 0.5 + STILL / 25
    counts = random().poisson(clean)
    result, std = (x[..., 0] for x in denoise(counts[..., None], channel_axis=-1, return_std=True))
    assert result.mean() == pytest.approx(counts.mean(), rel=0.002)
    assert 0.8 < np.mean(np.abs(result - clean) < 1.645 * std) < 0.97


@pytest.mark.filterwarnings("error")
def test_plain_frames_have_no_motion():
    stack = np.zeros((5, 64, 64))
    stack[:, :9, :9] = white(np.full((5, 9, 9), 900), SIGMA)
    assert rms(restored(stack, sigma=5)[:, 20:]) == 0


def test_channels_are_never_mixed():
    first, seconds = white(STILL, SIGMA), (white(STILL, 9, 1), white(255 - STILL, 30, 2))
    one, other = (denoise(np.stack([first, x], -1), channel_axis=-1)[..., 0] for x in seconds)
    assert_array_equal(one, other)


def test_jobs_change_no_byte_and_tiles_leave_no_seam(monkeypatch):
    clean = panned(2)[:5]
    noisy = white(clean, SIGMA)
    whole = restored(noisy, jobs=1)
    assert_array_equal(restored(noisy, jobs=3), whole)
    monkeypatch.setattr(tiles, "TILE_SIDE", 64)
    assert rms(restored(noisy) - clean) < 1.02 * rms(whole - clean)
