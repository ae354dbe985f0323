"""The splits that every tree must have: those of a user's constraint tree, and the outgroup's."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayeslie.data import Tree, TreeSource, read_tree
from bayeslie.data.clades import assemble, members
from bayeslie.data.names import listing, locate
from bayeslie.errors import InputError
from bayeslie.likelihood.inputs import Inputs


def _lowest(bits: int) -> int:
    return bits & -bits


def _away_from(taxon: int, clades: Iterable[int], among: int) -> set[int]:
    """Of each split of the taxa `among`, the side without this one."""
    return {among & ~clade if clade & taxon else among & clade for clade in clades} - {0}


class Constraint(NamedTuple):
    """Splits of some taxa, each as the side without the first of them. Bit i stands for taxon i."""

    taxa: int
    splits: frozenset[int]

    @classmethod
    def of(cls, taxa: int, clades: Iterable[int]) -> "Constraint":
        sides = _away_from(_lowest(taxa), clades, taxa)
        return cls(taxa, frozenset(side for side in sides if 1 < side.bit_count() < taxa.bit_count() - 1))

    def allows(self, clades: Iterable[int]) -> bool:
        return self.splits <= _away_from(_lowest(self.taxa), clades, self.taxa)

    def imposed_on(self, clades: Iterable[int], everyone: int) -> set[int]:
        """The splits of a tree that has ours, and is otherwise like the one with these clades."""
        first = _lowest(self.taxa)
        own = sorted(_away_from(first, clades, everyone), key=int.bit_count)
        # A free taxon follows its nearest relative among ours.
        followers, free = dict.fromkeys(members(self.taxa), 0), everyone & ~self.taxa
        for clade in own:
            if clade & self.taxa and clade & free:
                followers[_lowest(clade & self.taxa).bit_length() - 1] |= clade & free
                free &= ~clade
        held = [split | sum(map(followers.__getitem__, members(split))) for split in self.splits]
        n_taxa = everyone.bit_length()
        held = [1 << tip for tip in range(n_taxa)] + held
        parent, order = assemble(held, n_taxa)
        found = set(held)
        for node in np.flatnonzero(np.bincount(parent) > 2):
            # The tree resolves each polytomy, as it does one taxon from each branch.
            below = (held[order[child]] for child in np.flatnonzero(parent == node))
            branches = {_lowest(clade & self.taxa or clade): clade for clade in below}
            examples = sum(branches)
            for chosen in {clade & examples for clade in own} - {0}:
                found.add(sum(branches[1 << tip] for tip in members(chosen)))
        return found


_NONE = Constraint(0, frozenset())


@dataclass(frozen=True)
class Constraints:
    """`outgroup` has a bit for each of its taxa, and is zero if there is none."""

    n_taxa: int
    outgroup: int = 0
    given: Constraint = _NONE

    @classmethod
    def of(cls, inputs: Inputs, constraint: TreeSource | None = None) -> "Constraints":
        """The constraint tree is taken as unrooted, and without its taxa that have no data."""
        taxa = inputs.alignment.taxa
        outgroup = sum(1 << tip for tip in set(locate(inputs.outgroup or (), taxa, "alignment")))
        if inputs.outgroup is not None and not 0 < outgroup.bit_count() < len(taxa):
            raise InputError("An outgroup must hold at least one taxon, and not all of them.")
        if constraint is None:
            return cls(len(taxa), outgroup)
        try:
            tree = read_tree(constraint)
            tips = locate(tree.taxa, [*taxa, *inputs.empty], "alignment")
        except InputError as error:
            raise InputError(f"In the constraint: {error}") from None
        clades = [(tip < len(taxa)) << tip for tip in tips] + [0] * (tree.n_edges + 1 - len(tips))
        for node, above in enumerate(tree.parent.tolist()):
            clades[above] |= clades[node]
        given = Constraint.of(clades[-1], clades)
        if not given.splits:
            raise InputError(
                "The constraint holds no split, as it has no edge with two taxa that have data on each side. "
                "To hold A, B and C together, name the other taxa too: ((A,B,C),D,E,F);"
            )
        for split in sorted(given.splits):
            sides = split, given.taxa ^ split
            if all(side & outgroup and side & ~outgroup for side in sides):
                names = [taxa[tip] for tip in members(min(sides, key=int.bit_count))]
                raise InputError(f"No tree has both the outgroup and the constraint's {listing(names)}.")
        return cls(len(taxa), outgroup, given)

    @property
    def everyone(self) -> int:
        return (1 << self.n_taxa) - 1

    def holding(self, clades: Iterable[int]) -> "Constraints":
        """With these splits of all the taxa, to which a constraint on only some of them gives way."""
        everyone, given = self.everyone, self.given
        splits = Constraint.of(everyone, [*clades, *(given.splits if given.taxa == everyone else ())])
        return replace(self, given=splits) if splits.splits else self

    def allows(self, tree: Tree) -> bool:
        """Whether the tree has the splits, wherever its root is."""
        each = self.given, Constraint.of(self.everyone, [self.outgroup])
        return all(own.allows(tree.splits) for own in each if own.splits)

    def imposed_on(self, tree: Tree) -> Tree:
        """An unrooted tree that they allow and that is otherwise like this one; or itself, if allowed."""
        if self.allows(tree):
            return tree
        everyone, unrooted = self.everyone, tree.unrooted()
        clades = set(unrooted.splits)
        if not self.given.allows(clades):
            clades = self.given.imposed_on(clades, everyone)
        if self.outgroup:
            sides, old = (self.outgroup, everyone ^ self.outgroup), clades
            clades = {self.outgroup}
            for side, other in (sides, sides[::-1]):
                viewpoint = _lowest(other & self.given.taxa or other)
                clades |= {clade & side for clade in _away_from(viewpoint, old, everyone)}
        splits = list(_away_from(1, clades, everyone))
        lengths, mean = dict(zip(unrooted.splits, unrooted.lengths, strict=True)), unrooted.lengths.mean()
        parent, order = assemble([1 if each == everyone - 1 else each for each in splits], self.n_taxa)
        return Tree(tree.taxa, parent, [lengths.get(splits[at], mean) for at in order], rooted=False)

    def hashes(self, *, rooted: bool) -> tuple[np.ndarray, np.ndarray]:
        """Keys (tip, 2) for the constraint tree and for the outgroup, and the sorted hashes that are held.

        The hash of a set of tips is the XOR of their keys, and a free taxon's key is zero. Both sides of each
        split are held. The last tip is the root, which must lie on the outgroup's edge if it is `rooted`.

        With subtrees A and B at one end of an edge and C and D at the other, an interchange breaks a
        constraint just if no hash of the four is zero and that of A and B together is held. An SPR move
        breaks one just if one of the interchanges along its way does.
        """
        keys = np.random.default_rng(0).integers(1, 2**63, (self.n_taxa + 1, 2))
        keys[members((2 << self.n_taxa) - 1 ^ self.given.taxa), 0] = 0
        keys[-1, 1] *= rooted
        keys[:, 1] *= bool(self.outgroup)
        sides = self.given.splits, (self.outgroup, self.everyone ^ self.outgroup) * bool(self.outgroup)
        held = [
            np.bitwise_xor.reduce(own[members(side)]) ^ flip
            for own, splits in zip(keys.T, sides, strict=True)
            for flip in (0, np.bitwise_xor.reduce(own))
            for side in splits
        ]
        return keys, np.unique(np.array(held, np.int64))
