import csv
import json
from pathlib import Path

import numpy as np
import pytest
import twin
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayeslie as bl
from bayeslie.kernels.plan import make_plan
from bayeslie.kernels.pruning import prune

REFERENCE = Path(__file__).parents[1] / "reference"
JUKES_CANTOR = 1 - np.eye(4)
seeds = st.integers(0, 2**32)


def random_rates(generator):
    return generator.exponential(size=(4, 4)) * JUKES_CANTOR


def test_every_reference_likelihood(real_data):
    models = json.loads((REFERENCE / "lie_markov.json").read_text())
    examples = {name: model["example_q"] for name, model in models.items()}
    rows = list(
        csv.DictReader((REFERENCE / "fixed_likelihoods.tsv").read_text().splitlines(), delimiter="\t")
    )
    assert len(rows) > 99
    for row in rows:
        value = bl.log_likelihood(
            real_data / f"{row['data']}.fasta",
            real_data / f"{row['data']}.nwk",
            rate_matrix=examples[row["model"]],
            gamma_shape=float(row["gamma_shape"]),
            p_invariant=float(row["p_invariant"]),
        )
        assert value == pytest.approx(float(row["log_likelihood"]), abs=1e-5), row


@given(seeds, st.integers(2, 6))
def test_pruning_equals_the_sum_over_ancestral_states(seed, n_taxa):
    generator = np.random.default_rng(seed)
    tree = twin.random_tree(generator, n_taxa, widest=4)
    states = twin.random_alignment(generator, tree, 20).states
    matrices, root = generator.dirichlet(np.ones(4), (tree.n_edges, 4)), generator.dirichlet(np.ones(4))
    logs = prune(matrices[None], root[None], np.zeros(4), make_plan(tree.parent, states), np.zeros(0))[1]
    np.testing.assert_allclose(logs, twin.sum_over_ancestors(states, tree.parent, matrices, root), atol=1e-12)


@given(seeds, st.integers(2, 25), st.sampled_from([1e-7, 0.1, 30]), st.integers(1, 9), st.booleans())
def test_likelihood_equals_log_space_pruning(seed, n_taxa, mean_length, n_classes, own_frequencies):
    generator = np.random.default_rng(seed)
    tree = twin.random_tree(generator, n_taxa, widest=5)
    alignment = twin.random_alignment(generator, tree, 30)
    tree = tree.with_lengths(tree.lengths * mean_length / 0.1)
    options = {"rate_matrix": random_rates(generator), "p_invariant": generator.random() * 0.9}
    options |= {"gamma_shape": generator.lognormal(), "gamma_classes": n_classes}
    if own_frequencies:
        options["invariant_frequencies"], options["root_frequencies"] = generator.dirichlet(np.ones(4), 2)
    expected = twin.site_logs(alignment, tree, **options).sum()
    assert bl.log_likelihood(alignment, tree, **options) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(("n_taxa", "widest"), [(2000, 2), (1500, 1500)])
def test_a_huge_tree_does_not_underflow(n_taxa, widest):
    generator = np.random.default_rng(1)
    tree = twin.random_tree(generator, n_taxa, 0.3, widest)
    options = {"rate_matrix": random_rates(generator), "gamma_shape": 0.6, "p_invariant": 0.2}
    alignment = bl.simulate(tree, 40, **options, random_seed=2)
    expected = twin.site_logs(alignment, tree, **options)
    assert expected.min() < np.log(np.finfo(float).tiny)
    assert bl.log_likelihood(alignment, tree, **options) == pytest.approx(expected.sum(), rel=1e-11)


@pytest.mark.parametrize(("n_taxa", "widest"), [(7, 3), (900, 2), (900, 900)])
def test_the_reverse_pass_matches_finite_differences(n_taxa, widest):
    generator = np.random.default_rng(3)
    tree = twin.random_tree(generator, n_taxa, 1.0, widest)
    states = twin.random_alignment(generator, tree, 700).states.copy()
    states[:, :5] = 2
    plan, weights = make_plan(tree.parent, states), generator.exponential(size=700)
    arrays = [
        generator.dirichlet(np.ones(4), (2, tree.n_edges, 4)),
        generator.dirichlet(np.ones(8)).reshape(2, 4) / 2,
        generator.dirichlet(np.ones(4)) / 2,
    ]
    derivatives = prune(*arrays, plan, weights)[2:]
    for position, array in enumerate(arrays):
        direction = array * generator.normal(size=array.shape)

        def along(step, position=position, direction=direction):
            moved = [each + step[0] * direction if at == position else each for at, each in enumerate(arrays)]
            return prune(*moved, plan, weights)[0]

        expected = twin.finite_differences(along, [0.0], 1e-5)[0]
        assert (derivatives[position] * direction).sum() == pytest.approx(expected, rel=1e-5, abs=1e-3)


def test_an_impossible_site_gives_minus_infinity():
    alignment = {"a": "AC", "b": "AG", "c": "AT"}
    assert bl.log_likelihood(alignment, "((a:0,b:0):1,c:1);", rate_matrix=JUKES_CANTOR) == -np.inf


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate_matrix": np.ones((3, 3))}, "shape"),
        ({"rate_matrix": -JUKES_CANTOR}, "not negative"),
        ({"rate_matrix": np.zeros((4, 4))}, "equilibrium"),
        ({"rate_matrix": twin.normalised(np.arange(16.0).reshape(4, 4) ** 2).T}, "rows"),
        ({"gamma_shape": 0}, "gamma_shape"),
        ({"p_invariant": 1}, "p_invariant"),
        ({"root_frequencies": [1, 1, 1, 1]}, "sum to one"),
    ],
)
def test_wrong_parameters_are_refused(options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.log_likelihood({"a": "AC", "b": "AG"}, "(a:1,b:1);", **{"rate_matrix": JUKES_CANTOR} | options)


def test_simulated_patterns_have_the_probabilities_of_the_twin():
    generator = np.random.default_rng(4)
    tree = twin.random_tree(generator, 3, 0.4)
    options = {"rate_matrix": random_rates(generator), "gamma_shape": 0.5, "p_invariant": 0.3}
    options["invariant_frequencies"], options["root_frequencies"] = generator.dirichlet(np.full(4, 5), 2)
    alignment = bl.simulate(tree, 100_000, **options, random_seed=5)
    assert alignment.n_patterns == 64
    expected = np.exp(twin.site_logs(bl.Alignment(tree.taxa, alignment.patterns), tree, **options))
    assert stats.chisquare(alignment.counts, expected * 100_000).pvalue > 0.001
    assert alignment.sequences == bl.simulate(tree, 100_000, **options, random_seed=5).sequences
