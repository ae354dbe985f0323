"""The maximum of the likelihood that is nearest to a start."""

import numpy as np

from bayeslie.inference.optimise import Objective, Optimum, maximise
from bayeslie.inference.parameter_map import Layout
from bayeslie.kernels.transforms import from_roots, from_roots_pullback
from bayeslie.likelihood.problem import Problem
from bayeslie.results.fit import Fit

_TOLERANCE = 2e-3
ROUGH = 0.05  # the tolerance at which starts are compared
_CONVERGED_GRADIENT = 0.05
_MOST_RESTARTS = 4
BARRIER = 0.05  # costs a fit about so much for each estimate that would lie on the boundary
_SHAPES = ("gamma_shape", "component_shape")
_LEAST_PULL = 1e-3  # in units of the scale; it leaves about 0.01 of the log-likelihood to gain


def _in_logs(objective: Objective, start: np.ndarray, scale: np.ndarray, tolerance: float) -> Optimum:
    """Where some parameters vanish or grow together and their ratios matter, only logs are smooth."""

    def of_logs(logs: np.ndarray) -> tuple[float, np.ndarray]:
        point = start * np.exp(logs.clip(-50, 50))
        value, gradient = objective(point)
        return value, gradient * point

    best = maximise(of_logs, np.zeros(len(start)), scale / np.maximum(np.abs(start), scale), tolerance)
    return best._replace(point=start * np.exp(best.point.clip(-50, 50)))


def _off_boundary(objective: Objective, best: Optimum, scale: np.ndarray, tolerance: float) -> Optimum:
    """Near zero a root's gradient is small even where its square would gain by growing, so it is pushed."""
    for _ in range(_MOST_RESTARTS):
        point, gradient = best.point, best.gradient
        stuck = (np.abs(point) < scale) & (gradient * np.sign(point) * scale**2 > _LEAST_PULL * np.abs(point))
        if not stuck.any():
            break
        other = maximise(objective, np.where(stuck, 3 * scale, point), scale, tolerance)
        if not other.value > best.value + 1e-3:
            break
        best = other
    return best


def _add_barrier(
    values: np.ndarray, simplices: np.ndarray, shapes: np.ndarray, weight: float, gradient: np.ndarray
) -> float:
    """Add to the gradient, and return what is added to the value. A shape is held from zero and infinity."""
    masses, own = values[simplices] + 1e-300, values[shapes] + 1e-300
    gradient[simplices] += weight / masses
    gradient[shapes] += weight * (1 / own - 2 / (1 + own))
    return weight * float(np.log(masses).sum() + (np.log(own) - 2 * np.log1p(own)).sum())


def optimise(
    problem: Problem,
    values: np.ndarray,
    tolerance: float = _TOLERANCE,
    *,
    scale_only: bool = False,
    barrier: float = 0.0,
) -> Fit:
    """Joint matrices, which EM fits, stay at their start. With `scale_only`, so do the ratios of lengths.

    Coordinates are square roots, of lengths and of the weights of a cone's rays. Counts of substitutions
    have even variance in them, and an optimum on the boundary is an ordinary one. A `barrier` acts as so many
    observations of every base, change and class, and so keeps the estimates off the boundary.
    """
    by_em = {name for part in problem.parts if not part.edges.has_lengths for name in part.parameter_names}
    free = [each for each in problem.free if each.name not in by_em]
    layout = Layout(problem, free)
    inverted: list[int] = []
    for parameter in free:
        start, information = values[parameter.slots], parameter.information
        if parameter.simplex is not None:
            rays = parameter.simplex.rays
            for slots in parameter.slots.reshape(-1, rays.shape[1]):
                weights = layout.add(parameter.simplex.weights(values[slots]), information, simplex=True)
                layout.link(slots, weights[:, None], rays)
        elif parameter.upper == 1:
            layout.link(parameter.slots, layout.add([start, 1 - start], information, simplex=True)[0])
        elif parameter.key in _SHAPES:
            inverted.extend(layout.add([1 / start], information * min(start, 1)))
            layout.link(parameter.slots, inverted[-1])
        elif scale_only and parameter.key == "branch_length":
            total = start.sum() + 1e-12
            layout.link(parameter.slots, layout.add([total], information / (1 + total)), start / total)
        else:
            layout.add_positive(parameter, start + 1e-12)
    parameter_map, reciprocals = layout.parameter_map(), np.array(inverted, dtype=np.int64)

    simplices, shapes = (
        np.concatenate([np.zeros(0, int), *(each.slots for each in free if is_kind(each))], axis=None)
        for is_kind in (lambda each: each.simplex is not None, lambda each: each.key in _SHAPES)
    )

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        values, masses = from_roots(point, parameter_map, reciprocals)
        value, d_values, _ = problem.evaluate(values, problem.counts)
        if barrier:
            value += _add_barrier(values, simplices, shapes, barrier, d_values)
        return value, from_roots_pullback(point, parameter_map, reciprocals, masses, d_values)

    scale = 0.5 / np.sqrt(np.add(layout.information, 1))
    # A coordinate at zero has no gradient, so it could never leave.
    best = maximise(objective, np.maximum(np.sqrt(layout.masses), 0.2 * scale), scale, tolerance)
    if tolerance <= _TOLERANCE:
        best = _off_boundary(objective, best, scale, tolerance)
    for _ in range(_MOST_RESTARTS * (tolerance <= _TOLERANCE)):
        if best.max_gradient >= _CONVERGED_GRADIENT:
            best = _in_logs(objective, best.point, scale, tolerance)
    values = from_roots(best.point, parameter_map, reciprocals)[0]
    value = problem.log_likelihood(values) if barrier else best.value
    return Fit(problem, values, value, best.max_gradient < _CONVERGED_GRADIENT)
