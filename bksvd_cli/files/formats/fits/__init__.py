"""FITS: plain, tile-compressed or gzipped. astropy reads it and keeps its headers."""

from bksvd_cli.files.formats.fits.reading import read, read_stamp
from bksvd_cli.files.formats.fits.writing import write

__all__ = ["read", "read_stamp", "write"]
