"""One short Hamiltonian trajectory, for samplers that also make discrete moves between trajectories."""

import math
from collections.abc import Callable

import numpy as np

_TARGET = 0.8
_DURATION = 1.8  # a little over a quarter of the period of a standard normal
_MOST_STEPS = 12


class Hamiltonian:
    """For a target near a standard normal. The step size adapts while `tuning`."""

    def __init__(self, generator: np.random.Generator) -> None:
        self.generator, self.step, self.tuning, self._n_tuned = generator, 0.3, True, 0

    def fix_step(self, step: float) -> None:
        self.step, self.tuning = step, False

    def move(
        self, target: Callable[[np.ndarray], tuple[float, np.ndarray]], point: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """The next point, and its log density."""
        value, gradient = target(point)
        momentum, step = (
            self.generator.standard_normal(len(point)),
            self.step * self.generator.uniform(0.7, 1.2),
        )
        energy, position, new = momentum.dot(momentum) / 2 - value, point, value
        for _ in range(min(math.ceil(_DURATION / self.step), _MOST_STEPS)):
            momentum += step / 2 * gradient
            position = position + step * momentum
            new, gradient = target(position)
            if not new > -energy - 1000:
                new = -math.inf
                break
            momentum += step / 2 * gradient
        chance = math.exp(min(energy + new - momentum.dot(momentum) / 2, 0)) if new > -math.inf else 0.0
        if self.tuning:
            self._n_tuned += 1
            self.step = min(self.step * math.exp((chance - _TARGET) / math.sqrt(1 + self._n_tuned / 4)), 1.0)
        return (position, new) if self.generator.random() < chance else (point, value)
