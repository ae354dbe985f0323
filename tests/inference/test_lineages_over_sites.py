"""Shifts, roots and trees where sites differ too."""

import warnings

import numpy as np
import pytest
import twin

import bayeslie as bl
from bayeslie.cli import main
from bayeslie.inference.shifts.groups import regimes

TREE = bl.read_tree("(((a:0.3,b:0.3):0.3,c:0.3):0.15,(d:0.3,e:0.3):0.15);")
STEM, HALVES = TREE.edge_of(["a", "b"]), {"one": "1-1500", "two": "1501-3000"}
SOURCES = np.array([[0.5, 0.3, 0.1, 0.1], [0.1, 0.15, 0.25, 0.5]])
WHERE_SITES_DIFFER = [{"model": "F81", "partitions": HALVES}, {"model": "MIX{F81,F81}"}]
by_sites = pytest.mark.parametrize("options", WHERE_SITES_DIFFER, ids=["parts", "mixture"])


def evolved(tilt):
    """Each half has a composition of its own, which the tilt multiplies in the clade of a and b."""
    generator, halves = np.random.default_rng(1), []
    for source in SOURCES:
        matrices = [twin.normalised(np.tile(each, (4, 1))) for each in (source, source * tilt)]
        by_edge = [matrices[group] for group in regimes(TREE, (STEM,))]
        halves.append(twin.evolve(generator, TREE, by_edge, source, 1500).states)
    return bl.Alignment(TREE.taxa, np.hstack(halves))


@pytest.fixture(scope="module")
def shifted():
    return evolved(np.array([1, 3, 3, 1]))


@by_sites
@pytest.mark.parametrize("effect", ["tilt", "matrix"])
def test_one_shift_is_found_for_all_sites(shifted, options, effect):
    fit = bl.find_shifts(shifted, tree=TREE, effect=effect, **options)
    assert len(fit.groups) == 2 and fit.groups["shift1"] == ["a", "b", "mrca(a,b)"]
    # Seven lengths, as both edges at the root are in the background; two compositions; a weight or a rate.
    assert fit.n_parameters == 7 + 6 + 1 + {"tilt": 3, "matrix": 6}[effect]
    if effect == "tilt":
        np.testing.assert_allclose(fit.parameters["tilt"][0], np.array([1, 3, 3, 1]) / 8, atol=0.04)


@by_sites
def test_the_jumps_find_that_shift_and_none_where_only_sites_differ(shifted, options):
    for alignment, expected in ((shifted, np.arange(8) == STEM), (evolved(np.ones(4)), 0)):
        result = bl.sample_shifts(alignment, tree=TREE, random_seed=1, **options)
        np.testing.assert_allclose(result["posterior"]["shift"].mean(("chain", "draw")), expected, atol=0.1)
        assert bl.predictive_checks(result)["summary"]["passed"].sel(statistic="composition")


def test_with_the_likelihood_off_shared_tilts_have_their_prior(small):
    parts = {"one": "1-75", "two": "76-150"}
    options = {"tree": small[1], "partitions": parts, "p_no_shift": 0.2, "prior_only": True, "random_seed": 1}
    posterior = bl.sample_shifts(small[0], "F81", **options)["posterior"]
    assert (posterior["n_shifts"] == 0).mean() == pytest.approx(0.2, abs=0.04)
    tilts = posterior["tilt"].values[posterior["shift"].values > 0]
    assert (tilts < 0.1).mean() == pytest.approx(1 - 0.9**3, abs=0.03)


@by_sites
def test_a_root_of_its_own_composition_is_placed(options):
    """All four lineages drift from the root's composition, and how far they have got says where it was."""
    tree, generator = bl.read_tree("((a:0.2,b:0.6):0.2,(c:0.4,d:0.1):0.2);"), np.random.default_rng(0)
    halves = []
    for source in SOURCES:
        root = source * [1, 9, 9, 1] / (source @ [1, 9, 9, 1])
        halves.append(
            twin.evolve(generator, tree, [twin.normalised(np.tile(source, (4, 1)))] * 6, root, 1500)
        )
    alignment = bl.Alignment(tree.taxa, np.hstack([each.states for each in halves]))
    rooting = bl.root_posterior(
        alignment, tree=tree, root_frequencies="free", random_seed=1, cores=1, **options
    )
    assert rooting.verdict.startswith("The root is on")
    assert set(rooting.tree.clades) == set(tree.clades)


@pytest.mark.parametrize(
    "model",
    ["MIX{F81,F81}", "MIX{F81+G2,JC+I}+f0", bl.Partitioned(HALVES, "HKY", link="exchangeabilities")],
    ids=str,
)
def test_trees_are_searched_and_sampled(model):
    alignment, start = evolved(np.ones(4)), "((a,d),c,(b,e));"
    best = bl.search_tree(alignment, model, start=start, random_seed=1)
    assert set(best.tree.unrooted().splits) == set(TREE.unrooted().splits)
    assert best.log_likelihood == pytest.approx(
        bl.fit_ml(alignment, model, tree=best.tree).log_likelihood, abs=0.1
    )
    with warnings.catch_warnings(action="ignore", category=bl.ConvergenceWarning):
        result = bl.sample_trees(alignment, model, start=start, chains=2, draws=100, random_seed=1)
    assert set(bl.consensus_tree(result).unrooted().splits) == set(TREE.unrooted().splits)
    assert bl.waic(result).elpd == pytest.approx(best.log_likelihood - best.n_parameters, abs=8)


@pytest.mark.parametrize(
    "model", ["BH+G2", bl.Partitioned(HALVES, "F81", branch_lengths="unlinked")], ids=str
)
def test_other_trees_are_searched_and_sampled(model):
    alignment = evolved(np.ones(4))
    best = bl.search_tree(alignment, model, start="((a,d),c,(b,e));", random_seed=1)
    assert set(best.tree.unrooted().splits) == set(TREE.unrooted().splits)
    with warnings.catch_warnings(action="ignore", category=bl.ConvergenceWarning):
        result = bl.sample_trees(alignment, model, chains=1, draws=30, tune=20, random_seed=1)
    assert set(bl.consensus_tree(result).unrooted().splits) == set(TREE.unrooted().splits)


def test_each_part_has_its_rows_of_edges(shifted):
    fit = bl.fit_ml(shifted, {"one": "BH+G2", "two": "BH"}, partitions=HALVES, tree=TREE, outgroup="e")
    table = bl.edge_table(fit)
    assert table.index.names == ["part", "edge"]
    for part in HALVES:
        change = table.loc[part, "gc_change"]
        assert change["mrca(a,b)"] + change["a"] - change["c"] > 0.08
    np.testing.assert_allclose(
        table["length"].groupby("edge", sort=False).mean(), fit.parameters["branch_length"]
    )


def test_the_command_links_parts(capsys):
    command = ["fit", "example:primates", "--model", "HKY+G4", "--link", "site_rates,frequencies"]
    assert main(command) == 2
    assert main([*command, "--partitions", "codon", "--branch-lengths", "linked"]) == 0
    assert "with 28 parameters" in capsys.readouterr().out
