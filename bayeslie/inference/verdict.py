"""The verdict on a result that a user hands back."""

from typing import Any

import xarray as xr

from bayeslie.inference.mcmc.convergence import diagnose_posterior
from bayeslie.inference.trees.sampling import diagnose_topology
from bayeslie.likelihood.problem import Problem
from bayeslie.results.recover import whole_posterior


def diagnosed_afresh(problem: Problem, result: xr.DataTree) -> xr.DataTree:
    """A copy with the verdict on the draws that it now has. A slice keeps the attributes of the whole."""
    result, posterior = result.copy(), whole_posterior(result)
    statistics: Any = result.children.get("sample_stats", {})
    diverging = statistics["diverging"].values if "diverging" in statistics else None
    result.attrs |= diagnose_posterior(problem, posterior, diverging).attrs
    return diagnose_topology(result) if "trees" in result else result
