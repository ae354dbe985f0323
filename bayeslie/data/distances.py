"""Jukes-Cantor distances, and the neighbour-joining tree of Saitou and Nei (1987)."""

import numpy as np

from bayeslie.data.alignment import Alignment
from bayeslie.data.read import AlignmentSource, read_alignment
from bayeslie.data.topology import Edge, hang
from bayeslie.data.tree import Tree
from bayeslie.errors import InputError
from bayeslie.limits import check_limit

_CHUNK_CELLS = 1 << 22
_GO_BETWEENS = 16
_UNINFORMED_DISTANCE = 0.1


def neighbour_joining(alignment: AlignmentSource) -> Tree:
    """The unrooted neighbour-joining tree on Jukes-Cantor distances, with negative lengths set to zero.

    A sequence without one resolved base would only distort the rest, so it is attached afterwards, at
    no distance from the first sequence that has one.
    """
    alignment = read_alignment(alignment)
    n_tips = alignment.n_taxa
    if n_tips < 2:
        raise InputError("a tree needs at least two taxa, and the alignment has one")
    check_limit("taxa without a tree", n_tips, "Give a tree.")
    has_data = (np.bitwise_count(alignment.patterns) == 1).any(axis=1)
    if has_data.sum() < 2:
        has_data[:] = True
    tips = np.flatnonzero(has_data).tolist()
    distances = jukes_cantor(alignment)[np.ix_(tips, tips)]
    edges: list[Edge] = []
    for node, empty in enumerate(np.flatnonzero(~has_data).tolist(), 2 * n_tips):
        edges += [(tips[0], node, 0.0), (empty, node, 0.0)]
        tips[0] = node
    edges += join(distances, tips, n_tips)
    return Tree(alignment.taxa, *hang(edges, edges[-1][1], n_tips)).unrooted()


def jukes_cantor(alignment: Alignment) -> np.ndarray:
    """Distances -3/4 log(1 - 4p/3), of shape (n_taxa, n_taxa).

    p is the proportion of differences among the n sites where both sequences have a plain base. A saturated
    pair gets 3/4 log(3n), the most that n sites can measure. A pair with n = 0 gets the shortest way
    through a near neighbour that overlaps both, or else the mean of the other distances.
    """
    shared, same = np.zeros((2, alignment.n_taxa, alignment.n_taxa))
    step = max(1, _CHUNK_CELLS // alignment.n_taxa)
    for start in range(0, alignment.n_patterns, step):
        patterns = alignment.patterns[:, start : start + step]
        counts = alignment.counts[start : start + step].astype(np.float32)  # exact up to 16 million sites
        shared += _coincidences(np.bitwise_count(patterns) == 1, counts)
        for base in (1, 2, 4, 8):
            same += _coincidences(patterns == base, counts)
    distances = 0.75 * np.log(np.maximum(3 * shared, 1) / np.maximum(4 * same - shared, 1))
    distances[shared == 0] = np.inf
    np.fill_diagonal(distances, 0)
    return _bridge(distances)


def _coincidences(present: np.ndarray, counts: np.ndarray) -> np.ndarray:
    indicator = present.astype(np.float32)
    return (indicator * counts) @ indicator.T


def _bridge(distances: np.ndarray) -> np.ndarray:
    """Fill in the infinite distances."""
    unknown = np.isinf(distances)
    if not unknown.any():
        return distances
    detours = distances.copy()
    for taxon in np.flatnonzero(unknown.any(axis=1)):
        near = np.argsort(distances[taxon], kind="stable")[:_GO_BETWEENS]
        detours[taxon] = (distances[taxon, near, None] + distances[near]).min(axis=0)
    n_known = np.count_nonzero(~unknown) - len(distances)
    mean = distances[~unknown].sum() / n_known if n_known else _UNINFORMED_DISTANCE
    return np.where(unknown, np.nan_to_num(np.minimum(detours, detours.T), posinf=mean), distances)


def join(distances: np.ndarray, nodes: list[int], next_node: int) -> list[Edge]:
    """The edges that join `nodes`, as (child, parent, length), with new nodes counted from `next_node`.

    Each step joins the pair with the least d[i, j] - u[i] - u[j], where u is a row's sum over n - 2.
    A lower bound on each row's least d[i, j] - u[j] spares most rows the search, and changes no choice.
    """
    d, nodes, edges = np.array(distances, np.float64), list(nodes), []
    totals = d.sum(axis=1)
    np.fill_diagonal(d, np.inf)
    bounds, u = np.full(len(d), -np.inf), np.zeros(len(d))
    for n in range(len(d), 2, -1):
        previous, u = u, totals / (n - 2)
        bounds -= (u - previous).max()
        i, j = _closest_pair(d, u, bounds)
        span, to_i = d[i, j], (d[i, j] + u[i] - u[j]) / 2
        edges += [(nodes[i], next_node, max(0.0, to_i)), (nodes[j], next_node, max(0.0, span - to_i))]

        # The new node takes row i, and the last node moves to row j, so that the matrix stays dense.
        merged = (d[i] + d[j] - span) / 2
        merged[[i, j]] = 0
        totals -= merged + span
        totals[i] = merged.sum()
        u[i], merged[i] = totals[i] / max(n - 3, 1), np.inf
        d[i] = d[:, i] = merged
        np.minimum(bounds, merged - u[i], out=bounds)
        nodes[i], bounds[i], next_node = next_node, -np.inf, next_node + 1
        d[j] = d[-1]
        d[:, j] = d[:, -1]
        nodes[j], totals[j], bounds[j], u[j] = nodes[n - 1], totals[-1], bounds[-1], u[-1]
        d, totals, bounds, u = d[:-1, :-1], totals[:-1], bounds[:-1], u[:-1]
    return edges + [(node, next_node, max(0.0, d[0, 1] / 2)) for node in nodes[:2]]


def _closest_pair(d: np.ndarray, u: np.ndarray, bounds: np.ndarray) -> list[int]:
    """The pair to join, in ascending order. Makes the bound of every row that it searches exact."""
    likeliest = (bounds - u).argmin()
    bounds[likeliest] = (d[likeliest] - u).min()
    rows = np.append(np.flatnonzero(bounds - u < bounds[likeliest] - u[likeliest]), likeliest)
    bounds[rows] = (d[rows] - u).min(axis=1)
    row = rows[(bounds[rows] - u[rows]).argmin()]
    return sorted((int(row), int((d[row] - u).argmin())))
