"""An unrooted binary tree that is edited in place, with one conditional likelihood for each inner node.

A node's conditional faces one of its three neighbours, and covers the subtrees behind the other two. An edit
makes stale only those that include it, and they are computed again when they are next needed. So work that
stays in one region costs the same in a tree of any size.

Tips come first. If the model sees the root, the root is the top tip, on an edge of no length.
"""

from typing import NamedTuple

import numpy as np

from bayeslie.kernels.conditionals import HASHES, Conditionals, along_edge, combine, tabulate
from bayeslie.kernels.jit import inlined, internal, preallocated

SHORTEST = 1e-4  # in units
TABLE, PENDANT, OUTSIDE = range(3)  # conditionals that follow the nodes'; OUTSIDE is the first of several
_MOST_STEPS = 12


class Links(NamedTuple):
    neighbours: np.ndarray  # (node, 3); a tip has only the first
    lengths: np.ndarray  # (node, 3)
    facing: np.ndarray  # (node,): the slot of the neighbour that its conditional faces, or -1 if it is stale
    journal: np.ndarray  # (edit, 4): a node, a slot, and what was there. The first cell counts the edits.
    pending: np.ndarray  # (node, 2): room for a walk
    held: np.ndarray  # the sorted hashes of the splits that constraints hold
    root: int  # the tip that stands for the root, or -1
    unit: float  # the length of one substitution in the alignment
    longest: float
    tolerance: float  # a gain under this may be rounding error


@inlined
def is_tip(tree: Links, node: int) -> bool:
    return 2 * node < len(tree.facing) + 2


@inlined
def slot_of(tree: Links, node: int, other: int) -> int:
    return 0 if tree.neighbours[node, 0] == other else 1 if tree.neighbours[node, 1] == other else 2


@inlined
def allowed_length(tree: Links, node: int, other: int, length: float) -> float:
    return 0.0 if tree.root in (node, other) else min(max(length, SHORTEST * tree.unit), tree.longest)


@internal
def make_stale(tree: Links, node: int) -> None:
    while not is_tip(tree, node) and tree.facing[node] >= 0:
        tree.facing[node], node = -1, tree.neighbours[node, tree.facing[node]]


@internal
def _write(tree: Links, node: int, slot: int, other: int, length: float) -> None:
    if tree.neighbours[node, slot] != other or tree.lengths[node, slot] != length:
        if tree.facing[node] != slot:
            make_stale(tree, node)
        tree.neighbours[node, slot], tree.lengths[node, slot] = other, length


@internal
def connect(tree: Links, node: int, slot: int, other: int, back: int, length: float) -> None:
    """Join two nodes by these slots, in a way that `undo` can take back."""
    journal, length = tree.journal, allowed_length(tree, node, other, length)
    for end, own, far in ((node, slot, other), (other, back, node)):
        edit = journal[0, 0] = min(journal[0, 0] + 1, len(journal) - 1)
        row = journal[int(edit)]
        row[0], row[1], row[2], row[3] = end, own, tree.neighbours[end, own], tree.lengths[end, own]
        _write(tree, end, own, far, length)


@inlined
def begin(tree: Links) -> None:
    tree.journal[0, 0] = 0


@internal
def undo(tree: Links) -> None:
    """Take back the edits since `begin`."""
    for edit in range(int(tree.journal[0, 0]), 0, -1):
        row = tree.journal[edit]
        _write(tree, int(row[0]), int(row[1]), int(row[2]), row[3])


@internal
def face(tree: Links, partials: Conditionals, node: int, towards: int) -> None:
    """Bring up to date the conditional of a node as its neighbour sees it."""
    pending, depth = tree.pending, 0
    pending[0, 0], pending[0, 1] = node, slot_of(tree, node, towards)
    if is_tip(tree, node) or tree.facing[node] == pending[0, 1]:
        return
    while depth >= 0:
        node, slot = pending[depth, 0], pending[depth, 1]
        one, other = (slot + 1) % 3, (slot + 2) % 3
        for source in (tree.neighbours[node, one], tree.neighbours[node, other]):
            back = slot_of(tree, source, node)
            if not is_tip(tree, source) and tree.facing[source] != back:
                depth += 1
                pending[depth, 0], pending[depth, 1] = source, back
                break
        else:
            sources, lengths = tree.neighbours[node], tree.lengths[node]
            combine(partials, sources[one], lengths[one], sources[other], lengths[other], node)
            tree.facing[node], depth = slot, depth - 1


