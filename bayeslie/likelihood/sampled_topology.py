"""A model whose topology is one of its parameters."""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayeslie.data import Tree
from bayeslie.likelihood.parameters import Parameter
from bayeslie.likelihood.problem import Arrays, Named, Piece, Problem

_KEPT_CELLS = 2**23  # of the plans of recent topologies


class SampledTopology(Problem):
    """Its values are those of a problem on a fixed binary tree, then the parent of each node."""

    def __init__(self, fixed: Problem) -> None:
        self.fixed, self.sites, self.model, self.priors = fixed, fixed.sites, fixed.model, fixed.priors
        self.parameters, self.free, self.counts = fixed.parameters, fixed.free, fixed.counts
        self._views: dict[bytes, Problem] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_views": {}}

    def with_parents(self, parent: np.ndarray) -> Problem:
        key, views, tree = parent.tobytes(), self._views, self.sites.tree
        view = views.pop(key, None) or self.fixed.on(
            Tree(tree.taxa, parent, tree.lengths, rooted=tree.rooted)
        )
        if len(views) * self.sites.alignment.patterns.size > _KEPT_CELLS:
            del views[next(iter(views))]
        views[key] = view
        return view

    def split(self, values: np.ndarray) -> tuple[Problem, np.ndarray]:
        n_edges = self.sites.tree.n_edges
        return self.with_parents(values[-n_edges:].astype(np.int64)), values[:-n_edges]

    def declare(self) -> list[Parameter]:
        return self.fixed.declare()

    def constants(self) -> np.ndarray:
        return np.append(self.fixed.constants(), self.sites.tree.parent)

    def values(self, named: Mapping[str, Any], draws: tuple[int, ...] = ()) -> np.ndarray:
        values = super().values(named, draws)
        values[..., -self.sites.tree.n_edges :] = named.get("parent", self.sites.tree.parent)
        return values

    def forward(self, values: np.ndarray) -> tuple[Arrays, Callable[..., np.ndarray]]:
        view, own = self.split(values)
        return view.forward(own)

    def pieces(self, values: np.ndarray) -> list[Piece]:
        view, own = self.split(values)
        return view.pieces(own)

    def evaluate(self, values: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        view, own = self.split(values)
        return view.evaluate(own, weights)

    def site_rates(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.fixed.site_rates(values[: -self.sites.tree.n_edges])

    def restricted(self, patterns: np.ndarray) -> "SampledTopology":
        view = copy.copy(self)
        view.fixed = self.fixed.restricted(patterns)
        vars(view).update(counts=view.fixed.counts, _views={})
        return view

    def derive(self, values: np.ndarray) -> Named:
        n_edges = self.sites.tree.n_edges
        own, parents = np.ascontiguousarray(values[:, :-n_edges]), values[:, -n_edges:].astype(np.int64)
        named = self.fixed.derive(own)
        if "node_frequencies" in named:  # these depend on the tree
            each = [
                self.with_parents(parent).derive(draw[None])
                for parent, draw in zip(parents, own, strict=True)
            ]
            named = {
                name: (dims, np.concatenate([draw[name][1] for draw in each]))
                for name, (dims, _) in named.items()
            }
        bulky = ("joint_matrix", "transition_matrix", "node_frequencies")
        return {name: each for name, each in named.items() if name not in bulky} | {
            "parent": (("edge",), parents)
        }

    @property
    def coordinates(self) -> dict[str, list[Any]]:
        """Edges have only numbers: each draw has edges of its own."""
        return {dim: labels for dim, labels in self.fixed.coordinates.items() if dim not in ("edge", "node")}

    @functools.cached_property
    def site_pattern(self) -> np.ndarray:
        return self.fixed.site_pattern

    @property
    def without_prior(self) -> Problem:
        return self.fixed.without_prior

    @property
    def n_parameters(self) -> int:
        return self.fixed.n_parameters
