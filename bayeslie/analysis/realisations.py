"""Draws of a process from any kind of result."""

import numpy as np
import xarray as xr

from bayeslie.comparison.averaging import allot
from bayeslie.comparison.result import Comparison, Weights
from bayeslie.errors import InputError, check_count
from bayeslie.likelihood.problem import Problem
from bayeslie.results.fit import Fit
from bayeslie.results.recover import record_of, recover

type Fitted = Fit | xr.DataTree | Comparison


def realisations(
    result: Fitted, draws: int, weights: Weights, generator: np.random.Generator
) -> list[tuple[Problem, np.ndarray]]:
    """Problems with values: a fit's again and again, a posterior's, or a comparison's by its weights."""
    check_count("draws", draws, least=4)
    if isinstance(result, Fit):
        return [(result.problem, result.values)] * draws
    if isinstance(result, Comparison):
        ranked = result.weights(weights).sort_values(ascending=False)
        chosen = allot(result.outcomes, ranked, draws // 4, generator)[1]
        return [draw for label in ranked.index if label in chosen for draw in chosen[label]]
    if record_of(result).kind == "average":
        raise InputError("Pass the comparison itself, and not its average.")
    every = recover(result).draws
    return list(every.choose(min(draws, len(every)), generator))
