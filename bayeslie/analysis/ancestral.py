"""Ancestral bases and compositions, and the rates of sites."""

import numpy as np
import xarray as xr

from bayeslie.analysis.realisations import Fitted, realisations
from bayeslie.comparison.result import Weights
from bayeslie.data import BASES, Tree
from bayeslie.errors import InputError
from bayeslie.kernels.ancestors import reconstruct
from bayeslie.likelihood.sites import Sites
from bayeslie.limits import check_limit
from bayeslie.seeds import Seed, make_generator


def _junctions(tree: Tree, sites: Sites) -> list[frozenset[int]]:
    """Each inner node by the splits that meet at it, which do not depend on the root."""
    splits = sites.splits_of(tree)
    meeting: list[set[int]] = [{split} for split in splits] + [set()]
    for split, above in zip(splits, tree.parent, strict=True):
        meeting[above].add(split)
    return list(map(frozenset, meeting[len(tree.taxa) :]))


def _top_label(tree: Tree) -> str:
    """An unrooted tree hangs from some node, which is named by a taxon in each direction from it."""
    return (
        "root"
        if tree.rooted
        else f"junction({','.join(tree.clades[child][0] for child in tree.children[-1])})"
    )


def ancestral(
    result: Fitted, *, draws: int = 200, weights: Weights = None, random_seed: Seed = 0
) -> xr.Dataset:
    """Reconstruct the inner nodes from a fit, a posterior, or a comparison averaged by its `weights`.

    Returns
    -------
    xarray.Dataset
        ``state`` (node, site, base) holds posterior probabilities, with the parameters integrated out.
        ``composition`` (draw, node, base) holds draws of each ancestral sequence's composition. Each site
        has its mean ``site_rate``, a 95% interval, and the probability that it is ``invariable``. A node
        has the label of the edge above it, and any ``node_name`` that the tree gave it. Only if every model
        sees the same root is there a "root".
    """
    generator = make_generator(random_seed)
    drawn = realisations(result, draws, weights, generator)
    if any(problem.sites.origin.is_sampled for problem, _ in drawn):
        raise InputError(
            "Ancestors need one tree. Sample again on the consensus, or on another of your choice."
        )
    sites = drawn[0][0].sites
    junctions = {id(problem): _junctions(problem.sites.tree, sites) for problem in dict(drawn)}
    tree = (
        sites.tree
        if all({*each} >= {*_junctions(sites.tree, sites)} for each in junctions.values())
        else sites.tree.unrooted()
    )
    wanted, n_sites = _junctions(tree, sites), sites.alignment.n_sites
    if not all({*each} >= {*wanted} for each in junctions.values()):
        raise InputError("Ancestors can be averaged only over models that share one topology.")
    check_limit("numbers in one result", n_sites * (12 * len(wanted) + 2 * len(drawn)), "Take fewer sites.")
    states, rates, invariable = (
        np.zeros((n_sites, len(wanted), 4)),
        np.empty((len(drawn), n_sites)),
        np.zeros(n_sites),
    )
    mean_rate, counts = np.zeros(n_sites), np.zeros((len(drawn), len(wanted), 4))
    for draw, (problem, values) in enumerate(drawn):
        number = {junction: node for node, junction in enumerate(junctions[id(problem)])}
        nodes, levels = [number[junction] for junction in wanted], problem.site_rates(values)[0]
        for part, arrays in problem.arrays(values):
            patterns, parent = np.array(part.sites.alignment.patterns), part.sites.tree.parent.copy()
            columns, of_site = part.selection, part.sites.alignment.site_pattern
            bases, classes = reconstruct(*arrays, parent, patterns)
            bases = bases[:, nodes] / bases[:, nodes].sum(axis=-1, keepdims=True)
            own_levels, levels = np.split(levels, [classes.shape[1]])
            states[columns] += bases[of_site]
            counts[draw] += generator.multinomial(part.sites.weights.astype(int)[:, None], bases).sum(axis=0)
            chosen = (classes.cumsum(axis=1)[:, :-1] < generator.random((len(classes), 1))).sum(axis=1)
            rates[draw, columns] = own_levels[chosen][of_site]
            mean_rate[columns] += (classes @ own_levels)[of_site]
            invariable[columns] += classes[of_site, 0]
    first = [values for problem, values in drawn if problem is drawn[0][0]]
    fitted = drawn[0][0].describe(np.array(first))["branch_length"][1].mean(axis=0)
    lengths = sites.on(tree).lengths_from(sites, fitted)
    lower, upper = np.quantile(rates, [0.025, 0.975], axis=0)
    variables = {
        "state": (("node", "site", "base"), states.swapaxes(0, 1) / len(drawn)),
        "composition": (("draw", "node", "base"), counts / counts.sum(axis=-1, keepdims=True)),
        "site_rate": ("site", mean_rate / len(drawn)),
        "site_rate_lower": ("site", lower),
        "site_rate_upper": ("site", upper),
        "invariable": ("site", invariable / len(drawn)),
    }
    # A root that is only shown comes last, and has no state.
    shown, nodes_shown = (
        sites.origin.with_root(tree.with_lengths(lengths)),
        slice(len(tree.taxa), tree.n_edges + 1),
    )
    labels: dict[str, object] = {
        "node": [*shown.edge_labels, _top_label(shown)][nodes_shown],
        "site": np.arange(1, n_sites + 1),
        "base": list(BASES),
    }
    if any(names := shown.node_names[nodes_shown]):
        labels["node_name"] = "node", [name or "" for name in names]
    return xr.Dataset(variables, labels, {"tree": shown.to_newick(), "tree_origin": str(sites.origin)})
