import itertools
import signal
import threading
import warnings

import arviz as az
import dendropy
import numpy as np
import pytest
import twin
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm
from scipy.special import logsumexp

import bayeslie as bl
from bayeslie.comparison.criteria import score, units_of
from bayeslie.comparison.refit import refit_sites_over_trees
from bayeslie.data.clades import assemble, clades_of, topologies
from bayeslie.inference.mcmc.driver import complete
from bayeslie.inference.runtime.settings import Settings
from bayeslie.inference.trees.build import build_over_trees
from bayeslie.inference.trees.chain import TreeChain
from bayeslie.inference.trees.sampling import TreeSampler
from bayeslie.inference.trees.spr import SprProposal
from bayeslie.likelihood.inputs import Inputs
from bayeslie.results.recover import recover

SHORT = {"branch_length": bl.Prior("Exponential", lam=5)}
WEAK = {
    "a": "ACGTACGTTAGCATGCAAGTCC",
    "b": "ACGTACATTAGTATGCAAGTCT",
    "c": "ACGCACATTGGCATGTAAGTCC",
    "d": "GCGCACGTTGGTATGCAAATCC",
    "e": "GCGTATGTTGGCATGTAGATCC",
}
PARTS = bl.Partitioned("codon", {"pos1": "HKY+G4", "pos2": "JC+I", "pos3": "RY3.3b+R2"})


def every_tree(taxa, rooted):
    parents = (assemble(clades, len(taxa))[0] for clades in topologies(len(taxa), rooted))
    return [bl.Tree(taxa, parent, np.full(len(parent), 0.1), rooted=rooted) for parent in parents]


def assert_proportions(result, trees, expected, relative_error=0.0):
    for tree, proportion in zip(trees, expected, strict=True):
        present = (result["trees"]["parent"].values == tree.parent).all(axis=-1).astype(float)
        size = min(az.ess(present, method="mean"), present.size) if present.any() else present.size
        assert present.mean() == pytest.approx(
            proportion, abs=4 * np.sqrt(proportion * (1 - proportion) / size) + relative_error * proportion
        )


@pytest.mark.parametrize(("n_taxa", "rooted", "count"), [(3, False, 1), (4, True, 15), (7, False, 945)])
def test_every_topology_is_listed_once(n_taxa, rooted, count):
    trees = every_tree([f"t{tip}" for tip in range(n_taxa)], rooted)
    assert (
        len(trees)
        == len({frozenset(clades_of(each.parent.tolist(), n_taxa, rooted)) for each in trees})
        == count
    )


@settings(max_examples=25)
@given(
    st.integers(0, 2**32),
    st.integers(4, 14),
    st.sampled_from(["GTR+I+G4", "RY5.6b+f0", "SBH+I", "BH", "HKY+ASC", PARTS]),
)
def test_moves_keep_track_of_the_likelihood_that_pruning_gives(seed, n_taxa, model):
    generator = np.random.default_rng(seed)
    alignment = twin.random_alignment(generator, twin.random_tree(generator, n_taxa, 0.2), 60)
    alignment = alignment.variable_sites() if model == "HKY+ASC" else alignment
    problem = build_over_trees(Inputs(alignment, None, None), bl.parse_model(model), None)
    if seed % 2:  # as in a refit
        problem = problem.without(np.minimum(problem.counts, generator.random(len(problem.counts)) < 0.2))
    named = {each.name: each.start for each in problem.parameters}
    named["multipliers"] = generator.dirichlet(np.full(12, 3), problem.sites.tree.n_edges)
    spr = SprProposal(problem)
    state = spr.table.of(problem.sites.tree, problem.values(named))
    for _ in range(3):
        before = spr.topologies.with_parents(state.parent).log_likelihood(state.values)
        state, gain = spr.round(state, generator)
        assert spr.topologies.with_parents(state.parent).log_likelihood(state.values) == pytest.approx(
            before + gain
        )


