"""The map onto a slice of a simplex, as an Op."""

from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayeslie.kernels.simplex import project, project_pullback
from bayeslie.pymc.ops.base import KernelOp, Tensor, connected, disconnected


class Project(KernelOp):
    """A slice's system, logs -> the logs of masses on the slice, and the correction to their Jacobian."""

    output_types = (pt.dvector, pt.dscalar)

    @staticmethod
    def run(system: np.ndarray, logs: np.ndarray) -> Any:
        moved = logs.copy()
        return moved, np.asarray(project(system.copy(), moved, logs.copy()))

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return [arguments[-1][1], ()]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[False, False], [True, True]]

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        return [
            *disconnected(1),
            ProjectPullback()(inputs[0], pt.exp(outputs[0]), *connected(outputs, cotangents)),
        ]


class ProjectPullback(KernelOp):
    output_types = (pt.dvector,)

    @staticmethod
    def run(system: np.ndarray, masses: np.ndarray, d_moved: np.ndarray, d_result: np.ndarray) -> Any:
        d_logs = d_moved.copy()
        project_pullback(system.copy(), masses.copy(), d_logs, d_result.item())
        return d_logs
