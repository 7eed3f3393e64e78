"""Write pictures plane by plane, and copy every other unit byte for byte."""

import gzip
import io
import math
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, product
from typing import BinaryIO

import numpy as np
from astropy.io import fits

from bksvd_cli.files import mosaics
from bksvd_cli.files.blocks import cells_of
from bksvd_cli.files.conversion import bands
from bksvd_cli.files.formats.fits import headers
from bksvd_cli.files.formats.fits.headers import Scaling
from bksvd_cli.files.formats.fits.reading import BLOCK_BYTES, COPY_BYTES, FitsStructure, Unit
from bksvd_cli.files.planes import Colours, Output
from bksvd_cli.frames import Frame, Samples

STRIP_PIXELS = 2**20
GZIP_LEVEL = 1
GZIP_TIME = np.arange(4, 8)  # Its bytes in a gzip header.
LOSSLESS_FOR_INTEGERS = ("RICE_1", "GZIP_1", "GZIP_2")


def write(stream: BinaryIO, output: Output) -> None:
    if output.format.dialect != "gzip":
        _write_units(stream, output)
        return
    with tempfile.TemporaryFile() as plain:  # Headers are amended after their data.
        _write_units(plain, output)
        plain.seek(0)
        with gzip.GzipFile("", "wb", GZIP_LEVEL, stream, mtime=0) as packed:
            shutil.copyfileobj(plain, packed)


def _write_units(stream: BinaryIO, output: Output) -> None:
    if output.native is None:
        _write_new(stream, output)
        return
    native: FitsStructure = output.native
    shapes = {unit.shape[-2:] for unit in native.units if unit.planes}
    for number, unit in enumerate(native.units):
        header = unit.header.copy()
        if number == 0:
            headers.remove(header, "CHECKSUM")
            headers.stamp(header, output.stamp)
        if output.crop and unit.shape[-2:] in shapes:
            headers.remove(header, *headers.CHECKSUMS, *headers.EXTREMES)
            headers.crop(header, output.crop)
        elif output.crop:
            headers.shift_lookup_table(header, output.crop)
        if unit.planes:
            scaling, layout = Scaling.of(unit.header), output.layouts[unit.planes[0]]
            if output.measures or layout.dtype != scaling.layout(1, 1).dtype:
                scaling = Scaling.holding(layout)
                scaling.state(header)
                headers.remove(header, *headers.EXTREMES)
            headers.remove(header, *headers.CHECKSUMS)
            _write_picture(stream, output, unit.planes, header, scaling, unit)
        elif output.measures and number and unit.shape[-2:] in shapes:
            continue  # The picture's errors and flags do not describe a map of it.
        elif output.crop and unit.shape[-2:] in shapes:
            planes = (native.stored_plane(unit, i) for i in range(math.prod(unit.shape[:-2])))
            _write_image(stream, header, (plane[output.crop.slices] for plane in planes), unit)
        else:
            _copy(stream, native, unit, header)


def _encoded(header: fits.Header) -> bytes:
    return header.tostring().encode("ascii", errors="replace")


def _pad(stream: BinaryIO) -> None:
    stream.write(bytes(-stream.tell() % BLOCK_BYTES))


def _copy(stream: BinaryIO, native: FitsStructure, unit: Unit, header: fits.Header) -> None:
    start = unit.start
    if unit.start == 0 or (not unit.compressed and header != unit.header):
        headers.remove(header, "CHECKSUM")
        stream.write(_encoded(header))
        start = unit.data_start
    for position in range(start, unit.stop, COPY_BYTES):
        native.stream.seek(position)
        stream.write(native.stream.read(min(COPY_BYTES, unit.stop - position)))
    _pad(stream)


