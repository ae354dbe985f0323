"""Reading arrays by label, so that a result may be sorted or transposed."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from bayeslie.data.names import listing
from bayeslie.errors import InputError
from bayeslie.likelihood.problem import Problem

type Labels = Mapping[str, Sequence[Hashable]]

BY_DRAW = ("chain", "draw")
_DIMENSIONS = (*BY_DRAW, "part", "group", "edge", "node", ..., "from_base", "to_base")


def labels_of(problem: Problem) -> Labels:
    """Sites count from one, as in alignment viewers. The edges of sampled trees have only numbers."""
    labels: Labels = {**problem.coordinates, "site": range(1, problem.sites.alignment.n_sites + 1)}
    if problem.sites.origin.is_sampled:
        n_edges = problem.sites.tree.n_edges
        labels = {**labels, "edge": range(n_edges), "node": range(n_edges + 1)}
    return labels


def _positions(dataset: xr.Dataset, dim: str, labels: Sequence[Hashable]) -> np.ndarray | slice:
    if dim not in dataset.indexes:
        # Without labels, only numbers can be taken on trust.
        if not isinstance(labels, range) or dataset.sizes[dim] != len(labels):
            raise InputError(f"This result has lost the labels of its dimension {dim!r}.")
        return slice(None)
    own, wanted = dataset.indexes[dim], pd.Index(labels if isinstance(labels, range) else list(labels))
    if own.equals(wanted):
        return slice(None)
    if len(missing := wanted.difference(own, sort=False)):
        raise InputError(f"Along {dim!r}, this result lacks {listing([str(each) for each in missing])}.")
    if not own.is_unique or (len(own) > len(wanted) and dim not in BY_DRAW):
        raise InputError(f"Along {dim!r}, this result has labels that are repeated or are not its model's.")
    return own.get_indexer(wanted)


def arranged(group: xr.DataTree | xr.Dataset, labels: Labels | None = None) -> xr.Dataset:
    """With draws and dimensions in their usual order, and each dimension of `labels` in that order."""
    dataset = group.to_dataset() if isinstance(group, xr.DataTree) else group
    labels = labels or {}
    for dim in (*BY_DRAW, *labels):
        if dim in dataset.coords and dim not in dataset.dims:
            raise InputError(f"This result has only one label of {dim!r}, and no such dimension.")
    unsorted = [
        dim for dim in BY_DRAW if dim in dataset.indexes and not dataset.indexes[dim].is_monotonic_increasing
    ]
    dataset = dataset.sortby(unsorted) if unsorted else dataset
    dataset = dataset.isel(
        {dim: _positions(dataset, dim, labels[dim]) for dim in labels if dim in dataset.dims}
    )
    return dataset.transpose(*_DIMENSIONS, missing_dims="ignore")


def array_of(dataset: xr.Dataset, name: str, dims: Sequence[str]) -> np.ndarray:
    if name not in dataset or {*dataset[name].dims} != {*dims}:
        raise InputError(f"This result lacks the variable {name!r} with the dimensions ({', '.join(dims)}).")
    return dataset[name].variable.transpose(*dims).values
