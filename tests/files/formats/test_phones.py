"""HEIC, AVIF, JPEG XL, JPEG 2000, and gain maps."""

import base64
import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageCms, ImageOps

from bksvd_cli.errors import FileError, UsageError
from bksvd_cli.files.default_format import other_format_for
from bksvd_cli.files.formats import AVIF, JP2, JXL, PNG, format_named
from bksvd_cli.files.formats.boxes import box
from bksvd_cli.files.formats.jxl.header import CodestreamHeader
from bksvd_cli.files.reader import open_image
from bksvd_cli.frames import Box
from tests.files.making import (
    THUMBNAIL,
    XMP,
    camera_exif,
    noise,
    notes,
    opened,
    pillow,
    rewrite,
    series_of,
)

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
DECODERS = {
    AVIF: imagecodecs.avif_decode,
    JXL: imagecodecs.jpegxl_decode,
    JP2: imagecodecs.jpeg2k_decode,
}
RAMP = np.broadcast_to(np.arange(64, dtype="u1")[:, None] * np.uint8([2, 3, 4]), (48, 64, 3)).copy()
ADOBE = b'<x:xmpmeta><rdf:RDF><rdf:Description hdrgm:Version="1.0"/></rdf:RDF></x:xmpmeta>'
# Red beside blue, 32x16, from heif-enc. No encoder is among the dependencies.
HEIC = zlib.decompress(
    base64.b64decode(
        "eNpjYGCQSSupLMhIzUxmAILczDRDEDs3MzGNgYHxYW5qSSIDBChmpOQUQdkMBZnJJQxogK8gsyQXzGICYoHMlESI"
        "EgUGASDpk5mTn8wIZLg4MDAzMEK0MLHCWAw7gbpgbBjNAVQJUbcPLqYCxL6ZmXlpYB5IXhTISWUC6QKqyShLNmRA"
        "EgQ7Jr0oM4UBRSVQn2tFJtiMq5kFRQVAenNmQXI+kC4GGuHMyFwA95fcB4Y/f3/8YGDgZ1YAapVwYORh/P8fpICZ"
        "YQLYCcwMcruYHBSBkupOjIxoMgsUGlmnvVo369mBBhAfTLQoAdWyuTAeLD7YCbRBJLO4IBVqmwMUI4spgMIThAsy"
        "KzLB3ubg4ABSUpkFubDoAYYeUyMTAxMTcwuQp5FZlJoGi5eUzNx0cOiCwpAvOaU4GRwDoNB5mguJpa0ajOs5T6Rv"
        "3GapHF7//3y2/H+N9IW/j+Zp13+/6/3+gfn9/6uO/Ate/+XdLZfHd49HlBqbzi1fWCjgGnnnvZlO3aZNfE9z2Ba0"
        "qmX+UmqZPsM4fvmsnXN7fr+S+G7vcNi2W3vGYzPRjwlvw5+vy3yYU7BhU/F0SxnFRbWm3A7uvxjOWrwIOM+Tl8LQ"
        "/SD5wiL/q/4mDNK58meqa0IEfaXm6M5LTZ6z88RDXuGXS9fNl/5Yr6QWoqpkanjiWktvBch3vr4MWuCkwsjID/YS"
        "GyhgQDJ+mdn5eQwA6Ves+w=="
    )
)

# Grey 128 under a profile with a gamma of 3 and a toe, 8x8, from cjxl -d 1.
LOSSY_WITH_PROFILE = base64.b64decode(
    "/wpBQApvDQNSaB6ALB25hseYQzrVZQvJZ9LmR8200Sa22hYb3GQOOcqOJ5MOCoKUcGWrG9uVTWK2Nkpms9nSKAeQ"
    "dbR1RoCvOKZmsLHCGYsABvxfWFrxNYOprhOrLDsreSgUKFqbykrfZqrLb/f9JeNHdSHLOr4Fjr7C5sqmnqLSZQXW"
    "zpYFmsqWlrLm0HuvjLcq6W2MqQIc+s2fP/ktT/QkEL+R/PnTB8qfP35HsLcLDT7Wvg1BcXTYG4GSPHDeAvSWEBSz"
    "QLYMsBiW/dHZX6fOM8GpGVxpFGZujqLKtrzsAImygpQ7yMSEMN1AjebjIgcAEogCAMwAXeUSAAAVKqOMG7yc6/ny"
    "Q4fFtI3rDG21bWFJosg4NkkncEgSSzDGBRiGAQAzhxlGU0kC"
)


