"""Blocks of a matrix that are worked on whole, in registers. The Python loops here unroll them."""

from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from bksvd_cli.kernels.lanes import LANES, ir_address, ir_broadcast, ir_integers


def _vector_at(builder: Any, start: Any, stride: Any, row: int, column: int = 0) -> Any:
    offset = builder.add(builder.mul(stride, stride.type(row)), stride.type(column))
    return ir_address(builder, start, offset, LANES)


@intrinsic(prefer_literal=True)
def multiply_block(_: Any, corners: Any, steps: Any, add: Any, height: Any, width: Any) -> Any:
    """One `height` x `width` (constants) block of `matrices.multiply`.

    corners is (a, b, out), and steps is (a's row, a's column, depth, the row of b and of out).
    """
    rows, columns = range(height.literal_value), range(0, width.literal_value, LANES)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, b, out = cgutils.unpack_tuple(builder, arguments[0])
        a_row, a_column, depth, stride = cgutils.unpack_tuple(builder, arguments[1])
        zeros = ir.Constant(ir.VectorType(ir.FloatType(), LANES), None)
        sums = {cell: cgutils.alloca_once_value(builder, zeros) for cell in product(rows, columns)}
        with builder.if_then(arguments[2]):
            for cell, slot in sums.items():
                builder.store(builder.load(_vector_at(builder, out, stride, *cell), align=4), slot)
        with cgutils.for_range(builder, depth) as loop:
            factors = builder.gep(a, [builder.mul(loop.index, a_column)])
            b_row = builder.gep(b, [builder.mul(loop.index, stride)])
            values = [
                builder.load(_vector_at(builder, b_row, stride, 0, j), align=4) for j in columns
            ]
            for i in rows:
                factor = builder.load(builder.gep(factors, [builder.mul(a_row, a_row.type(i))]))
                factor = ir_broadcast(builder, factor, LANES)
                for j, value in zip(columns, values, strict=True):
                    term = builder.fmul(factor, value, flags=["contract"])
                    grown = builder.fadd(builder.load(sums[i, j]), term, flags=["contract"])
                    builder.store(grown, sums[i, j])
        for cell, slot in sums.items():
            builder.store(builder.load(slot), _vector_at(builder, out, stride, *cell), align=4)

    return types.void(corners, steps, types.boolean, height, width), emit


@intrinsic
def transpose_block(_: Any, source: Any, source_row: Any, target: Any, target_row: Any) -> Any:
    """Transpose LANES x LANES floats, by four rounds of interleaving the two halves' rows."""
    half = LANES // 2
    orders = [ir_integers(at + i // 2 + i % 2 * LANES for i in range(LANES)) for at in (0, half)]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start, stride, out, out_stride = arguments
        rows = [builder.load(_vector_at(builder, start, stride, i), align=4) for i in range(LANES)]
        for _ in range(half.bit_length()):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [builder.shuffle_vector(a, b, order) for a, b in pairs for order in orders]
        for i, values in enumerate(rows):
            builder.store(values, _vector_at(builder, out, out_stride, i), align=4)

    return types.void(source, types.intp, target, types.intp), emit
