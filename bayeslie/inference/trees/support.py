"""Support from resampled log-likelihoods (RELL): the ultrafast bootstrap and SH-aLRT."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from bayeslie.data import Tree
from bayeslie.inference.trees.climber import LikelihoodClimber, Linked, split_hashes
from bayeslie.inference.trees.local_optima import LENGTHS, Pool
from bayeslie.inference.trees.ranking import Ranking, neighbouring_trees
from bayeslie.kernels.rearrangements import Moves
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.transitions import NO_WEIGHTS
from bayeslie.results.fit import Fit

NO_LENGTH = 0.05  # substitutions in the whole alignment; so short an edge is no evidence for its split
_NNI = Moves(interchanges=True)
_TIE = 0.5  # trees that are so near the best in a replicate are each as likely to be taken
_SH_MARGIN = 0.05
_MOST_NEIGHBOURS = 400
_CELLS_AT_ONCE = 2**22


def resampled(problem: Problem, count: int, generator: np.random.Generator) -> np.ndarray:
    """(replicate, pattern): counts of sites, which are drawn within each part."""
    by_part = np.split(problem.counts, problem.bounds[1:-1])
    return np.hstack([generator.multinomial(int(own.sum()), own / own.sum(), count) for own in by_part]) * 1.0


def _choose(scores: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """For each replicate's row, one of the best candidates."""
    return (generator.random(scores.shape) * (scores > scores.max(axis=1, keepdims=True) - _TIE)).argmax(
        axis=1
    )


