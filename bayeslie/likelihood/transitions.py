"""From a workspace to the arrays of `prune`, and back."""

import abc
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayeslie.kernels.exponentials import likelihood_into, process, process_pullback
from bayeslie.kernels.plan import Plan
from bayeslie.kernels.scratch import with_scratch
from bayeslie.likelihood.backend import Array, Backend
from bayeslie.likelihood.sites import Sites

type Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # the matrices, root and invariant of `prune`
type Pullback = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], None]

NO_WEIGHTS = np.zeros(0)


class Transitions(abc.ABC):
    @abc.abstractmethod
    def forward(self, work: np.ndarray) -> tuple[Arrays, Pullback]:
        """The arrays, and a function of the derivatives by them that adds to a gradient by `work`."""

    @abc.abstractmethod
    def arrays(self, backend: Backend, work: Array) -> tuple[Array, Array, Array]: ...

    def components(self) -> list["Transitions"]:
        """Those whose likelihoods sum to this one's."""
        return [self]

    def evaluate(
        self, work: np.ndarray, sites: Sites, ascertained: bool, weights: np.ndarray, gradient: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The weighted log-likelihood, whose gradient is added to `gradient`; and each pattern's."""
        arrays, pullback = self.forward(work)
        value, patterns, *derivatives = sites.prune(arrays, weights, ascertained=ascertained)
        if len(weights):
            pullback(*derivatives, gradient)  # type: ignore[call-arg]
        return value, patterns


@dataclass(frozen=True)
class Exponentials(Transitions):
    """exp(Q r t) for each class and edge, by `kernels.process`."""

    slots: np.ndarray
    groups: np.ndarray

    def forward(self, work: np.ndarray) -> tuple[Arrays, Pullback]:
        matrices, root, invariant, classes = process(work, self.slots, self.groups)

        def pullback(*derivatives: np.ndarray) -> None:
            process_pullback(work, self.slots, self.groups, matrices, classes, *derivatives)

        return (matrices, root, invariant), pullback

    def arrays(self, backend: Backend, work: Array) -> tuple[Array, Array, Array]:
        return backend.process(work, self.slots, self.groups)

    def classes(self, work: np.ndarray) -> np.ndarray:
        """The columns of `kernels.site_rates.site_classes`, component after component."""
        return process(work, self.slots, self.groups)[3]

    def components(self) -> list[Transitions]:
        return [replace(self, slots=row[None]) for row in self.slots]

    def evaluate(
        self, work: np.ndarray, sites: Sites, ascertained: bool, weights: np.ndarray, gradient: np.ndarray
    ) -> tuple[float, np.ndarray]:
        if not ascertained and len(plans := sites.plans) == 1:
            return self._evaluate(work, plans[0], weights, gradient)

        def of_plan(plan: Plan, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            own = np.zeros(len(work))
            return *self._evaluate(work, plan, weights, own), own

        value, logs, own = sites.over_plans(of_plan, weights, ascertained=ascertained)
        gradient += own
        return value, logs

    def _evaluate(
        self, work: np.ndarray, plan: Plan, weights: np.ndarray, gradient: np.ndarray
    ) -> tuple[float, np.ndarray]:
        logs = np.empty(len(plan.patterns))
        arguments = work, self.slots, self.groups, *plan, weights, logs, gradient
        return with_scratch(likelihood_into, *arguments), logs
