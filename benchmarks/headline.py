"""Posteriors, LOO and evidence for all 108 models with +G4, beside MrBayes for GTR+G4 alone."""

from common import Row, cpu_seconds, load
from sampling import ESS, mrbayes_seconds

import bayeslie as bl

DATA = "laurasiatherian"


def compared(name, models):
    alignment, tree = load(name)
    return bl.compare(alignment, models, tree=tree, cores=1, random_seed=1, progressbar=False)


def rows():
    compared("thermus_16s", ["GTR+G4", "RY5.6b+G4"])
    seconds, result = cpu_seconds(lambda: compared(DATA, "all+G4"))
    table = result.table
    yield Row(f"{DATA}: {len(table)} models, beside one to an ESS of {ESS}", seconds, mrbayes_seconds(DATA))
    yield Row("models that converged", table["converged"].sum(), unit="")
    yield Row("smallest ESS", table["ess"].min(), unit="")
    yield Row("largest standard error of a log evidence", table["evidence_se"].max(), unit="")
