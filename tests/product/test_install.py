import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UV = os.environ.get("UV") or shutil.which("uv")


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_outside_the_checkout_runs_the_main_job(source, tmp_path):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    run(UV, "venv", "--python", sys.executable, "env")
    if source == "wheel":
        run(UV, "build", "--wheel", "--python", sys.executable, "--out-dir", "dist", ROOT)
    package = next(tmp_path.glob("dist/*.whl")) if source == "wheel" else f"bayeslie @ git+{ROOT.as_uri()}"
    run(UV, "pip", "install", "--python", "env", package)
    table = run(tmp_path / "env/bin/bayeslie", "compare", "example:primates", "--models", "JC,RY5.6b+G4")
    assert re.findall(r"^(\S+) +([12]) +-\d", table, re.MULTILINE) == [("RY5.6b+G4", "1"), ("JC", "2")]
