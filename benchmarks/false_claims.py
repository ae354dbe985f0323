"""How often the defaults say that lineages differ, where only sites do, and where a clade has shifted.

The bootstrap is warp-speed: each alignment gives one replicate, and they are pooled. A test with no verdict,
and a posterior that has not converged, count as wrong.
"""

import itertools
import warnings

import numpy as np
import truths
from common import Row
from scipy.stats import chi2

import bayeslie as bl
from bayeslie.analysis.ratio_tests import steps
from bayeslie.inference.prepare import prepare
from bayeslie.inference.runtime.workers import Workers, working
from bayeslie.progress import silent

CHAINS = [["GTR+I2", "RBH+I2", "SBH+I2", "BH+I2"], ["HKY+G4", "HKY+G4+f0"]]
TESTS = ["homogeneity", "reversibility", "stationarity", "a free root"]
LEVEL = 0.05
N_TESTED, N_VERDICTS, N_POSTERIORS, N_SHIFTED = 200, 40, 7, 100
SIZES = (1000, 5000)
QUIET = {"tree": truths.TREE, "progressbar": False}
CLAIM = "allowed for, lineages differ"


def tests(kind, n_sites, seed, gc_points=0):
    """For each test, the statistic, one replicate's, the degrees of freedom and whether it converged."""
    inputs = prepare(truths.simulate(kind, n_sites, seed, gc_points=gc_points), truths.TREE, None)
    with working():
        every = (
            step for chain in CHAINS for step in steps(inputs, map(bl.parse_model, chain), enriches=True)
        )
        return [(each.statistic, each.replicate((seed,)), each.df, each.converged) for each in every]


def selects(kind, n_sites, seed, gc_points=0):
    alignment = truths.simulate(kind, n_sites, seed, gc_points=gc_points)
    verdict = bl.select(alignment, **QUIET).attrs["verdict"]
    return CLAIM in verdict or ("not known" in verdict and not gc_points)


def finds(kind, n_sites, seed, gc_points=0):
    return (
        len(
            bl.find_shifts(
                truths.simulate(kind, n_sites, seed, gc_points=gc_points), "HKY+G4", **QUIET
            ).groups
        )
        > 1
    )


def samples(kind, n_sites, seed):
    with warnings.catch_warnings(action="ignore"):
        result = bl.sample_shifts(truths.simulate(kind, n_sites, seed), "HKY+G4", random_seed=seed, **QUIET)
    return (result["posterior"]["n_shifts"] > 0).mean() > 0.5 or not result.attrs["converged"]


def compares(kind, n_sites, seed):
    with warnings.catch_warnings(action="ignore"):
        verdict = bl.compare(truths.simulate(kind, n_sites, seed), random_seed=seed, cores=1, **QUIET).verdict
    return CLAIM in verdict or "not known" in verdict


def over(function, cases):
    return np.array(Workers().map(function, list(cases), silent()), float)


def rejections(results, *, no_verdict):
    statistics, drawn, df, converged = results.transpose(2, 1, 0)
    p_values = (1 + (drawn[:, None] >= statistics[..., None]).sum(axis=-1)) / (1 + len(results))
    rejected = (p_values <= LEVEL) & (chi2.sf(statistics, df) <= LEVEL)
    return np.where(converged, rejected, no_verdict).sum(axis=1)


def claims(kind, n_sites, n_tested):
    where, cases = f"{kind}, {n_sites} sites", [(kind, n_sites, seed) for seed in range(n_tested)]
    for test, count in zip(TESTS, rejections(over(tests, cases), no_verdict=True), strict=True):
        yield Row(f"{where}: the test of {test} rejects", count, unit=f"of {n_tested}")
    for name, function in (("select", selects), ("find_shifts", finds)):
        yield Row(
            f"{where}: {name} claims", over(function, cases[:N_VERDICTS]).sum(), unit=f"of {N_VERDICTS}"
        )


def power():
    cases = [(truths.KINDS[seed % 3], 5000, seed, 15) for seed in range(N_SHIFTED)]
    # Replicates are pooled within a truth, since the truths get site models of unlike sizes.
    by_truth = [over(tests, cases[first::3]) for first in range(3)]
    found = {
        "the test of stationarity": sum(rejections(each, no_verdict=False)[2] for each in by_truth),
        "select": over(selects, cases).sum(),
        "find_shifts": over(finds, cases).sum(),
    }
    for name, count in found.items():
        yield Row(f"a clade gains 15 points of G+C: found by {name}", count, unit=f"of {N_SHIFTED}")


def posteriors():
    cases = list(itertools.product(truths.KINDS, SIZES, range(N_POSTERIORS)))
    for name, function in (("sample_shifts", samples), ("compare", compares)):
        yield Row(f"all kinds and sizes: {name} claims", over(function, cases).sum(), unit=f"of {len(cases)}")


def rows():
    for kind, n_sites in itertools.product(truths.KINDS, SIZES):
        yield from claims(kind, n_sites, N_TESTED)
    yield from power()
    yield from posteriors()
    for kind, n_sites in itertools.product(("lengths", "trees"), SIZES):
        yield from claims(kind, n_sites, N_VERDICTS)
