"""The part of a sensor that saw light as one plane, and the picture that LibRaw develops."""

import io
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import rawpy

from bksvd_cli.errors import ImageError
from bksvd_cli.files.formats.raw import tags
from bksvd_cli.files.formats.tiff.pages import Code
from bksvd_cli.files.formats.tiff.tags import CAMERA
from bksvd_cli.files.limits import PixelBudget
from bksvd_cli.files.metadata import Metadata, exif
from bksvd_cli.files.metadata.directories import Tag, find, number
from bksvd_cli.files.planes import WORD, Contents, Layout, Plane, Raster, damaged
from bksvd_cli.frames import Box, Samples

ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # EXIF's, by LibRaw's numbers.
SRGB_CURVE = (2.4, 12.92)
DEVELOP_ELSEWHERE = "Develop it to a 16-bit TIFF with darktable or RawTherapee, and restore that"
FLOAT_SAMPLES, LOSSY_JPEG, JPEG_XL = 3, 34892, 52546


@dataclass(frozen=True)
class RawStructure:
    """What a DNG of the sensor needs.

    Attributes:
        samples: all of the sensor's, with its masked borders, as (height, width, channels).
        active: the part that is the plane.
        tags: those of the whole sensor; `levels` take the place of some in a crop.
    """

    samples: Samples
    active: Box
    tags: list[Tag]
    levels: list[Tag]
    order: str


def _refusal(what: str) -> ImageError:
    return ImageError(f"{what} cannot be restored", DEVELOP_ELSEWHERE)


def _opened(data: bytes) -> Any:
    try:
        raw = rawpy.imread(io.BytesIO(data))
        raw.unpack()
    except rawpy.LibRawFileUnsupportedError:
        raise ImageError(
            "LibRaw does not know this camera or its compression", DEVELOP_ELSEWHERE
        ) from None
    except rawpy.LibRawIOError:
        raise EOFError from None
    except rawpy.LibRawDataError:
        raise damaged("its samples cannot be decoded") from None
    return raw


def _check_header(sensor: list[Tag], size: int, budget: PixelBudget) -> None:
    height, width = (int(number(sensor, code, 0)) for code in (Code.HEIGHT, Code.WIDTH))
    budget.alone().spend(Layout.plain(height, width, 1), stored_bytes=size)
    if number(sensor, Code.SAMPLE_FORMAT, 1) == FLOAT_SAMPLES:
        raise _refusal("a DNG of floats")
    if number(sensor, Code.COMPRESSION, 1) in (LOSSY_JPEG, JPEG_XL):
        raise _refusal("a DNG with lossy or JPEG XL compression")
    for codes in ((Code.STRIP_OFFSETS, Code.STRIP_BYTES), (Code.TILE_OFFSETS, Code.TILE_BYTES)):
        starts, lengths = (tag.numbers if (tag := find(sensor, code)) else [] for code in codes)
        if any(start + length > size for start, length in zip(starts, lengths, strict=False)):
            raise EOFError


def _pattern(raw: Any, data: bytes, *, is_dng: bool) -> str | None:
    """None for a sensor without a filter, or for a DNG that has all colours at each pixel."""
    if raw.raw_type != rawpy.RawType.Flat:
        if is_dng and raw.num_colors in (1, 3):
            return None
        raise _refusal(
            "a Foveon sensor" if data.startswith(b"FOVb") else "a small or pixel-shift raw"
        )
    sizes, side = raw.sizes, len(raw.raw_pattern)
    if side == 6:
        raise _refusal("an X-Trans sensor")
    if sizes.pixel_aspect != 1 or raw.raw_image_visible.shape != (sizes.height, sizes.width):
        raise _refusal("a sensor whose pixels are not square or lie diagonally, as on a Super CCD,")
    if raw.num_colors == 1:
        return None
    pattern = "".join(chr(raw.color_desc[index]) for index in raw.raw_colors_visible[:2, :2].flat)
    if side > 2 or sorted(pattern) != sorted("RGGB"):
        raise _refusal(f"a sensor with a {raw.color_desc.decode()} filter that is not Bayer's")
    return pattern


def _camera_white(raw: Any) -> int:
    """LibRaw's own is one for all ISO settings. Where that is too high, highlights turn pink."""
    stated = raw.camera_white_level_per_channel or ()
    # One that is far off was meant for another depth.
    return min([raw.white_level, *(level for level in stated if 2 * level > raw.white_level)])


def read(stream: BinaryIO, budget: PixelBudget) -> Contents:
    data = stream.read()
    found = tags.found_in(data)
    if found.sensor:
        _check_header(found.sensor, len(data), budget)
    with _opened(data) as raw:
        pattern, sizes = _pattern(raw, data, is_dng=found.is_dng), raw.sizes
        channels = 1 if pattern else raw.num_colors
        white = raw.white_level if found.is_dng else _camera_white(raw)
        layout = Layout.plain(sizes.height, sizes.width, channels, WORD, top=white)
        budget.spend(layout)
        samples = np.atleast_3d(raw.raw_image)[..., :channels].copy()
        top, left = sizes.top_margin, sizes.left_margin
        active = Box(top, left, top + sizes.height, left + sizes.width)
        levels = tags.levels(raw, pattern, white)
        own = tags.of_dng(found) if found.is_dng else tags.of_camera(raw, found, levels, active)
        orientation = ORIENTATIONS[sizes.flip & 7]
    own = tags.oriented(own, orientation)
    xmp, codes = find(own, Code.XMP), (*CAMERA, exif.ORIENTATION, tags.DATE)
    metadata = Metadata(
        exif=exif.from_tags([tag for tag in own if tag.code in codes]),
        xmp=xmp.value if xmp else None,
        orientation=orientation,
        dropped=found.dropped,
        dropped_by_crop=("lens corrections",) * any(find(own, code) for code in tags.PLACED),
    )
    plane = Plane(layout, lambda: Raster(samples[active.slices]), mosaic=pattern)
    picture = Layout.plain(*layout.shape, 3 if pattern else channels, WORD)
    native = RawStructure(samples, active, own, levels, found.order)
    contents = Contents([plane], metadata, native)
    return replace(contents, development=(picture, partial(_develop, data, picture, white)))


def _develop(data: bytes, layout: Layout, white: int, box: Box, restored: Raster) -> Raster:
    """As sRGB, with the camera's white balance and no brightening that would clip highlights."""
    with _opened(data) as raw:
        visible = np.atleast_3d(raw.raw_image_visible)
        visible[(*box.slices, slice(restored.pixels.shape[2]))] = restored.pixels
        pixels = raw.postprocess(
            use_camera_wb=min(raw.camera_whitebalance[:3]) > 0,  # Else daylight, as in the DNG.
            no_auto_bright=True,
            adjust_maximum_thr=0,
            # LibRaw counts it from black.
            user_sat=white - min(raw.black_level_per_channel) if white < raw.white_level else None,
            gamma=SRGB_CURVE,
            output_bps=16,
            user_flip=0,
        )
    return Raster.split(np.atleast_3d(pixels)[..., : layout.channels], layout)
