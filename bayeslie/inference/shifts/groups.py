"""One model under any assignment of edges to groups."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayeslie.catalogue.heterogeneous import BACKGROUND, Heterogeneous
from bayeslie.catalogue.model import Description
from bayeslie.catalogue.partitioned import Partitioned
from bayeslie.data import Tree
from bayeslie.likelihood.parameters import Priors
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.sites import Sites
from bayeslie.results.fit import Fit


def regimes(tree: Tree, shifts: tuple[int, ...]) -> np.ndarray:
    """Each edge's group, if group i + 1 starts on the edge ``shifts[i]``."""
    starts, groups = {edge: number for number, edge in enumerate(shifts, 1)}, [0] * (tree.n_edges + 1)
    for edge, above in reversed(list(enumerate(tree.parent.tolist()))):
        groups[edge] = starts.get(edge, groups[above])
    return np.array(groups[:-1])


class Regrouping:
    """For a resolved heterogeneous `model`, whose own groups are ignored; `name` is that of its base.

    `unshifted` is the maximum of that base, if it is known.
    """

    def __init__(self, sites: Sites, model: Description, name: str, unshifted: Fit | None = None) -> None:
        self.sites, self.model, self.name, self.unshifted = sites, model, name, unshifted
        first = model.part_models[0]
        assert isinstance(first, Heterogeneous)
        self.is_tilted, self.share = first.is_tilted, first.share

    def _problem(
        self, assignment: Sequence[str], names: Sequence[str], label: str, priors: Priors, free_root: bool
    ) -> Problem:
        def regrouped(model: Heterogeneous) -> Heterogeneous:
            own = replace(model, assignment=tuple(assignment), names=tuple(names), label=label)
            return own.with_free_root() if free_root else own

        model = self.model
        assert isinstance(model, Partitioned | Heterogeneous)
        return Problem(
            self.sites,
            model.with_models(regrouped, label) if isinstance(model, Partitioned) else regrouped(model),
            priors,
        )

    def problem(self, groups: Sequence[int], n_groups: int, priors: Priors) -> Problem:
        """Group 0 is the background, which the root has. Any group may be empty."""
        names = [BACKGROUND, *(f"shift{number}" for number in range(1, n_groups))]
        label = f"{self.name} in {n_groups} group{'s' * (n_groups > 1)}" + f", same {self.share}" * bool(
            self.share
        )
        return self._problem([names[group] for group in groups], names, label, priors, False)

    def by_edge(self, priors: Priors) -> Problem:
        """With a group for each edge and no background, which can hold the process under any shifts."""
        labels = self.sites.tree.edge_labels
        return self._problem(labels, labels, f"{self.name} with shifts", priors, not self.is_tilted)


def transfer(source: Problem, values: np.ndarray, target: Problem, origins: np.ndarray) -> np.ndarray:
    """The target's values, if each of its groups is as the source's group of this number is."""
    result, known = target.start.copy(), source.workspace.parameters
    for each in target.free:
        if (own := known.get(each.name)) is None:
            continue
        if not each.by_group:
            result[each.slots] = values[own.slots]
            continue
        # The background has no row of tilts, and an edge that is in it keeps the even tilt of the start.
        rows = origins[-len(each.slots) :] - (len(source.workspace.labels["group"]) - len(own.slots))
        result[each.slots[rows >= 0]] = values[own.slots[rows[rows >= 0]]]
    return result
