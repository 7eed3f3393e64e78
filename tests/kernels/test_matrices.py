import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

from bksvd_cli.kernels import matrices
from bksvd_cli.kernels.lanes import aligned_copy, aligned_zeros, pointer


@njit
def multiply(a, a_row, a_column, b, add, out):
    shape = (len(out), len(b), out.shape[1])
    matrices.multiply(pointer(a), a_row, a_column, pointer(b), shape, add, pointer(out))


@njit
def transpose(matrix, out):
    matrices.transpose(pointer(matrix), matrix.shape[0], matrix.shape[1], pointer(out))


@njit
def invert(matrix, identity, panels):
    matrices.invert(pointer(matrix), len(matrix), pointer(identity), pointer(panels))


@pytest.mark.parametrize("columns", [16, 32, 48, 64, 80, 112, 144])
def test_products_match_numpy_at_every_block_width(columns):
    rng = np.random.default_rng(columns)
    a, b = aligned_copy(rng.normal(size=(24, 7))), aligned_copy(rng.normal(size=(7, columns)))
    out = aligned_copy(np.full((24, columns), 5))
    multiply(a, 7, 1, b, False, out)
    assert_allclose(out, a @ b, atol=1e-5)
    multiply(aligned_copy(a.T), 1, 24, b, True, out)
    assert_allclose(out, 2 * a @ b, atol=1e-5)


def test_transpose():
    matrix, out = aligned_copy(np.arange(32 * 48).reshape(32, 48)), aligned_zeros(48, 32)
    transpose(matrix, out)
    assert_array_equal(out, matrix.T)


@pytest.mark.parametrize("size", [16, 48])
def test_sweeps_invert_a_matrix_of_low_rank_plus_a_ridge(size):
    rows = np.random.default_rng(size).normal(size=(size, 9))
    dense = rows @ rows.T + np.eye(size)
    dense /= dense.trace()
    matrix = aligned_copy(dense)
    invert(matrix, aligned_copy(np.eye(size)), aligned_zeros(2 * matrices.PIVOT_BLOCK, size))
    expected = np.linalg.inv(dense)
    assert_allclose(2 * np.eye(size) - matrix, expected, atol=1e-4 * expected.max())
