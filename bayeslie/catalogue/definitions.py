"""Reads one TOML file of models, and checks what can be checked without the other files."""

import re
import tomllib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayeslie.catalogue.cone import BASES, OFF_DIAGONAL, TOLERANCE
from bayeslie.catalogue.substitution import EDGE_PARAMETERS, RATE_CODE, Substitution, canonical_code
from bayeslie.errors import InputError


@dataclass
class Definitions:
    """What a file defines. A shorthand (5.6b, RY1.1) is accepted for a name but never shown."""

    models: list[Substitution] = field(default_factory=list)
    shorthands: list[tuple[str, str]] = field(default_factory=list)
    sets: dict[str, list[str]] = field(default_factory=dict)


def read_definitions(text: str) -> Definitions:
    """The models, aliases and sets in the text of a model file."""
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"it is not valid TOML: {error}") from None
    _check_keys("the file", document, set=str, pairings=dict, matrices=dict, models=dict, aliases=dict)
    if not document.get("models"):
        raise InputError("it has no [models] table, or an empty one")
    matrices = {name: _matrix(name, rows) for name, rows in document.get("matrices", {}).items()}
    pairings = {prefix: _order(prefix, bases) for prefix, bases in document.get("pairings", {}).items()}

    found = Definitions()
    for name, row in document["models"].items():
        if isinstance(row, dict) and "basis" in row:
            _check_keys(f"model {name!r}", row, basis=list, set=str)
            variants = _variants(name, _basis(name, row["basis"], matrices), pairings or {"": [0, 1, 2, 3]})
            if len(set(variants)) == 1:
                found.shorthands += [(prefix + name, name) for prefix in pairings]
                variants = [replace(variants[0], name=name)]
            else:
                found.shorthands.append((name, variants[0].name))
        elif isinstance(row, dict) and "joint" in row:
            _check_keys(f"model {name!r}", row, joint=str, set=str)
            if not row["joint"] or row["joint"] not in EDGE_PARAMETERS:
                raise InputError(f'joint in model {name!r} must be "reversible", "stationary" or "general"')
            variants = [Substitution(name, "joint", joint=row["joint"])]
        else:
            variants = [_coded(name, row)]
        found.models += variants
        if set_name := row.get("set", document.get("set")):
            found.sets.setdefault(set_name.lower(), []).extend(model.name for model in variants)

    defined = {model.name: model for model in found.models}
    for name, aliases in document.get("aliases", {}).items():
        if name not in defined:
            raise InputError(f"[aliases] names {name!r}, which is not among {', '.join(defined)}")
        if not isinstance(aliases, list) or not all(isinstance(alias, str) for alias in aliases):
            raise InputError(f"the aliases of {name!r} must be a list of names")
        found.models += [replace(defined[name], name=alias) for alias in aliases]
    return found


def _check_keys(where: str, table: dict[str, Any], **types: type) -> None:
    for key, value in table.items():
        if key not in types:
            hint = " (a name with a dot needs quotes)" if isinstance(value, dict) else ""
            raise InputError(f"{where} has the unknown key {key!r}{hint}; it can have {', '.join(types)}")
        if not isinstance(value, types[key]):
            kind = {"str": "a quoted string", "dict": "a table", "list": "a list"}[types[key].__name__]
            raise InputError(f"{key!r} in {where} must be {kind}")


def _matrix(name: str, rows: Any) -> np.ndarray:
    try:
        matrix = np.array(rows, dtype=float)
    except TypeError, ValueError:
        matrix = np.empty(0)
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all():
        raise InputError(f"matrix {name!r} must be four rows of four finite numbers")
    if np.abs(matrix.sum(axis=1)).max() > TOLERANCE * np.abs(matrix).max():
        raise InputError(f"the rows of matrix {name!r} must sum to zero, not to {matrix.sum(axis=1)}")
    return matrix


def _order(prefix: str, bases: Any) -> list[int]:
    """Where A, C, G and T are among a pairing's rows."""
    if not isinstance(bases, str) or sorted(bases) != list(BASES):
        raise InputError(f"pairing {prefix!r} must be an order of the letters {BASES}, not {bases!r}")
    return [bases.index(base) for base in BASES]


def _basis(name: str, members: list[Any], matrices: dict[str, np.ndarray]) -> np.ndarray:
    for member in members:
        if not isinstance(member, str) or member not in matrices:
            raise InputError(f"model {name!r} uses {member!r}, which is not a name in [matrices]")
    basis = np.array([matrices[member] for member in members])
    if not members or np.linalg.matrix_rank(basis.reshape(-1, 16), rtol=TOLERANCE) < len(members):
        raise InputError(f"the basis of model {name!r} must be one or more linearly independent matrices")
    return basis


def _variants(name: str, basis: np.ndarray, pairings: dict[str, list[int]]) -> list[Substitution]:
    variants = []
    for prefix, order in pairings.items():
        rates = basis[:, order][:, :, order][:, *OFF_DIAGONAL]
        variants.append(Substitution(prefix + name, "lie", basis_rates=tuple(map(tuple, rates.tolist()))))
    return variants


def _coded(name: str, row: Any) -> Substitution:
    if isinstance(row, dict):
        _check_keys(f"model {name!r}", row, code=str, frequencies=str, basis=list, set=str)
    if not isinstance(row, dict) or not re.fullmatch(RATE_CODE, row.get("code", "")):
        raise InputError(f'model {name!r} needs a table with a basis, or a six-digit code such as "010020"')
    frequencies = row.get("frequencies", "estimated")
    if frequencies not in ("estimated", "equal", "empirical"):
        raise InputError(f'the frequencies of model {name!r} must be "estimated", "equal" or "empirical"')
    return Substitution(name, "reversible", canonical_code(row["code"]), frequencies)
