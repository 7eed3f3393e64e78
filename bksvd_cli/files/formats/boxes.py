"""The boxes that AVIF, JPEG XL and JPEG 2000 files are made of."""

import struct
from collections.abc import Iterator

from bksvd_cli.files.metadata import stamp_line

HEAD = struct.Struct(">I4s")
TO_THE_END, LONG_SIZE = 0, 1


def boxes_in(data: bytes, start: int = 0) -> Iterator[tuple[bytes, bytes]]:
    """The kind and content of each."""
    while start + HEAD.size <= len(data):
        size, kind = HEAD.unpack_from(data, start)
        content = start + HEAD.size
        if size == LONG_SIZE:
            size, content = int.from_bytes(data[content : content + 8]), content + 8
        stop = len(data) if size == TO_THE_END else start + size
        if not content <= stop <= len(data):
            raise EOFError
        yield kind, data[content:stop]
        start = stop


def box(kind: bytes, *contents: bytes) -> bytes:
    size = HEAD.size + sum(map(len, contents))
    head = HEAD.pack(size, kind) if size < 2**32 else HEAD.pack(1, kind) + (size + 8).to_bytes(8)
    return b"".join([head, *contents])


def stamp_box(stamp: str) -> bytes:
    """To end a file with, where `trailing_stamp` finds it. Readers pass over such a box."""
    return box(b"free", stamp_line(stamp))
