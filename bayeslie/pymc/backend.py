"""The backend of `likelihood.backend` for tensors."""

import numpy as np
import pytensor.tensor as pt

from bayeslie.likelihood.workspace import Workspace
from bayeslie.pymc.ops.base import Tensor
from bayeslie.pymc.ops.process import MapOp, Process, RateMatrix
from bayeslie.pymc.ops.tilting import Compositions, Logarithms, Tilt


class TensorBackend:
    xp = pt

    def forward(self, workspace: Workspace, values: Tensor) -> Tensor:
        """`Workspace.forward`."""
        work = pt.concatenate([values, np.zeros(workspace.n_derived)]) if workspace.maps else values
        for each in workspace.maps:
            work = MapOp(type(each))(work, each.table, pt.as_tensor(each.numbers, ndim=2))
        return work

    def rate_matrix(self, blocks: Tensor) -> tuple[Tensor, Tensor]:
        if blocks.ndim == 1:
            return RateMatrix()(blocks)
        return pt.vectorize(RateMatrix(), signature="(v)->(b,b),(b)")(blocks)

    def process(self, work: Tensor, slots: np.ndarray, groups: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        return Process()(work, slots, groups)[:3]

    def tilt(self, matrices: Tensor, multipliers: Tensor, composition: Tensor) -> Tensor:
        return Tilt()(matrices, multipliers, composition)

    def compositions(self, matrices: Tensor, root: Tensor, parent: np.ndarray) -> Tensor:
        return Compositions()(matrices, root, parent)

    def logarithms(self, matrices: Tensor) -> Tensor:
        return Logarithms()(matrices)
