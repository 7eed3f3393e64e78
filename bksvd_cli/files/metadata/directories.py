"""TIFF directories, tag for tag: the structure of a TIFF file and of every EXIF block.

tifffile cannot write the EXIF and GPS directories and adds tags of its own, and Pillow changes the
types of values, so neither can hand a directory on as it was.
"""

import io
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, BinaryIO

import numpy as np

EXIF_DIRECTORY, GPS_DIRECTORY, INTEROPERABILITY_DIRECTORY = 34665, 34853, 40965
NESTED = {
    None: (EXIF_DIRECTORY, GPS_DIRECTORY),
    EXIF_DIRECTORY: (INTEROPERABILITY_DIRECTORY,),
}
BIG_VERSION, CLASSIC_VERSION = 43, 42


class Kind(IntEnum):
    BYTE = 1
    ASCII = 2
    SHORT = 3
    LONG = 4
    RATIONAL = 5
    UNDEFINED = 7
    DOUBLE = 12
    LONG8 = 16


# fmt: off
_NUMBER_TYPES = {1: "u1", 2: "u1", 3: "u2", 4: "u4", 5: "u4", 6: "i1", 7: "u1", 8: "i2", 9: "i4",
                 10: "i4", 11: "f4", 12: "f8", 13: "u4", 16: "u8", 17: "i8", 18: "u8"}
# fmt: on
_FRACTIONS = (5, 10)


@dataclass(frozen=True)
class Tag:
    """One entry, with its value in little-endian order.

    Attributes:
        at: where the value lay in its source.
        directory: the entries that it points to, for EXIF and GPS.
    """

    code: int
    kind: int
    value: bytes
    at: int = 0
    directory: tuple["Tag", ...] | None = None

    @classmethod
    def of(cls, code: int, kind: int, numbers: Any) -> "Tag":
        return cls(code, kind, np.asarray(numbers, "<" + _NUMBER_TYPES[kind]).tobytes())

    @classmethod
    def ascii(cls, code: int, text: bytes) -> "Tag":
        return cls(code, Kind.ASCII, text + b"\0")

    @property
    def numbers(self) -> list[Any]:
        return np.frombuffer(self.value, "<" + _NUMBER_TYPES[self.kind]).tolist()

    @property
    def text(self) -> bytes:
        return self.value.rstrip(b"\0")

    def encoded(self, order: str) -> bytes:
        return _reordered(self.value, self.kind, order)


def _reordered(value: bytes, kind: int, order: str) -> bytes:
    return value if order == "<" else np.frombuffer(value, _NUMBER_TYPES[kind]).byteswap().tobytes()


def _item_size(kind: int) -> int:
    return int(_NUMBER_TYPES[kind][1]) * (2 if kind in _FRACTIONS else 1)


def find(tags: Iterable[Tag], code: int) -> Tag | None:
    return next((tag for tag in tags if tag.code == code), None)


def number(tags: Iterable[Tag], code: int, default: float) -> Any:
    """A tag's first value, with a fraction divided out."""
    tag = find(tags, code)
    if tag is None or not tag.value:
        return default
    if tag.kind in _FRACTIONS:
        return tag.numbers[0] / tag.numbers[1] if tag.numbers[1] else default
    return tag.numbers[0]


def with_tags(tags: Iterable[Tag], *new: Tag) -> list[Tag]:
    """`tags`, with `new` in place of any of the same codes."""
    codes = {tag.code for tag in new}
    return [*(tag for tag in tags if tag.code not in codes), *new]


class _Dialect:
    def __init__(self, stream: BinaryIO, order: str, big: bool) -> None:
        self.stream, self.order, self.big = stream, order, big
        self.pointer = struct.Struct(order + ("Q" if big else "I"))
        self.count = struct.Struct(order + ("Q" if big else "H"))
        self.entry = struct.Struct(order + ("HHQ8s" if big else "HHI4s"))


