"""Frames are composed as the PNG specification says."""

import struct
import zlib

import numpy as np
from numpy.testing import assert_array_equal

from bksvd_cli.files.output_spec import output_spec
from bksvd_cli.files.reader import open_image
from tests.files.making import facts, noise, opened, pillow, rewrite

LEAVE, CLEAR, UNDO = range(3)


def apng(*frames, before=()):
    """Each frame is its pixels, its left edge, its disposal, and whether it is blended."""
    height, width, samples = np.shape(frames[0][0])
    header = struct.pack(">IIBBBBB", width, height, 8, {3: 2, 4: 6}[samples], 0, 0, 0)
    chunks, count = [(b"IHDR", header), *before, (b"acTL", struct.pack(">II", len(frames), 0))], 0
    for pixels, left, disposal, blends in frames:
        pixels = np.array(pixels, "u1")
        place = pixels.shape[1], pixels.shape[0], left, 0
        chunks.append((b"fcTL", struct.pack(">5I2H2B", count, *place, 1, 10, disposal, blends)))
        rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
        chunks.append((b"fdAT", (count + 1).to_bytes(4) + rows) if count else (b"IDAT", rows))
        count += 2 if count else 1
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)
        for kind, data in [*chunks, (b"IEND", b"")]
    )


def shown(data):
    with open_image(data) as picture:
        return [picture.read(index).joined()[0].tolist() for index in range(len(picture.planes))]


def test_half_transparent_frames_are_blended():
    under = [[[200, 0, 0, 255], [200, 0, 0, 102]]]
    data = apng((under, 0, LEAVE, 0), ([[[0, 0, 100, 51]] * 2], 0, LEAVE, 1))
    assert shown(data)[1] == [[160, 0, 20, 255], [123, 0, 38, 133]]


def test_two_frames_in_a_row_are_both_undone():
    grey, red = [9, 9, 9], [[[200, 0, 0]]]
    data = apng(([[grey] * 3], 0, LEAVE, 0), *((red, left, UNDO, 0) for left in range(3)))
    assert shown(data)[3] == [grey, grey, [200, 0, 0]]
    assert facts(data, "axes") == [((("T", 4),),)]


def test_what_a_frame_leaves_bare_is_transparent():
    data = apng(([[[9, 9, 9]] * 2], 0, CLEAR, 0), ([[[7, 7, 7]]], 1, LEAVE, 0))
    assert shown(data)[1] == [[0, 0, 0, 0], [7, 7, 7, 255]]


def test_a_colour_key_that_becomes_alpha_gets_its_significant_bits():
    frame = ([[[1, 2, 3], [9, 9, 9]]], 0, LEAVE, 0)
    key = (b"tRNS", struct.pack(">3H", 1, 2, 3))
    written = rewrite(apng(frame, frame, before=[(b"sBIT", b"\5\6\5"), key]))
    assert b"\0\0\0\4sBIT\5\6\5\x08" in written
    assert_array_equal(opened(written), [[[1, 2, 3, 0], [9, 9, 9, 255]]])


def test_a_palette_that_becomes_rgb_is_mentioned():
    for format in ("PNG", "TIFF", "BMP", "GIF"):
        with open_image(pillow(noise(9, 9, 3), format, mode="P")) as picture:
            assert output_spec(picture).changes == ("palette became RGB",) * (format != "GIF")
