"""JPEG XL stills, bare or in their container. They are read upright."""

from dataclasses import replace
from typing import BinaryIO

import imagecodecs
import numpy as np

from bksvd_cli.errors import ImageError
from bksvd_cli.files.formats.boxes import box, boxes_in, stamp_box
from bksvd_cli.files.formats.jxl.header import (
    ALPHA,
    PRIMARIES,
    TRANSFERS,
    UNNAMED,
    CodestreamHeader,
    Colour,
)
from bksvd_cli.files.formats.jxl.profiles import profile_of
from bksvd_cli.files.limits import PixelBudget
from bksvd_cli.files.metadata import SRGB, trailing_stamp
from bksvd_cli.files.metadata.photographs import described
from bksvd_cli.files.orientation import Turn
from bksvd_cli.files.planes import Contents, Layout, Output, Plane, Raster

BARE = b"\xff\x0a"
START = box(b"JXL ", b"\r\n\x87\n") + box(b"ftyp", b"jxl \0\0\0\0jxl ")
DISTANCE, EFFORT = 0.2, 3  # Its error stays below what denoising leaves.
FLOAT_EFFORT = 5  # With less, libjxl fails on most floats that change their sign.
LONGEST_BOX = 2**26
LINEAR_SRGB = (1, 8)
COARSE = (
    "A lossy JPEG XL with an ICC profile is decoded to linear light, where 8 bits leave steps in "
    "the shadows. To avoid them, convert it to a 16-bit PNG first."
)
DROPPED = {b"jhgm": "HDR gain map", b"jumb": "content credentials"}

read_stamp = trailing_stamp


def _parts(data: bytes) -> tuple[bytes, dict[bytes, bytes]]:
    """The codestream, and the other boxes."""
    if data.startswith(BARE):
        return data, {}
    pieces, boxes = [], {}
    for kind, content in boxes_in(data):
        if kind in (b"jxlc", b"jxlp"):
            pieces.append(content[4:] if kind == b"jxlp" else content)
        elif kind == b"brob":
            boxes[content[:4]] = bytes(imagecodecs.brotli_decode(content[4:], out=LONGEST_BOX))
        else:
            boxes[kind] = content
    return b"".join(pieces), boxes


def read(stream: BinaryIO, budget: PixelBudget) -> Contents:
    codestream, boxes = _parts(stream.read())
    header = CodestreamHeader(codestream)
    if header.animated:
        raise ImageError("an animated JPEG XL cannot be restored", "Convert it to APNG first")
    if header.extras not in ([], [ALPHA]) or (header.depth > 16 and not header.floats):
        cause = "a JPEG XL with CMYK, further channels or more than 16 bits cannot be restored"
        raise ImageError(cause, "Convert it to TIFF first")
    shape = Turn.of(header.orientation).shape(header.height, header.width)
    samples = (1 if header.grey else 3) + len(header.extras)
    layout = Layout.of_bits(*shape, samples, header.depth, premultiplied=header.premultiplied)
    if header.floats:
        layout = replace(layout, dtype=np.dtype("f2" if header.depth == 16 else "f4"), top=None)
    budget.spend(layout, stored_bytes=len(codestream))

    def decode() -> Raster:
        decoded = imagecodecs.jpegxl_decode(codestream).astype(layout.dtype, copy=False)
        return Raster.split(decoded, layout)

    # Lossy samples are not converted back to the colours of their profile.
    linear = header.lossy and header.has_profile
    code = LINEAR_SRGB if linear else header.code
    profile = None if code == SRGB else profile_of(codestream)
    dropped = [name for kind, name in DROPPED.items() if kind in boxes]
    dropped += ["ICC profile, which cannot be read here"] * (code == UNNAMED and not profile)
    exif = boxes.get(b"Exif", b"")
    exif = exif[4 + int.from_bytes(exif[:4]) :]
    metadata = described(profile, exif, boxes.get(b"xml "), code, dropped)
    native = None if header.has_profile else header.colour
    # A JPEG that was only packed anew is as lossy as it was.
    lossy, notes = header.lossy or b"jbrd" in boxes, (COARSE,) * (linear and layout.bits <= 8)
    return Contents([Plane(layout, decode)], metadata, native, lossy, notes=notes)


def write(stream: BinaryIO, output: Output) -> None:
    layout, metadata, raster = output.layouts[0], output.metadata, output.read(0)
    code = metadata.colour_code or SRGB
    if not metadata.icc and (code[0] not in PRIMARIES.values() or code[1] not in TRANSFERS):
        raise ImageError("JPEG XL cannot state its colour space", "Write a PNG or an AVIF instead")
    if layout.premultiplied and raster.alpha is not None:
        raise ImageError("premultiplied alpha cannot be written as JPEG XL", "Write a PNG instead")
    # The lossy encoder must know the colour space, and takes only 8-bit sRGB as such.
    lossy = output.source.lossy and layout.bits == 8 and code == SRGB and not metadata.icc
    try:
        coded = imagecodecs.jpegxl_encode(
            raster.joined(),
            effort=EFFORT if layout.limits else FLOAT_EFFORT,
            distance=DISTANCE if lossy else None,
            lossless=not lossy,
            bitspersample=layout.bits,
            planar=False,
            numthreads=1,
        )
    except imagecodecs.JpegxlError:
        raise ImageError("libjxl cannot encode these samples", "Write a TIFF instead") from None
    codestream, boxes = _parts(bytes(coded))
    if not lossy:
        colour = output.native or Colour.of(layout.channels == 1, code, metadata.icc)
        codestream = CodestreamHeader(codestream).relabelled(codestream, colour)
    stream.write(START + (box(b"jxll", boxes[b"jxll"]) if b"jxll" in boxes else b""))
    stream.write(box(b"Exif", bytes(4), metadata.exif) if metadata.exif else b"")
    stream.write(box(b"xml ", metadata.xmp) if metadata.xmp else b"")
    stream.writelines([box(b"jxlc", codestream), stamp_box(output.stamp)])
