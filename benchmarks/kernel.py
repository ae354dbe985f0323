"""Our likelihood with its gradient, beside libpll's likelihood alone."""

import math

import numpy as np
from common import Row, load, microseconds
from peers.libpll import libpll_likelihood

import bayeslie as bl
from bayeslie.kernels.pruning import prune


def rows():
    for name in ("primates", "laurasiatherian", "yeast", "ds7"):
        yield from _rows(name)


def _rows(name):
    alignment, tree = load(name)
    fit = bl.fit_ml(alignment, "GTR+G4", tree=tree)
    estimates = (fit.parameters[each].values for each in ("exchangeabilities", "frequencies", "gamma_shape"))
    peer = libpll_likelihood(alignment, fit.tree, *(each.tolist() for each in estimates))
    assert math.isclose(peer(), fit.log_likelihood, rel_tol=1e-7)
    problem = fit.problem
    arrays = problem.arrays(fit.values)[0][1]
    ours = microseconds(lambda: prune(*arrays, problem.sites.plans[0], problem.counts))
    yield Row(f"{name}: the pruning kernel", ours, microseconds(lambda: peer(matrices=False)), "µs")
    ours = microseconds(lambda: problem.evaluate(fit.values, problem.counts))
    yield Row(f"{name}: with site rates and matrices", ours, microseconds(peer), "µs")
    if alignment.n_taxa >= 40:
        model = bl.build_model(alignment, "GTR+G4", tree=tree)
        function = model.logp_dlogp_function(ravel_inputs=True)
        function.set_extra_values({})
        point = np.concatenate([each.ravel() for each in model.initial_point().values()])
        yield Row(f"{name}: PyMC logp", microseconds(lambda: function(point)), microseconds(peer), "µs")
