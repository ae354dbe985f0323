import itertools

import numpy as np
import pymc as pm
import pytest
import twin
from scipy import linalg

import bayeslie as bl
from bayeslie import Heterogeneous
from bayeslie.inference.ml.maximum import fit
from bayeslie.inference.prepare import build_problem

APES = ["Hsap", "Ggor"]
NO_STEM = {"background": [APES]}


def twin_logs(alignment, tree, estimates, groups):
    rates = estimates["rate_matrix"].values
    root = estimates["root_frequencies"] if "root_frequencies" in estimates else twin.equilibrium(rates[0])
    np.testing.assert_allclose(-np.diagonal(rates, axis1=1, axis2=2) @ np.asarray(root), 1)
    matrices = linalg.expm(rates[groups] * estimates["branch_length"].values[:, None, None])
    return twin.prune_logs(alignment.states, tree.parent, matrices, np.asarray(root))


@pytest.mark.parametrize(
    ("model", "outgroup", "published", "n_parameters"),
    [
        (Heterogeneous("GTR+I2", {"apes": APES}, "frequencies", NO_STEM), "Msyl", -3578.37, 28),
        (Heterogeneous("GTR+I2", {"apes": APES}, None, NO_STEM), "Msyl", -3563.36, 31),
        (Heterogeneous("GTR+I2", "edges", "frequencies"), "Msyl", -3550.938, 73),
        # The paper's root is on "the edge linking" Msyl and Hlar. On Msyl's own, these two are out of reach.
        ("GTR+I2+f0", ["Msyl", "Hlar"], -3580.27, 27),
        (Heterogeneous("GTR+I2", "edges", "exchangeabilities"), ["Msyl", "Hlar"], -3548.33, 60),
    ],
)
def test_table_6_of_jayaswal(real_data, model, outgroup, published, n_parameters):
    best = bl.fit_ml(
        real_data / "hominoid_nd5_12.fasta", model, tree=real_data / "hominoid_best.nwk", outgroup=outgroup
    )
    assert published <= best.log_likelihood < published + 1
    assert best.n_parameters == n_parameters


@pytest.mark.parametrize("model", ["HKY", "RY5.6b+f0"])
def test_groups_by_clade_and_by_mark_give_the_twins_likelihood(small, model):
    tree = "((t0,t1)$1,(t2#2,(t3,t4)));"
    marked = bl.fit_ml(small[0], Heterogeneous(model, "marks"), tree=tree)
    named = bl.fit_ml(small[0], Heterogeneous(model, {"1": ["t0", "t1"], "2": "t2"}), tree=tree)
    assert marked.groups == named.groups
    assert marked.groups["1"] == ["t0", "t1", "mrca(t0,t1)"]
    names = list(marked.parameters["group"].values)
    groups = [
        next(names.index(name) for name, own in marked.groups.items() if edge in own)
        for edge in marked.tree.edge_labels
    ]
    assert marked.log_likelihood == pytest.approx(
        twin_logs(small[0], marked.tree, marked.parameters, groups).sum()
    )


@pytest.mark.parametrize(
    "model",
    [
        pytest.param(Heterogeneous("RY5.6b", "edges"), marks=pytest.mark.slow),
        pytest.param(Heterogeneous("HKY", "edges"), marks=pytest.mark.slow),
        pytest.param(Heterogeneous("RY5.6b+f0", {"a": "t1"}), marks=pytest.mark.slow),
        Heterogeneous("HKY", {"a": "t1"}),
    ],
)
def test_the_pymc_model(small, model):
    priors = {"tree_length": bl.Prior("Exponential", lam=1)}
    with bl.build_model(small[0], model, tree=small[1], priors=priors) as built:
        result = pm.sample_prior_predictive(2, random_seed=1)
        result["posterior"] = result["prior"]
        pm.compute_log_likelihood(result, progressbar=False)
        assert np.isfinite(built.compile_logp()(built.initial_point()))
    draw = result["prior"].dataset.isel(chain=0, draw=1)
    expected = twin_logs(*small, draw, np.arange(8) if model.groups == "edges" else 1 * (np.arange(8) == 1))
    for each in (result, bl.add_log_likelihood(result)):
        np.testing.assert_allclose(each["log_likelihood"]["alignment"][0, 1], expected)
    if model.model.substitution.basis is not None:
        span = model.model.substitution.basis.reshape(-1, 16)
        assert (
            np.linalg.matrix_rank(np.vstack([span, draw["rate_matrix"].values.reshape(-1, 16)]), tol=1e-7)
            == 5
        )


@pytest.mark.parametrize(("model", "is_closed"), [("RY5.6b", True), ("RY8.8", True), ("GTR", False)])
def test_only_a_closed_model_survives_the_loss_of_a_taxon(model, is_closed):
    """Pruning joins two edges, so their product must be a matrix of the model."""
    generator, base = np.random.default_rng(3), bl.parse_model(model).substitution
    whole = bl.read_tree("(((a:0.3,x:0.1):0.3,b:0.2):0.1,c:0.3);", taxa=list("abcx"))

    def random_matrix():
        rates = generator.exponential(size=(4, 4))
        if base.rays is None:
            return twin.normalised((rates + rates.T) * generator.dirichlet(np.full(4, 2)))
        rates[np.eye(4) == 0] = generator.exponential(size=len(base.rays)) @ base.rays
        return twin.normalised(rates)

    matrices = [linalg.expm(random_matrix() * length) for length in whole.lengths]
    states = np.array(list(itertools.product([1, 2, 4, 8], repeat=3)), np.uint8).T
    exact = np.exp(
        twin.prune_logs(np.vstack([states, np.full(64, 15)]), whole.parent, matrices, np.full(4, 0.25))
    )
    problem = build_problem(
        bl.Alignment("abc", states), Heterogeneous(model, "edges"), "((a,b),c);"
    ).without_prior
    problem.counts = 1e6 * exact
    divergence = exact @ np.log(exact) - fit(problem).log_likelihood / 1e6
    assert divergence < 1e-8 if is_closed else divergence > 1e-5


def test_each_is_a_row_in_compare_and_is_stored(small, tmp_path):
    models = ["F81", "F81+f0", Heterogeneous("F81", {"one": "t1"}), Heterogeneous("F81", "edges")]
    result = bl.compare(small[0], models, tree=small[1], random_seed=1)
    assert result.table["converged"].all()
    assert result.table["probability"].idxmax() == "F81"
    assert result.table["log_likelihood"].idxmax() == "F81 by edges"
    bl.save(result, tmp_path / "a.nc")
    loaded = bl.load(tmp_path / "a.nc")
    assert loaded.ml_fits["F81 by [one]"].groups["one"] == ["t1"]
    assert bl.waic(loaded.fits["F81 by edges"]).elpd == pytest.approx(
        result.table.loc["F81 by edges", "elpd_waic"]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("JC", "edges"), "nothing that could differ"),
        (("RY8.8", "edges", "frequencies"), "neither"),
        (("GTR",), "groups"),
    ],
)
def test_meaningless_models_are_refused(arguments, message):
    with pytest.raises(bl.InputError, match=message):
        Heterogeneous(*arguments)
