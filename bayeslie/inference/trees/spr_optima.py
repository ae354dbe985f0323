"""Local optima of the likelihood among trees, found by perturbing a tree and optimising it again."""

from collections.abc import Iterator

import numpy as np

from bayeslie.inference.ml.local import optimise
from bayeslie.inference.optimise import maximise
from bayeslie.inference.trees.spr import SprProposal, State

_LEAST_GAIN = 0.02
_MOST_ROUNDS = 30
_INVERSE_TEMPERATURES = (0.05, 0.4)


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


def fit_parameters(spr: SprProposal, state: State) -> tuple[State, float]:
    best = optimise(spr.topologies.with_parents(state.parent), state.values)
    return state._replace(values=best.values), best.log_likelihood


def optimise_tree(
    spr: SprProposal, state: State, generator: np.random.Generator, since: State | None = None
) -> tuple[State, float]:
    """Move subtrees and refit the lengths in turn, until no move near the last changes gains."""
    state, value = fit_lengths(spr, state)
    for _ in range(_MOST_ROUNDS):
        moved, gain = spr.round(state, np.inf, generator, since=since)
        if gain:
            since, (state, value) = state, fit_lengths(spr, moved)
        if gain < _LEAST_GAIN:
            break
    return state, value


def local_optima(
    spr: SprProposal, state: State, generator: np.random.Generator
) -> Iterator[tuple[State, float]]:
    """Local optima without end. The first is reached from `state`, and the rest by perturbing good ones."""
    state = fit_parameters(spr, optimise_tree(spr, fit_parameters(spr, state)[0], generator)[0])[0]
    state, value = optimise_tree(spr, state, generator)
    best = value
    yield state, value
    while True:
        inverse_temperature = np.exp(generator.uniform(*np.log(_INVERSE_TEMPERATURES)))
        proportion = generator.uniform(0.15, 0.6)
        perturbed, _ = spr.round(state, inverse_temperature, generator, proportion, perturb=True)
        trial, new = optimise_tree(spr, perturbed, generator, state)
        if new > best + 1:
            trial, new = fit_parameters(spr, trial)
        yield trial, new
        # Going on from a slightly lower optimum lets the search cross wide valleys.
        best = max(best, new)
        if new > best - 5 * generator.exponential():
            state = trial
