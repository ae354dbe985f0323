"""Subtree pruning and regrafting (SPR), guided by the likelihood of each place.

The edge that the subtree leaves closes up, and the one that it joins is split, so the rest of the tree is
the same before and after. Its partial likelihoods then score any place with one pass over the patterns. The
search spreads outwards from where the subtree was, for as long as the places are not hopeless. A move to an
adjacent edge is a nearest-neighbour interchange. Whatever else an edge has, such as a matrix of its own,
stays with its node, and the node that joins the subtree to the rest goes with it.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeslie.kernels.jit import internal, threaded
from bayeslie.kernels.partials import (
    LEFT,
    ON_PATH,
    PARENT,
    PENDANT,
    RIGHT,
    Partials,
    attached_log_likelihood,
    initialise,
    propagate,
    set_matrices,
    sibling,
    source_rows,
)

_MOST_KNOTS = 9
_CUTOFF = 12.0  # the fall in log-likelihood past which the search does not spread
_REACH = 10  # the most edges that it spreads across
_SCORE_POWER = 0.7  # scores come before any length is fitted, so they are trusted less than fully
_MOVE_BIAS = 1.0  # the log of how much a move is favoured over staying


class Rules(NamedTuple):
    unit: float  # about the length of one substitution in the alignment
    anchor: int  # the node from which an unrooted tree hangs, or -1
    crosses_root: bool
    # The log prior of the lengths t is power sum(log t), plus total_power log T - rate T for each total T.
    power: float
    totals: np.ndarray  # (set of lengths, 2): total_power and rate
    pinned: np.ndarray  # (node,): whether its edge must keep its clade
    hashes: np.ndarray  # (node,): of the taxa below it that a constraint names; they follow the moves
    held: np.ndarray  # the sorted hashes of both sides of the constraint's splits


@internal
def _replace(links: np.ndarray, old: int, new: int) -> None:
    above = links[PARENT, new] = links[PARENT, old]
    links[LEFT if links[LEFT, above] == old else RIGHT, above] = new


@internal
def _set_length(partials: Partials, node: int, length: float) -> None:
    partials.lengths[node] = length
    set_matrices(partials, node, node, length)


@internal
def _set_pendant(partials: Partials, subtree: int, length: float) -> None:
    size = partials.links.shape[1]
    first, second = source_rows(partials, subtree)
    set_matrices(partials, size + 2, subtree, length)
    propagate(partials, size + 2, length < 0, first, second, 4 * size + PENDANT)


@internal
def _score(partials: Partials, subtree: int, target: int, offset: float) -> float:
    """The log-likelihood with the pendant edge, as last set, this far below the top of the target's edge."""
    size = partials.links.shape[1]
    set_matrices(partials, size, partials.links[PARENT, subtree], offset)
    set_matrices(partials, size + 1, target, max(partials.lengths[target] - offset, 0.0))
    return attached_log_likelihood(partials, target, size, size + 1, 4 * size + PENDANT)


@internal
def _toggle(links: np.ndarray, hashes: np.ndarray, node: int, key: int) -> None:
    """Add taxa to all that lies above a node, or take them away."""
    while key and links[PARENT, node] >= 0:
        node = links[PARENT, node]
        hashes[node] ^= key


@internal
def _may_pass(links: np.ndarray, rules: Rules, subtree: int, edge: int, other: int) -> bool:
    """Whether the pruned subtree may go from one edge to the next, across the node that they share."""
    root, hashes = links.shape[1] - 1, rules.hashes
    node = edge if links[PARENT, other] == edge else links[PARENT, edge]
    if other == rules.anchor or (node == root and not rules.crosses_root):
        return False
    if node in (edge, other) and rules.pinned[node]:
        return False
    behind = hashes[edge] ^ (hashes[root] if node == edge else 0)
    ahead = hashes[other] ^ (hashes[root] if node == other else 0)
    # Unless all four have constrained taxa, another edge has the split that is lost.
    if not (hashes[subtree] and behind and ahead and hashes[root] ^ behind ^ ahead):
        return True
    lost = behind ^ hashes[subtree]
    return rules.held[min(np.searchsorted(rules.held, lost), len(rules.held) - 1)] != lost


