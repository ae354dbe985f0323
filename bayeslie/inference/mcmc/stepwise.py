"""Chains that are advanced in Python, a draw at a time."""

import abc
from collections.abc import Iterator

import numpy as np

from bayeslie.inference.mcmc.driver import Steps
from bayeslie.inference.runtime.states import Trace, from_rows


class StepwiseChain(abc.ABC):
    """Each draw has a random stream of its own, so a resumed chain needs no state of its generator."""

    def __init__(self, generator: np.random.Generator, seed: tuple[int, ...]) -> None:
        self._generator, self._seed = generator, seed
        self.rows: list[Trace] = []

    @abc.abstractmethod
    def make_ready(self) -> Iterator[None]:
        """Short steps of whatever must come before the next draw, such as the warm-up."""

    @abc.abstractmethod
    def draw(self) -> Trace:
        """Advance, and give the new row of the trace."""

    def __len__(self) -> int:
        return len(self.rows)

    def steps(self, goal: int) -> Steps:
        for _ in self.make_ready():
            yield 0
        while len(self) < goal:
            stream = np.random.SeedSequence(self._seed, spawn_key=(len(self),))
            self._generator.bit_generator.state = np.random.PCG64(stream).state
            self.rows.append(self.draw())
            yield 1

    def trace(self) -> Trace:
        return from_rows(self.rows)
