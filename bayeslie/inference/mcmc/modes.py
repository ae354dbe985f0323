"""The posterior of a mixture, whose modes are laid on top of one another.

A mixture has a mode for every labelling of its equal components, and often others in which unlike components
change roles. Weights that sum to one at every point divide the posterior among all those modes. Each distinct
mode's piece is whitened, and the target is the sum of the pieces (Wang, Jones and Meng 2022). It has one
mode, and its integral is the whole evidence however the modes overlap. A draw is mapped back through a piece
that is chosen in proportion to its density there.
"""

import copy
import itertools
import math
import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from bayeslie.inference.mcmc.density import Likelihood
from bayeslie.inference.mcmc.laplace import Whitened, find_mode
from bayeslie.inference.ml.mixtures import neighbours
from bayeslie.kernels.labellings import mean_coefficients, sum_labellings
from bayeslie.likelihood.label_switching import (
    component_slots,
    exchangeable,
    heaviest_first,
    order_statistics,
)
from bayeslie.likelihood.problem import Problem

_MOST_MODES = 6
_LOWEST_DENSITY, _LOWEST_MASS = 10.0, 5.0  # in logs, under the highest
_PROBES = 32
_STEEPEST = 4.0  # change of a weight's log odds for each standard deviation
_MOST_PERMUTED = 6  # components; a longer set is permuted in runs of this many


