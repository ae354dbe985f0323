"""The default answer: the search, its verdict, schemes of parts, screening and holes."""

import pickle
import runpy
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayeslie as bl
from bayeslie.catalogue.dialects import iqtree_string
from bayeslie.cli import main
from bayeslie.comparison import lineages, sampling, screening
from bayeslie.inference.selection import finalists
from bayeslie.inference.site_models.processes import Choices

truths = runpy.run_path(Path(__file__).parents[2] / "benchmarks/truths.py")
simulate, TREE, CLADE = truths["simulate"], truths["TREE"], truths["CLADE"]
QUICK = {"random_seed": 1, "cores": 1, "progressbar": False}


@pytest.fixture(scope="module")
def selected(primates, primate_tree):
    return bl.select(primates, tree=primate_tree)


@pytest.fixture(scope="module")
def apes(primates):
    return primates.take(["Homo_sapiens", "Pan", "Gorilla", "Pongo", "Hylobates"])


@pytest.fixture(scope="module")
def compared(apes):
    return bl.compare(apes, **QUICK)


def test_the_search_tries_every_axis_and_beats_mixturefinder(primates, primate_tree, selected):
    kinds = {lineages.lineages_of(fit.problem.model) for fit in selected.fits.values()}
    assert kinds == {"one process", "a free root", "shifts", "RBH", "SBH", "BH"}
    assert {"GTR+I2+G4", "GTR+R4", "12.12+I2+G4"} <= set(selected.index)
    assert len(selected.fits[selected.index[0]].problem.parts) > 1
    bare = bl.select(bl.read_alignment(primates.sequences), tree=primate_tree)
    # IQ-TREE 3's MixtureFinder reaches 11539.50, and the parts in the file are worth far more.
    assert selected["bic"].min() + 200 < bare["bic"].min() < 11539.50


def test_any_row_is_a_model_for_other_functions(primates, primate_tree, selected):
    best = selected.fits[selected.index[0]]
    again = bl.fit_ml(primates, pickle.loads(pickle.dumps(best.model)), tree=primate_tree)
    assert again.n_parameters == best.n_parameters
    assert again.log_likelihood == pytest.approx(best.log_likelihood, abs=1.0)
    assert selected["n_parameters"].iloc[0] == best.n_parameters + len(best.groups) - 1


def test_no_model_that_the_bound_passed_over_is_better():
    alignment = bl.fit_ml(bl.datasets.primates(), "RY5.6b+G4").simulate(3000, random_seed=0)
    tree = bl.neighbour_joining(alignment)
    every = bl.select(alignment, "all", tree=tree)
    assert bl.select(alignment, tree=tree)["bic"].min() < every["bic"].min() + 0.05


