"""A file from which an unfinished run goes on."""

import json
from collections.abc import Mapping

import xarray as xr

from bayeslie.errors import InputError
from bayeslie.inference.runtime import migration
from bayeslie.inference.runtime.identity import check_same, fingerprints
from bayeslie.inference.runtime.settings import Settings
from bayeslie.inference.runtime.states import ChainState, RunState, Trace
from bayeslie.likelihood.problem import Problem
from bayeslie.results.storage import PathLike, check_free, read_groups, warn_if_unwritten, write_groups
from bayeslie.seeds import Seed, choose_seed

_KIND = "checkpoint"


class Checkpoint:
    """It holds parameters by name. With no path, it keeps nothing.

    `options` are all else that decides the draws, under the names by which a refusal calls them.
    """

    def __init__(
        self,
        path: PathLike | None,
        problem: Problem,
        settings: Settings,
        random_seed: Seed,
        options: Mapping[str, object],
    ) -> None:
        self.path, self.problem, self.seed = path, problem, choose_seed(random_seed)
        self._stored: xr.DataTree | None = None
        if path is None:
            return
        self._identity = fingerprints([problem]) | {**options, "settings": settings.identity(draws=False)}
        if not check_free(path, overwrite=True).exists():
            return
        kind, groups = read_groups(path)
        if kind != _KIND:
            raise InputError(f"{path} is not a checkpoint, and would be overwritten. Name another file.")
        stored, is_old = json.loads(groups.attrs["identity"]), migration.is_old_checkpoint(groups)
        wanted = migration.checkpoint_identity(problem, settings, options) if is_old else self._identity
        check_same(path, stored, wanted | ({} if random_seed is None else {"seed": self.seed}))
        self.seed = stored["seed"]
        self._stored = migration.upgraded_checkpoint(groups, problem, settings.chains) if is_old else groups

    def read(self) -> RunState | None:
        stored, self._stored = self._stored, None
        if stored is None:
            return None
        chains = [stored.children[f"chain{number}"].children for number in range(len(stored.children))]
        return RunState(
            int(stored.attrs["goal"]),
            [ChainState(*(self._trace(chain.get(name)) for name in ChainState._fields)) for chain in chains],
        )

    def write(self, state: RunState) -> None:
        if self.path is None:
            return
        groups = xr.DataTree.from_dict(
            {
                f"chain{number}/{name}": self._dataset(trace)
                for number, chain in enumerate(state.chains)
                for name, trace in chain._asdict().items()
                if trace
            }
        )
        groups.attrs = {"identity": json.dumps(self._identity | {"seed": self.seed}), "goal": state.goal}
        with warn_if_unwritten("checkpoint"):
            write_groups(groups, _KIND, self.path, overwrite=True)

    def _dataset(self, trace: Trace) -> xr.Dataset:
        if "values" not in trace:
            return xr.Dataset({name: ((name,)[: array.ndim], array) for name, array in trace.items()})
        others = {name: (("edge",)[: array.ndim - 1], array) for name, array in trace.items()}
        del others["values"]
        named = self.problem.named(trace["values"]) | others
        return xr.Dataset({name: (("draw", *dims), array) for name, (dims, array) in named.items()})

    def _trace(self, group: xr.DataTree | None) -> Trace:
        if group is None:
            return {}
        trace = {str(name): array.values for name, array in group.variables.items()}
        if "draw" not in group.sizes:
            return trace
        named = {each.name: trace.pop(each.name) for each in self.problem.parameters}
        return trace | {"values": self.problem.values(named, (group.sizes["draw"],))}
