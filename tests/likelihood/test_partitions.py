import json
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
import twin

import bayeslie as bl

IQTREE = json.loads((Path(__file__).parents[1] / "reference/iqtree_site_rates.json").read_text())
HALVES = {"gene 1": "1-60", "b/c": "61-150"}


def twin_logs(alignment, tree, estimates):
    logs = []
    for name, suffix, sites in [("gene 1", "gene_1", range(60)), ("b/c", "b_c", range(60, 150))]:
        own = {key: estimates.get(f"{key}_{suffix}") for key in ("rate_matrix", "gamma_shape")}
        lengths = estimates["branch_length"].values * estimates["part_rate"].sel(part=name).item()
        own = {key: value.values for key, value in own.items() if value is not None}
        logs.extend(twin.site_logs(alignment.take_sites(sites), tree.with_lengths(lengths), **own))
    return np.array(logs)


def test_codon_positions_reach_iqtree(primates):
    fit = bl.fit_ml(primates, "HKY+G4", tree=IQTREE["tree"], partitions="codon")
    assert fit.log_likelihood - IQTREE["partitions"]["log_likelihood"] + 0.01 >= 0
    assert fit.parameters["part_rate"].values @ [300, 299, 299] == pytest.approx(898)
    assert fit.n_parameters == IQTREE["partitions"]["n_parameters"]


def test_each_part_has_its_own_model_from_a_file(small, tmp_path):
    (tmp_path / "parts.txt").write_text("HKY+G, gene 1 = 1-60\nRY3.3b, b/c = 61-150\n")
    fit = bl.fit_ml(small[0], bl.Partitioned(tmp_path / "parts.txt"), tree=small[1])
    assert fit.log_likelihood == pytest.approx(twin_logs(small[0], fit.tree, fit.parameters).sum())
    assert fit.simulate(random_seed=1).n_sites == 150


def test_the_pymc_model_and_the_fast_route_score_the_same_sites(small):
    models = {"gene 1": "K80+G4", "b/c": "RY3.3b"}
    with bl.build_model(
        small[0], models, tree=small[1], partitions=HALVES, priors={"gamma_shape_gene_1": 2.0}
    ):
        result = pm.sample_prior_predictive(2, random_seed=1)
        result["posterior"] = result["prior"]
        pm.compute_log_likelihood(result, progressbar=False)
    draw = result["prior"].dataset.isel(chain=0, draw=1)
    assert draw["gamma_shape_gene_1"] == 2
    expected, theirs = twin_logs(*small, draw), result["log_likelihood"]
    np.testing.assert_allclose(
        np.append(theirs["alignment_gene_1"][0, 1], theirs["alignment_b_c"][0, 1]), expected
    )
    np.testing.assert_allclose(bl.add_log_likelihood(result)["log_likelihood"]["alignment"][0, 1], expected)


@pytest.fixture(scope="module")
def two_speeds(small):
    tree = small[1]
    genes = [
        bl.simulate(
            tree.with_lengths(tree.lengths * rate), 90, rate_matrix=1 - np.eye(4), random_seed=1
        ).states
        for rate in (0.1, 2)
    ]
    return bl.Alignment(tree.taxa, np.hstack(genes))


def test_loo_finds_the_true_scheme(small, two_speeds, monkeypatch):
    monkeypatch.setattr("bayeslie.comparison.criteria._CELLS_IN_MEMORY", 60_000)
    schemes = [
        bl.Partitioned({"slow": "1-90", "fast": "91-180"}, "JC", "genes"),
        bl.Partitioned("codon", "JC"),
        "JC",
    ]
    result = bl.compare(two_speeds, schemes, tree=small[1], random_seed=1)
    assert result.table.index[0] == "genes"
    differences = bl.loo(result.fits["JC by codon"]).elpd_i - bl.loo(result.fits["genes"]).elpd_i
    assert result.table.loc["JC by codon", "dse"] == pytest.approx(differences.std(ddof=1) * np.sqrt(180))
    assert result.average("stacking")["posterior"]["rate_variance"].mean() > 0.3


def test_leaving_out_a_block_equals_the_ratio_of_evidences(small, two_speeds):
    whole = bl.sample(two_speeds, "JC", tree=small[1], random_seed=1)
    rest = bl.sample(two_speeds.take_sites(range(90, 180)), "JC", tree=small[1], random_seed=1)
    blocks = bl.loo(whole, blocks=["slow"] * 90 + ["then fast"] * 90)
    assert blocks.pareto_k.min() > 0.7
    assert blocks.elpd_i[0] == pytest.approx(
        bl.evidence(whole).log_evidence - bl.evidence(rest).log_evidence, abs=0.1
    )
    assert bl.loo(whole, blocks=1).elpd == pytest.approx(bl.loo(whole).elpd)


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ({"gene 1": "JC"}, "'b/c' has no model"),
        ({"gene 2": "JC"}, "no part 'gene 2'"),
    ],
)
def test_wrong_models_are_refused(small, models, message):
    with pytest.raises(bl.InputError, match=message):
        bl.fit_ml(small[0], models, partitions=HALVES)