def test_the_verdict_comes_first(selected, compared, tmp_path, capsys):
    for result, verdict in ((selected, selected.attrs["verdict"]), (compared, compared.verdict)):
        assert " ".join(repr(result).split()).startswith(verdict)
        for words in ("models tried", "Sites differ", "lineages differ", "predictive checks", "IQ-TREE"):
            assert words in verdict
    assert type(selected.head()) is pd.DataFrame
    bl.report(compared, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.index("predicts best") < page.index("<h2")
    assert main(["select", "example:primates", "--models", "HKY+G4,JC"]) == 0
    assert capsys.readouterr().out.startswith("HKY+G4 has the best BIC")


@pytest.mark.parametrize("kind", ["codon", "gene", "continuous"])
def test_sites_that_differ_are_not_taken_for_lineages(kind):
    alignment = simulate(kind, 3000, 0)
    assert "no evidence that lineages differ" in bl.select(alignment, tree=TREE).attrs["verdict"]
    assert list(bl.find_shifts(alignment, "HKY+G4", tree=TREE).groups) == ["background"]


def test_enrichment_mends_a_test_that_sites_alone_would_fail():
    alignment, pair = simulate("codon", 3000, 0), ["HKY+G4", "HKY+G4+f0"]
    # Out of frame, only a mixture can find the positions.
    shuffled = alignment.take_sites(np.random.default_rng(0).permutation(3000))
    for each, expected in ((alignment, "pos3"), (shuffled, "MIX")):
        auto, written = (
            bl.likelihood_ratio_tests(each, pair, tree=TREE, replicates=19, site_model=kind, **QUICK).iloc[0]
            for kind in ("auto", None)
        )
        assert written["rejected"] and written["statistic"] > 50 and written["site_model"] == "as written"
        assert not auto["rejected"] and expected in auto["site_model"]


def test_a_test_that_is_not_about_lineages_is_untouched(apes):
    auto, written = (
        bl.likelihood_ratio_tests(apes, ["HKY", "HKY+G4"], replicates=0, site_model=kind, **QUICK)
        for kind in ("auto", None)
    )
    assert auto.equals(written)
    joint = bl.likelihood_ratio_tests(apes, ["HKY+G4", "MIX{HKY,HKY}+G4+f0"], replicates=0, **QUICK)
    assert joint["site_model"].tolist() == ["as written"]
    with pytest.raises(bl.InputError, match="site_model"):
        bl.find_shifts(apes, "HKY", site_model="yes")


def test_a_real_shift_is_found_and_placed():
    table = bl.select(simulate("codon", 5000, 0, gc_points=15), tree=TREE)
    shifted = table.fits[table.index[0]].groups["shift1"]
    assert set(CLADE) <= set(shifted) and len(shifted) == 7
    assert "allowed for, lineages differ" in table.attrs["verdict"] and "4 taxa" in table.attrs["verdict"]


def test_a_given_prior_goes_to_each_part_of_an_enriched_model():
    alignment = simulate("codon", 900, 1).take(TREE.taxa[::3])
    options = {"draws": 30, "tune": 20, "chains": 2, "random_seed": 1, "priors": {"gamma_shape": 0.7}}
    with pytest.warns(bl.ConvergenceWarning):
        result = bl.sample_shifts(alignment, "HKY+G4", **options)
    shapes = [each for name, each in result["posterior"].items() if name.startswith("gamma_shape_")]
    assert "pos3" in result.attrs["site_model"] and len(shapes) > 1
    assert all((each == 0.7).all() for each in shapes)


def test_the_tree_is_sought_again_under_the_winner(real_data):
    table = bl.select(real_data / "thermus_16s.fasta")
    tree = bl.read_tree(table.attrs["tree"]).rooted_on(["Aquifex"])
    assert {"Deinococcus", "Thermus"} in map(set, tree.clades)
    assert "allowed for, lineages differ" in table.attrs["verdict"]


def test_a_default_comparison_is_stored_whole(compared, tmp_path):
    assert compared.table["converged"].iloc[0] and (compared.table["status"] == "tried").any()
    assert compared.table["probability"].sum() == pytest.approx(1)
    assert compared.support().loc[("lineages", "one process"), "prior"] == pytest.approx(0.5)
    bl.save(compared, tmp_path / "result.nc")
    loaded = bl.load(tmp_path / "result.nc")
    pd.testing.assert_frame_equal(loaded.table, compared.table)
    assert loaded.verdict == compared.verdict


def test_a_smaller_site_model_stands_in_for_one_too_large_and_claims_no_more(monkeypatch):
    monkeypatch.setattr(finalists, "_can_be_sampled", lambda model: len(model.members) == 1)
    monkeypatch.setattr(finalists, "_SMALL", Choices(most_components=1))
    alignment = simulate("codon", 1500, 0).take_sites(np.random.default_rng(0).permutation(1500))
    result = bl.compare(alignment, tree=TREE, **QUICK)
    assert all(len(result.models[label].members) == 1 for label in result.fits)
    assert "That leaves out MIX" in result.verdict and "no evidence that lineages differ" in result.verdict


def test_a_prior_of_ones_own_is_laid_over_that_of_the_search(compared):
    pd.testing.assert_frame_equal(compared.with_model_prior(lambda _: 2.0).table, compared.table)
    best = compared.table["probability"].idxmax()
    assert compared.with_model_prior({best: 0}).table["probability"][best] == 0


def test_a_list_settles_nothing_about_lineages(apes):
    assert "holds only if" in bl.select(apes, ["HKY+G4", "BH"]).attrs["verdict"]
    assert "that question is open" in bl.select(apes, ["HKY+G4", "JC"]).attrs["verdict"]


@pytest.mark.parametrize("outgroup", [["Aquifex", "Thermotoga"], ["Bacillus", "Deinococcus"]])
def test_the_second_search_for_a_tree_keeps_the_outgroup(real_data, outgroup):
    table = bl.select(real_data / "thermus_16s.fasta", outgroup=outgroup)
    assert set(outgroup) in map(set, bl.read_tree(table.attrs["tree"]).clades)


def test_the_probability_that_lineages_differ_ignores_the_number_of_rows(apes):
    names = ["HKY+G4+f0", "HKY+G4", "TN+G4", "GTR+G4", "TIM+G4"]
    problems = {name: bl.fit_ml(apes, name).problem for name in names}
    evidence = pd.Series([0.0, 1.0, 1.0, 0.5, -3.0], names)
    for size in range(2, 6):
        own = {name: problems[name] for name in names[:size]}
        prior = lineages.PriorOverModels(own, pd.Series(1 / size, list(own)), list(own))
        shares = prior.probabilities(evidence[:size])
        assert shares.sum() == pytest.approx(1)
        assert shares.iloc[0] == pytest.approx(0.1 / (0.1 + 0.5 * np.e))


@pytest.mark.parametrize("model", ["JC", "HKY+I+G4", "RY8.8+G4", "HKY+R2", "MIX{K80,HKY}"])
def test_what_screening_allows_a_model_is_above_what_it_reaches(apes, model):
    outcome = bl.compare(apes, [model], **QUICK).outcomes[model]
    reached = np.array([outcome.elpd, outcome.log_evidence])
    ceiling = screening.estimate(outcome.problem, outcome.fit, None)
    assert (reached < ceiling).all() and (ceiling < reached + 12).all()
    assert (reached < screening.bound(outcome.fit)).all()


def failing(monkeypatch, name, times):
    real, calls = sampling.sample_and_score, []

    def flaky(problem, *options):
        calls.append(problem.model.name)
        if problem.model.name == name and calls.count(name) <= times:
            raise RuntimeError("no memory")
        return real(problem, *options)

    monkeypatch.setattr(sampling, "sample_and_score", flaky)
    return calls


def test_a_model_that_could_matter_is_retried(apes, monkeypatch):
    calls = failing(monkeypatch, "HKY+G4", 1)
    result = bl.compare(apes, ["HKY+G4", "HKY"], **QUICK)
    assert calls.count("HKY+G4") == 2 and result.table["probability"]["HKY+G4"] > 0.99


def test_no_probability_is_given_over_a_hole(apes, monkeypatch, tmp_path):
    failing(monkeypatch, "HKY+G4", 2)
    with pytest.warns(bl.ConvergenceWarning):
        result = bl.compare(apes, ["HKY+G4", "HKY"], **QUICK)
    bl.save(result, tmp_path / "result.nc")
    for each in (result, bl.load(tmp_path / "result.nc")):
        assert each.table["probability"].isna().all()
        assert each.verdict.startswith("The winner is not known") and "HKY+G4" in each.verdict


def test_a_failure_that_could_not_matter_leaves_no_hole(apes, monkeypatch):
    calls = failing(monkeypatch, "JC", 2)
    with pytest.warns(bl.ConvergenceWarning):
        result = bl.compare(apes, ["HKY+G4", "JC"], **QUICK)
    assert calls.count("JC") == 1 and result.table["probability"]["HKY+G4"] == 1


def test_an_average_pools_only_what_means_the_same(primates, primate_tree):
    models = ["HKY+G4", "HKY+I2+G4"]
    result = bl.compare(primates, models, tree=primate_tree, **QUICK)
    posterior = result.average(dict.fromkeys(models, 0.5))["posterior"].to_dataset()
    assert not {"rate_matrix", "gamma_shape"} & set(posterior)
    own = result.fits["HKY+I2+G4"]["posterior"].to_dataset()
    whole = own["p_invariant"] * own["invariant_frequencies"] + (1 - own["p_invariant"]) * own["frequencies"]
    pooled = posterior["frequencies"].where(posterior["model"] == "HKY+I2+G4").mean(("chain", "draw"))
    assert abs(pooled - whole.mean(("chain", "draw"))).max() < 0.002
    assert abs(pooled - own["frequencies"].mean(("chain", "draw"))).max() > 0.03


@pytest.fixture(scope="module")
def genes():
    """Six parts from three processes, whose names no other program would take."""
    names = ["1st a", "2nd a", "3rd a", "1st b", "2nd b", "3rd b"]
    parts = {name: np.arange(at % 3, 1500, 3) + 1500 * (at // 3) for at, name in enumerate(names)}
    alignment = simulate("codon", 3000, 0)
    return alignment, parts, bl.select_partitions(alignment, parts, tree=TREE)


def test_parts_of_one_process_are_merged(genes):
    alignment, parts, best = genes
    assert list(best.problem.model.partitions) == ["1st a+1st b", "2nd a+2nd b", "3rd a+3rd b"]
    apart = bl.select_partitions(alignment, parts, tree=TREE, merge=False)
    assert len(apart.problem.parts) == 6 and apart.bic > best.bic
    assert best.bic < bl.fit_ml(alignment, "HKY+G4", partitions="codon", tree=TREE).bic + 0.05


def test_a_scheme_is_read_back_from_its_files(genes, tmp_path):
    alignment, _, best = genes
    models = [best.model]
    for name in ("scheme.part", "scheme.nex"):
        bl.export(best, tmp_path / name)
        models.append(bl.Partitioned(tmp_path / name))
    for model in models:
        again = bl.fit_ml(alignment, model, tree=TREE)
        assert (again.n_parameters, again.bic) == (best.n_parameters, pytest.approx(best.bic, abs=0.05))
    with pytest.raises(bl.InputError, match="no scheme"):
        bl.export(bl.fit_ml(alignment, "HKY", tree=TREE), tmp_path / "plain.part")


@pytest.mark.skipif(not shutil.which("iqtree3"), reason="IQ-TREE 3 is not on the path")
@pytest.mark.parametrize("name", ["scheme.part", "scheme.nex"])
def test_iqtree_reads_a_scheme(genes, tmp_path, name):
    alignment, _, best = genes
    (tmp_path / "genes.fasta").write_text(alignment.to_fasta())
    for each in (name, "tree.nwk"):
        bl.export(best, tmp_path / each)
    command = ["iqtree3", "-s", "genes.fasta", "-p", name, "-te", "tree.nwk", "-pre", "run", "-T", "1"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    score = float(output.split("BEST SCORE FOUND : ")[1].split()[0])
    assert score == pytest.approx(best.log_likelihood, abs=1.0)


@pytest.mark.skipif(not shutil.which("raxml-ng"), reason="RAxML-NG is not on the path")
def test_raxml_ng_reads_a_scheme(genes, tmp_path):
    alignment, _, best = genes
    (tmp_path / "genes.fasta").write_text(alignment.to_fasta())
    for each in ("scheme.part", "tree.nwk"):
        bl.export(best, tmp_path / each)
    files = ["--msa", "genes.fasta", "--model", "scheme.part", "--tree", "tree.nwk"]
    command = ["raxml-ng", "--evaluate", *files, "--threads", "1", "--lh-epsilon", "0.01"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert f"(model + branch lengths): {best.n_parameters}\n" in output
    score = float(output.split("Final LogLikelihood: ")[1].split()[0])
    assert score == pytest.approx(best.log_likelihood, abs=1.0)


def test_parts_that_are_all_alike_become_one(tmp_path, capsys):
    alignment = bl.simulate(TREE, 600, rate_matrix=(1 - 4 * np.eye(4)) / 3, random_seed=0)
    (tmp_path / "genes.fasta").write_text(alignment.to_fasta())
    options = ["--partitions", "codon", "--output", str(tmp_path / "scheme.part")]
    assert main(["select-partitions", str(tmp_path / "genes.fasta"), *options]) == 0
    assert (tmp_path / "scheme.part").read_text() == "JC, pos1_pos2_pos3 = 1-600\n"
    assert "JC, pos1_pos2_pos3 = 1-600" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("TN+I+G4", "TrN+FO+I+G4"),
        ("GTR+F+R3", "GTR+F+R3"),
        ("MIX{TIM2e,HKY}+G4", "MIX{TIM2ef,HKY+FO}+G4"),
        ("RY8.8+G4", "RY8.8+G4"),
        *((each, None) for each in ("GTR+I2", "HKY+f0", "BH", "MIX{HKY+G4,HKY+G4}")),
    ],
)
def test_the_string_for_iqtree(ours, theirs):
    assert iqtree_string(bl.parse_model(ours)) == theirs
    assert theirs is None or bl.parse_model(theirs) == bl.parse_model(ours)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "bic"),
    [
        *(("ds3", 54970.36), ("geckos", 57582.42), ("laurasiatherian", 89648.80), ("primates", 11539.50)),
        *(("spiders", 88790.51), ("teleost", 27958.02), ("turtles", 232864.34)),
    ],
)
def test_the_search_is_no_worse_than_iqtree_3(real_data, name, bic):
    assert bl.select(real_data / f"{name}.fasta", tree=real_data / f"{name}.nwk")["bic"].min() < bic + 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "bic"),
    [("crocodiles", 76304.15), ("geckos", 56903.37), ("spiders", 85569.35), ("turtles", 232506.96)],
)
def test_a_scheme_is_no_worse_than_that_of_iqtree_3(real_data, name, bic):
    files = (real_data / f"{name}{suffix}" for suffix in (".fasta", ".parts.nex"))
    assert bl.select_partitions(*files, tree=real_data / f"{name}.nwk").bic < bic + 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "tree", "rejected"),
    [("thermus_16s", "thermus_16s", True), ("hominoid_nd5_12", "hominoid_best", False)],
)
def test_stationarity_under_a_site_model_that_fits(real_data, name, tree, rejected):
    table = bl.likelihood_ratio_tests(
        real_data / f"{name}.fasta", tree=real_data / f"{tree}.nwk", random_seed=1
    )
    assert table.set_index("assumption")["rejected"]["stationarity"] == rejected


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(("has_parts", "least"), [(True, -5500), (False, -5660)])
def test_the_default_comparison_of_the_primates(primates, has_parts, least, seed):
    result = bl.compare(primates if has_parts else primates.sequences, random_seed=seed)
    assert not result.holes and result.table["converged"].iloc[0] and result.table["elpd"].iloc[0] > least
