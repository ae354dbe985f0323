"""The table of a comparison."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bayeslie.comparison.criteria import Units, total_and_error
from bayeslie.comparison.lineages import PriorOverModels
from bayeslie.comparison.outcome import NEGLIGIBLE, Outcome
from bayeslie.comparison.select import Row, ml_row
from bayeslie.comparison.weights import from_logs, pseudo_bma, stacking

COLUMNS = [
    *("rank", "elpd", "se", "elpd_diff", "dse", "p", "pareto_k", "refitted"),
    *("weight", "pseudo_bma_weight", "waic_weight", "elpd_waic"),
    *("log_evidence", "evidence_se", "log_bayes_factor", "probability"),
    *("converged", "status", "rhat", "ess", "log_likelihood", "n_parameters", "aic", "aicc", "bic"),
]
UNSAMPLED = ("screened", "tried")  # ruled out, or passed over by the search


def common_units(every: Sequence[Units]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Sets of observations that no model tells apart: their sizes, and each model's unit for each."""
    if every[0].members is not None:
        kept = np.flatnonzero(every[0].counts)
        return np.ones(len(kept)), [kept] * len(every)
    sites = np.flatnonzero(every[0].counts[every[0].of_site])
    keys = np.zeros(len(sites), np.int64)
    for patterns in {id(units.of_site): units.of_site for units in every}.values():
        keys = np.unique(keys * (patterns.max() + 1) + patterns[sites], return_inverse=True)[1]
    _, examples, counts = np.unique(keys, return_index=True, return_counts=True)
    return counts.astype(float), [units.of_site[sites[examples]] for units in every]


def holes_in(outcomes: Mapping[str, Outcome], log_prior: pd.Series) -> list[str]:
    """The models that were to be sampled, have no rank, and could hold more than a negligible probability."""
    logs = [each.log_evidence + log_prior[label] for label, each in outcomes.items() if each.is_ranked]
    least = np.fmax.reduce(logs, initial=-np.inf) - NEGLIGIBLE
    return [
        label
        for label, each in outcomes.items()
        if each.posterior is not None
        and not each.is_ranked
        and log_prior[label] > -np.inf
        and each.ceiling.log_evidence + log_prior[label] >= least
    ]


def tabulate(outcomes: Mapping[str, Outcome], prior: PriorOverModels) -> pd.DataFrame:
    """A row for each model, best first. Only a posterior that has converged has a rank and weights."""
    rows = [_row(each, searched=prior.finalists is not None) for each in outcomes.values()]
    table = pd.DataFrame(rows, pd.Index(outcomes, name="model"), COLUMNS)
    if prior.finalists is not None:
        table.loc[~table.index.isin(prior.finalists), "status"] = "tried"
    table = table.sort_values(["converged", "elpd", "aic"], ascending=[False, False, True], kind="stable")
    ranked = table.index[table["converged"]]
    if len(ranked):
        counts, patterns = common_units([outcomes[label].units for label in ranked])
        scores = np.array(
            [outcomes[label].scores.loo[at] for label, at in zip(ranked, patterns, strict=True)]
        )
        evidence = table.loc[ranked, "log_evidence"]
        columns = {
            "rank": np.arange(1, len(ranked) + 1),
            "weight": stacking(scores, counts),
            "pseudo_bma_weight": pseudo_bma(scores, counts),
            "waic_weight": from_logs(table.loc[ranked, "elpd_waic"].to_numpy()),
            "log_bayes_factor": evidence - evidence.max(),
            "probability": prior.probabilities(evidence),
        }
        # One model with no evidence could hold any share of the probability.
        if evidence.isna().any() or holes_in(outcomes, prior.logs):
            del columns["probability"]
        for name, column in columns.items():
            table.loc[ranked, name] = column
        table.loc[ranked, ["elpd_diff", "dse"]] = [total_and_error(row - scores[0], counts) for row in scores]
    return table.astype(dict.fromkeys(("rank", "refitted", "n_parameters"), "Int64"))


def _row(outcome: Outcome, *, searched: bool) -> Row:
    row, posterior = ml_row(outcome.fit, searched=searched) | {"converged": False}, outcome.posterior
    if posterior is None:
        return row | {"status": "screened" if row["status"] == "ok" else row["status"]}
    if isinstance(posterior, Exception):
        return row | {"status": f"failed: {posterior}"}
    scores, counts = outcome.scores, outcome.units.counts
    row["elpd"], row["se"] = total_and_error(scores.loo, counts)
    return row | {
        "p": scores.in_sample @ counts - row["elpd"],
        "pareto_k": scores.pareto_k[~scores.refitted].max(initial=-np.inf),
        "refitted": counts @ scores.refitted,
        "elpd_waic": scores.waic @ counts,
        "converged": bool(posterior.attrs["converged"]),
        "status": "ok" if posterior.attrs["converged"] else "not converged",
        **{name: posterior.attrs[name] for name in ("log_evidence", "evidence_se", "rhat", "ess")},
    }
