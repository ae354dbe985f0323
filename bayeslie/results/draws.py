"""Draws of a model's values, each with its topology if that was sampled."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayeslie.likelihood.backend import Named
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.topologies import Topologies
from bayeslie.likelihood.transitions import NO_WEIGHTS


@dataclass(frozen=True, eq=False)
class Draws:
    """The arrays have the same leading dimensions, such as (chain, draw)."""

    problem: Problem
    values: np.ndarray  # (..., value)
    parents: np.ndarray | None = None  # (..., edge); with none, every draw is on the problem's own tree

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[:-1]

    def __len__(self) -> int:
        return self.values[..., 0].size

    def take(self, positions: np.ndarray | slice) -> "Draws":
        """Some of the draws, counted chain after chain."""
        parents = None if self.parents is None else self.parents.reshape(len(self), -1)[positions]
        return Draws(self.problem, self.values.reshape(len(self), -1)[positions], parents)

    def choose(self, size: int, generator: np.random.Generator) -> "Draws":
        return self.take(generator.choice(len(self), size, replace=False))

    def __iter__(self) -> Iterator[tuple[Problem, np.ndarray]]:
        """Each draw's values, with the problem on its tree."""
        flat = self.take(slice(None))
        if flat.parents is None:
            return ((self.problem, values) for values in flat.values)
        return zip(map(Topologies(self.problem).with_parents, flat.parents), flat.values, strict=True)

    def pattern_logs(self, patterns: np.ndarray) -> np.ndarray:
        """The log-likelihoods (draw, pattern) of these patterns, which ascend."""
        logs = np.empty((len(self), len(patterns)))
        few = replace(self, problem=self.problem.restricted(patterns))
        for row, (problem, values) in zip(logs, few, strict=True):
            row[:] = problem.evaluate(values, NO_WEIGHTS)[2]
        return logs

    def describe(self) -> Named:
        """Every named quantity. Over sampled trees, each is found on its draw's own, which is `parent`."""
        if self.parents is None:
            return self.problem.describe(self.values)
        values, topologies = self.values.reshape(len(self), -1), Topologies(self.problem)
        parameters = {each.name for each in self.problem.parameters}
        by_topology: dict[bytes, list[int]] = {}
        for draw, parent in enumerate(parents := self.parents.reshape(len(self), -1)):
            by_topology.setdefault(parent.tobytes(), []).append(draw)
        named: Named = {}
        for draws in by_topology.values():
            own = topologies.with_parents(parents[draws[0]]).describe(values[draws])
            for name, (dims, array) in own.items():
                # Matrices by edge and vectors by node are bulky, and follow from the parameters.
                if name in parameters or not ("node" in dims or {"edge", "from_base"} <= {*dims}):
                    if name not in named:
                        named[name] = dims, np.empty(self.shape + array.shape[1:], array.dtype)
                    named[name][1].reshape(len(values), *array.shape[1:])[draws] = array
        return named | {"parent": (("edge",), self.parents)}
