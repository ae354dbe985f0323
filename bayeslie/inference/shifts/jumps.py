"""Reversible jumps between sets of edges on which the process shifts.

A shift starts a new matrix, drawn from the prior, on its edge and below. Each set of shifts has a normal
approximation to its posterior. A jump standardises the point under one set's normal, adds or drops
coordinates, and maps it through the other's (Green 2003). The normals come from one quadratic model of the
likelihood in every edge's own matrix, so a new set costs a few gradients. They only shape proposals.
Shifts on all edges at the root leave its matrix only a composition to give, so such sets have a second model.
"""

import copy
import functools
import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from bayeslie.catalogue.composite import Heterogeneous
from bayeslie.inference.mcmc.density import LogPosterior
from bayeslie.inference.mcmc.hamiltonian import Hamiltonian
from bayeslie.inference.optimise import Objective, maximise
from bayeslie.inference.shifts.search import regimes
from bayeslie.likelihood.heterogeneous import Grouped
from bayeslie.likelihood.parameters import Priors
from bayeslie.likelihood.sites import Sites

_STEP = 1e-3
_KEPT_CELLS = 2**25  # of the covariances of recent sets
_NEWTON_STEPS = 5
_JUMPS_PER_DRAW = 12
_SCREEN = 5.0  # the most, in logs, by which the normals may favour a jump before the likelihood is asked

type Shifts = tuple[int, ...]


class Normal(NamedTuple):
    """Over the shared coordinates, then the root's matrix, then each shift's."""

    mean: np.ndarray
    covariance: np.ndarray
    log_mass: float


class Expansion(NamedTuple):
    """The likelihood to second order with a matrix on every edge, and the shared coordinates' prior."""

    reference: np.ndarray
    slope: np.ndarray
    information: np.ndarray
    shared: np.ndarray


def _at_least(matrix: np.ndarray, floor: float) -> np.ndarray:
    curvatures, axes = np.linalg.eigh((matrix + matrix.mT) / 2)
    return axes * np.maximum(curvatures, floor)[..., None, :] @ axes.mT


