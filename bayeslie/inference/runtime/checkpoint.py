"""A file from which an unfinished run goes on."""

import json
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import xarray as xr

from bayeslie.errors import InputError
from bayeslie.inference.mcmc.chains import Trace
from bayeslie.inference.runtime.folder import check_same, fingerprints
from bayeslie.inference.runtime.settings import Settings
from bayeslie.likelihood.problem import Problem
from bayeslie.results.storage import PathLike, check_free, read_groups, write_groups
from bayeslie.seeds import choose_seed

_SECONDS_BETWEEN = 30.0
_KIND = "checkpoint"


class Resumable(Protocol):
    """Its state is each chain's "values" and other arrays, by draw, and a few numbers of its own."""

    problem: Problem

    def state(self) -> tuple[list[Trace], dict[str, Any]]: ...

    def resume(self, traces: dict[int, Trace], numbers: dict[str, Any]) -> None: ...


class Checkpoint:
    """It holds each chain's parameters by name. With no path, it keeps nothing."""

    def __init__(
        self, path: PathLike | None, problem: Problem, settings: Settings, random_seed: Any, *options: int
    ) -> None:
        self.path, self.seed = path, choose_seed(random_seed)
        self._stored: Any = None
        self._written = time.monotonic()
        if path is None:
            return
        self._identity = fingerprints([problem]) | {
            "settings": repr((replace(settings, draws=None), *options)),
            "seed": self.seed,
        }
        if Path(check_free(path, overwrite=True)).exists():
            kind, self._stored = read_groups(path)
            if kind != _KIND:
                raise InputError(f"{path} is not a checkpoint, and would be overwritten. Name another file.")
            stored = json.loads(self._stored.attrs["identity"])
            check_same(path, stored, self._identity | {"seed": None if random_seed is None else self.seed})
            self.seed = self._identity["seed"] = stored["seed"]

    def restore(self, run: Resumable) -> None:
        if self._stored is None:
            return
        traces = {}
        for number, group in self._stored.children.items():
            trace = {name: array.values for name, array in group.data_vars.items()}
            named = {each.name: trace.pop(each.name) for each in run.problem.parameters}
            traces[int(number)] = trace | {"values": run.problem.values(named, (group.sizes["draw"],))}
        run.resume(traces, json.loads(self._stored.attrs["numbers"]))

    def keep(self, run: Resumable, *, now: bool = False) -> None:
        if self.path is None or not (now or time.monotonic() - self._written > _SECONDS_BETWEEN):
            return
        groups, (traces, numbers) = xr.DataTree(), run.state()
        for number, trace in enumerate(traces):
            if trace:
                values = trace.pop("values")
                named = {
                    each.name: (("draw", *each.dims), values[:, each.targets[0]])
                    for each in run.problem.parameters
                }
                others = {name: (("draw", "edge")[: array.ndim], array) for name, array in trace.items()}
                groups[str(number)] = xr.Dataset(named | others)
        groups.attrs = {"identity": json.dumps(self._identity), "numbers": json.dumps(numbers)}
        try:
            write_groups(groups, _KIND, self.path, overwrite=True)
        except InputError as error:
            warnings.warn(f"The run goes on without its checkpoint: {error}", UserWarning, 2)
        self._written = time.monotonic()
