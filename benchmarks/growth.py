"""What ten times the taxa, the patterns or the parts cost, in time and in memory."""

import functools
import tracemalloc
import warnings

import numpy as np
from common import Row, cpu_seconds
from synthetic import FREQUENCIES, hky, random_tree

import bayeslie as bl
from bayeslie.inference.mcmc.chains import STATISTICS
from bayeslie.inference.mcmc.modes import whitened_target
from bayeslie.inference.mcmc.result import nuts_result
from bayeslie.inference.ml.maximum import first_guess
from bayeslie.inference.prepare import build_problem
from bayeslie.kernels import scratch

MODEL = "GTR+G4"
# Taxa, patterns in each part, and parts.
PAIRS = [
    ((200, 1000, 1), (2000, 1000, 1)),
    ((50, 2000, 1), (50, 20_000, 1)),
    ((30, 200, 10), (30, 200, 100)),
    ((30, 1000, 1), (300, 1000, 1)),
    ((300, 1000, 1), (3000, 1000, 1)),
    ((50, 20_000, 1), (50, 200_000, 1)),
    ((30, 200, 50), (30, 200, 500)),
]


def study(n_taxa, n_patterns, n_parts):
    """The alignment and the options. Parts differ in rate and shape, and have just so many patterns."""
    generator = np.random.default_rng(1)
    tree, blocks = random_tree(n_taxa, generator).unrooted(), []
    for _ in range(n_parts):
        rate, shape = generator.lognormal(0, 0.4 * (n_parts > 1), 2)
        own = tree.with_lengths(rate * tree.lengths)
        sites = bl.simulate(
            own, 10 * n_patterns, rate_matrix=hky(FREQUENCIES), gamma_shape=shape, random_seed=generator
        )
        blocks.append(sites.states[:, : np.flatnonzero(sites.site_pattern == n_patterns)[0]])
    ends = np.cumsum([0, *(each.shape[1] for each in blocks)])
    parts = {f"part{at}": f"{ends[at] + 1}-{ends[at + 1]}" for at in range(n_parts)}
    return bl.Alignment(tree.taxa, np.hstack(blocks)), {
        "tree": tree,
        "partitions": parts if n_parts > 1 else None,
    }


def label(small, large):
    names = ("taxa", "patterns", "parts")
    sizes = (
        f"{one}{f' to {other}' * (one != other)} {name}"
        for one, other, name in zip(small, large, names, strict=True)
    )
    return ", ".join(sizes).removesuffix(", 1 parts")


def megabytes(function):
    """The most that a call allocates at once, in Python, NumPy and Numba, its scratch included."""
    scratch._idle.clear()
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def tasks(size):
    """LOO takes 4 chains of 100 draws from the normal at the mode, which cost it what a sampler's would."""
    alignment, options = study(*size)
    problem = build_problem(alignment, MODEL, options["tree"], None, None, None, options["partitions"])
    target = whitened_target(problem, first_guess(problem))
    points = np.random.default_rng(0).standard_normal((4, 100, target.size))
    trace = {name: np.zeros(points.shape[:2], bool) for name in STATISTICS}
    result = nuts_result(problem, trace | {"values": target.values(points)}, 0, False).result
    return {
        "fit_ml": functools.partial(bl.fit_ml, alignment, MODEL, cores=1, **options),
        "loo": functools.partial(bl.loo, result),
        "20 gradients of the sampler": lambda: [target(point)[0] for point in points[0, :20]],
    }


def rows():
    for pair in PAIRS:
        with warnings.catch_warnings(action="ignore"):
            small, large = map(tasks, pair)
            for name, both in ((name, (small[name], large[name])) for name in small):
                memory = [megabytes(task) for task in both]
                seconds = np.min(
                    [[cpu_seconds(task)[0] for task in both for _ in range(2)] for _ in range(2)], axis=0
                )
                seconds = seconds.reshape(2, 2).min(axis=1)
                for (one, other), unit in ((seconds, "s"), (memory, "MB")):
                    yield Row(
                        f"{label(*pair)}: {name}, {other / one:.1f} times {one:.3g} {unit}", other, unit=unit
                    )
