"""TIFF and its dialects, read back by tifffile and Pillow."""

import io
import re
import struct

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from bksvd_cli.errors import FileError
from bksvd_cli.files.formats import PNG, TIFF
from bksvd_cli.files.metadata.directories import DirectoryWriter, Kind, Tag
from bksvd_cli.frames import Box
from tests.files.making import (
    THUMBNAIL,
    camera_exif,
    noise,
    notes,
    one_of_each,
    opened,
    pillow,
    rewrite,
    series_of,
    tiff,
    tiff_file,
)

CROP = Box(2, 3, 5, 7)
STORAGES = [
    {"byteorder": ">"},
    {"compression": "zlib", "predictor": True, "byteorder": ">", "bigtiff": True},
    {"compression": "lzw", "tile": (16, 16), "planarconfig": "separate"},
    {"compression": "packbits"},
]


def nodata(text):
    return [(42113, "s", 0, text, True)]


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4", "f8"])
def test_unchanged_samples_come_back_bit_for_bit(dtype, storage):
    pixels = noise(5, 19, 5, dtype=dtype)
    if pixels.dtype.kind == "f":
        pixels[0, :3, 0] = np.nan, np.inf, -0.0
    data = tiff(pixels, photometric="minisblack", **{"planarconfig": "contig"} | storage)
    back = tiff_file(rewrite(data))
    assert back.asarray().tobytes() == pixels.tobytes()
    assert (back.byteorder, back.is_bigtiff) == (
        storage.get("byteorder", "<"),
        "bigtiff" in storage,
    )


@pytest.mark.parametrize("dtype", ["u2", "i4", "i8", "f2"])
def test_values_out_of_range_do_not_wrap(dtype):
    back = tiff_file(rewrite(tiff(np.ones((1, 2), dtype)), lambda p: p * [[1e30], [-1e30]]))
    limits = np.finfo(dtype) if dtype == "f2" else np.iinfo(dtype)
    assert_allclose(back.asarray()[0], [limits.max, limits.min])


def test_twelve_bits_stay_twelve():
    data = tiff(noise(5, 7, dtype="u2", high=4095), bitspersample=12)
    back = tiff_file(rewrite(data, lambda pixels: pixels + 2000.0))
    assert back.pages[0].bitspersample == 12
    assert_array_equal(back.asarray(), np.minimum(tiff_file(data).asarray() + 2000, 4095))


@pytest.mark.parametrize("mode", ["1", "LA", "CMYK", "LAB"])
def test_other_colour_models_stay(mode):
    data = pillow(noise(9, 13, 3), "TIFF", mode=mode)
    assert opened(rewrite(data)).mode == mode
    assert_array_equal(opened(rewrite(data)), opened(data))


def test_white_is_zero_looks_the_same_in_another_format():
    pixels = noise(5, 7)
    data = tiff(pixels, photometric="miniswhite")
    assert_array_equal(tiff_file(rewrite(data)).asarray(), pixels)
    assert_array_equal(opened(rewrite(data, format=PNG)), 255 - pixels)


def test_camera_tags_stay_and_the_preview_goes():
    data = one_of_each()["tiff"]
    tags = tiff_file(written := rewrite(data)).pages[0].tags
    assert (tags["Make"].value, tags["ExifTag"].value["ISOSpeedRatings"]) == ("Nikon", 6400)
    assert THUMBNAIL in data and THUMBNAIL[-40:] not in written


def test_premultiplied_colour_stays_under_its_alpha_and_is_divided_out_for_png():
    data = tiff(np.array([[[10, 20, 50, 51]]], "u1"), extrasamples=["assocalpha"])
    assert tiff_file(rewrite(data, lambda p: p + 5.0)).asarray().tolist() == [[[15, 25, 51, 51]]]
    assert np.array(opened(rewrite(data, format=PNG))).tolist() == [[[50, 100, 250, 51]]]


