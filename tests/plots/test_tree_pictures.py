import types

import numpy as np
import pytest

import bayeslie as bl
from bayeslie.results.export import tree_of

TREE = bl.read_tree("((a:1,b:2):0.5,(c:1,(d:1,e:3):0.25):2);")


def edges_of(figure):
    figure.draw_without_rendering()
    return next(each for each in figure.axes[0].collections if each.get_gid() == "edges")


def test_edges_have_their_lengths_and_lead_to_their_names():
    figure = bl.plot_tree(TREE)
    segments = np.array(edges_of(figure).get_segments())
    np.testing.assert_allclose(segments[:, 1, 0] - segments[:, 0, 0], TREE.lengths)
    names = [each.get_text() for each in figure.axes[0].get_yticklabels()]
    assert tuple(names[int(row)] for row in segments[:5, 1, 1]) == TREE.taxa


def test_a_tree_without_lengths_says_so():
    assert bl.plot_tree("(a,b,(c,d));").axes[0].get_xlabel() == "not to scale; unrooted"


def test_support_is_written_at_its_node():
    (text,) = bl.plot_tree(TREE, support={"mrca(d,e)": 0.87, "a": 1}).axes[0].texts
    assert (text.get_text(), text.xy[0]) == ("0.87", 2.25)


def test_an_edge_of_no_length_keeps_its_number():
    tree = bl.read_tree("((a:0,b:1):1,(c:1,(d:1,e:1):0):1);")
    numbers = dict(zip(tree.edge_labels, range(8), strict=True))
    assert edges_of(bl.plot_tree(tree, color=numbers)).get_array().tolist() == list(range(8))
    assert edges_of(bl.plot_tree(tree, color={"mrca(d,e)": 3})).get_array()[tree.edge_of(["d", "e"])] == 3


def test_a_result_brings_its_own_support():
    found = types.SimpleNamespace(tree=TREE, support_by_edge=np.full(8, 95))
    assert [each.get_text() for each in bl.plot_tree(found).axes[0].texts] == ["95"] * 3
    assert not bl.plot_tree(found, support=False).axes[0].texts


def test_sampled_trees_show_the_support_of_their_consensus(marked):
    with pytest.warns(bl.ConvergenceWarning):
        result = bl.sample_trees(marked, "JC", draws=20, tune=20, chains=2, cores=1, random_seed=1)
    expected = [f"{each:.2f}" for each in bl.edge_support(result, result.attrs["tree"])[5:]]
    assert [each.get_text() for each in bl.plot_tree(result).axes[0].texts] == expected != []


def test_numbers_really_colour_the_edges():
    edges = edges_of(bl.plot_tree(TREE, color=np.arange(8)))
    np.testing.assert_allclose(edges.get_edgecolor(), edges.get_cmap()(np.linspace(0, 1, 8)))


def test_a_rooting_is_coloured_by_the_root(rooting):
    probabilities, tree = edges_of(bl.plot_tree(rooting)).get_array(), rooting.tree
    at_root = probabilities[tree.parent == tree.n_edges]
    np.testing.assert_allclose(at_root, rooting.table["probability"].max())
    np.testing.assert_allclose(probabilities[:4], rooting.table.loc[list(tree.taxa), "probability"])
    assert probabilities.sum() - at_root[0] == pytest.approx(1)


def test_shifts_are_coloured_by_their_probability(marked):
    with pytest.warns(bl.ConvergenceWarning):
        result = bl.sample_shifts(marked, "F81", draws=40, tune=20, chains=1, random_seed=1)
    expected = result["posterior/shift"].mean(("chain", "draw"))
    in_order = expected.sel(edge=list(tree_of(result).edge_labels))
    for color in (None, expected, expected.values):
        np.testing.assert_allclose(edges_of(bl.plot_tree(result, color=color)).get_array(), in_order)
    assert edges_of(bl.plot_tree(result, color=False)).get_array() is None


def test_groups_are_coloured_and_named(grouped):
    figure = bl.plot_tree(grouped)
    colors = edges_of(figure).get_edgecolor()
    assert np.flatnonzero((colors != colors[0]).any(axis=1)).tolist() == [2]
    assert [each.get_text() for each in figure.axes[0].get_legend().get_texts()] == ["background", "<b>$^$"]


def test_composition_is_that_of_the_lower_node(marked, compared):
    fit = bl.fit_ml(marked, "BH", cores=1)
    expected = fit.parameters["node_frequencies"].sel(base=["C", "G"]).sum("base")[:-1]
    np.testing.assert_allclose(edges_of(bl.plot_tree(fit, color="composition")).get_array(), expected)
    stationary = edges_of(bl.plot_tree(compared, color="composition")).get_edgecolor()
    assert np.ptp(stationary, axis=0).max() < 0.02


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"color": "root"}, "root_posterior"),
        ({"color": "shifts"}, "sample_shifts"),
        ({"color": "composition"}, "fitted"),
        ({"color": "red"}, "one of"),
        ({"support": [1, 2]}, "8 edges"),
        ({"support": "high"}, "a number"),
        ({"ax": 1}, "Axes"),
    ],
)
def test_a_mistake_gets_a_message(options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.plot_tree(TREE, **options)
