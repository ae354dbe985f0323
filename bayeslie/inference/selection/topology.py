"""A second look for the tree, under the model that a search has chosen."""

import numpy as np

from bayeslie.catalogue.heterogeneous import BACKGROUND, Heterogeneous
from bayeslie.catalogue.model import Description
from bayeslie.data import Tree
from bayeslie.inference.ml.local import ROUGH, optimise
from bayeslie.inference.ml.start import Start
from bayeslie.inference.trees.constraints import Constraints
from bayeslie.inference.trees.local_optima import Effort, Pool
from bayeslie.inference.trees.ranking import neighbouring_trees
from bayeslie.inference.trees.starts import resolve
from bayeslie.likelihood.build import build_problems
from bayeslie.likelihood.inputs import Inputs
from bayeslie.results.fit import Fit

_LEAST_GAIN = 0.5
_MOST_CELLS = 5 * 10**7  # taxa times patterns times classes, which take about 1 GB
_ONE_CLIMB = Effort(1, 0, 0)
_MOST_NEIGHBOURS = 12
_MOST_ROUNDS = 5


def _fit_on(inputs: Inputs, tree: Tree, model: Description, source: Fit) -> Fit:
    """From the processes of `source`, and the tree's own lengths."""
    problem = build_problems(inputs.on(tree, "searched"), [model], None)[0].without_prior
    lengths = problem.sites.tree.lengths / problem.sites.tree.lengths.sum()
    estimates = [
        [each._replace(lengths=lengths * each.lengths.sum()) for each in own]
        for own in Start.of(source).estimates
    ]
    return optimise(problem, Start(estimates, problem.sites).values(problem), ROUGH)


def _shape(fit: Fit) -> Tree:
    problem = fit.problem
    return problem.sites.tree.with_lengths(problem.describe(fit.values)["branch_length"][1] + 1e-8).unrooted()


def _with_subtrees_moved(inputs: Inputs, base: Fit) -> Fit:
    problem = base.problem
    if inputs.alignment.n_taxa * len(problem.counts) * problem.n_classes > _MOST_CELLS:
        return base
    first = _fit_on(inputs, resolve(_shape(base)), problem.model, base)
    pool = Pool(first.problem, Constraints.of(inputs), _ONE_CLIMB, (0,), values=first.values)
    list(pool.generations())
    other = _fit_on(inputs, pool.climber.tree(pool.state.members[0]).unrooted(), problem.model, first)
    return other if other.log_likelihood > base.log_likelihood + _LEAST_GAIN else base


def _with_free_compositions(inputs: Inputs, base: Fit, differing: Fit) -> Fit:
    """Lineages of like composition attract each other, so the edges near a shift are rearranged.

    Shifts belong to one tree. So that no tree is favoured, every edge has a composition of its own here.
    """
    tree, groups = differing.problem.sites.tree, np.array([*differing.problem.model.edge_groups, BACKGROUND])
    shifts = np.flatnonzero(groups[tree.parent] != groups[:-1]) if len(groups) > 1 else np.zeros(0, int)
    ends = np.concatenate([shifts, tree.parent[shifts]])
    near = {split for edge, split in enumerate(tree.splits) if edge in ends or tree.parent[edge] in ends}
    model = Heterogeneous(base.problem.model, "edges", effect="tilt")
    best, clade = _fit_on(inputs, _shape(base), model, base), Constraints.of(inputs).outgroup
    outgroup = {clade, clade ^ (1 << len(tree.taxa)) - 1}
    for _ in range(_MOST_ROUNDS):
        shape = _shape(best)
        lengths = dict(zip(shape.splits, shape.lengths, strict=True))
        moved = {
            each: lost.pop()
            for each in neighbouring_trees(inputs, shape, False)
            if (lost := {*lengths} - {*each.splits}) and not lost & outgroup
        }
        trees = sorted(moved, key=lambda each: (moved[each] not in near, lengths[moved[each]]))
        fits = (_fit_on(inputs, each, model, base) for each in trees[:_MOST_NEIGHBOURS])
        other = max(fits, key=lambda each: each.log_likelihood, default=best)
        if not other.log_likelihood > best.log_likelihood + _LEAST_GAIN:
            break
        best = other
    return best


def better_tree(inputs: Inputs, base: Fit, differing: Fit | None) -> Tree | None:
    """Another topology, if there is a better. `base` has one process, and `differing` beats it, if given."""
    known, first = set(inputs.sites(rooted=False).tree.splits), base
    # The tree that one process prefers is the one in doubt if lineages differ, so that is only a first step.
    best = (
        _with_subtrees_moved(inputs, first) if differing is None or inputs.source == "quick search" else first
    )
    if differing is not None:
        best = _with_free_compositions(inputs, best, differing)
    return None if set((tree := _shape(best)).splits) == known else tree