@pytest.mark.filterwarnings("ignore::bayeslie.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "taxa", "priors"),
    [
        ("JC", "abcde", SHORT),
        (
            "RY3.3b",
            "abcd",
            {"branch_length": bl.Prior("Dirichlet", a=2), "tree_length": bl.Prior("Gamma", alpha=4, beta=4)},
        ),
        pytest.param("SBH", "abcde", SHORT, marks=pytest.mark.slow),
        pytest.param(
            "JC", "abcde", {"branch_length": bl.Prior("LogNormal", mu=-2, sigma=0.5)}, marks=pytest.mark.slow
        ),
    ],
)
def test_with_the_likelihood_off_topologies_are_uniform(model, taxa, priors):
    alignment = {name: WEAK[name] for name in taxa}
    result = bl.sample_trees(
        alignment, model, priors=priors, prior_only=True, draws=700, tune=50, random_seed=1
    )
    assert_proportions(result, every_tree(taxa, model == "RY3.3b"), [1 / 15] * 15)
    # A joint model's prior is on the lengths of its central GTR.
    lengths = result["trees"]["central_length" if model == "SBH" else "branch_length"].sum("edge").values
    expected = {"Exponential": 1.4, "Dirichlet": 1, "LogNormal": 7 * np.exp(-2 + 0.125)}[
        priors["branch_length"].name
    ]
    assert lengths.mean() == pytest.approx(expected, abs=4 * az.mcse(lengths))


@pytest.mark.filterwarnings("ignore::bayeslie.ConvergenceWarning")
def test_an_outgroup_leaves_the_unrooted_topologies_that_have_it_uniform():
    names = ["z", "a", "b", "a,b", "c", "d"]
    options = {"priors": SHORT, "prior_only": True, "draws": 600, "tune": 50, "random_seed": 1}
    result = bl.sample_trees(dict.fromkeys(names, "ACGT"), "JC", outgroup=["a", "b", "a,b"], **options)
    trees = [tree for tree in every_tree(names, False) if 0b1110 in tree.splits]
    assert_proportions(result, trees, [1 / 9] * 9)
    assert result.attrs["log_n_trees"] == pytest.approx(np.log(9))
    lengths = result["posterior"]["tree_length"].values
    assert lengths.mean() == pytest.approx(1.8, abs=4 * az.mcse(lengths))
    assert bl.split_support(result)["support"]['a,b,"a,b"'] == 1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeslie.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "outgroup"), [("HKY", None), ("RY3.3b", None), ("RY3.3b", "e"), ("SBH", None)]
)
def test_five_taxa_match_enumeration_by_evidence(model, outgroup):
    trees = every_tree("abcde", model == "RY3.3b")
    trees = [tree for tree in trees if outgroup is None or tree.parent[4] == tree.n_edges]
    options = {"priors": SHORT, "random_seed": 1}
    logs = np.array(
        [bl.evidence(bl.sample(WEAK, model, tree=tree, chains=1, draws=600, **options))[0] for tree in trees]
    )
    result = bl.sample_trees(WEAK, model, outgroup=outgroup, draws=1200, **options)
    assert_proportions(result, trees, np.exp(logs - logsumexp(logs)), relative_error=0.1)
    whole = bl.evidence(result)
    assert whole.log_evidence == pytest.approx(
        logsumexp(logs, b=1 / len(logs)), abs=4 * whole.standard_error + 0.05
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeslie.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "taxa"),
    [
        ("MIX{K80,F81}", "abcde"),
        (bl.Heterogeneous("MIX{F81,HKY}", "edges"), "abcd"),
        (bl.Heterogeneous("F81", {"one": ["a", "b"]}), "abcde"),
        (bl.Partitioned({"one": "1-11", "two": "12-32"}, "JC", branch_lengths="unlinked"), "abcde"),
        ("RBH+G2", "abcde"),
    ],
    ids=str,
)
def test_rich_models_match_enumeration_by_evidence(model, taxa):
    extra = {"a": "GGCCGCGGCG", "b": "AGTCATAGTA", "c": "AATTGTAATA", "d": "GGCCGCGACG", "e": "AATTACAGTA"}
    data, options = {name: WEAK[name] + extra[name] for name in taxa}, {"priors": SHORT, "random_seed": 1}
    trees = every_tree(taxa, bl.parse_model(model).sees_root)
    if isinstance(getattr(model, "groups", None), dict):
        trees = [tree for tree in trees if ("a", "b") in tree.clades]
    logs = np.array(
        [bl.evidence(bl.sample(data, model, tree=tree, chains=1, draws=800, **options))[0] for tree in trees]
    )
    result = bl.sample_trees(data, model, start=trees[0], draws=1000, **options)
    assert_proportions(result, trees, np.exp(logs - logsumexp(logs)), relative_error=0.1)
    whole = bl.evidence(result)
    assert whole.log_evidence == pytest.approx(
        logsumexp(logs, b=1 / len(logs)), abs=4 * whole.standard_error + 0.05
    )


