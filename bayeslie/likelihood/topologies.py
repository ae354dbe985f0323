"""One problem on many topologies."""

import numpy as np

from bayeslie.data import Tree
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.tree_prior import groups_on

_KEPT_CELLS = 2**23  # of the plans of recent topologies


class Topologies:
    """Views of a problem on other binary trees, of which the most recent are kept."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._views: dict[bytes, Problem] = {}

    def __reduce__(self) -> tuple[type["Topologies"], tuple[Problem]]:
        return Topologies, (self.problem,)

    def _view(self, parent: np.ndarray) -> Problem:
        sites = self.problem.sites
        view = self.problem.on(Tree(sites.tree.taxa, parent, sites.tree.lengths, rooted=sites.tree.rooted))
        held = sites.origin.held
        return view.reassigned(groups_on(parent, held, sites.tree.rooted)) if held else view

    def with_parents(self, parent: np.ndarray) -> Problem:
        key, views = parent.tobytes(), self._views
        view = views.pop(key, None) or self._view(parent)
        if len(views) * self.problem.sites.alignment.patterns.size > _KEPT_CELLS:
            del views[next(iter(views))]
        views[key] = view
        return view
