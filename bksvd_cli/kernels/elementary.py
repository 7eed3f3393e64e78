"""Square roots and logarithms of explicit vectors. LLVM would take a logarithm lane by lane."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from bksvd_cli.kernels.compiler import step
from bksvd_cli.kernels.lanes import Vector, ir_call, ir_integers

FRACTION_BITS, EXPONENT_BIAS = 23, 127  # The layout of a float32.
ROOT_TWO, LOG_TWO = np.float32(np.sqrt(2)), np.float32(np.log(2))


@intrinsic
def square_root(_: Any, vector: Any) -> Any:
    """The square root of each lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir_call(builder, f"sqrt.v{vector.count}f32", arguments[0].type, *arguments)

    return vector(vector), emit


@intrinsic
def _fraction_and_exponent(_: Any, vector: Any) -> Any:
    """For positive lanes, m from 1 to 2 and the whole number e that make m * 2^e."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats, shift = arguments[0].type, ir_integers([FRACTION_BITS] * vector.count)
        bits = builder.bitcast(arguments[0], shift.type)
        exponent = builder.sub(
            builder.lshr(bits, shift), ir_integers([EXPONENT_BIAS] * vector.count)
        )
        fraction = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), floats)
        parts = [fraction, builder.sitofp(exponent, floats)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(vector, 2)(vector), emit


@step
def logarithm(vector: Vector) -> Vector:
    """The natural logarithm of positive lanes, to 2e-6, by the series of the inverse tanh."""
    fraction, exponent = _fraction_and_exponent(vector)
    z = (fraction - ROOT_TWO) / (fraction + ROOT_TWO)
    return (exponent + 0.5) * LOG_TWO + z * ((z * z * (2 / 5) + 2 / 3) * z * z + 2)