def f81_likelihoods(states, parent, root, frequencies, lengths):
    """For each draw, with frequencies (draw, edge, base) and lengths that are counted at the root's."""
    partials = [*np.eye(4)[np.log2(states).astype(int)][:, None], *[1.0] * (len(parent) + 1 - len(states))]
    for edge, above in enumerate(parent):
        own = frequencies[:, edge]
        kept = np.exp(-lengths[:, edge] / (root * (1 - own)).sum(axis=1))[:, None, None]
        partials[above] = partials[above] * (
            kept * partials[edge] + (1 - kept) * (partials[edge] @ own[..., None])
        )
    return (partials[-1] @ root[..., None]).prod(axis=(1, 2))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeslie.ConvergenceWarning")
def test_frequencies_by_edge_match_the_mean_likelihood_under_the_prior():
    """On one tree such a posterior can have two modes, and a chain may miss one. This needs no sampler."""
    data = {"a": "GCGT", "b": "ATAT", "c": "ATAC", "d": "GCGC", "e": "ATGT"}
    trees, size = [tree for tree in every_tree("abcde", True) if tree.parent[4] == tree.n_edges], 400_000
    generator, states = np.random.default_rng(0), bl.read_alignment(data).states
    root, central = generator.dirichlet(np.full(4, 10), (2, size))
    frequencies = central[:, None] * generator.gamma(
        generator.gamma(6, 0.25, (size, 1, 1)), size=(size, 8, 4)
    )
    draws = root, frequencies / frequencies.sum(axis=2, keepdims=True), generator.gamma(4, 0.1, (size, 8))
    likelihoods = np.array([f81_likelihoods(states, tree.parent, *draws) for tree in trees])
    evidences = likelihoods.mean(axis=1)
    assert (likelihoods.std(axis=1) / evidences).max() < 0.03 * np.sqrt(size)
    priors = dict.fromkeys(("frequencies", "root_frequencies"), bl.Prior("Dirichlet", a=10))
    priors["concentration"] = bl.Prior("Gamma", alpha=6, beta=4)
    priors["branch_length"] = bl.Prior("Gamma", alpha=4, beta=10)
    model = bl.Heterogeneous("F81", "edges")
    result = bl.sample_trees(data, model, outgroup="e", priors=priors, draws=1200, random_seed=1)
    assert_proportions(result, trees, evidences / evidences.sum(), relative_error=0.05)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeslie.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "taxa", "constraint", "count"),
    [
        ("JC", "abcde", "((a,c),b,d);", 5),
        ("RY3.3b", "abcde", "((a,c),b,d,e);", 21),
        (bl.Partitioned("codon", "JC", branch_lengths="unlinked"), "abcde", "((a,c),b,d);", 5),
    ],
    ids=str,
)
def test_the_topologies_that_a_constraint_allows_are_uniform(model, taxa, constraint, count):
    options = {"priors": SHORT, "prior_only": True, "draws": 800, "tune": 50, "random_seed": 1}
    result = bl.sample_trees(WEAK, model, constraint=constraint, **options)
    named = {*bl.read_tree(constraint).taxa}
    sides = {"a", "c"}, named - {"a", "c"}
    trees = every_tree(taxa, model == "RY3.3b")
    allowed = np.array([any({*clade} & named in sides for clade in tree.clades) for tree in trees])
    assert allowed.sum() == count == pytest.approx(np.exp(result.attrs["log_n_trees"]))
    assert_proportions(result, trees, allowed / count)
    lengths = result["posterior"]["tree_length"].values
    assert lengths.mean() == pytest.approx(trees[0].n_edges / 5, abs=4 * az.mcse(lengths))


@pytest.mark.filterwarnings("ignore::bayeslie.ConvergenceWarning")
def test_a_constraint_is_kept_in_files_and_in_refits(tmp_path):
    options = {"draws": 100, "tune": 20, "chains": 1, "checkpoint": tmp_path / "run.nc", "random_seed": 1}
    data, outgroup = WEAK | {"f": WEAK["b"]}, ["e", "f"]
    result = bl.sample_trees(data, "JC", outgroup=outgroup, constraint="((a,d),(b,c));", **options)
    bl.save(result, tmp_path / "result.nc")
    result = bl.load(tmp_path / "result.nc")
    assert "the split of a constraint" in result.attrs["tree_origin"]
    again = complete(TreeSampler(recover(result).problem, Settings(20, 10, 1), 1, False))
    for tree in (*bl.posterior_trees(result), *bl.posterior_trees(again)):
        assert any({*clade} - {*outgroup} in ({"a", "d"}, {"b", "c"}) for clade in tree.clades)
    with pytest.raises(bl.InputError, match="needs the number of topologies"):
        bl.evidence(result)
    for constraint in (None, "((a,c),(b,d));"):
        with pytest.raises(bl.InputError, match=r"differs in its.*constraint"):
            bl.sample_trees(data, "JC", outgroup=outgroup, constraint=constraint, **options)


