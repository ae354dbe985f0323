"""A folder that keeps each finished fit of a comparison, so that a killed run can resume."""

import json
import math
import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayeslie.errors import InputError
from bayeslie.inference.runtime import migration
from bayeslie.inference.runtime.identity import Identity, check_same, digest, fingerprints
from bayeslie.inference.runtime.settings import Settings
from bayeslie.likelihood.problem import Problem
from bayeslie.results.fit import Fit
from bayeslie.results.storage import (
    FORMAT,
    PathLike,
    check_free,
    read_groups,
    read_json,
    warn_if_unwritten,
    write_groups,
    write_json,
)
from bayeslie.seeds import Seed, choose_seed

_MANIFEST = "bayeslie.json"
_KIND = "part of a comparison"


class Folder:
    """Each problem has a file for its ML fit and one for its posterior. With no path, it keeps nothing.

    A file that is damaged, or that belongs to another model or run, counts as absent.
    """

    def __init__(
        self,
        path: PathLike | None,
        problems: Sequence[Problem],
        settings: Settings | None = None,
        blocks: np.ndarray | None = None,
        random_seed: Seed = 0,
    ) -> None:
        if not isinstance(path, str | os.PathLike | None):
            raise InputError(f"folder must be a path, not {path!r}.")
        self.problems, self.seed = problems, choose_seed(random_seed)
        self.path: Path | None = None
        self._is_old = False  # begun in format 1, whose files do not say where they belong
        if path is None:
            return
        folder, by_block = Path(path).expanduser(), "" if blocks is None else digest([blocks.tobytes()])
        identity = fingerprints(problems) | {"settings": settings and settings.identity(), "blocks": by_block}
        if (stored := _manifest(folder)) is None:
            with warn_if_unwritten("folder"):
                write_json(identity | {"format": FORMAT, "seed": self.seed}, folder / _MANIFEST)
                self.path = folder
        else:
            self.path, self._is_old = folder, stored.get("format") == 1
            wanted = migration.folder_identity(problems, settings, by_block) if self._is_old else identity
            check_same(folder, stored, wanted | ({} if random_seed is None else {"seed": self.seed}))
            if not isinstance(seed := stored.get("seed"), int):
                raise InputError(f"{folder / _MANIFEST} is damaged. Name a new folder.")
            self.seed = seed
        self._run = digest([json.dumps([identity, self.seed], sort_keys=True).encode()])

    def _owner(self, index: int) -> str:
        return f"model {index} ({self.problems[index].model.name}) of run {self._run}"

    def _read[Stored](self, name: str, read: Callable[[Path], Stored | None]) -> Stored | None:
        """`read` gives None for a file of another model."""
        if self.path is None or not (path := self.path / name).exists():
            return None
        try:
            if (stored := read(path)) is not None:
                return stored
            fault = f"{path} belongs to another model or run."
        except InputError as error:
            fault = str(error)
        except LookupError, TypeError, ValueError:
            fault = f"{path} is damaged."
        warnings.warn(f"{fault} Its model is fitted again.", UserWarning, 3)
        return None

    def read_fit(self, index: int) -> Fit | None:
        return self._read(f"model{index}.json", lambda path: self._fit(index, read_json(path)))

    def _fit(self, index: int, stored: dict[str, Any]) -> Fit | None:
        problem = self.problems[index].without_prior
        if self._is_old and "owner" not in stored:
            named = migration.fit_parameters(self.problems[index], np.array(stored["values"], float))
        elif stored["owner"] == self._owner(index):
            named = {name: np.array(each, float) for name, each in stored["parameters"].items()}
        else:
            return None
        best = Fit(
            problem,
            problem.values(named),
            stored["log_likelihood"],
            stored["converged"],
            tuple(stored["trace"]),
        )
        # The one check that format 1 allows.
        if "owner" in stored or math.isclose(
            problem.log_likelihood(best.values), best.log_likelihood, abs_tol=1e-3
        ):
            return best
        return None

    def write_fit(self, index: int, fit: Fit) -> None:
        if self.path is None:
            return
        stored = {
            "owner": self._owner(index),
            "log_likelihood": fit.log_likelihood,
            "converged": fit.converged,
            "trace": fit.trace,
            "parameters": {
                name: array.tolist() for name, (_, array) in fit.problem.describe(fit.values).items()
            },
        }
        with warn_if_unwritten("folder"):
            write_json(stored, self.path / f"model{index}.json")

    def read_posterior(self, index: int) -> xr.DataTree | None:
        return self._read(f"model{index}.nc", lambda path: self._posterior(index, *read_groups(path)))

    def _posterior(self, index: int, kind: str, groups: xr.DataTree) -> xr.DataTree | None:
        if self._is_old and "owner" not in groups.attrs:
            own = (_KIND, self.problems[index].model.name, self.seed)
            return groups if (kind, groups.attrs["model"], groups.attrs["random_seed"]) == own else None
        return groups if groups.attrs.pop("owner", None) == self._owner(index) else None

    def write_posterior(self, index: int, result: xr.DataTree) -> None:
        if self.path is None:
            return
        owned = result.copy()
        owned.attrs["owner"] = self._owner(index)
        with warn_if_unwritten("folder"):
            write_groups(owned, _KIND, self.path / f"model{index}.nc", overwrite=True)


def _manifest(folder: Path) -> Identity | None:
    """What a folder says of its run. A new or empty one has none, and is made ready."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        names = [each.name for each in folder.iterdir() if not each.name.startswith(".")]
    except OSError as error:
        raise InputError(f"{folder} cannot serve as a results folder: {error}") from None
    if _MANIFEST in names:
        stored = read_json(folder / _MANIFEST)
        if stored.get("format") not in range(1, FORMAT + 1):
            raise InputError(f"{folder / _MANIFEST} is damaged, or is of a later version of bayeslie.")
        return stored
    if names:
        raise InputError(f"{folder} holds other files. Name a new or an empty folder.")
    check_free(folder / _MANIFEST, overwrite=False)
    return None
