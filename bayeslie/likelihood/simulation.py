"""Alignments drawn from the arrays that pruning takes."""

import numpy as np

from bayeslie.data import Tree
from bayeslie.kernels.evolution import evolve

_SITES_AT_ONCE = 4096


def draw_states(
    arrays: tuple[np.ndarray, ...],
    tree: Tree,
    n_sites: int,
    generator: np.random.Generator,
    ascertained: bool,
) -> np.ndarray:
    """State masks (taxon, site), evolved under the matrices, root and invariant of `prune`."""
    states = np.empty((len(tree.taxa), n_sites), np.uint8)
    for first in range(0, n_sites, _SITES_AT_ONCE):
        part = states[:, first : first + _SITES_AT_ONCE]
        uniforms = generator.random((part.shape[1], tree.n_edges + 1))
        part[:] = evolve(
            arrays[0], arrays[1], arrays[2], tree.parent.copy(), uniforms, len(tree.taxa) * ascertained
        ).T[: len(tree.taxa)]
    return states
