"""Each combination of a model's parts goes through each public function."""

import re
import warnings

import numpy as np
import pytest
import xarray as xr
from combinations import COMBINATIONS, data_for

import bayeslie as bl
from bayeslie.results import convergence

SHORT_RUN = {"chains": 2, "draws": 150, "tune": 100, "target_accept": 0.8, "cores": 1, "random_seed": 1}
# One in five runs every day, but for mixtures in parts or of joint matrices, which are slowest.
SLOWEST = re.compile(r"/MIX|MIX\{SBH")
CASES = [
    pytest.param(
        model, id=str(model), marks=[pytest.mark.slow] * (at % 5 != 4 or bool(SLOWEST.search(str(model))))
    )
    for at, model in enumerate(COMBINATIONS)
]


@pytest.mark.parametrize("model", CASES)
def test_a_combination_from_its_fit_to_its_file(small, model, tmp_path, monkeypatch):
    """These runs are too short to converge, and only those that have are ranked and averaged."""
    for name, bound in {"LARGEST_RHAT": 9, "SMALLEST_ESS": 0, "MOST_DIVERGENT": 1}.items():
        monkeypatch.setattr(convergence, name, bound)
    monkeypatch.setattr("bayeslie.comparison.evidence._RUNG_DRAWS", 100)
    monkeypatch.setattr("bayeslie.comparison.evidence._WIDEST_GAP", 6)
    alignment, tree = data_for(model, small[0]), small[1]
    simplest = "JC+ASC" if "ASC" in str(model) else "JC"
    with warnings.catch_warnings(action="ignore"):
        comparison = bl.compare(alignment, [model, simplest], tree=tree, **SHORT_RUN)
        label = str(model)
        row, fit, posterior = comparison.table.loc[label], comparison.ml_fits[label], comparison.fits[label]
        assert row["status"] == "ok" and fit.converged
        assert bl.waic(bl.sample(alignment, model, tree=tree, **SHORT_RUN)).elpd == pytest.approx(
            row["elpd"], abs=3
        )
        assert bl.fit_ml(alignment, model, tree=tree).log_likelihood > fit.log_likelihood - 1
        loo, evidence = bl.loo(posterior), bl.evidence(posterior, random_seed=2)
    assert bl.waic(posterior).elpd == pytest.approx(loo.elpd, abs=1.5)
    assert loo.elpd == pytest.approx(row["elpd"], abs=1)
    assert evidence.log_evidence == pytest.approx(row["log_evidence"], rel=0.02)
    assert evidence.log_evidence < loo.elpd < fit.log_likelihood

    averaged = comparison.average({label: 1, simplest: 1})["posterior"]
    np.testing.assert_allclose(averaged["frequencies"].sum("base"), 1)
    np.testing.assert_allclose(averaged["site_rate"].mean("quarter"), 1)
    assert len(comparison.support()) and str(fit) and fit._repr_html_()
    for result in (fit, posterior):
        np.testing.assert_allclose(bl.ancestral(result, draws=8)["state"].sum("base"), 1)
        assert len(bl.predictive_checks(result, draws=40, random_seed=1))

    for name, result in {"fit": fit, "posterior": posterior, "comparison": comparison}.items():
        bl.save(result, tmp_path / f"{name}.nc")
    xr.testing.assert_allclose(bl.load(tmp_path / "fit.nc").parameters, fit.parameters)
    assert bl.waic(bl.load(tmp_path / "posterior.nc")).elpd == pytest.approx(bl.waic(posterior).elpd)
    assert bl.load(tmp_path / "comparison.nc").table.equals(comparison.table)
