"""Unchecked access to memory from compiled code.

A pointer is indexed, and moved by adding to it, as in C. Wherever an array is taken in place of one, it must
be C-contiguous, and is addressed flat.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from bayeslie.kernels.jit import inlined
from bayeslie.kernels.simd import FOUR, Intrinsic, SimdType, Values, Vector, pack

type Pointer = Any  # it exists only in compiled code

LINE = 64  # bytes in a line of the cache


class PointerType(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"pointer({dtype})")


@register_model(PointerType)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, kind: PointerType) -> None:
        super().__init__(manager, kind, manager[kind.dtype].get_data_type().as_pointer())


def _is_indexed(memory: types.Type, index: types.Type) -> bool:
    return isinstance(memory, PointerType) and isinstance(index, types.Integer)


type_callable(operator.add)(lambda _: lambda memory, index: memory if _is_indexed(memory, index) else None)
type_callable(operator.getitem)(
    lambda _: lambda memory, index: memory.dtype if _is_indexed(memory, index) else None
)
type_callable(operator.setitem)(
    lambda _: lambda memory, index, value: types.void if _is_indexed(memory, index) else None
)


def _start(
    context: BaseContext, builder: IRBuilder, kind: types.Type, memory: Value, of: types.Type
) -> Value:
    if isinstance(kind, types.Array):
        memory = context.make_array(kind)(context, builder, memory).data
    return builder.bitcast(memory, context.get_value_type(PointerType(of)))


@lower_builtin(operator.add, PointerType, types.Integer)
def _address(
    context: BaseContext, builder: IRBuilder, signature: Signature, values: Values, of: types.Type = None
) -> Value:
    memory, index = signature.args[:2]
    start = _start(context, builder, memory, values[0], memory.dtype if of is None else of)
    return builder.gep(start, [context.cast(builder, values[1], index, types.intp)], inbounds=True)


def _alignment(kind: types.Type) -> int | None:
    """A vector may start at any double."""
    return 8 if isinstance(kind, SimdType) else None


@lower_builtin(operator.getitem, PointerType, types.Integer)
def _read(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
    kind = signature.return_type
    return builder.load(_address(context, builder, signature, values, kind), align=_alignment(kind))


@lower_builtin(operator.setitem, PointerType, types.Integer, types.Any)
def _write(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
    memory, _, given = signature.args
    kind = given if isinstance(given, SimdType) else memory.dtype
    value = context.cast(builder, values[2], given, kind)
    builder.store(value, _address(context, builder, signature, values, kind), align=_alignment(kind))
    return context.get_dummy_value()


def pointer_to(memory: types.Type, kind: types.Type, *others: types.Type) -> Intrinsic:
    """An intrinsic that takes the memory as holding another kind of element."""
    return PointerType(kind)(memory, *others), lambda context, builder, _, values: _start(
        context, builder, memory, values[0], kind
    )


@intrinsic
def pointer(typing: Context, memory: types.Type) -> Intrinsic:
    """To the first of the numbers that it holds."""
    return pointer_to(memory, types.float64 if isinstance(memory.dtype, SimdType) else memory.dtype)


@intrinsic
def keep(typing: Context, *arrays: types.Array) -> Intrinsic:
    """Numba frees an array after its last use, which a pointer is not. This is one."""
    return types.void(types.StarArgTuple.from_types(arrays)), lambda *_: None


@intrinsic
def aligned(typing: Context, memory: types.Type) -> Intrinsic:
    """To the first double at which a line of the cache starts."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
        start = _start(context, builder, memory, values[0], types.float64)
        gap = builder.and_(builder.neg(builder.ptrtoint(start, cgutils.intp_t)), cgutils.intp_t(LINE - 1))
        return builder.gep(start, [builder.lshr(gap, cgutils.intp_t(3))])

    return PointerType(types.float64)(memory), generate


@intrinsic(prefer_literal=True)
def on_stack(typing: Context, like: types.Type, count: types.IntegerLiteral) -> Intrinsic:
    """Room for a fixed number of such values, which lasts until the function returns."""
    kind = types.unliteral(like)

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
        with builder.goto_entry_block():
            room = builder.alloca(ir.ArrayType(context.get_data_type(kind), count.literal_value))
        room.align = LINE
        return builder.bitcast(room, context.get_value_type(signature.return_type))

    return PointerType(kind)(like, count), generate


@intrinsic
def prefetch(typing: Context, memory: PointerType) -> Intrinsic:
    """Ask for the element there to be brought into the cache. Any address is harmless."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> None:
        start, flags = builder.bitcast(values[0], cgutils.voidptr_t), [*map(cgutils.int32_t, (0, 3, 1))]
        kind = ir.FunctionType(ir.VoidType(), [start.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, context.get_abi_sizeof(context.get_data_type(memory.dtype)), LINE):
            builder.call(function, [builder.gep(start, [cgutils.intp_t(offset)]), *flags])

    return types.void(memory), generate


@intrinsic
def item(typing: Context, memory: types.Type, index: types.Integer) -> Intrinsic:
    """``memory.flat[index]``, without the test for a negative index."""
    return memory.dtype(memory, index), _read


@intrinsic
def load(typing: Context, memory: types.Type, row: types.Integer) -> Intrinsic:
    """``memory.reshape(-1, 4)[row]``."""
    return FOUR(memory, row), _read


@intrinsic
def store(typing: Context, memory: types.Type, row: types.Integer, vector: SimdType) -> Intrinsic:
    """``memory.reshape(-1, 4)[row] = vector``."""
    return types.void(memory, row, FOUR), _write


@intrinsic
def accumulate(typing: Context, memory: types.Type, row: types.Integer, vector: SimdType) -> Intrinsic:
    """``memory.reshape(-1, 4)[row] += vector``."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> None:
        address = _address(context, builder, signature, values, FOUR)
        whole = builder.fadd(builder.load(address, align=8), values[2], flags=["contract"])
        builder.store(whole, address, align=8)

    return types.void(memory, row, FOUR), generate


@inlined
def strided(memory: np.ndarray, first: int, stride: int) -> Vector:
    """``memory.flat[first::stride][:4]``."""
    start = pointer(memory) + first
    return pack(start[0], start[stride], start[2 * stride], start[3 * stride])


@inlined
def fill(memory: Pointer, count: int, value: float | Vector) -> None:
    for index in range(count):
        memory[index] = value


@inlined
def drop_overflow(gradient: Pointer, count: int) -> None:
    """Zero the entries that are past the range of a double, as they are only where the density is nil."""
    for index in range(count):
        gradient[index] = gradient[index] if abs(gradient[index]) < np.inf else 0.0
