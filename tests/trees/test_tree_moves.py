"""The moves and coordinates of `sample_trees` under every kind of model, and what they must keep."""

import itertools

import numpy as np
import pytest
import twin
from combinations import COMBINATIONS, data_for, random_values

import bayeslie as bl
from bayeslie.data.clades import assemble, topologies
from bayeslie.inference.trees.build import build_over_trees, first_inputs
from bayeslie.inference.trees.chain import TreeChain
from bayeslie.inference.trees.edges import EdgeTable
from bayeslie.inference.trees.geometry import Geometry
from bayeslie.inference.trees.peaks import Peaks
from bayeslie.inference.trees.spr import SprProposal
from bayeslie.likelihood.topologies import Topologies
from bayeslie.results.record import Record

START = "(((t0:1,t1:1):1,t2:1):1,((t3:1,t4:1):1,t5:1):1);"
NESTED = {"outer": ["t0", "t2"], "inner": ["t0", "t1"]}
GROUPS = [
    bl.Heterogeneous("HKY+G2", NESTED),
    bl.Heterogeneous("HKY", NESTED | {"tip": "t5"}, "frequencies"),
    bl.Heterogeneous("HKY", {"clade": ["t3", "t5"]}, "frequencies"),
    bl.Heterogeneous("F81", edges={"stem": [["t3", "t5"]]}, effect="tilt"),
]


@pytest.fixture(scope="module")
def alignment():
    return twin.random_alignment(np.random.default_rng(0), bl.read_tree(START.replace(":1", ":0.1")), 150)


@pytest.fixture(scope="module")
def weak():
    """From a star, so that many moves are taken."""
    tree = bl.read_tree("(t0:0.1,t1:0.1,t2:0.1,t3:0.1,t4:0.1,t5:0.1);")
    return twin.random_alignment(np.random.default_rng(0), tree, 150)


def build(alignment, model, *, start=START, outgroup=None, constraint=None):
    model = bl.parse_model(model)
    inputs = first_inputs(data_for(model, alignment), model, start, outgroup, constraint)
    return build_over_trees(inputs, model, None, constraint)


def prior_draws(problem):
    origin = EdgeTable(problem).of(problem.sites.tree, problem.start)
    chain = TreeChain(Peaks(problem, [origin], [0.0], True), np.random.default_rng(1))
    while True:
        chain.advance(uses_archive=False)
        yield chain.state


@pytest.mark.parametrize("model", [*COMBINATIONS, *GROUPS], ids=str)
def test_moves_keep_track_of_the_likelihood_under_any_model(weak, model):
    problem, generator, rows = build(weak, model), np.random.default_rng(1), []
    spr = SprProposal(problem)
    state = spr.table.restored(random_values(problem, generator), problem.sites.tree.parent)
    for _ in range(20):
        state, gain = spr.round(state, generator)
        spr.prepare(state)
        exact = spr.topologies.with_parents(state.parent).log_likelihood(state.values)
        rows.append((exact, spr.value(state), gain))
    exact, values, gains = np.transpose(rows)
    assert np.count_nonzero(gains) > 3
    np.testing.assert_allclose([np.diff(values), gains[1:]], [np.diff(exact)] * 2, atol=1e-6)


@pytest.mark.parametrize("model", GROUPS, ids=str)
def test_on_each_tree_the_groups_are_those_that_the_model_names(alignment, model):
    problem = build(alignment, model)
    for state in itertools.islice(prior_draws(problem), 20):
        tree = EdgeTable(problem).tree(state)
        sides = [{"t0", "t1", "t2"}, {"t0", "t1"}, {"t3", "t4", "t5"}, {"t5"}]
        named = dict(zip(["outer", "inner", "clade", "tip"], sides, strict=True))
        for group, below in zip(
            Topologies(problem).with_parents(state.parent).model.edge_groups, tree.clades, strict=True
        ):
            own = [{*below}] + [{*tree.taxa} - {*below}] * (not tree.rooted)
            names = [name for name in model.groups or () if any(side <= named[name] for side in own)]
            assert group == (["background", *names] + ["stem"] * (not model.groups and sides[2] in own))[-1]


def has_split(tree, side, among):
    return any({*clade} & among in (side, among - side) for clade in tree.clades)


