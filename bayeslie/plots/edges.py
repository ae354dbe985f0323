"""The numbers that a result has for each edge of its tree."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayeslie.analysis.realisations import realisations
from bayeslie.analysis.rooting import Rooting
from bayeslie.comparison.result import Comparison
from bayeslie.data import Tree
from bayeslie.errors import InputError, check_choice
from bayeslie.kernels.edges import compositions
from bayeslie.results.export import by_edge, edge_variables, fitted_tree, own_supports
from bayeslie.results.fit import Fit
from bayeslie.results.labels import BY_DRAW
from bayeslie.results.record import Sampler
from bayeslie.results.recover import find_record

_DRAWS = 100

type ByEdge = ArrayLike | Mapping[str, float]


class Coloring(NamedTuple):
    """A number for each edge, NaN if it has none. With `groups`, the numbers index those names."""

    values: np.ndarray
    label: str = ""
    is_probability: bool = False
    groups: tuple[str, ...] = ()


def _sampler(result: object) -> Sampler | None:
    return record.sampler if (record := find_record(result)) else None


def _leader(result: object) -> object:
    """A comparison's tree is that of its first model."""
    if not isinstance(result, Comparison):
        return result
    label = result.table.index[0]
    return result.fits[label] if label in result.fits else result.ml_fits.get(label)


def _own_labels(result: object) -> list[str]:
    """Of the edges of a result's own arrays, in their order."""
    if isinstance(result, xr.DataTree) and edge_variables(result) is not None:
        return list(result["posterior"].coords["edge"].values)
    return list(fitted.edge_labels) if (fitted := fitted_tree(result)) else []


def per_edge(result: object, tree: Tree, given: ByEdge, name: str) -> np.ndarray:
    """Numbers in the order of the tree's edges, from numbers by label or in the result's own order."""
    numbers: object = given
    result = _leader(result)
    if isinstance(given, xr.DataArray) and given.dims == ("edge",) and "edge" in given.coords:
        numbers = by_edge(result, tree, dict(given.to_series()))
    elif isinstance(given, Mapping | pd.Series):
        numbers = by_edge(result, tree, dict(given))
    elif (labels := _own_labels(result)) and np.shape(given) == (len(labels),):
        numbers = by_edge(result, tree, dict(zip(labels, np.asarray(given), strict=True)))
    try:
        values = np.array(numbers, float)
    except TypeError, ValueError:
        raise InputError(f"{name} needs a number for each edge, not {given!r}.") from None
    if values.shape != (tree.n_edges,):
        raise InputError(
            f"{name} needs a number for each of the {tree.n_edges} edges, not the shape {values.shape}."
        )
    return np.where(np.isfinite(values), values, np.nan)


def supports_of(result: object, tree: Tree, given: ByEdge | None) -> Mapping[str, np.ndarray]:
    """The measures to draw, by name."""
    if given is not None and not isinstance(given, str):
        return {} if given is False else {"support": per_edge(result, tree, given, "support")}
    own = own_supports(_leader(result), tree)
    if given is None:
        return own
    if not own:
        raise InputError(
            f"This result has no support of its own; give a number for each edge, not {given!r}."
        )
    return {given: own[check_choice("support", given, tuple(own))]}


def _shifts(result: object, tree: Tree) -> Coloring:
    if _sampler(result) == "shifts" and (posterior := edge_variables(result)) is not None:
        values = posterior["shift"].mean(BY_DRAW)
        return Coloring(per_edge(result, tree, values, "color"), "probability of a shift", True)
    if not (isinstance(result, Fit) and result.groups):
        raise InputError(
            'color="shifts" needs the result of sample_shifts or find_shifts, or a heterogeneous fit.'
        )
    numbers = {edge: number for number, edges in enumerate(result.groups.values()) for edge in edges}
    return Coloring(per_edge(result, tree, numbers, "color"), groups=tuple(result.groups))


def _root(result: object, tree: Tree) -> Coloring:
    """The two edges at the root as drawn are one edge of the unrooted tree, and both have its probability."""
    if not isinstance(result, Rooting):
        raise InputError('color="root" needs the result of root_posterior.')
    table, by_split = result.comparison.table, {}
    for label, probability in table["probability"].mask(table["status"] == "screened", 0.0).items():
        sites = result.comparison.outcomes[str(label)].problem.sites
        by_split[sites.tree.splits[sites.root_edges[0]]] = probability
    with_data = (1 << len(sites.tree.taxa)) - 1
    values = [by_split.get(split & with_data, np.nan) for split in tree.splits]
    return Coloring(np.array(values), "probability of the root", True)


def _composition(result: object, tree: Tree) -> Coloring:
    """The proportion of G and C that the model expects at each edge's lower end, over all sites."""
    if isinstance(result, Rooting):
        label, result = result.comparison.table["probability"].fillna(-1).idxmax(), result.comparison
    elif isinstance(result, Comparison):
        label = result.table.index[0]
    if isinstance(result, Comparison):
        result = result.fits[label] if label in result.fits else result.ml_fits[label]
    if not isinstance(result, Fit | xr.DataTree) or _sampler(result) == "trees":
        raise InputError('color="composition" needs a model that was fitted or sampled on one tree.')
    drawn = realisations(result, _DRAWS, None, np.random.default_rng(0))
    sites = drawn[0][0].sites
    total = np.zeros((sites.tree.n_edges + 1, 4))
    for problem, values in drawn[:1] if isinstance(result, Fit) else drawn:
        for part, (matrices, root, invariant) in problem.arrays(values):
            nodes = compositions(np.array(matrices), np.array(root), sites.tree.parent.copy())
            total += (nodes.sum(axis=0) + invariant) * part.sites.alignment.n_sites
    gc = dict(zip(sites.tree.edge_labels, total[:, 1:3].sum(axis=1) / total.sum(axis=1), strict=False))
    return Coloring(per_edge(result, tree, gc, "color"), "expected proportion of G and C")


_COLORINGS = {"shifts": _shifts, "root": _root, "composition": _composition}


def coloring_of(result: object, tree: Tree, given: ByEdge | str | None) -> Coloring | None:
    if given is None:
        has_groups = isinstance(result, Fit) and 1 < len(result.groups) < result.problem.sites.tree.n_edges
        has_shifts = has_groups or _sampler(result) == "shifts"
        given = "root" if isinstance(result, Rooting) else "shifts" if has_shifts else False
    if isinstance(given, str):
        return _COLORINGS[check_choice("color", given, tuple(_COLORINGS))](result, tree)
    if given is False:
        return None
    return Coloring(per_edge(result, tree, given, "color"), str(getattr(given, "name", None) or ""))
