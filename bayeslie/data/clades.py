"""Trees as sets of clades, each a number with bit i set for taxon i.

The clades of an unrooted tree are the sides of its edges that lack the first taxon, except that the first
taxon's own edge is that taxon.
"""

from collections.abc import Iterator, Sequence

import numpy as np


def clades_of(parent: Sequence[int], n_taxa: int, rooted: bool) -> list[int]:
    """One for each edge."""
    clades = [1 << tip for tip in range(n_taxa)] + [0] * (len(parent) + 1 - n_taxa)
    for node, above in enumerate(parent):
        clades[above] |= clades[node]
    everyone = clades.pop()
    return clades if rooted else [1] + [clade ^ everyone if clade & 1 else clade for clade in clades[1:]]


def assemble(clades: Sequence[int], n_taxa: int) -> tuple[np.ndarray, list[int]]:
    """The parents of the tree with these nested clades, tips included, and the clades' order as its edges.

    Both depend on the set of clades alone.
    """
    order = sorted(range(len(clades)), key=lambda index: (clades[index].bit_count(), clades[index]))
    ordered = [clades[index] for index in order]
    parent, largest = [len(clades)] * len(clades), {1 << tip: tip for tip in range(n_taxa)}
    for node, rest in enumerate(ordered[n_taxa:], n_taxa):
        while rest:
            child = largest[rest & -rest]
            parent[child], rest = node, rest ^ ordered[child]
        largest[ordered[node] & -ordered[node]] = node
    return np.array(parent), order


def members(clade: int) -> list[int]:
    tips = []
    while clade:
        tips.append((clade & -clade).bit_length() - 1)
        clade &= clade - 1
    return tips


def interchanges(parent: Sequence[int], clades: Sequence[int], n_taxa: int) -> Iterator[list[int]]:
    """The clades of each binary tree that is one nearest-neighbour interchange away, edge for edge."""
    children: list[list[int]] = [[] for _ in range(len(parent) + 1)]
    for node, above in enumerate(parent):
        children[above].append(node)
    for node in range(n_taxa, len(parent)):
        beside = max(other for other in children[parent[node]] if other != node)
        for child in children[node]:
            yield [*clades[:node], clades[child] | clades[beside], *clades[node + 1 :]]


def topologies(n_taxa: int, rooted: bool) -> list[list[int]]:
    """The clades of every binary tree."""
    first = int(not rooted)
    trees = [[1 << first]]
    for tip in range(first + 1, n_taxa):
        new = 1 << tip
        trees = [
            [*(clade | new if clade & target == target else clade for clade in tree), target, new]
            for tree in trees
            for target in tree
        ]
    top = (1 << n_taxa) - 1 - first
    return [[1] * first + [clade for clade in tree if clade != top] for tree in trees]
