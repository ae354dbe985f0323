"""A normalised rate matrix and its equilibrium, from a block of 20 values."""

import itertools

import numpy as np

from bayeslie.kernels.jit import internal, kernel
from bayeslie.kernels.memory import Pointer, fill, load, on_stack, pointer, store
from bayeslie.kernels.simd import broadcast, total

RATES = 0  # 16, row-major; the diagonal is ignored and the scale is free
FREQUENCIES = 16  # 4 factors, one for each column of the rates
BLOCK = 20
# What `scale_matrix` makes of a block starts with the 16 entries of the rate matrix.
COMPOSITION, FACTOR, SCALED = 16, 20, 21


def _spanning_trees() -> np.ndarray:
    """The cells of the 64 trees that lead all bases to one; 16 trees for each base in turn."""
    trees = []
    for sink, targets in itertools.product(range(4), itertools.product(range(4), repeat=4)):
        if targets[sink] == sink and all(targets[targets[targets[base]]] == sink for base in range(4)):
            trees.append([4 * base + targets[base] for base in range(4) if base != sink])
    return np.array(trees)


_TREES = _spanning_trees()


@internal
def _rates(generator: Pointer, tree: int) -> tuple[float, float, float]:
    return generator[_TREES[tree, 0]], generator[_TREES[tree, 1]], generator[_TREES[tree, 2]]


@internal
def scale_matrix(values: Pointer, given: Pointer, is_given: bool, scaled: Pointer) -> bool:
    """Fill in the rate matrix with one substitution per unit time at a composition; that; and the factor.

    If none is given, the composition is the equilibrium, by the Markov chain tree theorem, which never
    subtracts. With a negative rate, or no single equilibrium at which bases change, all is zero and it fails.
    """
    composition, largest, is_valid = scaled + COMPOSITION, 0.0, True
    for cell in range(16):
        rate = scaled[cell] = values[RATES + cell] * values[FREQUENCIES + cell % 4] if cell % 5 else 0.0
        largest, is_valid = max(largest, rate), is_valid and rate >= 0
    for row in range(4):
        store(scaled, row, load(scaled, row) / largest)
    if is_given:
        store(composition, 0, load(given, 0))
    else:
        store(composition, 0, broadcast(0.0))
        for tree in range(64):
            first, second, third = _rates(scaled, tree)
            composition[tree // 16] += first * second * third
        store(composition, 0, load(composition, 0) / total(load(composition, 0)))
    flow = 0.0
    for row in range(4):
        scaled[5 * row] = -total(load(scaled, row))
        flow -= composition[row] * scaled[5 * row]
    for row in range(4):
        store(scaled, row, load(scaled, row) / flow)
    scaled[FACTOR] = 1 / (flow * largest)
    if not (is_valid and flow > 0):
        fill(scaled, SCALED, 0.0)
    return scaled[FACTOR] > 0


@internal
def scale_matrix_pullback(
    values: Pointer,
    scaled: Pointer,
    was_given: bool,
    d_generator: Pointer,
    d_composition: Pointer,
    d_values: Pointer,
) -> None:
    """Add to `d_values` what the outputs of `scale_matrix` owe them, and to a given composition's own."""
    if not scaled[FACTOR] > 0:
        return
    composition, d_cells, d_flow, weight = scaled + COMPOSITION, on_stack(0.0, 16), 0.0, 1.0
    for row in range(4):
        store(d_cells, row, broadcast(0.0))
        d_flow -= total(load(d_generator, row) * load(scaled, row))
    if was_given:
        for base in range(4):
            d_composition[base] -= d_flow * scaled[5 * base]
    else:
        mean_derivative, weight = d_flow + total(load(d_composition, 0) * load(composition, 0)), 0.0
        for tree in range(64):
            first, second, third = _rates(scaled, tree)
            base = tree // 16
            derivative = d_composition[base] - d_flow * scaled[5 * base] - mean_derivative
            weight += first * second * third
            d_cells[_TREES[tree, 0]] += derivative * second * third
            d_cells[_TREES[tree, 1]] += derivative * first * third
            d_cells[_TREES[tree, 2]] += derivative * first * second
    for cell in range(16):
        row, column = cell // 4, cell % 4
        if row != column:
            direct = d_generator[cell] - d_generator[5 * row] + d_flow * composition[row]
            derivative = scaled[FACTOR] * (direct + d_cells[cell] / weight)
            d_values[RATES + cell] += derivative * values[FREQUENCIES + column]
            d_values[FREQUENCIES + column] += derivative * values[RATES + cell]


@kernel
def rate_matrix(block: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The rate matrix, its equilibrium and the factor, from `scale_matrix`."""
    scaled = np.empty(SCALED)
    scale_matrix(pointer(block), pointer(block), len(block) < 0, pointer(scaled))
    return scaled[:COMPOSITION].reshape(4, 4), scaled[COMPOSITION:FACTOR], scaled[FACTOR]


@kernel
def rate_matrix_pullback(block: np.ndarray, d_generator: np.ndarray, d_equilibrium: np.ndarray) -> np.ndarray:
    values, scaled, d_block, is_given = pointer(block), on_stack(0.0, SCALED), np.zeros(BLOCK), len(block) < 0
    scale_matrix(values, values, is_given, scaled)
    scale_matrix_pullback(
        values, scaled, is_given, pointer(d_generator), pointer(d_equilibrium), pointer(d_block)
    )
    return d_block
