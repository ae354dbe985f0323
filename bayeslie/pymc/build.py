"""A model as an ordinary PyMC model."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeslie.catalogue.model import ModelLike
from bayeslie.data.partitions import PartitionSource
from bayeslie.data.read import AlignmentSource, TreeSource
from bayeslie.inference.prepare import build_problem
from bayeslie.likelihood.inputs import Outgroup
from bayeslie.likelihood.parameters import Parameter, Priors
from bayeslie.pymc.backend import TensorBackend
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
    partitions: PartitionSource | None = None,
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
        pieces = [pt.as_tensor(problem.start), *(_variable(each).ravel() for each in problem.parameters)]
        slots = np.concatenate([each.slots for each in problem.parameters], axis=None)
        sources, backend = np.arange(len(problem.start)), TensorBackend()
        sources[slots] = len(sources) + np.arange(len(slots))
        work = backend.forward(problem.workspace, pt.concatenate(pieces)[sources])
        for name, (dims, tensor) in problem.report(backend, work).items():
            pm.Deterministic(name, tensor, dims=dims)
        for part in problem.parts:
            result.add_coord(f"site{part.ending}", part.columns + 1)
            states, dims = (
                np.ascontiguousarray(part.sites.alignment.states.T),
                (f"site{part.ending}", "taxon"),
            )
            family, arrays = (
                VariableSites if part.ascertained else PrunedSites,
                part.transitions.arrays(backend, work),
            )
            family(f"alignment{part.ending}", *arrays, sites.tree.parent, observed=states, dims=dims)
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
