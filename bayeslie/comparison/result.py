"""The result of `compare`."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd
import xarray as xr

from bayeslie.catalogue import parse_model
from bayeslie.catalogue.model import Description
from bayeslie.comparison import verdict
from bayeslie.comparison.averaging import average, support
from bayeslie.comparison.lineages import ONE_PROCESS, PriorOverModels, lineages_of
from bayeslie.comparison.outcome import Outcome
from bayeslie.comparison.psis import good_k
from bayeslie.comparison.select import ml_row
from bayeslie.comparison.table import UNSAMPLED, holes_in, tabulate
from bayeslie.comparison.weights import from_logs
from bayeslie.data import Tree
from bayeslie.display import card, frame, rounded, tag, wrapped
from bayeslie.errors import InputError, check_choice
from bayeslie.inference.selection.search import MARGIN
from bayeslie.results.fit import Fit
from bayeslie.seeds import Seed, make_generator

type Weights = str | Mapping[str, float] | None
type ModelPrior = Mapping[str, float] | Callable[[Description], float] | None

_WEIGHTS = {
    "probability": "probability",
    "stacking": "weight",
    "pseudo_bma": "pseudo_bma_weight",
    "waic": "waic_weight",
}
_NEGLIGIBLE_ELPD = 4
_SURE = 0.95
_SHOWN = [
    *("rank", "elpd", "se", "elpd_diff", "dse", "p", "pareto_k", "weight", "probability"),
    *("converged", "log_likelihood", "aic", "bic"),
]


class ByModel[Value](Mapping[str, Value]):
    """A dict by a table's labels, in which any spelling of a model finds it."""

    def __init__(self, values: dict[str, Value], models: Mapping[str, Description]) -> None:
        # On several trees, a model alone does not say which row is meant.
        uses = Counter(models.values())
        self._values, self._labels = values, {models[key]: key for key in values if uses[models[key]] == 1}

    def __getitem__(self, key: str) -> Value:
        try:
            return self._values[key if key in self._values else self._labels[parse_model(key)]]
        except InputError, KeyError:
            raise KeyError(key) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"<results for {', '.join(self)}>"


def check_weights(kind: str | Mapping[str, float]) -> None:
    if not isinstance(kind, Mapping | pd.Series):
        check_choice("weights", kind, (*_WEIGHTS, "aic", "aicc", "bic"))


def masses(given: ModelPrior, models: Mapping[str, Description], missing: float) -> pd.Series:
    """A number for each model, from a dict by any spelling or from a function of the model."""
    result = pd.Series(missing, list(models), dtype=float)
    labels = ByModel({label: label for label in models}, models)
    if callable(given):
        given = {label: given(model) for label, model in models.items()}
    if not isinstance(given, Mapping | pd.Series | None):
        raise InputError(f"Weights of models are a dict or a function, not {given!r}.")
    for key, mass in () if given is None else given.items():
        if key not in labels:
            raise InputError(f"{key!r} is not one of the models compared.")
        if not (isinstance(mass, Real) and 0 <= float(mass) < math.inf):
            raise InputError(f"The weight of {key} must be a number of at least zero, not {mass!r}.")
        result[labels[key]] = mass
    if not result.any():
        raise InputError("At least one model needs a weight above zero.")
    return result / result.sum()


