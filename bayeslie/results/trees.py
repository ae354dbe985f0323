"""What a posterior over trees says, and whether its runs agree."""

import csv
import io
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from bayeslie.data import Tree, TreeSource, read_tree
from bayeslie.data.clades import assemble, clades_of, members
from bayeslie.data.names import locate
from bayeslie.errors import InputError, check_proportion
from bayeslie.results.labels import BY_DRAW, arranged, array_of
from bayeslie.results.recover import find_record

_COMMON = 0.01


class TreeSample:
    """The trees of a result, each distinct topology once."""

    def __init__(self, result: xr.DataTree, *, rooted: bool = False) -> None:
        record = find_record(result)
        if record is None or "trees" not in result:
            raise InputError("This needs the result of bayeslie.sample_trees.")
        self.taxa, self.rooted = record.taxa, record.rooted
        self._origin = record.origin
        group = arranged(result.children["trees"], {"edge": range(2 * len(self.taxa) - 3 + self.rooted)})
        parents, self.lengths = (
            array_of(group, name, (*BY_DRAW, "edge")) for name in ("parent", "branch_length")
        )
        self.shape = parents.shape[:2]
        self.sees_root = self.rooted and record.origin.rooting != "arbitrary"
        if rooted and not self.sees_root:
            raise InputError(
                "These trees have no root, as their model, or one in their average, cannot see one."
            )
        self.parents, self.topology, self.counts = np.unique(
            parents.reshape(-1, parents.shape[-1]), axis=0, return_inverse=True, return_counts=True
        )
        self.lengths = self.lengths.reshape(len(self.topology), -1)
        self.clades = [clades_of(parent.tolist(), len(self.taxa), self.rooted) for parent in self.parents]

    @cached_property
    def mean_lengths(self) -> np.ndarray:
        totals = np.zeros(self.parents.shape)
        np.add.at(totals, self.topology, self.lengths)
        return totals / self.counts[:, None]

    def tree(self, topology: int, lengths: np.ndarray) -> Tree:
        return self._shown(Tree(self.taxa, self.parents[topology], lengths, rooted=self.rooted))

    def _shown(self, tree: Tree) -> Tree:
        """Trees that were sampled without a root have it on the outgroup."""
        return tree if self.rooted else self._origin.with_root(tree)

    def split(self, clade: int) -> int:
        return clade ^ (1 << len(self.taxa)) - 1 if clade & 1 else clade

    def holders(self, *, rooted: bool) -> dict[int, list[int]]:
        """The topologies that have each clade, or each split."""
        holders: dict[int, list[int]] = {}
        for topology, clades in enumerate(self.clades):
            for key in clades if rooted else set(map(self.split, clades)):
                holders.setdefault(key, []).append(topology)
        return holders

    def names(self, clade: int) -> list[str]:
        return [self.taxa[tip] for tip in members(clade)]

    def labels(self, clades: Iterable[int]) -> pd.Index:
        """Taxa joined by commas, and quoted as in CSV where they hold one."""
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(self.names, clades))
        return pd.Index(text.getvalue().split("\n")[:-1], name="taxa")

    def support(self, *, rooted: bool) -> dict[int, float]:
        holders = self.holders(rooted=rooted)
        return {key: self.counts[own].sum() / len(self.topology) for key, own in holders.items()}

    @cached_property
    def roots(self) -> dict[int, float]:
        """The probability of the root on each split, the likeliest first."""
        counts = Counter[int]()
        for clades, count in zip(self.clades, self.counts, strict=True):
            counts[self.split(clades[-1])] += count
        return {split: count / len(self.topology) for split, count in counts.most_common()}

    def edge_lengths(self, keys: list[int], *, rooted: bool) -> np.ndarray:
        """The mean length of each clade's edge, or each split's, in the trees that have it."""
        totals, support = dict.fromkeys(keys, 0.0), self.support(rooted=rooted)
        for own, lengths, count in zip(self.clades, self.mean_lengths, self.counts, strict=True):
            for key, length in zip(own if rooted else map(self.split, own), lengths * count, strict=True):
                if key in totals:
                    totals[key] += length
        return np.array([totals[key] / support[key] / len(self.topology) for key in keys])

    def with_edges(self, keys: list[int], *, rooted: bool) -> Tree:
        clades = keys if rooted else [1 if key == self.split(1) else key for key in keys]
        parent, order = assemble(clades, len(self.taxa))
        return self._shown(
            Tree(self.taxa, parent, self.edge_lengths(keys, rooted=rooted)[order], rooted=rooted)
        )

    def table(self, *, rooted: bool) -> pd.DataFrame:
        from arviz_stats.base import array_stats  # slow to load, and writing a fit needs none of it

        rows, n_taxa = {}, len(self.taxa)
        for key, own in self.holders(rooted=rooted).items():
            if key.bit_count() < 2 or (key.bit_count() == n_taxa - 1 and not (rooted and self.rooted)):
                continue
            present = np.isin(self.topology, own).reshape(self.shape).astype(float)
            proportion = present.mean()
            # A split seen a few times has no autocorrelation to estimate, so its draws count as independent.
            is_common = _COMMON < proportion < 1 - _COMMON and self.shape[1] > 3
            ess = float(array_stats.ess(present, method="mean")) if is_common else present.size
            sd = present.mean(axis=1).std(ddof=1) if self.shape[0] > 1 else np.nan
            rows[key] = (
                proportion,
                np.sqrt(present.var() / ess),
                sd,
            )
        table = pd.DataFrame(
            list(rows.values()), self.labels(rows), ["support", "mcse", "sd_between_runs"], float
        )
        return table.sort_values("support", ascending=False, kind="stable")


