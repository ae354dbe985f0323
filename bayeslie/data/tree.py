"""A phylogenetic tree held as arrays."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslie.data.marks import Marks, carry_marks, clade_bits
from bayeslie.data.names import checked_node_names, checked_taxa, listing, locate, match
from bayeslie.data.topology import Edge, hang_nodes, midpoint
from bayeslie.data.write import Annotations, Support, annotated_nexus, rooting_flag, supported_newick
from bayeslie.display import card, tree_picture, tree_text
from bayeslie.errors import InputError


@dataclass(frozen=True, eq=False, init=False)
class Tree:
    """A tree with named tips. Its arrays are read-only.

    Nodes 0 to K - 1 are the tips, in the order of `taxa`. Inner nodes follow, each after its children,
    and the root is last. Edge i is the edge above node i: `parent` (n_edges,) holds its upper node and
    `lengths` (n_edges,) its length, NaN if missing. Unless `rooted` says otherwise, a tree is rooted
    when its last node has two children. `marks` (n_edges,) holds what a file marked each edge with, such
    as "1" for PAML's `#1`, or None. `node_names` (n_edges + 1,) holds the name of each inner node, the root's
    last, or None.
    """

    taxa: tuple[str, ...]
    parent: np.ndarray
    lengths: np.ndarray
    rooted: bool
    marks: Marks
    node_names: tuple[str | None, ...]

    def __init__(
        self,
        taxa: Iterable[str],
        parent: ArrayLike,
        lengths: ArrayLike,
        *,
        rooted: bool | None = None,
        marks: Iterable[str | None] | None = None,
        node_names: Iterable[str | None] | None = None,
    ) -> None:
        taxa = checked_taxa(taxa)
        parent, lengths = _checked_parent(parent, len(taxa)), np.array(lengths, np.float64)
        if lengths.shape != parent.shape:
            raise InputError(f"{len(parent)} edges need as many lengths, not the shape {lengths.shape}")
        marks = (None,) * len(parent) if marks is None else tuple(marks)
        if len(marks) != len(parent) or not all(m is None or (isinstance(m, str) and m) for m in marks):
            raise InputError(f"{len(parent)} edges need as many marks, each text or None")
        parent.flags.writeable = lengths.flags.writeable = False
        node_names = checked_node_names(node_names, len(taxa), len(parent) + 1)
        vars(self).update(taxa=taxa, parent=parent, lengths=lengths, marks=marks, node_names=node_names)
        vars(self)["rooted"] = self._two_at_root if rooted is None else bool(rooted)
        for edge in np.flatnonzero((lengths < 0) | np.isinf(lengths)):
            raise InputError(
                f"the edge to {self.edge_labels[edge]} has length {lengths[edge]}; "
                "a length must be finite and not negative"
            )

    def __repr__(self) -> str:
        return f"Tree({len(self.taxa)} taxa, {self.n_edges} edges, {'rooted' if self.rooted else 'unrooted'})"

    def __str__(self) -> str:
        return tree_text(self)

    def _repr_html_(self) -> str:
        return card(repr(self), tree_picture(self))

    @property
    def n_edges(self) -> int:
        return len(self.parent)

    @property
    def children(self) -> list[list[int]]:
        """The nodes just below each node, ordered by their smallest tip."""
        return self._family[0]

    @cached_property
    def edge_labels(self) -> tuple[str, ...]:
        """A unique name per edge: its taxon, or `mrca(A,B)` for the clade that it leads to."""
        children, smallest = self._family
        labels = dict.fromkeys(self.taxa)
        for node in range(len(self.taxa), self.n_edges):
            one, other = (self.taxa[smallest[child]] for child in children[node][:2])
            label = f"mrca({one},{other})"
            while label in labels:  # names may themselves hold commas and brackets
                label += "'"
            labels[label] = None
        return tuple(labels)

    @cached_property
    def clades(self) -> tuple[tuple[str, ...], ...]:
        """The taxa below each edge, in the order of `taxa`."""
        tips = [[tip] for tip in range(len(self.taxa))]
        for children in self.children[len(self.taxa) : -1]:
            tips.append(sorted(chain.from_iterable(tips[child] for child in children)))
        return tuple(tuple(map(self.taxa.__getitem__, clade)) for clade in tips)

    @cached_property
    def splits(self) -> tuple[int, ...]:
        """For each edge, the side without the first taxon, with bit i set for taxon i."""
        everyone = (1 << len(self.taxa)) - 1
        return tuple(clade ^ everyone if clade & 1 else clade for clade in self._clade_bits()[: self.n_edges])

    def edge_of(self, taxa: str | Iterable[str]) -> int:
        """The index of the edge with this label, or of the edge above these taxa's last common ancestor.

        A node's name finds the edge above it. In an unrooted tree, the taxa on either side name an edge.
        """
        if isinstance(taxa, str) and taxa in self.edge_labels:
            return self.edge_labels.index(taxa)
        if isinstance(taxa, str) and self.node_names[:-1].count(taxa) == 1:
            return self.node_names.index(taxa)
        if isinstance(taxa, str) and (pair := re.fullmatch(r"mrca\(([^,]+), ?([^,]+)\)", taxa)):
            taxa = pair.groups()
        tips = set(locate(taxa, self.taxa, "tree"))
        if not tips:
            raise InputError("name at least one taxon to find an edge")
        for edge, (inside, outside) in enumerate(self._count_below(tips)):
            is_other_side = not self.rooted and not inside and outside == len(self.taxa) - len(tips)
            if inside == len(tips) or is_other_side:
                return edge
        raise InputError(
            f"the last common ancestor of {listing([self.taxa[tip] for tip in sorted(tips)])} is the "
            + (
                "root, which has no edge above it"
                if self.rooted
                else "base of this unrooted tree; name a whole clade"
            )
        )

    def with_lengths(self, lengths: ArrayLike) -> "Tree":
        """The same tree, numbered as it is, with other edge lengths."""
        return self._changed(lengths=lengths)

    def unrooted(self, top: int | None = None) -> "Tree":
        """Without the root: if it has two children its edges become one, except between two taxa.

        The tree then hangs from `top`, which is one of the root's inner children.
        """
        if not self._two_at_root or len(self.taxa) == 2:
            return self._changed(rooted=False)
        # The node before the root is always one of its inner children.
        top = self.n_edges - 1 if top is None else int(top)
        return self._rehung(self._edges(), top, self.node_names, rooted=False)

    def rooted_at_midpoint(self) -> "Tree":
        """Rooted half-way along the longest path between two tips."""
        if np.isnan(self.lengths).any():
            missing = [self.edge_labels[edge] for edge in np.flatnonzero(np.isnan(self.lengths))]
            raise InputError(
                f"midpoint rooting needs every branch length, and there is none for {listing(missing)}; "
                "give the lengths or an outgroup"
            )
        base = self.unrooted()
        return self._rooted_along(base, *midpoint(base._unrooted_edges(), len(self.taxa)))

    def rooted_on(self, outgroup: str | Iterable[str]) -> "Tree":
        """Rooted half-way along the edge that parts the outgroup, one name or several, from the rest."""
        tips = set(locate(outgroup, self.taxa, "tree"))
        n_tips, base = len(self.taxa), self.unrooted()
        if not 0 < len(tips) < n_tips:
            raise InputError("an outgroup must hold at least one taxon, and not all of them")
        for edge, counts in zip(base._unrooted_edges(), base._count_below(tips), strict=False):
            if counts in ((len(tips), 0), (0, n_tips - len(tips))):
                return self._rooted_along(base, edge, edge[2] / 2)
        raise InputError(
            f"the outgroup {listing([self.taxa[tip] for tip in sorted(tips)])} is not one side of an edge "
            "of the tree; name a whole clade, or a single taxon"
        )

    def for_taxa(self, taxa: Iterable[str]) -> "Tree":
        """With the tips numbered and spelt as in `taxa`. A space matches an underscore."""
        taxa = checked_taxa(taxa)
        places = match(taxa, self.taxa)
        number = {tip: index for index, tip in enumerate(places) if tip is not None}
        missing = [name for name, tip in zip(taxa, places, strict=True) if tip is None]
        extra = [name for tip, name in enumerate(self.taxa) if tip not in number]
        if missing or extra:
            raise InputError(_mismatch(missing, extra))
        edges = [(number.get(node, node), above, length) for node, above, length in self._edges()]
        tree = hung_tree(taxa, edges, self.n_edges, self.node_names, rooted=self.rooted)
        return tree._with_marks_of(self.marks, self._clade_bits(number)) if any(self.marks) else tree

    def pruned_to(self, taxa: Iterable[str]) -> "Tree":
        """With only these tips, numbered in their order. Edges that come to lie end to end become one."""
        tips = locate(taxa, self.taxa, "tree")
        number = {tip: index for index, tip in enumerate(tips)}
        below = self._count_below(set(tips))
        top = next((node for node, (inside, _) in enumerate(below) if inside == len(tips)), self.n_edges)
        edges = [
            (number.get(node, node), above, length)
            for node, above, length in self._edges()
            if 0 < below[node][0] < len(tips)
        ]
        tree = hung_tree([self.taxa[tip] for tip in tips], edges, top, self.node_names, rooted=self.rooted)
        return tree._with_marks_of(self.marks, self._clade_bits(number)) if any(self.marks) else tree

    def with_twins(self, twins: Mapping[str, str]) -> "Tree":
        """With each new taxon attached at no distance from the one that it maps to."""
        if not twins:
            return self
        n_tips, fresh = len(self.taxa), self.n_edges + len(twins) + 1
        edges = [
            (node + len(twins) * (node >= n_tips), above + len(twins), length)
            for node, above, length in self._edges()
        ]
        for tip, name in enumerate(twins.values(), n_tips):
            own = self.taxa.index(name)
            edges.append((fresh + tip, *edges[own][1:]))
            edges[own] = own, fresh + tip, 0.0
            edges.append((tip, fresh + tip, 0.0))
        names = (None,) * len(twins) + self.node_names
        return hung_tree([*self.taxa, *twins], edges, fresh - 1, names, rooted=self.rooted)

    def to_newick(self, support: Support | None = None, *, quote_underscores: bool = True) -> str:
        """Newick text, led by [&R] or [&U] only where the brackets alone would say the opposite.

        `support` has a number per edge, to label the inner nodes with; NaN and None are left out. It may
        be a dict of several measures, such as a search's `supports`, which are joined by "/" in its order.
        A node's name comes first, joined in the same way.
        DendroPy reads a bare underscore as a space, but IQ-TREE 2.0 cannot match a quoted name: for it,
        pass `quote_underscores=False`, which also leaves `| / + -` bare.
        """
        flag = "" if self.rooted == self._two_at_root else rooting_flag(self)
        return flag + supported_newick(self, support, quote_underscores)

    def to_nexus(self, annotations: Annotations | None = None) -> str:
        """NEXUS text, with annotations as FigTree's `[&key=value]`.

        Each annotation has a value per edge, or per node with the root's last: a number, text, or a
        list such as an interval. NaN and None are left out.
        """
        return annotated_nexus(self, annotations or {})

    @property
    def _two_at_root(self) -> bool:
        return bool(np.count_nonzero(self.parent == self.n_edges) == 2)

    @cached_property
    def _family(self) -> tuple[list[list[int]], list[int]]:
        """Each node's children, ordered by their smallest tip, and each node's smallest tip."""
        children: list[list[int]] = [[] for _ in range(self.n_edges + 1)]
        smallest = list(range(self.n_edges + 1))
        for node, above, _ in self._edges():
            children[above].append(node)
            smallest[above] = min(smallest[above], smallest[node])
        return [sorted(nodes, key=smallest.__getitem__) for nodes in children], smallest

    def _edges(self) -> list[Edge]:
        return list(zip(range(self.n_edges), self.parent.tolist(), self.lengths.tolist(), strict=True))

    def _unrooted_edges(self) -> list[Edge]:
        """Of an unrooted tree, in which two taxa have one."""
        return [(0, 1, float(self.lengths.sum()))] if len(self.taxa) == 2 else self._edges()

    def _rooted_along(self, base: "Tree", edge: Edge, distance: float) -> "Tree":
        """With a new root on an edge of `base`, this tree unrooted, at `distance` from its first node."""
        (one, other, length), root = edge, self.n_edges + 1
        edges = [kept for kept in base._unrooted_edges() if {*kept[:2]} != {one, other}]
        edges += [(one, root, distance), (other, root, length - distance)]
        tree, name = self._rehung(edges, root, base.node_names, rooted=True), self.node_names[-1]
        # A root that only moves along its edge is still the same ancestor.
        if name and self._two_at_root and tree.splits[-1] == self.splits[-1]:
            return tree._changed(node_names=(*tree.node_names[:-1], name))
        return tree

    def _rehung(self, edges: list[Edge], root: int, names: Sequence[str | None], *, rooted: bool) -> "Tree":
        tree = hung_tree(self.taxa, edges, root, names, rooted=rooted)
        return tree._with_marks_of(self.marks, self._clade_bits()) if any(self.marks) else tree

    def _count_below(self, tips: set[int]) -> list[tuple[int, int]]:
        """For each edge, how many tips below it are among `tips`, and how many are not."""
        inside = [int(node in tips) for node in range(self.n_edges + 1)]
        outside = [int(node < len(self.taxa) and node not in tips) for node in range(self.n_edges + 1)]
        for node, above, _ in self._edges():
            inside[above] += inside[node]
            outside[above] += outside[node]
        return list(zip(inside[:-1], outside[:-1], strict=True))

    def _clade_bits(self, number: dict[int, int] | None = None) -> list[int]:
        return clade_bits(enumerate(self.parent.tolist()), number or {n: n for n in range(len(self.taxa))})

    def _with_marks_of(self, marks: Sequence[str | None], clades: list[int]) -> "Tree":
        """With the marks of another form of this tree, whose edges lead to `clades`."""
        carried = carry_marks(marks, clades, self._clade_bits(), len(self.taxa))
        return self._changed(marks=carried)

    def _changed(self, **changes: Any) -> "Tree":
        own = {name: getattr(self, name) for name in ("lengths", "rooted", "marks", "node_names")}
        return Tree(self.taxa, self.parent, **own | changes)


def hung_tree(
    taxa: Sequence[str], edges: list[Edge], root: int, names: Sequence[str | None], *, rooted: bool | None
) -> Tree:
    """The tree of these edges. `names` are by the nodes' numbers there, and later nodes have none."""
    parent, lengths, inner = hang_nodes(edges, root, len(taxa))
    own = [None] * len(taxa) + [names[node] if node < len(names) else None for node in inner]
    return Tree(taxa, parent, lengths, rooted=rooted, node_names=own)


