"""Table 4 of Woodhams et al. (2015) by their protocol: BIC behind the paper's first model, beside theirs."""

import numpy as np
from common import Row, read

import bayeslie as bl
from bayeslie.catalogue.nesting import nesting_order
from bayeslie.data.distances import join
from bayeslie.data.topology import hang

# For each data set, the paper's site rates and its first ten models.
TABLE_4 = {
    "cormorants": ("+I+G8", {
        "HKY": 0, "TrN": 6.5, "K81uf": 6.8, "RY8.8": 10.8, "TIM": 13.3,
        "RY8.18": 16.2, "MK8.10a": 17.3, "TVM": 19.3, "RY10.12": 20.1, "WS8.17": 21.6,
    }),
    "yeast": ("+I+G8", {
        "12.12": 0, "GTR": 79.8, "RY10.12": 912.0, "RY8.8": 946.5, "RY9.20a": 1156.6,
        "WS10.12": 1450.6, "TVM": 1518.7, "TIM": 1613.4, "TrN": 1640.5, "MK10.34": 1663.0,
    }),
    "teleost": ("+G8", {
        "RY5.11b": 0, "RY3.3c": 0.1, "RY2.2b": 3.4, "RY5.7b": 6.4, "TIMef": 6.7,
        "RY4.4b": 7.5, "RY3.4": 8.5, "SYM": 9.5, "RY5.11a": 9.6, "3.3a": 10.0,
    }),
    "buttercups": ("+I", {
        "WS4.4b": 0, "WS3.4": 0.0, "WS4.5a": 5.1, "WS4.5b": 6.0, "MK5.7a": 10.3,
        "RY5.7a": 10.7, "WS6.8a": 11.5, "WS5.6b": 12.4, "WS6.6": 13.1, "K81uf": 14.4,
    }),
    "ratites": ("+I+G8", {
        "RY8.16": 0, "RY10.34": 7.8, "TVM": 8.6, "12.12": 14.0, "GTR": 15.2,
        "WS10.12": 18.6, "RY8.17": 30.5, "WS8.10a": 34.7, "MK10.12": 42.3, "WS10.34": 44.6,
    }),
}  # fmt: skip


def largest_inversion(table):
    """The most by which a model's log-likelihood exceeds that of one in which it is nested."""
    values = table["log_likelihood"].to_numpy()
    return np.subtract.outer(values, values)[nesting_order(list(map(bl.parse_model, table.index)))].max()


def tree_with_gaps_matching(alignment):
    """Neighbour joining on distances in which a gap or an ambiguity counts as a match."""
    states, n_taxa = alignment.states, alignment.n_taxa
    differing = ((states[:, None] & states) == 0).mean(axis=-1)
    edges = join(-0.75 * np.log1p(-differing / 0.75), list(range(n_taxa)), n_taxa)
    return bl.Tree(alignment.taxa, *hang(edges, edges[-1][1], n_taxa)).unrooted().rooted_at_midpoint()


def largest_difference(alignment, tree, rates, published):
    fits = [bl.fit_ml(alignment, base + rates, tree=tree) for base in published]
    n_free = np.array([fit.n_parameters - fit.parameters.sizes["edge"] for fit in fits])
    bic = n_free * np.log(alignment.n_observed_sites) - [2 * fit.log_likelihood for fit in fits]
    return np.abs(bic - bic[0] - list(published.values())).max()


def variations(name, alignment):
    """How near other readings of the protocol come to the paper."""
    rates, published = TABLE_4[name]
    trees = {
        "our tree": bl.neighbour_joining(alignment).rooted_at_midpoint(),
        "gaps matching": tree_with_gaps_matching(alignment),
    }
    if name == "yeast":
        tree = bl.read_tree("(((((Scer,Spar),Smik),(Skud,Sbay)),Scas),Sklu,Calb);")
        trees["root at the node"] = bl.Tree(tree.taxa, tree.parent, tree.lengths, rooted=True)
    for label, tree in trees.items():
        for each in dict.fromkeys([rates, rates.replace("G8", "G4")]):
            difference = largest_difference(alignment, tree, each, published)
            yield Row(f"{name}: largest difference with {label}, {each}", round(difference, 1), unit="")


def rows():
    tables = {}
    for name, (rates, published) in TABLE_4.items():
        alignment = read(name)
        table = tables[name] = bl.select(alignment, "all", protocol="woodhams", cores=1, progressbar=False)
        yield Row(f"{name}: converged fits; the best is {table.index[0]}", table["converged"].sum(), unit="")
        yield Row(f"{name}: largest inversion of a nested pair", largest_inversion(table), unit="")
        bic = dict(zip(map(bl.parse_model, table.index), table["bic"], strict=True))
        ranked = [model for model in bic if model.rates == rates]
        models = [bl.parse_model(base + rates) for base in published]
        for model, theirs in zip(models, published.values(), strict=True):
            label = f"{name}: {model}, our number {ranked.index(model) + 1}"
            yield Row(f"{label}; the paper has {theirs}", round(bic[model] - bic[models[0]], 1), unit="")
        yield from variations(name, alignment)
    for row in bl.rank_summary(tables).head(10).itertuples():
        yield Row(f"median rank of {row.Index}, whose best is {row.best_rank:g}", row.median_rank, unit="")
