"""SIMD vectors in single precision, each of which fills one register, and the same vectors as bits.

A search of trees compares likelihoods to a hundredth, so it takes twice as many patterns at a time.
"""

import operator
from collections.abc import Callable

import numpy as np
from llvmlite import binding, ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from bayeslie.kernels.batches import WIDEST
from bayeslie.kernels.jit import inlined
from bayeslie.kernels.memory import pointer_to
from bayeslie.kernels.simd import Intrinsic, SimdType, Values, Vector, doubles, fold, larger, shuffle

LANES = 4 * len(WIDEST)
_FLOATS, _WORDS = (ir.VectorType(kind, LANES) for kind in (ir.FloatType(), ir.IntType(32)))
_LONGS = ir.VectorType(ir.IntType(64), LANES // 2)
_FLUSH_TO_ZERO = 0x8040  # in x86's MXCSR register


class _SinglesType(types.Type):
    pass


SINGLES, DOUBLES = _SinglesType(f"float32x{LANES}"), SimdType(LANES)


@register_model(_SinglesType)
class _SinglesModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, kind: _SinglesType) -> None:
        super().__init__(manager, kind, _FLOATS)


def _lanewise(function: Callable[..., Value]) -> Callable[[BaseContext, IRBuilder, Signature, Values], Value]:
    """A number stands for a vector of copies."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
        def vector(kind: types.Type, value: Value) -> Value:
            if kind == SINGLES:
                return value
            number = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(_FLOATS(None), number, cgutils.int32_t(0))
            return shuffle(builder, first, [0] * LANES)

        return function(builder, *map(vector, signature.args, values, strict=True))

    return generate


def _bitwise(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda builder, *values: builder.bitcast(
        function(builder, *(builder.bitcast(value, _WORDS) for value in values)), _FLOATS
    )


def _define(function: Callable[..., Value], *operators: Callable[[Vector, Vector], Vector]) -> None:
    for each in operators:
        type_callable(each)(lambda _: lambda left, right: SINGLES if SINGLES in (left, right) else None)
        for operands in ((SINGLES, SINGLES), (SINGLES, types.Number), (types.Number, SINGLES)):
            lower_builtin(each, *operands)(_lanewise(function))


def _arithmetic(instruction: str) -> Callable[..., Value]:
    return lambda builder, *values: getattr(builder, instruction)(*values, flags=["contract"])


_define(_arithmetic("fadd"), operator.add, operator.iadd)
_define(_arithmetic("fsub"), operator.sub)
_define(_arithmetic("fmul"), operator.mul)
_define(_arithmetic("fdiv"), operator.truediv)
_define(_bitwise(IRBuilder.and_), operator.and_)
_define(_bitwise(IRBuilder.or_), operator.or_)


@intrinsic
def singles(typing: Context, memory: types.Type) -> Intrinsic:
    """A pointer to aligned memory as vectors."""
    return pointer_to(memory, SINGLES)


@intrinsic
def numbers(typing: Context, memory: types.Type) -> Intrinsic:
    """A pointer to the memory as single numbers."""
    return pointer_to(memory, types.float32)


@intrinsic
def as_doubles(typing: Context, memory: types.Type) -> Intrinsic:
    """A pointer to the memory as vectors of as many doubles."""
    return pointer_to(memory, DOUBLES)


@intrinsic
def copies(typing: Context, value: types.Number) -> Intrinsic:
    return SINGLES(value), _lanewise(lambda _, vector: vector)


@intrinsic
def maximum(typing: Context, one: types.Type, other: types.Type) -> Intrinsic:
    return SINGLES(one, other), _lanewise(larger)


@intrinsic
def widened(typing: Context, vector: types.Type) -> Intrinsic:
    return DOUBLES(vector), _lanewise(lambda builder, value: builder.fpext(value, doubles(LANES)))


@intrinsic
def exponent_of(typing: Context, vector: types.Type) -> Intrinsic:
    """``floor(log2(vector))`` of positive numbers."""

    def generate(builder: IRBuilder, value: Value) -> Value:
        field = builder.lshr(builder.bitcast(value, _WORDS), _WORDS([23] * LANES))
        return builder.sitofp(builder.sub(field, _WORDS([127] * LANES)), _FLOATS)

    return SINGLES(vector), _lanewise(generate)


@intrinsic
def rescaling(typing: Context, vector: types.Type) -> Intrinsic:
    """``2 ** -exponent_of(vector)``."""

    def generate(builder: IRBuilder, bits: Value) -> Value:
        return builder.sub(_WORDS([254 << 23] * LANES), builder.and_(bits, _WORDS([255 << 23] * LANES)))

    return SINGLES(vector), _lanewise(_bitwise(generate))


@inlined
def scaled_logarithm(values: Vector, exponents: Vector) -> Vector:
    """``log(values * 2 ** exponents)`` in doubles, by the series for artanh."""
    raised = values * 2**0.5
    mantissa = values * rescaling(raised)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = ((square * (2 / 7) + 2 / 5) * square + 2 / 3) * square + 2.0
    return widened(series * ratio) + widened(exponents + exponent_of(raised)) * np.log(2.0)


@intrinsic
def without(typing: Context, bits: types.Type, removed: types.Type) -> Intrinsic:
    """``bits & ~removed``."""
    generate = _bitwise(lambda builder, one, other: builder.and_(one, builder.not_(other)))
    return SINGLES(bits, removed), _lanewise(generate)


@intrinsic
def bit_count(typing: Context, bits: types.Type) -> Intrinsic:
    def generate(builder: IRBuilder, value: Value) -> Value:
        kind, name = ir.FunctionType(_LONGS, [_LONGS]), f"llvm.ctpop.v{LANES // 2}i64"
        count = cgutils.get_or_insert_function(builder.module, kind, name)
        counts = builder.call(count, [builder.bitcast(value, _LONGS)])
        return builder.extract_element(fold(builder, counts, IRBuilder.add, 1), cgutils.int32_t(0))

    return types.int64(bits), _lanewise(generate)


@intrinsic
def flush_subnormals(typing: Context, wanted: types.Boolean) -> Intrinsic:
    """x86 is slow at subnormal numbers. Set whether this thread takes them as zero, and say if it did."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
        if not binding.get_process_triple().startswith("x86_64"):
            return values[0]
        word, bits = cgutils.alloca_once(builder, cgutils.int32_t), cgutils.int32_t(_FLUSH_TO_ZERO)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        address = [builder.bitcast(word, cgutils.voidptr_t)]
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse.stmxcsr"), address)
        old = builder.load(word)
        cleared = builder.and_(old, builder.not_(bits))
        builder.store(builder.select(values[0], builder.or_(old, bits), cleared), word)
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse.ldmxcsr"), address)
        return builder.icmp_unsigned("!=", old, cleared)

    return types.boolean(types.boolean), generate
