import json
from pathlib import Path

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayeslie as bl

MRBAYES = json.loads((Path(__file__).parents[1] / "reference/mrbayes_primates.json").read_text())


def assert_agrees_with_mrbayes(result):
    posterior = result["posterior"]
    ours = {"TL": posterior["tree_length"], "alpha": posterior["gamma_shape"]}
    ours |= {f"pi({base})": posterior["frequencies"].sel(base=base) for base in "ACGT"}
    for pair in posterior["pair"].values:
        ours[f"r({pair[0]}<->{pair[1]})"] = posterior["exchangeabilities"].sel(pair=pair)
    for name, theirs in MRBAYES["posterior GTR+G4"].items():
        draws = ours[name].values
        error = np.sqrt(1 / theirs["ess"] + 1 / az.ess(draws))
        assert abs(draws.mean() - theirs["mean"]) < 3.5 * error * theirs["sd"], name
        assert abs(draws.std() / theirs["sd"] - 1) < 3.5 * error, name


def test_the_posterior_agrees_with_mrbayes(primates, primate_tree):
    result = bl.sample(primates, "GTR+G4", tree=primate_tree, random_seed=1)
    assert result.attrs["converged"]
    assert_agrees_with_mrbayes(result)
    assert "exchangeabilities[AG]" in az.summary(result, var_names="exchangeabilities").index


def test_plain_pymc_agrees_with_mrbayes(primates, primate_tree):
    with bl.build_model(primates, "GTR+G4", tree=primate_tree):
        result = pm.sample(random_seed=1, progressbar=False, chains=2, compute_convergence_checks=False)
    assert_agrees_with_mrbayes(result)
    assert bl.loo(result).elpd == pytest.approx(-5740, abs=20)


@pytest.mark.parametrize(
    ("model", "priors"),
    [
        ("GTR+I+G4", {}),
        ("RY5.6b", {}),
        pytest.param("RY8.8", {}, marks=pytest.mark.slow),
        pytest.param("WS10.34+I2", {}, marks=pytest.mark.slow),
        pytest.param("12.12", {"branch_length": bl.Prior("LogNormal", mu=-2)}, marks=pytest.mark.slow),
        pytest.param("MK9.20a", {"relative_rates": bl.Prior("Dirichlet", a=3)}, marks=pytest.mark.slow),
    ],
)
def test_with_the_likelihood_off_nuts_reproduces_forward_draws(small, model, priors):
    options = {"tree": small[1], "priors": priors}
    sampled = bl.sample(small[0], model, **options, prior_only=True, random_seed=2)["posterior"]
    built = bl.build_model(small[0], model, **options)
    forward = pm.draw([built[name] for name in sampled], 3000, random_seed=3)
    p_values = []
    for name, draws in zip(sampled, forward, strict=True):
        columns = np.moveaxis(sampled[name].values.reshape(*sampled["tree_length"].shape, -1), -1, 0)
        for ours, theirs in zip(columns, draws.reshape(3000, -1).T, strict=True):
            if theirs.std() > 1e-9:
                step = int(np.ceil(2 * ours.size / az.ess(ours)))
                p_values.append(stats.ks_2samp(ours[:, ::step].ravel(), theirs).pvalue)
    assert min(p_values) > 0.01 / len(p_values)


@pytest.mark.slow
def test_both_routes_agree_on_a_lie_markov_model(primates, primate_tree):
    fast = bl.sample(primates, "RY5.6b+I+G4", tree=primate_tree, random_seed=1)["posterior"]
    with bl.build_model(primates, "RY5.6b+I+G4", tree=primate_tree):
        plain = pm.sample(random_seed=1, progressbar=False, chains=4, target_accept=0.9)["posterior"]
    for name in ("tree_length", "p_invariant", "gamma_shape", "relative_rates", "branch_length"):
        error = np.hypot(az.mcse(fast[name]), az.mcse(plain[name]))
        assert (
            abs(fast[name].mean(("chain", "draw")) - plain[name].mean(("chain", "draw"))) < 4 * error
        ).all()


def test_a_seed_fixes_the_result_on_any_number_of_cores(small, monkeypatch):
    monkeypatch.setattr("bayeslie.inference.mcmc.sampling._THREADED_ROWS", 0)
    one, two, other = (
        bl.sample(small[0], "HKY", tree=small[1], random_seed=seed, cores=cores)["posterior"].dataset
        for seed, cores in [(1, 1), (1, 2), (2, 1)]
    )
    xr.testing.assert_identical(one, two)
    assert not one.equals(other)


def test_a_short_run_says_that_it_has_not_converged(small):
    with pytest.warns(bl.ConvergenceWarning, match="ESS is under 400"):
        result = bl.sample(small[0], "HKY", tree=small[1], draws=20, random_seed=1)
    assert not result.attrs["converged"]
    assert result["posterior"].sizes["draw"] == 20


def test_a_run_goes_on_until_it_has_converged(small, monkeypatch):
    monkeypatch.setattr("bayeslie.results.convergence.SMALLEST_ESS", 7000)
    result = bl.sample(small[0], "JC", tree=small[1], random_seed=1)
    assert result.attrs["converged"]
    assert result["posterior"].sizes["draw"] > 1000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"draws": 0}, "draws"),
        ({"target_accept": 2}, "target_accept"),
        ({"random_seed": "one"}, "random_seed"),
        ({"priors": {"frequency": 1}}, "Did you mean frequencies"),
        ({"priors": {"gamma_shape": bl.Prior("Normal", mu=1)}}, "lies between 0"),
        ({"priors": {"gamma_shape": bl.Prior("HalfFlat")}}, "proper"),
        ({"priors": {"frequencies": bl.Prior("Dirichlet", a=[1, 2])}}, "4 proportions"),
        ({"priors": {"exchangeabilities": [1, 2, 3, 4, 5, 6]}}, "constraints"),
    ],
)
def test_wrong_options_are_refused(small, options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.sample(small[0], "HKY+G4", tree=small[1], **options)
