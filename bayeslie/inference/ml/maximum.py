"""Maximum likelihood: the best of several local maxima."""

import functools
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from bayeslie.catalogue.model import Description, Mixture, Model
from bayeslie.catalogue.partitioned import Partitioned
from bayeslie.catalogue.strings import base_model
from bayeslie.errors import ConvergenceWarning, InputError
from bayeslie.inference.ml.joint import refuse_fixed, with_joint_matrices
from bayeslie.inference.ml.local import BARRIER, ROUGH, optimise
from bayeslie.inference.ml.mixtures import neighbours, split
from bayeslie.inference.ml.start import Start
from bayeslie.likelihood.embedding import embed, estimates_of, from_estimates
from bayeslie.likelihood.label_switching import heaviest_first
from bayeslie.likelihood.problem import Problem
from bayeslie.results.fit import Fit

_SPLITS = 6  # of a mixture with one component fewer, or more if it has more components
_MOST_ROUNDS = 8
_PATIENCE = 2  # rounds of rearranging components that gain nothing
_RESTART_WEIGHTS = (0.5, 0.2, 0.05)  # of the rough estimate, beside the best maximum so far
_FARTHEST_RESTART = 2.0  # above the rough estimate; no proportion is so far
_SATURATED = 2.0  # substitutions per site on an average edge
_STEP_DOWN = {"reversible": "GTR", "stationary": "RBH", "general": "SBH"}


def _highest(fits: Iterable[Fit]) -> Fit:
    return max(fits, key=lambda each: each.log_likelihood)


def _step_down(model: Description) -> Description:
    """The next model down the chain from BH to GTR; or the one whose edges are all alike."""
    if isinstance(model, Partitioned):
        return model.with_models(_step_down)
    if isinstance(model, Mixture) and model.is_directed:
        base = base_model(_STEP_DOWN[model.members[0].substitution.joint])
        return replace(model, components=tuple(replace(each, substitution=base) for each in model.components))
    if isinstance(model, Model) and model.is_directed and model.has_time:
        return replace(model, substitution=base_model(_STEP_DOWN[model.substitution.joint]))
    return model.homogeneous()


class _MixtureSearch:
    """A mixture is grown from those with one component fewer, and its components are then rearranged."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.generator = problem, np.random.default_rng(0)
        self.fits: dict[frozenset[tuple[Model, int]], Fit] = {}

    def _smaller(self, model: Model | Mixture) -> Fit:
        key = frozenset((each, model.members.count(each)) for each in model.members)
        if key not in self.fits:
            problem = self.problem.with_model(model)
            self.fits[key] = self.grown(problem) if isinstance(model, Mixture) else fit(problem)
        return self.fits[key]

    def grown(self, problem: Problem) -> Fit:
        model, starts, floors = problem.model, [problem.start], list[Fit]()
        assert isinstance(model, Mixture)
        # Every subset of many unlike components would be too many.
        places = list({each: at for at, each in enumerate(model.components)}.values())
        smaller = {
            at: self._smaller(model.without(at)) for at in (places if len(places) < 5 else places[-1:])
        }
        for new, best in sorted(smaller.items(), key=lambda each: -each[1].log_likelihood):
            [components], size = estimates_of(best.problem, best.values), len(model.components) - 1
            # The fit may have been made with its components in another order.
            left = dict(enumerate(best.problem.model.members))
            order = [_pop(left, member) for member in model.without(new).members]
            components = [components[at] for at in order]
            for attempt in range(size if floors else max(_SPLITS, 2 * size)):
                starts.append(
                    from_estimates(problem, [split(components, attempt % size, new, self.generator)])
                )
            floors.append(best)
        return _with_floors(self.rearranged(_highest(optimise(problem, at, ROUGH) for at in starts)), floors)

    def rearranged(self, best: Fit) -> Fit:
        problem, idle = best.problem, 0
        for _ in range(_MOST_ROUNDS):
            starts = neighbours(problem, best.values, self.generator)
            other = _highest(optimise(problem, at, ROUGH) for at in starts)
            idle = 0 if other.log_likelihood > best.log_likelihood + 0.1 else idle + 1
            best = _highest([best, other])
            if idle >= (_PATIENCE if problem is self.problem else 1):
                break
        return optimise(problem, best.values)


def _pop(left: dict[int, Model], member: Model) -> int:
    at = next(at for at, each in left.items() if each == member)
    del left[at]
    return at


def _floors(problem: Problem, nested: Iterable[Fit]) -> list[Fit]:
    embedded = (embed(problem, each.problem, each.values) for each in nested)
    floors = (Fit(problem, at, problem.log_likelihood(at), True) for at in embedded if at is not None)
    return [each for each in floors if each.log_likelihood > -np.inf]


def _with_floors(best: Fit, nested: Iterable[Fit]) -> Fit:
    """Or higher, from a nested model's maximum that is above it."""
    above = _floors(best.problem, (each for each in nested if each.log_likelihood > best.log_likelihood))
    return _from_starts(best.problem, [], above, best)


