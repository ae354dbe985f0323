"""Between a problem's values on a tree and the kernels that move subtrees."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayeslie.data import Tree
from bayeslie.data.clades import assemble, clades_of
from bayeslie.kernels import exponentials, generators
from bayeslie.kernels.partials import GROUP, LEFT, ONES, PARENT, RIGHT, TIPS, Partials, initialise
from bayeslie.kernels.plan import constant_sites
from bayeslie.kernels.regrafts import Rules, spr_round
from bayeslie.kernels.scratch import aligned_empty
from bayeslie.kernels.site_rates import RATE
from bayeslie.likelihood.parameters import Parameter
from bayeslie.likelihood.priors import terms_of
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.topologies import Topologies
from bayeslie.likelihood.transitions import NO_WEIGHTS
from bayeslie.limits import check_limit

_TRANSPOSED = np.arange(16).reshape(4, 4).T.ravel()
_CUTOFF = 12.0
_REACH, _SHAKING_REACH = 10, 3


class State(NamedTuple):
    """A binary tree, numbered by `assemble`, and the values on it."""

    parent: np.ndarray
    clades: list[int]
    values: np.ndarray


def partial_bytes(problem: Problem) -> int:
    widths = (len(part.sites.weights) * part.site_model.n_classes for part in problem.parts)
    return 32 * 7 * len(problem.sites.tree.taxa) * sum(widths)


def can_move_subtrees(problem: Problem) -> bool:
    """Whether every edge has one length, and no matrix of its own but what `kernels.partials` can tilt."""
    is_plain = all(not part.edges.by_group and part.edges.multipliers is None for part in problem.parts)
    is_tilted = len(problem.parts) == 1 and problem.parts[0].edges.multipliers is not None
    return len(problem.length_sets) == 1 and (is_plain or is_tilted)


class SprProposal:
    """For a problem on any binary tree that has the clade `outgroup` on one side of an edge or root."""

    def __init__(self, problem: Problem, *, outgroup: int = 0, prior_only: bool = False) -> None:
        tree = problem.sites.tree
        self.n_taxa, self.rooted, self.topologies = len(tree.taxa), tree.rooted, Topologies(problem)
        check_limit("taxa in a search of trees", self.n_taxa)
        check_limit(
            "bytes of partial likelihoods in a search of trees", partial_bytes(problem), "Take fewer sites."
        )
        self.problem, self.outgroup, self.prior_only = problem, outgroup, prior_only
        self.everyone = (1 << self.n_taxa) - 1
        lengths = problem.parameter("branch_length")
        # For each edge, where its length is among the values, and then its multipliers.
        self.by_edge = lengths.slots[:, None]
        if (multipliers := problem.parts[0].edges.multipliers) is not None:
            self.by_edge = np.hstack([self.by_edge, multipliers])
        self.unit = 0.1 if prior_only else 1 / max(problem.counts.sum(), 10)
        self.prior = self._length_terms(lengths)
        self._is_allocated = False

    @staticmethod
    def _length_terms(lengths: Parameter) -> tuple[float, float, float]:
        terms = terms_of(lengths.total or lengths.prior)
        if lengths.total is None:
            return terms.alpha - 1, 0.0, terms.beta
        return (
            float(lengths.concentration[0] - 1),
            float(terms.alpha - lengths.concentration.sum()),
            terms.beta,
        )

    def state(self, clades: list[int], edges: np.ndarray, values: np.ndarray) -> State:
        """From clades in any order, each with its row of `by_edge`."""
        parent, order = assemble(clades, self.n_taxa)
        values = values.copy()
        values[self.by_edge] = edges[order]
        return State(parent, [clades[index] for index in order], values)

    def _allocate(self, state: State) -> None:
        """Tips are scaled, so that each pattern's likelihood is near one and nothing underflows."""
        tips: list[np.ndarray] = []
        segments: list[tuple[int, int, int]] = []
        unseen: list[tuple[int, float]] = []
        weights, self._masks = [], []
        n_groups = n_processes = 0
        problem = self.topologies.with_parents(state.parent)
        every_log = np.maximum(problem.evaluate(state.values, NO_WEIGHTS)[2], -1e4)
        by_part = (np.split(each, problem.bounds[1:-1]) for each in (problem.counts, every_log))
        for part, counts, logs in zip(problem.parts, *by_part, strict=True):
            patterns = part.sites.alignment.patterns
            if self.prior_only:
                patterns, counts, logs = patterns[:, :1], np.zeros(1), np.zeros(1)
            spare = -(len(counts) + 4 * part.ascertained) % GROUP + 4 * part.ascertained
            patterns = np.hstack([patterns, constant_sites(self.n_taxa)[:, np.arange(-spare, 0) % 4]])
            logs, size = np.pad(logs, (0, spare)), (len(counts) + spare) // GROUP
            scaled = (patterns[..., None] >> np.arange(4) & 1) * np.exp(-logs / self.n_taxa)[:, None]
            tips += [
                scaled.reshape(self.n_taxa, size, GROUP, 4).mT.reshape(self.n_taxa, -1)
            ] * part.site_model.n_classes
            for classes in part.site_model.classes:
                segments += [(n_processes, n_groups, size)] * classes.n_classes
                n_processes += 1
            weights.append(np.pad(counts, (0, spare)))
            shared = np.bitwise_and.reduce(patterns)[:, None] >> np.arange(4) & 1
            self._masks.append(shared * np.exp(np.minimum(-logs, 600))[:, None])
            n_groups += size
            unseen += [(GROUP * n_groups - 4, counts.sum())] * part.ascertained
        size, flat = 2 * self.n_taxa - 1, np.concatenate(weights)
        # Rows that are never used are never touched, and cost nothing.
        rows = aligned_empty(4 * size + TIPS + self.n_taxa, sum(each.shape[1] for each in tips))
        rows[4 * size + ONES], rows[4 * size + TIPS :] = 1, np.hstack(tips)
        self.partials = Partials(
            np.zeros((4, size), np.int64),
            np.zeros(size),
            np.ones((size, self.by_edge.shape[1] - 1)),
            np.empty((size + 3, len(segments), 1, 4, 4)),
            rows,
            np.zeros(4 * size, bool),
            np.array(segments),
            np.empty((n_processes, 4, 4)),
            np.empty(len(segments)),
            np.empty(4 * problem.parts[0].edges.keeps_composition),
            np.array([flat] * 3),
            np.array(unseen, float).reshape(-1, 2),
            np.empty((len(segments) + 4, 4, 4)),
            np.empty(2 * size, np.int64),
            np.empty((2, size), np.int64),
        )

    def _set_processes(self, state: State) -> None:
        partials, work = self.partials, self.problem.workspace.forward(state.values)
        shared, matrices, rates, roots, unchanged = state.values[self.by_edge[:, 0]].sum(), [], [], [], []
        for part, masks in zip(self.problem.parts, self._masks, strict=True):
            assert part.exponentials is not None
            _, root, invariant, classes = exponentials.process(
                work, part.exponentials.slots, part.exponentials.groups
            )
            partials.composition[:] = root[0, : len(partials.composition)]
            matrices += [generators.rate_matrix(work[each.block])[0] for each in part.edges.base]
            rates.append(classes[RATE] * part.tree_lengths(work) / shared)
            roots.append(np.repeat(np.repeat(root, GROUP, axis=1), len(masks) // GROUP, axis=0))
            unchanged.append(masks @ invariant)
        partials.generators[:] = matrices
        partials.rates[:], partials.patterns[1] = np.concatenate(rates), np.concatenate(unchanged)
        partials.rows[2 * len(partials.lengths) - 1] = np.concatenate(roots, axis=None)

    def _rehung(self, clades: list[int], edges: np.ndarray, anchor: int) -> tuple[list[int], np.ndarray]:
        """Each clade as seen from the anchor's own edge. An edge that turns transposes its multipliers."""
        turned = [bool(clade & anchor and (clade == anchor or clade & ~anchor)) for clade in clades]
        if edges.shape[1] > 1:
            edges[turned, 1:] = edges[turned, 1:][:, _TRANSPOSED]
        return [clade ^ self.everyone * flip for clade, flip in zip(clades, turned, strict=True)], edges

    def _set_tree(self, state: State, anchor: int) -> tuple[list[int], list[int]]:
        """An unrooted tree hangs from a clade. Returns each node's edge in the state, and its clade."""
        partials, parent, edges = self.partials, state.parent, state.values[self.by_edge]
        order, clades = list(range(len(parent))), state.clades
        if not self.rooted:
            clades, edges = self._rehung(clades, edges, anchor)
            parent, order = assemble(clades := [*clades, anchor], self.n_taxa)
            edges = np.vstack([edges, np.arange(edges.shape[1]) > 0])[order]
        partials.links[: RIGHT + 1] = -1
        partials.links[PARENT, :-1] = parent
        partials.links[[LEFT, RIGHT], self.n_taxa :] = np.argsort(parent, kind="stable").reshape(-1, 2).T
        partials.lengths[:-1], partials.multipliers[:-1] = edges[:, 0], edges[:, 1:]
        return order, [clades[edge] for edge in order]

    def _read(self, parent: list[int], edges: np.ndarray, values: np.ndarray) -> State:
        clades = [0] * (len(parent) + 1)
        waiting, ready = [0] * self.n_taxa + [2] * (self.n_taxa - 1), list(range(self.n_taxa))
        for node in ready:
            clades[node] |= (node < self.n_taxa) << node
            if node < len(parent):
                clades[parent[node]] |= clades[node]
                waiting[parent[node]] -= 1
                if not waiting[parent[node]]:
                    ready.append(parent[node])
        del clades[-1]
        if not self.rooted:
            del clades[self._anchor]
            clades, edges = self._rehung(clades, np.delete(edges, self._anchor, axis=0), 1)
            own = clades.index(self.everyone - 1)
            clades[own], edges[own : own + 1] = 1, self._rehung([1], edges[own : own + 1], 1)[1]
        edges[:, 0] = np.maximum(edges[:, 0], 1e-12)
        return self.state(clades, edges, values)

    def _edges(self) -> np.ndarray:
        return np.column_stack([self.partials.lengths, self.partials.multipliers])[:-1]

    def prepare(self, state: State) -> None:
        """Take up the parameters that all edges share."""
        if not self._is_allocated:
            self._allocate(state)
            self._is_allocated = True
        self._set_processes(state)

    def value(self, state: State) -> float:
        """The log-likelihood up to a constant, under the shared parameters that were last prepared."""
        self._set_tree(state, 1)
        return initialise(self.partials)

    def round(
        self,
        state: State,
        inverse_temperature: float,
        generator: np.random.Generator,
        proportion: float = 1.0,
        *,
        since: State | None = None,
        perturb: bool = False,
    ) -> tuple[State, float]:
        """Try to move subtrees in random order: a `proportion`, or those near a change `since` a state.

        Also returned is the gain in log-likelihood, unless the tree is only to be perturbed.
        """
        self.prepare(state)
        anchors, gain = [0 if self.rooted else 1 << int(generator.integers(self.n_taxa))], 0.0
        if not self.rooted and 1 < self.outgroup.bit_count() < self.n_taxa - 1:
            # Each side moves while the other is held.
            anchors = [self.outgroup, self.outgroup ^ self.everyone][:: generator.choice([1, -1])]
        for anchor in anchors:
            state, own = self._round(
                state, anchor, inverse_temperature, generator, proportion, since, perturb
            )
            gain += own
        return state, gain

    def _round(
        self,
        state: State,
        anchor: int,
        inverse_temperature: float,
        generator: np.random.Generator,
        proportion: float,
        since: State | None,
        perturb: bool,
    ) -> tuple[State, float]:
        edges, clades = self._set_tree(state, anchor)
        self._anchor, size = clades.index(anchor) if anchor else -1, len(clades)
        order = generator.permutation([node for node, clade in enumerate(clades) if not clade & anchor])
        order = order[: math.ceil(proportion * len(order))]
        if since is not None:
            old, parent = set(since.clades), self.partials.links[PARENT, :-1]
            near = np.append(np.array([clade not in old for clade in state.clades] + [False])[edges], False)
            near[parent[near[:-1]]] = True
            near[:-1] |= near[parent]
            order = order[near[order]]
        cutoff, reach = _CUTOFF / min(inverse_temperature, 1), _SHAKING_REACH if perturb else _REACH
        rules = Rules(
            float(inverse_temperature),
            cutoff,
            reach,
            perturb,
            self.unit,
            self._anchor,
            not self.outgroup,
            *self.prior,
        )
        self._trials = np.full((size, 4), -np.inf)
        gain, n_moved = spr_round(self.partials, rules, order, int(generator.integers(2**32)), self._trials)
        self._n_moved = n_moved
        if not n_moved:
            return state, 0.0
        return self._read(self.partials.links[PARENT, :-1].tolist(), self._edges(), state.values), gain

    def near_misses(self, state: State, margin: float) -> Iterator[State]:
        """After a round that moved nothing, the trees that it tried and that fell short by under `margin`."""
        for subtree in np.flatnonzero(self._trials[:, 0] > -margin) if not self._n_moved else ():
            parent, edges = self.partials.links[PARENT, :-1].tolist(), self._edges()
            target, joint = int(self._trials[subtree, 1]), parent[subtree]
            origin = int(self.partials.links[[LEFT, RIGHT], joint].sum() - subtree)
            parent[origin], edges[origin, 0] = parent[joint], edges[origin, 0] + edges[joint, 0]
            parent[joint], parent[target] = parent[target], joint
            edges[[joint, subtree], 0] = self._trials[subtree, 2:]
            edges[target, 0] -= edges[joint, 0]
            yield self._read(parent, edges, state.values)

    def tree(self, state: State) -> Tree:
        lengths = state.values[self.by_edge[:, 0]]
        return Tree(self.problem.sites.tree.taxa, state.parent, lengths, rooted=self.rooted)

    def of(self, tree: Tree, values: np.ndarray) -> State:
        """The state of a binary tree in any numbering, whose multipliers are as yet all alike."""
        return self.state(
            clades_of(tree.parent.tolist(), self.n_taxa, self.rooted), values[self.by_edge], values
        )
