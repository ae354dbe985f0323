"""Checkpoints and folders of format 1. All that this module knows of that format is frozen.

They kept only digests of their run, so a call is recognised by computing those as format 1 did. A folder's
fits were flat vectors, in a layout for each family of models.
"""

import json
import re
from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from bayeslie.catalogue.records import to_record
from bayeslie.data.names import listing
from bayeslie.inference.runtime.identity import Identity, fingerprints
from bayeslie.inference.runtime.settings import Settings
from bayeslie.likelihood.origin import TreeOrigin
from bayeslie.likelihood.priors import Prior
from bayeslie.likelihood.problem import Problem
from bayeslie.results.record import Record

type Arrays = dict[str, np.ndarray]

# Where each parameter of one process lay. Then came the lengths, any other matrices, and any free rates.
_PLACES: dict[str, int | list[int] | slice] = {
    "relative_rates": [1, 2, 3, 4, 6, 7, 8, 9, 11, 12, 13, 14],
    "exchangeabilities": [1, 2, 3, 6, 7, 11],
    "frequencies": slice(16, 20),
    "gamma_shape": 20,
    "p_invariant": 21,
    "invariant_frequencies": slice(22, 26),
    "root_frequencies": slice(26, 30),
}
_MATRIX, _LENGTHS = 20, 30
_OF_PROCESS = (*_PLACES, "class_weights", "class_steps")
_ROOTS = {
    "given": "rooted as given",
    "own": "with its root",
    "outgroup": "rooted on the outgroup",
    "midpoint": "rooted at the midpoint",
    "each edge": "rooted on each edge in turn",
}


def _suffixes(problem: Problem) -> list[str]:
    """What the names of each part's parameters ended in."""
    plain = [re.sub(r"\W+", "_", name).strip("_") for name, *_ in to_record(problem.model).get("parts", ())]
    is_usable = all(plain) and len(set(plain)) == len(plain)
    return [f"_{name if is_usable else number}" for number, name in enumerate(plain, 1)]


def _order_of_priors(problem: Problem) -> list[str]:
    return [
        *(name + suffix for suffix in _suffixes(problem) for name in _OF_PROCESS),
        *(prefix + name for name in _OF_PROCESS for prefix in ("", "central_")),
        *("part_shares", "branch_length", "central_length", "tree_length", "concentration", "multipliers"),
        *(f"{name}_multipliers" for name in _OF_PROCESS),
    ]


def _origin(origin: TreeOrigin) -> str:
    words: str = "maximum likelihood under GTR+G4" if origin.source == "quick search" else origin.source
    words += f" on {origin.n_searched_sites} of the sites, " if origin.n_searched_sites else ", "
    words += "unrooted, with edges pointing as if " * origin.directed_only
    if origin.rooting == "arbitrary":
        words += f"with edges pointing away from {origin.outgroup[0]}"
    elif origin.rooting == "unrooted":
        words += "unrooted" + ", with the outgroup on one side" * (
            origin.is_sampled and len(origin.outgroup) > 1
        )
    else:
        words += _ROOTS[origin.rooting]
    return words + (f", without {listing(list(origin.left_out))} (no data)" if origin.left_out else "")


def _specification(problem: Problem) -> str:
    priors, origin = Record.of(problem).priors, problem.sites.origin
    # A parameter that format 1 did not know comes last, and matches no digest.
    ordered = {name: priors[name] for name in [*_order_of_priors(problem), *priors] if name in priors}
    plain = {
        "model": to_record(problem.model),
        "priors": ordered,
        "rooted": problem.sites.tree.rooted,
        "origin": _origin(origin),
        "left_out": origin.left_out,
        "tree_sampled": origin.is_sampled,
    }
    return json.dumps(plain, default=Prior.to_record)


def _settings(settings: Settings, draws: int | None) -> str:
    return (
        f"Settings(draws={draws}, tune={settings.tune}, chains={settings.chains}, "
        f"target_accept={settings.target_accept}, first_draws={settings.first_draws})"
    )


