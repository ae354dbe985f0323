"""Walks over a tree held as a list of undirected edges. None recurses, so depth is no limit."""

from collections import defaultdict

import numpy as np

type Edge = tuple[int, int, float]  # two nodes and a length; tips are the nodes below n_tips


def walk(edges: list[Edge], start: int) -> list[Edge]:
    """The edges as (node, the node before it, length), in order outwards from `start`."""
    neighbours = defaultdict(list)
    for one, other, length in edges:
        neighbours[one].append((other, one, length))
        neighbours[other].append((one, other, length))
    steps = list(neighbours[start])
    for node, before, _ in steps:  # the list grows as it is read
        steps.extend(step for step in neighbours[node] if step[0] != before)
    return steps


def hang(edges: list[Edge], root: int, n_tips: int) -> tuple[np.ndarray, np.ndarray]:
    """The `parent` and `lengths` arrays of the tree hung from `root`.

    Nodes with one child are merged away. Inner nodes are numbered in post-order, visiting children by
    their smallest tip, so the arrays do not depend on the order of `edges`.
    """
    return hang_nodes(edges, root, n_tips)[:2]


def hang_nodes(edges: list[Edge], root: int, n_tips: int) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """What `hang` gives, and the numbers that its inner nodes have in `edges`."""
    below: defaultdict[int, list[tuple[int, int, float]]] = defaultdict(list)  # smallest tip, child, length
    for node, before, length in reversed(walk(edges, root)):
        if len(below[node]) == 1:
            smallest, child, rest = below[node][0]
            below[before].append((smallest, child, rest + length))
        else:
            below[before].append((node if node < n_tips else min(below[node])[0], node, length))
    if len(below[root]) == 1:
        root = below[root][0][1]

    inner, stack = [], [root]
    while stack:
        inner.append(stack.pop())
        stack.extend(child for _, child, _ in sorted(below[inner[-1]]) if child >= n_tips)
    number = {node: index for index, node in enumerate([*range(n_tips), *reversed(inner)])}
    parent, lengths = np.empty(len(number) - 1, np.int64), np.empty(len(number) - 1)
    for node in inner:
        for _, child, length in below[node]:
            parent[number[child]], lengths[number[child]] = number[node], length
    return parent, lengths, inner[::-1]


def midpoint(edges: list[Edge], n_tips: int) -> tuple[Edge, float]:
    """The edge that holds the middle of the longest path between tips, and how far it is from `edge[0]`."""
    end = 0
    for _ in range(2):  # the tip farthest from any tip is one end of a longest path
        start, steps = end, walk(edges, end)
        distance = {start: 0.0}
        for node, before, length in steps:
            distance[node] = distance[before] + length
        end = max((tip for tip in range(n_tips) if tip != start), key=distance.__getitem__)
    back = {step[0]: step for step in steps}
    half, edge = distance[end] / 2, back[end]
    while distance[edge[1]] > half:
        edge = back[edge[1]]
    return edge, min(distance[edge[0]] - half, edge[2])
