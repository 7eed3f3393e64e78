"""MRC and CCP4 maps, a section at a time. mrcfile interprets the header."""

import io
import math
import textwrap
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from mrcfile import utils
from mrcfile.dtypes import HEADER_DTYPE
from mrcfile.mrcinterpreter import MrcInterpreter

from bksvd_cli.errors import ImageError
from bksvd_cli.files.conversion import bands
from bksvd_cli.files.limits import PixelBudget
from bksvd_cli.files.metadata import MICROMETRES, STAMP_PREFIX, FieldOfView, Metadata, as_text
from bksvd_cli.files.planes import BYTE, Contents, Layout, Output, Plane, Raster
from bksvd_cli.frames import Box

LABELS, LABEL_LENGTH = 10, 80
CONTINUED = b"bksvd+ "  # Begins the further labels of a stamp.
IMAGES, VOLUME = 0, 1  # Space groups.
EXTENDED_BYTES = slice(92, 96)
VERSION = 20141


class MrcStructure(NamedTuple):
    header: Any
    extended: bytes


def _header(stream: BinaryIO) -> Any:
    """mrcfile gets a copy, since it writes back to a stream as it lets go of it."""
    head = stream.read(HEADER_DTYPE.itemsize)
    field = head[EXTENDED_BYTES]
    extended = min(int.from_bytes(field), int.from_bytes(field, "little"))
    if HEADER_DTYPE.itemsize + extended > stream.seek(0, io.SEEK_END):
        raise EOFError
    copy = io.BytesIO(head + bytes(extended))
    return MrcInterpreter(copy, permissive=True, header_only=True).header.copy()


def _labels(header: Any) -> tuple[list[bytes], str]:
    """The user's, and the stamp."""
    labels = [label.rstrip() for label in header.label[: max(header.nlabl, 0)] if label.strip()]
    stamp = [label for label in labels if label.startswith((STAMP_PREFIX.encode(), CONTINUED))]
    text = b" ".join(label.removeprefix(CONTINUED) for label in stamp).decode(errors="replace")
    return [label for label in labels if label not in stamp], text


def read_stamp(stream: BinaryIO) -> str | None:
    return _labels(_header(stream))[1] or None


def _voxel(header: Any) -> list[float]:
    """In ångströms, along the columns, rows and sections."""
    cells = zip(header.cella.item(), (header.mx, header.my, header.mz), strict=True)
    sizes = [length / count if count > 0 else 0.0 for length, count in cells]
    return [sizes[axis] for axis in _axis_order(header)]


def _axis_order(header: Any) -> list[int]:
    order = [int(axis) - 1 for axis in (header.mapc, header.mapr, header.maps)]
    return order if sorted(order) == [0, 1, 2] else [0, 1, 2]


def read(stream: BinaryIO, budget: PixelBudget) -> Contents:
    header = _header(stream)
    if int(header.mode) not in (0, 1, 2, 6, 12):
        cause = f"an MRC file of mode {header.mode} cannot be restored"
        raise ImageError(cause, "Convert it to real numbers of 8 bits or more")
    stored = utils.data_dtype_from_header(header)
    if header.mode == 0 and header.dmin >= 0 and header.dmax > 127:  # As IMOD once wrote bytes.
        stored = BYTE
    layout = Layout.plain(int(header.ny), int(header.nx), 1, stored.newbyteorder("="))
    count, start = int(header.nz), HEADER_DTYPE.itemsize + int(header.nsymbt)
    size = stream.seek(0, io.SEEK_END)
    budget.admit_regions(size)
    if start + count * layout.nbytes > size:
        raise EOFError
    budget.spend(layout, count)

    def decode(index: int, box: Box = layout.box) -> Raster:
        row = layout.width * stored.itemsize
        stream.seek(start + index * layout.nbytes + box.top * row)
        rows = np.frombuffer(stream.read(box.shape[0] * row), stored).reshape(-1, layout.width, 1)
        return Raster(rows[:, box.left : box.right].astype(layout.dtype))

    outer = utils.data_shape_from_header(header)[:-2]
    names = "I" if header.ispg == IMAGES else "IZ"[-len(outer) :]  # Images may be anything.
    planes = [
        Plane(
            layout,
            partial(decode, index),
            place=tuple(zip(names, place, strict=False)),
            decode_region=partial(decode, index),
        )
        for index, place in enumerate(np.ndindex(outer))
    ]
    steps = {
        axis: step * MICROMETRES["Å"] for axis, step in zip("XYZ", _voxel(header), strict=True)
    }
    metadata = Metadata(
        text=as_text(_labels(header)[0]),
        axes=tuple(zip(names, outer, strict=False)),
        scenes=(FieldOfView.of("", **steps),),
        particular=("MRC header",),
    )
    stream.seek(HEADER_DTYPE.itemsize)
    return Contents(planes, metadata, MrcStructure(header, stream.read(int(header.nsymbt))))


