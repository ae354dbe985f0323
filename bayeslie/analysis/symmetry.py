"""Matched-pairs tests of whether two sequences could have evolved under the same conditions."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from bayeslie.data import AlignmentSource, read_alignment
from bayeslie.data.pairs import bowker, divergence_matrices
from bayeslie.errors import InputError
from bayeslie.limits import check_limit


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
