"""One run's hunt for local optima, under the nearest single process.

A search wants the best tree, and fuses what it finds. A posterior needs every high optimum, so the starts
here are kept apart, and each has parameters of its own.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayeslie.data import Tree
from bayeslie.data.clades import clades_of
from bayeslie.inference.trees.build import rooted_on_largest, surrogate_model
from bayeslie.inference.trees.climber import LikelihoodClimber, Linked, ParsimonyClimber
from bayeslie.inference.trees.fusing import changed_nodes
from bayeslie.inference.trees.geometry import posterior_mode
from bayeslie.inference.trees.spr import constraints_of
from bayeslie.kernels.rearrangements import Moves
from bayeslie.likelihood.embedding import embed
from bayeslie.likelihood.problem import Problem

_OPTIMA_PER_START = 15
_MOST_STARTS = 14
_PATIENCE = 5  # starts in a row that find no new high optimum
_HIGH_OPTIMUM = 5.0  # under the highest
_CLIMB = Moves(interchanges=1.0, reach=10, cutoff=12.0, margin=5.0)
_TEMPERATURES = (1.0, 10.0)
_STRETCHES = 4  # of the alignment, for genes that are not named
_SCRAMBLING = 50.0  # a temperature


class Found(NamedTuple):
    log_likelihood: float
    tree: Tree
    values: np.ndarray  # of the model itself; only those that belong to no edge suit the tree
    is_end: bool = False  # whether it is the best from some start


def _heating(temperature: float) -> Moves:
    return Moves(
        reach=3, cutoff=12 * temperature, margin=5 * temperature, temperature=temperature, revisits=False
    )


class _Hunter:
    def __init__(self, problem: Problem, generator: np.random.Generator) -> None:
        model, self.generator, self.target = surrogate_model(problem.model), generator, problem
        self.problem = problem if model is problem.model else problem.with_model(model)
        self.held = problem.sites.origin.held_clades
        self.constraints = constraints_of(problem)
        self.climber = LikelihoodClimber(self.problem, self.constraints.holding(self.held))
        self._lengths = self.problem.start[self.climber.slots]

    def _mode(self, tree: Tree) -> np.ndarray:
        """The posterior's, as in a conflict the likelihood's maximum can lie at infinity."""
        values = self.problem.start.copy()
        values[self.climber.slots] = tree.lengths + 0.02 * self._lengths.mean()
        return posterior_mode(self.problem.on(tree), self.problem.interior(values))[0]

    def _rooted(self, tree: Tree) -> Tree:
        """Where the outgroup and the held clades allow; and unless the likelihood has a say, midway."""
        if self.constraints.outgroup:
            return tree.rooted_on(self.problem.sites.origin.outgroup)
        if not (tree.rooted and self.problem.model.sees_root):
            tree = tree.unrooted().rooted_at_midpoint()
        if {*self.held} <= {*clades_of(tree.parent.tolist(), len(tree.taxa), True)}:
            return tree
        return rooted_on_largest(tree, self.held)

    def _parsimony_start(self) -> Linked:
        sites, generator = self.problem.sites, self.generator
        resampled = sites.alignment.take_sites(
            generator.choice(sites.alignment.n_sites, sites.alignment.n_sites)
        )
        parsimony = ParsimonyClimber(resampled, self.constraints.holding(self.held))
        tree = parsimony.tree(parsimony.stepwise(sites.tree.unrooted(), generator))
        tree = tree.with_lengths(np.full(tree.n_edges, self._lengths.mean()))
        return self.climber.take_up(self._rooted(tree) if sites.tree.rooted else tree)

    def _random_counts(self) -> np.ndarray:
        """Some parts and some stretches outweigh the others, so that their own tree can win."""
        problem, generator, patterns = self.problem, self.generator, self.problem.site_pattern
        stretches = np.arange(len(patterns)) * _STRETCHES // len(patterns)
        by_site = (
            generator.exponential(size=len(patterns)) * generator.exponential(size=_STRETCHES)[stretches]
        )
        by_part = np.repeat(generator.gamma(0.5, size=len(problem.parts)), np.diff(problem.bounds))
        counts = problem.counts * by_part * np.bincount(patterns, by_site) / np.bincount(patterns)
        return counts * problem.counts.sum() / counts.sum()

    def _scrambled_start(self) -> Linked:
        linked = self.climber.take_up(self.problem.sites.tree.with_lengths(self._lengths))
        for _ in range(3):
            linked = self.climber.climb(linked, _heating(_SCRAMBLING), self.generator)
        return linked

    def optima(self, number: int) -> Iterator[Found]:
        """From a new start: by parsimony and by scrambling in turn."""
        # Parameters that were fitted to one peak would lead back to it.
        climber, generator = self.climber.prepared(self.problem.start, self._random_counts()), self.generator
        linked = self._scrambled_start() if number % 2 else self._parsimony_start()
        tree = climber.tree(climber.climb(climber.climb(linked, Moves(), generator), _CLIMB, generator))
        values = own = self._mode(tree)
        if self.problem is not self.target:
            embedded = embed(self.target, self.problem, values)
            own = self.target.start if embedded is None else self.target.interior(embedded)
        linked = climber.prepared(values).take_up(tree.with_lengths(values[climber.slots]))
        best = climber.climb(linked, _CLIMB, generator)
        yield self._found(best, own)
        for temperature in np.geomspace(*_TEMPERATURES, _OPTIMA_PER_START - 1):
            heated = climber.climb(best, _heating(temperature), generator)
            if len(changed := changed_nodes(heated, best.hashes)):
                optimum = climber.climb(heated, _CLIMB, generator, changed)
                best = optimum if optimum.value > best.value else best
                yield self._found(optimum, own)

    def _found(self, linked: Linked, values: np.ndarray) -> Found:
        tree = self.climber.tree(linked)
        return Found(linked.value, self._rooted(tree) if tree.rooted else tree, values)


def hunt(problem: Problem, found: list[Found], generator: np.random.Generator) -> Iterator[None]:
    """In short steps, add to `found` the optima that the prior allows."""
    hunter, seen, best, idle = _Hunter(problem, generator), set[frozenset[int]](), -math.inf, 0
    given = hunter.constraints.given
    for number in range(_MOST_STARTS):
        idle, first = idle + 1, len(found)
        for optimum in hunter.optima(number):
            if not given.splits or given.allows(optimum.tree.splits):
                key, best = frozenset(optimum.tree.splits), max(best, optimum.log_likelihood)
                idle *= key in seen or optimum.log_likelihood < best - _HIGH_OPTIMUM
                seen.add(key)
                found.append(optimum)
            yield
        if found[first:]:
            found.append(max(found[first:], key=lambda each: each.log_likelihood)._replace(is_end=True))
        if idle == _PATIENCE:
            return
