"""The tree from which a search or a run sets out."""

import numpy as np

from bayeslie.data import AlignmentSource, Tree, TreeSource
from bayeslie.data.clades import assemble, clades_of
from bayeslie.errors import InputError
from bayeslie.likelihood.inputs import Inputs, Outgroup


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


def starting_inputs(alignment: AlignmentSource, start: TreeSource | None, outgroup: Outgroup) -> Inputs:
    """On a tree with lengths and with the outgroup on one side, whether or not the start has either."""
    inputs = Inputs(alignment, start, None)
    inputs.outgroup, tree = inputs.checked_outgroup(outgroup), inputs.tree
    if np.isnan(tree.lengths).any():
        tree = inputs.sites(rooted=True).tree
        tree = tree.with_lengths(inputs.sites(rooted=True).sketch.lengths)
    if inputs.outgroup is not None:
        clade, n_taxa = outgroup_clade(inputs), len(tree.taxa)
        if not 0 < clade.bit_count() < n_taxa:
            raise InputError("An outgroup must hold at least one taxon, and not all of them.")
        sides = clade, clade ^ (1 << n_taxa) - 1
        lengths = dict.fromkeys(sides, tree.lengths.mean())
        for own, length in zip(clades_of(tree.parent.tolist(), n_taxa, True), tree.lengths, strict=True):
            lengths |= {own & side: length for side in sides if own & side and own & side not in lengths}
        parent, order = assemble(list(lengths), n_taxa)
        tree = Tree(tree.taxa, parent, np.array(list(lengths.values()))[order], rooted=True)
    return inputs.on(tree, inputs.source)
