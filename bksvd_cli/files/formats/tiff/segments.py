"""A page's strips or tiles, decoded one at a time: for a region, and where tifffile errs."""

import copy
import math
from functools import partial
from typing import Any

import imagecodecs
import numpy as np

from bksvd_cli.files.blocks import RecentBlocks, assemble
from bksvd_cli.files.formats.tiff.pages import UNCOMPRESSED, Photometric
from bksvd_cli.frames import Box, Samples
from bksvd_cli.parallel import free_threads

JPEG, LERC = 7, 34887
OLD_JPEG = 6
THREADED_BYTES = 2**23  # Worth starting threads for, and read from the file at a time.
RUN_BYTES = (
    2**20
)  # Plain strips are read in runs of rows of about this size, however long they are.


def is_sparse(page: Any) -> bool:
    """GDAL leaves out the strips and tiles that hold no data, with neither offset nor length."""
    return (0, 0) in zip(page.dataoffsets, page.databytecounts, strict=False)


class SegmentReader:
    """Gives samples shaped as tifffile does: (separate samples, 1, height, width, interleaved)."""

    def __init__(self, page: Any, nodata: float | None, recent: RecentBlocks) -> None:
        self._page, self._key, self._recent = page, page.keyframe, recent
        key = self._key
        self._blank = nodata if nodata is not None and _fits(nodata, key.dtype) else 0
        self._sparse = is_sparse(page)
        self._plain = key.compression == UNCOMPRESSED and key.is_final and not self._sparse
        self._jpeg_bands = (
            key.compression == JPEG and key.photometric <= Photometric.GREY and key.shaped[4] == 3
        )

    @property
    def has_regions(self) -> bool:
        return self._key.compression != OLD_JPEG and not self._key.is_ndpi

    def whole(self, behind: int = 0) -> Samples:
        """`behind` counts the planes of a stack that lists only its first page."""
        key = self._key
        if behind or self._sparse or self._jpeg_bands or key.compression == LERC:
            return self.region(Box(0, 0, *key.shaped[2:4]), behind, cached=False)
        workers = free_threads() if key.nbytes >= THREADED_BYTES else 1
        return self._page.asarray(maxworkers=workers, buffersize=THREADED_BYTES).reshape(key.shaped)

    def region(self, box: Box, behind: int = 0, *, cached: bool = True) -> Samples:
        layers, _, height, width, samples = self._key.shaped
        out = np.empty((layers, 1, *box.shape, samples), self._key.dtype)
        shape = self._shape()
        down, across = -(-height // shape[0]), -(-width // shape[1])

        def block(layer: int, row: int, column: int) -> Samples:
            if self._plain:
                decode = partial(self._rows, behind * layers + layer, row * shape[0], shape[0])
            else:
                decode = partial(self._segment, (layer * down + row) * across + column)
            name = self._page.offset, behind, layer, row, column
            return self._recent.get(name, decode) if cached else decode()

        for layer in range(layers):
            assemble(out[layer, 0], box, shape, partial(block, layer))
        return out

    def _shape(self) -> tuple[int, int]:
        key, (_, _, height, width, samples) = self._key, self._key.shaped
        if self._plain:
            return max(RUN_BYTES // (width * samples * key.dtype.itemsize), 1), width
        if key.is_tiled:
            return key.tilelength, key.tilewidth
        return min(key.rowsperstrip, height) or height, width

    def _rows(self, layer: int, top: int, count: int) -> Samples:
        file, (_, _, height, width, samples) = self._key.parent, self._key.shaped
        dtype, row = np.dtype(self._key.dtype).newbyteorder(file.byteorder), width * samples
        file.filehandle.seek(
            self._page.dataoffsets[0] + (layer * height + top) * row * dtype.itemsize
        )
        values = file.filehandle.read_array(dtype, min(count, height - top) * row)
        return values.reshape(-1, width, samples)

    def _segment(self, index: int) -> Samples:
        key, length, (rows, columns) = self._key, self._page.databytecounts[index], self._shape()
        samples = key.shaped[4]
        if not length:
            return np.broadcast_to(np.array(self._blank, key.dtype), (rows, columns, samples))
        key.parent.filehandle.seek(self._page.dataoffsets[index])
        data = key.parent.filehandle.read(length)
        if key.compression == LERC:
            return self._lerc(data, columns, samples)
        if self._jpeg_bands and not key.is_jfif:
            # libtiff codes bands as they are, but libjpeg takes any three for YCbCr unless told.
            key = copy.copy(key)
            vars(key).pop("decode", None)
            key.photometric, key.extrasamples = Photometric.RGB, ()
        return key.decode(data, index, jpegtables=self._page.jpegtables)[0][0]

    def _lerc(self, data: bytes, columns: int, samples: int) -> Samples:
        """tifffile drops the mask, which stands for NaN, or for an alpha that is all or nothing."""
        values, valid = imagecodecs.lerc_decode(data, masks=True)
        if valid is not None and valid.ndim == 3:  # A mask for each band, and the bands apart.
            values, valid = np.moveaxis(values, 0, -1), np.moveaxis(valid, 0, -1)
        values = values.reshape(len(values), columns, -1)
        valid = np.True_ if valid is None else valid.reshape(len(values), columns, -1)
        if values.shape[2] == samples - 1:
            return np.dstack(
                [values, np.broadcast_to(valid * np.uint8(255), values[..., :1].shape)]
            )
        blank = math.nan if values.dtype.kind == "f" else self._blank
        return np.where(valid, values, values.dtype.type(blank))


def _fits(value: float, dtype: np.dtype[Any]) -> bool:
    if dtype.kind == "f":
        return not abs(value) > float(np.finfo(dtype).max)
    return dtype.kind in "ui" and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
