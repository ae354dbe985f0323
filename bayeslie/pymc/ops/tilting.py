"""Ops for models with a joint matrix on every edge."""

from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayeslie.kernels.edges import compositions, logarithms
from bayeslie.kernels.tilting import tilt, tilt_pullback
from bayeslie.pymc.ops.base import KernelOp, Tensor, connected

type Array = np.ndarray


class Tilt(KernelOp):
    """matrices, multipliers, the composition to keep or nothing -> tilted matrices."""

    output_types = (pt.dtensor4,)

    @staticmethod
    def run(matrices: Array, multipliers: Array, composition: Array) -> Any:
        return tilt(matrices.copy(), multipliers.copy(), composition.copy())

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        return list(TiltPullback()(*inputs, *outputs, *connected(outputs, cotangents)))


class TiltPullback(KernelOp):
    output_types = (pt.dtensor4, pt.dvector, pt.dvector)

    @staticmethod
    def run(matrices: Array, multipliers: Array, composition: Array, tilted: Array, d_tilted: Array) -> Any:
        return tilt_pullback(
            matrices.copy(), multipliers.copy(), composition.copy(), tilted.copy(), d_tilted.copy()
        )


class ReadEdges(KernelOp):
    """One class of matrices, root, parents -> each node's composition, and each matrix's logarithm."""

    output_types = (pt.dmatrix, pt.dtensor3)

    @staticmethod
    def run(matrices: Array, root: Array, parent: Array) -> Any:
        own = matrices.copy()
        return compositions(own, root.copy(), parent.copy())[0], logarithms(own[0])
