"""Long runs: resuming from a folder, other processes, and a Dask cluster."""

import os
import signal
import subprocess
import sys
import threading
import time

import pandas as pd
import pytest
from distributed import Client, LocalCluster

import bayeslie as bl
from bayeslie.cli import main

MODELS = "JC,K80,F81,HKY,RY3.3b,RY3.4"


@pytest.fixture(scope="module")
def data(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    (folder / "a.fasta").write_text(small[0].to_fasta())
    (folder / "a.nwk").write_text(small[1].to_newick())
    return {"alignment": folder / "a.fasta", "tree": folder / "a.nwk"}


@pytest.fixture(scope="module")
def expected(data):
    return bl.compare(models=MODELS, **data, cores=1, random_seed=5).table


def wait_for(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_killed_run_resumes_to_the_same_table(data, expected, tmp_path):
    program = "import sys, bayeslie.cli; bayeslie.cli.main(sys.argv[1:])"
    arguments = [data["alignment"], "--tree", data["tree"], "--models", MODELS, "--seed", "5", "--cores", "1"]
    with subprocess.Popen(
        [sys.executable, "-c", program, "compare", *arguments, "--folder", tmp_path]
    ) as process:
        wait_for(lambda: len(list(tmp_path.glob("*.nc"))) >= 2)
        process.kill()
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*.nc")}
    assert len(kept) < 6
    resumed = bl.compare(models=MODELS, **data, cores=1, folder=tmp_path)
    pd.testing.assert_frame_equal(resumed.table, expected, check_exact=True)
    assert kept == {path: path.stat().st_mtime_ns for path in kept}

    for change, word in [
        ({"draws": 900}, "settings"),
        ({"random_seed": 6}, "seed"),
        ({"outgroup": "t0"}, "tree"),
    ]:
        with pytest.raises(bl.InputError, match=f"differs in its {word}"):
            bl.compare(models=MODELS, **data | change, folder=tmp_path)
    with pytest.raises(bl.InputError, match="differs in its alignment"):
        bl.compare(
            bl.read_alignment(data["alignment"]).take_sites(range(99)),
            MODELS,
            tree=data["tree"],
            folder=tmp_path,
        )


def test_a_folder_of_other_files_is_refused(data):
    with pytest.raises(bl.InputError, match="holds other files"):
        bl.select(models="JC", **data, folder=data["tree"].parent)


def test_local_processes_give_the_same_table(data, expected, monkeypatch):
    monkeypatch.setattr("bayeslie.inference.runtime.workers._WORTH_PROCESSES", 0)
    table = bl.compare(models=MODELS, **data, cores=2, random_seed=5).table
    pd.testing.assert_frame_equal(table, expected, check_exact=True)


def test_dask_gives_the_same_results_though_a_worker_is_killed(data, expected, tmp_path, capsys):
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        victim = next(iter(client.run(os.getpid).values()))

        def kill():
            wait_for(lambda: any(tmp_path.glob("*.nc")))
            os.kill(victim, signal.SIGKILL)

        killer = threading.Thread(target=kill)
        killer.start()
        table = bl.compare(models=MODELS, **data, client=client, folder=tmp_path, random_seed=5).table
        killer.join()
        assert victim not in client.run(os.getpid).values()
        pd.testing.assert_frame_equal(table, expected, check_exact=True)

        test = {"models": "JC,K80", "replicates": 19, "random_seed": 1}
        on_dask = bl.likelihood_ratio_tests(**data, **test, client=client)
        pd.testing.assert_frame_equal(on_dask, bl.likelihood_ratio_tests(**data, **test), check_exact=True)
        assert (
            main(
                [
                    "select",
                    str(data["alignment"]),
                    "--models",
                    "JC,K80",
                    "--scheduler",
                    cluster.scheduler_address,
                ]
            )
            == 0
        )
        assert "K80" in capsys.readouterr().out


def test_many_genes_go_on_past_a_bad_one(small):
    genes = {
        "one": small[0].take_sites(range(70)),
        "bad": {"a": "ACGT"},
        "two": small[0].take_sites(range(70, 150)),
    }
    with pytest.warns(UserWarning, match="bad: failed"):
        tables = bl.for_each(bl.select, genes, models="JC,HKY")
    assert isinstance(tables.pop("bad"), bl.InputError)
    pd.testing.assert_frame_equal(tables["two"], bl.select(genes["two"], "JC,HKY"))
    assert list(bl.rank_summary(tables).columns[-2:]) == ["one", "two"]