class Alternatives(Protocol):
    """The trees around the best one. Arrays by pattern have only the patterns with sites."""

    problem: Problem

    def interchanges(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The hashes of some splits, and (split, 2, pattern) the gains by their interchanges, or NaN."""

    def replicates(
        self, counts: np.ndarray, refine: bool, generator: np.random.Generator
    ) -> list[np.ndarray]:
        """For each row of counts, the hashes of its tree's splits."""


class UnderOneProcess:
    """Trees are scored, and refined, with the best tree's parameters held."""

    def __init__(self, pool: Pool, best: Fit) -> None:
        self.pool, self.problem = pool, pool.problem
        pool.state.values, climber = best.values, pool.climber.prepared(best.values)
        tree, generator = best.problem.sites.tree, np.random.default_rng(0)
        self.best = climber.climb(
            climber.take_up(tree.with_lengths(best.values[climber.slots])), LENGTHS, generator
        )
        self._candidates: list[Linked] = []

    def _neighbours(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return self.pool.climber.prepared(self.pool.state.values).neighbours(self.best)

    def interchanges(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        best, is_rooted = self.best, self.pool.climber.rooted
        for nodes, differences in self._neighbours():
            # An interchange beside the root moves the root, and leaves the splits as they are.
            differences[is_rooted & (best.parent[nodes] == best.order[1])] = np.nan
            yield best.splits[nodes], differences

    def _find_candidates(self) -> None:
        """The optima of the search, and the nearest neighbours of the best tree, which has the last row."""
        best, counts, found = self.best, self.problem.counts[self.problem.counts > 0], []
        for nodes, differences in self._neighbours():
            gains = differences @ counts
            for row, which in np.argwhere(gains > -5 * np.sqrt(differences**2 @ counts)):
                found.append((gains[row, which], nodes[row], which, differences[row, which].copy()))
            found = sorted(found, key=lambda each: -each[0])[:_MOST_NEIGHBOURS]
        climber, others = self.pool.climber, [*self.pool.state.seen, best]
        logs = [climber.pattern_logs(each) for each in others]
        self._logs = np.array([*(each[3] for each in found), *(own - logs[-1] for own in logs)])
        self._candidates = [*(best.interchanged(node, which) for _, node, which, _ in found), *others]

    def replicates(
        self, counts: np.ndarray, refine: bool, generator: np.random.Generator
    ) -> list[np.ndarray]:
        if not self._candidates:
            self._find_candidates()
        chosen = _choose(counts[:, self.problem.counts > 0] @ self._logs.T, generator)

        def replicate(climber: LikelihoodClimber, row: int) -> np.ndarray:
            climber.write(self._candidates[chosen[row]])
            linked = climber.read()
            if not refine:
                return linked.splits
            climber.weigh(counts[row])
            linked = climber.climb(linked, _NNI, np.random.default_rng(0))
            return linked.splits[linked.lengths > NO_LENGTH * climber.links.unit]

        return self.pool.map(replicate, range(len(counts)))


class UnderAnyModel:
    """Where edges have processes of their own, every tree needs a fit of its own.

    A replicate keeps those splits of its best tree that no interchange of the whole data's best tree beats.
    """

    def __init__(self, ranking: Ranking, fits: Sequence[Fit]) -> None:
        self.problem, n_taxa = fits[0].problem, ranking.constraints.n_taxa
        used, tree = self.problem.counts > 0, self.problem.sites.tree
        tree = tree.with_lengths(self.problem.describe(fits[0].values)["branch_length"][1])
        own, lost = split_hashes(tree, n_taxa), dict[int, list[Tree]]()
        for each in filter(
            ranking.constraints.allows, neighbouring_trees(ranking.inputs, tree, ranking.rooted)
        ):
            for split in np.setdiff1d(own, split_hashes(each, n_taxa)):
                lost.setdefault(split, []).append(each)
        pairs = {split: trees for split, trees in lost.items() if len(trees) == 2}
        trees = [each for pair in pairs.values() for each in pair]
        logs = [each.problem.evaluate(each.values, NO_WEIGHTS)[2] for each in fits]
        logs += [own if len(own) else logs[0] * np.nan for _, own in ranking.scores(trees, keep=True)]
        self._logs, self._splits = (np.array(logs) - logs[0])[:, used], np.array(list(pairs), np.int64)
        self._candidates = [split_hashes(each, n_taxa) for each in (*(each.tree for each in fits), *trees)]
        self._pairs = self._logs[len(fits) :].reshape(len(pairs), 2, used.sum())

    def interchanges(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        yield self._splits, self._pairs

    def replicates(
        self, counts: np.ndarray, refine: bool, generator: np.random.Generator
    ) -> list[np.ndarray]:
        counts = counts[:, self.problem.counts > 0]
        chosen = _choose(np.nan_to_num(counts @ self._logs.T, nan=-np.inf), generator)
        is_beaten = refine & (self._pairs @ counts.T > -_SH_MARGIN).any(axis=1).T
        return [
            np.setdiff1d(self._candidates[at], self._splits[own])
            for at, own in zip(chosen, is_beaten, strict=True)
        ]


def sh_alrt(alternatives: Alternatives, count: int, seed: tuple[int, ...]) -> dict[int, float]:
    """By the hash of each split, the SH-like support of Guindon et al. (2010).

    It is the proportion of replicates in which the tree's lead over its interchanges beats the lead that the
    best of the three has over the second, once all three are centred.
    """
    problem, support = alternatives.problem, dict[int, float]()
    used, size = problem.counts > 0, max(_CELLS_AT_ONCE // len(problem.counts), 1)
    for splits, differences in alternatives.interchanges():
        leads, wins = -(differences @ problem.counts[used]).max(axis=1), np.zeros(len(splits))
        generator = np.random.default_rng(seed)
        for first in range(0, count, size):
            deviations = (resampled(problem, min(size, count - first), generator) - problem.counts)[:, used]
            centred = (differences.reshape(-1, used.sum()) @ deviations.T).reshape(-1, 2, len(deviations))
            ordered = np.sort(np.insert(centred, 0, 0, axis=1), axis=1)
            wins += (leads[:, None] > ordered[:, 2] - ordered[:, 1] + _SH_MARGIN).sum(axis=1)
        support |= dict(zip(splits.tolist(), np.where(np.isnan(leads), np.nan, wins / count), strict=True))
    return support
