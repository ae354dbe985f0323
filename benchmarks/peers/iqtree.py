"""IQ-TREE: fits, a sweep and a choice of model on a fixed tree, and its search of trees."""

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


def _run_or_stop(alignment_path, options, suffix, limit):
    """IQ-TREE 3's CPU time and one of its files. After `limit` seconds of CPU it is stopped, and has none."""
    command = [
        "iqtree3",
        "-s",
        alignment_path,
        "-st",
        "DNA",
        "-keep-ident",
        "-T",
        "1",
        "-pre",
        "run",
        *options,
    ]
    if limit is not None:
        # Any other failure leaves the report unwritten too, but sooner.
        command = ["sh", "-c", f'ulimit -t {max(math.ceil(limit), 1)}; "$@" || true', "sh", *command]
    with tempfile.TemporaryDirectory() as folder:
        seconds, is_done = run(*command, cwd=folder).cpu_seconds, Path(folder, "run.iqtree").exists()
        return seconds, Path(folder, f"run.{suffix}").read_text() if is_done else None


def find_model(alignment_path, tree_path, method, *more, limit=None):
    """IQ-TREE 3's CPU time and best BIC, which is None if it was stopped."""
    options = ["-te", tree_path, "-m", method, "-seed", "1", *more]
    seconds, report = _run_or_stop(alignment_path, options, "iqtree", limit)
    found = report and re.search(r"\(BIC\) score: (\S+)", report)
    return seconds, float(found[1]) if found else None


def search(alignment_path, *options, limit=None):
    """IQ-TREE 3's CPU time and its tree in Newick, which is None if it was stopped."""
    return _run_or_stop(alignment_path, options, "treefile", limit)
