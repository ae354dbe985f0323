"""Ops for models with a joint matrix on every edge."""

import numpy as np
import pytensor.tensor as pt

from bayeslie.kernels.edges import compositions, logarithms
from bayeslie.kernels.tilting import tilt, tilt_pullback
from bayeslie.pymc.ops.base import Arrays, KernelOp, Tensor, connected

type Array = np.ndarray


class Tilt(KernelOp):
    """matrices, multipliers, the composition to keep or nothing -> tilted matrices."""

    output_types = (pt.dtensor4,)

    @staticmethod
    def run(matrices: Array, multipliers: Array, composition: Array) -> np.ndarray:
        return tilt(matrices.copy(), multipliers.copy(), composition.copy())

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        return list(TiltPullback()(*inputs, *outputs, *connected(outputs, cotangents)))


class TiltPullback(KernelOp):
    output_types = (pt.dtensor4, pt.dvector, pt.dvector)

    @staticmethod
    def run(
        matrices: Array, multipliers: Array, composition: Array, tilted: Array, d_tilted: Array
    ) -> Arrays:
        return tilt_pullback(
            matrices.copy(), multipliers.copy(), composition.copy(), tilted.copy(), d_tilted.copy()
        )


class Compositions(KernelOp):
    """matrices, root, parents -> each class's composition at each node."""

    output_types = (pt.dtensor3,)

    @staticmethod
    def run(matrices: Array, root: Array, parent: Array) -> Array:
        return compositions(matrices.copy(), root.copy(), parent.copy())


class Logarithms(KernelOp):
    output_types = (pt.dtensor3,)

    @staticmethod
    def run(matrices: Array) -> Array:
        return logarithms(matrices.copy())
