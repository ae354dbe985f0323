"""The posterior under each set of shifts, and a normal approximation to it.

A shift starts a new matrix or tilt, drawn from the prior, on its edge and below. The normals come from one
quadratic model of the likelihood in every edge's own matrix, so a new set costs a few gradients. They only
shape proposals. Shifts on all edges at the root leave its matrix only a composition to give, so such sets
have a second model.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

from bayeslie.inference.mcmc.density import LogPosterior
from bayeslie.inference.optimise import Objective, maximise
from bayeslie.inference.shifts.groups import Regrouping, regimes, transfer
from bayeslie.likelihood.parameters import Priors
from bayeslie.likelihood.problem import Problem
from bayeslie.results.fit import Fit

_STEP = 1e-3
_KEPT_CELLS = 2**25  # of the covariances of recent sets
_NEWTON_STEPS = 5
_MISJUDGED = 5.0  # the squared distance, in standard deviations, from the guessed mode to the true one
_MEASURED_AXES = 10

type Shifts = tuple[int, ...]


class Normal(NamedTuple):
    """Over the shared coordinates, then the root's matrix, then each shift's."""

    mean: np.ndarray
    covariance: np.ndarray
    log_mass: float


class Expansion(NamedTuple):
    """The likelihood to second order with a matrix on every edge, and the shared coordinates' prior."""

    reference: np.ndarray
    gradient: np.ndarray
    information: np.ndarray
    shared: np.ndarray


def _at_least(matrix: np.ndarray, floor: float) -> np.ndarray:
    curvatures, axes = np.linalg.eigh((matrix + matrix.mT) / 2)
    return axes * np.maximum(curvatures, floor)[..., None, :] @ axes.mT


def _measured_precision(target: Objective, mode: np.ndarray) -> np.ndarray:
    """The identity, corrected in the Krylov space of the mode, where a poor guess errs most (block BFGS)."""
    gradient, basis, products = target(mode)[1], [mode / np.linalg.norm(mode)], []
    while True:
        products.append((gradient - target(mode + 0.1 * basis[-1])[1]) / 0.1)
        new = products[-1] - np.array(basis).T @ (np.array(basis) @ products[-1])
        if len(basis) == _MEASURED_AXES or not np.linalg.norm(new) > 0.03:
            break
        basis.append(new / np.linalg.norm(new))
    axes, pulled = np.array(basis), np.nan_to_num(products)
    within = _at_least(axes @ pulled.T, 0.1)
    pulled += (within - pulled @ axes.T) @ axes
    return np.eye(len(mode)) - axes.T @ axes + pulled.T @ np.linalg.solve(within, pulled)


