"""An outgroup roots every tree that a user is handed, and a given tree keeps its root and its names."""

import json

import dendropy
import numpy as np
import pytest

import bayeslie as bl
from bayeslie.cli import main
from bayeslie.results import convergence
from bayeslie.results.export import tree_of

GIVEN = "((a:0.1,b:0.1)North:0.03,((c:0.1,d:0.1)East:0.1,(e:0.1,f:0.1)'<W&$_$>':0.1)South:0.09)Top;"
NAMES = {"North": "ab", "East": "cd", "<W&$_$>": "ef", "South": "cdef", "Top": "abcdef"}
SHORT_RUN = {"chains": 2, "draws": 60, "tune": 60, "cores": 1, "random_seed": 1}

pytestmark = pytest.mark.filterwarnings("ignore::bayeslie.ConvergenceWarning")


@pytest.fixture(scope="module")
def alignment():
    return bl.simulate(GIVEN, 300, rate_matrix=1 - np.eye(4), random_seed=1).take([*"cafbde"])


@pytest.fixture(scope="module")
def fit(alignment):
    return bl.fit_ml(alignment, "HKY", tree=GIVEN)


@pytest.fixture(scope="module")
def posterior(alignment):
    return bl.sample(alignment, "JC", tree=GIVEN, **SHORT_RUN)


def sides(tree):
    assert tree.rooted
    return sorted("".join(sorted(tree.clades[edge])) for edge in tree.children[-1])


def names(tree):
    clades = zip(tree.node_names, (*tree.clades, tree.taxa), strict=True)
    return {name: "".join(sorted(clade)) for name, clade in clades if name}


def trees_of(result, folder):
    """As it is returned, stored and written."""
    bl.save(result, folder / "a.nc", overwrite=True)
    for each in (result, bl.load(folder / "a.nc")):
        yield tree_of(each)
        for name in ("a.nwk", "a.nex"):
            bl.export(each, folder / name, overwrite=True)
            yield bl.read_tree(folder / name)


def test_a_given_tree_keeps_its_root_and_names(alignment, fit, posterior, tmp_path):
    others = [bl.fit_ml(alignment, model, tree=GIVEN) for model in ("RY3.3b", "RBH")]
    for result in (fit, posterior, *others, bl.ancestral(fit)):
        for tree in trees_of(result, tmp_path):
            assert sides(tree) == ["ab", "cdef"] and names(tree) == NAMES
    assert names(bl.read_tree(bl.select(alignment, "JC,K80", tree=GIVEN, cores=1).attrs["tree"])) == NAMES
    assert "given, unrooted, shown rooted as given" in str(fit)


def test_the_root_is_only_shown(alignment, fit):
    plain = bl.fit_ml(alignment, "HKY", tree=bl.read_tree(GIVEN).unrooted())
    lengths = fit.parameters["branch_length"]
    assert not plain.tree.rooted and fit.n_parameters == plain.n_parameters
    assert fit.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-6)
    assert tuple(lengths["edge"].values) == fit.tree.edge_labels[:-1] == fit.tree.unrooted().edge_labels
    np.testing.assert_allclose(fit.tree.unrooted().lengths, lengths)
    north, south = (fit.tree.lengths[fit.tree.edge_of(name)] for name in ("North", "South"))
    assert south == pytest.approx(3 * north)


def test_numbers_by_edge_follow_the_tree_as_shown(fit, posterior, tmp_path):
    for result, lengths in [
        (fit, fit.parameters["branch_length"]),
        (posterior, posterior["posterior"]["branch_length"].mean(("chain", "draw"))),
    ]:
        tree = tree_of(result)
        expected = tree.lengths.copy()
        expected[tree.children[-1]] = expected[tree.children[-1]].sum()
        for color in (lengths, lengths.values):
            edges = bl.plot_tree(result, color=color).axes[0].collections[1]
            np.testing.assert_allclose(edges.get_array().filled(np.nan), expected)
    bl.export(posterior, tmp_path / "a.nex")
    for node in list(dendropy.Tree.get(path=tmp_path / "a.nex", schema="nexus"))[1:]:
        lower, upper = map(float, node.annotations.get_value("length_95%_interval"))
        assert lower < node.edge_length < upper


def test_ancestors_have_the_labels_and_the_names_of_the_tree(alignment, fit):
    ancestors = bl.ancestral(fit)
    labels = dict(zip(ancestors["node_name"].values, ancestors["node"].values, strict=True))
    assert labels == {name: fit.tree.edge_labels[fit.tree.edge_of(name)] for name in NAMES if name != "Top"}
    plain = bl.ancestral(bl.fit_ml(alignment, "HKY", tree=fit.tree.unrooted()))
    np.testing.assert_allclose(ancestors["state"], plain["state"], atol=1e-4)


