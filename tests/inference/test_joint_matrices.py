import itertools

import numpy as np
import pymc as pm
import pytest
import twin
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, stats
from scipy.linalg import expm
from scipy.optimize import minimize

import bayeslie as bl
from bayeslie.analysis.departures import is_permuted
from bayeslie.kernels.tilting import tilt


@pytest.fixture(scope="module")
def hominoids(real_data):
    return {"alignment": real_data / "hominoid_nd5_12.fasta", "tree": real_data / "hominoid_best.nwk"}


def twin_logs(alignment, tree, estimates):
    joint = estimates["joint_matrix"].values
    above = joint.sum(axis=2)
    logs = twin.prune_logs(alignment.states, tree.parent, joint / above[..., None], above[-1])
    unchanging = estimates.get("invariant_frequencies", estimates["frequencies"]).values
    return twin.with_invariable(alignment.states, logs, float(estimates.get("p_invariant", 0)), unchanging)


def assert_constraints(estimates, tree, name):
    joint, nodes = estimates["joint_matrix"].values, estimates["node_frequencies"].values
    assert joint.min() >= 0
    np.testing.assert_allclose(joint.sum(axis=-1), nodes[..., tree.parent, :], atol=1e-9)
    np.testing.assert_allclose(joint.sum(axis=-2), nodes[..., :-1, :], atol=1e-9)
    if not name.startswith("BH"):
        assert np.abs(nodes - estimates["frequencies"].values[..., None, :]).max() < 1e-9
    if name.startswith("RBH"):
        np.testing.assert_allclose(joint, joint.mT, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "expected", "n_parameters"),
    [
        ("GTR+I1", -3599.680, 20),
        ("GTR+I2", -3586.392, 23),
        ("RBH+I2", -3549.740, 73),
        ("SBH+I2", -3539.004, 106),
        ("BH+I2", -3509.534, 139),
    ],
)
def test_the_optima_of_the_hominoids(hominoids, model, expected, n_parameters):
    fit = bl.fit_ml(model=model, **hominoids)
    assert fit.log_likelihood == pytest.approx(expected, abs=0.02)
    assert fit.n_parameters == n_parameters
    if "BH" in model:
        assert_constraints(fit.parameters, fit.tree.unrooted(), model)
        assert not bl.edge_table(fit)["labelling_in_doubt"].any()


@pytest.mark.parametrize(
    ("model", "share", "invariable", "variable"),
    [
        ("GTR+I1", 0.55, [0.28, 0.28, 0.14, 0.29], [0.28, 0.28, 0.14, 0.29]),
        ("GTR+I2", 0.51, [0.20, 0.22, 0.21, 0.38], [0.37, 0.34, 0.07, 0.21]),
    ],
)
def test_table_7_of_jayaswal(hominoids, model, share, invariable, variable):
    """The paper stopped up to 0.04 short of the optima; under +I2, on a ridge that trades A for C."""
    best = bl.fit_ml(model=model, **hominoids)
    estimates = best.parameters
    unchanging = estimates.get("invariant_frequencies", estimates["frequencies"])
    ours = [estimates["p_invariant"], *unchanging, *estimates["frequencies"]]
    np.testing.assert_allclose(ours, [share, *invariable, *variable], atol=0.02 if "I2" in model else 0.01)
    theirs = {"p_invariant": share, "frequencies": variable, "invariant_frequencies": invariable}
    held = {name: value for name, value in theirs.items() if name in estimates}
    assert 0 < best.log_likelihood - bl.fit_ml(model=model, **hominoids, fixed=held).log_likelihood < 0.2


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(2, 6), st.sampled_from(["", "+I", "+I2"]))
def test_em_is_monotone_feasible_and_ordered(seed, n_taxa, rates):
    generator = np.random.default_rng(seed)
    tree = twin.random_tree(generator, n_taxa, 0.15, widest=3)
    alignment = twin.random_alignment(generator, tree, 200, ambiguous=0.1)
    previous = bl.fit_ml(alignment, f"GTR{rates}", tree=tree).log_likelihood
    for name in ("RBH", "SBH", "BH"):
        fit = bl.fit_ml(alignment, name + rates, tree=tree)
        assert (np.diff(fit.trace) >= 0).all()
        assert fit.log_likelihood == pytest.approx(
            twin_logs(alignment, fit.tree.unrooted(), fit.parameters).sum()
        )
        assert fit.log_likelihood > previous - 0.01
        assert_constraints(fit.parameters, fit.tree.unrooted(), name)
        previous = fit.log_likelihood


