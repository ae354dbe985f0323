"""Neighbour joining and rooting."""

from itertools import combinations

import numpy as np
import pytest
from input_helpers import INPUTS, assert_same_unrooted, path_lengths, random_tree, splits

from bayeslie import datasets
from bayeslie.data import Tree, neighbour_joining, read_alignment, read_tree
from bayeslie.data.distances import join, jukes_cantor
from bayeslie.data.topology import hang
from bayeslie.errors import InputError


def joined(taxa, distances):
    edges = join(distances, list(range(len(taxa))), len(taxa))
    return Tree(taxa, *hang(edges, edges[-1][1], len(taxa)))


def slow_neighbour_joining(taxa, distances):
    """The textbook algorithm, on clusters named by their Newick text."""
    d = {a: dict(zip(taxa, row, strict=True)) for a, row in zip(taxa, distances.tolist(), strict=True)}
    while len(d) > 2:
        u = {a: sum(d[a][b] for b in d) / (len(d) - 2) for a in d}
        a, b = min(combinations(d, 2), key=lambda pair: d[pair[0]][pair[1]] - u[pair[0]] - u[pair[1]])
        to_a = (d[a][b] + u[a] - u[b]) / 2
        new = f"({a}:{max(to_a, 0)},{b}:{max(d[a][b] - to_a, 0)})"
        row = {c: (d[a][c] + d[b][c] - d[a][b]) / 2 for c in d if c not in (a, b)}
        d = {c: d[c] | {new: row[c]} for c in row} | {new: row | {new: 0}}
    a, b = d
    return read_tree(f"({a}:{max(d[a][b], 0)},{b}:0);")


@pytest.mark.parametrize("n_taxa", [2, 3, 4, 9, 30])
def test_additive_distances_give_their_tree(n_taxa):
    tree = random_tree(n_taxa, seed=n_taxa)
    assert_same_unrooted(joined(tree.taxa, path_lengths(tree)), tree)


@pytest.mark.parametrize("seed", range(10))
def test_noisy_distances_give_the_textbook_tree(seed):
    tree = random_tree(5 + 3 * seed, seed)
    noise = np.random.default_rng(seed).uniform(0.6, 1.4, (len(tree.taxa),) * 2)
    distances = path_lengths(tree) * (noise + noise.T)
    assert_same_unrooted(joined(tree.taxa, distances), slow_neighbour_joining(tree.taxa, distances))


def test_from_sequences():
    primates = datasets.primates()
    rows = list(primates.sequences.values())
    proportions = [
        [np.mean([x != y for x, y in zip(a, b, strict=True) if "-" not in x + y]) for b in rows] for a in rows
    ]
    distances = -0.75 * np.log(1 - 4 / 3 * np.array(proportions))
    np.testing.assert_allclose(jukes_cantor(primates), distances, atol=1e-12)
    tree = neighbour_joining(primates)
    assert (tree.taxa, tree.rooted, tree.n_edges) == (primates.taxa, False, 21)
    assert_same_unrooted(tree, slow_neighbour_joining(primates.taxa, distances))


@pytest.mark.parametrize(
    "rows",
    [
        ["AAAA", "CCCC", "GGGG", "TTTT"],
        ["AC--", "--GT", "ACGA", "----"],
        ["----"] * 4,
        ["ACGT"] * 4,
    ],
)
def test_uninformative_sequences_give_finite_lengths(rows):
    tree = neighbour_joining(read_alignment(dict(zip("abcd", rows, strict=True))))
    assert tree.n_edges == 5
    assert np.isfinite(tree.lengths).all()


@pytest.mark.parametrize("n_taxa", [2, 3, 5, 8, 20])
def test_the_midpoint_halves_the_longest_path(n_taxa):
    tree = random_tree(n_taxa, seed=n_taxa)
    rooted = tree.unrooted().rooted_at_midpoint()
    depth = {
        name: sum(
            length for clade, length in zip(rooted.clades, rooted.lengths, strict=True) if name in clade
        )
        for name in tree.taxa
    }
    deepest = [max(depth[name] for name in rooted.clades[side]) for side in rooted.children[-1]]
    assert deepest == pytest.approx([path_lengths(tree).max() / 2] * 2)
    assert_same_unrooted(rooted, tree)


@pytest.mark.parametrize("n_taxa", [2, 3, 9])
def test_either_side_of_any_edge_can_be_the_outgroup(n_taxa):
    tree = random_tree(n_taxa, seed=1)
    for side, length in splits(tree).items():
        for outgroup in (side, {*tree.taxa} - side):
            rooted = tree.rooted_on(outgroup)
            assert rooted.rooted
            assert outgroup in [{*rooted.clades[edge]} for edge in rooted.children[-1]]
            assert rooted.lengths[rooted.children[-1]] == pytest.approx([length / 2] * 2)
            assert_same_unrooted(rooted, tree)


def test_roots_that_cannot_be_placed():
    tree = read_tree(INPUTS / "no_lengths.tre")
    with pytest.raises(InputError, match="needs every branch length"):
        tree.rooted_at_midpoint()
    for outgroup, message in ((["Pan", "Pongo"], "not one side"), (tree.taxa, "not all"), ("pan", "'Pan'")):
        with pytest.raises(InputError, match=message):
            tree.rooted_on(outgroup)


def test_a_ladder_of_5000_taxa():
    ladder = read_tree("(" * 4999 + "t0:1 #1" + "".join(f",t{tip}:1):1" for tip in range(1, 5000)))
    assert ladder.n_edges == 9998
    for tree in (ladder.rooted_at_midpoint(), ladder.rooted_on("t2500")):
        assert tree.lengths.sum() == 9998
        assert [edge for edge, mark in enumerate(tree.marks) if mark] == [tree.edge_of("t0")]
        for text in (tree.to_newick(), tree.to_nexus()):
            np.testing.assert_array_equal(read_tree(text, taxa=tree.taxa).parent, tree.parent)
