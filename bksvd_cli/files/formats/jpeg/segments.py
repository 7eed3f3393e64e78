"""The segments of a JPEG that describe its picture."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from bksvd_cli.files.metadata import (
    CENTIMETRES_PER_INCH,
    Metadata,
    as_text,
    exif,
    is_stamp,
    resolution_from,
)
from bksvd_cli.files.metadata.previews import blank_jpegs, clean_photoshop, clean_xmp
from bksvd_cli.files.planes import Output

APP0, APP1, APP2, CREDENTIALS, PHOTOSHOP, ADOBE = 0xE0, 0xE1, 0xE2, 0xEB, 0xED, 0xEE
COMMENT_MARKER = 0xFE
LARGEST_SEGMENT = 65533
JFIF_NAME, ICC_NAME, INDEX_NAME = b"JFIF\0", b"ICC_PROFILE\0", b"MPF\0"
XMP_NAME, MORE_XMP_NAME = b"http://ns.adobe.com/xap/1.0/\0", b"http://ns.adobe.com/xmp/extension/\0"
MORE_XMP_HEAD = len(MORE_XMP_NAME) + 40  # A digest, the whole length and this piece's offset.
PHOTOSHOP_NAME = b"Photoshop 3.0\0"
GAIN_MAP_NAME = b"urn:iso:std:iso:ts:21496"
JFIF = struct.Struct(">5sHBHHH")  # Name, version, unit, two densities, the thumbnail's size.
UNITS_PER_INCH = {1: 1.0, 2: CENTIMETRES_PER_INCH}
# Thumbnails, FlashPix previews, and what describes the pictures that follow the first.
OTHER_PICTURES = (b"JFXX\0", b"FPXR\0", INDEX_NAME, GAIN_MAP_NAME)


class Segment(NamedTuple):
    marker: int
    data: bytes

    def encoded(self) -> bytes:
        return struct.pack(">BBH", 0xFF, self.marker, len(self.data) + 2) + self.data

    def named(self, marker: int, name: bytes) -> bool:
        return self.marker == marker and self.data.startswith(name)


def _contents(segments: Iterable[Segment], marker: int, name: bytes) -> list[bytes]:
    return [segment.data[len(name) :] for segment in segments if segment.named(marker, name)]


def _pieces(data: bytes, room: int) -> list[bytes]:
    return [data[start : start + room] for start in range(0, len(data), room)]


def _more_xmp_has_pictures(segments: Iterable[Segment]) -> bool:
    pieces = (segment.data for segment in segments if segment.named(APP1, MORE_XMP_NAME))
    more = b"".join(piece[MORE_XMP_HEAD:] for piece in sorted(pieces))
    return clean_xmp(more) != more


def kept_segments(segments: Sequence[Segment]) -> list[Segment]:
    """The metadata that stays true of the restored picture."""
    unwanted = (
        (*OTHER_PICTURES, MORE_XMP_NAME) if _more_xmp_has_pictures(segments) else OTHER_PICTURES
    )
    resources = clean_photoshop(b"".join(_contents(segments, PHOTOSHOP, PHOTOSHOP_NAME)))
    kept, inside_preview = [], None
    for segment in segments:
        marker, data = segment
        if marker < APP0 or marker in (ADOBE, CREDENTIALS) or data.startswith(unwanted):
            continue
        if segment.named(APP0, JFIF_NAME):
            kept.append(Segment(marker, data[: JFIF.size - 2].ljust(JFIF.size, b"\0")))
        elif segment.named(APP1, exif.PREFIX):
            kept.append(Segment(marker, exif.PREFIX + exif.without_thumbnails(data)))
        elif segment.named(APP1, XMP_NAME):
            kept.append(Segment(marker, clean_xmp(data)))
        elif segment.named(PHOTOSHOP, PHOTOSHOP_NAME):
            pieces = _pieces(resources, LARGEST_SEGMENT - len(PHOTOSHOP_NAME))
            kept += [Segment(marker, PHOTOSHOP_NAME + piece) for piece in pieces]
            resources = b""
        elif segment.named(APP2, ICC_NAME) or segment.named(APP1, MORE_XMP_NAME):
            kept.append(segment)
        elif marker == inside_preview or blank_jpegs(data, unfinished=True) != data:
            inside_preview = marker  # A maker's own preview, which may run on for many segments.
        elif not is_stamp(data):
            kept.append(segment)
    return kept


def describe(segments: Sequence[Segment]) -> Metadata:
    kept = kept_segments(segments)
    exif_block = next(iter(_contents(kept, APP1, exif.PREFIX)), None)
    tags = exif.tags_of(exif_block)
    resolution = exif.resolution_in(tags)
    for content in _contents(kept, APP0, JFIF_NAME)[:1]:
        _, _, unit, across, down, _ = JFIF.unpack(JFIF_NAME + content)
        if unit in UNITS_PER_INCH:
            resolution = resolution_from(across, down, UNITS_PER_INCH[unit])
    particular = {
        "IPTC and Photoshop settings": _contents(kept, PHOTOSHOP, PHOTOSHOP_NAME),
        "extended XMP": _contents(kept, APP1, MORE_XMP_NAME),
        "the maker's own segments": [marker for marker, _ in kept if APP2 < marker < PHOTOSHOP],
    }
    dropped = {
        "content credentials": _contents(segments, CREDENTIALS, b""),
        "extended XMP with embedded pictures": _more_xmp_has_pictures(segments),
    }
    return Metadata(
        b"".join(piece[2:] for piece in sorted(_contents(kept, APP2, ICC_NAME))) or None,
        exif_block,
        next(iter(_contents(kept, APP1, XMP_NAME)), None),
        resolution,
        as_text(_contents(kept, COMMENT_MARKER, b"")),
        exif.orientation_in(tags),
        particular=tuple(name for name, present in particular.items() if present),
        dropped=tuple(name for name, present in dropped.items() if present),
    )


def segments_for(
    output: Output, plane: int, kept: Sequence[Segment] | None, from_encoder: Sequence[Segment]
) -> list[Segment]:
    """What precedes a plane's tables: a JPEG's own segments or new ones, and the stamp."""
    transform = [segment for segment in from_encoder if segment.marker == ADOBE]
    if kept is None:
        kept = list(_new_segments(output.metadata))
    elif output.crop:
        kept = [_cropped(segment, output, plane) for segment in kept]
    if transform:  # JFIF would declare that the samples are YCbCr.
        kept = [
            segment for segment in kept if output.layouts[0].channels != 3 or segment[0] != APP0
        ]
    # The user's comments come last, as some readers show only the last.
    segments = [Segment(COMMENT_MARKER, output.stamp.encode()), *kept, *transform]
    return sorted(segments, key=lambda segment: segment.marker == COMMENT_MARKER)


def _cropped(segment: Segment, output: Output, plane: int) -> Segment:
    if segment.named(APP1, exif.PREFIX):
        geometry = exif.new_geometry(*output.layouts[plane].shape, output.metadata.orientation)
        block = exif.with_values(segment.data.removeprefix(exif.PREFIX), geometry)
        return Segment(APP1, exif.PREFIX + block)
    if segment.named(APP1, XMP_NAME) and output.metadata.xmp and plane == 0:
        return Segment(APP1, XMP_NAME + output.metadata.xmp)
    return segment


def _new_segments(metadata: Metadata) -> Iterator[Segment]:
    across, down = (min(max(round(dots), 1), 65535) for dots in metadata.resolution or (1, 1))
    yield Segment(APP0, JFIF.pack(JFIF_NAME, 0x101, bool(metadata.resolution), across, down, 0))
    if metadata.exif:
        yield Segment(APP1, exif.PREFIX + metadata.exif)
    if metadata.xmp:
        yield Segment(APP1, XMP_NAME + metadata.xmp)
    pieces = _pieces(metadata.icc or b"", LARGEST_SEGMENT - len(ICC_NAME) - 2)
    for number, piece in enumerate(pieces, 1):
        yield Segment(APP2, ICC_NAME + bytes([number, len(pieces)]) + piece)
    for comment in metadata.comments():
        for piece in _pieces(comment.encode(), LARGEST_SEGMENT):
            yield Segment(COMMENT_MARKER, piece)
