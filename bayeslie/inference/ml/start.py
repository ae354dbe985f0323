"""The estimates of one fit, as the start of another."""

from typing import NamedTuple

import numpy as np

from bayeslie.likelihood.embedding import Estimates, estimates_of, from_estimates
from bayeslie.likelihood.estimates import Estimate
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.sites import Sites
from bayeslie.results.fit import Fit


class Start(NamedTuple):
    """Processes from which to optimise, and the sites on whose tree their lengths are."""

    estimates: Estimates
    sites: Sites

    @classmethod
    def of(cls, fit: Fit) -> "Start":
        return cls(estimates_of(fit.problem, fit.values), fit.problem.sites)

    def values(self, problem: Problem) -> np.ndarray:
        """Matrices by edge are carried only to a model that has some, on the same tree."""
        keeps_edges = np.array_equal(problem.sites.tree.parent, self.sites.tree.parent) and (
            problem.model.lineage_key or problem.model.is_directed
        )

        def moved(each: Estimate) -> Estimate:
            matrices = each.matrices if keeps_edges else each.matrices._replace(by_edge=None, departures=None)
            return each._replace(
                lengths=problem.sites.lengths_from(self.sites, each.lengths), matrices=matrices
            )

        return from_estimates(problem, [list(map(moved, own)) for own in self.estimates])
