"""Results as labelled arrays."""

import importlib.metadata
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from bayeslie.data import Tree
from bayeslie.likelihood.problem import Named, Problem
from bayeslie.results.recover import specify

if TYPE_CHECKING:
    from bayeslie.inference.mcmc.convergence import Convergence

BY_DRAW = ("chain", "draw")


def labelled(problem: Problem, named: Named, leading: tuple[str, ...] = ()) -> xr.Dataset:
    """A Dataset with the labels of every dimension that it uses, and the model and tree that it rests on."""
    dataset = xr.Dataset({name: (leading + dims, array) for name, (dims, array) in named.items()})
    labels = problem.coordinates
    # Sites are numbered from one, as alignment viewers number them.
    numbers = {dim: np.arange(size) + (dim == "site") for dim, size in dataset.sizes.items()}
    dataset = dataset.assign_coords({dim: labels.get(str(dim), numbers[dim]) for dim in dataset.dims})
    n_empty = problem.sites.alignment.n_sites - problem.sites.alignment.n_observed_sites
    return dataset.assign_attrs(
        model=problem.model.name, tree_origin=problem.sites.origin, empty_sites=n_empty
    )


def data_groups(problem: Problem) -> dict[str, xr.Dataset]:
    """What a result keeps so that `recover` can pose its problem again."""
    alignment = labelled(problem, {"alignment": (("site", "taxon"), problem.sites.alignment.states.T)})
    alignment.attrs = {}
    tree = labelled(problem, {"parent": (("edge",), problem.sites.tree.parent)})
    return {"observed_data": alignment, "constant_data": tree.assign_coords(specification=[specify(problem)])}


def mean_tree(problem: Problem, posterior: Any) -> Tree:
    return problem.sites.shown(posterior["branch_length"].mean(BY_DRAW).values)


def assemble(
    problem: Problem, posterior: xr.Dataset, statistics: xr.Dataset, convergence: "Convergence"
) -> xr.DataTree:
    # What only defines the prior of the edges' matrices is kept out of ArviZ's tables and plots.
    latent = [each.name for each in problem.parameters if each.hyperparameter and each.name in posterior]
    held = [each.name for each in problem.parameters if each.key == "concentration" and each.prior is None]
    groups = {"posterior": posterior.drop_vars(latent + held), "sample_stats": statistics}
    if latent:
        groups["latent"] = posterior[latent]
    result = xr.DataTree.from_dict(groups | data_groups(problem))
    if "branch_length" in posterior:
        posterior.attrs = posterior.attrs | {"tree": mean_tree(problem, posterior).to_newick()}
    version = importlib.metadata.version("bayeslie")
    result.attrs = posterior.attrs | {"bayeslie_version": version} | convergence.attrs
    return result
