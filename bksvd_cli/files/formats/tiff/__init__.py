"""TIFF, with its dialects: BigTIFF, GeoTIFF, ImageJ, OME and Micro-Manager."""

from bksvd_cli.files.formats.tiff.reading import read, read_stamp
from bksvd_cli.files.formats.tiff.writing import write

__all__ = ["read", "read_stamp", "write"]
