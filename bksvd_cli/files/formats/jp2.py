"""JPEG 2000. imagecodecs codes the codestream; given the boxes, it would apply their profile."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO, NamedTuple

import imagecodecs
import numpy as np

from bksvd_cli.errors import ImageError
from bksvd_cli.files.formats.boxes import box, boxes_in, stamp_box
from bksvd_cli.files.limits import PixelBudget
from bksvd_cli.files.metadata import METRES_PER_INCH, exif, resolution_from, trailing_stamp
from bksvd_cli.files.metadata.photographs import described
from bksvd_cli.files.planes import Colours, Contents, Layout, Output, Plane, Raster

BARE, END = b"\xff\x4f\xff\x51", b"\xff\xd9"
START = box(b"jP  ", b"\r\n\x87\n") + box(b"ftyp", b"jp2 \0\0\0\0jp2 ")
SIZE = struct.Struct(">8x4I16xH")  # The far corner, the near one, and the count of components.
CODING_STYLE, TRANSFORM_AT, REVERSIBLE = b"\xff\x52", 13, 1
SIGNED, WAVELETS = 0x80, 7
LISTED, PROFILED = 1, 2  # The ways to state a colour space.
CMYK, SRGB, GREY, SYCC = 12, 16, 17, 18
DECIBELS = 48  # What a lossy file is coded to: an error of about one level in 255.
EXIF, XMP = b"JpgTiffExif->JP2", bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
RESOLUTION = struct.Struct(">4H2b")  # Down and across, as fractions and powers of ten, per metre.

read_stamp = trailing_stamp


class Jp2Structure(NamedTuple):
    """The boxes to keep: those inside the header, and others such as a map's place."""

    header: list[tuple[bytes, bytes]]
    others: list[tuple[bytes, bytes]]


def read(stream: BinaryIO, budget: PixelBudget) -> Contents:
    data = stream.read()
    boxes = [(b"jp2c", data)] if data.startswith(BARE) else list(boxes_in(data))
    codestream = dict(reversed(boxes)).get(b"jp2c", b"")
    if END not in codestream[-16:]:
        raise EOFError
    header = dict(reversed(list(boxes_in(dict(boxes).get(b"jp2h", b"")))))
    colour = header.get(b"colr", bytes(3))
    space = int.from_bytes(colour[3:7]) if colour[0] == LISTED else None
    layout = _layout(codestream, header, space)
    budget.spend(layout, stored_bytes=len(data))
    # Only the boxes say how these become RGB.
    converted = b"pclr" in header or space == SYCC

    def decode() -> Raster:
        samples = imagecodecs.jpeg2k_decode(data if converted else codestream, planar=False)
        return Raster.split(samples.astype(layout.dtype, copy=False), layout)

    named = {content[:16]: content[16:] for kind, content in boxes if kind == b"uuid"}
    others = [
        (kind, content)
        for kind, content in boxes
        if kind in (b"xml ", b"uuid", b"asoc", b"jp2i") and content[:16] not in (EXIF, XMP)
    ]
    placed = ("XML and map boxes",) * bool(others)
    profile = colour[3:] if colour[0] >= PROFILED else None
    block = named.get(EXIF, b"").removeprefix(exif.PREFIX)
    orientation = exif.orientation_in(exif.tags_of(block))  # No box states it.
    metadata = replace(
        described(profile, block, named.get(XMP), orientation=orientation),
        resolution=_resolution(header.get(b"res ", b"")),
        from_palette=b"pclr" in header,
        particular=placed,
        dropped_by_crop=placed,
    )
    kept = [(k, v) for k, v in header.items() if k == b"res " or (k == b"colr" and not converted)]
    lossy = codestream[codestream.index(CODING_STYLE) + TRANSFORM_AT] != REVERSIBLE
    return Contents([Plane(layout, decode)], metadata, Jp2Structure(kept, others), lossy)


