"""SIMD vectors of doubles, and their arithmetic.

LLVM does not vectorise the indexed loads of pruning unaided, so the vectors are explicit. It lowers a vector
of any length to the registers that the machine has. In arithmetic, a number stands for a vector of copies.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from bayeslie.kernels.jit import inlined

# These exist only in compiled code.
type Vector = Any
type Matrix = Any
type Values = Sequence[Value]
type Intrinsic = tuple[Signature, Callable[[BaseContext, IRBuilder, Signature, Values], Value | None]]

_INDEX = ir.IntType(32)


class SimdType(types.Type):
    """A vector; or a matrix of `kernels.diagonals`, which is four of them."""

    def __init__(self, lanes: int, *, is_matrix: bool = False) -> None:
        self.lanes, self.is_matrix = lanes, is_matrix
        super().__init__(f"float64x{lanes}" + "x4" * is_matrix)


FOUR = SimdType(4)


def doubles(lanes: int) -> ir.VectorType:
    return ir.VectorType(ir.DoubleType(), lanes)


@register_model(SimdType)
class _SimdModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, kind: SimdType) -> None:
        vector = doubles(kind.lanes)
        super().__init__(manager, kind, ir.ArrayType(vector, 4) if kind.is_matrix else vector)


def shuffle(builder: IRBuilder, vector: Value, order: Sequence[int], second: Value | None = None) -> Value:
    return builder.shuffle_vector(vector, second or vector, ir.VectorType(_INDEX, len(order))(list(order)))


def split(builder: IRBuilder, matrix: Value) -> list[Value]:
    return [builder.extract_value(matrix, at) for at in range(4)]


def join(builder: IRBuilder, vectors: Values) -> Value:
    matrix = ir.ArrayType(vectors[0].type, 4)(None)
    for at, vector in enumerate(vectors):
        matrix = builder.insert_value(matrix, vector, at)
    return matrix


def _vector_of(builder: IRBuilder, numbers: Values) -> Value:
    vector = doubles(len(numbers))(None)
    for at, number in enumerate(numbers):
        vector = builder.insert_element(vector, number, _INDEX(at))
    return vector


def _widest(*kinds: types.Type) -> SimdType | None:
    simd = [kind for kind in kinds if isinstance(kind, SimdType)]
    fits = all(isinstance(kind, SimdType | types.Number) for kind in kinds)
    return max(simd, key=lambda kind: kind.is_matrix) if fits and len({k.lanes for k in simd}) == 1 else None


def _lanewise(function: Callable[..., Value]) -> Callable[[BaseContext, IRBuilder, Signature, Values], Value]:
    """Generate a function of LLVM vectors for numbers, vectors and matrices alike."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
        result, columns = signature.return_type, []
        for kind, value in zip(signature.args, values, strict=True):
            if isinstance(kind, types.Number):
                single = _vector_of(builder, [context.cast(builder, value, kind, types.float64)])
                value = shuffle(builder, single, [0] * result.lanes)
            columns.append(split(builder, value) if isinstance(value.type, ir.ArrayType) else [value] * 4)
        if not result.is_matrix:
            return function(builder, *(column[0] for column in columns))
        return join(builder, [function(builder, *row) for row in zip(*columns, strict=True)])

    return generate


def _define_operator(instruction: str, *functions: Callable[[Vector, Vector], Vector]) -> None:
    generate = _lanewise(lambda builder, *values: getattr(builder, instruction)(*values, flags=["contract"]))
    for function in functions:
        type_callable(function)(lambda context: lambda left, right: _widest(left, right))
        for operands in ((SimdType, SimdType), (SimdType, types.Number), (types.Number, SimdType)):
            lower_builtin(function, *operands)(generate)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub)
_define_operator("fmul", operator.mul)
_define_operator("fdiv", operator.truediv)


@intrinsic
def broadcast(typing: Context, value: types.Number) -> Intrinsic:
    """One number in each of four lanes."""
    return FOUR(value), _lanewise(lambda _, vector: vector)


@intrinsic
def full_like(typing: Context, like: SimdType, value: types.Number) -> Intrinsic:
    """One number in every lane of such a vector or matrix."""
    return like(like, value), _lanewise(lambda _, __, vector: vector)


@intrinsic
def pack(
    typing: Context, first: types.Number, second: types.Number, third: types.Number, fourth: types.Number
) -> Intrinsic:
    """Four numbers as a vector."""
    return FOUR(*[types.float64] * 4), lambda _, builder, __, values: _vector_of(builder, values)


@intrinsic
def lane(typing: Context, vector: SimdType, position: types.Integer) -> Intrinsic:
    """``vector[position]``."""
    return types.float64(vector, types.intp), lambda _, builder, __, values: builder.extract_element(*values)


