"""An alignment laid on a tree: what all models fitted to the pair have in common."""

import functools
import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from bayeslie.data import Alignment, Tree
from bayeslie.data.alphabet import UNKNOWN
from bayeslie.data.clades import clades_of
from bayeslie.kernels.plan import Plan, constant_sites, make_plan
from bayeslie.kernels.pruning import prune
from bayeslie.likelihood.origin import TreeOrigin

_RAREST_VARIABLE = 1e-9  # below this, one less the chance of a constant site is mostly rounding error
# Threads take whole chunks. Their size ignores the number of cores, and so does the rounding of their sum.
_CHUNK_CELLS = 2**21
_NARROWEST_CHUNK = 1024  # patterns; fewer would lose repeats

_threads = functools.cache(ThreadPoolExecutor)
_PARTS: "WeakKeyDictionary[Sites, WeakValueDictionary[bytes, Sites]]" = WeakKeyDictionary()


class Sketch(NamedTuple):
    """A rough Jukes-Cantor fit, from which every model starts."""

    lengths: np.ndarray  # (edge,)
    changes: np.ndarray  # (4, 4): expected substitutions in the whole tree, in either direction


class Sites:
    """An alignment on a tree whose tips are in the same order."""

    def __init__(
        self, alignment: Alignment, tree: Tree, origin: TreeOrigin | None = None, *, cores: int = 1
    ) -> None:
        self.alignment, self.tree, self.origin, self.cores = alignment, tree, origin or TreeOrigin(), cores

    def on(self, tree: Tree, origin: TreeOrigin | None = None) -> "Sites":
        other = Sites(self.alignment, tree, origin or self.origin, cores=self.cores)
        vars(other).update(constant=self.constant, weights=self.weights, frequencies=self.frequencies)
        return other

    def take(self, columns: np.ndarray) -> "Sites":
        """Some of the sites. Models that have a part in common share it, while any of them is in use."""
        if (part := _PARTS.setdefault(self, WeakValueDictionary()).get(key := columns.tobytes())) is None:
            part = _PARTS[self][key] = Sites(self.alignment.take_sites(columns), self.tree, cores=self.cores)
        return part

    @property
    def left_out(self) -> Mapping[str, str]:
        """The taxa that have no data, each with the taxon beside which it is shown."""
        origin = self.origin
        if not (origin.left_out and origin.outgroup and origin.root):
            return origin.left_out
        outgroup = set(origin.root.side)
        examples = {name in outgroup: name for name in reversed(self.tree.taxa)}
        return {
            name: beside if (name in outgroup) == (beside in outgroup) else examples[name in outgroup]
            for name, beside in origin.left_out.items()
        }

    def shown(self, lengths: np.ndarray) -> Tree:
        """The tree with these lengths, with the user's root, and with every taxon."""
        return self.origin.with_root(self.tree.with_lengths(lengths)).with_twins(self.left_out)

    @functools.cached_property
    def constant(self) -> np.ndarray:
        """For each pattern, the mask of the bases that every taxon could have."""
        return np.bitwise_and.reduce(self.alignment.patterns)

    @functools.cached_property
    def weights(self) -> np.ndarray:
        """The patterns' counts, with none for a column that has no data."""
        return self.alignment.counts * (self.constant != UNKNOWN).astype(float)

    def _map[Result](self, function: Callable[..., Result], *items: Iterable[object]) -> list[Result]:
        return list((map if self.cores == 1 else _threads(self.cores).map)(function, *items))

    @functools.cached_property
    def plans(self) -> list[Plan]:
        patterns = self.alignment.patterns
        n_chunks = min(
            math.ceil(patterns.size / _CHUNK_CELLS), math.ceil(patterns.shape[1] / _NARROWEST_CHUNK)
        )
        return self._map(
            functools.partial(make_plan, self.tree.parent), np.array_split(patterns, n_chunks, 1)
        )

    @functools.cached_property
    def constant_plan(self) -> Plan:
        return make_plan(self.tree.parent, constant_sites(len(self.tree.taxa)))

    def prune(
        self,
        arrays: tuple[np.ndarray, np.ndarray, np.ndarray],
        weights: np.ndarray,
        *,
        ascertained: bool = False,
    ) -> tuple[Any, ...]:
        """What `prune` gives; if `ascertained`, conditional on every site being variable (Lewis 2001)."""
        return self.over_plans(functools.partial(prune, *arrays), weights, ascertained=ascertained)

    def over_plans(
        self, run: Callable[[Plan, np.ndarray], tuple[Any, ...]], weights: np.ndarray, *, ascertained: bool
    ) -> tuple[Any, ...]:
        """For all patterns, what `run` gives for some: a weighted sum, their logs, and its gradients."""
        if len(self.plans) == 1:
            value, logs, *gradients = run(self.plans[0], weights)
        else:
            values, parts, *each = zip(
                *self._map(run, self.plans, np.array_split(weights, len(self.plans))), strict=True
            )
            value, logs, gradients = sum(values), np.concatenate(parts), [sum(gradient) for gradient in each]
        if not ascertained:
            return value, logs, *gradients
        constant = np.exp(run(self.constant_plan, weights[:0])[1])
        variable, has_data = 1 - constant.sum(), self.constant != UNKNOWN
        if not variable > _RAREST_VARIABLE:
            return -np.inf, np.full(len(logs), -np.inf), *(0 * gradient for gradient in gradients)
        if len(weights):
            n_sites = weights @ has_data
            value -= n_sites * np.log(variable)
            unseen = run(self.constant_plan, n_sites * constant / variable)[2:]
            gradients = [np.add(*pair) for pair in zip(gradients, unseen, strict=True)]
        return value, logs - has_data * np.log(variable), *gradients

    @functools.cached_property
    def frequencies(self) -> np.ndarray:
        return self.alignment.empirical_frequencies()

    def clades_among(self, absent: Container[str]) -> list[int]:
        """Each edge's clade without these taxa, as bits; 0 if all the others lie on one side of the edge."""
        taxa = self.tree.taxa
        present = sum(1 << tip for tip, name in enumerate(taxa) if name not in absent)
        clades = (clade & present for clade in clades_of(self.tree.parent.tolist(), len(taxa), rooted=True))
        return [0 if clade == present else clade for clade in clades]

    def splits_of(self, tree: Tree) -> Sequence[int]:
        """The splits of a tree of the same taxa, with the bits of ours, in whatever order its own are."""
        if tree.taxa == self.tree.taxa:
            return tree.splits
        bits = {name: 1 << tip for tip, name in enumerate(self.tree.taxa)}
        clades = (sum(bits[name] for name in clade) for clade in tree.clades)
        return [clade ^ (1 << len(bits)) - 1 if clade & 1 else clade for clade in clades]

    # What rough estimates rest on. None is ever zero.

    @property
    def smoothed_frequencies(self) -> np.ndarray:
        return 0.98 * self.frequencies + 0.005

    @property
    def n_sites(self) -> int:
        return self.alignment.n_observed_sites + 1

    @functools.cached_property
    def n_changes(self) -> float:
        return self.sketch.changes.sum() + 1

    def lengths_from(self, other: "Sites", lengths: np.ndarray) -> np.ndarray:
        """Lengths (..., edge) on the same topology, however rooted, as lengths on this tree."""
        if other.tree.taxa == self.tree.taxa and np.array_equal(other.tree.parent, self.tree.parent):
            return lengths
        number = {split: edge for edge, split in enumerate(self.tree.splits)}
        own, theirs = ([number[split] for split in self.splits_of(tree)] for tree in (self.tree, other.tree))
        totals = np.zeros((*lengths.shape[:-1], self.tree.n_edges))
        np.add.at(totals.T, theirs, lengths.T)
        return totals[..., own] / np.bincount(own)[own]

    @functools.cached_property
    def root_edges(self) -> np.ndarray:
        """The root's two edges, of which the data know little but the sum; none at a polytomy."""
        edges = np.flatnonzero(self.tree.parent == self.tree.n_edges)
        return edges if len(edges) == 2 else edges[:0]

    @functools.cached_property
    def sketch(self) -> Sketch:
        """A few EM steps from equal lengths. A tree's own lengths may be missing, or in years."""
        n_sites = self.weights.sum() + 1
        differences = np.full(self.tree.n_edges, 0.03)
        for _ in range(6):
            matrices = np.where(np.eye(4), 1 - differences[:, None, None], differences[:, None, None] / 3)
            gradients = self.prune((matrices[None], np.full((1, 4), 0.25), np.zeros(4)), self.weights)[2]
            changes = matrices * gradients[0] * (1 - np.eye(4))
            differences = np.minimum((changes.sum(axis=(1, 2)) + 0.1) / n_sites, 0.6)
        return Sketch(
            -0.75 * np.log1p(-differences / 0.75), (changes.sum(axis=0) + changes.sum(axis=0).T) / 2
        )
