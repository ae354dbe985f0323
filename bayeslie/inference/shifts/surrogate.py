"""A cheap approximation to the posterior over sets of shifts, on which a long random walk proposes a jump.

A set differs from the best one in some clusters of adjacent edges. Its log probability is taken as the sum of
what each cluster would change alone. On a long alignment, sets that divide the tree alike are separated by
sets that fit far worse. They differ in two or three edges at one node, so a step toggles those together.
"""

import functools
import itertools
import math

import numpy as np

from bayeslie.inference.shifts.normals import Shifts, Space

_KEPT_SETS = 2**18
_MOST_CENTRES = 4
_EXPLORING_WALKS = 100
_MOST_ROUNDS = 8  # of as many steps as there are toggles


def _bits(edges: Shifts) -> int:
    return sum(1 << edge for edge in edges)


def _edges(bits: int) -> Shifts:
    return tuple(edge for edge in range(bits.bit_length()) if bits >> edge & 1)


class Surrogate:
    """Each edge has a shift with the same prior `chance`. Within, a set is an integer with a bit for each."""

    def __init__(self, space: Space, start: Shifts, chance: float) -> None:
        self.space, self.log_odds, tree = space, math.log(chance / (1 - chance)), space.sites.tree
        at_node = [sorted({*below, node} - {tree.n_edges}) for node, below in enumerate(tree.children)]
        subsets = (
            each for own in at_node for size in (1, 2, 3) for each in itertools.combinations(own, size)
        )
        self._toggles = sorted(set(map(_bits, subsets)))
        self._adjacent = [
            _bits((*{*at_node[edge], *at_node[above]},)) for edge, above in enumerate(tree.parent)
        ]
        self._of_cluster = functools.cache(self._change)
        self._log_ratio = functools.lru_cache(_KEPT_SETS)(self._sum_of_changes)
        self.best, better = start, self._ascend(_bits(start))
        for _ in range(_MOST_CENTRES):
            self._centre_on(better)
            if (better := self._explore()) == self._best:
                break

    def _centre_on(self, shifts: int) -> None:
        if _edges(shifts) != self.best:
            self.space.expand_about(_edges(shifts))
        self._best, self.best = shifts, _edges(shifts)
        self._of_cluster.cache_clear()
        self._log_ratio.cache_clear()

    def _explore(self) -> int:
        """The best set that walks lead to, as it may lie several toggles away."""
        generator, ends = np.random.default_rng(0), [self.best]
        for _ in range(_EXPLORING_WALKS):
            ends.append(self.walk(ends[-1], generator)[0])
        found = max(map(_bits, ends), key=self._log_mass)
        return found if found == self._best else self._ascend(found)

    def _log_mass(self, shifts: int) -> float:
        mass = self.space.normal(_edges(shifts)).log_mass + self.log_odds * shifts.bit_count()
        return mass if math.isfinite(mass) else -1e12

    def _ascend(self, shifts: int) -> int:
        mass, idle, toggles = self._log_mass(shifts), 0, itertools.cycle(self._toggles)
        while idle < len(self._toggles):
            other, idle = shifts ^ next(toggles), idle + 1
            if (own := self._log_mass(other)) > mass:
                shifts, mass, idle = other, own, 0
        return shifts

    def _change(self, cluster: int) -> float:
        return self._log_mass(self._best ^ cluster) - self._log_mass(self._best)

    def _sum_of_changes(self, differing: int) -> float:
        """The log probability of the set that differs from the best in these edges, less the best one's."""
        if not differing:
            return 0.0
        cluster = unvisited = differing & -differing
        while unvisited:
            edge = unvisited.bit_length() - 1
            new = self._adjacent[edge] & differing & ~cluster
            cluster, unvisited = cluster | new, unvisited ^ 1 << edge | new
        return self._of_cluster(cluster) + self._log_ratio(differing ^ cluster)

    def toggled(self, shifts: Shifts, generator: np.random.Generator) -> Shifts:
        return _edges(_bits(shifts) ^ self._toggles[generator.integers(len(self._toggles))])

    def walk(self, shifts: Shifts, generator: np.random.Generator) -> tuple[Shifts, float]:
        """Where Metropolis steps end, and the log ratio of the approximate probabilities there and here."""
        n_steps = int(len(self._toggles) * _MOST_ROUNDS * generator.random() ** 2) + 1
        chosen, falls = (
            generator.integers(len(self._toggles), size=n_steps),
            generator.exponential(size=n_steps),
        )
        differing = _bits(shifts) ^ self._best
        toggles, log_ratio = self._toggles, self._log_ratio
        first = now = log_ratio(differing)
        for at, fall in zip(chosen.tolist(), falls.tolist(), strict=True):
            if (new := log_ratio(other := differing ^ toggles[at])) > now - fall:
                differing, now = other, new
        return _edges(differing ^ self._best), now - first
