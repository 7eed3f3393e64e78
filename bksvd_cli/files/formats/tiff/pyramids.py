"""Make a level of a pyramid anew from the restored plane."""

import numpy as np

from bksvd_cli.files.conversion import step_off, to_type
from bksvd_cli.files.planes import Layout, Raster
from bksvd_cli.frames import Frame, Samples


def reduce(raster: Raster, layout: Layout) -> Raster:
    """Average the seen samples under each pixel of `layout`; gaps stay gaps."""
    hidden = None if raster.alpha is None else raster.alpha[..., :1] == 0
    pixels = _average(raster.pixels, layout, layout.nodata, hidden)
    return Raster(pixels, None if raster.alpha is None else _average(raster.alpha, layout))


def _average(
    samples: Samples, layout: Layout, nodata: float | None = None, hidden: Samples | None = None
) -> Samples:
    rows = np.arange(layout.height + 1) * samples.shape[0] // layout.height
    columns = np.arange(layout.width) * samples.shape[1] // layout.width
    reduced = samples[np.ix_(rows[:-1], columns)]
    for row, out in enumerate(reduced):
        under = slice(rows[row], rows[row + 1])
        band = samples[under]
        marked = None if nodata is None else band == layout.dtype.type(nodata)
        unseen = Frame(band, marked, None if hidden is None else hidden[under]).unseen()
        seen = np.ones(band.shape, np.bool_) if unseen is None else ~unseen
        total = np.add.reduceat(band.sum(axis=0, dtype=np.float64, where=seen), columns)
        mean = total / np.maximum(np.add.reduceat(seen.sum(axis=0), columns), 1)
        stored = to_type(mean, layout)
        if nodata is not None:
            step_off(stored, mean, stored == layout.dtype.type(nodata), nodata, layout)
        np.copyto(out, stored, where=seen[0, columns])
    return reduced
