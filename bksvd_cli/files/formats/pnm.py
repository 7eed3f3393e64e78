"""PBM, PGM and PPM, plain or binary.

Pillow would rescale them and cut 16-bit colour to 8. netpbmfile writes one short comment, which
has no room for the user's and the stamp, and does not read pictures that follow with own headers.
"""

import re
from functools import partial
from typing import BinaryIO, NamedTuple

import numpy as np

from bksvd_cli.files.limits import PixelBudget
from bksvd_cli.files.metadata import Metadata, as_text, first_stamp, is_stamp
from bksvd_cli.files.planes import BYTE, WORD, Contents, Layout, Output, Plane, Raster, damaged
from bksvd_cli.frames import Samples

COMMENT = re.compile(rb"#[^\r\n]*")
NUMBER = rb"(?:\s|#[^\r\n]*+)*+(\d{1,10}+)"
HEADER = re.compile(rb"\s*+P(?:([14])%b%b|([2356])%b%b%b)(?:#[^\r\n]*+)?\s" % ((NUMBER,) * 5))
BITMAP, GREY, COLOUR = 1, 2, 3  # The plain kinds; the binary ones are three higher.
BINARY = 3
LONGEST_HEADER = 2**20
VALUES_PER_LINE = 11  # Lines of a plain file may have 70 characters.


class PnmStructure(NamedTuple):
    kinds: list[int]
    comments: list[bytes]


def _comments(header: bytes) -> list[bytes]:
    return [comment[1:] for comment in COMMENT.findall(header)]


def read_stamp(stream: BinaryIO) -> str | None:
    header = HEADER.match(stream.read(LONGEST_HEADER))
    return first_stamp(text.strip() for text in _comments(header[0])) if header else None


def read(stream: BinaryIO, budget: PixelBudget) -> Contents:
    data = stream.read()
    planes, native, position = [], PnmStructure([], []), 0
    while header := HEADER.match(data, position):  # Binary pictures may follow one another.
        kind, width, height, top, *_ = *(int(n) for n in header.groups() if n is not None), 1
        if not 0 < top < 2**16:
            raise damaged(f"its highest value is {top}")
        layout = Layout.plain(
            *(height, width, 3 if kind % BINARY == 0 else 1, WORD if top > 255 else BYTE),
            top=None if top in (255, 65535) else top,
        )
        budget.spend(layout)
        row = (width + 7) // 8 if kind == BITMAP + BINARY else width * layout.channels
        position = header.end() + height * row * (layout.dtype.itemsize if kind > BINARY else 1)
        if position > len(data):
            raise EOFError
        position = position if kind > BINARY else len(data)
        stored = memoryview(data)[header.end() : position]
        planes.append(Plane(layout, partial(_decode, stored, kind, layout)))
        native.kinds.append(kind)
        native.comments.extend(text for text in _comments(header[0]) if not is_stamp(text.strip()))
    if not planes:
        raise damaged("its header is incomplete")
    return Contents(planes, Metadata(text=as_text(map(bytes.strip, native.comments))), native)


def _decode(stored: memoryview, kind: int, layout: Layout) -> Raster:
    count = layout.height * layout.width * layout.channels
    values: Samples
    if kind == BITMAP + BINARY:
        rows = np.frombuffer(stored, BYTE).reshape(layout.height, -1)
        values = np.unpackbits(rows, axis=1, count=layout.width).ravel()
    elif kind > BINARY:
        values = np.frombuffer(stored, layout.dtype.newbyteorder(">"))
    elif kind == BITMAP:
        values = np.frombuffer(COMMENT.sub(b"", stored).translate(None, b" \t\r\n"), BYTE) - ord(
            "0"
        )
    else:
        values = np.fromstring(COMMENT.sub(b"", stored).decode("latin-1"), np.int64, sep=" ")
    values = values[:count]
    if len(values) < count:
        raise EOFError
    if values.min() < 0 or values.max() > layout.white:
        raise damaged(f"it has values outside 0 to {layout.white}")
    values = values.astype(layout.dtype, copy=False)
    return Raster.split(1 - values if kind % BINARY == BITMAP else values, layout)


def write(stream: BinaryIO, output: Output) -> None:
    lines = (line for text in output.metadata.comments() for line in text.encode().splitlines())
    comments = output.native.comments if output.native else [b" " + line for line in lines]
    for index, layout in enumerate(output.layouts):
        found = output.native.kinds[index] if output.native else BITMAP + BINARY
        bitmap = layout.top == 1 and layout.channels == 1 and found % BINARY == BITMAP
        kind = BITMAP if bitmap else GREY if layout.channels == 1 else COLOUR
        stream.write(b"P%d\n" % (kind + BINARY * (found > BINARY)))
        if index == 0:
            stream.writelines(b"#%b\n" % text for text in [b" " + output.stamp.encode(), *comments])
        stream.write(b"%d %d\n" % (layout.width, layout.height))
        stream.write(b"" if bitmap else b"%d\n" % layout.white)
        values = output.read(index).joined().reshape(layout.height, -1)
        values = 1 - values if bitmap else values
        if found <= BINARY:
            whole = values.size - values.size % VALUES_PER_LINE
            for rows in (values.flat[:whole].reshape(-1, VALUES_PER_LINE), values.flat[whole:]):
                np.savetxt(stream, rows, "%d")
        elif bitmap:
            stream.write(np.packbits(values, axis=1).data)
        else:
            stream.write(values.astype(layout.dtype.newbyteorder(">"), copy=False).data)