class Comparison:
    """The `table` of a comparison, with each model's posterior in `fits` and its maximum in `ml_fits`."""

    def __init__(
        self, outcomes: dict[str, Outcome], model_prior: ModelPrior = None, finalists: list[str] | None = None
    ) -> None:
        self.outcomes, self.models = outcomes, {label: each.problem.model for label, each in outcomes.items()}
        problems = {label: each.problem for label, each in outcomes.items()}
        self.prior = PriorOverModels(problems, masses(model_prior, self.models, 1.0), finalists)
        self.model_prior, self.searched = self.prior.masses, finalists is not None
        self.table, self.holes = tabulate(outcomes, self.prior), holes_in(outcomes, self.prior.logs)
        ordered = [(label, outcomes[label]) for label in self.table.index]
        self.fits = ByModel(
            {key: each.posterior for key, each in ordered if isinstance(each.posterior, xr.DataTree)},
            self.models,
        )
        self.ml_fits = ByModel(
            {key: each.fit for key, each in ordered if isinstance(each.fit, Fit)}, self.models
        )

    def with_model_prior(self, model_prior: ModelPrior) -> "Comparison":
        """The same fits under another prior over models; see `compare`."""
        return Comparison(self.outcomes, model_prior, self.prior.finalists)

    def weights(self, kind: Weights = None) -> pd.Series:
        """The ranked models' weights.

        The kinds are "probability", "stacking", "pseudo_bma", "waic", "aic", "aicc" and "bic". A dict gives
        weights of your own. The default is the first, or the second if some model has no evidence.
        """
        ranked = self.table[self.table["converged"]]
        if kind is None:
            kind = "probability" if ranked["probability"].notna().all() else "stacking"
        if not isinstance(kind, str):
            return masses(kind, {label: self.models[label] for label in ranked.index}, 0.0)
        check_weights(kind)
        column = ranked[_WEIGHTS[kind]] if kind in _WEIGHTS else from_logs(-ranked[kind].to_numpy() / 2)
        weights = pd.Series(column, ranked.index).dropna()
        if not weights.any():
            raise InputError("No model that has converged has such a weight.")
        return weights.rename(kind)

    def average(
        self,
        weights: Weights = None,
        *,
        draws: int | None = None,
        random_seed: Seed = 0,
    ) -> xr.DataTree:
        """One posterior over all the models, as a reversible-jump chain would give.

        Its coordinate ``model`` labels each draw. No draw is used twice, so by default there are as many
        for each of four chains as the models can supply, up to 1000.
        """
        return average(self.outcomes, self.weights(weights), draws, make_generator(random_seed))

    def support(self, weights: Weights = None) -> pd.DataFrame:
        """The total weight of the models with each property, beside its share of the prior over models."""
        return support(self.models, self.weights(weights), self.model_prior)

    @property
    def tree(self) -> Tree:
        """The tree of the model that leads the table, with its posterior mean or else its fitted lengths."""
        return self.outcomes[self.table.index[0]].tree

    @property
    def doubts(self) -> list[str]:
        """What is wrong with any row."""
        doubts = []
        for label, row in self.table.iterrows():
            outcome = self.outcomes[str(label)]
            if row["status"] == "tried":
                continue
            if row["status"] not in ("ok", "screened"):
                doubts.append(f"{label} is not ranked: {row['status']}.")
            elif (ml_status := ml_row(outcome.fit)["status"]) != "ok":
                doubts.append(f"{label} has no AIC or BIC; maximum likelihood: {str(ml_status).rstrip('.')}.")
            if row["converged"] and row["pareto_k"] > good_k(outcome.n_draws):
                doubts.append(
                    f"The elpd of {label} is in doubt: its Pareto k is high, and no refit has helped."
                )
        return doubts

    @cached_property
    def verdict(self) -> str:
        """The answer, in a few sentences."""
        ranked = self.table[self.table["converged"]]
        if self.holes or ranked.empty:
            leader = f" Of the others, {ranked.index[0]} predicts best." if len(ranked) else ""
            return verdict.unknown_winner(self.holes or list(self.table.index)) + leader
        best = self.outcomes[ranked.index[0]]
        drawn = best.recovered.draws.choose(
            min(verdict.n_replicates(best.problem), best.n_draws), make_generator(0)
        )
        others = {
            label: self.models[label]
            for label in (ranked.index[0], *self.table["bic"].dropna().sort_values().index)
        }
        sentences = [
            *self._ranking(ranked),
            verdict.sites_sentence(best.problem.model),
            self._lineages(ranked),
            verdict.checks_sentence(list(drawn)),
            verdict.iqtree_sentence(others, "ml_fits"),
        ]
        return " ".join(filter(None, sentences))

    def _ranking(self, ranked: pd.DataFrame) -> Iterator[str]:
        yield f"{ranked.index[0]} predicts best of the {len(self.table)} models tried."
        others = ranked.iloc[1:]
        close = others.index[-others["elpd_diff"] < np.maximum(2 * others["dse"], _NEGLIGIBLE_ELPD)]
        yield (
            f"Cross-validation cannot tell it from {verdict.named(list(close))}."
            if len(close)
            else "Cross-validation sets it apart from the others that were sampled." * (len(others) > 0)
        )
        if (probability := ranked["probability"]).notna().all():
            is_best = probability.idxmax() == ranked.index[0]
            likeliest = "The best model" if is_best else probability.idxmax()
            yield f"{likeliest} is the most probable, with {probability.max():.2f} among the models tried."
        tried = self.table.loc[self.table["status"] == "tried", "bic"].dropna()
        if len(tried) and (gap := ranked["bic"].min() - tried.min()) > MARGIN:
            yield (
                f"That leaves out {tried.idxmin()}, whose BIC is lower by {gap:.0f}, but which is too large "
                "to sample by default. Lineages are said to differ only if they do under that one too."
            )

    def _lineages(self, ranked: pd.DataFrame) -> str:
        if all(lineages_of(each) == ONE_PROCESS for each in self.models.values()):
            return verdict.NO_LINEAGES
        weights = self.weights()
        differing = weights[
            [label for label in ranked.index if lineages_of(self.models[label]) != ONE_PROCESS]
        ]
        total, kind = (
            float(differing.sum()),
            "probability" if weights.name == "probability" else "stacking weight",
        )
        return verdict.lineages_sentence(
            self.outcomes[differing.idxmax()].problem if total > 0.5 else None,
            f"{kind} {total:.2f} that they do",
            is_settled=total > _SURE,
            searched=self.searched,
        )

    @property
    def notes(self) -> list[str]:
        """What a reader of the table must also know."""
        notes = self.doubts
        if n_unsampled := int(self.table["status"].isin(UNSAMPLED).sum()):
            notes.append(f"{n_unsampled} more rows were only fitted by maximum likelihood; see the table.")
        shown = [
            each for each in self.outcomes.values() if each.posterior is not None
        ] or self.outcomes.values()
        origins = dict.fromkeys(str(each.problem.sites.origin) for each in shown)
        return [*notes, f"tree: {'; '.join(origins)}"]

    def _shown(self) -> pd.DataFrame:
        return rounded(self.table.loc[~self.table["status"].isin(UNSAMPLED), _SHOWN])

    def __repr__(self) -> str:
        return "\n".join([wrapped(self.verdict), "", self._shown().to_string(), *self.notes])

    def _repr_html_(self) -> str:
        title = "Models, ranked by cross-validation"
        return card(title, tag("p", self.verdict), frame(self._shown()), notes=self.notes)
