"""Planes are filled from their neighbours, where those show the same scene."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from scipy import ndimage

from bksvd_cli import inpaint
from bksvd_cli.errors import ImageError
from tests.commands import bksvd
from tests.scenes.noisy import COLOUR, GREY, random, rms, white

CLEAN = np.array([ndimage.shift(GREY, (-1.6 * t, -5.3 * t))[60:156, 50:146] for t in range(5)])
PAN = white(CLEAN, 2)
PAGES = np.array(
    [GREY[:96, :96], COLOUR[:96, :96, 0], PAN[2], COLOUR[96:, 96:192, 1], GREY[160:, 160:]]
)
CUT = np.concatenate([PAN[:3], PAGES[[3, 3]]])


def mask_of(*index):
    mask = np.zeros(PAN.shape, bool)
    mask[index] = True
    return mask


HOLE, DUST, LOST = mask_of(2, *np.s_[36:60, 36:60]), mask_of(*np.s_[:, 20:80, 44:49]), mask_of(2)
SCATTERED = LOST & (random().random(PAN.shape) < 0.5)


def fill(stack, mask, **options):
    return inpaint(np.where(mask, 0, stack), mask, **{"axes": "TYX", "quality": "fast"} | options)


@pytest.mark.parametrize(
    ("stack", "mask"), [(PAN, HOLE), (PAN, DUST), (PAN, SCATTERED), (CUT, HOLE)]
)
def test_a_moving_scene_shows_what_was_hidden(stack, mask):
    result, alone = fill(stack, mask), fill(stack, mask, neighbours=0)
    assert rms((result - stack)[mask]) < 0.6 * rms((alone - stack)[mask])
    assert_array_equal(result[~mask], stack[~mask])


@pytest.mark.parametrize("mask", [HOLE, SCATTERED])
def test_unrelated_pages_are_filled_alone(mask):
    assert_array_equal(fill(PAGES, mask), fill(PAGES, mask, neighbours=0))


@pytest.mark.parametrize("denoising", [False, True])
def test_a_lost_plane_is_made_from_those_beside_it(denoising):
    result, std = fill(PAN, LOST, denoise=denoising, return_std=True)
    assert rms(result[2] - PAN[2]) < 0.25 * rms((PAN[1] + PAN[3]) / 2 - PAN[2])
    assert 0.7 < np.mean(abs(result[2] - PAN[2]) < 1.645 * std[2]) < 0.98


@pytest.mark.parametrize("mask", [HOLE, DUST, SCATTERED])
def test_neighbours_help_to_denoise_too(mask):
    together, alone = (
        fill(white(CLEAN, 20), mask, denoise=True, neighbours=count) - CLEAN for count in (None, 0)
    )
    assert rms(together[~mask]) < 0.85 * rms(alone[~mask])
    assert rms(together[mask]) < rms(alone[mask])


def test_a_crop_of_a_denoised_stack_is_that_of_the_whole(tmp_path):
    """With two axes to choose from, and a crop far from the centre, where that is done."""
    noisy = white(np.tile(GREY[100:140], (2, 2, 1, 5)), 20).astype(np.float32)
    noisy[0, 1, 10:14, 20:700] = np.nan
    tifffile.imwrite(tmp_path / "a.tif", noisy, imagej=True, metadata={"axes": "TZYX"})

    def run(*more):
        words = "inpaint", "a.tif", "--denoise", "--quality", "fast", "-o", "b.tif", "--json"
        (report,) = bksvd(*words, *more, cwd=tmp_path, status=0).reports
        return tifffile.imread(tmp_path / "b.tif"), report["filled_pixels"]

    (whole, filled), (crop, filled_in_crop) = run(), run("--crop", "0,0,64,40")
    assert rms(crop - whole[..., :64]) < 0.5 and (filled, filled_in_crop) == (4 * 680, 4 * 44)


def test_a_lost_plane_is_never_a_blend_of_two_scenes():
    result = fill(CUT, LOST)[2]
    assert min(rms(result - CUT[1]), rms(result - CUT[3])) < 1e-3
    with pytest.raises(ImageError, match="nothing to fill from"):
        fill(PAGES, LOST, axes="QYX")


def test_channels_are_not_neighbours_and_jobs_change_nothing():
    stack = np.stack([PAN, PAGES], axis=1)
    masks = np.stack([HOLE, HOLE], axis=1)
    result = fill(stack, masks, axes="TCYX", jobs=1)
    assert rms((result[:, 0] - PAN)[HOLE]) < 8 < rms((result[:, 1] - PAGES)[HOLE])
    assert_array_equal(result, fill(stack, masks, axes="TCYX", jobs=3))


def test_the_command_takes_a_mask_for_each_plane(tmp_path):
    mask = mask_of(1) | mask_of(3, *np.s_[36:60, 36:60])
    tifffile.imwrite(tmp_path / "a.tif", np.where(mask, 0, PAN).astype(np.float32))
    tifffile.imwrite(tmp_path / "m.tif", mask * np.uint8(255))
    words = "inpaint", "a.tif", "--mask", "m.tif", "-o", "b.tif", "--json"
    (report,) = bksvd(*words, cwd=tmp_path, status=0).reports
    assert report["filled_pixels"] == mask.sum()
    assert rms((tifffile.imread(tmp_path / "b.tif") - PAN)[mask]) < 8
