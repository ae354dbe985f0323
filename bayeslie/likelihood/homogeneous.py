"""Models with one rate matrix on the whole tree: GTR's submodels and the Lie Markov models."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import gammaincinv

from bayeslie.catalogue import OFF_DIAGONAL, Model, Substitution
from bayeslie.data import Alignment
from bayeslie.errors import InputError
from bayeslie.kernels import generators, process
from bayeslie.kernels.site_rates import RATE, SHARE
from bayeslie.likelihood.parameters import Parameter
from bayeslie.likelihood.problem import Arrays, Named, Problem
from bayeslie.likelihood.simplex import ConstrainedSimplex, tied

ABOVE_DIAGONAL = np.triu_indices(4, 1)
_CELLS = generators.RATES + np.arange(16).reshape(4, 4)
_NO_GAMMA = 1e12
_FOUR = np.arange(4)[None]


def pack_values(
    arrays: Any,
    rate_matrix: Any,
    branch_length: Any,
    *,
    free_classes: Any = None,
    frequencies: Any = None,
    gamma_shape: Any = None,
    p_invariant: Any = None,
    invariant_frequencies: Any = None,
    root_frequencies: Any = None,
) -> Any:
    """The `values` of `kernels.process`; `arrays` is NumPy or PyTensor's tensor module."""
    parts = [
        (rate_matrix, None),
        (frequencies, np.ones(4)),
        (gamma_shape, np.ones(1)),
        (p_invariant, np.zeros(1)),
        (invariant_frequencies, np.zeros(4)),
        (root_frequencies, np.zeros(4)),
        (branch_length, None),
        (free_classes, np.zeros(0)),
    ]
    return arrays.concatenate([default if part is None else part.reshape((-1,)) for part, default in parts])


@functools.cache
def _cone(substitution: Substitution) -> ConstrainedSimplex:
    assert substitution.rays is not None
    return ConstrainedSimplex(substitution.rays)


def _fit_rays(rays: np.ndarray, counts: np.ndarray, exposures: np.ndarray) -> np.ndarray:
    """Shares inside the rays' hull that roughly explain Poisson counts: a few steps of EM."""
    weights = np.ones(len(rays))
    for _ in range(10):
        weights *= rays @ ((counts + 0.5) / (weights @ rays)) / (rays @ (exposures + 0.01))
    return weights @ rays / weights.sum()


