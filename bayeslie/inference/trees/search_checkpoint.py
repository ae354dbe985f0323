"""A file from which an unfinished search of trees goes on."""

import contextlib
import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import fields

import numpy as np

from bayeslie.errors import InputError
from bayeslie.inference.runtime.identity import check_same, fingerprints
from bayeslie.inference.runtime.signals import terminable
from bayeslie.inference.trees.climber import Linked
from bayeslie.inference.trees.local_optima import Pool, PoolState
from bayeslie.likelihood.problem import Problem
from bayeslie.results.storage import PathLike, check_free, read_groups, warn_if_unwritten, write_groups
from bayeslie.seeds import Seed, choose_seed

_KIND = "checkpoint"
_SECONDS_BETWEEN = 30.0
_POOLS = ("members", "seen")
_NUMBERS = [each.name for each in fields(PoolState) if each.name not in ("values", *_POOLS)]


class SearchCheckpoint:
    """It holds the pool after its last whole generation, and the splits of each finished replicate.

    With no path, it keeps nothing.
    """

    def __init__(
        self, path: PathLike | None, problem: Problem, random_seed: Seed, options: Mapping[str, object]
    ) -> None:
        self.path, self.seed = path, choose_seed(random_seed)
        self.replicates: dict[str, list[np.ndarray]] = {"bootstrap": [], "ultrafast_bootstrap": []}
        self._pool: tuple[Problem, PoolState] | None = None
        self._stored, self._due = None, time.monotonic() + _SECONDS_BETWEEN
        if path is None:
            return
        self._identity = fingerprints([problem]) | {"sampler": "search", **options}
        if not check_free(path, overwrite=True).exists():
            return
        kind, self._stored = read_groups(path)
        if kind != _KIND:
            raise InputError(f"{path} is not a checkpoint, and would be overwritten. Name another file.")
        stored = json.loads(self._stored.attrs["identity"])
        check_same(path, stored, self._identity | ({} if random_seed is None else {"seed": self.seed}))
        self.seed = stored["seed"]
        for name in self.replicates:
            group = self._stored.children[name].to_dataset()
            self.replicates[name] = np.split(group["split"].values, group["count"].values.cumsum())[:-1]

    def restore(self, pool: Pool) -> None:
        if self._stored is None or "pool" not in self._stored:
            return
        groups, problem = (
            {name: each.to_dataset() for name, each in self._stored.children.items()},
            pool.problem,
        )
        group = groups["pool"]
        members, seen = (
            list(map(Linked, *(groups[name][each].values for each in Linked._fields), strict=True))
            for name in _POOLS
        )
        values = problem.values({each.name: group[each.name].values for each in problem.parameters})
        pool.state = PoolState(values, members, seen, **json.loads(group.attrs["numbers"]))
        self.note(pool)

    def note(self, pool: Pool | None = None) -> None:
        """Say that a generation of this pool, or some replicates, are done."""
        if pool is not None:
            self._pool = pool.problem, pool.state.copy()
        if time.monotonic() > self._due:
            self.write()

    def write(self) -> None:
        if self.path is None:
            return
        import xarray as xr

        groups = {
            name: xr.Dataset(
                {
                    "split": ("splits", np.concatenate([np.zeros(0, np.int64), *each])),
                    "count": ("replicate", np.array(list(map(len, each)), np.int64)),
                }
            )
            for name, each in self.replicates.items()
        }
        if self._pool is not None:
            problem, state = self._pool
            numbers = json.dumps({name: getattr(state, name) for name in _NUMBERS})
            groups["pool"] = xr.Dataset(problem.named(state.values), attrs={"numbers": numbers})
            for name in _POOLS:
                arrays = zip(
                    Linked._fields, map(np.array, zip(*getattr(state, name), strict=True)), strict=True
                )
                groups[name] = xr.Dataset(
                    {key: (("tree", "node")[: each.ndim], each) for key, each in arrays}
                )
        stored = xr.DataTree.from_dict(groups)
        stored.attrs = {"identity": json.dumps(self._identity | {"seed": self.seed})}
        with warn_if_unwritten("checkpoint"):
            write_groups(stored, _KIND, self.path, overwrite=True)
        self._due = time.monotonic() + _SECONDS_BETWEEN

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """It is written at the end of the block, also after Ctrl-C or SIGTERM."""
        try:
            with terminable():
                yield
        finally:
            self.write()
