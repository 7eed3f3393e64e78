"""What a FITS header says about its data, and how it must change for an output."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from astropy.io.fits import Card, Header

from bksvd_cli.files.conversion import bands, step_off, to_type
from bksvd_cli.files.mosaics import shifted
from bksvd_cli.files.planes import Colours, Layout
from bksvd_cli.frames import Box, Samples

STAMP = "BKSVD"
TYPES = {8: "u1", 16: "i2", 32: "i4", 64: "i8", -32: "f4", -64: "f8"}
SCALING = ("BSCALE", "BZERO", "BLANK")
CHECKSUMS = ("CHECKSUM", "DATASUM")
EXTREMES = ("DATAMIN", "DATAMAX")
BAYER_KEYS = ("BAYERPAT", "COLORTYP", "CFAIMAGE")
BAYER_PATTERN = re.compile(r"RGGB|BGGR|GRBG|GBRG|GRGB|GBGR|RGBG|BGRG|[CMYG]{4}|TRUE")
# The words by which observatories name errors, weights, quality flags and calibration tables.
NOT_A_PICTURE = re.compile(
    r"(?:.*[^A-Z])?(?:"
    r"ERR(?:ORS?|S)?|UNC(?:ERT\w*)?|SIG(?:MA)?|STD(?:DEV)?|STAT|RMS|NOISE|I?VAR(?:IANCE)?|INVVAR|"
    r"WHT|WEIGHTS?|WGT|DQ|\w+DQ|QUAL(?:ITY)?|FLAGS?|\w*MASK|MSK|BPM|CTX|CON(?:TEXT)?|COV(?:ERAGE)?|"
    r"N?SAMP|TIME|EXP(?:OSURE|MAP|TIME)?|AREA|WAVE(?:LENGTH)?|WCSDVARR|D2IMARR|SEG(?:MAP)?|PSF|"
    r"APERTURE|THUMB(?:NAIL)?|PREVIEW"
    r")(?:[^A-Z].*)?"
)
AXES = {
    "C": ("STOKES", "BAND"),
    "T": ("TIME", "UTC", "TAI", "TT", "TDB", "TCB", "TCG", "UT1", "GPS", "MJD", "JD"),
    "E": ("FREQ", "ENER", "WAVN", "VRAD", "WAVE", "VOPT", "ZOPT", "AWAV", "VELO", "BETA", "FELO"),
    "Z": ("Z", "DEPTH"),
}
PREVIEW_NAMES = ("THUMBNAIL", "THUMB", "PREVIEW")
PLANE_ROLE_KEYS = ("EXTNAME", "HDUCLAS2", "EXTTYPE")


def is_companion(header: Header) -> bool:
    """Whether the data are errors, weights or flags that belong to a picture."""
    names = (str(header.get(key, "")).strip().upper() for key in PLANE_ROLE_KEYS)
    return any(NOT_A_PICTURE.fullmatch(name) for name in names)


def mosaic_in(header: Header) -> str | None:
    """The colours of the filter, if there is one. Those of one that is not named are numbered."""
    values = (str(header.get(key, "")).strip().upper() for key in BAYER_KEYS)
    found = next((v.replace("TRUE", "1234") for v in values if BAYER_PATTERN.fullmatch(v)), None)
    rows, columns = (
        int(_number(header, f"{axis}BAYROFF", _number(header, f"BAYOFF{axis}", 0))) for axis in "YX"
    )
    return found and shifted(found, rows, columns)


def axis_named(header: Header, axis: int) -> str:
    """tifffile's letter for what an axis of a cube runs over, and C for separate channels."""
    kind = str(header.get(f"CTYPE{axis}", "")).strip().upper().partition("-")[0]
    return next((letter for letter, kinds in AXES.items() if kind in kinds), "Q")


def _number(header: Header, key: str, default: Any) -> Any:
    value = header.get(key)
    return value if isinstance(value, int | float) and math.isfinite(value) else default