def _gamma_classes(shape: float, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Weights and steps of free classes that look like a gamma's."""
    quantiles = gammaincinv(shape, np.arange(0.5, size) / size)
    return np.full(size, 1 / size), np.diff(quantiles, prepend=0) / quantiles[-1]


def refuse_constant_sites(alignment: Alignment) -> None:
    if len(sites := alignment.constant_sites):
        shown = ", ".join(map(str, sites[:30] + 1)) + f" and {len(sites) - 30} more" * (len(sites) > 30)
        raise InputError(
            f"+ASC is for variable sites alone, but these could be constant (counted from 1): {shown}. "
            "Alignment.constant_sites lists them all, and Alignment.variable_sites() leaves them out."
        )


class Homogeneous(Problem):
    """A catalogue model, with invariable sites and gamma rates as its string asks."""

    @property
    def base(self) -> Model:
        """The catalogue model."""
        return self.model

    @property
    def n_classes(self) -> int:
        return self.base.n_classes

    def declare(self) -> list[Parameter]:
        sites, model, substitution = self.sites, self.base, self.base.substitution
        n_sites, composition = sites.alignment.n_observed_sites + 1, sites.frequencies
        lengths, changes = sites.sketch
        n_changes = changes.sum() + 1
        smoothed, four = 0.98 * composition + 0.005, tied((0, 1, 2, 3))

        if model.ascertained:
            refuse_constant_sites(sites.alignment)

        parameters = []
        if substitution.code is None:
            cone = _cone(substitution)
            start = _fit_rays(cone.rays, changes[OFF_DIAGONAL], composition[OFF_DIAGONAL[0]])
            targets = _CELLS[OFF_DIAGONAL][None]
            parameters.append(Parameter("relative_rates", ("change",), targets, start, n_changes, cone))
        elif max(substitution.code):
            groups = tied(substitution.code)
            start = _fit_rays(
                groups.rays, changes[ABOVE_DIAGONAL], np.outer(composition, composition)[ABOVE_DIAGONAL]
            )
            targets = np.array([_CELLS[ABOVE_DIAGONAL], _CELLS.T[ABOVE_DIAGONAL]])
            parameters.append(Parameter("exchangeabilities", ("pair",), targets, start, n_changes, groups))
        if substitution.frequencies == "estimated":
            targets = generators.FREQUENCIES + _FOUR
            parameters.append(
                Parameter("frequencies", ("base",), targets, smoothed, n_sites + n_changes, four)
            )
        if model.has_gamma:
            information = min(n_changes, n_sites) / 5
            parameters.append(
                Parameter("gamma_shape", (), np.array([process.GAMMA_SHAPE]), np.array(0.7), information)
            )
        if model.invariant:
            constant = sites.weights[sites.constant > 0].sum() / n_sites
            start = np.array(np.clip(constant * (0.4 if model.n_classes > 1 else 0.8), 0.02, 0.9))
            parameters.append(
                Parameter("p_invariant", (), np.array([process.P_INVARIANT]), start, n_sites / 2, upper=1)
            )
        if model.invariant == "free":
            targets = process.INVARIANT_FREQUENCIES + _FOUR
            parameters.append(
                Parameter("invariant_frequencies", ("base",), targets, smoothed, n_sites / 4, four)
            )
        if model.free_root:
            targets = process.ROOT_FREQUENCIES + _FOUR
            parameters.append(Parameter("root_frequencies", ("base",), targets, smoothed, n_sites / 4, four))
        if model.free_rates:
            size, information = model.n_classes, min(n_changes, n_sites) / 10
            targets = len(self.constants()) - 2 * size + np.arange(2 * size).reshape(2, 1, size)
            simplex, shares = tied(tuple(range(size))), _gamma_classes(0.7, size)
            for name, at, start in zip(("class_weights", "class_steps"), targets, shares, strict=True):
                parameters.append(Parameter(name, ("rate_class",), at, start, information, simplex))
        targets = process.LENGTHS + np.arange(len(lengths))[None]
        parameters.append(
            Parameter("branch_length", ("edge",), targets, lengths, n_sites / 2, pair=sites.root_edges)
        )
        return parameters

    @functools.cached_property
    def form(self) -> np.ndarray:
        return process.make_form(
            np.zeros(self.sites.tree.n_edges, int), self.base.n_classes, free_rates=self.base.free_rates
        )

    def constants(self) -> np.ndarray:
        empirical = self.base.substitution.frequencies == "empirical"
        frequencies = self.sites.frequencies if empirical else None
        tail = np.zeros(self.sites.tree.n_edges + 2 * self.base.n_classes * self.base.free_rates)
        return pack_values(np, np.ones(16), tail, frequencies=frequencies)

    def forward(self, values: np.ndarray) -> tuple[Arrays, Callable[..., np.ndarray]]:
        matrices, root, invariant, classes = process.process(values, self.form)
        pullback = functools.partial(process.process_pullback, values, self.form, matrices, classes)
        return (matrices, root, invariant), pullback

    def evaluate(self, values: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        if self.base.ascertained or len(self.sites.plans) > 1:
            return super().evaluate(values, weights)
        # In one call, a chain holds the GIL for less of its time.
        return process.likelihood(values, self.form, self.sites.plans[0], weights)

    def embed(self, other: Problem, values: np.ndarray) -> np.ndarray | None:
        if type(other) is not Homogeneous:
            return None
        generator, equilibrium, _ = generators.rate_matrix(values)
        rates, own = generator[OFF_DIAGONAL], values[process.INVARIANT_FREQUENCIES :][:4]
        root = values[process.ROOT_FREQUENCIES :][:4] if other.model.free_root else equilibrium
        exchangeabilities = generator[ABOVE_DIAGONAL] / (equilibrium[ABOVE_DIAGONAL[1]] + 1e-300)
        named = {
            "relative_rates": rates / rates.sum(),
            "exchangeabilities": exchangeabilities / exchangeabilities.sum(),
            "frequencies": equilibrium,
            "gamma_shape": values[process.GAMMA_SHAPE] if other.model.has_gamma else _NO_GAMMA,
            "p_invariant": values[process.P_INVARIANT],
            "invariant_frequencies": own if own.any() else root,
            "root_frequencies": root,
            "branch_length": self.sites.lengths_from(
                other.sites, values[other.parameter("branch_length").targets[0]]
            ),
        }
        if self.base.free_rates:
            rates, shares = (each[1:] for each in other.site_rates(values))
            shares, steps = np.append(shares, np.zeros(self.base.n_classes)), np.zeros(self.base.n_classes)
            steps[: len(rates)] = np.maximum(np.diff(rates, prepend=0), 0) / rates[-1]
            named |= {"class_weights": shares[: len(steps)] / shares.sum(), "class_steps": steps}
        return self.values(named | {each.name: each.start for each in self.parameters if each.prior is None})

    def site_rates(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        classes = process.process(values, self.form)[3]
        # A class's rate can underflow, and only the invariable sites may have none.
        return np.append(0, np.maximum(classes[RATE], 1e-200)), np.append(
            values[process.P_INVARIANT], classes[SHARE]
        )

    def derive(self, values: np.ndarray) -> Named:
        matrices, equilibria, _ = zip(*map(generators.rate_matrix, values), strict=True)
        return self.report(np.array(matrices), np.array(equilibria), values)

    def report(self, generator: Any, equilibrium: Any, values: Any) -> Named:
        """The derived quantities, from NumPy arrays or tensors alike."""
        named: Named = {
            "rate_matrix": (("from_base", "to_base"), generator),
            "frequencies": (("base",), equilibrium),
        }
        if self.base.substitution.reversible:
            ratios = generator[..., *ABOVE_DIAGONAL] / equilibrium[..., ABOVE_DIAGONAL[1]]
            named["exchangeabilities"] = ("pair",), ratios / ratios.sum(axis=-1, keepdims=True)
        if self.base.free_rates:
            size = self.base.n_classes
            levels, weights = values[..., -size:].cumsum(axis=-1), values[..., -2 * size : -size]
            mean = (levels * weights).sum(axis=-1, keepdims=True) * (
                1 - values[..., process.P_INVARIANT, None]
            )
            named["class_rates"] = ("rate_class",), levels / mean
        lengths = values[..., process.LENGTHS : process.LENGTHS + self.sites.tree.n_edges]
        return named | {"tree_length": ((), lengths.sum(axis=-1))}

    def symbolic(self, values: Any) -> tuple[list[tuple[Any, Any, Any]], Named]:
        from bayeslie.pymc.ops.process import Process, RateMatrix

        generator, equilibrium = RateMatrix()(values)
        named = self.report(generator, equilibrium, values)
        return [Process()(values, self.form)[:3]], named
