"""A fit's log-likelihood by site and by part."""

import numpy as np
import pytest
from combinations import COMBINATIONS, HALVES, data_for, random_values

import bayeslie as bl
from bayeslie.inference.prepare import build_problem


def with_empty_sites(alignment):
    states = alignment.states.copy()
    states[:, [0, 70]] = 15
    return bl.Alignment(alignment.taxa, states)


@pytest.mark.parametrize("model", COMBINATIONS, ids=str)
def test_sites_and_parts_sum_to_the_whole(small, model):
    problem = build_problem(with_empty_sites(data_for(model, small[0])), model, small[1])
    values = random_values(problem, np.random.default_rng(0))
    fit = bl.Fit(problem, values, problem.evaluate(values, problem.counts)[0], True)
    assert fit.site_log_likelihood.sel(site=[1, 71]).values.tolist() == [0, 0]
    assert float(fit.site_log_likelihood.sum()) == pytest.approx(fit.log_likelihood, abs=1e-8)
    assert float(fit.part_log_likelihood.sum()) == pytest.approx(fit.log_likelihood, abs=1e-8)


@pytest.mark.parametrize("model", ["HKY+ASC", "BH+I2", "RBH"])
def test_they_sum_to_the_maximum(small, model):
    fit = bl.fit_ml(with_empty_sites(data_for(model, small[0])), model, tree=small[1])
    assert float(fit.site_log_likelihood.sum()) == pytest.approx(fit.log_likelihood, abs=1e-6)
    assert fit.part_log_likelihood.to_series().to_dict() == {"all": pytest.approx(fit.log_likelihood)}


def test_each_site_has_its_own_value_and_its_part(small):
    alignment = small[0]
    fit = bl.fit_ml(alignment, "JC", tree=small[1], partitions={"b": HALVES["b"], "a": HALVES["a"]})
    by_site = fit.site_log_likelihood
    for site, part in [(1, "a"), (60, "a"), (61, "b"), (150, "b")]:
        tree = fit.tree.with_lengths(fit.tree.lengths * float(fit.parameters["part_rate"].sel(part=part)))
        alone = bl.log_likelihood(alignment.take_sites([site - 1]), tree, rate_matrix=1 - np.eye(4))
        assert by_site.sel(site=site)["part"] == part
        assert float(by_site.sel(site=site)) == pytest.approx(alone)
    assert float(fit.part_log_likelihood.sel(part="a")) == pytest.approx(float(by_site[:60].sum()))
