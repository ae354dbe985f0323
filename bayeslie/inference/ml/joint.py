"""Maximum likelihood for the parts that have joint matrices, which share nothing with other parts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayeslie.catalogue import Model
from bayeslie.catalogue.strings import base_model
from bayeslie.errors import InputError
from bayeslie.inference.ml.em import Em
from bayeslie.inference.ml.local import optimise
from bayeslie.kernels.edges import compositions
from bayeslie.likelihood.edges.joint import FreeJointMatrices
from bayeslie.likelihood.embedding import paired_parts
from bayeslie.likelihood.partition import Part
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.transitions import Arrays
from bayeslie.results.fit import Fit

_PERTURBED_STARTS = 4


def _centre(part: Part) -> Arrays:
    gtr = Problem(part.sites, part.model.homogeneous(), {})
    return gtr.arrays(optimise(gtr, gtr.start).values)[0][1]


def _fit_part(part: Part, starts: list[Arrays], quick: bool) -> tuple[Arrays, list[float], bool]:
    """Up from GTR through each simpler joint model, unless the optima of some are given."""
    model, centre = part.model, _centre(part)
    assert isinstance(model, Model)
    em = Em(part.sites, model)
    if quick:
        point, trace, converged = em.optimise(em.initialise(em.point(centre) + 0.2 / em.n_sites), 0.01)
        return em.arrays(point), trace, converged
    simpler = [base_model(name) for name in ("RBH", "SBH")] if not starts else []
    starts = starts or [centre]
    for substitution in simpler:
        if substitution.edge_parameters < model.substitution.edge_parameters:
            step = Em(part.sites, replace(model, substitution=substitution))
            starts = [step.arrays(step.best(starts, []).point)]
    point, trace, converged = em.best(starts, em.perturbed(centre, _PERTURBED_STARTS))
    return em.arrays(point), trace, converged


def with_joint_matrices(
    problem: Problem, rest: Fit | None, nested: Sequence[Fit], *, quick: bool = False
) -> Fit:
    """The fit of the other parts, if there are any, with these fitted too."""
    values, converged = (problem.start.copy(), True) if rest is None else (rest.values.copy(), rest.converged)
    parent, known = problem.sites.tree.parent.copy(), []
    for each in nested:
        sources = paired_parts(problem, each.problem)
        # A homogeneous model is no better a start than the chain that leads up from GTR.
        is_joint = each.problem.model.is_directed and np.array_equal(each.problem.sites.tree.parent, parent)
        if sources is not None and is_joint:
            arrays = each.problem.arrays(each.values)
            known.append([arrays[at][1] for at in sources])
    for at, part in enumerate(problem.parts):
        if not isinstance(part.edges, FreeJointMatrices):
            continue
        starts = [own[at] for own in known if len(own[at][0]) == 1]
        (matrices, root, invariant), trace, is_done = _fit_part(part, starts, quick)
        # The data say nothing of what becomes of a base that is not there.
        absent = compositions(matrices, root / root.sum(), parent)[:, parent] < 1e-7
        part.edges.set_arrays(values, (np.where(absent[..., None], np.eye(4), matrices), root, invariant))
        converged &= is_done
    if len(problem.parts) > 1:
        return Fit(problem, values, problem.log_likelihood(values), converged)
    return Fit(problem, values, trace[-1], converged, tuple(trace))


def refuse_fixed(problem: Problem) -> None:
    """A value that is held for a part with joint matrices, or for the lengths on which its prior rests."""
    untimed = {at for at, part in enumerate(problem.parts) if not part.model.has_time}
    names = {name for at in untimed for name in problem.parts[at].parameter_names}
    names |= {lengths.name for lengths, numbers in problem.length_sets if numbers[0] in untimed}
    if any(
        each.prior is None and each.key != "concentration" and each.name in names
        for each in problem.parameters
    ):
        raise InputError("EM fits all of a joint-matrix model's parameters, so none can be fixed.")
