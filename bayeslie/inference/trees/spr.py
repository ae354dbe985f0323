"""Between a problem's values on a tree and the kernels that move subtrees."""

import math
from dataclasses import replace

import numpy as np

from bayeslie.data.clades import assemble
from bayeslie.inference.trees.buffers import Buffers
from bayeslie.inference.trees.constraints import Constraint, Constraints
from bayeslie.inference.trees.edges import EdgeTable, State
from bayeslie.kernels.partials import LEFT, PARENT, RIGHT, initialise
from bayeslie.kernels.regrafts import Rules, spr_round
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.topologies import Topologies


def constraints_of(problem: Problem) -> Constraints:
    taxa, origin = problem.sites.tree.taxa, problem.sites.origin
    outgroup = sum(1 << taxa.index(name) for name in origin.outgroup)
    return Constraints(len(taxa), outgroup, Constraint(origin.constraint_taxa, frozenset(origin.constraint)))


class SprProposal:
    """For a problem on any binary tree with the outgroup, the constraint and the clades of its origin."""

    def __init__(self, problem: Problem, *, prior_only: bool = False) -> None:
        tree, origin = problem.sites.tree, problem.sites.origin
        self.n_taxa, self.rooted, self.topologies = len(tree.taxa), tree.rooted, Topologies(problem)
        self.problem, self.prior_only, constraints = problem, prior_only, constraints_of(problem)
        self.everyone, self.table = (1 << self.n_taxa) - 1, EdgeTable(problem)
        self.unit = 0.1 if prior_only else 1 / max(problem.counts.sum(), 10)
        self.outgroup, self.constraint = constraints.outgroup, constraints.given
        keys, self._held_hashes = replace(constraints, outgroup=0).hashes(rooted=False)
        self._keys = keys[:-1, 0].tolist()
        self.held = set(origin.held_clades)
        self._pinned = self.held if self.rooted else self.held | {each ^ self.everyone for each in self.held}
        self._shared = np.setdiff1d(np.arange(len(problem.start)), self.table.slots)
        self._buffers: Buffers | None = None

    def _rehung(self, clades: list[int], rows: np.ndarray, anchor: int) -> tuple[list[int], np.ndarray]:
        """Each clade as seen from the anchor's own edge. An edge that turns transposes its multipliers."""
        turned = [bool(clade & anchor and (clade == anchor or clade & ~anchor)) for clade in clades]
        if self.partials.multipliers.size:
            rows[turned] = rows[turned][:, self.table.turned]
        return [clade ^ self.everyone * flip for clade, flip in zip(clades, turned, strict=True)], rows

    def _set_tree(self, state: State, anchor: int) -> tuple[np.ndarray, list[int]]:
        """An unrooted tree hangs from a clade. Returns each node's row, and its clade."""
        partials, table, parent, rows = self.partials, self.table, state.parent, self.table.rows(state.values)
        order, clades = list(range(len(parent))), state.clades
        if not self.rooted:
            clades, rows = self._rehung(clades, rows, anchor)
            parent, order = assemble(clades := [*clades, anchor], self.n_taxa)
            rows = np.vstack([rows, np.arange(rows.shape[1]) > 0])[order]
        partials.links[: RIGHT + 1] = -1
        partials.links[PARENT, :-1] = parent
        partials.links[[LEFT, RIGHT], self.n_taxa :] = np.argsort(parent, kind="stable").reshape(-1, 2).T
        partials.lengths[:-1], partials.stretches[:-1] = rows[:, 0], rows[:, table.stretches]
        partials.multipliers[:-1].reshape(len(rows), -1)[:] = rows[:, table.multipliers]
        assert self._buffers is not None
        if self._buffers.edges_differ:
            view = self.topologies.with_parents(state.parent) if self.held else self.problem
            # The anchor has no length, so any edge's matrices will do for it.
            self._buffers.set_generators(view, state.values, np.array(order) % len(state.parent))
        return rows, [clades[edge] for edge in order]

    def _read(self, rows: np.ndarray, anchor: int, values: np.ndarray) -> State:
        """The kernel's tree, given the `rows` of its nodes as they were before it moved."""
        parent, rows[:, 0] = self.partials.links[PARENT, :-1].tolist(), self.partials.lengths[:-1]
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
            del clades[anchor]
            clades, rows = self._rehung(clades, np.delete(rows, anchor, axis=0), 1)
            own = clades.index(self.everyone - 1)
            clades[own], rows[own : own + 1] = 1, self._rehung([1], rows[own : own + 1], 1)[1]
        rows[:, 0] = np.maximum(rows[:, 0], 1e-12)
        return self.table.state(clades, rows, values)

    def _hashes(self) -> np.ndarray:
        hashes = self._keys + [0] * (self.n_taxa - 1)
        for node, above in enumerate(self.partials.links[PARENT, :-1].tolist()):
            hashes[above] ^= hashes[node]
        return np.array(hashes)

    def prepare(self, state: State) -> None:
        """Take up the parameters that all edges share. The first state sets the scale of the partials."""
        if self._buffers is None:
            self._buffers = Buffers(self.topologies.with_parents(state.parent), state.values, self.prior_only)
            self.partials = self._buffers.partials
        self._buffers.set_shared(state.values)
        self._prepared = state.values[self._shared].tobytes()

    def value(self, state: State) -> float:
        """The log-likelihood up to a constant, once any state has been prepared."""
        if state.values[self._shared].tobytes() != self._prepared:
            self.prepare(state)
        self._set_tree(state, 1)
        return initialise(self.partials)

    def round(
        self, state: State, generator: np.random.Generator, proportion: float = 1.0
    ) -> tuple[State, float]:
        """Try to move a `proportion` of the subtrees, and return too what the log-likelihood gains."""
        self.prepare(state)
        anchors, gain = [0 if self.rooted else 1 << int(generator.integers(self.n_taxa))], 0.0
        if not self.rooted and 1 < self.outgroup.bit_count() < self.n_taxa - 1:
            # Each side moves while the other is held.
            anchors = [self.outgroup, self.outgroup ^ self.everyone][:: generator.choice([1, -1])]
        for anchor in anchors:
            state, own = self._round(state, anchor, generator, proportion)
            gain += own
        return state, gain

    def _round(
        self, state: State, anchor: int, generator: np.random.Generator, proportion: float
    ) -> tuple[State, float]:
        rows, clades = self._set_tree(state, anchor)
        top = clades.index(anchor) if anchor else -1
        order = generator.permutation([node for node, clade in enumerate(clades) if not clade & anchor])
        rules = Rules(
            self.unit,
            top,
            not self.outgroup,
            self.table.power,
            self.table.totals,
            np.array([clade in self._pinned for clade in clades]),
            self._hashes(),
            self._held_hashes,
        )
        order, seed = order[: math.ceil(proportion * len(order))], int(generator.integers(2**32))
        gain, n_moved = spr_round(self.partials, rules, order, seed)
        return (self._read(rows, top, state.values), gain) if n_moved else (state, 0.0)
