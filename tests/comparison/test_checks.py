"""Predictive checks, ancestors and the root."""

import arviz as az
import numpy as np
import pytest
import twin
from scipy import linalg, stats

import bayeslie as bl
from bayeslie.comparison.checks import statistics


def test_the_statistics_follow_their_definitions():
    alignment = bl.read_alignment({"a": "AACGTT-", "b": "AACCTA-", "c": "AAG-TC-"})
    table = [[sequence.count(base) for base in "ACGT"] for sequence in alignment.sequences.values()]
    multinomial = 2 * np.log(2 / 6) + 4 * np.log(1 / 6)
    expected = [
        stats.chi2_contingency(table).statistic,
        bl.symmetry_tests(alignment)["bowker"].max(),
        multinomial,
        10 / 6,
    ]
    np.testing.assert_allclose(statistics(alignment), expected)


def test_replicates_have_the_datas_gaps(small):
    replicate = bl.fit_ml(small[0], "JC", tree=small[1]).simulate(random_seed=1)
    np.testing.assert_array_equal(replicate.states == 15, np.bitwise_count(small[0].states) > 1)


def test_a_true_model_passes_and_arviz_plots_the_checks(small):
    checks = bl.predictive_checks(bl.sample(small[0], "JC", tree=small[1], random_seed=1))
    assert checks["summary"]["passed"].all()
    plotted = az.plot_ppc_tstat(checks, t_stat="mean", backend="none")
    assert set(plotted.viz["plot"].data_vars) == set(checks["summary"]["statistic"].values)


@pytest.mark.slow
def test_thermus_needs_a_heterogeneous_model(real_data):
    data = {
        "alignment": real_data / "thermus_16s.fasta",
        "tree": real_data / "thermus_16s.nwk",
        "random_seed": 1,
    }
    models = ["GTR+G4", bl.Heterogeneous("GTR+G4", "edges")]
    passed = [
        bl.predictive_checks(bl.sample(model=model, **data))["summary"]["passed"].values for model in models
    ]
    assert not passed[0][0]
    assert passed[1].all()


def test_ancestors_against_clamping_each_node(small):
    alignment = small[0].take_sites(range(25))
    tree = bl.read_tree("((t0:0.1,t1:0.3,t2:0.2):0.1,(t3:0.2,t4:0.1):0.2);")
    fixed = {
        "branch_length": "tree",
        "gamma_shape": 0.8,
        "p_invariant": 0.3,
        "relative_rates": np.arange(1.0, 13),
    }
    fit = bl.fit_ml(alignment, "12.12+I+G3", tree=tree, fixed=fixed)
    result, rates = bl.ancestral(fit, draws=400), fit.parameters["rate_matrix"].values
    whole = twin.site_logs(alignment, tree, rates, 0.8, 3, 0.3)
    for label, newick in {"mrca(t3,t4)": "t4:0.1,x:0):0.2)", "root": "t4:0.1):0.2,x:0)"}.items():
        probed = bl.read_tree("[&R]" + tree.to_newick().replace("t4:0.1):0.2)", newick))
        for base in "ACGT":
            clamped = bl.read_alignment(alignment.sequences | {"x": base * 25})
            expected = np.exp(twin.site_logs(clamped, probed, rates, 0.8, 3, 0.3) - whole)
            np.testing.assert_allclose(result["state"].sel(node=label, base=base), expected, atol=1e-9)
            assert result["composition"].sel(node=label, base=base).mean() == pytest.approx(
                expected.mean(), abs=0.01
            )
    levels = twin.gamma_means(0.8, 3) / 0.7
    by_class = [
        twin.prune_logs(
            alignment.states,
            tree.parent,
            linalg.expm(rates * level * tree.lengths[:, None, None]),
            twin.equilibrium(rates),
        )
        for level in levels
    ]
    np.testing.assert_allclose(result["site_rate"], 0.7 / 3 * levels @ np.exp(by_class - whole))


def test_ancestors_are_averaged_over_models_with_different_roots(small):
    result = bl.compare(
        small[0], ["JC+G4", "RY3.3b", "RBH", bl.Partitioned("codon", "JC")], tree=small[1], random_seed=1
    )
    each = [bl.ancestral(result, weights={label: 1}, draws=100) for label in ("JC+G4", "RY3.3b")]
    mixed = bl.ancestral(result, weights={"JC+G4": 0.6, "RY3.3b": 0.4})
    assert (each[1].sizes["node"], mixed.sizes["node"]) == (4, 3)
    np.testing.assert_allclose(mixed["site_rate"], 0.6 * each[0]["site_rate"] + 0.4, atol=0.1)
    every = bl.ancestral(result, weights=dict.fromkeys(result.fits, 1))
    assert (every["state"].values.argmax(axis=-1) == each[0]["state"].values.argmax(axis=-1)).mean() > 0.95


def test_the_root_is_found_where_the_data_show_it_and_else_is_not():
    tree = bl.read_tree("((a:0.3,b:0.3):0.2,(c:0.3,d:0.1):0.2);")
    options = {"rate_matrix": 1 - np.eye(4), "random_seed": 1}
    drifting = bl.simulate(tree, 4000, root_frequencies=[0.7, 0.1, 0.1, 0.1], **options)
    found = bl.root_posterior(drifting, "JC", tree=tree, root_frequencies="free", random_seed=1)
    assert found.verdict.startswith("The root is on")
    assert set(found.tree.clades) == set(tree.clades)

    lost = bl.root_posterior(bl.simulate(tree, 200, **options), "RY3.3b", tree=tree, random_seed=1)
    assert "cannot place the root" in lost.verdict
    assert lost.table["probability"].sum() == pytest.approx(1)
    assert lost.average()["posterior"].sizes["edge"] == 5
    with pytest.raises(bl.InputError, match="same wherever the root is"):
        bl.root_posterior(drifting, "GTR")
