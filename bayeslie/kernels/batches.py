"""Vectors and 4 x 4 matrices over the bases, for a batch of classes side by side.

A vector holds A and C for each class in turn, and then G and T. With as many classes as fill two registers,
one exchange of bases costs no instruction and the other a shuffle of neighbours.

A matrix is four such vectors, its XOR-diagonals: number f holds the entries (i, i ^ f). Its product with a
vector then needs only those exchanges, and never a sum across lanes.

A `width` is a tuple with an entry for each class of a batch, so that Numba compiles for its length.
"""

import functools
import operator

import numpy as np
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, lower_builtin, register_jitable, type_callable

from bayeslie.kernels.jit import CPU_FEATURES, inlined
from bayeslie.kernels.memory import Pointer, pointer, pointer_to
from bayeslie.kernels.simd import (
    Intrinsic,
    Matrix,
    SimdType,
    Values,
    add,
    doubles,
    fold,
    join,
    larger,
    shuffle,
    split,
)

type Width = tuple[int, ...]

SINGLE: Width = (0,)
WIDEST: Width = SINGLE * (4 if "+avx512f" in CPU_FEATURES else 2 if "+avx" in CPU_FEATURES else 1)


@register_jitable
def fills_widest(classes_per_process: float) -> bool:
    """A process takes whole batches, and the widest one pays if it is over half full."""
    return 2 * classes_per_process > len(WIDEST)


@intrinsic
def vectors(typing: Context, memory: types.Type, width: types.UniTuple) -> Intrinsic:
    """A pointer to the memory as vectors."""
    return pointer_to(memory, SimdType(4 * len(width)), width)


@intrinsic
def matrices_in(typing: Context, memory: types.Type, width: types.UniTuple) -> Intrinsic:
    """A pointer to the memory as matrices."""
    return pointer_to(memory, SimdType(4 * len(width), is_matrix=True), width)


@intrinsic
def zero_vector(typing: Context, width: types.UniTuple) -> Intrinsic:
    return SimdType(4 * len(width))(width), lambda *_: doubles(4 * len(width))(None)


@intrinsic
def zero_matrix(typing: Context, width: types.UniTuple) -> Intrinsic:
    kind = SimdType(4 * len(width), is_matrix=True)
    return kind(width), lambda context, *_: context.get_constant_null(kind)


# Code for LLVM's vectors, and for lists of four that are matrices.


