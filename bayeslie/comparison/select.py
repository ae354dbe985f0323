"""Choosing among models by maximum likelihood and information criteria."""

import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayeslie.catalogue import Model, Substitution, parse_model
from bayeslie.catalogue.model import Description, ModelLike
from bayeslie.comparison import verdict
from bayeslie.comparison.lineages import ONE_PROCESS, lineages_of
from bayeslie.comparison.weights import from_logs
from bayeslie.data import AlignmentSource, TreeSource
from bayeslie.data.partitions import PartitionSource
from bayeslie.display import card, tag, wrapped
from bayeslie.errors import ConvergenceWarning, InputError, check_choice
from bayeslie.inference.ml.many import fit_all
from bayeslie.inference.prepare import prepare
from bayeslie.inference.runtime.folder import Folder
from bayeslie.inference.runtime.workers import Workers, working
from bayeslie.inference.selection.search import MARGIN, search_models
from bayeslie.inference.site_models.trials import CRITERIA, count_shifts
from bayeslie.likelihood.build import build_problems, expand
from bayeslie.likelihood.inputs import Outgroup
from bayeslie.results.fit import Fit, criteria
from bayeslie.results.storage import PathLike

if TYPE_CHECKING:
    from distributed import Client

_NEAR = 20.0  # a fit that is not converged, and within so much of the best criterion, could be the best
_WOODHAMS_RATES = ("", "+I", "+G8", "+I+G8")

type Row = dict[str, float | bool | str]


def ml_row(best: Fit | Exception, *, rooted: bool = False, searched: bool = False) -> Row:
    """A fit that has not converged has no criteria.

    With `rooted`, every model is charged for a root; and if it was `searched`, for the place of each shift.
    """
    row: Row = dict.fromkeys(("log_likelihood", "n_parameters", *CRITERIA), np.nan)
    if isinstance(best, Exception):
        return row | {"converged": False, "status": f"failed: {best}"}
    n_parameters = best.n_parameters + (rooted and not best.problem.sites.tree.rooted)
    n_parameters += searched * count_shifts(best.problem)
    row |= {"log_likelihood": best.log_likelihood, "n_parameters": n_parameters}
    if best.converged:
        row |= criteria(best.log_likelihood, n_parameters, best.problem.sites.alignment.n_observed_sites)
    return row | {"converged": bool(best.converged), "status": "ok" if best.converged else "not converged"}


def warn_of(messages: list[str]) -> None:
    if messages:
        more = f" So are {len(messages) - 5} more rows in doubt." * (len(messages) > 5)
        warnings.warn(" ".join(messages[:5]) + more, ConvergenceWarning, 3)


class Selection(pd.DataFrame):
    """The table of `select`, which shows its verdict first. What is computed from it is a plain DataFrame."""

    _metadata = ["fits"]  # noqa: RUF012  (pandas asks for a list)
    fits: dict[str, Fit]

    @property
    def verdict(self) -> str:
        return str(self.attrs.get("verdict", ""))

    def __repr__(self) -> str:
        return f"{wrapped(self.verdict)}\n\n{super().__repr__()}"

    def _repr_html_(self) -> str:
        return card("Models, ranked by maximum likelihood", tag("p", self.verdict)) + (
            super()._repr_html_() or ""
        )


def _holes(fits: Mapping[str, Fit | Exception], best: float, criterion: str) -> list[str]:
    """The fits that failed, or that stopped short and near enough to the best to pass it."""
    return [
        label
        for label, each in fits.items()
        if isinstance(each, Exception) or not (each.converged or getattr(each, criterion) > best + _NEAR)
    ]


def _lineages(table: Selection, searched: bool) -> str:
    """By BIC whatever the criterion, since AIC finds shifts where there are none."""
    scores = table["bic"].dropna()
    differs = np.array(
        [lineages_of(table.fits[label].problem.model) != ONE_PROCESS for label in scores.index]
    )
    if not differs.any():
        return verdict.NO_LINEAGES
    gain = np.min(scores[~differs].to_numpy(), initial=np.inf) - scores[differs].min()
    support = f"BIC is lower by {abs(gain):.1f} if they do{' not' * bool(gain <= 0)}"
    return verdict.lineages_sentence(
        table.fits[scores[differs].idxmin()].problem if gain > 0 else None,
        "no model with one process was fitted" if differs.all() else support,
        is_settled=gain > MARGIN,
        searched=searched,
    )


def _verdict(table: Selection, criterion: str, searched: bool) -> str:
    scores, name = table[criterion].dropna(), {"aicc": "AICc"}.get(criterion, criterion.upper())
    behind, fits = (scores - scores.iloc[0]).fillna(0.0), table.fits
    best, close = fits[scores.index[0]], list(scores.index[1:][behind.iloc[1:] < MARGIN])
    sentences = [
        f"{scores.index[0]} has the best {name} of the {len(table)} models tried.",
        f"Within {MARGIN:.0f} of it, and so not to be told from it: {verdict.named(close)}."
        if close
        else f"No other is within {MARGIN:.0f} of it.",
        verdict.sites_sentence(best.problem.model),
        _lineages(table, searched),
        verdict.checks_sentence([(best.problem, best.values)] * verdict.n_replicates(best.problem)),
        verdict.iqtree_sentence({label: fits[label].problem.model for label in scores.index}, "fits"),
        "The weights are among the models tried.",
    ]
    return " ".join(sentences)


