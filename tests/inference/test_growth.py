"""The work of fitting, counted in gradients, hardly grows with the taxa or the parts."""

import tracemalloc

import numpy as np
import pytest
import twin

import bayeslie as bl
from bayeslie.inference.mcmc.laplace import Whitened
from bayeslie.inference.ml.maximum import first_guess
from bayeslie.inference.prepare import build_problem
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.simplex import ConstrainedSimplex

RATES = np.array([[0, 1, 4, 1], [1, 0, 1, 4], [4, 1, 0, 1], [1, 4, 1, 0]]) * [0.3, 0.2, 0.2, 0.3]


@pytest.fixture
def gradients(monkeypatch):
    """A function that calls another, and gives its result and the number of gradients that it took."""
    calls, evaluate = [], Problem.evaluate
    monkeypatch.setattr(Problem, "evaluate", lambda *arguments: calls.append(0) or evaluate(*arguments))

    def counted(function, *arguments, **options):
        calls.clear()
        return function(*arguments, **options), len(calls)

    return counted


def simulated(n_taxa, n_sites, seed):
    tree = twin.random_tree(np.random.default_rng(seed), n_taxa, 0.05).unrooted()
    return bl.simulate(tree, n_sites, rate_matrix=RATES, gamma_shape=0.6, random_seed=seed), tree


@pytest.mark.parametrize("seed", range(3))
def test_ten_times_the_taxa_take_under_twice_the_steps(gradients, seed):
    counts = []
    for n_taxa in (200, 2000):
        alignment, tree = simulated(n_taxa, 500, seed)
        fit, count = gradients(bl.fit_ml, alignment, "GTR+G4", tree=tree)
        assert fit.converged
        assert fit.log_likelihood > bl.log_likelihood(alignment, tree, rate_matrix=RATES, gamma_shape=0.6)
        counts.append(count)
    assert counts[1] < 2 * counts[0]


@pytest.mark.parametrize(
    ("models", "lengths", "n_parts"),
    [(["GTR+G4"], "scaled", 64), (["HKY+I+G4", "JC", "F81+G4"], "scaled", 105), (["HKY+G4"], "unlinked", 32)],
    ids=["alike", "unlike", "unlinked"],
)
def test_many_parts_are_whitened_in_every_direction(gradients, models, lengths, n_parts):
    alignment, tree = simulated(8, 1000 * n_parts, 0)
    parts = {f"part{at}": f"{1000 * at + 1}-{1000 * at + 1000}" for at in range(n_parts)}
    by_part = {name: models[at % len(models)] for at, name in enumerate(parts)}
    problem = build_problem(alignment, bl.Partitioned(parts, by_part, branch_lengths=lengths), tree)
    target, count = gradients(Whitened, problem, first_guess(problem))
    # The whole Hessian takes two gradients for each coordinate.
    assert count < 2 * target.size or lengths == "unlinked"
    hessian = np.array([target(-step)[1] - target(step)[1] for step in 1e-2 * np.eye(target.size)]) / 2e-2
    curvatures = np.linalg.eigvalsh(hessian + hessian.T) / 2
    assert 0.3 < curvatures.min() < curvatures.max() < 3
    points = np.random.default_rng(0).standard_normal((5, target.size))
    np.testing.assert_allclose(target.points(target.values(points)), points, atol=1e-6)


def test_the_simplex_of_many_parts_takes_no_cubic_memory():
    tracemalloc.start()
    simplex = ConstrainedSimplex(np.eye(400))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert simplex.cells.tolist() == list(range(400))
    assert peak < 20 * 8 * 400**2
