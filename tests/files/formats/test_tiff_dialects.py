"""What GDAL, ImageJ and microscopes put into a TIFF."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

from bksvd_cli.errors import FileError
from bksvd_cli.files.formats import FITS, OME_TIFF, PNG
from bksvd_cli.files.formats.tiff import writing
from bksvd_cli.files.metadata.directories import DirectoryWriter, Kind, Tag
from bksvd_cli.files.reader import open_image
from bksvd_cli.frames import Box
from tests.files.making import (
    facts,
    fits_units,
    noise,
    notes,
    ome_images,
    opened,
    rewrite,
    series_of,
    tiff,
    tiff_file,
)

LUTS = [noise(3, 256), noise(3, 256)[::-1]]
IMAGEJ = {
    "axes": "TCYX", "Info": "exposure 20 ms", "Labels": ["DAPI", "GFP"] * 3, "LUTs": LUTS,
    "Ranges": (0.0, 99.0, 5.0, 77.0), "ROI": b"Iout" + bytes(60), "unit": "um", "finterval": 2.5,
}  # fmt: skip
HYPERSTACK = tiff(noise(3, 2, 8, 9, dtype="u2"), imagej=True, metadata=IMAGEJ, resolution=(4, 4))


def by_hand(blocks, longs, *tags):
    """One page, whose strips or tiles are stored as they are given."""
    writer = DirectoryWriter(stream := io.BytesIO())
    offsets = [writer.append(block) if block else 0 for block in blocks]
    starts, lengths = (324, 325) if 322 in longs else (273, 279)
    longs = {262: 1, starts: offsets, lengths: list(map(len, blocks)), **longs}
    tags = [*(Tag.of(code, Kind.LONG, value) for code, value in longs.items()), *tags]
    writer.chain([writer.write(tags)])
    return stream.getvalue()


def test_nan_under_lerc_stays_nan():
    pixels = noise(8, 9, dtype="f4")
    pixels[2:4, 3:6] = np.nan
    strip = imagecodecs.lerc_encode(np.nan_to_num(pixels), masks=~np.isnan(pixels))
    data = by_hand([strip], {256: 9, 257: 8, 258: 32, 259: 34887, 339: 3})
    assert_array_equal(tiff_file(rewrite(data)).asarray(), pixels)


def test_three_bands_under_jpeg_are_not_taken_for_ycbcr():
    bands = np.full((16, 16, 3), (107, 53, 147), "u1")
    strip = imagecodecs.jpeg_encode(bands, 100, colorspace="YCbCr", outcolorspace="YCbCr")
    longs = {256: 16, 257: 16, 258: [8] * 3, 259: 7, 277: 3, 338: [0, 0]}
    data = by_hand([bytes(strip).replace(b"JFIF", b"none")], longs)
    assert_array_equal(series_of(data)[0][1][0], bands)


@pytest.mark.parametrize("blocks", [{322: 16, 323: 16}, {278: 16}], ids=["tiles", "strips"])
@pytest.mark.parametrize("second", [b"", bytes(512)], ids=["empty", "half"])
def test_what_a_sparse_geotiff_leaves_out_has_no_data(blocks, second):
    longs = {256: 16, 257: 32, 258: 16, 339: 2, **blocks}
    written = tiff_file(rewrite(by_hand([b"", second], longs, Tag.ascii(42113, b"-9999"))))
    assert_array_equal(written.asarray()[:, 0], np.repeat([-9999, 0 if second else -9999], 16))


def test_a_nearly_empty_file_needs_leave_to_be_huge():
    data = by_hand([b""] * 225, {256: 30_000, 257: 30_000, 258: 8, 322: 2048, 323: 2048})
    with pytest.raises(FileError, match=r"for a file of its size.*--max-pixels"), open_image(data):
        pass
    with open_image(data, max_pixels=2 * 10**9) as picture:
        assert picture.shape == (30_000, 30_000)


def test_imagej_names_its_channels_and_axes():
    assert facts(HYPERSTACK, "names", "axes") == [((n,), (("T", 3),)) for n in ("DAPI", "GFP")]


@pytest.mark.parametrize(
    ("options", "gone", "named"),
    [({"crop": Box(1, 1, 5, 5)}, "ROI", "selection"), ({"depth": "8"}, "Ranges", "display ranges")],
)
def test_imagej_loses_only_what_became_false_and_that_is_named(options, gone, named):
    kept = tiff_file(rewrite(HYPERSTACK, **options)).imagej_metadata
    assert {"Info", "Labels", "LUTs", "Ranges", "ROI"} - kept.keys() == {gone}
    assert (kept["Info"], kept["Labels"]) == (IMAGEJ["Info"], IMAGEJ["Labels"])
    assert_array_equal(kept["LUTs"], LUTS)
    assert named in notes(HYPERSTACK, **options) and not notes(HYPERSTACK)


def test_a_single_lookup_table_survives_a_new_depth():
    colours = noise(3, 256, dtype="u2")
    written = rewrite(tiff(noise(6, 7), imagej=True, colormap=colours), depth="16")
    assert_array_equal(tiff_file(written).pages[0].tags[320].value, colours)


def test_a_long_imagej_stack_is_no_bigtiff(monkeypatch):
    monkeypatch.setattr(writing, "CLASSIC_BYTES", 100)
    written = tiff_file(rewrite(HYPERSTACK, lambda pixels: pixels // 2))
    assert not written.is_bigtiff and len(written.pages) == 1
    assert written.imagej_metadata["Info"] == IMAGEJ["Info"]
    assert_array_equal(written.asarray(), tiff_file(HYPERSTACK).asarray() // 2)


def test_an_lsm_keeps_its_pixel_sizes():
    sizes = 8, 6, 1, 1, 1  # Along X, Y, Z, channels and time.
    record = struct.pack("<Ii5i3i3d", 67127628, 512, *sizes, 1, 0, 0, 2e-7, 3e-7, 1e-6)
    extra = [(34412, "B", 512, record.ljust(512, b"\0"), True)]
    with tifffile.TiffWriter(stream := io.BytesIO()) as file:
        file.write(noise(6, 8), extratags=extra, metadata=None)
        file.write(noise(2, 2, 3), subfiletype=1, photometric="rgb", metadata=None)
    written = rewrite(stream.getvalue())
    (image,) = ome_images(written)
    assert_allclose([image["Pixels"][f"PhysicalSize{axis}"] for axis in "XYZ"], [0.2, 0.3, 1])
    assert_array_equal(tiff_file(written).asarray(), noise(6, 8))


def test_an_stk_keeps_its_pixel_sizes():
    pixels, writer = noise(3, 6, 8), DirectoryWriter(stream := io.BytesIO())
    start, size = writer.append(pixels.tobytes()), writer.append(struct.pack("<II", 1, 4))
    longs = {256: 8, 257: 6, 258: 8, 262: 1, 273: start, 278: 6, 279: 48}
    # MetaMorph counts entries and planes, where TIFF would count numbers.
    settings = writer.append(struct.pack("<4I", 4, size, 5, size))
    planes = writer.append(struct.pack("<6I", 1, 2, 2456000, 0, 2456000, 0) * 3)
    tags = [Tag.of(code, 4, v) for code, v in (longs | {33628: settings, 33629: planes}).items()]
    writer.chain([writer.write(tags)])
    data = stream.getvalue()
    for code, kind, count in ((33628, 4, 2), (33629, 5, 3)):
        data = data.replace(struct.pack("<HHI", code, 4, 1), struct.pack("<HHI", code, kind, count))
    written = rewrite(data)
    (image,) = ome_images(written)
    assert [image["Pixels"][f"PhysicalSize{axis}"] for axis in "XYZ"] == [0.25, 0.25, 0.5]
    assert_array_equal(tiff_file(written).asarray(), pixels)


@pytest.mark.parametrize(("dtype", "values"), [("f4", [0, 0.2, 1]), ("i2", [-1000, 0, 4000])])
def test_white_is_zero_looks_the_same_in_any_type(dtype, values):
    data = tiff(np.array([values], dtype), photometric="miniswhite")
    assert np.array(opened(rewrite(data, format=PNG, depth="8"))).tolist() == [[255, 204, 0]]
    assert np.array(opened(rewrite(data, depth="8"))).tolist() == [[255, 204, 0]]
    assert (np.diff(fits_units(rewrite(data, format=FITS))[0].data.astype(float)) < 0).all()
    assert_array_equal(tiff_file(rewrite(data)).asarray()[0], np.array(values, dtype))


@pytest.mark.parametrize("lost", [1, 200, 600])
def test_an_ome_tiff_that_was_cut_in_its_xml_is_refused(lost):
    data = tiff(noise(3, 8, 8), ome=True, metadata={"axes": "ZYX"}, photometric="minisblack")
    with pytest.raises(FileError, match="truncated"):
        rewrite(data[:-lost])


def test_ome_tiff_from_imagej_has_its_axes_sizes_and_names():
    written = rewrite(HYPERSTACK, format=OME_TIFF)
    pixels, series = ome_images(written)[0]["Pixels"], tiff_file(written).series[0]
    assert (series.kind, series.axes) == ("ome", "TCYX")
    assert (pixels["PhysicalSizeX"], pixels["TimeIncrement"]) == (0.25, 2.5)
    assert [channel["Name"] for channel in pixels["Channel"]] == ["DAPI", "GFP"]
    assert_array_equal(series.asarray(), tiff_file(HYPERSTACK).asarray())


def test_ome_tiff_from_a_plain_one_keeps_its_caption_as_text():
    caption = "Zelle <1> & 5 µm"
    data = tiff(noise(6, 7, 3), description=caption.encode(), metadata=None)
    written = rewrite(data, format=OME_TIFF)
    assert ome_images(written)[0]["Description"] == caption
    assert_array_equal(tiff_file(written).asarray(), noise(6, 7, 3))
