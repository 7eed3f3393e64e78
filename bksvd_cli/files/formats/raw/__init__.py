"""Camera raw. LibRaw reads the sensor's samples, which are restored as they are and become DNG."""

from bksvd_cli.files.formats.raw.reading import read
from bksvd_cli.files.formats.raw.writing import write
from bksvd_cli.files.formats.tiff import read_stamp

__all__ = ["read", "read_stamp", "write"]