def _new_header(output: Output) -> Any:
    layout, count = output.layouts[0], len(output.layouts)
    header: Any = np.zeros((), HEADER_DTYPE.newbyteorder("<")).view(np.recarray)
    header.map, header.machst = b"MAP ", utils.machine_stamp_from_byte_order("<")
    header.nversion, header.cellb = VERSION, (90, 90, 90)
    header.mapc, header.mapr, header.maps = 1, 2, 3
    volume = [axis for axis, at in output.source.planes[-1].place if at] == ["Z"]
    volume &= len({plane.channel for plane in output.source.planes}) == 1
    header.ispg, header.nz = VOLUME if volume else IMAGES, count
    header.mx, header.my, header.mz = counts = layout.width, layout.height, count if volume else 1
    steps = dict(output.metadata.scenes[0].spacing) if output.metadata.scenes else {}
    sizes = (steps.get(axis, 0) / MICROMETRES["Å"] for axis in "XYZ")
    header.cella = tuple(size * n for size, n in zip(sizes, counts, strict=True))
    return header


def _crop(header: Any, box: Box) -> None:
    """The part stays where it was, by whichever of the two origins the file uses."""
    origin = list(header.origin.item())
    if any(origin):
        for axis, step, start in zip(
            _axis_order(header), _voxel(header), (box.left, box.top), strict=False
        ):
            origin[axis] += step * start
        header.origin = tuple(origin)
    else:
        header.nxstart, header.nystart = header.nxstart + box.left, header.nystart + box.top


def _stamped(labels: list[bytes], stamp: str) -> Iterator[bytes]:
    """The user's labels come first, and the stamp gets the room that is left."""
    yield from labels
    indent = CONTINUED.decode()
    lines = textwrap.wrap(stamp, LABEL_LENGTH, subsequent_indent=indent, break_on_hyphens=False)
    yield from map(str.encode, lines)


def write(stream: BinaryIO, output: Output) -> None:
    layout = output.layouts[0]
    header, extended = output.native or MrcStructure(_new_header(output), b"")
    header = header.copy()
    if output.crop and output.native:
        _crop(header, output.crop)
    lines = textwrap.wrap("\n".join(output.metadata.comments()), LABEL_LENGTH)
    own = (
        _labels(header)[0] if output.native else [line.encode("ascii", "replace") for line in lines]
    )
    labels = list(_stamped(own, output.stamp))[:LABELS]
    header.label, header.nlabl = labels + [b""] * (LABELS - len(labels)), len(labels)
    header.nx, header.ny = layout.width, layout.height
    header.mode = 0 if layout.dtype.itemsize == 1 else utils.mode_from_dtype(layout.dtype)
    stored = layout.dtype.newbyteorder(header.mode.dtype.byteorder)

    stream.writelines([header.tobytes(), extended])
    low, high, count, total, squares, centre = math.inf, -math.inf, 0, 0.0, 0.0, None
    for plane in range(len(output.layouts)):
        pixels = output.read(plane).pixels
        for rows in bands(pixels):
            stream.write(np.ascontiguousarray(pixels[rows], stored).data)
            if (values := pixels[rows][np.isfinite(pixels[rows])].astype(np.float64)).size:
                centre = values.mean() if centre is None else centre  # For the squares' precision.
                low, high, count = (
                    min(low, values.min()),
                    max(high, values.max()),
                    count + values.size,
                )
                total, squares = (
                    total + (values - centre).sum(),
                    squares + np.square(values - centre).sum(),
                )
    if centre is not None:
        header.dmin, header.dmax, header.dmean = low, high, centre + total / count
        header.rms = math.sqrt(max(squares / count - (total / count) ** 2, 0))
    stream.seek(0)
    stream.write(header.tobytes())
    stream.seek(0, io.SEEK_END)
