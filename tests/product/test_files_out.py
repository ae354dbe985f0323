import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import arviz as az
import dendropy
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from Bio import Phylo

import bayeslie as bl
from bayeslie.cli import main
from bayeslie.inference.mcmc.laplace import Whitened

NAMES = ["=1+1", "it's (a), b", "<b>é</b>", "under_score", "12.12"]
STORED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def odd(small):
    return bl.Alignment(NAMES, small[0].states), bl.Tree(NAMES, small[1].parent, small[1].lengths)


@pytest.fixture(scope="module")
def comparison(odd):
    models = ["HKY+G4", "RY3.3b", bl.Partitioned("codon", "JC")]
    return bl.compare(
        odd[0], models, tree=odd[1], priors={"gamma_shape": 0.9}, model_prior={"RY3.3b": 3}, random_seed=1
    )


@pytest.mark.parametrize("model", ["GTR+F+I+R2", "RY5.6b+f0", "SBH+I2", "BH+I"])
def test_a_fit_comes_back_whole(odd, model, tmp_path):
    fit = bl.fit_ml(odd[0], model, tree=odd[1])
    bl.save(fit, tmp_path / "fit.nc")
    loaded = bl.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(fit)
    assert loaded.trace == fit.trace
    xr.testing.assert_allclose(loaded.parameters, fit.parameters)
    assert loaded.simulate(random_seed=1).sequences == fit.simulate(random_seed=1).sequences


def test_a_posterior_comes_back_whole_and_arviz_opens_it(comparison, tmp_path):
    posterior = comparison.fits["HKY+G4"]
    bl.save(posterior, tmp_path / "posterior.nc")
    loaded = bl.load(tmp_path / "posterior.nc")
    xr.testing.assert_identical(loaded, posterior)
    assert (bl.loo(loaded).elpd, bl.evidence(loaded)) == (bl.loo(posterior).elpd, bl.evidence(posterior))
    with az.from_netcdf(tmp_path / "posterior.nc") as alone:
        assert alone.attrs["random_seed"] == 1
        assert az.summary(alone, var_names="tree_length").equals(
            az.summary(posterior, var_names="tree_length")
        )


def test_a_comparison_comes_back_whole(comparison, tmp_path):
    bl.save(comparison, tmp_path / "all.nc")
    loaded = bl.load(tmp_path / "all.nc")
    pd.testing.assert_frame_equal(loaded.table, comparison.table)
    xr.testing.assert_identical(loaded.average(), comparison.average())
    xr.testing.assert_identical(loaded.fits["RY3.3b"], comparison.fits["RY3.3b"])
    bl.save(loaded.average(), tmp_path / "average.nc")
    xr.testing.assert_identical(
        bl.load(tmp_path / "average.nc")["posterior"], comparison.average()["posterior"]
    )


def test_files_of_the_first_format_still_open():
    fit, result = bl.load(STORED / "format1_fit.nc"), bl.load(STORED / "format1_comparison.nc")
    assert fit.problem.log_likelihood(fit.values) == pytest.approx(fit.log_likelihood)
    for label, posterior in result.fits.items():
        assert bl.waic(posterior).elpd == pytest.approx(result.table.loc[label, "elpd_waic"])
        best = result.ml_fits[label]
        assert best.problem.log_likelihood(best.values) == pytest.approx(
            result.table.loc[label, "log_likelihood"]
        )
    assert len(result.fits) >= 2


def test_nothing_is_overwritten_unasked_or_left_half_written(comparison, tmp_path, monkeypatch):
    path = tmp_path / "kept.nc"
    path.write_text("mine")
    with pytest.raises(bl.InputError, match="already exists"):
        bl.save(comparison, path)
    with pytest.raises(bl.InputError, match="not a netCDF file"):
        bl.load(path)

    def fill_the_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_the_disk)
    with pytest.raises(bl.InputError, match="No space"):
        bl.save(comparison, path, overwrite=True)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["mine"]


