"""Maps that fill in some slots of a vector from others, each with its pullback.

All take the vector, a `table` of slots and a matrix of `numbers`. A pullback takes the vector as the map left
it, and adds to the gradient at the map's inputs.
"""

import numpy as np

from bayeslie.kernels.jit import kernel
from bayeslie.kernels.memory import keep, pointer
from bayeslie.kernels.simplex import normalise, project, project_pullback
from bayeslie.kernels.site_rates import gamma_classes

MULTIPLY, DIVIDE, ADD = range(3)


@kernel
def arithmetic(values: np.ndarray, table: np.ndarray, numbers: np.ndarray) -> None:
    """Each row in turn holds an operation, the slot of its result, and those of its two operands."""
    for row in range(len(table)):
        operation, left, right = table[row, 0], values[table[row, 2]], values[table[row, 3]]
        values[table[row, 1]] = (
            left * right if operation == MULTIPLY else left + right if operation == ADD else left / right
        )


@kernel
def arithmetic_pullback(
    values: np.ndarray, table: np.ndarray, numbers: np.ndarray, gradient: np.ndarray
) -> None:
    for row in range(len(table) - 1, -1, -1):
        operation, result, left, right = table[row, 0], table[row, 1], table[row, 2], table[row, 3]
        by_left = by_right = gradient[result]
        if by_left != 0:
            if operation == MULTIPLY:
                by_left, by_right = by_left * values[right], by_right * values[left]
            elif operation == DIVIDE:
                by_left /= values[right]
                by_right = -by_left * values[result]
            gradient[left] += by_left
            gradient[right] += by_right


@kernel
def projection(values: np.ndarray, table: np.ndarray, numbers: np.ndarray) -> None:
    """The first half of each row, moved onto the constrained simplex whose system is `numbers`."""
    size = table.shape[1] // 2
    logs, masses = np.empty(size), np.empty(size)
    for row in range(len(table)):
        for cell in range(size):
            logs[cell] = np.log(values[table[row, cell]])
        normalise(logs, masses)
        if project(numbers, logs, masses) == -np.inf:
            masses[0] = np.nan
        for cell in range(size):
            values[table[row, size + cell]] = masses[cell]


@kernel
def projection_pullback(
    values: np.ndarray, table: np.ndarray, numbers: np.ndarray, gradient: np.ndarray
) -> None:
    size = table.shape[1] // 2
    d_logs, masses = np.empty(size), np.empty(size)
    for row in range(len(table)):
        for cell in range(size):
            masses[cell] = values[table[row, size + cell]]
            d_logs[cell] = gradient[table[row, size + cell]] * masses[cell]
        project_pullback(numbers, masses, d_logs, 0.0)
        for cell in range(size):
            gradient[table[row, cell]] += d_logs[cell] / (values[table[row, cell]] + 1e-300)


@kernel
def gamma_rates(values: np.ndarray, table: np.ndarray, numbers: np.ndarray) -> None:
    """The one row holds a shape, and then the rates of its equally likely classes."""
    shape, n_classes = values[table[0, 0]], table.shape[1] - 1
    rates, by_shape = np.empty(n_classes), np.empty(n_classes)
    gamma_classes(shape if shape > 0 else 1.0, n_classes, pointer(rates), pointer(by_shape))
    keep(rates, by_shape)
    for site_class in range(n_classes):
        values[table[0, site_class + 1]] = rates[site_class] if shape > 0 else np.nan


@kernel
def gamma_rates_pullback(
    values: np.ndarray, table: np.ndarray, numbers: np.ndarray, gradient: np.ndarray
) -> None:
    shape, n_classes = values[table[0, 0]], table.shape[1] - 1
    rates, by_shape = np.empty(n_classes), np.empty(n_classes)
    gamma_classes(shape if shape > 0 else 1.0, n_classes, pointer(rates), pointer(by_shape))
    keep(rates, by_shape)
    for site_class in range(n_classes):
        gradient[table[0, 0]] += gradient[table[0, site_class + 1]] * by_shape[site_class]
