"""Cutting patches out of planes, and adding them back.

A patch is a row of a matrix. Each of its own rows moves as one vector, so planes and matrices need
the spare room that `aligned_zeros` leaves behind them.
"""

import numpy as np

from bksvd_cli.frames import Floats, Indices
from bksvd_cli.kernels.compiler import kernel, step
from bksvd_cli.kernels.lanes import LANES, Pointer, load, pointer, splat, store

HALF = LANES // 2  # A shorter vector crosses fewer cache lines.


@step
def cut_patch(corner: Pointer, stride: int, size: int, patch: Pointer) -> None:
    """Copy a patch, and leave up to a vector of rubbish behind it."""
    if size <= HALF:
        for row in range(size):
            store(patch, row * size, load(corner, row * stride, HALF))
    else:
        for row in range(size):
            store(patch, row * size, load(corner, row * stride, LANES))


@step
def add_patch(
    patch: Pointer, size: int, weight: np.float32, taper: Pointer, stride: int, corner: Pointer
) -> None:
    """Add a patch, times `weight` and times `taper` (LANES, zero past `size`) along both axes."""
    if size <= HALF:
        narrow = load(taper, 0, HALF) * weight
        for row in range(size):
            part = load(patch, row * size, HALF) * (narrow * taper[row])
            store(corner, row * stride, load(corner, row * stride, HALF) + part)
    else:
        wide = load(taper, 0, LANES) * weight
        for row in range(size):
            whole = load(patch, row * size, LANES) * (wide * taper[row])
            store(corner, row * stride, load(corner, row * stride, LANES) + whole)


@kernel
def lattice(
    steps: tuple[int, int, int],
    start: tuple[int, int],
    rows: tuple[int, int],
    last: tuple[int, int],
    width: int,
    corners: Indices,
) -> int:
    """Fill `corners` as `Grid.corners` describes, up to the `last` row and column; count them."""
    (down, across, shear), count = steps, 0
    for row in range(rows[0], rows[1]):
        if (row + start[0]) % down and 0 < row < last[0]:
            continue
        first = ((row + start[0]) // down * shear + start[1]) % across
        for column in range(first - across if first else 0, last[1] + across, across):
            corners[count] = row * width + min(max(column, 0), last[1])
            count += not count or corners[count] != corners[count - 1]
    return count


@kernel
def cut_patches(plane: Floats, corners: Indices, size: int, patches: Floats) -> None:
    """Fill patches (n_patches, padded pixels) from flat `corners`, with zeros as padding."""
    pixels, length = pointer(plane), patches.shape[1]
    for i in range(len(corners)):
        patch = pointer(patches) + i * length
        cut_patch(pixels + corners[i], plane.shape[1], size, patch)
        store(patch, size * size, splat(0, LANES))


@kernel
def add_patches(
    patches: Floats,
    corners: Indices,
    weights: Floats,
    taper: Floats,
    size: int,
    sums: Floats,
    corner_weights: Floats,
) -> None:
    """Add weighted patches into `sums` (height, width), and each weight at its corner."""
    rows, target, tally = pointer(patches), pointer(sums), pointer(corner_weights)
    for i in range(len(corners)):
        patch = rows + i * patches.shape[1]
        add_patch(patch, size, weights[i], pointer(taper), sums.shape[1], target + corners[i])
        tally[corners[i]] += weights[i]


@kernel
def spread(corner_weights: Floats, taper: Floats, size: int, line: Floats, weights: Floats) -> None:
    """Turn weights at the patches' corners into the weight of each pixel.

    `line` is scratch space of width + LANES zeros.
    """
    height, width = corner_weights.shape
    source, target, sums = pointer(corner_weights), pointer(weights), pointer(line) + LANES
    for row in range(height):
        for column in range(0, width, LANES):
            down = splat(0, LANES)
            for i in range(min(size, row + 1)):
                down += load(source, (row - i) * width + column, LANES) * taper[i]
            store(sums, column, down)
        for column in range(0, width, LANES):
            across = splat(0, LANES)
            for j in range(size):
                across += load(sums, column - j, LANES) * taper[j]
            store(target, row * width + column, across)
