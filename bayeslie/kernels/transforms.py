"""Coordinates in which samplers and optimisers move freely, and their maps to a likelihood's `values`.

Coordinates give positive *masses*, some runs of which sum to one. Each value is an offset plus weighted
products of two masses; the last mass is always one, so a product may be of one alone.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeslie.kernels.jit import allocating, internal, kernel
from bayeslie.kernels.memory import drop_overflow, pointer
from bayeslie.kernels.simplex import normalise, project, project_pullback


class ParameterMap(NamedTuple):
    """How masses make values."""

    simplices: np.ndarray  # (simplex, 2): start and stop of masses that sum to one
    links: np.ndarray  # (link, 3): a value, and the two masses whose product adds to it
    weights: np.ndarray  # (link,)
    offsets: np.ndarray  # (value,)


class LogTransform(NamedTuple):
    """Masses by their logs, with a prior whose log is linear in the masses and their logs."""

    pivots: np.ndarray  # (coordinate,): the mass whose log each coordinate sets
    centre: np.ndarray  # (mass,): the logs at the origin
    systems: np.ndarray  # the flattened systems of those simplices that are constrained
    system_bounds: np.ndarray  # (simplex + 1,): where each one's starts
    terms: np.ndarray  # (2, mass): factors of the log mass and of the mass
    totals: np.ndarray  # (total, 4): start and stop of some masses; factors of the log of their sum and of it
    constant: float


@allocating
def _map_to_values(masses: np.ndarray, parameter_map: ParameterMap) -> np.ndarray:
    values, links = parameter_map.offsets.copy(), parameter_map.links
    for link in range(len(links)):
        values[links[link, 0]] += (
            parameter_map.weights[link] * masses[links[link, 1]] * masses[links[link, 2]]
        )
    return values


@allocating
def _map_to_values_pullback(
    masses: np.ndarray, parameter_map: ParameterMap, d_values: np.ndarray
) -> np.ndarray:
    d_masses, links = np.zeros(len(masses)), parameter_map.links
    for link in range(len(links)):
        d_product = parameter_map.weights[link] * d_values[links[link, 0]]
        d_masses[links[link, 1]] += d_product * masses[links[link, 2]]
        d_masses[links[link, 2]] += d_product * masses[links[link, 1]]
    return d_masses


@allocating
def _system(transform: LogTransform, simplex: int, size: int) -> np.ndarray:
    flat = transform.systems[transform.system_bounds[simplex] : transform.system_bounds[simplex + 1]]
    return flat.reshape(len(flat) // (size + 1), size + 1)


@internal
def _total(masses: np.ndarray, totals: np.ndarray, row: int) -> float:
    whole = 0.0
    for mass in range(int(totals[row, 0]), int(totals[row, 1])):
        whole += masses[mass]
    return whole


@kernel
def from_logs(
    point: np.ndarray, parameter_map: ParameterMap, transform: LogTransform
) -> tuple[np.ndarray, np.ndarray, float]:
    """The values, the masses, and the log prior density of the point."""
    terms = transform.terms
    logs, masses = transform.centre.copy(), np.empty(terms.shape[1])
    density = transform.constant
    for axis in range(len(point)):
        logs[transform.pivots[axis]] += point[axis]
    for mass in range(len(masses)):
        masses[mass] = math.exp(logs[mass])
    for simplex in range(len(parameter_map.simplices)):
        start, stop = parameter_map.simplices[simplex, 0], parameter_map.simplices[simplex, 1]
        system = _system(transform, simplex, stop - start)
        if len(system):
            density += project(system, logs[start:stop], masses[start:stop])
        else:
            normalise(logs[start:stop], masses[start:stop])
    for mass in range(len(masses)):
        density += terms[0, mass] * logs[mass] + terms[1, mass] * masses[mass]
    for row in range(len(transform.totals)):
        whole = _total(masses, transform.totals, row)
        density += transform.totals[row, 2] * np.log(whole) + transform.totals[row, 3] * whole
    return _map_to_values(masses, parameter_map), masses, density if abs(density) < np.inf else -np.inf


@kernel
def from_logs_pullback(
    parameter_map: ParameterMap, transform: LogTransform, masses: np.ndarray, d_values: np.ndarray
) -> np.ndarray:
    """The gradient of the log prior density, plus that of a function with these derivatives by the values."""
    terms, totals = transform.terms, transform.totals
    d_logs = _map_to_values_pullback(masses, parameter_map, d_values)
    for row in range(len(totals)):
        d_whole = totals[row, 2] / _total(masses, totals, row) + totals[row, 3]
        for mass in range(int(totals[row, 0]), int(totals[row, 1])):
            d_logs[mass] += d_whole
    for mass in range(len(masses)):
        d_logs[mass] = terms[0, mass] + masses[mass] * (d_logs[mass] + terms[1, mass])
    for simplex in range(len(parameter_map.simplices)):
        start, stop = parameter_map.simplices[simplex, 0], parameter_map.simplices[simplex, 1]
        system = _system(transform, simplex, stop - start)
        if len(system):
            project_pullback(system, masses[start:stop], d_logs[start:stop], 1.0)
        else:
            shared = 0.0
            for mass in range(start, stop):
                shared += d_logs[mass]
            for mass in range(start, stop):
                d_logs[mass] -= shared * masses[mass]
    gradient = np.empty(len(transform.pivots))
    for axis in range(len(gradient)):
        gradient[axis] = d_logs[transform.pivots[axis]]
    drop_overflow(pointer(gradient), len(gradient))
    return gradient


@kernel
def from_roots(
    point: np.ndarray, parameter_map: ParameterMap, inverted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The values and masses, when masses are the coordinates' squares: zero is then an ordinary point.

    The masses listed in `inverted` are the squares' reciprocals, so that infinity is one instead.
    """
    masses = np.empty(len(point) + 1)
    masses[-1] = 1.0
    for axis in range(len(point)):
        masses[axis] = point[axis] * point[axis]
    for index in range(len(inverted)):
        masses[inverted[index]] = 1 / (masses[inverted[index]] + 1e-12)
    for simplex in range(len(parameter_map.simplices)):
        whole = 0.0
        for mass in range(parameter_map.simplices[simplex, 0], parameter_map.simplices[simplex, 1]):
            whole += masses[mass]
        for mass in range(parameter_map.simplices[simplex, 0], parameter_map.simplices[simplex, 1]):
            masses[mass] /= whole
    return _map_to_values(masses, parameter_map), masses


@kernel
def from_roots_pullback(
    point: np.ndarray,
    parameter_map: ParameterMap,
    inverted: np.ndarray,
    masses: np.ndarray,
    d_values: np.ndarray,
) -> np.ndarray:
    """The gradient of a function with these derivatives by the values of `from_roots`."""
    gradient = _map_to_values_pullback(masses, parameter_map, d_values)[:-1]
    for index in range(len(inverted)):
        gradient[inverted[index]] *= -masses[inverted[index]] * masses[inverted[index]]
    for simplex in range(len(parameter_map.simplices)):
        whole = shared = 0.0
        for mass in range(parameter_map.simplices[simplex, 0], parameter_map.simplices[simplex, 1]):
            whole += point[mass] * point[mass]
            shared += gradient[mass] * masses[mass]
        for mass in range(parameter_map.simplices[simplex, 0], parameter_map.simplices[simplex, 1]):
            gradient[mass] = (gradient[mass] - shared) / whole
    for axis in range(len(point)):
        gradient[axis] *= 2 * point[axis]
    return gradient
