"""Where patches lie, and how overlapping estimates become one image.

A patch is named by its corner: the flat index of its top-left pixel.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bksvd_cli.frames import Flags, Floats, Indices
from bksvd_cli.kernels import overlap
from bksvd_cli.kernels.lanes import LANES, aligned_copy, aligned_empty, aligned_zeros, padded
from bksvd_cli.parallel import ordered_map
from bksvd_cli.reports import Progress, no_progress

BAND_PIXELS = 1 << 14  # Samples in one chunk of work: a grey 256x256 still makes four,
LEAST_BAND_ROWS = 24  # but a wide image's bands are not mostly the margin that groups reach into.
MOST_BANDS = 16  # Each costs some Python, which threads cannot run side by side.


@dataclass(frozen=True)
class Grid:
    """A lattice of corners: every `down`-th row, every `across`-th column, each row moved along by
    `shear` more than the last. `origin` is where the array lies in the whole image, so that a tile
    meets the same lattice; `phase` shifts it.
    """

    down: int = 1
    across: int = 1
    shear: int = 0
    phase: int = 0
    origin: tuple[int, int] = (0, 0)

    def corners(self, shape: tuple[int, ...], size: int, first: int, stop: int) -> Indices:
        """The corners in rows `first` to `stop`. Border patches are added, so all is covered."""
        last = shape[-2] - size, shape[-1] - size
        stop = min(stop, last[0] + 1)
        rows, columns = max(stop - first, 0) // self.down + 3, last[1] // self.across + 3
        corners = np.empty(rows * columns, np.int32)
        start = self.origin[0] - self.phase, self.phase - self.origin[1]
        steps = self.down, self.across, self.shear
        return corners[: overlap.lattice(steps, start, (first, stop), last, shape[-1], corners)]


class Band(NamedTuple):
    """Weighted sums over some rows. The last plane of `sums` has each weight at its corner."""

    top: int
    sums: Floats


def cut_patches(plane: Floats, corners: Indices, size: int) -> Floats:
    """(n_patches, padded pixels), from a plane made by `aligned_copy`."""
    patches = aligned_zeros(len(corners), padded(size * size))
    overlap.cut_patches(plane, corners, size, patches)
    return patches


def taper_of(size: int, strength: float = 0.0) -> Floats:
    """Weights along a patch's side, which fall as a Gaussian to exp(-strength) at its edge."""
    taper = aligned_zeros(LANES)
    taper[:size] = np.exp(-strength * np.square((2 * np.arange(size) + 1 - size) / size))
    return taper


def spread(corner_values: Floats, size: int, taper: Floats) -> Floats:
    """For each pixel, the tapered sum over the patches that cover it. The input is aligned."""
    result = aligned_empty(*corner_values.shape)
    overlap.spread(corner_values, taper, size, aligned_zeros(result.shape[1] + LANES), result)
    return result


def patch_means(plane: Floats | Flags, size: int) -> Floats:
    """At each corner, the mean of that patch; pixels past the edge count as 0."""
    flipped = spread(aligned_copy(plane[::-1, ::-1]), size, taper_of(size) / np.float32(size))
    return flipped[::-1, ::-1]


def average_bands(
    estimate_band: Callable[[Indices], Band],
    grid: Grid,
    size: int,
    taper: Floats,
    fallback: Floats,
    *,
    wanted: Flags | None = None,
    stage: str = "",
    progress: Progress = no_progress,
) -> Floats:
    """Merge overlapping patch estimates p_i with weights w_i (Sec. VI), a band of rows at a time::

        x = sum_i w_i R_i' p_i / sum_i w_i R_i' 1

    Departure: the paper's weights are equal.

    Args:
        estimate_band: sums the estimates for some corners; called from the pool's threads.
        fallback: (planes, height, width), the result where no patch has any weight.
        wanted: (height, width); if given, only patches that touch one of these pixels are visited.
    """
    planes, height, width = fallback.shape
    touching = None if wanted is None else (patch_means(wanted, size) > 0).ravel()
    rows = max(LEAST_BAND_ROWS, BAND_PIXELS // (planes * width), -(-height // MOST_BANDS))
    firsts = range(0, height - size + 1, rows)

    def work(first: int) -> Band | None:
        corners = grid.corners((height, width), size, first, first + rows)
        if touching is not None:
            corners = corners[touching[corners]]
        return estimate_band(corners) if len(corners) else None

    sums = aligned_zeros(planes + 1, height, width)
    bands: Iterable[Band | None] = ordered_map(work, firsts)
    for done, band in enumerate(bands, 1):
        if band is not None:
            sums[:, band.top : band.top + band.sums.shape[1]] += band.sums
        progress(stage, done / len(firsts))
    weights, image = spread(sums[-1], size, taper), sums[:-1]
    uncovered = weights == 0
    if uncovered.any():
        weights[uncovered] = 1
        np.copyto(image, fallback, where=uncovered)
    image /= weights
    return image