@pytest.mark.filterwarnings("ignore::bayeslie.ConvergenceWarning")
def test_the_shifts_of_a_fit_stay_on_their_clades(tmp_path):
    shifts = bl.Heterogeneous("F81", {"one": ["a", "d"], "two": "b"})
    model = bl.fit_ml(WEAK, shifts, tree="(((a,d),c),(b,e));").model
    result = bl.sample_trees(WEAK, model, priors=SHORT, draws=40, tune=20, chains=1, random_seed=1)
    bl.save(result, tmp_path / "result.nc")
    logs = bl.add_log_likelihood(bl.load(tmp_path / "result.nc"))["log_likelihood"]["alignment"][0]
    trees = bl.posterior_trees(result)
    assert len({tree.clades for tree in trees}) > 3
    for draw, tree in list(enumerate(trees))[::5]:
        assert ("a", "d") in tree.clades
        groups = [
            "one" if {*own} <= {*"ad"} else "two" if own == ("b",) else "background" for own in tree.clades
        ]
        own = result["posterior"].isel(chain=0, draw=draw)
        matrices = expm(own["rate_matrix"].sel(group=groups).values * tree.lengths[:, None, None])
        root = own["frequencies"].sel(group="background").values
        expected = twin.prune_logs(bl.read_alignment(WEAK).states, tree.parent, matrices, root)
        np.testing.assert_allclose(logs[draw], expected)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeslie.ConvergenceWarning")
def test_frequencies_by_edge_pair_deinococcus_with_thermus(real_data):
    model = bl.Heterogeneous("GTR+G4", "edges", "exchangeabilities")
    result = bl.sample_trees(real_data / "thermus_16s.fasta", model, draws=300, random_seed=1)
    assert bl.split_support(result)["support"]["Deinococcus,Thermus"] > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("outgroup", [None, ["a", "c"]])
def test_a_refit_over_trees_is_the_evidence_with_a_site_less_that_without(outgroup):
    model, options = "K80", {"priors": SHORT, "random_seed": 1}
    data = {name: text for name, text in WEAK.items() if name != "e"}
    trees = [tree for tree in every_tree("abcd", False) if not outgroup or 0b1010 in tree.splits]

    def log_evidence(rows):
        return logsumexp([bl.evidence(bl.sample(rows, model, tree=tree, **options))[0] for tree in trees])

    result, sites = bl.sample_trees(data, model, outgroup=outgroup, **options), (3, 15)
    posterior = recover(result)
    problem = posterior.problem
    patterns = np.sort(problem.site_pattern[list(sites)])
    scores = refit_sites_over_trees(posterior, patterns, 1)
    unknown = (
        {name: f"{text[:at]}N{text[at + 1 :]}" for name, text in data.items()}
        for at in sorted(sites, key=problem.site_pattern.item)
    )
    exact = log_evidence(data) - np.array([*map(log_evidence, unknown)])
    assert scores == pytest.approx(exact, abs=0.1)
    assert (score(posterior, units_of(problem, None)).in_sample[patterns] - exact).min() > 0.15


@pytest.fixture(scope="module")
def results():
    return {model: bl.sample_trees(WEAK, model, priors=SHORT, random_seed=1) for model in ("K80", "RY3.3b")}


def test_summaries_agree_with_dendropy(results, tmp_path):
    result = results["K80"]
    bl.export(result, tmp_path / "a.trees")
    theirs = dendropy.TreeArray.from_tree_list(
        dendropy.TreeList.get(path=tmp_path / "a.trees", schema="nexus")
    )
    assert len(theirs) == len(bl.posterior_trees(result)) == result["posterior"]["tree_length"].size
    for taxa, support in bl.split_support(result)["support"].items():
        mask = theirs.taxon_namespace.taxa_bitmask(labels=taxa.split(","))
        assert support == pytest.approx(theirs.split_distribution[mask])
    for ours, tree in [
        (bl.consensus_tree(result), theirs.consensus_tree(0.5)),
        (bl.mcc_tree(result), theirs.maximum_product_of_split_support_tree()),
    ]:
        assert set(ours.splits) == set(bl.read_tree(tree, taxa=ours.taxa).splits)
    credible = bl.credible_trees(result, prob=0.9)
    assert credible["cumulative"].iloc[-2] < 0.9 <= credible["cumulative"].iloc[-1]
    assert bl.edge_support(result, credible["tree"][0]).min() >= credible["probability"][0]