def _from_starts(problem: Problem, starts: Sequence[np.ndarray], floors: Sequence[Fit], *found: Fit) -> Fit:
    best = _highest([*found, *(optimise(problem, at) for at in (*starts, *(each.values for each in floors)))])
    # An optimisation starts just off the boundary, so it may end just under a nested maximum that lies on it.
    return _highest([best, *(replace(each, converged=best.converged) for each in floors)])


def _by_part(problem: Problem) -> np.ndarray:
    """Each part at the maximum that it has alone."""
    alone = (fit(Problem(part.sites, part.model, {})) for part in problem.parts)
    return from_estimates(problem, [estimates_of(each.problem, each.values)[0] for each in alone])


def _restarted(best: Fit) -> Fit:
    """With a rate matrix on every edge, many rates end at zero, where some stick that should not."""
    problem = best.problem
    for weight in _RESTART_WEIGHTS:
        # From an edge that has run off to saturation, where all is flat, there would be no way back.
        near = np.minimum(best.values, problem.start + _FARTHEST_RESTART)
        other = optimise(problem, (1 - weight) * near + weight * problem.start)
        best = _highest([best, other]) if other.converged or not best.converged else best
    return best


def _with_other_shapes(best: Fit) -> Fit:
    """Where sites are saturated, each gamma class in turn can take the slow ones, and each has a maximum."""
    problem = best.problem
    work = problem.workspace.forward(best.values)
    shapes = [
        each.gamma_shape
        for part in problem.parts
        for each, lengths in zip(part.site_model.classes, part.component_lengths, strict=False)
        if work[lengths].mean() > _SATURATED
    ]
    slots = np.intersect1d(shapes, [each.slots for each in problem.free if each.key == "gamma_shape"])
    for _ in range(_MOST_ROUNDS * bool(len(slots))):
        values = best.values.copy()
        values[slots] *= 2
        if not (other := optimise(problem, values)).log_likelihood > best.log_likelihood + 0.1:
            break
        best = other
    return best


def _fit_rates(problem: Problem, nested: Sequence[Fit]) -> Fit:
    """Of the parts that have rate matrices."""
    model, starts, found = problem.model, problem.rough_starts(), []
    is_mixed = any(len(part.site_model.members) > 1 for part in problem.parts)
    if any(part.edges.by_group for part in problem.parts):
        nested = [*nested, fit(problem.with_model(_step_down(model)))]
    elif isinstance(model, Mixture):
        found = [_MixtureSearch(problem).grown(problem)]
    elif is_mixed:
        starts.append(_by_part(problem))
    best = _from_starts(problem, starts, _floors(problem, nested), *found)
    if is_mixed and not found:
        best = _highest([best, _MixtureSearch(problem).rearranged(best)])
    best = _highest([best, *(optimise(problem, start) for start in problem.alternative_starts(best.values))])
    best = _with_other_shapes(best)
    if any(part.model.is_directed and part.edges.by_group for part in problem.parts):
        best = _restarted(best)
    return replace(best, values=heaviest_first(problem, best.values)) if is_mixed else best


def fit(problem: Problem, nested: Sequence[Fit] = ()) -> Fit:
    """The best maximum from a rough estimate and from the places where others are known to lie."""
    refuse_fixed(problem)
    problem = problem.without_prior
    has_lengths = [part.edges.has_lengths for part in problem.parts]
    best = _fit_rates(problem, nested) if any(has_lengths) else None
    return best if best is not None and all(has_lengths) else with_joint_matrices(problem, best, nested)


def refit(problem: Problem, source: Fit, barrier: float = BARRIER) -> Fit:
    """Roughly, the maximum nearest to a fit of the same parts and components.

    In a mixture, estimates that run to zero leave no smooth maximum, so a `barrier` holds them off.
    """
    problem = problem.without_prior
    if not all(part.edges.has_lengths for part in (*problem.parts, *source.problem.parts)):
        return fit(problem, [source])
    near = functools.partial(optimise, problem, tolerance=ROUGH, barrier=barrier)
    best = near(Start.of(source).values(problem))
    is_new_root = not source.problem.sites.tree.rooted
    return _highest([best, *map(near, problem.alternative_starts(best.values) if is_new_root else ())])


def quick_fit(problem: Problem) -> Fit:
    """From one start, for ranking many trees."""
    problem = problem.without_prior
    has_lengths = [part.edges.has_lengths for part in problem.parts]
    best = optimise(problem, problem.start) if any(has_lengths) else None
    if best is None or not all(has_lengths):
        best = with_joint_matrices(problem, best, [], quick=True)
    return best


def first_guess(problem: Problem, best: Fit | None = None) -> np.ndarray:
    """Where to look for the posterior's mode: at the maximum, unless the prior shrinks far from it."""
    if not problem.is_hierarchical:
        return problem.interior((best or fit(problem)).values)
    if all(len(part.site_model.members) == 1 for part in problem.parts):
        return problem.start
    central = fit(problem.with_model(problem.model.homogeneous()))
    values = embed(problem, central.problem, central.values)
    return problem.start if values is None else problem.interior(values)


def warn_if_unconverged(result: Fit) -> Fit:
    if not np.isfinite(result.log_likelihood):
        raise InputError("The alignment is impossible under these fixed values.")
    if not result.converged:
        warnings.warn(
            f"{result.model} has not converged; its likelihood is a lower bound.", ConvergenceWarning, 3
        )
    return result
