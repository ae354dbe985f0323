"""The marginal likelihood, by bridge sampling (Meng and Wong 1996) from a normal in whitened coordinates."""

import itertools
import math
import warnings
from typing import NamedTuple

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from scipy.optimize import brentq
from scipy.special import expit

from bayeslie.errors import ConvergenceWarning, InputError
from bayeslie.inference.mcmc.chains import draw_points
from bayeslie.inference.mcmc.driver import complete
from bayeslie.inference.mcmc.modes import Target, whitened_target
from bayeslie.inference.mcmc.sampling import NutsSampler
from bayeslie.inference.ml.maximum import first_guess
from bayeslie.inference.runtime.settings import Settings
from bayeslie.inference.runtime.workers import working
from bayeslie.inference.verdict import diagnosed_afresh
from bayeslie.likelihood.label_switching import relabelled
from bayeslie.results.recover import Posterior, record_of, recover
from bayeslie.seeds import Seed, choose_seed

_MOST_DRAWS = 4000
_FEWEST_DRAWS = 100
_WIDEST_GAP = 2.5  # the spread of the log ratio of two densities that one bridge spans well
_RUNG_DRAWS = 1000
_LARGEST_RELATIVE_ERROR = 0.2


class Evidence(NamedTuple):
    """The log of the alignment's probability under a model and its priors, with its Monte Carlo error."""

    log_evidence: float
    standard_error: float


class _Path:
    """The posterior to the power of an inverse temperature, times a normal to the power of one less that."""

    def __init__(
        self, posterior: Target, mean: np.ndarray, sd: np.ndarray, inverse_temperature: float = 1.0
    ) -> None:
        self.posterior, self.size, self.mean, self.sd, self.inverse_temperature = (
            posterior,
            len(mean),
            mean,
            sd,
            inverse_temperature,
        )

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self.posterior(point)
        score, rest = (point - self.mean) / self.sd, 1 - self.inverse_temperature
        return self.inverse_temperature * value - rest * score.dot(
            score
        ) / 2, self.inverse_temperature * gradient - rest * score / self.sd

    def log_ratios(self, points: np.ndarray) -> np.ndarray:
        """Of the posterior to the normal, for points shaped (chain, draw, coordinate)."""
        normal = -(((points - self.mean) / self.sd) ** 2).sum(axis=-1) / 2
        normal -= np.log(self.sd * math.sqrt(2 * math.pi)).sum()
        return np.array([[self.posterior.value(point) for point in chain] for chain in points]) - normal


def _variance_of_mean(terms: np.ndarray) -> float:
    return float(terms.var() / np.nan_to_num(array_stats.ess(terms, method="mean"), nan=terms.size))


def bridge(lower: np.ndarray, upper: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The log ratio of two normalisers, from the densities' log ratio at draws of each.

    Also returned is each draw's influence on it, whose variance gives the error (Frühwirth-Schnatter 2004).
    """
    odds = math.log(upper.size / lower.size)

    def terms(estimate: float) -> tuple[np.ndarray, np.ndarray]:
        return expit(lower - estimate + odds), expit(estimate - upper - odds)

    finite = np.concatenate([lower[np.isfinite(lower)], upper], axis=None)
    estimate = brentq(lambda at: np.subtract(*map(np.sum, terms(at))), finite.min() - 50, finite.max() + 50)
    from_lower, from_upper = terms(estimate)
    return estimate, from_lower / from_lower.mean(), -from_upper / from_upper.mean()


def estimate_evidence(posterior: Target, values: np.ndarray, seed: int) -> Evidence:
    """From posterior draws of the values. Where one bridge is too long, rungs are sampled along the way."""
    points = posterior.points(values[:, :: math.ceil(values[..., 0].size / _MOST_DRAWS)])
    # Draws that shaped the normal would flatter it, so they take no further part.
    shaping, points = np.split(points, [points.shape[1] // 3], axis=1)
    path = _Path(posterior, shaping.mean(axis=(0, 1)), shaping.std(axis=(0, 1)))
    normal = path.mean + path.sd * np.random.default_rng(seed).standard_normal(points.shape)
    rungs = [path.log_ratios(normal), path.log_ratios(np.ascontiguousarray(points))]
    n_steps = math.ceil(rungs[-1].std() / _WIDEST_GAP) or 1
    for step in range(1, n_steps):
        between = _Path(posterior, path.mean, path.sd, step / n_steps)
        rungs.insert(-1, path.log_ratios(draw_points(between, _RUNG_DRAWS, (seed, step))[None]))
    total, influences = 0.0, [np.zeros(rung.shape) for rung in rungs]
    for step, (lower, upper) in enumerate(itertools.pairwise(rungs)):
        estimate, from_lower, from_upper = bridge(lower / n_steps, upper / n_steps)
        total += estimate
        influences[step] += from_lower
        influences[step + 1] += from_upper
    return Evidence(total, math.sqrt(sum(map(_variance_of_mean, influences))))


def whitened(posterior: Posterior) -> Target:
    """The density of a finished posterior, in coordinates that suit its draws."""
    problem = posterior.problem
    return whitened_target(problem, relabelled(problem, posterior.draws.values).mean(axis=(0, 1)))


def evidence_of_run(run: NutsSampler, seed: int) -> Evidence | None:
    """Sample a posterior for the sake of its evidence. There is none if the chains do not converge."""
    result = complete(run)
    if not result.attrs["converged"]:
        return None
    return estimate_evidence(
        run.posterior, Posterior(result, record_of(result), run.problem).draws.values, seed
    )


def evidence_over_trees(posterior: Posterior, seed: int) -> Evidence:
    """The evidence on the commonest topology, times its prior, over its posterior probability (Chib 1995)."""
    problem = posterior.problem
    if math.isnan(posterior.record.log_n_trees):
        raise InputError(
            "The evidence needs the number of topologies, which is not known for this constraint together "
            "with the outgroup or the model's clades. Compare by LOO instead."
        )
    present = (problem.sites.tree.parent == posterior.draws.parents).all(axis=-1).astype(float)
    proportion, error = present.mean(), math.sqrt(_variance_of_mean(present))
    if error > _LARGEST_RELATIVE_ERROR * proportion:
        raise InputError("No topology is common enough to give the evidence. Compare by LOO instead.")
    own = evidence_of_run(NutsSampler(problem, first_guess(problem), Settings(first_draws=600), seed), seed)
    if own is None:
        raise InputError("The posterior on the commonest topology has not converged.")
    log_evidence = own.log_evidence - posterior.record.log_n_trees - math.log(proportion)
    return Evidence(float(log_evidence), math.hypot(own.standard_error, error / proportion))


def evidence(result: xr.DataTree, *, random_seed: Seed = 0) -> Evidence:
    """The marginal likelihood of the model, from the result of `sample`, `pm.sample` or `sample_trees`.

    Unlike LOO, it depends on the priors however much data there is.
    """
    posterior = recover(result)
    record, draws = posterior.record, posterior.draws
    if record.sampler == "shifts":
        raise InputError("The evidence needs one model on one tree, and this chain jumps between several.")
    if record.prior_only or len(draws) < _FEWEST_DRAWS or draws.shape[1] < 12:
        raise InputError(f"The evidence needs at least {_FEWEST_DRAWS} draws from the posterior.")
    if not diagnosed_afresh(posterior).attrs["converged"]:
        warnings.warn("The chains have not converged, so the evidence is in doubt.", ConvergenceWarning, 2)
    with working():
        if record.sampler == "trees":
            return evidence_over_trees(posterior, choose_seed(random_seed))
        return estimate_evidence(whitened(posterior), draws.values, choose_seed(random_seed))
