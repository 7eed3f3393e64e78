"""Explicit float32 vectors and raw pointers for kernels.

LLVM's own vectoriser will not hold a block of sums in registers, and what it does vectorise changes
between releases. A vector here may be wider than the machine's: LLVM splits it, for AVX-512, AVX2
and NEON alike. Widths are powers of two. A scalar beside a vector is broadcast.
"""

import math
import operator
from collections.abc import Callable
from ctypes import addressof, c_char
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import ArrayLike

from bksvd_cli.frames import Floats

Pointer = Any  # To float32 or int32; indexed like a flat array, and moved by adding to it.
Vector = Any

LANES = 16  # Rows of working matrices are padded to a multiple of this.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
REGISTER = 16 if "+avx512f" in _FEATURES else 8  # Decides how loops are blocked, never a result.
TAG_MASK = (1 << 12) - 1  # The low bits of a score, which carry the index of what was scored.

_FLOAT, _INT, _LONG = ir.FloatType(), ir.IntType(32), ir.IntType(64)


def padded(count: int, multiple: int = LANES) -> int:
    """`count`, rounded up."""
    return -(-count // multiple) * multiple


def aligned_empty(*shape: int, spare: int = 0) -> Floats:
    """Floats that start on a cache line, with zeros behind them for vectors that run past."""
    size = math.prod(shape)
    buffer = np.empty(size + spare + 5 * LANES, np.float32)
    # Not `buffer.ctypes`, which is slow.
    start = -addressof(c_char.from_buffer(buffer.data)) // buffer.itemsize % LANES
    buffer[start + size :].fill(0)
    return buffer[start : start + size].reshape(shape)


def aligned_zeros(*shape: int) -> Floats:
    """Zeros in the room that `aligned_empty` makes."""
    zeros = aligned_empty(*shape)
    zeros.fill(0)
    return zeros


def aligned_copy(array: ArrayLike) -> Floats:
    """The same values, as float32 in the room that `aligned_empty` makes."""
    copy = aligned_empty(*np.shape(array))
    copy[...] = array
    return copy


class _Lanes(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes({count})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(_FLOAT, lanes.count))


def ir_integers(values: Any) -> Any:
    values = list(values)
    return ir.Constant(ir.VectorType(_INT, len(values)), values)


def ir_broadcast(builder: Any, scalar: Any, count: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, count), ir.Undefined)
    first = builder.insert_element(empty, scalar, _INT(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT, count), None))


def _vectors(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments, with the scalars among them broadcast."""
    count = next(kind.count for kind in signature.args if isinstance(kind, _Lanes))
    return [
        value
        if isinstance(kind, _Lanes)
        else ir_broadcast(builder, context.cast(builder, value, kind, types.float32), count)
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def _bits(builder: Any, vector: Any) -> Any:
    return builder.bitcast(vector, ir.VectorType(_INT, vector.type.count))


def ir_call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, arguments, **options)


def ir_address(builder: Any, start: Any, offset: Any, count: int) -> Any:
    return builder.bitcast(builder.gep(start, [offset]), ir.VectorType(_FLOAT, count).as_pointer())


def _define_arithmetic(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @type_callable(operation)
    def infer(_: Any) -> Any:
        return lambda left, right: left if isinstance(left, _Lanes) else None

    @lower_builtin(operation, _Lanes, _Lanes)
    @lower_builtin(operation, _Lanes, types.Number)
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = _vectors(context, builder, signature, arguments)
        return getattr(builder, instruction)(*operands, flags=["contract"])


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_arithmetic(getattr(operator, _name), _instruction)
    _define_arithmetic(getattr(operator, f"i{_name}"), _instruction)


@type_callable(operator.add)
def _infer_moved_pointer(_: Any) -> Any:
    return lambda start, offset: start if isinstance(start, types.CPointer) else None


@lower_builtin(operator.add, types.CPointer, types.Integer)
def _move_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    start, offset = arguments
    return builder.gep(start, [context.cast(builder, offset, signature.args[1], types.intp)])


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """The start of a C-contiguous array, which the caller keeps alive."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return (types.CPointer(array.dtype)(array), emit) if array.layout == "C" else None


@intrinsic(prefer_literal=True)
def load(_: Any, start: Any, offset: Any, count: Any) -> Any:
    """The vector of `count` (a constant) floats at `start[offset]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = ir_address(builder, arguments[0], arguments[1], count.literal_value)
        return builder.load(address, align=4)

    return _Lanes(count.literal_value)(start, types.intp, count), emit


@intrinsic
def store(_: Any, start: Any, offset: Any, vector: Any) -> Any:
    """Write a vector at `start[offset]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = ir_address(builder, arguments[0], arguments[1], vector.count)
        builder.store(arguments[2], address, align=4)

    return types.void(start, types.intp, vector), emit


@intrinsic
def prefetch(_: Any, start: Any, offset: Any) -> Any:
    """Ask for the cache line at `start[offset]`, which need not exist, ahead of its use."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), cgutils.voidptr_t)
        hints = [cgutils.int32_t(n) for n in (0, 2, 1)]  # To read, into the second level, as data.
        ir_call(builder, "prefetch.p0", ir.VoidType(), address, *hints)

    return types.void(start, types.intp), emit


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, count: Any) -> Any:
    """A vector of `count` (a constant) copies of a number."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir_broadcast(builder, arguments[0], count.literal_value)

    return _Lanes(count.literal_value)(types.float32, count), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"vector.reduce.fadd.v{vector.count}f32"
        return ir_call(builder, name, _FLOAT, _FLOAT(-0.0), arguments[0], fastmath=["reassoc"])

    return types.float32(vector), emit


@intrinsic
def larger(_: Any, left: Any, right: Any) -> Any:
    """The maximum in each lane, by bit pattern: right wherever one side is not negative."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b = (_bits(builder, v) for v in _vectors(context, builder, signature, arguments))
        chosen = builder.select(builder.icmp_signed(">", a, b), a, b)
        return builder.bitcast(chosen, arguments[0].type)

    return left(left, right), emit


@intrinsic
def tagged(_: Any, scores: Any, first: Any) -> Any:
    """Scores whose low bits are replaced by `first`, `first + 1`, ..., which makes them keys.

    A key is read as an integer: positive keys sort like their scores, and no two are equal.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        count = scores.count
        tags = builder.add(ir_broadcast(builder, arguments[1], count), ir_integers(range(count)))
        kept = builder.and_(_bits(builder, arguments[0]), ir_integers([~TAG_MASK] * count))
        return builder.bitcast(builder.or_(kept, tags), arguments[0].type)

    return scores(scores, types.int32), emit


@intrinsic
def largest_key(_: Any, keys: Any) -> Any:
    """The largest lane, as an integer; negative if every score is."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"vector.reduce.smax.v{keys.count}i32"
        return ir_call(builder, name, _INT, _bits(builder, arguments[0]))

    return types.int32(keys), emit


@intrinsic
def keys_below(_: Any, keys: Any, limit: Any) -> Any:
    """One bit for each of up to 64 lanes, set where the key is less than the integer `limit`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        limits = ir_broadcast(builder, arguments[1], keys.count)
        below = builder.icmp_signed("<", _bits(builder, arguments[0]), limits)
        return builder.zext(builder.bitcast(below, ir.IntType(keys.count)), _LONG)

    return types.int64(keys, types.int32), emit


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    """How many bits of an integer are set."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), emit