class DirectoryReader(_Dialect):
    """Raises EOFError for a directory that lies outside the stream.

    Attributes:
        cut_off: the codes of the pages' tags that were left out, as their values lie outside it.
    """

    def __init__(self, stream: BinaryIO) -> None:
        self.size = stream.seek(0, io.SEEK_END)
        self.stream, self.cut_off = stream, set[int]()
        head = self.bytes_at(0, 4)
        super().__init__(stream, "<" if head.startswith(b"II") else ">", BIG_VERSION in head[2:])
        self.first = self._number_at(self.pointer.size, self.pointer)

    def bytes_at(self, offset: int, length: int) -> bytes:
        if offset + length > self.size:
            raise EOFError
        self.stream.seek(offset)
        return self.stream.read(length)

    def _number_at(self, offset: int, layout: struct.Struct) -> int:
        return layout.unpack(self.bytes_at(offset, layout.size))[0]

    def link_position(self, offset: int) -> int:
        """Where the directory at `offset` names the next one."""
        return offset + self.count.size + self._number_at(offset, self.count) * self.entry.size

    def following(self, offset: int) -> int:
        return self._number_at(self.link_position(offset), self.pointer)

    def read(self, offset: int, parent: int | None = None) -> list[Tag]:
        """The entries at `offset`, less those that cannot be read."""
        start = offset + self.count.size
        table = self.bytes_at(start, self.link_position(offset) - start)
        tags: list[Tag] = []
        budget = self.size  # Values that overlap must not add up to more than the file.
        for index, (code, kind, count, field) in enumerate(self.entry.iter_unpack(table)):
            if kind not in _NUMBER_TYPES:
                continue
            length = count * _item_size(kind)
            at = start + (index + 1) * self.entry.size - len(field)
            try:
                if length > budget:
                    raise EOFError
                if length > len(field):
                    at, budget = self.pointer.unpack(field)[0], budget - length
                tag = Tag(code, kind, _reordered(self.bytes_at(at, length), kind, self.order), at)
                if code in NESTED.get(parent, ()) and find(tags, code) is None:
                    nested = self.read(abs(int(number([tag], code, self.size))), code)
                    tag = replace(tag, directory=tuple(nested))
            except EOFError:
                self.cut_off.update([code] if parent is None else [])
                continue
            tags.append(tag)
        return tags


class DirectoryWriter(_Dialect):
    """Appends data and directories to an empty stream; `chain` then links the pages."""

    def __init__(self, stream: BinaryIO, order: str = "<", big: bool = False) -> None:
        super().__init__(stream, order, big)
        version = struct.pack(f"{order}3H", BIG_VERSION, 8, 0) if big else None
        stream.write(b"II" if order == "<" else b"MM")
        stream.write(version or struct.pack(f"{order}H", CLASSIC_VERSION))
        stream.write(self.pointer.pack(0))
        self.offset_kind = Kind.LONG8 if big else Kind.LONG
        self._links: dict[int, int] = {}
        self._placed: dict[bytes, int] = {}

    def append(self, data: bytes, *, aligned: bool = True) -> int:
        if aligned and self.stream.tell() % 2:
            self.stream.write(b"\0")
        offset = self.stream.tell()
        self.stream.write(data)
        return offset

    def keep_in_place(self, tag: Tag) -> None:
        """Store a value where it lay in its source, unless that place is taken."""
        if (gap := tag.at - self.stream.tell()) >= 0:
            self.stream.write(bytes(gap))
            value = tag.encoded(self.order)
            self._placed[value] = self.append(value, aligned=False)

    def patch(self, offset: int, data: bytes) -> None:
        self.stream.seek(offset)
        self.stream.write(data)
        self.stream.seek(0, io.SEEK_END)

    def table_size(self, entries: int) -> int:
        return self.count.size + entries * self.entry.size + self.pointer.size

    def write(self, tags: Iterable[Tag], at: int | None = None) -> int:
        """Write a directory at the end, or into room left for it, and return its offset."""
        entries = [self._entry(tag) for tag in sorted(tags, key=lambda tag: tag.code)]
        table = self.count.pack(len(entries)) + b"".join(entries) + self.pointer.pack(0)
        if at is None:
            at = self.append(table)
        else:
            self.patch(at, table)
        self._links[at] = at + len(table) - self.pointer.size
        return at

    def _entry(self, tag: Tag) -> bytes:
        if tag.directory is not None:
            tag = Tag.of(tag.code, self.offset_kind, self.write(tag.directory))
        value = tag.encoded(self.order)
        count = len(value) // _item_size(tag.kind)
        if len(value) > self.pointer.size:
            value = self.pointer.pack(self._placed.get(value) or self.append(value))
        return self.entry.pack(tag.code, tag.kind, count, value)

    def chain(self, offsets: Sequence[int]) -> None:
        link = self.pointer.size
        for offset in offsets:
            self.patch(link, self.pointer.pack(offset))
            link = self._links[offset]
