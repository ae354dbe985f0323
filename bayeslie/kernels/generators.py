"""A normalised rate matrix and its equilibrium, from a block of 20 values."""

import itertools

import numpy as np

from bayeslie.kernels.jit import allocating, internal, kernel
from bayeslie.kernels.simd import broadcast, item, load, put, store, total

RATES = 0  # 16, row-major; the diagonal is ignored and the scale is free
FREQUENCIES = 16  # 4 factors, one for each column of the rates
BLOCK = 20


def _spanning_trees() -> np.ndarray:
    """The cells of the 64 trees that lead all bases to one; 16 trees for each base in turn."""
    trees = []
    for sink, targets in itertools.product(range(4), itertools.product(range(4), repeat=4)):
        if targets[sink] == sink and all(targets[targets[targets[base]]] == sink for base in range(4)):
            trees.append([4 * base + targets[base] for base in range(4) if base != sink])
    return np.array(trees)


_TREES = _spanning_trees()


@internal
def _rates(generator: np.ndarray, tree: int) -> tuple[float, float, float]:
    return (
        item(generator, _TREES[tree, 0]),
        item(generator, _TREES[tree, 1]),
        item(generator, _TREES[tree, 2]),
    )


@allocating
def scaled_matrix(values: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The rate matrix with one substitution per unit time at a composition; that; and the factor applied.

    If none is `given`, the composition is the equilibrium, by the Markov chain tree theorem, which never
    subtracts. With a negative rate, or no single equilibrium at which bases change, all three are zero.
    """
    generator, composition = np.zeros((4, 4)), np.zeros(4)
    largest = 0.0
    for cell in range(16):
        if cell % 5:
            rate = item(values, RATES + cell) * item(values, FREQUENCIES + cell % 4)
            put(generator, cell, rate)
            largest = max(largest, rate)
            if not rate >= 0:
                return np.zeros((4, 4)), composition, 0.0
    for row in range(4):
        store(generator, row, load(generator, row) / broadcast(largest))
    if len(given):
        store(composition, 0, load(given, 0))
    else:
        for tree in range(64):
            first, second, third = _rates(generator, tree)
            composition[tree // 16] += first * second * third
        store(composition, 0, load(composition, 0) / broadcast(total(load(composition, 0))))
    flow = 0.0
    for row in range(4):
        generator[row, row] = -total(load(generator, row))
        flow -= composition[row] * generator[row, row]
    for row in range(4):
        store(generator, row, load(generator, row) / broadcast(flow))
    if not flow > 0:
        return np.zeros((4, 4)), np.zeros(4), 0.0
    return generator, composition, 1 / (flow * largest)


@kernel
def rate_matrix(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """`scaled_matrix` at equilibrium."""
    return scaled_matrix(values, values[:0])


@kernel
def rate_matrix_pullback(
    values: np.ndarray,
    scaled: tuple[np.ndarray, np.ndarray, float],
    was_given: bool,
    d_generator: np.ndarray,
    d_composition: np.ndarray,
    d_values: np.ndarray,
) -> None:
    """Add to `d_values` what the outputs of `scaled_matrix` owe them, and to a given composition's own."""
    generator, composition, factor = scaled
    if not factor > 0:
        return
    d_cells = np.zeros(16)
    d_flow, weight = 0.0, 1.0
    for row in range(4):
        d_flow -= total(load(d_generator, row) * load(generator, row))
    if was_given:
        for base in range(4):
            d_composition[base] -= d_flow * generator[base, base]
    else:
        mean_derivative, weight = d_flow + total(load(d_composition, 0) * load(composition, 0)), 0.0
        for tree in range(64):
            first, second, third = _rates(generator, tree)
            base = tree // 16
            derivative = d_composition[base] - d_flow * generator[base, base] - mean_derivative
            weight += first * second * third
            d_cells[_TREES[tree, 0]] += derivative * second * third
            d_cells[_TREES[tree, 1]] += derivative * first * third
            d_cells[_TREES[tree, 2]] += derivative * first * second
    for cell in range(16):
        row, column = cell // 4, cell % 4
        if row != column:
            direct = d_generator[row, column] - d_generator[row, row] + d_flow * composition[row]
            derivative = factor * (direct + d_cells[cell] / weight)
            d_values[RATES + cell] += derivative * values[FREQUENCIES + column]
            d_values[FREQUENCIES + column] += derivative * values[RATES + cell]
