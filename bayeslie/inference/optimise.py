"""The one optimiser, for likelihoods and posterior modes.

It is L-BFGS. SciPy's spends twice as long on each step as a small alignment's gradient takes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslie.kernels.quasi_newton import next_direction

type Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]

_MEMORY = 25
_MOST_STEPS = 5000
_MOST_TRIALS = 25


class Optimum(NamedTuple):
    point: np.ndarray
    value: float
    gradient: np.ndarray
    max_gradient: float  # the largest entry of the gradient, in units of the scale


def maximise(
    objective: Objective, start: np.ndarray, scale: np.ndarray, tolerance: float, *, learns: bool = True
) -> Optimum:
    """Ascend until the scaled gradient is within `tolerance`.

    `scale` is roughly each standard error. If it `learns`, the steps correct each coordinate's scale.
    """
    point, (value, gradient) = start, objective(start)
    memory, variances, count = np.zeros((_MEMORY, 2, len(start))), np.ones(len(start)), 0
    step, before = np.zeros(len(start)), gradient
    for _ in range(_MOST_STEPS):
        step, slope, max_gradient, count = next_direction(
            memory, variances, learns, count, scale, step, before, gradient
        )
        if not max_gradient > tolerance:
            break
        if found := _line_search(objective, point, value, step, slope):
            before = gradient
            step, point, value, gradient = found
        elif count:
            step, count = 0 * step, 0
        else:
            break
    return Optimum(point, value, gradient, max_gradient)


def _line_search(
    objective: Objective, start: np.ndarray, value: float, direction: np.ndarray, slope: float
) -> tuple[np.ndarray, np.ndarray, float, np.ndarray] | None:
    """A step that meets Wolfe's conditions, or at least gains, with its point, value and gradient."""
    step, length, short, long, found = direction, 1.0, 0.0, np.inf, None
    for _ in range(_MOST_TRIALS):
        point = start + step
        new, gradient = objective(point)
        if new > value + 1e-4 * length * slope:
            found, short = (step, point, new, gradient), length
            if gradient.dot(direction) < 0.9 * slope:
                break
            length = min(3 * length, (short + long) / 2)
        elif length * slope < 1e-14 * abs(value):
            break
        else:
            long, fall = length, value + length * slope - new
            # Of the parabola through the two values and the first slope.
            vertex = length * slope / (2 * fall) if 0 < fall < np.inf else 0.0
            length = (short + long) / 2 if short else length * max(vertex, 0.1)
        step = length * direction
    return found
