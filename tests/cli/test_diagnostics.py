"""--uncertainty, --residual, --compare, --crop and --reference, on stills, stacks and folders."""

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image

from tests.commands import bksvd, load, noisy, rms, save, scene, tree
from tests.files.formats.test_microscopes import lif

ROTATED_EXIF = Image.Exif()
ROTATED_EXIF[0x0112] = 6


def stack():
    planes = [[noisy(seed), 0.5 * noisy(seed + 3)] for seed in range(3)]
    return np.rint(100 * np.array(planes)).clip(0).astype(np.uint16)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checks")
    save(folder / "in/photo.png", np.dstack([noisy(seed) for seed in range(3)]), exif=ROTATED_EXIF)
    tifffile.imwrite(folder / "in/stack.tif", stack(), imagej=True, metadata={"axes": "TCYX"})
    save(folder / "in/twin.jpg", noisy(), quality=100)
    save(folder / "in/twin.png", noisy())
    fits.writeto(folder / "in/sky.fits", noisy().astype(np.float32))
    bksvd("denoise", "in", "-o", "plain", cwd=folder, status=0)
    return folder


@pytest.fixture(scope="module")
def reports(folder):
    checks = "--uncertainty", "std", "--residual", "side", "--compare", "side"
    return bksvd("denoise", "in", "-o", "out", *checks, "--json", cwd=folder, status=0).reports


def test_checks_change_no_byte_of_the_result(folder, reports):
    assert tree(folder / "out") == tree(folder / "plain")
    assert sorted(tree(folder / "std")) == [
        *("photo.tif", "sky.fits", "stack.tif", "twin.jpg.tif", "twin.png.tif")
    ]
    assert reports[0]["compare_file"] == "side/photo.compare.png"


def test_a_stacks_maps_have_its_axes_and_units(folder, reports):
    after = tifffile.imread(folder / "out/stack.tif")
    residual = tifffile.imread(folder / "side/stack.residual.tif")
    np.testing.assert_allclose(after + residual, stack(), atol=0.51)
    deviation = tifffile.imread(folder / "std/stack.tif")
    assert deviation.dtype == np.float32 and deviation.shape == after.shape
    for channel, gain in enumerate((100, 50)):
        error = rms(after[:, channel], gain * scene())
        assert 0.4 < rms(deviation[:, channel]) / error < 2.5
    sky = [fits.getdata(folder / name) for name in ("out/sky.fits", "side/sky.residual.fits")]
    np.testing.assert_allclose(sum(sky), noisy(), atol=1e-3)


def test_a_residual_of_noise_raises_no_alarm(reports):
    for report in reports:
        assert report["warnings"] == [] and not report["residual"]["structure"]
        assert report["residual"]["ratio"] == pytest.approx(0.97, abs=0.1)
        assert abs(report["residual"]["correlation"]) < 0.1


def test_chance_raises_no_alarm_on_small_images(tmp_path):
    for seed in range(30):
        save(tmp_path / f"in/{seed}.png", np.random.default_rng(seed).normal(100, 12, (16, 16)))
    save(tmp_path / "in/tiny.png", noisy(shape=(6, 6)))
    arguments = "in", "-o", "out", "--sigma", 12, "--residual", "out", "--json"
    reports = bksvd("denoise", *arguments, cwd=tmp_path, status=0).reports
    assert max(report["residual"]["ratio"] or 0 for report in reports) > 1.05
    assert not any(report["warnings"] for report in reports)


def test_a_comparison_shows_deep_data_and_several_planes(folder, reports):
    still, planes = (load(folder / f"side/{name}.compare.png") for name in ("sky", "stack"))
    assert len(planes) > 3 * len(still)
    before, after = still[40:440, 10:510, 0], still[40:440, 530:1030, 0]
    assert after.min() < 30 and after.max() > 225  # Stretched.
    assert np.diff(before[::9, ::9].astype(int)).std() > np.diff(after[::9, ::9].astype(int)).std()


def test_a_comparison_shows_one_bit_and_cmyk_pictures_in_their_own_tones(tmp_path):
    grey = Image.fromarray(np.where(scene() > 180, 200, 60).astype(np.uint8))
    (tmp_path / "in").mkdir()
    grey.convert("1", dither=Image.Dither.NONE).save(tmp_path / "in/bit.png")
    grey.convert("CMYK").save(tmp_path / "in/ink.tif")
    bksvd("denoise", "in", "-o", "out", "--compare", "shown", cwd=tmp_path, status=0)
    for name, tones in (("bit", [0, 255]), ("ink", [60, 200])):
        before = load(tmp_path / f"shown/{name}.png")[40:440, 10:510]
        assert np.unique(before).tolist() == tones


def test_a_crop_is_that_part_of_the_upright_result(folder):
    bksvd("denoise", "in", "-o", "crops", "--crop", "5,10,30,20", cwd=folder, status=0)
    upright = {
        "photo.png": lambda path: np.rot90(load(path), -1),
        "stack.tif": lambda path: tifffile.imread(path).transpose(2, 3, 0, 1),
        "sky.fits": lambda path: fits.getdata(path)[::-1],
    }
    for name, view in upright.items():
        whole, part = view(folder / "plain" / name), view(folder / "crops" / name)
        np.testing.assert_allclose(part, whole[10:30, 5:35], rtol=0.01)


