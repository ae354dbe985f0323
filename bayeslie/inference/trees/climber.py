"""Between trees and problems, and the kernels that rearrange a tree."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from bayeslie.data import Alignment, Tree
from bayeslie.data.alphabet import UNKNOWN
from bayeslie.data.topology import hang
from bayeslie.inference.trees.constraints import Constraints
from bayeslie.kernels import exponentials, generators
from bayeslie.kernels.conditionals import HAS_TOP, HASHES, PLACE, STEP, Conditionals, set_tips
from bayeslie.kernels.links import OUTSIDE, Links, read_tree, write_tree
from bayeslie.kernels.plan import constant_sites
from bayeslie.kernels.pruning import prune
from bayeslie.kernels.rearrangements import ADDITION, NEIGHBOURS, Moves, Work, rearrange
from bayeslie.kernels.scratch import aligned_empty
from bayeslie.kernels.singles import LANES
from bayeslie.kernels.site_rates import RATE
from bayeslie.kernels.spectra import SPECTRUM, spectra
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.transitions import NO_WEIGHTS
from bayeslie.limits import check_limit
from bayeslie.results.fit import Fit

FARTHEST = 40  # edges that a subtree may cross under likelihood
_PARSIMONY = Moves(reach=20, cutoff=5.0, margin=0.5)
_LONGEST = 20.0
_MOST_ADDED = 600  # taxa; the time of stepwise addition grows with their square
_ANNEALING = (8.0, 8.0, 4.0, 4.0, 2.0, 2.0, 1.0)
_BITS = 32 * LANES
_MOST_EDITS = 64
_CELLS_AT_ONCE = 2**21


class Linked(NamedTuple):
    """A binary tree that hangs from its top tip. Its inner nodes are numbered in any order."""

    parent: np.ndarray
    lengths: np.ndarray
    order: np.ndarray  # pre-order
    hashes: np.ndarray  # of the tips below each node
    value: float = -np.inf  # the log-likelihood

    @property
    def inner(self) -> np.ndarray:
        """The inner nodes, in pre-order."""
        return self.order[2 * self.order >= len(self.order) + 2]

    @property
    def splits(self) -> np.ndarray:
        """For each node, a hash of its edge's split, which is the same however the tree hangs."""
        top, below = self.order[:2]
        return np.minimum(self.hashes, self.hashes ^ self.hashes[top] ^ self.hashes[below])

    @property
    def key(self) -> int:
        """A hash of the topology."""
        return int(self.hashes.sum())

    def interchanged(self, node: int, which: int) -> "Linked":
        """Its first or second child changes places with its sibling. Only `parent` is up to date."""
        parent, above = self.parent.copy(), self.parent[node]
        sibling = np.flatnonzero(parent == above).sum() - node
        parent[[np.flatnonzero(parent == node)[which], sibling]] = above, node
        return self._replace(parent=parent)


def _keys(count: int) -> np.ndarray:
    return np.random.default_rng(1).integers(2**63, size=count)


def split_hashes(tree: Tree, n_taxa: int) -> np.ndarray:
    """`Linked.splits` for a tree's inner edges, and 0 for the others. Only its first taxa count."""
    hashes, sizes = np.zeros((2, tree.n_edges + 1), np.int64)
    hashes[:n_taxa], sizes[:n_taxa] = _keys(n_taxa), 1
    for node, above in enumerate(tree.parent.tolist()):
        hashes[above] ^= hashes[node]
        sizes[above] += sizes[node]
    return (np.minimum(hashes, hashes ^ hashes[-1]) * (sizes > 1) * (sizes < n_taxa - 1))[:-1]


