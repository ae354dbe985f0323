"""Starts from which to look for the many maxima of a mixture."""

import itertools
from collections.abc import Iterator

import numpy as np

from bayeslie.catalogue import OFF_DIAGONAL
from bayeslie.catalogue.cone import with_diagonal
from bayeslie.likelihood.edges.rates import COLUMNS, PAIR_OF_CHANGE
from bayeslie.likelihood.embedding import estimates_of, from_estimates
from bayeslie.likelihood.estimates import Estimate
from bayeslie.likelihood.partition import Part
from bayeslie.likelihood.problem import Problem

_APART = 0.6  # the standard deviation of the log of each factor by which the halves of a split part


def _moved(estimate: Estimate, logs: np.ndarray) -> Estimate:
    """Half of a component, with these logs added to its 4 frequencies, 6 exchangeabilities and rate."""
    factors, old = np.exp(logs), estimate.matrices
    base = with_diagonal((old.base[OFF_DIAGONAL] + 0.02) * factors[COLUMNS] * factors[4 + PAIR_OF_CHANGE])
    equilibrium, root = (
        each / each.sum() for each in (np.array([old.equilibrium, old.root]) + 0.01) * factors[:4]
    )
    matrices = old._replace(base=base / -(equilibrium @ base.diagonal()), equilibrium=equilibrium, root=root)
    rates = estimate.rates._replace(gamma_shape=min(estimate.rates.gamma_shape, 5.0))
    return Estimate(estimate.weight / 2 + 0.01, estimate.lengths * factors[10], rates, matrices)


def split(components: list[Estimate], at: int, new: int, generator: np.random.Generator) -> list[Estimate]:
    """With one component split in two, of which the second is put in the place `new`."""
    logs, result = _APART * generator.standard_normal(11), list(components)
    result[at] = _moved(components[at], logs)
    result.insert(new, _moved(components[at], -logs))
    return result


def _rearranged(
    part: Part, components: list[Estimate], generator: np.random.Generator
) -> Iterator[list[Estimate]]:
    members, is_ordered = part.site_model.members, part.site_model.has_fixed_order
    for one, other in itertools.combinations(range(len(components)), 2):
        if members[one] != members[other] or is_ordered:
            swapped = list(components)
            swapped[one], swapped[other] = components[other], components[one]
            yield swapped
    for dropped in range(len(components)):
        rest = components[:dropped] + components[dropped + 1 :]
        weights = np.array([each.weight for each in rest]) + 1e-9
        yield split(rest, generator.choice(len(rest), p=weights / weights.sum()), dropped, generator)


def neighbours(problem: Problem, values: np.ndarray, generator: np.random.Generator) -> Iterator[np.ndarray]:
    """In one part at a time: two unlike components change places, or one gives way to half of another."""
    estimates = estimates_of(problem, values)
    for at, part in enumerate(problem.parts):
        if len(estimates[at]) > 1:
            for components in _rearranged(part, estimates[at], generator):
                yield from_estimates(problem, [*estimates[:at], components, *estimates[at + 1 :]])
