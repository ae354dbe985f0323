import json
from pathlib import Path

import numpy as np
import pytest
import twin

import bayeslie as bl
from bayeslie.analysis.topology_tests import resampling_tests
from bayeslie.cli import main

IQTREE = json.loads((Path(__file__).parents[1] / "reference/iqtree_tree_tests.json").read_text())


@pytest.fixture(scope="module")
def simulated():
    generator = np.random.default_rng(2)
    tree = twin.random_tree(generator, 14)
    tree = tree.with_lengths(tree.lengths + 0.03)
    return bl.simulate(
        tree, 1500, rate_matrix=1 - np.eye(4), root_frequencies=[0.7, 0.1, 0.1, 0.1], random_seed=1
    ), tree


def test_the_true_tree_and_root_are_found_from_a_star(simulated):
    alignment, truth = simulated
    best = bl.search_tree(alignment, "JC+f0", start=f"({','.join(truth.taxa)});")
    assert set(best.tree.clades) == set(truth.clades)
    assert best.log_likelihood == pytest.approx(
        bl.fit_ml(alignment, "JC+f0", tree=truth).log_likelihood, abs=0.01
    )


def test_the_default_tree_is_searched_for(primates, primate_tree):
    fit = bl.fit_ml(primates, "JC")
    assert set(fit.tree.splits) == set(primate_tree.splits)
    assert "maximum likelihood under GTR+G4" in repr(fit)


@pytest.mark.parametrize(
    "model", ["HKY+G4", "RY3.3b", "SBH", bl.Partitioned("codon", "JC"), bl.Heterogeneous("F81", "edges")]
)
def test_the_search_finds_what_trying_every_tree_finds(small, model):
    heuristic, exhaustive = (
        bl.search_tree(small[0], model, exhaustive=each, cores=1) for each in (False, True)
    )
    assert heuristic.log_likelihood == pytest.approx(exhaustive.log_likelihood, abs=0.02)
    assert len(exhaustive.trees) >= 15


@pytest.mark.parametrize(
    "model",
    ["GTR+I1", *(pytest.param(f"{each}+I2", marks=pytest.mark.slow) for each in ("RBH", "SBH", "BH"))],
)
def test_the_best_tree_of_the_hominoids(real_data, model):
    alignment = bl.read_alignment(real_data / "hominoid_nd5_12.fasta")
    published, accepted = (
        bl.read_tree(real_data / f"hominoid_{each}.nwk", taxa=alignment.taxa) for each in ("best", "accepted")
    )
    best = bl.search_tree(alignment, model, exhaustive=True)
    assert set(best.tree.splits) == set(published.splits)
    if model == "GTR+I1":
        assert best.log_likelihood - bl.fit_ml(
            alignment, model, tree=accepted
        ).log_likelihood == pytest.approx(2.41, abs=0.02)


def test_bootstrap_support_tells_a_long_edge_from_none(tmp_path):
    tree = bl.read_tree("((a:0.1,b:0.1):0.1,c:0.1,d:0.1,e:0.1);")
    alignment = bl.simulate(tree, 400, rate_matrix=1 - np.eye(4), random_seed=1).sequences | {
        "none": "-" * 400
    }
    bl.save(bl.search_tree(alignment, "JC", bootstrap=30, cores=1), tmp_path / "a.nc")
    best = bl.load(tmp_path / "a.nc")
    weak, strong = np.sort(best.support_by_edge)[:2]
    assert strong == 1
    assert 0.25 < weak < 0.95
    assert np.isfinite(best.support_by_edge).sum() == 2


def test_the_tests_agree_with_iqtree(primates):
    table = bl.tree_tests(primates, IQTREE["trees"], "HKY+G4")
    for name in ("rell", "kh_p", "sh_p", "au_p"):
        np.testing.assert_allclose(table[name], IQTREE[name], atol=0.025, err_msg=name)
    np.testing.assert_allclose(table["log_likelihood"], IQTREE["log_likelihood"], atol=0.05)


def test_many_patterns_are_resampled_as_normals(monkeypatch):
    generator = np.random.default_rng(0)
    logs, counts = generator.normal(size=(3, 300)), generator.integers(1, 4, 300).astype(float)
    exact = resampling_tests(logs, counts, 5000, generator)
    monkeypatch.setattr("bayeslie.analysis.topology_tests._MOST_PATTERNS", 0)
    for name, values in resampling_tests(logs, counts, 5000, generator).items():
        np.testing.assert_allclose(values, exact[name], atol=0.04)


def test_compare_takes_several_trees(small):
    trees = {"true": small[1], "other": "((t0,t4),t2,(t1,t3));"}
    table = bl.compare(small[0], "JC", tree=trees, random_seed=1).table
    assert list(table.index) == ["JC @ true", "JC @ other"]
    assert table["probability"].iloc[0] > 0.9


def test_the_command(small, tmp_path, capsys):
    (tmp_path / "a.fasta").write_text(small[0].to_fasta())
    arguments = ["tree", str(tmp_path / "a.fasta"), "--model", "JC", "--seed", "1"]
    assert main([*arguments, "--ml", "--bootstrap", "5", "--output", str(tmp_path / "ml.nwk")]) == 0
    assert main([*arguments, "--output", str(tmp_path / "consensus.nex")]) == 0
    assert "Topology converged" in capsys.readouterr().out
    best, consensus = (
        bl.read_tree(tmp_path / name, taxa=small[0].taxa) for name in ("ml.nwk", "consensus.nex")
    )
    assert set(consensus.splits) <= set(best.splits)
    assert main([*arguments, "--bootstrap", "5"]) == 2


@pytest.mark.parametrize("model", ["HKY", "RY3.3b", "BH"])
def test_an_outgroup_is_held_though_the_data_are_against_it(primates, model):
    alignment, outgroup = primates.take(primates.taxa[1:7]).take_sites(range(200)), ["Pongo", "Homo_sapiens"]
    best = bl.search_tree(alignment, model, outgroup=outgroup, bootstrap=3, cores=1)
    assert set(outgroup) in map(set, best.tree.rooted_on(outgroup).clades)
    exhaustive = bl.search_tree(alignment, model, outgroup=outgroup, exhaustive=True, cores=1)
    assert best.log_likelihood == pytest.approx(exhaustive.log_likelihood, abs=0.02)


def test_identical_sequences_support_no_split():
    best = bl.search_tree(dict.fromkeys("abcde", "ACGTAC"), "JC", bootstrap=3, cores=1)
    assert np.nansum(best.support_by_edge) == 0


def test_a_fault_of_the_model_is_not_blamed_on_the_trees(small):
    with pytest.raises(bl.InputError, match="could be constant"):
        bl.search_tree(small[0], "HKY+ASC", exhaustive=True)


def test_two_genes_in_conflict_do_not_trap_the_search_with_their_rates(primates):
    taxa = np.random.default_rng(3).choice(primates.taxa, 5, replace=False).tolist()
    own = primates.take(taxa).sequences
    swapped = own | {taxa[0]: own[taxa[1]], taxa[1]: own[taxa[0]]}
    alignment = {name: own[name] + swapped[name][:889] for name in taxa}
    options = {"partitions": {"one": "1-898", "other": "899-1787"}, "cores": 1}
    heuristic, exhaustive = (bl.search_tree(alignment, exhaustive=each, **options) for each in (False, True))
    assert heuristic.log_likelihood == pytest.approx(exhaustive.log_likelihood, abs=0.02)