def _base(lane: int, lanes: int) -> int:
    return 2 * (2 * lane // lanes) + lane % 2


def _swap(builder: IRBuilder, vector: Value, flip: int) -> Value:
    """Each base takes the value of ``base ^ flip``."""
    lanes = vector.type.count
    return shuffle(builder, vector, [lane ^ flip % 2 ^ flip // 2 * lanes // 2 for lane in range(lanes)])


def _dot(builder: IRBuilder, left: Values, right: Values) -> Value:
    products = (builder.fmul(*pair, flags=["contract"]) for pair in zip(left, right, strict=True))
    return functools.reduce(functools.partial(add, builder), products)


type_callable(operator.matmul)(
    lambda _: lambda left, right: right if isinstance(left, SimdType) and left.is_matrix else None
)


@lower_builtin(operator.matmul, SimdType, SimdType)
def _times(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
    left = split(builder, values[0])
    if not signature.return_type.is_matrix:
        return _dot(builder, left, [_swap(builder, values[1], flip) for flip in range(4)])
    right = split(builder, values[1])
    return join(
        builder,
        [
            _dot(builder, left, [_swap(builder, right[own ^ flip], flip) for flip in range(4)])
            for own in range(4)
        ],
    )


@intrinsic
def transposed(typing: Context, matrix: SimdType) -> Intrinsic:
    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
        return join(
            builder, [_swap(builder, own, flip) for flip, own in enumerate(split(builder, values[0]))]
        )

    return matrix(matrix), generate


@intrinsic
def in_each_row(typing: Context, vector: SimdType) -> Intrinsic:
    """The matrix whose rows are all this vector. A vector times it is their outer product."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
        return join(builder, [_swap(builder, values[0], flip) for flip in range(4)])

    return SimdType(vector.lanes, is_matrix=True)(vector), generate


@intrinsic
def row_sums(typing: Context, matrix: SimdType) -> Intrinsic:
    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
        own = split(builder, values[0])
        return add(builder, add(builder, *own[:2]), add(builder, *own[2:]))

    return SimdType(matrix.lanes)(matrix), generate


@intrinsic
def largest_by_class(typing: Context, vector: SimdType) -> Intrinsic:
    """Each base takes the largest value in its class."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
        pair = larger(builder, values[0], _swap(builder, values[0], 2))
        return larger(builder, pair, _swap(builder, pair, 1))

    return vector(vector), generate


@intrinsic
def for_each_class(typing: Context, single: SimdType, width: types.UniTuple) -> Intrinsic:
    """A batch of copies of one class's vector or matrix."""
    lanes = 4 * len(width)

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
        copy = functools.partial(shuffle, builder, order=[_base(lane, lanes) for lane in range(lanes)])
        return join(builder, [*map(copy, split(builder, values[0]))]) if single.is_matrix else copy(values[0])

    return SimdType(lanes, is_matrix=single.is_matrix)(single, width), generate


@intrinsic
def first_half(typing: Context, vector: SimdType) -> Intrinsic:
    """All that a vector holds, if the four bases of each class have one value."""
    half = vector.lanes // 2
    return SimdType(half)(vector), lambda _, builder, __, values: shuffle(builder, values[0], range(half))


@intrinsic
def twice(typing: Context, half: SimdType) -> Intrinsic:
    """The inverse of `first_half`."""
    order = [*range(half.lanes)] * 2
    return SimdType(2 * half.lanes)(half), lambda _, builder, __, values: shuffle(builder, values[0], order)


@intrinsic
def sum_over_classes(typing: Context, batch: SimdType) -> Intrinsic:
    """The matrix of one class that is the sum of a batch's."""
    half = batch.lanes // 2

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
        def summed(vector: Value) -> Value:
            low, high = (
                fold(builder, shuffle(builder, vector, range(first, first + half)), add, 2)
                for first in (0, half)
            )
            return shuffle(builder, low, range(4), high)

        return join(builder, [*map(summed, split(builder, values[0]))])

    return SimdType(4, is_matrix=True)(batch), generate


# Between batches and plain arrays.


@inlined
def lane_of(member: int, base: int, width: Width) -> int:
    return (base & 2) * len(width) + 2 * member + (base & 1)


@inlined
def cell_of(member: int, cell: int, width: Width) -> int:
    """Where a batch's matrix has the cell that is numbered row by row."""
    return 4 * len(width) * (cell >> 2 ^ cell & 3) + lane_of(member, cell >> 2, width)


@inlined
def put_matrix(plain: Pointer, batch: Pointer, member: int, width: Width) -> None:
    for cell in range(16):
        pointer(batch)[cell_of(member, cell, width)] = plain[cell]


@inlined
def get_matrix(plain: Pointer, batch: Pointer, member: int, width: Width) -> None:
    for cell in range(16):
        plain[cell] = pointer(batch)[cell_of(member, cell, width)]


@inlined
def crossed(matrix: Matrix, downwards: bool) -> Matrix:
    """What takes a partial likelihood across an edge with these transition probabilities."""
    return transposed(matrix) if downwards else matrix


@inlined
def n_batches(n_classes: int, width: Width) -> int:
    return (n_classes + len(width) - 1) // len(width)


@inlined
def to_batches(
    matrices: np.ndarray, root: np.ndarray, batches: Pointer, at_root: Pointer, width: Width
) -> None:
    """Lay out matrices (class, edge, 4, 4) by batch and edge, and a root (class, 4) by batch.

    A batch that is not full repeats the last class, with no weight at the root.
    """
    n_classes, n_edges = matrices.shape[:2]
    for place in range(n_batches(n_classes, width) * len(width)):
        batch, member, own = place // len(width), place % len(width), min(place, n_classes - 1)
        for edge in range(n_edges):
            put_matrix(
                pointer(matrices) + 16 * (own * n_edges + edge),
                batches + (batch * n_edges + edge),
                member,
                width,
            )
        for base in range(4):
            pointer(at_root + batch)[lane_of(member, base, width)] = root[own, base] if place == own else 0.0


@inlined
def from_batches(
    batches: Pointer, at_root: Pointer, matrices: np.ndarray, root: np.ndarray, width: Width
) -> None:
    """The inverse of `to_batches`."""
    n_classes, n_edges = matrices.shape[:2]
    for own in range(n_classes):
        batch, member = own // len(width), own % len(width)
        for edge in range(n_edges):
            get_matrix(
                pointer(matrices) + 16 * (own * n_edges + edge),
                batches + (batch * n_edges + edge),
                member,
                width,
            )
        for base in range(4):
            root[own, base] = pointer(at_root + batch)[lane_of(member, base, width)]
