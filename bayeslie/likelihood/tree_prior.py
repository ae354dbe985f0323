"""What a uniform prior over topologies allows: how many there are, and the groups of edges on each."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from bayeslie.catalogue.heterogeneous import BACKGROUND
from bayeslie.data import Tree
from bayeslie.data.clades import clades_of
from bayeslie.likelihood.origin import TreeOrigin

type Held = tuple[tuple[int, str, str], ...]  # as `TreeOrigin.held`


def _log_odd_product(largest: int) -> float:
    return float(np.log(np.arange(1, largest + 1, 2)).sum())


def _log_rooted(taxa: int, clades: Iterable[int]) -> float:
    """Of the rooted trees with these nested clades. A node of k children resolves (2k - 3)!! ways."""
    total, outermost = 0.0, list[int]()
    for clade in sorted({*clades, taxa} - {0}, key=int.bit_count):
        n_children = clade.bit_count() - sum(each.bit_count() - 1 for each in outermost if each & clade)
        total += _log_odd_product(2 * n_children - 3)
        outermost = [*(each for each in outermost if not each & clade), clade]
    return total


def _log_unrooted(taxa: int, splits: Iterable[int]) -> float:
    first = taxa & -taxa
    return _log_rooted(taxa ^ first, (taxa ^ each if each & first else each for each in splits))


def log_n_trees(origin: TreeOrigin, taxa: Sequence[str], rooted: bool) -> float:
    """The log of the number of binary topologies that `origin` allows, or NaN if no formula gives it."""
    n_taxa, everyone = len(taxa), (1 << len(taxa)) - 1
    outgroup = sum(1 << taxa.index(name) for name in origin.outgroup)
    clades = [clade for clade in origin.held_clades if clade.bit_count() > 1]
    has_free_root = rooted and not outgroup
    if has_free_root and clades:
        return math.nan if origin.constraint else _log_rooted(everyone, clades)
    log_roots = math.log(2 * n_taxa - 3) * has_free_root
    splits = [each for each in (*clades, outgroup) if 1 < each.bit_count() < n_taxa - 1]
    if origin.constraint_taxa in (0, everyone):
        return _log_unrooted(everyone, [*splits, *origin.constraint]) + log_roots
    if splits:
        return math.nan
    # Each of the other taxa in turn may join any edge.
    log_joins = _log_odd_product(2 * n_taxa - 5) - _log_odd_product(
        2 * origin.constraint_taxa.bit_count() - 5
    )
    return _log_unrooted(origin.constraint_taxa, origin.constraint) + log_joins + log_roots


def held_clades(tree: Tree, assignment: Sequence[str], taxa: Sequence[str], rooted: bool) -> Held:
    """The edges of a tree at which its groups change, as clades of `taxa` in trees that may be `rooted`.

    An edge's group goes on into its clade if the next edge has it, and else belongs to that edge alone.
    """
    bits, everyone = {name: 1 << tip for tip, name in enumerate(taxa)}, (1 << len(taxa)) - 1
    at_base = [assignment[edge] for edge in tree.children[-1]]
    within = [BACKGROUND if BACKGROUND in at_base or tree.rooted else max(at_base, key=at_base.count)]
    within *= tree.n_edges + 1
    held = []
    for edge in reversed(range(tree.n_edges)):
        own, outside = assignment[edge], within[tree.parent[edge]]
        below = {assignment[child] for child in tree.children[edge]}
        within[edge] = own if own in below else BACKGROUND if below == {BACKGROUND} else outside
        if own != outside or within[edge] != outside:
            clade = sum(bits[name] for name in tree.clades[edge])
            is_turned = not rooted and clade & 1 and clade > 1
            held.append((clade ^ everyone, own, outside) if is_turned else (clade, own, within[edge]))
    # An unrooted tree is numbered from the node beside the first taxon.
    top = within[-1 if rooted else tree.parent[tree.taxa.index(taxa[0])]]
    return *sorted(held), (everyone, top, top)


def groups_on(parent: np.ndarray, held: Held, rooted: bool) -> tuple[str, ...]:
    """The group of each edge of a tree that has the clades, and is numbered by `assemble`."""
    changes, above = {clade: groups for clade, *groups in held}, parent.tolist()
    clades = clades_of(above, held[-1][0].bit_count(), rooted)
    own, within = [""] * len(above), [held[-1][2]] * (len(above) + 1)
    for edge in reversed(range(len(above))):
        own[edge], within[edge] = changes.get(clades[edge]) or [within[above[edge]]] * 2
    return tuple(own)
