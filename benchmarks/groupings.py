"""Probabilities of the 203 groupings of GTR's rates, beside MrBayes's nst=mixed under matched priors."""

import numpy as np
import pandas as pd
from common import Row, load
from peers.mrbayes import jump_among_groupings

import bayeslie as bl

DATA = "thermus_16s"
GENERATIONS = 4_000_000


def group_sizes(code):
    """For each of the six rates, the number of rates in its group."""
    return np.bincount(code)[list(code)]


def matched_priors(model):
    """The total of n tied rates gets the Dirichlet parameter n (a - 1) + 1 = n, as in MrBayes."""
    code = model.substitution.code
    return {"exchangeabilities": bl.Prior("Dirichlet", a=2 - 1 / group_sizes(code))} if max(code) else {}


def proportions(codes):
    return pd.Series(codes).value_counts(normalize=True)


def distance(one, other):
    return one.sub(other, fill_value=0).abs().sum() / 2


def prior_rows(alignment, tree):
    """With no data, MrBayes must visit the groupings evenly, and n tied rates must total Beta(n, 6 - n)."""
    # With no data, MrBayes 3.2.7a often stops on an assertion in its split move. This seed runs through.
    _, codes, rates = jump_among_groupings(alignment, tree, GENERATIONS // 4, data=False)
    sizes = np.array([group_sizes(code) for code in codes])
    every = [base.code for base in bl.list_models("groupings")]
    yield Row(
        "MrBayes's prior: distance of the number of groups from that of equal weights",
        distance(proportions([max(code) for code in codes]), proportions([max(code) for code in every])),
        unit="",
    )
    for size in (1, 2, 4):
        totals = size * rates[sizes == size]
        yield Row(f"total of a group of {size}: our prior mean and MrBayes's", size / 6, totals.mean(), "")
        spread = np.sqrt(size * (6 - size) / (36 * 7))
        yield Row(f"total of a group of {size}: standard deviations", spread, totals.std(), "")


def rows():
    alignment, tree = load(DATA)
    yield from prior_rows(alignment, tree)
    options = {"tree": tree, "rates": "", "priors": matched_priors, "cores": 1, "progressbar": False}
    result = bl.compare(alignment, "groupings", screen=True, random_seed=1, **options)
    weights = result.weights()
    codes = pd.Index([result.models[label].substitution.code for label in weights.index], tupleize_cols=False)
    ours = pd.Series(weights.to_numpy(), codes).sort_values(ascending=False)
    visits = jump_among_groupings(alignment, tree, GENERATIONS)[1]
    theirs, half = proportions(visits), len(visits) // 2
    yield Row(f"{DATA}: posteriors sampled after screening", len(ours), unit="")
    for code, probability in ours.head(5).items():
        yield Row(f"probability of {''.join(map(str, code))}", probability, theirs[code], "")
    yield Row("largest difference of a probability", ours.sub(theirs, fill_value=0).abs().max(), unit="")
    yield Row("total variation distance", distance(ours, theirs), unit="")
    between = distance(proportions(visits[:half]), proportions(visits[half:]))
    yield Row("the same between the halves of MrBayes's chain", between, unit="")
    biased = proportions(jump_among_groupings(alignment, tree, GENERATIONS, default_moves=True)[1])
    yield Row("the same between ours and MrBayes's with its default moves", distance(ours, biased), unit="")
