"""A picture's rows as one zlib stream, whose strips are filtered and deflated on the pool."""

import zlib
from collections.abc import Callable, Iterator

import imagecodecs
import numpy as np

from bksvd_cli.files.planes import BYTE, Layout, Raster
from bksvd_cli.frames import Box, Samples
from bksvd_cli.parallel import ordered_map

UP_FILTER = 2  # One vectorised subtraction, and within a tenth of the size that slow filters reach.
STRIP_BYTES, TRIAL_BYTES = 2**20, 2**15
HEADER, EMPTY_LAST_BLOCK = b"\x78\x01", b"\x03\x00"
# Coding only runs suits photographs, and is the faster. Drawings and text repeat from further back.
STRATEGIES = zlib.Z_RLE, zlib.Z_DEFAULT_STRATEGY


def deflated(read: Callable[[Box], Raster], layout: Layout, depth: int) -> Iterator[bytes]:
    """The stream, in pieces. `depth` is the bits of a stored sample."""
    step = max(STRIP_BYTES * layout.height // layout.nbytes, 1)

    def strip(top: int) -> tuple[Samples, bytes]:
        raster = read(Box(max(top - 1, 0), 0, min(top + step, layout.height), layout.width))
        rows = _stored(raster.pixels if layout.key else raster.joined(), layout, depth)
        rows = rows if top else np.pad(rows, [(1, 0), (0, 0)])
        filtered = np.full((len(rows) - 1, 1 + rows.shape[1]), UP_FILTER, BYTE)
        np.subtract(rows[1:], rows[:-1], out=filtered[:, 1:])
        trial = filtered.ravel()[filtered.size // 2 :][:TRIAL_BYTES]
        best = min(STRATEGIES, key=lambda strategy: len(_blocks(trial, strategy)))
        return filtered, _blocks(filtered, best)

    checksum, tops = zlib.adler32(b""), range(0, layout.height, step)
    for top, (filtered, blocks) in zip(tops, ordered_map(strip, tops), strict=True):
        checksum = zlib.adler32(filtered.data, checksum)
        end = EMPTY_LAST_BLOCK + checksum.to_bytes(4) if top == tops[-1] else b""
        yield (b"" if top else HEADER) + blocks + end


def _stored(samples: Samples, layout: Layout, depth: int) -> Samples:
    """The bytes of each row."""
    rows = np.ascontiguousarray(samples).reshape(len(samples), -1)
    if depth < 8:
        packed = imagecodecs.packints_encode(rows, depth, runlen=layout.width)
        return np.frombuffer(packed, BYTE).reshape(len(rows), -1)
    if layout.top is not None:  # Only plain grey has fewer than 8 bits.
        rows = rows * np.uint8(255 // layout.top)
    return rows.astype(rows.dtype.newbyteorder(">"), copy=False).view(BYTE)


def _blocks(data: Samples, strategy: int) -> bytes:
    """They end on a whole byte, so that more can follow. libdeflate cannot do that."""
    coder = zlib.compressobj(zlib.Z_BEST_SPEED, wbits=-zlib.MAX_WBITS, strategy=strategy)
    return coder.compress(data.data) + coder.flush(zlib.Z_SYNC_FLUSH)
