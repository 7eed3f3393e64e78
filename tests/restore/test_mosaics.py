"""Colour mosaics with the other options. They are restored as cells, and reported as pixels."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

from bksvd_cli import denoise, estimate_noise, inpaint
from bksvd_cli.errors import ImageError
from bksvd_cli.frames import Frame, Series
from bksvd_cli.model.bayer import bayer_pattern
from bksvd_cli.restore.restorer import Restorer
from bksvd_cli.settings import DenoiseSettings, InpaintSettings
from tests.commands import bksvd, noisy, rms, scene

SHAPE = 65, 63  # Odd, so that the last cells are cut.
SIGMA = 5


def mosaic(sigma=SIGMA):
    gains = np.tile([[0.4, 1], [1, 0.6]], (33, 32))[: SHAPE[0], : SHAPE[1]]
    return 100 + scene(*SHAPE) * gains + np.random.default_rng(0).normal(0, sigma, SHAPE)


def scratch():
    mask = np.zeros(SHAPE, bool)
    mask[9:12, 40:55] = True
    return mask


def restored(pixels, settings, masks=None):
    series = Series.of([Frame(pixels[..., None])], mosaic="RGGB")
    (region,) = Restorer.fit(series, settings, masks=masks).regions()
    return region.restored


def test_hot_and_absent_samples_are_counted_and_cut_cells_are_neither():
    pixels = mosaic()
    pixels[4:6, 4:6], pixels[50, 8], pixels[51, 9] = np.nan, 900, 900
    result = restored(pixels, DenoiseSettings(hot_pixels=True))
    assert (result.filled, result.tally.unseen) == (2, 4)


@pytest.mark.parametrize("denoising", [False, True])
def test_a_mask_grows_by_pixels_and_is_counted_in_them(denoising):
    result = restored(mosaic(), InpaintSettings(grow=1, denoise=denoising), [scratch()])
    assert (result.filled, result.tally.unseen) == (5 * 17, 0)
    assert denoising or np.count_nonzero(result.pixels[..., 0] != mosaic()) == 5 * 17


def test_inpainting_finds_a_mosaic_without_tags_whatever_the_mask_hides():
    damaged = np.where(scratch(), 1e9, mosaic())
    found = inpaint(damaged, scratch(), denoise=True)
    assert_array_equal(found, inpaint(mosaic(), scratch(), denoise=True, bayer="RGGB"))
    assert rms(found, mosaic(0)) < 0.6 * SIGMA
    inpaint(damaged, scratch(), denoise=True, noise_model=estimate_noise(mosaic()))
    assert not np.array_equal(found, inpaint(damaged, scratch(), denoise=True, bayer="none"))


def test_a_model_must_agree_on_whether_it_is_a_mosaic():
    model = estimate_noise(mosaic())
    assert model.describe()[1].startswith("By place in the colour mosaic: R/B ")
    with pytest.raises(ImageError, match=r"model is for a colour mosaic.*--bayer"):
        denoise(noisy(), noise_model=model)
    with pytest.raises(ImageError, match="model is for a colour mosaic"):
        denoise(np.stack([noisy()] * 4), channel_axis=0, noise_model=model)
    with pytest.raises(ImageError, match="image is a colour mosaic"):
        denoise(mosaic(), bayer="RGGB", noise_model=estimate_noise(noisy()))


def test_fill_values_at_both_ends_of_the_range_make_no_mosaic():
    pixels = noisy().astype(np.float32)
    pixels[3, 3], pixels[20:24] = 3e38, -3e38
    assert bayer_pattern([Frame(pixels[..., None])]) is None


def test_the_residual_of_a_crop_that_cuts_cells(tmp_path):
    pixels = mosaic().astype(np.float32)
    pixels[20, 20] = np.nan
    tifffile.imwrite(tmp_path / "in.tif", pixels)
    options = "--crop", "11,13,40,36", "--residual", "left.tif", "--hot-pixels", "--json"
    (report,) = bksvd("denoise", "in.tif", *options, cwd=tmp_path, status=0).reports
    left = tifffile.imread(tmp_path / "left.tif")
    assert report["residual"]["rms"] == pytest.approx(np.sqrt(np.nanmean(left**2)), rel=1e-3)
