"""The portable float map. It allows no comments, so the stamp is a line after the pixels."""

import re
from typing import BinaryIO

import numpy as np

from bksvd_cli.files.limits import PixelBudget
from bksvd_cli.files.metadata import stamp_line, trailing_stamp
from bksvd_cli.files.planes import SINGLE, Contents, Layout, Output, Plane, Raster, damaged

HEADER = re.compile(rb"P([fF])\s+(\d{1,10})\s+(\d{1,10})\s+([-+]?[\d.eE+-]+)\s")
LITTLE_ENDIAN = b"-1.0"  # The sign of the scale gives the byte order.

read_stamp = trailing_stamp


def _stored_type(scale: bytes) -> str:
    return "<f4" if scale.startswith(b"-") else ">f4"


def read(stream: BinaryIO, budget: PixelBudget) -> Contents:
    data = stream.read()
    header = HEADER.match(data)
    if header is None:
        raise damaged("its header is incomplete")
    kind, width, height, scale = header.groups()
    layout = Layout.plain(int(height), int(width), 3 if kind == b"F" else 1, SINGLE)
    budget.spend(layout)
    count = layout.height * layout.width * layout.channels
    if header.end() + count * SINGLE.itemsize > len(data):
        raise EOFError
    rows = np.frombuffer(data, _stored_type(scale), count, header.end()).reshape(layout.height, -1)
    plane = Plane(layout, lambda: Raster.split(rows[::-1].astype(SINGLE), layout))  # Bottom up.
    return Contents([plane], native=scale)


def write(stream: BinaryIO, output: Output) -> None:
    layout, scale = output.layouts[0], output.native or LITTLE_ENDIAN
    kind = b"f" if layout.channels == 1 else b"F"
    stream.write(b"P%b\n%d %d\n%b\n" % (kind, layout.width, layout.height, scale))
    stream.write(np.ascontiguousarray(output.read(0).pixels[::-1], _stored_type(scale)).data)
    stream.write(stamp_line(output.stamp))
