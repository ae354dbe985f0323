"""Results as labelled arrays."""

import importlib.metadata

import numpy as np
import xarray as xr

from bayeslie.likelihood.backend import Named
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.transitions import NO_WEIGHTS
from bayeslie.results.convergence import Convergence
from bayeslie.results.labels import BY_DRAW, labels_of
from bayeslie.results.record import Record, store_record


def labelled(problem: Problem, named: Named, leading: tuple[str, ...] = ()) -> xr.Dataset:
    """A Dataset with the labels of every dimension that it uses, and the model and tree that it rests on."""
    dataset = xr.Dataset({name: (leading + dims, array) for name, (dims, array) in named.items()})
    labels = labels_of(problem)
    dataset = dataset.assign_coords(
        {dim: np.asarray(labels.get(str(dim), range(size))) for dim, size in dataset.sizes.items()}
    )
    n_empty = problem.sites.alignment.n_sites - problem.sites.alignment.n_observed_sites
    return dataset.assign_attrs(
        model=problem.model.name, tree_origin=str(problem.sites.origin), empty_sites=n_empty
    )


def _part_names(problem: Problem) -> list[str]:
    return [part.name or "all" for part in problem.parts]


def site_log_likelihood(problem: Problem, values: np.ndarray) -> xr.DataArray:
    by_pattern = np.where(problem.counts > 0, problem.evaluate(values, NO_WEIGHTS)[2], 0.0)
    of_site = np.repeat(_part_names(problem), np.diff(problem.bounds))[problem.site_pattern]
    labels = {"site": np.asarray(labels_of(problem)["site"]), "part": ("site", of_site)}
    return xr.DataArray(by_pattern[problem.site_pattern], labels, "site", name="log_likelihood")


def part_log_likelihood(problem: Problem, by_site: xr.DataArray) -> xr.DataArray:
    totals = [by_site.values[part.columns].sum() for part in problem.parts]
    return xr.DataArray(totals, {"part": _part_names(problem)}, "part", name=by_site.name)


def observed_data(problem: Problem) -> xr.Dataset:
    states = problem.sites.alignment.states
    return labelled(problem, {"alignment": (("site", "taxon"), states.T)}).drop_attrs()


def constant_data(problem: Problem, record: Record) -> xr.Dataset:
    """The record is a coordinate, as that is where `pm.sample` keeps it too."""
    tree = labelled(problem, {"parent": (("edge",), problem.sites.tree.parent)})
    return tree.assign_coords(specification=[record.to_json()])


def data_groups(problem: Problem, record: Record) -> dict[str, xr.Dataset]:
    """What a result keeps so that `recover` can build its problem again."""
    return {"observed_data": observed_data(problem), "constant_data": constant_data(problem, record)}


def set_record(result: xr.DataTree, record: Record) -> None:
    """Give a result this record, and the attributes that are rendered from it."""
    store_record(result, record)
    result.attrs |= record.attrs
    for group in result.children.values():
        if "tree_origin" in group.attrs:
            group.attrs["tree_origin"] = str(record.origin)


def assemble(
    problem: Problem, posterior: xr.Dataset, statistics: xr.Dataset, convergence: Convergence, record: Record
) -> xr.DataTree:
    # What only defines the prior of the edges' matrices is kept out of ArviZ's tables and plots.
    latent = [each.name for each in problem.parameters if each.hyperparameter and each.name in posterior]
    held = [each.name for each in problem.parameters if each.key == "concentration" and each.prior is None]
    groups = {"posterior": posterior.drop_vars(latent + held), "sample_stats": statistics}
    if latent:
        groups["latent"] = posterior[latent]
    result = xr.DataTree.from_dict(groups | data_groups(problem, record))
    if "branch_length" in posterior:
        tree = problem.sites.shown(posterior["branch_length"].mean(BY_DRAW).values)
        posterior.attrs = posterior.attrs | {"tree": tree.to_newick()}
    version = importlib.metadata.version("bayeslie")
    result.attrs = posterior.attrs | {"bayeslie_version": version} | convergence.attrs | record.attrs
    return result
