"""The numbers that a result has for each edge of its tree."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayeslie.analysis.realisations import realisations
from bayeslie.analysis.rooting import Rooting
from bayeslie.comparison.result import Comparison
from bayeslie.data import Tree
from bayeslie.errors import InputError, check_choice
from bayeslie.kernels.edges import compositions
from bayeslie.results.export import by_edge, own_support
from bayeslie.results.fit import Fit

_DRAWS = 100


class Coloring(NamedTuple):
    """A number for each edge, NaN if it has none. With `groups`, the numbers index those names."""

    values: np.ndarray
    label: str = ""
    is_probability: bool = False
    groups: tuple[str, ...] = ()


def _has_trees(result: Any) -> bool:
    return isinstance(result, xr.DataTree) and "trees" in result


def _posterior(result: Any) -> Any:
    return result["posterior"] if isinstance(result, xr.DataTree) and "posterior" in result else {}


def per_edge(result: Any, tree: Tree, given: Any, name: str) -> np.ndarray:
    """Numbers in the order of the tree's edges, from numbers by label or in the result's own order."""
    if isinstance(given, xr.DataArray) and given.dims == ("edge",) and "edge" in given.coords:
        given = given.to_series()
    if isinstance(given, Mapping | pd.Series):
        given = by_edge(tree, dict(given))
    elif (
        "edge" in _posterior(result) and np.shape(given) == (labels := result["posterior/edge"].values).shape
    ):
        given = by_edge(tree, dict(zip(labels, given, strict=True)))
    try:
        values = np.array(given, float)
    except (TypeError, ValueError):
        raise InputError(f"{name} needs a number for each edge, not {given!r}.") from None
    if values.shape != (tree.n_edges,):
        raise InputError(
            f"{name} needs a number for each of the {tree.n_edges} edges, not the shape {values.shape}."
        )
    return np.where(np.isfinite(values), values, np.nan)


def support_of(result: Any, tree: Tree, given: Any) -> np.ndarray | None:
    if given is not None:
        return None if given is False else per_edge(result, tree, given, "support")
    if isinstance(result, Comparison):
        result = result.fits.get(result.table.index[0])
    own = own_support(result, tree)
    return None if own is None else np.array(own, float)


def _shifts(result: Any, tree: Tree) -> Coloring:
    if "shift" in _posterior(result):
        shares = result["posterior/shift"].mean(("chain", "draw"))
        return Coloring(per_edge(result, tree, shares, "color"), "probability of a shift", True)
    if not (isinstance(result, Fit) and result.groups):
        raise InputError(
            'color="shifts" needs the result of sample_shifts or find_shifts, or a heterogeneous fit.'
        )
    numbers = {edge: number for number, edges in enumerate(result.groups.values()) for edge in edges}
    return Coloring(per_edge(result, tree, numbers, "color"), groups=tuple(result.groups))


def _root(result: Any, tree: Tree) -> Coloring:
    """The two edges at the root as drawn are one edge of the unrooted tree, and both have its probability."""
    if not isinstance(result, Rooting):
        raise InputError('color="root" needs the result of root_posterior.')
    table, by_split = result.comparison.table, {}
    for label, share in table["probability"].mask(table["status"] == "screened", 0.0).items():
        sites = result.comparison.outcomes[str(label)].problem.sites
        by_split[sites.tree.splits[sites.root_edges[0]]] = share
    with_data = (1 << len(sites.tree.taxa)) - 1
    shares = [by_split.get(split & with_data, np.nan) for split in tree.splits]
    return Coloring(np.array(shares), "probability of the root", True)


def _composition(result: Any, tree: Tree) -> Coloring:
    """The share of G and C that the model expects at each edge's lower end, over all sites."""
    if isinstance(result, Rooting):
        result, label = result.comparison, result.comparison.table["probability"].fillna(-1).idxmax()
    elif isinstance(result, Comparison):
        label = result.table.index[0]
    if isinstance(result, Comparison):
        result = result.fits[label] if label in result.fits else result.ml_fits[label]
    if isinstance(result, Tree) or _has_trees(result):
        raise InputError('color="composition" needs a model that was fitted or sampled on one tree.')
    drawn = realisations(result, _DRAWS, None, np.random.default_rng(0))
    sites = drawn[0][0].sites
    total = np.zeros((sites.tree.n_edges + 1, 4))
    for problem, values in drawn[:1] if isinstance(result, Fit) else drawn:
        for part, own, columns in problem.pieces(values):
            matrices, root, invariant = part.forward(own)[0]
            nodes = compositions(np.array(matrices), np.array(root), sites.tree.parent.copy())
            total += (nodes.sum(axis=0) + invariant) * len(sites.alignment.states[0, columns])
    shares = dict(zip(sites.tree.edge_labels, total[:, 1:3].sum(axis=1) / total.sum(axis=1), strict=False))
    return Coloring(per_edge(result, tree, shares, "color"), "expected share of G and C")


_COLORINGS = {"shifts": _shifts, "root": _root, "composition": _composition}


def coloring_of(result: Any, tree: Tree, given: Any) -> Coloring | None:
    if given is None:
        has_groups = isinstance(result, Fit) and 1 < len(result.groups) < result.problem.sites.tree.n_edges
        has_shifts = has_groups or "shift" in _posterior(result)
        given = "root" if isinstance(result, Rooting) else "shifts" if has_shifts else False
    if isinstance(given, str):
        return _COLORINGS[check_choice("color", given, tuple(_COLORINGS))](result, tree)
    if given is False:
        return None
    return Coloring(per_edge(result, tree, given, "color"), str(getattr(given, "name", None) or ""))
