"""The user's alignment and tree, in the forms that models need."""

import copy
import functools
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bayeslie.catalogue.model import Description
from bayeslie.data import (
    Alignment,
    AlignmentSource,
    Tree,
    TreeSource,
    neighbour_joining,
    read_alignment,
    read_tree,
)
from bayeslie.data.names import listing, locate
from bayeslie.data.roots import Root
from bayeslie.errors import InputError
from bayeslie.likelihood.origin import Rooting, Source, TreeOrigin
from bayeslie.likelihood.sites import Sites
from bayeslie.limits import check_limit

type Outgroup = str | Iterable[str] | None

_FORMS = ("_rooted", "_unrooted", "_directed")


def _neighbours(tree: Tree, empty: Iterable[str]) -> dict[str, str]:
    """For each of these taxa, a close relative that is not one of them."""
    tips = {tree.taxa.index(name) for name in empty}
    example = {tip: tip for tip in range(len(tree.taxa)) if tip not in tips}
    for node, above in enumerate(tree.parent.tolist()):
        if node in example:
            example.setdefault(above, example[node])
    for node in range(tree.n_edges - 1, -1, -1):
        example.setdefault(node, example[tree.parent[node]])
    return {tree.taxa[tip]: tree.taxa[example[tip]] for tip in sorted(tips)}


class Inputs:
    """Taxa with no data are left out, since their edges would count as parameters and shift the priors."""

    def __init__(
        self, alignment: AlignmentSource, tree: TreeSource | None, outgroup: Outgroup, cores: int = 1
    ) -> None:
        whole, self.cores = read_alignment(alignment), cores
        check_limit("taxa", whole.n_taxa)
        check_limit("taxa times sites", whole.states.size)
        empty = whole.empty_taxa
        kept = [name for name in whole.taxa if name not in empty]
        if len(kept) < 2:
            raise InputError(f"A tree needs at least two taxa with data, and the alignment has {len(kept)}.")
        self.alignment = whole.take(kept) if empty else whole
        self.empty = empty
        self._empty_outgroup: tuple[str, ...] = ()
        self.outgroup = self.checked_outgroup(outgroup)
        if tree is None:
            self.left_out = dict.fromkeys(empty, kept[0])
            self.adopt(neighbour_joining(self.alignment), "neighbour joining")
            return
        # A program that dropped the empty rows has made a tree without them.
        is_whole = not empty or len(read_tree(tree).taxa) != len(kept)
        given = read_tree(tree, taxa=whole.taxa if is_whole else kept)
        self.left_out = _neighbours(given, empty) if is_whole else dict.fromkeys(empty, kept[0])
        self.adopt(given.pruned_to(kept) if empty else given, "given")

    def checked_outgroup(self, outgroup: Outgroup) -> list[str] | None:
        """Its taxa that have data. The others are remembered, so as to be shown on its side of the root."""
        if outgroup is None:
            return None
        names = [outgroup] if isinstance(outgroup, str) else list(outgroup)
        self._empty_outgroup = tuple(name for name in self.empty if name in names)
        kept = [name for name in names if name not in self.empty]
        if names and not kept:
            raise InputError(f"The outgroup {listing(names)} has no data.")
        return [self.alignment.taxa[tip] for tip in locate(kept, self.alignment.taxa, "alignment")]

    def on(self, tree: Tree, source: Source, n_searched_sites: int | None = None) -> "Inputs":
        other = copy.copy(self)
        other.adopt(tree, source, n_searched_sites)
        return other

    @property
    def source(self) -> Source:
        return self.origin.source

    def adopt(self, tree: Tree, source: Source, n_searched_sites: int | None = None) -> None:
        """Rest on this tree. One that was estimated without a root is rooted at its midpoint."""
        rooting: Rooting = "given" if source == "given" else "own"
        if self.outgroup is not None:
            tree, rooting = tree.rooted_on(self.outgroup), "outgroup"
        elif source != "given" and not tree.rooted and not np.isnan(tree.lengths).any():
            tree, rooting = tree.rooted_at_midpoint(), "midpoint"
        outgroup = tuple(name for name in self.alignment.taxa if name in (self.outgroup or ()))
        root = Root.of(tree) if tree.rooted and rooting in ("given", "outgroup") else None
        if root and root.side and outgroup:
            root = replace(root, side=outgroup + self._empty_outgroup)
        self.tree = tree
        self.origin = TreeOrigin(
            source,
            rooting,
            outgroup=outgroup,
            n_searched_sites=n_searched_sites,
            left_out=self.left_out,
            root=root,
        )
        for name in _FORMS:
            vars(self).pop(name, None)

    def of(self, alignment: Alignment) -> "Inputs":
        """Other sequences of the same taxa, on the same trees."""
        other = copy.copy(self)
        other.alignment = alignment
        for name in _FORMS:
            if own := vars(self).get(name):
                setattr(other, name, Sites(alignment, own.tree, own.origin))
        return other

    def sites(self, *, rooted: bool) -> Sites:
        """Unrooted for a likelihood that ignores the root; else as rooted, or at the midpoint."""
        return self._rooted if rooted else self._unrooted

    def sites_for(self, model: Description) -> Sites:
        return (
            self._directed
            if model.is_directed and not model.sees_root
            else self.sites(rooted=model.sees_root)
        )

    @functools.cached_property
    def _directed(self) -> Sites:
        """Unrooted, but with edges that point away from the root, however the tree was written."""
        rooted = self._rooted
        tree = rooted.tree
        inner = [edge for edge in rooted.root_edges if edge >= len(tree.taxa)]
        lengths = np.nan_to_num(tree.lengths)
        top = min(
            inner, key=lambda edge: (lengths[edge], -len(tree.clades[edge]), tree.clades[edge]), default=None
        )
        return self._on(tree.unrooted(top), rooted.origin.rooting, directed_only=True)

    def _on(self, tree: Tree, rooting: Rooting, *, directed_only: bool = False) -> Sites:
        origin = replace(self.origin, rooting=rooting, directed_only=directed_only)
        return Sites(self.alignment, tree, origin, cores=self.cores)

    def sampled_origin(self, *, rooted: bool, arbitrary: bool) -> TreeOrigin:
        """That of trees which are sampled from this one. The root is `arbitrary` if we chose the outgroup."""
        rooting: Rooting = "arbitrary" if arbitrary else "outgroup" if self.outgroup else "own"
        root = Root(self.origin.root.side) if self.origin.root and rooting == "outgroup" else None
        return replace(self.origin, source="sampled", rooting=rooting if rooted else "unrooted", root=root)

    @functools.cached_property
    def _unrooted(self) -> Sites:
        return self._on(self.tree.unrooted(), "unrooted")

    @functools.cached_property
    def _rooted(self) -> Sites:
        tree = self.tree
        if tree.rooted:
            return self._on(tree, self.origin.rooting)
        if np.isnan(tree.lengths).any():
            tree = self._unrooted.tree.with_lengths(self._unrooted.sketch.lengths)
        return self._on(tree.rooted_at_midpoint(), "midpoint")
