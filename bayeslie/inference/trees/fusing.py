"""Tree fusing (Goloboff 1999): one tree takes from another whatever that resolves better.

The edges that two trees share cut both into the same regions. Each region can be exchanged on its own, so a
gain in one is not lost beside a loss in another.
"""

import numpy as np

from bayeslie.inference.trees.climber import LikelihoodClimber, Linked
from bayeslie.kernels.rearrangements import Moves

_LENGTHS = Moves(revisits=False)


def _regions(linked: Linked, is_shared: np.ndarray) -> np.ndarray:
    """For each node, the nearest one at or above it whose edge is shared."""
    regions = np.where(is_shared, np.arange(len(is_shared)), linked.parent)
    while not is_shared[regions].all():
        regions = regions[regions]
    return regions


def changed_nodes(linked: Linked, known: np.ndarray) -> np.ndarray:
    """The nodes at either end of an inner edge whose hash is not known, in pre-order."""
    is_new, below = np.zeros(len(linked.parent), bool), linked.inner[1:]
    is_new[below] = ~np.isin(linked.hashes[below], known)
    is_new[linked.parent[is_new]] = True
    return linked.inner[is_new[linked.inner]]


def fuse(climber: LikelihoodClimber, best: Linked, donor: Linked, generator: np.random.Generator) -> Linked:
    """At least as good as `best`, and allowed by any constraint that allows both."""
    _, ours, theirs = np.intersect1d(best.hashes, donor.hashes, return_indices=True)
    number, shared = np.empty_like(best.parent), np.zeros((2, len(best.parent)), bool)
    number[theirs], shared[0, ours], shared[1, theirs] = ours, True, True
    regions, their_regions = _regions(best, shared[0]), number[_regions(donor, shared[1])]
    own, other = np.flatnonzero(~shared[0]), np.flatnonzero(~shared[1])
    number[other[their_regions[other].argsort()]] = own[regions[own].argsort()]
    parent, lengths = np.empty_like(best.parent), np.empty_like(best.lengths)
    parent[number], lengths[number] = number[donor.parent], donor.lengths
    edge_regions, inner = np.where(best.parent < 0, -1, regions[best.parent]), best.inner
    for region in inner[np.isin(inner, regions[own])]:
        edges = edge_regions == region
        trial = best._replace(
            parent=np.where(edges, parent, best.parent), lengths=np.where(edges, lengths, best.lengths)
        )
        trial = climber.climb(trial, _LENGTHS, generator, inner[regions[inner] == region])
        # A tie is taken too, so that the search moves on across a plateau.
        best = trial if trial.value > best.value - climber.links.tolerance else best
    return best
