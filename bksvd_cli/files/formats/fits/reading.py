"""Find which of a FITS file's units are pictures."""

import gzip
import io
import math
import os
import re
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from bksvd_cli.errors import ImageError
from bksvd_cli.files.formats.fits import errors, headers
from bksvd_cli.files.formats.fits.headers import Scaling
from bksvd_cli.files.limits import PixelBudget
from bksvd_cli.files.metadata import Metadata, first_stamp
from bksvd_cli.files.orientation import BOTTOM_UP
from bksvd_cli.files.planes import Colours, Contents, Layout, Plane, Raster, damaged
from bksvd_cli.frames import Floats, Samples

GZIP_SIGNATURE = b"\x1f\x8b"
COPY_BYTES = 2**22
WIDEST_PIXEL_BYTES = 32  # A float64 with its error, weight and flags.
EXTENSION = b"XTENSION"
BLOCK_BYTES = 2880
UNPRINTABLE = re.compile(rb"[^ -~]")

# Most observatories' headers bend the standard somewhere, and truncation is checked here.
warnings.filterwarnings("ignore", category=AstropyWarning)


@dataclass(frozen=True)
class Unit:
    """A header with its data, and where both lie in the file.

    Attributes:
        shape: of an image, slowest axis first; empty for anything else.
        planes: those that it consists of, if it is a picture.
    """

    hdu: Any
    header: fits.Header
    start: int
    data_start: int
    stop: int
    shape: tuple[int, ...]
    planes: range = range(0)

    @property
    def compressed(self) -> bool:
        return isinstance(self.hdu, fits.CompImageHDU)


@dataclass(frozen=True)
class FitsStructure:
    stream: BinaryIO
    units: list[Unit]

    def stored_plane(self, unit: Unit, index: int) -> Any:
        """One plane of an image, unscaled."""
        if unit.compressed:
            return unit.hdu.section[(*map(int, np.unravel_index(index, unit.shape[:-2])), ...)]
        plane = np.empty(unit.shape[-2:], Scaling.of(unit.header).stored.newbyteorder(">"))
        self.stream.seek(unit.data_start + index * plane.nbytes)
        self.stream.readinto(plane.view(np.uint8).data)  # type: ignore[attr-defined]
        return plane.byteswap(inplace=True).view(plane.dtype.newbyteorder())


def _unpacked(stream: BinaryIO) -> Any:
    packed = stream.read(len(GZIP_SIGNATURE)) == GZIP_SIGNATURE
    stream.seek(0)
    return gzip.GzipFile(fileobj=stream) if packed else stream


def read_stamp(stream: BinaryIO) -> str | None:
    header = fits.Header.fromfile(_unpacked(stream))
    return first_stamp([str(header.get(headers.STAMP)).encode()])


def _spooled(packed: gzip.GzipFile, budget: PixelBudget) -> Any:
    """Unpacked into a temporary file, as gzip cannot seek. The first header is checked before."""
    header = fits.Header.fromfile(packed)
    if len(shape := _shape(header)) >= 2:
        budget.alone().spend(Layout.plain(shape[-2], shape[-1], 1), max(math.prod(shape[:-2]), 1))
    packed.seek(0)
    with tempfile.TemporaryFile() as spool:
        while piece := packed.read(COPY_BYTES):
            spool.write(piece)
            if spool.tell() > WIDEST_PIXEL_BYTES * budget.max_pixels + COPY_BYTES:
                raise ImageError("it unpacks to more than --max-pixels allows", "Raise that limit")
        return os.fdopen(os.dup(spool.fileno()), "rb")  # The file lasts as long as this handle.


def _shape(header: fits.Header) -> tuple[int, ...]:
    shape = tuple(header[f"NAXIS{axis}"] for axis in range(header["NAXIS"], 0, -1))
    return shape if all(shape) else ()


def _units(stream: BinaryIO, budget: PixelBudget) -> Iterator[Unit]:
    size, stop = stream.seek(0, io.SEEK_END), 0
    stream.seek(0)
    for hdu in fits.open(stream, memmap=False, do_not_scale_image_data=True):
        place = hdu.fileinfo()
        shape = _shape(hdu.header) if hdu.is_image and not hdu.header.get("GROUPS") else ()
        if len(shape) >= 2:
            budget.alone().spend(Layout.plain(shape[-2], shape[-1], 1), math.prod(shape[:-2]))
        if place["hdrLoc"] < stop or place["datSpan"] < 0:
            raise damaged("a header declares a negative size")
        stop = place["datLoc"] + place["datSpan"]
        unit = Unit(hdu, hdu.header, place["hdrLoc"], place["datLoc"], stop, shape)
        if unit.start == 0 and "XTENSION" in unit.header:
            raise damaged("its first header has no end")
        if not unit.compressed:  # astropy reads control characters but refuses to write them.
            stream.seek(unit.start)
            cards = UNPRINTABLE.sub(b" ", stream.read(unit.data_start - unit.start))
            unit = replace(unit, header=fits.Header.fromstring(cards))
        unit.header.tostring()  # A header that cannot be written fails now, before the work.
        needed = place["datSpan"] - BLOCK_BYTES + 1 if unit.compressed else hdu.size
        if unit.data_start + needed > size:  # Padding alone is often missing.
            raise EOFError
        yield unit
    stream.seek(stop)
    rest = stream.read(len(EXTENSION))
    if rest and EXTENSION.startswith(rest):  # astropy passes over a broken extension.
        raise EOFError


