"""PNG and APNG. imagecodecs codes the pixels, as Pillow cuts 16-bit colour to 8 bits."""

import io
import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import BinaryIO, NamedTuple

import imagecodecs
import numpy as np

from bksvd_cli.files.formats.animations import Animation, frames_in_time, shows_through
from bksvd_cli.files.formats.png.chunks import (
    STAMP_KEY,
    Chunk,
    chunks_for,
    describe,
    kept_chunks,
)
from bksvd_cli.files.formats.png.deflating import deflated
from bksvd_cli.files.formats.png.frames import FRAME_CONTROL, layers_of
from bksvd_cli.files.limits import PixelBudget
from bksvd_cli.files.metadata import DEFAULT_DURATION, first_stamp
from bksvd_cli.files.planes import BYTE, WORD, Contents, Layout, Output, Plane, Raster, damaged
from bksvd_cli.frames import Box, Samples

SIGNATURE = b"\x89PNG\r\n\x1a\n"
HEADER = struct.Struct(">IIBBBBB")
PALETTE_TYPE = 3
SAMPLES_BY_TYPE = {0: 1, 4: 2, 2: 3, 6: 4, PALETTE_TYPE: 3}
TYPE_BY_SAMPLES = {1: 0, 2: 4, 3: 2, 4: 6}
LONGEST_DELAY = 2**16 - 1


class PngStructure(NamedTuple):
    """The chunks to keep, from before and from after the pixels."""

    before: Sequence[Chunk]
    after: Sequence[Chunk]
    palette: bytes | None
    animated: bool


def _chunks(stream: BinaryIO, *, with_pixels: bool = False) -> Iterator[Chunk]:
    """Every chunk, by default with the pixel data left empty."""
    size = stream.seek(0, io.SEEK_END)
    position, kind = len(SIGNATURE), b""
    while kind != b"IEND":
        stream.seek(position)
        head = stream.read(8)
        length, kind = int.from_bytes(head[:4]), head[4:]
        position += length + 12
        if position > size:
            raise EOFError
        pixels = kind in (b"IDAT", b"fdAT")
        data = stream.read(length) if with_pixels or not pixels else b""
        if not data or _checksum(kind, data) == stream.read(4):
            yield Chunk(kind, data)
        elif pixels or kind[:1].isupper():
            raise damaged("a checksum does not match")


def _checksum(kind: bytes, data: bytes | memoryview) -> bytes:
    return zlib.crc32(data, zlib.crc32(kind)).to_bytes(4)


def _encoded(kind: bytes, data: bytes | memoryview) -> list[bytes | memoryview]:
    return [len(data).to_bytes(4), kind, data, _checksum(kind, data)]


def read_stamp(stream: BinaryIO) -> str | None:
    texts = (data for kind, data in _chunks(stream) if kind == b"tEXt")
    return first_stamp(text[len(STAMP_KEY) :] for text in texts if text.startswith(STAMP_KEY))


def read(stream: BinaryIO, budget: PixelBudget) -> Contents:
    chunks = list(_chunks(stream))
    kinds, by_kind = [chunk.kind for chunk in chunks], dict(reversed(chunks))
    if kinds[0] != b"IHDR" or b"IDAT" not in kinds:
        raise damaged("it has no header or no pixels")
    width, height, depth, colour_type, *_ = HEADER.unpack(chunks[0].data)
    layout = _layout(height, width, depth, colour_type, by_kind.get(b"tRNS"))
    first_pixels = kinds.index(b"IDAT")
    animated = b"acTL" in kinds[:first_pixels] and b"fcTL" in kinds
    # Pixels that no frame control precedes are a still, for viewers that do not animate.
    has_still = not animated or b"fcTL" not in kinds[:first_pixels]
    count = has_still + (kinds.count(b"fcTL") if animated else 0)
    budget.spend(layout, count, stored_bytes=stream.seek(0, io.SEEK_END))
    planes = _frames(stream, replace(layout, key=None)) if animated else []
    layout = planes[0].layout if planes else layout

    def still() -> Raster:
        stream.seek(0)
        samples = _decode(stream.read(), layout).reshape(height, width, -1)
        if samples.shape[2] < layout.channels + layout.alphas:
            samples = np.pad(samples, [(0, 0), (0, 0), (0, 1)], constant_values=layout.white)
        return Raster.split(samples, layout)

    planes = [Plane(layout, still, channel="still")] * has_still + planes
    palette = by_kind.get(b"PLTE") if colour_type == PALETTE_TYPE else None
    before, after = kept_chunks(chunks[:first_pixels]), kept_chunks(chunks[first_pixels:])
    metadata = replace(describe([*before, *after], kinds), from_palette=palette is not None)
    if animated:
        metadata = replace(metadata, plays=int.from_bytes(by_kind[b"acTL"][4:8]))
    return Contents(planes, metadata, PngStructure(before, after, palette, animated))


