"""The problems of a search and of a sample of trees: the first tree, its root, and what all must keep."""

import math
from dataclasses import replace

import numpy as np

from bayeslie.catalogue.heterogeneous import Heterogeneous
from bayeslie.catalogue.model import Description
from bayeslie.catalogue.partitioned import Partitioned
from bayeslie.data import Alignment, AlignmentSource, Tree, TreeSource, read_alignment
from bayeslie.data.clades import assemble, clades_of, members
from bayeslie.data.names import listing
from bayeslie.errors import InputError
from bayeslie.inference.trees.constraints import Constraints
from bayeslie.inference.trees.edges import length_parameters
from bayeslie.inference.trees.starts import resolve, starting_inputs
from bayeslie.likelihood.build import build_problems
from bayeslie.likelihood.inputs import Inputs, Outgroup
from bayeslie.likelihood.parameters import Priors, check_priors_apply
from bayeslie.likelihood.priors import terms_of
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.sites import Sites
from bayeslie.likelihood.tree_prior import groups_on, held_clades


def surrogate_model(model: Description) -> Description:
    """The nearest model whose edges have one process and one length, under which subtrees are moved."""
    if isinstance(model, Partitioned) and model.branch_lengths == "unlinked":
        model = replace(model, branch_lengths="scaled")
    return model.homogeneous() if model.lineage_key or model.is_directed else model


def _lineages(model: Description) -> Heterogeneous | None:
    return next((each for each in model.part_models if isinstance(each, Heterogeneous)), None)


def _fitted_tree(model: Description, alignment: Alignment) -> Tree | None:
    """That of the fit from which a model came, if it has these taxa."""
    tree = (own := _lineages(model)) and own.named_on
    return tree if tree and {*tree.taxa} == {*alignment.taxa} - {*alignment.empty_taxa} else None


def first_inputs(
    alignment: AlignmentSource,
    model: Description,
    start: TreeSource | None,
    outgroup: Outgroup,
    constraint: TreeSource | None,
) -> Inputs:
    alignment = read_alignment(alignment)
    start = _fitted_tree(model, alignment) if start is None else start
    return starting_inputs(alignment, start, outgroup, constraint)


def _nearest_to_root(tree: Tree) -> str:
    depths = np.zeros(tree.n_edges + 1)
    for node, length in reversed(list(enumerate(np.nan_to_num(tree.lengths)))):
        depths[node] = depths[tree.parent[node]] + length
    return min(zip(depths.round(9), tree.taxa, strict=False))[1]


def _needs_root(model: Description) -> bool:
    """Whether the likelihood sees the root, or the prior of an edge depends on the way in which it points."""
    return model.sees_root or any(
        each.substitution.joint == "general" or (each.substitution.joint == "stationary" and own.has_time)
        for own in model.part_models
        for each in own.members
    )


def numbered(tree: Tree) -> Tree:
    """A binary tree that refines this one, in the numbering that depends on its topology alone."""
    tree, n_taxa = resolve(tree), len(tree.taxa)
    parent, order = assemble(clades_of(tree.parent.tolist(), n_taxa, tree.rooted), n_taxa)
    return Tree(tree.taxa, parent, tree.lengths[order], rooted=tree.rooted)


def rooted_on_largest(tree: Tree, clades: list[int]) -> Tree:
    """So that the root is inside none of these clades, whose splits the tree has."""
    return tree.rooted_on([tree.taxa[tip] for tip in members(max(clades, key=int.bit_count))])


def _with_groups(model: Description, sites: Sites, inputs: Inputs) -> tuple[Description, Sites]:
    """Named groups belong to one tree, so the clades at which they change are held in all."""
    lineages, tree = _lineages(model), sites.tree
    if lineages is None:
        return model, sites
    if lineages.groups == "marks":
        raise InputError("Marks belong to one tree. Name each group's clade by its taxa instead.")
    if lineages.groups == "edges" and not lineages.edges:
        return model.on_tree(tree, tree, inputs.left_out), sites
    fitted = _fitted_tree(model, inputs.alignment)
    named_on = fitted or inputs.sites(rooted=tree.rooted).tree
    model = model.on_tree(named_on, fitted or inputs.sites(rooted=True).tree, inputs.left_out)
    held = held_clades(named_on, model.edge_groups, tree.taxa, tree.rooted)
    clades = clades_of(tree.parent.tolist(), len(tree.taxa), tree.rooted)
    if missing := [clade for clade, *_ in held[:-1] if clade not in clades]:
        raise InputError(
            f"The model needs the clade of {listing([tree.taxa[tip] for tip in members(missing[0])])}. "
            "Give a start that has it, and that agrees with any outgroup and constraint."
        )
    model = model.reassigned(groups_on(tree.parent, held, tree.rooted))
    return model, sites.on(tree, replace(sites.origin, held=held))


def problem_on(inputs: Inputs, model: Description, tree: Tree) -> Problem:
    """On one tree of a search. A fit's groups of edges follow their clades, which the tree must have."""
    inputs = inputs.on(tree, "searched")
    if _fitted_tree(model, inputs.alignment) is None:
        return build_problems(inputs, [model], None)[0]
    sites = inputs.sites_for(model)
    model, sites = _with_groups(model, sites.on(numbered(sites.tree)), inputs)
    return Problem(sites, model, {})


def build_over_trees(
    inputs: Inputs, model: Description, priors: Priors | None, constraint: TreeSource | None = None
) -> Problem:
    """The problem on a first binary tree, from `first_inputs`.

    BH's prior starts from a root that its likelihood ignores. One taxon is then made the outgroup,
    which rules out no topology.
    """
    model, constraints = model.resolved(inputs.alignment), Constraints.of(inputs, constraint)
    if inputs.alignment.n_taxa < 3:
        raise InputError("Two taxa have one tree; use sample.")
    rooted = _needs_root(model)
    arbitrary = rooted and not model.sees_root and inputs.outgroup is None
    if arbitrary:
        inputs.outgroup = [_nearest_to_root(inputs.sites(rooted=True).tree)]
        inputs.adopt(inputs.tree, inputs.source)
    origin = replace(
        inputs.sampled_origin(rooted=rooted, arbitrary=arbitrary),
        constraint_taxa=constraints.given.taxa,
        constraint=tuple(sorted(constraints.given.splits)),
    )
    sites = inputs.sites(rooted=rooted)
    model, sites = _with_groups(model, sites.on(numbered(sites.tree), origin), inputs)
    # No two edges stay beside the root, so none are treated as a pair.
    vars(sites)["root_edges"] = sites.root_edges[:0]
    problem = Problem(sites, model, priors or {})
    check_priors_apply(priors or {}, problem.parameters)
    for lengths in length_parameters(problem):
        is_even = lengths.total is None or not np.ptp(lengths.concentration)
        if not (lengths.prior and is_even and terms_of(lengths.total or lengths.prior)[:2] == (0, math.inf)):
            raise InputError(
                "While the tree changes, lengths need one prior for all edges, from zero to infinity."
            )
    return problem
