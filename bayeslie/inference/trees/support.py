"""Support from resampled log-likelihoods (RELL): the ultrafast bootstrap and SH-aLRT."""

import abc
from collections.abc import Sequence

import numpy as np

from bayeslie.data import Tree
from bayeslie.inference.trees.climber import LikelihoodClimber, Linked, split_hashes
from bayeslie.inference.trees.fusing import changed_nodes
from bayeslie.inference.trees.local_optima import BOTH, LENGTHS, Pool
from bayeslie.inference.trees.ranking import Ranking, neighbouring_trees
from bayeslie.kernels.rearrangements import Moves
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.transitions import NO_WEIGHTS
from bayeslie.results.fit import Fit

_NO_LENGTH = 0.05  # substitutions in the whole alignment; so short an edge is no evidence for its split
REPLICATES_AT_ONCE = 20
_NNI = Moves(interchanges=0.3)
_TIE = 0.5  # trees that are so near the best in a replicate are each as likely to be taken
_LEAST_LEAD = 0.05
_FIRM = 3.0
_MOST_CLIMBED, _CLIMBED_EDGES = 40, 10_000  # replicates, and the edges of them all


def resampled(problem: Problem, count: int, generator: np.random.Generator) -> np.ndarray:
    """(replicate, pattern): counts of sites, which are drawn within each part."""
    by_part = np.split(problem.counts, problem.bounds[1:-1])
    return np.hstack([generator.multinomial(int(own.sum()), own / own.sum(), count) for own in by_part]) * 1.0


def resolved_splits(tree: Tree, problem: Problem) -> np.ndarray:
    """The hashes of those of a fitted tree's edges that have some length."""
    return split_hashes(tree, len(problem.sites.tree.taxa))[tree.lengths > _NO_LENGTH / problem.counts.sum()]


