"""Sums over the labellings of a mixture's equal components, for log odds that are linear in the values.

Each row of `coefficients` is a mode's. Each row of `table` holds the slots of one component, and `orders`
holds all permutations of those rows, the identity first.
"""

import numpy as np

from bayeslie.kernels.jit import kernel


@kernel
def sum_labellings(
    coefficients: np.ndarray, table: np.ndarray, orders: np.ndarray, values: np.ndarray, odds: np.ndarray
) -> np.ndarray:
    """Turn each mode's log `odds` into those in any labelling. Return the chances (mode, labelling)."""
    size = len(table)
    pairs, chances = np.empty((size, size)), np.zeros((len(odds), len(orders)))
    for mode in range(len(odds)):
        for role in range(size):
            for component in range(size):
                pairs[role, component] = 0.0
                for at in range(table.shape[1]):
                    pairs[role, component] += (
                        coefficients[mode, table[role, at]] * values[table[component, at]]
                    )
        scores, highest, whole = chances[mode], -np.inf, 0.0
        for order in range(len(orders)):
            for role in range(size):
                scores[order] += pairs[role, orders[order, role]]
            highest = max(highest, scores[order])
        odds[mode] += highest - scores[0]
        for order in range(len(orders)):
            scores[order] = np.exp(scores[order] - highest)
            whole += scores[order]
        odds[mode] += np.log(whole)
        for order in range(len(orders)):
            scores[order] /= whole
    return chances


@kernel
def mean_coefficients(
    coefficients: np.ndarray,
    table: np.ndarray,
    orders: np.ndarray,
    chances: np.ndarray,
    of_modes: np.ndarray,
    mean: np.ndarray,
) -> None:
    """Set the table's slots of `mean` to the coefficients' mean over modes and labellings."""
    size = len(table)
    takes = np.zeros((len(of_modes), size, size))
    for mode in range(len(of_modes)):
        for order in range(len(orders)):
            for role in range(size):
                takes[mode, role, orders[order, role]] += of_modes[mode] * chances[mode, order]
    for component in range(size):
        for at in range(table.shape[1]):
            whole = 0.0
            for mode in range(len(of_modes)):
                for role in range(size):
                    whole += takes[mode, role, component] * coefficients[mode, table[role, at]]
            mean[table[component, at]] = whole
