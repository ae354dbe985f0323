"""The values of one model that give the processes of another."""

from collections.abc import Sequence

import numpy as np

from bayeslie.catalogue.nesting import component_sources, source_parts
from bayeslie.likelihood.estimates import Estimate
from bayeslie.likelihood.partition import Part
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.site_models import NO_GAMMA
from bayeslie.likelihood.workspace import Assignment

type Estimates = list[list[Estimate]]  # by part and component; none for a part that has no rate matrices


def estimates_of(problem: Problem, values: np.ndarray) -> Estimates:
    work = problem.workspace.forward(values)
    return [part.estimates(work) for part in problem.parts]


def from_estimates(problem: Problem, estimates: Sequence[Sequence[Estimate]]) -> np.ndarray:
    """The values that come nearest. A fixed parameter keeps its value."""
    into = Assignment(problem.workspace.n_values + problem.workspace.n_derived)
    lengths = [
        part.embed(own, into) if own else None for part, own in zip(problem.parts, estimates, strict=True)
    ]
    for own, numbers in problem.length_sets:
        if len(known := [each for at in numbers if (each := lengths[at]) is not None]) == len(numbers):
            own.embed(known, into)
    return into.values(problem.start, problem.free)


def paired_parts(problem: Problem, other: Problem) -> list[int] | None:
    """For each part, the other problem's part that has all its sites."""
    if len(other.parts) == 1:
        return [0] * len(problem.parts)
    return source_parts(*([part.columns for part in each.parts] for each in (other, problem)))


def embed(problem: Problem, other: Problem, values: np.ndarray) -> np.ndarray | None:
    """What a nested problem has at these `values`, if that can be told."""
    if (sources := paired_parts(problem, other)) is None:
        return None
    estimates, is_same = (
        estimates_of(other, values),
        np.array_equal(problem.sites.tree.parent, other.sites.tree.parent),
    )
    by_part = []
    for part, at in zip(problem.parts, sources, strict=True):
        own = estimates[at] if part.edges.has_lengths else []
        if own and not is_same:
            if own[0].matrices.by_edge is not None:
                return None
            own = [
                each._replace(lengths=problem.sites.lengths_from(other.sites, each.lengths)) for each in own
            ]
        if part.edges.has_lengths and not (own := _as_components(own, other.parts[at], part)):
            return None
        by_part.append(own)
    return from_estimates(problem, by_part)


def _as_components(estimates: list[Estimate], inner: Part, outer: Part) -> list[Estimate]:
    if not estimates or len(estimates) == len(outer.site_model.members) == 1:
        return estimates
    if (found := component_sources(inner.for_sites, outer.for_sites)) is None:
        return []
    by_class, sources = found
    if by_class:
        estimates = split_classes(estimates[0])
    unused = max(estimates, key=lambda each: each.weight)._replace(weight=0.0)
    return [estimates[at] if at >= 0 else unused for at in sources]


def split_classes(estimate: Estimate) -> list[Estimate]:
    """A component for each rate class."""
    rates = estimate.rates
    single = rates._replace(gamma_shape=NO_GAMMA, class_rates=np.ones(1), class_weights=np.ones(1))
    weights = rates.class_weights / rates.class_weights.sum()
    return [
        Estimate(weight, estimate.lengths * rate / (weights @ rates.class_rates), single, estimate.matrices)
        for weight, rate in zip(weights, rates.class_rates, strict=True)
    ]