def _checked_parent(parent: ArrayLike, n_tips: int) -> np.ndarray:
    if n_tips < 2:
        raise InputError(f"a tree needs at least two taxa, not {n_tips}")
    parent = np.asarray(parent)
    if parent.ndim != 1 or parent.dtype.kind not in "iu" or len(parent) < n_tips:
        raise InputError("parent must list one integer for every node but the root")
    parent = parent.astype(np.int64)
    if (parent <= np.arange(len(parent))).any() or parent.min() < n_tips or parent.max() > len(parent):
        raise InputError("nodes must be numbered tips first, every child before its parent, and root last")
    if np.bincount(parent)[n_tips:].min() < 2:
        raise InputError("every inner node needs at least two children")
    return parent


def _mismatch(missing: list[str], extra: list[str]) -> str:
    faults = []
    if missing:
        faults.append(f"the tree lacks {listing(missing, near=extra)}")
    if extra:
        faults.append(f"only the tree has {listing(extra)}")
    if {name.replace("_", " ").split(" ")[0] for name in extra}.intersection(missing):
        faults.append("a FASTA name ends at its first space, so join its words with underscores")
    if missing and extra and all(name.isdigit() for name in extra):
        faults.append("write names in place of the numbers, or add a NEXUS translate table")
    return "the tree and the alignment have different taxa: " + "; ".join(faults)
