"""Micro-Manager's stacks keep an index of their pages, and settings, outside any tag."""

import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from bksvd_cli.files.metadata.directories import DirectoryReader, DirectoryWriter

# After TIFF's header: a mark and an offset for the index, the display settings and the comments,
# then a mark and a length for the summary, which follows. Each block has a mark and a count.
HEADER_AT, HEADER = 8, "8I"
INDEX_MARK = 54773648
INDEX_COLUMNS = 5  # Channel, slice, frame, position, and the page's offset.
TAGS_IN_A_PAGE = 13  # Its readers expect the pixels right behind a directory of this size.


def read_blocks(reader: DirectoryReader) -> list[bytes] | None:
    """The header with the summary, then the index, the display settings and the comments."""
    header = struct.Struct(reader.order + HEADER)
    with suppress(EOFError):
        fields = header.unpack(reader.bytes_at(HEADER_AT, header.size))
        if fields[0] != INDEX_MARK or not fields[1] or reader.big:
            return None
        blocks = [reader.bytes_at(HEADER_AT, header.size + fields[-1])]
        for offset, item_size in zip(fields[1:6:2], (4 * INDEX_COLUMNS, 1, 1), strict=True):
            blocks.append(b"")
            with suppress(EOFError):
                (count,) = reader.pointer.unpack(reader.bytes_at(offset + 4, 4))
                blocks[-1] = reader.bytes_at(offset, 8 + count * item_size) if offset else b""
        return blocks if blocks[1] else None
    return None


def finish(writer: DirectoryWriter, blocks: Sequence[bytes], moved: Mapping[int, int]) -> None:
    """Append the blocks behind the header, with the index pointing to where the pages are now."""
    rows = np.frombuffer(blocks[1][8:], writer.order + "u4").reshape(-1, INDEX_COLUMNS).copy()
    rows[:, -1] = [moved.get(offset, 0) for offset in rows[:, -1].tolist()]
    for number, block in enumerate([blocks[1][:8] + rows.tobytes(), *blocks[2:]]):
        offset = writer.append(block) if block else 0
        writer.patch(HEADER_AT + 8 * number + 4, writer.pointer.pack(offset))
