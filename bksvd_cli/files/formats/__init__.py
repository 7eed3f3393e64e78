"""The formats: their names, how their files begin, and what they can hold.

Each has a module here, which `capabilities.Format` describes.
"""

import re
import zlib
from dataclasses import replace
from pathlib import Path

from bksvd_cli.errors import ImageError, UsageError
from bksvd_cli.files.capabilities import (
    ACQUISITION,
    EXIF,
    ICC,
    MOSAIC,
    NAMES,
    NODATA,
    RESOLUTION,
    SPACING,
    TEXT,
    TIMING,
    XMP,
    Format,
)

HEAD_BYTES = 1024  # Enough for any signature, also behind a gzip header with its file name.
GZIP_WINDOW = 31  # zlib's code for a stream with a gzip header.

_PHOTO_METADATA = (ICC, EXIF, XMP, RESOLUTION, TEXT)
_UP_TO_16_BITS = ("uint8", "uint16")
_FITS_SUFFIXES, _FITS_SIGNATURE = (".fits", ".fit", ".fts"), b"SIMPLE  ="
_UP_TO_32_BITS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32))
_FLOATS = ("float32", "float64")

# fmt: off
PNG = Format(
    "PNG", "png", (".png", ".apng"), rb"\x89PNG\r\n\x1a\n", types=_UP_TO_16_BITS, bilevel=True,
    alphas=1, pages=True, metadata=(*_PHOTO_METADATA, TIMING, MOSAIC))
TIFF = Format(
    "TIFF", "tiff", (".tif", ".tiff", ".btf", ".tf8"), rb"II[*+]\0|MM\0[*+]", types=None,
    bilevel=True, channels=None, cmyk=True, alphas=2**16, pages=True, mixed_pages=True,
    metadata=(*_PHOTO_METADATA, NODATA, MOSAIC), any_orientation=True, maps=True, regions=True)
OME_TIFF = replace(
    TIFF, name="OME-TIFF", suffixes=(".ome.tif", ".ome.tiff", ".ome.btf"), signature=None,
    dialect="ome", types=(*_UP_TO_32_BITS, *_FLOATS), bilevel=False,
    metadata=(*TIFF.metadata, SPACING, NAMES, ACQUISITION))
JPEG = Format(
    "JPEG", "jpeg", (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"), rb"\xff\xd8\xff", cmyk=True,
    longest_side=65500, metadata=_PHOTO_METADATA, longest_block=65500, lossy=True)
WEBP = Format(
    "WebP", "webp", (".webp",), rb"RIFF....WEBP", channels=(3,), alphas=1, pages=True,
    longest_side=16383, metadata=(ICC, EXIF, XMP, TIMING))
BMP = Format(
    "BMP", "bmp", (".bmp",), rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0", alphas=1,
    metadata=(ICC, RESOLUTION))
GIF = Format(
    "GIF", "gif", (".gif",), rb"GIF8[79]a", alphas=1, soft_alpha=False, pages=True,
    longest_side=65535, metadata=(TEXT, TIMING), quantised=True)
PNM = Format(
    "PNM", "pnm", (".pnm", ".pgm", ".ppm", ".pbm"),
    rb"P[1-6](?:(?:\s|#[^\r\n]*+)++\d++){2}|P[1-6]\s*#", types=_UP_TO_16_BITS,
    tops=range(1, 2**16), metadata=(TEXT, MOSAIC))
PFM = Format("PFM", "pfm", (".pfm",), rb"P[fF]\s+\d+\s+\d+\s", types=("float32",))
FITS = Format(
    "FITS", "fits", (*_FITS_SUFFIXES, ".fits.fz", ".fz"), _FITS_SIGNATURE,
    needs=("fits", "astropy"), types=(*_UP_TO_32_BITS, "int64", "uint64", *_FLOATS), channels=None,
    pages=True, mixed_pages=True, metadata=(TEXT, NODATA, MOSAIC), orientation=4, maps=True)
FITS_GZ = replace(
    FITS, name="gzipped FITS", suffixes=tuple(f"{suffix}.gz" for suffix in _FITS_SUFFIXES),
    signature=None, dialect="gzip")
# fmt: on
FORMATS = (PNG, TIFF, OME_TIFF, JPEG, WEBP, BMP, GIF, PNM, PFM, FITS, FITS_GZ)

_RAW_SIGNATURE = rb"II\*\0....CR|IIR[OS]|MMOR|IIU\0|FUJIFILM|....ftypcrx |FOVb|\0MRM|II.{4}HEAPCCDR"
_UNSUPPORTED_SIGNATURES = {
    "HEIF or AVIF": rb"....ftyp(?:hei[cx]|mif1|avi[fs])",
    "JPEG XL": rb"\0\0\0\x0cJXL |\xff\x0a",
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
    for format in FORMATS:
        if format.signature and re.match(format.signature, head, re.DOTALL):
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
