"""Counts of parameters, where a model has numbers that the data cannot identify."""

import numpy as np
import pytest

import bayeslie as bl

REGIONS = {"a": "1-457", "b": "458-659", "c": "660-898"}
TREE = "((((Homo_sapiens,Pan),Gorilla),Pongo),Hylobates);"
CLADE = {"g": ["Homo_sapiens", "Pan"]}


@pytest.fixture(scope="module")
def apes(primates):
    return primates.take(bl.read_tree(TREE).taxa)


@pytest.mark.parametrize("model", ["HKY", "RY3.3b", "BH"])
def test_unlinked_parts_that_lack_taxa_count_as_they_do_alone(apes, model):
    states = apes.states.copy()
    states[[1, 3], 457:659] = 15
    gapped = bl.Alignment(apes.taxa, states)
    fit = bl.fit_ml(gapped, bl.Partitioned(REGIONS, model, branch_lengths="unlinked"), tree=TREE)
    parts = [gapped.take_sites(part.sites) for part in bl.read_partitions(REGIONS, gapped).values()]
    alone = [bl.fit_ml(part, model, tree=TREE) for part in parts]
    assert fit.n_parameters == sum(each.n_parameters for each in alone)
    assert fit.log_likelihood == pytest.approx(sum(each.log_likelihood for each in alone), abs=0.5)
    lengths = [fit.parameters[f"branch_length{end}"].sel(edge="Pan") for end in ("", "_a", "_c")]
    assert lengths[0] == pytest.approx(np.average(lengths[1:], weights=[457, 239]))


def test_fixing_what_the_edges_absorb_saves_no_parameter(apes):
    free, held = (
        bl.fit_ml(apes, "RBH+G4", tree=TREE, fixed=fixed) for fixed in (None, {"exchangeabilities": [1] * 6})
    )
    assert held.n_parameters == free.n_parameters == 3 + 1 + 6 * 7
    assert held.log_likelihood == pytest.approx(free.log_likelihood, abs=0.1)


@pytest.mark.parametrize(
    ("models", "groups", "n_tilts"),
    [
        (("F81+f0", "F81+f0", "F81+f0"), "edges", 8),
        (("F81+f0", "JC+f0", "F81+f0"), "edges", 9),
        (("F81+f0", "F81", "F81"), "edges", 9),
        (("F81+f0", "F81", "JC"), CLADE, 2),
    ],
)
def test_unlike_parts_share_their_tilts(apes, models, groups, n_tilts):
    parts = bl.Partitioned(REGIONS, dict(zip(REGIONS, models, strict=True)))
    fit = bl.fit_ml(apes, bl.Heterogeneous(parts, groups), tree=TREE)
    assert fit.n_parameters == 8 + 2 + 3 * sum("F81" in each for each in models) + 3 * n_tilts


def test_a_part_may_be_called_as_a_component_is(apes):
    model = bl.Partitioned({"c1": "1-457", "c2": "458-898"}, {"c1": "F81", "c2": "MIX{F81,F81}"})
    assert bl.fit_ml(apes, model, tree=TREE, fixed={"frequencies_c1": [1] * 4}).n_parameters == 18 - 3


def test_tests_of_links_parts_and_lineages_have_their_degrees_of_freedom(apes):
    halves = {"a": "1-457", "b": "458-898"}
    chain = [
        bl.Partitioned(halves, "HKY", link=["frequencies", "exchangeabilities"]),
        bl.Partitioned(halves, "HKY", link="frequencies"),
        bl.Partitioned(REGIONS, "HKY"),
        bl.Heterogeneous(bl.Partitioned(REGIONS, "HKY"), CLADE),
    ]
    assert bl.likelihood_ratio_tests(apes, chain, tree=TREE, replicates=0)["df"].tolist() == [1, 8, 3]
    with pytest.raises(bl.InputError, match="not nested"):
        bl.likelihood_ratio_tests(apes, chain[::-1], tree=TREE, replicates=0)
