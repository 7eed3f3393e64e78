"""EXIF blocks. They are edited in place, because makers' notes hold offsets into them."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction

from bksvd_cli.files.metadata import CENTIMETRES_PER_INCH, resolution_from
from bksvd_cli.files.metadata.directories import (
    EXIF_DIRECTORY,
    DirectoryReader,
    DirectoryWriter,
    Kind,
    Tag,
    find,
    number,
)
from bksvd_cli.files.metadata.previews import blank_jpegs

PREFIX = b"Exif\0\0"
ORIENTATION = 274
RESOLUTIONS, RESOLUTION_UNIT = (282, 283), 296
INCH = 2
UNITS_PER_INCH = {INCH: 1.0, 3: CENTIMETRES_PER_INCH}
LARGEST_NUMERATOR = 2**31
MAKER_NOTE = 37500
EXPOSURE = (33434, 33437, 34850, 34855, 36867, 37382, 37385, 37386)  # With the date and the lens.
FURTHEST_NOTE = 2**14  # Cameras put it within a few kilobytes; the gap before it is wasted.
WIDTHS, HEIGHTS = (256, 40962), (257, 40963)
THUMBNAIL_EXTENTS = ((513, 514), (273, 279))  # Offsets and lengths: as a JPEG, or in strips.


def _parse(exif: bytes) -> tuple[DirectoryReader, list[Tag]]:
    reader = DirectoryReader(io.BytesIO(exif))
    return reader, reader.read(reader.first)


def tags_of(exif: bytes | None) -> list[Tag]:
    """The main directory; empty if the block is missing or damaged."""
    try:
        return _parse(exif or b"")[1]
    except EOFError:
        return []


def place_maker_note(writer: DirectoryWriter, tags: Iterable[Tag]) -> None:
    """Call before writing anything else: some makers' notes are only valid at their offset."""
    note = find(camera_tags(tags), MAKER_NOTE)
    if note and note.at < FURTHEST_NOTE:
        writer.keep_in_place(note)


def from_tags(tags: Sequence[Tag]) -> bytes:
    stream = io.BytesIO()
    writer = DirectoryWriter(stream)
    place_maker_note(writer, tags)
    writer.chain([writer.write(tags)])
    return stream.getvalue()


def orientation_in(tags: Iterable[Tag]) -> int:
    orientation = number(tags, ORIENTATION, 1)
    return int(orientation) if orientation in range(1, 9) else 1


def resolution_in(tags: Sequence[Tag]) -> tuple[float, float] | None:
    units_per_inch = UNITS_PER_INCH.get(number(tags, RESOLUTION_UNIT, INCH), 0)
    across, down = (units_per_inch * number(tags, code, 0) for code in RESOLUTIONS)
    return resolution_from(across, down, 1)


def resolution_tags(resolution: tuple[float, float]) -> Iterator[Tag]:
    yield Tag.of(RESOLUTION_UNIT, Kind.SHORT, INCH)
    for code, dots in zip(RESOLUTIONS, resolution, strict=True):
        dots = min(dots, LARGEST_NUMERATOR)
        fraction = Fraction(dots).limit_denominator(int(LARGEST_NUMERATOR / max(dots, 1)))
        yield Tag.of(code, Kind.RATIONAL, fraction.as_integer_ratio())


def camera_tags(tags: Iterable[Tag]) -> tuple[Tag, ...]:
    pointer = find(tags, EXIF_DIRECTORY)
    return (pointer and pointer.directory) or ()


def without_thumbnails(exif: bytes) -> bytes:
    """The block without its prefix, its thumbnail, or a preview in the maker's note."""
    exif = exif.removeprefix(PREFIX)
    edited = bytearray(blank_jpegs(exif))
    with suppress(EOFError):
        reader, tags = _parse(exif)
        if note := find(camera_tags(tags), MAKER_NOTE):
            blanked = blank_jpegs(note.encoded(reader.order), unfinished=True)
            edited[note.at : note.at + len(blanked)] = blanked
        if following := reader.following(reader.first):
            reader.pointer.pack_into(edited, reader.link_position(reader.first), 0)
            for start, stop in _thumbnail_extents(reader.read(following)):
                edited[start:stop] = bytes(stop - start) if stop < len(edited) else b""
    return bytes(edited)


def _thumbnail_extents(tags: list[Tag]) -> Iterable[tuple[int, int]]:
    for codes in THUMBNAIL_EXTENTS:
        starts, lengths = (_counts(find(tags, code)) for code in codes)
        if starts and lengths and min(starts) > 0:
            yield min(starts), min(starts) + sum(lengths)


def _counts(tag: Tag | None) -> list[int]:
    return tag.numbers if tag and tag.kind in (Kind.SHORT, Kind.LONG) else []


def new_geometry(height: int, width: int, orientation: int) -> dict[int, int]:
    """The values of the tags that a crop or a turn makes false."""
    return (
        dict.fromkeys(WIDTHS, width) | dict.fromkeys(HEIGHTS, height) | {ORIENTATION: orientation}
    )


def resized(tags: Iterable[Tag], height: int, width: int) -> tuple[Tag, ...]:
    """The camera's directory, for a crop."""
    sizes = {WIDTHS[1]: width, HEIGHTS[1]: height}
    return tuple(Tag.of(t.code, Kind.LONG, sizes[t.code]) if t.code in sizes else t for t in tags)


def with_values(exif: bytes, values: Mapping[int, int]) -> bytes:
    """The block with new values in those of the tags that it has."""
    edited = bytearray(exif)
    with suppress(EOFError):
        reader, tags = _parse(exif)
        for tag in (*tags, *camera_tags(tags)):
            if tag.code in values and len(_counts(tag)) == 1:
                size = len(tag.value)
                value = min(values[tag.code], 256**size - 1)
                edited[tag.at : tag.at + size] = Tag.of(0, tag.kind, value).encoded(reader.order)
    return bytes(edited)


def with_last_bytes(exif: bytes, codes: Iterable[int], ending: bytes) -> bytes:
    """The block with a new end to the values of those of these tags of bytes that it has."""
    edited, tags = bytearray(exif), tags_of(exif)
    for tag in (*tags, *camera_tags(tags)):
        if tag.code in codes and len(tag.value) >= len(ending):
            stop = tag.at + len(tag.value)
            edited[stop - len(ending) : stop] = ending
    return bytes(edited)