def test_a_general_constrained_optimiser_finds_nothing_higher(small):
    alignment = small[0].take(small[0].taxa[:3])
    fit = bl.fit_ml(alignment, "SBH")

    def loss(point):
        joint = point[4:].reshape(3, 4, 4)
        matrices = joint / joint.sum(axis=2, keepdims=True)
        return -twin.prune_logs(alignment.states, fit.tree.unrooted().parent, matrices, point[:4]).sum() / 150

    def margins(point):
        joint, pi = point[4:].reshape(3, 4, 4), point[:4]
        return np.concatenate([joint.sum(axis=1) - pi, (joint.sum(axis=2) - pi)[:, :3], pi.sum() - 1], None)

    start = np.append(np.full(4, 0.25), np.tile(0.01 + 0.21 * np.eye(4), (3, 1)))
    options = {"bounds": [(1e-9, 1)] * 52, "constraints": {"type": "eq", "fun": margins}, "tol": 1e-10}
    best = minimize(loss, start, method="SLSQP", options={"maxiter": 500}, **options)
    assert fit.log_likelihood == pytest.approx(-150 * best.fun, abs=0.005)


@given(st.integers(0, 2**32), st.sampled_from([1e-8, 0.3, 5]))
def test_tilting_keeps_the_composition_and_the_cross_ratios(seed, length):
    generator = np.random.default_rng(seed)
    rates = twin.normalised(generator.exponential(size=(4, 4)))
    matrix, multipliers = linalg.expm(rates * length), generator.gamma(1, size=(4, 4))
    pi = twin.equilibrium(rates)
    tilted = tilt(matrix[None, None], multipliers.ravel(), pi)[0, 0]
    flux = pi[:, None] * tilted * (1 - np.eye(4))
    np.testing.assert_allclose(flux.sum(axis=0), flux.sum(axis=1), rtol=1e-9)
    np.testing.assert_allclose(tilted.sum(axis=1), 1)
    assert np.linalg.matrix_rank(tilted / (matrix * multipliers), rtol=1e-9) == 1


def test_given_joint_matrices_are_scored_and_simulated(small):
    fit = bl.fit_ml(small[0], "BH+I2", tree=small[1])
    given = {
        name: fit.parameters[name].values for name in ("joint_matrix", "p_invariant", "invariant_frequencies")
    }
    assert bl.log_likelihood(small[0], fit.tree, **given) == pytest.approx(fit.log_likelihood)
    drawn = bl.simulate(fit.tree, 500, **given, random_seed=1)
    assert drawn.sequences == fit.simulate(500, random_seed=1).sequences
    with pytest.raises(bl.InputError, match="composition at its upper node"):
        bl.simulate(fit.tree, 5, joint_matrix=given["joint_matrix"].mT)


def test_a_huge_concentration_gives_back_gtr(small):
    result = bl.sample(small[0], "SBH+I", tree=small[1], priors={"concentration": 1e7}, random_seed=1)
    posterior = result["posterior"].dataset
    lengths, central = posterior["branch_length"].values, posterior["central_length"].values
    # The series for the logarithm fails near saturation, where the length is the LogDet instead.
    unsaturated = central < 1.5
    assert unsaturated.mean() > 0.99
    np.testing.assert_allclose(lengths[unsaturated], central[unsaturated], rtol=0.01)
    assert bl.edge_table(result)["has_rate_matrix"].min() > 0.95
    gtr = bl.sample(small[0], "GTR+I", tree=small[1], random_seed=1)
    assert bl.waic(result).elpd == pytest.approx(bl.waic(gtr).elpd, abs=0.5)


