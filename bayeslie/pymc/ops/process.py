"""Ops from a model's values to its rate matrices and to its transition matrices."""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply

from bayeslie.kernels.exponentials import process, process_pullback
from bayeslie.kernels.generators import rate_matrix, rate_matrix_pullback
from bayeslie.likelihood.workspace import Map
from bayeslie.pymc.ops.base import KernelOp, Tensor, connected, disconnected
from bayeslie.pymc.ops.linking import plain

type Array = np.ndarray


class MapOp(KernelOp):
    """The vector, table and numbers of a kind of `Map` -> the vector with its outputs filled in."""

    __props__ = ("kind",)
    output_types = (pt.dvector,)

    def __init__(self, kind: type[Map]) -> None:
        self.kind = kind

    @property
    def sources(self) -> list[str]:
        return [*super().sources, self.kind.forward.__module__]

    @property
    def run(self) -> Callable[..., Array]:  # type: ignore[override]
        forward = self.kind.forward

        def run(work: Array, table: Array, numbers: Array) -> Array:
            own = work.copy()
            forward(own, plain(table), plain(numbers))
            return own

        return run

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [False], [False]]

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        # What is left at the outputs' slots goes to numbers that the map overwrote, which are constants.
        return [
            MapPullback(self.kind)(*outputs, *inputs[1:], *connected(outputs, cotangents)),
            *disconnected(2),
        ]


class MapPullback(MapOp):
    @property
    def run(self) -> Callable[..., Array]:  # type: ignore[override]
        pullback = self.kind.pullback

        def run(work: Array, table: Array, numbers: Array, gradient: Array) -> Array:
            own = gradient.copy()
            pullback(plain(work), plain(table), plain(numbers), own)
            return own

        return run

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False]] * 4


class RateMatrix(KernelOp):
    """A block -> the normalised rate matrix and its equilibrium."""

    output_types = (pt.TensorType("float64", (4, 4)), pt.TensorType("float64", (4,)))

    @staticmethod
    def run(block: Array) -> tuple[Array, Array]:
        return rate_matrix(plain(block))[:2]

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        return [RateMatrixPullback()(*inputs, *connected(outputs, cotangents))]


class RateMatrixPullback(KernelOp):
    output_types = (pt.dvector,)

    @staticmethod
    def run(values: Array, d_generator: Array, d_equilibrium: Array) -> Array:
        return rate_matrix_pullback(plain(values), plain(d_generator), plain(d_equilibrium))


class Process(KernelOp):
    """values, slots, groups -> matrices, root, invariant, site classes."""

    output_types = (pt.dtensor4, pt.dmatrix, pt.dvector, pt.dmatrix)

    @staticmethod
    def run(values: Array, slots: Array, groups: Array) -> tuple[Array, Array, Array, Array]:
        return process(plain(values), plain(slots), plain(groups))

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True, True, True, False], [False] * 4, [False] * 4]

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        return [
            ProcessPullback()(*inputs, outputs[0], outputs[3], *connected(outputs, cotangents)[:3]),
            *disconnected(2),
        ]


class ProcessPullback(KernelOp):
    output_types = (pt.dvector,)

    @staticmethod
    def run(
        values: Array,
        slots: Array,
        groups: Array,
        matrices: Array,
        classes: Array,
        d_matrices: Array,
        d_root: Array,
        d_invariant: Array,
    ) -> Array:
        gradient = np.zeros(len(values))
        process_pullback(
            plain(values),
            plain(slots),
            plain(groups),
            plain(matrices),
            plain(classes),
            plain(d_matrices),
            plain(d_root),
            plain(d_invariant),
            gradient,
        )
        return gradient