@internal
def _scan(
    partials: Partials, rules: Rules, subtree: int, start: int, value: float, gains: np.ndarray
) -> None:
    """Fill in what each edge within reach of `start` would gain over `value`; elsewhere, minus infinity."""
    links, root = partials.links, partials.links.shape[1] - 1
    queue, distance, n_queued, position = partials.visits[0], partials.visits[1], 1, 0
    for node in range(root):
        gains[node], distance[node] = -np.inf, 0
    queue[0], distance[start] = start, 1
    while position < n_queued:
        edge = queue[position]
        position += 1
        if edge != start and (gains[edge] < -_CUTOFF or distance[edge] > _REACH):
            continue
        above = links[PARENT, edge]
        for other in (links[LEFT, edge], links[RIGHT, edge], sibling(links, edge), above):
            if other < 0 or other == root or distance[other]:
                continue
            if not _may_pass(links, rules, subtree, edge, other):
                continue
            length = partials.lengths[other]
            near = min(length / 2, 1.5 * rules.unit)
            gain = _score(partials, subtree, other, length - near if other == above else near) - value
            if length > 8 * rules.unit and gain > -2 * _CUTOFF:
                gain = max(gain, _score(partials, subtree, other, length / 2) - value)
            gains[other], distance[other], queue[n_queued] = (
                gain if gain < np.inf else -np.inf,
                distance[edge] + 1,
                other,
            )
            n_queued += 1


@internal
def _to_probabilities(gains: np.ndarray, stay: int) -> None:
    """Turn gains into the probabilities of proposing each edge."""
    whole = 0.0
    for node in range(len(gains)):
        log_odds = _SCORE_POWER * gains[node] + _MOVE_BIAS
        gains[node] = 1.0 if node == stay else math.exp(min(log_odds, 30))
        whole += gains[node]
    for node in range(len(gains)):
        gains[node] /= whole


@internal
def _profile(
    partials: Partials,
    rules: Rules,
    subtree: int,
    target: int,
    offset: float,
    pendant: float,
    line: np.ndarray,
) -> int:
    """Fill in knots and log-likelihoods: along the target if `offset` is negative, else around `pendant`.

    Knots are even in the square root of a length, where its error is even, and closer near the maximum.
    """
    along, span = offset < 0, partials.lengths[target]
    width = 2.5 * math.sqrt(rules.unit)
    low, high = (
        (0.0, np.pi / 2) if along else (max(math.sqrt(pendant) - width, 0.0), math.sqrt(pendant) + width)
    )
    if along:
        _set_pendant(partials, subtree, pendant)
    count, place, root = 0, 0, low
    while True:
        length = span * math.sin(root) ** 2 if along else root * root
        if not along:
            _set_pendant(partials, subtree, length)
        for knot in range(count, place, -1):
            for row in range(3):
                line[row, knot] = line[row, knot - 1]
        line[0, place], line[2, place] = length, root
        line[1, place] = _score(partials, subtree, target, length if along else offset)
        count += 1
        if count < 3:
            place, root = count, low + (high - low) * count / 2
            continue
        best = _best(line, count)
        before = line[1, best] - line[1, best - 1] if best else 0.0
        after = line[1, best] - line[1, best + 1] if best < count - 1 else 0.0
        if count == _MOST_KNOTS or not max(before, after) > 2:
            return count
        place = best + (after > before)
        root = (line[2, place - 1] + line[2, place]) / 2


@internal
def _best(line: np.ndarray, count: int) -> int:
    best = 0
    for knot in range(count):
        best = knot if line[1, knot] > line[1, best] else best
    return best


@internal
def _draw(line: np.ndarray, count: int, given: float) -> tuple[float, float]:
    """A length from the profile, or else the `given` one, with its log density.

    Between knots, the square root of the density is taken to be straight.
    """
    highest, whole = line[1, _best(line, count)], 0.0
    for knot in range(count):
        line[2, knot] = math.exp(max(line[1, knot] - highest, -8.0) / 2)
    for knot in range(count - 1):
        one, other = line[2, knot], line[2, knot + 1]
        whole += (line[0, knot + 1] - line[0, knot]) * (one * one + one * other + other * other) / 3
        line[1, knot] = whole
    mass = np.random.random() * whole
    for knot in range(count - 1):
        one, other, width = line[2, knot], line[2, knot + 1], line[0, knot + 1] - line[0, knot]
        if given < 0 and mass <= line[1, knot]:
            fraction = np.random.random()
            height = (one**3 + fraction * (other**3 - one**3)) ** (1 / 3)
            fraction = (height - one) / (other - one) if abs(other - one) > 1e-6 * one else fraction
            return line[0, knot] + width * fraction, np.log(height * height / whole)
        if line[0, knot] <= given <= line[0, knot + 1]:
            return given, np.log((one + (other - one) * (given - line[0, knot]) / width) ** 2 / whole)
    return given, -np.inf


@internal
def _draw_lengths(
    partials: Partials,
    rules: Rules,
    subtree: int,
    target: int,
    pendant: float,
    given: tuple[float, float],
    line: np.ndarray,
) -> tuple[float, float, float]:
    """An offset on the target and a pendant length, drawn unless they are `given`; and their log density."""
    offset, density = -1.0, 0.0
    for stage in range(2):
        count = _profile(partials, rules, subtree, target, offset if stage == 1 else -1.0, pendant, line)
        length, term = _draw(line, count, given[stage])
        offset, pendant = (offset, length) if stage == 1 else (length, pendant)
        density += term
    return offset, pendant, density


