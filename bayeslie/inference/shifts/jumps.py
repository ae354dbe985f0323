"""Reversible jumps between sets of edges on which the process shifts.

A jump standardises the point under one set's normal, adds or drops coordinates, and maps it through the
other's (Green 2003).
"""

import itertools
import math

import numpy as np
from scipy.linalg import solve_triangular

from bayeslie.inference.mcmc.hamiltonian import Hamiltonian
from bayeslie.inference.shifts.normals import Shifts, Space
from bayeslie.inference.shifts.surrogate import Surrogate

_WALKS_PER_DRAW = 3
_MOVES_PER_DRAW = 2
_SCREEN = 5.0  # the most, in logs, by which the normals may favour a jump before the likelihood is asked


class JumpChain:
    def __init__(self, space: Space, surrogate: Surrogate, shifts: Shifts, seed: tuple[int, ...]) -> None:
        self.space, self.surrogate, self.shifts = space, surrogate, shifts
        self.generator = np.random.default_rng(seed)
        self.hamiltonian, self.point = Hamiltonian(self.generator), space.normal(shifts).mean
        self.value, self.n_jumps = -math.inf, 0

    def advance(self) -> None:
        _, mean, root = self.space.arranged(self.shifts, ())
        target = self.space.standardised(self.shifts, mean, root)
        standard, self.value = self.hamiltonian.move(
            target, solve_triangular(root, self.point - mean, lower=True, check_finite=False)
        )
        self.point = mean + root @ standard
        for _ in range(_WALKS_PER_DRAW):
            shifts, guess = self.surrogate.walk(self.shifts, self.generator)
            self._jump(shifts, -guess)
        for _ in range(_MOVES_PER_DRAW):
            self._move()

    def _move(self) -> None:
        """Add a shift, drop one, move one, or toggle some. These reach what the surrogate misjudges."""
        generator, n_edges, count = self.generator, self.space.sites.tree.n_edges, len(self.shifts)
        kind, edge = generator.integers(4), int(generator.integers(n_edges))
        rest = {*self.shifts} - {self.shifts[generator.integers(count)]} if count else set()
        if kind == 0 and edge not in self.shifts:
            self._jump(tuple(sorted({*self.shifts, edge})), math.log(n_edges / (count + 1)))
        elif kind == 1 and count:
            self._jump(tuple(sorted(rest)), -math.log(n_edges / count))
        elif kind == 2 and count and edge not in self.shifts:
            self._jump(tuple(sorted({*rest, edge})), 0.0)
        elif kind == 3:
            self._jump(self.surrogate.toggled(self.shifts, generator), 0.0)

    def _jump(self, shifts: Shifts, log_ratio: float) -> None:
        """Accepted in two stages, of which the first asks only the normals (Christen and Fox 2005)."""
        space, generator = self.space, self.generator
        if shifts == self.shifts:
            return
        dropped, added = (
            tuple(sorted({*own} - {*other})) for own, other in itertools.permutations([self.shifts, shifts])
        )
        log_ratio += self.surrogate.log_odds * (len(added) - len(dropped))
        guess = space.normal(shifts).log_mass - space.normal(self.shifts).log_mass + log_ratio
        guess = min(max(guess, -_SCREEN), _SCREEN) if math.isfinite(guess) else 0.0
        if -generator.exponential() > guess:
            return
        order, mean, root = space.arranged(self.shifts, dropped)
        old = solve_triangular(root, self.point[order] - mean, lower=True, check_finite=False)
        log_ratio -= np.log(root.diagonal()).sum()
        order, mean, root = space.arranged(shifts, added)
        new = np.append(old, generator.standard_normal(space.width * len(added)))[: len(mean)]
        point = space.placed(order, mean + root @ new)
        value = space.value(shifts, point)
        log_ratio += (
            np.log(root.diagonal()).sum()
            + (new @ new - old @ old + (len(new) - len(old)) * math.log(2 * math.pi)) / 2
        )
        if -generator.exponential() < value - self.value + log_ratio - guess:
            self.shifts, self.point, self.value = shifts, point, value
            self.n_jumps += 1