@pytest.mark.parametrize(
    ("model", "outgroup", "constraint", "clades", "is_counted"),
    [
        ("JC", None, "((t0,t3),t1,t4,t5);", [], True),
        ("JC", None, "((t0,t1),(t2,t5),t3,t4);", [], True),
        ("JC", ["t0", "t1"], "((t0,t1,t5),t2,t3,t4);", [], True),
        ("JC", ["t0", "t1"], "((t2,t5),t0,t3);", [], False),
        ("RY3.3b", "t5", "((t0,t3),(t1,t4));", [], True),
        ("RY3.3b", None, "((t0,t3),(t1,t4),t2,t5);", [], True),
        (GROUPS[0], None, None, [{"t0", "t1", "t2"}, {"t0", "t1"}], True),
        (GROUPS[0], "t5", "((t3,t5),t0,t1,t2,t4);", [{"t0", "t1", "t2"}, {"t0", "t1"}], True),
        (GROUPS[2], None, None, [{"t3", "t4", "t5"}], True),
    ],
)
def test_moves_reach_the_trees_that_are_counted_and_no_others(
    alignment, model, outgroup, constraint, clades, is_counted
):
    problem = build(alignment, model, outgroup=outgroup, constraint=constraint)
    taxa, rooted = problem.sites.tree.taxa, problem.sites.tree.rooted
    given = bl.read_tree(constraint or "(t0,t1,t2);")
    clades = clades + [{*np.atleast_1d(outgroup)}, {*taxa} - {*np.atleast_1d(outgroup)}] * bool(outgroup)

    def is_allowed(parent):
        tree = bl.Tree(taxa, parent, np.ones(len(parent)), rooted=rooted)
        return all(has_split(tree, {*side}, {*given.taxa}) for side in given.clades) and all(
            side in map(set, tree.clades) if rooted else has_split(tree, side, {*taxa}) for side in clades
        )

    parents = (assemble(each, len(taxa))[0] for each in topologies(len(taxa), rooted))
    allowed = {parent.tobytes() for parent in parents if is_allowed(parent)}
    seen = set()
    for count, state in enumerate(itertools.islice(prior_draws(problem), 2000)):
        seen.add(state.parent.tobytes())
        if count > 100 and seen >= allowed:
            break
    assert seen == allowed
    count = np.exp(Record.from_json(Record.of(problem, "trees").to_json()).log_n_trees)
    assert count == pytest.approx(len(allowed)) if is_counted else np.isnan(count)


@pytest.mark.parametrize(
    "model",
    [bl.Heterogeneous("HKY+G2", "edges"), bl.Partitioned("codon", "RBH", branch_lengths="unlinked")],
    ids=str,
)
def test_the_coordinates_have_the_density_and_the_gradient_of_the_posterior(alignment, model):
    problem = build(alignment, model)
    geometry = Geometry(problem, problem.start, False)
    target, density, generator = geometry.target(problem), geometry.density, np.random.default_rng(0)
    constants = []
    for point in generator.normal(size=(2, density.size)):
        values, steps = geometry.values(point), 1e-5 * np.eye(density.size)
        np.testing.assert_allclose(geometry.point(values), point, atol=1e-8)
        slopes = [(target(point + step)[0] - target(point - step)[0]) / 2e-5 for step in steps]
        np.testing.assert_allclose(target(point)[1], slopes, atol=1e-4)
        logs = density.points(np.array([values, *(geometry.values(point + step) for step in steps)]))
        constants.append(target(point)[0] - density(logs[0])[0] - np.linalg.slogdet(logs[1:] - logs[0])[1])
        assert geometry.log_prior(point)[0] + problem.log_likelihood(values) == pytest.approx(
            target(point)[0]
        )
    assert constants[0] == pytest.approx(constants[1], abs=1e-3)


def test_a_start_that_lacks_a_clade_of_the_fit_is_refused(alignment):
    model = bl.fit_ml(alignment, GROUPS[0], tree=START).model
    assert (
        build(alignment, model, start=None).sites.origin.held == build(alignment, GROUPS[0]).sites.origin.held
    )
    with pytest.raises(bl.InputError, match="needs the clade of"):
        build(alignment, model, start="(((t0,t3),t2),((t1,t4),t5));")
