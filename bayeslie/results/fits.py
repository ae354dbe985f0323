"""A fit as the groups of a stored file."""

import numpy as np
import xarray as xr

from bayeslie.data import read_tree
from bayeslie.likelihood.problem import Problem
from bayeslie.results.fit import MEASURES, Fit, TreeFit
from bayeslie.results.labelled import data_groups
from bayeslie.results.labels import arranged, array_of, labels_of
from bayeslie.results.record import Record
from bayeslie.results.recover import Problems, record_of

_STORED = {name: name for name in MEASURES} | {"bootstrap": "support"}  # its name since format 1


def estimates_of(fit: Fit) -> xr.Dataset:
    trace = xr.DataArray(np.array(fit.trace, float), {"step": np.arange(len(fit.trace))})
    dataset = fit.parameters.assign(trace=trace)
    return dataset.assign_attrs(log_likelihood=fit.log_likelihood, converged=int(fit.converged))


def fit_from(problem: Problem, group: xr.DataTree) -> Fit:
    problem, attrs = problem.without_prior, group.attrs
    estimates = arranged(group, {**labels_of(problem), "step": range(group.sizes["step"])})
    named = {str(name): array.values for name, array in estimates.data_vars.items()}
    named |= {each.name: array_of(estimates, each.name, each.dims) for each in problem.parameters}
    trace = tuple(named["trace"].tolist())
    return Fit(
        problem, problem.values(named), float(attrs["log_likelihood"]), bool(attrs["converged"]), trace
    )


def _search(fit: TreeFit) -> xr.Dataset:
    trees, scores = zip(*fit.trees, strict=True)
    dataset = xr.Dataset(
        {"newick": ("tree", [each.to_newick() for each in trees]), "log_likelihood": ("tree", list(scores))}
    )
    dataset = dataset.assign({_STORED[name]: ("edge", values) for name, values in fit.supports.items()})
    return dataset.assign_coords({dim: np.arange(size) for dim, size in dataset.sizes.items()})


def _tree_fit(fit: Fit, group: xr.DataTree) -> TreeFit:
    search = arranged(group, {"tree": range(group.sizes["tree"]), "edge": range(fit.tree.n_edges)})
    trees = (read_tree(str(text), taxa=fit.tree.taxa) for text in search["newick"].values)
    ranked = tuple(zip(trees, search["log_likelihood"].values.tolist(), strict=True))
    return TreeFit.of(
        fit, ranked, {name: search[key].values for name, key in _STORED.items() if key in search}
    )


def fit_groups(fit: Fit) -> xr.DataTree:
    groups = data_groups(fit.problem, Record.of(fit.problem)) | {"estimates": estimates_of(fit)}
    return xr.DataTree.from_dict(groups | ({"search": _search(fit)} if isinstance(fit, TreeFit) else {}))


def whole_fit(groups: xr.DataTree) -> Fit:
    fit = fit_from(Problems(groups).of(record_of(groups)), groups.children["estimates"])
    return _tree_fit(fit, groups.children["search"]) if "search" in groups else fit
