"""PNG, JPEG, WebP, GIF, BMP and PNM come back as they were."""

import gzip
import struct

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ImageOps, ImageSequence, PngImagePlugin

from bksvd_cli.files.formats import (
    BMP,
    GIF,
    JPEG,
    PNG,
    TIFF,
    WEBP,
    jpeg,
    looks_like_image,
    split_name,
)
from bksvd_cli.files.formats.png import deflating
from bksvd_cli.files.reader import open_image, read_stamp
from bksvd_cli.frames import Box
from tests.files.making import (
    ICC,
    STAMP,
    THUMBNAIL,
    XMP,
    camera_exif,
    noise,
    notes,
    one_of_each,
    opened,
    pillow,
    rewrite,
    series_of,
    with_segment,
)

FILES = one_of_each()
RAMP = np.broadcast_to(np.arange(40, dtype="u1")[:, None] * [3, 4, 5], (24, 40, 3)).astype("u1")


def frames_of(data):
    shown = ImageSequence.Iterator(opened(data))
    return [(np.array(frame.convert("RGBA")), frame.info.get("duration")) for frame in shown]


@pytest.mark.parametrize("kind", FILES)
def test_only_outputs_are_stamped_and_a_second_run_gives_the_same_bytes(kind, tmp_path):
    source, output = tmp_path / "source", tmp_path / "output"
    source.write_bytes(FILES[kind])
    output.write_bytes(written := rewrite(FILES[kind]))
    assert looks_like_image(source)
    assert (read_stamp(source), read_stamp(output)) == (None, STAMP)
    assert rewrite(FILES[kind]) == written
    assert rewrite(written).count(b"bksvd 0") == written.count(b"bksvd 0")


@pytest.mark.parametrize(
    "content", [b"BMW parts list", b"P1 is late", gzip.compress(b"text", mtime=0), b""]
)
def test_other_files_do_not_look_like_images(content, tmp_path):
    (tmp_path / "notes").write_bytes(content)
    assert not looks_like_image(tmp_path / "notes")


def test_double_extensions_stay_together():
    assert split_name("m.31.FITS.gz") == ("m.31", ".FITS.gz")
    assert split_name("a.b.tif") == ("a.b", ".tif")


