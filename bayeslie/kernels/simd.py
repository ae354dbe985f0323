"""SIMD vectors of four doubles, one for each base.

LLVM does not vectorise the indexed loads of pruning unaided, so the vectors are explicit. It lowers them to
whatever the machine has. Arrays must be C-contiguous, and are addressed flat and unchecked.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

type Vector = Any  # it exists only in compiled code
type Values = Sequence[Value]
type Intrinsic = tuple[Signature, Callable[[BaseContext, IRBuilder, Signature, Values], Value | None]]

_DOUBLES = ir.VectorType(ir.DoubleType(), 4)
_BITS = ir.VectorType(ir.IntType(64), 4)
_INDICES = ir.VectorType(ir.IntType(32), 4)


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("float64x4")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, numba_type: _VectorType) -> None:
        super().__init__(manager, numba_type, _DOUBLES)


def _define_operator(function: Callable[[Vector, Vector], Vector], instruction: str) -> None:
    type_callable(function)(lambda context: lambda left, right: _VECTOR if left == right == _VECTOR else None)
    lower_builtin(function, _VECTOR, _VECTOR)(
        lambda context, builder, signature, values: getattr(builder, instruction)(*values, flags=["contract"])
    )


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _address(
    context: BaseContext, builder: IRBuilder, signature: Signature, values: Values, *, of_row: bool
) -> Value:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _DOUBLES.as_pointer()) if of_row else data, [index])


def _shuffle(builder: IRBuilder, vector: Value, order: list[int]) -> Value:
    return builder.shuffle_vector(vector, vector, _INDICES(order))


@intrinsic
def item(typing: Context, array: types.Array, index: types.Integer) -> Intrinsic:
    """``array.flat[index]``, without the test for a negative index."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
        return builder.load(_address(context, builder, signature, values, of_row=False))

    return array.dtype(array, index), generate


@intrinsic
def put(typing: Context, array: types.Array, index: types.Integer, value: types.Number) -> Intrinsic:
    """``array.flat[index] = value``."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> None:
        builder.store(values[2], _address(context, builder, signature, values, of_row=False))

    return types.void(array, index, array.dtype), generate


@intrinsic
def load(typing: Context, array: types.Array, row: types.Integer) -> Intrinsic:
    """``array.reshape(-1, 4)[row]``."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
        return builder.load(_address(context, builder, signature, values, of_row=True), align=8)

    return _VECTOR(array, row), generate


@intrinsic
def strided(typing: Context, array: types.Array, first: types.Integer, stride: types.Integer) -> Intrinsic:
    """``array.flat[first::stride][:4]``."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
        address, vector = _address(context, builder, signature, values, of_row=False), _DOUBLES(None)
        for position in range(4):
            vector = builder.insert_element(vector, builder.load(address), ir.IntType(32)(position))
            address = builder.gep(address, [values[2]])
        return vector

    return _VECTOR(array, first, types.intp), generate


@intrinsic
def store(typing: Context, array: types.Array, row: types.Integer, vector: _VectorType) -> Intrinsic:
    """``array.reshape(-1, 4)[row] = vector``."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> None:
        builder.store(values[2], _address(context, builder, signature, values, of_row=True), align=8)

    return types.void(array, row, _VECTOR), generate


@intrinsic
def accumulate(typing: Context, array: types.Array, row: types.Integer, vector: _VectorType) -> Intrinsic:
    """``array.reshape(-1, 4)[row] += vector``."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> None:
        address = _address(context, builder, signature, values, of_row=True)
        total = builder.fadd(builder.load(address, align=8), values[2], flags=["contract"])
        builder.store(total, address, align=8)

    return types.void(array, row, _VECTOR), generate


@intrinsic
def broadcast(typing: Context, value: types.Number) -> Intrinsic:
    """One number in every lane."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
        return _shuffle(
            builder, builder.insert_element(_DOUBLES(None), values[0], ir.IntType(32)(0)), [0] * 4
        )

    return _VECTOR(types.float64), generate


@intrinsic
def pack(
    typing: Context, first: types.Number, second: types.Number, third: types.Number, fourth: types.Number
) -> Intrinsic:
    """Four numbers as a vector."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
        vector = _DOUBLES(None)
        for position, value in enumerate(values):
            vector = builder.insert_element(vector, value, ir.IntType(32)(position))
        return vector

    return _VECTOR(*[types.float64] * 4), generate


@intrinsic
def lane(typing: Context, vector: _VectorType, position: types.Integer) -> Intrinsic:
    """``vector[position]``."""
    return types.float64(_VECTOR, types.intp), lambda _, builder, __, values: builder.extract_element(*values)


@intrinsic(prefer_literal=True)
def swap(typing: Context, vector: _VectorType, flip: types.IntegerLiteral) -> Intrinsic:
    """Lane i takes the value of lane ``i ^ flip``: the cheapest shuffles that reach every lane."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
        return _shuffle(builder, values[0], [position ^ flip.literal_value for position in range(4)])

    return _VECTOR(_VECTOR, flip), generate


@intrinsic
def total(typing: Context, vector: _VectorType) -> Intrinsic:
    """The sum of the lanes."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
        halves = builder.fadd(values[0], _shuffle(builder, values[0], [2, 3, 0, 1]))
        whole = builder.fadd(halves, _shuffle(builder, halves, [1, 0, 3, 2]))
        return builder.extract_element(whole, ir.IntType(32)(0))

    return types.float64(_VECTOR), generate


@intrinsic
def choose(
    typing: Context, left: _VectorType, right: _VectorType, if_greater: _VectorType, otherwise: _VectorType
) -> Intrinsic:
    """``np.where(left > right, if_greater, otherwise)``."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
        return builder.select(builder.fcmp_ordered(">", values[0], values[1]), values[2], values[3])

    return _VECTOR(*[_VECTOR] * 4), generate


@intrinsic
def exponent(typing: Context, vector: _VectorType) -> Intrinsic:
    """``floor(log2(vector))`` of non-negative numbers; -1023 for those too small to be normal."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
        field = builder.lshr(builder.bitcast(values[0], _BITS), _BITS([52] * 4))
        # Below the bits of 2**52, an integer reads as 2**52 plus itself.
        shifted = builder.bitcast(builder.or_(field, _BITS([(1023 + 52) << 52] * 4)), _DOUBLES)
        return builder.fsub(shifted, _DOUBLES([2.0**52 + 1023] * 4))

    return _VECTOR(_VECTOR), generate


@intrinsic
def power_of_two(typing: Context, vector: _VectorType) -> Intrinsic:
    """``2 ** vector`` of whole numbers, zero below the normal range and at most ``2 ** 960``."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
        power = values[0]
        for comparison, limit in ((">", _DOUBLES([-1023.0] * 4)), ("<", _DOUBLES([960.0] * 4))):
            power = builder.select(builder.fcmp_ordered(comparison, power, limit), power, limit)
        field = builder.bitcast(builder.fadd(power, _DOUBLES([2.0**52 + 1023] * 4)), _BITS)
        return builder.bitcast(builder.shl(field, _BITS([52] * 4)), _DOUBLES)

    return _VECTOR(_VECTOR), generate
