"""Our likelihood with its whole gradient, beside libpll-2's likelihood alone, at each width of this CPU."""

import json
import math
import os
import statistics
import sys

import numpy as np
from common import Row, load, microseconds, run
from peers.libpll import libpll_likelihood

import bayeslie as bl
from bayeslie.kernels.batches import WIDEST
from bayeslie.kernels.jit import CPU_FEATURES

SETS = ("primates", "cormorants", "laurasiatherian", "ds7", "yeast", "acer_its")
WIDTHS = {4: "AVX-512", 2: "AVX2", 1: "128 bits"}


def rows():
    yield from _rows()
    if len(WIDEST) == 4:
        features = ",".join(CPU_FEATURES).replace("+avx512", "-avx512").replace("+avx10", "-avx10")
        environment = os.environ | {"NUMBA_CPU_FEATURES": features}
        output = run(sys.executable, __file__, env=environment).output
        yield from (Row(*json.loads(line)) for line in output.splitlines() if line.startswith("["))


def _rows():
    kernel, whole = {}, {}
    for name in (*SETS, "h3n2"):
        alignment, tree = load(name)
        fit = bl.fit_ml(alignment, "GTR+G4", tree=tree)
        estimates = (
            fit.parameters[each].values for each in ("exchangeabilities", "frequencies", "gamma_shape")
        )
        peer = libpll_likelihood(alignment, fit.tree.unrooted(), *(each.tolist() for each in estimates))
        assert math.isclose(peer(), fit.log_likelihood, rel_tol=1e-9)
        kernel[name] = _beside(lambda fit=fit: fit.problem.evaluate(fit.values, fit.problem.counts), peer)
        if alignment.n_taxa >= 40:
            whole[name] = _beside(_logp_and_gradient(alignment, tree, fit), peer)
    for what, times in (("the kernel", kernel), ("PyMC's logp and gradient", whole)):
        label = f"{WIDTHS[len(WIDEST)]}, {what}"
        yield from (Row(f"{label}: {name}", *each, "µs") for name, each in times.items())
        means = map(
            statistics.geometric_mean, zip(*(times[name] for name in SETS if name in times), strict=True)
        )
        yield Row(f"{label}: the geometric mean, without h3n2", *means, "µs")


def _beside(ours, peer):
    """Taken in turns, so that both meet the same neighbours on the machine."""
    return np.min([(microseconds(ours), microseconds(peer)) for _ in range(5)], axis=0).tolist()


def _logp_and_gradient(alignment, tree, fit):
    model = bl.build_model(alignment, "GTR+G4", tree=tree)
    function = model.logp_dlogp_function(ravel_inputs=True)
    function.set_extra_values({})
    named = fit.problem.named(fit.problem.interior(fit.values))
    model.rvs_to_initial_values |= {each: named[each.name][1] for each in model.free_RVs}
    point = np.concatenate([each.ravel() for each in model.initial_point().values()])
    assert np.isfinite(function(point)[0])
    return lambda: function(point)


if __name__ == "__main__":
    for row in _rows():
        print(json.dumps(row))
