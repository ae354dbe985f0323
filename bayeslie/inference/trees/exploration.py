"""The look for peaks with which a posterior over trees begins.

Each run hunts from varied trees under the nearest single process. What any has found is then refitted
under the model itself, and serves all: a peak that only some runs knew would keep them from ever agreeing.
"""

import itertools
import threading
from collections.abc import Generator, Iterator

import numpy as np

from bayeslie.data import Tree
from bayeslie.inference.ml.maximum import first_guess
from bayeslie.inference.trees.edges import EdgeTable, State
from bayeslie.inference.trees.geometry import posterior_mode
from bayeslie.inference.trees.hunt import Found, hunt
from bayeslie.inference.trees.peaks import Peaks
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.topologies import Topologies

_REFITTED = 32
_KEPT_PEAKS, _KEPT_ENDS = 16, 8
_SHORTFALL = 3.0
_LOWEST_PEAK = 20.0  # under the highest


class Exploration:
    """Its steps may be taken by any of the runs' threads, and end with the same `peaks` whichever do."""

    def __init__(self, problem: Problem, n_runs: int, seed: int, prior_only: bool) -> None:
        self.problem, self.prior_only, self.table = problem, prior_only, EdgeTable(problem)
        self.peaks: Peaks | None = None
        n_hunts = 0 if prior_only or len(problem.sites.tree.taxa) < 4 else n_runs
        self._found: list[list[Found]] = [[] for _ in range(n_hunts)]
        hunts = [
            hunt(problem, own, np.random.default_rng((seed, at, 1))) for at, own in enumerate(self._found)
        ]
        self._tasks = [(each, threading.Lock()) for each in (*hunts, self._refit())]

    def steps(self, run: int) -> Generator[None, None, Peaks]:
        """Do what is left, beginning with this run's own hunt."""
        *hunts, last = self._tasks
        for task, lock in (*hunts[run:], *hunts[:run], last):
            while self.peaks is None:
                with lock:
                    if next(task, True):
                        break
                yield
        if self.peaks is None:
            raise RuntimeError("The look for peaks failed in another run.")
        return self.peaks

    def restore(self, values: np.ndarray, parents: np.ndarray, heights: np.ndarray) -> None:
        """From a run's archive, in which the peaks alone have heights."""
        if self.peaks is None:
            at = np.flatnonzero(~np.isnan(heights))
            states = list(map(self.table.restored, values[at], parents[at], strict=True))
            self.peaks = Peaks(self.problem, states, heights[at].tolist(), self.prior_only)

    def _candidates(self) -> list[Found]:
        """Each topology once, highest first. The root has moves of its own, so rootings count as one."""
        distinct: dict[frozenset[int], Found] = {}
        for each in sorted(itertools.chain(*self._found), key=lambda each: -each.log_likelihood):
            first = distinct.setdefault(key := frozenset(each.tree.splits), each)
            distinct[key] = first._replace(is_end=first.is_end or each.is_end)
        # An optimum near another was scored under that one's parameters, but an end has its own.
        return [each for rank, each in enumerate(distinct.values()) if rank < _REFITTED or each.is_end]

    def _state(self, tree: Tree, values: np.ndarray) -> State:
        """With the tree's lengths in proportion, the shared `values`, and no edge unlike the others."""
        table, values = self.table, values.copy()
        lengths, totals = (
            tree.lengths + 0.5 / max(self.problem.counts.sum(), 10),
            values[table.lengths].sum(0),
        )
        values[table.slots] = self.problem.start[table.slots]
        values[table.lengths] = np.outer(lengths / lengths.sum(), totals)
        return table.of(tree, values)

    def _mode(self, state: State) -> tuple[State, float]:
        view = Topologies(self.problem).with_parents(state.parent)
        values, height = posterior_mode(view, state.values, self.prior_only)
        return state._replace(values=values), height

    def _refit(self) -> Iterator[None]:
        problem, candidates = self.problem, self._candidates()
        if candidates:
            start = self._state(candidates[0].tree, problem.start)
            view = Topologies(problem).with_parents(start.parent).starting_at(start.values)
            first, height = self._mode(start._replace(values=first_guess(view)))
        else:
            first, height = self._mode(self.table.of(problem.sites.tree, problem.interior(problem.start)))
        modes = [(first, height, True)]
        for each in candidates[1:]:
            yield
            # From the first's parameters a mixture keeps its labels, but they can trap a distant tree.
            best = self._mode(self._state(each.tree, first.values))
            if best[1] - height < each.log_likelihood - candidates[0].log_likelihood - _SHORTFALL:
                other = self._mode(self._state(each.tree, each.values))
                best = other if other[1] > best[1] + 1 else best
            modes.append((*best, each.is_end))
        modes.sort(key=lambda each: -each[1])
        # Many optima near the highest must not crowd out one that is far away.
        kept = modes[:_KEPT_PEAKS] + [each for each in modes[_KEPT_PEAKS:] if each[2]][:_KEPT_ENDS]
        kept = [each for each in kept if not each[1] < modes[0][1] - _LOWEST_PEAK]
        self.peaks = Peaks(problem, [each[0] for each in kept], [each[1] for each in kept], self.prior_only)
