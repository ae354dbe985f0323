"""Pictures of how models differ in what they predict."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeslie.comparison.result import ByModel, Comparison
from bayeslie.comparison.select import CRITERIA
from bayeslie.display import shortened
from bayeslie.errors import InputError, check_choice, check_count
from bayeslie.plots.canvas import BLUE, COLORS, FONT, GREY, LITERAL, inches, legend, name_rows, panel, tidy

CRITERION_NAMES = {"aic": "AIC", "aicc": "AICc", "bic": "BIC"}
_DEFAULT_MODELS = 5
_COLUMN_POINTS = 56


def weight_name(weights: pd.Series) -> str:
    """What to call a result of `Comparison.weights`."""
    kind = str(weights.name or "given")
    return "posterior probability" if kind == "probability" else f"{CRITERION_NAMES.get(kind, kind)} weight"


def check_selection(table: object) -> pd.DataFrame:
    if not (isinstance(table, pd.DataFrame) and {"bic", "bic_weight"} <= {*table}):
        raise InputError(f"This needs the result of compare or of select, not a {type(table).__name__}.")
    return table


def _ranked(table: pd.DataFrame, column: str) -> pd.DataFrame:
    ranked = table.dropna(subset=column)
    if ranked.empty:
        raise InputError("No model has converged, so none is ranked.")
    return ranked


def plot_comparison(
    result: Comparison | pd.DataFrame, *, most: int = 20, criterion: str = "bic", ax: Axes | None = None
) -> Figure:
    """Each model's elpd less the best one's, with one and two standard errors, and its weights.

    Only the best `most` are drawn. A table from `select` is drawn by its `criterion`, which has no error.
    """
    check_count("most", most)
    check_choice("criterion", criterion, CRITERIA)
    if isinstance(result, Comparison):
        table, columns = result.table, {"probability": "probability", "weight": "stacking"}
        shown = _ranked(table, "rank").head(most)
        gaps, label = shown["elpd_diff"], "elpd less the best model's (bars: 1 and 2 standard errors)"
    else:
        table, columns = check_selection(result), {f"{criterion}_weight": "weight"}
        shown = _ranked(table, criterion).sort_values(criterion, kind="stable").head(most)
        name = CRITERION_NAMES[criterion]
        gaps, label = shown[criterion] - shown[criterion].min(), f"{name} above the best model's"
    names, rows = shortened(shown.index), np.arange(len(shown))
    figure, ax = panel(ax, 5.6 + inches(names), 0.9 + 0.26 * len(names))
    tidy(ax, "bottom")
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.grid(axis="y", color="0.93")
    ax.set_axisbelow(True)
    if "dse" in shown:
        for errors, width in ((2, 1.0), (1, 3.0)):
            ax.hlines(rows, gaps - errors * shown["dse"], gaps + errors * shown["dse"], BLUE, linewidth=width)
    ax.plot(gaps, rows, "o", color=BLUE, markerfacecolor="white", markeredgewidth=1.5, gid="estimates")
    name_rows(ax, names)
    if len(shown) < len(table):
        label += f"\nthe best {len(shown)} of {len(table)} models"
    ax.set_xlabel(label, fontsize=FONT)
    for place, (column, heading) in enumerate(columns.items(), 1):
        style: dict[str, Any] = {"textcoords": "offset points", "ha": "right", "fontsize": FONT}
        right = _COLUMN_POINTS * place
        ax.annotate(heading, (1, 1), (right, 3), xycoords="axes fraction", **style)
        for row, weight in enumerate(shown[column]):
            if np.isnan(weight):
                continue
            style |= {"va": "center", "color": "black" if weight >= 0.005 else "0.55"}
            ax.annotate(f"{weight:.2f}", (1, row), (right, 0), xycoords=ax.get_yaxis_transform(), **style)
    return figure


def _site_scores(result: Comparison, label: str) -> np.ndarray:
    """The elpd of each site. Those of a block share its score, and one with no data has none."""
    outcome = result.outcomes[label]
    units = outcome.units
    scores = np.where(units.counts > 0, outcome.scores.loo, 0.0)[units.of_site]
    return scores if units.members is None else scores / np.bincount(units.of_site)[units.of_site]


def plot_elpd_differences(
    result: Comparison,
    models: str | Iterable[str] | None = None,
    *,
    reference: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Along the alignment, the running sum of each model's elpd less that of the `reference`.

    By default the reference is the best model, and the `models` are the next five. A steady slope is a
    difference that all sites share, and a step is the work of a few. One model alone also shows each site.
    """
    if not isinstance(result, Comparison):
        raise InputError(f"This needs the result of compare, not a {type(result).__name__}.")
    ranked = list(_ranked(result.table, "rank").index)
    labels = ByModel({label: label for label in ranked}, result.models)
    given = [] if models is None else [models] if isinstance(models, str) else list(models)
    for name in (reference or ranked[0], *given):
        if name not in labels:
            raise InputError(f"{name!r} is not one of the ranked models, which are {', '.join(ranked)}.")
    base = labels[reference or ranked[0]]
    chosen = [labels[name] for name in given] or [label for label in ranked if label != base][
        :_DEFAULT_MODELS
    ]
    if not chosen:
        raise InputError("Differences need two ranked models.")
    *names, base_name = shortened([*chosen, base])
    figure, ax = panel(ax, 6.2 + inches(names), 3.2)
    tidy(ax, "left", "bottom")
    baseline, lines = _site_scores(result, base), []
    sites = np.arange(1, len(baseline) + 1)
    for index, label in enumerate(chosen):
        gaps = _site_scores(result, label) - baseline
        lines += ax.plot(sites, gaps.cumsum(), color=COLORS[index % len(COLORS)], linewidth=1.2)
    if len(chosen) == 1:
        lines += ax.plot(sites, gaps, color=GREY, linewidth=0.6, drawstyle="steps-mid", zorder=1)
        names.append("each site")
    ax.axhline(0, color="black", linewidth=0.6, zorder=1)
    ax.margins(x=0)
    ax.set_xlabel("site", fontsize=FONT)
    ax.set_ylabel("running sum of the difference in elpd", fontsize=FONT)
    ax.set_title(f"Against {base_name}; higher is better", fontsize=FONT, loc="left", **LITERAL)
    legend(ax, lines, names, loc="upper left", bbox_to_anchor=(1, 1))
    return figure
