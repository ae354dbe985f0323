"""Four doubles in one register, a lane for each base.

LLVM does not vectorise the gathers of pruning unaided, so the vectors are explicit. It lowers them to
whatever the machine has. Arrays must be C-contiguous, and are addressed flat and unchecked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

type Vector = Any

_DOUBLES = ir.VectorType(ir.DoubleType(), 4)
_BITS = ir.VectorType(ir.IntType(64), 4)
_INDICES = ir.VectorType(ir.IntType(32), 4)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _DOUBLES)


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    type_callable(function)(lambda context: lambda left, right: _LANES if left == right == _LANES else None)
    lower_builtin(function, _LANES, _LANES)(
        lambda context, builder, signature, values: getattr(builder, instruction)(*values, flags=["contract"])
    )


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, values: Any, *, of_row: bool) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _DOUBLES.as_pointer()) if of_row else data, [index])


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, _INDICES(order))


@intrinsic
def item(typing: Any, array: Any, index: Any) -> Any:
    """``array.flat[index]``, without the test for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, of_row=False))

    return array.dtype(array, index), generate


@intrinsic
def put(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """``array.flat[index] = value``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, of_row=False))

    return types.void(array, index, array.dtype), generate


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    """``array.reshape(-1, 4)[row]``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, of_row=True), align=8)

    return _LANES(array, row), generate


@intrinsic
def strided(typing: Any, array: Any, first: Any, stride: Any) -> Any:
    """``array.flat[first::stride][:4]``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, vector = _address(context, builder, signature, values, of_row=False), _DOUBLES(None)
        for position in range(4):
            vector = builder.insert_element(vector, builder.load(address), ir.IntType(32)(position))
            address = builder.gep(address, [values[2]])
        return vector

    return _LANES(array, first, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, row: Any, vector: Any) -> Any:
    """``array.reshape(-1, 4)[row] = vector``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, of_row=True), align=8)

    return types.void(array, row, _LANES), generate


@intrinsic
def accumulate(typing: Any, array: Any, row: Any, vector: Any) -> Any:
    """``array.reshape(-1, 4)[row] += vector``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, of_row=True)
        total = builder.fadd(builder.load(address, align=8), values[2], flags=["contract"])
        builder.store(total, address, align=8)

    return types.void(array, row, _LANES), generate


@intrinsic
def broadcast(typing: Any, value: Any) -> Any:
    """One number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _shuffle(
            builder, builder.insert_element(_DOUBLES(None), values[0], ir.IntType(32)(0)), [0] * 4
        )

    return _LANES(types.float64), generate


@intrinsic
def pack(typing: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Four numbers as a vector."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _DOUBLES(None)
        for position, value in enumerate(values):
            vector = builder.insert_element(vector, value, ir.IntType(32)(position))
        return vector

    return _LANES(*[types.float64] * 4), generate


@intrinsic
def lane(typing: Any, vector: Any, position: Any) -> Any:
    """``vector[position]``."""
    return types.float64(_LANES, types.intp), lambda _, builder, __, values: builder.extract_element(*values)


@intrinsic(prefer_literal=True)
def swap(typing: Any, vector: Any, flip: Any) -> Any:
    """Lane i takes the value of lane ``i ^ flip``: the cheapest shuffles that reach every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _shuffle(builder, values[0], [position ^ flip.literal_value for position in range(4)])

    return _LANES(_LANES, flip), generate


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        halves = builder.fadd(values[0], _shuffle(builder, values[0], [2, 3, 0, 1]))
        whole = builder.fadd(halves, _shuffle(builder, halves, [1, 0, 3, 2]))
        return builder.extract_element(whole, ir.IntType(32)(0))

    return types.float64(_LANES), generate


@intrinsic
def choose(typing: Any, left: Any, right: Any, if_greater: Any, otherwise: Any) -> Any:
    """``np.where(left > right, if_greater, otherwise)``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", values[0], values[1]), values[2], values[3])

    return _LANES(*[_LANES] * 4), generate


@intrinsic
def exponent(typing: Any, vector: Any) -> Any:
    """``floor(log2(vector))`` of non-negative numbers; -1023 for those too small to be normal."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        field = builder.lshr(builder.bitcast(values[0], _BITS), _BITS([52] * 4))
        # Below the bits of 2**52, an integer reads as 2**52 plus itself.
        shifted = builder.bitcast(builder.or_(field, _BITS([(1023 + 52) << 52] * 4)), _DOUBLES)
        return builder.fsub(shifted, _DOUBLES([2.0**52 + 1023] * 4))

    return _LANES(_LANES), generate


@intrinsic
def power_of_two(typing: Any, vector: Any) -> Any:
    """``2 ** vector`` of whole numbers, zero below the normal range and at most ``2 ** 960``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        power = values[0]
        for comparison, limit in ((">", _DOUBLES([-1023.0] * 4)), ("<", _DOUBLES([960.0] * 4))):
            power = builder.select(builder.fcmp_ordered(comparison, power, limit), power, limit)
        field = builder.bitcast(builder.fadd(power, _DOUBLES([2.0**52 + 1023] * 4)), _BITS)
        return builder.bitcast(builder.shl(field, _BITS([52] * 4)), _DOUBLES)

    return _LANES(_LANES), generate
