"""Hill climbing among trees by subtree pruning and regrafting (SPR) and nearest-neighbour interchange (NNI).

A pruned subtree is scored on the edges around it with all lengths held, outwards for as long as the places
are not hopeless. Only on the best are the lengths fitted.
"""

from typing import NamedTuple

import numpy as np

from bayeslie.kernels.conditionals import Conditionals, attach, combine
from bayeslie.kernels.jit import inlined, internal, preallocated
from bayeslie.kernels.links import (
    OUTSIDE,
    PENDANT,
    Links,
    begin,
    breaks_constraint,
    connect,
    face,
    fit_edge,
    is_tip,
    make_stale,
    slot_of,
    undo,
)
from bayeslie.kernels.singles import flush_subnormals

CLIMB, ADDITION, NEIGHBOURS = range(3)
_MOST_VISITS = 30  # to each node in one climb, on average


class Moves(NamedTuple):
    """By default, only the lengths are fitted."""

    kind: int = CLIMB
    interchanges: float = 0.0  # if they are tried, the loss that the edges around a short one might make up
    reach: int = 0  # the most edges that a subtree crosses
    cutoff: float = 0.0  # it goes no farther than places that are this much worse than the best
    margin: float = 0.0  # the loss that fitting more lengths might make up
    temperature: float = 0.0  # above zero, losses of about this size are taken too
    revisits: bool = True  # whether the nodes around a change are visited again


class Work(NamedTuple):
    queue: np.ndarray  # (node + 1,): a ring of the nodes to visit; the last cell counts all that have joined
    queued: np.ndarray  # (node,)
    stack: np.ndarray  # (place, 4): an edge's near node, its slot, the slot behind, and its depth
    random: np.ndarray  # (1,): the state of a random number generator
    differences: np.ndarray  # for NEIGHBOURS: (node to visit, 2, pattern)


