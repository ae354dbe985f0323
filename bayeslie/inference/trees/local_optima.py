"""A pool of local optima among trees, which are perturbed, climbed again and fused with the best."""

import contextlib
import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from bayeslie.data import Tree
from bayeslie.inference.ml.local import ROUGH, optimise
from bayeslie.inference.ml.maximum import fit
from bayeslie.inference.trees.climber import FARTHEST, LikelihoodClimber, Linked, ParsimonyClimber
from bayeslie.inference.trees.constraints import Constraints
from bayeslie.inference.trees.fusing import changed_nodes, fuse
from bayeslie.kernels.rearrangements import Moves
from bayeslie.likelihood.problem import Problem
from bayeslie.limits import LIMITS
from bayeslie.results.fit import Fit

LENGTHS = Moves()
_SPR = Moves(reach=20, cutoff=12.0, margin=5.0)
BOTH = _SPR._replace(interchanges=1.0)
_WIDE = Moves(interchanges=1.0, reach=FARTHEST, cutoff=30.0, margin=12.0)
_TEMPERATURES = (0.7, 5.0)
_KEPT_NODES = 200_000  # in all the optima that are remembered
_MOST_KEPT = 200
_WORTH_REFITTING = 2.0  # a gain in log-likelihood
_HOPE = 0.5  # what refitting might gain, in standard deviations of two trees' difference
_MOST_ROOTS = 24
_MOST_RESTARTED = 60  # taxa