@pytest.mark.parametrize("samples", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("strip_bytes", [1, 100, 2**20])
def test_png_keeps_every_bit(samples, dtype, strip_bytes, monkeypatch):
    monkeypatch.setattr(deflating, "STRIP_BYTES", strip_bytes)
    pixels = noise(9, 14, samples, dtype=dtype)
    back = imagecodecs.png_decode(rewrite(imagecodecs.png_encode(pixels)))
    assert_array_equal(back, pixels.squeeze(), strict=True)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_a_jpeg_in_strips_has_the_pixels_of_one_in_a_piece(mode, monkeypatch):
    source = pillow(noise(171, 29, 3), "JPEG", mode=mode)
    whole = rewrite(source)
    monkeypatch.setattr(jpeg, "STRIP_BLOCKS", 9)
    in_strips = rewrite(source)
    assert in_strips != whole
    assert_array_equal(np.array(opened(in_strips)), np.array(opened(whole)))


def test_a_png_of_a_repeated_pattern_stays_small():
    pixels = np.tile(noise(60, 20, 3), (1, 30, 1))
    assert len(rewrite(imagecodecs.png_encode(pixels))) < pixels.size / 10


@pytest.mark.parametrize(
    ("format", "mode"),
    [("PNG", "1"), ("BMP", "1"), ("BMP", "L"), ("BMP", "RGB"), ("PPM", "1"), ("PPM", "F")],
)
def test_simple_formats_keep_their_type(format, mode):
    data = pillow(noise(9, 13), format, mode=mode)
    assert opened(rewrite(data)).mode == mode
    assert_array_equal(opened(rewrite(data)), opened(data))


def test_pnm_keeps_its_range_comments_and_coding():
    back = rewrite(FILES["plain pgm"], lambda pixels: pixels + 10.0)
    assert back.startswith(b"P2")
    assert back.partition(b"# note")[2].split() == b"3 2 1000 11 12 13 14 15 1000".split()


def test_results_are_rounded_and_clamped_while_alpha_and_hidden_colour_stay():
    pixels = np.array([[[10, 250, 3, 200], [9, 9, 9, 0]]], "u1")
    data = pillow(pixels, "PNG")
    back = rewrite(data, lambda seen: seen + np.array([0.6, 9, -9]))
    assert np.array(opened(back)).tolist() == [[[11, 255, 0, 200], [9, 9, 9, 0]]]
    with open_image(data) as picture:
        assert picture.series[0].read(0).hidden.ravel().tolist() == [False, True]


def test_a_restored_colour_never_becomes_the_transparent_one():
    data = pillow(np.array([[[5, 6, 7], [9, 9, 9]]], "u1"), "PNG", transparency=(5, 6, 7))
    back = opened(rewrite(data, lambda seen: np.broadcast_to([5, 6, 6.9], seen.shape)))
    assert back.mode == "RGB"
    assert np.array(back.convert("RGBA")).tolist() == [[[5, 6, 7, 0], [5, 6, 6, 255]]]


def test_a_palette_becomes_colours_with_its_transparency():
    back = opened(rewrite(FILES["palette"]))
    assert_array_equal(back, opened(FILES["palette"]).convert("RGBA"), strict=True)


def test_png_keeps_gamma_and_text():
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", (45455).to_bytes(4))
    chunks.add_itxt("Title", "港 [harbour]", zip=True)
    back = opened(rewrite(pillow(RAMP, "PNG", pnginfo=chunks)))
    assert (back.info["gamma"], back.info["Title"]) == (0.45455, "港 [harbour]")


@pytest.mark.parametrize("target", [PNG, JPEG, TIFF, WEBP], ids=lambda format: format.name)
@pytest.mark.parametrize("source", ["PNG", "JPEG", "WEBP"])
def test_metadata_travels_without_thumbnails(source, target):
    data = pillow(RAMP, source, exif=camera_exif(), icc_profile=ICC, xmp=XMP, dpi=(300, 150))
    written = rewrite(data, format=target)
    back = opened(written)
    assert back.info["icc_profile"] == ICC
    assert (back.getexif()[271], back.getexif().get_ifd(34665)[34855]) == ("Nikon", 6400)
    assert source == "PNG" or back.info["xmp"] == XMP
    assert THUMBNAIL in data and THUMBNAIL[-40:] not in written
    if source != "WEBP" and target is not WEBP:
        assert_allclose(np.array(back.info["dpi"], float), (300, 150), atol=0.02)


@pytest.mark.parametrize(
    ("marker", "content"),
    [
        (0xE0, b"JFXX\0\x10" + THUMBNAIL),
        (0xE4, b"maker" + THUMBNAIL),
        (0xED, b"Photoshop 3.0\08BIM\x04\x0c\0\0" + len(THUMBNAIL).to_bytes(4) + THUMBNAIL),
        (0xE1, b"http://ns.adobe.com/xap/1.0/\0<a xmpGImg:image='%b'/>" % THUMBNAIL.hex().encode()),
    ],
    ids=["JFIF", "maker", "Photoshop", "XMP"],
)
def test_no_other_preview_survives_in_a_jpeg(marker, content):
    written = rewrite(with_segment(pillow(RAMP, "JPEG"), marker, content))
    assert THUMBNAIL[-40:] not in written and THUMBNAIL[-40:].hex().encode() not in written


def test_no_thumbnail_survives_in_a_hexadecimal_png_profile():
    chunks, block = PngImagePlugin.PngInfo(), camera_exif()
    chunks.add_text("Raw profile type exif", f"\nexif\n{len(block):8}\n{block.hex()}\n", zip=True)
    back = opened(rewrite(pillow(RAMP, "PNG", pnginfo=chunks)))
    assert back.getexif()[271] == "Nikon"
    assert THUMBNAIL[-40:].hex() not in back.info["Raw profile type exif"].replace("\n", "")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_outputs_masks_and_crops_follow_the_upright_view(orientation):
    pixels = noise(9, 14, 3)
    data = pillow(pixels, "PNG", exif=camera_exif(orientation))
    upright, region = np.array(ImageOps.exif_transpose(opened(data))), Box(1, 2, 5, 8)
    with open_image(data) as picture:
        assert_array_equal(picture.to_stored(upright), pixels)
        crop = picture.stored_box(region)
    for format in (PNG, WEBP, BMP):
        back = ImageOps.exif_transpose(opened(rewrite(data, format=format, crop=crop)))
        assert_array_equal(back, upright[region.slices])


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg_keeps_its_colours_at_full_resolution(mode):
    data = pillow(RAMP, "JPEG", mode=mode, comment="mine")
    back = opened(rewrite(data))
    assert (back.mode, back.info["comment"]) == (mode, b"mine")
    assert {layer[1:3] for layer in back.layer} == {(1, 1)}
    assert_allclose(np.array(back, float), opened(data), atol=3)


def test_a_12_bit_jpeg_stays_one():
    before, after = map(imagecodecs.jpeg_decode, (FILES["jpeg12"], rewrite(FILES["jpeg12"])))
    assert_allclose(after.astype(float), before, atol=20)


def test_every_view_of_an_mpo_is_restored():
    back = frames_of(rewrite(FILES["mpo"], lambda pixels: pixels * 0.0 + 77))
    assert [int(pixels[0, 0, 0]) for pixels, _ in back] == [77, 77, 77]


@pytest.mark.parametrize("target", [None, PNG, WEBP, GIF], ids=str)
@pytest.mark.parametrize("source", ["PNG", "WEBP", "GIF"])
def test_animations_keep_frames_and_timing(source, target):
    frames = list(noise(3, 9, 14, 3, high=3) * 80)
    data = pillow(frames, source, duration=[30, 50, 70], loop=0, lossless=True)
    back = frames_of(rewrite(data, format=target))
    assert_array_equal([pixels[..., :3] for pixels, _ in back], frames)
    assert [duration for _, duration in back] == [30, 50, 70]


@pytest.mark.parametrize("kind", ["apng", "animated webp", "gif"])
def test_frames_that_become_alike_are_not_merged(kind):
    assert len(frames_of(rewrite(FILES[kind], lambda pixels: pixels * 0.0))) == 3
    assert [len(pixels) for _, pixels in series_of(FILES[kind])] == [3]


def test_a_repaired_gif_keeps_its_other_pixels_exactly():
    data = pillow(noise(40, 40, 3), "GIF")

    def repair(pixels):
        return np.concatenate([noise(10, 40, 3)[::-1], pixels[10:]]).astype("f4")

    before, after = (np.array(opened(d).convert("RGB"), int) for d in (data, rewrite(data, repair)))
    assert_array_equal(after[10:], before[10:])
    assert np.abs(after - repair(before))[:10].mean() < 15


@pytest.mark.parametrize("format", [WEBP, BMP], ids=["WebP", "BMP"])
def test_alpha_and_profile_survive_losslessly(format):
    pixels = noise(9, 14, 4)
    pixels[0, :, 3] = 0
    written = rewrite(rewrite(pillow(pixels, "PNG", icc_profile=ICC), format=format))
    assert_array_equal(opened(written), pixels)
    assert ICC in written


def test_gif_frames_that_use_the_whole_palette_stay_exact():
    frames = list(noise(2, 60, 60))
    back = frames_of(rewrite(pillow(frames, "GIF")))
    assert_array_equal([pixels[..., 0] for pixels, _ in back], frames)


@pytest.mark.parametrize("disposal", [1, 2, 3])
def test_what_a_gif_frame_leaves_bare_is_transparent(disposal):
    def frame(left, top, width, height, level, disposal):
        coded = pillow(np.full((height, width, 3), level, "u1"), "GIF")
        start = coded.index(b",\0\0\0\0")
        control = struct.pack("<3sBHH", b"!\xf9\x04", disposal << 2, 5, 0)
        place = struct.pack("<c4HB", b",", left, top, width, height, coded[10] & 0x87)
        return control + place + coded[13:start] + coded[start + 10 : -1]

    frames = frame(0, 0, 6, 4, 50, 1), frame(1, 1, 3, 2, 100, disposal), frame(5, 3, 1, 1, 150, 1)
    data = struct.pack("<6s2H3x", b"GIF89a", 6, 4) + b"".join(frames) + b";"
    expected = np.full((3, 4, 6), 50)
    expected[1, 1:3, 1:4], expected[2, 3, 5] = 100, 150
    expected[2, 1:3, 1:4] = {1: 100, 2: 0, 3: 50}[disposal]
    for written in (rewrite(data), rewrite(data, format=WEBP)):
        shown = np.stack([f.convert("LA") for f in ImageSequence.Iterator(opened(written))])
        assert_array_equal(shown[..., 0] * (shown[..., 1] > 0), expected)
        assert_array_equal(shown[..., 1] > 0, expected > 0)
    with open_image(data) as picture:
        for index in (2, 0, 1):
            assert_array_equal(picture.read(index).pixels[..., 0], expected[index])


@pytest.mark.parametrize("masks", [(0x7C00, 0x3E0, 0x1F, 0x8000), (0xF00, 0xF0, 0xF, 0xF000)])
def test_a_16_bit_bmp_keeps_its_alpha(masks):
    red, _, blue, alpha = masks
    info = struct.pack("<IiiHHI20x4I52x", 108, 2, 1, 1, 16, 3, *masks)
    data = struct.pack("<2sI4xI", b"BM", 126, 122) + info + struct.pack("<2H", red | alpha, blue)
    assert_array_equal(opened(rewrite(data)), [[[255, 0, 0, 255], [0, 0, 255, 0]]])


def test_a_hexadecimal_iptc_profile_is_named_and_not_made_a_comment():
    info = PngImagePlugin.PngInfo()
    info.add_text("Raw profile type iptc", "\niptc\n       7\n1c02190002696b\n")
    data = pillow(RAMP, "PNG", pnginfo=info)
    assert "IPTC" in notes(data, JPEG)
    assert b"1c0219" not in rewrite(data, format=JPEG) and b"1c0219" in rewrite(data)
