"""What tells one run from another, so that none goes on from the files of a different one."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence

from bayeslie.catalogue.records import to_record
from bayeslie.errors import InputError
from bayeslie.likelihood.priors import Prior
from bayeslie.likelihood.problem import Problem
from bayeslie.results.record import Record
from bayeslie.results.storage import PathLike

# Plain data, under the names by which a refusal calls them.
type Identity = dict[str, object]


def digest(pieces: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(pieces)).hexdigest()


def _specification(problem: Problem) -> str:
    """It depends neither on the order of parameters nor on any prose, so later versions can repeat it."""
    origin = problem.sites.origin
    tree = [problem.sites.tree.rooted, origin.source, origin.rooting, origin.left_out]
    plain = [to_record(problem.model), Record.of(problem).priors, tree]
    return json.dumps(plain, default=Prior.to_record, sort_keys=True)


def fingerprints(problems: Sequence[Problem], specify: Callable[[Problem], str] = _specification) -> Identity:
    """Digests of what problems are made of."""
    alignment = problems[0].sites.alignment
    return {
        "alignment": digest([json.dumps(alignment.taxa).encode(), alignment.states.tobytes()]),
        "tree": digest(problem.sites.tree.parent.tobytes() for problem in problems),
        "models or priors": digest(specify(problem).encode() for problem in problems),
    }


def check_same(path: PathLike, stored: Mapping[str, object], wanted: Mapping[str, object]) -> None:
    """Refuse to go on with a run that was begun otherwise."""
    if changed := [name for name, value in wanted.items() if stored.get(name) != value]:
        raise InputError(f"{path} belongs to a run that differs in its {', '.join(changed)}. Name a new one.")
