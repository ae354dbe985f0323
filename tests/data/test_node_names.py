"""The names of inner nodes, and a root that is kept aside."""

import io

import cogent3
import dendropy
import numpy as np
import pytest
import twin
from Bio import Phylo

from bayeslie import InputError, Tree, read_tree
from bayeslie.data import trees_to_nexus
from bayeslie.data.roots import Root

NAMED = "((a:1.0,b:2.0)North:1.0,((c:1.0,d:1.0)East:2.0,(e:1.0,f:3.0)West:1.0)South:3.0)Top;"


def clades_by_name(tree):
    clades = zip(tree.node_names, (*tree.clades, tree.taxa), strict=True)
    return {name: "".join(sorted(clade)) for name, clade in clades if name}


def test_names_are_read_from_every_source_and_written_back():
    tree = read_tree(NAMED)
    assert clades_by_name(tree) == {
        "North": "ab",
        "East": "cd",
        "West": "ef",
        "South": "cdef",
        "Top": "abcdef",
    }
    assert tree.clades[tree.edge_of("East")] == ("c", "d")
    nexus = tree.to_nexus({"x": tree.lengths})
    for source in (
        *(NAMED, nexus, trees_to_nexus([tree]), cogent3.make_tree(NAMED)),
        *(dendropy.Tree.get(data=nexus, schema="nexus"), Phylo.read(io.StringIO(NAMED), "newick")),
    ):
        assert read_tree(source).to_newick() == NAMED


@pytest.mark.parametrize(
    ("label", "name"),
    [
        *((each, None) for each in ("95", "0.98", "1e-3", "80.5/97", "1/NA", "'80/97'", "/97", "95%", "#1")),
        *(("'12'", "12"), ("NA", "NA"), ("20A", "20A"), ("A/Texas/1/2007", "A/Texas/1/2007")),
        *(("North #1", "North"), ("'it''s (a, b); <i>'", "it's (a, b); <i>")),
    ],
)
def test_old_support_is_no_name(label, name):
    tree = read_tree(f"((a,b){label},c,d);")
    assert tree.node_names == (None,) * 4 + (name, None)
    for text in (tree.to_newick(), tree.to_newick(quote_underscores=False), tree.to_nexus()):
        assert read_tree(text).node_names == tree.node_names


def test_support_follows_a_name():
    tree = read_tree("((a,b)North,(c,d),(e,f)West);")
    support = [*[None] * 6, 0.9, 0.8, None]
    assert tree.to_newick(support, quote_underscores=False) == "((a,b)North/0.9,(c,d)0.8,(e,f)West);"


def test_a_name_stays_with_its_node():
    tree = read_tree(NAMED)
    whole = clades_by_name(tree)
    assert clades_by_name(tree.for_taxa("fcadeb")) == clades_by_name(tree.rooted_on(["a", "b"])) == whole
    assert clades_by_name(tree.unrooted()) == {"North": "ab", "East": "cd", "West": "ef", "South": "abcdef"}
    assert clades_by_name(tree.rooted_on("c")) == {
        "North": "ab",
        "West": "ef",
        "South": "abef",
        "East": "abdef",
    }
    assert clades_by_name(tree.pruned_to([*"ecd"])) == {"East": "cd", "South": "cde"}
    assert clades_by_name(tree.with_twins({"g": "e"}))["West"] == "efg"


@pytest.mark.parametrize(
    "names", [["x"], ["x", None, None], [None, None, ""], [None, None, "a\nb"], [0, 0, 1]]
)
def test_faulty_names_are_refused(names):
    with pytest.raises(InputError, match="3 nodes need"):
        Tree("ab", [2, 2], [1, 1], node_names=names)


@pytest.mark.parametrize("newick", [NAMED, "(a:1.0,b:3.0)Top;", "[&R] (a:1.0,b:1.0,(c:1.0,d:1.0)X:1.0)Top;"])
def test_a_root_comes_back(newick):
    tree = read_tree(newick)
    assert Root.of(tree).put_on(tree.unrooted()).to_newick() == newick


@pytest.mark.parametrize("seed", range(10))
def test_a_root_comes_back_however_the_tree_hangs(seed):
    generator = np.random.default_rng(seed)
    tree = twin.random_tree(generator, 7, 0.2)
    tree = tree.for_taxa(tree.taxa)
    root, unrooted = Root.of(tree), tree.unrooted()
    assert root.put_on(unrooted).edge_labels[:-1] == unrooted.edge_labels
    for clade in unrooted.clades:
        other = unrooted.rooted_on(clade).unrooted().for_taxa(generator.permutation(tree.taxa).tolist())
        shown = root.put_on(other).for_taxa(tree.taxa)
        np.testing.assert_array_equal(shown.parent, tree.parent)
        np.testing.assert_allclose(shown.lengths, tree.lengths)
