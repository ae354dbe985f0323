"""What a sampler's chains hold, in the form in which a checkpoint keeps it."""

from typing import NamedTuple

import numpy as np

# Arrays by name, with a row for each draw. "values" are those of the problem.
type Trace = dict[str, np.ndarray]


class ChainState(NamedTuple):
    """All that a chain needs to go on as if it had never stopped."""

    draws: Trace
    # Step sizes, positions and the like.
    tuning: dict[str, np.ndarray]
    # States from the warm-up on which later proposals rest.
    archive: Trace


class RunState(NamedTuple):
    goal: int  # the number of draws to which each chain is being run
    chains: list[ChainState]


def length(trace: Trace) -> int:
    return len(next(iter(trace.values()), ()))


def head(trace: Trace, n_draws: int) -> Trace:
    return {name: array[:n_draws] for name, array in trace.items()}


def from_rows(rows: list[Trace]) -> Trace:
    """Arrays of one shape, stacked along a new first axis."""
    return {name: np.array([row[name] for row in rows]) for name in rows[0]} if rows else {}


def to_rows(trace: Trace) -> list[Trace]:
    return [{name: array[index] for name, array in trace.items()} for index in range(length(trace))]
