import arviz as az
import numpy as np
import pytest
import twin

import bayeslie as bl


@pytest.fixture(scope="module")
def comparison():
    generator = np.random.default_rng(1)
    tree = twin.random_tree(generator, 5, 0.2)
    alignment = bl.simulate(tree, 400, rate_matrix=1 - np.eye(4) + 3 * np.eye(4)[[2, 3, 0, 1]], random_seed=1)
    return bl.compare(alignment, ["jc", "K80", "RY3.3b", "K2P"], tree=tree, random_seed=1)


def test_the_table_agrees_with_arviz(comparison):
    fits = {label: bl.add_log_likelihood(fit) for label, fit in comparison.fits.items()}
    theirs, ours = az.compare(fits, round_to="none"), comparison.table
    assert list(ours.index) == list(theirs.index)
    columns = ["elpd", "se", "p", "elpd_diff", "dse"]
    np.testing.assert_allclose(ours[columns], theirs[columns].astype(float), rtol=2e-3)
    np.testing.assert_allclose(ours["weight"], theirs["weight"].astype(float), atol=0.02)


def test_a_wrong_model_is_clearly_last_and_an_alias_counts_once(comparison):
    table = comparison.table
    assert sorted(table.index) == ["K80", "RY3.3b", "jc"]
    assert table.loc["jc", "rank"] == 3
    assert table.loc["jc", "elpd_diff"] < -3 * table.loc["jc", "dse"]
    assert table.loc["K80", "bic"] == comparison.ml_fits["K80"].bic == table["bic"].min()
    assert "given, unrooted" in repr(comparison)


def test_a_comparison_and_its_average_keep_the_given_root(comparison):
    rooted = comparison.ml_fits["RY3.3b"].tree
    for label in ("K80", "RY3.3b"):
        averaged = bl.read_tree(comparison.average({label: 1}, draws=5).attrs["tree"], taxa=rooted.taxa)
        assert averaged.clades == comparison.tree.clades == rooted.clades


def test_a_run_that_has_not_converged_is_not_ranked(small):
    with pytest.warns(bl.ConvergenceWarning, match="not ranked"):
        table = bl.compare(small[0], "JC,HKY", tree=small[1], draws=30, random_seed=1).table
    assert table[["rank", "weight", "elpd_diff"]].isna().all(axis=None)


def test_a_wrong_name_is_refused_before_any_work():
    with pytest.raises(bl.InputError, match=r"Did you mean RY8\.8"):
        bl.compare("no such file", ["GTR", "RY88"])


def test_probabilities_follow_the_evidence_and_the_prior(comparison):
    table = comparison.table
    odds = np.exp(table.loc["K80", "log_evidence"] - table.loc["RY3.3b", "log_evidence"])
    assert table.loc["K80", "probability"] / table.loc["RY3.3b", "probability"] == pytest.approx(odds)
    tilted = comparison.with_model_prior({"ry3.3b": 7}).table["probability"]
    assert tilted["K80"] / tilted["RY3.3b"] == pytest.approx(odds / 7)
    assert bl.evidence(comparison.fits["k2p"]).log_evidence == pytest.approx(
        table.loc["K80", "log_evidence"], abs=0.1
    )
    support = comparison.support()["support"]
    assert support["reversible", "False"] == pytest.approx(table.loc["RY3.3b", "probability"])


def test_pseudo_bma_agrees_with_arviz(comparison):
    fits = {label: bl.add_log_likelihood(fit) for label, fit in comparison.fits.items()}
    theirs = az.compare(fits, method="BB-pseudo-BMA", round_to="none")["weight"].astype(float)
    np.testing.assert_allclose(comparison.weights("pseudo_bma"), theirs, atol=0.03)


def test_the_average_mixes_each_models_own_draws(small):
    result = bl.compare(small[0], "JC+G4,RY3.4,RBH+I", tree=small[1], random_seed=1)
    weights = {"JC+G4": 0.5, "RY3.4": 0.3, "RBH+I": 0.2}
    averaged = result.average(weights)
    posterior = averaged["posterior"].dataset
    assert posterior["model"].to_series().value_counts(normalize=True).to_dict() == pytest.approx(
        weights, abs=1e-3
    )
    for label in weights:
        chosen = (posterior["model"] == label).values
        lengths = posterior["branch_length"].values[chosen].sum(axis=-1)
        own = result.fits[label]["posterior"]["tree_length"].values.ravel()
        assert np.abs(lengths[:, None] - own).min(axis=1).max() < 1e-12
        assert len(np.unique(lengths)) > 0.9 * len(lengths)
    np.testing.assert_allclose(posterior["site_rate"].mean("quarter"), 1)
    assert (posterior["rate_variance"].values[posterior["model"] == "RY3.4"] == 0).all()
    summary = az.summary(averaged, round_to="none")
    assert summary.loc["frequencies[A]", "mean"] == pytest.approx(posterior["frequencies"][..., 0].mean())


def test_screening_samples_the_close_models_and_lists_the_others(primates, primate_tree):
    result = bl.compare(primates, "JC,HKY,HKY+G4,TN+G4", tree=primate_tree, screen=True, random_seed=1)
    assert set(result.fits) == {"HKY+G4", "TN+G4"}
    assert result.table.loc[["JC", "HKY"], "status"].tolist() == ["screened"] * 2
    assert "2 more rows were only fitted" in repr(result)


def test_a_refit_mends_a_high_pareto_k():
    """One site alone shows a difference, so leaving it out moves the posterior far."""
    alignment = {"a": "ACGT" * 10 + "A", "b": "ACGT" * 10 + "C", "c": "ACGT" * 10 + "G"}
    priors = {"branch_length": bl.Prior("Gamma", alpha=0.3, beta=2)}
    # The estimate of k is noisy, and the draws differ between CPUs.
    runs = (bl.compare(alignment, "JC", priors=priors, random_seed=seed) for seed in range(1, 13))
    result = next(each for each in runs if each.outcomes["JC"].scores.pareto_k.max() > 0.7)
    assert result.table["refitted"].item() == 1
    without = bl.sample(
        {name: text[:-1] for name, text in alignment.items()}, "JC", priors=priors, random_seed=1
    )
    exact = result.table["log_evidence"].item() - bl.evidence(without).log_evidence
    assert result.outcomes["JC"].scores.loo[-1] == pytest.approx(exact, abs=0.3)
