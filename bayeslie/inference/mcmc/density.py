"""The log posterior and its gradient, in unconstrained coordinates."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Protocol, Self

import numpy as np
from scipy.special import digamma

from bayeslie.inference.parameter_map import Layout
from bayeslie.kernels.transforms import LogTransform, from_logs, from_logs_pullback
from bayeslie.likelihood.parameters import Parameter
from bayeslie.likelihood.priors import Prior, compiled_density, terms_of
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.transitions import NO_WEIGHTS

_POWER, _LINEAR = range(2)


type Term = Callable[[np.ndarray, np.ndarray], float]  # of the values; it adds its gradient to the second


class Likelihood(Protocol):
    """As a `Problem` has it."""

    def evaluate(self, values: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]: ...


class LogPosterior:
    """The density of `build_model`, normalised prior included, with everything but its form as data.

    Nothing is compiled for a new model, tree or alignment. Only a prior outside the Dirichlet, gamma and
    beta families is evaluated by a function that PyMC compiles, once for that prior. The coordinates are
    zero at `values`, and chosen to suit that neighbourhood.
    """

    def __init__(
        self,
        problem: Problem,
        values: np.ndarray,
        *,
        prior_only: bool = False,
        constraint_weights: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self.problem, self.origin, self._constraint_weights = problem, values, constraint_weights or {}
        self.likelihood: Likelihood = problem
        self.weights, self._prior_only = problem.counts, prior_only
        self.axes: dict[str, np.ndarray] = {}  # each parameter's coordinates
        self.cells: dict[str, np.ndarray] = {}  # for proportions, the cell that each of those sets
        self.leads: dict[int, float] = {}  # the coordinates of invariable proportions, and the proportions
        self._layout = layout = Layout(problem, problem.free)
        self._terms: list[tuple[int, np.ndarray, np.ndarray | float]] = []
        self._totals: list[tuple[float, float, float, float]] = []
        self._constant = 0.0
        self._systems: dict[int, np.ndarray] = {}
        self._pivots: list[int] = []
        self._others: list[Term] = []
        self._inverses: list[Callable[[np.ndarray], np.ndarray]] = []
        for parameter in problem.free:
            first = len(self._pivots)
            (self._add_numbers if parameter.simplex is None else self._add_proportions)(parameter)
            self.axes[parameter.name] = np.arange(first, len(self._pivots))
            if parameter.hyperparameter in self.axes:
                self._add_hierarchical(parameter, problem.parameter(parameter.hyperparameter))

        terms = np.zeros((2, len(layout.masses) + 1))
        for row, masses, factors in self._terms:
            terms[row, masses] += factors
        systems = [self._systems.get(index, np.zeros(0)).ravel() for index in range(len(layout.simplices))]
        bounds, pivots = np.cumsum([0, *map(len, systems)]), np.array(self._pivots, dtype=np.int64)
        self.size, self.parameter_map = len(pivots), layout.parameter_map()
        centre, flat = np.log([*layout.masses, 1]), np.concatenate([[], *systems])
        self.transform = LogTransform(
            pivots, centre, flat, bounds, terms, np.reshape(self._totals, (-1, 4)), float(self._constant)
        )
        self.scale = (1 + (not prior_only) * np.multiply(layout.masses, layout.information)[pivots]) ** -0.5

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        values, masses, density = from_logs(point, self.parameter_map, self.transform)
        if density == -math.inf:
            return density, np.zeros(self.size)
        likelihood, d_values = (
            (0.0, np.zeros(len(values)))
            if self._prior_only
            else self.likelihood.evaluate(values, self.weights)[:2]
        )
        for term in self._others:
            density += term(values, d_values)
        return density + likelihood, from_logs_pullback(self.parameter_map, self.transform, masses, d_values)

    def value(self, point: np.ndarray) -> float:
        """The density without its gradient."""
        values, _, density = from_logs(point, self.parameter_map, self.transform)
        if density > -math.inf and not self._prior_only:
            density += self.likelihood.evaluate(values, NO_WEIGHTS)[2] @ self.weights
        return density + sum(term(values, np.zeros(len(values))) for term in self._others)

    def with_likelihood(self, likelihood: Likelihood) -> Self:
        """The same prior and coordinates, with a likelihood that takes the same values."""
        other = copy.copy(self)
        other.likelihood = likelihood
        return other

    def with_term(self, term: Term) -> Self:
        other = copy.copy(self)
        other._others = [*self._others, term]
        return other

    def values(self, point: np.ndarray) -> np.ndarray:
        return from_logs(point, self.parameter_map, self.transform)[0]

    def points(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `values`, for an array shaped (draw, value)."""
        both = np.vstack([values, self.origin])
        points = np.hstack([inverse(both).reshape(len(both), -1) for inverse in self._inverses])
        return points[:-1] - points[-1]

    def _add_proportions(self, parameter: Parameter) -> None:
        space, concentration, layout = parameter.simplex, parameter.concentration, self._layout
        assert space is not None
        log_normaliser = space.dirichlet(concentration).log_normaliser
        for slots in parameter.slots.reshape(-1, len(space.cells)):
            start = self.origin[slots] @ space.membership
            transform = space.transform(start, self._constraint_weights.get(parameter.name))
            if not space.is_whole:
                self._systems[len(layout.simplices)] = transform.system
            masses = layout.add(start, parameter.information, simplex=True)
            layout.link(slots, masses[space.cells], 1 / space.sizes[space.cells])
            self._pivots.extend(masses[transform.pivots])
            self.cells[parameter.name] = transform.pivots
            self._terms.append((_POWER, masses, concentration))
            self._constant += transform.log_area - log_normaliser
            self._inverses.append(
                lambda values, at=slots, unmix=transform.unmix: (  # type: ignore[misc]
                    np.log(values[:, at] @ space.membership) @ unmix.T
                )
            )

    def _add_hierarchical(self, parameter: Parameter, hyperparameter: Parameter) -> None:
        """The transform holds the Dirichlet at the hyperparameter's start; this term is the difference."""
        slots, at, start = (
            parameter.slots.ravel(),
            hyperparameter.slots,
            float(hyperparameter.start),
        )
        size, n_rows = parameter.start.shape[-1], len(slots) // parameter.start.shape[-1]

        def log_beta(concentration: float) -> float:
            return size * math.lgamma(concentration) - math.lgamma(size * concentration)

        def term(values: np.ndarray, d_values: np.ndarray) -> float:
            proportions, concentration = values[slots], values[at]
            if not (proportions.min() > 1e-290 and 1e-12 < concentration < 1e12):
                return -math.inf
            logs = np.log(proportions).sum()
            d_values[slots] += (concentration - start) / proportions
            d_values[at] += logs - len(slots) * (digamma(concentration) - digamma(size * concentration))
            return (concentration - start) * logs - n_rows * (log_beta(concentration) - log_beta(start))

        self._others.append(term)

    def _add_compiled(self, prior: Prior, slots: np.ndarray, *, on_total: bool) -> None:
        function = compiled_density(prior)

        def term(values: np.ndarray, d_values: np.ndarray) -> float:
            density, gradient = function(values[slots].sum(keepdims=True) if on_total else values[slots])
            d_values[slots] += gradient
            return float(density)

        self._others.append(term)

    def _add_numbers(self, parameter: Parameter) -> None:
        prior, own = parameter.total or parameter.prior, parameter.slots.ravel()
        assert isinstance(prior, Prior)
        layout, terms = self._layout, terms_of(prior)
        if not terms.exact:
            self._add_compiled(prior, own, on_total=parameter.total is not None)
        if parameter.total is not None:
            concentration = parameter.concentration
            masses = self._add_unbounded(parameter, 0.0, concentration)
            log_beta = sum(map(math.lgamma, concentration)) - math.lgamma(concentration.sum())
            power, linear, constant = (
                (terms.alpha - 1, -terms.beta, terms.constant) if terms.exact else (0.0, 0.0, 0.0)
            )
            self._totals.append((masses[0], masses[-1] + 1, power + 1 - concentration.sum(), linear))
            self._constant += constant - log_beta
            return
        layout.offsets[parameter.slots] = terms.lower
        self._constant += len(own) * terms.constant
        if terms.upper == math.inf:
            masses = self._add_unbounded(parameter, terms.lower, np.full(len(own), terms.alpha))
            self._terms.append((_LINEAR, masses, -terms.beta))
            return
        width = terms.upper - terms.lower
        self._constant += len(own) * math.log(width)
        for slots in own:
            fraction = (self.origin[slots] - terms.lower) / width
            masses = layout.add([fraction, 1 - fraction], parameter.information, simplex=True)
            layout.link(slots, masses[0], width)
            if parameter.upper == 1:
                self.leads[len(self._pivots)] = fraction
            self._add_odds(masses, np.array([terms.alpha, terms.beta]))
        self._inverses.append(
            lambda values: np.log((values[:, own] - terms.lower) / (terms.upper - values[:, own]))
        )

    def _add_unbounded(self, parameter: Parameter, lower: float, powers: np.ndarray) -> np.ndarray:
        own = parameter.slots.ravel()
        alone, masses, proportions = self._layout.add_positive(parameter, self.origin[own] - lower)
        self._pivots.extend(masses)
        self._terms.append((_POWER, masses[: len(alone)], powers[alone]))
        self._inverses.append(lambda values: np.log(values[:, own[alone]] - lower))
        if len(proportions):
            one, other = own[parameter.pair]
            self._terms.append((_POWER, masses[-1:], powers[parameter.pair].sum()))
            self._add_odds(proportions, powers[parameter.pair])
            self._inverses.append(lambda values: np.log(values[:, one] + values[:, other] - 2 * lower))
            self._inverses.append(
                lambda values: np.log((values[:, one] - lower) / (values[:, other] - lower))
            )
        return masses

    def _add_odds(self, masses: np.ndarray, powers: np.ndarray) -> None:
        self._pivots.append(masses[0])
        self._terms.append((_POWER, masses, powers))
