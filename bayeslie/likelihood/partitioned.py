"""A model for each part of an alignment, on shared branch lengths."""

import copy
import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslie.data import Tree
from bayeslie.errors import InputError
from bayeslie.kernels.process import LENGTHS
from bayeslie.likelihood.homogeneous import Homogeneous
from bayeslie.likelihood.parameters import Parameter, Priors
from bayeslie.likelihood.problem import Arrays, Named, Piece, Problem
from bayeslie.likelihood.simplex import tied
from bayeslie.likelihood.sites import Sites


def suffixes(names: Any) -> list[str]:
    """What the parts' variables end in: their names, as far as PyMC and netCDF allow."""
    plain = [re.sub(r"\W+", "_", name).strip("_") for name in names]
    return (
        plain if all(plain) and len(set(plain)) == len(plain) else [str(at + 1) for at in range(len(plain))]
    )


class Parts(Problem):
    """The values are the lengths, each part's share of all substitutions, and then each part's own values.

    As in MrBayes, the prior is on the shares, so that the mean rate over all sites is one.
    """

    def __init__(self, sites: Sites, model: Any, priors: Priors) -> None:
        self.names, self.columns = list(model.partitions), [part.sites for part in model.partitions.values()]
        self.parts: list[Problem] = []
        for name, columns in zip(self.names, self.columns, strict=True):
            try:
                own = Sites(sites.alignment.take_sites(columns), sites.tree, cores=sites.cores)
                if not own.alignment.n_observed_sites:
                    raise InputError("There are only gaps and unknown bases.")
                self.parts.append(Homogeneous(own, model.models[name], {}))
            except InputError as error:
                raise InputError(f"In the part {name!r}: {error}") from None
        sizes = np.array([part.counts.sum() for part in self.parts])
        self.site_shares, self._first = sizes / sizes.sum(), sites.tree.n_edges + len(sizes)
        self._starts = self._first + np.cumsum([0, *(len(part.start) for part in self.parts)])
        super().__init__(sites, model, priors)

    @functools.cached_property
    def counts(self) -> np.ndarray:
        return np.concatenate([part.counts for part in self.parts])

    @functools.cached_property
    def _bounds(self) -> list[int]:
        return np.cumsum([0, *(len(part.counts) for part in self.parts)]).tolist()

    def declare(self) -> list[Parameter]:
        n_edges, parameters = self.sites.tree.n_edges, []
        for part, start, suffix in zip(self.parts, self._starts, suffixes(self.names), strict=False):
            for each in part.declare()[:-1]:
                dims = tuple(f"{dim}_{suffix}" if dim == "rate_class" else dim for dim in each.dims)
                own = replace(each, name=f"{each.name}_{suffix}", prior_name=each.name, dims=dims)
                parameters.append(replace(own, targets=each.targets + start))
        lengths = np.array([part.sites.sketch.lengths for part in self.parts]) * self.site_shares[:, None]
        n_sites, shares = self.counts.sum(), lengths.sum(axis=1) / lengths.sum()
        targets = np.arange(n_edges + len(shares))[None]
        simplex, pair = tied(tuple(range(len(shares)))), self.sites.root_edges
        return [
            *parameters,
            Parameter(
                "part_shares", ("part",), targets[:, n_edges:], shares, n_sites * lengths.sum() / 4, simplex
            ),
            Parameter(
                "branch_length", ("edge",), targets[:, :n_edges], lengths.sum(axis=0), n_sites / 2, pair=pair
            ),
        ]

    def constants(self) -> np.ndarray:
        return np.concatenate([np.zeros(self._first), *(part.constants() for part in self.parts)])

    def _own_values(self, arrays: Any, values: Any) -> Iterator[Any]:
        n_edges = self.sites.tree.n_edges
        for index, share in enumerate(self.site_shares):
            own = values[..., self._starts[index] : self._starts[index + 1]]
            lengths = values[..., :n_edges] * (values[..., n_edges + index, None] / share)
            yield arrays.concatenate([own[..., :LENGTHS], lengths, own[..., LENGTHS + n_edges :]], axis=-1)

    def pieces(self, values: np.ndarray) -> list[Piece]:
        return list(map(Piece, self.parts, self._own_values(np, values), self.columns))

    def gather(self, values: np.ndarray, slopes: list[np.ndarray]) -> np.ndarray:
        n_edges = self.sites.tree.n_edges
        by_length = (
            np.array([each[LENGTHS : LENGTHS + n_edges] for each in slopes]) / self.site_shares[:, None]
        )
        return np.concatenate(
            [values[n_edges : self._first] @ by_length, by_length @ values[:n_edges], *slopes]
        )

    def forward(self, values: np.ndarray) -> tuple[Arrays, Callable[..., np.ndarray]]:
        raise TypeError("Each of the pieces has arrays of its own.")

    def evaluate(self, values: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        results = [
            part.evaluate(own, weights[first:stop])
            for part, own, first, stop in zip(
                self.parts, self._own_values(np, values), self._bounds, self._bounds[1:], strict=False
            )
            if stop > first
        ]
        totals, slopes, logs = zip(*results, strict=True)
        return (
            sum(totals),
            self.gather(values, list(slopes)) if len(weights) else weights,
            np.concatenate(logs),
        )

    def restricted(self, patterns: np.ndarray) -> "Parts":
        view, by_part = copy.copy(self), np.split(patterns, np.searchsorted(patterns, self._bounds[1:-1]))
        view.parts = [
            part.restricted(own - first) if len(own) else part
            for part, own, first in zip(self.parts, by_part, self._bounds, strict=False)
        ]
        vars(view).update(counts=self.counts[patterns], _bounds=np.cumsum([0, *map(len, by_part)]).tolist())
        return view

    def without(self, counts: np.ndarray) -> Problem:
        view: Any = super().without(counts)
        view.parts = list(map(Problem.without, self.parts, np.split(counts, self._bounds[1:-1])))
        return view

    def on(self, tree: Tree) -> Problem:
        view: Any = super().on(tree)
        view.parts = [part.on(tree) for part in self.parts]
        return view

    def _report(self, arrays: Any, values: Any, derived: list[Named]) -> Named:
        n_edges, named = self.sites.tree.n_edges, {}
        for own, suffix in zip(derived, suffixes(self.names), strict=True):
            for name, (dims, array) in own.items():
                if name != "tree_length":
                    named[f"{name}_{suffix}"] = (
                        tuple(f"{d}_{suffix}" if d == "rate_class" else d for d in dims),
                        array,
                    )
        rates = values[..., n_edges : self._first] / self.site_shares
        return named | {
            "part_rate": (("part",), rates),
            "tree_length": ((), values[..., :n_edges].sum(axis=-1)),
        }

    def derive(self, values: np.ndarray) -> Named:
        return self._report(np, values, [part.derive(own) for part, own, _ in self.pieces(values)])

    def symbolic(self, values: Any) -> tuple[list[tuple[Any, Any, Any]], Named]:
        import pytensor.tensor as pt

        results = [
            part.symbolic(own) for part, own in zip(self.parts, self._own_values(pt, values), strict=True)
        ]
        return [arrays[0] for arrays, _ in results], self._report(pt, values, [named for _, named in results])

    def embed(self, other: Problem, values: np.ndarray) -> np.ndarray | None:
        owns = [part.embed(other, values) for part in self.parts]
        if owns[0] is None or len(self.free) < len(self.parameters):
            return None
        return np.concatenate([owns[0][LENGTHS:][: self.sites.tree.n_edges], self.site_shares, *owns])  # type: ignore[list-item]

    def site_rates(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shares, classes = values[self.sites.tree.n_edges : self._first], []
        for (part, own, _), share, size in zip(self.pieces(values), shares, self.site_shares, strict=True):
            classes.append(np.array(part.site_rates(own)) * [[share / size], [size]])
        rates, weights = np.hstack(classes)
        return rates, weights

    @property
    def coordinates(self) -> dict[str, list[Any]]:
        classes = {
            f"rate_class_{suffix}": part.coordinates["rate_class"]
            for part, suffix in zip(self.parts, suffixes(self.names), strict=True)
        }
        return super().coordinates | classes | {"part": self.names}

    @functools.cached_property
    def site_pattern(self) -> np.ndarray:
        patterns = np.empty(self.sites.alignment.n_sites, np.int64)
        for part, columns, first in zip(self.parts, self.columns, self._bounds, strict=False):
            patterns[columns] = first + part.site_pattern
        return patterns

    @property
    def n_classes(self) -> int:
        return max(part.n_classes for part in self.parts)

    @property
    def work(self) -> int:
        return sum(part.work for part in self.parts) // len(self.parts)
