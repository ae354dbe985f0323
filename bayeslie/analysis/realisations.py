"""Draws of a process from any kind of result."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bayeslie.comparison.averaging import allot
from bayeslie.comparison.result import Comparison
from bayeslie.errors import InputError, check_count
from bayeslie.likelihood.problem import Problem
from bayeslie.results.fit import Fit
from bayeslie.results.recover import draws_of, recover


def realisations(
    result: Any, draws: int, weights: str | Mapping[str, float] | None, generator: np.random.Generator
) -> list[tuple[Problem, np.ndarray]]:
    """Problems with values: a fit's again and again, a posterior's, or a comparison's by its weights."""
    check_count("draws", draws, least=4)
    if isinstance(result, Fit):
        return [(result.problem, result.values)] * draws
    return list(_from_posteriors(result, draws, weights, generator))


def _from_posteriors(
    result: Any, draws: int, weights: str | Mapping[str, float] | None, generator: np.random.Generator
) -> Iterator[tuple[Problem, np.ndarray]]:
    if isinstance(result, Comparison):
        shares = result.weights(weights).sort_values(ascending=False)
        chosen = allot(result.outcomes, shares, draws // 4, generator)[1]
        for label in (each for each in shares.index if each in chosen):
            yield from ((result.outcomes[label].problem, values) for values in chosen[label])
        return
    if str(getattr(result, "attrs", {}).get("model")).startswith("average"):
        raise InputError("Pass the comparison itself, and not its average.")
    problem = recover(result)
    values = draws_of(result, problem)
    flat = values.reshape(-1, values.shape[-1])
    yield from ((problem, each) for each in generator.choice(flat, min(draws, len(flat)), replace=False))
