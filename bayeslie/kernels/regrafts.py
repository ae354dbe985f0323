"""Subtree pruning and regrafting (SPR), guided by the likelihood of each place.

The edge that the subtree leaves closes up, and the one that it joins is split, so the rest of the tree is
the same before and after. Its partial likelihoods then score any place with one pass over the patterns. The
search spreads outwards from where the subtree was, for as long as the places are not hopeless. A move to an
adjacent edge is a nearest-neighbour interchange.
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
_WORTH_FITTING = -6.0  # a gain below this is seldom made up by fitting lengths
_SCORE_POWER = 0.7  # scores come before any length is fitted, so they are trusted less than fully
_MOVE_BIAS = 1.0  # the log of how much a move is favoured over staying


class Rules(NamedTuple):
    inverse_temperature: float  # the power of the likelihood; with infinity, only gains are taken
    cutoff: float  # the fall in log-likelihood past which the search does not spread
    reach: int  # the most edges that it spreads across
    is_perturbing: bool  # whether every proposal is taken, with no regard to balance
    unit: float  # about the length of one substitution in the alignment
    anchor: int  # the node from which an unrooted tree hangs, or -1
    crosses_root: bool
    # The log prior of the lengths t and their total T is power sum(log t) + total_power log T - rate T.
    power: float
    total_power: float
    rate: float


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
        if edge != start and (gains[edge] < -rules.cutoff or distance[edge] > rules.reach):
            continue
        above = links[PARENT, edge]
        for other in (links[LEFT, edge], links[RIGHT, edge], sibling(links, edge), above):
            crosses = above == root and other >= 0 and other != root and links[PARENT, other] == root
            if (
                other < 0
                or other == root
                or other == rules.anchor
                or distance[other]
                or (crosses and not rules.crosses_root)
            ):
                continue
            length = partials.lengths[other]
            near = min(length / 2, 1.5 * rules.unit)
            gain = _score(partials, subtree, other, length - near if other == above else near) - value
            if length > 8 * rules.unit and gain > -2 * rules.cutoff:
                gain = max(gain, _score(partials, subtree, other, length / 2) - value)
            gains[other], distance[other], queue[n_queued] = (
                gain if gain < np.inf else -np.inf,
                distance[edge] + 1,
                other,
            )
            n_queued += 1


@internal
def _to_probabilities(gains: np.ndarray, stay: int, inverse_temperature: float) -> None:
    """Turn gains into the probabilities of proposing each edge."""
    whole = 0.0
    for node in range(len(gains)):
        log_odds = _SCORE_POWER * inverse_temperature * gains[node] + _MOVE_BIAS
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
    beta, along, span = min(rules.inverse_temperature, 1.0), offset < 0, partials.lengths[target]
    width = 2.5 * math.sqrt(rules.unit / beta)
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
        tolerance = 2.0 if rules.inverse_temperature < np.inf else 0.3
        if count == _MOST_KNOTS or not beta * max(before, after) > tolerance:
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
def _draw(line: np.ndarray, count: int, inverse_temperature: float, given: float) -> tuple[float, float]:
    """A length from the profile, or else the `given` one, with its log density.

    Between knots, the square root of the density is taken to be straight.
    """
    highest, whole = line[1, _best(line, count)], 0.0
    for knot in range(count):
        line[2, knot] = math.exp(max(inverse_temperature * (line[1, knot] - highest), -8.0) / 2)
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
    """An offset on the target and a pendant length, drawn unless they are `given`; and their log density.

    When only gains are taken, they are the best found.
    """
    offset, density = -1.0, 0.0
    for stage in range(2 if rules.inverse_temperature < np.inf else 3):
        count = _profile(partials, rules, subtree, target, offset if stage == 1 else -1.0, pendant, line)
        length, term = line[0, _best(line, count)], 0.0
        if rules.inverse_temperature < np.inf:
            length, term = _draw(line, count, rules.inverse_temperature, given[stage])
        offset, pendant = (offset, length) if stage == 1 else (length, pendant)
        density += term
    return offset, pendant, density


@internal
def _mark(links: np.ndarray, node: int, mark: int) -> None:
    while node >= 0:
        links[ON_PATH, node] = mark
        node = links[PARENT, node]


@threaded
def spr_round(
    partials: Partials, rules: Rules, order: np.ndarray, seed: int, trials: np.ndarray
) -> tuple[float, int]:
    """Try to move each subtree in `order`; return the change of the log-likelihood and the number moved.

    `trials` (node, 4) is left with each subtree's proposal: its gain, target, offset and pendant length.
    """
    np.random.seed(seed)
    links, lengths, ready, size = partials.links, partials.lengths, partials.ready, partials.links.shape[1]
    gains, line, greedy = np.empty(size - 1), np.empty((3, _MOST_KNOTS)), rules.inverse_temperature == np.inf
    value = start = initialise(partials)
    n_moved = 0
    for index in range(len(order)):
        subtree = order[index]
        joint = links[PARENT, subtree]
        if joint == size - 1:
            continue
        whole = 0.0
        for node in range(size - 1):
            whole += lengths[node]
        origin = sibling(links, subtree)
        old_offset, old_lower, old_pendant = lengths[joint], lengths[origin], lengths[subtree]
        _replace(links, joint, origin)
        _set_length(partials, origin, old_offset + old_lower)
        _mark(links, origin, index * 0 + 1)
        links[ON_PATH, origin] = 2
        for row in range(2 * size, 4 * size):
            ready[row] = False

        _set_pendant(partials, subtree, old_pendant)
        _scan(partials, rules, subtree, origin, value, gains)
        target, uniform = origin, np.random.random()
        if not greedy:
            _to_probabilities(gains, origin, rules.inverse_temperature)
        for node in range(size - 1):
            if greedy:
                target = node if gains[node] > max(gains[target], _WORTH_FITTING) else target
            else:
                target = node if 0 <= uniform < gains[node] else target
                uniform -= gains[node]
        moved, offset, pendant = False, old_offset, old_pendant
        if target != origin and rules.is_perturbing:
            moved, offset = True, lengths[target] / 2
        elif target != origin:
            offset, pendant, density = _draw_lengths(
                partials, rules, subtree, target, old_pendant, (-1.0, -1.0), line
            )
            _set_pendant(partials, subtree, pendant)
            new = _score(partials, subtree, target, offset)
            trials[subtree, 0], trials[subtree, 1], trials[subtree, 2] = new - value, target, offset
            trials[subtree, 3], moved = pendant, new > value + 1e-3
            if not greedy:
                span, closed, longer = lengths[target], lengths[origin], pendant - old_pendant
                ratio = rules.inverse_temperature * (new - value) - density - np.log(gains[target])
                products = (
                    pendant
                    * offset
                    * (span - offset)
                    * closed
                    / (old_pendant * old_offset * old_lower * span)
                )
                ratio += (
                    rules.power * np.log(products)
                    + rules.total_power * np.log(1 + longer / whole)
                    - rules.rate * longer
                )
                _scan(partials, rules, subtree, target, new, gains)
                _to_probabilities(gains, target, rules.inverse_temperature)
                if gains[origin] > 0:
                    ratio += _draw_lengths(
                        partials, rules, subtree, origin, pendant, (old_offset, old_pendant), line
                    )[2]
                moved = np.log(np.random.random()) < ratio + np.log(gains[origin])
            value = new if moved else value

        lower = max(lengths[target] - offset, 0.0) if moved else old_lower
        if not moved:
            target, offset, pendant = origin, old_offset, old_pendant
        _replace(links, target, joint)
        links[LEFT, joint], links[RIGHT, joint], links[PARENT, target] = subtree, target, joint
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
