"""The tree from which a search or a run sets out."""

import numpy as np

from bayeslie.data import Alignment, AlignmentSource, Tree, TreeSource, neighbour_joining, read_alignment
from bayeslie.data.clades import assemble, clades_of
from bayeslie.inference.trees.climber import ParsimonyClimber
from bayeslie.inference.trees.constraints import Constraints
from bayeslie.likelihood.inputs import Inputs, Outgroup
from bayeslie.limits import check_limit

_MOST_JOINED = 1000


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


def first_tree(alignment: Alignment) -> Tree:
    """By neighbour joining; or by parsimony, where that would take long."""
    if (n_taxa := alignment.n_taxa) <= _MOST_JOINED:
        return neighbour_joining(alignment)
    check_limit("taxa without a tree", n_taxa, "Give a tree.")
    balanced = Tree(alignment.taxa, n_taxa + np.arange(2 * n_taxa - 2) // 2, np.zeros(2 * n_taxa - 2))
    parsimony = ParsimonyClimber(alignment, Constraints(n_taxa))
    tree = parsimony.tree(parsimony.stepwise(balanced.unrooted(), np.random.default_rng(0)))
    return tree.with_lengths(np.full(tree.n_edges, np.nan))


def starting_inputs(
    alignment: AlignmentSource,
    start: TreeSource | None,
    outgroup: Outgroup,
    constraint: TreeSource | None = None,
) -> Inputs:
    """On a tree with lengths that has the outgroup and the constraint, whether or not the start has."""
    alignment = read_alignment(alignment)
    if start is None and alignment.n_taxa > _MOST_JOINED:
        start = first_tree(alignment)
    inputs = Inputs(alignment, start, None)
    tree = inputs.tree
    if np.isnan(tree.lengths).any():
        tree = inputs.sites(rooted=True).tree.with_lengths(inputs.sites(rooted=True).sketch.lengths)
    inputs.outgroup = inputs.checked_outgroup(outgroup)
    return inputs.on(Constraints.of(inputs, constraint).imposed_on(tree), inputs.source)