class Space:
    """The posterior for any set of shifts, and its normal."""

    def __init__(
        self, model: Regrouping, priors: Priors, centre: Fit, shifts: Shifts, prior_only: bool
    ) -> None:
        self.sites, self.model, self.priors = model.sites, model, priors
        self.centre, self.prior_only = centre, prior_only
        self._densities = functools.cache(self._make_densities)
        self.density = functools.lru_cache(64)(self._density)
        whole = self._densities(1)[0]
        self.width = self._densities(2)[0].size - whole.size
        # The root has a matrix like any shift's, but no tilt.
        self.n_without_shifts, self.n_shared = whole.size, whole.size - self.width * (not model.is_tilted)
        n_kept = _KEPT_CELLS // (whole.size + 30) ** 2
        self.normal = functools.lru_cache(n_kept)(self._normal)
        self.arranged = functools.lru_cache(n_kept // 16)(self._arranged)
        self.at_root = tuple(map(int, self.sites.tree.children[-1]))
        self.expand_about(shifts)

    def expand_about(self, shifts: Shifts) -> None:
        """Make the normals most exact near this set."""
        both = dict.fromkeys([shifts, tuple(sorted({*shifts, *self.at_root}))])
        self._expansions = list(map(self._expand, both))
        self.normal.cache_clear()
        self.arranged.cache_clear()

    def _make_densities(self, n_groups: int) -> tuple[LogPosterior, LogPosterior, np.ndarray]:
        """The posterior and the prior with so many matrices, and the places of a `Normal`'s coordinates."""
        problem = self.model.problem([0] * self.sites.tree.n_edges, n_groups, self.priors)
        start = problem.interior(
            transfer(self.centre.problem, self.centre.values, problem, np.zeros(n_groups, int))
        )
        whole, prior = (LogPosterior(problem, start, prior_only=only) for only in (self.prior_only, True))
        own = [whole.axes[each.name].reshape(len(each.slots), -1) for each in problem.free if each.by_group]
        grouped = np.hstack(own).ravel() if own else np.zeros(0, int)
        return whole, prior, np.append(np.delete(np.arange(whole.size), grouped), grouped)

    def _density(self, shifts: Shifts) -> tuple[LogPosterior, np.ndarray]:
        whole, _, order = self._densities(len(shifts) + 1)
        return whole.with_likelihood(whole.problem.regrouped(regimes(self.sites.tree, shifts))), order

    @staticmethod
    def call(density: LogPosterior, order: np.ndarray, point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = density(Space.placed(order, point))
        return value, gradient[order]

    @staticmethod
    def placed(order: np.ndarray, point: np.ndarray) -> np.ndarray:
        own = np.empty(len(point))
        own[order] = point
        return own

    def _tying(self, shifts: Shifts) -> np.ndarray:
        """For each coordinate with a shift on every edge, the one that it equals under these; -1 for zero."""
        groups = regimes(self.sites.tree, shifts)[:, None]
        places = self.n_without_shifts + (groups - 1) * self.width + np.arange(self.width)
        return np.append(
            np.arange(self.n_without_shifts), np.where((groups == 0) & self.model.is_tilted, -1, places)
        )

    def _expand(self, shifts: Shifts) -> Expansion:
        """About the mode for these shifts."""
        density, order = self.density(shifts)
        mode = maximise(
            functools.partial(self.call, density, order), np.zeros(len(order)), density.scale[order], 0.02
        )
        reference = np.append(mode.point, 0)[self._tying(shifts)]
        whole, order = self.density(tuple(range(self.sites.tree.n_edges)))
        prior = self._densities(self.sites.tree.n_edges + 1)[1]
        points = reference + np.vstack([np.zeros(len(order)), _STEP * np.eye(len(order))])
        of_prior, of_whole = (
            np.array([self.call(each, order, point)[1] for point in points]) for each in (prior, whole)
        )
        gradients, shared = of_whole - of_prior, slice(self.n_shared)
        information = _at_least((gradients[0] - gradients[1:]) / _STEP, 0)
        # The prior of the shared coordinates may be convex in places, which the likelihood makes up for.
        both = _at_least((of_whole[0] - of_whole[1:])[shared, shared] / _STEP, 0.3)
        return Expansion(
            reference, gradients[0], information, _at_least(both - information[shared, shared], 0.05)
        )

    def _normal(self, shifts: Shifts) -> Normal:
        model = self._expansions[-1 if set(self.at_root) <= set(shifts) else 0]
        tying, (_, prior, order) = self._tying(shifts), self._densities(len(shifts) + 1)
        tied = np.flatnonzero(tying >= 0)
        sums = sparse.csr_array((np.ones(len(tied)), (tying[tied], tied)), (len(order), len(tying)))
        pulled = sums @ model.information
        information, members = sums @ pulled.T, np.arange(self.n_shared, len(order)).reshape(-1, self.width)
        point = sums @ model.reference / sums.sum(axis=1)
        for _ in range(_NEWTON_STEPS):
            gradient = self.call(prior, order, point)[1]
            precision = information.copy()
            precision[: self.n_shared, : self.n_shared] += model.shared
            bends = np.empty((len(members), self.width, self.width))
            for column in range(self.width):
                moved = point.copy()
                moved[members[:, column]] += _STEP
                bends[:, column] = (gradient - self.call(prior, order, moved)[1])[members] / _STEP
            # The logs of Dirichlet proportions spread wider than their curvature says.
            precision[members[:, :, None], members[:, None]] += _at_least(bends / 1.4, 0.03)
            offset, factor = (
                np.append(point, 0)[tying] - model.reference,
                cho_factor(precision, check_finite=False),
            )
            gradient += sums @ model.gradient - pulled @ offset
            step = cho_solve(factor, gradient, check_finite=False)
            point = point + step / max(1, np.abs(step).max())
            if gradient @ step < 0.3:
                break
        log_volume = len(order) / 2 * math.log(2 * math.pi) - np.log(factor[0].diagonal()).sum()
        covariance = cho_solve(factor, np.eye(len(order)), check_finite=False)
        # The quadratic model gives the shape well enough, unless it is far out on the mode's place.
        root = np.linalg.cholesky(covariance)
        target = self.standardised(shifts, point, root)
        mode = maximise(target, 0 * point, np.ones(len(point)), 0.2)
        if mode.point @ mode.point > _MISJUDGED:
            measured = _measured_precision(target, mode.point)
            covariance = root @ np.linalg.solve(measured, root.T)
            log_volume -= np.linalg.slogdet(measured)[1] / 2
        return Normal(point + root @ mode.point, covariance, mode.value + log_volume)

    def standardised(self, shifts: Shifts, mean: np.ndarray, root: np.ndarray) -> Objective:
        density, order = self.density(shifts)

        def target(standard: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.call(density, order, mean + root @ standard)
            return value, gradient @ root

        return target

    def _arranged(self, shifts: Shifts, last: Shifts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """With some shifts' coordinates moved to the end: their order, the mean and the covariance's root."""
        normal = self.normal(shifts)
        firsts = np.array([self.n_without_shifts + shifts.index(edge) * self.width for edge in last], int)
        own = (firsts[:, None] + np.arange(self.width)).ravel()
        order = np.append(np.delete(np.arange(len(normal.mean)), own), own)
        return order, normal.mean[order], np.linalg.cholesky(normal.covariance[order][:, order])

    def value(self, shifts: Shifts, point: np.ndarray) -> float:
        density, order = self.density(shifts)
        return density.value(self.placed(order, point))

    def values(self, shifts: Shifts, point: np.ndarray) -> tuple[Problem, np.ndarray]:
        """The problem with so many shifts, and its values."""
        density, order = self.density(shifts)
        return density.problem, density.values(self.placed(order, point))
