"""The formats: their names, how their files begin, and what they can hold.

Each has a module here with `read`, `write` and `read_stamp`, imported when the format is first met.
"""

import importlib
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from bksvd_cli.errors import ImageError, UsageError

STAMP_PREFIX = "bksvd "
HEAD_BYTES = 1024  # Enough for any signature, also behind a gzip header with its file name.
GZIP_WINDOW = 31  # zlib's code for a stream with a gzip header.

ICC, EXIF, XMP = "ICC profile", "EXIF", "XMP"
RESOLUTION, TEXT, TIMING, NODATA = "resolution", "text", "animation timing", "no-data value"


@dataclass(frozen=True)
class Format:
    """A file format, and the most that it can hold.

    Attributes:
        suffixes: the usual one first.
        types: NumPy's names for the types of sample; None for any.
        channels: the counts of channels beside alpha; None for any.
        longest_side: in pixels.
        metadata: what it takes over from another format.
    """

    name: str
    module: str
    suffixes: tuple[str, ...]
    types: tuple[str, ...] | None = ("uint8",)
    channels: tuple[int, ...] | None = (1, 3)
    cmyk: bool = False
    alpha: bool = False
    pages: bool = False
    longest_side: int = 2**31 - 1
    metadata: tuple[str, ...] = ()

    def codec(self) -> ModuleType:
        return importlib.import_module(f"{__name__}.{self.module}")


_PHOTO_METADATA = (ICC, EXIF, XMP, RESOLUTION, TEXT)
_UP_TO_16_BITS = ("uint8", "uint16")
_FITS_SUFFIXES = (".fits", ".fit", ".fts")
_FITS_TYPES = (
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("float32", "float64"),
)

# fmt: off
PNG = Format("PNG", "png", (".png", ".apng"), _UP_TO_16_BITS, alpha=True, pages=True,
             metadata=(*_PHOTO_METADATA, TIMING))
TIFF = Format("TIFF", "tiff", (".tif", ".tiff", ".ome.tif", ".ome.tiff", ".btf", ".tf8"), None,
              None, cmyk=True, alpha=True, pages=True, metadata=(*_PHOTO_METADATA, NODATA))
JPEG = Format("JPEG", "jpeg", (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"), cmyk=True,
              longest_side=65500, metadata=_PHOTO_METADATA)
WEBP = Format("WebP", "webp", (".webp",), alpha=True, pages=True, longest_side=16383,
              metadata=(ICC, EXIF, XMP, TIMING))
BMP = Format("BMP", "bmp", (".bmp",), alpha=True, metadata=(ICC, RESOLUTION))
GIF = Format("GIF", "gif", (".gif",), alpha=True, pages=True, longest_side=65535,
             metadata=(TEXT, TIMING))
PNM = Format("PNM", "pnm", (".pnm", ".pgm", ".ppm", ".pbm"), _UP_TO_16_BITS, metadata=(TEXT,))
PFM = Format("PFM", "pfm", (".pfm",), ("float32",))
FITS = Format("FITS", "fits", (*_FITS_SUFFIXES, ".fits.fz", ".fz"), _FITS_TYPES, None, pages=True,
              metadata=(TEXT, NODATA))
FITS_GZ = Format("gzipped FITS", "fits", tuple(f"{suffix}.gz" for suffix in _FITS_SUFFIXES),
                 _FITS_TYPES, None, pages=True, metadata=FITS.metadata)
# fmt: on
FORMATS = (PNG, TIFF, JPEG, WEBP, BMP, GIF, PNM, PFM, FITS, FITS_GZ)

_FITS_SIGNATURE = b"SIMPLE  ="
_SIGNATURES = {
    PNG: rb"\x89PNG\r\n\x1a\n",
    TIFF: rb"II[*+]\0|MM\0[*+]",
    JPEG: rb"\xff\xd8\xff",
    WEBP: rb"RIFF....WEBP",
    BMP: rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    GIF: rb"GIF8[79]a",
    PNM: rb"P[1-6](?:(?:\s|#[^\r\n]*+)++\d++){2}|P[1-6]\s*#",
    PFM: rb"P[fF]\s+\d+\s+\d+\s",
    FITS: _FITS_SIGNATURE,
}
_RAW_SIGNATURE = rb"II\*\0....CR|IIR[OS]|MMOR|IIU\0|FUJIFILM|....ftypcrx |FOVb|\0MRM|II.{4}HEAPCCDR"
_UNSUPPORTED_SIGNATURES = {
    "HEIF or AVIF": rb"....ftyp(?:hei[cx]|mif1|avi[fs])",
    "JPEG XL": rb"\0\0\0\x0cJXL ",
    "JPEG 2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "Photoshop": rb"8BPS\0",
    "OpenEXR": rb"v/1\x01",
    "XISF": rb"XISF0100",
}
_BY_SUFFIX = {suffix: format for format in FORMATS for suffix in format.suffixes}


def camera_raw() -> ImageError:
    return ImageError(
        "this is a camera raw file, which holds sensor data and no finished picture",
        "Develop it to a 16-bit TIFF with darktable or RawTherapee, and restore that",
    )


def identify(head: bytes) -> Format | None:
    """The format of a file that begins with `head`. Raises for an image of a kind not read."""
    if re.match(_RAW_SIGNATURE, head, re.DOTALL):
        raise camera_raw()
    for format, signature in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return format
    for name, signature in _UNSUPPORTED_SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            raise ImageError(f"{name} files are not supported", "Convert it to PNG or TIFF first")
    try:
        unpacked = zlib.decompressobj(GZIP_WINDOW).decompress(head, len(_FITS_SIGNATURE))
    except zlib.error:
        return None
    return FITS_GZ if unpacked == _FITS_SIGNATURE else None


def looks_like_image(path: Path) -> bool:
    """Whether a folder run should try this file, so that a broken image is named, not skipped."""
    if format_of(path.name):
        return True
    try:
        with path.open("rb") as stream:
            return identify(stream.read(HEAD_BYTES)) is not None
    except (OSError, ImageError):
        return True


def lossless_for(*, cmyk: bool, alike: bool = True) -> Format:
    """The format that takes a lossy picture's place; `alike` if its pages have one layout."""
    return PNG if alike and not cmyk else TIFF


def split_name(name: str) -> tuple[str, str]:
    """A file name's stem and extension, which may be a double one such as `.fits.gz`."""
    suffixes = Path(name).suffixes
    double = "".join(suffixes[-2:])
    suffix = double if double.lower() in _BY_SUFFIX else "".join(suffixes[-1:])
    return name.removesuffix(suffix), suffix


def format_of(name: str) -> Format | None:
    """The format that a file name's extension stands for."""
    return _BY_SUFFIX.get(split_name(name)[1].lower())


def format_named(extension: str) -> Format:
    """The format for an extension such as `tif` or `.JPG`."""
    format = _BY_SUFFIX.get("." + extension.lower().removeprefix("."))
    if format is None:
        known = ", ".join(format.suffixes[0][1:] for format in FORMATS)
        raise UsageError(f"Cannot write the format '{extension}'. Choose one of {known}.")
    return format
