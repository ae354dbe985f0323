"""The map onto a constrained simplex, as an Op."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply

from bayeslie.kernels.simplex import project, project_pullback
from bayeslie.pymc.ops.base import Arrays, KernelOp, Shape, Tensor, connected, disconnected


class Project(KernelOp):
    """Constraints, logs -> the logs of masses that meet them, and the correction to their Jacobian."""

    output_types = (pt.dvector, pt.dscalar)

    @staticmethod
    def run(system: np.ndarray, logs: np.ndarray) -> Arrays:
        moved = logs.copy()
        return moved, np.asarray(project(system.copy(), moved, logs.copy()))

    def infer_shape(self, *arguments: Sequence[Shape]) -> list[Shape]:
        return [arguments[-1][1], ()]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False, False], [True, True]]

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        return [
            *disconnected(1),
            ProjectPullback()(inputs[0], pt.exp(outputs[0]), *connected(outputs, cotangents)),
        ]


class ProjectPullback(KernelOp):
    output_types = (pt.dvector,)

    @staticmethod
    def run(system: np.ndarray, masses: np.ndarray, d_moved: np.ndarray, d_result: np.ndarray) -> np.ndarray:
        d_logs = d_moved.copy()
        project_pullback(system.copy(), masses.copy(), d_logs, d_result.item())
        return d_logs
