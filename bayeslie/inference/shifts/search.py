"""A greedy search, by maximum likelihood, for the groups of edges that need matrices of their own."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from bayeslie.catalogue import OFF_DIAGONAL
from bayeslie.data import Tree
from bayeslie.inference.ml.local import BARRIER, ROUGH, optimise
from bayeslie.inference.ml.maximum import fit, refit
from bayeslie.inference.shifts.groups import Regrouping, regimes, transfer
from bayeslie.kernels.process import unshared
from bayeslie.likelihood.backend import NumPyBackend
from bayeslie.likelihood.edges.rates import CELLS, COLUMNS
from bayeslie.likelihood.problem import Problem
from bayeslie.results.fit import Fit

_FITS_PER_ROUND = 12
_QUICK_FITS = 3

type Groups = tuple[int, ...]  # of each edge; 0 is the root's


def shifts_of(tree: Tree, groups: Groups) -> tuple[int, ...]:
    return tuple(np.flatnonzero(np.append(groups, 0)[tree.parent] != groups).tolist())


def _tidy(groups: np.ndarray) -> Groups:
    number = {group: index for index, group in enumerate(dict.fromkeys([0, *groups[::-1].tolist()]))}
    return tuple(number[group] for group in groups.tolist())


class Search:
    """With `nested`, a group is all that lies below an edge and above other groups. Else it is any edges.

    The `criterion` of a fit is made small. A `quick` search makes fewer and rougher fits.
    """

    def __init__(
        self, model: Regrouping, criterion: Callable[[Fit], float], *, nested: bool, quick: bool = False
    ) -> None:
        self.sites, self.model, self.criterion, self.nested = model.sites, model, criterion, nested
        self._width = _QUICK_FITS if quick else _FITS_PER_ROUND * (1 if nested else 3)
        is_rough = quick or model.unshifted is not None
        self._optimise = (
            functools.partial(optimise, tolerance=ROUGH, barrier=BARRIER) if is_rough else optimise
        )
        n_edges = self.sites.tree.n_edges
        self.by_edge = model.problem(range(1, n_edges + 1), n_edges + 1, {})
        self.cost = functools.cache(self._cost)
        self.fits: dict[Groups, Fit] = {}

    def problem(self, groups: Groups) -> Problem:
        return self.model.problem(groups, max(groups) + 1, {})

    def _cost(self, groups: Groups) -> float:
        return self.criterion(self.fits[groups]) if self.fits[groups].converged else np.inf

    def _fit(self, groups: Groups, source: Groups) -> None:
        """Each group starts from the matrix that most of its edges had."""
        problem, old = self.problem(groups), self.fits[source]
        overlap = np.zeros((max(groups) + 1, max(source) + 1))
        np.add.at(overlap, (groups, source), self.sites.sketch.lengths)
        self.fits[groups] = self._optimise(
            problem, transfer(old.problem, old.values, problem, overlap.argmax(axis=1))
        )

    def _changes(self, best: Fit, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each change in each process: its excess and expected number by edge, and log rate by group.

        The gradient by a log rate is the excess of such changes, whose variance is about their number.
        """
        by_edge, excess, expected, logs = self.by_edge, [], [], []
        work = by_edge.workspace.forward(transfer(best.problem, best.values, by_edge, np.append(0, groups)))
        examples = np.unique(groups, return_index=True)[1]
        for part in by_edge.parts:
            assert part.exponentials is not None
            own, slots, blocks = unshared(work, part.exponentials.slots, len(groups))
            gradient, weights = np.zeros(len(own)), part.sites.weights
            replace(part.exponentials, slots=slots).evaluate(
                own, part.sites, part.ascertained, weights, gradient
            )
            for at, edges in enumerate(blocks[:, -len(groups) :]):
                matrices, equilibria = NumPyBackend().rate_matrix(own[edges[examples]])
                times = work[part.component_lengths[at]] * work[part.site_model.weights[at]] * weights.sum()
                excess.append((gradient * own)[edges[:, CELLS]])
                expected.append((equilibria[..., None] * matrices)[:, *OFF_DIAGONAL][groups] * times[:, None])
                logs.append(np.log(matrices[:, *OFF_DIAGONAL] + 1e-4))
        return np.hstack(excess), np.hstack(expected), np.hstack(logs)

    def _moves(self, groups: Groups) -> Iterator[tuple[float, Groups]]:
        """Each neighbouring assignment, with a rough guess at the log-likelihood that it gains."""
        tree, current = self.sites.tree, np.array(groups)
        excess, expected, logs = self._changes(self.fits[groups], current)
        # A tilt moves together all the changes that lead to one base.
        bases = (
            np.tile(COLUMNS, excess.shape[1] // 12) if self.model.is_tilted else np.arange(excess.shape[1])
        )
        charge = (bases.max() + 1) / 3
        for edge in range(tree.n_edges):
            below = (regimes(tree, (edge,)) > 0) & (current == current[edge])
            for chosen in (
                [below] if self.nested or below.sum() == 1 else [below, np.arange(len(below)) == edge]
            ):
                surplus, usual = excess[chosen].sum(axis=0), expected[chosen].sum(axis=0) + 0.5
                score = (np.bincount(bases, surplus) ** 2 / np.bincount(bases, usual)).sum() / 2
                yield score - charge, _tidy(np.where(chosen, len(logs), current))
                above = np.append(current, 0)[tree.parent[edge]]
                for group in [above] if self.nested else range(len(logs)):
                    change = np.clip(logs[group] - logs[current[edge]], -2, 2)
                    gain = surplus @ change - usual @ change**2 / 2
                    yield (
                        gain + charge * (chosen == (current == current[edge])).all(),
                        _tidy(np.where(chosen, group, current)),
                    )

    def run(self, bar: tqdm) -> Groups:
        groups = (0,) * self.sites.tree.n_edges
        problem, known = self.problem(groups), self.model.unshifted
        self.fits[groups] = fit(problem) if known is None else refit(problem, known)
        while True:
            ranked = dict.fromkeys(each for _, each in sorted(self._moves(groups), reverse=True))
            trials = [each for each in ranked if each not in self.fits and 0 in each]
            for trial in trials[: self._width]:
                self._fit(trial, groups)
                bar.update()
            best = min(self.fits, key=self.cost)
            if best == groups:
                return groups
            groups = best
