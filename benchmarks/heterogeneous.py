"""A general rate matrix on every edge: ML beside cogent3's GN, and a gradient beside a homogeneous one."""

import time
import timeit

from common import Row, cpu_seconds, load
from peers.cogent import fit_gn_by_edge

import bayeslie as bl
from bayeslie.inference.prepare import build_problem


def beside_cogent3(name, tree_name=None, outgroup=None):
    alignment, tree = load(name, tree_name)

    def fit():
        return bl.fit_ml(alignment, bl.Heterogeneous("12.12", "edges"), tree=tree, outgroup=outgroup, cores=1)

    fit()
    seconds, ours = cpu_seconds(fit)
    theirs = fit_gn_by_edge(alignment, ours.tree)
    what = f"{name}: ML, to {ours.log_likelihood:.3f} beside {theirs.log_likelihood:.3f}"
    yield Row(what, seconds, theirs.cpu_seconds)


def gradients(problems, calls=100):
    """Microseconds of CPU time for each, taken in turns so that a busy machine slows all alike."""
    timers = [
        timeit.Timer(lambda each=each: each.evaluate(each.start, each.counts), timer=time.process_time)
        for each in problems
    ]
    rounds = [[timer.timeit(calls) for timer in timers] for _ in range(7)]
    return [min(times) / calls * 1e6 for times in zip(*rounds, strict=True)]


def beside_homogeneous(name, model):
    alignment, tree = load(name)
    pooled = build_problem(alignment, bl.Heterogeneous(model, "edges"), tree)
    usual, *by_edge = gradients([build_problem(alignment, model, tree), pooled.without_prior, pooled])
    for use, ours in zip(("ML", "sampling"), by_edge, strict=True):
        yield Row(f"{name}: a gradient of {model} for {use}, {ours / usual:.2f} times", ours, usual, "µs")


def rows():
    for name in ("primates", "laurasiatherian"):
        for model in ("12.12", "12.12+G4", "GTR", "GTR+G4", "RY8.8", "RY8.8+G4"):
            yield from beside_homogeneous(name, model)
    yield from beside_cogent3("thermus_16s")
    yield from beside_cogent3("hominoid_nd5_12", "hominoid_best", "Msyl")