class Alternatives(abc.ABC):
    """The trees around the best one, by what each pattern with sites gains in log-likelihood."""

    problem: Problem
    splits: np.ndarray  # the hashes of the best tree's inner edges
    interchanges: np.ndarray  # (split, 2, pattern), or NaN where one is not allowed
    others: np.ndarray  # (tree, pattern), of which the best is one

    def gains(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row of counts, those of the interchanges and of the other trees."""
        counts = counts[:, self.problem.counts > 0].astype(np.float32)
        flat = self.interchanges.reshape(-1, counts.shape[1])
        return (counts @ flat.T).reshape(len(counts), -1, 2), counts @ self.others.T

    def choose(
        self, counts: np.ndarray, generator: np.random.Generator, tie: float = _TIE
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each row, one of its best trees, of which the interchanges come first; and their gains."""
        gains, others = self.gains(counts)
        scores = np.nan_to_num(np.hstack([gains.reshape(len(counts), -1), others]), nan=-np.inf)
        is_best = scores > scores.max(axis=1, keepdims=True) - tie
        return (generator.random(scores.shape) * is_best).argmax(axis=1), gains

    @abc.abstractmethod
    def replicates(
        self, counts: np.ndarray, refine: bool, generator: np.random.Generator
    ) -> list[np.ndarray]:
        """For each row of counts, the hashes of its tree's splits."""

    def sh_alrt(self, count: int, generator: np.random.Generator) -> dict[int, float]:
        """By the hash of each split, the SH-like support of Guindon et al. (2010).

        It is the proportion of replicates in which the tree's lead over its interchanges beats the lead that
        the best of the three has over the second, once all three are centred.
        """
        problem, wins = self.problem, np.zeros(len(self.splits))
        leads = -self.gains(problem.counts[None])[0][0].max(axis=1)
        for first in range(0, count, REPLICATES_AT_ONCE):
            counts = resampled(problem, min(REPLICATES_AT_ONCE, count - first), generator)
            ordered = np.sort(np.insert(self.gains(counts - problem.counts)[0], 0, 0, axis=2))
            wins += (leads > ordered[..., 2] - ordered[..., 1] + _LEAST_LEAD).sum(axis=0)
        return dict(zip(self.splits.tolist(), np.where(np.isnan(leads), np.nan, wins / count), strict=True))


class UnderOneProcess(Alternatives):
    """Trees are scored, and refined, with the best tree's parameters held."""

    def __init__(self, pool: Pool, fit: Fit) -> None:
        self.pool, self.problem = pool, pool.problem
        pool.state.values, climber = fit.values, pool.climber.prepared(fit.values)
        best = climber.take_up(climber.tree_of(fit))
        self.best = best = climber.climb(best, LENGTHS, np.random.default_rng(0))
        self.nodes, self.optima = best.inner[1:], list[Linked]()
        self.interchanges = np.concatenate([each for _, each in climber.neighbours(best)], dtype=np.float32)
        # An interchange beside the root moves the root, and leaves the splits as they are.
        self.splits = best.splits[self.nodes] * ~(climber.rooted & (best.parent[self.nodes] == best.order[1]))
        self.others = np.zeros((0, self.interchanges.shape[2]), np.float32)

    def _find_optima(self) -> None:
        """A search that ends soon has seen few trees, so some replicates are climbed by SPR to add theirs."""
        pool, values = self.pool, self.pool.state.values

        def optimum(climber: LikelihoodClimber, number: int) -> Linked:
            generator = np.random.default_rng((*pool.seed, 3, number))
            own = climber.prepared(values, resampled(self.problem, 1, generator)[0]).climb(
                self.best, BOTH, generator
            )
            return climber.prepared(values).climb(own, LENGTHS, generator)

        count = min(_MOST_CLIMBED, _CLIMBED_EDGES // max(len(self.nodes), 1))
        self.optima = [self.best, *pool.state.seen, *pool.map(optimum, range(count))]
        logs = np.array([pool.climber.prepared(values).pattern_logs(each) for each in self.optima])
        self.others = (logs - logs[0]).astype(np.float32)

    def replicates(
        self, counts: np.ndarray, refine: bool, generator: np.random.Generator
    ) -> list[np.ndarray]:
        if not self.optima:
            self._find_optima()
        best, (chosen, gains) = self.best, self.choose(counts, generator)

        def replicate(climber: LikelihoodClimber, row: int) -> np.ndarray:
            edge, which = divmod(chosen[row], 2)
            other = chosen[row] - 2 * len(self.nodes)
            climber.prepared(self.pool.state.values, counts[row] if refine else None)
            climber.write(best.interchanged(self.nodes[edge], which) if other < 0 else self.optima[other])
            linked = climber.read()
            # Most edges of the best tree lead their interchanges by more than new lengths could make up.
            is_firm = ~(gains[row] > -_FIRM).any(axis=1)
            nodes = changed_nodes(linked, best.hashes[self.nodes[is_firm]])
            if refine:
                linked = climber.climb(linked, _NNI, np.random.default_rng(0), nodes)
            return linked.splits[linked.lengths > _NO_LENGTH * climber.links.unit]

        return self.pool.map(replicate, range(len(counts)))


class UnderAnyModel(Alternatives):
    """Where edges have processes of their own, every tree needs a fit of its own.

    So a replicate is refined by dropping each split of the best tree that an interchange beats.
    """

    def __init__(self, ranking: Ranking, fits: Sequence[Fit]) -> None:
        self.problem, n_taxa = fits[0].problem, ranking.constraints.n_taxa
        tree = self.problem.sites.tree.with_lengths(self.problem.describe(fits[0].values)["branch_length"][1])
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
        gains = (np.array(logs) - logs[0]).astype(np.float32)[:, self.problem.counts > 0]
        self.splits, self.others = np.array(list(pairs), np.int64), gains[: len(fits)]
        self.interchanges = gains[len(fits) :].reshape(len(pairs), 2, gains.shape[1])
        self._candidates = [
            resolved_splits(each, self.problem) for each in (*trees, *(each.tree for each in fits))
        ]

    def replicates(
        self, counts: np.ndarray, refine: bool, generator: np.random.Generator
    ) -> list[np.ndarray]:
        # No climb follows that would undo a choice among near ties.
        chosen, gains = self.choose(counts, generator, _LEAST_LEAD if refine else _TIE)
        is_beaten = refine & (gains > -_LEAST_LEAD).any(axis=2)
        return [
            np.setdiff1d(self._candidates[at], self.splits[own])
            for at, own in zip(chosen, is_beaten, strict=True)
        ]
