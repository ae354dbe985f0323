"""The labels of a mixture's components spoil neither its verdict, nor its summaries, nor its evidence."""

import itertools

import arviz as az
import numpy as np
import pymc as pm
import pytest
import twin
from scipy.special import logsumexp

import bayeslie as bl

STAR = bl.read_tree("(a:0.3,b:0.5,c:0.8);")
HELD = {"branch_length": "tree"}
TRANSITIONS = np.eye(4)[[2, 3, 0, 1]]


def k80(proportion):
    """With this proportion of the exchangeabilities on the two transitions."""
    return TRANSITIONS * proportion / 2 + (1 - TRANSITIONS) * (1 - proportion) / 4


def sites(*components, n_sites):
    """Equally many under each rate matrix."""
    states = [
        bl.simulate(
            STAR, n_sites // len(components), rate_matrix=each * (1 - np.eye(4)), random_seed=at
        ).states
        for at, each in enumerate(components)
    ]
    return bl.Alignment(STAR.taxa, np.hstack(states))


def f81_patterns(frequencies, patterns):
    """Probabilities (..., pattern), in closed form."""
    stays = np.exp(-STAR.lengths / (1 - (frequencies**2).sum(axis=-1, keepdims=True)))
    total = 0
    for centre in range(4):
        product = frequencies[..., centre, None]
        for tip, bases in enumerate(patterns):
            own = stays[..., tip, None]
            product = product * (own * (bases == centre) + (1 - own) * frequencies[..., bases])
        total = total + product
    return total


def assert_evidence(alignment, model, exact, error, seed=1):
    result = bl.sample(alignment, model, tree=STAR, priors=HELD, random_seed=seed)
    estimate = bl.evidence(result)
    assert np.hypot(estimate.standard_error, error) < 0.1
    assert estimate.log_evidence == pytest.approx(exact, abs=4 * np.hypot(estimate.standard_error, error))


@pytest.mark.parametrize(
    ("proportions", "n_sites"),
    [pytest.param((0.7,), 300, marks=pytest.mark.slow), ((0.05, 0.98), 600), ((0.3, 0.9), 200)],
    ids=["one component too many", "far apart", "overlapping"],
)
def test_the_evidence_of_two_components_against_quadrature(proportions, n_sites):
    alignment = sites(*map(k80, proportions), n_sites=n_sites)
    patterns = bl.Alignment(STAR.taxa, alignment.patterns)
    nodes, weights = np.polynomial.legendre.leggauss(80)
    nodes, logs = (nodes + 1) / 2, np.log(weights / 2)
    own = np.exp([twin.site_logs(patterns, STAR, k80(node)) for node in nodes])
    grid = [
        np.log(weight * own[:, None] + (1 - weight) * own) @ np.bincount(alignment.site_pattern)
        for weight in nodes
    ]
    exact = logsumexp(grid + logs[:, None, None] + logs[:, None] + logs)
    assert_evidence(alignment, "MIX{K80,K80}", exact, 0.003)


@pytest.mark.parametrize("n_sources", [1, 2])
@pytest.mark.parametrize(
    "components", [("F81", "F81", "F81"), pytest.param(("F81", "JC", "F81"), marks=pytest.mark.slow)]
)
def test_the_evidence_of_too_many_components_against_draws_from_the_prior(components, n_sources):
    sources = [np.tile(each, (4, 1)) for each in ([0.55, 0.3, 0.1, 0.05], [0.05, 0.1, 0.15, 0.7])]
    alignment, generator = sites(*sources[:n_sources], n_sites=30), np.random.default_rng(0)
    frequencies = generator.dirichlet(np.ones(4), (200_000, 3))
    frequencies[:, np.array(components) == "JC"] = 0.25
    each = f81_patterns(frequencies, np.log2(alignment.patterns).astype(int))
    logs = np.log(np.einsum("dc,dcp->dp", generator.dirichlet(np.ones(3), len(each)), each)) @ np.bincount(
        alignment.site_pattern
    )
    ratios = np.exp(logs - logs.max())
    exact, error = logs.max() + np.log(ratios.mean()), ratios.std() / ratios.mean() / np.sqrt(len(ratios))
    assert_evidence(alignment, f"MIX{{{','.join(components)}}}", exact, error)


@pytest.fixture(scope="module")
def two_sources():
    return sites(
        *(np.tile(each, (4, 1)) for each in ([0.6, 0.2, 0.1, 0.1], [0.1, 0.1, 0.2, 0.6])), n_sites=800
    )


def assert_tells_the_components_apart(result):
    assert az.rhat(result["posterior"]["frequencies_c1"]).max() < 1.01
    means = sorted(result["posterior"][f"frequencies_c{at}"].sel(base="A").mean() for at in (1, 2))
    np.testing.assert_allclose(means, [0.1, 0.6], atol=0.07)


def test_our_draws_keep_one_labelling(two_sources):
    result = bl.sample(two_sources, "MIX{F81,F81}", tree=STAR, priors=HELD, random_seed=1)
    assert_tells_the_components_apart(result)
    by_source = bl.component_probabilities(result).values[:, 0].reshape(2, -1).mean(axis=1)
    assert abs(np.subtract(*by_source)) > 0.4


def test_chains_of_pymc_with_opposite_labels_have_converged_and_can_be_relabelled(two_sources):
    sides = [[0.6, 0.2, 0.1, 0.1], [0.1, 0.1, 0.2, 0.6]]
    starts = [
        {"frequencies_c1": one, "frequencies_c2": other} for one, other in itertools.permutations(sides)
    ]
    with bl.build_model(two_sources, "MIX{F81,F81}", tree=STAR, priors=HELD):
        result = pm.sample(
            chains=2,
            cores=1,
            tune=300,
            initvals=starts,
            nuts_sampler="pymc",
            random_seed=1,
            progressbar=False,
            compute_convergence_checks=False,
        )
    assert az.rhat(result["posterior"]["frequencies_c1"]).max() > 1.5
    assert_tells_the_components_apart(bl.relabel(result))
    ours = bl.sample(two_sources, "MIX{F81,F81}", tree=STAR, priors=HELD, random_seed=1)
    # Warnings fail a test, so this shows that the verdict is good too.
    assert bl.evidence(result).log_evidence == pytest.approx(bl.evidence(ours).log_evidence, abs=0.1)
    assert np.abs(bl.component_probabilities(result) - 0.5).mean() > 0.25
