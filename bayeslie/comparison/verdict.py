"""The answer of a comparison, in a few sentences."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayeslie.catalogue.dialects import has_scheme, iqtree_string
from bayeslie.catalogue.heterogeneous import BACKGROUND
from bayeslie.catalogue.model import Description, Mixture, Model
from bayeslie.catalogue.partitioned import Partitioned
from bayeslie.comparison.checks import STATISTICS, check
from bayeslie.comparison.lineages import ONE_PROCESS, lineages_of
from bayeslie.inference.runtime.workers import working
from bayeslie.inference.site_models.enrich import one_process
from bayeslie.likelihood.problem import Problem

_LEVEL = 0.05
_MOST_NAMED = 4
_FEWEST_REPLICATES, _MOST_REPLICATES, _CELLS = 40, 200, 10**7
_HOW = {
    "a free root": "the composition has moved away from that of the root",
    "RBH": "each edge has its own reversible process",
    "SBH": "each edge has its own process, which keeps the composition",
    "BH": "each edge has its own process and composition",
}


def named(labels: Sequence[str]) -> str:
    """Names of models have commas of their own."""
    more = len(labels) - _MOST_NAMED
    return "; ".join(labels[:_MOST_NAMED]) + f"; and {more} more" * (more > 0)


def unknown_winner(holes: Sequence[str]) -> str:
    return (
        f"The winner is not known, because a model that could matter failed, was interrupted or did not "
        f"converge: {named(holes)}."
    )


def _ways(model: Description) -> list[str]:
    members = model.members
    return [
        *[f"in their process, as a mixture of {len(members)}"] * isinstance(model, Mixture),
        *["in their rate"] * any(each.n_classes > 1 for each in members),
        *["in that some never change"] * any(each.invariant for each in members),
    ]


def sites_sentence(model: Description) -> str:
    model = one_process(model) if not model.is_directed else model
    if isinstance(model, Partitioned):
        parts = [f"{name} has {own}" for name, own in model.by_part.items()]
        more = len(parts) - 2 * _MOST_NAMED
        return (
            f"Sites differ by part: {'; '.join(parts[: 2 * _MOST_NAMED])}{f'; and {more} more' * (more > 0)}."
        )
    ways = _ways(model)
    return f"Sites differ {', and '.join(ways)}." if ways else "In that model all sites evolve alike."


def _places(problem: Problem) -> Iterator[str]:
    tree, groups = problem.sites.tree, [*problem.model.edge_groups, BACKGROUND]
    for edge, clade in enumerate(tree.clades):
        if groups[edge] != groups[tree.parent[edge]]:
            taxa = (
                " and ".join(clade)
                if len(clade) < 3
                else f"the {len(clade)} taxa of {tree.edge_labels[edge]}"
            )
            yield f"the edge to {taxa}"


def how_lineages_differ(problem: Problem) -> str:
    if (kind := lineages_of(problem.model)) != "shifts":
        return _HOW.get(kind, "each edge has its own process")
    if len(set(problem.model.edge_groups)) == problem.sites.tree.n_edges:
        return "each edge has its own process"
    return f"the process shifts on {named(list(_places(problem)))}"


def lineages_sentence(
    best: Problem, rival: Problem | None, support: str, *, is_settled: bool, searched: bool
) -> str:
    """`rival` is the best model on the other side of the question, and `support` how far behind it is."""
    differs = lineages_of(best.model) != ONE_PROCESS
    if rival is None and not differs:
        return "No model in which lineages differ was ranked, so that question is open."
    how = how_lineages_differ(best if differs or rival is None else rival)
    if differs and not searched:
        return (
            f"In that model lineages differ: {how}. Sites that differ can look the same, so name no models, "
            "and let the search weigh both."
        )
    if not is_settled:
        return f"Once that is allowed for, it is open whether lineages differ ({support}). If so, {how}."
    if differs:
        return f"Once that is allowed for, lineages differ ({support}): {how}."
    return f"Once that is allowed for, there is no evidence that lineages differ ({support})."


def n_replicates(problem: Problem) -> int:
    """Fewer of a large alignment, whose verdict would otherwise take longer than its fits."""
    return int(np.clip(_CELLS // problem.sites.alignment.states.size, _FEWEST_REPLICATES, _MOST_REPLICATES))


def checks_sentence(drawn: Sequence[tuple[Problem, np.ndarray]]) -> str:
    with working():
        p_values = check(drawn, np.random.default_rng(0)).p_values
    if failed := [name for name, p in zip(STATISTICS, p_values, strict=True) if p <= _LEVEL]:
        return (
            f"The best model fails {len(failed)} of the {len(STATISTICS)} predictive checks "
            f"({', '.join(failed)}), so it leaves something in the data unexplained."
        )
    return f"The best model passes all {len(STATISTICS)} predictive checks."


def iqtree_sentence(best: Description, others: Sequence[Description]) -> str:
    """`others` are in order of merit."""
    if text := iqtree_string(best):
        return f'In IQ-TREE it is -m "{text}".'
    if has_scheme(best):
        return "For IQ-TREE's option -p, export its fit to a file that ends in .part."
    nearest = next(
        (text for each in others if isinstance(each, Model | Mixture) and (text := iqtree_string(each))), None
    )
    return "IQ-TREE has no such model" + (
        f'; the best tried that -m takes is "{nearest}".' if nearest else "."
    )
