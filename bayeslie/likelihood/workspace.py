"""The vector in which a model's numbers live, and the maps that derive some of them from others.

The `values` of a model are its parameters and constants. They come first, and what the maps derive follows.
A *slot* is a place in that vector; those of derived numbers count from its end. Nothing else knows the order.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from bayeslie.errors import InputError
from bayeslie.kernels import maps
from bayeslie.likelihood.parameters import Parameter

type Slots = np.ndarray

ZERO, ONE = np.array(0), np.array(1)
NO_SLOTS = np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Map:
    """A pair of functions of `kernels.maps`, with their arguments."""

    table: np.ndarray
    numbers: np.ndarray

    forward: ClassVar[Callable[..., None]]  # of the vector, the table and the numbers
    pullback: ClassVar[Callable[..., None]]  # of those and the gradient


class Arithmetic(Map):
    forward, pullback = maps.arithmetic, maps.arithmetic_pullback


class Projection(Map):
    forward, pullback = maps.projection, maps.projection_pullback


class GammaRates(Map):
    forward, pullback = maps.gamma_rates, maps.gamma_rates_pullback


class Workspace:
    """The parts of a model declare their parameters here, and compute with slots as if with numbers."""

    def __init__(self) -> None:
        self.parameters: dict[str, Parameter] = {}
        self.declared: list[Parameter] = []  # in order, with a shared one each time that it is declared
        self.labels: dict[str, Sequence[str | int]] = {}  # of the dimensions that parts bring
        self.maps: list[Map] = []
        self.n_values, self.n_derived = 2, 0
        self._constants = [np.array([0.0, 1.0])]
        self._operations: list[np.ndarray] = []

    def constant(self, numbers: ArrayLike) -> Slots:
        array = np.asarray(numbers, float)
        self._constants.append(array.ravel())
        self.n_values += array.size
        return np.arange(self.n_values - array.size, self.n_values).reshape(array.shape)

    def declare(self, parameter: Parameter, *, shared: bool = False) -> Slots:
        """A `shared` parameter may be declared again, and then starts between its declarations."""
        if known := self.parameters.get(parameter.name):
            if not shared or known.start.shape != parameter.start.shape:
                raise InputError(f"Two parameters would have the name {parameter.name}; rename a part.")
            information = known.information + parameter.information
            start = known.start + (parameter.start - known.start) * parameter.information / information
            default = known.default or parameter.default
            parameter = replace(known, start=start, information=information, default=default)
        else:
            parameter = replace(parameter, slots=self.constant(parameter.start))
        self.parameters[parameter.name] = parameter
        self.declared.append(parameter)
        return parameter.slots

    def _derived(self, shape: tuple[int, ...]) -> Slots:
        size = int(np.prod(shape))
        self.n_derived += size
        return np.arange(-self.n_derived, size - self.n_derived).reshape(shape)

    def _operate(self, operation: int, left: Slots, right: Slots) -> Slots:
        rows = np.empty((*np.broadcast_shapes(left.shape, right.shape), 4), np.int64)
        result = self._derived(rows.shape[:-1])
        rows[..., 0], rows[..., 1], rows[..., 2], rows[..., 3] = operation, result, left, right
        self._operations.append(rows.reshape(-1, 4))
        return result

    def multiply(self, left: Slots, right: Slots) -> Slots:
        return self._operate(maps.MULTIPLY, left, right)

    def divide(self, left: Slots, right: Slots) -> Slots:
        return self._operate(maps.DIVIDE, left, right)

    def add(self, left: Slots, right: Slots) -> Slots:
        return self._operate(maps.ADD, left, right)

    def sum(self, slots: Slots) -> Slots:
        """Over the last axis, which is kept."""
        total = slots[..., :1]
        for index in range(1, slots.shape[-1]):
            total = self.add(total, slots[..., index : index + 1])
        return total

    def apply(
        self, kind: type[Map], inputs: Slots, n_outputs: int, numbers: np.ndarray | None = None
    ) -> Slots:
        """The outputs of a map, for each row of inputs."""
        self._end_arithmetic()
        outputs = self._derived((len(inputs), n_outputs))
        self.maps.append(kind(np.hstack([inputs, outputs]), np.zeros((0, 0)) if numbers is None else numbers))
        return outputs

    def _end_arithmetic(self) -> None:
        """Operations that follow one another take one call of compiled code."""
        if self._operations:
            self.maps.append(Arithmetic(np.concatenate(self._operations), np.zeros((0, 0))))
            self._operations = []

    def close(self) -> None:
        self._end_arithmetic()
        self.constants = np.concatenate(self._constants)
        del self._constants, self.declared

    def forward(self, values: np.ndarray) -> np.ndarray:
        """The whole vector."""
        if not self.maps:
            return values
        work = np.empty(self.n_values + self.n_derived)
        work[: self.n_values] = values
        for each in self.maps:
            type(each).forward(work, each.table, each.numbers)
        return work

    def pullback(self, work: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The gradient by the values, from one by the whole vector, which is overwritten."""
        for each in reversed(self.maps):
            type(each).pullback(work, each.table, each.numbers, gradient)
        return gradient[: self.n_values]


class Assignment:
    """Collects values for parameters. One that several processes share gets the mean of what they ask."""

    def __init__(self, size: int) -> None:
        self.totals, self.weights = np.zeros((2, size))

    def set(self, slots: Slots, numbers: ArrayLike, weight: float = 1.0) -> None:
        self.totals[slots] += (weight + 1e-12) * np.asarray(numbers)
        self.weights[slots] += weight + 1e-12

    def values(self, start: np.ndarray, free: Sequence[Parameter]) -> np.ndarray:
        """The nearest values that the model allows. What was not set is as at the `start`."""
        values = start.copy()
        for each in free:
            weights = self.weights[each.slots]
            if weights.all():
                numbers = self.totals[each.slots] / weights
                values[each.slots] = numbers if each.simplex is None else each.simplex.nearest(numbers)
        return values
