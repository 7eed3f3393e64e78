"""The tags by which a picture of one channel says that it lies behind a Bayer filter."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bksvd_cli.files.metadata import COMMENT, Metadata, exif
from bksvd_cli.files.metadata.directories import Kind, Tag, find
from bksvd_cli.files.planes import Contents, Layout
from bksvd_cli.frames import Samples

KEY = "BAYERPAT"
COLOURS = "RGBCMYW"  # By TIFF/EP's numbers.
CFA_SIZE, CFA_PATTERN, EXIF_PATTERN = 33421, 33422, 41730
# ComponentsConfiguration and ColorSpace. A developed photograph keeps its sensor's pattern in EXIF.
DEVELOPED = (37121, 40961)
_STATEMENT = re.compile(
    r"""(?im)^\W*(?:BAYER\W?PAT(?:TERN)?|BAYER|CFA\W?PATTERN)\s*[:=]\s*['"]?"""
    r"""(RGGB|BGGR|GRBG|GBRG)\b['"]?"""
)


def named(numbers: Sequence[int]) -> str | None:
    known = len(numbers) == 4 and all(number in range(len(COLOURS)) for number in numbers)
    return "".join(COLOURS[int(number)] for number in numbers) if known else None


def pattern_in(tags: Sequence[Tag]) -> str | None:
    """By the tags of TIFF/EP."""
    size, pattern = find(tags, CFA_SIZE), find(tags, CFA_PATTERN)
    return named(pattern.numbers) if pattern and (not size or size.numbers == [2, 2]) else None


def pattern_tags(pattern: str | None) -> list[Tag]:
    if not pattern or not set(pattern) <= set(COLOURS):
        return []
    numbers = list(map(COLOURS.index, pattern))
    return [Tag.of(CFA_SIZE, Kind.SHORT, [2, 2]), Tag.of(CFA_PATTERN, Kind.BYTE, numbers)]


def _pattern_of(metadata: Metadata) -> str | None:
    if stated := _STATEMENT.search("\n".join(_lines(metadata))):
        return stated[1].upper()
    main = exif.tags_of(metadata.exif)
    camera = exif.camera_tags(main)
    if any(find(camera, code) for code in DEVELOPED):
        return None
    tag = find(camera, EXIF_PATTERN)
    in_exif = tag and sorted(tag.value[:4]) == [0, 0, 2, 2] and named(tag.value[4:])
    return in_exif or pattern_in(main)


def _lines(metadata: Metadata) -> list[str]:
    """Each text with its key, and without."""
    return [*metadata.comments(), *(value for _, value in metadata.text)]


def can_be_mosaic(layout: Layout) -> bool:
    return layout.channels == 1 and min(layout.shape) >= 2


def with_tagged_mosaics(contents: Contents) -> Contents:
    """With the pattern that the text or EXIF states, on the planes that can have one."""
    if not any(can_be_mosaic(plane.layout) for plane in contents.planes):
        return contents
    if (pattern := _pattern_of(contents.metadata)) is None:
        return contents
    planes = [
        replace(plane, mosaic=plane.mosaic or pattern) if can_be_mosaic(plane.layout) else plane
        for plane in contents.planes
    ]
    return replace(contents, planes=planes)


def shifted(pattern: str, rows: int, columns: int) -> str:
    """As it is seen from that many pixels further in."""
    return "".join(pattern[(r + rows) % 2 * 2 + (c + columns) % 2] for r in (0, 1) for c in (0, 1))


def turned(pattern: str, shape: tuple[int, int], turn: Callable[[Samples], Samples]) -> str:
    """The pattern of a plane of this shape, after `turn` has flipped or transposed it."""
    cells = np.tile(np.array(list(pattern)).reshape(2, 2), (2, 2))
    return "".join(turn(cells[: 2 + shape[0] % 2, : 2 + shape[1] % 2])[:2, :2].flat)


def stating(metadata: Metadata, pattern: str) -> Metadata:
    """With `pattern` in place of whatever the text and EXIF said."""
    text = []
    for key, value in metadata.text:
        if key == COMMENT or not _STATEMENT.match(f"{key}: {value}"):
            rest = _STATEMENT.sub("", value)
            text += [(key, rest)] if rest.strip() or rest == value else []
    block, tags = metadata.exif, pattern_tags(pattern)
    if block and tags:
        block = exif.with_last_bytes(block, (CFA_PATTERN, EXIF_PATTERN), tags[1].value)
    return replace(metadata, text=(*text, (KEY, pattern)), exif=block, mosaic=pattern)
