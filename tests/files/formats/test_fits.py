"""FITS, read back by astropy."""

import gzip
import subprocess
import sys

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from numpy.testing import assert_allclose, assert_array_equal

from bksvd_cli.files.formats import FITS, FITS_GZ, PNG, TIFF
from bksvd_cli.files.reader import open_image
from bksvd_cli.frames import Box
from tests.commands import environment
from tests.files.making import (
    facts,
    fits_bytes,
    fits_units,
    noise,
    opened,
    pillow,
    rewrite,
    series_of,
    tiff_file,
)

CROP = Box(2, 4, 6, 8)
SKY = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRPIX1": 3.5, "CRPIX2": 2, "CRVAL2": 40}


def image(pixels, **cards):
    return fits.PrimaryHDU(pixels, fits.Header(cards))


def exposure():
    table = fits.BinTableHDU.from_columns([fits.Column("flux", "E", array=[1, 2])])
    science = fits.ImageHDU(noise(8, 9, dtype="f4"), fits.Header(SKY), "SCI")
    others = [fits.ImageHDU(noise(8, 9, dtype="u2"), name=n) for n in ("ERR", "DQ", "VAR_FLAT")]
    return fits_bytes(image(None, OBJECT="M31"), science, *others, table, checksum=True)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "f4", "f8"])
@pytest.mark.parametrize("unit", [fits.ImageHDU, fits.CompImageHDU])
def test_type_values_and_header_come_back(dtype, unit):
    pixels = noise(2, 6, 7, dtype=dtype)
    options = {"compression_type": "GZIP_1"} if unit is fits.CompImageHDU else {}
    data = fits_bytes(image(None), unit(pixels, fits.Header(SKY), **options))
    before, after = fits_units(data)[1], fits_units(rewrite(data))[1]
    assert type(after) is unit
    assert dict(after.header) == dict(before.header)
    assert_array_equal(after.data, before.data, strict=True)


def test_only_the_science_plane_is_restored_and_no_checksum_is_false():
    data = exposure()
    before, after = fits_units(data), fits_units(rewrite(data, lambda p: p + 1))
    assert_array_equal(after["SCI"].data, before["SCI"].data + 1)
    for old, new in zip(before[2:], after[2:], strict=True):
        assert (new.header, new.data.tobytes()) == (old.header, old.data.tobytes())
    after = fits_units(rewrite(data, lambda p: p + 1))
    assert all(unit.verify_checksum() and unit.verify_datasum() for unit in after)


def test_scaled_values_are_restored_in_physical_units_and_blanks_stay():
    unit = image(np.array([[-5, 10, 20]], "i2"), BLANK=-5, DATAMAX=110.0)
    unit.header.update(BSCALE=0.5, BZERO=100.0)
    data = fits_bytes(unit)
    assert_array_equal(series_of(data)[0][1].ravel(), [np.nan, 105, 110])
    back = fits_units(rewrite(data, lambda p: p - 7.6), do_not_scale_image_data=True)[0]
    assert back.data.tolist() == [[-5, -6, 5]]
    assert (back.header["BSCALE"], back.header["DATAMAX"]) == (0.5, pytest.approx(102.4))


@pytest.mark.parametrize("options", [{}, {"as_map": FITS}, {"depth": "16"}], ids=str)
def test_a_crop_keeps_its_place_on_the_sky(options):
    before, after = fits_units(exposure()), fits_units(rewrite(exposure(), crop=CROP, **options))
    after.verify("exception")
    assert_allclose(
        WCS(after["SCI"].header).pixel_to_world_values(0, 0),
        WCS(before["SCI"].header).pixel_to_world_values(CROP.left, CROP.top),
    )
    if "as_map" not in options:
        assert_array_equal(after["DQ"].data, before["DQ"].data[CROP.slices])


def test_a_bayer_frame_is_a_mosaic():
    pixels = noise(7, 9, dtype="u2", high=999)
    data = fits_bytes(image(pixels, BAYERPAT="RGGB"))
    with open_image(data) as picture:
        assert [series.mosaic for series in picture.series] == ["RGGB"]
    assert_array_equal(fits_units(rewrite(data, lambda p: p + 1.0))[0].data, pixels + 1)
    assert_array_equal(fits_units(rewrite(data, crop=Box(3, 5, 5, 7)))[0].data, pixels[2:6, 4:8])


def test_the_first_row_is_at_the_bottom_unless_the_header_says_otherwise():
    pixels = noise(6, 7)
    assert_array_equal(opened(rewrite(fits_bytes(image(pixels)), format=PNG)), pixels[::-1])
    top_down = fits_bytes(image(pixels, ROWORDER="TOP-DOWN"))
    assert_array_equal(opened(rewrite(top_down, format=PNG)), pixels)


def test_colour_goes_to_gzipped_fits_and_back():
    pixels = noise(6, 7, 3)
    packed = rewrite(pillow(pixels, "PNG"), format=FITS_GZ)
    units = fits_units(gzip.decompress(packed))
    units.verify("exception")
    assert_array_equal(units[0].data, np.moveaxis(pixels[::-1], -1, 0))
    assert_array_equal(opened(rewrite(packed, format=PNG)), pixels)


