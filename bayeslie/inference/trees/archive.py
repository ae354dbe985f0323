"""Independence proposals between local optima, by way of trees that were seen in the warm-up.

Where the current tree and an archived one differ, they differ in regions that shared edges bound. A proposal
takes over the archived tree's resolution of one region, or of all. The edges of the region and of its
boundary are shifted by the difference between their typical coordinates before and after. Peaks may also
differ in the parameters that all edges share, so the proposal can shift those too; and where they differ
widely, it goes from one peak's coordinates to the other's.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslie.inference.trees.edges import State
from bayeslie.inference.trees.geometry import Geometry

_P_WHOLE_TREE = 0.15
_P_CARRY = 0.7  # two archived trees may owe their different parameters to some other region


class Typical(NamedTuple):
    """The coordinates that suit a topology."""

    geometry: Geometry
    shared: np.ndarray
    edges: dict[int, np.ndarray]  # by clade


class Proposal(NamedTuple):
    source: Geometry  # in which the state's point is taken
    destination: Geometry  # and that in which it is read, once shifted
    clades: list[int]  # edge for edge
    edges: list[int]  # those to shift
    shifts: np.ndarray  # (edge, column)
    shared_shifts: np.ndarray | None
    log_ratio: float  # Hastings's


def _smallest_above(clade: int, candidates: list[int], everyone: int) -> int:
    """Of clades in order of size."""
    return next((other for other in candidates if other & clade == clade and other != clade), everyone)


class Archive:
    def __init__(self, typical: Callable[[State], Typical]) -> None:
        self.states: list[State] = []
        self._holders: dict[int, int] = {}  # for each clade, a bit for each state that has it
        self._find_typical = typical
        self._typical: dict[int, Typical] = {}

    def add(self, state: State) -> None:
        for clade in state.clades:
            self._holders[clade] = self._holders.get(clade, 0) | 1 << len(self.states)
        self.states.append(state)

    def _having(self, clades: list[int]) -> int:
        holders = (1 << len(self.states)) - 1
        for clade in clades:
            holders &= self._holders.get(clade, 0)
        return holders

    def _first(self, holders: int) -> Typical:
        index = (holders & -holders).bit_length() - 1
        if index not in self._typical:
            self._typical[index] = self._find_typical(self.states[index])
        return self._typical[index]

    def propose(self, state: State, n_taxa: int, generator: np.random.Generator) -> Proposal | None:
        other = self.states[generator.integers(len(self.states))].clades
        own, theirs = set(state.clades), set(other)
        boundary = [clade for clade in state.clades if clade in theirs]
        old, new = (
            [each for each in state.clades if each not in theirs],
            [each for each in other if each not in own],
        )
        if not old:
            return None
        if generator.random() > _P_WHOLE_TREE:
            # A region is reached through any of its clades, and has as many before as after.
            chosen = state.clades[generator.integers(n_taxa, len(state.clades))]
            if chosen in theirs:
                return None
            inner, everyone = boundary[n_taxa:], (1 << n_taxa) - 1
            top = _smallest_above(chosen, inner, everyone)
            old, new = (
                [each for each in side if _smallest_above(each, inner, everyone) == top]
                for side in (old, new)
            )
            boundary = [
                each for each in boundary if each == top or _smallest_above(each, inner, everyone) == top
            ]
        here, there = self._having(old + boundary), self._having(new + boundary)
        if not here:
            return None
        before, after = self._first(here), self._first(there)
        swap, shared = dict(zip(old, new, strict=True)), after.shared - before.shared
        is_carried = before.geometry is not after.geometry or (shared.any() and generator.random() < _P_CARRY)
        if is_carried:
            # Other parameters call for other lengths everywhere.
            boundary = [each for each in state.clades if each in before.edges and each in after.edges]
            boundary = [each for each in boundary if each not in swap]
        edge_of, shifted = {clade: edge for edge, clade in enumerate(state.clades)}, old + boundary
        return Proposal(
            before.geometry,
            after.geometry,
            [swap.get(clade, clade) for clade in state.clades],
            [edge_of[each] for each in shifted],
            np.array([after.edges[each] for each in new + boundary])
            - np.array([before.edges[each] for each in shifted]),
            shared if is_carried else None,
            math.log(here.bit_count() / there.bit_count()),
        )
