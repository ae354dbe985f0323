"""What can be read from the transition matrix of each edge."""

import numpy as np

from bayeslie.kernels.batches import SINGLE, get_matrix, put_matrix, row_sums, zero_matrix
from bayeslie.kernels.jit import threaded
from bayeslie.kernels.memory import accumulate, load, on_stack, pointer, store
from bayeslie.kernels.simd import broadcast, full_like, total

_MOST_TERMS = 5000


@threaded
def compositions(matrices: np.ndarray, root: np.ndarray, parent: np.ndarray) -> np.ndarray:
    """Each node's composition (draw, node, 4), from matrices (draw, edge, 4, 4) and the root's (draw, 4)."""
    n_edges = len(parent)
    result = np.zeros((len(root), n_edges + 1, 4))
    for draw in range(len(root)):
        store(result[draw], n_edges, load(root, draw))
        for edge in range(n_edges - 1, -1, -1):
            for base in range(4):
                frequency = broadcast(result[draw, parent[edge], base])
                accumulate(result[draw], edge, frequency * load(matrices[draw], 4 * edge + base))
    return result


@threaded
def logarithms(matrices: np.ndarray) -> np.ndarray:
    """The principal logarithms of transition matrices (matrix, 4, 4), by the series for log(I - X).

    It converges whenever each base is more likely kept than changed. Where it does not, all is NaN.
    """
    result, own, member = np.empty(matrices.shape), on_stack(zero_matrix(SINGLE), 2), len(matrices) * 0
    own[1] = zero_matrix(SINGLE)
    store(own + 1, 0, broadcast(1.0))
    for index in range(len(matrices)):
        put_matrix(pointer(matrices) + 16 * index, own, member, SINGLE)
        power = change = own[1] - own[0]
        series, size = 0.0 - change, 1.0
        for term in range(2, _MOST_TERMS):
            power = power @ change
            series, size = series - power * (1 / term), total(row_sums(power * power))
            if not 1e-26 < size < 1e6:
                break
        own[0] = series if size < 1e-12 else full_like(series, np.nan)
        get_matrix(pointer(result) + 16 * index, own, member, SINGLE)
    return result
