"""Transition matrices from the eigenvalues of rate matrices, in single precision, a class to a lane.

Beside zero, a rate matrix has a real eigenvalue r, and a pair a +- sqrt(d) that may be complex. On the pair's
plane it is a + K, where K K = d. With projections R and A, and real numbers e, x and y,

    exp(Q t) = I + e R + x A + y K,   where e = exp(r t) - 1 and x + y K = exp((a + K) t) - 1.

Nothing cancels on a short edge, and the likelihood of an edge is linear in e, x and y.
"""

import numpy as np

from bayeslie.kernels.jit import inlined, internal
from bayeslie.kernels.memory import Pointer
from bayeslie.kernels.simd import Vector
from bayeslie.kernels.singles import LANES, copies, maximum

# The numbers that describe one class: r, a and d; the matrices R, A and K; the three right and the three left
# eigenvectors; and the two cells of K in their basis.
VALUES, MATRICES, RIGHT, LEFT, CELLS, SPECTRUM = 0, 3, 51, 63, 75, 77
_WORST_CONDITION = 1e3


def _eigen(generator: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where eigenvalues coincide, eigenvectors may too, so the rates are moved a little until they part."""
    for size in (0, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3):
        noise = size * np.abs(generator).max() * (1 + np.cos(np.arange(16.0) ** 2).reshape(4, 4))
        values, vectors = np.linalg.eig(generator + noise - np.diag(noise.sum(axis=1)))
        if np.linalg.cond(vectors) < _WORST_CONDITION:
            break
    return values, vectors


def spectra(generator: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """(class, SPECTRUM), for one rate matrix at each rate."""
    values, vectors = _eigen(generator)
    zero, *others = np.argsort(np.abs(values))
    single, one, other = sorted(others, key=lambda at: abs(values[at].imag))
    plane = vectors[:, one] + vectors[:, other], vectors[:, one] - vectors[:, other]
    right = np.column_stack([vectors[:, single], *plane, vectors[:, zero]])
    right = right.real + right.imag
    left = np.linalg.inv(right)
    mean, half = (values[one] + values[other]).real / 2, (values[one] - values[other]) / 2
    cells = np.array([half.real + half.imag, half.real - half.imag])
    projections = (
        right[:, :1] @ left[:1],
        right[:, 1:3] @ left[1:3],
        (right[:, 1:3] * cells) @ left[[2, 1]],
    )
    numbers = [values[single].real, mean, cells.prod(), *projections, right[:, :3].T, left[:3], cells]
    powers = np.repeat([1, 1, 2, 0, 1, 0, 1], [1, 1, 1, 32, 16, 24, 2])
    return np.concatenate(numbers, axis=None) * rates[:, None] ** powers


@inlined
def of_class(blocks: Pointer, size: int, site_class: int) -> Pointer:
    """In blocks of `size` vectors, the first number of a class. Its others follow LANES apart."""
    return blocks + (site_class // LANES * size * LANES + site_class % LANES)


@inlined
def _coefficients(spectrum: Pointer, length: float, fastest: float) -> tuple[Vector, Vector, Vector]:
    """e, x and y: by their series for a fraction of the length, and then by doubling."""
    doublings = 0
    while length * fastest > 0.25 and doublings < 60:
        length, doublings = 0.5 * length, doublings + 1
    single, mean, square = spectrum[VALUES], spectrum[VALUES + 1], spectrum[VALUES + 2]
    e = x = y = copies(0.0)
    for term in range(6, 0, -1):
        time = copies(length * (1 / term))
        e, x = (e + 1.0) * (single * time), x + 1.0
        x, y = (mean * x + square * y) * time, (x + mean * y) * time
    for _ in range(doublings):
        e, x, y = e * (e + 2.0), x * (x + 2.0) + square * y * y, (y + y) * (x + 1.0)
    return e, x, y


@internal
def set_matrices(
    spectrum: Pointer, fastest: np.ndarray, length: float, downwards: bool, out: Pointer
) -> None:
    """Blocks of 16 vectors, transposed for a partial likelihood that moves away from the root."""
    across, down = (4, 1) if downwards else (1, 4)
    for block in range(len(fastest)):
        e, x, y = _coefficients(spectrum, length, fastest[block])
        for cell in range(16):
            own = spectrum + (MATRICES + cell)
            value = e * own[0] + x * own[16] + y * own[32] + (0.0 if cell % 5 else 1.0)
            out[cell // 4 * down + cell % 4 * across] = maximum(value, min(1e-9 * length, 1e-9))
        spectrum, out = spectrum + SPECTRUM, out + 16


@internal
def set_derivatives(spectrum: Pointer, fastest: np.ndarray, length: float, out: Pointer) -> None:
    """Blocks of 9 vectors: e, x and y, and their first and second derivatives by the length."""
    for block in range(len(fastest)):
        e, x, y = _coefficients(spectrum, length, fastest[block])
        out[0], out[1], out[2] = e, x, y
        single, mean, square = spectrum[VALUES], spectrum[VALUES + 1], spectrum[VALUES + 2]
        e, x = e + 1.0, x + 1.0
        for at in (3, 6):
            e, x, y = single * e, mean * x + square * y, x + mean * y
            out[at], out[at + 1], out[at + 2] = e, x, y
        spectrum, out = spectrum + SPECTRUM, out + 9
