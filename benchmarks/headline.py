"""Posteriors, LOO and evidence for all 108 models with +G4, beside MrBayes for GTR+G4 alone."""

import numpy as np
from common import Row, cpu_seconds, load
from sampling import ESS, mrbayes_seconds

import bayeslie as bl
from bayeslie.comparison.compare import could_matter

DATA = "laurasiatherian"


def compared(name, models):
    alignment, tree = load(name)
    return bl.compare(alignment, models, tree=tree, cores=1, random_seed=1, progressbar=False)


def screened(result):
    """The labels that screening would have kept, given the same maximum-likelihood fits."""
    problems, fits = zip(*((each.problem, each.fit) for each in result.outcomes.values()), strict=True)
    return result.model_prior.index[could_matter(problems, fits, np.log(result.model_prior.to_numpy()))]


def rows():
    compared("thermus_16s", ["GTR+G4", "RY5.6b+G4"])
    seconds, result = cpu_seconds(lambda: compared(DATA, "all+G4"))
    table, kept = result.table, screened(result)
    yield Row(f"{DATA}: {len(table)} models, beside one to an ESS of {ESS}", seconds, mrbayes_seconds(DATA))
    yield Row("models that converged", table["converged"].sum(), unit="")
    yield Row("smallest ESS", table["ess"].min(), unit="")
    yield Row("largest standard error of a log evidence", table["evidence_se"].max(), unit="")
    yield Row("models that screening keeps", len(kept), unit="")
    for column in ("elpd", "probability"):
        first = table[column].idxmax()
        yield Row(f"it keeps the first by {column}, {first} (1 is yes)", first in kept, unit="")
    for column, name in (("probability", "posterior probability"), ("weight", "stacking weight")):
        yield Row(f"their total {name}", table.loc[kept, column].sum(), unit="")
