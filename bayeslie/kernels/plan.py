"""The order of pruning, and the distinct patterns on which each of its steps works.

A step multiplies two earlier partial likelihoods and carries the product across one edge. The likelihood
is a contraction that may end anywhere on the tree, provided that edges crossed downwards are transposed
and the root's distribution joins as one more leaf. Ending at the centre keeps subtrees small, and small
subtrees have few distinct patterns.
"""

import heapq
from typing import NamedTuple

import numpy as np

from bayeslie.kernels.jit import threaded

# Rows 0 to 15 of the partial likelihoods are the indicator vectors of the state masks.
ONES_ROW = 15
ROOT_ROW = 16
FIRST_ROW = 17
NO_EDGE = -1
# Patterns are pruned in blocks, which bounds memory and keeps the partial likelihoods in cache.
_BLOCK_CELLS = 2**18
_SMALLEST_BLOCK = 256


class Plan(NamedTuple):
    """A tree and site patterns, laid out for `prune`."""

    steps: np.ndarray  # (step, 4): left source, right source, edge, whether it is crossed downwards
    bounds: np.ndarray  # (block, step + 1): where each step's rows start in `pairs`
    pairs: np.ndarray  # (row, 2): the two partial likelihoods of its block that each row multiplies
    constant: np.ndarray  # (pattern,): mask of the bases that every taxon could have


def schedule(parent: np.ndarray, n_taxa: int) -> np.ndarray:
    """Steps for a tree. Sources are numbered: the taxa, all ones, the root's distribution, the steps."""
    root = len(parent)
    neighbours: list[list[int]] = [[] for _ in range(root + 1)]
    below = [1] * n_taxa + [0] * (root + 1 - n_taxa)
    for node, above in enumerate(parent.tolist()):
        neighbours[node].append(above)
        neighbours[above].append(node)
        below[above] += below[node]
    centre = next(node for node, size in enumerate(below) if 2 * size > n_taxa)

    visits, pending = [], [(centre, NO_EDGE)]
    while pending:
        node, toward = pending.pop()
        visits.append((node, toward))
        pending.extend((other, node) for other in neighbours[node] if other != toward)

    steps: list[tuple[int, int, int, int]] = []
    arrived: list[list[tuple[int, int]]] = [[(1, node)] if node < n_taxa else [] for node in range(root + 1)]
    arrived[root].append((0, n_taxa + 1))

    def join(sources: list[tuple[int, int]], edge: int, downwards: bool) -> tuple[int, int]:
        left = heapq.heappop(sources)
        right = heapq.heappop(sources) if sources else (0, n_taxa)
        steps.append((left[1], right[1], edge, downwards))
        return left[0] + right[0], n_taxa + 1 + len(steps)

    for node, toward in reversed(visits):
        sources = arrived[node]
        heapq.heapify(sources)
        while len(sources) > 2:
            heapq.heappush(sources, join(sources, NO_EDGE, False))
        # A child's number is below its parent's, and is the number of the edge between them.
        source = join(sources, min(node, toward), NO_EDGE < toward < node)
        if toward != NO_EDGE:
            arrived[toward].append(source)
    return np.array(steps, dtype=np.int64)


@threaded
def find_repeats(steps: np.ndarray, patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `bounds`, `pairs` and `constant` of a plan, from state masks shaped (taxon, pattern)."""
    n_taxa, n_patterns = patterns.shape
    n_steps = len(steps)
    n_blocks = -(-n_patterns // max(_SMALLEST_BLOCK, _BLOCK_CELLS // n_taxa))
    width = -(-n_patterns // n_blocks)
    n_slots = 64
    while n_slots < 2 * width:
        n_slots *= 2
    slots = np.empty(n_slots, np.int64)
    for slot in range(n_slots):
        slots[slot] = -1
    rows = np.empty((n_taxa + 2 + n_steps, width), np.uint32)
    bounds = np.empty((n_blocks, n_steps + 1), np.int64)
    # Room for the worst case; the pages of what stays unused are never touched.
    pairs = np.empty(((n_steps - n_taxa) * n_patterns + 16 * n_taxa * n_blocks, 2), np.uint32)
    constant = np.empty(n_patterns, np.uint8)
    used = 0
    for block in range(n_blocks):
        first = block * width
        size = min(width, n_patterns - first)
        for column in range(size):
            constant[first + column] = 15
            rows[n_taxa, column] = ONES_ROW
            rows[n_taxa + 1, column] = ROOT_ROW
        for taxon in range(n_taxa):
            for column in range(size):
                rows[taxon, column] = patterns[taxon, first + column] & 15
                constant[first + column] &= patterns[taxon, first + column]
        for step in range(n_steps):
            start = bounds[block, step] = used
            for column in range(size):
                left, right = rows[steps[step, 0], column], rows[steps[step, 1], column]
                slot = int((np.int64(left) * 2654435761 + np.int64(right) * 2246822519) >> 13) & (n_slots - 1)
                while slots[slot] >= start and (
                    pairs[slots[slot], 0] != left or pairs[slots[slot], 1] != right
                ):
                    slot = (slot + 1) & (n_slots - 1)
                # The last step keeps a row for every pattern, in order.
                if slots[slot] < start or step == n_steps - 1:
                    slots[slot] = used
                    pairs[used, 0], pairs[used, 1] = left, right
                    used += 1
                rows[n_taxa + 2 + step, column] = FIRST_ROW + slots[slot] - bounds[block, 0]
        bounds[block, n_steps] = used
    return bounds, pairs[:used], constant


def constant_sites(n_taxa: int) -> np.ndarray:
    return np.tile(np.array([1, 2, 4, 8], np.uint8), (n_taxa, 1))


def make_plan(parent: np.ndarray, patterns: np.ndarray) -> Plan:
    """Lay out state masks shaped (taxon, pattern) on the tree whose nodes have these parents."""
    steps = schedule(parent, len(patterns))
    return Plan(steps, *find_repeats(steps, np.array(patterns, dtype=np.uint8, order="C")))
