"""A cheap approximation to the posterior over sets of shifts, on which a long random walk proposes a jump.

A set differs from the nearest of a few centres in some clusters of adjacent edges. Its log probability is
taken as the centre's, plus what each cluster would change alone. The best set is a centre, and so is any good
one that would else be underrated, as chains would stick there.

On a long alignment, sets that divide the tree alike are separated by sets that fit far worse. They differ in
two or three edges at one node, so a step toggles those together.
"""

import functools
import itertools
import math

import numpy as np

from bayeslie.inference.shifts.normals import Shifts, Space

_KEPT_SETS = 2**18
_MOST_CENTRES = 12
_GOOD, _UNDERRATED = 8.0, 1.5  # in logs: under the best set, and under its own mass
_EXPLORING_TEMPERATURE = 2.0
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
        self._guess = functools.lru_cache(_KEPT_SETS)(self._from_nearest_centre)
        self.best = start
        self._start_from(_bits(start))
        generator, seen = np.random.default_rng(0), set[int]()
        for _ in range(_MOST_CENTRES):
            seen |= self._explore(generator)
            top, masses = self._log_mass(self._centres[0]), {each: self._log_mass(each) for each in seen}
            errors = {each: mass - self._guess(each) for each, mass in masses.items() if mass > top - _GOOD}
            if masses[found := max(masses, key=masses.__getitem__)] > top:
                self._start_from(found)
            elif underrated := [each for each, error in errors.items() if error > _UNDERRATED]:
                self._centres.append(max(underrated, key=lambda each: masses[each] + errors[each]))
                self._guess.cache_clear()
            else:
                break

    def _start_from(self, shifts: int) -> None:
        """The only centre becomes the best set that toggles lead up to."""
        self._centres = [self._ascend(shifts)]
        if (best := _edges(self._centres[0])) != self.best:
            self.space.expand_about(best)
        self.best = best
        self._of_cluster.cache_clear()
        self._guess.cache_clear()

    def _explore(self, generator: np.random.Generator) -> set[int]:
        """Sets around the newest centre. The more shifts there are, the more ways to arrange them."""
        start, n_walks = self._centres[-1], 10 + 8 * len(self.best)
        return {self._walk(start, generator, _EXPLORING_TEMPERATURE) for _ in range(n_walks)}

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

    def _change(self, centre: int, cluster: int) -> float:
        """With no cluster, the centre's own log probability."""
        return self._log_mass(centre ^ cluster) - (self._of_cluster(centre, 0) if cluster else 0)

    def _from_nearest_centre(self, shifts: int) -> float:
        centre = min(self._centres, key=lambda each: (each ^ shifts).bit_count())
        total, differing = self._of_cluster(centre, 0), centre ^ shifts
        while differing:
            cluster = unvisited = differing & -differing
            while unvisited:
                edge = unvisited.bit_length() - 1
                new = self._adjacent[edge] & differing & ~cluster
                cluster, unvisited = cluster | new, unvisited ^ 1 << edge | new
            total, differing = total + self._of_cluster(centre, cluster), differing ^ cluster
        return total

    def toggled(self, shifts: Shifts, generator: np.random.Generator) -> Shifts:
        return _edges(_bits(shifts) ^ self._toggles[generator.integers(len(self._toggles))])

    def _walk(self, shifts: int, generator: np.random.Generator, temperature: float) -> int:
        toggles, guess, n_rounds = self._toggles, self._guess, min(2 + len(self.best), _MOST_ROUNDS)
        n_steps, now = int(len(toggles) * n_rounds * generator.random() ** 2) + 1, guess(shifts)
        chosen = generator.integers(len(toggles), size=n_steps).tolist()
        for at, fall in zip(chosen, generator.exponential(temperature, n_steps).tolist(), strict=True):
            if (new := guess(other := shifts ^ toggles[at])) > now - fall:
                shifts, now = other, new
        return shifts

    def walk(self, shifts: Shifts, generator: np.random.Generator) -> tuple[Shifts, float]:
        """Where Metropolis steps end, and the log ratio of the approximate probabilities there and here."""
        end = self._walk(start := _bits(shifts), generator, 1.0)
        return _edges(end), self._guess(end) - self._guess(start)
