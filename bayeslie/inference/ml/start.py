"""The estimates of one fit, as the start of another."""

from typing import NamedTuple

import numpy as np

from bayeslie.likelihood.embedding import Estimates, estimates_of, from_estimates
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
        moved = [
            [each._replace(lengths=problem.sites.lengths_from(self.sites, each.lengths)) for each in own]
            for own in self.estimates
        ]
        return from_estimates(problem, moved)
