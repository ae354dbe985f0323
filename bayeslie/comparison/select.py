"""Choosing among models by maximum likelihood and information criteria."""

import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayeslie.catalogue import Model, Substitution, parse_model
from bayeslie.catalogue.model import ModelLike
from bayeslie.comparison.weights import from_logs
from bayeslie.data import AlignmentSource, TreeSource
from bayeslie.data.partitions import PartitionSource
from bayeslie.errors import ConvergenceWarning, InputError, check_choice
from bayeslie.inference.ml.many import fit_all
from bayeslie.inference.prepare import prepare
from bayeslie.inference.runtime.folder import Folder
from bayeslie.inference.runtime.workers import Workers, working
from bayeslie.likelihood.build import build_problems, expand
from bayeslie.likelihood.inputs import Outgroup
from bayeslie.results.fit import Fit, criteria
from bayeslie.results.storage import PathLike

if TYPE_CHECKING:
    from distributed import Client

CRITERIA = ("aic", "aicc", "bic")
_WOODHAMS_RATES = ("", "+I", "+G8", "+I+G8")

type Row = dict[str, float | bool | str]


def ml_row(best: Fit | Exception, *, rooted: bool = False) -> Row:
    """A fit that has not converged has no criteria. With `rooted`, every model is charged for a root."""
    row: Row = dict.fromkeys(("log_likelihood", "n_parameters", *CRITERIA), np.nan)
    if isinstance(best, Exception):
        return row | {"converged": False, "status": f"failed: {best}"}
    n_parameters = best.n_parameters + (rooted and not best.problem.sites.tree.rooted)
    row |= {"log_likelihood": best.log_likelihood, "n_parameters": n_parameters}
    if best.converged:
        row |= criteria(best.log_likelihood, n_parameters, best.problem.sites.alignment.n_observed_sites)
    return row | {"converged": bool(best.converged), "status": "ok" if best.converged else "not converged"}


def warn_of(messages: list[str]) -> None:
    if messages:
        more = f" So are {len(messages) - 5} more rows in doubt." * (len(messages) > 5)
        warnings.warn(" ".join(messages[:5]) + more, ConvergenceWarning, 3)


def select(
    alignment: AlignmentSource,
    models: ModelLike | Iterable[ModelLike] = "all",
    *,
    tree: TreeSource | None = None,
    rates: str | Iterable[str] | None = None,
    outgroup: Outgroup = None,
    root_frequencies: str | None = None,
    partitions: PartitionSource | None = None,
    criterion: str = "bic",
    protocol: str | None = None,
    folder: PathLike | None = None,
    cores: int | None = None,
    client: "Client | None" = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Fit every model by maximum likelihood. The table has a row for each, best first by `criterion`.

    Parameters
    ----------
    models, rates, folder, cores, client
        As for `compare`.
    protocol
        "woodhams" follows Woodhams et al. (2015): the neighbour-joining tree on Jukes-Cantor distances,
        rooted at its midpoint; 8 gamma classes; and the same number of edges counted for every model.
    """
    check_choice("criterion", criterion, CRITERIA)
    if check_choice("protocol", protocol, (None, "woodhams")):
        if not (tree is None and outgroup is None):
            raise InputError("The protocol of Woodhams et al. makes and roots its own tree.")
        rates = _WOODHAMS_RATES if rates is None else rates
    labelled, workers = expand(models, rates, root_frequencies, partitions), Workers(cores, client)
    with working():
        inputs = prepare(alignment, tree, outgroup, search=not protocol)
        problems = build_problems(inputs, labelled.values(), None)
        fits = fit_all(problems, workers, Folder(folder, problems), progressbar)
    table = pd.DataFrame(
        [ml_row(each, rooted=bool(protocol)) for each in fits], pd.Index(labelled, name="model")
    )
    for name in CRITERIA:
        table.insert(len(table.columns) - 2, f"{name}_weight", from_logs(-table[name].to_numpy() / 2))
    table = table.astype({"n_parameters": "Int64"}).sort_values(criterion, kind="stable")
    sites = max((problem.sites for problem in problems), key=lambda each: each.tree.rooted)
    table.attrs = {"tree": sites.tree.to_newick(), "tree_origin": str(sites.origin)}
    warn_of([f"{label} is not ranked: {text}." for label, text in table["status"].items() if text != "ok"])
    return table


def rank_summary(tables: Mapping[str, pd.DataFrame], *, criterion: str = "bic") -> pd.DataFrame:
    """Each base model's ranks over several results of `select`, as in Table 5 of Woodhams et al.

    In each alignment, models are ranked under the site rates of the best one. Mixtures have no rank.
    """
    check_choice("criterion", criterion, CRITERIA)
    if not (isinstance(tables, Mapping) and {type(each) for each in tables.values()} == {pd.DataFrame}):
        raise InputError("rank_summary needs a dict from the names of alignments to results of select.")
    ranks = {}
    bases: dict[Substitution, str] = {}
    for name, table in tables.items():
        scores = table[criterion].dropna().sort_values(kind="stable")
        models = [model for model in map(parse_model, scores.index) if isinstance(model, Model)]
        kept = [model.substitution for model in models if model.rates == models[0].rates]
        ranks[name] = {bases.setdefault(base, base.name): rank for rank, base in enumerate(kept, 1)}
    each = pd.DataFrame(ranks).rename_axis("model")
    summary = pd.DataFrame({"median_rank": each.median(axis=1), "best_rank": each.min(axis=1)})
    summary["frequency_df"] = pd.Series({label: base.frequency_df for base, label in bases.items()})
    return summary.join(each).sort_values(["median_rank", "best_rank"], kind="stable")
