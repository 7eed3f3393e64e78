"""Banding is found, removed on request, and never confused with the scene."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from bksvd_cli import denoise
from bksvd_cli.frames import Box
from bksvd_cli.model.banding import may_be_banded
from bksvd_cli.restore.arrays import as_series
from bksvd_cli.restore.stripes import stripes_in, without_stripes
from bksvd_cli.settings import DenoiseSettings
from tests.commands import bksvd
from tests.scenes.noisy import COLOUR, GREY, as_bytes, grainy, page, random, rms, white

HORIZON = np.where(np.arange(256) < 120, 180.0, 60)[:, None] * np.ones(256)
RULED = np.where(np.arange(256) % 12, 200.0, 120)[:, None] * np.ones(256)


def bands(*shape):
    return random(1).normal(0, 5, shape)


def evened(image, axes=None, **options):
    series, _ = as_series(image, axes=axes)
    return without_stripes(series, stripes_in(series, DenoiseSettings(**options)))


def test_banding_costs_little_once_it_is_named():
    noisy = white(GREY, 10)
    result = denoise(noisy + bands(256, 1), stripes="rows")
    assert rms(result - GREY) < 1.12 * rms(denoise(noisy) - GREY)


def test_unasked_it_falls_with_the_noise_that_hid_it():
    noisy = white(HORIZON, 10) + bands(256)

    assert rms(np.diff((denoise(noisy) - HORIZON).mean(axis=0))) < 0.25 * rms(np.diff(bands(256)))
    assert_allclose(denoise(noisy, strength=0), noisy)


@pytest.mark.parametrize("sigma", [0, 3, 25])
def test_the_scene_is_not_taken_for_banding(sigma):
    for scene in (GREY, HORIZON, RULED, *(page(size, "L") for size in (7, 10, 14))):
        for noisy in (white(scene, sigma), grainy(scene, sigma)):
            assert not stripes_in(as_series(noisy)[0], DenoiseSettings())


@pytest.mark.parametrize("scene", [HORIZON, RULED, GREY])
def test_a_scene_without_banding_survives_its_removal(scene):
    noisy = white(scene, 10)
    assert rms(evened(noisy, stripes="both").read(0).pixels[..., 0] - noisy) < 0.6


def test_each_frame_and_colour_has_its_own_around_gaps_and_padding():
    noisy = white(np.array([COLOUR, COLOUR]), 6)
    banded = noisy + bands(2, 192, 1, 3) + bands(2, 1, 224, 3)
    banded[:, 50:70, :90] = banded[:, 100] = np.nan
    banded[:, :, -20:] = 7
    result = np.array([frame.pixels for frame in evened(banded, "TYXS", stripes="both").frames()])
    assert_array_equal(np.isnan(result), np.isnan(banded))
    assert_array_equal(result[:, :95, -20:], 7)
    assert np.nanstd((result - noisy)[:, :, :-20]) < 0.6 * np.hypot(5, 5)


def test_tiles_of_a_long_frame_agree_with_the_whole():
    noisy = white(np.zeros((1100, 200)), 5)
    series, box = evened(noisy + bands(1100, 1), stripes="rows"), Box(500, 30, 1030, 90)
    assert_array_equal(series.read(0, box).pixels, series.read(0).pixels[box.slices])
    assert rms(series.read(0).pixels[..., 0] - noisy) < 2


def test_a_mosaic_keeps_its_colours():
    clean = GREY[:128, :128] * np.tile([[0.4, 1], [1, 0.6]], (64, 64))
    noisy = white(clean, 4) + bands(128, 1)
    result = denoise(noisy, bayer="RGGB", stripes="rows", strength=0)
    assert rms((result - clean).mean(axis=1)) < 3.2


def test_the_command_reports_it_as_a_viewer_shows_it(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    noisy = as_bytes(white(HORIZON[:128], 8) + bands(128, 1))
    Image.fromarray(noisy).save(tmp_path / "a.png", exif=turned)
    assert "(--stripes columns removes it)" in bksvd("denoise", tmp_path / "a.png").stderr
    (report,) = bksvd("denoise", tmp_path / "a.png", "--stripes", "columns", "--json").reports
    assert report["banding"] == {"columns": pytest.approx(5, rel=0.3)}


def test_the_quick_vote_spares_plain_noise_and_never_hides_banding():
    planes = [white(GREY, 10) + random(seed).normal(0, 10, GREY.shape) for seed in range(1, 21)]
    assert sum(map(may_be_banded, planes)) <= 2
    assert all(may_be_banded(plane + bands(len(GREY), 1)) for plane in planes)
