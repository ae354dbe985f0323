"""The sites at which pairs of sequences differ."""

import numpy as np

from bayeslie.data.alignment import Alignment

_CHUNK_CELLS = 1 << 22


def divergence_matrices(alignment: Alignment) -> np.ndarray:
    """For each pair of taxa in order, the counts (pair, 4, 4) of sites at which both have a plain base."""
    n_taxa = alignment.n_taxa
    counts, step = np.zeros((4 * n_taxa, 4 * n_taxa)), max(1, _CHUNK_CELLS // n_taxa)
    for first in range(0, alignment.n_patterns, step):
        patterns = alignment.patterns[:, None, first : first + step]
        present = (patterns == np.array([[1], [2], [4], [8]])).reshape(4 * n_taxa, -1).astype(np.float32)
        counts += (present * alignment.counts[first : first + step].astype(np.float32)) @ present.T
    one, other = np.triu_indices(n_taxa, 1)
    return counts.reshape(n_taxa, 4, n_taxa, 4)[one, :, other]


def bowker(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The statistic and its degrees of freedom, which leave out each pair of cells that are both empty."""
    forward, backward = (each[..., *np.triu_indices(4, 1)] for each in (matrices, matrices.mT))
    both = forward + backward
    return ((forward - backward) ** 2 / np.maximum(both, 1)).sum(axis=-1), (both > 0).sum(axis=-1)
