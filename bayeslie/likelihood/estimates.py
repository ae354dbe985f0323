"""A process in terms that every model has, so that one model can start from the estimates of another."""

from typing import NamedTuple

import numpy as np


class SiteRates(NamedTuple):
    gamma_shape: float  # huge if there is no gamma
    p_invariant: float
    invariant_frequencies: np.ndarray
    class_rates: np.ndarray  # ascending, on any scale
    class_weights: np.ndarray


class Matrices(NamedTuple):
    """Rate matrices are scaled as the model scales them."""

    base: np.ndarray  # (4, 4): the root's, or the centre of a hierarchy
    equilibrium: np.ndarray  # of `base`
    root: np.ndarray
    by_edge: np.ndarray | None = None  # (edge, 4, 4), if they differ
    departures: np.ndarray | None = None  # (edge, 12): from GTR, as BH has them


class Estimate(NamedTuple):
    """One component of one part."""

    weight: float
    lengths: np.ndarray  # (edge,), with the rates of the part and of the component
    rates: SiteRates
    matrices: Matrices