def posterior_trees(result: xr.DataTree) -> list[Tree]:
    """The sampled trees, one for each draw, chain after chain."""
    tree_sample = TreeSample(result)
    return list(map(tree_sample.tree, tree_sample.topology, tree_sample.lengths, strict=True))


def split_support(result: xr.DataTree, *, rooted: bool = False) -> pd.DataFrame:
    """Each split's posterior probability, its Monte Carlo error, and its spread between the runs.

    A split is named by its side without the first taxon. With `rooted`, rows are the clades of rooted trees.
    """
    return TreeSample(result, rooted=rooted).table(rooted=rooted)


def root_support(result: xr.DataTree) -> pd.Series:
    """The probability of the root on each split, which is named by its side without the first taxon."""
    tree_sample = TreeSample(result, rooted=True)
    return pd.Series(
        list(tree_sample.roots.values()), tree_sample.labels(tree_sample.roots), name="probability"
    )


def edge_support(result: xr.DataTree, tree: TreeSource, *, rooted: bool = False) -> np.ndarray:
    """The posterior probability of each edge of a tree: as a split, or with `rooted` as a clade.

    If the trees and this one have roots, the edges at the root always count as clades.
    """
    tree_sample = TreeSample(result, rooted=rooted)
    support, place = (
        tree_sample.support(rooted=rooted),
        {name: tip for tip, name in enumerate(tree_sample.taxa)},
    )
    tree = read_tree(tree)
    locate(tree_sample.taxa, tree.taxa, "tree")
    keys = [sum(1 << place[name] for name in clade if name in place) for clade in tree.clades]
    proportions = np.array([support.get(key if rooted else tree_sample.split(key), 0.0) for key in keys])
    if tree_sample.sees_root and tree.rooted:
        of_clades, edges = tree_sample.support(rooted=True), list(tree.children[-1])
        proportions[edges] = [of_clades.get(keys[edge], 0.0) for edge in edges]
    # An edge that only holds a taxon with no data beside another says nothing.
    proportions[[edge for edge in range(len(tree.taxa), tree.n_edges) if keys[edge].bit_count() < 2]] = np.nan
    return proportions


def consensus_tree(result: xr.DataTree, *, threshold: float = 0.5, rooted: bool = False) -> Tree:
    """The splits with more than this support. Under a half, those that fit are added, best first.

    If the trees have roots, it is rooted on its likeliest edge, and else on any outgroup. With `rooted` it is
    the consensus of clades, which doubt about the root leaves less resolved.
    """
    tree_sample = TreeSample(result, rooted=rooted)
    kept: list[int] = []
    if threshold != 0:
        check_proportion("threshold", threshold)
    for key, proportion in sorted(tree_sample.support(rooted=rooted).items(), key=lambda each: -each[1]):
        if proportion > threshold and all(key & other in (0, key, other) for other in kept):
            kept.append(key)
    tree = tree_sample.with_edges(kept, rooted=rooted)
    roots = (
        [split for split in tree_sample.roots if split in kept] if tree_sample.rooted and not rooted else []
    )
    if not roots:
        return tree
    tree = tree.rooted_on(tree_sample.names(roots[0]))
    clades, edges = clades_of(tree.parent.tolist(), len(tree.taxa), True), list(tree.children[-1])
    lengths, own = (
        tree.lengths.copy(),
        tree_sample.edge_lengths([clades[edge] for edge in edges], rooted=True),
    )
    lengths[edges] = lengths[edges].sum() * own / own.sum()
    return tree.with_lengths(lengths)


def mcc_tree(result: xr.DataTree) -> Tree:
    """The maximum-credibility tree: the sampled one with the highest product of its clades' support."""
    tree_sample = TreeSample(result)
    key = int if tree_sample.rooted else tree_sample.split
    support = tree_sample.support(rooted=tree_sample.rooted)
    best = max(tree_sample.clades, key=lambda own: sum(np.log(support[key(each)]) for each in own))
    return tree_sample.with_edges(list(map(key, best)), rooted=tree_sample.rooted)


def credible_trees(result: xr.DataTree, *, prob: float = 0.95) -> pd.DataFrame:
    """The fewest topologies that hold this much probability, each as a `tree` with its mean lengths."""
    tree_sample = TreeSample(result)
    order = np.argsort(-tree_sample.counts, kind="stable")
    proportions = tree_sample.counts[order] / len(tree_sample.topology)
    size = len(order) if prob == 1 else 1 + int(np.sum(proportions.cumsum() < check_proportion("prob", prob)))
    trees = [tree_sample.tree(each, tree_sample.mean_lengths[each]) for each in order[:size]]
    return pd.DataFrame(
        {"probability": proportions[:size], "cumulative": proportions.cumsum()[:size], "tree": trees}
    )
