"""Partial likelihoods in both directions on a tree that changes, each recomputed only when it is stale.

`kernels.pruning` shares work among patterns that repeat below a node, which any change of the tree undoes.
Here every pattern is kept, a group to a vector. The tree is binary and its root is the last node. An unrooted
tree hangs from one tip or clade, whose edge has length zero.

With N nodes, partial n is the post-order one at the top of node n's edge, and partial N + n is the pre-order
one at node n. While a subtree is pruned, the partials that this changes live in rows 2N further on.
"""

from typing import NamedTuple

import numpy as np

from bayeslie.kernels.batches import SINGLE, WIDEST, get_matrix, matrices_in, vectors
from bayeslie.kernels.jit import inlined, internal, threaded
from bayeslie.kernels.memory import Pointer, load, on_stack, pointer
from bayeslie.kernels.simd import Vector, choose, full_like, logarithm, total
from bayeslie.kernels.tilting import tilt_into
from bayeslie.kernels.transitions import Times, transition_matrices

PARENT, LEFT, RIGHT, ON_PATH = range(4)
ONES, PENDANT, TIPS = range(3)  # rows, after the 4N of the partials
# A group of patterns fills one register, so that its four bases and their products all stay in registers.
_WIDTH = WIDEST[: len(WIDEST) // 2] or SINGLE
GROUP = 4 * len(_WIDTH)


class Partials(NamedTuple):
    """A process is one component of one part of the alignment, and a segment is one of its classes."""

    links: np.ndarray  # (4, node); ON_PATH is 2 where a subtree is pruned, and 1 above that
    lengths: np.ndarray  # (node,)
    stretches: np.ndarray  # (node, set of lengths): the factors by which each set's differ from those
    generators: np.ndarray  # (node, process, 4, 4), or (1, process, 4, 4) if all edges are alike
    multipliers: np.ndarray  # (node, tilted process, 16)
    matrices: np.ndarray  # (node + 3, segment, 1, 4, 4); the last three are for trials
    rows: np.ndarray  # (row, 4 * GROUP * the groups of all segments)
    ready: np.ndarray  # (4N,)
    segments: np.ndarray  # (segment, 3): its process, its first group, and its number of groups
    # (process, 3): its set of lengths, its place among the tilted or -1, and the frequencies that it keeps
    processes: np.ndarray
    rates: np.ndarray  # (segment,)
    compositions: np.ndarray  # (process, 4): what `tilt` is to keep
    patterns: np.ndarray  # (3, pattern): weights, the invariable sites' term, and room for the likelihoods
    unseen: (
        np.ndarray
    )  # (part with +ASC, 2): the first of its four constant patterns, and its number of sites
    scratch: np.ndarray  # (segment + 4, 4, 4)
    pending: np.ndarray  # (2N,)
    visits: np.ndarray  # (2, N): room for a search outwards from an edge


@internal
def set_matrices(partials: Partials, slot: int, node: int, length: float) -> None:
    """Put in a slot the matrices that a node's edge would have at this length."""
    segments, own, batches = partials.segments, partials.matrices[slot], matrices_in(partials.scratch, WIDEST)
    edges, lengths, first = on_stack(0, 1), on_stack(0.0, 1), slot * 0
    edges[0], n_edges = 0, first + 1
    generators = pointer(partials.generators[min(node, len(partials.generators) - 1)])
    for stop in range(1, len(segments) + 1):
        if stop == len(segments) or segments[stop, 0] != segments[first, 0]:
            process = segments[first, 0]
            lengths[0] = length * partials.stretches[node, partials.processes[process, 0]]
            times = Times(edges, n_edges, lengths, pointer(partials.rates) + first, stop - first)
            transition_matrices(generators + 16 * process, times, batches, n_edges, WIDEST)
            for at in range(stop - first):
                get_matrix(
                    pointer(own) + 16 * (first + at), batches + at // len(WIDEST), at % len(WIDEST), WIDEST
                )
            tilted, n_kept = partials.processes[process, 1], partials.processes[process, 2]
            if tilted >= 0:
                kept, single = partials.compositions[process][:n_kept], own[first:stop]
                tilt_into(single, partials.multipliers[node, tilted], kept, single, partials.scratch)
            first = stop


@inlined
def _across(matrix: Pointer, stride: int, bases: tuple[Vector, Vector, Vector, Vector]) -> Vector:
    a, c, g, t = bases
    return matrix[0] * a + matrix[stride] * c + matrix[2 * stride] * g + matrix[3 * stride] * t


@inlined
def _product(one: Pointer, other: Pointer) -> tuple[Vector, Vector, Vector, Vector]:
    return one[0] * other[0], one[1] * other[1], one[2] * other[2], one[3] * other[3]


@inlined
def _groups(partials: Partials, row: int) -> Pointer:
    return vectors(pointer(partials.rows) + row * partials.rows.shape[1], _WIDTH)


@internal
def propagate(partials: Partials, slot: int, downwards: bool, first: int, second: int, target: int) -> None:
    """Multiply two rows, and take the product across the matrices in a slot."""
    one, other, out = _groups(partials, first), _groups(partials, second), _groups(partials, target)
    (across, down), matrix, at = (4, 1) if downwards else (1, 4), on_stack(0.0, 16), 0
    for segment in range(len(partials.segments)):
        # No store can change a copy, so it is read once.
        for cell in range(16):
            matrix[cell] = pointer(partials.matrices[slot])[
                16 * segment + cell // 4 * down + cell % 4 * across
            ]
        for _ in range(partials.segments[segment, 2]):
            product = _product(one + at, other + at)
            for base in range(4):
                out[at + base] = _across(matrix + 4 * base, 1, product)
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
    first, second = source_rows(partials, partials.links.shape[1] + node)
    above, beside, joining = _groups(partials, first), _groups(partials, second), _groups(partials, third)
    first, second = source_rows(partials, node)
    left, right, at = _groups(partials, first), _groups(partials, second), 0
    weights, n_groups = vectors(partials.patterns, _WIDTH), partials.patterns.shape[1] // GROUP
    likelihoods = weights + 2 * n_groups
    for group in range(n_groups):
        likelihoods[group] = weights[n_groups + group]
    for segment in range(len(partials.segments)):
        from_above = pointer(partials.matrices[upper]) + 16 * segment
        from_below, start = pointer(partials.matrices[lower]) + 16 * segment, partials.segments[segment, 1]
        for group in range(start, start + partials.segments[segment, 2]):
            outside, inside, joint = (
                _product(above + at, beside + at),
                _product(left + at, right + at),
                likelihoods[group],
            )
            for base in range(4):
                arrived = _across(from_above + base, 4, outside) * joining[at + base]
                joint += arrived * _across(from_below + 4 * base, 1, inside)
            likelihoods[group], at = joint, at + 4
    logs = full_like(weights[0], 0.0)
    for group in range(n_groups):
        logs += weights[group] * logarithm(choose(likelihoods[group], 1e-300, likelihoods[group], 1e-300))
    value = total(logs)
    for part in range(len(partials.unseen)):
        constant = total(load(pointer(likelihoods) + int(partials.unseen[part, 0]), 0))
        value -= partials.unseen[part, 1] * np.log(max(1 - constant, 1e-9))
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
