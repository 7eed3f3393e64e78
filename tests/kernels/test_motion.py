"""The kernels that follow motion, against plain slices."""

import numpy as np
from numpy.testing import assert_allclose

from bksvd_cli.kernels.lanes import aligned_copy, aligned_empty
from bksvd_cli.kernels.motion import BLOCK, SUPPORT, TAPS, distances, shift_blocks
from tests.scenes.noisy import random


def test_distances_and_the_edge_of_the_frame():
    one, other = map(aligned_copy, random().normal(size=(2, 41, 50)))
    corners, offsets = np.int32([[0, 3], [15, 26]]), np.int32([[1, -2], [0, 0]])
    out, wanted = np.empty((2, 5, 5), np.float32), np.full((2, 5, 5), np.inf)
    distances(one, other, corners, offsets, out)
    for block, i, j in np.ndindex(out.shape):
        (row, column), (top, left) = corners[block], corners[block] + offsets[block] + (i, j) - 2
        square = other[top:, left:][:SUPPORT, :SUPPORT]
        if min(top, left) >= 0 and square.shape == (SUPPORT, SUPPORT):
            wanted[block, i, j] = np.mean((one[row:, column:][:SUPPORT, :SUPPORT] - square) ** 2)
    assert_allclose(out, wanted, rtol=1e-5)


def test_each_block_gets_its_own_filter():
    padded = aligned_copy(random().normal(size=(2 * BLOCK + TAPS - 1, 3 * BLOCK + TAPS - 1)))
    taps = aligned_copy(random(1).normal(size=(2, 3, 2, TAPS)))
    out = aligned_empty(2 * BLOCK, 3 * BLOCK)
    shift_blocks(padded, taps, aligned_empty(BLOCK + TAPS, BLOCK), out)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (TAPS, TAPS))
    down, across = np.moveaxis(taps.repeat(BLOCK, 0).repeat(BLOCK, 1), 2, 0)
    assert_allclose(out, np.einsum("yxij,yxi,yxj->yx", windows, down, across), atol=1e-4)
