"""A smooth one-to-one map from R^d onto a constrained simplex {q > 0, A q = b}.

Given logs y that vary at d pivot cells alone, q = exp(y + s A' lambda) with the one lambda that meets the
constraints. Each cell's constraint weight s says how much of the correction it takes. When the other cells'
columns of A form the identity, the Jacobian from the free logs to the pivots' masses is
prod(q) / det(A diag(s q) A'), times those other cells' weights. A `system` is the matrix [A | b], with the
constraint weights as one more row.
"""

import math

import numpy as np

from bayeslie.kernels.jit import internal, kernel

_MOST_STEPS = 200
_LONGEST_STEP = 2.0
_LARGEST_LOG = 300.0


@internal
def _whitened_constraints(system: np.ndarray, masses: np.ndarray, out: np.ndarray) -> float:
    """Orthonormalise the rows of [A | b] under the weights s q, and return log det(A diag(s q) A')."""
    size = len(masses)
    determinant = 1.0
    for row in range(len(system) - 1):
        for cell in range(size + 1):
            out[row, cell] = system[row, cell]
        for earlier in range(row + 1):
            overlap = 0.0
            for cell in range(size):
                overlap += out[row, cell] * out[earlier, cell] * masses[cell] * system[-1, cell]
            if earlier == row:
                determinant *= overlap
                overlap = 1 / math.sqrt(overlap)
            for cell in range(size + 1):
                out[row, cell] = (
                    out[row, cell] * overlap
                    if earlier == row
                    else out[row, cell] - overlap * out[earlier, cell]
                )
    return np.log(determinant)


@internal
def normalise(logs: np.ndarray, masses: np.ndarray) -> None:
    """The whole simplex: shift `logs` in place so that their exponentials, the `masses`, sum to one."""
    largest, whole = -np.inf, 0.0
    for cell in range(len(logs)):
        largest = max(largest, logs[cell])
    for cell in range(len(logs)):
        masses[cell] = math.exp(logs[cell] - largest)
        whole += masses[cell]
    shift = largest + np.log(whole)
    for cell in range(len(logs)):
        masses[cell] /= whole
        logs[cell] -= shift


@kernel
def project(system: np.ndarray, logs: np.ndarray, masses: np.ndarray) -> float:
    """Make `logs` meet the constraints in place, fill in `masses`, and return -log det(A diag(s q) A').

    Newton's method finds lambda. If a mass is too small to resolve, the result is -inf.
    """
    size = len(logs)
    whitened, step = np.empty(system.shape), np.empty(size)
    for cell in range(size):
        masses[cell] = math.exp(min(logs[cell], _LARGEST_LOG))
    longest = np.inf
    for _ in range(_MOST_STEPS):
        log_determinant = _whitened_constraints(system, masses, whitened)
        if not abs(log_determinant) < np.inf:
            break
        if longest < 1e-7:
            return -log_determinant
        for cell in range(size):
            step[cell] = 0.0
        for row in range(len(system) - 1):
            residual = whitened[row, size]
            for cell in range(size):
                residual -= whitened[row, cell] * masses[cell]
            for cell in range(size):
                step[cell] += residual * whitened[row, cell] * system[-1, cell]
        longest = 0.0
        for cell in range(size):
            longest = max(longest, abs(step[cell]))
        for cell in range(size):
            logs[cell] += step[cell] * min(1.0, _LONGEST_STEP / longest)
            masses[cell] = math.exp(logs[cell])
    return -np.inf


@kernel
def project_pullback(system: np.ndarray, masses: np.ndarray, d_logs: np.ndarray, d_result: float) -> None:
    """Turn derivatives by the logs after `project`, and by its result, into those by the logs before."""
    size = len(masses)
    whitened = np.empty(system.shape)
    if not abs(_whitened_constraints(system, masses, whitened)) < np.inf:
        return
    for row in range(len(system) - 1):
        for cell in range(size):
            d_logs[cell] -= d_result * masses[cell] * system[-1, cell] * whitened[row, cell] ** 2
    for row in range(len(system) - 1):
        overlap = 0.0
        for cell in range(size):
            overlap += whitened[row, cell] * d_logs[cell] * system[-1, cell]
        for cell in range(size):
            d_logs[cell] -= overlap * masses[cell] * whitened[row, cell]
