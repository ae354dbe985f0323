"""GTR+G4 on 584 taxa: its maximum beside IQ-TREE, and its posterior."""

import warnings

from common import Row, cpu_seconds, load, path
from peers.iqtree import fit_on_tree

import bayeslie as bl

MODEL = "GTR+G4"


def beside_iqtree():
    alignment, tree = load("acer_its")
    seconds, ours = cpu_seconds(lambda: bl.fit_ml(alignment, MODEL, tree=tree, cores=1))
    their_seconds, theirs = fit_on_tree(path("acer_its.fasta"), path("acer_its.nwk"), "GTR+FO+G4")
    yield Row(f"acer_its: ML, to {ours.log_likelihood:.3f} beside {theirs:.3f}", seconds, their_seconds)


def posterior():
    alignment, tree = load("acer_its")
    with warnings.catch_warnings(action="ignore"):
        seconds, result = cpu_seconds(
            lambda: bl.sample(alignment, MODEL, tree=tree, cores=1, random_seed=1, progressbar=False)
        )
    draws = result["posterior"].sizes["draw"]
    yield Row(f"acer_its: the posterior, {draws} draws a chain. {result.attrs['verdict']}", seconds)


def rows():
    alignment, tree = load("thermus_16s")
    bl.sample(alignment, MODEL, tree=tree, cores=1, random_seed=1, progressbar=False)
    yield from beside_iqtree()
    yield from posterior()
