"""Make a level of a pyramid anew from the restored plane."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bksvd_cli.files.conversion import step_off, to_type
from bksvd_cli.files.planes import Layout, Raster
from bksvd_cli.frames import Box, Frame, Samples

BAND_PIXELS = 2**21  # Of the larger plane, averaged at a time.


def even_edges(length: int, reduced: int) -> Samples:
    """Where each of `reduced` pixels begins among `length`, and where the last ends."""
    return np.arange(reduced + 1) * length // reduced


def reduce(
    read: Callable[[Box], Raster], edges: Sequence[Samples], layout: Layout, box: Box
) -> Raster:
    """A region of a level: the mean of the seen samples between the `edges` of rows and columns.

    Gaps stay gaps.
    """
    rows, columns = edges[0][box.top : box.bottom + 1], edges[1][box.left : box.right + 1]
    step = max(BAND_PIXELS * box.shape[0] // int(np.ptp(rows) * np.ptp(columns)), 1)
    parts = []
    for first in range(0, box.shape[0], step):
        band = rows[first : first + step + 1]
        raster = read(Box(*map(int, (band[0], columns[0], band[-1], columns[-1]))))
        starts = band[:-1] - band[0], columns[:-1] - columns[0]
        hidden = None if raster.alpha is None else raster.alpha[..., :1] == 0
        pixels = _average(raster.pixels, starts, layout, layout.nodata, hidden)
        alpha = None if raster.alpha is None else _average(raster.alpha, starts, layout)
        parts.append(Raster(pixels, alpha).joined())
    height, width = box.shape
    return Raster.split(np.concatenate(parts), replace(layout, height=height, width=width))


def _sums(values: Samples, starts: Sequence[Samples]) -> Samples:
    across = np.add.reduceat(values, starts[1], axis=1, dtype=np.float64)
    return np.add.reduceat(across, starts[0], axis=0)


def _average(
    samples: Samples,
    starts: Sequence[Samples],
    layout: Layout,
    nodata: float | None = None,
    hidden: Samples | None = None,
) -> Samples:
    marked = None if nodata is None else samples == layout.dtype.type(nodata)
    unseen, corners = Frame(samples, marked, hidden).unseen(), np.ix_(*starts)
    if unseen is None:
        sides = (np.diff(at, append=end) for at, end in zip(starts, samples.shape, strict=False))
        mean = _sums(samples, starts) / np.outer(*sides)[..., None]
    else:
        mean = _sums(np.where(unseen, 0, samples), starts) / np.maximum(_sums(~unseen, starts), 1)
    stored = to_type(mean, layout)
    if nodata is not None:
        step_off(stored, mean, stored == layout.dtype.type(nodata), nodata, layout)
    return stored if unseen is None else np.where(unseen[corners], samples[corners], stored)