def test_a_doubtful_root_is_not_shown_as_certain(results):
    result = results["RY3.3b"]
    roots, consensus = bl.root_support(result), bl.consensus_tree(result)
    assert roots.sum() == pytest.approx(1)
    edge = consensus.children[-1][-1]
    proportion = np.mean([consensus.clades[edge] in tree.clades for tree in bl.posterior_trees(result)])
    assert bl.edge_support(result, consensus)[max(consensus.children[-1])] < 0.9
    assert bl.edge_support(result, consensus)[edge] == pytest.approx(proportion)


def test_each_draw_is_scored_on_its_own_tree(results):
    result = results["RY3.3b"]
    logs = bl.add_log_likelihood(result)["log_likelihood"]["alignment"][0]
    for draw, tree in list(enumerate(bl.posterior_trees(result)))[:200:50]:
        rates = result["posterior"]["rate_matrix"][0, draw].values
        np.testing.assert_allclose(logs[draw], twin.site_logs(bl.read_alignment(WEAK), tree, rates))


def test_models_are_compared_and_averaged_with_the_tree_integrated_out(results, tmp_path):
    bl.save(bl.compare(results), tmp_path / "a.nc")
    comparison = bl.load(tmp_path / "a.nc")
    assert comparison.table.loc["K80", "elpd"] == pytest.approx(bl.loo(comparison.fits["K80"]).elpd)
    averaged = comparison.average({"K80": 0.5, "RY3.3b": 0.5})
    each = [bl.split_support(result)["support"] for result in results.values()]
    assert (bl.split_support(averaged)["support"] - (each[0] + each[1]) / 2).abs().max() < 0.03
    assert bl.predictive_checks(comparison, draws=60)["summary"]["passed"].all()
    assert "tree_length" in az.summary(averaged, var_names="tree_length").index


def test_runs_too_short_to_agree_say_so():
    with pytest.warns(bl.ConvergenceWarning, match="Topology NOT converged"):
        assert not bl.sample_trees(WEAK, "JC", draws=10, tune=5, random_seed=1).attrs["converged"]


@pytest.mark.slow
def test_ds1_matches_the_golden_runs(real_data):
    priors = {"branch_length": bl.Prior("Exponential", lam=10)}
    result = bl.sample_trees(real_data / "ds1.fasta", "JC", priors=priors, random_seed=6)
    ours = {
        frozenset(taxa.split(",")): proportion
        for taxa, proportion in bl.split_support(result)["support"].items()
    }
    rows = [line.split("\t") for line in (real_data / "ds1_golden_splits.tsv").read_text().splitlines()[1:]]
    golden = {frozenset(taxa.split(",")): float(proportion) for proportion, _, taxa in rows}
    assert max(abs(ours.get(split, 0) - golden.get(split, 0)) for split in ours | golden) < 0.05


@pytest.mark.parametrize("model", ["K80+G4", "BH"])
def test_ctrl_c_keeps_the_trees_and_a_checkpoint_goes_on_from_them(model, tmp_path, monkeypatch):
    calls, advance = itertools.count(), TreeChain.advance

    def interrupt_once(self, **options):
        if next(calls) == 300:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        advance(self, **options)

    monkeypatch.setattr(TreeChain, "advance", interrupt_once)
    options = {"draws": 400, "tune": 20, "chains": 2, "checkpoint": tmp_path / "run.nc"}
    with pytest.warns(bl.InterruptedWarning):
        partial = bl.sample_trees(WEAK, model, **options)["trees"].to_dataset().isel(chain=0)
    assert 100 < partial.sizes["draw"] < 400
    with warnings.catch_warnings(action="ignore", category=bl.ConvergenceWarning):
        whole = bl.sample_trees(WEAK, model, **options)["trees"].to_dataset()
    assert (whole.sizes["chain"], whole.sizes["draw"]) == (2, 400)
    xr.testing.assert_allclose(whole.isel(chain=0, draw=slice(partial.sizes["draw"])), partial)
    with pytest.raises(bl.InputError, match="differs in its"):
        bl.sample(WEAK, model, **options)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["RY8.8+G4", "BH+I"])
def test_doubt_about_the_root_spoils_neither_the_run_nor_the_consensus(primates, primate_tree, model):
    result = bl.sample_trees(primates, model, random_seed=2)
    assert result.attrs["converged"]
    assert set(bl.consensus_tree(result).splits) == set(primate_tree.splits)
    if model == "BH+I":
        with pytest.raises(bl.InputError, match="no root"):
            bl.root_support(result)
    else:
        on_one_tree = bl.root_posterior(
            primates, model, tree=primate_tree, site_model=None, random_seed=1
        ).table["probability"]
        assert bl.root_support(result).iloc[0] == pytest.approx(on_one_tree.max(), abs=0.05)
