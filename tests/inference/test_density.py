import numpy as np
import pytest
import twin

import bayeslie as bl
from bayeslie.comparison.refit import _LeftOut
from bayeslie.inference.mcmc.density import LogPosterior
from bayeslie.inference.mcmc.laplace import Whitened
from bayeslie.inference.prepare import build_problem

OTHER_PRIORS = {
    "gamma_shape": bl.Prior("LogNormal", mu=0, sigma=1),
    "p_invariant": bl.Prior("Uniform", lower=0.1, upper=0.6),
    "branch_length": bl.Prior("Exponential", lam=10),
    "relative_rates": bl.Prior("Dirichlet", a=2),
}


def assert_gradient(function, point, step=1e-5):
    expected = twin.finite_differences(lambda moved: function(moved)[0], point, step)
    np.testing.assert_allclose(function(point)[1], expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("case", ["Jukes-Cantor", "complex eigenvalues", "short edges", "long edges"])
def test_the_likelihood_gradient_where_eigendecomposition_fails(small, case):
    problem = build_problem(small[0], "12.12+I2+G4", small[1], None, None)
    named = {each.name: each.start for each in problem.parameters} | {"relative_rates": np.full(12, 1 / 12)}
    if case != "Jukes-Cantor":
        named["relative_rates"] = (0.1 + np.roll(np.eye(4), 1, axis=1))[np.eye(4) == 0]
    if case.endswith("edges"):
        named["branch_length"] = np.resize([1e-9, 0.1, 1e-6] if case == "short edges" else [8, 0.1, 90], 8)
    values = problem.values(named)
    if case == "complex eigenvalues":
        assert np.linalg.eigvals(problem.describe(values)["rate_matrix"][1]).imag.max() > 0.1
    targets = np.concatenate([each.slots.ravel() for each in problem.parameters])

    def likelihood(logs):
        moved = values.copy()
        moved[targets] *= np.exp(logs)
        value, gradient, _ = problem.evaluate(moved, problem.counts)
        return value, (gradient * moved)[targets]

    assert_gradient(likelihood, np.zeros(len(targets)))


def test_the_gradient_at_an_edge_of_length_zero(small):
    problem = build_problem(small[0], "GTR+G4", small[1], None, None)
    edge, values = problem.parameter("branch_length").slots[-1], problem.start.copy()
    values[edge] = 0
    value, gradient, _ = problem.evaluate(values, problem.counts)
    values[edge] = 1e-9
    assert gradient[edge] == pytest.approx((problem.evaluate(values, problem.counts)[0] - value) / 1e-9, 1e-3)


@pytest.mark.parametrize(
    ("model", "priors"),
    [
        *(
            (model, {})
            for model in ("JC", "TN+I2+G3", "GTR+F+I", "MK10.34+I+G4", "HKY+I+R3+f0", "RBH+I2", "SBH+I", "BH")
        ),
        ("RY5.6b+I+G4", OTHER_PRIORS),
        (bl.Heterogeneous("TN+I+R2", {"a": "t1", "b": "t2"}), {}),
        (bl.Heterogeneous("HKY+G4", "edges"), {}),
        (bl.Heterogeneous("RY5.6b+I", "edges"), {}),
        (bl.Partitioned("codon", {"pos1": "HKY+I", "pos2": "RY3.3b+R2", "pos3": "JC+G4"}), {}),
        ("SBH+I", {"concentration": bl.Prior("Gamma", alpha=2, beta=0.5)}),
    ],
)
def test_the_whitened_gradient(small, model, priors):
    problem = build_problem(small[0], model, small[1], None, priors)
    posterior = Whitened(problem, problem.start)
    point = np.random.default_rng(0).normal(size=posterior.size)
    assert_gradient(posterior, point)
    assert posterior.value(point) == pytest.approx(posterior(point)[0])
    np.testing.assert_allclose(posterior.points(posterior.values(point)), point, atol=1e-7)


@pytest.mark.parametrize("model", ["GTR+I+G4", "RY8.8+I2+G4", "RY5.6b+G4", "SBH+I", "BH"])
def test_extreme_points_never_give_nan(small, model):
    problem = build_problem(small[0], model, small[1], None, None)
    density, generator = LogPosterior(problem, problem.start), np.random.default_rng(0)
    for spread in np.repeat([5, 30, 300, 3000], 100):
        value, gradient = density(generator.normal(size=density.size) * spread)
        assert value == -np.inf or (np.isfinite(value) and not np.isnan(gradient).any())


def test_the_gradient_given_that_sites_are_variable(small):
    problem = build_problem(small[0].variable_sites(), "RY3.4+ASC+G4", small[1])
    density = LogPosterior(problem, problem.start)
    assert_gradient(density, np.zeros(density.size))


@pytest.mark.parametrize("model", ["RY5.6b+I+G4", "SBH+I", bl.Heterogeneous("HKY", "edges")])
def test_a_coarse_curvature_whitens_almost_as_well(primates, primate_tree, model, monkeypatch):
    monkeypatch.setattr("bayeslie.inference.mcmc.laplace._MOST_DENSE", 0)
    problem = build_problem(primates, model, primate_tree)
    posterior = Whitened(problem, problem.start)
    free = np.eye(posterior.size)[np.arange(posterior.size) != posterior.whitening.hyperparameter]
    precision = (
        np.array([posterior(-1e-3 * step)[1] - posterior(1e-3 * step)[1] for step in free]) @ free.T / 2e-3
    )
    curvatures = np.linalg.eigvalsh((precision + precision.T) / 2)
    assert 0.1 < curvatures[0] < curvatures[-1] < 5


def test_a_density_with_sites_left_out_is_the_same_without_its_gradient(small):
    """A mixture with several modes asks for it so, to choose the mode of each draw."""
    problem = build_problem(small[0], "HKY+G4", small[1])
    left_out = _LeftOut(problem, np.array([1, 9]), np.array([-3.0, -9.0]))
    plain = LogPosterior(problem, problem.start)
    density, point = plain.with_likelihood(left_out), np.full(plain.size, 0.1)
    extra = left_out.proportions(plain.values(point))[1]
    assert density.value(point) == pytest.approx(plain.value(point) + extra, abs=1e-8)
    assert density(point)[0] == pytest.approx(density.value(point), abs=1e-8)
