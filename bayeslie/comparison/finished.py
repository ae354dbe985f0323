"""A comparison of posteriors that have already been sampled."""

from collections.abc import Mapping
from typing import TypeGuard

import numpy as np
import xarray as xr

from bayeslie.comparison.criteria import Blocks, block_numbers
from bayeslie.comparison.outcome import Outcome, add_scores
from bayeslie.comparison.result import Comparison, ModelPrior
from bayeslie.errors import InputError
from bayeslie.inference.ml.maximum import fit
from bayeslie.inference.verdict import diagnosed_afresh
from bayeslie.progress import progress
from bayeslie.results.fit import Fit
from bayeslie.results.recover import recover


def are_posteriors(given: object) -> TypeGuard[Mapping[str, xr.DataTree]]:
    return isinstance(given, Mapping) and any(isinstance(each, xr.DataTree | Fit) for each in given.values())


def compare_finished(
    results: Mapping[str, xr.DataTree], model_prior: ModelPrior, blocks: Blocks, seed: int, progressbar: bool
) -> Comparison:
    for label, result in results.items():
        if not isinstance(result, xr.DataTree):
            raise InputError(f"{label!r} is a {type(result).__name__}, where a posterior is needed.")
    posteriors = {str(label): recover(result) for label, result in results.items()}
    problems = {label: each.problem for label, each in posteriors.items()}
    first = next(iter(problems.values()))
    data, outcomes = first.sites.alignment, {}
    for label, problem in problems.items():
        own = problem.sites.alignment
        if {*own.taxa} != {*data.taxa} or not np.array_equal(own.take(data.taxa).states, data.states):
            raise InputError(f"{label} was fitted to another alignment than the first.")
        if problem.model.is_ascertained != first.model.is_ascertained:
            raise InputError("Models with and without +ASC cannot be compared.")
    numbers = block_numbers(blocks, data.n_sites)
    with progress(len(problems), "scoring", "models", progressbar) as bar:
        for label, posterior in posteriors.items():
            try:
                best: Fit | Exception = fit(posterior.problem)
            except InputError as error:
                best = error
            scored = add_scores(diagnosed_afresh(posterior), posterior, None, numbers, seed)
            outcomes[label] = Outcome(posterior.problem, best, scored, numbers)
            bar.update()
    return Comparison(outcomes, model_prior)
