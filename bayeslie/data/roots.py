"""The root of a tree, kept aside while a likelihood that ignores it works on the tree unrooted."""

from dataclasses import dataclass

import numpy as np

from bayeslie.data.tree import Tree


@dataclass(frozen=True)
class Root:
    side: tuple[str, ...]  # the taxa on one side of its edge; none if unrooting takes no node away
    proportion: float = 0.5  # of that edge, which lies on their side
    name: str | None = None

    @classmethod
    def of(cls, tree: Tree) -> "Root":
        edges = tree.children[-1]
        if len(edges) > 2 or len(tree.taxa) == 2:
            return cls(())
        total, split = tree.lengths[edges].sum(), tree.splits[edges[1]]
        side = tuple(name for tip, name in enumerate(tree.taxa) if split >> tip & 1)
        return cls(side, float(tree.lengths[edges[1]] / total) if total > 0 else 0.5, tree.node_names[-1])

    def put_on(self, tree: Tree) -> Tree:
        """The tree with this root, unless it has one already or lacks the edge.

        A tree that was unrooted from here keeps the numbers of its edges, and gains one as its last.
        """
        if tree.rooted:
            return tree
        if not self.side:
            return tree._changed(rooted=True)
        side = set(self.side)
        split = sum(
            1 << tip for tip, name in enumerate(tree.taxa) if (name in side) != (tree.taxa[0] in side)
        )
        if split not in tree.splits:
            return tree
        edge = tree.splits.index(split)
        is_at_base = tree.parent[edge] == tree.n_edges
        rooted = _with_node_on(tree, edge) if is_at_base else tree.rooted_on(side.intersection(tree.taxa))
        # The first child of a root leads to the first taxon.
        lengths, whole = rooted.lengths.copy(), tree.lengths[edge]
        first = whole * (self.proportion if tree.taxa[0] in side else 1 - self.proportion)
        lengths[rooted.children[-1]] = first, whole - first
        return rooted._changed(lengths=lengths, node_names=(*rooted.node_names[:-1], self.name))


def _with_node_on(tree: Tree, edge: int) -> Tree:
    """With a new root between the base and one of its children."""
    parent = np.append(tree.parent, tree.n_edges + 1)
    parent[edge] = parent[-1]
    marks, names = (*tree.marks, tree.marks[edge]), (*tree.node_names, None)
    return Tree(tree.taxa, parent, np.append(tree.lengths, 0), rooted=True, marks=marks, node_names=names)