def test_a_cube_keeps_its_axes_in_tiff():
    pixels = noise(2, 3, 6, 7, dtype="i2")
    back = tiff_file(rewrite(fits_bytes(image(pixels)), format=TIFF))
    assert_array_equal(back.asarray(), pixels[..., ::-1, :])


def test_without_astropy_the_message_has_the_install_command(tmp_path):
    (tmp_path / "a.fits").write_bytes(exposure())
    hidden = "import sys; sys.modules['astropy'] = None; import bksvd_cli.cli.main as m; m.main()"
    command = [sys.executable, "-c", hidden, "denoise", tmp_path / "a.fits"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment())
    assert done.returncode == 1
    assert 'pip install ".[fits]"' in done.stderr


@pytest.mark.filterwarnings("ignore")
def test_a_header_that_bends_the_standard_is_still_restored():
    data = fits_bytes(image(noise(6, 7), OBJECT="M 31 a b", FOCUS=1.5))
    data = data.replace(b"M 31 a b", b"M\t31 \xb0 b").replace(b"1.5", b"1,5").rstrip(b"\0")
    assert fits_units(rewrite(data))[0].header["OBJECT"] == "M 31   b"


def test_quantised_tiles_keep_their_values_and_gaps():
    pixels = noise(20, 30, dtype="f4")
    pixels[3, 4] = np.nan
    data = fits_bytes(image(None), fits.CompImageHDU(pixels, compression_type="RICE_1"))
    assert_array_equal(fits_units(rewrite(data))[1].data, fits_units(data)[1].data, strict=True)


def test_compressed_scaled_integers_keep_their_scale_and_blanks():
    unit = fits.CompImageHDU(np.array([[-5, 10, 20]], "i2"))
    unit.header.update(BSCALE=0.5, BZERO=100.0, BLANK=-5)
    back = fits_units(rewrite(fits_bytes(image(None), unit), lambda pixels: pixels + 1))
    assert_array_equal(back[1].data, [[np.nan, 106, 111]])


def test_a_long_stamp_declares_its_convention_once():
    for source in (exposure(), pillow(noise(6, 7), "PNG")):
        header = fits_units(rewrite(rewrite(source, format=FITS)))[0].header
        assert header["LONGSTRN"] == "OGIP 1.0" and header.count("LONGSTRN") == 1


def test_gzipped_tiles_do_not_depend_on_the_time(monkeypatch):
    data = fits_bytes(fits.PrimaryHDU(), fits.CompImageHDU(noise(6, 7, dtype="f4")))
    first = rewrite(data)
    monkeypatch.setattr("time.time", lambda: 10**9)
    assert rewrite(data) == first


def test_offsets_shift_a_bayer_pattern():
    data = fits_bytes(image(noise(6, 8), BAYERPAT="RGGB", XBAYROFF=1, YBAYROFF=0))
    assert facts(data, "mosaic") == [("GRBG",)]


def test_a_cube_names_its_axes_and_its_channel():
    cube = fits.ImageHDU(noise(2, 3, 4, 6, 7), name="SCI")
    cube.header.update(CTYPE3="VRAD-F2W", CTYPE4="STOKES", CTYPE5="TIME")
    data = fits_bytes(fits.PrimaryHDU(), cube)
    assert facts(data, "axes", "names") == [((("T", 2), ("E", 4)), ("SCI",))] * 3


@pytest.mark.parametrize(
    ("name", "cards", "stored"),
    [
        ("ERR", {}, 4),
        ("VARIANCE", {}, 16),
        ("IVAR", {}, 1 / 16),
        ("WHT", {}, 1 / 16),
        ("UNCERT", {"UTYPE": "VarianceUncertainty"}, 16),
    ],
)
def test_errors_of_any_form_are_given_as_standard_deviations(name, cards, stored):
    errors = fits.ImageHDU(np.full((2, 6, 7), stored, "f4"), fits.Header(cards), name=name)
    errors.data[1, 2, 3] = 0
    partial = fits.ImageHDU(np.ones((2, 6, 7), "f4"), name="VAR_POISSON")
    with open_image(fits_bytes(image(noise(2, 6, 7)), partial, errors)) as picture:
        std = picture.series[0].stated_std(1, Box(2, 2, 3, 5))
    assert_array_equal(std, np.array([[[4], [np.nan], [4]]], "f4"), strict=True)


def test_each_picture_gets_its_own_errors():
    def unit(name, version):
        return fits.ImageHDU(np.full((6, 7), version, "f4"), name=name, ver=version)

    units = unit("SCI", 1), unit("SCI", 2), unit("SCI", 3), unit("ERR", 2), unit("ERR", 1)
    with open_image(fits_bytes(fits.PrimaryHDU(), *units)) as picture:
        stated = [s.stated_std and s.stated_std(0, s.box).mean() for s in picture.series]
    assert stated == [1, 2, None]
