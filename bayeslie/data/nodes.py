"""A tree as a reader finds it: a list of nodes, each after its parent."""

import math
from dataclasses import dataclass

from bayeslie.data.marks import clade_bits, resolve_marks, split_marks
from bayeslie.data.names import checked_taxa, is_support
from bayeslie.data.tree import Tree, hung_tree
from bayeslie.errors import InputError

ROUNDING = 1e-8  # a negative length this small is another program's rounding error


@dataclass(slots=True)
class Node:
    above: int  # the parent's place in the list, and -1 for the root
    name: str | None = None  # only tips have one
    length: float = math.nan
    marks: str = ""  # as written
    inner_name: str | None = None


def read_inner_label(label: str, *, is_quoted: bool = False) -> tuple[str | None, str]:
    """An inner node's name, and its marks.

    A number is the support of an earlier analysis, which would pass for ours if it were kept. Quotes make it
    a name, unless it has a "/", for which other programs quote too.
    """
    bare, marks = split_marks(" ".join(label.splitlines()))
    is_name = bare and (not is_support(bare) or (is_quoted and "/" not in bare))
    return bare if is_name else None, marks


def assemble(nodes: list[Node], rooted: bool | None) -> Tree:
    """The tree, with its tips numbered in the order of the list."""
    taxa = checked_taxa(node.name for node in nodes if node.name is not None)
    if len(taxa) < 2:
        raise InputError("a tree needs at least two taxa")
    places = (place for place, node in enumerate(nodes) if node.name is not None)
    tips = {place: tip for tip, place in enumerate(places)}
    edges = [
        (
            tips.get(place, len(taxa) + place),
            len(taxa) + node.above,
            0.0 if -ROUNDING <= node.length <= 0 else node.length,
        )
        for place, node in enumerate(nodes)
        if place
    ]
    names = [None] * len(taxa) + [node.inner_name for node in nodes]
    tree = hung_tree(taxa, edges, len(taxa), names, rooted=rooted)
    if not any(node.marks for node in nodes):
        return tree
    marks = resolve_marks([node.above for node in nodes], [node.marks for node in nodes])
    upwards = [(place, nodes[place].above) for place in range(len(nodes) - 1, 0, -1)]
    return tree._with_marks_of(marks[:0:-1], clade_bits(upwards, tips))
