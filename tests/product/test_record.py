"""A result's record, and results of format 1, which had none."""

import json
from pathlib import Path

import arviz as az
import numpy as np
import pytest

import bayeslie as bl
from bayeslie.results.record import Record
from bayeslie.results.recover import record_of

STORED = Path(__file__).parent / "stored" / "format1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
RESULTS = [name for name in EXPECTED if name not in ("checkpoint", "folder")]
SAMPLERS = {"posterior_trees": "trees", "posterior_shifts": "shifts"}
QUICK = {"draws": 30, "tune": 30, "chains": 2, "random_seed": 1}

pytestmark = [
    pytest.mark.filterwarnings("ignore::bayeslie.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:LOO is unreliable"),
]


def figure(result, name):
    if isinstance(result, bl.Fit):
        return result.problem.log_likelihood(result.values) if name == "log_likelihood" else result.bic
    if hasattr(result, "table"):
        return result.table[name].to_dict()
    return bl.loo(result).elpd if name == "elpd" else bl.evidence(result).log_evidence


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_of_format_1_gives_its_values_also_when_saved_again(name, tmp_path):
    old = bl.load(STORED / f"{name}.nc")
    bl.save(old, tmp_path / "again.nc")
    for result in (old, bl.load(tmp_path / "again.nc")):
        for key, value in EXPECTED[name].items():
            assert figure(result, key) == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize("name", [name for name in RESULTS if name.startswith("posterior")])
def test_a_posterior_of_format_1_that_arviz_opened_has_a_record(name):
    with az.from_netcdf(STORED / f"{name}.nc") as result:
        assert bl.loo(result).elpd == pytest.approx(EXPECTED[name]["elpd"], abs=1e-6)
        record = record_of(result)
        assert (record.kind, record.sampler) == ("posterior", SAMPLERS.get(name, "nuts"))
        assert record.attrs == {key: result.attrs[key] for key in record.attrs}


def test_a_posterior_of_format_1_whose_edges_were_reordered_before_any_upgrade_is_refused():
    with az.from_netcdf(STORED / "posterior_hky.nc") as result:
        turned = result.isel(edge=slice(None, None, -1))
        with pytest.raises(bl.InputError, match="format 1"):
            bl.loo(turned)


@pytest.mark.parametrize(
    ("name", "sampler", "rooting", "waic"),
    [
        ("trees_joint", "trees", "arbitrary", -163.45336889),
        ("trees_outgroup", "trees", "unrooted", -175.76721699),
        ("pymc_parts", "pymc", "unrooted", -921.16368707),
    ],
)
def test_rarer_posteriors_of_format_1_give_what_version_0_1_gave(name, sampler, rooting, waic):
    result = bl.load(STORED.with_name("format1_others") / f"{name}.nc")
    record = record_of(result)
    assert (record.sampler, record.origin.rooting) == (sampler, rooting)
    assert str(record.origin) == result.attrs.get("tree_origin", "maximum likelihood under GTR+G4, unrooted")
    assert bl.waic(result).elpd == pytest.approx(waic, abs=1e-6)


@pytest.mark.parametrize(("name", "annotation"), [("average", "length_95%"), ("average_trees", "support")])
def test_an_average_of_format_1_is_known_as_one(name, annotation, tmp_path):
    result = bl.load(STORED.with_name("format1_others") / f"{name}.nc")
    bl.export(result, tmp_path / "tree.nex")
    assert annotation in (tmp_path / "tree.nex").read_text()
    with pytest.raises(bl.InputError, match="not its average"):
        bl.ancestral(result)


def test_nothing_is_read_from_attributes():
    shifts, trees = (bl.load(STORED / f"posterior_{name}.nc") for name in ("shifts", "trees"))
    expected = bl.evidence(trees), bl.split_support(trees)
    shifts.attrs, trees.attrs = {}, {"model": "average", "prior_only": 1, "jumps": 3}
    with pytest.raises(bl.InputError, match="jumps between"):
        bl.evidence(shifts)
    assert bl.evidence(trees) == expected[0]
    assert bl.split_support(trees).equals(expected[1])
    assert bl.predictive_checks(trees, draws=40)["summary"].sizes["statistic"] == 4


@pytest.fixture(scope="module")
def gapped(small):
    alignment = small[0]
    states = np.vstack([alignment.states, np.full(alignment.n_sites, 15, np.uint8)])
    return bl.Alignment([*alignment.taxa, "no, unrooted"], states)


@pytest.mark.parametrize(
    ("sampler", "model", "n_outgroup", "prose"),
    [
        (bl.sample, "JC", 0, "maximum likelihood under GTR+G4, unrooted"),
        (bl.sample, "F81+f0", 1, "maximum likelihood under GTR+G4, rooted on the outgroup"),
        (
            bl.sample,
            "RBH",
            0,
            "maximum likelihood under GTR+G4, unrooted, with edges pointing as if rooted at the midpoint",
        ),
        (
            bl.sample_trees,
            "JC",
            2,
            "sampled, unrooted, with the outgroup on one side, shown rooted on the outgroup",
        ),
        (bl.sample_trees, "F81+f0", 0, "sampled, with its root"),
    ],
)
def test_prose_is_rendered_from_the_record(gapped, sampler, model, n_outgroup, prose):
    outgroup = gapped.taxa[:n_outgroup]
    result = sampler(gapped, model, outgroup=outgroup or None, prior_only=True, **QUICK)
    record = record_of(result)
    assert result.attrs["tree_origin"] == str(record.origin) == f"{prose}, without 'no, unrooted' (no data)"
    assert (record.origin.outgroup, record.prior_only, record.model.name) == (outgroup, True, model)
    assert Record.from_json(record.to_json()).to_json() == record.to_json()
    with pytest.raises(bl.InputError, match="from the prior"):
        bl.loo(result)
