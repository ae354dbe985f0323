"""Laying out a problem's free parameters as the masses of `kernels.transforms`."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from bayeslie.kernels.transforms import ParameterMap
from bayeslie.likelihood.parameters import Parameter
from bayeslie.likelihood.problem import Problem

ONE = -1  # the last mass


class Layout:
    """Collects masses, each with its starting value and with how well the data know it."""

    def __init__(self, problem: Problem, free: Iterable[Parameter]) -> None:
        self.masses: list[float] = []
        self.information: list[float] = []
        self.simplices: list[tuple[int, int]] = []
        self.offsets = problem.start.copy()
        for parameter in free:
            self.offsets[parameter.slots] = 0
        self._links = [np.zeros((0, 4))]

    def add(
        self, masses: np.ndarray | list[float], information: float, *, simplex: bool = False
    ) -> np.ndarray:
        first = len(self.masses)
        self.masses.extend(masses)
        self.information.extend([information] * len(masses))
        if simplex:
            self.simplices.append((first, len(self.masses)))
        return np.arange(first, len(self.masses))

    def link(
        self, slots: ArrayLike, masses: ArrayLike, weights: ArrayLike = 1.0, factors: ArrayLike = ONE
    ) -> None:
        links = np.empty((*np.broadcast(slots, masses, weights).shape, 4))
        links[..., 0], links[..., 1], links[..., 2], links[..., 3] = slots, masses, factors, weights
        self._links.append(links[links[..., 3] != 0])

    def add_positive(
        self, parameter: Parameter, elements: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Masses for unbounded elements. A pair becomes its sum times proportions, to straighten a ridge.

        Returns the elements that stand alone, the masses of those and of any sum, and the proportions.
        """
        elements, slots, pair = (
            elements.ravel(),
            parameter.slots.ravel(),
            parameter.pair,
        )
        alone = np.delete(np.arange(len(elements)), pair)
        masses = self.add(elements[alone], parameter.information)
        self.link(slots[alone], masses)
        if not len(pair):
            return alone, masses, pair
        whole = self.add([elements[pair].sum()], parameter.information)
        proportions = self.add(elements[pair] / elements[pair].sum(), 1.0, simplex=True)
        self.link(slots[pair], proportions, factors=whole)
        return alone, np.append(masses, whole), proportions

    def parameter_map(self) -> ParameterMap:
        simplices = np.array(self.simplices, dtype=np.int64).reshape(-1, 2)
        links = np.concatenate(self._links)
        return ParameterMap(simplices, links[:, :3].astype(np.int64), links[:, 3].copy(), self.offsets)
