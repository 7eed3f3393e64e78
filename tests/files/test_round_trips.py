"""Whatever the size, type and order of regions, what is put in is what is read back."""

import io
from unittest.mock import patch

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from tifffile import TiffWriter

from bksvd_cli.files import reader, spool
from bksvd_cli.files.blocks import cells_of
from bksvd_cli.files.formats import FORMATS, PNG, TIFF
from bksvd_cli.files.output_spec import output_spec
from bksvd_cli.files.reader import open_image
from bksvd_cli.files.writer import ImageWriter
from bksvd_cli.frames import Box
from tests.files.making import STAMP, noise, rewrite, series_of, tiff

QUICK = settings(derandomize=True, database=None, deadline=None, max_examples=100)
EXACT = [
    format
    for format in FORMATS
    if not (format.lossy or format.quantised or format.sensor_data or format.store)
]
TYPES = ("uint8", "uint16", "int16", "int32", "float32", "float64")
SIDES = st.integers(1, 40)
ROOM = st.sampled_from([0, 1000, 2**30])  # On disk, in part, or in memory.


@st.composite
def boxes(draw, height, width):
    top, left = draw(st.integers(0, height - 1)), draw(st.integers(0, width - 1))
    return Box(top, left, draw(st.integers(top + 1, height)), draw(st.integers(left + 1, width)))


@QUICK
@given(st.sampled_from(EXACT), st.data())
def test_samples_survive_every_format_that_declares_room_for_them(format, data):
    dtype = data.draw(st.sampled_from([name for name in TYPES if format.holds(name)]))
    channels = data.draw(st.sampled_from([n for n in (1, 3) if format.holds_channels(n)]))
    shape = data.draw(st.integers(1, 3 if format.pages else 1)), data.draw(SIDES), data.draw(SIDES)
    pixels = data.draw(arrays(dtype, (*shape, channels)))
    stream = io.BytesIO()
    with TiffWriter(stream) as file:
        for page in pixels:
            kind = (page, "rgb") if channels == 3 else (page[..., 0], "minisblack")
            file.write(kind[0], photometric=kind[1], metadata=None)
    source = stream.getvalue()
    there = rewrite(source, lambda values: values, format)
    ((_, back),) = series_of(rewrite(there, lambda values: values, TIFF))
    assert_array_equal(back, pixels, strict=True)


@QUICK
@given(SIDES, SIDES, st.integers(1, 8), st.sampled_from([PNG, TIFF]), ROOM, st.data())
def test_regions_in_any_order_give_the_same_file(height, width, turn, format, room, data):
    tags = [(274, "H", 1, turn, False)]
    source = tiff(noise(2, height, width, 4), photometric="rgb", extratags=tags)
    crop = data.draw(st.none() | boxes(height, width))
    cell = data.draw(st.tuples(st.integers(7, 40), st.integers(7, 40)))
    expected = rewrite(source, lambda pixels: pixels / 2, format, crop=crop)
    with open_image(source) as picture, patch.multiple(spool, HELD_WITHOUT_FOLDER=room, CELL=16):
        spec = output_spec(picture, format, crop=crop)
        parts = [(frame, box) for frame in (0, 1) for box in cells_of(spec.region(0), cell)]
        with ImageWriter(spec) as writer:
            for frame, box in data.draw(st.permutations(parts)):
                writer.put(0, frame, box, picture.series[0].read(frame, box).pixels / 2)
            writer.write(stream := io.BytesIO(), STAMP)
    assert stream.getvalue() == expected


@QUICK
@given(
    st.sampled_from([{"tile": (16, 32)}, {"rowsperstrip": 7}, {}]),
    st.sampled_from([None, "zlib"]),
    st.booleans(),
    st.sampled_from("<>"),
    boxes(45, 70),
)
def test_a_large_tiff_is_read_by_region(blocks, compression, planar, order, box):
    pixels = noise(2, 45, 70, 3, dtype="u2")
    stored, config = (np.moveaxis(pixels, 3, 1), "separate") if planar else (pixels, "contig")
    coding = {"compression": compression, "planarconfig": config, "byteorder": order, **blocks}
    source = tiff(stored, photometric="rgb", **coding)
    with patch.object(reader, "WHOLE_BYTES", 0), open_image(source) as picture:
        picture.read = None  # No plane may be decoded whole.
        assert_array_equal(picture.series[0].read(1, box).pixels, pixels[1][box.slices])


@QUICK
@given(boxes(45, 70))
def test_a_still_that_is_set_aside_is_read_back_without_decoding(tmp_path_factory, box):
    pixels = noise(45, 70, 4, dtype="u2")
    with patch.multiple(reader, HELD_BYTES=0, CELL=16), open_image(tiff(pixels)) as picture:
        picture.set_aside(tmp_path_factory.getbasetemp())
        picture.read = None
        assert_array_equal(picture.read_region(0, box).joined(), pixels[box.slices])
