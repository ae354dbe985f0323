"""A fit as the groups of a stored file."""

from typing import Any

import numpy as np
import xarray as xr

from bayeslie.data import read_tree
from bayeslie.inference.trees.search import TreeFit
from bayeslie.likelihood.problem import Problem
from bayeslie.results.fit import Fit
from bayeslie.results.labelled import data_groups
from bayeslie.results.recover import recover


def estimates_of(fit: Fit) -> xr.Dataset:
    dataset = fit.parameters.assign(trace=("step", np.array(fit.trace, float)))
    return dataset.assign_attrs(log_likelihood=fit.log_likelihood, converged=int(fit.converged))


def fit_from(problem: Problem, estimates: Any) -> Fit:
    problem, attrs = problem.without_prior, estimates.attrs
    if "group" in estimates.dims:
        estimates = estimates.to_dataset().sel(group=problem.coordinates["group"])
    values = problem.values({name: array.values for name, array in estimates.data_vars.items()})
    trace = tuple(estimates["trace"].values.tolist())
    return Fit(problem, values, float(attrs["log_likelihood"]), bool(attrs["converged"]), trace)


def _search(fit: TreeFit) -> xr.Dataset:
    trees, scores = zip(*fit.trees, strict=True)
    dataset = xr.Dataset(
        {"newick": ("tree", [each.to_newick() for each in trees]), "log_likelihood": ("tree", list(scores))}
    )
    return dataset if fit.support_by_edge is None else dataset.assign(support=("edge", fit.support_by_edge))


def _tree_fit(fit: Fit, search: Any) -> TreeFit:
    trees = (read_tree(str(text), taxa=fit.tree.taxa) for text in search["newick"].values)
    ranked = tuple(zip(trees, search["log_likelihood"].values.tolist(), strict=True))
    return TreeFit.of(fit, ranked, search["support"].values if "support" in search else None)


def fit_groups(fit: Fit) -> xr.DataTree:
    groups = data_groups(fit.problem) | {"estimates": estimates_of(fit)}
    return xr.DataTree.from_dict(groups | ({"search": _search(fit)} if isinstance(fit, TreeFit) else {}))


def whole_fit(groups: Any) -> Fit:
    fit = fit_from(recover(groups), groups["estimates"])
    return _tree_fit(fit, groups["search"]) if "search" in groups else fit
