"""Partial likelihoods in both directions on a tree that changes, each recomputed only when it is stale.

`kernels.pruning` shares work among patterns that repeat below a node, which any change of the tree undoes.
Here every pattern is kept, four to a vector. The tree is binary and its root is the last node. An unrooted
tree hangs from one tip or clade, whose edge has length zero.

With N nodes, partial n is the post-order one at the top of node n's edge, and partial N + n is the pre-order
one at node n. While a subtree is pruned, the partials that this changes live in rows 2N further on.
"""

from typing import NamedTuple

import numpy as np

from bayeslie.kernels.jit import internal, threaded
from bayeslie.kernels.pruning import logarithm
from bayeslie.kernels.simd import Vector, accumulate, broadcast, choose, item, load, store, total
from bayeslie.kernels.tilting import tilt_into
from bayeslie.kernels.transitions import transition_matrices

PARENT, LEFT, RIGHT, ON_PATH = range(4)
ONES, PENDANT, TIPS = range(3)  # rows, after the 4N of the partials


class Partials(NamedTuple):
    """A segment is one class of one part of the alignment, and a group is four patterns."""

    links: np.ndarray  # (4, node); ON_PATH is 2 where a subtree is pruned, and 1 above that
    lengths: np.ndarray  # (node,)
    multipliers: np.ndarray  # (node, 16), or (node, 0) if matrices are not tilted
    matrices: np.ndarray  # (node + 3, segment, 1, 4, 4); the last three are for trials
    rows: np.ndarray  # (row, 16 * the groups of all segments)
    ready: np.ndarray  # (4N,)
    segments: np.ndarray  # (segment, 3): its part, its first group, and its number of groups
    generators: np.ndarray  # (part, 4, 4)
    rates: np.ndarray  # (segment,)
    composition: np.ndarray  # what `tilt` is to keep
    patterns: np.ndarray  # (3, 4 * group): weights, the invariable sites' term, and room for the likelihoods
    unseen: np.ndarray  # (part with +ASC, 2): the group of its constant patterns, and its number of sites
    scratch: np.ndarray  # for `transition_matrices`
    pending: np.ndarray  # (2N,)
    visits: np.ndarray  # (2, N): room for a search outwards from an edge


@internal
def set_matrices(partials: Partials, slot: int, node: int, length: float) -> None:
    """Put in a slot the matrices that a node's edge would have at this length."""
    segments, first = partials.segments, slot * 0
    # The only edge is numbered as the first part is, and its length goes where the root has none.
    own, edges, lengths = partials.matrices[slot], segments[0][:1], partials.lengths[-1:]
    lengths[0] = length
    for stop in range(1, len(segments) + 1):
        if stop == len(segments) or segments[stop, 0] != segments[first, 0]:
            generator = partials.generators[segments[first, 0]]
            transition_matrices(
                generator, edges, lengths, partials.rates[first:stop], own[first:stop], partials.scratch
            )
            first = stop
    if partials.multipliers.shape[1]:
        tilt_into(own, partials.multipliers[node], partials.composition, own, partials.scratch[0])


@internal
def _across(
    matrix: np.ndarray, first: int, stride: int, a: Vector, c: Vector, g: Vector, t: Vector
) -> Vector:
    near = broadcast(item(matrix, first)) * a + broadcast(item(matrix, first + stride)) * c
    return (
        near
        + broadcast(item(matrix, first + 2 * stride)) * g
        + broadcast(item(matrix, first + 3 * stride)) * t
    )


@internal
def _product(one: np.ndarray, other: np.ndarray, at: int) -> tuple[Vector, Vector, Vector, Vector]:
    a, c = load(one, at) * load(other, at), load(one, at + 1) * load(other, at + 1)
    return a, c, load(one, at + 2) * load(other, at + 2), load(one, at + 3) * load(other, at + 3)


@internal
def propagate(partials: Partials, slot: int, downwards: bool, first: int, second: int, target: int) -> None:
    """Multiply two rows, and take the product across the matrices in a slot."""
    matrices, one, other, out, at = (
        partials.matrices[slot],
        partials.rows[first],
        partials.rows[second],
        partials.rows[target],
        0,
    )
    across, down = (4, 1) if downwards else (1, 4)
    for segment in range(len(partials.segments)):
        for _ in range(partials.segments[segment, 2]):
            a, c, g, t = _product(one, other, at)
            for base in range(4):
                store(out, at + base, _across(matrices, 16 * segment + base * down, across, a, c, g, t))
            at += 4


