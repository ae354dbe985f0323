"""Every kind of edge process, site model and partition, in combination."""

import numpy as np
import pytensor
import pytest
import twin
from combinations import COMBINATIONS, HALVES, data_for, random_values

import bayeslie as bl
from bayeslie.inference.mcmc.density import LogPosterior
from bayeslie.inference.prepare import build_problem
from bayeslie.likelihood.transitions import NO_WEIGHTS
from bayeslie.results.labelled import labelled

each_combination = pytest.mark.parametrize("model", COMBINATIONS, ids=str)


@each_combination
def test_the_likelihood_is_the_plain_twins(small, model):
    alignment, generator = data_for(model, small[0]), np.random.default_rng(1)
    problem = build_problem(alignment, model, small[1])
    for form in {problem, problem.without_prior}:
        values = random_values(form, generator)
        expected = twin.composed_logs(
            alignment, form.sites.tree, form.model, labelled(form, form.describe(values))
        )
        np.testing.assert_allclose(
            form.evaluate(values, NO_WEIGHTS)[2][form.site_pattern], expected, atol=1e-9
        )
        assert form.evaluate(values, form.counts)[0] == pytest.approx(expected.sum())


@each_combination
def test_the_gradient_is_that_of_finite_differences(small, model):
    problem, generator = build_problem(data_for(model, small[0]), model, small[1]), np.random.default_rng(2)
    for form in {problem, problem.without_prior}:
        density = LogPosterior(form, form.start)
        point = generator.normal(0, 0.4, density.size)
        np.testing.assert_allclose(
            density(point)[1], twin.finite_differences(density.value, point, 1e-5), rtol=1e-5, atol=1e-6
        )


def assert_same_density(small, model, mode):
    """The two sets of coordinates are logs of the same numbers, so one is an affine map of the other."""
    alignment, generator = data_for(model, small[0]), np.random.default_rng(3)
    problem, built = (
        build_problem(alignment, model, small[1]),
        bl.build_model(alignment, model, tree=small[1]),
    )
    named = {each.name: each.start for each in problem.parameters}
    for each in problem.free:
        if each.simplex is not None and not each.simplex.is_whole:
            named[each.name] = (each.simplex.centre / each.simplex.sizes)[each.simplex.cells]
    density, variables = LogPosterior(problem, problem.values(named)), built.free_RVs
    assert [each.name for each in variables] == [each.name for each in problem.free]
    given = [each.type() for each in variables]
    transformed = [
        built.rvs_to_transforms[rv].forward(own, *rv.owner.inputs)
        for rv, own in zip(variables, given, strict=True)
    ]
    forward = pytensor.function(given, transformed, mode="FAST_COMPILE")
    logp = built.compile_fn([built.logp(), built.dlogp()], inputs=built.value_vars, point_fn=False, mode=mode)

    def theirs(point):
        values = density.values(point)
        return forward(*(values[each.slots] for each in problem.free))

    flat = np.array(
        [np.concatenate(theirs(point), axis=None) for point in 0.1 * np.eye(density.size + 1, density.size)]
    )
    jacobian = (flat[:-1] - flat[-1]) / 0.1
    for point in generator.normal(0, 0.5, (3, density.size)):
        (value, gradient), (own_value, own_gradient) = logp(*theirs(point)), density(point)
        assert value + np.linalg.slogdet(jacobian)[1] == pytest.approx(own_value, abs=1e-6)
        np.testing.assert_allclose(jacobian @ gradient, own_gradient, rtol=1e-6, atol=1e-6)
    return built, problem, theirs(point), density.values(point)


@each_combination
def test_pymc_has_the_compiled_density_and_reports_the_same(small, model):
    built, problem, point, values = assert_same_density(small, model, "FAST_COMPILE")
    reported = built.replace_rvs_by_values(built.deterministics)
    function = built.compile_fn(
        reported, inputs=built.value_vars, point_fn=False, mode="FAST_COMPILE", on_unused_input="ignore"
    )
    expected = problem.describe(values)
    assert {*expected} == {each.name for each in (*built.deterministics, *built.free_RVs)}
    for variable, array in zip(built.deterministics, function(*point), strict=True):
        np.testing.assert_allclose(
            array, expected[variable.name][1], rtol=1e-7, atol=1e-10, err_msg=variable.name
        )


@pytest.mark.parametrize(
    "model",
    [
        bl.Partitioned(HALVES, {"a": "MIX{K80,F81}*G2", "b": "SBH+G2"}),
        pytest.param(bl.Heterogeneous("MIX{RY5.6b,HKY}", "edges", effect="matrix"), marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_so_has_pymc_when_numba_compiles_it(small, model):
    assert_same_density(small, model, "NUMBA")
