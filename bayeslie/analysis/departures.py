"""Where on the tree a joint-matrix model departs from reversibility and from stationarity."""

import functools
import itertools

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import chdtrc

from bayeslie.catalogue import OFF_DIAGONAL
from bayeslie.errors import InputError, check_share
from bayeslie.kernels.edges import logarithms
from bayeslie.results.fit import Fit
from bayeslie.results.labels import arranged
from bayeslie.results.recover import find_record, recover

_ROUNDING = 1e-9


def _variables(result: Fit | xr.DataTree) -> xr.Dataset:
    if isinstance(result, Fit):
        return arranged(result.parameters)
    record = find_record(result)
    return recover(result).variables if record and record.kind == "posterior" else xr.Dataset()


def edge_table(result: Fit | xr.DataTree, *, prob: float = 0.95) -> pd.DataFrame:
    """A row for each edge of an RBH, SBH or BH fit or posterior.

    Columns
    -------
    length
        Expected substitutions per site.
    gc_change
        The proportion of G and C among variable sites at the edge's lower end, less that at its upper end.
    nonstationarity
        The proportion of the composition that differs between the ends.
    irreversibility
        The proportion of the changes that no change in the opposite direction balances.
    has_rate_matrix
        Whether the principal logarithm of the transition matrix is a valid rate matrix.
    labelling_in_doubt
        Whether permuting the bases at one end gives the diagonal as large a product.

    A posterior gives means, equal-tailed intervals of probability `prob` (``_lower``, ``_upper``), and
    probabilities for the last two. The two departures are sizes, so their intervals never reach zero;
    `stationary_p` and `reversible_p` say how far out zero lies in the posterior of the signed changes.
    """
    source = _variables(result)
    if "joint_matrix" not in source:
        raise InputError("edge_table needs a fit or a posterior of RBH, SBH or BH, on one fixed tree.")
    check_share("prob", prob)
    labels = pd.Index(source["edge"].values, name="edge")
    joint, matrices, lengths = (
        source[name].values.reshape(-1, len(labels), *shape)
        for name, shape in (("joint_matrix", (4, 4)), ("transition_matrix", (4, 4)), ("branch_length", ()))
    )
    change = joint.sum(axis=-2) - joint.sum(axis=-1)
    flow = (joint - joint.mT)[..., *np.triu_indices(4, 1)]
    sizes = {
        "length": lengths,
        "gc_change": change[..., 1] + change[..., 2],
        "nonstationarity": np.abs(change).sum(axis=-1) / 2,
        "irreversibility": np.abs(flow).sum(axis=-1) / (joint[..., *OFF_DIAGONAL].sum(axis=-1) + _ROUNDING),
    }
    table = pd.DataFrame(index=labels)
    for name, draws in sizes.items():
        table[name] = draws.mean(axis=0).round(12) + 0.0
        if not isinstance(result, Fit):
            ends = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0).round(12) + 0.0
            table[f"{name}_lower"], table[f"{name}_upper"] = ends
    if not isinstance(result, Fit):
        table["stationary_p"], table["reversible_p"] = _tail_beyond_zero(change), _tail_beyond_zero(flow)

    rates = logarithms(np.array(matrices).reshape(-1, 4, 4))[:, *OFF_DIAGONAL]
    flags = {
        "has_rate_matrix": (rates.min(axis=-1) >= -_ROUNDING).reshape(lengths.shape),
        "labelling_in_doubt": _is_permuted(matrices),
    }
    for name, draws in flags.items():
        table[name] = draws[0] if isinstance(result, Fit) else draws.mean(axis=0)
    return table


def _is_permuted(matrices: np.ndarray) -> np.ndarray:
    """A rare base may more often change than stay, but no reversible process fails this test."""
    products = (matrices[..., range(4), order].prod(axis=-1) for order in itertools.permutations(range(4)))
    natural = next(products)
    return functools.reduce(np.maximum, products) >= natural


def _tail_beyond_zero(draws: np.ndarray) -> np.ndarray:
    """For draws shaped (draw, edge, part), the mass outside the normal contour that passes through zero."""
    mean = draws.mean(axis=0)
    variances, axes = np.linalg.eigh(np.einsum("dei,dej->eij", draws - mean, draws - mean) / len(draws))
    free = variances > 1e-10 * variances[:, -1:] + 1e-24
    distance = (np.vecmat(mean, axes) ** 2 / np.where(free, variances, np.inf)).sum(axis=-1)
    return chdtrc(np.maximum(free.sum(axis=-1), 1), distance)
