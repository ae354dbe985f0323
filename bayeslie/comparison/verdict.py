"""The answer of a comparison, in a few sentences."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bayeslie.catalogue.dialects import has_scheme, iqtree_string
from bayeslie.catalogue.heterogeneous import BACKGROUND
from bayeslie.catalogue.model import Description, Mixture
from bayeslie.catalogue.partitioned import Partitioned
from bayeslie.comparison.checks import STATISTICS, check
from bayeslie.comparison.lineages import lineages_of
from bayeslie.inference.runtime.workers import working
from bayeslie.inference.site_models.enrich import one_process
from bayeslie.likelihood.problem import Problem

_LEVEL = 0.05
_MOST_NAMED = 4
_FEWEST_REPLICATES, _MOST_REPLICATES, _CELLS = 40, 200, 10**7
NO_LINEAGES = "No model was tried in which lineages differ, so that question is open."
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


def lineages_sentence(differing: Problem | None, support: str, *, is_settled: bool, searched: bool) -> str:
    """`differing` is the best model in which lineages differ, if the `support` is on its side."""
    how = differing and how_lineages_differ(differing)
    if not searched:
        lean = f"In this list, lineages seem to differ ({support}): {how}." if how else ""
        return (
            f"{lean or f'In this list, lineages do not seem to differ ({support}).'} That holds only if both "
            "sides have a site model that fits, which the search finds when no models are named."
        )
    if not how:
        return f"Once that is allowed for, there is no evidence that lineages differ ({support})."
    if not is_settled:
        return f"Once that is allowed for, it is open whether lineages differ ({support}). If so, {how}."
    return f"Once that is allowed for, lineages differ ({support}): {how}."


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


def iqtree_sentence(models: Mapping[str, Description], fits: str) -> str:
    """For models in order of merit, whose maxima the result has under the name `fits`."""
    for rank, (label, model) in enumerate(models.items()):
        if (text := iqtree_string(model)) or has_scheme(model):
            how = f'-m "{text}"' if text else f'-p with {fits}["{label}"] exported to a .part file'
            lead = "IQ-TREE has no such model; for the best tried that it has" if rank else "In IQ-TREE"
            return f"{lead}, use {how}."
    return "IQ-TREE has no such model."
