"""Ops from a process's `values` to its rate matrix and to its transition matrices."""

from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayeslie.kernels.generators import rate_matrix, rate_matrix_pullback
from bayeslie.kernels.process import process, process_pullback
from bayeslie.pymc.ops.base import KernelOp, Tensor, connected, disconnected


class RateMatrix(KernelOp):
    """values -> the normalised rate matrix and its equilibrium."""

    output_types = (pt.TensorType("float64", (4, 4)), pt.TensorType("float64", (4,)))

    @staticmethod
    def run(values: np.ndarray) -> Any:
        return rate_matrix(values.copy())[:2]

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        return [RateMatrixPullback()(*inputs, *connected(outputs, cotangents))]


class RateMatrixPullback(KernelOp):
    output_types = (pt.dvector,)

    @staticmethod
    def run(values: np.ndarray, d_generator: np.ndarray, d_equilibrium: np.ndarray) -> Any:
        block, d_values = values.copy(), np.zeros(len(values))
        rate_matrix_pullback(
            block, rate_matrix(block), False, d_generator.copy(), d_equilibrium.copy(), d_values
        )
        return d_values


class Process(KernelOp):
    """values, form -> matrices, root, invariant, site classes."""

    output_types = (pt.dtensor4, pt.dmatrix, pt.dvector, pt.dmatrix)

    @staticmethod
    def run(values: np.ndarray, form: np.ndarray) -> Any:
        return process(values.copy(), form.copy())

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[True, True, True, False], [False] * 4]

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        return [
            ProcessPullback()(*inputs, outputs[0], outputs[3], *connected(outputs, cotangents)[:3]),
            *disconnected(1),
        ]


class ProcessPullback(KernelOp):
    output_types = (pt.dvector,)

    @staticmethod
    def run(
        values: np.ndarray,
        form: np.ndarray,
        matrices: np.ndarray,
        classes: np.ndarray,
        d_matrices: np.ndarray,
        d_root: np.ndarray,
        d_invariant: np.ndarray,
    ) -> Any:
        return process_pullback(
            values.copy(),
            form.copy(),
            matrices.copy(),
            classes.copy(),
            d_matrices.copy(),
            d_root.copy(),
            d_invariant.copy(),
        )
