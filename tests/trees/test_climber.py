"""The kernels of the search, held to the pruning kernel and to a plain count of Fitch's steps."""

import numpy as np
import pytest
import twin
from scipy import linalg
from test_constraints import has_splits, random_case

import bayeslie as bl
from bayeslie.inference.trees.build import problem_on
from bayeslie.inference.trees.climber import LikelihoodClimber, ParsimonyClimber
from bayeslie.inference.trees.constraints import Constraints
from bayeslie.inference.trees.fusing import fuse
from bayeslie.inference.trees.ranking import neighbouring_trees
from bayeslie.inference.trees.starts import starting_inputs
from bayeslie.kernels import spectra
from bayeslie.kernels.rearrangements import Moves
from bayeslie.likelihood.build import single_model
from bayeslie.likelihood.transitions import NO_WEIGHTS

GREEDY = Moves(interchanges=1.0, reach=20, cutoff=12.0, margin=5.0)
HOT = GREEDY._replace(temperature=10.0, revisits=False)
MODELS = ["JC", "GTR+I+G4", "12.12+G4", "HKY+I2", "RY3.3b+f0+R3", "MIX{GTR+G4,RY8.8+G6}", "parts"]


def climber_of(alignment, model, start=None, outgroup=None, constraint=None):
    inputs = starting_inputs(alignment, start, outgroup, constraint)
    model = single_model("TN+G4" if model == "parts" else model, None, "codon" if model == "parts" else None)
    problem = problem_on(inputs, model.resolved(alignment), inputs.tree)
    climber = LikelihoodClimber(problem, Constraints.of(inputs, constraint)).prepared(problem.start)
    return climber, climber.take_up(problem.sites.tree.with_lengths(problem.start[climber.slots]))


def exact_logs(climber, linked):
    tree, values = climber.tree(linked), climber.problem.start.copy()
    values[climber.slots] = tree.lengths
    return climber.problem.on(tree).evaluate(values, NO_WEIGHTS)[2][climber.problem.counts > 0]


def exact(climber, linked):
    return exact_logs(climber, linked) @ climber.problem.counts[climber.problem.counts > 0]


@pytest.mark.parametrize("model", MODELS)
def test_the_likelihood_stays_right_through_moves_fusing_and_returns(model):
    generator = np.random.default_rng(len(model))
    alignment = twin.random_alignment(generator, twin.random_tree(generator, 16), 150)
    climber, best = climber_of(alignment, model)
    best = climber.climb(best, Moves(), generator)
    for _ in range(4):
        heated = climber.climb(best, HOT, generator)
        assert set(heated.splits) != set(best.splits)
        other = climber.climb(heated, GREEDY, generator, heated.inner[::3])
        fused = fuse(climber, best, other, generator)
        assert fused.value > best.value - 0.1
        for each in (heated, other, fused):
            assert each.value == pytest.approx(exact(climber, each), abs=2e-3)
        best = fused


@pytest.mark.parametrize("model", ["GTR+G4", "12.12"])
def test_each_interchange_is_the_tree_that_it_is_said_to_be(model, primates):
    climber, linked = climber_of(primates, model)
    generator = np.random.default_rng(0)
    linked = climber.climb(linked, GREEDY, generator)
    climber.links = climber.links._replace(tolerance=np.inf)  # which holds the lengths
    [(nodes, differences)] = climber.neighbours(linked)
    logs = exact_logs(climber, linked)
    np.testing.assert_allclose(climber.pattern_logs(linked), logs, atol=1e-4)
    for node, pair in zip(nodes, differences, strict=True):
        for which, own in enumerate(pair):
            other = climber.climb(linked.interchanged(node, which), Moves(), generator)
            assert len(set(other.hashes) - set(linked.hashes)) == 1
            np.testing.assert_allclose(own, exact_logs(climber, other) - logs, atol=1e-3)


