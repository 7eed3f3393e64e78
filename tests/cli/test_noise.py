"""What the commands take, write and say of the noise."""

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image

from tests.commands import bksvd, load, rms, save, scene
from tests.scenes.noisy import COLOUR, GREY, as_bytes, random, white

CLEAN = GREY[:160, :160]
STDS = np.where(random(1).random((40, 40)) < 0.3, 24, 6).repeat(4, 0).repeat(4, 1).astype("f4")


def test_a_map_is_written_and_can_be_given_back(tmp_path):
    stds = np.linspace(5, 20, 160) * np.ones((160, 1))
    tifffile.imwrite(tmp_path / "a.tif", white(CLEAN, stds).astype("f4"))
    for name in ("map.tif", "map.png"):
        bksvd("estimate-noise", "a.tif", "--map", name, cwd=tmp_path, status=0)
    assert rms(np.log(tifffile.imread(tmp_path / "map.tif") / stds)) < 0.12
    assert load(tmp_path / "map.png").ndim == 3
    for name, more in (("blind.tif", ()), ("given.tif", ("--noise-map", "map.tif"))):
        bksvd("denoise", "a.tif", "-o", name, *more, cwd=tmp_path, status=0)
    blind, given = (rms(tifffile.imread(tmp_path / f"{n}.tif"), CLEAN) for n in ("blind", "given"))
    assert given == pytest.approx(blind, rel=0.03)


def test_a_map_of_another_size_is_refused(tmp_path):
    save(tmp_path / "a.png", white(CLEAN, 9))
    tifffile.imwrite(tmp_path / "map.tif", STDS[:50])
    (line,) = bksvd("denoise", "a.png", "--noise-map", "map.tif", cwd=tmp_path, status=1).errors
    assert "map.tif" in line


def test_an_error_plane_is_used_only_where_the_pixels_bear_it_out(tmp_path):
    extras = {
        "none": [],
        "right": [fits.ImageHDU(STDS, name="ERR")],
        "scaled": [fits.ImageHDU(1e5 / STDS**2, name="WHT")],
        "wrong": [fits.ImageHDU(STDS[::-1], name="ERR")],
    }
    (tmp_path / "in").mkdir()
    for name, units in extras.items():
        picture = fits.PrimaryHDU(white(CLEAN, STDS).astype("f4"))
        fits.HDUList([picture, *units]).writeto(tmp_path / f"in/{name}.fits")
    outcome = bksvd("denoise", "in", "-o", "out", cwd=tmp_path, status=0)
    errors = {name: rms(fits.getdata(tmp_path / f"out/{name}.fits"), CLEAN) for name in extras}
    assert errors["wrong"] == errors["none"]
    assert max(errors["right"], errors["scaled"]) < 0.95 * errors["none"]
    assert outcome.stderr.count("error plane") == 2


def test_the_line_says_what_happened(tmp_path):
    save(tmp_path / "in/clean.png", scene(128, 128))
    holed = random().poisson(CLEAN).astype("f4")
    holed[:3, :5] = np.nan
    tifffile.imwrite(tmp_path / "in/holed.tif", holed)
    outcome = bksvd("denoise", "in", "-o", "out", "--json", cwd=tmp_path, status=0)
    assert [(r["noise_kind"], r["unseen_pixels"]) for r in outcome.reports][1] == ("poisson", 15)
    lines = bksvd("denoise", "in", "-o", "again", cwd=tmp_path, status=0).stderr
    assert lines.count("left nearly as it was") == 1
    assert "15 NaN" in lines
    assert "Structure" not in lines
    assert "Structure" in bksvd("denoise", "in/holed.tif", "--sigma", 90, cwd=tmp_path).stderr


@pytest.mark.parametrize(("offset", "kind"), [(100, "f4"), (2**30, "f8")])
def test_few_counts_keep_their_fractions_on_any_offset(tmp_path, offset, kind):
    counts = random().poisson(CLEAN / 100)
    tifffile.imwrite(tmp_path / "a.tif", np.int32(counts + offset))
    bksvd("denoise", "a.tif", "-o", "b.tif", cwd=tmp_path, status=0)
    result = tifffile.imread(tmp_path / "b.tif")
    assert result.dtype == kind
    assert rms(result - offset, CLEAN / 100) < 0.4 * rms(counts, CLEAN / 100)


def test_premultiplied_alpha(tmp_path):
    alpha = np.clip((110 - np.hypot(*np.mgrid[-96:96, -112:112])) / 50, 0, 1)[..., None]
    noisy, solid = white(COLOUR, 12).clip(0, 255), alpha[..., 0] == 1
    pixels = as_bytes(np.dstack([noisy * alpha, 255 * alpha]))
    (tmp_path / "in").mkdir()
    tifffile.imwrite(tmp_path / "in/a.tif", pixels, photometric="rgb", extrasamples=["assocalpha"])
    Image.fromarray(as_bytes(noisy)).save(tmp_path / "in/b.tif")
    bksvd("denoise", "in", "-o", "out", cwd=tmp_path, status=0)
    a, b = (tifffile.imread(tmp_path / f"out/{name}.tif")[solid, :3] for name in "ab")
    assert rms(a, COLOUR[solid]) < 1.1 * rms(b, COLOUR[solid])
