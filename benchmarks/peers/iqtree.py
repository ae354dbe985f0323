"""IQ-TREE (Debian's iqtree) on a fixed tree: one fit, and its sweep over the Lie Markov models."""

import re
import tempfile
from pathlib import Path

from common import run


def sweep_lie(alignment_path, tree_path):
    """The CPU time of the process, and the log-likelihood of each model."""
    options = ["-m", "MF", "-mset", "liemarkov", "-mrate", "E,I,G,I+G", "-nt", "1", "-seed", "1"]
    with tempfile.TemporaryDirectory() as folder:
        process = run("iqtree2", "-s", alignment_path, "-te", tree_path, "-pre", "run", *options, cwd=folder)
        report = (Path(folder) / "run.iqtree").read_text()
    rows = re.findall(r"^(\S*\d\.\d\S*) +(-\d+\.\d+) +\d+\.\d+ [+-]", report, re.MULTILINE)
    return process.cpu_seconds, {name: float(value) for name, value in rows}


def fit_on_tree(alignment_path, tree_path, model, *more, program="iqtree2"):
    """The CPU time of the process, and its log-likelihood. Identical sequences are kept, as we keep them."""
    options = ["-m", model, "-keep-ident", "-nt", "1", "-seed", "1", *more]
    with tempfile.TemporaryDirectory() as folder:
        process = run(program, "-s", alignment_path, "-te", tree_path, "-pre", "run", *options, cwd=folder)
        report = (Path(folder) / "run.iqtree").read_text()
    return process.cpu_seconds, float(re.search(r"Log-likelihood of the tree: (\S+)", report)[1])
