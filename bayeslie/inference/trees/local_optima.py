"""Peaks of the likelihood among trees, found by shaking a tree and letting it climb."""

from collections.abc import Iterator

import numpy as np

from bayeslie.inference.ml.maximum import optimise
from bayeslie.inference.optimise import maximise
from bayeslie.inference.trees.spr import SprProposal, State

_LEAST_GAIN = 0.02
_MOST_SWEEPS = 30
_HEATS = (0.05, 0.4)


def fit_lengths(spr: SprProposal, state: State) -> tuple[State, float]:
    """The best lengths, with all else held."""
    problem, at, values = spr.topologies.with_parents(state.parent), spr.by_edge[:, 0], state.values.copy()

    def objective(roots: np.ndarray) -> tuple[float, np.ndarray]:
        values[at] = roots * roots
        value, gradient, _ = problem.evaluate(values, problem.counts)
        return value, 2 * roots * gradient[at]

    scale = np.full(len(at), 0.7 * spr.unit**0.5)
    best = maximise(objective, np.maximum(np.sqrt(values[at]), 0.2 * scale), scale, 0.02)
    values[at] = np.maximum(best.point**2, 1e-12)
    return state._replace(values=values), best.value


def fit_shared(spr: SprProposal, state: State) -> tuple[State, float]:
    best = optimise(spr.topologies.with_parents(state.parent), state.values)
    return state._replace(values=best.values), best.log_likelihood


def ascend(
    spr: SprProposal, state: State, generator: np.random.Generator, since: State | None = None
) -> tuple[State, float]:
    """Move subtrees and refit the lengths in turn, until no move near the last changes gains."""
    state, value = fit_lengths(spr, state)
    for _ in range(_MOST_SWEEPS):
        moved, gain = spr.sweep(state, np.inf, generator, since=since)
        if gain:
            since, (state, value) = state, fit_lengths(spr, moved)
        if gain < _LEAST_GAIN:
            break
    return state, value


def local_optima(
    spr: SprProposal, state: State, generator: np.random.Generator
) -> Iterator[tuple[State, float]]:
    """Peaks without end. Each is reached from a shaken copy of a good one, and the first from `state`."""
    state = fit_shared(spr, ascend(spr, fit_shared(spr, state)[0], generator)[0])[0]
    state, value = ascend(spr, state, generator)
    best = value
    yield state, value
    while True:
        inverse_temperature, share = np.exp(generator.uniform(*np.log(_HEATS))), generator.uniform(0.15, 0.6)
        trial, new = ascend(
            spr, spr.sweep(state, inverse_temperature, generator, share, perturb=True)[0], generator, state
        )
        if new > best + 1:
            trial, new = fit_shared(spr, trial)
        yield trial, new
        # Going on from a slightly lower peak lets the search cross wide valleys.
        best = max(best, new)
        if new > best - 5 * generator.exponential():
            state = trial