def read(stream: BinaryIO, budget: PixelBudget) -> Contents:
    if isinstance(packed := _unpacked(stream), gzip.GzipFile):
        stream = _spooled(packed, budget)
    native = FitsStructure(stream, list(_units(stream, budget)))
    units, primary = native.units, native.units[0].header
    images = [index for index, unit in enumerate(units) if len(unit.shape) >= 2]
    pictures = [index for index in images if not headers.is_companion(units[index].header)]
    if not images:
        raise ImageError("this FITS file holds no image, only tables or spectra", "Choose another")
    pictures = pictures or images[:1]  # A weight map on its own is what the user means.

    planes: list[Plane] = []
    errors_of = _errors_of(units, pictures)
    for index in pictures:
        unit, first = units[index], len(planes)
        planes.extend(_planes(native, index, errors_of.get(index), budget))
        units[index] = replace(unit, planes=range(first, len(planes)))
    main = units[pictures[0]]
    previews = [unit for unit in units[1:] if unit.header.get("EXTNAME") in headers.PREVIEW_NAMES]
    units[:] = [unit for unit in units if unit.planes or not any(unit is p for p in previews)]
    top_down = main.header.get("ROWORDER", primary.get("ROWORDER")) == "TOP-DOWN"
    outer = main.shape[: -2 - (planes[0].layout.channels > 1)]
    outer = outer if len(pictures) == 1 and len(planes) > 1 else ()
    metadata = Metadata(
        orientation=1 if top_down else BOTTOM_UP,
        axes=tuple(zip(_axes_of(main), outer, strict=False)),
        particular=("FITS header", *["other FITS units"] * (len(units) > len(pictures))),
        dropped=("thumbnail",) * bool(previews),
    )
    return Contents(planes, metadata, native, close=stream.close)


def _errors_of(units: Sequence[Unit], pictures: Sequence[int]) -> dict[int, tuple[Unit, float]]:
    """For each picture that has them, its errors and the power that makes deviations of them."""
    forms = {i: form for i, unit in enumerate(units) if (form := errors.form_of(unit.header))}
    found: dict[int, tuple[Unit, float]] = {}
    for index in sorted(forms.keys() - pictures, key=lambda index: (forms[index][0], index)):
        if alike := [other for other in pictures if units[other].shape == units[index].shape]:
            owner = errors.owner_of(index, alike, [unit.header for unit in units])
            found.setdefault(owner, (units[index], forms[index][1]))
    return found


def _planes(
    native: FitsStructure, number: int, stated: tuple[Unit, float] | None, budget: PixelBudget
) -> Iterator[Plane]:
    unit = native.units[number]
    scaling, count = Scaling.of(unit.header), math.prod(unit.shape[:-2])
    layout = scaling.layout(*unit.shape[-2:])
    budget.spend(layout, count)
    if unit.shape[-3:-2] == (3,) and _is_rgb(unit.header):
        layout = replace(layout, channels=3, colours=Colours.RGB)

    def values(source: Unit, first: int) -> Samples:
        indices, decode = range(first, first + layout.channels), Scaling.of(source.header).decode
        decoded = [decode(native.stored_plane(source, index)) for index in indices]
        return np.dstack(decoded) if len(decoded) > 1 else decoded[0][..., None]

    def decode(first: int) -> Raster:
        return Raster(values(unit, first))

    def std(first: int, source: Unit, power: float) -> Floats:
        return errors.as_std(values(source, first), power)

    bayer = headers.mosaic_in(unit.header) or headers.mosaic_in(native.units[0].header)
    # Three planes are a colour picture that was developed and kept the keyword.
    mosaic = bayer if count != 3 and min(layout.shape) >= 2 else None
    name, axes = str(unit.header.get("EXTNAME", "")).strip(), _axes_of(unit)
    for index in range(0, count, layout.channels):
        position = list(zip(axes, map(int, np.unravel_index(index, unit.shape[:-2])), strict=True))
        position = position[:-1] if layout.channels > 1 else position
        yield Plane(
            layout,
            partial(decode, index),
            # Planes of a cube share their noise, unless an axis runs over polarisations or bands.
            channel=(number, *(at for axis, at in position if axis == "C")),
            mosaic=mosaic,
            place=tuple((axis, at) for axis, at in position if axis != "C"),
            names=(name,) if name and layout.channels == 1 else (),
            std=stated and partial(std, index, *stated),
        )


def _is_rgb(header: fits.Header) -> bool:
    return any(str(header.get(key, "")).strip().upper() == "RGB" for key in ("CTYPE3", "CSPACE"))


def _axes_of(unit: Unit) -> list[str]:
    """Those beyond the first two, slowest first."""
    return [headers.axis_named(unit.header, axis) for axis in range(len(unit.shape), 2, -1)]
