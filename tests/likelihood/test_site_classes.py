import json
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
import twin
from scipy import stats

import bayeslie as bl

IQTREE = json.loads((Path(__file__).parents[1] / "reference/iqtree_site_rates.json").read_text())
RATES = np.array([[0, 2, 20, 1.5], [2, 0, 1.2, 17], [20, 1.2, 0, 1], [1.5, 17, 1, 0]]) * [
    0.35,
    0.32,
    0.08,
    0.25,
]


@pytest.mark.parametrize(
    ("rates", "options"),
    [
        ("+R3{0.5,0.2,0.3,1.0,0.2,3.0}", {"class_weights": [0.2, 0.5, 0.3], "class_rates": [3, 0.2, 1]}),
        ("+ASC", {"ascertained": True}),
        ("+ASC+G4{0.8}", {"ascertained": True, "gamma_shape": 0.8}),
    ],
)
def test_the_likelihood_is_iqtrees(primates, rates, options):
    alignment = primates.variable_sites() if "ASC" in rates else primates
    value = bl.log_likelihood(alignment, IQTREE["tree"], rate_matrix=RATES, **options)
    assert value == pytest.approx(IQTREE[rates], abs=2e-4)


def test_free_rates_ascend_in_every_draw(primates):
    result = bl.sample(primates.take(primates.taxa[:6]), "HKY+R2", random_seed=1)
    rates, weights = (result["posterior"][name] for name in ("class_rates", "class_weights"))
    assert (rates.diff("rate_class") > 0).all()
    np.testing.assert_allclose((rates * weights).sum("rate_class"), 1)


def test_a_fit_with_free_rates_reports_what_it_scored(primates):
    fit = bl.fit_ml(primates, "HKY+I+R2", tree=IQTREE["tree"])
    given = {
        name: fit.parameters[name].values
        for name in ("rate_matrix", "p_invariant", "class_rates", "class_weights")
    }
    assert bl.log_likelihood(primates, fit.tree, **given) == pytest.approx(fit.log_likelihood)
    assert fit.n_parameters == 21 + 4 + 1 + 2


def test_constant_sites_are_listed_under_asc():
    with pytest.raises(bl.InputError, match=r"could be constant \(counted from 1\): 1, 4\."):
        bl.fit_ml({"a": "ACGR-", "b": "AGGA-", "c": "ACTN-"}, "JC+ASC")
    with pytest.raises(bl.InputError, match="different events"):
        bl.select({"a": "AC", "b": "CG", "c": "AA"}, "JC,JC+ASC")


def test_ascertained_sites_are_drawn_and_scored_as_variable():
    tree, jukes_cantor = bl.read_tree("((a:0.1,b:0.2):0.1,c:0.3);"), 1 - np.eye(4)
    alignment = bl.simulate(tree, 30_000, rate_matrix=jukes_cantor, ascertained=True, random_seed=1)
    assert alignment.n_patterns == 60
    chances = np.exp(twin.site_logs(bl.Alignment(tree.taxa, alignment.patterns), tree, jukes_cantor))
    assert stats.chisquare(alignment.counts, 30_000 * chances / chances.sum()).pvalue > 0.001

    few = alignment.take_sites(range(40))
    with bl.build_model(few, "JC+ASC", tree=tree):
        result = pm.sample_prior_predictive(2, random_seed=1)
        result["posterior"] = result["prior"]
        pm.compute_log_likelihood(result, progressbar=False)
    assert (np.ptp(result["prior_predictive"]["alignment"].values, axis=-1) > 0).all()
    np.testing.assert_allclose(
        *(each["log_likelihood"]["alignment"] for each in (result, bl.add_log_likelihood(result)))
    )
