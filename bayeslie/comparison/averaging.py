"""Estimates and properties averaged over models."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from bayeslie.catalogue.model import Description
from bayeslie.comparison.lineages import lineages_of
from bayeslie.comparison.outcome import Outcome
from bayeslie.data import Tree
from bayeslie.data.clades import assemble, clades_of
from bayeslie.errors import check_count
from bayeslie.likelihood.backend import Named
from bayeslie.likelihood.partition import Part
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.transitions import Arrays
from bayeslie.results.draws import Draws
from bayeslie.results.labelled import set_record
from bayeslie.results.labels import BY_DRAW
from bayeslie.results.record import Record
from bayeslie.results.trees import consensus_tree

_CHAINS = 4
_MOST_DRAWS = 1000
_OF_TREES = ("trees_parent", "trees_branch_length")
_QUARTERS = ("slowest", "slow", "fast", "fastest")


def allot(
    outcomes: Mapping[str, Outcome], weights: pd.Series, draws: int | None, generator: np.random.Generator
) -> tuple[np.ndarray, dict[str, Draws]]:
    """A model's label for each chain and draw, and for each model as many of its own draws."""
    weights = weights[weights > 0]
    sizes = np.array([outcomes[label].n_draws for label in weights.index])
    most = max(1, int((sizes / np.maximum(weights.to_numpy(), 1e-9)).min() + 1e-6) // _CHAINS)
    total = _CHAINS * (min(most, _MOST_DRAWS) if draws is None else check_count("draws", draws, most=most))
    # Systematic sampling gives each model its proportion to within one draw.
    slots = np.searchsorted(np.cumsum(weights.to_numpy())[:-1], (np.arange(total) + 0.5) / total)
    labels = weights.index.to_numpy(str)[generator.permutation(slots)]
    chosen = {}
    for label, count in zip(*np.unique(labels, return_counts=True), strict=True):
        chosen[str(label)] = outcomes[label].recovered.draws.choose(count, generator)
    return labels.reshape(_CHAINS, -1), chosen


def _quarter_means(rates: np.ndarray, proportions: np.ndarray) -> np.ndarray:
    """The mean rate in each quarter of the sites, from the slowest."""
    order = np.argsort(rates)
    below, mass = (np.append(0, np.cumsum(each[order])) for each in (proportions, rates * proportions))
    return 4 * np.diff(np.interp(np.linspace(0, 1, 5), below, mass))


def _renumbered(
    problem: Problem, parents: np.ndarray, lengths: np.ndarray, taxa: tuple[str, ...], rooted: bool
) -> Named:
    """Sampled trees in the one numbering of their topologies, rooted or not, for this order of the taxa."""
    n_taxa, own_taxa, trees = len(taxa), problem.sites.tree.taxa, []
    if rooted and own_taxa == taxa:
        return {name: (("edge",), each) for name, each in zip(_OF_TREES, (parents, lengths), strict=True)}
    for parent, own in zip(parents, lengths, strict=True):
        if own_taxa != taxa:
            tree = Tree(own_taxa, parent, own, rooted=problem.sites.tree.rooted).for_taxa(taxa)
            parent, own = tree.parent, tree.lengths
        totals: Counter[int] = Counter()
        for clade, length in zip(clades_of(parent.tolist(), n_taxa, rooted), own, strict=True):
            totals[1 if clade == (1 << n_taxa) - 2 and not rooted else clade] += length
        numbered, order = assemble(list(totals), n_taxa)
        trees.append((numbered, np.array(list(totals.values()))[order]))
    return {
        name: (("edge",), np.array(each))
        for name, each in zip(_OF_TREES, zip(*trees, strict=True), strict=True)
    }


def _root_frequencies(parts: Iterable[tuple[Part, Arrays]]) -> np.ndarray:
    """Of all the sites of these parts, the invariable ones too."""
    total = sum(
        (root.sum(axis=0) + invariant) * part.sites.weights.sum() for part, (_, root, invariant) in parts
    )
    return np.divide(total, np.sum(total))


def _meaning(part: Part, key: str) -> list[bool]:
    """Equal for the models in which a part's parameter means the same.

    Beside invariable sites, a gamma's shape is that of the other sites alone. So is the equilibrium of a rate
    matrix, if they have a composition of their own.
    """
    kinds = ("shared", "free") if key == "gamma_shape" else ("free",)
    return [each.invariant in kinds for each in part.site_model.members]


def _scheme(problem: Problem) -> list[tuple[str, bytes]]:
    return [(part.name, part.columns.tobytes()) for part in problem.parts if part.name]


def _comparable(draws: Draws, leader: Problem, rooted: bool) -> Named:
    """What has the same meaning in other models."""
    problem, named = draws.problem, draws.describe()
    target = leader.sites.on(leader.sites.tree.unrooted())
    common, arrays = (
        {"tree_length": named["tree_length"]},
        [problem.arrays(values) for values in draws.values],
    )
    common["frequencies"] = ("base",), np.array([_root_frequencies(each) for each in arrays])
    is_same = _scheme(problem) == _scheme(leader)
    if is_same and "part_rate" in named:
        common["part_rate"] = named["part_rate"]
    for at, part in enumerate(problem.parts if is_same else ()):
        if part.name:
            own = np.array([_root_frequencies(each[at : at + 1]) for each in arrays])
            common[f"frequencies{part.ending}"] = ("base",), own
        for key in ("rate_matrix", "gamma_shape"):
            # A linked parameter has no ending.
            name = next((each for each in (key + part.ending, key) if each in named), None)
            is_plain = name is not None and not {"edge", "group"} & {*named[name][0]}
            if name and is_plain and _meaning(part, key) == _meaning(leader.parts[at], key):
                common[name] = named[name]
    if draws.parents is not None:
        common |= _renumbered(problem, draws.parents, named["branch_length"][1], target.tree.taxa, rooted)
    elif set(target.splits_of(problem.sites.tree)) == set(target.tree.splits):
        common["branch_length"] = ("edge",), target.lengths_from(problem.sites, named["branch_length"][1])
    classes = [problem.site_rates(values) for values in draws.values]
    return common | {
        "p_invariant": ((), np.array([proportions[rates == 0].sum() for rates, proportions in classes])),
        "site_rate": (("quarter",), np.array([_quarter_means(*each) for each in classes])),
        "rate_variance": ((), np.array([(rates - 1) ** 2 @ proportions for rates, proportions in classes])),
    }


def average(
    outcomes: Mapping[str, Outcome], weights: pd.Series, draws: int | None, generator: np.random.Generator
) -> xr.DataTree:
    labels, chosen = allot(outcomes, weights, draws, generator)
    leader = outcomes[str(weights.idxmax())].problem
    target = leader.sites.on(leader.sites.tree.unrooted())
    rooted = all(outcomes[label].problem.model.sees_root for label in (*chosen, weights.idxmax()))
    parts = {label: _comparable(own, leader, rooted) for label, own in chosen.items()}
    posterior = xr.Dataset(coords={"model": (BY_DRAW, labels)})
    for name, (dims, example) in next(iter(parts.values())).items():
        if all(name in part for part in parts.values()):
            array = np.empty(labels.shape + example.shape[1:], example.dtype)
            for label, part in parts.items():
                array[labels == label] = part[name][1]
            posterior[name] = BY_DRAW + dims, array
    trees = None
    if _OF_TREES[0] in posterior:
        trees = posterior[list(_OF_TREES)].rename({name: name.removeprefix("trees_") for name in _OF_TREES})
        posterior = posterior.drop_vars(_OF_TREES)
    names = leader.coordinates | {"edge": target.tree.edge_labels, "quarter": _QUARTERS}
    posterior = posterior.assign_coords(
        {dim: list(names.get(str(dim), range(size))) for dim, size in posterior.sizes.items()}
    )
    posterior = posterior.drop_vars(
        [name for name in ("p_invariant", "rate_variance") if posterior[name].max() < 1e-12]
    )
    result = xr.DataTree.from_dict({"posterior": posterior})
    result.attrs = {"model": f"average by {weights.name or 'given weights'}"}
    tree = leader.sites.tree if rooted and trees is not None else target.tree
    parent, n_sites = tuple(tree.parent.tolist()), target.alignment.n_sites
    set_record(result, Record("average", target.origin, tree.taxa, parent, tree.rooted, n_sites))
    if "branch_length" in posterior:
        result.attrs["tree"] = target.shown(posterior["branch_length"].mean(BY_DRAW).values).to_newick()
    if trees is not None:
        result["trees"] = trees.assign_coords(
            {dim: np.arange(size) for dim, size in trees.sizes.items()} | {"taxon": list(tree.taxa)}
        )
        result.attrs["tree"] = consensus_tree(result).with_twins(target.left_out).to_newick()
    return result


def _properties(model: Description) -> dict[str, str]:
    """Those in which the parts or the components of a model differ are "mixed"."""
    rows = [
        {
            "reversible": each.is_reversible and not (model.lineage_key and model.sees_root),
            "pairing": each.substitution.pairing,
            "frequency_df": each.substitution.frequency_df,
            "+I": each.invariant is not None,
            "+G": each.has_gamma,
            "lineages": lineages_of(model),
        }
        for each in model.members
    ]
    return {
        name: str(own) if all(row[name] == own for row in rows) else "mixed" for name, own in rows[0].items()
    }


def support(models: Mapping[str, Description], weights: pd.Series, prior: pd.Series) -> pd.DataFrame:
    properties = pd.DataFrame(map(_properties, models.values()), list(models))
    both = pd.DataFrame({"support": weights, "prior": prior}).fillna(0.0)
    sums = {name: both.groupby(column).sum() for name, column in properties.items()}
    return pd.concat(sums, names=["property", "value"])
