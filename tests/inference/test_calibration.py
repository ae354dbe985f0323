"""Simulation-based calibration (Talts et al. 2018): a true value is equally likely to have any rank.

Truths and alignments are drawn forwards by PyMC, and posteriors by `sample`, which shares none of its priors'
code. The log-likelihood is ranked too, as it catches faults that single parameters miss (Modrák et al. 2023).
"""

import warnings

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeslie as bl
from bayeslie.likelihood.label_switching import exchangeable, order_statistics
from bayeslie.results.recover import recover

pytestmark = pytest.mark.slow

TREE = bl.read_tree("((a:0.1,b:0.1):0.05,(c:0.1,(d:0.1,e:0.1):0.1):0.15);")
MODERATE = {"tree_length": bl.Prior("Gamma", alpha=3, beta=2)}
HALVES = {"a": "1-100", "b": "101-200"}
N_SITES, N_REPLICATES, N_RANKS, THINNING, N_BINS, LEVEL = 200, 200, 100, 5, 10, 0.01


def ranks(model, priors, fitted_priors, truth_seed=1):
    """For each element of each quantity, the number of posterior draws under the truth, in each replicate."""
    placeholder = dict.fromkeys(TREE.taxa, "ACGT" * (N_SITES // 4))
    with bl.build_model(placeholder, model, tree=TREE, priors=priors):
        forward = pm.sample_prior_predictive(N_REPLICATES, random_seed=truth_seed)
    options = {"tree": TREE, "priors": fitted_priors, "chains": 1, "draws": THINNING * (N_RANKS - 1)}
    found = {}
    by_part = [each.values[0] for _, each in sorted(forward["prior_predictive"].items())]
    for seed, states in enumerate(np.concatenate(by_part, axis=1)):
        with warnings.catch_warnings(action="ignore", category=bl.ConvergenceWarning):
            result = bl.sample(bl.Alignment(TREE.taxa, states.T), model, random_seed=seed, **options)
        truth, posterior = forward["prior"].to_dataset().isel(chain=0, draw=seed), recover(result)
        problem = posterior.problem
        values = problem.values({each.name: truth[each.name].values for each in problem.parameters})
        pairs = {name: (each.values[0], truth[name].values) for name, each in result["posterior"].items()}
        if exchangeable(problem):
            # The truth has any labelling, and the draws have one.
            drawn, true = (order_statistics(problem, each) for each in (posterior.draws.values[0], values))
            pairs = {"tree_length": pairs["tree_length"]}
            pairs |= {each.name: (drawn[:, each.slots], true[each.slots]) for each in problem.free}
        pairs["log_likelihood"] = (
            np.array([problem.log_likelihood(draw) for draw in posterior.draws.values[0]]),
            problem.log_likelihood(values),
        )
        for name, (draws, true) in pairs.items():
            under = np.where(draws.std(axis=0) > 1e-9, (draws[::THINNING] < true).sum(axis=0), -1)
            found.setdefault(name, []).append(under.ravel())
    columns = (
        (f"{name}[{at}]", each) for name, rows in found.items() for at, each in enumerate(np.array(rows).T)
    )
    return {name: each for name, each in columns if each.min() >= 0}


def miscalibrated(found):
    """Those whose ranks fail a chi-square test of uniformity, at a level that allows for their number."""
    counts = {name: np.bincount(each * N_BINS // N_RANKS, minlength=N_BINS) for name, each in found.items()}
    return {name: each for name, each in counts.items() if stats.chisquare(each).pvalue < LEVEL / len(found)}


@pytest.mark.parametrize(
    ("model", "priors"),
    [
        ("GTR+I+G4", {}),
        *(
            (name, MODERATE)
            for name in ("GTR+I+G4", "RY5.6b+G4", "WS10.34+I", "12.12", "RBH+I2", "SBH+I2", "BH+I2")
        ),
        (bl.Heterogeneous("HKY+G4", {"shifted": ["c", "d", "e"]}), MODERATE),
        (bl.Heterogeneous("HKY", "edges"), MODERATE),
        *((name, MODERATE) for name in ("MIX{F81,F81}+G2", "MIX{K80+G2,F81+G2}", "SBH+G2", "BH+G2")),
        (bl.Heterogeneous("MIX{K80,F81}", {"shifted": ["c", "d", "e"]}), MODERATE),
        (bl.Partitioned(HALVES, bl.Heterogeneous("F81", "edges")), MODERATE),
        (bl.Partitioned(HALVES, "HKY+G2", link="site_rates", branch_lengths="unlinked"), MODERATE),
    ],
    ids=lambda each: " ".join(each) if isinstance(each, dict) else getattr(each, "name", each),
)
def test_true_values_have_uniform_ranks(model, priors):
    found = ranks(model, priors, priors)
    assert {"log_likelihood[0]", "tree_length[0]"} < set(found)
    # One model in a hundred fails by chance, so a quantity that does is tried alone on fresh truths.
    if suspects := miscalibrated(found):
        again = ranks(model, priors, priors, truth_seed=2)
        assert miscalibrated({name: again[name] for name in suspects}) == {}


def test_a_wrong_prior_is_caught():
    wrong = MODERATE | {"gamma_shape": bl.Prior("Gamma", alpha=2, beta=1)}
    assert "gamma_shape[0]" in miscalibrated(ranks("HKY+G4", MODERATE, wrong))