def add(builder: IRBuilder, one: Value, other: Value) -> Value:
    return builder.fadd(one, other, flags=["contract"])


def larger(builder: IRBuilder, one: Value, other: Value) -> Value:
    return builder.select(builder.fcmp_ordered(">", one, other), one, other)


def _smaller(builder: IRBuilder, one: Value, other: Value) -> Value:
    return builder.select(builder.fcmp_ordered("<", one, other), one, other)


def fold(builder: IRBuilder, vector: Value, combine: Callable[..., Value], lanes: int) -> Value:
    """Combine its halves until so many lanes are left."""
    while (half := vector.type.count // 2) >= lanes:
        low, high = (shuffle(builder, vector, range(first, first + half)) for first in (0, half))
        vector = combine(builder, low, high)
    return vector


def _reduction(combine: Callable[..., Value]) -> Callable[[BaseContext, IRBuilder, Signature, Values], Value]:
    return lambda _, builder, __, values: builder.extract_element(
        fold(builder, values[0], combine, 1), _INDEX(0)
    )


@intrinsic
def total(typing: Context, vector: SimdType) -> Intrinsic:
    """The sum of the lanes."""
    return types.float64(vector), _reduction(add)


@intrinsic
def totals(
    typing: Context, first: SimdType, second: SimdType, third: SimdType, fourth: SimdType
) -> Intrinsic:
    """The `total` of each, with fewer shuffles than they take one by one."""

    def paired(builder: IRBuilder, one: Value, other: Value, run: int) -> Value:
        """Neighbouring runs of lanes are added, and the sums of the two vectors alternate."""
        lanes = one.type.count
        low = [at - run + lanes if at & run else at for at in range(lanes)]
        return add(builder, *(shuffle(builder, one, [at + by for at in low], other) for by in (0, run)))

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
        own = [fold(builder, vector, add, max(first.lanes // 2, 4)) for vector in values]
        halves = paired(builder, own[0], own[1], 1), paired(builder, own[2], own[3], 1)
        return fold(builder, paired(builder, *halves, 2), add, 4)

    return FOUR(first, first, first, first), generate


@intrinsic
def largest(typing: Context, vector: SimdType) -> Intrinsic:
    return types.float64(vector), _reduction(larger)


@intrinsic
def smallest(typing: Context, vector: SimdType) -> Intrinsic:
    return types.float64(vector), _reduction(_smaller)


@intrinsic
def choose(
    typing: Context, left: types.Type, right: types.Type, if_greater: types.Type, otherwise: types.Type
) -> Intrinsic:
    """``np.where(left > right, if_greater, otherwise)``."""

    def select(builder: IRBuilder, *values: Value) -> Value:
        return builder.select(builder.fcmp_ordered(">", *values[:2]), *values[2:])

    kinds = left, right, if_greater, otherwise
    return Signature(_widest(*kinds), kinds, None), _lanewise(select)


def _constant(like: Value, number: float) -> Value:
    return like.type([number] * like.type.count)


def _bits(builder: IRBuilder, vector: Value) -> Value:
    return builder.bitcast(vector, ir.VectorType(ir.IntType(64), vector.type.count))


@intrinsic
def exponent(typing: Context, vector: SimdType) -> Intrinsic:
    """``floor(log2(vector))`` of non-negative numbers; -1023 for those too small to be normal."""

    def generate(builder: IRBuilder, value: Value) -> Value:
        bits = _bits(builder, value)
        # Below the bits of 2**52, an integer reads as 2**52 plus itself.
        shifted = builder.or_(builder.lshr(bits, _constant(bits, 52)), _constant(bits, (1023 + 52) << 52))
        return builder.fsub(builder.bitcast(shifted, value.type), _constant(value, 2.0**52 + 1023))

    return vector(vector), _lanewise(generate)


@intrinsic
def power_of_two(typing: Context, vector: SimdType) -> Intrinsic:
    """``2 ** vector`` of whole numbers, zero below the normal range and at most ``2 ** 960``."""

    def generate(builder: IRBuilder, power: Value) -> Value:
        power = _smaller(builder, larger(builder, power, _constant(power, -1023.0)), _constant(power, 960.0))
        field = _bits(builder, builder.fadd(power, _constant(power, 2.0**52 + 1023)))
        return builder.bitcast(builder.shl(field, _constant(field, 52)), power.type)

    return vector(vector), _lanewise(generate)


@inlined
def logarithm(values: Vector) -> Vector:
    """The natural logarithm of positive normal numbers, by the series for artanh, to the last digit."""
    power = exponent(values * 2**0.5)
    mantissa = values * power_of_two(0.0 - power)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = full_like(values, 2 / 19)
    for odd in range(17, 0, -2):
        series = series * (ratio * ratio) + 2 / odd
    return series * ratio + power * np.log(2.0)
