"""The ways in which lineages can differ, and a prior over models that is set by them."""

from collections.abc import Mapping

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


def _log_places(problem: Problem) -> float:
    """What a model pays because a search chose the edges of its shifts from all of the tree's."""
    n_edges, n_shifts = problem.sites.tree.n_edges, count_shifts(problem)
    return float(np.log((n_edges - np.arange(n_shifts)) / np.arange(1, n_shifts + 1)).sum())


class PriorOverModels:
    """The `given` weights; or after a search, which has `finalists`, those times the prior of the lineages.

    `masses` sum to one, and `logs` are what each log evidence is raised by before it is set against others.
    """

    def __init__(
        self, problems: Mapping[str, Problem], given: pd.Series, finalists: list[str] | None
    ) -> None:
        self.given, self.finalists, self.masses = given, finalists, given
        with np.errstate(divide="ignore"):
            self.logs = np.log(given)
        # In a list, every row is a kind of its own.
        self._kinds = given.index.to_series()
        if finalists is not None:
            self._kinds = kinds = pd.Series(
                {label: lineages_of(each.model) for label, each in problems.items()}
            )
            masses = given * kinds.map(_PRIOR) / kinds.map(kinds.value_counts())
            self.masses = masses / masses.sum()
            self.logs += np.log(kinds.map(_PRIOR)) - [_log_places(each) for each in problems.values()]

    def probabilities(self, log_evidence: pd.Series) -> pd.Series:
        """A kind has the evidence of its best row, so the number of its rows changes nothing."""
        logs, kinds = log_evidence + self.logs[log_evidence.index], self._kinds[log_evidence.index]
        best = logs.groupby(kinds).max()
        within = np.exp(logs - kinds.map(best.clip(lower=-1e300)))
        shares = (within / within.groupby(kinds).transform("sum")).fillna(0.0)
        return kinds.map(pd.Series(from_logs(best.to_numpy()), best.index)) * shares
