"""The map from nearly standard normal coordinates to a posterior's log coordinates, in four steps.

1. A linear map: a correction of low rank for the strongest correlations, then one within each block of
   coordinates that belong to one edge, then scales.
2. Each coordinate is bent by a hyperbola, which takes out its skew.
3. The others are sheared along each proportion in `leads`, linearly in the proportion and not in its log
   odds. That straightens the ridge between the proportion of invariable sites and the gamma shape.
4. If a prior's concentration is sampled, the others narrow and move with it as they would in a normal
   hierarchy. That opens the funnel.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeslie.kernels.jit import allocating, internal, kernel

# How far the slopes of a skewed coordinate's two tails may part: 1 -+ _BEND / 3.
_BEND = 2.25
SCALE, SKEW, HIERARCHICAL, DRIFT = range(4)


class Whitening(NamedTuple):
    """Before the bend, x = scale * blocks(z + axes' (stretch * axes z))."""

    # (4, coordinate): SCALE; SKEW, where 1 straightens the log of a gamma variable; HIERARCHICAL, how
    # much of its precision is due to the concentration; DRIFT, the slope of its mode on the log concentration
    rows: np.ndarray
    axes: np.ndarray  # (rank, coordinate), orthonormal
    stretched: np.ndarray  # (coordinate, rank): their transpose, times each one's stretch
    members: np.ndarray  # (block, member): coordinates
    blocks: np.ndarray  # (block, member, member), symmetric
    leads: np.ndarray  # (lead,): coordinates that are log odds
    shear: np.ndarray  # (lead, coordinate + 1): each other coordinate's slope on it; then its value at 0
    hyperparameter: int  # the coordinate of the log concentration, or -1


@allocating
def _correlate(vector: np.ndarray, axes: np.ndarray, stretched: np.ndarray) -> None:
    along = np.zeros(len(axes))
    for index in range(len(vector)):
        entry = vector[index]
        for axis in range(len(along)):
            along[axis] += stretched[index, axis] * entry
    for axis in range(len(along)):
        entry = along[axis]
        for index in range(len(vector)):
            vector[index] += axes[axis, index] * entry


@allocating
def _mix(vector: np.ndarray, members: np.ndarray, blocks: np.ndarray) -> None:
    mixed = np.zeros(members.shape[1])
    for block in range(len(members)):
        for member in range(len(mixed)):
            entry = vector[members[block, member]]
            for other in range(len(mixed)):
                mixed[other] += blocks[block, member, other] * entry
        for member in range(len(mixed)):
            vector[members[block, member]], mixed[member] = mixed[member], 0.0


@internal
def _lean(coordinate: float, skew: float) -> tuple[float, float]:
    lean = skew * coordinate
    return lean, math.sqrt(1 + lean * lean / (_BEND * _BEND))


@internal
def _unbend(height: float, skew: float) -> float:
    """The hyperbola is a quadratic in its argument, and this is the root through the origin."""
    square, linear = skew * (1 - _BEND * _BEND / 9), 2 * _BEND * _BEND / 3 - 2 * skew * height
    constant = height * (skew * height - 2 * _BEND * _BEND / 3)
    root = math.sqrt(linear * linear - 4 * square * constant)
    return -2 * constant / (linear + root) if linear > 0 else (root - linear) / (2 * square)


@internal
def _growth(log: float) -> float:
    return math.expm1(min(log, 300.0))


@internal
def _proportion_change(growth: float, proportion: float) -> tuple[float, float]:
    """A proportion's change when its odds grow, scaled to unit slope at 0; and its slope by their log."""
    whole = 1 + proportion * growth
    return growth / whole, (growth + 1) / (whole * whole)


@kernel
def unwhiten(point: np.ndarray, whitening: Whitening) -> tuple[np.ndarray, np.ndarray, float]:
    """The log coordinates, those before the bend, and the log Jacobian of all but the linear map."""
    rows, axes, stretched, members, blocks, leads, shear, hyperparameter = whitening
    straight, bent = point.copy(), np.empty(len(point))
    _correlate(straight, axes, stretched)
    _mix(straight, members, blocks)
    log_jacobian, product = 0.0, 1.0
    for index in range(len(point)):
        straight[index] *= rows[SCALE, index]
        lean, root = _lean(straight[index], rows[SKEW, index])
        bent[index] = straight[index] * (1 - lean / (3 + 3 * root))
        product *= 1 - lean / (3 * root)
        if index % 256 == 255:
            log_jacobian, product = log_jacobian + np.log(product), 1.0
    for lead in range(len(leads)):
        excess = _proportion_change(_growth(bent[leads[lead]]), shear[lead, -1])[0] - straight[leads[lead]]
        for index in range(len(point)):
            bent[index] += shear[lead, index] * excess
    if hyperparameter >= 0:
        growth = _growth(bent[hyperparameter])
        for index in range(len(point)):
            precision = 1 + rows[HIERARCHICAL, index] * growth
            bent[index] = bent[index] / math.sqrt(precision) + rows[DRIFT, index] * growth / precision
            log_jacobian -= np.log(precision) / 2
    return bent, straight, log_jacobian + np.log(product)


@kernel
def unwhiten_pullback(
    whitening: Whitening, bent: np.ndarray, straight: np.ndarray, gradient: np.ndarray
) -> None:
    """Turn a gradient by the log coordinates into one by the point, with that of the log Jacobian."""
    rows, axes, stretched, members, blocks, leads, shear, hyperparameter = whitening
    if hyperparameter >= 0:
        growth, d_log = _growth(bent[hyperparameter]), 0.0
        for index in range(len(bent)):
            precision = 1 + rows[HIERARCHICAL, index] * growth
            shift, slope = _proportion_change(growth, rows[HIERARCHICAL, index])
            own = bent[index] - rows[DRIFT, index] * shift
            narrowing = rows[HIERARCHICAL, index] * slope * precision / 2
            d_log += gradient[index] * (rows[DRIFT, index] * slope - own * narrowing) - narrowing
            gradient[index] /= math.sqrt(precision)
        gradient[hyperparameter] += d_log
    for lead in range(len(leads)):
        d_log, at = 0.0, leads[lead]
        for index in range(len(bent)):
            d_log += shear[lead, index] * gradient[index]
        lean, root = _lean(straight[at], rows[SKEW, at])
        growth = _growth(straight[at] * (1 - lean / (3 + 3 * root)))
        gradient[at] += d_log * (_proportion_change(growth, shear[lead, -1])[1] - 1 / (1 - lean / (3 * root)))
    for index in range(len(bent)):
        lean, root = _lean(straight[index], rows[SKEW, index])
        slope, curvature = 1 - lean / (3 * root), -rows[SKEW, index] / (3 * root * root * root)
        gradient[index] = (gradient[index] * slope + curvature / slope) * rows[SCALE, index]
    _mix(gradient, members, blocks)
    _correlate(gradient, axes, stretched)


@kernel
def whiten(point: np.ndarray, inverse: Whitening) -> None:
    """Undo `unwhiten` in place, given its whitening with the stretches and blocks inverted."""
    rows, axes, shrunk, members, blocks, leads, shear, hyperparameter = inverse
    if hyperparameter >= 0:
        growth = _growth(point[hyperparameter])
        for index in range(len(point)):
            precision = 1 + rows[HIERARCHICAL, index] * growth
            point[index] = (point[index] - rows[DRIFT, index] * growth / precision) * math.sqrt(precision)
    for lead in range(len(leads)):
        at = leads[lead]
        change, _ = _proportion_change(_growth(point[at]), shear[lead, -1])
        excess = change - _unbend(point[at], rows[SKEW, at])
        for index in range(len(point)):
            point[index] -= shear[lead, index] * excess
    for index in range(len(point)):
        point[index] = _unbend(point[index], rows[SKEW, index]) / rows[SCALE, index]
    _mix(point, members, blocks)
    _correlate(point, axes, shrunk)
