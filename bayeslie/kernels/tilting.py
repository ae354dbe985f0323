"""Transition matrices tilted by a multiplier on each cell, and rescaled.

Rows are always rescaled to sum to one. For a stationary model, columns are rescaled too, so that a given
composition is kept: the limit of Sinkhorn's iteration, found here by Newton's method.
"""

import numpy as np

from bayeslie.kernels.jit import internal, threaded
from bayeslie.kernels.linear import factorise, solve
from bayeslie.kernels.memory import accumulate, item, load, store
from bayeslie.kernels.simd import broadcast, total

_MOST_STEPS = 200


@internal
def _response(matrices: np.ndarray, edge: int, composition: np.ndarray, out: np.ndarray) -> bool:
    """Factorise the derivative of the next composition by the columns' log scales, the last one held."""
    for row in range(3):
        overlap = broadcast(0.0)
        for base in range(4):
            weight = item(composition, base) * item(matrices, 16 * edge + 4 * base + row)
            overlap = overlap - broadcast(weight) * load(matrices, 4 * edge + base)
        store(out, row, overlap)
        # From the other cells, as on a short edge the direct formula is all rounding error.
        out[row, row] = 0.0
        out[row, row] = -total(load(out, row))
    return factorise(out, 3)


@threaded
def tilt(matrices: np.ndarray, multipliers: np.ndarray, composition: np.ndarray) -> np.ndarray:
    """One class of matrices, tilted. An empty `composition` leaves the columns alone.

    An edge that cannot be balanced comes out as zeros, and so makes the likelihood zero.
    """
    tilted = np.empty(matrices.shape)
    tilt_into(matrices, multipliers, composition, tilted, np.empty((2, 4, 4)))
    return tilted


@internal
def tilt_into(
    matrices: np.ndarray,
    multipliers: np.ndarray,
    composition: np.ndarray,
    tilted: np.ndarray,
    scratch: np.ndarray,
) -> None:
    response, step = scratch[0], scratch[1, 0]
    for edge in range(matrices.shape[1]):
        first = 4 * edge
        for row in range(first, first + 4):
            store(tilted, row, load(matrices, row) * load(multipliers, row))
        scales, longest, done = broadcast(1.0), np.inf, False
        for _ in range(_MOST_STEPS):
            for row in range(first, first + 4):
                scaled = load(tilted, row) * scales
                store(tilted, row, scaled / broadcast(total(scaled)))
            moved = 0.0
            for base in range(len(composition)):
                step[base] = 0.0
                for other in (base ^ 1, base ^ 2, base ^ 3):
                    outflow = item(composition, base) * item(tilted, 16 * edge + 4 * base + other)
                    step[base] += outflow - item(composition, other) * item(
                        tilted, 16 * edge + 4 * other + base
                    )
                moved += abs(step[base])
            done = moved == 0 or longest < 1e-7
            if done or not _response(tilted, edge, composition, response):
                break
            solve(response, 3, step)
            longest = max(abs(step[0]), abs(step[1]), abs(step[2]))
            half = load(step, 0) * broadcast(0.5 / max(longest, 1.0))
            scales = (broadcast(1.0) + half) / (broadcast(1.0) - half)
        whole = (
            load(tilted, first) + load(tilted, first + 1) + load(tilted, first + 2) + load(tilted, first + 3)
        )
        if not (done and total(whole) < np.inf):
            for row in range(first, first + 4):
                store(tilted, row, broadcast(0.0))


@internal
def _through_rows(tilted: np.ndarray, edge: int, gradients: np.ndarray, out: np.ndarray) -> None:
    """From gradients by a row-normalised matrix to those by the logs of its cells before that."""
    for base in range(4):
        row = load(tilted, 4 * edge + base)
        # Measured from the diagonal, the gradients of a short edge do not cancel.
        gradient = load(gradients, base) - broadcast(gradients[base, base])
        store(out, base, row * (gradient - broadcast(total(gradient * row))))


@threaded
def tilt_pullback(
    matrices: np.ndarray,
    multipliers: np.ndarray,
    composition: np.ndarray,
    tilted: np.ndarray,
    d_tilted: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The derivatives by the three inputs of `tilt`; the columns' scales are differentiated implicitly."""
    d_matrices, d_multipliers, d_composition = (
        np.empty(matrices.shape),
        np.empty(len(multipliers)),
        np.zeros(4),
    )
    gradients, by_logs, response, pull = np.empty((4, 4)), np.empty((4, 4)), np.empty((4, 4)), np.empty(4)
    tiny = broadcast(1e-300)
    for edge in range(matrices.shape[1]):
        first = 4 * edge
        for base in range(4):
            store(gradients, base, load(d_tilted, first + base))
        _through_rows(tilted, edge, gradients, by_logs)
        if len(composition) and _response(tilted, edge, composition, response):
            store(pull, 0, load(by_logs, 0) + load(by_logs, 1) + load(by_logs, 2) + load(by_logs, 3))
            solve(response, 3, pull)
            for base in range(4):
                accumulate(gradients, base, broadcast(-composition[base]) * load(pull, 0))
                d_composition[base] += total(
                    load(tilted, first + base) * (broadcast(pull[base]) - load(pull, 0))
                )
            _through_rows(tilted, edge, gradients, by_logs)
        for base in range(4):
            store(d_matrices, first + base, load(by_logs, base) / (load(matrices, first + base) + tiny))
            store(d_multipliers, first + base, load(by_logs, base) / (load(multipliers, first + base) + tiny))
    return d_matrices, d_multipliers, d_composition[: len(composition)]
