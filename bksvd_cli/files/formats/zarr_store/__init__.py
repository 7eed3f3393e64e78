"""OME-Zarr 0.4 and 0.5, and plain Zarr arrays. A store is a folder, so these take its path."""

from bksvd_cli.files.formats.zarr_store.reading import read, read_stamp
from bksvd_cli.files.formats.zarr_store.writing import ZarrOutput as StoreOutput

__all__ = ["StoreOutput", "read", "read_stamp"]
