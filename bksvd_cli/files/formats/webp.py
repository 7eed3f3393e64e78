"""WebP. The container is assembled here, as libwebp's would merge frames that look alike."""

import io
import struct
from collections.abc import Iterator
from functools import cache
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL.WebPImagePlugin import WebPImageFile

from bksvd_cli.files.formats.animations import durations_of, frames_in_time
from bksvd_cli.files.limits import PixelBudget
from bksvd_cli.files.metadata import Metadata, exif, first_stamp
from bksvd_cli.files.metadata.previews import clean_xmp
from bksvd_cli.files.planes import Contents, Layout, Output, Raster

HEADER_BYTES, FRAME_HEADER_BYTES = 12, 16
STAMP, LOSSY, LOSSLESS, ALPHA, FRAME = b"BKSV", b"VP8 ", b"VP8L", b"ALPH", b"ANMF"
HAS_ICC, HAS_ALPHA, HAS_EXIF, HAS_XMP, IS_ANIMATED = 0x20, 0x10, 0x08, 0x04, 0x02
REPLACES_CANVAS = b"\x02"  # A frame's flag: do not blend it with the one before.
LOSSY_OPTIONS: dict[str, Any] = {"quality": 97, "method": 2}
LOSSLESS_OPTIONS: dict[str, Any] = {"lossless": True, "quality": 25, "method": 1}  # Low effort.


class WebpStructure(NamedTuple):
    lossy: bool
    animation: bytes | None  # Its background colour and count of plays.


def _chunks(data: bytes, start: int = HEADER_BYTES) -> Iterator[tuple[bytes, bytes]]:
    while start + 8 <= len(data):
        kind, length = struct.unpack_from("<4sI", data, start)
        if start + 8 + length > len(data):
            raise EOFError
        yield kind, data[start + 8 : start + 8 + length]
        start += 8 + length + length % 2


def _chunk(kind: bytes, data: bytes | None) -> bytes:
    return struct.pack("<4sI", kind, len(data)) + data + bytes(len(data) % 2) if data else b""


def _triple(number: float) -> bytes:
    return min(round(number), 2**24 - 1).to_bytes(3, "little")


def read_stamp(stream: BinaryIO) -> str | None:
    return first_stamp(data for kind, data in _chunks(stream.read()) if kind == STAMP)


def read(stream: BinaryIO, budget: PixelBudget) -> Contents:
    data = stream.read()
    size = 8 + int.from_bytes(data[4:8], "little")
    if size > len(data):
        raise EOFError
    chunks = list(_chunks(data[:size]))
    by_kind = dict(reversed(chunks))
    frames = [content for kind, content in chunks if kind == FRAME]
    kinds = {
        *by_kind,
        *(kind for frame in frames for kind, _ in _chunks(frame, FRAME_HEADER_BYTES)),
    }
    layout = _layout(by_kind)
    budget.spend(layout, len(frames) or 1, stored_bytes=size)
    durations: list[float | None] = [int.from_bytes(frame[12:15], "little") for frame in frames]
    exif_block = exif.without_thumbnails(by_kind.get(b"EXIF", b"")) or None
    metadata = Metadata(
        by_kind.get(b"ICCP"),
        exif_block,
        clean_xmp(by_kind.get(b"XMP ", b"")) or None,
        orientation=exif.orientation_in(exif.tags_of(exif_block)),
        plays=int.from_bytes(by_kind.get(b"ANIM", b"")[4:6], "little"),
        dropped=("content credentials",) if b"C2PA" in kinds else (),
    )
    native = WebpStructure(LOSSY in kinds, by_kind.get(b"ANIM") if frames else None)
    opened = cache(lambda: WebPImageFile(io.BytesIO(data)))

    def decode(index: int) -> Raster:
        opened().seek(index)
        shown = opened().convert("RGBA" if layout.alphas else "RGB")
        return Raster.split(np.asarray(shown), layout)

    planes = frames_in_time(layout, decode, durations or [None])
    return Contents(planes, metadata, native, native.lossy)


def _layout(by_kind: dict[bytes, bytes]) -> Layout:
    """From the headers alone: the decoder reserves the whole canvas as soon as it is opened."""
    bits = int.from_bytes(by_kind.get(LOSSLESS, b"")[1:5], "little")
    alpha = bool(bits >> 28 & 1) or ALPHA in by_kind
    if extended := by_kind.get(b"VP8X"):
        width, height = (int.from_bytes(extended[at : at + 3], "little") + 1 for at in (4, 7))
        alpha |= bool(extended[0] & HAS_ALPHA)
    elif LOSSLESS in by_kind:
        width, height = (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    else:
        width, height = (side & 0x3FFF for side in struct.unpack_from("<HH", by_kind[LOSSY], 6))
    return Layout.plain(height, width, 3 + alpha)


def _encode(raster: Raster, lossy: bool) -> bytes:
    """The chunks of one frame."""
    from imageio.v3 import imwrite

    colours = np.broadcast_to(raster.pixels, (*raster.pixels.shape[:2], 3))
    options = LOSSY_OPTIONS if lossy else LOSSLESS_OPTIONS
    samples = Raster(colours, raster.alpha).joined()
    coded = imwrite("<bytes>", samples, plugin="pillow", extension=".webp", exact=True, **options)
    return b"".join(
        _chunk(*chunk) for chunk in _chunks(coded) if chunk[0] in (ALPHA, LOSSY, LOSSLESS)
    )


def write(stream: BinaryIO, output: Output) -> None:
    layout, metadata = output.layouts[0], output.metadata
    lossy, animation = output.native or WebpStructure(output.source.lossy, None)
    if len(output.layouts) > 1 and animation is None:
        animation = struct.pack("<IH", 0, min(metadata.plays, 2**16 - 1))
    features = {
        HAS_ICC: metadata.icc,
        HAS_ALPHA: layout.alphas,
        HAS_EXIF: metadata.exif,
        HAS_XMP: metadata.xmp,
        IS_ANIMATED: animation,
    }
    size = _triple(layout.width - 1) + _triple(layout.height - 1)
    flags = sum(flag for flag, present in features.items() if present)
    stream.write(b"RIFF\0\0\0\0WEBP" + _chunk(b"VP8X", flags.to_bytes(4, "little") + size))
    stream.write(_chunk(b"ICCP", metadata.icc) + _chunk(b"ANIM", animation))
    for index, duration in enumerate(durations_of(output)):
        frame = _encode(output.read(index), lossy)
        head = bytes(6) + size + _triple(duration) + REPLACES_CANVAS
        stream.write(_chunk(FRAME, head + frame) if animation else frame)
    stream.write(_chunk(b"EXIF", metadata.exif) + _chunk(b"XMP ", metadata.xmp))
    stream.write(_chunk(STAMP, output.stamp.encode()))
    length = stream.tell()
    stream.seek(4)
    stream.write((length - 8).to_bytes(4, "little"))
    stream.seek(length)
