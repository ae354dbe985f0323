"""What reports and PyMC models need of the kernels, for NumPy arrays and for tensors alike."""

from types import ModuleType
from typing import Any, Protocol

import numpy as np

from bayeslie.kernels import edges, exponentials, generators, tilting

type Array = Any  # of NumPy, with a first dimension for draws; or a tensor of PyTensor, with none
type Named = dict[str, tuple[tuple[str, ...], Array]]  # name -> its dimensions and its array


class Backend(Protocol):
    """Each method gives what the kernel of its name does."""

    @property
    def xp(self) -> ModuleType: ...

    def rate_matrix(self, blocks: Array) -> tuple[Array, Array]: ...

    def process(self, work: Array, slots: np.ndarray, groups: np.ndarray) -> tuple[Array, Array, Array]: ...

    def tilt(self, matrices: Array, multipliers: Array, composition: Array) -> Array: ...

    def compositions(self, matrices: Array, root: Array, parent: np.ndarray) -> Array: ...

    def logarithms(self, matrices: Array) -> Array: ...


class NumPyBackend:
    xp = np

    def rate_matrix(self, blocks: Array) -> tuple[Array, Array]:
        flat = np.array(blocks.reshape(-1, generators.BLOCK), order="C")
        matrices, equilibria, _ = zip(*map(generators.rate_matrix, flat), strict=True)
        return np.reshape(matrices, (*blocks.shape[:-1], 4, 4)), np.reshape(
            equilibria, (*blocks.shape[:-1], 4)
        )

    def process(self, work: Array, slots: np.ndarray, groups: np.ndarray) -> tuple[Array, Array, Array]:
        matrices, root, invariant, _ = zip(
            *(exponentials.process(draw, slots, groups) for draw in work), strict=True
        )
        return np.array(matrices), np.array(root), np.array(invariant)

    def tilt(self, matrices: Array, multipliers: Array, composition: Array) -> Array:
        return np.array(
            list(map(tilting.tilt, matrices, multipliers.copy(), composition.copy(), strict=True))
        )

    def compositions(self, matrices: Array, root: Array, parent: np.ndarray) -> Array:
        flat = np.array(matrices.reshape(-1, len(parent), 4, 4), order="C")
        return edges.compositions(flat, root.reshape(-1, 4).copy(), parent.copy()).reshape(
            *root.shape[:-1], -1, 4
        )

    def logarithms(self, matrices: Array) -> Array:
        return edges.logarithms(matrices.reshape(-1, 4, 4).copy()).reshape(matrices.shape)
