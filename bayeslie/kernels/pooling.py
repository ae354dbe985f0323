"""A block of `kernels.generators` for each edge, as a central block times the edge's own multipliers.

The `values` are those of `kernels.process` for the centre, then each edge's multipliers, then one more. The
expanded values are those for a block on each edge, where the second block starts at `head`. If the model has
`cells` on a slice, each edge's products are moved back onto it.
"""

import numpy as np

from bayeslie.kernels.generators import BLOCK
from bayeslie.kernels.jit import kernel
from bayeslie.kernels.simplex import normalise, project, project_pullback


@kernel
def expand(values: np.ndarray, n_edges: int, head: int, cells: np.ndarray, system: np.ndarray) -> np.ndarray:
    first, extra = len(values) - 1 - BLOCK * n_edges, BLOCK * (n_edges - 1)
    expanded, logs, masses = np.empty(first + extra), np.empty(len(cells)), np.empty(len(cells))
    for index in range(BLOCK, first):
        expanded[index + extra * (index >= head)] = values[index]
    for edge in range(n_edges):
        block = head + BLOCK * (edge - 1) if edge else 0
        for cell in range(BLOCK):
            expanded[block + cell] = values[cell] * values[first + BLOCK * edge + cell]
        if len(cells):
            for index in range(len(cells)):
                logs[index] = np.log(expanded[block + cells[index]])
            normalise(logs, masses)
            if project(system, logs, masses) == -np.inf:
                masses[0] = np.nan
            for index in range(len(cells)):
                expanded[block + cells[index]] = masses[index]
    return expanded


@kernel
def expand_pullback(
    values: np.ndarray,
    n_edges: int,
    head: int,
    cells: np.ndarray,
    system: np.ndarray,
    expanded: np.ndarray,
    d_expanded: np.ndarray,
) -> np.ndarray:
    """The derivatives by the values; `d_expanded` is overwritten."""
    first, extra = len(values) - 1 - BLOCK * n_edges, BLOCK * (n_edges - 1)
    d_values, d_logs, masses = np.zeros(len(values)), np.empty(len(cells)), np.empty(len(cells))
    for index in range(BLOCK, first):
        d_values[index] = d_expanded[index + extra * (index >= head)]
    for edge in range(n_edges):
        block, own = head + BLOCK * (edge - 1) if edge else 0, first + BLOCK * edge
        if len(cells):
            for index in range(len(cells)):
                masses[index] = expanded[block + cells[index]]
                d_logs[index] = d_expanded[block + cells[index]] * masses[index]
            project_pullback(system, masses, d_logs, 0.0)
            for index in range(len(cells)):
                cell = cells[index]
                d_expanded[block + cell] = d_logs[index] / (values[cell] * values[own + cell] + 1e-300)
        for cell in range(BLOCK):
            d_values[cell] += d_expanded[block + cell] * values[own + cell]
            d_values[own + cell] = d_expanded[block + cell] * values[cell]
    return d_values