@dataclass(frozen=True)
class _Weights:
    """The log odds of each mode and labelling are linear in the values, as for normals of equal spread."""

    coefficients: np.ndarray  # (mode, value)
    intercepts: np.ndarray  # (mode,)
    tables: list[np.ndarray]  # of exchangeable components
    orders: list[np.ndarray]  # for each table, all permutations of its rows

    def odds(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """The log odds of each mode as labelled and in any labelling, and the chances of its labellings."""
        own = self.coefficients @ values + self.intercepts
        whole = own.copy()
        chances = [
            sum_labellings(self.coefficients, table, orders, values, whole)
            for table, orders in zip(self.tables, self.orders, strict=True)
        ]
        return own, whole, chances


@dataclass(frozen=True)
class _Piece:
    """The log of one mode's weight, times the number of labellings, as a term of `LogPosterior`."""

    weights: _Weights
    mode: int

    def __call__(self, values: np.ndarray, gradient: np.ndarray) -> float:
        weights = self.weights
        own, whole, chances = weights.odds(values)
        total = np.logaddexp.reduce(whole)
        if own[self.mode] - total < -1e-13:
            of_modes = np.exp(whole - total)
            mean = of_modes @ weights.coefficients
            for table, orders, chance in zip(weights.tables, weights.orders, chances, strict=True):
                mean_coefficients(weights.coefficients, table, orders, chance, of_modes, mean)
            gradient += weights.coefficients[self.mode] - mean
        return float(own[self.mode] - total) + sum(math.log(len(each)) for each in weights.orders)


def _weights(problem: Problem, modes: list[Whitened]) -> _Weights:
    tables = [
        run
        for table in exchangeable(problem)
        for run in np.split(table, range(_MOST_PERMUTED, len(table), _MOST_PERMUTED))
    ]
    orders = [np.array(list(itertools.permutations(range(len(table))))) for table in tables]
    normal = np.random.default_rng(0).standard_normal((_PROBES, modes[0].size))
    draws = np.array([mode.values(np.vstack([normal, -normal])) for mode in modes])
    means, variances = draws.mean(axis=1), draws.var(axis=1).mean(axis=0)
    for table in tables:
        variances[table] = variances[table].mean(axis=0)
    precisions, own = np.zeros(len(variances)), np.hstack(list(itertools.chain(*component_slots(problem))))
    precisions[own] = np.where(variances[own] > 1e-20, 1 / (variances[own] + 1e-20), 0)
    squares = [(one - other) ** 2 @ precisions for one, other in itertools.combinations(means, 2)]
    for table, mean in itertools.product(tables, means):
        squares += [
            2 * (one - other) ** 2 @ precisions[table[0]]
            for one, other in itertools.combinations(mean[table], 2)
        ]
    # A weight that fell too fast would be a wall, at which trajectories diverge.
    coefficients = means * precisions / max(1, math.sqrt(min(squares)) / _STEEPEST)
    return _Weights(coefficients, -(coefficients * means).sum(axis=1) / 2, tables, orders)


class Superposed:
    """Stands in for `Whitened`. Its `points` are a draw from those that `values` could have come from."""

    def __init__(self, problem: Problem, modes: list[Whitened]) -> None:
        self.problem, self.size, self.origin = problem, modes[0].size, modes[0].origin
        self._weights = _weights(problem, modes)
        self.pieces = [mode.with_term(_Piece(self._weights, at)) for at, mode in enumerate(modes)]

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        if len(self.pieces) == 1:
            return self.pieces[0](point)
        logs, gradients = zip(*(piece(point) for piece in self.pieces), strict=True)
        total = np.logaddexp.reduce(logs)
        return total, np.exp(logs - total) @ gradients if total > -np.inf else gradients[0]

    def value(self, point: np.ndarray) -> float:
        return np.logaddexp.reduce([piece.value(point) for piece in self.pieces])

    def with_likelihood(self, likelihood: Likelihood) -> Self:
        other = copy.copy(self)
        other.pieces = [piece.with_likelihood(likelihood) for piece in self.pieces]
        return other

    def _choose(self, point: np.ndarray) -> Whitened:
        """The point seeds the choice, so a chain that is resumed makes the same ones."""
        generator = np.random.default_rng(zlib.crc32(point.tobytes()))
        logs = np.array([piece.value(point) for piece in self.pieces])
        return self.pieces[np.argmax(logs + generator.gumbel(size=len(logs)))]

    def values(self, points: np.ndarray) -> np.ndarray:
        if len(self.pieces) == 1:
            return self.pieces[0].values(points)
        flat = np.array(points.reshape(-1, self.size), order="C")
        return np.array([self._choose(point).values(point) for point in flat]).reshape(*points.shape[:-1], -1)

    def points(self, values: np.ndarray) -> np.ndarray:
        """For draws in any labelling."""
        draws, generator, weights = (
            values.reshape(-1, values.shape[-1]).copy(),
            np.random.default_rng(0),
            self._weights,
        )
        modes, points = np.empty(len(draws), int), np.empty((len(draws), self.size))
        for at, draw in enumerate(draws):
            _, whole, chances = weights.odds(draw)
            modes[at] = generator.choice(len(whole), p=softmax(whole))
            for table, orders, chance in zip(weights.tables, weights.orders, chances, strict=True):
                draw[table] = draw[table[generator.choice(orders, p=chance[modes[at]])]]
        for mode in np.unique(modes):
            points[modes == mode] = self.pieces[mode].points(draws[modes == mode])
        return points.reshape(*values.shape[:-1], -1)


type Target = Whitened | Superposed


def _distinct_modes(problem: Problem, start: np.ndarray) -> list[np.ndarray]:
    """Those near the highest, from rearrangements of the components."""
    generator = np.random.default_rng(0)
    found = [find_mode(problem, start)]

    def is_new(values: np.ndarray) -> bool:
        own = np.sqrt(order_statistics(problem, values)[slots])
        return all(
            np.abs(own - np.sqrt(order_statistics(problem, other)[slots])).max() > 0.03 for _, other in found
        )

    slots, searched = np.hstack(list(itertools.chain(*component_slots(problem)))), 0
    while searched < min(len(found), _MOST_MODES):
        for other in neighbours(problem, found[searched][1], generator):
            density, values = find_mode(problem, problem.interior(other))
            if density > max(each[0] for each in found) - _LOWEST_DENSITY and is_new(values):
                found.append((density, values))
        searched += 1
        found[searched:] = sorted(found[searched:], key=lambda each: -each[0])
    found.sort(key=lambda each: -each[0])
    return [values for density, values in found[:_MOST_MODES] if density > found[0][0] - _LOWEST_DENSITY]


def whitened_target(problem: Problem, start: np.ndarray, *, prior_only: bool = False) -> Target:
    """The posterior in coordinates in which it is near a standard normal."""
    if prior_only or not component_slots(problem):
        return Whitened(problem, start, prior_only=prior_only)
    modes = [Whitened(problem, heaviest_first(problem, each)) for each in _distinct_modes(problem, start)]
    masses = np.array([mode.value(np.zeros(mode.size)) for mode in modes])
    modes = [modes[at] for at in np.argsort(-masses) if masses[at] > masses.max() - _LOWEST_MASS]
    return Superposed(problem, modes) if len(modes) > 1 or exchangeable(problem) else modes[0]
