"""Checking, matching and quoting the names of taxa."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from bayeslie.errors import InputError

QUOTED = r"'(?:[^'\n]|'')*+'" + r'|"[^"\n]*+"'
WORD = re.compile(rf"{QUOTED}|\S++")
NUMBER = r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?"
_MEASURE = re.compile(rf"{NUMBER}%?")
_SHOWN = 5


def checked_taxa(taxa: Iterable[str]) -> tuple[str, ...]:
    """The names as a tuple, provided that each is unique, non-blank text on one line."""
    names = tuple(taxa)
    for number, name in enumerate(names, 1):
        if not isinstance(name, str) or not name.strip() or "\n" in name or "\r" in name:
            raise InputError(f"taxon {number} needs a name of one line of text, not {name!r}")
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"duplicate names: {listing(repeated)}; each taxon needs a unique name")
    return tuple(map(str, names))


def checked_node_names(
    names: Iterable[str | None] | None, n_tips: int, n_nodes: int
) -> tuple[str | None, ...]:
    names = (None,) * n_nodes if names is None else tuple(names)
    given = [name for name in names if name is not None]
    are_lines = all(isinstance(name, str) and name.strip() and not {*"\r\n"} & {*name} for name in given)
    if len(names) != n_nodes or not are_lines or any(names[:n_tips]):
        raise InputError(
            f"{n_nodes} nodes need as many names: None for a tip, and else None or a line of text"
        )
    return names


def is_support(label: str) -> bool:
    """Whether an inner node's label is a number, or several as in 80.5/97 and 1/NA."""
    measures = [each for each in label.split("/") if each not in ("", "NA")]
    return bool(measures) and all(map(_MEASURE.fullmatch, measures))


def match(wanted: Sequence[str], known: Sequence[str]) -> list[int | None]:
    """Each wanted name's place among the known; a space matches an underscore if that is unambiguous."""
    exact = {name: index for index, name in enumerate(known)}
    spare: dict[str, list[int]] = {}
    for name in exact.keys() - set(wanted):
        spare.setdefault(_loose(name), []).append(exact[name])
    claims = Counter(_loose(name) for name in set(wanted) - exact.keys())
    loose = {name: places[0] for name, places in spare.items() if len(places) == claims[name] == 1}
    return [exact.get(name, loose.get(_loose(name))) for name in wanted]


def locate(wanted: Iterable[str], known: Sequence[str], owner: str) -> list[int]:
    """As `match`, but every name must be there. A lone string is one name."""
    names = [wanted] if isinstance(wanted, str) else list(wanted)
    places = match(names, known)
    if absent := [name for name, place in zip(names, places, strict=True) if place is None]:
        raise InputError(f"the {owner} has no taxon {listing(absent, near=known)}")
    return [place for place in places if place is not None]


def listing(names: Sequence[str], near: Sequence[str] = ()) -> str:
    """The first few names for a message, each with its closest spellings among `near`."""
    shown = ", ".join(f"{name!r}{_nearest(str(name), near)}" for name in names[:_SHOWN])
    return shown + (f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else "")


def quote(name: str, underscores: bool = True) -> str:
    """The name as a Newick or NEXUS token. By the standards, a bare underscore stands for a space."""
    is_plain = re.fullmatch(r"[A-Za-z0-9.]+" if underscores else r"[A-Za-z0-9._|/+-]+", name)
    return name if is_plain else "'" + name.replace("'", "''") + "'"


def unquote(token: str) -> str:
    """The name that a Newick or NEXUS token spells. Underscores stay as they were typed."""
    if re.fullmatch(QUOTED, token):
        return token[1:-1].replace(token[0] * 2, token[0])
    return token


def _loose(name: str) -> str:
    # Word processors put in non-breaking spaces, and macOS may store an accent apart from its letter.
    return unicodedata.normalize("NFC", str(name)).replace("\xa0", "_").replace(" ", "_")


def _nearest(name: str, known: Sequence[str]) -> str:
    spelt = {_loose(other).lower(): other for other in known}
    key = _loose(name).lower()
    close = [other for other in spelt if other.startswith(key + "_")][:3]
    close = close or difflib.get_close_matches(key, spelt)
    return f" (nearest: {', '.join(repr(spelt[other]) for other in close)})" if close else ""
