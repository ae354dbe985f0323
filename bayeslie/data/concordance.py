"""Site concordance factors (Minh, Hahn and Lanfear 2020), as IQ-TREE's --scf has them.

A site is decisive for a quartet of taxa if all four have a plain base, and they form two pairs. An edge's
factor is the proportion of decisive sites that pair the taxa as it does, averaged over quartets around it.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayeslie.data.alignment import Alignment
from bayeslie.data.marks import clade_bits
from bayeslie.data.tree import Tree

_WORDS_AT_ONCE = 2**14  # of each taxon of the quartets, so that the work stays in the cache


class Concordance(NamedTuple):
    """Arrays by edge, with NaN where an edge has no quartet, or for a factor no decisive site."""

    concordance: np.ndarray
    discordance_1: np.ndarray  # the commoner of the two other pairings
    discordance_2: np.ndarray
    decisive_sites: np.ndarray  # the mean for a quartet


def site_concordance(
    alignment: Alignment, tree: Tree, n_quartets: int, generator: np.random.Generator
) -> np.ndarray:
    """The factor of each edge of a tree, which may have more taxa than those with data."""
    return concordance_factors(alignment, tree, n_quartets, generator).concordance


def concordance_factors(
    alignment: Alignment, tree: Tree, n_quartets: int, generator: np.random.Generator
) -> Concordance:
    """The two edges at a root are one split, and have the same values."""
    empty = set(alignment.empty_taxa)
    rows = {name: row for row, name in enumerate(alignment.taxa) if name not in empty}
    values = np.full((tree.n_edges, 4), np.nan)
    if len(rows) >= 4:
        core = tree.pruned_to(rows).unrooted()
        starts, sizes = _ranges(core)
        planes = _bit_planes(alignment)[:, np.array([*rows.values()])[np.argsort(starts[: len(rows)])]]
        by_split = {
            core.splits[edge]: _factors(_pairings(planes, quartets))
            for edge, quartets in _quartets(core, starts, sizes, n_quartets, generator)
        }
        place, everyone = {name: tip for tip, name in enumerate(core.taxa)}, (1 << len(rows)) - 1
        tips = {tip: place[name] for tip, name in enumerate(tree.taxa) if name in place}
        for edge, clade in enumerate(clade_bits(enumerate(tree.parent.tolist()), tips)):
            values[edge] = by_split.get(clade ^ everyone if clade & 1 else clade, np.nan)
    return Concordance(*values.T.copy())


def _ranges(tree: Tree) -> tuple[list[int], list[int]]:
    """Where each node's tips start, and how many they are, in an order that keeps every clade together."""
    sizes = [int(node < len(tree.taxa)) for node in range(tree.n_edges + 1)]
    for node, above in enumerate(tree.parent.tolist()):
        sizes[above] += sizes[node]
    starts = [0] * len(sizes)
    for node in reversed(range(len(sizes))):
        first = starts[node]
        for child in tree.children[node]:
            starts[child], first = first, first + sizes[child]
    return starts, sizes


def _quartets(
    tree: Tree, starts: list[int], sizes: list[int], n_quartets: int, generator: np.random.Generator
) -> Iterator[tuple[int, np.ndarray]]:
    """Each inner edge, with tips (4, quartet) from two subtrees below it and two beyond it.

    If four subtrees meet at the edge and have no more than `n_quartets`, these are all of them.
    """
    n_taxa = len(tree.taxa)
    around = [np.array([(starts[each], sizes[each]) for each in own], int) for own in tree.children]
    for edge in range(n_taxa, tree.n_edges):
        above = tree.parent[edge]
        beyond = around[above][around[above][:, 0] != starts[edge]]
        if above < tree.n_edges:  # the rest of the tree is a range too, which wraps around
            beyond = np.vstack([beyond, (starts[above] + sizes[above], n_taxa - sizes[above])])
        subtrees = np.vstack([around[edge], beyond])
        if len(subtrees) == 4 and math.prod(subtrees[:, 1].tolist()) <= n_quartets:
            tips = subtrees[:, :1] + np.indices([*subtrees[:, 1]]).reshape(4, -1)
        else:
            chosen = np.vstack([_two_of(side, n_quartets, generator) for side in (around[edge], beyond)])
            tips = chosen[..., 0] + generator.integers(chosen[..., 1])
        yield edge, tips % n_taxa


def _two_of(subtrees: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """So many pairs of different rows, as (2, count, column). Only a polytomy leaves a choice."""
    if len(subtrees) == 2:
        return np.repeat(subtrees[:, None], count, axis=1)
    first = generator.integers(len(subtrees), size=count)
    return subtrees[[first, (first + generator.integers(1, len(subtrees), count)) % len(subtrees)]]


def _bit_planes(alignment: Alignment) -> np.ndarray:
    """(3, taxon, word) with a bit for each informative site: if the base is plain, and its two bits."""
    patterns = alignment.patterns
    n_shared = sum(np.count_nonzero(patterns == 1 << base, axis=0) >= 2 for base in range(4))
    sites = np.repeat(np.arange(alignment.n_patterns), alignment.counts * (n_shared >= 2))
    planes = np.zeros((3, alignment.n_taxa, 8 * (len(sites) // 64 + 1)), np.uint8)
    for taxon, row in enumerate(patterns):
        states = row[sites]
        bits = np.packbits([np.bitwise_count(states) == 1, states & 0b1010 > 0, states & 0b1100 > 0], axis=1)
        planes[:, taxon, : bits.shape[1]] = bits
    return planes.view(np.uint64)


def _pairings(planes: np.ndarray, quartets: np.ndarray) -> np.ndarray:
    """(3, quartet): the decisive sites at which the first taxon pairs with each of the others."""
    counts = np.empty((3, quartets.shape[1]))
    step = max(1, _WORDS_AT_ONCE // planes.shape[-1])
    for first in range(0, quartets.shape[1], step):
        plain, low, high = planes[:, quartets[:, first : first + step]]
        low, high = low[1:] ^ low[0], high[1:] ^ high[0]
        differs = low | high
        # With one other like the first, the differences of the last two cancel if they are alike.
        odd = np.bitwise_xor.reduce(low) | np.bitwise_xor.reduce(high)
        decisive = np.bitwise_and.reduce(plain) & ~odd & (differs[0] | differs[1])
        counts[:, first : first + step] = np.bitwise_count(decisive & ~differs).sum(axis=-1)
    return counts


def _factors(counts: np.ndarray) -> list[float]:
    """As in IQ-TREE, a quartet with no decisive site counts as zero for all three pairings."""
    totals = counts.sum(axis=0)
    if not totals.any():
        return [np.nan, np.nan, np.nan, 0.0]
    own, *others = (counts / np.maximum(totals, 1)).mean(axis=1)
    return [own, max(others), min(others), totals.mean()]
