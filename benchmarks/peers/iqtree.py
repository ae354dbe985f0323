"""IQ-TREE (Debian's iqtree) on a fixed tree: one fit, and its sweep over the Lie Markov models."""

import math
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


def find_model(alignment_path, tree_path, method, *more, limit=None):
    """IQ-TREE 3's CPU time and best BIC. After `limit` seconds of CPU it is stopped, and has no BIC."""
    options = ["-m", method, "-st", "DNA", "-keep-ident", "-T", "1", "-seed", "1", "-pre", "run", *more]
    command = ["iqtree3", "-s", alignment_path, "-te", tree_path, *options]
    with tempfile.TemporaryDirectory() as folder:
        if limit is not None:
            # Any other failure leaves the report unwritten too, but sooner.
            command = ["sh", "-c", f'ulimit -t {max(math.ceil(limit), 1)}; "$@" || true', "sh", *command]
        process, report = run(*command, cwd=folder), Path(folder) / "run.iqtree"
        found = report.exists() and re.search(r"\(BIC\) score: (\S+)", report.read_text())
    return process.cpu_seconds, float(found[1]) if found else None
