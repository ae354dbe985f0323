import numpy as np
import pymc as pm
import pytest
import twin

import bayeslie as bl

CASES = {
    "two taxa": ({"a": "ACGTACGTAC" * 2, "b": "ACGTACGAAT" * 2}, None),
    "three taxa, 20 sites": ({"a": "ACGTACGTAC" * 2, "b": "ACGTACGAAT" * 2, "c": "GCGTTCGAAT" * 2}, None),
    "identical sequences": (dict.fromkeys("abcd", "ACGT" * 10), None),
    "one site": ({"a": "A", "b": "A", "c": "C"}, None),
    "a missing base": ({"a": "ACTTACTTAC" * 3, "b": "ACTTACCAAT" * 3, "c": "CCTTTCTAAT" * 3}, None),
    "saturated": ({"a": "ACGT" * 10, "b": "CGTA" * 10, "c": "GTAC" * 10}, None),
    "zero lengths": ({"a": "ACGTAC" * 4, "b": "ACGTAT" * 4, "c": "GCGTTT" * 4}, "((a:0,b:0):0,c:0);"),
}


@pytest.mark.parametrize("case", CASES)
def test_every_family_has_a_finite_maximum_between_its_bounds(case):
    sequences, tree = CASES[case]
    table = bl.select(sequences, "JC,GTR+F+I+G4,RY5.6b+I2,12.12+R2,HKY+f0,RBH+I,SBH,BH+I2", tree=tree)
    counts = bl.read_alignment(sequences).counts
    assert table["converged"].all()
    assert (table["log_likelihood"] <= counts @ np.log(counts / counts.sum()) + 1e-6).all()
    assert (table["log_likelihood"] >= len(sequences) * counts.sum() * np.log(0.25) - 0.05).all()


@pytest.mark.parametrize("model", ["GTR+I+G4", pytest.param("SBH+I", marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", CASES)
@pytest.mark.filterwarnings("ignore::bayeslie.ConvergenceWarning", "ignore:LOO is unreliable")
def test_sampling_is_finite(case, model):
    sequences, tree = CASES[case]
    result = bl.sample(sequences, model, tree=tree, draws=100, chains=2, random_seed=1)
    assert all(np.isfinite(each).all() for each in result["posterior"].data_vars.values())
    assert -np.inf < bl.loo(result).elpd < 0


def test_a_polytomy_of_five_hundred():
    tree = bl.read_tree(f"({','.join(f't{tip}:0.3' for tip in range(500))});")
    alignment = bl.simulate(tree, 200, rate_matrix=1 - np.eye(4), random_seed=1)
    fit = bl.fit_ml(alignment, "K80", tree=tree)
    assert fit.log_likelihood == pytest.approx(
        twin.site_logs(alignment, fit.tree, fit.parameters["rate_matrix"]).sum()
    )
    assert fit.tree.lengths.mean() == pytest.approx(0.3, rel=0.03)


def test_a_ladder_of_five_thousand_is_evaluated():
    tree = bl.read_tree("(" * 4999 + "t0:0.1" + "".join(f",t{tip}:0.1):0.01" for tip in range(1, 5000)) + ";")
    alignment = bl.simulate(tree, 5, rate_matrix=1 - np.eye(4), random_seed=1)
    value = bl.log_likelihood(alignment, tree.rooted_at_midpoint().to_newick(), rate_matrix=1 - np.eye(4))
    assert value == pytest.approx(twin.site_logs(alignment, tree, 1 - np.eye(4)).sum())


@pytest.mark.parametrize("model", ["GTR+I+G4", "RY5.6b", "SBH+I2"])
def test_rows_and_columns_with_no_data_change_nothing(small, model):
    alignment, tree = small
    padded = {"none": "?" * 153} | {
        name: f"-{text[:9]}N{text[9:]}-" for name, text in alignment.sequences.items()
    }
    larger = tree.to_newick().replace("t1:", "(t1:0,none:7):")
    clean, fit = bl.fit_ml(alignment, model, tree=tree), bl.fit_ml(padded, model, tree=larger)
    assert (fit.log_likelihood, fit.aicc, fit.bic) == pytest.approx(
        (clean.log_likelihood, clean.aicc, clean.bic)
    )
    np.testing.assert_allclose(fit.parameters["branch_length"], clean.parameters["branch_length"], atol=1e-4)
    assert set(fit.tree.taxa) == set(padded)
    assert "3 sites have no data" in repr(fit)
    assert "without 'none' (no data)" in repr(fit)


def test_loo_counts_only_sites_with_data(small):
    padded = {name: f"--{text}" for name, text in small[0].sequences.items()}
    clean, other = (
        bl.loo(bl.sample(each, "JC", tree=small[1], random_seed=1)) for each in (small[0], padded)
    )
    assert other.n_data_points == 150
    assert (other.elpd, other.se) == pytest.approx((clean.elpd, clean.se), abs=0.3)


def test_threads_give_the_numbers_of_one_core(primates, primate_tree, monkeypatch):
    whole = bl.fit_ml(primates, "HKY+G4", tree=primate_tree)
    monkeypatch.setattr("bayeslie.likelihood.sites._CHUNK_CELLS", 1000)
    monkeypatch.setattr("bayeslie.likelihood.sites._NARROWEST_CHUNK", 256)
    one, two = (bl.fit_ml(primates, "HKY+G4", tree=primate_tree, cores=cores) for cores in (1, 2))
    assert len(two.problem.sites.plans) == 2
    assert one.log_likelihood == two.log_likelihood == pytest.approx(whole.log_likelihood)


def test_work_past_a_limit_is_refused_at_once(small):
    with pytest.raises(bl.InputError, match="taxa times sites is past the limit"):
        bl.simulate(small[1], 10**12, rate_matrix=1 - np.eye(4))
    with pytest.raises(bl.InputError, match="fewer draws"):
        bl.sample(small[0], "JC", draws=10**9)
    with pytest.raises(bl.InputError, match="Give a tree"):
        bl.fit_ml({f"t{tip}": "ACGT" for tip in range(10_001)}, "JC")


def test_states_that_are_not_masks_never_reach_compiled_code(small):
    with pm.Model():
        sites = bl.PhyloCTMC("sites", tree=small[1], rate_matrix=1 - np.eye(4), n_sites=2)
    with pytest.raises(bl.InputError, match="bit masks"):
        pm.logp(sites, np.full((2, 5), 99, np.uint8))
    value = sites.type()
    with pytest.raises(bl.InputError, match="bit masks"):
        pm.logp(sites, value).eval({value: np.zeros((2, 5), np.uint8)}, mode="FAST_COMPILE")


def test_a_missing_base_does_not_stretch_joint_matrices(primates):
    sequences = {name: primates.sequences[name].replace("G", "A") for name in primates.taxa[:5]}
    lengths = [bl.fit_ml(sequences, model).tree.lengths.sum() for model in ("GTR", "SBH", "BH")]
    np.testing.assert_allclose(lengths[1:], lengths[0], rtol=0.1)
