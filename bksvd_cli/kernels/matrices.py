"""Small dense matrices, where a BLAS call would cost more than its arithmetic.

A matrix is a pointer to rows that are a multiple of LANES long.
"""

import numpy as np

from bksvd_cli.kernels.compiler import step
from bksvd_cli.kernels.lanes import LANES, REGISTER, Pointer, load, store
from bksvd_cli.kernels.registers import multiply_block, transpose_block

PIVOT_BLOCK = 8  # Pivots whose updates are applied as one product.
HAS_WIDE_REGISTERS = REGISTER == LANES  # Otherwise 4 x LANES sums already fill half of them.
ONE = np.float32(1.0)  # A bare 1.0 is float64 and would widen the arithmetic.
ZERO = np.float32(0.0)


@step
def multiply(
    a: Pointer,
    a_row: int,
    a_column: int,
    b: Pointer,
    shape: tuple[int, int, int],
    add: bool,
    out: Pointer,
) -> None:
    """out = a b, or out += a b, for `shape` (rows, depth, columns); rows is a multiple of 8.

    a[i, j] lies at `i * a_row + j * a_column`, so a transposed `a` costs nothing.
    """
    rows, depth, columns = shape
    steps, done = (a_row, a_column, depth, columns), 0
    while done < columns:
        left = columns - done
        width = LANES if not HAS_WIDE_REGISTERS else 48 if left == 80 else min(left, 64)
        height = 8 if HAS_WIDE_REGISTERS and width <= 32 else 4
        for row in range(0, rows, height):
            corners = (a + row * a_row, b + done, out + (row * columns + done))
            if not HAS_WIDE_REGISTERS:
                multiply_block(corners, steps, add, 4, 16)
            elif width == 16:
                multiply_block(corners, steps, add, 8, 16)
            elif width == 32:
                multiply_block(corners, steps, add, 8, 32)
            elif width == 48:
                multiply_block(corners, steps, add, 4, 48)
            else:
                multiply_block(corners, steps, add, 4, 64)
        done += width


@step
def transpose(matrix: Pointer, rows: int, columns: int, out: Pointer) -> None:
    """out = matrix', where `rows` too is a multiple of LANES."""
    for row in range(0, rows, LANES):
        for column in range(0, columns, LANES):
            source, target = matrix + (row * columns + column), out + (column * rows + row)
            transpose_block(source, columns, target, rows)


@step
def invert(matrix: Pointer, size: int, identity: Pointer, panels: Pointer) -> None:
    """Replace a positive definite matrix M, whose diagonal is at most 1, by 2 I - M^-1.

    This is the sweep operator. With u the pivot's row less that of the identity, one sweep is
    M -= u u' / pivot, but for 2 on the diagonal, which no later sweep reads. `panels` is scratch
    space for 2 * PIVOT_BLOCK rows.
    """
    rows, scaled = panels, panels + PIVOT_BLOCK * size
    for first in range(0, size, PIVOT_BLOCK):
        for t in range(PIVOT_BLOCK):
            pivot = first + t
            diagonal = matrix[pivot * size + pivot]
            for s in range(t):
                diagonal += scaled[s * size + pivot] * rows[s * size + pivot]
            factor = -ONE / diagonal
            for column in range(0, size, LANES):
                at = pivot * size + column
                row = load(matrix, at, LANES) - load(identity, at, LANES)
                for s in range(t):
                    row += load(rows, s * size + column, LANES) * scaled[s * size + pivot]
                store(rows, t * size + column, row)
                store(scaled, t * size + column, row * factor)
        multiply(scaled, 1, size, rows, (size, PIVOT_BLOCK, size), True, matrix)
