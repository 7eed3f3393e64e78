"""Camera raw in, DNG out, held against what LibRaw makes of both."""

import io
import struct

import numpy as np
import pytest
import rawpy
from numpy.testing import assert_allclose, assert_array_equal

from bksvd_cli.errors import FileError
from bksvd_cli.files.default_format import other_format_for
from bksvd_cli.files.formats import DNG, JPEG, TIFF
from bksvd_cli.files.formats.raw.tags import found_in
from bksvd_cli.files.metadata.directories import DirectoryWriter, Kind, Tag, find, number, with_tags
from bksvd_cli.files.metadata.exif import camera_tags, from_tags
from bksvd_cli.frames import Box
from tests.files.making import (
    THUMBNAIL,
    camera_exif,
    facts,
    noise,
    notes,
    opened,
    rewrite,
    tiff_file,
)

SAMPLES = 300 + noise(64, 300, dtype="u2", high=2000)
X_TRANS = [int(colour) for colour in "110112112110201021112110110112021201"]
CALIBRATION = [
    Tag(50706, Kind.BYTE, bytes([1, 4, 0, 0])),
    Tag.ascii(50708, b"Test camera"),
    Tag.of(50721, 10, [(n, 10) for n in (7, -1, -1, -4, 12, 2, -1, 2, 6)]),
    Tag.of(50728, Kind.RATIONAL, [(1, 2), (1, 1), (2, 3)]),
    Tag.of(50730, 10, (1, 2)),
]
LEVELS = [Tag.of(50714, 4, 256), Tag.of(50717, 4, 4000), Tag.of(50829, 4, [4, 8, 64, 300])]


def raw_file(main=(), sensor=(), pattern=(1, 0, 2, 1), note=lambda writer: b"Maker's note"):
    """As cameras write it: a preview first, and the sensor under that."""
    writer, side = DirectoryWriter(stream := io.BytesIO()), int(len(pattern) ** 0.5)

    def page(data, longs):
        longs |= {273: writer.append(data), 279: len(data), 278: longs[257], 259: 1}
        return [Tag.of(code, Kind.LONG, value) for code, value in longs.items()]

    mosaic = page(SAMPLES.tobytes(), {254: 0, 256: 300, 257: 64, 258: 16, 262: 32803, 277: 1})
    mosaic += [Tag.of(33421, 3, [side, side]), Tag.of(33422, 1, pattern), *sensor]
    camera = (Tag.of(34855, Kind.SHORT, 6400), Tag(37500, Kind.UNDEFINED, note(writer)))
    first = page(THUMBNAIL[:192], {254: 1, 256: 8, 257: 8, 258: [8] * 3, 262: 2, 277: 3})
    first += [Tag.ascii(271, b"NIKON CORPORATION"), Tag.ascii(272, b"NIKON D7000")]
    first += [
        Tag.of(274, 3, 6),
        Tag.of(330, 4, writer.write(mosaic)),
        Tag(34665, 4, b"", 0, camera),
    ]
    writer.chain([writer.write(with_tags(first, *main))])
    return stream.getvalue()


FILES = {"dng": raw_file(CALIBRATION, LEVELS), "nef": raw_file()}


def libraw(data):
    return rawpy.imread(io.BytesIO(data))


def developed(data, as_shot=True, white=None):
    options = {"no_auto_bright": True, "adjust_maximum_thr": 0, "gamma": (2.4, 12.92)}
    options["user_sat"] = white
    return libraw(data).postprocess(use_camera_wb=as_shot, output_bps=16, **options)


@pytest.mark.parametrize("kind", FILES)
def test_a_dng_has_the_same_samples_colours_and_exif(kind):
    written = rewrite(FILES[kind])
    assert facts(written, "mosaic", "limits") == facts(FILES[kind], "mosaic", "limits")
    assert_array_equal(libraw(written).raw_image, SAMPLES)
    white = libraw(FILES[kind]).camera_white_level_per_channel[0] if kind == "nef" else None
    assert_allclose(developed(written), developed(FILES[kind], kind == "dng", white), atol=40)
    (page,) = tiff_file(written).pages
    assert page.is_dng and page.tags["ExifTag"].value["ISOSpeedRatings"] == 6400
    assert b"Maker's note" in written and THUMBNAIL[:192] not in written