class Space:
    """The posterior for any set of shifts, and its normal."""

    def __init__(
        self,
        sites: Sites,
        model: Heterogeneous,
        priors: Priors,
        centre: np.ndarray,
        shifts: Shifts,
        prior_only: bool,
    ) -> None:
        self.sites, self.model, self.priors, self.centre, self.prior_only = (
            sites,
            model,
            priors,
            centre,
            prior_only,
        )
        self._densities = functools.cache(self._make_densities)
        self.density = functools.lru_cache(64)(self._density)
        whole = self._densities(1)[0]
        own = [each.name for each in whole.problem.free if each.dims[:1] == ("group",)]
        self.width = sum(len(whole.axes[name]) for name in own)
        self.n_shared = whole.size - self.width
        self.normal = functools.lru_cache(_KEPT_CELLS // (whole.size + 30) ** 2)(self._normal)
        self.at_root = tuple(map(int, sites.tree.children[-1]))
        self._expansions = self._expand(shifts), self._expand(tuple(sorted({*shifts, *self.at_root})))

    def _make_densities(self, n_groups: int) -> tuple[LogPosterior, LogPosterior, np.ndarray]:
        """The posterior and the prior with so many matrices, and the places of a `Normal`'s coordinates."""
        names = [str(number) for number in range(n_groups)]
        problem = Grouped(
            self.sites, replace(self.model, assignment=("0",) * self.sites.tree.n_edges), self.priors, names
        )
        start = problem.interior(problem.spread(self.centre))
        whole, prior = (LogPosterior(problem, start, prior_only=only) for only in (self.prior_only, True))
        own = [
            whole.axes[each.name].reshape(n_groups, -1)
            for each in problem.free
            if each.dims[:1] == ("group",)
        ]
        grouped = np.hstack([np.zeros((n_groups, 0), int), *own]).ravel()
        return whole, prior, np.append(np.delete(np.arange(whole.size), grouped), grouped)

    def _density(self, shifts: Shifts) -> tuple[LogPosterior, np.ndarray]:
        whole, _, order = self._densities(len(shifts) + 1)
        view = copy.copy(whole)
        view.problem = whole.problem.regrouped(regimes(self.sites.tree, shifts))  # type: ignore[attr-defined]
        return view, order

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
        """For each coordinate with a matrix on every edge, the one that it equals under these shifts."""
        groups = np.append(0, regimes(self.sites.tree, shifts))
        return np.append(
            np.arange(self.n_shared), self.n_shared + groups[:, None] * self.width + np.arange(self.width)
        )

    def _expand(self, shifts: Shifts) -> Expansion:
        """About the mode for these shifts."""
        density, order = self.density(shifts)
        mode = maximise(
            functools.partial(self.call, density, order), np.zeros(len(order)), density.scale[order], 0.02
        )
        reference = mode.point[self._tying(shifts)]
        whole, order = self.density(tuple(range(self.sites.tree.n_edges)))
        prior = self._densities(self.sites.tree.n_edges + 1)[1]
        points = reference + np.vstack([np.zeros(len(order)), _STEP * np.eye(len(order))])
        of_prior, of_whole = (
            np.array([self.call(each, order, point)[1] for point in points]) for each in (prior, whole)
        )
        slopes, shared = of_whole - of_prior, slice(self.n_shared)
        information = _at_least((slopes[0] - slopes[1:]) / _STEP, 0)
        # The prior of the shared coordinates may be convex in places, which the likelihood makes up for.
        both = _at_least((of_whole[0] - of_whole[1:])[shared, shared] / _STEP, 0.3)
        return Expansion(
            reference, slopes[0], information, _at_least(both - information[shared, shared], 0.05)
        )

    def _normal(self, shifts: Shifts) -> Normal:
        model = self._expansions[set(self.at_root) <= set(shifts)]
        tying, (_, prior, order) = self._tying(shifts), self._densities(len(shifts) + 1)
        sums = sparse.csr_array((np.ones(len(tying)), (tying, np.arange(len(tying)))))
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
            # The logs of Dirichlet shares spread wider than their curvature says.
            precision[members[:, :, None], members[:, None]] += _at_least(bends / 1.4, 0.03)
            offset, factor = point[tying] - model.reference, cho_factor(precision, check_finite=False)
            gradient += sums @ model.slope - pulled @ offset
            step = cho_solve(factor, gradient, check_finite=False)
            point = point + step / max(1, np.abs(step).max())
            if gradient @ step < 0.3:
                break
        log_volume = len(order) / 2 * math.log(2 * math.pi) - np.log(factor[0].diagonal()).sum()
        covariance = cho_solve(factor, np.eye(len(order)), check_finite=False)
        # The quadratic model gives the shape well enough, but not the peak's place and height.
        root = np.linalg.cholesky(covariance)
        mode = maximise(self.standardised(shifts, point, root), 0 * point, np.ones(len(point)), 0.2)
        return Normal(point + root @ mode.point, covariance, mode.value + log_volume)

    def standardised(self, shifts: Shifts, mean: np.ndarray, root: np.ndarray) -> Objective:
        density, order = self.density(shifts)

        def target(standard: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.call(density, order, mean + root @ standard)
            return value, gradient @ root

        return target

    def arranged(self, shifts: Shifts, last: Shifts = ()) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """With some shifts' coordinates moved to the end: their order, the mean and the covariance's root."""
        normal = self.normal(shifts)
        firsts = np.array([self.n_shared + (shifts.index(edge) + 1) * self.width for edge in last], int)
        own = (firsts[:, None] + np.arange(self.width)).ravel()
        order = np.append(np.delete(np.arange(len(normal.mean)), own), own)
        return order, normal.mean[order], np.linalg.cholesky(normal.covariance[order][:, order])

    def value(self, shifts: Shifts, point: np.ndarray) -> float:
        density, order = self.density(shifts)
        return density.value(self.placed(order, point))

    def values(self, shifts: Shifts, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values of the centre, with the root's matrix, and each edge's block."""
        density, order = self.density(shifts)
        problem: Any = density.problem
        central, blocks = problem.parts(density.values(self.placed(order, point)))
        return central, blocks[problem.groups]


class JumpChain:
    """Each edge has a shift with the same prior `chance`."""

    def __init__(self, space: Space, shifts: Shifts, chance: float, seed: tuple[int, ...]) -> None:
        self.space, self.shifts, self.log_odds = space, shifts, math.log(chance / (1 - chance))
        self.generator = np.random.default_rng(seed)
        self.hamiltonian, self.point = Hamiltonian(self.generator), space.normal(shifts).mean
        self.value, self.n_jumps = -math.inf, 0
        parent = space.sites.tree.parent
        self.adjacent = [
            np.flatnonzero(
                ((parent == above) | (parent == edge) | (np.arange(len(parent)) == above))
                & (np.arange(len(parent)) != edge)
            )
            for edge, above in enumerate(parent)
        ]

    def advance(self) -> None:
        _, mean, root = self.space.arranged(self.shifts)
        target = self.space.standardised(self.shifts, mean, root)
        standard, self.value = self.hamiltonian.move(
            target, solve_triangular(root, self.point - mean, lower=True)
        )
        self.point = mean + root @ standard
        for _ in range(_JUMPS_PER_DRAW):
            self._propose()

    def _propose(self) -> None:
        """Add a shift, drop one, move one to an adjacent edge or to any, or toggle all those at the root."""
        generator, n_edges, count = self.generator, len(self.adjacent), len(self.shifts)
        kind, edge, at_root = generator.integers(7), int(generator.integers(n_edges)), self.space.at_root
        held = self.shifts[generator.integers(count)] if count else None
        if kind < 3:
            self._jump((), (edge,), math.log(n_edges / (3 * count + 3)))
        elif kind == 6 and set(at_root) <= set(self.shifts):
            self._jump(at_root, (), 0.0)
        elif kind == 6:
            self._jump((), at_root, 0.0)
        elif held is not None and kind == 3:
            self._jump((held,), (), -math.log(n_edges / (3 * count)))
        elif held is not None and kind == 4:
            edge = int(generator.choice(self.adjacent[held]))
            self._jump((held,), (edge,), math.log(len(self.adjacent[held]) / len(self.adjacent[edge])))
        elif held is not None:
            self._jump((held,), (edge,), 0.0)

    def _jump(self, dropped: Shifts, added: Shifts, log_ratio: float) -> None:
        """Accepted in two stages, of which the first asks only the normals (Christen and Fox 2005)."""
        space, generator = self.space, self.generator
        if set(added) & set(self.shifts):
            return
        shifts = tuple(sorted({*self.shifts, *added} - {*dropped}))
        log_ratio += self.log_odds * (len(added) - len(dropped))
        guess = space.normal(shifts).log_mass - space.normal(self.shifts).log_mass + log_ratio
        guess = min(max(guess, -_SCREEN), _SCREEN) if math.isfinite(guess) else 0.0
        if -generator.exponential() > guess:
            return
        order, mean, root = space.arranged(self.shifts, dropped)
        old = solve_triangular(root, self.point[order] - mean, lower=True)
        log_ratio -= np.log(root.diagonal()).sum()
        order, mean, root = space.arranged(shifts, added)
        new = np.append(old, generator.standard_normal(space.width * len(added)))[: len(mean)]
        point = space.placed(order, mean + root @ new)
        value = space.value(shifts, point)
        log_ratio += (
            np.log(root.diagonal()).sum()
            + (new @ new - old @ old + (len(new) - len(old)) * math.log(2 * math.pi)) / 2
        )
        if -generator.exponential() < value - self.value + log_ratio - guess:
            self.shifts, self.point, self.value = shifts, point, value
            self.n_jumps += 1
