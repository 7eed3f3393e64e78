"""GIF. Frames are restored as they are shown, in colour, and quantised again."""

import io
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image
from PIL.GifImagePlugin import getdata

from bksvd_cli.files.formats.animations import (
    Animation,
    durations_of,
    frames_in_time,
    shows_through,
)
from bksvd_cli.files.formats.gif_frames import (
    CLEAR,
    HAS_PALETTE,
    IMAGE,
    LEAVE,
    PICTURE,
    SCREEN,
    TRAILER,
    GifFrame,
)
from bksvd_cli.files.limits import PixelBudget
from bksvd_cli.files.metadata import Metadata, as_text, first_stamp, is_stamp
from bksvd_cli.files.metadata.previews import clean_xmp
from bksvd_cli.files.planes import BYTE, Contents, Layout, Output, Raster, damaged
from bksvd_cli.frames import Box, Flags, Samples

EXTENSION = b"!"
CONTROL, COMMENT, APPLICATION = b"!\xf9", b"!\xfe", b"!\xff"
LOOP, ICC = b"NETSCAPE2.0", b"ICCRGBG1012"
FULL_PALETTE = 0xF7
COLOURS = 256
LONGEST_PIECE = 255
MILLISECONDS_PER_TICK = 10


class Block(NamedTuple):
    """An extension or a picture's header, its content, and the bytes that it came in."""

    kind: bytes
    content: bytes
    stored: bytes


class GifStructure(NamedTuple):
    extensions: list[bytes]
    aspect: int = 0
    background: bytes = bytes(3)


def _palette_bytes(flags: int) -> int:
    return 3 * 2 ** ((flags & 7) + 1) if flags & HAS_PALETTE else 0


def _blocks(data: bytes) -> Iterator[Block]:
    stream = io.BytesIO(data)

    def take(count: int) -> bytes:
        if len(taken := stream.read(count)) < count:
            raise EOFError
        return taken

    def pieces() -> bytes:
        return b"".join(iter(lambda: take(take(1)[0]), b""))

    take(_palette_bytes(SCREEN.unpack(take(SCREEN.size))[3]))
    while (kind := stream.read(1)) not in (TRAILER, b""):  # Many files lack the trailer.
        start = stream.tell() - 1
        if kind == EXTENSION:
            yield Block(kind + take(1), pieces(), data[start : stream.tell()])
        elif kind == PICTURE:
            header = take(IMAGE.size)
            take(_palette_bytes(header[-1]) + 1)
            pieces()
            yield Block(kind, header, data[start : stream.tell()])


def read_stamp(stream: BinaryIO) -> str | None:
    return first_stamp(block.content for block in _blocks(stream.read()) if block.kind == COMMENT)


def read(stream: BinaryIO, budget: PixelBudget) -> Contents:
    data = stream.read()
    blocks = list(_blocks(data))
    _, width, height, flags, index, aspect = SCREEN.unpack_from(data)
    palette = data[SCREEN.size :][: _palette_bytes(flags)]
    background = palette[3 * index :][:3].ljust(3, b"\0")
    frames: list[GifFrame] = []
    control = b""
    for kind, content, stored in blocks:
        if kind == CONTROL:
            control = content
        elif kind == PICTURE:
            frames.append(GifFrame.of(control, content, stored))
            if len(frames) == 1:
                width, height = max(width, frames[0].box.right), max(height, frames[0].box.bottom)
            elif frames[-1].box.right > width or frames[-1].box.bottom > height:
                raise damaged("a frame lies outside the picture")
            control = b""
    budget.spend(Layout.plain(height, width, 3), len(frames), stored_bytes=len(data))
    layers = [frame.layer(palette) for frame in frames]
    transparent = shows_through(layers, Box(0, 0, height, width))
    grey = len(frames) == 1 and not transparent and frames[0].opened(palette).mode == "L"
    layout = Layout.plain(height, width, 1 if grey else 3 + transparent)
    ticks = [frame.ticks for frame in frames]
    durations = [MILLISECONDS_PER_TICK * n if n or len(ticks) > 1 else None for n in ticks]
    planes = frames_in_time(layout, Animation(layers, layout, samples=4).show, durations)

    kept = [
        block
        for block in blocks
        if block.kind in (COMMENT, APPLICATION)
        and not is_stamp(block.content)
        and clean_xmp(block.stored) == block.stored
    ]
    named = {block.content[:11]: block.content[11:] for block in kept if block.kind == APPLICATION}
    repeats = int.from_bytes(named[LOOP][1:3], "little") if LOOP in named else None
    metadata = Metadata(
        icc=named.get(ICC),
        text=as_text(block.content for block in kept if block.kind == COMMENT),
        plays=1 if repeats is None else repeats and repeats + 1,
        from_palette=not grey,
        particular=("application data",) if named.keys() - {LOOP, ICC} else (),
    )
    return Contents(
        planes, metadata, GifStructure([block.stored for block in kept], aspect, background)
    )