@internal
def _log_prior(
    partials: Partials, rules: Rules, subtree: int, target: int, offset: float, pendant: float
) -> float:
    """Of the lengths with the pruned subtree in this place, up to a term that is the same in all."""
    lengths, stretches, joint = partials.lengths, partials.stretches, partials.links[PARENT, subtree]
    value = rules.power * np.log(pendant * offset * (lengths[target] - offset) / lengths[target])
    for own in range(len(rules.totals)):
        whole = pendant * stretches[subtree, own] + offset * (stretches[joint, own] - stretches[target, own])
        for node in range(len(lengths) - 1):
            whole += lengths[node] * stretches[node, own] if node != subtree and node != joint else 0.0
        value += rules.totals[own, 0] * np.log(whole) - rules.totals[own, 1] * whole
    return value


@internal
def _mark(links: np.ndarray, node: int, mark: int) -> None:
    while node >= 0:
        links[ON_PATH, node] = mark
        node = links[PARENT, node]


@threaded
def spr_round(partials: Partials, rules: Rules, order: np.ndarray, seed: int) -> tuple[float, int]:
    """A Metropolis-Hastings step for each subtree in `order`. Returned are the gain and the number moved."""
    np.random.seed(seed)
    links, lengths, ready, size = partials.links, partials.lengths, partials.ready, partials.links.shape[1]
    gains, line = np.empty(size - 1), np.empty((3, _MOST_KNOTS))
    value = start = initialise(partials)
    n_moved = 0
    for index in range(len(order)):
        subtree = order[index]
        joint = links[PARENT, subtree]
        if joint == size - 1 or rules.pinned[joint]:
            continue
        origin = sibling(links, subtree)
        old_offset, old_lower, old_pendant = lengths[joint], lengths[origin], lengths[subtree]
        _replace(links, joint, origin)
        _toggle(links, rules.hashes, origin, rules.hashes[subtree])
        _set_length(partials, origin, old_offset + old_lower)
        _mark(links, origin, index * 0 + 1)
        links[ON_PATH, origin] = 2
        for row in range(2 * size, 4 * size):
            ready[row] = False

        _set_pendant(partials, subtree, old_pendant)
        _scan(partials, rules, subtree, origin, value, gains)
        target, uniform = origin, np.random.random()
        _to_probabilities(gains, origin)
        for node in range(size - 1):
            target = node if 0 <= uniform < gains[node] else target
            uniform -= gains[node]
        moved, offset, pendant = False, old_offset, old_pendant
        if target != origin:
            offset, pendant, density = _draw_lengths(
                partials, rules, subtree, target, old_pendant, (-1.0, -1.0), line
            )
            _set_pendant(partials, subtree, pendant)
            new = _score(partials, subtree, target, offset)
            ratio = new - value - density - np.log(gains[target])
            ratio += _log_prior(partials, rules, subtree, target, offset, pendant)
            ratio -= _log_prior(partials, rules, subtree, origin, old_offset, old_pendant)
            _scan(partials, rules, subtree, target, new, gains)
            _to_probabilities(gains, target)
            if gains[origin] > 0:
                given = old_offset, old_pendant
                ratio += _draw_lengths(partials, rules, subtree, origin, pendant, given, line)[2]
            moved = np.log(np.random.random()) < ratio + np.log(gains[origin])
            value = new if moved else value

        lower = max(lengths[target] - offset, 0.0) if moved else old_lower
        if not moved:
            target, offset, pendant = origin, old_offset, old_pendant
        _replace(links, target, joint)
        links[LEFT, joint], links[RIGHT, joint], links[PARENT, target] = subtree, target, joint
        rules.hashes[joint] = rules.hashes[target]
        _toggle(links, rules.hashes, target, rules.hashes[subtree])
        _set_length(partials, target, lower)
        if moved:
            n_moved += 1
            _set_length(partials, joint, offset)
            _set_length(partials, subtree, pendant)
            _invalidate(partials, subtree, target)
        _mark(links, origin, index * 0)
        for node in range(size * moved):
            links[ON_PATH, node] = 0
    return value - start, n_moved


@internal
def _invalidate(partials: Partials, subtree: int, target: int) -> None:
    """Mark as stale what a move has changed. ON_PATH still marks the way up from where the subtree was."""
    links, ready, size = partials.links, partials.ready, partials.links.shape[1]
    ready[target], node = False, subtree
    while node >= 0:
        # What arrives at a node is unchanged only if both places lie below it.
        links[ON_PATH, node] = 3 if links[ON_PATH, node] == 1 else 2
        node = links[PARENT, node]
    for node in range(size):
        ready[node] &= links[ON_PATH, node] == 0
        ready[size + node] &= links[ON_PATH, node] == 3
