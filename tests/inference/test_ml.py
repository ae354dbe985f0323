import math

import numpy as np
import pytest
import twin
from scipy.optimize import minimize

import bayeslie as bl


def test_two_taxa_give_the_jukes_cantor_distance():
    fit = bl.fit_ml({"a": "A" * 100, "b": "A" * 80 + "C" * 20}, "JC")
    assert fit.tree.lengths.sum() == pytest.approx(-0.75 * math.log(1 - 0.2 / 0.75), rel=1e-3)
    assert fit.n_parameters == 1


@pytest.mark.parametrize(("model", "n_parameters"), [("HKY+G4", 26), ("RY5.6b+I", 27), ("GTR+F+I2+G4", 34)])
def test_the_reported_parameters_give_the_reported_likelihood(primates, primate_tree, model, n_parameters):
    fit = bl.fit_ml(primates, model, tree=primate_tree)
    names = {"rate_matrix", "gamma_shape", "p_invariant", "invariant_frequencies"} & set(fit.parameters)
    logs = twin.site_logs(primates, fit.tree, **{name: fit.parameters[name].values for name in names})
    assert fit.log_likelihood == pytest.approx(logs.sum(), abs=1e-6)
    assert fit.converged
    assert fit.n_parameters == n_parameters
    assert fit.aic == pytest.approx(2 * n_parameters - 2 * logs.sum())
    assert fit.bic == pytest.approx(n_parameters * math.log(898) - 2 * logs.sum())
    assert fit.aicc == pytest.approx(fit.aic + 2 * n_parameters * (n_parameters + 1) / (897 - n_parameters))


def test_an_optimiser_without_gradients_finds_the_same_maximum(small):
    alignment, tree = small[0], small[1].unrooted()
    transitions = np.eye(4)[[2, 3, 0, 1]]

    def loss(logs):
        rates = 1 + math.expm1(logs[0]) * transitions
        return -twin.site_logs(alignment, tree.with_lengths(np.exp(logs[1:])), rates).sum()

    best = minimize(loss, np.full(8, -1.0), method="L-BFGS-B")
    assert bl.fit_ml(alignment, "K80", tree=tree).log_likelihood == pytest.approx(-best.fun, abs=2e-3)


def test_fixed_values_are_held_and_not_counted(small):
    fit = bl.fit_ml(small[0], "12.12+G4", tree=small[1], fixed={"gamma_shape": 0.5, "branch_length": "tree"})
    assert fit.parameters["gamma_shape"] == 0.5
    np.testing.assert_array_equal(fit.tree.lengths, small[1].lengths)
    assert fit.n_parameters == 11


def test_each_result_says_which_tree_and_root_it_rests_on(primates, primate_tree):
    unrooted = primate_tree.unrooted()
    assert "given, unrooted" in repr(bl.fit_ml(primates, "RY4.4a", tree=primate_tree))
    assert "midpoint" in repr(bl.fit_ml(primates, "RY3.3b", tree=unrooted))
    fit = bl.fit_ml(primates, "RY3.3b", tree=unrooted, outgroup="Pan")
    assert "outgroup" in repr(fit)
    assert fit.tree.parent[fit.tree.taxa.index("Pan")] == fit.tree.n_edges


@pytest.mark.parametrize(("model", "maximum"), [("MK9.20a", -5990.765), ("MK8.17", -5964.111)])
def test_a_weight_near_zero_that_should_grow_does(primates, model, maximum):
    fit = bl.fit_ml(primates, model, tree=bl.neighbour_joining(primates))
    assert fit.log_likelihood == pytest.approx(maximum, abs=0.005)