def _layout(height: int, width: int, depth: int, colour_type: int, clear: bytes | None) -> Layout:
    if colour_type not in SAMPLES_BY_TYPE or depth not in (1, 2, 4, 8, 16):
        raise damaged("its header names no known type of pixel")
    samples, dtype = SAMPLES_BY_TYPE[colour_type], WORD if depth == 16 else BYTE
    if colour_type == PALETTE_TYPE:
        return Layout.plain(height, width, samples + bool(clear))
    top = 2**depth - 1 if depth < 8 else None
    if clear is None or samples % 2 == 0 or len(clear) != 2 * samples:
        return Layout.plain(height, width, samples, dtype, top=top)
    key = tuple(value % 2**depth for value in struct.unpack(f">{samples}H", clear))
    return Layout.plain(height, width, samples + 1, dtype, top=top, key=key)


def _decode(data: bytes, layout: Layout) -> Samples:
    samples = imagecodecs.png_decode(data)
    return samples // (255 // layout.top) if layout.top else samples  # It stretches to 8 bits.


def _frames(stream: BinaryIO, layout: Layout) -> list[Plane]:
    chunks = list(_chunks(stream, with_pixels=True))
    colours = [chunk for chunk in chunks if chunk.kind in (b"PLTE", b"tRNS")]

    def decode(box: Box, rows: bytes) -> Samples:
        header = struct.pack(">II", *box.shape[::-1]) + chunks[0].data[8:]
        own = [(b"IHDR", header), *colours, (b"IDAT", rows), (b"IEND", b"")]
        return _decode(SIGNATURE + b"".join(b"".join(_encoded(*chunk)) for chunk in own), layout)

    layers, durations = layers_of(chunks, layout, decode)
    shown = replace(layout, alphas=1) if shows_through(layers, layout.box) else layout
    return frames_in_time(shown, Animation(layers, shown, shown.channels + 1).show, durations)


def write(stream: BinaryIO, output: Output) -> None:
    def put(kind: bytes, data: bytes | memoryview) -> None:
        stream.writelines(_encoded(kind, data))

    layout, native = output.layouts[0], output.native
    samples = layout.channels + (0 if layout.key else layout.alphas)
    depth = layout.bits if samples == 1 else 8 * layout.dtype.itemsize
    stream.write(SIGNATURE)
    put(b"IHDR", HEADER.pack(layout.width, layout.height, depth, TYPE_BY_SAMPLES[samples], 0, 0, 0))
    before, after = chunks_for(output, *native[:3]) if native else chunks_for(output)
    for chunk in before:
        put(*chunk)
    if layout.key:
        put(b"tRNS", struct.pack(f">{samples}H", *layout.key))
    durations = _durations(output)
    if frames := sum(duration is not None for duration in durations):
        put(b"acTL", struct.pack(">II", frames, output.metadata.plays))
    sequence = iter(range(2**31))
    for index, duration in enumerate(durations):
        if duration is not None:
            size = layout.width, layout.height
            put(b"fcTL", FRAME_CONTROL.pack(next(sequence), *size, 0, 0, *_delay(duration), 0, 0))
        for piece in deflated(partial(output.region, index), layout, depth):
            put(*((b"fdAT", next(sequence).to_bytes(4) + piece) if index else (b"IDAT", piece)))
    for chunk in (*after, Chunk(b"IEND", b"")):
        put(*chunk)


def _durations(output: Output) -> list[float | None]:
    durations = [plane.duration for plane in output.source.planes]
    if output.native:
        return durations
    if len(durations) == 1:
        return [None]
    return [DEFAULT_DURATION if duration is None else duration for duration in durations]


def _delay(milliseconds: float) -> tuple[int, int]:
    seconds = Fraction(min(milliseconds / 1000, LONGEST_DELAY))
    return seconds.limit_denominator(int(LONGEST_DELAY / max(float(seconds), 1))).as_integer_ratio()
