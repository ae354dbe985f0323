"""One run over trees: moves of subtrees and of the root, independence proposals, and Hamiltonian moves."""

import itertools
import math
from collections.abc import Generator, Iterator

import numpy as np

from bayeslie.data.clades import clades_of
from bayeslie.inference.mcmc.hamiltonian import Hamiltonian
from bayeslie.inference.optimise import maximise
from bayeslie.inference.trees.archive import Archive
from bayeslie.inference.trees.geometry import Geometry
from bayeslie.inference.trees.spr import SprProposal, State
from bayeslie.inference.trees.spr_optima import local_optima
from bayeslie.likelihood.priors import compiled_density, terms_of
from bayeslie.likelihood.problem import Problem

_OPTIMA_PER_START = 15
_MOST_STARTS = 14
_PATIENCE = 5  # starts in a row that find no new high optimum
_HIGH_OPTIMUM = 5.0  # under the highest
_DRAWS_PER_OPTIMUM = 8
_KEPT_OPTIMA = 16
_LOWEST_OPTIMUM = 20.0  # under the highest
_INDEPENDENCE_PROPOSALS = 24
_ROOT_MOVES = 9
_SCRAMBLING = 0.02  # an inverse temperature


class TreeChain:
    def __init__(self, problem: Problem, outgroup: int, prior_only: bool, seed: tuple[int, ...]) -> None:
        self.spr = SprProposal(problem, outgroup=outgroup, prior_only=prior_only)
        self.problem, self.prior_only = problem, prior_only
        self.generator = np.random.default_rng(seed)
        self.hamiltonian, self.archive = Hamiltonian(self.generator), Archive(self._typical)
        self.lengths = problem.parameter("branch_length")
        self.at, self.value = self.lengths.slots, -math.inf
        self._evaluated: State | None = None
        self._guide_problem = (
            problem.with_model(problem.model.homogeneous()) if problem.is_hierarchical else problem
        )

    def _lift(self, state: State) -> State:
        """A maximum under the guide, as a start for the problem itself."""
        named = {each.name: each.start for each in self.problem.parameters}
        guided = {name: array for name, (_, array) in self._guide_problem.named(state.values).items()}
        guided[self.lengths.name] = guided.pop("branch_length")
        values = self.problem.values(
            named | {each.name: guided.get(each.name, each.start) for each in self.problem.free}
        )
        values[self.at] += self.spr.unit / 2
        return state._replace(values=self.problem.interior(values))

    def _explore(self, guide: SprProposal) -> Generator[None, None, list[tuple[State, float]]]:
        """The local optima that are reached from scrambled trees, highest first."""
        state = guide.of(self.problem.sites.tree, guide.problem.start)
        if self.prior_only or guide.n_taxa < 4:
            return [(state, 0.0)]
        found: dict[frozenset[int], tuple[State, float]] = {}
        best, idle = -math.inf, 0
        for _ in range(_MOST_STARTS):
            for _ in range(4):
                state = guide.round(state, _SCRAMBLING, self.generator, perturb=True)[0]
            idle += 1
            for optimum, value in itertools.islice(
                local_optima(guide, state, self.generator), _OPTIMA_PER_START
            ):
                # The root has moves of its own, so rootings of one tree are one optimum.
                key, best = frozenset(guide.tree(optimum).splits), max(best, value)
                idle *= key in found or value < best - _HIGH_OPTIMUM
                if key not in found or value > found[key][1]:
                    state, found[key] = optimum, (optimum, value)
                yield
            if idle == _PATIENCE:
                break
        return sorted(found.values(), key=lambda each: -each[1])

    def warm_up(self, tune: int) -> Iterator[None]:
        """A step at a time: find the local optima, archive draws from around each, and tune."""
        found = yield from self._explore(self._guide())
        self.take_up(self._lift(found[0][0]), [])
        for optimum, value in found[:_KEPT_OPTIMA][::-1]:
            if value > found[0][1] - _LOWEST_OPTIMUM:
                self.state = self._lift(optimum)
                self.archive.add(self.state)
                for _ in range(_DRAWS_PER_OPTIMUM):
                    self.advance(n_independent=0)
                    yield
        for _ in range(tune):
            self.advance()
            yield
        self.hamiltonian.tuning = False

    def _guide(self) -> SprProposal:
        """The moves under which to look for local optima: those of the model without edges' own matrices."""
        return SprProposal(self._guide_problem, outgroup=self.spr.outgroup)

    def take_up(self, origin: State, archived: list[State]) -> None:
        """Suit the coordinates and the partial likelihoods' scale to `origin`, and fill the archive."""
        spr, self.origin = self.spr, origin
        self.geometry = Geometry(spr.topologies.with_parents(origin.parent), origin.values, self.prior_only)
        spr.unit = 3 * self.geometry.unit
        spr.prepare(origin)
        for state in archived:
            self.archive.add(state)
        self.state = archived[-1] if archived else origin

    def state_of(self, values: np.ndarray, parent: np.ndarray) -> State:
        return State(parent, clades_of(parent.tolist(), self.spr.n_taxa, self.spr.rooted), values)

    def _typical(self, state: State) -> np.ndarray:
        target, point = (
            self.geometry.target(self.spr.topologies.with_parents(state.parent)),
            self.geometry.point(state.values),
        )
        mode = maximise(target, point, np.isin(np.arange(len(point)), self.geometry.edges).astype(float), 0.1)
        return self.geometry.soft(self.geometry.values(mode.point)[self.at])

    def _log_priors(self, state: State) -> tuple[float, float]:
        """Of the lengths: the part that the kernels know, and the rest."""
        lengths, (power, total_power, rate) = state.values[self.at], self.spr.prior
        known = power * np.log(lengths).sum() + total_power * math.log(lengths.sum()) - rate * lengths.sum()
        prior = self.lengths.total or self.lengths.prior
        if terms_of(prior).exact:
            return known, 0.0
        return known, float(
            compiled_density(prior)(lengths.sum(keepdims=True) if self.lengths.total else lengths)[0]
        )

    def _move_subtrees(self) -> None:
        """A round in random order is reversible, so a prior that it does not know can accept it whole."""
        n_batches = 1 if terms_of(self.lengths.total or self.lengths.prior).exact else self.spr.n_taxa // 2
        for _ in range(n_batches):
            moved = self.spr.round(self.state, 1.0, self.generator, 1 / n_batches)[0]
            if -self.generator.exponential() < self._log_priors(moved)[1] - self._log_priors(self.state)[1]:
                self.state = moved

    def _metropolis(self, trial: State, log_ratio: float) -> None:
        """Accept or reject a state with the same shared parameters."""
        if self._evaluated is not self.state:
            self._density = self.spr.value(self.state) + sum(self._log_priors(self.state))
        density = self.spr.value(trial) + sum(self._log_priors(trial))
        if -self.generator.exponential() < density - self._density + log_ratio:
            self.state, self._density = trial, density
        self._evaluated = self.state

    def _places(self, state: State, reach: int) -> np.ndarray:
        """The lengths of the edges to which the root may go: its own, those next to it, or all."""
        allowed = np.append(state.parent == len(state.parent), False)
        return state.values[self.at] * (allowed[:-1], allowed[state.parent], True)[reach]

    def _move_root(self, reach: int) -> None:
        """To a point chosen evenly along those edges. The unrooted tree stays as it is."""
        state, spr, generator = self.state, self.spr, self.generator
        ends, everyone = self._places(state, reach).cumsum(), spr.everyone
        edge, edges = int(ends.searchsorted(generator.random() * ends[-1])), state.values[spr.by_edge]
        chosen, proportion = state.clades[edge], generator.uniform(1e-9, 1)
        freed, kept = np.flatnonzero(state.parent == len(ends))
        if not state.clades[freed] & chosen:
            freed, kept = kept, freed
        edges[kept, 0] += edges[freed, 0]
        if edge == freed:
            edge, chosen = int(kept), state.clades[kept]
        clades = [each ^ everyone if each & chosen == chosen != each else each for each in state.clades]
        clades[freed], edges[[edge, freed], 0] = (
            chosen ^ everyone,
            edges[edge, 0] * np.array([proportion, 1 - proportion]),
        )
        trial = spr.state(clades, edges, state.values)
        self._metropolis(trial, math.log(ends[-1] / self._places(trial, reach).sum()))

    def _propose_from_archive(self, count: int) -> None:
        spr, geometry = self.spr, self.geometry
        for _ in range(count):
            if not (proposal := self.archive.propose(self.state, spr.n_taxa, self.generator)):
                continue
            clades, shifted, shifts, log_ratio = proposal
            edges = self.state.values[spr.by_edge]
            softs = geometry.soft(edges[shifted, 0])
            edges[shifted, 0], log_jacobian = geometry.hard(softs + shifts)
            trial = spr.state(clades, edges, self.state.values)
            self._metropolis(trial, log_ratio + log_jacobian - geometry.hard(softs)[1])

    def advance(self, n_independent: int = _INDEPENDENCE_PROPOSALS) -> None:
        if self.spr.n_taxa > 3 - self.spr.rooted:
            self._move_subtrees()
            self._propose_from_archive(n_independent)
        if self.spr.rooted:
            for move in range(2 if self.spr.outgroup else _ROOT_MOVES):
                self._move_root(0 if self.spr.outgroup else move % 3)
        target = self.geometry.target(self.spr.topologies.with_parents(self.state.parent))
        point, self.value = self.hamiltonian.move(target, self.geometry.point(self.state.values))
        self.state = self.state._replace(values=self.geometry.values(point))
        if self.hamiltonian.tuning:
            self.archive.add(self.state)
