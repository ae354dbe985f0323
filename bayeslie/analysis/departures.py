"""Where on the tree a joint-matrix model departs from reversibility and from stationarity."""

import functools
import itertools

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import chdtrc

from bayeslie.catalogue import OFF_DIAGONAL
from bayeslie.errors import InputError, check_proportion
from bayeslie.kernels.edges import logarithms
from bayeslie.likelihood.partition import Part
from bayeslie.results.fit import Fit
from bayeslie.results.recover import find_record, recover

_ROUNDING = 1e-9


def _variables(result: Fit | xr.DataTree) -> tuple[xr.Dataset, list[Part]]:
    """The estimates or the draws, and the parts that have joint matrices."""
    if isinstance(result, Fit):
        variables, problem = result.parameters, result.problem
    elif (record := find_record(result)) and record.kind == "posterior":
        variables, problem = (posterior := recover(result)).variables, posterior.problem
    else:
        return xr.Dataset(), []
    return variables, [part for part in problem.parts if f"joint_matrix{part.ending}" in variables]


def edge_table(result: Fit | xr.DataTree, *, prob: float = 0.95) -> pd.DataFrame:
    """A row for each edge of an RBH, SBH or BH fit or posterior, and for each part if it has parts.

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
        Whether the principal logarithm of the transition matrix is a valid rate matrix. With rate classes
        or a mixture, every edge has one.
    labelling_in_doubt
        Whether permuting the bases at one end gives the diagonal as large a product.

    A posterior gives means, equal-tailed intervals of probability `prob` (``_lower``, ``_upper``), and
    probabilities for the last two. The two departures are sizes, so their intervals never reach zero;
    `stationary_p` and `reversible_p` say how far out zero lies in the posterior of the signed changes.
    """
    source, parts = _variables(result)
    if not parts:
        raise InputError("edge_table needs a fit or a posterior of RBH, SBH or BH, on one fixed tree.")
    check_proportion("prob", prob)
    tables = {part.name: _table(source, part, None if isinstance(result, Fit) else prob) for part in parts}
    return tables[""] if "" in tables else pd.concat(tables, names=["part"])


def _table(source: xr.Dataset, part: Part, prob: float | None) -> pd.DataFrame:
    """With no `prob`, of point estimates."""
    labels, own = pd.Index(source["edge"].values, name="edge"), f"branch_length{part.ending}"
    if own not in source:
        shared = source.get("shared_length", source["branch_length"])
        total = source["tree_length"] * source["part_rate"].sel(part=part.name)
        source = source.assign({own: shared / shared.sum("edge") * total})
    joint, matrices, lengths = (
        source[name + part.ending].values.reshape(-1, len(labels), *shape)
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
        if prob is not None:
            ends = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0).round(12) + 0.0
            table[f"{name}_lower"], table[f"{name}_upper"] = ends
    if prob is not None:
        table["stationary_p"], table["reversible_p"] = _tail_beyond_zero(change), _tail_beyond_zero(flow)

    rates = logarithms(np.array(matrices).reshape(-1, 4, 4))[:, *OFF_DIAGONAL]
    flags = {
        "has_rate_matrix": (rates.min(axis=-1) >= -_ROUNDING).reshape(lengths.shape) | part.model.has_time,
        "labelling_in_doubt": is_permuted(matrices) & (not part.model.has_time),
    }
    for name, draws in flags.items():
        table[name] = draws[0] if prob is None else draws.mean(axis=0)
    return table


def is_permuted(matrices: np.ndarray) -> np.ndarray:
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
