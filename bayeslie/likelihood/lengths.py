"""Branch lengths: the parameters that give each part the length of each edge."""

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from bayeslie.likelihood.parameters import Parameter
from bayeslie.likelihood.scope import Scope
from bayeslie.likelihood.simplex import whole_simplex
from bayeslie.likelihood.workspace import Assignment, Slots


class Member(NamedTuple):
    """A part that is to have the lengths."""

    name: str
    scope: Scope


class FreeLengths:
    """Every edge has a length of its own, which some parts have in common.

    If they are `scaled`, each part has a rate. As in MrBayes, the prior is on the parts' proportions of all
    substitutions, so that the mean rate over their sites is one.
    """

    def __init__(self, name: str, members: Sequence[Member], *, scaled: bool, dim: str) -> None:
        scopes = [each.scope for each in members]
        workspace, sites = scopes[0].workspace, scopes[0].sites
        sizes = np.array([each.sites.weights.sum() for each in scopes])
        self._sizes = sizes / sizes.sum() if len(sizes) > 1 else np.ones(1)
        sketches = np.array([each.sites.sketch.lengths for each in scopes]) * self._sizes[:, None]
        self.name, self._proportions = name, None
        if scaled:
            workspace.labels[dim] = [each.name for each in members]
            start, information = sketches.sum(axis=1) / sketches.sum(), sizes.sum() * sketches.sum() / 4
            proportions = Parameter(
                "part_shares", "part_shares", (dim,), start, information, simplex=whole_simplex(len(sizes))
            )
            self._proportions = workspace.declare(proportions)
        aliases = (f"branch_length{scopes[0].part}",) * (len(scopes) == 1)
        self.slots = workspace.declare(
            Parameter(
                name,
                "branch_length",
                ("edge",),
                sketches.sum(axis=0),
                (sizes.sum() + 1) / 2,
                pair=sites.root_edges,
                aliases=aliases,
            )
        )
        self.by_part: list[Slots] = [self.slots] * len(scopes)
        if self._proportions is not None:
            rates = workspace.divide(self._proportions, workspace.constant(self._sizes))
            self.by_part = list(workspace.multiply(rates[:, None], self.slots))

    def n_parameters(self, n_distinct_edges: int, held: Container[str]) -> int:
        """Beside the parts' rates, which the model's description counts."""
        return 0 if self.name in held else n_distinct_edges

    def embed(self, by_part: Sequence[np.ndarray], into: Assignment) -> None:
        """Ask for what comes nearest to these lengths of each part."""
        lengths = np.array(by_part) * self._sizes[:, None]
        into.set(self.slots, lengths.sum(axis=0))
        if self._proportions is not None:
            into.set(self._proportions, lengths.sum(axis=1) + 1e-300)
