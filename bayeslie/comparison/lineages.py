"""The ways in which lineages can differ, and a prior over models that is set by them."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from bayeslie.catalogue.model import Description
from bayeslie.comparison.weights import from_logs
from bayeslie.inference.site_models.trials import count_shifts
from bayeslie.likelihood.problem import Problem

ONE_PROCESS = "one process"
# The prior of each kind, whether or not it has a row.
_PRIOR = {ONE_PROCESS: 0.5, "a free root": 0.1, "shifts": 0.1, "RBH": 0.1, "SBH": 0.1, "BH": 0.1}


def lineages_of(model: Description) -> str:
    if model.is_directed:
        return max((each.substitution for each in model.members), key=lambda each: each.edge_parameters).name
    if len(set(model.edge_groups)) > 1:
        return "shifts"
    return "a free root" if any(each.free_root for each in model.members) else ONE_PROCESS


def prior_by_lineages(models: Mapping[str, Description], finalists: list[str]) -> pd.Series:
    """Half for one process and half for the other kinds alike, which the finalists of each kind share."""
    kinds = pd.Series({label: lineages_of(models[label]) for label in finalists})
    masses = kinds.map(_PRIOR) / kinds.map(kinds.value_counts())
    differing = kinds != ONE_PROCESS
    masses[differing] *= _PRIOR[ONE_PROCESS] / masses[differing].sum()
    return masses.reindex(list(models), fill_value=0.0)


def log_places(problem: Problem) -> float:
    """What a model pays because a search chose the edges of its shifts from all of the tree's."""
    n_edges, n_shifts = problem.sites.tree.n_edges, count_shifts(problem)
    return float(np.log((n_edges - np.arange(n_shifts)) / np.arange(1, n_shifts + 1)).sum())


def log_weights(problems: Iterable[Problem], prior: pd.Series, *, searched: bool) -> np.ndarray:
    """What each model's log evidence is raised by, before it is set against the best's."""
    with np.errstate(divide="ignore"):
        if not searched:
            return np.log(prior.to_numpy())
        own = [np.log(_PRIOR[lineages_of(each.model)]) - log_places(each) for each in problems]
        return np.log(prior.to_numpy() > 0, dtype=float) + own


def probabilities(problems: Mapping[str, Problem], log_evidence: pd.Series) -> pd.Series:
    """Each kind of lineages has the evidence of its best row, so the number of its rows changes nothing."""
    logs = log_evidence - [log_places(problems[label]) for label in log_evidence.index]
    kinds = pd.Series([lineages_of(problems[label].model) for label in logs.index], logs.index)
    best = logs.groupby(kinds).max()
    by_kind = pd.Series(from_logs((best + np.log(best.index.map(_PRIOR))).to_numpy()), best.index)
    within = np.exp(logs - kinds.map(best))
    return kinds.map(by_kind) * within / within.groupby(kinds).transform("sum")