@pytest.mark.parametrize("model", ["SBH+I2", pytest.param("BH", marks=pytest.mark.slow)])
def test_the_pymc_model(small, model):
    priors = {
        "concentration": bl.Prior("Gamma", alpha=20, beta=4),
        "tree_length": bl.Prior("Exponential", lam=1),
    }
    with bl.build_model(small[0], model, tree=small[1], priors=priors):
        result = pm.sample_prior_predictive(2, random_seed=1)
        result["posterior"] = result["prior"]
        pm.compute_log_likelihood(result, progressbar=False)
    draw, tree = (
        result["prior"].dataset.isel(chain=0, draw=1),
        bl.fit_ml(small[0], model, tree=small[1]).tree.unrooted(),
    )
    assert_constraints(draw, tree, model)
    np.testing.assert_allclose(result["log_likelihood"]["alignment"][0, 1], twin_logs(small[0], tree, draw))


@pytest.mark.parametrize("length", [0.01, 0.3, 3])
def test_labels_are_in_doubt_on_every_permuted_edge_and_on_no_edge_of_gtr(length):
    generator, orders = np.random.default_rng(0), list(itertools.permutations(range(4)))
    pi, exchange = generator.dirichlet(np.ones(4), (50, 1)), generator.exponential(size=(50, 4, 4))
    rates = (exchange + exchange.mT) * pi
    natural = expm(length * (rates - rates.sum(axis=-1, keepdims=True) * np.eye(4)))
    assert is_permuted(natural[..., orders].swapaxes(1, 2)).mean(axis=0).tolist() == [0] + [1] * 23


@pytest.mark.slow
@pytest.mark.parametrize("model", ["RBH+I2", "SBH+I2", "BH+I2"])
def test_the_posteriors_of_the_hominoids(hominoids, model):
    result = bl.sample(model=model, **hominoids, random_seed=1)
    posterior = result["posterior"].dataset
    assert result.attrs["rhat"] < 1.01
    assert result.attrs["divergences"] == 0
    assert bl.edge_table(result)["labelling_in_doubt"].max() == 0
    assert_constraints(posterior, bl.read_tree(result.attrs["tree"], taxa=posterior.edge.values[:7]), model)
    assert posterior["p_invariant"].mean() == pytest.approx(0.49, abs=0.02)
    assert posterior["frequencies"].sel(base="G").mean() == pytest.approx(0.075, abs=0.005)


@pytest.mark.parametrize("n_taxa", [5, pytest.param(50, marks=pytest.mark.slow)])
def test_with_the_likelihood_off_the_priors_are_the_stated_ones(n_taxa):
    generator = np.random.default_rng(0)
    tree = twin.random_tree(generator, n_taxa)
    priors = {
        "concentration": bl.Prior("Gamma", alpha=8, beta=2),
        "branch_length": bl.Prior("Exponential", lam=10),
    }
    options = {"tree": tree, "priors": priors, "prior_only": True, "random_seed": 1}
    posterior = bl.sample(twin.random_alignment(generator, tree, 10), "SBH", **options)["posterior"]
    at_tip = posterior["joint_matrix"].values[:, ::4, 0].sum(axis=-1).reshape(-1, 4)
    assert stats.kstest(at_tip, stats.beta(1, 3).cdf).pvalue.min() > 0.002
    assert (
        stats.kstest(posterior["concentration"].values[:, ::8].ravel(), stats.gamma(8, scale=0.5).cdf).pvalue
        > 0.002
    )


def test_bh_does_not_depend_on_how_an_unrooted_tree_is_written(small):
    spellings = ["(t0,t1,(t2,(t3,t4)));", "((t0,t1),t2,(t3,t4));", "(t4,t3,(t2,(t1,t0)));"]
    fits = [bl.fit_ml(small[0], "BH+I", tree=each) for each in spellings]
    assert len({fit.tree.edge_labels for fit in fits}) == 1
    assert np.ptp([fit.log_likelihood for fit in fits]) < 1e-3