class Effort(NamedTuple):
    n_members: int  # of the pool
    patience: int  # the generations with next to no gain after which a search ends
    n_refitted: int  # of the trees that are near the best

    @classmethod
    def thorough(cls, n_taxa: int) -> "Effort":
        """A generation visits the whole tree, so its own cost grows with the taxa too."""
        patience = min(7 + n_taxa // 25, 15, max(10_000 // n_taxa, 2))
        return cls(4, patience, min(20, 20_000 // n_taxa))

    @classmethod
    def replicate(cls, n_taxa: int) -> "Effort":
        return cls(2, min(1 + n_taxa // 25, 4), 3)

    @classmethod
    def quick(cls, n_taxa: int) -> "Effort":
        return cls(2, int(n_taxa <= 200), 0)


@dataclass
class PoolState:
    """All that decides the rest of a search. Each generation has its own seeds."""

    values: np.ndarray
    members: list[Linked] = field(default_factory=list)  # the best comes first
    seen: list[Linked] = field(default_factory=list)
    generation: int = 0
    idle: int = 0  # generations since the best log-likelihood rose clearly, to `record`
    record: float = -np.inf
    fitted_at: float = -np.inf  # the log-likelihood when the parameters were last fitted

    def copy(self) -> "PoolState":
        return replace(self, members=self.members.copy())


class Pool:
    """For a problem with one process and one length on each edge, on a binary tree that is allowed.

    That tree is one start, and parsimony gives the others.
    """

    def __init__(
        self,
        problem: Problem,
        constraints: Constraints,
        effort: Effort,
        seed: tuple[int, ...],
        cores: int = 1,
        values: np.ndarray | None = None,
    ) -> None:
        self.problem, self.constraints, self.effort, self.seed = problem, constraints, effort, seed
        self.climber = LikelihoodClimber(problem, constraints)
        room = LIMITS["bytes of partial likelihoods in a search of trees"] // self.climber.n_bytes
        self.n_threads, self.is_warm = min(cores, room), values is not None
        self.state = PoolState(problem.start if values is None else values)
        self._idle: queue.SimpleQueue[LikelihoodClimber] = queue.SimpleQueue()
        self._idle.put(self.climber)
        for _ in range(self.n_threads - 1):
            self._idle.put(LikelihoodClimber(problem, constraints))

    def map[Item, Result](
        self, function: Callable[[LikelihoodClimber, Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Each call has a climber to itself."""

        def run(item: Item) -> Result:
            with contextlib.ExitStack() as stack:
                stack.callback(self._idle.put, climber := self._idle.get())
                return function(climber, item)

        if self.n_threads == 1 or len(items) == 1:
            return list(map(run, items))
        with ThreadPoolExecutor(self.n_threads) as threads:
            return list(threads.map(run, items))

    def _generator(self, *numbers: int) -> np.random.Generator:
        return np.random.default_rng((*self.seed, self.state.generation, *numbers))

    def _on(self, tree: Tree, *, anew: bool = False) -> tuple[Problem, np.ndarray]:
        """A view shares the parts' patterns, but has the first tree's rough estimates and root edges."""
        problem, values = self.problem, self.state.values.copy()
        values[self.climber.slots] = tree.lengths
        if anew or tree.rooted:
            return Problem(problem.sites.on(tree), problem.model, problem.priors), values
        return problem.on(tree), values

    def _take_up(self, best: Fit) -> None:
        """Go on from a fit's tree and parameters. Other trees' lengths are put on the new scale."""
        state, generator = self.state, self._generator()
        scale = best.values[self.climber.slots].sum() / state.members[0].lengths.sum()
        state.values, climber = best.values, self.climber.prepared(best.values)
        state.seen, others = (
            [each._replace(lengths=each.lengths * scale) for each in own]
            for own in (state.seen, state.members[1:])
        )
        first = climber.take_up(climber.tree_of(best))
        state.members = [climber.climb(each, LENGTHS, generator) for each in (first, *others)]
        state.fitted_at = state.members[0].value

    def _parsimony_tree(self, generator: np.random.Generator) -> Tree:
        sites = self.problem.sites
        parsimony = ParsimonyClimber(sites.alignment, self.constraints)
        tree = parsimony.tree(parsimony.another(sites.tree.unrooted(), generator))
        tree = tree.with_lengths(np.full(tree.n_edges, self.state.values[self.climber.slots].mean()))
        if not sites.tree.rooted:
            return tree
        outgroup = sites.origin.outgroup
        return tree.rooted_on(outgroup) if self.constraints.outgroup else tree.rooted_at_midpoint()

    def _start(self, climber: LikelihoodClimber, number: int) -> Linked:
        generator, tree = self._generator(number), self.problem.sites.tree
        climber.prepared(self.state.values)
        if number or self.state.generation:
            tree = self._parsimony_tree(generator)
        else:
            tree = tree.with_lengths(self.state.values[climber.slots])
        return climber.climb(climber.climb(climber.take_up(tree), LENGTHS, generator), BOTH, generator)

    def _offspring(self, climber: LikelihoodClimber, number: int) -> tuple[Linked, Linked]:
        """A new local optimum, and the member that it has improved. The last member makes way for a start."""
        generator, member = self._generator(number), self.state.members[number]
        if number == self.effort.n_members - 1 > 0 and self.state.generation % 2:
            return (self._start(climber, number),) * 2
        climber.prepared(self.state.values)
        temperature = np.exp(generator.uniform(*np.log(_TEMPERATURES)))
        heated = climber.climb(member, _SPR._replace(temperature=temperature, revisits=False), generator)
        optimum = climber.climb(heated, BOTH, generator, changed_nodes(heated, member.hashes))
        return optimum, self._fused(climber, member, optimum, generator)

    @staticmethod
    def _fused(
        climber: LikelihoodClimber, one: Linked, other: Linked, generator: np.random.Generator
    ) -> Linked:
        one, other = (one, other) if one.value >= other.value else (other, one)
        fused = fuse(climber, one, other, generator)
        is_higher = fused.value > one.value + 0.1
        return climber.climb(fused, BOTH, generator, changed_nodes(fused, one.hashes)) if is_higher else fused

    def _generation(self) -> None:
        state, numbers = self.state, range(self.effort.n_members)
        if state.generation:
            optima, members = zip(*self.map(self._offspring, numbers), strict=True)
        else:
            if not self.is_warm:
                state.values = optimise(self.problem, state.values, ROUGH).values
            optima = members = tuple(self.map(self._start, numbers))
        best, generator, climber = members[0], self._generator(), self.climber.prepared(state.values)
        for other in members[1:]:
            best = self._fused(climber, best, other, generator)
        state.members = [best, *members[1:]]
        distinct = {each.key: each for each in (*state.seen, *optima, best)}
        n_kept = min(_KEPT_NODES // len(best.parent), _MOST_KEPT)
        state.seen = sorted(distinct.values(), key=lambda each: -each.value)[:n_kept]
        if best.value > state.fitted_at + _WORTH_REFITTING:
            # Once, the maximum is sought from several starts, as a mixture has many.
            is_first = not state.generation and not self.is_warm
            problem, values = self._on(climber.tree(best), anew=is_first)
            self._take_up(fit(problem) if is_first else optimise(problem, values, ROUGH))
        state.generation += 1

    def generations(self) -> Iterator[float]:
        """Go on until the best log-likelihood, which is yielded, has stopped growing."""
        state = self.state
        while not state.generation or state.idle < self.effort.patience:
            self._generation()
            best, *others = (float(each.value) for each in state.members)
            least_gain = 0.1 + self.constraints.n_taxa / 1000 + 10 * self.climber.links.tolerance
            if best > state.record + least_gain:
                state.record, state.idle = best, 0
            else:
                # Each member that has come as high from its own start is a sign that nothing is higher.
                state.idle += 1 + sum(value > best - least_gain for value in others[:-1])
            yield best

    def _near_ties(self, best: Linked) -> list[tuple[float, Linked]]:
        """Other trees, each with what it might gain once its parameters are its own; the likeliest first.

        Parameters that were fitted to one tree favour it, and the more so the more the sites disagree.
        """
        climber, counts = self.climber, self.problem.counts[self.problem.counts > 0]

        def hope(differences: np.ndarray) -> np.ndarray:
            return np.nan_to_num(differences @ counts + _HOPE * np.sqrt(differences**2 @ counts), nan=-np.inf)

        hopes = np.full((len(best.parent), 2), -np.inf)
        for nodes, differences in climber.neighbours(best):
            hopes[nodes] = hope(differences)
        chosen = np.argsort(-hopes, axis=None, kind="stable")[: self.effort.n_refitted]
        found = [
            (hopes.flat[at], best.interchanged(*divmod(at, 2))) for at in chosen if hopes.flat[at] > -np.inf
        ]
        logs = climber.pattern_logs(best)
        others = [*self.state.members[1:], *self.state.seen[: self.effort.n_refitted]]
        found += [(float(hope(climber.pattern_logs(each) - logs)), each) for each in others]
        return sorted(found, key=lambda each: -each[0])

    def _trees_of_parts(self, best: Linked, generator: np.random.Generator) -> Iterator[Linked]:
        """Those that the largest parts prefer. In a conflict, the loser's rate rises and hides its tree."""
        problem, climber, values = self.problem, self.climber, self.state.values
        sizes = np.add.reduceat(problem.counts, problem.bounds[:-1])
        for part in np.argsort(-sizes)[: self.effort.n_refitted // 6 * (len(sizes) > 1)]:
            weights = np.repeat(np.where(np.arange(len(sizes)) == part, 1, 0.05), np.diff(problem.bounds))
            own = climber.prepared(values, problem.counts * weights).climb(best, BOTH, generator)
            yield climber.prepared(values).climb(own, LENGTHS, generator)

    def _other_roots(self, best: Linked) -> list[Tree]:
        """A process that was fitted with one root favours it too, so the longest edges are each tried."""
        if not self.climber.rooted or self.constraints.outgroup:
            return []
        tree = self.climber.tree(best).unrooted()
        return [tree.rooted_on(tree.clades[edge]) for edge in np.argsort(-tree.lengths)[:_MOST_ROOTS]]

    def fits(self, *, only_rivals: bool = False) -> list[Fit]:
        """The best trees, each with its own parameters, highest first. It ends the search.

        The first is fitted from several starts. If that finds other parameters, the tree climbs on with them.
        """
        while True:
            first, *others = self._ranked(only_rivals)
            best = fit(self._on(self.climber.tree_of(first), anew=True)[0], [first])
            if not best.log_likelihood > first.log_likelihood + _WORTH_REFITTING:
                return [best, *others]
            self._take_up(best)

    def _refitted(self, tree: Tree) -> Fit:
        """Another root may suit another direction of the process, and either end of its edge."""
        problem, values = self._on(tree)
        others = problem.rough_starts() if tree.rooted and len(tree.taxa) <= _MOST_RESTARTED else []
        starts = values, *problem.alternative_starts(values), *others
        return max((optimise(problem, at, ROUGH) for at in starts), key=lambda each: each.log_likelihood)

    def _ranked(self, only_rivals: bool) -> list[Fit]:
        """With `only_rivals`, a tree is left out if it has no hope of being the best."""
        climber, found, leader = self.climber, dict[int, Fit](), None

        def add(tree: Tree | Linked) -> None:
            climber.write(tree) if isinstance(tree, Linked) else climber.take_up(tree)
            if (linked := climber.read()).key not in found:
                linked = climber.climb(linked, LENGTHS, generator, changed_nodes(linked, best.hashes))
                found[linked.key] = self._refitted(climber.tree(linked))

        while True:
            generator = self._generator(len(found))
            best = climber.prepared(self.state.values).climb(self.state.members[0], _WIDE, generator)
            self.state.members[0] = best
            self._take_up(own := optimise(*self._on(climber.tree(best))))
            best = self.state.members[0]
            found[best.key], size = own, len(found) + self.effort.n_refitted
            for hope, other in self._near_ties(best):
                if len(found) < size and (hope > 0 or (leader is None and not only_rivals)):
                    add(other)
            for other in self._trees_of_parts(best, generator):
                add(other)
            for tree in self._other_roots(best):
                add(tree)
            ranked = sorted(found.values(), key=lambda each: -each.log_likelihood)
            if ranked[0] is leader or ranked[0].log_likelihood < own.log_likelihood + 0.05:
                return ranked
            self._take_up(leader := ranked[0])
