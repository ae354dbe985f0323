"""The verdict on a set of chains."""

import math

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

from bayeslie.inference.runtime.settings import Settings
from bayeslie.likelihood.label_switching import exchangeable, order_statistics
from bayeslie.likelihood.problem import Problem
from bayeslie.limits import LIMITS
from bayeslie.results.convergence import Convergence
from bayeslie.results.labels import BY_DRAW, array_of
from bayeslie.results.record import Sampler

_GROWTH = 1.5
_MOST_GROWTH = 8


def result_size(draws: int, settings: Settings, n_values: int) -> int:
    """About how many numbers a run holds at its peak."""
    return 4 * draws * settings.chains * n_values


def grown(draws: int, settings: Settings, n_values: int) -> int | None:
    """The length to which to extend chains that have not converged, if they may be."""
    more = 50 * math.ceil(draws * _GROWTH / 50)
    has_room = result_size(more, settings, n_values) <= LIMITS["numbers in one result"]
    return (
        more if settings.draws is None and draws < _MOST_GROWTH * settings.first_draws and has_room else None
    )


def _without_labels(problem: Problem, posterior: xr.Dataset) -> xr.Dataset:
    """With the parameters of equal components sorted in each draw, as chains may label them differently."""
    if not exchangeable(problem):
        return posterior
    known = [each for each in problem.free if each.name in posterior]
    values = np.tile(problem.start, (*posterior["tree_length"].shape, 1))
    for each in known:
        values[..., each.slots] = array_of(posterior, each.name, (*BY_DRAW, *each.dims))
    values = order_statistics(problem, values)
    return posterior.assign({each.name: ((*BY_DRAW, *each.dims), values[..., each.slots]) for each in known})


def diagnose_posterior(
    problem: Problem, posterior: xr.Dataset, sampler: Sampler | None, diverging: np.ndarray | None = None
) -> Convergence:
    """The verdict on the free parameters and the lengths, as far as they keep their meaning between draws."""
    jumps = sampler == "shifts"
    names = [each.name for each in problem.free if not (jumps and each.dims[:1] == ("edge",))]
    posterior = _without_labels(problem, posterior)
    watched = posterior[list({*names, "tree_length", "branch_length"} & set(posterior))]
    if jumps:
        # A rare event has no useful R-hat, and it matters little.
        common = np.abs(posterior["shift"].values.mean(axis=(0, 1)) - 0.5) < 0.45
        watched["shift"] = posterior["shift"].isel(edge=common).rename(edge="common")
    return diagnose(
        watched, np.zeros(posterior["tree_length"].shape, bool) if diverging is None else diverging
    )


def diagnose(posterior: xr.Dataset, diverging: np.ndarray) -> Convergence:
    draws = np.concatenate(
        [array.values.reshape(*diverging.shape, -1) for array in posterior.values() if array.size], axis=-1
    )
    draws = np.moveaxis(draws, -1, 0)
    # A constant has no R-hat. A single chain is diagnosed by its halves.
    draws = draws[np.ptp(draws, axis=(1, 2)) > 1e-12 * np.abs(draws).max(axis=(1, 2))]
    if len(diverging) == 1 and len(draws):
        draws = draws[..., : draws.shape[-1] // 2 * 2].reshape(len(draws), 2, -1)
    if not len(draws) or draws.shape[-1] < 4:
        return Convergence(np.nan, 0.0, int(diverging.sum()), diverging.size)
    with np.errstate(invalid="ignore", divide="ignore"):
        rhat, ess = array_stats.rhat(draws), array_stats.ess(draws)
    return Convergence(float(rhat.max()), float(ess.min()), int(diverging.sum()), diverging.size)