@pytest.mark.parametrize("dialect", [{"imagej": True}, {"ome": True}, {}], ids=str)
def test_each_channel_of_a_stack_is_a_series_of_its_own(dialect):
    pixels = noise(2, 4, 3, 6, 8, dtype="u2")
    metadata = {"axes": "TZCYX", "PhysicalSizeX": 0.25}
    data = tiff(pixels, photometric="minisblack", metadata=metadata, **dialect)
    for channel, (colour, frames) in zip(range(3), series_of(data), strict=True):
        assert not colour
        assert_array_equal(frames, pixels[:, :, channel].reshape(8, 6, 8, 1))
    for options in ({}, {"crop": CROP, "depth": "float"}, {"as_map": TIFF, "crop": CROP}):
        back = tiff_file(rewrite(data, **options))
        assert (back.series[0].axes, back.series[0].kind) == (
            "TZCYX",
            tiff_file(data).series[0].kind,
        )
        assert_array_equal(back.asarray(), pixels[(..., *CROP.slices)] if options else pixels)
        assert back.series[0].dataoffset is not None  # ImageJ reads its planes in one run.
        assert "0.25" in back.pages[0].description


@pytest.mark.parametrize("dialect", [{"imagej": True}, {}], ids=str)
def test_a_stack_that_lists_only_its_first_page_is_read_whole(dialect):
    pixels = noise(5, 2, 30, 40, dtype="u2", high=999)
    data = tiff(pixels, truncate=True, metadata={"axes": "ZCYX"}, **dialect)
    assert [len(frames) for _, frames in series_of(data)] == [5, 5]
    with pytest.raises(FileError, match="truncated"):
        rewrite(data[: len(data) // 2])
    assert_array_equal(tiff_file(rewrite(data, lambda p: p + 1.0)).asarray(), pixels + 1)


def test_an_imagej_lookup_table_only_tints_the_values():
    table, pixels = noise(3, 256, dtype="u2"), noise(6, 7)
    back = tiff_file(rewrite(tiff(pixels, imagej=True, colormap=table)))
    assert_array_equal(back.asarray(), pixels)
    assert_array_equal(back.pages[0].colormap, table)


def test_one_file_of_an_ome_set_stands_on_its_own():
    planes = "".join(
        f'<TiffData FirstC="{c}" FirstT="{t}" IFD="{t}"><UUID FileName="{c}.tif">urn:{c}</UUID>'
        f'</TiffData><Plane TheZ="0" TheC="{c}" TheT="{t}" DeltaT="{c}{t}"/>'
        for c in range(2)
        for t in range(2)
    )
    xml = (
        '<?xml version="1.0"?><OME UUID="urn:1"><Image><Pixels DimensionOrder="XYCZT" Type="uint8" '
        'SizeX="7" SizeY="6" SizeZ="1" SizeC="2" SizeT="2"><Channel Name="DAPI"/>'
        f'<Channel Name="GFP"/>{planes}</Pixels></Image></OME>'
    )
    pixels = noise(2, 6, 7)
    back = tiff_file(rewrite(tiff(pixels, description=xml, metadata=None)))
    assert (back.series[0].kind, back.series[0].axes) == ("ome", "TYX")
    assert_array_equal(back.asarray(), pixels)
    found = re.findall(r'(?:Name|DeltaT|UUID)="(.*?)"', back.ome_metadata)
    assert found == ["GFP", "10", "11"]


@pytest.mark.parametrize("subifds", [1, None])
def test_a_pyramid_is_made_anew_from_the_restored_plane(subifds):
    pixels, stream = noise(32, 48, high=200), io.BytesIO()
    with tifffile.TiffWriter(stream) as writer:
        writer.write(pixels, subifds=subifds, metadata=None)
        writer.write(pixels[::2, ::2], subfiletype=1, metadata=None)
    levels = tiff_file(rewrite(stream.getvalue(), lambda p: p + 9.0)).series[0].levels
    assert_allclose(levels[1].asarray(), pixels.reshape(16, 2, 24, 2).mean((1, 3)) + 9, atol=0.5)
    levels = tiff_file(rewrite(stream.getvalue())).series[0].levels
    assert_array_equal(levels[1].asarray(), pixels[::2, ::2])


def test_a_thumbnail_page_is_left_out_and_named():
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream) as writer:
        writer.write(noise(4, 6, 3), subfiletype=1, metadata=None)
        writer.write(noise(32, 48, dtype="u2"), metadata=None)
    assert [page.shape for page in tiff_file(rewrite(stream.getvalue())).pages] == [(32, 48)]
    assert "thumbnail" in notes(stream.getvalue())


@pytest.mark.parametrize(("dtype", "value"), [("u1", 0), ("i2", -9999), ("f4", -9999), ("u1", 255)])
def test_no_restored_value_becomes_the_no_data_value(dtype, value):
    data = tiff(np.array([[value, 7]], dtype), extratags=nodata(str(value)))
    gap, seen = tiff_file(rewrite(data, lambda p: p * 0.0 + value)).asarray()[0]
    assert gap == value
    assert 0 < abs(float(seen) - value) <= 1


def test_a_crop_and_its_map_lie_where_they_lay_on_the_ground():
    place = [(33550, "d", 3, (10, 20, 0), True), (33922, "d", 6, (0, 0, 0, 500, 900, 0), True)]
    data = tiff(noise(8, 9), extratags=place + nodata("0"))
    for options in ({}, {"as_map": TIFF}):
        tags = tiff_file(rewrite(data, crop=CROP, **options)).pages[0].tags
        assert tags[33922].value == (0, 0, 0, 530, 860, 0)
        assert tags[42113].value == ("nan" if options else "0")
    matrix = [(34264, "d", 16, (1, 2, 0, 100, 3, 4, 0, 200, *[0] * 7, 1), True)]
    tags = tiff_file(rewrite(tiff(noise(8, 9), extratags=matrix), crop=CROP)).pages[0].tags
    assert tags[34264].value[3:8:4] == (107, 217)


def micromanager_stack(pixels):
    """Two channels at two times, laid out as the program does."""
    summary = b'{"MicroManagerVersion": "2", "Frames": 2, "Channels": 2}'
    stream = io.BytesIO()
    writer = DirectoryWriter(stream)
    writer.append(struct.pack("<8I", 54773648, 0, 0, 0, 0, 0, 2355492, len(summary)) + summary)
    offsets = []
    for plane in pixels.reshape(4, 6, 8):
        offsets.append(writer.append(bytes(162)))
        start = writer.append(plane.tobytes())
        values = {256: 8, 257: 6, 258: 8, 259: 1, 262: 1, 273: start, 277: 1, 278: 6, 279: 48}
        tags = [Tag.of(code, Kind.LONG, value) for code, value in (values | {296: 3}).items()]
        tags += [Tag.of(code, Kind.RATIONAL, (5, 1)) for code in (282, 283)]
        writer.write([*tags, Tag.ascii(51123, b'{"Exposure": 5}')], offsets[-1])
    writer.chain(offsets)
    rows = np.array([(i % 2, 0, i // 2, 0, at) for i, at in enumerate(offsets)], "<u4")
    index = writer.append(struct.pack("<II", 3453623, 4) + rows.tobytes())
    writer.patch(12, struct.pack("<I", index))
    return stream.getvalue()


def test_a_micromanager_index_points_to_the_restored_pages():
    pixels = noise(2, 2, 6, 8, high=200)
    series = tiff_file(rewrite(micromanager_stack(pixels), lambda p: p + 1.0)).series[0]
    assert (series.kind, series.axes) == ("mmstack", "TCYX")
    assert_array_equal(series.asarray(), pixels + 1)


def test_a_makers_note_keeps_the_offset_that_it_counts_from():
    block = camera_exif()
    written = rewrite(pillow(noise(9, 13, 3), "JPEG", exif=block), format=TIFF)
    assert written.index(b"Maker") == block.removeprefix(b"Exif\0\0").index(b"Maker")


def test_a_caption_and_a_comment_share_the_one_description():
    exif = Image.Exif()
    exif[270] = "Harbour"
    jpeg = pillow(noise(8, 8), "JPEG", exif=exif, comment="Scanned")
    tags = tiff_file(rewrite(jpeg, format=TIFF)).pages.first.tags
    assert [tag.value for tag in tags.getall(270)] == ["Harbour\nScanned"]


def test_jpeg_bands_as_libtiff_writes_them_are_read():
    bands = np.broadcast_to(np.array([40, 120, 200], "u1")[:, None, None], (3, 16, 16))
    strips = (pillow(band, "JPEG").replace(b"JFIF", b"none") for band in bands)
    coding = {"compression": "jpeg", "photometric": "rgb", "planarconfig": "separate"}
    data = tiff(strips, shape=bands.shape, dtype="u1", **coding)
    assert_array_equal(tiff_file(rewrite(data)).asarray(), bands)