def _write_picture(
    stream: BinaryIO,
    output: Output,
    planes: Sequence[int],
    header: fits.Header,
    scaling: Scaling,
    unit: Unit | None = None,
) -> None:
    stated = [key for key in headers.EXTREMES if key in header]

    def stored_planes() -> Iterator[Samples]:
        low, high, untouched = math.inf, -math.inf, True
        for plane in planes:
            layout = output.layouts[plane]
            untouched &= plane in output.untouched
            strips = cells_of(layout.box, (max(STRIP_PIXELS // layout.width, 1), layout.width))
            for channel, box in product(range(layout.channels), strips):
                strip = output.region(plane, box).pixels[..., channel]
                if stated:
                    nodata = None if layout.nodata is None else strip == layout.nodata
                    unseen = Frame(strip, nodata).unseen()
                    if (seen := strip if unseen is None else strip[~unseen]).size:
                        low, high = min(low, seen.min().item()), max(high, seen.max().item())
                yield scaling.encode(strip)
        for key, value in zip(headers.EXTREMES, (low, high), strict=True):
            if key in stated and not untouched and math.isfinite(value):
                header[key] = value, header.comments[key]

    _write_image(stream, header, stored_planes(), unit)


def _write_image(
    stream: BinaryIO, header: fits.Header, planes: Iterable[Samples], unit: Unit | None
) -> None:
    """`planes` may come in strips, and may change the values of the header's cards as it ends."""
    if unit and unit.compressed:
        stream.write(_compressed(header, np.concatenate(list(planes)), unit))
        return
    start = stream.tell()
    stream.write(_encoded(header))
    for plane in planes:
        for rows in bands(plane):
            stream.write(np.ascontiguousarray(plane[rows], plane.dtype.newbyteorder(">")).data)
    _pad(stream)
    stream.seek(start)
    stream.write(_encoded(header))
    stream.seek(0, io.SEEK_END)


def _compressed(header: fits.Header, stored: Samples, unit: Unit) -> bytes:
    """A tile-compressed extension. Floats are not quantised again: that would add noise."""
    method = unit.hdu.compression_type
    if stored.dtype.kind == "f" or stored.itemsize == 8 or method not in LOSSLESS_FOR_INTEGERS:
        method = "GZIP_2"
    data = stored.reshape(*unit.shape[:-2], -1, stored.shape[-1])
    hdu = fits.CompImageHDU(data, header, compression_type=method, quantize_level=0)
    for key in headers.SCALING:  # astropy drops them, taking the data for scaled ones.
        if key in header:
            hdu.header[key] = header[key], header.comments[key]
    buffer, primary = io.BytesIO(), fits.PrimaryHDU()
    fits.HDUList([primary, hdu]).writeto(buffer, output_verify="ignore")
    extension = buffer.getvalue()[BLOCK_BYTES:]
    return _without_times(extension) if method.startswith("GZIP") else extension


def _without_times(extension: bytes) -> bytes:
    """astropy puts the time into each gzipped tile, so that no two runs would be alike."""
    stream, edited = io.BytesIO(extension), bytearray(extension)
    table = fits.Header.fromfile(stream)
    rows, row_bytes, start = table["NAXIS2"], table["NAXIS1"], stream.tell()
    size = 8 if "Q" in table["TFORM1"] else 4  # A row begins with its tile's length and offset.
    offsets = np.ndarray(rows, f">i{size}", extension, start + size, (row_bytes,))
    heap = start + table.get("THEAP", rows * row_bytes)
    np.frombuffer(edited, np.uint8)[heap + offsets.astype(np.int64)[:, None] + GZIP_TIME] = 0
    return bytes(edited)


def _write_new(stream: BinaryIO, output: Output) -> None:
    """From another format: pages of one layout make a cube, and the channels an axis of it."""
    runs = groupby(range(len(output.layouts)), output.layouts.__getitem__)
    for number, (layout, run) in enumerate(runs):
        planes = list(run)
        outer = [length for _, length in output.metadata.axes]
        outer = outer if math.prod(outer) == len(planes) else [len(planes)]
        lengths = [layout.width, layout.height]
        lengths += [length for length in (layout.channels, *outer[::-1]) if length > 1]
        header = fits.Header([("XTENSION", "IMAGE") if number else ("SIMPLE", True)])
        header["BITPIX"], header["NAXIS"] = 8, len(lengths)
        header.extend([(f"NAXIS{axis}", n) for axis, n in enumerate(lengths, 1)], strip=False)
        header.extend([("PCOUNT", 0), ("GCOUNT", 1)] if number else [("EXTEND", True)], strip=False)
        scaling = Scaling.holding(layout)
        scaling.state(header)
        if layout.colours is Colours.RGB:
            header["CTYPE3"] = "RGB"
        if output.metadata.mosaic:
            header[mosaics.KEY] = output.metadata.mosaic
        if number == 0:
            headers.stamp(header, output.stamp)
            text = tuple(item for item in output.metadata.text if item[0] != mosaics.KEY)
            for line in "\n".join(replace(output.metadata, text=text).comments()).splitlines():
                header.add_comment(line.encode("unicode_escape").decode())
        _write_picture(stream, output, planes, header, scaling)
