"""LOO and WAIC. Both leave out one site, and are computed once for each distinct pattern."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from arviz_stats.utils import ELPDData, ELPDDataLOO
from numpy.typing import ArrayLike
from scipy import sparse

from bayeslie.comparison.evidence import whitened
from bayeslie.comparison.psis import good_k, leave_out
from bayeslie.comparison.refit import refit_blocks, refit_sites, refit_sites_over_trees
from bayeslie.errors import InputError, check_count
from bayeslie.inference.mcmc.modes import Target
from bayeslie.inference.runtime.workers import working
from bayeslie.likelihood.problem import Problem
from bayeslie.limits import check_limit
from bayeslie.results.draws import Draws
from bayeslie.results.labels import BY_DRAW
from bayeslie.results.record import Record
from bayeslie.results.recover import Posterior, recover

_CELLS_IN_MEMORY = 2**25
_CELLS_IN_CACHE = 2**18
_WAIC_VARIANCE = 0.4

type Blocks = int | ArrayLike | None  # a length, or a label for each site


@dataclass(kw_only=True, repr=False)
class ELPDDataWAIC(ELPDData):
    """The widely applicable information criterion, as an expected log predictive density."""

    _kind: ClassVar[str] = "waic"


class Scores(NamedTuple):
    """Each unit's predictive scores."""

    loo: np.ndarray
    in_sample: np.ndarray
    pareto_k: np.ndarray
    variance: np.ndarray
    refitted: np.ndarray

    @property
    def waic(self) -> np.ndarray:
        return self.in_sample - self.variance


