"""What a model could reach if it were sampled, from a bound or else from a cheap estimate with its error."""

import math
from typing import NamedTuple

import numpy as np

from bayeslie.comparison.criteria import units_of
from bayeslie.inference.mcmc.laplace import Whitened
from bayeslie.inference.ml.maximum import first_guess
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.transitions import NO_WEIGHTS
from bayeslie.results.fit import Fit

_DRAWS = 50  # in pairs
_STEP = 0.1  # in standard deviations; so near the mode, each site's log-likelihood is linear
_ERRORS = 3.0
_LEAST_ERROR = 1.5  # for what a normal leaves out


class Ceiling(NamedTuple):
    """A model's elpd and log evidence are no higher."""

    elpd: float
    log_evidence: float


def bound(fit: Fit | Exception) -> Ceiling:
    """The maximum of the log-likelihood, if it is known.

    The evidence is a mean of the likelihood. A site's predictive density is the harmonic mean of its
    likelihood over the posterior, which is below the geometric mean, and those multiply to less than the
    maximum.
    """
    top = fit.log_likelihood if isinstance(fit, Fit) and fit.converged else math.inf
    return Ceiling(top, top)


def has_estimate(problem: Problem) -> bool:
    """A normal at one mode is no guide to a hierarchy, whose mass lies far from its mode."""
    return not problem.is_hierarchical


def estimate(problem: Problem, fit: Fit, blocks: np.ndarray | None) -> Ceiling:
    """From the normal at the posterior's mode, with room for the error.

    The elpd is the log-likelihood there, less the variance of each site's (Takeuchi's criterion). The
    evidence is a mean of importance weights, so the largest of them stands above it.
    """
    posterior, units = Whitened(problem, first_guess(problem, fit)), units_of(problem, blocks)
    normal = np.random.default_rng(0).standard_normal((_DRAWS, posterior.size))
    logs = np.array(
        [
            problem.evaluate(each, NO_WEIGHTS)[2]
            for each in posterior.values(np.vstack([0 * normal[:1], _STEP * normal]))
        ]
    )
    logs = logs if units.members is None else logs @ units.members.T
    variances = ((logs[1:] - logs[0]) / _STEP) ** 2 @ units.counts
    error = _ERRORS * variances.std() / math.sqrt(_DRAWS) + _LEAST_ERROR
    weights = [posterior.value(each) + each @ each / 2 for each in (*normal, *-normal)]
    log_evidence = np.nanmax(weights) + posterior.size * math.log(2 * math.pi) / 2 + _LEAST_ERROR
    # A mixture has a mode for each order of its components, and others may be higher than this one.
    sizes = [len(part.site_model.members) for part in problem.parts]
    modes = sum(math.lgamma(size + 1) + (size > 1) * _LEAST_ERROR for size in sizes)
    estimated = logs[0] @ units.counts - variances.mean() + error + modes, log_evidence + modes
    return Ceiling(*np.fmin(estimated, bound(fit)).tolist())