@internal
def breaks_constraint(tree: Links, partials: Conditionals, a: int, b: int, c: int, d: int) -> bool:
    """Whether an edge must stay that has the conditionals a and b at one end, and c and d at the other."""
    for column in range(HASHES, HASHES + 2 * (len(tree.held) > 0)):
        hashes = partials.layout[:, column]
        if hashes[a] and hashes[b] and hashes[c] and hashes[d]:
            wanted, low, high = hashes[a] ^ hashes[b], 0, len(tree.held) - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if tree.held[middle] < wanted else (low, middle)
            if tree.held[low] == wanted:
                return True
    return False


@inlined
def _next_length(length: float, slope: float, curvature: float, unit: float, longest: float) -> float:
    """Newton's step, bent to suit a likelihood like that of a count of substitutions."""
    if slope > 0:
        step = slope / -curvature * (1 + slope * unit) if curvature < 0 else np.inf
        return min(length + min(step, 3 * length + 3 * unit), longest)
    length *= curvature * length / (curvature * length + slope) if curvature < 0 else 0.2
    return length if length > 0.05 * unit else SHORTEST * unit


@internal
def fit_edge(tree: Links, partials: Conditionals, node: int, slot: int) -> float:
    """Give an edge its best length, and return the log-likelihood."""
    other, table = tree.neighbours[node, slot], len(tree.facing) + 1 + TABLE
    face(tree, partials, node, other)
    face(tree, partials, other, node)
    tabulate(partials, node, other, table)
    best_length = length = tree.lengths[node, slot]
    best = -np.inf
    for _ in range(_MOST_STEPS):
        value, slope, curvature = along_edge(partials, table, length)
        if value > best:
            best, best_length = value, length
            length = _next_length(length, slope, curvature, tree.unit, tree.longest)
            hope = slope * (length - best_length)
        else:
            length, hope = (length + best_length) / 2, hope / 4
        if not hope > 0.4 * tree.tolerance or tree.root in (node, other):
            break
    if value != best:
        along_edge(partials, table, best_length)  # for the patterns' own log-likelihoods
    if best_length != tree.lengths[node, slot]:
        connect(tree, node, slot, other, slot_of(tree, other, node), best_length)
    return best


@preallocated
def write_tree(tree: Links, parent: np.ndarray, lengths: np.ndarray) -> None:
    """Take up a tree that hangs from the tip whose parent is -1. Conditionals that still hold are kept."""
    n_children = tree.pending[:, 0]
    # Staleness spreads along the old edges, so nothing is written in the first pass.
    for is_writing in (False, True):
        for node in range(len(parent)):
            n_children[node] = 0
        for node in range(len(parent)):
            above = parent[node]
            if above < 0:
                continue
            length = allowed_length(tree, node, above, lengths[node])
            n_children[above] += parent[above] >= 0
            for end, slot, other in ((node, 0 * node, above), (above, n_children[above], node)):
                if is_writing:
                    tree.neighbours[end, slot], tree.lengths[end, slot] = other, length
                elif tree.neighbours[end, slot] != other or tree.lengths[end, slot] != length:
                    make_stale(tree, end)


@preallocated
def read_tree(
    tree: Links, top: int, parent: np.ndarray, lengths: np.ndarray, order: np.ndarray, hashes: np.ndarray
) -> None:
    """Fill in what `write_tree` takes, the nodes in pre-order, and the XOR of the tips' hashes below each."""
    stack, depth = tree.pending[:, 0], 1
    stack[0], parent[top], lengths[top] = top, -1, 0
    for index in range(len(order)):
        depth -= 1
        node = order[index] = stack[depth]
        for slot in range(1 if is_tip(tree, node) else 3):
            other = tree.neighbours[node, slot]
            if other != parent[node]:
                parent[other], lengths[other], stack[depth] = node, tree.lengths[node, slot], other
                depth += 1
    for index in range(len(order) - 1, 1, -1):
        hashes[parent[order[index]]] ^= hashes[order[index]]
