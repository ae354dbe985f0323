"""Maximum likelihood."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayeslie.catalogue import parse_model
from bayeslie.errors import ConvergenceWarning, InputError
from bayeslie.inference.ml.em import Em
from bayeslie.inference.optimise import maximise
from bayeslie.inference.parameter_map import Layout
from bayeslie.kernels.transforms import from_roots, from_roots_pullback
from bayeslie.likelihood.heterogeneous import Grouped
from bayeslie.likelihood.joint import Tilted, Untilted
from bayeslie.likelihood.problem import Problem
from bayeslie.results.fit import Fit

_TOLERANCE = 2e-3
_CONVERGED_SLOPE = 0.05
_SCATTERED_STARTS = 4


def optimise(problem: Problem, values: np.ndarray) -> Fit:
    """The maximum nearest to `values`.

    Coordinates are square roots, of lengths and of the weights of a cone's rays. Counts of substitutions
    have even variance in them, and an optimum on the boundary is an ordinary one.
    """
    layout = Layout(problem)
    inverted: list[int] = []
    for parameter in problem.free:
        start, information = values[parameter.targets[0]], parameter.information
        if parameter.simplex is not None:
            rays = parameter.simplex.rays
            for targets in parameter.targets.reshape(len(parameter.targets), -1, rays.shape[1]).swapaxes(
                0, 1
            ):
                weights = layout.add(parameter.simplex.weights(values[targets[0]]), information, simplex=True)
                layout.link(targets[:, None], weights[:, None], rays)
        elif parameter.upper == 1:
            layout.link(parameter.targets, layout.add([start, 1 - start], information, simplex=True)[0])
        elif parameter.key == "gamma_shape":
            inverted.extend(layout.add([1 / start], information * min(start, 1)))
            layout.link(parameter.targets, inverted[-1])
        else:
            layout.add_positive(parameter, start + 1e-12)
    parameter_map, reciprocals = layout.parameter_map(), np.array(inverted, dtype=np.int64)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        values, masses = from_roots(point, parameter_map, reciprocals)
        value, d_values, _ = problem.evaluate(values, problem.counts)
        return value, from_roots_pullback(point, parameter_map, reciprocals, masses, d_values)

    scale = 0.5 / np.sqrt(np.add(layout.information, 1))
    # A coordinate at zero has no slope, so it could never leave.
    best = maximise(objective, np.maximum(np.sqrt(layout.masses), 0.2 * scale), scale, _TOLERANCE)
    return Fit(
        problem,
        from_roots(best.point, parameter_map, reciprocals)[0],
        best.value,
        best.slope < _CONVERGED_SLOPE,
    )


def fit(problem: Problem, nested: Sequence[Fit] = ()) -> Fit:
    """The best maximum from a rough estimate and from the places where others are known to lie."""
    if isinstance(problem, Tilted):
        return _fit_joint(problem, nested)
    problem = problem.without_prior
    if isinstance(problem, Grouped) and not nested:
        nested = [fit(problem.centre)]
    embedded = [problem.embed(each.problem, each.values) for each in nested]
    floors = [Fit(problem, at, problem.log_likelihood(at), True) for at in embedded if at is not None]
    best = _highest(
        [optimise(problem, at) for at in (*problem.rough_starts(), *(each.values for each in floors))]
    )
    best = _highest([best, *(optimise(problem, start) for start in problem.alternative_starts(best.values))])
    # A climb starts just off the boundary, so it may end just under a nested optimum that lies on it.
    return _highest([best, *(replace(each, converged=best.converged) for each in floors)])


def quick_fit(problem: Problem) -> float:
    """The log-likelihood from one start, for ranking many trees."""
    if not isinstance(problem, Tilted):
        return optimise(problem.without_prior, problem.without_prior.start).log_likelihood
    em = Em(problem.without_prior)
    centre = problem.centre.forward(optimise(problem.centre, problem.centre.start).values)[0]
    return em.optimise(em.begin(em.point(centre) + 0.2 / em.n_sites), 0.01).trace[-1]


def _highest(fits: Sequence[Fit]) -> Fit:
    return max(fits, key=lambda each: each.log_likelihood)


def _fit_joint(problem: Tilted, nested: Sequence[Fit]) -> Fit:
    """Up from GTR through each simpler joint model, unless the optima of some are given."""
    if any(each.prior is None and each.key != "concentration" for each in problem.parameters):
        raise InputError("EM fits all of a joint-matrix model's parameters, so none can be fixed.")
    central = optimise(problem.centre, problem.centre.start)
    centre = problem.centre.forward(central.values)[0]
    starts = [each.problem.forward(each.values)[0] for each in nested if each.problem.sites is problem.sites]
    starts = [arrays for arrays in starts if len(arrays[0]) == 1]
    simpler = [parse_model(name).substitution for name in ("RBH", "SBH")] if not starts else []
    starts = starts or [centre]
    for substitution in simpler:
        if substitution.edge_parameters < problem.model.substitution.edge_parameters:
            em = Em(Untilted(problem.sites, replace(problem.model, substitution=substitution), {}))
            starts = [em.arrays(em.best(starts, []).point)]
    em = Em(problem.without_prior)
    point, trace, converged = em.best(starts, em.scattered(centre, _SCATTERED_STARTS))
    return Fit(em.problem, np.concatenate(em.arrays(point), axis=None), trace[-1], converged, tuple(trace))


def first_guess(problem: Problem, best: Fit | None = None) -> np.ndarray:
    """Where to look for the posterior's mode: at the maximum, unless the prior shrinks far from it."""
    if any(parameter.hyperparameter for parameter in problem.parameters):
        return problem.start
    return problem.interior((best or fit(problem)).values)


def warn_if_unconverged(result: Fit) -> Fit:
    if not np.isfinite(result.log_likelihood):
        raise InputError("The alignment is impossible under these fixed values.")
    if not result.converged:
        warnings.warn(
            f"{result.model} has not converged; its likelihood is a lower bound.", ConvergenceWarning, 3
        )
    return result
