"""GTR+G4 on 584 taxa beside IQ-TREE, and the growth of time and memory with taxa and with patterns."""

import tracemalloc
import warnings

import numpy as np
from common import Row, cpu_seconds, load, path
from peers.iqtree import fit_on_tree
from synthetic import simulated

import bayeslie as bl
from bayeslie.inference.prepare import build_problem

MODEL = "GTR+G4"
USUAL, LARGER = (50, 2000), [(500, 2000), (50, 20_000)]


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


def megabytes(function):
    """The most that a call allocates at once, in Python, NumPy and Numba."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def costs(n_taxa, n_sites):
    """Taxa times patterns, and each task's time and memory."""
    alignment, tree = simulated(n_taxa, n_sites)
    start = build_problem(alignment, MODEL, tree).start

    def gradient():
        problem = build_problem(alignment, MODEL, tree)
        problem.evaluate(start, problem.counts)

    def fit():
        bl.fit_ml(alignment, MODEL, tree=tree, cores=1)

    figures = {}
    for name, task in (("plan and one gradient", gradient), ("ML", fit)):
        figures[name, "MB"] = megabytes(task)
        figures[name, "s"] = min(cpu_seconds(task)[0] for _ in range(5))
    return np.array([n_taxa, alignment.n_patterns]), figures


def growth():
    size, usual = costs(*USUAL)
    for (name, unit), value in usual.items():
        yield Row(f"{size[0]} taxa, {size[1]} patterns: {name}", value, unit=unit)
    for larger, figures in (costs(*each) for each in LARGER):
        what = f"{larger[0]} taxa, {larger[1]} patterns ({larger.prod() / size.prod():.1f} times the cells)"
        for (name, unit), value in figures.items():
            yield Row(f"{what}: {name}, {value / usual[name, unit]:.1f} times", value, unit=unit)


def rows():
    alignment, tree = load("thermus_16s")
    bl.sample(alignment, MODEL, tree=tree, cores=1, random_seed=1, progressbar=False)
    yield from beside_iqtree()
    yield from growth()
    yield from posterior()
