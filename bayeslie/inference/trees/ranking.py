"""Trees by their likelihood under any model, with a fit for each."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from bayeslie.catalogue.model import Description
from bayeslie.data import Tree
from bayeslie.data.clades import assemble, clades_of, interchanges, topologies
from bayeslie.errors import InputError
from bayeslie.inference.ml.maximum import quick_fit
from bayeslie.inference.runtime.workers import Workers
from bayeslie.inference.trees.build import problem_on
from bayeslie.inference.trees.constraints import Constraints
from bayeslie.likelihood.inputs import Inputs
from bayeslie.likelihood.transitions import NO_WEIGHTS

_BATCH = 25


def _scores(
    inputs: Inputs, model: Description, trees: list[Tree], keep: bool
) -> list[tuple[float, np.ndarray]]:
    """Minus infinity for a tree that lacks a clade that the model names. Patterns' own are kept if asked."""
    scores = [(-np.inf, NO_WEIGHTS)] * len(trees)
    for index, tree in enumerate(trees):
        with contextlib.suppress(InputError):
            best = quick_fit(problem_on(inputs, model, tree))
            logs = best.problem.evaluate(best.values, NO_WEIGHTS)[2] if keep else NO_WEIGHTS
            scores[index] = best.log_likelihood, logs
    return scores


def _from_clades(inputs: Inputs, clades: list[int], lengths: ArrayLike, rooted: bool) -> Tree:
    parent, order = assemble(clades, inputs.alignment.n_taxa)
    return Tree(inputs.alignment.taxa, parent, np.broadcast_to(lengths, len(clades))[order], rooted=rooted)


def neighbouring_trees(inputs: Inputs, tree: Tree, rooted: bool) -> Iterator[Tree]:
    tree = tree if rooted else tree.unrooted()
    n_taxa = len(tree.taxa)
    tree = _from_clades(inputs, clades_of(tree.parent.tolist(), n_taxa, rooted), tree.lengths, rooted)
    for clades in interchanges(tree.parent.tolist(), clades_of(tree.parent.tolist(), n_taxa, rooted), n_taxa):
        yield _from_clades(inputs, clades, tree.lengths, rooted)
    yield from map(tree.rooted_on, tree.clades if rooted else ())


class Ranking:
    def __init__(
        self, inputs: Inputs, model: Description, constraints: Constraints, workers: Workers, bar: tqdm
    ) -> None:
        self.inputs, self.model, self.constraints = inputs, model, constraints
        self.workers, self.bar, self.rooted = workers, bar, model.sees_root and inputs.outgroup is None
        self.seen: dict[frozenset[int], tuple[Tree, float]] = {}

    def scores(self, trees: list[Tree], *, keep: bool = False) -> list[tuple[float, np.ndarray]]:
        """Each tree's log-likelihood, and if they are to be kept, its patterns'."""
        batches = itertools.batched(trees, _BATCH, strict=False)
        tasks = [(self.inputs, self.model, list(batch), keep) for batch in batches]
        return list(itertools.chain(*self.workers.map(_scores, tasks, self.bar)))

    def add(self, trees: Iterable[Tree]) -> None:
        keyed = {}
        for tree in filter(self.constraints.allows, trees):
            tree = tree if tree.rooted or not self.rooted else tree.rooted_at_midpoint()
            key = frozenset(
                clades_of(tree.parent.tolist(), len(tree.taxa), True) if self.rooted else tree.splits
            )
            if key not in self.seen:
                keyed[key] = tree
        scores = self.scores(list(keyed.values()))
        self.seen |= {key: (keyed[key], score) for key, (score, _) in zip(keyed, scores, strict=True)}

    def add_all(self) -> None:
        if self.constraints.n_taxa == 2:
            return self.add([self.inputs.tree])
        each = topologies(self.constraints.n_taxa, self.rooted)
        self.add(_from_clades(self.inputs, clades, np.nan, self.rooted) for clades in each)

    def climb(self) -> None:
        """By NNI and changes of root, from the best tree so far."""
        leader = None
        while (best := self.best(1)) and best[0] is not leader:
            leader = best[0]
            self.add(neighbouring_trees(self.inputs, leader, self.rooted))

    def best(self, count: int) -> list[Tree]:
        ranked = sorted(self.seen.values(), key=lambda each: -each[1])[:count]
        return [tree for tree, score in ranked if score > -np.inf]