def test_removed_structure_is_noticed_and_maps_can_be_pictures(tmp_path):
    texture = np.kron(np.random.default_rng(0).normal(0, 10, (12, 12)), np.ones((8, 8)))
    save(tmp_path / "a.png", noisy(shape=(96, 96), sigma=3) + texture)
    checks = "--residual", "r.png", "--uncertainty", "u.png"
    outcome = bksvd("denoise", "a.png", "--sigma", 40, *checks, "--json", cwd=tmp_path, status=0)
    assert outcome.reports[0]["residual"]["structure"]
    assert "warning: a.png: Structure was removed" in outcome.stderr
    heat, grey = load(tmp_path / "u.png").astype(int), load(tmp_path / "r.png").astype(int)
    assert heat.shape == grey.shape and heat.shape[0] > heat.shape[1]  # The scale is below.
    assert np.ptp(heat, axis=2).max() > 100 and np.ptp(grey, axis=2).max() == 0


def test_a_bright_crop_and_hot_pixels_are_not_taken_for_structure(tmp_path):
    light = np.tile(np.linspace(20, 1000, 160), (128, 1))
    counts = np.random.default_rng(0).poisson(light).astype(np.uint16)
    counts[20, 130] = counts[70, 150] = 60000
    tifffile.imwrite(tmp_path / "a.tif", counts)
    arguments = "--crop", "120,0,40,128", "--hot-pixels", "--residual", "r.tif", "--json"
    [report] = bksvd("denoise", "a.tif", *arguments, cwd=tmp_path, status=0).reports
    assert report["residual"]["rms"] > 1.2 * report["sigma"] and report["hot_pixels"] == 2
    assert not report["residual"]["structure"]


def test_references_are_matched_by_name_and_put_on_one_scale(tmp_path):
    pixels = load(save(tmp_path / "in/bytes.png", noisy()))
    tifffile.imwrite(tmp_path / "in/words.tif", pixels.astype(np.uint16) * 257)
    tifffile.imwrite(tmp_path / "in/unit.tif", (pixels / 255).astype(np.float32))
    save(tmp_path / "in/wrong.png", pixels[1:])
    for name in ("bytes", "unit", "words", "wrong"):
        save(tmp_path / "truth" / f"{name}.png", scene())
    arguments = "in", "-o", "out", "--reference", "truth", "--strength", 0, "--json"
    *good, wrong = bksvd("denoise", *arguments, cwd=tmp_path, status=1).reports
    expected = 20 * np.log10(255 / rms(pixels, np.rint(scene())))
    assert [report["psnr"] for report in good] == pytest.approx([expected] * 3)
    assert "56x48" in wrong["error"] and "56x47" in wrong["error"]


def test_a_crop_does_not_pass_for_the_whole_result(tmp_path):
    save(tmp_path / "a.png", noisy(), exif=ROTATED_EXIF)
    assert "cropped" not in bksvd("denoise", "a.png", cwd=tmp_path, status=0).stderr
    first, second = (
        bksvd("denoise", "a.png", "--crop", crop, cwd=tmp_path, status=0).stderr
        for crop in ("0,0,30,20", "5,5,30,20")
    )
    assert "cropped to 30x20" in first and "replaces the whole result" in first
    assert "warning" not in second


@pytest.mark.parametrize("output", ["clean.tif", "clean.ome.tif"])
def test_a_tiff_and_the_maps_of_a_microscopes_file_keep_its_axes(tmp_path, output):
    (tmp_path / "a.lif").write_bytes(lif((stack() // 100).astype(np.uint8)))
    bksvd("denoise", "a.lif", "-o", output, "--uncertainty", "sd.tif", cwd=tmp_path, status=0)
    for name in (output, "sd.tif"):
        with tifffile.TiffFile(tmp_path / name) as file:
            assert file.series[0].axes == "ZCYX" and "PhysicalSizeX" in file.ome_metadata


def test_a_deep_references_peak_is_stated(folder):
    arguments = "in/stack.tif", "-o", "scored.tif", "--reference", "plain/stack.tif"
    assert "for a peak of 65535" in bksvd("denoise", *arguments, cwd=folder, status=0).stderr


def test_a_noise_model_for_other_channels_is_refused_in_plain_words(folder):
    bksvd("estimate-noise", "in/twin.png", "-o", "one.json", cwd=folder, status=0)
    arguments = "in/stack.tif", "-o", "other.tif", "--noise-model", "one.json"
    [error] = bksvd("denoise", *arguments, cwd=folder, status=1).errors
    assert "needs 2 noise model(s), one for each channel" in error and "holds 1" in error


@pytest.mark.parametrize("crop", [(), ("--crop", "3,5,41,33")])
def test_a_comparison_shows_a_mosaic_in_colour(tmp_path, crop):
    colour = np.array([200, 120, 40])
    cells = np.tile(colour[[[0, 1], [1, 2]]], (24, 28))
    save(tmp_path / "a.png", cells + np.random.default_rng(0).normal(0, 3, cells.shape))
    arguments = "a.png", "--bayer", "RGGB", "--compare", "c.png", *crop
    bksvd("denoise", *arguments, cwd=tmp_path, status=0)
    before = load(tmp_path / "c.png")[50:400, 20:480]
    assert abs(before - colour).max() < 20
