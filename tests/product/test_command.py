import subprocess
import sys

import pytest

import bayeslie as bl
from bayeslie.cli import main


@pytest.fixture
def files(small, tmp_path):
    (tmp_path / "a.fasta").write_text(small[0].to_fasta())
    (tmp_path / "a.nwk").write_text(small[1].to_newick())
    return [str(tmp_path / "a.fasta"), "--tree", str(tmp_path / "a.nwk")]


def test_fit_prints_what_the_api_gives(small, files, capsys):
    assert main(["fit", *files, "--model", "hky+g4"]) == 0
    assert f"{bl.fit_ml(small[0], 'HKY+G4', tree=small[1]).log_likelihood:.3f}" in capsys.readouterr().out


def test_compare_prints_the_table(files, capsys):
    assert main(["compare", *files, "--models", "JC,RY3.3b", "--seed", "1"]) == 0
    output = capsys.readouterr()
    verdict, table = output.out.split("\n\n")
    header, *rows = table.splitlines()
    assert "predicts best of the 2 models" in verdict
    assert {"elpd", "se", "dse", "pareto_k", "weight", "aic", "bic"} < set(header.split())
    assert {row.split()[0] for row in rows[:2]} == {"JC", "RY3.3b"}
    assert output.err == ""


def test_an_unconverged_run_has_its_own_exit_code(files, capsys):
    assert main(["sample", *files, "--draws", "20", "--seed", "1"]) == 3
    output = capsys.readouterr()
    assert "gamma_shape" in output.out
    assert "NOT converged" in output.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["fit", "missing.fasta"], "no such file"), (["fit", "example:primates", "--model", "HYK"], "HKY")],
)
def test_a_mistake_gets_a_message(arguments, message, capsys):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err


def test_listing_models_loads_neither_pymc_nor_numba():
    program = (
        "import sys, bayeslie.cli as c; c.main(['models', 'lie']); print({'pymc', 'numba'} & {*sys.modules})"
    )
    lines = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert len(lines) == 1 + 99 + 1
    assert lines[-1] == "set()"


def test_fitting_and_writing_load_no_sampler(tmp_path):
    arguments = ["fit", "example:primates", "--output", "a.nc", "--output", "a.csv", "--output", "a.nwk"]
    program = (
        f"import sys, bayeslie.cli; bayeslie.cli.main({arguments}); print(*sys.modules, file=sys.stderr)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    ).stderr
    assert {"numba", "nutpie", "arviz_stats", "pymc"} & set(loaded.split()) == {"numba"}
