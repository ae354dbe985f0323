"""The parameters of a catalogue model's rate matrix."""

import functools
from typing import NamedTuple

import numpy as np

from bayeslie.catalogue import OFF_DIAGONAL, Substitution
from bayeslie.kernels import generators
from bayeslie.likelihood.scope import Scope
from bayeslie.likelihood.simplex import ConstrainedSimplex, tied, whole_simplex
from bayeslie.likelihood.workspace import ONE, Assignment, Slots, Workspace

ABOVE_DIAGONAL = np.triu_indices(4, 1)
ROWS, COLUMNS = OFF_DIAGONAL
_PAIR_NUMBERS = np.zeros((4, 4), int)
_PAIR_NUMBERS[ABOVE_DIAGONAL] = range(6)
PAIR_OF_CHANGE = (_PAIR_NUMBERS + _PAIR_NUMBERS.T)[OFF_DIAGONAL]
CELLS = generators.RATES + 4 * ROWS + COLUMNS  # where a block has the 12 changes


class RateMatrix(NamedTuple):
    """The rate of each of the 12 changes is its factor times that of the base to which it leads."""

    rates: Slots  # (..., 12)
    frequencies: Slots  # (..., 4)

    @property
    def block(self) -> Slots:
        """As `kernels.generators` takes it."""
        leading = np.broadcast_shapes(self.rates.shape[:-1], self.frequencies.shape[:-1])
        block = np.full((*leading, generators.BLOCK), ONE)
        block[..., CELLS], block[..., generators.FREQUENCIES :] = self
        return block


class Factor(NamedTuple):
    """A parameter of a rate matrix, as yet undeclared."""

    name: str
    dim: str
    start: np.ndarray
    information: float
    simplex: ConstrainedSimplex


@functools.cache
def _cone(substitution: Substitution) -> ConstrainedSimplex:
    assert substitution.rays is not None
    return ConstrainedSimplex(substitution.rays)


def _fit_rays(rays: np.ndarray, counts: np.ndarray, exposures: np.ndarray) -> np.ndarray:
    """Proportions inside the rays' hull that roughly explain Poisson counts: a few steps of EM."""
    weights, scaled = np.ones(len(rays)), rays * (counts + 0.5) / (rays @ (exposures + 0.01))[:, None]
    for _ in range(10):
        weights *= scaled.dot(1 / weights.dot(rays))
    return weights @ rays / weights.sum()


def factors_of(scope: Scope, substitution: Substitution) -> list[Factor]:
    sites, factors = scope.sites, []
    composition, changes = sites.frequencies, sites.sketch.changes
    frequencies = sites.smoothed_frequencies
    if scope.component:
        # Components that started alike would stay alike.
        lean = np.exp(0.3 * np.cos(int(scope.component[2:]) * np.arange(1, 17) ** 2)).reshape(4, 4)
        changes, frequencies = changes * lean * lean.T, frequencies * lean[0] / (frequencies @ lean[0])
    if substitution.code is None:
        cone = _cone(substitution)
        start = _fit_rays(cone.rays, changes[OFF_DIAGONAL], composition[ROWS])
        factors.append(Factor("relative_rates", "change", start, sites.n_changes, cone))
    elif max(substitution.code):
        groups = tied(substitution.code)
        start = _fit_rays(
            groups.rays, changes[ABOVE_DIAGONAL], np.outer(composition, composition)[ABOVE_DIAGONAL]
        )
        factors.append(Factor("exchangeabilities", "pair", start, sites.n_changes, groups))
    if substitution.frequencies == "estimated":
        information = sites.n_sites + sites.n_changes
        factors.append(Factor("frequencies", "base", frequencies, information, whole_simplex(4)))
    return factors


def declare(scope: Scope, factor: Factor, prefix: str = "", **options: str) -> Slots:
    name, dim, start, information, simplex = factor
    return scope.declare(
        name, prefix + name, (dim,), start, information, simplex=simplex, key=name, **options
    )


def rate_matrix(scope: Scope, substitution: Substitution, slots: dict[str, Slots]) -> RateMatrix:
    """From the slots of those factors that the model has."""
    rates = slots.get("relative_rates", np.full(12, ONE))
    if "exchangeabilities" in slots:
        rates = slots["exchangeabilities"][..., PAIR_OF_CHANGE]
    if substitution.frequencies == "empirical":
        sites = scope.links["frequencies"][1] if "frequencies" in scope.links else scope.sites
        return RateMatrix(rates, scope.workspace.constant(sites.frequencies))
    return RateMatrix(rates, slots.get("frequencies", np.full(4, ONE)))


def declare_matrix(scope: Scope, substitution: Substitution) -> RateMatrix:
    slots = {factor.name: declare(scope, factor) for factor in factors_of(scope, substitution)}
    return rate_matrix(scope, substitution, slots)


def embed_matrix(
    matrix: RateMatrix,
    substitution: Substitution,
    generator: np.ndarray,
    equilibrium: np.ndarray,
    into: Assignment,
    weight: float,
) -> None:
    rates = generator[OFF_DIAGONAL]
    if substitution.code is not None:
        exchangeabilities = generator / (equilibrium + 1e-300)
        rates = (exchangeabilities + exchangeabilities.T)[OFF_DIAGONAL]
        into.set(matrix.frequencies, equilibrium, weight)
    into.set(matrix.rates, rates / rates.sum(), weight)


def equilibrium_of(workspace: Workspace, rates: Slots) -> Slots:
    """On any scale, for rates (..., 12), by state reduction (Grassmann et al. 1985): it never subtracts."""
    cells = {
        (row, column): rates[..., at]
        for at, (row, column) in enumerate(zip(ROWS.tolist(), COLUMNS.tolist(), strict=True))
    }
    for last in (3, 2, 1):
        leaving = workspace.sum(np.stack([cells[last, base] for base in range(last)], axis=-1))[..., 0]
        for row in range(last):
            cells[row, last] = workspace.divide(cells[row, last], leaving)
            for column in set(range(last)) - {row}:
                detour = workspace.multiply(cells[row, last], cells[last, column])
                cells[row, column] = workspace.add(cells[row, column], detour)
    weights = np.full((*rates.shape[:-1], 1), ONE)
    for base in (1, 2, 3):
        arriving = workspace.multiply(weights, np.stack([cells[row, base] for row in range(base)], axis=-1))
        weights = np.concatenate([weights, workspace.sum(arriving)], axis=-1)
    return weights
