"""Independence proposals between local optima, by way of trees that were seen in the warm-up.

Where the current tree and an archived one differ, they differ in regions that shared edges bound. A proposal
takes over the archived tree's resolution of one region, or of all. The edges of the region and of its
boundary are shifted by the difference between their typical lengths before and after.
"""

import math
from collections.abc import Callable

import numpy as np

from bayeslie.inference.trees.spr import State

_P_WHOLE_TREE = 0.15


def _smallest_above(clade: int, candidates: list[int], everyone: int) -> int:
    """Of clades in order of size."""
    return next((other for other in candidates if other & clade == clade and other != clade), everyone)


class Archive:
    """`typical` gives a state's typical lengths, in the coordinates in which they are shifted."""

    def __init__(self, typical: Callable[[State], np.ndarray]) -> None:
        self.states: list[State] = []
        self._holders: dict[int, int] = {}  # for each clade, a bit for each state that has it
        self._typical = typical
        self._lengths: dict[int, dict[int, float]] = {}  # by state, then by clade

    def add(self, state: State) -> None:
        for clade in state.clades:
            self._holders[clade] = self._holders.get(clade, 0) | 1 << len(self.states)
        self.states.append(state)

    def _having(self, clades: list[int]) -> int:
        holders = (1 << len(self.states)) - 1
        for clade in clades:
            holders &= self._holders.get(clade, 0)
        return holders

    def _first_lengths(self, holders: int, clades: list[int]) -> np.ndarray:
        index = (holders & -holders).bit_length() - 1
        if index not in self._lengths:
            self._lengths[index] = dict(
                zip(self.states[index].clades, self._typical(self.states[index]), strict=True)
            )
        return np.array([self._lengths[index][clade] for clade in clades])

    def propose(
        self, state: State, n_taxa: int, generator: np.random.Generator
    ) -> tuple[list[int], list[int], np.ndarray, float] | None:
        """New clades, edge for edge; the edges to shift, and by how much; and the log Hastings ratio."""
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
        shifts = self._first_lengths(there, new + boundary) - self._first_lengths(here, old + boundary)
        edge_of, swap = (
            {clade: edge for edge, clade in enumerate(state.clades)},
            dict(zip(old, new, strict=True)),
        )
        clades = [swap.get(clade, clade) for clade in state.clades]
        return (
            clades,
            [edge_of[each] for each in old + boundary],
            shifts,
            math.log(here.bit_count() / there.bit_count()),
        )