def total_and_error(scores: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """The sum over sites of a score for each pattern, and its standard error."""
    total, n_sites = float(scores @ counts), counts.sum()
    return total, math.sqrt((scores - total / n_sites) ** 2 @ counts * n_sites / max(n_sites - 1, 1))


def pattern_logs(draws: Draws) -> Iterator[np.ndarray]:
    """Log-likelihoods shaped (pattern, draw), for as many patterns at a time as memory allows."""
    n_patterns, step = len(draws.problem.counts), max(1, _CELLS_IN_CACHE // len(draws))
    n_batches = min(n_patterns, math.ceil(n_patterns * len(draws) / _CELLS_IN_MEMORY))
    for patterns in np.array_split(np.arange(n_patterns), n_batches):
        logs = draws.pattern_logs(patterns)
        for first in range(0, logs.shape[1], step):
            yield logs[:, first : first + step].T.copy()


def efficiency(posterior: xr.Dataset) -> float:
    """The mean ESS per draw of all variables, which sets the length of the tail as ArviZ does."""
    n_chains, n_draws = (posterior.sizes[dim] for dim in BY_DRAW)
    if n_chains == 1 or n_draws < 4:
        return 1.0
    arrays = (each.transpose(..., *BY_DRAW).values for each in posterior.data_vars.values())
    ess = [array_stats.ess(array.reshape(-1, n_chains, n_draws), method="mean") for array in arrays]
    return float(np.nanmean(np.concatenate(ess))) / (n_chains * n_draws)


class Units(NamedTuple):
    """What is left out at a time: one site of a pattern, or a whole block."""

    of_site: np.ndarray
    counts: np.ndarray  # of the observations that each stands for
    members: sparse.csc_array | None = None  # for blocks, how often each holds each pattern


def block_numbers(blocks: Blocks, n_sites: int) -> np.ndarray | None:
    """Each site's block, from a length or from a label for each site."""
    if blocks is None or np.ndim(blocks) == 0:
        numbers = None if blocks is None else np.arange(n_sites) // check_count("blocks", blocks)
    elif np.shape(blocks) == (n_sites,):
        numbers = np.unique(blocks, return_inverse=True)[1]
    else:
        raise InputError(f"blocks is a number of sites, or a label for each of the {n_sites} sites.")
    if numbers is not None and not numbers.any():
        raise InputError("There must be at least two blocks.")
    return numbers


def units_of(problem: Problem, blocks: np.ndarray | None) -> Units:
    if blocks is None:
        return Units(problem.site_pattern, problem.counts)
    has_data = (problem.counts[problem.site_pattern] > 0).astype(float)
    members = sparse.csc_array(
        (has_data, (blocks, problem.site_pattern)), (blocks.max() + 1, len(problem.counts))
    )
    return Units(blocks, (members.sum(axis=1) > 0).astype(float), members)


def _unit_logs(draws: Draws, units: Units) -> Iterator[np.ndarray]:
    if units.members is None:
        yield from pattern_logs(draws)
        return
    check_limit("numbers in one result", len(units.counts) * len(draws), "Use longer blocks.")
    totals, first = np.zeros((len(units.counts), len(draws))), 0
    for logs in pattern_logs(draws):
        held = units.members[:, first : first + len(logs)]
        rows = np.unique(held.indices)
        totals[rows] += held[rows] @ logs
        first += len(logs)
    yield from np.array_split(totals, min(len(totals), math.ceil(totals.size / _CELLS_IN_CACHE)))


def score(posterior: Posterior, units: Units) -> Scores:
    if posterior.record.prior_only:
        raise InputError("These draws are from the prior, and predictive scores need the posterior.")
    draws, relative = posterior.draws, efficiency(posterior.variables)
    parts = [(*leave_out(logs, relative), logs.var(axis=1, ddof=1)) for logs in _unit_logs(draws, units)]
    return Scores._make([*map(np.concatenate, zip(*parts, strict=True)), np.zeros(len(units.counts), bool)])


def can_refit(record: Record, units: Units) -> bool:
    return record.sampler != "shifts" and (record.sampler != "trees" or units.members is None)


def refit_high_k(
    scores: Scores, posterior: Posterior, units: Units, seed: int, target: Target | None = None
) -> None:
    """Replace, by refits, the scores whose Pareto k is too high."""
    high = np.flatnonzero((scores.pareto_k > good_k(len(posterior.draws))) & (units.counts > 0))
    if not len(high):
        return
    if posterior.record.sampler == "trees":
        better = refit_sites_over_trees(posterior, high, seed)
    elif units.members is None:
        better = refit_sites(target or whitened(posterior), high, scores.loo[high], seed)
    else:
        better = refit_blocks(
            target or whitened(posterior), posterior.draws.values, units.members[high], seed
        )
    scores.refitted[high] = np.isfinite(better)
    scores.loo[scores.refitted] = better[np.isfinite(better)]


def _summary(n_draws: int, units: Units, elpd: np.ndarray, in_sample: np.ndarray) -> dict[str, Any]:
    total, error = total_and_error(elpd, units.counts)
    return {
        "elpd": total,
        "se": error,
        "p": float(in_sample @ units.counts) - total,
        "n_samples": n_draws,
        "n_data_points": int(units.counts.sum()),
        "scale": "log",
        "good_k": good_k(n_draws),
        "elpd_i": _pointwise(units, elpd),
    }


def _pointwise(units: Units, scores: np.ndarray, leading: tuple[str, ...] = ()) -> xr.DataArray:
    """By site or by block, counted from one. A column with no data predicts nothing, so it has no entry."""
    dim, unit = ("site", units.of_site) if units.members is None else ("block", np.arange(len(units.counts)))
    kept = np.flatnonzero(units.counts[unit])
    return xr.DataArray(scores[..., unit[kept]], {dim: kept + 1}, (*leading, dim), name="alignment")


def loo(result: xr.DataTree, *, blocks: Blocks = None, refit: bool | None = None) -> ELPDDataLOO:
    """Leave-one-site-out cross-validation by Pareto-smoothed importance sampling.

    It is what `az.loo` gives on the matrix of every site's log-likelihood, which is never held. `result`
    comes from `sample`, or from `pm.sample` on `build_model`.

    Parameters
    ----------
    blocks
        Leave out whole blocks: runs of so many sites, or the sites that share a label in this list.
    refit
        Sample again without each observation whose Pareto k is too high. By default, only for blocks.
    """
    posterior = recover(result)
    units = units_of(posterior.problem, block_numbers(blocks, posterior.record.n_sites))
    with working():
        scores = score(posterior, units)
        if refit and not can_refit(posterior.record, units):
            raise InputError("A refit needs one model, and a refit of blocks needs one tree too.")
        if refit or (refit is None and blocks is not None and can_refit(posterior.record, units)):
            refit_high_k(scores, posterior, units, 0)
    summary = _summary(len(posterior.draws), units, scores.loo, scores.in_sample)
    n_high = int(units.counts @ ((scores.pareto_k > summary["good_k"]) & ~scores.refitted))
    if n_high:
        warnings.warn(
            f"LOO is unreliable at {n_high} observations, whose Pareto k is too high.", UserWarning, 2
        )
    return ELPDDataLOO(**summary, warning=n_high > 0, pareto_k=_pointwise(units, scores.pareto_k))


def waic(result: xr.DataTree) -> ELPDDataWAIC:
    """WAIC on the scale of `loo`: each site's log mean likelihood, less the variance of its log.

    Its `warning` is set if a variance is over 0.4, where `loo` is the safer estimate.
    """
    posterior = recover(result)
    units = units_of(posterior.problem, None)
    scores = score(posterior, units)
    summary = _summary(len(posterior.draws), units, scores.waic, scores.in_sample)
    return ELPDDataWAIC(**summary, warning=bool(scores.variance.max() > _WAIC_VARIANCE))


def add_log_likelihood(result: xr.DataTree) -> xr.DataTree:
    """A copy with a `log_likelihood` group of one entry per site with data, for `az.loo` and `az.compare`.

    That takes 8 bytes for each site in each draw; `loo` and `waic` do not need it.
    """
    posterior = recover(result)
    problem, draws = posterior.problem, posterior.draws
    size = problem.sites.alignment.n_sites * len(draws)
    check_limit("numbers in one result", size, "bayeslie.loo and bayeslie.waic do without them.")
    logs = np.concatenate(list(pattern_logs(draws))).T.reshape(*draws.shape, -1)
    group = _pointwise(units_of(problem, None), logs, BY_DRAW).to_dataset()
    result = result.copy()
    result["log_likelihood"] = group.assign_coords({dim: posterior.variables[dim].values for dim in BY_DRAW})
    return result
