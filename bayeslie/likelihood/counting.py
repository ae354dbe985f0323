"""How many parameters the data can identify, for information criteria and degrees of freedom."""

import functools
import operator
from collections.abc import Sequence

from bayeslie.likelihood.parameters import Parameter
from bayeslie.likelihood.partition import Part


def count_edges(parts: Sequence[Part]) -> int:
    """Edges are one if these parts know only their sum: at the root, or where a taxon has no data."""
    sites, groups = parts[0].sites, parts[0].model.edge_groups
    hides_root = not sites.tree.rooted or all(part.edges.hides_root(sites) for part in parts)
    absent = set.intersection(*({*part.sites.alignment.empty_taxa} if part.name else set() for part in parts))
    if not absent:
        return sites.tree.n_edges - (hides_root and len(sites.root_edges) > 0)
    clades = sites.clades_among(absent)
    everyone = functools.reduce(operator.or_, clades)
    sides = [min(clade, everyone ^ clade) if hides_root else clade for clade in clades]
    return len({(side, groups[edge] if groups else "") for edge, side in enumerate(sides) if side})


def count_held(parts: Sequence[Part], held: Sequence[Parameter]) -> int:
    """What is lost by fixing these parameters, apart from any lengths."""
    sizes = {
        each: each.start.size
        if each.simplex is None
        else each.simplex.dimension * each.start.size // len(each.simplex.cells)
        for each in held
        if each.key != "branch_length"
    }
    # Where every edge has exchangeabilities of its own, to fix one central set constrains nothing.
    central = {each.name: size for each, size in sizes.items() if each.key == "exchangeabilities"}
    absorbed = (
        max(central.get(name, 0) for name in part.parameter_names) for part in parts if part.model.is_directed
    )
    return sum(sizes.values()) - sum(absorbed)
