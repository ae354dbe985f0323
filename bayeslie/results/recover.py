"""The model and the draws behind a result."""

import json
from typing import Any

import numpy as np

from bayeslie.catalogue.records import from_record, to_record
from bayeslie.data import Alignment, Tree
from bayeslie.errors import InputError
from bayeslie.likelihood.build import make_problem
from bayeslie.likelihood.partitioned import suffixes
from bayeslie.likelihood.priors import Prior
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.sampled_topology import SampledTopology
from bayeslie.likelihood.sites import Sites


def specify(problem: Problem) -> str:
    """As JSON, all that defines a problem beside its alignment and its tree's parents."""
    priors: dict[str, Any] = {}
    for parameter in problem.parameters:
        prior = parameter.prior
        priors[parameter.name] = parameter.start.tolist() if prior is None else prior.to_record()
        if parameter.total is not None:
            priors["tree_length"] = parameter.total.to_record()
    sites = problem.sites
    return json.dumps(
        {
            "model": to_record(problem.model),
            "priors": priors,
            "rooted": sites.tree.rooted,
            "origin": sites.origin,
            "left_out": sites.left_out,
            "tree_sampled": isinstance(problem, SampledTopology),
        }
    )


def recover(result: Any, shared: dict[Any, Any] | None = None) -> Problem:
    """The problem behind a DataTree from `sample`, or from PyMC's samplers on `build_model`.

    Problems of one alignment that are recovered with the same dict `shared` hold one copy of it.
    """
    shared = {} if shared is None else shared
    try:
        observed, constant = result["observed_data"], result["constant_data"]
        parent, record = constant["parent"].values.astype(int), json.loads(constant["specification"].item())
    except (KeyError, TypeError, IndexError):
        raise InputError(
            "This needs the result of bayeslie.sample, or of pm.sample on bayeslie.build_model."
        ) from None
    taxa, model = observed["taxon"].values.tolist(), from_record(record["model"])
    if "alignment" not in shared:
        shared["alignment"] = Alignment(taxa, _states(observed, model).T)
    tree = Tree(taxa, parent, np.full(len(parent), np.nan), rooted=record["rooted"])
    sites = Sites(shared["alignment"], tree, record["origin"], record["left_out"])
    priors = {
        name: Prior(**each) if isinstance(each, dict) else each for name, each in record["priors"].items()
    }
    problem = make_problem(shared.setdefault((parent.tobytes(), sites.origin), sites), model, priors)
    return SampledTopology(problem) if record["tree_sampled"] else problem


def _states(observed: Any, model: Any) -> np.ndarray:
    """A partitioned PyMC model observes each part on its own."""
    if "alignment" in observed:
        return observed["alignment"].values
    order = np.argsort(np.concatenate([part.sites for part in model.partitions.values()]))
    return np.concatenate([observed[f"alignment_{each}"].values for each in suffixes(model.partitions)])[
        order
    ]


def whole_posterior(result: Any) -> Any:
    """The posterior as a Dataset, with the variables that are kept out of ArviZ's sight."""
    if "posterior" not in result:
        raise InputError("This result has no posterior group.")
    posterior = result["posterior"].to_dataset()
    if "latent" in result:
        posterior = posterior.assign(result["latent"].data_vars)
    return posterior


def draws_of(result: Any, problem: Problem) -> np.ndarray:
    """The likelihood's values at each posterior draw, shaped (chain, draw, value)."""
    posterior = whole_posterior(result)
    if isinstance(problem, SampledTopology):
        posterior = posterior.assign(result["trees"].data_vars)
    named = {
        each.name: each.start
        if each.prior is None
        else posterior[each.name].transpose("chain", "draw", *each.dims).values
        for each in problem.parameters
    }
    if "parent" in posterior:
        named["parent"] = posterior["parent"].values
    return problem.values(named, (posterior.sizes["chain"], posterior.sizes["draw"]))
