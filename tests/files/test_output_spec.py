"""Conversions between formats and depths."""

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_allclose

from bksvd_cli.errors import FileError
from bksvd_cli.files.default_format import other_format_for
from bksvd_cli.files.formats import FITS, FORMATS, GIF, JPEG, PNG, TIFF, WEBP
from bksvd_cli.files.output_spec import lossless_format
from bksvd_cli.files.reader import open_image
from bksvd_cli.frames import Box
from tests.files.making import (
    noise,
    notes,
    one_of_each,
    pillow,
    rewrite,
    series_of,
    tiff,
    tiff_file,
)

FILES = one_of_each()


@pytest.mark.parametrize("kind", FILES)
def test_every_conversion_is_refused_up_front_or_can_be_read(kind):
    count = sum(len(frames) for _, frames in series_of(FILES[kind]))
    for format in (format for format in FORMATS if not format.store):
        for options in ({}, {"depth": "8"}, {"depth": "16", "crop": Box(0, 1, 2, 3)}):
            try:
                notes(FILES[kind], format, **options)
            except FileError as error:
                assert "cannot hold" in error.cause
                continue
            written = rewrite(FILES[kind], format=format, **options)
            assert sum(len(frames) for _, frames in series_of(written)) == count
    for format in (TIFF, FITS):
        maps = series_of(rewrite(FILES[kind], lambda p: p * 0.0 + 0.25, as_map=format))
        assert all(np.nanmax(frames) == np.nanmin(frames) == 0.25 for _, frames in maps)


@pytest.mark.parametrize(
    ("kind", "format", "cause"),
    [
        ("png", JPEG, "transparency"),
        ("png", GIF, "partial transparency"),
        ("png16", WEBP, "uint16"),
        ("tiled", PNG, "float32"),
        ("gif", JPEG, "3 pages"),
    ],
)
def test_an_output_that_cannot_hold_the_pixels_is_refused(kind, format, cause):
    with pytest.raises(FileError, match=f"cannot hold .*{cause}"):
        notes(FILES[kind], format)


def test_metadata_that_is_left_behind_is_named():
    assert "ICC profile, EXIF, XMP" in notes(FILES["jpeg"], GIF)
    assert "OME metadata" in notes(FILES["ome"], PNG)
    assert notes(FILES["jpeg"], TIFF) == ""


def test_a_deeper_output_keeps_the_precision_gained():
    data, change = pillow(np.array([[0, 100, 255]], "u1"), "PNG"), lambda pixels: pixels + 0.25
    assert imagecodecs.png_decode(rewrite(data, change, depth="16")).tolist() == [
        [64, 25764, 65535]
    ]
    floats = tiff_file(rewrite(data, change, TIFF, depth="float")).asarray()
    assert floats.tolist() == [[0.25, 100.25, 255.25]]


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([0, 25700, 65535], "u2", [0, 100, 255]),
        ([-0.1, 0.2, 1.1], "f4", [0, 51, 255]),
        ([-3, 100, 260], "f4", [0, 100, 255]),
        ([1e-9, 2e-9, 6e-9], "f8", [0, 51, 255]),
        ([-1000, 0, 4000], "i2", [0, 51, 255]),
    ],
)
def test_depth_8_spans_the_range_of_the_data(values, dtype, expected):
    written = rewrite(tiff(np.array([values], dtype)), format=PNG, depth="8")
    assert_allclose(imagecodecs.png_decode(written)[0], expected)


def test_a_lossy_input_gets_a_lossless_format_that_can_hold_it(tmp_path):
    exact = bytes(imagecodecs.jpeg_encode(noise(8, 8), lossless=True))
    cmyk = pillow(noise(8, 8, 3), "JPEG", mode="CMYK")
    lossy = [(FILES["jpeg"], PNG), (FILES["jpeg12"], PNG), (FILES["mpo"], PNG), (cmyk, TIFF)]
    for data, expected in (*lossy, (FILES["webp"], WEBP), (exact, JPEG)):
        (tmp_path / "in").write_bytes(data)
        with open_image(data) as picture:
            assert lossless_format(picture) is expected
            assert (other_format_for(tmp_path / "in", lossless=True) or picture.format) is expected
