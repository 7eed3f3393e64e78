"""The formats: their names, how their files begin, and what they can hold.

Each has a module here, which `capabilities.Format` describes.
"""

import importlib
import os
import re
import zlib
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from bksvd_cli.errors import ImageError, UsageError
from bksvd_cli.files.capabilities import (
    ACQUISITION,
    AXES,
    COLOUR_CODE,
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
_PACKED = tuple(2**bits - 1 for bits in range(1, 16) if bits != 8)
_FLOATS = ("float32", "float64")

# fmt: off
PNG = Format(
    "PNG", "png", (".png", ".apng"), rb"\x89PNG\r\n\x1a\n", types=_UP_TO_16_BITS, bilevel=True,
    alphas=1, pages=True, metadata=(*_PHOTO_METADATA, TIMING, MOSAIC, COLOUR_CODE))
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
    longest_side=65500, metadata=_PHOTO_METADATA, longest_block=65500, lossy=True,
    may_be_lossy=True)
WEBP = Format(
    "WebP", "webp", (".webp",), rb"RIFF....WEBP", channels=(3,), alphas=1, pages=True,
    longest_side=16383, metadata=(ICC, EXIF, XMP, TIMING), may_be_lossy=True)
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
AVIF = Format(
    "AVIF", "avif", (".avif",), rb"....ftyp(?:avi[fs]|m[is]f1(?:.{4}){1,8}?avi[fs])",
    tops=(1023, 4095), top_is_white=True, alphas=1, longest_side=16384,
    metadata=(ICC, EXIF, XMP, COLOUR_CODE), may_be_lossy=True)
HEIF = Format(
    "HEIC", "heif", (".heic", ".heif", ".hif"), rb"....ftyp(?:he[iv][cxms]|m[is]f1)",
    needs=("heif", "pi_heif"), written_as=AVIF, top_is_white=True, may_be_lossy=True)
JXL = Format(
    "JPEG XL", "jxl", (".jxl",), rb"\0\0\0\x0cJXL |\xff\x0a",
    types=(*_UP_TO_16_BITS, "float16", "float32"), tops=_PACKED, top_is_white=True, alphas=1,
    metadata=AVIF.metadata, may_be_lossy=True)
JP2 = Format(
    "JPEG 2000", "jp2", (".jp2", ".jpf", ".jpx"), rb"\0\0\0\x0cjP  ",
    types=(*_UP_TO_16_BITS, "int8", "int16"), tops=_PACKED, channels=None, cmyk=True, alphas=1,
    metadata=(ICC, EXIF, XMP, RESOLUTION), may_be_lossy=True)
J2K = replace(
    JP2, name="a bare JPEG 2000 codestream", suffixes=(".j2k", ".j2c", ".jpc"),
    signature=rb"\xff\x4f\xff\x51", dialect="bare", written_as=JP2)
DNG = Format("DNG", "raw", (".dng",), needs=("raw", "rawpy"), types=("uint16",), sensor_data=True)
RAW = replace(
    DNG, name="camera raw", written_as=DNG,
    suffixes=(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".erf", ".iiq", ".kdc", ".mef",
              ".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2",
              ".srf", ".srw", ".x3f"),
    signature=rb"II\*\0....(?:CR|IIII)|IIR[OS]|MMOR|IIU\0|FUJIFILM|....ftypcrx |FOVb|\0MRM"
              rb"|II.{4}HEAPCCDR")
MRC = Format(
    "MRC", "mrc", (".mrc", ".mrcs", ".map", ".ccp4", ".rec", ".ali", ".st"), rb".{208}MAP[ \0]",
    needs=("microscopy", "mrcfile"), types=("int8", "int16", "uint16", "float16", "float32"),
    channels=(1,), pages=True, metadata=(TEXT, SPACING))
CZI = Format(
    "CZI", "czi", (".czi",), b"ZISRAWFILE", needs=("microscopy", "czifile"), written_as=OME_TIFF)
ND2 = Format(
    "ND2", "nikon", (".nd2",), rb"\xda\xce\xbe\x0a", needs=("microscopy", "nd2"),
    written_as=OME_TIFF)
LIF = Format(
    "LIF", "lif", (".lif",), rb"p\0\0\0....\*....<\0", needs=("microscopy", "liffile"),
    written_as=OME_TIFF)
ZARR = Format(
    "OME-Zarr", "zarr_store", (".zarr", ".ome.zarr"), needs=("zarr", "zarr"), types=None,
    channels=None, pages=True, mixed_pages=True, metadata=(SPACING, NAMES, AXES), regions=True,
    store=True)
# fmt: on
# The formats that are written, and then the others.
FORMATS = (
    *(PNG, TIFF, OME_TIFF, JPEG, WEBP, BMP, GIF, PNM, PFM, FITS, FITS_GZ),
    *(AVIF, JXL, JP2, DNG, MRC, ZARR),
)
ALL_FORMATS = (*FORMATS, HEIF, J2K, RAW, CZI, ND2, LIF)

UNFINISHED = ".bksvd-unfinished"  # A folder in a store, for as long as that is being written.
_STORE_FILES = ("zarr.json", ".zgroup", ".zarray")
_VAGUE_SUFFIXES = (".map", ".rec", ".ali", ".st")  # Other programs use them for other things.
_UNSUPPORTED_SIGNATURES = {"Photoshop": rb"8BPS\0", "OpenEXR": rb"v/1\x01", "XISF": rb"XISF0100"}
_BY_SUFFIX = {suffix: format for format in ALL_FORMATS for suffix in format.suffixes}


def identify(head: bytes) -> Format | None:
    """The format of a file that begins with `head`. Raises for an image of a kind not read."""
    for format in (RAW, *ALL_FORMATS):  # Some raw files begin like any TIFF.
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


def format_in(stream: BinaryIO, name: str, *, quickly: bool = False) -> Format:
    """By the content. The name only decides between formats that begin alike.

    Args:
        quickly: take a TIFF for what its name says, without reading its directories.
    """
    head, named = stream.read(HEAD_BYTES), format_of(name)
    if not head:
        raise ImageError("the file is empty", "Copy or export it again")
    if (format := identify(head)) is None:
        names = ", ".join(format.name for format in ALL_FORMATS if not format.dialect)
        raise ImageError("this is not an image in a known format", f"Use one of {names}")
    if format is TIFF and not (quickly and named and named.is_like(TIFF)):
        sensors = importlib.import_module(f"{__name__}.tiff.sensors")
        if sensors.is_dng(stream):
            format = DNG
        elif named is RAW or sensors.is_raw(stream):
            format = RAW
    stream.seek(0)
    return ND2 if format is JP2 and named is ND2 else format  # As Nikon first wrote them.


def is_store(path: Path) -> bool:
    """Whether a folder is one image, in Zarr's format."""
    return any(os.path.isfile(path / name) for name in _STORE_FILES)  # noqa: PTH113


def looks_like_image(path: Path) -> bool:
    """Whether a folder run should try this file, so that a broken image is named, not skipped."""
    if format_of(path.name) and path.suffix.lower() not in _VAGUE_SUFFIXES:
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
    if format and format.written_as:
        instead = format.written_as.suffixes[0][1:]
        raise UsageError(f"The format '{extension}' is read, but not written. Choose {instead}.")
    if format is None:
        known = ", ".join(format.suffixes[0][1:] for format in FORMATS)
        raise UsageError(f"Cannot write the format '{extension}'. Choose one of {known}.")
    return format