def test_a_gain_with_the_unseen_sites_counted_is_a_gain_under_ascertainment(primates):
    climber, linked = climber_of(primates.variable_sites(), "HKY+ASC")
    generator = np.random.default_rng(0)
    worse = climber.climb(linked, HOT._replace(temperature=100.0), generator)
    better = climber.climb(worse, GREEDY, generator)
    assert exact(climber, better) - exact(climber, worse) > 0.9 * (better.value - worse.value) > 10


def test_a_deep_tree_does_not_underflow():
    generator = np.random.default_rng(0)
    tree = twin.random_tree(generator, 400, mean_length=0.3)
    climber, linked = climber_of(twin.random_alignment(generator, tree, 24), "HKY+I+G4", tree)
    linked = climber.climb(linked, Moves(revisits=False), generator)
    assert exact_logs(climber, linked).min() < -300
    assert linked.value == pytest.approx(exact(climber, linked), abs=0.01)


@pytest.mark.parametrize(
    "rates",
    [1 - np.eye(4), np.roll(np.eye(4), 1, axis=1), np.eye(4, k=1), np.random.default_rng(0).random((4, 4))],
    ids=["repeated", "complex", "defective", "general"],
)
def test_the_spectrum_gives_the_exponential(rates):
    generator = rates - np.diag(rates.sum(axis=1))
    [numbers] = spectra.spectra(generator, np.array([1.5]))
    (single, mean, square), matrices = numbers[:3], numbers[spectra.MATRICES : spectra.RIGHT].reshape(3, 4, 4)
    x, y = linalg.expm(0.4 * np.array([[mean, square], [1, mean]]))[:, 0]
    found = np.eye(4) + np.tensordot([np.expm1(0.4 * single), x - 1, y], matrices, 1)
    np.testing.assert_allclose(
        found, linalg.expm(0.6 * generator), atol=3e-3 if rates[3].sum() == 0 else 1e-5
    )


def fitch_steps(alignment, tree):
    sets, steps = list(alignment.states), 0
    for first, *others in tree.children[alignment.n_taxa :]:
        own = sets[first]
        for other in map(sets.__getitem__, others):
            steps += np.count_nonzero(own & other == 0)
            own = np.where(own & other, own & other, own | other)
        sets.append(own)
    return steps


@pytest.mark.parametrize("most_added", [0, 100])
def test_no_interchange_shortens_a_parsimony_tree(most_added, monkeypatch):
    monkeypatch.setattr("bayeslie.inference.trees.climber._MOST_ADDED", most_added)
    generator = np.random.default_rng(1)
    truth, start = (twin.random_tree(generator, 25) for _ in range(2))
    alignment = bl.simulate(truth, 700, rate_matrix=1 - np.eye(4), random_seed=1)
    parsimony = ParsimonyClimber(alignment, Constraints(25))
    tree = parsimony.tree(parsimony.another(start.unrooted(), generator))
    others = neighbouring_trees(starting_inputs(alignment, None, None), tree, False)
    assert fitch_steps(alignment, tree) <= min(fitch_steps(alignment, each) for each in (truth, *others))


@pytest.mark.parametrize("seed", range(12))
def test_no_move_breaks_a_constraint(seed):
    alignment, constraint, outgroup = random_case(seed)
    climber, linked = climber_of(alignment, ("JC", "RY3.3b")[seed % 2], None, outgroup, constraint)
    generator, seen = np.random.default_rng(seed), set()
    for _ in range(10):
        linked = climber.climb(linked, HOT._replace(temperature=300.0, cutoff=np.inf), generator)
        tree = climber.tree(linked)
        assert has_splits(tree, constraint)
        assert not outgroup or set(outgroup) in map(set, tree.rooted_on(outgroup).clades)
        assert not (outgroup and tree.rooted) or set(outgroup) in [
            {*tree.clades[at]} for at in tree.children[-1]
        ]
        seen.add(frozenset(tree.splits))
    assert len(seen) > 1 or len(constraint.taxa) == alignment.n_taxa
