import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import twin
from scipy import stats

import bayeslie as bl
from bayeslie.likelihood.simplex import ConstrainedSimplex


@pytest.fixture(scope="module")
def built(small):
    priors = {"gamma_shape": bl.Prior("LogNormal", mu=0, sigma=1), "p_invariant": 0.25}
    return bl.build_model(small[0], "RY5.6b+I+G4", tree=small[1], priors=priors)


def test_pymc_draws_from_the_prior_and_scores_each_site(small, built):
    alignment, tree = small
    with built:
        result = pm.sample_prior_predictive(3, random_seed=1)
        result["posterior"] = result["prior"]
        pm.compute_log_likelihood(result, progressbar=False)
        replicates = pm.sample_posterior_predictive(result, random_seed=1, progressbar=False)
    drawn = replicates["posterior_predictive"]["alignment"]
    assert drawn.dims == ("chain", "draw", "site", "taxon")
    assert set(np.unique(drawn)) == {1, 2, 4, 8}
    draw = result["prior"].dataset.isel(chain=0, draw=2)
    options = {name: draw[name].values for name in ("rate_matrix", "gamma_shape", "p_invariant")}
    expected = twin.site_logs(alignment, tree.with_lengths(draw["branch_length"].values), **options)
    np.testing.assert_allclose(result["log_likelihood"]["alignment"][0, 2], expected, rtol=1e-9)


def test_the_gradient_of_the_pymc_model(built):
    function = built.logp_dlogp_function(ravel_inputs=True)
    function.set_extra_values({})
    size = sum(each.size for each in built.initial_point().values())
    point = np.random.default_rng(0).normal(size=size) - 1
    expected = twin.finite_differences(lambda moved: function(moved)[0], point)
    np.testing.assert_allclose(function(point)[1], expected, rtol=1e-5, atol=1e-5)


def test_the_likelihood_serves_a_model_of_ones_own(small):
    alignment, tree = small
    with pm.Model() as model:
        rates = pm.Normal("rates", shape=(4, 4))
        shape = pm.Normal("shape")
        bl.PhyloCTMC("sites", tree=tree, rate_matrix=rates, gamma_shape=shape, observed=alignment)
    likelihood = model.observedlogp
    function = model.compile_fn(
        [likelihood, pt.grad(likelihood, model.value_vars[1])], inputs=model.value_vars
    )
    point = {"rates": np.random.default_rng(0).exponential(size=(4, 4)), "shape": 0.8}

    def expected(shape):
        return twin.site_logs(alignment, tree, point["rates"], shape[0]).sum()

    np.testing.assert_allclose(
        function(point), [expected([0.8]), *twin.finite_differences(expected, [0.8])], rtol=1e-6
    )
    for impossible in ({"shape": -1.0}, {"shape": np.nan}, {"rates": -point["rates"]}):
        assert function(point | impossible) == [-np.inf, 0]


def test_wrong_shapes_never_reach_compiled_code(small):
    with pm.Model(), pytest.raises(bl.InputError, match="branch_length must have the shape"):
        bl.PhyloCTMC("a", tree=small[1], rate_matrix=np.ones((4, 4)), branch_length=[1.0], observed=small[0])


@pytest.mark.parametrize("name", ["RY3.4", "RY5.6b", "WS5.7a"])
@pytest.mark.parametrize("power", [1, 2])
def test_a_sliced_dirichlet_against_rejection_sampling(name, power):
    space = ConstrainedSimplex(bl.parse_model(name).substitution.rays)
    concentration = np.full(len(space.sizes), float(power))
    along = (space.vertices - space.centre) @ space.directions.T
    box = stats.uniform(along.min(axis=0), np.ptp(along, axis=0))
    masses = space.centre + box.rvs((400_000, space.dimension), random_state=1) @ space.directions
    weights = (masses > 0).all(axis=1) * masses.prod(axis=1) ** (power - 1)
    log_normaliser = np.log(weights.mean() * np.ptp(along, axis=0).prod())
    assert space.dirichlet(concentration).log_normaliser == pytest.approx(log_normaliser, abs=0.04)
