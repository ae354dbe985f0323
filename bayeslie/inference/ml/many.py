"""Maximum likelihood for many models, each started from those nested in it."""

import contextlib
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslie.catalogue.nesting import immediate, nesting_order
from bayeslie.inference.ml.maximum import fit
from bayeslie.inference.runtime.folder import Folder
from bayeslie.inference.runtime.workers import Workers
from bayeslie.likelihood.problem import Problem
from bayeslie.progress import progress
from bayeslie.results.fit import Fit
from bayeslie.results.storage import write_text

_NESTED_STARTS = 2


def _optimum(problem: Problem, nested: list[Fit]) -> dict[str, Any]:
    """Plain numbers, so that a worker does not send back its copy of the data."""
    best = fit(problem, nested)
    if not np.isfinite(best.log_likelihood):
        raise ValueError("the alignment is impossible under the fixed values")
    numbers = {"log_likelihood": float(best.log_likelihood), "converged": bool(best.converged)}
    return numbers | {"values": best.values.tolist(), "trace": best.trace}


def _revive(problem: Problem, record: dict[str, Any]) -> Fit:
    best = Fit(problem.without_prior, **record)
    return replace(best, values=np.array(best.values), trace=tuple(best.trace))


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
    results: dict[int, Any] = {}
    for index, problem in enumerate(problems):
        if path := folder.finished(index, "json"):
            with contextlib.suppress(json.JSONDecodeError):
                results[index] = _revive(problem, json.loads(path.read_text(encoding="utf-8")))

    def nested(index: int) -> list[Fit]:
        fits = [
            results[each] for each in np.flatnonzero(below[index]).tolist() if isinstance(results[each], Fit)
        ]
        return sorted(fits, key=lambda each: -each.log_likelihood)[:_NESTED_STARTS]

    with progress(len(problems), "maximum likelihood", "models", progressbar) as bar:
        bar.update(len(results))
        for depth in range(depths.max() + 1):
            wave = [int(index) for index in np.flatnonzero(depths == depth) if index not in results]
            tasks = [(problems[index], nested(index)) for index in wave]
            for position, record in workers.attempt(_optimum, tasks, later=int(np.sum(depths > depth))):
                index = wave[position]
                results[index] = record if isinstance(record, Exception) else _revive(problems[index], record)
                if (path := folder.file(index, "json")) and not isinstance(record, Exception):
                    write_text(json.dumps(record), path, overwrite=True)
                bar.update()
    return [results[index] for index in range(len(problems))]
