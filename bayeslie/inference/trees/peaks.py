"""The peaks of a posterior over trees, and what the runs that move among them have in common."""

import contextlib
from collections.abc import Iterator

import numpy as np

from bayeslie.inference.optimise import maximise
from bayeslie.inference.trees.archive import Typical
from bayeslie.inference.trees.edges import EdgeTable, State
from bayeslie.inference.trees.geometry import Geometry
from bayeslie.inference.trees.spr import SprProposal
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.topologies import Topologies

_HIGH = 3.0  # under the highest; the runs must cross into every such peak
# Standard deviations within which two peaks count as having the same parameters, and the same curvature.
_ALIKE, _FAR = 1.0, 5.0


class Peaks:
    """The modes of some topologies, highest first, and the coordinates that suit each."""

    def __init__(self, problem: Problem, states: list[State], heights: list[float], prior_only: bool) -> None:
        self.problem, self.states, self.heights, self.prior_only = problem, states, heights, prior_only
        self.table, self._splits = EdgeTable(problem), list[set[int]]()
        self._centres: list[tuple[Geometry, np.ndarray]] = []  # with the shared coordinates in it
        self._idle: list[SprProposal] = []
        for state in states:
            self._centres.append(self._centre(state))
            self._splits.append(self._splits_of(state))

    def _centre(self, state: State) -> tuple[Geometry, np.ndarray]:
        """A higher peak's geometry if it will do, and that peak's parameters too if they are alike."""
        for geometry in dict.fromkeys(each for each, _ in self._centres):
            own = geometry.point(state.values)[geometry.shared]
            if np.linalg.norm(own) < _FAR:
                known = (at for each, at in self._centres if each is geometry)
                return geometry, next((at for at in known if np.linalg.norm(at - own) < _ALIKE), own)
        geometry = Geometry(
            Topologies(self.problem).with_parents(state.parent), state.values, self.prior_only
        )
        return geometry, np.zeros(len(geometry.shared))

    def count_high(self, other: float = -np.inf) -> int:
        """Those that are near the highest, and not far under an `other` height."""
        return sum(height > max(self.heights[0], other) - _HIGH for height in self.heights)

    def _splits_of(self, state: State) -> set[int]:
        everyone = (1 << len(self.table.taxa)) - 1
        return {clade ^ everyone if clade & 1 else clade for clade in state.clades}

    def nearest(self, state: State) -> int:
        """The peak that has the most of a tree's splits."""
        own = self._splits_of(state)
        return int(np.argmax([len(own & splits) for splits in self._splits]))

    @contextlib.contextmanager
    def moves(self) -> Iterator[SprProposal]:
        """Lend moves with their partial likelihoods, so that there are only as many as threads."""
        try:
            spr = self._idle.pop()
        except IndexError:
            spr = SprProposal(self.problem, prior_only=self.prior_only)
            spr.unit = 3 * self._centres[0][0].unit
            spr.prepare(self.states[0])
        yield spr
        self._idle.append(spr)

    def geometry(self, state: State) -> Geometry:
        """That of the nearest peak. It depends on the topology alone, which a trajectory leaves as it is."""
        return self._centres[self.nearest(state)][0]

    def typical(self, view: Problem, state: State) -> Typical:
        """The nearest peak's shared coordinates, and under those the mode of the edges' own in the `view`."""
        geometry, centre = self._centres[self.nearest(state)]
        point = geometry.point(state.values)
        point[geometry.shared], point[geometry.concentration] = centre, 0
        is_own = np.isin(np.arange(len(point)), geometry.edges).astype(float)
        point = maximise(geometry.target(view), point, is_own, 0.1).point
        return Typical(geometry, centre, dict(zip(state.clades, point[geometry.edges], strict=True)))