def folder_identity(problems: Sequence[Problem], settings: Settings | None, blocks: str) -> Identity:
    """`blocks` is their digest, or empty."""
    text = "" if settings is None else _settings(settings, settings.draws)
    return fingerprints(problems, _specification) | {"settings": text + blocks}


def checkpoint_identity(problem: Problem, settings: Settings, options: Mapping[str, object]) -> Identity:
    texts = [
        _settings(settings, None),
        *(repr(options[key]) for key in ("outgroup", "prior_only") if key in options),
    ]
    return fingerprints([problem], _specification) | {
        "settings": f"({', '.join(texts)})",
        "constraint": options.get("constraint"),
    }


def is_old_checkpoint(groups: xr.DataTree) -> bool:
    return "numbers" in groups.attrs


def _groups(problem: Problem) -> list[str]:
    """The groups of edges in their order, or none if the model has none."""
    assignment = to_record(problem.model).get("assignment", ())
    return sorted(dict.fromkeys(assignment), key=lambda name: name != "background")


def upgraded_checkpoint(old: xr.DataTree, problem: Problem, n_chains: int) -> xr.DataTree:
    """Its draws stand. It kept no tuning, so its chains warm up again and go on from their last draws."""
    numbers, groups = json.loads(old.attrs["numbers"]), {}
    for number in range(n_chains):
        draws = old.children[str(number)].to_dataset() if str(number) in old else xr.Dataset()
        if "group" in draws.dims:
            draws = draws.isel(
                group=list(map(_groups(problem).index, map(str, problem.coordinates["group"])))
            )
        groups[f"chain{number}/draws"] = draws
        if "targets" in numbers:
            groups[f"chain{number}/tuning"] = xr.Dataset(
                {
                    "target_accept": numbers["targets"][0],
                    "discarded": 0,
                    "n_settled": draws.sizes.get("draw", 0),
                }
            )
    return xr.DataTree.from_dict(groups | {"/": xr.Dataset(attrs={"goal": numbers["draws"]})})


def _process(values: np.ndarray, n_edges: int, n_free_rates: int) -> Arrays:
    weights, steps = np.split(values[len(values) - 2 * n_free_rates :], 2)
    named = {name: values[place] for name, place in _PLACES.items()}
    return named | {
        "branch_length": values[_LENGTHS:][:n_edges],
        "class_weights": weights,
        "class_steps": steps,
    }


def _joint(values: np.ndarray) -> Arrays:
    """The matrices, and then the frequencies at the root of variable sites and of invariable ones."""
    variable, invariable = values[-8:-4], values[-4:]
    return {
        "transition_matrix": values[:-8].reshape(-1, 4, 4),
        "frequencies": variable / variable.sum(),
        "p_invariant": invariable.sum(),
        "invariant_frequencies": invariable / invariable.sum()
        if invariable.any()
        else variable / variable.sum(),
    }


def fit_parameters(problem: Problem, values: np.ndarray) -> Arrays:
    """A stored fit's parameters by name, among others that its model may lack."""
    if to_record(problem.model).get("substitution", {}).get("joint"):
        return _joint(values)
    problem, n_edges = problem.without_prior, problem.sites.tree.n_edges
    sizes = {each.name: each.start.size for each in problem.parameters}
    if suffixes := _suffixes(problem):
        first = n_edges + len(suffixes)
        named = {"branch_length": values[:n_edges], "part_shares": values[n_edges:first]}
        for suffix in suffixes:
            n_free_rates = sizes.get(f"class_weights{suffix}", 0)
            own = values[first:][: _LENGTHS + n_edges + 2 * n_free_rates]
            named |= {name + suffix: each for name, each in _process(own, n_edges, n_free_rates).items()}
            first += len(own)
        return named
    named, groups = _process(values, n_edges, sizes.get("class_weights", 0)), _groups(problem)
    starts = [0, *(_LENGTHS + n_edges + _MATRIX * number for number in range(len(groups) - 1))]
    for each in problem.parameters:
        if each.name in _PLACES and each.dims[:1] in (("group",), ("edge",)):
            in_order = (starts[groups.index(str(label))] for label in problem.coordinates[each.dims[0]])
            named[each.name] = np.array([values[start:][_PLACES[each.name]] for start in in_order])
    return named
