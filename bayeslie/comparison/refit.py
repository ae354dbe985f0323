"""Leave-one-out scores where Pareto smoothing fails.

For sites, one more run samples a mixture of the posterior and of the posteriors that each leave out one
such site (Silva and Zanella 2023). Importance weights from that mixture are bounded, so have no heavy tail.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import expit, log_expit, logsumexp

from bayeslie.comparison.evidence import bridge, estimate_evidence, evidence_of_run
from bayeslie.inference.mcmc.chains import draw_points
from bayeslie.inference.mcmc.modes import Target
from bayeslie.inference.mcmc.sampling import NutsSampler
from bayeslie.inference.runtime.settings import Settings
from bayeslie.inference.trees.sampling import sample_again
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.transitions import NO_WEIGHTS
from bayeslie.results.recover import Posterior

_DRAWS = 1000
_FEWEST_EFFECTIVE = 50


class _LeftOut:
    """Stands in for a problem's likelihood. Scores near the true ones give the parts equal weights."""

    def __init__(self, problem: Problem, patterns: np.ndarray, scores: np.ndarray) -> None:
        self.problem, self.patterns, self.scores = problem, patterns, scores
        self.few = problem.restricted(patterns)

    def proportions(self, values: np.ndarray) -> tuple[np.ndarray, float]:
        """The log proportion of each part of the mixture, the full posterior last; and of their sum."""
        logs = np.append(self.scores - self.few.evaluate(values, NO_WEIGHTS)[2], 0.0)
        whole = np.logaddexp.reduce(logs)
        return logs - whole, whole

    def evaluate(self, values: np.ndarray, counts: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        with np.errstate(invalid="ignore"):
            proportions, whole = self.proportions(values)
        if not np.isfinite(whole):
            return -np.inf, np.zeros(len(values)), np.full(len(self.problem.counts), -1e300)
        weights = counts.copy()
        if len(weights):
            weights[self.patterns] -= np.exp(proportions[:-1])
        _, gradient, logs = self.problem.evaluate(values, weights)
        # Every site takes a share, as a density without its gradient is summed from the patterns' logs.
        logs += whole / self.problem.counts.sum()
        return logs @ self.problem.counts, gradient, logs


def _left_out(log_weights: np.ndarray) -> np.ndarray:
    """From each draw's weights under the posteriors without each site, and last under the full one."""
    totals = logsumexp(log_weights, axis=0)
    effective = np.exp(2 * totals - logsumexp(2 * log_weights, axis=0))
    enough = np.minimum(effective[:-1], effective[-1]) >= _FEWEST_EFFECTIVE
    return np.where(enough, totals[-1] - totals[:-1], np.nan)


def refit_sites(posterior: Target, patterns: np.ndarray, scores: np.ndarray, seed: int) -> np.ndarray:
    """The left-out log density of one site of each of these patterns; NaN where the run says too little."""
    mixture = _LeftOut(posterior.problem, patterns, scores)
    target = posterior.with_likelihood(mixture)
    values = target.values(draw_points(target, _DRAWS, (seed, 0, 1)))
    return scores + _left_out(np.array([mixture.proportions(each)[0] for each in values]))


def refit_sites_over_trees(posterior: Posterior, patterns: np.ndarray, seed: int) -> np.ndarray:
    """Moves of subtrees need a plain likelihood, so the mixture is of two runs: with all, and with none."""
    problem = posterior.problem
    rest = sample_again(problem.without(np.bincount(patterns, minlength=len(problem.counts))), seed)
    lower, upper = (
        each.draws.pattern_logs(patterns) for each in (replace(posterior, result=rest), posterior)
    )
    logs, together = np.vstack([lower, upper]), bridge(lower.sum(axis=1), upper.sum(axis=1))[0]
    odds = logs.sum(axis=1) - together + math.log(len(upper) / len(lower))
    # The draws that either run could have made.
    if not rest.attrs["converged"] or expit(-np.abs(odds)).sum() < _FEWEST_EFFECTIVE:
        return np.full(len(patterns), np.nan)
    return _left_out(log_expit(odds)[:, None] - np.pad(logs, ((0, 0), (0, 1))))


def refit_blocks(posterior: Target, values: np.ndarray, members: sparse.csc_array, seed: int) -> np.ndarray:
    """Each block's left-out log density: the evidence of all sites, less that of the others."""
    problem, scores = posterior.problem, []
    whole = estimate_evidence(posterior, values, seed).log_evidence
    for block in range(members.shape[0]):
        rest = problem.without(members[[block]].toarray()[0])
        run = NutsSampler(rest, posterior.origin, Settings(chains=2, first_draws=500), seed)
        without = evidence_of_run(run, seed)
        scores.append(np.nan if without is None else whole - without.log_evidence)
    return np.array(scores)
