"""A model as an ordinary PyMC model."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeslie.catalogue.model import ModelLike
from bayeslie.data.read import AlignmentSource, TreeSource
from bayeslie.inference.prepare import build_problem
from bayeslie.likelihood.inputs import Outgroup
from bayeslie.likelihood.parameters import Parameter, Priors
from bayeslie.likelihood.partitioned import Parts, suffixes
from bayeslie.pymc.distributions import PrunedSites, VariableSites, constrained_dirichlet, gamma_dirichlet
from bayeslie.pymc.ops.base import Tensor
from bayeslie.results.record import specify


def build_model(
    alignment: AlignmentSource,
    model: ModelLike,
    *,
    tree: TreeSource | None = None,
    priors: Priors | None = None,
    outgroup: Outgroup = None,
    root_frequencies: str | None = None,
    partitions: Any = None,
) -> pm.Model:
    """The PyMC model of an alignment, which is its observed variable ``alignment`` (site, taxon).

    It has the density that `sample` draws from, and takes the same options. The tree that it rests on
    is its data ``parent``, the upper node of each edge. Each part of a partitioned model is an observed
    variable of its own.
    """
    problem = build_problem(alignment, model, tree, outgroup, priors, root_frequencies, partitions)
    sites = problem.sites
    labels = problem.coordinates | {"specification": [specify(problem)]}
    with pm.Model(coords=labels) as result:
        pm.Data("parent", sites.tree.parent, dims="edge")
        # A sampler's result keeps only those labels that some variable uses.
        pm.Data("n_parameters", [problem.n_parameters], dims="specification")
        # One gather from all the variables compiles far faster than a scatter for each.
        parts = [pt.as_tensor(problem.constants())]
        sources, first = np.arange(len(problem.start)), len(problem.start)
        for parameter in problem.parameters:
            parts.append(_variable(parameter).ravel())
            sources[parameter.targets] = first + np.arange(parameter.start.size).reshape(
                parameter.start.shape
            )
            first += parameter.start.size
        values = pt.concatenate(parts)[sources]
        arrays, derived = problem.symbolic(values)
        for name, (dims, tensor) in derived.items():
            if name not in result.named_vars:
                pm.Deterministic(name, tensor, dims=dims)
        endings = [f"_{each}" for each in suffixes(problem.names)] if isinstance(problem, Parts) else [""]
        for (part, _, columns), own, ending in zip(
            problem.pieces(problem.start), arrays, endings, strict=True
        ):
            result.add_coord(f"site{ending}", np.arange(1, sites.alignment.n_sites + 1)[columns])
            states, dims = np.ascontiguousarray(part.sites.alignment.states.T), (f"site{ending}", "taxon")
            family = VariableSites if part.model.ascertained else PrunedSites
            family(f"alignment{ending}", *own, sites.tree.parent, observed=states, dims=dims)
    return result


def _variable(parameter: Parameter) -> Tensor:
    if parameter.prior is None:
        return pm.Deterministic(parameter.name, pt.as_tensor(parameter.start), dims=parameter.dims)
    if parameter.hyperparameter:
        concentration = pm.modelcontext(None)[parameter.hyperparameter] * np.ones(parameter.start.shape)
        return pm.Dirichlet(parameter.name, concentration, dims=parameter.dims)
    if parameter.simplex is not None:
        return constrained_dirichlet(parameter)
    if parameter.total is not None:
        return gamma_dirichlet(parameter)
    variable = parameter.prior.distribution(shape=parameter.start.shape)
    return pm.modelcontext(None).register_rv(variable, parameter.name, dims=parameter.dims)
