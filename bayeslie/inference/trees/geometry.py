"""Coordinates for Hamiltonian moves that suit one peak, and serve on every topology.

A length is t = unit * softplus(u) ** 2: a square root where there are substitutions to count, so that its
error is about one whatever the length, and a logarithm near zero. All lengths also scale together with the
shared parameters, which are whitened. So do the parameters that a prior shrinks together, whose scale narrows
as its concentration grows. Every edge has the same coordinates, so a move of the tree may permute them.
"""

import math

import numpy as np

from bayeslie.inference.mcmc.curvature import measure, times
from bayeslie.inference.mcmc.density import LogPosterior
from bayeslie.inference.optimise import maximise
from bayeslie.inference.trees.edges import length_parameters
from bayeslie.likelihood.problem import Problem

_WIDEST = 2.0


def _unsoften(height: np.ndarray) -> np.ndarray:
    return height + np.log(-np.expm1(-height))


def posterior_mode(
    problem: Problem, values: np.ndarray, prior_only: bool = False
) -> tuple[np.ndarray, float]:
    """With its log density. The joint mode's concentration is far higher than is likely, so it is held."""
    values = values.copy()
    for each in problem.free:
        if each.key == "concentration":
            values[each.slots] = each.start
    density = LogPosterior(problem, values, prior_only=prior_only)
    is_free = ~np.isin(np.arange(density.size), density.axes.get("concentration", ()))
    best = maximise(density, np.zeros(density.size), density.scale * is_free, 0.05)
    return density.values(best.point), best.value


def _factor(density: LogPosterior, shared: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The Cholesky factor of the covariance of the shared coordinates and of a shift of each whole column."""
    directions = np.zeros((density.size, len(shared) + edges.shape[1]))
    directions[shared, range(len(shared))] = density.scale[shared]
    directions[edges, len(shared) + np.arange(edges.shape[1])] = density.scale[edges].min(axis=0)
    sizes = directions.max(axis=0)
    precision = directions.T @ times(density, directions) / np.outer(sizes, sizes)
    curvatures, axes = np.linalg.eigh((precision + precision.T) / 2)
    return np.linalg.cholesky(axes / np.maximum(curvatures, _WIDEST**-2) @ axes.T)


class Geometry:
    """A point has coordinates in `edges` (edge, column), in `shared`, and for a free `concentration`."""

    def __init__(self, problem: Problem, values: np.ndarray, prior_only: bool) -> None:
        sets, shrunk = length_parameters(problem), [each for each in problem.free if each.hyperparameter]
        values = posterior_mode(problem, values, prior_only)[0]
        density, n_edges = LogPosterior(problem, values, prior_only=prior_only), problem.sites.tree.n_edges
        columns = [density.axes[each.name].reshape(n_edges, -1) for each in (*sets, *shrunk)]
        self.edges, self.concentration = (
            np.hstack(columns),
            density.axes.get("concentration", np.zeros(0, int)),
        )
        self.lengths, self.tilts = (each.copy() for each in np.hsplit(self.edges, [len(sets)]))
        self.shared = np.setdiff1d(np.arange(density.size), np.append(self.edges, self.concentration))

        diagonal = measure(density, self.shared[:0], [self.edges]).precision.diagonal()
        slots = np.column_stack([each.slots for each in sets])
        units = 1 / (4 * np.median(np.maximum(diagonal[self.lengths], 0.5) / values[slots], axis=0))
        self.unit = 1 / (1 / units).sum()  # of all sets together
        if shrunk:
            self._start = float(values[problem.parameter("concentration").slots])
            precisions = [[np.quantile(diagonal[own], 0.9)] * own.shape[1] for own in columns[len(sets) :]]
            self._information = np.maximum(np.concatenate(precisions) - self._start, 1)
            # The concentration's Fisher information, by the proportion of each precision that the data give.
            known = self._information / (self._information + self._start)
            self._spread = (1 + n_edges * (known * (1 + known)).sum() / 4) ** -0.5

        root, size = _factor(density, self.shared, self.edges), len(self.shared)
        self.root, self.drag = root[:size, :size].copy(), root[size:, :size].copy()
        self.inverse_root = np.linalg.inv(self.root)
        self._log_volume = np.log(self.root.diagonal()).sum()
        self._log_volume += math.log(self._spread) if len(self.concentration) else 0.0

        values[slots] = units
        for each in shrunk:
            values[each.slots] = each.start
        self.density = LogPosterior(problem, values, prior_only=prior_only)
        self._prior = LogPosterior(problem, values, prior_only=True)

    def _tilt_scales(self, point: np.ndarray) -> np.ndarray:
        concentration = self._start * math.exp(min(self._spread * point[self.concentration].sum(), 100))
        return (self._information + concentration) ** -0.5

    def point(self, values: np.ndarray) -> np.ndarray:
        point = self.density.points(values[None])[0]
        point[self.shared] = shared = self.inverse_root @ point[self.shared]
        point[self.edges] -= self.drag @ shared
        point[self.lengths] = _unsoften(np.exp(point[self.lengths] / 2))
        if self.tilts.size:
            point[self.concentration] /= self._spread
            point[self.tilts] /= self._tilt_scales(point)
        return point

    def _logs(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """The density's coordinates; each softplus, and the derivative of its log; and the log Jacobian."""
        logs, shared = np.empty(len(point)), point[self.shared]
        heights = np.logaddexp(0, point[self.lengths]) + 1e-150
        stretches = -np.expm1(-heights) / heights
        logs[self.lengths], log_jacobian = 2 * np.log(heights), np.log(stretches).sum() + self._log_volume
        if self.tilts.size:
            scales = self._tilt_scales(point)
            logs[self.tilts] = point[self.tilts] * scales
            logs[self.concentration] = point[self.concentration] * self._spread
            log_jacobian += len(self.tilts) * np.log(scales).sum()
        if len(shared):
            logs[self.shared] = self.root.dot(shared)
            logs[self.edges] += self.drag.dot(shared)
        return logs, heights, stretches, log_jacobian

    def values(self, point: np.ndarray) -> np.ndarray:
        return self.density.values(self._logs(point)[0])

    def log_prior(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """Up to a constant that is the same in every geometry; and the values."""
        logs, _, _, log_jacobian = self._logs(point)
        return self._prior.value(logs) + log_jacobian, self.density.values(logs)

    def target(self, problem: Problem) -> "Target":
        return Target(self, self.density.with_likelihood(problem))


class Target:
    """The log posterior on one topology, up to a constant that is the same on all."""

    def __init__(self, geometry: Geometry, density: LogPosterior) -> None:
        self.geometry, self.density = geometry, density

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        geometry = self.geometry
        logs, heights, stretches, log_jacobian = geometry._logs(point)
        value, by_log = self.density(logs)
        gradient = np.empty(len(point))
        gradient[geometry.lengths] = (2 * by_log[geometry.lengths] - 1 - heights) * stretches + 1
        if geometry.tilts.size:
            scales = geometry._tilt_scales(point)
            gradient[geometry.tilts] = by_tilt = by_log[geometry.tilts] * scales
            by_scale = (by_tilt * point[geometry.tilts] + 1).sum(axis=0)
            narrowing = by_scale.dot(1 - geometry._information * scales**2) / 2
            gradient[geometry.concentration] = (by_log[geometry.concentration] - narrowing) * geometry._spread
        if len(geometry.shared):
            by_column = by_log[geometry.edges].sum(axis=0)
            gradient[geometry.shared] = by_log[geometry.shared].dot(geometry.root) + by_column.dot(
                geometry.drag
            )
        return value + log_jacobian, gradient
