"""All that a comparison learns of one model."""

import contextlib
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayeslie.comparison.criteria import Scores, Units, can_refit, refit_high_k, score, units_of
from bayeslie.comparison.evidence import Evidence, estimate_evidence, evidence_over_trees
from bayeslie.data import Tree, read_tree
from bayeslie.errors import InputError
from bayeslie.inference.mcmc.laplace import Whitened
from bayeslie.inference.mcmc.sampling import Run
from bayeslie.inference.runtime.settings import Settings
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.sampled_topology import SampledTopology
from bayeslie.results.fit import Fit
from bayeslie.results.labelled import data_groups, mean_tree
from bayeslie.results.recover import draws_of


class Outcome(NamedTuple):
    """A model that was only screened has no posterior, and one that failed has the reason in its place."""

    problem: Problem
    fit: Fit | Exception
    posterior: Any = None  # a DataTree, an exception or None
    blocks: np.ndarray | None = None

    @property
    def is_sampled(self) -> bool:
        return isinstance(self.posterior, xr.DataTree)

    @property
    def tree(self) -> Tree:
        """With the posterior mean lengths, or else the fitted ones; the consensus if the tree was sampled."""
        if not self.is_sampled:
            return self.fit.tree if isinstance(self.fit, Fit) else self.problem.sites.tree
        if "trees" in self.posterior:
            return read_tree(self.posterior.attrs["tree"])
        return mean_tree(self.problem, self.posterior["posterior"])

    @property
    def units(self) -> Units:
        return units_of(self.problem, self.blocks)

    @property
    def scores(self) -> Scores:
        group = self.posterior["scores"]
        return Scores(*(group[name].values for name in Scores._fields))


def assess(
    problem: Problem, result: xr.DataTree, posterior: Whitened | None, blocks: np.ndarray | None, seed: int
) -> xr.DataTree:
    """The result, with its predictive scores and its evidence added."""
    units = units_of(problem, blocks)
    values, scores, evidence = (
        draws_of(result, problem),
        score(problem, result, units),
        Evidence(np.nan, np.nan),
    )
    if result.attrs["converged"] and isinstance(problem, SampledTopology):
        with contextlib.suppress(InputError):
            evidence = evidence_over_trees(problem, result, seed)
    elif result.attrs["converged"] and "jumps" not in result.attrs:
        posterior = posterior or Whitened(problem, values.mean(axis=(0, 1)))
        evidence = estimate_evidence(posterior, values, seed)
    if result.attrs["converged"] and can_refit(result, units):
        refit_high_k(scores, problem, result, units, seed, posterior)
    result["scores"] = xr.Dataset({name: ("unit", array) for name, array in scores._asdict().items()})
    result.attrs |= {"log_evidence": evidence.log_evidence, "evidence_se": evidence.standard_error}
    return result


def examine(
    problem: Problem, start: np.ndarray, settings: Settings, blocks: np.ndarray | None, seed: int, cores: int
) -> xr.DataTree:
    """An assessed posterior, without the data."""
    run = Run(problem, start, settings, seed)
    result = assess(problem, run.complete(cores), run.posterior, blocks, seed)
    return result.drop_nodes(["observed_data", "constant_data"])


def with_data(result: xr.DataTree, problem: Problem, observed: xr.Dataset) -> xr.DataTree:
    """A whole result again, which shares its alignment with the others."""
    groups = data_groups(problem) | {"observed_data": observed}
    return result.assign({name: xr.DataTree(group) for name, group in groups.items()})
