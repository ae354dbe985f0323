"""One problem on many topologies."""

import numpy as np

from bayeslie.data import Tree
from bayeslie.likelihood.problem import Problem

_KEPT_CELLS = 2**23  # of the plans of recent topologies


class Topologies:
    """Views of a problem on other binary trees, of which the most recent are kept."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._views: dict[bytes, Problem] = {}

    def __reduce__(self) -> tuple[type["Topologies"], tuple[Problem]]:
        return Topologies, (self.problem,)

    def with_parents(self, parent: np.ndarray) -> Problem:
        key, views, sites = parent.tobytes(), self._views, self.problem.sites
        view = views.pop(key, None) or self.problem.on(
            Tree(sites.tree.taxa, parent, sites.tree.lengths, rooted=sites.tree.rooted)
        )
        if len(views) * sites.alignment.patterns.size > _KEPT_CELLS:
            del views[next(iter(views))]
        views[key] = view
        return view
