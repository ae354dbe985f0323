"""What can be read from the transition matrix of each edge."""

import numpy as np

from bayeslie.kernels.jit import threaded
from bayeslie.kernels.simd import accumulate, broadcast, load, pack, store, total
from bayeslie.kernels.transitions import multiply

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
    result, stack = np.empty(matrices.shape), np.empty((3, 4, 4))
    for index in range(len(matrices)):
        for row in range(4):
            change = pack(row == 0, row == 1, row == 2, row == 3) - load(matrices, 4 * index + row)
            store(stack, row, change)
            store(stack, 4 + row, change)
            store(result, 4 * index + row, broadcast(0.0) - change)
        size = 1.0
        for term in range(2, _MOST_TERMS):
            latest = 2 - term % 2
            multiply(stack, 3 - latest, stack, term * 0, stack, latest)
            squares = broadcast(0.0)
            for row in range(4):
                power = load(stack, 4 * latest + row)
                accumulate(result, 4 * index + row, power * broadcast(-1 / term))
                squares = squares + power * power
            size = total(squares)
            if not 1e-26 < size < 1e6:
                break
        if not size < 1e-12:
            for row in range(4):
                store(result, 4 * index + row, broadcast(np.nan))
    return result
