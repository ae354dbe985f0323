"""A posterior's curvature at its mode, from differences of its gradient."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayeslie.inference.mcmc.density import LogPosterior

STEP = 0.02
_COLOURS = 16


def _sides(density: LogPosterior, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The precision times a small step, and the gradient's second difference along it."""
    above, below = density(step)[1], density(-step)[1]
    return (below - above) / 2, above + below


def times(density: LogPosterior, directions: np.ndarray) -> np.ndarray:
    """The precision times each column, which is of about one standard deviation."""
    return np.column_stack([_sides(density, STEP * each)[0] / STEP for each in directions.T])


class Curvature(NamedTuple):
    precision: np.ndarray | sparse.csr_array  # dense, or sparse with only what `measure` was asked for
    thirds: np.ndarray  # minus each coordinate's third derivative


def measure(density: LogPosterior, alone: np.ndarray, blocks: list[np.ndarray]) -> Curvature:
    """The precision's columns for the coordinates `alone`, and its entries within each row of `blocks`.

    Edges far apart in number hardly interact, so many blocks are probed at once, with random signs.
    """
    middle, thirds = density(np.zeros(density.size))[1], np.zeros(density.size)
    signs, entries = np.random.default_rng(0).choice([-1, 1], density.size), []
    probes = [(np.array([axis]), np.arange(density.size)[None]) for axis in alone]
    for rows in (members[first::_COLOURS] for members in blocks for first in range(_COLOURS)):
        probes += [(column, rows) for column in rows.T]
    for axes, rows in probes:
        step = np.zeros(density.size)
        step[axes] = STEP * density.scale[axes] * signs[axes]
        first, second = _sides(density, step)
        thirds[axes] = (2 * middle - second)[axes] / step[axes] ** 2
        entries.append((first[rows] / step[axes, None], rows, np.broadcast_to(axes[:, None], rows.shape)))
    values, *places = (np.concatenate(each, axis=None) for each in zip(*entries, strict=True))
    precision = sparse.csr_array((values, tuple(places)), (density.size, density.size))
    return Curvature(precision if blocks else precision.toarray(), thirds)
