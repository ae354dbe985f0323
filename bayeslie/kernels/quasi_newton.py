"""The direction of limited-memory BFGS (Nocedal 1980), from a diagonal that it learns."""

import numpy as np

from bayeslie.kernels.batches import WIDEST, vectors, zero_vector
from bayeslie.kernels.jit import internal, kernel
from bayeslie.kernels.simd import total


@internal
def _dot(one: np.ndarray, other: np.ndarray) -> float:
    lefts, rights, sums = vectors(one, WIDEST), vectors(other, WIDEST), zero_vector(WIDEST)
    n_whole = len(one) // (4 * len(WIDEST))
    for index in range(n_whole):
        sums += lefts[index] * rights[index]
    result = total(sums)
    for index in range(4 * len(WIDEST) * n_whole, len(one)):
        result += one[index] * other[index]
    return result


@internal
def _add(vector: np.ndarray, factor: float, other: np.ndarray) -> None:
    for index in range(len(vector)):
        vector[index] += factor * other[index]


@internal
def _update(variances: np.ndarray, step: np.ndarray, decrease: np.ndarray) -> None:
    """The scaled diagonal BFGS update (Gilbert and Lemaréchal 1989), for a pair whose product is one."""
    by_decrease = by_step = 0.0
    for index in range(len(step)):
        by_decrease += variances[index] * decrease[index] ** 2
        by_step += step[index] ** 2 / variances[index]
    for index in range(len(step)):
        unexplained = max(1 - step[index] ** 2 / (variances[index] * by_step), 1e-2)
        variances[index] = 1 / (by_decrease * unexplained / variances[index] + decrease[index] ** 2)


@kernel
def next_direction(
    memory: np.ndarray,
    variances: np.ndarray,
    learns: bool,
    count: int,
    scale: np.ndarray,
    step: np.ndarray,
    before: np.ndarray,
    gradient: np.ndarray,
) -> tuple[np.ndarray, float, float, int]:
    """Remember a step and the gradients around it, and give the next step of an ascent.

    `memory` (slot, 2, coordinate) holds the last of `count` steps and decreases of the gradient, and
    `variances` the diagonal of the inverse Hessian, all in units of `scale`. Unless it `learns` that
    diagonal, one factor serves all coordinates. Also returned are the directional derivative along the new
    step, the largest entry of the scaled gradient, and the new count.
    """
    size, slots = len(scale), len(memory)
    direction, max_gradient, curvature = np.empty(size), 0.0, 0.0
    for index in range(size):
        direction[index] = gradient[index] * scale[index]
        max_gradient = max(max_gradient, abs(direction[index]))
        curvature += step[index] * (before[index] - gradient[index])
        variances[index] = variances[index] if count else 1.0
    if curvature > 0:
        for index in range(size):
            norm = scale[index] * np.sqrt(curvature)
            memory[count % slots, 0, index] = step[index] / norm if norm else 0.0
            memory[count % slots, 1, index] = (before[index] - gradient[index]) * norm / curvature
        _update(variances, memory[count % slots, 0], memory[count % slots, 1])
        count += 1
    first, along = max(count - slots, 0), np.empty(slots)
    for past in range(count - 1, first - 1, -1):
        along[past % slots] = _dot(memory[past % slots, 0], direction)
        _add(direction, -along[past % slots], memory[past % slots, 1])
    decrease = memory[(count - 1) % slots, 1]
    factor = 1 / _dot(decrease, decrease) if count else min(1.0, 3 / max_gradient)
    for index in range(size):
        direction[index] *= variances[index] if count and learns else factor
    for past in range(first, count):
        _add(
            direction, along[past % slots] - _dot(memory[past % slots, 1], direction), memory[past % slots, 0]
        )
    for index in range(size):
        direction[index] *= scale[index]
    return direction, _dot(direction, gradient), max_gradient, count
