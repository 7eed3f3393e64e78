"""FITS: plain, tile-compressed or gzipped. astropy reads it and keeps its headers."""

from importlib.util import find_spec

from bksvd_cli.errors import ImageError

if find_spec("astropy") is None:
    raise ImageError(
        "FITS needs astropy, which is not installed",
        'Run pip install ".[fits]" in the folder of the bksvd source, or pip install astropy',
    )

from bksvd_cli.files.formats.fits.reading import read, read_stamp
from bksvd_cli.files.formats.fits.writing import write

__all__ = ["read", "read_stamp", "write"]