def metadata_of(data):
    with open_image(data) as picture:
        return picture.contents.metadata


def is_lossy(data):
    with open_image(data) as picture:
        return picture.lossy


@pytest.mark.parametrize("format", DECODERS, ids=lambda format: format.name)
@pytest.mark.parametrize("samples", [1, 2, 3, 4])
def test_depth_and_alpha_stay_and_lossless_stays_lossless(format, samples):
    pixels = noise(9, 11, samples, dtype="u2", high=1023)
    source = bytes(imagecodecs.avif_encode(pixels, 100, bitspersample=10))
    written = rewrite(rewrite(source, format=format))
    assert_array_equal(DECODERS[format](written).reshape(pixels.shape), pixels)
    with open_image(written) as picture:
        assert (picture.planes[0].layout.top, picture.lossy) == (1023, False)


@pytest.mark.parametrize("format", DECODERS, ids=lambda format: format.name)
def test_profile_exif_and_xmp_stay_and_the_picture_is_upright(format):
    source = pillow(RAMP, "PNG", icc_profile=PROFILE, exif=camera_exif(6))
    written = rewrite(rewrite(source, format=format))
    kept = metadata_of(written)
    assert kept.icc == PROFILE and b"Nikon" in kept.exif and THUMBNAIL not in written
    assert_array_equal(opened(rewrite(written, format=PNG)), np.rot90(RAMP, -1))
    jpeg = pillow(RAMP, "JPEG", xmp=XMP)
    assert metadata_of(rewrite(jpeg, format=format)).xmp == XMP


@pytest.mark.parametrize("format", DECODERS, ids=lambda format: format.name)
def test_a_lossy_picture_stays_lossy_and_close(format):
    jpeg = pillow(RAMP, "JPEG", quality=95)
    written = rewrite(rewrite(jpeg, format=format))
    assert is_lossy(written)
    assert np.abs(series_of(written)[0][1] - 1.0 * series_of(jpeg)[0][1]).mean() < 1.5


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_avif_looks_as_pillow_shows_it(orientation):
    source = pillow(RAMP, "AVIF", exif=camera_exif(orientation), icc_profile=PROFILE, quality=100)
    before, after = (ImageOps.exif_transpose(opened(data)) for data in (source, rewrite(source)))
    assert np.abs(np.array(before, float) - after).max() < 6
    assert (after.info["icc_profile"], after.getexif()[271]) == (PROFILE, "Nikon")


def test_hdr_keeps_its_colour_space_and_its_white():
    pixels = np.full((8, 8, 3), 1023, "u2")
    source = bytes(imagecodecs.avif_encode(pixels, 100, bitspersample=10, primaries=9, transfer=16))
    assert b"nclx\0\x09\0\x10" in rewrite(source)
    assert metadata_of(rewrite(rewrite(source, format=JXL))).colour_code == (9, 16)
    png = rewrite(source, format=PNG)
    assert b"cICP\x09\x10" in png and (imagecodecs.png_decode(png) == 65535).all()


def test_a_deep_jpeg_xl_is_not_labelled_as_linear():
    written = rewrite(imagecodecs.png_encode(noise(8, 9, 3, dtype="u2")), format=JXL)
    assert CodestreamHeader(written.partition(b"jxlc")[2]).code == (1, 13)


@pytest.mark.parametrize("hidden", [False, True], ids=["profile read", "as on Windows"])
def test_a_lossy_jpeg_xl_with_a_profile_is_labelled_as_it_is_decoded(hidden, monkeypatch):
    if hidden:
        monkeypatch.setattr("bksvd_cli.files.formats.jxl.profile_of", lambda data: None)
    png = rewrite(LOSSY_WITH_PROFILE, format=PNG)
    light = ((128 / 255 + 0.055) / 1.055) ** 3
    assert b"cICP\x01\x08" in png and abs(imagecodecs.png_decode(png).mean() - 255 * light) < 3
    assert "steps in the shadows" in notes(LOSSY_WITH_PROFILE)