def test_trees_and_traces_keep_their_names(comparison, tmp_path):
    posterior = comparison.fits["RY3.3b"]
    for name in ("a.nex", "a.nwk", "a.log"):
        bl.export(posterior, tmp_path / name)
    tree = dendropy.Tree.get(path=tmp_path / "a.nex", schema="nexus")
    assert tree.is_rooted
    for leaf in tree.leaf_node_iter():
        draws = posterior["posterior"]["branch_length"].sel(edge=leaf.taxon.label)
        interval = [float(end) for end in leaf.annotations.get_value("length_95%_interval")]
        np.testing.assert_allclose(
            [leaf.edge.length, *interval], [draws.mean(), *np.quantile(draws, [0.025, 0.975])]
        )
    assert {leaf.name for leaf in Phylo.read(tmp_path / "a.nwk", "newick").get_terminals()} == set(NAMES)
    trace = pd.read_csv(tmp_path / "a.log", sep="\t", index_col="state")
    np.testing.assert_allclose(
        trace["branch_length[it's_(a),_b]"], posterior["posterior"]["branch_length"][..., 1].values.ravel()
    )


def test_text_stays_text_in_csv_and_json(odd, comparison, tmp_path):
    bl.export(bl.symmetry_tests(odd[0]), tmp_path / "pairs.csv")
    rows = list(csv.reader((tmp_path / "pairs.csv").read_text().splitlines(), quoting=csv.QUOTE_NONNUMERIC))
    assert [row[:2] for row in rows[1:5]] == [["'=1+1", name] for name in NAMES[1:]]
    bl.export(comparison, tmp_path / "table.json")
    table = json.loads((tmp_path / "table.json").read_text())["table"]
    assert {row["model"]: row["elpd"] for row in table} == pytest.approx(comparison.table["elpd"].to_dict())


def test_the_command_writes_what_it_is_asked_and_checks_first(tmp_path, capsys):
    outputs = [text for name in ("a.nc", "a.csv", "a.nwk") for text in ("--output", str(tmp_path / name))]
    arguments = ["fit", "example:primates", "--partitions", "codon", "--model", "HKY", "--json", *outputs]
    assert main(arguments) == 0
    printed = {row["parameter"]: row["estimate"] for row in json.loads(capsys.readouterr().out)["table"]}
    assert printed["log_likelihood"] == pytest.approx(bl.load(tmp_path / "a.nc").log_likelihood)
    assert main(arguments) == 2
    assert capsys.readouterr() == (
        "",
        f"bayeslie: error: {tmp_path / 'a.nc'} already exists. "
        "Choose another name, or ask to overwrite it.\n",
    )
    assert main([*arguments, "--overwrite"]) == 0


def test_ctrl_c_keeps_the_draws_and_a_checkpoint_goes_on_from_them(small, tmp_path, monkeypatch):
    calls, density = [0], Whitened.__call__

    def interrupt_once(self, point):
        calls[0] += 1
        if calls[0] == 1500:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return density(self, point)

    monkeypatch.setattr(Whitened, "__call__", interrupt_once)
    options = {"tree": small[1], "draws": 3000, "checkpoint": tmp_path / "run.nc"}
    with pytest.warns(bl.ConvergenceWarning, match="Interrupted"):
        partial = bl.sample(small[0], "HKY", **options)["posterior"]["tree_length"]
    assert 50 < partial.size < 3000
    whole = bl.sample(small[0], "HKY", **options)
    assert whole.attrs["converged"]
    np.testing.assert_allclose(whole["posterior"]["tree_length"][0, : partial.size], partial[0])
    with pytest.raises(bl.InputError, match="differs in its models or priors"):
        bl.sample(small[0], "GTR", **options)


@pytest.mark.slow
def test_an_install_that_cannot_be_written_to_still_runs(tmp_path):
    shutil.copytree(
        Path(bl.__file__).parent, tmp_path / "bayeslie", ignore=shutil.ignore_patterns("__pycache__")
    )
    # A file in a folder's place stops even the superuser.
    for blocked in (tmp_path / "bayeslie/kernels/__pycache__", tmp_path / "home"):
        blocked.touch()
    environment = os.environ | {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home")}
    program = (
        "import bayeslie as bl; print(bl.__file__, bl.fit_ml({'a': 'ACGT', 'b': 'ACGA'}, 'JC').converged)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True
    )
    assert output.split() == [str(tmp_path / "bayeslie/__init__.py"), "True"]
