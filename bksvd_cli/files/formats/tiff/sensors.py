"""A TIFF's directories, and whether they are those of a camera's raw file."""

from collections.abc import Iterator
from typing import BinaryIO

from bksvd_cli.files.formats.tiff.pages import Code, Photometric
from bksvd_cli.files.metadata.directories import DirectoryReader, Tag, find, number
from bksvd_cli.files.metadata.exif import MAKER_NOTE, camera_tags

DNG_VERSION = 50706
RAW_COMPRESSIONS = (262, 32767, 32769, 32770, 32772, 32867, 34713, 65535)  # Of the camera makers.
RAW_PHOTOMETRICS = (Photometric.MOSAIC, Photometric.LINEAR_RAW)


def directories(reader: DirectoryReader) -> Iterator[tuple[int, list[Tag], int | None]]:
    """Each page's offset, tags and parent. tifffile would pass over a broken chain in silence."""
    seen: set[int] = set()

    def chain(offset: int, parent: int | None) -> Iterator[tuple[int, list[Tag], int | None]]:
        while offset and offset not in seen:
            seen.add(offset)
            tags = reader.read(offset)
            yield offset, tags, parent
            children = find(tags, Code.SUB_DIRECTORIES)
            for child in children.numbers if children and parent is None else ():
                yield from chain(child, offset)
            offset = reader.following(offset)

    return chain(reader.first, None)


def is_dng(stream: BinaryIO) -> bool:
    reader = DirectoryReader(stream)
    return find(reader.read(reader.first), DNG_VERSION) is not None


def is_raw(stream: BinaryIO) -> bool:
    """By the first page and those under it. A plain mosaic, as machines write, stays a TIFF."""
    for index, (_, tags, parent) in enumerate(directories(DirectoryReader(stream))):
        if index and parent is None:
            break
        hidden = parent is not None or find(camera_tags(tags), MAKER_NOTE)
        if number(tags, Code.COMPRESSION, 0) in RAW_COMPRESSIONS or (
            hidden and number(tags, Code.PHOTOMETRIC, 0) in RAW_PHOTOMETRICS
        ):
            return True
    return False
