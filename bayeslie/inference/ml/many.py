"""Maximum likelihood for many models, each started from those nested in it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayeslie.catalogue.nesting import immediate, nesting_order
from bayeslie.inference.ml.maximum import fit
from bayeslie.inference.runtime.folder import Folder
from bayeslie.inference.runtime.workers import Workers
from bayeslie.likelihood.problem import Problem
from bayeslie.progress import progress
from bayeslie.results.fit import Fit

_NESTED_STARTS = 2


class _Optimum(NamedTuple):
    """A fit without its problem, so that a worker does not send back its copy of the data."""

    values: np.ndarray
    log_likelihood: float
    converged: bool
    trace: tuple[float, ...]


def _optimum(problem: Problem, nested: list[Fit]) -> _Optimum:
    best = fit(problem, nested)
    if not np.isfinite(best.log_likelihood):
        raise ValueError("the alignment is impossible under the fixed values")
    return _Optimum(best.values, float(best.log_likelihood), bool(best.converged), tuple(best.trace))


def fit_all(
    problems: Sequence[Problem], workers: Workers, folder: Folder, progressbar: bool, *, n_trees: int = 1
) -> list[Fit | Exception]:
    """Each problem's fit, or why it failed. None scores below a model that is nested in it.

    With several trees, the problems are the same models on each tree in turn.
    """
    models = [problem.model for problem in problems[: len(problems) // n_trees]]
    order = np.kron(np.eye(n_trees, dtype=bool), nesting_order(models))
    below, depths = immediate(order).T, np.zeros(len(problems), int)
    for index in np.argsort(order.sum(axis=0)):
        depths[index] = depths[below[index]].max(initial=-1) + 1
    results: dict[int, Fit | Exception] = {
        index: stored for index in range(len(problems)) if (stored := folder.read_fit(index))
    }

    def nested(index: int) -> list[Fit]:
        held = (results[each] for each in np.flatnonzero(below[index]).tolist())
        fits = [each for each in held if isinstance(each, Fit)]
        return sorted(fits, key=lambda each: -each.log_likelihood)[:_NESTED_STARTS]

    with progress(len(problems), "maximum likelihood", "models", progressbar) as bar:
        bar.update(len(results))
        for depth in range(depths.max() + 1):
            wave = [int(index) for index in np.flatnonzero(depths == depth) if index not in results]
            tasks = [(problems[index], nested(index)) for index in wave]
            for position, found in workers.attempt(_optimum, tasks, later=int(np.sum(depths > depth))):
                index = wave[position]
                if isinstance(found, Exception):
                    results[index] = found
                else:
                    results[index] = best = Fit(problems[index].without_prior, *found)
                    folder.write_fit(index, best)
                bar.update()
    return [results[index] for index in range(len(problems))]
