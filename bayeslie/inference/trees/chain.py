"""One run over trees: moves of subtrees and of the root, independence proposals, and Hamiltonian moves."""

import math
from collections.abc import Iterator

import numpy as np

from bayeslie.data.clades import assemble
from bayeslie.inference.mcmc.hamiltonian import Hamiltonian
from bayeslie.inference.trees.archive import Archive, Typical
from bayeslie.inference.trees.edges import State
from bayeslie.inference.trees.geometry import Geometry
from bayeslie.inference.trees.peaks import Peaks

_DRAWS_PER_PEAK = 8
_INDEPENDENCE_PROPOSALS = 24
_ROOT_MOVES = 9


class TreeChain:
    def __init__(self, peaks: Peaks, generator: np.random.Generator) -> None:
        self.peaks, self.generator, self.table = peaks, generator, peaks.table
        self.hamiltonian, self.archive = Hamiltonian(generator), Archive(self._typical)
        self.state, self.value = peaks.states[0], -math.inf
        self._points_of, self._points = self.state, dict[Geometry, tuple[np.ndarray, float]]()

    def warm_up(self, tune: int, number: int) -> Iterator[None]:
        """A step at a time: archive draws from around each peak, and tune. Runs start on different peaks."""
        for peak in self.peaks.states:
            self.archive.add(peak)
        starts = self.peaks.states[::-1]
        starts.append(starts.pop(-1 - number % self.peaks.count_high()))
        for self.state in starts:
            for _ in range(_DRAWS_PER_PEAK):
                self.advance(uses_archive=False)
                yield
        for _ in range(tune):
            self.advance()
            yield
        self.hamiltonian.tuning = False

    def take_up(self, archived: list[State], step: float) -> None:
        """Be as at the end of a warm-up."""
        for self.state in archived:
            self.archive.add(self.state)
        self.hamiltonian.fix_step(step)

    def _typical(self, state: State) -> Typical:
        return self.peaks.typical(self.spr.topologies.with_parents(state.parent), state)

    def _accepts(self, log_ratio: float) -> bool:
        return -self.generator.exponential() < log_ratio

    def _move_subtrees(self) -> None:
        """A round in random order is reversible, so a prior that it does not know can accept it whole."""
        n_batches = self.spr.n_taxa // 2 if self.table.unknown_priors else 1
        for _ in range(n_batches):
            moved = self.spr.round(self.state, self.generator, 1 / n_batches)[0]
            before, after = (self.table.unknown_log_prior(each.values) for each in (self.state, moved))
            if self._accepts(after - before):
                self.state = moved

    def _places(self, state: State, reach: int) -> np.ndarray:
        """The lengths of the edges to which the root may go: its own, those next to it, or all."""
        allowed = np.append(state.parent == len(state.parent), False)
        return (
            state.values[self.table.lengths].sum(axis=1) * (allowed[:-1], allowed[state.parent], True)[reach]
        )

    def _propose_root(self, reach: int) -> tuple[State, float]:
        """At a point chosen evenly along those edges, with the log Hastings ratio. No split changes."""
        state, generator = self.state, self.generator
        ends, everyone = self._places(state, reach).cumsum(), self.spr.everyone
        edge, rows = int(ends.searchsorted(generator.random() * ends[-1])), self.table.rows(state.values)
        chosen, proportion = state.clades[edge], generator.uniform(1e-9, 1)
        freed, kept = np.flatnonzero(state.parent == len(ends)).tolist()
        if not state.clades[freed] & chosen:
            freed, kept = kept, freed
        rows[kept, 0] += rows[freed, 0]
        if edge == freed:
            edge, chosen = kept, state.clades[kept]
        clades = [each ^ everyone if each & chosen == chosen != each else each for each in state.clades]
        clades[freed], rows[[edge, freed], 0] = (
            chosen ^ everyone,
            rows[edge, 0] * np.array([proportion, 1 - proportion]),
        )
        trial = self.table.state(clades, rows, state.values)
        return trial, math.log(ends[-1] / self._places(trial, reach).sum())

    def _move_root(self) -> None:
        spr, log_prior = self.spr, self.table.log_prior
        density = spr.value(self.state) + log_prior(self.state.values)
        for move in range(2 if spr.outgroup else _ROOT_MOVES):
            trial, log_ratio = self._propose_root(0 if spr.outgroup else move % 3)
            if spr.held.issubset(trial.clades):
                new = spr.value(trial) + log_prior(trial.values)
                if self._accepts(new - density + log_ratio):
                    self.state, density = trial, new

    def _point(self, geometry: Geometry) -> tuple[np.ndarray, float]:
        """The state's coordinates and its log prior in them, which are kept until it changes."""
        if self._points_of is not self.state:
            self._points_of, self._points = self.state, {}
        if geometry not in self._points:
            point = geometry.point(self.state.values)
            self._points[geometry] = point, geometry.log_prior(point)[0]
        return self._points[geometry]

    def _propose_from_archive(self) -> None:
        """The densities are those of the coordinates, whose shift has no Jacobian."""
        spr, likelihood = self.spr, None
        for _ in range(min(2 * spr.n_taxa, _INDEPENDENCE_PROPOSALS)):
            proposal = self.archive.propose(self.state, spr.n_taxa, self.generator)
            if proposal is None or (spr.constraint.splits and not spr.constraint.allows(proposal.clades)):
                continue
            likelihood = spr.value(self.state) if likelihood is None else likelihood
            (point, old_prior), geometry = self._point(proposal.source), proposal.destination
            parent, order = assemble(proposal.clades, spr.n_taxa)
            point, rows = point.copy(), point[geometry.edges]
            rows[proposal.edges] += proposal.shifts
            point[geometry.edges] = rows[order]
            if proposal.shared_shifts is not None:
                point[geometry.shared] += proposal.shared_shifts
            prior, values = geometry.log_prior(point)
            trial = State(parent, [proposal.clades[at] for at in order], values)
            new = spr.value(trial) if prior > -math.inf else -math.inf
            if self._accepts(new + prior - likelihood - old_prior + proposal.log_ratio):
                self.state = self._points_of = trial
                self._points, likelihood = {geometry: (point, prior)}, new

    def advance(self, *, uses_archive: bool = True) -> None:
        with self.peaks.moves() as self.spr:
            can_move = self.spr.n_taxa > 3 - self.spr.rooted
            if can_move:
                self._move_subtrees()
            if self.spr.rooted:
                self._move_root()
            if can_move and uses_archive:
                self._propose_from_archive()
            geometry = self.peaks.geometry(self.state)
            target = geometry.target(self.spr.topologies.with_parents(self.state.parent))
            point, self.value = self.hamiltonian.move(target, self._point(geometry)[0])
        self.state = self.state._replace(values=geometry.values(point))
        if self.hamiltonian.tuning:
            self.archive.add(self.state)
