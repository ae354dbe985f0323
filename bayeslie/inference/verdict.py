"""The verdict on a result that a user hands back."""

import xarray as xr

from bayeslie.inference.mcmc.convergence import diagnose_posterior
from bayeslie.inference.trees.result import diagnose_topology
from bayeslie.results.recover import Posterior


def diagnosed_afresh(posterior: Posterior) -> xr.DataTree:
    """A copy with the verdict on the draws that it now has. A slice keeps the attributes of the whole."""
    result, statistics = posterior.result.copy(), posterior.group("sample_stats")
    diverging = statistics["diverging"].values if "diverging" in statistics else None
    sampler = posterior.record.sampler
    result.attrs |= diagnose_posterior(posterior.problem, posterior.with_latent, sampler, diverging).attrs
    return diagnose_topology(result) if sampler == "trees" else result