def _extension(kind: bytes, *contents: bytes) -> bytes:
    pieces = (
        content[at : at + LONGEST_PIECE]
        for content in contents
        for at in range(0, len(content), LONGEST_PIECE)
    )
    return kind + b"".join(bytes([len(piece)]) + piece for piece in pieces) + b"\0"


def _new_extensions(output: Output) -> Iterator[bytes]:
    plays = output.metadata.plays
    if len(output.layouts) > 1 and plays != 1:
        yield _extension(APPLICATION, LOOP, struct.pack("<BH", 1, min(max(plays - 1, 0), 65535)))
    for comment in output.metadata.comments():
        yield _extension(COMMENT, comment.encode())


def write(stream: BinaryIO, output: Output) -> None:
    layout = output.layouts[0]
    extensions, aspect, background = output.native or GifStructure(list(_new_extensions(output)))
    durations, shown = durations_of(output), None
    for index, plane in enumerate(output.source.planes):
        raster = output.read(index)
        codes, drawn = _codes(raster.pixels), np.ones(layout.shape, np.bool_)
        if raster.alpha is not None:
            drawn = raster.alpha[..., 0] > 0
        elif shown is not None:  # Frames laid over one another can show more than 256 colours.
            changed = codes != shown
            drawn = changed if len(np.unique(codes[changed])) < COLOURS else drawn
        palette, indices = _quantise(raster, codes, drawn)
        colours = _colours(palette).tobytes().ljust(3 * COLOURS, b"\0")
        if index == 0:
            nearest = np.abs(_colours(palette) - np.array(list(background))).sum(axis=1).argmin()
            size = layout.width, layout.height
            stream.write(SCREEN.pack(b"GIF89a", *size, FULL_PALETTE, nearest, aspect))
            stream.writelines([colours, _extension(COMMENT, output.stamp.encode()), *extensions])
        timed = len(durations) > 1 or plane.duration is not None
        ticks = min(round(durations[index] / MILLISECONDS_PER_TICK), 65535) if timed else 0
        flags = (CLEAR if layout.alphas else LEAVE) << 2 | (layout.alphas or not drawn.all())
        clear = indices.flat[drawn.argmin()] if not drawn.all() else min(len(palette), COLOURS - 1)
        if timed or flags & 1:
            stream.write(_extension(CONTROL, struct.pack("<BHB", flags, ticks, clear)))
        local = FULL_PALETTE & 0x87 if index else 0
        stream.write(PICTURE + IMAGE.pack(0, 0, layout.width, layout.height, local))
        coded = b"".join(getdata(Image.fromarray(indices)))
        stream.writelines([colours if index else b"", coded[len(PICTURE) + IMAGE.size :]])
        shown = palette[indices] if shown is None else np.where(drawn, palette[indices], shown)
    stream.write(TRAILER)


def _codes(pixels: Samples) -> Samples:
    """Each colour as one number."""
    weights = np.array([65536, 256, 1], np.uint32)
    return np.broadcast_to(pixels, (*pixels.shape[:2], 3)) @ weights


def _colours(codes: Samples) -> Samples:
    return (codes[..., None] >> np.array([16, 8, 0], np.uint32)).astype(BYTE)


def _quantise(raster: Raster, codes: Samples, drawn: Flags) -> tuple[Samples, Samples]:
    """A palette and indices into it; pixels that are not drawn get its last entry.

    The colours of pixels that restoring left alone come first, so that those stay exact.
    """
    reserved = raster.alpha is not None or not drawn.all()
    if raster.pixels.shape[2] == 1 and not reserved:
        return np.arange(COLOURS, dtype=np.uint32) * 0x010101, raster.pixels[..., 0].copy()
    room = COLOURS - reserved
    wanted, places = np.unique(codes[drawn], return_inverse=True)
    palette, nearest = wanted, np.arange(len(wanted))
    if len(wanted) > room:
        from scipy.spatial import KDTree

        palette = np.unique(codes[drawn if raster.kept is None else drawn & raster.kept])
        palette = palette if len(palette) <= room else palette[:0]
        if len(palette) < room:
            others = _colours(codes[drawn & ~np.isin(codes, palette)])
            cut = Image.fromarray(others[None]).quantize(room - len(palette))
            added = np.array(cut.getpalette(), BYTE).reshape(1, -1, 3)[:, : room - len(palette)]
            palette = np.union1d(palette, _codes(added))
        nearest = KDTree(_colours(palette)).query(_colours(wanted))[1]
    indices = np.full(codes.shape, min(len(palette), COLOURS - 1), BYTE)
    indices[drawn] = nearest[places]
    return (palette if drawn.all() else np.append(palette, codes[~drawn][0])), indices
