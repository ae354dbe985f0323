"""A folder that keeps each finished fit of a sweep, so that a killed run can resume."""

import contextlib
import hashlib
import json
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from bayeslie.errors import InputError
from bayeslie.likelihood.problem import Problem
from bayeslie.results.format1 import old_specification
from bayeslie.results.storage import FORMAT, PathLike, write_text
from bayeslie.seeds import choose_seed

_MANIFEST = "bayeslie.json"


def fingerprints(problems: Sequence[Problem]) -> dict[str, str]:
    """Digests of what problems are made of, under the names by which a refusal calls them."""
    alignment = problems[0].sites.alignment
    parts = {
        "alignment": [json.dumps(alignment.taxa).encode(), alignment.states.tobytes()],
        "tree": [problem.sites.tree.parent.tobytes() for problem in problems],
        "models or priors": [old_specification(problem).encode() for problem in problems],
    }
    return {name: hashlib.sha256(b"".join(pieces)).hexdigest() for name, pieces in parts.items()}


def check_same(path: PathLike, stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
    """Refuse to go on with a run that was begun otherwise. A setting of None takes whatever is stored."""
    if changed := [name for name, value in wanted.items() if value is not None and stored.get(name) != value]:
        raise InputError(f"{path} belongs to a run that differs in its {', '.join(changed)}. Name a new one.")


@contextlib.contextmanager
def warn_if_unwritten(what: str) -> Iterator[None]:
    """A full disk must not cost the work that is still in memory."""
    try:
        yield
    except InputError as error:
        warnings.warn(f"The run goes on without its {what}: {error}", UserWarning, 3)


class Folder:
    """With no path, it keeps nothing."""

    def __init__(
        self, path: PathLike | None, problems: Sequence[Problem], settings: str = "", random_seed: Any = 0
    ) -> None:
        if not isinstance(path, str | os.PathLike | None):
            raise InputError(f"folder must be a path, not {path!r}.")
        self.seed, self.path = choose_seed(random_seed), None if path is None else Path(path).expanduser()
        if self.path is None:
            return
        wanted = fingerprints(problems) | {"settings": settings, "format": FORMAT, "seed": self.seed}
        manifest = self.path / _MANIFEST
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if not manifest.exists():
                if any(not each.name.startswith(".") for each in self.path.iterdir()):
                    raise InputError(f"{path} holds other files. Name a new or an empty folder.")
                write_text(json.dumps(wanted, indent=1), manifest, overwrite=False)
            stored = json.loads(manifest.read_text(encoding="utf-8"))
        except (OSError, json.JSONDecodeError) as error:
            raise InputError(f"{path} cannot serve as a results folder: {error}") from None
        check_same(self.path, stored, wanted | {"seed": None if random_seed is None else self.seed})
        self.seed = stored["seed"]

    def file(self, index: int, suffix: str) -> Path | None:
        return None if self.path is None else self.path / f"model{index}.{suffix}"

    def finished(self, index: int, suffix: str) -> Path | None:
        path = self.file(index, suffix)
        return path if path is not None and path.exists() else None