def test_groups_fit_the_tree_as_shown(alignment):
    model = bl.Heterogeneous("K80", {"north": "North"})
    first = bl.fit_ml(alignment, model, tree=GIVEN)
    again = bl.fit_ml(alignment, first.model, tree=first.tree)
    assert again.groups == first.groups and {"a", "b"} < {*first.groups["north"]}
    colors = bl.plot_tree(first).axes[0].collections[1].get_edgecolor()
    assert {tuple(colors[edge]) for edge in first.tree.children[-1]} == {
        tuple(colors[first.tree.edge_of("a")])
    }


def test_names_are_drawn_as_text(fit):
    figure = bl.plot_tree(fit)
    figure.draw_without_rendering()
    assert {each.get_text() for each in figure.axes[0].texts} == {*NAMES}
    assert ">&lt;W&amp;$_$&gt;<" in fit._repr_html_()


def test_an_outgroup_roots_fits_and_searches(alignment, tmp_path):
    best = bl.search_tree(alignment, "JC", outgroup=["e", "f"], bootstrap=2, cores=1)
    for result in (best, bl.fit_ml(alignment, "JC", outgroup=["e", "f"])):
        assert all(sides(tree) == ["abcd", "ef"] for tree in trees_of(result, tmp_path))
    assert all(sides(tree) == ["abcd", "ef"] for tree, _ in best.trees)
    assert best.support_by_edge[best.tree.children[-1]].tolist() == [1, 1]


def test_an_outgroup_roots_sampled_trees(alignment, tmp_path):
    result = bl.sample_trees(alignment, "JC", outgroup=["c", "e"], **SHORT_RUN)
    draws = bl.posterior_trees(result)
    trees = [bl.consensus_tree(result), bl.consensus_tree(result, threshold=0.99), bl.mcc_tree(result)]
    for tree in (*draws, *trees, *bl.credible_trees(result)["tree"], *trees_of(result, tmp_path)):
        assert sides(tree) == ["abdf", "ce"]
    assert result["trees"].sizes["edge"] == 9
    totals = result["posterior"]["tree_length"].values.ravel()
    np.testing.assert_allclose([tree.lengths.sum() for tree in draws], totals)


@pytest.mark.slow
def test_a_comparison_and_its_average_are_rooted(alignment, tmp_path, monkeypatch):
    for name, bound in {"LARGEST_RHAT": 9, "SMALLEST_ESS": 0, "MOST_DIVERGENT": 1}.items():
        monkeypatch.setattr(convergence, name, bound)
    monkeypatch.setattr("bayeslie.comparison.evidence._RUNG_DRAWS", 100)
    result = bl.compare(alignment, "JC,RY3.3b", tree=GIVEN, outgroup=["a", "b"], **SHORT_RUN)
    averages = [result.average({"JC": weight, "RY3.3b": 3 - weight}) for weight in (1, 2)]
    for each in (result, *averages):
        for tree in trees_of(each, tmp_path):
            assert sides(tree) == ["ab", "cdef"] and names(tree) == NAMES


@pytest.mark.parametrize(("outgroup", "expected"), [("c", ["abdefxy", "c"]), ("efx", ["abcdy", "efx"])])
def test_a_taxon_without_data_stays_on_its_side(alignment, outgroup, expected, tmp_path):
    with_empty = alignment.sequences | dict.fromkeys("xy", "-" * alignment.n_sites)
    fit = bl.fit_ml(with_empty, "JC", outgroup=list(outgroup))
    assert all(sides(tree) == expected for tree in trees_of(fit, tmp_path))


def test_the_command_line_keeps_the_root_and_the_names(alignment, tmp_path, capsys):
    (tmp_path / "a.fasta").write_text(alignment.to_fasta())
    (tmp_path / "a.nwk").write_text(GIVEN)
    arguments = ["fit", str(tmp_path / "a.fasta"), "--model", "JC", "--tree", str(tmp_path / "a.nwk")]
    assert main(arguments) == 0
    assert names(bl.read_tree(capsys.readouterr().out.splitlines()[-1])) == NAMES
    assert main([*arguments, "--outgroup", "e", "--json"]) == 0
    assert sides(bl.read_tree(json.loads(capsys.readouterr().out)["tree"])) == ["abcdf", "e"]
