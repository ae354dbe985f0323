"""Comparisons of what other functions return, and of composite models."""

import numpy as np
import pytest

import bayeslie as bl

APES = ["Homo_sapiens", "Pan", "Gorilla", "Pongo", "Hylobates"]
TREE = "(((Homo_sapiens,Pan),Gorilla),(Pongo,Hylobates));"


@pytest.fixture(scope="module")
def apes():
    return bl.datasets.primates().take(APES).take_sites(range(300))


@pytest.fixture(scope="module")
def forests(apes):
    padded = apes.sequences | {"empty": "?" * 300}
    return {
        model: bl.sample_trees(padded, model, outgroup="Hylobates", random_seed=1)
        for model in ("RY3.3b", "HKY+f0", "HKY")
    }


@pytest.mark.parametrize("sampler", [bl.sample, bl.sample_trees, bl.sample_shifts])
def test_a_slice_is_diagnosed_by_its_own_draws(apes, sampler):
    whole = sampler(apes, "HKY", random_seed=1)
    with pytest.warns(bl.ConvergenceWarning, match="cut is not ranked"):
        table = bl.compare({"cut": whole.isel(draw=slice(30)), "whole": whole}).table
    assert table["converged"].to_dict() == {"whole": True, "cut": False}
    assert table.loc["whole", "ess"] == whole.attrs["ess"] > 400 > table.loc["cut", "ess"]


def test_the_evidence_of_a_short_slice_is_in_doubt(apes):
    with pytest.warns(bl.ConvergenceWarning):
        bl.evidence(bl.sample(apes, "HKY", random_seed=1).isel(draw=slice(30)))


@pytest.mark.parametrize("option", [{"folder": "f"}, {"draws": 5000}, {"rates": "+G4"}, {"outgroup": "Pan"}])
def test_options_for_sampling_are_refused_with_finished_posteriors(forests, option):
    with pytest.raises(bl.InputError, match="do not apply"):
        bl.compare(forests, **option)


def test_a_fit_among_posteriors_is_named(apes, forests):
    with pytest.raises(bl.InputError, match="'best' is a Fit"):
        bl.compare(forests | {"best": bl.fit_ml(apes, "JC")})


def test_the_place_of_a_taxon_with_no_data_has_no_support(forests):
    for tree_sample in forests.values():
        tree = bl.read_tree(tree_sample.attrs["tree"])
        unsupported = np.flatnonzero(np.isnan(bl.edge_support(tree_sample, tree)))
        assert [(len(tree.clades[edge]), "empty" in tree.clades[edge]) for edge in unsupported] == [(2, True)]


def test_an_average_keeps_the_root_if_all_its_models_see_one(forests):
    result = bl.compare(forests)
    rooted = result.average({"RY3.3b": 1, "HKY+f0": 1})
    assert bl.root_support(rooted).to_dict() == {"Hylobates": 1}
    assert "empty" in bl.read_tree(rooted.attrs["tree"]).taxa
    with pytest.raises(bl.InputError, match="one in their average"):
        bl.root_support(result.average({"RY3.3b": 1, "HKY": 1}))


def test_a_topology_that_a_list_repeats_counts_once(apes):
    other = "(((Gorilla,Pan),Homo_sapiens),(Pongo,Hylobates));"
    again = "((Hylobates:1,Pongo:1):1,(Gorilla:1,(Pan:1,Homo_sapiens:1):1):1);"
    with pytest.warns(UserWarning, match="2 of 3"):
        result = bl.compare(apes, "HKY", tree=[TREE, again, other], random_seed=1)
    assert sorted(result.table.index) == ["HKY @ tree1", "HKY @ tree3"]


def test_an_average_keeps_what_the_parts_of_all_its_models_have(apes):
    options = {"tree": TREE, "partitions": "codon", "random_seed": 1}
    result = bl.compare(apes, "HKY+G4,TN+G4", model_prior=lambda model: 0.5**model.n_parameters, **options)
    assert result.model_prior["HKY+G4"] / result.model_prior["TN+G4"] == pytest.approx(2**3)
    posterior = result.average({"HKY+G4": 1})["posterior"]
    for name in ("part_rate", "rate_matrix_pos1", "frequencies_pos3"):
        own = result.fits["HKY+G4"]["posterior"][name]
        np.testing.assert_allclose(*(each.mean(("chain", "draw")) for each in (posterior[name], own)))
    by_part = sum(posterior[f"frequencies_pos{at}"] for at in (1, 2, 3))
    np.testing.assert_allclose(posterior["frequencies"], by_part / 3)
    assert "p_invariant" not in posterior


def test_a_composite_model_has_the_properties_that_its_members_share(apes):
    parts = bl.Partitioned("codon", {"pos1": "HKY+G4", "pos2": "HKY+I", "pos3": "HKY+G4"}, "parts")
    groups = bl.Heterogeneous("HKY+G4", {"x": ["Homo_sapiens", "Pan"]}, label="groups")
    result = bl.compare(apes, ["HKY+G4", parts, groups], tree=TREE, random_seed=1)
    weights = {"HKY+G4": 0.5, "parts": 0.3, "groups": 0.2}
    support = result.support(weights)["support"]
    assert support["reversible"].to_dict() == pytest.approx({"True": 0.8, "False": 0.2})
    assert support["+G"].to_dict() == pytest.approx({"True": 0.7, "mixed": 0.3})
    assert support["pairing"].to_dict() == pytest.approx({"RY": 1})
    np.testing.assert_allclose(result.average(weights)["posterior/frequencies"].sum("base"), 1)