@internal
def sibling(links: np.ndarray, node: int) -> int:
    return links[LEFT, links[PARENT, node]] + links[RIGHT, links[PARENT, node]] - node


@internal
def _row(links: np.ndarray, partial: int) -> int:
    size = links.shape[1]
    if partial >= 2 * size:
        return partial
    is_pruned = links[ON_PATH, size - 1] != 0
    changed = (
        links[ON_PATH, partial] != 0 if partial < size else is_pruned and links[ON_PATH, partial - size] != 1
    )
    return partial + 2 * size * changed


@internal
def _sources(links: np.ndarray, partial: int) -> tuple[int, int]:
    size = links.shape[1]
    if partial >= size:
        return size + links[PARENT, partial - size], sibling(links, partial - size)
    if links[LEFT, partial] < 0:
        return 4 * size + TIPS + partial, 4 * size + ONES
    return links[LEFT, partial], links[RIGHT, partial]


@internal
def source_rows(partials: Partials, partial: int) -> tuple[int, int]:
    """The rows of the two partials whose product makes this one, brought up to date."""
    links, ready, pending, size = partials.links, partials.ready, partials.pending, partials.links.shape[1]
    pending[0], depth = partial, 0
    while True:
        wanted = pending[depth]
        one, other = _sources(links, wanted)
        first, second = _row(links, one), _row(links, other)
        if first < len(ready) and not ready[first]:
            depth += 1
            pending[depth] = one
        elif second < len(ready) and not ready[second]:
            depth += 1
            pending[depth] = other
        elif depth == 0:
            return first, second
        else:
            propagate(partials, wanted % size, wanted >= size, first, second, _row(links, wanted))
            ready[_row(links, wanted)] = True
            depth -= 1


@internal
def attached_log_likelihood(partials: Partials, node: int, upper: int, lower: int, third: int) -> float:
    """The log-likelihood where a row joins a node's edge, between the matrices in two slots.

    The tips are scaled against underflow, so it is right up to a constant.
    """
    (first, second), rows = source_rows(partials, partials.links.shape[1] + node), partials.rows
    above, beside, joining = rows[first], rows[second], rows[third]
    first, second = source_rows(partials, node)
    left, right, from_above, from_below = (
        rows[first],
        rows[second],
        partials.matrices[upper],
        partials.matrices[lower],
    )
    weights, likelihoods, at = partials.patterns[0], partials.patterns[2], 0
    for group in range(len(weights) // 4):
        store(likelihoods, group, load(partials.patterns[1], group))
    for segment in range(len(partials.segments)):
        start = partials.segments[segment, 1]
        for group in range(start, start + partials.segments[segment, 2]):
            a, c, g, t = _product(above, beside, at)
            w, x, y, z = _product(left, right, at)
            joint = broadcast(0.0)
            for base in range(4):
                arrived = _across(from_above, 16 * segment + base, 4, a, c, g, t) * load(joining, at + base)
                joint = joint + arrived * _across(from_below, 16 * segment + 4 * base, 1, w, x, y, z)
            accumulate(likelihoods, group, joint)
            at += 4
    logs, floor = broadcast(0.0), broadcast(1e-300)
    for group in range(len(weights) // 4):
        four = load(likelihoods, group)
        logs = logs + load(weights, group) * logarithm(choose(four, floor, four, floor))
    value = total(logs)
    for part in range(len(partials.unseen)):
        value -= partials.unseen[part, 1] * np.log(
            max(1 - total(load(likelihoods, int(partials.unseen[part, 0]))), 1e-9)
        )
    return value


@threaded
def initialise(partials: Partials) -> float:
    """Take up a new tree or new parameters, and return the log-likelihood."""
    size = partials.links.shape[1]
    for node in range(size - 1):
        set_matrices(partials, node, node, partials.lengths[node])
    for row in range(len(partials.ready)):
        partials.ready[row] = row == 2 * size - 1
    child = partials.links[LEFT, size - 1]
    set_matrices(partials, size, child, 0.0)
    return attached_log_likelihood(partials, child, size, child, 4 * size + ONES)
