"""JPEG and MPO. Pillow and imagecodecs code the pixels; segments of metadata are copied whole."""

import io
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import BinaryIO, NamedTuple

import numpy as np

from bksvd_cli.files.blocks import cells_of
from bksvd_cli.files.conversion import STRIP_SAMPLES, bands
from bksvd_cli.files.formats.jpeg import gain_maps
from bksvd_cli.files.formats.jpeg.gain_maps import GainMap
from bksvd_cli.files.formats.jpeg.segments import (
    ADOBE,
    APP0,
    APP2,
    COMMENT_MARKER,
    GAIN_MAP_NAME,
    INDEX_NAME,
    XMP_NAME,
    Segment,
    describe,
    kept_segments,
    segments_for,
)
from bksvd_cli.files.limits import PixelBudget
from bksvd_cli.files.metadata import first_stamp
from bksvd_cli.files.metadata.directories import DirectoryReader, Kind, Tag, find
from bksvd_cli.files.metadata.exif import from_tags
from bksvd_cli.files.metadata.photographs import auxiliary_name
from bksvd_cli.files.planes import (
    BYTE,
    WORD,
    Colours,
    Contents,
    Layout,
    Output,
    Plane,
    Raster,
    damaged,
)
from bksvd_cli.frames import Box, Samples
from bksvd_cli.parallel import ordered_map

QUALITY = 97  # Its error, about one level, stays below what denoising leaves.
START, END = b"\xff\xd8", b"\xff\xd9"
START_OF_SCAN, RESTART_INTERVAL, RESTARTS = 0xDA, 0xDD, range(0xD0, 0xD8)
BLOCK, STRIP_BLOCKS = 8, 2**14
FRAME_HEADERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
LOSSLESS_HEADER = 0xC3
FIRST_ARITHMETIC_HEADER = 0xC9
PIXELS_PER_BYTE = 512  # Huffman coding spends at least a bit on each 8x8 block.
MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
COLOURS = {1: Colours.GREY, 3: Colours.RGB, 4: Colours.CMYK}
INDEX_VERSION, INDEX_COUNT, INDEX_ENTRIES = 45056, 45057, 45058
INDEX_ENTRY = "IIIHH"  # Kind, size, offset, and two dependent pictures.
VIEW_KINDS = (0x020001, 0x020002, 0x020003)  # Panorama, stereo, multi-angle.
KIND_BITS, PREVIEWS = 0xFFFFFF, range(0x010000, 0x020000)
VIDEO = re.compile(rb"ftyp(?:mp4[12]|isom|qt  )|MotionPhoto_Data")


class ViewHeader(NamedTuple):
    """What precedes the pixels in one JPEG stream of the file; a stereo camera writes two."""

    layout: Layout
    segments: Sequence[Segment]
    lossless: bool
    kind: int = 0


class JpegStructure(NamedTuple):
    views: Sequence[ViewHeader]
    gain_map: GainMap | None


def _segments(data: bytes) -> Iterator[tuple[Segment, int]]:
    """Each segment before the pixels and, last, the first scan's, with where its data begin."""
    position, marker = len(START), 0
    while marker != START_OF_SCAN:
        found = MARKER.search(data, position)  # Some cameras leave stray bytes between segments.
        if found is None:
            raise EOFError
        marker, position = found[1][0], found.end() + max(int.from_bytes(found[2]) - 2, 0)
        yield Segment(marker, data[found.end() : position]), found.end()


def read_stamp(stream: BinaryIO) -> str | None:
    segments = _segments(stream.read())
    return first_stamp(data for (marker, data), _ in segments if marker == COMMENT_MARKER)


def read(stream: BinaryIO, budget: PixelBudget) -> Contents:
    data = stream.read()
    first = _view(data, budget)
    views, streams, gain_map, dropped = [first], [data], None, []
    for number, (kind, start, size) in enumerate(_index(data)):
        coded = data[start : start + size]
        if number == 0:
            views[0] = first._replace(kind=kind)
        elif not coded.startswith(START):  # An editor kept the index and dropped the picture.
            continue
        elif (name := _auxiliary(kind, coded, first)) is None:
            streams.append(coded)
            views.append(_view(coded, budget)._replace(kind=kind))
        elif name == gain_maps.NAME and gain_map is None:
            if len(coded) < size and not coded.endswith(END):
                raise EOFError
            gain_map = GainMap(coded, _view(coded, budget.alone()).segments, first.segments)
        else:
            dropped.append(name)
    if VIDEO.search(data):
        dropped.append("motion photo's video")
    planes = [
        Plane(view.layout, partial(_decode, coded, view))
        for view, coded in zip(views, streams, strict=True)
    ]
    metadata = describe(first.segments)
    dropped = list(dict.fromkeys([*metadata.dropped, *dropped]))
    metadata = replace(metadata, dropped=tuple(dropped), copies=(gain_maps.NAME,) * bool(gain_map))
    kept = [view._replace(segments=kept_segments(view.segments)) for view in views]
    return Contents(planes, metadata, JpegStructure(kept, gain_map), lossy=not first.lossless)


