"""The search and its support on published data, beside IQ-TREE 3's, and on data whose tree is known."""

import json
from pathlib import Path

import numpy as np
import pytest
import twin

import bayeslie as bl

IQTREE = json.loads((Path(__file__).parents[1] / "reference/iqtree_searches.json").read_text())
PARTITIONED = ["turtles", "geckos", "spiders", "crocodiles"]
ARCHOSAURS = ["Gallus", "alligator"]


def data(folder, name):
    parts = folder / f"{name}.parts.nex" if name in PARTITIONED else None
    return bl.read_alignment(folder / f"{name}.fasta"), {"partitions": parts}


def their_tree(alignment, newick):
    """Its taxa are numbered from 1 in the order of the alignment."""
    tree = bl.read_tree(newick, taxa=[str(number + 1) for number in range(alignment.n_taxa)])
    return bl.Tree(alignment.taxa, tree.parent, tree.lengths, rooted=tree.rooted)


def scores(folder, name, model, n_seeds):
    """Of our trees and of IQ-TREE's, all by the same fit."""
    alignment, options = data(folder, name)
    ours = [
        bl.search_tree(alignment, model, random_seed=seed, cores=1, **options).tree for seed in range(n_seeds)
    ]
    theirs = [their_tree(alignment, each) for each in IQTREE["trees"][f"{name} {model}"]]
    found = [
        [bl.fit_ml(alignment, model, tree=tree, **options).log_likelihood for tree in own]
        for own in (ours, theirs)
    ]
    print(name, model, *(np.round(each, 2) for each in found))
    return found


@pytest.mark.slow
@pytest.mark.parametrize("name", PARTITIONED)
def test_every_seed_reaches_iqtrees_tree_with_parts(real_data, name):
    ours, theirs = scores(real_data, name, "GTR+G4", 8)
    assert min(ours) > max(theirs) - 0.5
    assert np.ptp(ours) < 2.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "model"), [("h3n2", "GTR+G4"), ("h3n2", "12.12+G4"), ("wasps", "GTR+G4"), ("acer_its", "GTR+G4")]
)
def test_hundreds_of_taxa_end_as_high_as_iqtrees(real_data, name, model):
    ours, theirs = scores(real_data, name, model, 5)
    assert len(theirs) == 3
    assert np.median(ours) >= np.median(theirs)
    assert min(ours) >= min(theirs)


def test_the_turtles_have_birds_with_crocodiles(real_data):
    alignment, options = data(real_data, "turtles")
    best = bl.search_tree(alignment, "GTR+F+G4", outgroup="protopterus", random_seed=1, cores=1, **options)
    assert len(best.tree.clades[best.tree.edge_of(ARCHOSAURS)]) == 4
    assert best.log_likelihood == pytest.approx(-115408.79, abs=0.1)


def test_a_saturated_part_does_not_hold_the_fit_under_iqtrees(real_data):
    alignment, options = data(real_data, "spiders")
    tree = their_tree(alignment, IQTREE["trees"]["spiders GTR+G4"][0])
    assert bl.fit_ml(alignment, "GTR+G4", tree=tree, **options).log_likelihood > -42259.9


def differences(alignment, best, key):
    """Ours less IQ-TREE's, for the splits that both trees have on an edge with some length."""
    theirs = IQTREE["support"][key]
    known = dict(zip(their_tree(alignment, theirs["tree"]).splits, theirs["percent"], strict=True))
    edges = zip(best.tree.splits, best.support_by_edge, best.tree.lengths * alignment.n_sites, strict=True)
    found = np.array(
        [
            own - known[split] / 100
            for split, own, length in edges
            if length > 0.05 and known.get(split) is not None
        ]
    )
    print(key, len(found), found.mean().round(3), np.abs(found).mean().round(3), np.abs(found).max().round(2))
    return found


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ds3", "turtles", "geckos", "spiders", "h3n2"])
def test_the_ultrafast_bootstrap_agrees_with_iqtrees(real_data, name):
    alignment, options = data(real_data, name)
    best = bl.search_tree(alignment, "GTR+G4", ultrafast_bootstrap=1000, cores=1, **options)
    assert np.abs(differences(alignment, best, f"{name} -B")).mean() < 0.06


@pytest.mark.slow
def test_the_turtles_bootstrap_agrees_with_iqtrees(real_data):
    alignment, options = data(real_data, "turtles")
    best = bl.search_tree(alignment, "GTR+G4", bootstrap=100, cores=1, **options)
    # Two runs of 100 replicates differ by a standard error of 0.07 at most.
    assert np.abs(differences(alignment, best, "turtles -b")).max() < 0.18


@pytest.mark.slow
@pytest.mark.parametrize("model", ["HKY+G4", "JC"], ids=["right model", "wrong model"])
def test_strong_ultrafast_support_is_seldom_wrong(model):
    rates, is_true = (1 + 3 * np.roll(np.eye(4), 2, axis=1) - np.eye(4)) * [0.35, 0.15, 0.2, 0.3], []
    for seed in range(40):
        truth = twin.random_tree(np.random.default_rng(seed), 25, mean_length=0.08)
        alignment = bl.simulate(truth, 300, rate_matrix=rates, gamma_shape=0.5, random_seed=seed)
        best = bl.search_tree(alignment, model, ultrafast_bootstrap=200, random_seed=seed, cores=1)
        is_true += [
            best.tree.splits[edge] in truth.splits for edge in np.flatnonzero(best.support_by_edge > 0.95)
        ]
    print(model, sum(is_true), len(is_true))
    assert len(is_true) > 200
    assert np.mean(is_true) >= 0.95