@inlined
def _exponential(work: Work) -> float:
    """By a linear congruential generator, as Numba's own cannot be used without allocating."""
    work.random[0] = work.random[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return -np.log((float(work.random[0] >> np.uint64(11)) + 0.5) / 2.0**53)


@internal
def _enqueue(tree: Links, work: Work, node: int) -> None:
    if not is_tip(tree, node) and not work.queued[node]:
        work.queue[work.queue[-1] % len(work.queued)], work.queued[node] = node, True
        work.queue[-1] += 1


@internal
def _enqueue_around(tree: Links, work: Work, node: int) -> None:
    _enqueue(tree, work, node)
    for slot in range(1 if is_tip(tree, node) else 3):
        _enqueue(tree, work, tree.neighbours[node, slot])


@internal
def _best_place(
    tree: Links, partials: Conditionals, work: Work, moves: Moves, joint: int, slot: int, value: float
) -> tuple[float, int, int, float]:
    """For the subtree in a joint's slot: the gain, an edge as a node and a slot, and how far along it."""
    neighbours, lengths, stack, ones = tree.neighbours, tree.lengths, work.stack, len(tree.facing)
    subtree, pendant, outside = neighbours[joint, slot], ones + 1 + PENDANT, ones + 1 + OUTSIDE
    one, other = neighbours[joint, (slot + 1) % 3], neighbours[joint, (slot + 2) % 3]
    best, size, is_parsimony = (-np.inf, -np.inf, -1, -1, 0.0), 0, not len(partials.fastest)
    for end in (subtree, one, other):
        face(tree, partials, end, joint)
        for turn in range(2 * (end != subtree and not is_tip(tree, end))):
            behind = slot_of(tree, end, joint)
            stack[size, 0], stack[size, 1], stack[size, 2] = end, (behind + 1 + turn) % 3, behind
            stack[size, 3], size = 0, size + 1
    if size:
        combine(partials, subtree, lengths[joint, slot], ones, 0.0, pendant)
    if size and is_parsimony:
        value = attach(partials, one, 0.0, other, 0.0, pendant)
    closed = (lengths[joint, (slot + 1) % 3] + lengths[joint, (slot + 2) % 3]) * (
        tree.root not in (one, other)
    )
    while size:
        size -= 1
        node, ahead, behind, depth = stack[size, 0], stack[size, 1], stack[size, 2], stack[size, 3]
        aside, far, length = 3 - ahead - behind, neighbours[node, ahead], lengths[node, ahead]
        source, distance = (
            (outside + depth - 1, lengths[node, behind]) if depth else (one + other - node, closed)
        )
        if breaks_constraint(tree, partials, subtree, source, far, neighbours[node, aside]):
            continue
        combine(partials, source, distance, neighbours[node, aside], lengths[node, aside], outside + depth)
        offset = 3 * tree.unit if far == tree.root else min(length / 2, 1.5 * tree.unit)
        gain = attach(partials, outside + depth, offset, far, max(length - offset, 0.0), pendant) - value
        if length > 8 * tree.unit and gain > -2 * moves.cutoff and not is_parsimony:
            middle = attach(partials, outside + depth, length / 2, far, length / 2, pendant) - value
            gain, offset = (middle, length / 2) if middle > gain else (gain, offset)
        # Noise breaks ties, so that a plateau is crossed in time.
        score = gain - (moves.temperature + 0.01) * np.log(_exponential(work))
        if score > best[0]:
            best = score, gain, node, ahead, offset
        if gain > max(best[1], 0.0) - moves.cutoff and depth + 1 < moves.reach and not is_tip(tree, far):
            behind = slot_of(tree, far, node)
            for turn in range(2):
                stack[size, 0], stack[size, 1], stack[size, 2] = far, (behind + 1 + turn) % 3, behind
                stack[size, 3], size = depth + 1, size + 1
    return best[1:]


@internal
def _regraft(
    tree: Links, partials: Conditionals, work: Work, moves: Moves, joint: int, slot: int, value: float
) -> float:
    """Move the subtree in a joint's slot if that is accepted, and return the log-likelihood."""
    gain, node, ahead, offset = _best_place(tree, partials, work, moves, joint, slot, value)
    loss = moves.temperature * _exponential(work)
    if not gain > -moves.margin - loss:
        return value
    first, second, lengths = (slot + 1) % 3, (slot + 2) % 3, tree.lengths
    one, other, far = (
        tree.neighbours[joint, first],
        tree.neighbours[joint, second],
        tree.neighbours[node, ahead],
    )
    origin, back, rest = slot_of(tree, one, joint), slot_of(tree, far, node), lengths[node, ahead] - offset
    begin(tree)
    connect(
        tree, one, origin, other, slot_of(tree, other, joint), lengths[joint, first] + lengths[joint, second]
    )
    connect(tree, joint, first, node, ahead, offset)
    connect(tree, joint, second, far, back, rest)
    if len(partials.fastest):
        for own in (first, slot, second):
            new = fit_edge(tree, partials, joint, own)
        if new > value - loss - moves.margin / 3:
            new = fit_edge(tree, partials, one, origin)
        gain = new - value
        if gain < -loss:
            undo(tree)
            return value
    if gain > 5 * tree.tolerance and moves.revisits:
        for end in (joint, one, other):
            _enqueue_around(tree, work, end)
    return value + gain


@internal
def _interchange(
    tree: Links, partials: Conditionals, node: int, slot: int, which: int, least: float
) -> float:
    """Make one of an edge's two interchanges, and return the log-likelihood, or -inf if it is forbidden.

    The four edges around it are fitted too, unless the log-likelihood is under `least` without that.
    """
    other, neighbours = tree.neighbours[node, slot], tree.neighbours
    back = slot_of(tree, other, node)
    own, theirs = (slot + 1 + which) % 3, 3 - back if back else 1
    ours, their = neighbours[node, own], neighbours[other, theirs]
    begin(tree)
    if len(tree.held):
        face(tree, partials, node, other)
        face(tree, partials, other, node)
        if breaks_constraint(
            tree,
            partials,
            ours,
            neighbours[node, 3 - slot - own],
            their,
            neighbours[other, 3 - back - theirs],
        ):
            return -np.inf
    lengths, slots = (
        (tree.lengths[node, own], tree.lengths[other, theirs]),
        (slot_of(tree, ours, node), slot_of(tree, their, other)),
    )
    connect(tree, node, own, their, slots[1], lengths[1])
    connect(tree, other, theirs, ours, slots[0], lengths[0])
    was_short = tree.lengths[node, slot] < 5 * tree.unit
    value = fit_edge(tree, partials, node, slot)
    # A short edge that collapses leaves a polytomy, which the old tree could have had too.
    is_idle = was_short and tree.lengths[node, slot] < 0.01 * tree.unit and least > -np.inf
    if value > least and not is_idle:
        for end, central in ((node, slot), (other, back)):
            for turn in range(1, 3):
                fit_edge(tree, partials, end, (central + turn) % 3)
        value = fit_edge(tree, partials, node, slot)
    return value


@internal
def _visit(tree: Links, partials: Conditionals, work: Work, moves: Moves, node: int, value: float) -> float:
    for slot in range(3 * (len(partials.fastest) > 0)):
        old, value = value, fit_edge(tree, partials, node, slot)
        if value > old + 20 * tree.tolerance and moves.revisits:
            _enqueue(tree, work, tree.neighbours[node, slot])
    for slot in range(3):
        if moves.reach:
            value = _regraft(tree, partials, work, moves, node, slot, value)
        # An edge waits for the later of its two nodes. The longer it is, the more its neighbours can make up.
        other, margin = (
            tree.neighbours[node, slot],
            moves.interchanges * (1 + 0.3 * tree.lengths[node, slot] / tree.unit),
        )
        for which in range(
            2 * (moves.interchanges > 0 and not is_tip(tree, other) and not work.queued[other])
        ):
            new = _interchange(tree, partials, node, slot, which, value - margin)
            if new < value + tree.tolerance:
                undo(tree)
                continue
            if new > value + 5 * tree.tolerance:
                _enqueue_around(tree, work, node)
                _enqueue_around(tree, work, other)
            value = new
            break
    return value


@internal
def _compare_neighbours(tree: Links, partials: Conditionals, node: int, differences: np.ndarray) -> float:
    """For the edge in a node's first slot, fill in what each pattern gains by either interchange."""
    logs, slot = partials.patterns[1], node * 0
    value = fit_edge(tree, partials, node, slot)
    for pattern in range(len(logs)):
        differences[0, pattern] = differences[1, pattern] = -logs[pattern]
    for which in range(2):
        is_allowed = _interchange(tree, partials, node, slot, which, -np.inf) > -np.inf
        for pattern in range(len(logs)):
            differences[which, pattern] += logs[pattern] if is_allowed else np.nan
        undo(tree)
    return value


@preallocated
def rearrange(tree: Links, partials: Conditionals, work: Work, moves: Moves, nodes: np.ndarray) -> float:
    """Visit these nodes in turn, and return the log-likelihood. Python has one entry, to compile less.

    For an ADDITION they are tips whose data have just been set, and each goes to its best place.
    """
    was_flushing, value, position = flush_subnormals(True), 0.0, 0
    work.queue[-1] = 0
    for index in range(len(nodes)):
        node = nodes[index]
        if moves.kind == ADDITION:
            joint = tree.neighbours[node, 0]
            slot = slot_of(tree, joint, node)
            if tree.facing[joint] != slot:
                make_stale(tree, joint)
            _regraft(tree, partials, work, moves, joint, slot, value)
        elif moves.kind == NEIGHBOURS:
            value = _compare_neighbours(tree, partials, node, work.differences[index])
        else:
            _enqueue(tree, work, node)
    value = np.inf if work.queue[-1] and len(partials.fastest) else value
    while position < work.queue[-1]:
        node = work.queue[position % len(work.queued)]
        work.queued[node], position = False, position + 1
        if position < _MOST_VISITS * len(nodes):
            value = _visit(tree, partials, work, moves, node, value)
    flush_subnormals(was_flushing)
    return value
