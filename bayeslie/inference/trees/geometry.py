"""Coordinates for Hamiltonian moves that suit every topology.

A length is t = unit * softplus(u) ** 2: a square root where there are substitutions to count, so that its
error is about one whatever the length, and a logarithm near zero. All lengths also scale together with the
shared parameters, which are whitened.
"""

import numpy as np
from scipy.special import expit

from bayeslie.inference.mcmc.curvature import measure, times
from bayeslie.inference.mcmc.density import LogPosterior
from bayeslie.inference.optimise import maximise
from bayeslie.likelihood.problem import Problem

_WIDEST = 2.0


def _unsoften(height: np.ndarray) -> np.ndarray:
    return height + np.log(-np.expm1(-height))


class Geometry:
    def __init__(self, problem: Problem, values: np.ndarray, prior_only: bool) -> None:
        lengths, rough = (
            problem.parameter("branch_length"),
            LogPosterior(problem, values, prior_only=prior_only),
        )
        values = rough.values(maximise(rough, np.zeros(rough.size), rough.scale, 0.05).point)
        density, self.at = LogPosterior(problem, values, prior_only=prior_only), lengths.slots
        self.edges = density.axes[lengths.name]
        tilts = [
            density.axes[each.name].reshape(len(self.edges), -1)
            for each in problem.free
            if each.hyperparameter
        ]
        self.tilts = np.concatenate([np.zeros(0, int), *tilts], axis=None)
        self.shared = np.setdiff1d(np.arange(density.size), np.append(self.edges, self.tilts))
        diagonal = measure(
            density, self.edges[:0], [np.column_stack([self.edges, *tilts])]
        ).precision.diagonal()
        self.unit = 1 / (4 * np.median(np.maximum(diagonal[self.edges], 0.5) / values[self.at]))
        self.tilt_scale = np.quantile(diagonal[self.tilts], 0.9) ** -0.5 if tilts else 1.0

        directions = np.zeros((density.size, len(self.shared) + 1))
        directions[self.shared, range(len(self.shared))] = density.scale[self.shared]
        directions[self.edges, -1] = density.scale[self.edges].min()
        sizes = directions.max(axis=0)
        precision = directions.T @ times(density, directions) / np.outer(sizes, sizes)
        curvatures, axes = np.linalg.eigh((precision + precision.T) / 2)
        root = np.linalg.cholesky(axes / np.maximum(curvatures, _WIDEST**-2) @ axes.T)
        self.root, self.drag = root[:-1, :-1], root[-1, :-1]
        self.inverse_root = np.linalg.inv(self.root)

        values[self.at] = self.unit
        for each in problem.free:
            if each.hyperparameter:
                values[each.slots] = each.start
        self.density = LogPosterior(problem, values, prior_only=prior_only)

    def soft(self, lengths: np.ndarray) -> np.ndarray:
        return _unsoften(np.sqrt(lengths / self.unit))

    def hard(self, softs: np.ndarray) -> tuple[np.ndarray, float]:
        """The lengths, and the log Jacobian up to a constant."""
        heights = np.logaddexp(0, softs)
        return self.unit * heights**2, float(np.log(heights * expit(softs)).sum())

    def point(self, values: np.ndarray) -> np.ndarray:
        point = self.density.points(values[None])[0]
        point[self.shared] = shared = self.inverse_root @ point[self.shared]
        point[self.edges] = _unsoften(np.exp((point[self.edges] - self.drag @ shared) / 2))
        point[self.tilts] /= self.tilt_scale
        return point

    def _logs(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logs, shared = point * self.tilt_scale, point[self.shared]
        heights = np.logaddexp(0, point[self.edges]) + 1e-150
        logs[self.shared], logs[self.edges] = (
            self.root.dot(shared),
            2 * np.log(heights) + self.drag.dot(shared),
        )
        return logs, heights

    def values(self, point: np.ndarray) -> np.ndarray:
        return self.density.values(self._logs(point)[0])

    def target(self, problem: Problem) -> "Target":
        return Target(self, self.density.with_likelihood(problem))


class Target:
    """The log posterior on one topology, up to a constant that is the same on all."""

    def __init__(self, geometry: Geometry, density: LogPosterior) -> None:
        self.geometry, self.density = geometry, density

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        geometry = self.geometry
        logs, heights = geometry._logs(point)
        value, by_log = self.density(logs)
        derivatives = -np.expm1(-heights)
        by_length, stretch, gradient = (
            by_log[geometry.edges],
            derivatives / heights,
            by_log * geometry.tilt_scale,
        )
        gradient[geometry.edges] = (2 * by_length - 1) * stretch + (1 - derivatives)
        gradient[geometry.shared] = (
            by_log[geometry.shared].dot(geometry.root) + geometry.drag * by_length.sum()
        )
        return value + np.log(stretch).sum(), gradient
