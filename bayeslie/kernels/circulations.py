"""The M-step for joint matrices that all have the margins pi.

Such a matrix is a circulation: a sum of cycles through the bases, with weights w >= 0, where a base that
stays is a cycle of one. Given each cycle's expected count C, and the counts n by which pi divides the
complete likelihood, the step maximises

    sum over edges and cycles of C log w  -  sum over bases of n log pi,

with the weights of the cycles through each base summing to its pi. For one pi, w = C / (the sum of a
multiplier for each base on the cycle). Newton's method finds the multipliers, and then pi.
"""

import numpy as np

from bayeslie.kernels.jit import internal, threaded
from bayeslie.kernels.linear import factorise, solve
from bayeslie.kernels.memory import accumulate, load, store
from bayeslie.kernels.simd import broadcast, total

_MOST_STEPS = 200
_PI_STEPS = 2
_HALVINGS = 20


@internal
def _fit_edge(
    visits: np.ndarray,
    counts: np.ndarray,
    pi: np.ndarray,
    multipliers: np.ndarray,
    weights: np.ndarray,
    jacobian: np.ndarray,
    step: np.ndarray,
) -> None:
    """Move the multipliers, which stay positive, until the weights have the margins pi."""
    for _ in range(_MOST_STEPS):
        excess = broadcast(0.0) - load(pi, 0)
        for base in range(4):
            store(jacobian, base, broadcast(0.0))
        for cycle in range(len(counts)):
            bases = load(visits, cycle)
            inverse = 1 / total(bases * load(multipliers, 0))
            weights[cycle] = counts[cycle] * inverse
            excess = excess + broadcast(weights[cycle]) * bases
            for base in range(4):
                accumulate(jacobian, base, broadcast(weights[cycle] * inverse * visits[cycle, base]) * bases)
        store(step, 0, excess)
        error = total(excess * excess / (load(pi, 0) * load(pi, 0)))
        if not (factorise(jacobian, 4) and error > 1e-26):
            return
        solve(jacobian, 4, step)
        fall = 0.0
        for base in range(4):
            fall = max(fall, -step[base] / multipliers[base])
        accumulate(multipliers, 0, load(step, 0) * broadcast(1.0 if fall < 0.7 else 0.7 / fall))


@threaded
def maximise_circulations(
    visits: np.ndarray, counts: np.ndarray, divisors: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weights (edge, cycle) and pi, from counts (edge, cycle) and the current pi.

    `visits` (cycle, 4) says which bases each cycle passes through; the first four cycles stay at a base.
    """
    best, weights, multipliers = np.empty(counts.shape), np.empty(counts.shape), np.empty((len(counts), 4))
    for edge in range(len(counts)):
        through = broadcast(0.0)
        for cycle in range(len(visits)):
            length = total(load(visits, cycle))
            through = through + broadcast(counts[edge, cycle] / length) * load(visits, cycle)
        store(multipliers, edge, through / load(start, 0))
    pi, trial, gradient, move = start.copy(), start.copy(), np.empty(4), np.zeros(4)
    jacobian, curvature, reduced, step = np.empty((4, 4)), np.empty((4, 4)), np.empty((4, 4)), np.empty(4)
    highest, n_steps = -np.inf, 0
    for _ in range(_HALVINGS):
        value = 0.0
        for base in range(4):
            value -= divisors[base] * np.log(trial[base])
            gradient[base] = -divisors[base] / trial[base]
            store(curvature, base, broadcast(0.0))
            curvature[base, base] = gradient[base] / trial[base]
        for edge in range(len(counts)):
            _fit_edge(visits, counts[edge], trial, multipliers[edge], weights[edge], jacobian, step)
            for cycle in range(len(visits)):
                value += counts[edge, cycle] * np.log(weights[edge, cycle])
            accumulate(gradient, 0, load(multipliers, edge))
            for base in range(4):
                store(step, 0, broadcast(0.0))
                step[base] = 1.0
                solve(jacobian, 4, step)
                accumulate(curvature, base, load(step, 0))

        if value > highest or n_steps == 0:
            highest, best, weights, n_steps = value, weights, best, n_steps + 1
            store(pi, 0, load(trial, 0))
            damping = 0.0
            for _ in range(_MOST_STEPS):
                for row in range(3):
                    move[row] = gradient[row] - gradient[3]
                    for column in range(3):
                        reduced[row, column] = (
                            curvature[row, column] - curvature[row, 3] - curvature[3, column]
                        )
                        reduced[row, column] += curvature[3, 3] + damping * (
                            1 / pi[3] + (row == column) / pi[row]
                        )
                if factorise(reduced, 3):
                    break
                damping = 4 * damping + 1
            solve(reduced, 3, move)
            move[3] = -total(load(move, 0))
            if n_steps > _PI_STEPS or not total(load(move, 0) * load(gradient, 0)) > 1e-9:
                break
            fall = 0.5
            for base in range(4):
                fall = max(fall, -move[base] / pi[base])
            store(move, 0, load(move, 0) * broadcast(0.5 / fall))
        else:
            store(move, 0, load(move, 0) * broadcast(0.25))
        store(trial, 0, load(pi, 0) + load(move, 0))
    return best, pi