def _layout(codestream: bytes, header: dict[bytes, bytes], space: int | None) -> Layout:
    right, bottom, left, top, count = SIZE.unpack_from(codestream)
    components = codestream[SIZE.size :][: 3 * count]
    depths, whole = set(components[::3]), set(components[1::3] + components[2::3]) == {1}
    if palette := header.get(b"pclr"):
        count, depths = palette[2], set(palette[3:][: palette[2]])
    signed, bits = max(depths) & SIGNED, (max(depths) & ~SIGNED) + 1
    if len(depths) > 1 or bits > 16 or not (whole or space == SYCC):
        cause = "a JPEG 2000 with unlike components or more than 16 bits cannot be restored"
        raise ImageError(cause, "Convert it to TIFF first")
    layout = Layout.of_bits(bottom - top, right - left, count, bits)
    if signed:
        layout = replace(layout, dtype=np.dtype(f"i{layout.dtype.itemsize}"), top=None)
    roles = np.frombuffer(header.get(b"cdef", b"")[2:], ">u2")[1::3]
    if space == CMYK and count == 4:
        return replace(layout, channels=4, alphas=0, colours=Colours.CMYK)
    if count > 4 or (layout.alphas and not np.isin(roles[-1:], (1, 2)).any()):
        return replace(layout, channels=count, alphas=0, colours=Colours.BANDS)
    return layout


def _resolution(content: bytes) -> tuple[float, float] | None:
    for _, fields in boxes_in(content):
        down, by, across, per, *powers = RESOLUTION.unpack(fields)
        if by and per:
            dots = across / per * 10.0 ** powers[1], down / by * 10.0 ** powers[0]
            return resolution_from(*dots, METRES_PER_INCH)
    return None


def _header(output: Output) -> Iterator[tuple[bytes, bytes]]:
    layout, metadata = output.layouts[0], output.metadata
    count, depth = layout.channels + layout.alphas, layout.bits - 1
    depth |= SIGNED * (layout.dtype.kind == "i")
    yield b"ihdr", struct.pack(">IIHBBxx", *layout.shape, count, depth, WAVELETS)
    space = {Colours.RGB: SRGB, Colours.CMYK: CMYK}.get(layout.colours, GREY)
    stated = bytes([PROFILED, 0, 0]) + metadata.icc if metadata.icc else None
    yield b"colr", stated or bytes([LISTED, 0, 0]) + space.to_bytes(4)
    if layout.alphas:
        roles = [(index, 0, index + 1) for index in range(layout.channels)] + [(count - 1, 1, 0)]
        yield b"cdef", count.to_bytes(2) + np.array(roles, ">u2").tobytes()
    if metadata.resolution:
        across, down = metadata.dots_per_metre()
        power = max(len(str(max(across, down) // 6554)) - 1, 0)
        fields = round(down / 10**power), 1, round(across / 10**power), 1, power, power
        yield b"res ", box(b"resc", RESOLUTION.pack(*fields))


def write(stream: BinaryIO, output: Output) -> None:
    layout, metadata = output.layouts[0], output.metadata
    kept, others = output.native or Jp2Structure([], [])
    lossy = output.source.lossy and not layout.alphas  # It would not leave alpha as it is.
    codestream = imagecodecs.jpeg2k_encode(
        output.read(0).joined(),
        DECIBELS + 6 * max(layout.bits - 8, 0) if lossy else None,
        codecformat="j2k",
        planar=False,
        bitspersample=layout.bits,
        reversible=not lossy,
    )
    header = dict(_header(output)) | dict(kept)
    stream.write(START + box(b"jp2h", *(box(*entry) for entry in header.items())))
    for name, block in ((EXIF, metadata.exif), (XMP, metadata.xmp)):
        stream.write(box(b"uuid", name, block) if block else b"")
    stream.writelines(box(*entry) for entry in ([] if output.crop else others))
    stream.writelines([box(b"jp2c", bytes(codestream)), stamp_box(output.stamp)])
