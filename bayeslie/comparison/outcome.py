"""All that a comparison learns of one model."""

import contextlib
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from bayeslie.comparison.criteria import Scores, Units, can_refit, refit_high_k, score, units_of
from bayeslie.comparison.evidence import Evidence, estimate_evidence, evidence_over_trees, whitened
from bayeslie.comparison.screening import Ceiling, bound
from bayeslie.data import Tree, read_tree
from bayeslie.errors import InputError
from bayeslie.inference.mcmc.driver import complete
from bayeslie.inference.mcmc.modes import Target
from bayeslie.inference.mcmc.sampling import NutsSampler
from bayeslie.inference.runtime.settings import Settings
from bayeslie.likelihood.problem import Problem
from bayeslie.results.fit import Fit
from bayeslie.results.labelled import constant_data
from bayeslie.results.labels import BY_DRAW, arranged
from bayeslie.results.record import Record
from bayeslie.results.recover import Posterior, record_of

# A model whose log probability is so far under the best has less than 0.7% of the whole.
NEGLIGIBLE = 5.0


@dataclass(frozen=True, eq=False)
class Outcome:
    """A model that was only screened has no posterior, and one that failed has the reason in its place."""

    problem: Problem
    fit: Fit | Exception
    posterior: xr.DataTree | Exception | None = None
    blocks: np.ndarray | None = None
    estimate: Ceiling | None = None  # of screening

    @property
    def ceiling(self) -> Ceiling:
        return self.estimate or bound(self.fit)

    @property
    def is_ranked(self) -> bool:
        return isinstance(self.posterior, xr.DataTree) and bool(self.posterior.attrs["converged"])

    @property
    def elpd(self) -> float:
        return float(self.scores.loo @ self.units.counts)

    @property
    def log_evidence(self) -> float:
        return float(self.recovered.result.attrs["log_evidence"])

    @property
    def is_sampled(self) -> bool:
        return isinstance(self.posterior, xr.DataTree)

    @cached_property
    def recovered(self) -> Posterior:
        assert isinstance(self.posterior, xr.DataTree)
        return Posterior(self.posterior, record_of(self.posterior), self.problem)

    @property
    def tree(self) -> Tree:
        """With the posterior mean lengths, or else the fitted ones; the consensus if the tree was sampled."""
        if not self.is_sampled:
            sites = self.problem.sites
            return self.fit.tree if isinstance(self.fit, Fit) else sites.origin.with_root(sites.tree)
        if self.recovered.record.sampler == "trees":
            return read_tree(self.recovered.result.attrs["tree"])
        return self.recovered.mean_tree

    @property
    def n_draws(self) -> int:
        return math.prod(self.recovered.result["posterior"].sizes[dim] for dim in BY_DRAW)

    @property
    def units(self) -> Units:
        return units_of(self.problem, self.blocks)

    @cached_property
    def scores(self) -> Scores:
        group = arranged(self.recovered.result.children["scores"], {"unit": range(len(self.units.counts))})
        return Scores(*(group[name].values for name in Scores._fields))


def add_scores(
    result: xr.DataTree, posterior: Posterior, target: Target | None, blocks: np.ndarray | None, seed: int
) -> xr.DataTree:
    """Add a posterior's predictive scores and its evidence to a result that has the verdict on it."""
    units, sampler = units_of(posterior.problem, blocks), posterior.record.sampler
    scores, evidence = score(posterior, units), Evidence(np.nan, np.nan)
    if result.attrs["converged"] and sampler == "trees":
        with contextlib.suppress(InputError):
            evidence = evidence_over_trees(posterior, seed)
    elif result.attrs["converged"] and sampler != "shifts":
        target = target or whitened(posterior)
        evidence = estimate_evidence(target, posterior.draws.values, seed)
    if result.attrs["converged"] and can_refit(posterior.record, units):
        refit_high_k(scores, posterior, units, seed, target)
    result["scores"] = xr.Dataset(
        {name: ("unit", array) for name, array in scores._asdict().items()},
        {"unit": np.arange(len(units.counts))},
    )
    result.attrs |= {"log_evidence": evidence.log_evidence, "evidence_se": evidence.standard_error}
    return result


def sample_and_score(
    problem: Problem, start: np.ndarray, settings: Settings, blocks: np.ndarray | None, seed: int, cores: int
) -> xr.DataTree:
    """A posterior with its scores, without the data."""
    run = NutsSampler(problem, start, settings, seed)
    result = complete(run, cores)
    add_scores(result, Posterior(result, record_of(result), problem), run.posterior, blocks, seed)
    return result.drop_nodes(["observed_data", "constant_data"])


def with_data(result: xr.DataTree, problem: Problem, record: Record, observed: xr.Dataset) -> xr.DataTree:
    """A whole result again, which shares its alignment with the others."""
    groups = {"observed_data": observed, "constant_data": constant_data(problem, record)}
    return result.assign({name: xr.DataTree(group) for name, group in groups.items()})