def _aligned(*shape: int) -> np.ndarray:
    """Of vectors in single precision. Memory that is never used is never touched, and costs nothing."""
    return aligned_empty(int(np.prod(shape)), LANES // 2).view(np.float32).reshape(*shape, LANES)


class Climber:
    """A tree in the kernels, with room for conditionals of these parts: their classes and groups."""

    def __init__(
        self, taxa: Sequence[str], constraints: Constraints, rooted: bool, parts: np.ndarray
    ) -> None:
        self.taxa, self.rooted = taxa, rooted
        self.n_tips, self.top = len(taxa) + rooted, len(taxa) * rooted
        size, (keys, held) = 2 * self.n_tips - 2, constraints.hashes(rooted=rooted)
        is_parsimony = not parts[0, 0]
        n_classes, n_groups = np.maximum(parts[:, 0], 1), parts[:, 1].sum()
        layout = np.zeros((size + 1 + OUTSIDE + (size if is_parsimony else FARTHEST), 5), np.int64)
        layout[self.n_tips :, STEP], layout[size, STEP] = 4, 0
        layout[self.top, [STEP, HAS_TOP]], layout[: self.n_tips, HASHES:] = (4, 1), keys[: self.n_tips]
        widths = np.where(layout[:, STEP], (4 * n_classes + 1) @ parts[:, 1], 5 * n_groups)
        layout[:, PLACE], self.n_bytes = widths.cumsum() - widths, int(4 * LANES * widths.sum())
        check_limit("bytes of partial likelihoods in a search of trees", self.n_bytes, "Take fewer sites.")
        n_blocks = -(-parts[:, 0].sum() // LANES)
        self.conditionals = Conditionals(
            _aligned(widths.sum()),
            layout,
            np.column_stack([n_classes, parts[:, 1]]),
            _aligned(n_blocks, SPECTRUM),
            np.zeros(n_blocks),
            _aligned(2, n_blocks, 16),
            np.zeros((2, LANES * n_groups)),
        )
        self.links = Links(
            np.full((size, 3), -1),
            np.zeros((size, 3)),
            np.full(size, -1),
            np.zeros((_MOST_EDITS, 4)),
            np.empty((size, 2), np.int64),
            held,
            self.top if rooted else -1,
            unit=1.0,
            longest=1.0,
            tolerance=0.01,
        )
        self._work = Work(
            np.zeros(size + 1, np.int64),
            np.zeros(size, bool),
            np.empty((size + 4, 4), np.int64),
            np.zeros(1, np.uint64),
            np.empty((0, 2, 0)),
        )
        self._keys = _keys(size) * (np.arange(size) < len(taxa))

    def write(self, linked: Linked) -> None:
        write_tree(self.links, linked.parent, linked.lengths)

    def read(self, value: float = -np.inf) -> Linked:
        size = len(self._keys)
        linked = Linked(
            np.empty(size, np.int64), np.empty(size), np.empty(size, np.int64), self._keys.copy(), value
        )
        read_tree(self.links, self.top, *linked[:4])
        return linked

    def take_up(self, tree: Tree) -> Linked:
        """Write a binary tree, which has a root just if ours does."""
        n_taxa, lengths = len(self.taxa), np.append(tree.lengths, 0.0)
        parent = np.append(tree.parent + self.rooted, n_taxa if self.rooted else -1)
        if self.rooted:
            parent, lengths = np.insert(parent, n_taxa, -1), np.insert(lengths, n_taxa, 0.0)
        else:
            node, below, length = 0, -1, 0.0
            while node >= 0:
                parent[node], lengths[node], node, below, length = (
                    below,
                    length,
                    parent[node],
                    node,
                    lengths[node],
                )
        write_tree(self.links, parent, lengths)
        return self.read()

    def tree(self, linked: Linked) -> Tree:
        parent, lengths = linked.parent.tolist(), linked.lengths.tolist()
        below_top = linked.order[1]
        edges = [(node, parent[node], lengths[node]) for node in linked.order[1 + self.rooted :].tolist()]
        return Tree(self.taxa, *hang(edges, int(below_top), len(self.taxa)), rooted=self.rooted)

    def climb(
        self, linked: Linked, moves: Moves, generator: np.random.Generator, nodes: np.ndarray | None = None
    ) -> Linked:
        """Rearrange a tree from these nodes outwards; by default, from all."""
        if nodes is not None and not len(nodes):
            return linked
        self.write(linked)
        self._work.random[0] = generator.integers(2**63)
        nodes = linked.inner if nodes is None else nodes
        return self.read(rearrange(self.links, self.conditionals, self._work, moves, nodes))


class ParsimonyClimber(Climber):
    def __init__(self, alignment: Alignment, constraints: Constraints) -> None:
        patterns = alignment.patterns
        counts = np.array([(patterns == 1 << base).sum(axis=0) for base in range(4)])
        informative = np.flatnonzero((counts > 1).sum(axis=0) > 1)
        columns = np.repeat(informative, alignment.counts[informative])
        n_groups = len(columns) // _BITS + 1
        self._cutoff = np.inf if alignment.n_taxa <= _MOST_ADDED else 4 + len(columns) ** 0.5 / 2
        super().__init__(alignment.taxa, constraints, False, np.array([[0, n_groups]]))
        masks = np.full((self.n_tips, n_groups * _BITS), UNKNOWN, np.uint8)
        masks[:, : len(columns)] = patterns[:, columns]
        planes = [
            np.packbits(masks & 1 << base, axis=1).reshape(self.n_tips, n_groups, -1) for base in range(4)
        ]
        self._sets = np.stack(planes, axis=2).reshape(self.n_tips, -1)
        rows = self.conditionals.memory.view(np.uint8).reshape(len(self.conditionals.layout), -1)
        self._rows = rows[:, : self._sets.shape[1]]

    def stepwise(self, tree: Tree, generator: np.random.Generator) -> Linked:
        """Random stepwise addition and SPR. The taxa wait, as yet unknown, in any tree that is allowed."""
        self._rows[: len(self._keys) + 1], self.links.facing[:] = 255, -1
        self.take_up(tree)
        moves = Moves(ADDITION, reach=len(self._keys), cutoff=self._cutoff)
        for tip in generator.permutation(self.n_tips):
            self._rows[tip] = self._sets[tip]
            self._work.random[0] = generator.integers(2**63)
            rearrange(self.links, self.conditionals, self._work, moves, np.array([tip]))
        return self.climb(self.read(), _PARSIMONY, generator)

    def another(self, tree: Tree, generator: np.random.Generator) -> Linked:
        """A local optimum that owes little to this tree: by stepwise addition, or else by annealing."""
        if self.n_tips <= _MOST_ADDED:
            return self.stepwise(tree, generator)
        self._rows[: self.n_tips], self._rows[len(self._keys)] = self._sets, 255
        linked = self.take_up(tree)
        for temperature in _ANNEALING:
            moves = _PARSIMONY._replace(cutoff=5 * temperature, temperature=temperature, revisits=False)
            linked = self.climb(linked, moves, generator)
        return self.climb(linked, _PARSIMONY._replace(cutoff=max(self._cutoff, 5.0)), generator)


def _n_classes(problem: Problem) -> list[int]:
    """Invariable sites are one more class, of rate zero."""
    return [
        part.site_model.n_classes + any(each.proportion for each in part.site_model.invariable)
        for part in problem.parts
    ]


class LikelihoodClimber(Climber):
    """For a problem whose edges have one length and one process. Only the lengths change in a climb."""

    def __init__(self, problem: Problem, constraints: Constraints) -> None:
        self.problem, self.slots, tree = problem, problem.parameter("branch_length").slots, problem.sites.tree
        n_groups = [-(-(len(part.sites.weights) + 4 * part.ascertained) // LANES) for part in problem.parts]
        super().__init__(
            tree.taxa, constraints, tree.rooted, np.column_stack([_n_classes(problem), n_groups])
        )
        self._n_changes = sum(part.sites.n_changes for part in problem.parts)
        self._constant = np.tile(constant_sites(len(tree.taxa)), LANES)
        self._values = self._counts = np.zeros(0)

    def prepared(self, values: np.ndarray, counts: np.ndarray | None = None) -> Self:
        """With these parameters, and so many sites of each pattern: by default, the problem's own."""
        counts = self.problem.counts if counts is None else counts
        if self._values is not values:
            self._set_processes(values)
        if self._values is not values or self._counts is not counts:
            self._weigh(counts)
        self._values, self._counts = values, counts
        return self

    def tree_of(self, fit: Fit) -> Tree:
        """The tree of a fit of our model, with its edges as they were fitted and not as they are shown."""
        return fit.problem.sites.tree.with_lengths(fit.values[self.slots])

    def _set_processes(self, values: np.ndarray) -> None:
        problem = self.problem
        work, total = problem.workspace.forward(values), values[self.slots].sum()
        # A saturated part can stretch the lengths far beyond the substitutions that show.
        n_sites = max(problem.counts.sum(), 10)
        stretch = float(max(total * n_sites / self._n_changes / 2, 1))
        self.links = self.links._replace(unit=float(stretch / n_sites), longest=_LONGEST * stretch)
        numbers, roots, self._unseen = [], [], []
        for part, n_classes in zip(problem.parts, self.conditionals.parts[:, 0], strict=True):
            assert part.exponentials is not None
            arrays = exponentials.process(work, part.exponentials.slots, part.exponentials.groups)
            _, root, invariant, classes = arrays
            bounds = np.cumsum([each.n_classes for each in part.site_model.classes])[:-1]
            rates = np.split(classes[RATE] * part.tree_lengths(work) / total, bounds)
            for matrix, own in zip(part.edges.base, rates, strict=True):
                numbers.append(spectra(generators.rate_matrix(work[matrix.block])[0], own))
            roots.append(np.vstack([root, invariant])[:n_classes])
            numbers.append(np.zeros((n_classes - len(root), SPECTRUM)))
            unseen = (
                np.exp(prune(*arrays[:3], part.sites.constant_plan, NO_WEIGHTS)[1])
                if part.ascertained
                else np.zeros(0)
            )
            self._unseen.append(unseen / max(1 - unseen.sum(), 1e-9))
        padded = np.zeros((len(self.conditionals.fastest), LANES, SPECTRUM))
        padded.reshape(-1, SPECTRUM)[: sum(map(len, numbers))] = np.vstack(numbers)
        self.conditionals.spectra[:] = padded.mT
        sizes = np.abs(padded[..., :2]).max(axis=-1) + np.sqrt(np.abs(padded[..., 2]))
        self.conditionals.fastest[:], self._roots = sizes.max(axis=1), np.vstack(roots)

    def _weigh(self, counts: np.ndarray) -> None:
        """With +ASC the sites that were not seen count too, at their expected numbers.

        As in EM, a gain in that likelihood is a gain in the conditional one.
        """
        problem, n_taxa, masks, places = self.problem, len(self.taxa), [], []
        weights: list[np.ndarray] = []
        for number, (part, unseen) in enumerate(zip(problem.parts, self._unseen, strict=True)):
            own = counts[problem.bounds[number] : problem.bounds[number + 1]]
            used = np.flatnonzero(own)
            spare = -(len(used) + len(unseen)) % LANES
            constant = self._constant[:, : len(unseen) + spare]
            places.append(
                LANES * self.conditionals.parts[:number, 1].sum() + np.arange(len(used) + len(unseen))
            )
            masks += [part.sites.alignment.patterns.take(used, axis=1), constant]
            weights += [own[used], own.sum() * unseen, np.zeros(spare)]
            self.conditionals.parts[number, 1] = (len(used) + len(unseen) + spare) // LANES
        self.weights, self._places = np.concatenate(weights), places
        self.conditionals.patterns[0, : len(self.weights)] = self.weights
        tips = np.full((self.n_tips + 1, len(self.weights)), UNKNOWN, np.uint8)
        tips[:n_taxa] = np.hstack(masks)
        set_tips(self.conditionals, tips, len(self._keys), self._roots)
        self.links.facing[:] = -1
        self.links = self.links._replace(tolerance=0.005 + 5e-7 * float(np.linalg.norm(self.weights)))

    def _observed(self, logs: np.ndarray) -> np.ndarray:
        """Of the kernels' log-likelihoods, those of patterns with sites: with +ASC, given that they vary."""
        by_part = []
        for places, unseen in zip(self._places, self._unseen, strict=True):
            own, constant = np.split(logs[..., places], [len(places) - len(unseen)], axis=-1)
            by_part.append(own - np.log(np.maximum(1 - np.exp(constant).sum(axis=-1, keepdims=True), 1e-9)))
        return np.concatenate(by_part, axis=-1)

    def _logs(self, linked: Linked) -> np.ndarray:
        self.write(linked)
        held = self.links._replace(tolerance=np.inf)  # no length is then worth changing
        rearrange(held, self.conditionals, self._work, Moves(), linked.inner[:1])
        return self.conditionals.patterns[1].copy()

    def pattern_logs(self, linked: Linked) -> np.ndarray:
        """The log-likelihood of each pattern that has sites."""
        return self._observed(self._logs(linked))

    def neighbours(self, linked: Linked) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Inner edges' nodes, and (node, 2, pattern) what `pattern_logs` gain by `interchanged`.

        An interchange that the constraints forbid has NaN.
        """
        logs = self._logs(linked)
        for nodes in np.array_split(linked.inner[1:], 1 + len(linked.inner) * len(logs) // _CELLS_AT_ONCE):
            self.write(linked)
            work = self._work._replace(differences=np.empty((len(nodes), 2, len(logs))))
            rearrange(self.links, self.conditionals, work, Moves(NEIGHBOURS), nodes)
            yield nodes, self._observed(logs + work.differences) - self._observed(logs)
