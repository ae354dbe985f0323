"""The tree from which a search or a run sets out."""

import copy

import numpy as np

from bayeslie.data import Alignment, AlignmentSource, Tree, TreeSource, neighbour_joining, read_alignment
from bayeslie.data.clades import assemble, clades_of
from bayeslie.inference.trees.climber import ParsimonyClimber
from bayeslie.inference.trees.constraints import Constraints
from bayeslie.likelihood.inputs import Inputs, Outgroup
from bayeslie.limits import check_limit

_MOST_JOINED = 2000


def resolve(tree: Tree) -> Tree:
    """A binary tree that refines this one."""
    clades, lengths = clades_of(tree.parent.tolist(), len(tree.taxa), True), tree.lengths.tolist()
    for node, children in enumerate(tree.children):
        n_kept = 3 if node == tree.n_edges and not tree.rooted else 2
        for size in range(2, len(children) - n_kept + 2):
            clades.append(sum(clades[child] for child in children[:size]))
            lengths.append(0.0)
    parent, order = assemble(clades, len(tree.taxa))
    return Tree(tree.taxa, parent, np.array(lengths)[order], rooted=tree.rooted)


def outgroup_clade(inputs: Inputs) -> int:
    """Zero if there is none."""
    names = set(inputs.outgroup or ())
    return sum(1 << tip for tip, name in enumerate(inputs.alignment.taxa) if name in names)


def first_tree(alignment: Alignment) -> Tree:
    """By neighbour joining; or by parsimony, where that would take long."""
    if alignment.n_taxa <= _MOST_JOINED:
        return neighbour_joining(alignment)
    n_taxa = alignment.n_taxa
    parent = np.r_[n_taxa, n_taxa : 2 * n_taxa - 2, 2 * n_taxa - 3, n_taxa + 1 : 2 * n_taxa - 2]
    ladder = Tree(alignment.taxa, parent, np.zeros(len(parent)))
    parsimony = ParsimonyClimber(alignment, Constraints(n_taxa))
    return parsimony.tree(parsimony.stepwise(ladder, np.random.default_rng(0)))


def constrained(inputs: Inputs, outgroup: Outgroup, constraint: TreeSource | None = None) -> Inputs:
    """On a tree with lengths that has the outgroup and the constraint, whether or not theirs has."""
    inputs, tree = copy.copy(inputs), inputs.tree
    if np.isnan(tree.lengths).any():
        tree = inputs.sites(rooted=True).tree.with_lengths(inputs.sites(rooted=True).sketch.lengths)
    inputs.outgroup = inputs.checked_outgroup(outgroup)
    return inputs.on(Constraints.of(inputs, constraint).imposed_on(tree), inputs.source)


def starting_inputs(
    alignment: AlignmentSource,
    start: TreeSource | None,
    outgroup: Outgroup,
    constraint: TreeSource | None = None,
) -> Inputs:
    alignment = read_alignment(alignment)
    check_limit("taxa in a search of trees", alignment.n_taxa)
    if start is None and alignment.n_taxa > _MOST_JOINED:
        start = first_tree(alignment)
    return constrained(Inputs(alignment, start, None), outgroup, constraint)