def _view(data: bytes, budget: PixelBudget) -> ViewHeader:
    segments, starts = zip(*_segments(data), strict=True)
    header = next((segment for segment in segments if segment.marker in FRAME_HEADERS), None)
    if header is None:
        raise damaged("it has no frame header")
    bits, height, width, channels = struct.unpack_from(">BHHB", header.data)
    if channels not in COLOURS or not 2 <= bits <= 16:
        raise damaged(f"it declares {channels} channels of {bits} bits")
    colours = COLOURS[channels]
    top = None if bits in (8, 16) else 2**bits - 1
    layout = Layout(height, width, channels, WORD if bits > 8 else BYTE, colours, top=top)
    budget.spend(layout, stored_bytes=len(data))
    if header.marker < FIRST_ARITHMETIC_HEADER and height * width > PIXELS_PER_BYTE * len(data):
        raise damaged(f"it declares {width}x{height} pixels but has only {len(data):,} bytes")
    view = ViewHeader(layout, segments, header.marker == LOSSLESS_HEADER)
    if not _pillow_codes(view) and data.find(END, starts[-1]) < 0:  # imagecodecs would pad it.
        raise EOFError
    return view


def _pillow_codes(view: ViewHeader) -> bool:
    return view.layout.bits == 8 and not view.lossless


def _index(data: bytes) -> list[tuple[int, int, int]]:
    """The kind, start and size of each picture that an MPO lists."""
    for (marker, content), start in _segments(data):
        if marker == APP2 and content.startswith(INDEX_NAME):
            try:
                reader = DirectoryReader(io.BytesIO(content[len(INDEX_NAME) :]))
                entries = find(reader.read(reader.first), INDEX_ENTRIES)
                rows = struct.iter_unpack(
                    reader.order + INDEX_ENTRY, entries.value if entries else b""
                )
                return [(kind, start + len(INDEX_NAME) + at, size) for kind, size, at, *_ in rows]
            except (EOFError, struct.error):
                break
    return []


def _auxiliary(kind: int, data: bytes, first: ViewHeader) -> str | None:
    """What a further picture is; None for one in its own right."""
    if kind & KIND_BITS in VIEW_KINDS:
        return None
    if kind & KIND_BITS in PREVIEWS:
        return "preview"
    view = _view(data, PixelBudget(2**32))
    words = [s.data for s in view.segments if s.data.startswith((XMP_NAME, GAIN_MAP_NAME))]
    if not (words or kind & KIND_BITS) and view.layout == first.layout:
        return None
    return auxiliary_name(b"".join(words).decode("latin-1"))


def _decode(data: bytes, view: ViewHeader) -> Raster:
    if not _pillow_codes(view):
        import imagecodecs

        return Raster.split(imagecodecs.jpeg_decode(data), view.layout)
    from PIL.JpegImagePlugin import JpegImageFile

    # Without its metadata, which Pillow would parse and may stumble over.
    located = list(_segments(data))
    tables = (segment for segment, _ in located[:-1] if _codes_pixels(segment))
    plain = b"".join([START, *map(Segment.encoded, tables), data[located[-1][1] - 4 :]])
    with JpegImageFile(io.BytesIO(plain)) as image:
        image.decodermaxblock = len(plain)  # The arithmetic decoder cannot wait for more data.
        pixels = np.empty((*view.layout.shape, view.layout.channels), BYTE)
        for rows in bands(pixels, STRIP_SAMPLES):  # At once, Pillow would make two more copies.
            strip = image.crop((0, rows.start, image.width, min(rows.stop, image.height)))
            pixels[rows] = np.atleast_3d(np.asarray(strip))
        return Raster(pixels)


def _codes_pixels(segment: Segment) -> bool:
    return segment.marker <= APP0 or segment.marker == ADOBE


