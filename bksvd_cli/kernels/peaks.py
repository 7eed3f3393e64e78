"""The peaks of a filtered plane, and the sky on a ring around each."""

import numpy as np

from bksvd_cli.frames import Flags, Floats, Indices
from bksvd_cli.kernels.compiler import kernel, step

PAIRS = 8  # Of opposite points on a ring.
HALF = np.float32(0.5)


@step
def _mirrored(plane: Floats, row: int, column: int) -> np.float32:
    last_row, last_column = plane.shape[0] - 1, plane.shape[1] - 1
    return plane[last_row - abs(last_row - abs(row)), last_column - abs(last_column - abs(column))]


@step
def _insert(ordered: Floats, count: int, value: np.float32) -> None:
    while count and ordered[count - 1] > value:
        ordered[count] = ordered[count - 1]
        count -= 1
    ordered[count] = value


@kernel
def mark_peaks(kept: Floats, lost: Floats, weight: np.float32, both: Floats, tops: Flags) -> None:
    """Fill `both` with weight * kept + lost, and mark its strict maxima, but for the border."""
    height, width = kept.shape
    for row in range(height):
        for column in range(width):
            both[row, column] = weight * kept[row, column] + lost[row, column]
    for row in range(1, height - 1):
        above, own, below, marks = both[row - 1], both[row], both[row + 1], tops[row, 1:]
        for i in range(width - 2):
            at, j, k = np.uint64(i), np.uint64(i + 1), np.uint64(i + 2)  # Unsigned, to vectorise.
            value = own[j]
            earlier = (
                (value > above[at]) & (value > above[j]) & (value > above[k]) & (value > own[at])
            )
            later = (
                (value >= own[k]) & (value >= below[at]) & (value >= below[j]) & (value >= below[k])
            )
            marks[at] = earlier & later


@kernel
def ring_skies(
    plane: Floats,
    rows: Indices,
    columns: Indices,
    ring: Indices,
    ceilings: Floats,
    work: Floats,
    out: Floats,
) -> None:
    """Fill `out` (2, peaks) with each ring's level and its roughness.

    ring (PAIRS, 2) has one point of each pair, and the plane is larger than its radius; work
    (2, PAIRS). Where two crossing pairs both lie above its ceiling, the level is infinite.
    """
    means, slopes = work[0], work[1]
    for i in range(len(rows)):
        row, column, lowest = rows[i], columns[i], np.float32(np.inf)
        for pair in range(0, PAIRS, PAIRS // 2):
            down, across = ring[pair, 0], ring[pair, 1]
            lowest = min(
                lowest,
                _mirrored(plane, row + down, column + across)
                + _mirrored(plane, row - down, column - across),
            )
        out[0, i] = out[1, i] = np.inf
        if HALF * lowest >= ceilings[i]:
            continue
        ridge = np.float32(-np.inf)
        for pair in range(PAIRS):
            down, across = ring[pair, 0], ring[pair, 1]
            one = _mirrored(plane, row + down, column + across)
            other = _mirrored(plane, row - down, column - across)
            _insert(means, pair, HALF * (one + other))
            _insert(slopes, pair, HALF * HALF * abs(one - other))
            ridge = max(ridge, min(one, other))
        # Opposite points cancel a slope. A neighbour raises one of them, but a line raises both.
        sky = HALF * (means[3] + means[4])
        out[0, i], out[1, i] = sky, max(means[5] - means[0], ridge - sky, slopes[3])