@dataclass(frozen=True)
class Scaling:
    """How values are stored: value = stored * scale + zero."""

    stored: np.dtype[Any]
    scale: float = 1
    zero: float = 0
    blank: int | None = None

    @classmethod
    def of(cls, header: Header) -> "Scaling":
        stored = np.dtype(TYPES[header["BITPIX"]])
        blank = _number(header, "BLANK", None) if stored.kind != "f" else None
        if blank is not None and not np.iinfo(stored).min <= blank <= np.iinfo(stored).max:
            blank = None
        return cls(stored, _number(header, "BSCALE", 1) or 1, _number(header, "BZERO", 0), blank)

    @classmethod
    def holding(cls, layout: Layout) -> "Scaling":
        size, kind = layout.dtype.itemsize, layout.dtype.kind
        stored = np.dtype(TYPES[8 * size * (-1 if kind == "f" else 1)])
        zero = 0 if stored == layout.dtype else _sign_offset(stored)
        return cls(stored, 1, zero, None if layout.nodata is None else int(layout.nodata) - zero)

    @property
    def _flips_sign(self) -> bool:
        """FITS stores unsigned words, and signed bytes, shifted by half their range."""
        return self.stored.kind != "f" and (self.scale, self.zero) == (1, _sign_offset(self.stored))

    @property
    def _scaled(self) -> bool:
        return (self.scale, self.zero) != (1, 0) and not self._flips_sign

    def layout(self, height: int, width: int) -> Layout:
        if self._scaled:
            return Layout(height, width, 1, np.dtype(np.float64), Colours.GREY)
        dtype = self.stored
        if self._flips_sign:
            dtype = np.dtype(f"{'i' if dtype.kind == 'u' else 'u'}{dtype.itemsize}")
        nodata = None if self.blank is None else int(self.blank) + int(self.zero)
        return Layout(height, width, 1, dtype, Colours.GREY, nodata=nodata)

    def decode(self, stored: Samples) -> Samples:
        stored = stored.astype(self.stored, copy=False)
        if not self._scaled:
            return self._flipped(stored, self.layout(1, 1).dtype)
        values = stored * np.float64(self.scale) + self.zero
        if self.blank is not None:
            values[stored == self.blank] = np.nan
        return values

    def encode(self, values: Samples) -> Samples:
        if not self._scaled:
            return self._flipped(values, self.stored)
        layout = replace(self.layout(*values.shape), dtype=self.stored)
        stored = np.empty(values.shape, self.stored)
        for rows in bands(values):
            exact = (values[rows] - self.zero) / self.scale
            stored[rows] = to_type(exact, layout)
            if self.blank is not None:
                step_off(stored[rows], exact, stored[rows] == self.blank, self.blank, layout)
                stored[rows][np.isnan(exact)] = self.blank
        return stored

    def _flipped(self, samples: Samples, dtype: np.dtype[Any]) -> Samples:
        if not self._flips_sign:
            return samples
        unsigned = np.dtype(f"u{dtype.itemsize}")
        return (samples.view(unsigned) ^ unsigned.type(2 ** (8 * dtype.itemsize - 1))).view(dtype)

    def state(self, header: Header) -> None:
        header["BITPIX"] = 8 * self.stored.itemsize * (-1 if self.stored.kind == "f" else 1)
        remove(header, *SCALING)
        if self.zero:
            header["BSCALE"], header["BZERO"] = self.scale, self.zero
        if self.blank is not None:
            header["BLANK"] = self.blank


def _sign_offset(stored: np.dtype[Any]) -> int:
    return -128 if stored.kind == "u" else 2 ** (8 * stored.itemsize - 1)


def remove(header: Header, *keys: str) -> None:
    for key in keys:
        header.remove(key, ignore_missing=True, remove_all=True)


def stamp(header: Header, text: str) -> None:
    remove(header, STAMP)
    header[STAMP] = text
    if len(header.cards[STAMP].image) > Card.length and "LONGSTRN" not in header:
        header.insert(STAMP, ("LONGSTRN", "OGIP 1.0", "Strings may go on in CONTINUE cards"))


def crop(header: Header, box: Box) -> None:
    """Restate the size, and shift every origin so that each pixel keeps its place on the sky."""
    for axis, start, stop in ((1, box.left, box.right), (2, box.top, box.bottom)):
        header[f"NAXIS{axis}"] = stop - start
        pattern = re.compile(rf"(?:CRPIX|CRVAL|CTYPE){axis}([A-Z]?)")
        for system in sorted({found[1] for key in header if (found := pattern.fullmatch(key))}):
            header[f"CRPIX{axis}{system}"] = _number(header, f"CRPIX{axis}{system}", 0) - start
        header[f"LTV{axis}"] = _number(header, f"LTV{axis}", 0) - start  # IRAF's and DS9's origin.
        if f"CNPIX{axis}" in header:  # The corner on a survey's plate.
            header[f"CNPIX{axis}"] = _number(header, f"CNPIX{axis}", 0) + start
    remove(header, "DATASEC", "TRIMSEC", "BIASSEC")


def shift_lookup_table(header: Header, box: Box) -> None:
    """A table of distortions is indexed by the picture's pixels."""
    if header.get("EXTNAME") in ("WCSDVARR", "D2IMARR"):
        for axis, start in ((1, box.left), (2, box.top)):
            header[f"CRVAL{axis}"] = _number(header, f"CRVAL{axis}", 0) - start
