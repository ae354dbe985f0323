"""Matched-pairs tests of whether two sequences could have evolved under the same conditions."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from bayeslie.data import Alignment, AlignmentSource, read_alignment
from bayeslie.errors import InputError
from bayeslie.limits import check_limit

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


def _stuart(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    both = matrices + matrices.mT
    variances, axes = np.linalg.eigh(np.eye(4) * both.sum(axis=-1, keepdims=True) - both)
    along = np.vecmat(matrices.sum(axis=-1) - matrices.sum(axis=-2), axes)
    # The counts are whole, so a variance that is not zero is over a half.
    seen = variances > 0.1
    return (along**2 / np.where(seen, variances, np.inf)).sum(axis=-1), seen.sum(axis=-1)


def holm(p_values: np.ndarray) -> np.ndarray:
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def symmetry_tests(alignment: AlignmentSource) -> pd.DataFrame:
    """Three tests for every pair of taxa, on the sites at which both have a plain base.

    Bowker's tests symmetry, Stuart's tests equal composition, and Ababneh's tests the asymmetry that
    composition leaves unexplained. Each has a statistic, ``_df``, ``_p``, and ``_p_adjusted`` by Holm's
    correction for the number of pairs. With no degrees of freedom, p is one.
    """
    alignment = read_alignment(alignment)
    check_limit("taxa in pairwise tests", alignment.n_taxa)
    if alignment.n_taxa < 2:
        raise InputError("The tests need at least two taxa.")
    matrices, taxa = divergence_matrices(alignment), np.array(alignment.taxa)
    one, other = np.triu_indices(len(taxa), 1)
    table = pd.DataFrame({"taxon_a": taxa[one], "taxon_b": taxa[other]})
    table["n_sites"] = matrices.sum(axis=(1, 2)).astype(int)
    whole, marginal = bowker(matrices), _stuart(matrices)
    internal = np.maximum(whole[0] - marginal[0], 0), whole[1] - marginal[1]
    for name, (statistic, df) in {"bowker": whole, "stuart": marginal, "ababneh": internal}.items():
        p_values = np.where(df > 0, chdtrc(np.maximum(df, 1), statistic), 1.0)
        table[name], table[f"{name}_df"], table[f"{name}_p"] = statistic, df, p_values
        table[f"{name}_p_adjusted"] = holm(p_values)
    return table