def _encode(pixels: Samples, layout: Layout, lossless: bool) -> bytes:
    if layout.bits == 8 and not lossless and layout.colours is Colours.CMYK:  # Pillow inverts it.
        from PIL import Image

        stream = io.BytesIO()
        image = Image.frombuffer("CMYK", layout.shape[::-1], pixels, "raw", "CMYK", 0, 1)
        image.save(stream, "JPEG", quality=QUALITY, subsampling="4:4:4")
        return stream.getvalue()
    import imagecodecs

    optimize = layout.bits != 8 or lossless  # Strips must share the standard's Huffman tables.
    return bytes(
        imagecodecs.jpeg_encode(
            pixels,
            QUALITY,
            subsampling="444",
            lossless=lossless,
            bitspersample=layout.bits,
            optimize=optimize,
        )
    )


def _encode_strips(read: Callable[[Box], Raster], layout: Layout, lossless: bool) -> bytes:
    """On the pool. Behind a restart marker, a strip is coded just as a picture of its own is."""
    across = -(-layout.width // BLOCK)
    down = max(STRIP_BLOCKS // across, 1)
    if layout.bits != 8 or lossless or layout.height <= down * BLOCK:
        return _encode(read(layout.box).joined(), layout, lossless)

    def strip(box: Box) -> tuple[Sequence[Segment], bytes]:
        coded = _encode(read(box).joined(), replace(layout, height=box.shape[0]), lossless=False)
        segments, starts = zip(*_segments(coded), strict=True)
        return segments, coded[starts[-1] + len(segments[-1].data) : -len(END)]

    strips = ordered_map(strip, cells_of(layout.box, (down * BLOCK, layout.width)))
    (*tables, scan), first = next(strips)
    height = layout.height.to_bytes(2)
    head = [
        Segment(marker, data[:1] + height + data[3:] if marker in FRAME_HEADERS else data)
        for marker, data in tables
    ]
    head += [Segment(RESTART_INTERVAL, (down * across).to_bytes(2)), scan]
    rest = (bytes([0xFF, marker]) + body for marker, (_, body) in zip(cycle(RESTARTS), strips))
    return b"".join([START, _joined(head), first, *rest, END])


def write(stream: BinaryIO, output: Output) -> None:
    views: Sequence[ViewHeader | None] = output.native.views if output.native else [None]
    gain_map = output.native.gain_map if output.native and output.metadata.copies else None
    gains = gain_map.for_output(output, QUALITY) if gain_map else b""
    heads, bodies, kinds = [], [], [view.kind if view else 0 for view in views]
    for index, (view, layout) in enumerate(zip(views, output.layouts, strict=True)):
        coded = _encode_strips(partial(output.region, index), layout, bool(view and view.lossless))
        located = list(_segments(coded))
        own = [segment for segment, _ in located if segment.marker >= APP0]
        tables = next(start for segment, start in located if segment.marker < APP0) - 4
        segments = segments_for(output, index, view and view.segments, own)
        if gain_map and index == 0:
            segments = gain_map.announced(segments, len(gains))
        heads.append(START + _joined(segments))
        bodies.append(coded[tables:])
    if gains:
        heads, bodies, kinds = [*heads, b""], [*bodies, gains], [*kinds, 0]
    if len(heads) > 1:
        heads[0] += _index_segment(kinds, heads, bodies)
    for head, body in zip(heads, bodies, strict=True):
        stream.writelines([head, body])


def _joined(segments: Iterable[Segment]) -> bytes:
    return b"".join(segment.encoded() for segment in segments)


def _index_segment(kinds: Sequence[int], heads: Sequence[bytes], bodies: Sequence[bytes]) -> bytes:
    """The list of an MPO's pictures, to follow the first head; offsets count from inside it."""

    def segment(entries: bytes) -> bytes:
        tags = [
            Tag(INDEX_VERSION, Kind.UNDEFINED, b"0100"),
            Tag.of(INDEX_COUNT, Kind.LONG, len(kinds)),
            Tag(INDEX_ENTRIES, Kind.UNDEFINED, entries),
        ]
        return Segment(APP2, INDEX_NAME + from_tags(tags)).encoded()

    entry = struct.Struct("<" + INDEX_ENTRY)
    sizes = [len(head) + len(body) for head, body in zip(heads, bodies, strict=True)]
    sizes[0] += len(segment(bytes(entry.size * len(kinds))))
    origin = len(heads[0]) + 4 + len(INDEX_NAME)
    rows = (
        entry.pack(kind, sizes[index], sum(sizes[:index]) - origin if index else 0, 0, 0)
        for index, kind in enumerate(kinds)
    )
    return segment(b"".join(rows))