def test_a_jpeg_2000_is_turned_as_its_exif_says():
    source = pillow(RAMP, "JPEG2000") + box(b"uuid", b"JpgTiffExif->JP2", camera_exif(6))
    assert_array_equal(opened(rewrite(rewrite(source), format=PNG)), np.rot90(RAMP, -1))


def test_animations_are_refused_and_not_cut_to_one_frame():
    frames = noise(2, 16, 16, 3)
    for data in (pillow(list(frames), "AVIF"), bytes(imagecodecs.jpegxl_encode(frames))):
        with pytest.raises(FileError, match="animated"):
            rewrite(data)


def test_heic_is_written_as_avif(tmp_path):
    (tmp_path / "a").write_bytes(HEIC)
    written = opened(rewrite(HEIC))
    assert (written.format, written.size, written.getexif()[271]) == ("AVIF", (32, 16), "Nikon")
    assert (
        np.abs(np.array(written)[8, [4, 28]] - np.array([[200, 40, 40], [40, 40, 200]])).max() < 6
    )
    assert other_format_for(tmp_path / "a", lossless=False) is AVIF
    with pytest.raises(UsageError, match="Choose avif"):
        format_named("heic")


def with_gain_map(gains):
    """An MPO whose second picture says that it is a gain map."""
    picture, stream = Image.fromarray(RAMP), io.BytesIO()
    second = Image.fromarray(gains)
    second.encoderinfo = {
        "xmp": ADOBE.replace(b"/>", b' xmlns:hdrgm="hdr-gain-map"/>'),
        "quality": 100,
    }
    picture.save(stream, "MPO", save_all=True, append_images=[second], xmp=ADOBE)
    return stream.getvalue()


def gains_in(data):
    coded = data[data.rindex(b"\xff\xd8\xff") :]
    assert (
        b'Item:Length="%d"' % len(coded) in data and b'hdrgm:Version="1.0"' in data[: -len(coded)]
    )
    assert (
        b"hdr-gain-map" in coded
        and struct.pack("<I", len(coded)) in data.partition(b"MPF\0")[2][:99]
    )
    return np.array(opened(coded))


def spotted():
    gains = np.full((24, 32), 60, "u1")
    gains[4:8, 4:8] = 250
    return gains


def test_a_gain_map_survives_denoising():
    source = with_gain_map(spotted())
    assert_array_equal(gains_in(rewrite(source)), opened(source[source.rindex(b"\xff\xd8\xff") :]))
    assert notes(source) == "" and "HDR gain map" in notes(source, PNG)


def test_a_file_that_was_cut_in_its_gain_map_is_refused():
    with pytest.raises(FileError, match="truncated"):
        rewrite(with_gain_map(spotted())[:-20])


def test_ultra_hdr_is_as_bright_as_before_for_its_own_decoder():
    light = np.ones((32, 48, 4), "f2")
    light[..., :3] = np.linspace(0, 4, 48)[:, None]
    source = bytes(imagecodecs.ultrahdr_encode(light))
    before, after = map(imagecodecs.ultrahdr_decode, (source, rewrite(source)))
    assert after.max() > 3.5 and np.abs(after - before).max() < 0.1


def test_a_crop_takes_its_part_of_the_gain_map():
    gains = gains_in(rewrite(with_gain_map(spotted()), crop=Box(8, 8, 32, 48)))
    assert gains.shape == (12, 20) and gains[:4, :4].min() > 240 > 70 > gains[5:].max()


def test_what_inpainting_removes_leaves_the_gain_map_too():
    def repair(pixels):
        pixels = pixels.astype("f4")
        pixels[8:16, 8:16] += 20
        return pixels

    source = with_gain_map(spotted())
    assert gains_in(rewrite(source, repair, inpainted=True, denoised=False)).max() < 65
    assert rewrite(source, inpainted=True).count(b"\xff\xd8\xff") == 1
    assert "HDR gain map" in notes(source, inpainted=True)


def test_a_motion_photos_video_is_named():
    assert "motion photo's video" in notes(pillow(RAMP, "JPEG") + b"\0\0\0\x18ftypmp42" + bytes(12))
