"""A result gives the same answers in whatever order its labels and dimensions are."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayeslie as bl
from bayeslie.comparison.stored import comparison_groups, whole_comparison
from bayeslie.plots.edges import coloring_of
from bayeslie.results import export
from bayeslie.results.fits import fit_groups, whole_fit
from bayeslie.results.recover import record_of, recover

STORED = Path(__file__).parent / "stored" / "format1"
QUICK = {"draws": 30, "tune": 30, "chains": 2, "random_seed": 1}

pytestmark = [
    pytest.mark.filterwarnings("ignore::bayeslie.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:LOO is unreliable"),
]


def shuffled(dataset):
    """Each dimension of each group has an order of its own."""
    generator = np.random.default_rng(len(dataset.variables))
    return dataset.isel({dim: generator.permutation(size) for dim, size in dataset.sizes.items()})


CHANGES = {
    "sorted": lambda dataset: dataset.sortby([*dataset.indexes]) if dataset.indexes else dataset,
    "reversed": lambda dataset: dataset.isel(dict.fromkeys(dataset.dims, slice(None, None, -1))),
    "shuffled": shuffled,
    "transposed": lambda dataset: dataset.transpose(),
}


@cache
def stored(name):
    if name == "posterior_groups":
        fit = stored("fit_groups")
        model = bl.Heterogeneous("HKY", edges=fit.groups)
        return bl.sample(fit.problem.sites.alignment, model, tree=fit.tree, **QUICK)
    if name == "average":
        return stored("comparison").average("stacking", draws=20)
    return bl.load(STORED / f"{name}.nc")


def trace(result):
    rows = [line.split("\t") for line in export.to_trace(result).splitlines()]
    return pd.DataFrame(rows[1:], columns=rows[0]).astype(float).sort_index(axis=1)


def colors(result, kind):
    return coloring_of(result, export.tree_of(result), kind).values


def rate_labels(result):
    return [text.get_text() for text in bl.plot_rate_matrix(result).axes[0].texts]


def scored(result):
    return bl.compare({"only": result}).table.select_dtypes("float")


ANSWERS = {
    "loo": lambda result: bl.loo(result).elpd_i,
    "waic": lambda result: bl.waic(result).elpd,
    "pointwise": lambda result: bl.add_log_likelihood(result)["log_likelihood/alignment"],
    "evidence": lambda result: bl.evidence(result),
    "compare": scored,
    "checks": lambda result: bl.predictive_checks(result, draws=40)["summary/expected"],
    "ancestors": lambda result: bl.ancestral(result, draws=8)["state"],
    "edge_table": bl.edge_table,
    "splits": bl.split_support,
    "trees": export.to_trees,
    "nexus": export.to_nexus,
    "trace": trace,
    "table": lambda result: export.table_of(result).sort_index(),
    "shifts": lambda result: colors(result, "shifts"),
    "composition": lambda result: colors(result, "composition"),
    "rates": rate_labels,
}
ASKED = {
    "posterior_hky": "loo waic pointwise evidence compare checks ancestors nexus trace table rates",
    "posterior_lie": "loo composition",
    "posterior_joint": "loo edge_table",
    "posterior_parts": "loo trace",
    "posterior_edges": "loo nexus",
    "posterior_groups": "loo",
    "posterior_shifts": "loo compare shifts nexus",
    "posterior_trees": "loo compare checks splits trees nexus",
    "average": "nexus trace rates",
}


@cache
def answer(name, question):
    return ANSWERS[question](stored(name))


def assert_same(found, expected):
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-9)
    elif isinstance(expected, xr.DataArray):
        xr.testing.assert_allclose(found, expected, rtol=1e-9)
    elif isinstance(expected, str | list):
        assert found == expected
    else:
        np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", ASKED)
def test_the_order_of_a_posterior_does_not_matter(name, change):
    changed = stored(name).map_over_datasets(CHANGES[change])
    assert not changed.equals(stored(name))
    for question in ASKED[name].split():
        assert_same(ANSWERS[question](changed), answer(name, question))


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", ["fit_lie", "fit_joint", "fit_parts", "fit_groups", "fit_search"])
def test_the_order_of_a_stored_fit_does_not_matter(name, change):
    fit = stored(name)
    found = whole_fit(fit_groups(fit).map_over_datasets(CHANGES[change]))
    assert found.problem.log_likelihood(found.values) == pytest.approx(fit.log_likelihood, abs=1e-6)
    assert (found.trace, export.to_nexus(found)) == (fit.trace, export.to_nexus(whole_fit(fit_groups(fit))))


@pytest.mark.parametrize("change", CHANGES)
def test_the_order_of_a_stored_comparison_does_not_matter(change):
    result = stored("comparison")
    found = whole_comparison(comparison_groups(result).map_over_datasets(CHANGES[change]))
    pd.testing.assert_frame_equal(found.table, result.table)
    xr.testing.assert_allclose(
        *(each.average(draws=20)["posterior"].to_dataset() for each in (found, result))
    )
    assert found.tree.to_newick() == result.tree.to_newick()


def test_the_order_of_ancestors_does_not_matter():
    states = bl.ancestral(stored("fit_lie"))
    for change in CHANGES.values():
        found = export.table_of(change(states)).sort_index()
        pd.testing.assert_frame_equal(found, export.table_of(states), check_like=True)


@pytest.mark.parametrize("partitions", [None, "codon"])
def test_the_record_survives_pymc(small, partitions):
    import pymc as pm

    alignment, tree = small
    with bl.build_model(alignment, "F81", tree=tree, partitions=partitions):
        result = pm.sample_prior_predictive(40, random_seed=1)
    result["posterior"] = result["prior"]
    assert (record_of(result).sampler, str(record_of(result).origin)) == (
        "pymc",
        "given, unrooted, shown rooted as given",
    )
    changed = result.map_over_datasets(shuffled)
    assert np.array_equal(recover(changed).problem.sites.alignment.states, alignment.states)
    assert bl.waic(changed).elpd == pytest.approx(bl.waic(result).elpd)


@pytest.mark.parametrize(
    ("name", "dim", "question"),
    [
        *(("posterior_hky", dim, "loo") for dim in ("taxon", "site", "base", "pair", "edge")),
        ("posterior_hky", "edge", "nexus"),
        ("posterior_hky", "to_base", "rates"),
        ("posterior_parts", "part", "loo"),
        ("posterior_groups", "group", "loo"),
        ("posterior_joint", "from_base", "edge_table"),
        ("posterior_shifts", "edge", "shifts"),
        ("posterior_trees", "edge", "splits"),
    ],
)
@pytest.mark.parametrize("kept", [slice(1, None), 0], ids=["all but one", "one"])
def test_missing_labels_are_refused(name, dim, question, kept):
    with pytest.raises(bl.InputError, match=repr(dim)):
        ANSWERS[question](stored(name).isel({dim: kept}))


def test_other_groups_follow_a_posterior_that_was_thinned_alone():
    result = stored("posterior_joint").copy()
    expected = bl.waic(result.isel(draw=slice(None, None, 2))).elpd
    result["posterior"] = result["posterior"].isel(draw=slice(None, None, 2))
    assert bl.waic(result).elpd == expected


@pytest.mark.parametrize("sampler", [bl.sample, bl.sample_trees])
def test_posteriors_with_their_taxa_in_different_orders_are_compared_and_averaged(primates, sampler):
    apes = primates.take(["Homo_sapiens", "Pan", "Gorilla", "Pongo", "Hylobates"])
    options = {"tree": "((Homo_sapiens,Pan),Gorilla,(Pongo,Hylobates));"} if sampler is bl.sample else {}
    results = {
        label: sampler(apes.take(apes.taxa[::step]), "K80", random_seed=1, **options)
        for label, step in (("forward", 1), ("backward", -1))
    }
    comparison = bl.compare(results)
    assert np.abs(comparison.table[["elpd_diff", "dse"]].to_numpy()).max() < 0.5
    alone, mixed = (comparison.average({"forward": 1, "backward": weight}) for weight in (0, 0.99))
    if sampler is bl.sample:
        xr.testing.assert_allclose(
            *(each["posterior/branch_length"].mean(("chain", "draw")) for each in (alone, mixed)), atol=2e-3
        )
        states = (bl.ancestral(comparison, weights={"forward": 1, "backward": w})["state"] for w in (0, 0.5))
        xr.testing.assert_allclose(*states, atol=0.03)
    else:
        support = bl.split_support(alone)["support"].sub(bl.split_support(mixed)["support"], fill_value=0)
        assert support.abs().max() < 0.08
