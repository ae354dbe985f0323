"""One analysis of many alignments."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from bayeslie.data import AlignmentSource, TreeSource
from bayeslie.errors import InputError, InterruptedWarning
from bayeslie.inference.runtime.workers import Workers
from bayeslie.progress import progress

if TYPE_CHECKING:
    from distributed import Client


def _call[Result](
    function: Callable[..., Result], alignment: AlignmentSource, options: dict[str, object]
) -> tuple[Result, list[tuple[str, type[Warning]]]]:
    with warnings.catch_warnings(record=True, action="always") as caught:
        return function(alignment, **options), [(str(each.message), each.category) for each in caught]


def for_each[Result](
    function: Callable[..., Result],
    alignments: Mapping[str, AlignmentSource],
    *,
    trees: Mapping[str, TreeSource] | None = None,
    cores: int | None = None,
    client: "Client | None" = None,
    progressbar: bool = True,
    **options: object,
) -> dict[str, Result | Exception]:
    """Call `select`, `compare` or the like with the same `options` on each alignment, on cores or on Dask.

    `alignments` and `trees` are dicts by gene. A gene that fails has its exception in place of a result.
    """
    if not isinstance(alignments, Mapping) or not (trees is None or set(alignments) <= set(trees)):
        raise InputError("alignments must be a dict by gene, and trees a dict with a tree for each gene.")
    if shared := {"folder", "checkpoint"} & set(options):
        raise InputError(f"Genes cannot share a {shared.pop()}.")
    known = inspect.signature(function).parameters
    options |= {name: value for name, value in {"cores": 1, "progressbar": False}.items() if name in known}
    names, results = list(alignments), {}
    tasks = [
        (function, alignments[name], options | ({"tree": trees[name]} if trees else {})) for name in names
    ]
    with progress(len(tasks), "alignments", "alignments", progressbar) as bar:
        try:
            for index, outcome in Workers(cores, client).attempt(_call, tasks):
                results[index], caught = (
                    (outcome, [(f"failed: {outcome}", UserWarning)])
                    if isinstance(outcome, Exception)
                    else outcome
                )
                for message, category in caught:
                    warnings.warn(f"{names[index]}: {message}", category, 2)
                bar.update()
        except KeyboardInterrupt:
            if not results:
                raise
            warnings.warn(
                "Interrupted: only the genes that had finished have a result.", InterruptedWarning, 2
            )
    return {name: results[index] for index, name in enumerate(names) if index in results}
