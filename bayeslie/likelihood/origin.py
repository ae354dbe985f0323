"""Where a tree and its root came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from bayeslie.data import Tree
from bayeslie.data.names import listing
from bayeslie.data.roots import Root

type Source = Literal["given", "neighbour joining", "quick search", "searched", "sampled"]
type Rooting = Literal["unrooted", "given", "own", "outgroup", "midpoint", "each edge", "arbitrary"]

QUICK_SEARCH = "maximum likelihood under GTR+G4"
ROOTINGS: dict[Rooting, str] = {
    "unrooted": "unrooted",
    "given": "rooted as given",
    "own": "with its root",
    "outgroup": "rooted on the outgroup",
    "midpoint": "rooted at the midpoint",
    "each edge": "rooted on each edge in turn",
    "arbitrary": "with edges pointing away from",  # a taxon, as the prior needs a root that the data ignore
}


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}s" if count > 1 else noun


@dataclass(frozen=True)
class TreeOrigin:
    """As a string, it is the `tree_origin` of a result."""

    source: Source = "given"
    rooting: Rooting = "given"
    directed_only: bool = False  # the tree is unrooted, and its edges point away from where the root was
    outgroup: tuple[str, ...] = ()
    root_edge: str | None = None  # of the unrooted tree, if each is tried in turn
    n_searched_sites: int | None = None  # if a quick search saw only some
    left_out: Mapping[str, str] = field(default_factory=dict)  # a taxon with no data -> its neighbour
    root: Root | None = None  # the user's, with which a tree is shown even if it was fitted unrooted
    # Of sampled trees, with bit i for taxon i: the taxa of a constraint, and its splits without the first.
    constraint_taxa: int = 0
    constraint: tuple[int, ...] = ()
    # Where the group of edges changes: a clade, its edge's group, and that within it. The last has all taxa.
    held: tuple[tuple[int, str, str], ...] = ()

    @classmethod
    def from_record(cls, plain: dict[str, Any]) -> "TreeOrigin":
        """From what JSON made of its `asdict`."""
        root = plain.get("root") and Root(**plain["root"] | {"side": tuple(plain["root"]["side"])})
        constraint, held = tuple(plain.get("constraint", ())), tuple(map(tuple, plain.get("held", ())))
        outgroup = tuple(plain["outgroup"])
        return replace(cls(**plain), outgroup=outgroup, root=root, constraint=constraint, held=held)

    def with_root(self, tree: Tree) -> Tree:
        """The tree as the user is shown it."""
        return tree if self.root is None else self.root.put_on(tree)

    @property
    def is_sampled(self) -> bool:
        return self.source == "sampled"

    @property
    def held_clades(self) -> list[int]:
        """Those that every tree must have."""
        return [clade for clade, *_ in self.held[:-1]]

    def __str__(self) -> str:
        source = QUICK_SEARCH if self.source == "quick search" else self.source
        if self.n_searched_sites:
            source += f" on {self.n_searched_sites} of the sites"
        root = ROOTINGS[self.rooting]
        if self.directed_only:
            root = f"unrooted, with edges pointing as if {root}"
        elif self.rooting == "arbitrary":
            root += f" {self.outgroup[0]}"
        elif self.rooting == "unrooted" and self.is_sampled and len(self.outgroup) > 1:
            root += ", with the outgroup on one side"
        if self.root and self.directed_only:
            root += ", and shown so"
        elif self.root and self.rooting == "unrooted":
            root += f", shown {ROOTINGS['outgroup' if self.outgroup else 'given']}"
        if self.constraint:
            root += f", with the {_counted(len(self.constraint), 'split')} of a constraint"
        if n_held := sum(clade.bit_count() > 1 for clade in self.held_clades):
            root += f", with the model's {_counted(n_held, 'clade')} held"
        omissions = f", without {listing(list(self.left_out))} (no data)" if self.left_out else ""
        return f"{source}, {root}{omissions}"