def select(
    alignment: AlignmentSource,
    models: ModelLike | Iterable[ModelLike] | None = None,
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
    """Fit models by maximum likelihood. The table has a row for each, best first by `criterion`.

    Its ``attrs["verdict"]`` gives the answer in a few sentences, and its `fits` has each row's fit.

    Parameters
    ----------
    models, rates, folder, cores, client
        As for `compare`: with no models named, they are searched for. With `rates`, `root_frequencies` or a
        `protocol` alone, the models are the set "all".
    protocol
        "woodhams" follows Woodhams et al. (2015): the neighbour-joining tree on Jukes-Cantor distances,
        rooted at its midpoint; 8 gamma classes; and the same number of edges counted for every model.
    """
    check_choice("criterion", criterion, CRITERIA)
    if check_choice("protocol", protocol, (None, "woodhams")):
        if not (tree is None and outgroup is None):
            raise InputError("The protocol of Woodhams et al. makes and roots its own tree.")
        rates = _WOODHAMS_RATES if rates is None else rates
    searched = all(each is None for each in (models, rates, root_frequencies, protocol))
    labelled = (
        {} if searched else expand("all" if models is None else models, rates, root_frequencies, partitions)
    )
    workers = Workers(cores, client)
    with working():
        inputs = prepare(alignment, tree, outgroup, search=not protocol)
        if searched:
            fits = dict[str, Fit | Exception](search_models(inputs, partitions, criterion, progressbar).fits)
        else:
            problems = build_problems(inputs, labelled.values(), None)
            found = fit_all(problems, workers, Folder(folder, problems), progressbar)
            fits = dict(zip(labelled, found, strict=True))
    rows = [ml_row(each, rooted=bool(protocol), searched=searched) for each in fits.values()]
    table = pd.DataFrame(rows, pd.Index(fits, name="model"))
    holes = _holes(fits, table[criterion].min(), criterion)
    for name in CRITERIA:
        weights = np.nan if holes else from_logs(-table[name].to_numpy() / 2)
        table.insert(len(table.columns) - 2, f"{name}_weight", weights)
    table = Selection(table.astype({"n_parameters": "Int64"}).sort_values(criterion, kind="stable"))
    table.fits = {label: each for label in table.index if isinstance(each := fits[label], Fit)}
    every = [each.problem for each in table.fits.values()] if searched else problems
    sites = max((problem.sites for problem in every), key=lambda each: each.tree.rooted)
    table.attrs = {
        "verdict": verdict.unknown_winner(holes) if holes else _verdict(table, criterion, searched),
        "tree": sites.origin.with_root(sites.tree).to_newick(),
        "tree_origin": str(sites.origin),
    }
    # What a search left far behind is no cause for doubt.
    doubted = table.loc[holes if searched else table.index, "status"]
    warn_of([f"{label} is not ranked: {text}." for label, text in doubted.items() if text != "ok"])
    return table


def _spelt(label: str) -> Description | None:
    """The label of a model with parts or shifts is no model string."""
    try:
        return parse_model(label)
    except InputError:
        return None


def rank_summary(tables: Mapping[str, pd.DataFrame], *, criterion: str = "bic") -> pd.DataFrame:
    """Each base model's ranks over several results of `select`, as in Table 5 of Woodhams et al.

    In each alignment, models are ranked under the site rates of the best one. Mixtures have no rank.
    """
    check_choice("criterion", criterion, CRITERIA)
    if not (
        isinstance(tables, Mapping)
        and tables
        and all(isinstance(each, pd.DataFrame) for each in tables.values())
    ):
        raise InputError("rank_summary needs a dict from the names of alignments to results of select.")
    ranks = {}
    bases: dict[Substitution, str] = {}
    for name, table in tables.items():
        scores = table[criterion].dropna().sort_values(kind="stable")
        models = [model for model in map(_spelt, scores.index) if isinstance(model, Model)]
        kept = [model.substitution for model in models if model.rates == models[0].rates]
        ranks[name] = {bases.setdefault(base, base.name): rank for rank, base in enumerate(kept, 1)}
    each = pd.DataFrame(ranks).rename_axis("model")
    summary = pd.DataFrame({"median_rank": each.median(axis=1), "best_rank": each.min(axis=1)})
    summary["frequency_df"] = pd.Series({label: base.frequency_df for base, label in bases.items()})
    return summary.join(each).sort_values(["median_rank", "best_rank"], kind="stable")