def test_only_the_active_area_is_restored_and_the_calibration_stays():
    assert facts(FILES["dng"], "shape", "mosaic", "limits") == [((60, 292, 1), "GRBG", (0, 4000))]
    written = rewrite(FILES["dng"], lambda samples: samples + 1.0)
    assert_array_equal(
        libraw(written).raw_image - SAMPLES, np.pad(np.ones((60, 292)), [(4, 0), (8, 0)])
    )
    assert tiff_file(written).pages[0].tags[50730].value == (1, 2)


def test_a_crop_keeps_the_pattern_and_nothing_outside():
    raw = libraw(rewrite(FILES["dng"], crop=Box(3, 5, 40, 50)))
    assert_array_equal(raw.raw_image, SAMPLES[6:44, 12:58])
    assert_array_equal(raw.raw_pattern, libraw(FILES["dng"]).raw_pattern)
    assert raw.black_level_per_channel == [256] * 4


def test_another_format_gets_the_restored_samples_developed():
    darker = rewrite(FILES["dng"], lambda samples: samples - 40.0)
    written = rewrite(FILES["dng"], lambda samples: samples - 40.0, TIFF)
    assert_array_equal(tiff_file(written).asarray(), developed(darker))
    jpeg = opened(rewrite(FILES["dng"], format=JPEG, crop=Box(0, 0, 30, 40)))
    assert jpeg.size == (30, 40) and jpeg.getexif()[272] == "NIKON D7000"


def test_what_cannot_be_done_is_refused_by_name():
    with pytest.raises(FileError, match=r"X-Trans.*Develop it"):
        rewrite(raw_file(CALIBRATION, pattern=X_TRANS))
    with pytest.raises(FileError, match="--depth"):
        notes(FILES["dng"], depth="16")
    with pytest.raises(FileError, match="truncated"):
        rewrite(rewrite(FILES["dng"])[:9000])


def test_a_raw_file_is_named_dng_whatever_its_extension(tmp_path):
    (tmp_path / "a.bin").write_bytes(FILES["nef"])
    assert other_format_for(tmp_path / "a.bin", lossless=False) is DNG


def test_blown_highlights_stay_blown_unless_they_are_removed():
    clipped = raw_file(CALIBRATION, [Tag.of(50717, 4, 2200)])
    blown = SAMPLES >= 2200
    smoothed, repaired = (
        libraw(rewrite(clipped, lambda s, by=by: s - by)) for by in (110.0, 900.0)
    )
    assert_array_equal(smoothed.raw_image, np.where(blown, SAMPLES, SAMPLES - 110))
    assert_array_equal(repaired.raw_image[blown], SAMPLES[blown] - 900)


def canon_file(black, white):
    """Its maker's note has only the block of colour data, with the levels."""
    words = np.zeros(1273, "<u2")
    words[0], words[0x3F:0x43], words[0x1DF:0x1E5] = 10, (2048, 1024, 1024, 1536), black
    words[0x1E3:0x1E5] = white

    def note(writer):
        return struct.pack("<HHHIII", 1, 0x4001, 3, len(words), writer.append(words.tobytes()), 0)

    return raw_file([Tag.ascii(271, b"Canon"), Tag.ascii(272, b"Canon EOS 600D")], note=note)


def test_white_is_where_the_camera_says_and_highlights_get_no_tint():
    source = canon_file(black=256, white=11000)
    assert libraw(source).white_level > 13000
    assert facts(source, "limits") == [((0, 11000),)]
    assert libraw(rewrite(source)).white_level == 11000
    blown = rewrite(source, lambda samples: np.full(samples.shape, 11000.0), TIFF)
    assert tiff_file(blown).asarray().min() > 65400
    assert_allclose(
        tiff_file(rewrite(source, format=TIFF)).asarray(), developed(rewrite(source)), atol=40
    )


def test_exif_is_found_in_the_boxes_of_a_cr3_and_the_preview_of_a_raf():
    main, camera = from_tags([Tag.ascii(271, b"Nikon")]), from_tags([Tag.of(34855, 3, 6400)])
    cr3 = b"\0\0\0\x18ftypcrx ....CMT1" + main + b"....CMT2" + camera
    for data in (cr3, b"FUJIFILMCCD-RAW \xff\xd8\xff\xe1.." + camera_exif()):
        tags = found_in(data).main
        assert (find(tags, 271).text, number(camera_tags(tags), 34855, 0)) == (b"Nikon", 6400)
