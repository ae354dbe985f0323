"""The order of pruning.

A step multiplies two earlier partial likelihoods and carries the product across one edge. The likelihood
is a contraction that may end anywhere on the tree, provided that edges crossed downwards are transposed
and the root's distribution joins as one more leaf. Ending at the centre keeps subtrees small, and small
subtrees have few distinct patterns. Their size is measured by the changes in them.
"""

import heapq

import numpy as np

from bayeslie.kernels.jit import kernel

NO_EDGE = -1
_SAMPLED_PATTERNS = 512


@kernel
def _sizes(parent: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """The number of taxa below each node, plus the changes that Fitch's parsimony finds there."""
    n_taxa, n_patterns = patterns.shape
    sizes, states = np.zeros(len(parent) + 1, np.int64), np.empty((len(parent) + 1, n_patterns), np.uint8)
    for node in range(len(states)):
        sizes[node] = node < n_taxa
        for pattern in range(n_patterns):
            states[node, pattern] = patterns[node, pattern] if node < n_taxa else 15
    for node in range(len(parent)):
        own, above, changes = states[node], states[parent[node]], 0
        for pattern in range(n_patterns):
            shared = own[pattern] & above[pattern]
            above[pattern] = shared if shared else own[pattern] | above[pattern]
            changes += shared == 0
        sizes[parent[node]] += sizes[node] + changes
    return sizes


def schedule(parent: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """Steps for a tree: the two sources, the edge, and whether it is crossed downwards.

    Sources are numbered: the taxa, all ones, the root's distribution, the steps. The state masks (taxon,
    pattern) only guide the order, and there may be none.
    """
    n_taxa, root = len(patterns), len(parent)
    sample = patterns[:, :: patterns.shape[1] // _SAMPLED_PATTERNS + 1]
    below = _sizes(np.array(parent, np.int64), np.array(sample, np.uint8, order="C")).tolist()
    # Each with the size of what lies beyond it.
    neighbours: list[list[tuple[int, int]]] = [[] for _ in range(root + 1)]
    for node, above in enumerate(parent.tolist()):
        neighbours[node].append((below[root] - below[node], above))
        neighbours[above].append((below[node], node))
    centre = next(node for node, size in enumerate(below) if 2 * size > below[root])

    visits, pending = [], [(0, centre, NO_EDGE)]
    while pending:
        visits.append(pending.pop())
        _, node, toward = visits[-1]
        # The largest subtree is pruned first, so that few partial likelihoods wait at a time.
        pending += [(size, at, node) for size, at in sorted(neighbours[node], reverse=True) if at != toward]

    steps: list[tuple[int, int, int, int]] = []
    arrived: list[list[tuple[int, int]]] = [[(1, node)] if node < n_taxa else [] for node in range(root + 1)]
    arrived[root].append((0, n_taxa + 1))

    def join(sources: list[tuple[int, int]], edge: int, downwards: bool) -> tuple[int, int]:
        left = heapq.heappop(sources)
        right = heapq.heappop(sources) if sources else (0, n_taxa)
        steps.append((left[1], right[1], edge, downwards))
        return left[0] + right[0], n_taxa + 1 + len(steps)

    for size, node, toward in reversed(visits):
        sources = arrived[node]
        heapq.heapify(sources)
        while len(sources) > 2:
            heapq.heappush(sources, join(sources, NO_EDGE, False))
        # A child's number is below its parent's, and is the number of the edge between them.
        source = join(sources, min(node, toward), NO_EDGE < toward < node)[1]
        if toward != NO_EDGE:
            arrived[toward].append((size, source))
    return np.array(steps, dtype=np.int64)
