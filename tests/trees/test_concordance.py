"""Site concordance factors, against a plain enumeration and against IQ-TREE."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import twin

import bayeslie as bl

IQTREE = json.loads((Path(__file__).parents[1] / "reference/iqtree_concordance.json").read_text())["cases"]


def enumerated(alignment, tree):
    """The factor and the decisive sites of each split, from every quartet with the chance of its draw."""
    rows = {name: text for name, text in alignment.sequences.items() if name not in alignment.empty_taxa}
    tree = tree.pruned_to(rows).unrooted()
    everyone, found = set(rows), {}
    for edge in range(len(rows), tree.n_edges):
        above = tree.parent[edge]
        beyond = [tree.clades[each] for each in tree.children[above] if each != edge]
        beyond += [everyone - set(tree.clades[above])] if above < tree.n_edges else []
        below = [tree.clades[each] for each in tree.children[edge]]
        weights, counts = [], []
        for one, other in itertools.product(*(itertools.combinations(side, 2) for side in (below, beyond))):
            quartets = list(itertools.product(*one, *other))
            for quartet in quartets:
                sites = [each for each in zip(*map(rows.get, quartet), strict=True) if {*each} <= {*"ACGT"}]
                decisive = [each for each in sites if all(each.count(base) == 2 for base in each)]
                counts.append((sum(each[0] == each[1] for each in decisive), len(decisive)))
                weights.append(1 / len(quartets))
        (agree, total), weights = np.transpose(counts), np.array(weights)
        factor = np.average(agree / np.maximum(total, 1), weights=weights)
        for side in (frozenset(tree.clades[edge]), frozenset(everyone - {*tree.clades[edge]})):
            found[side] = factor, np.average(total, weights=weights)
    return found


@pytest.mark.parametrize(
    ("newick", "quartets", "tolerance"),
    [
        ("(((t0,t5),(t2,none)),((t3,t7),(t4,(t1,t6))));", 100, 1e-12),
        ("(t6,((t0,t5),t2),((t3,t7),(t4,t1)));", 100, 1e-12),
        ("((t0,t5,(t2,t1)),(t3,t7),t4,(t6,none));", 50_000, 0.005),
    ],
)
def test_factors_are_those_of_every_quartet(newick, quartets, tolerance):
    generator = np.random.default_rng(1)
    drawn = twin.random_alignment(generator, twin.random_tree(generator, 8, 0.3), 200, ambiguous=0.15)
    alignment = bl.read_alignment({"none": "-" * 200} | drawn.sequences)
    tree = bl.read_tree(newick)
    table, expected = bl.site_concordance(alignment, tree, quartets=quartets), enumerated(alignment, tree)
    by_edge = [expected.get(frozenset(clade) - {"none"}, (np.nan, np.nan)) for clade in tree.clades]
    assert tuple(table.index) == tree.edge_labels
    np.testing.assert_allclose(table[["concordance", "decisive_sites"]], by_edge, tolerance, tolerance)


@pytest.mark.parametrize("name", IQTREE)
def test_factors_are_those_of_iqtree(primates, name):
    tree = bl.read_tree(IQTREE[name]["tree"])
    table = bl.site_concordance(primates.take_sites(range(IQTREE[name]["n_sites"])), tree, quartets=20_000)
    assert table["decisive_sites"].count() == len(IQTREE[name]["edges"])
    for theirs in IQTREE[name]["edges"]:
        ours = table.iloc[tree.edge_of(theirs["taxa"])]
        percents = [theirs["sCF"], *sorted([theirs["sDF1"], theirs["sDF2"]], reverse=True)]
        # At a polytomy, which pairing comes first is a matter of chance.
        n_compared = 1 if name == "polytomies" else 3
        np.testing.assert_allclose(100 * ours.fillna(0).iloc[:n_compared], percents[:n_compared], atol=0.3)
        assert ours["decisive_sites"] == pytest.approx(theirs["sN"], rel=0.005, abs=0.01)


def test_an_edge_without_decisive_sites_has_no_factor():
    table = bl.site_concordance({"a": "AAC", "b": "AAC", "c": "CAG", "d": "-AT"}, "(a,b,(c,d));")
    assert table["concordance"].isna().all() and table.at["mrca(c,d)", "decisive_sites"] == 0
    assert bl.site_concordance({"a": "A", "b": "A", "c": "C"}, "((a,b),c);").isna().all(axis=None)


def test_a_space_matches_an_underscore():
    table = bl.site_concordance({"a_a": "AA", "b": "AC", "c": "CA", "d": "CC"}, "('a a',b,(c,d));")
    assert table.loc["mrca(c,d)"].tolist() == [0.5, 0.5, 0, 2]


def test_a_mistake_gets_a_message(primates, primate_tree):
    with pytest.raises(bl.InputError, match="different taxa"):
        bl.site_concordance(primates, "(a,b,(c,d));")
    with pytest.raises(bl.InputError, match="quartets"):
        bl.site_concordance(primates, primate_tree, quartets=0)
