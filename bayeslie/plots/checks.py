"""Pictures of whether a model's assumptions hold."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayeslie.analysis.symmetry import symmetry_tests
from bayeslie.data import AlignmentSource
from bayeslie.display import shortened
from bayeslie.errors import InputError, check_choice, check_proportion
from bayeslie.plots.canvas import BLUE, FONT, GREY, RED, color_bar, inches, name_rows, new_figure, tidy

if TYPE_CHECKING:  # they load the samplers
    from bayeslie.comparison.result import Comparison
    from bayeslie.results.fit import Fit

TESTS = {"bowker": "symmetry", "stuart": "equal composition", "ababneh": "internal symmetry"}
_STATISTICS = {
    "composition": "chi-square of composition across taxa",
    "bowker": "largest Bowker statistic of any pair",
    "multinomial": "multinomial log-likelihood of the patterns",
    "diversity": "mean number of different bases at a site",
}
_P_BOUNDS = (0, 0.0001, 0.001, 0.01, 0.05, 1)
_MOST_RULED_TAXA = 40
_MOST_NAMED_TAXA = 120
_MOST_POINTS = 2000


def _heat_map(ax: Axes, taxa: pd.Index, table: pd.DataFrame, test: str, level: float, size: float) -> None:
    one, other = (taxa.get_indexer(pd.Index(table[column])) for column in ("taxon_a", "taxon_b"))
    rows, columns = np.maximum(one, other), np.minimum(one, other)
    cells = np.full((len(taxa), len(taxa)), np.nan)
    cells[rows, columns] = table[f"{test}_p"]
    colors = ListedColormap([*colormaps["OrRd"]([0.95, 0.72, 0.5, 0.25]), (0.9, 0.9, 0.9, 1)])
    norm = BoundaryNorm(_P_BOUNDS, colors.N)
    image = ax.imshow(cells, cmap=colors, norm=norm, interpolation="nearest", aspect="auto")
    tidy(ax)
    if len(taxa) <= _MOST_RULED_TAXA:
        borders = np.arange(0.5, len(taxa) - 1)
        for draw in (ax.hlines, ax.vlines):
            draw(borders, -0.5, len(taxa) - 0.5, "white", linewidth=0.8)
    if len(taxa) <= _MOST_NAMED_TAXA:
        rejected = table[f"{test}_p_adjusted"].to_numpy() < level
        dot: dict[str, Any] = {"markerfacecolor": "white", "markeredgecolor": "black", "markeredgewidth": 0.3}
        ax.plot(columns[rejected], rows[rejected], "o", markersize=size / 2.2, gid="rejected", **dot)
        name_rows(ax, [f"{name}  {number}" for number, name in enumerate(shortened(taxa), 1)], size)
        numbers = range(0, len(taxa), 1 if len(taxa) <= 16 else 5)
        ax.set_xticks(numbers, [str(number + 1) for number in numbers])
        ax.set_xlabel(f"taxon (dots: p < {level:g} after Holm's correction)", fontsize=FONT)
    else:
        ax.set_xlabel("taxon", fontsize=FONT)
    color_bar(ax, image, "p", cax=ax.inset_axes((0.72, 0.62, 0.035, 0.36)), format="%g")


def _pp_plot(ax: Axes, p_values: np.ndarray) -> None:
    ranks = np.unique(np.linspace(0, len(p_values) - 1, _MOST_POINTS).round().astype(int))
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    ax.plot((ranks + 1) / (len(p_values) + 1), np.sort(p_values)[ranks], ".", color=BLUE, markersize=4)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    ax.set_xlabel("expected p", fontsize=FONT)
    ax.set_ylabel("observed p", fontsize=FONT)
    tidy(ax, "left", "bottom")


def plot_symmetry(
    alignment: AlignmentSource | pd.DataFrame, *, test: str = "bowker", level: float = 0.05
) -> Figure:
    """The p-value of each pair of taxa as a heat map, and all of them against a uniform distribution.

    It takes an alignment or the table from `symmetry_tests`. `test` is "bowker", "stuart" or "ababneh".
    Points under the diagonal count against the null, but pairs share edges and so stray together.
    """
    check_choice("test", test, tuple(TESTS))
    check_proportion("level", level)
    table = alignment if isinstance(alignment, pd.DataFrame) else symmetry_tests(alignment)
    if table.empty or not {"taxon_a", "taxon_b", f"{test}_p", f"{test}_p_adjusted"} <= {*table}:
        raise InputError("This needs an alignment, or rows of the table from symmetry_tests.")
    taxa = pd.Index(pd.concat([table["taxon_a"], table["taxon_b"]]).unique())
    is_named = len(taxa) <= _MOST_NAMED_TAXA
    side = float(np.clip(0.13 * len(taxa), 3.0, 8.0)) if is_named else 5.0
    size = min(FONT, 0.85 * 72 * side / len(taxa))
    figure = new_figure(side + 3.9 + is_named * inches(shortened(taxa), size), side + 0.8)
    left, right = figure.subplots(1, 2, width_ratios=[side, 2.8])
    _heat_map(left, taxa, table, test, level, size)
    _pp_plot(right, table[f"{test}_p"].to_numpy())
    figure.suptitle(f"{test.title()}'s test of {TESTS[test]}", fontsize=FONT + 1)
    return figure


def plot_checks(result: "xr.DataTree | Fit | Comparison", **options: Any) -> Figure:
    """Each statistic of the alignment, as a line on the histogram of its replicates.

    `result` comes from `predictive_checks`, or is passed to it with the `options`.
    """
    if not (isinstance(result, xr.DataTree) and "summary" in result):
        from bayeslie.analysis.adequacy import predictive_checks  # it loads the samplers

        result = predictive_checks(result, **options)
    elif options:
        raise InputError(f"These checks are finished, so {', '.join(options)} cannot apply.")
    figure = new_figure(7.0, 4.4)
    for ax, (name, label) in zip(figure.subplots(2, 2).flat, _STATISTICS.items(), strict=True):
        summary = result["summary"].to_dataset().sel(statistic=name)
        color, verdict = ("black", "passed") if summary["passed"] else (RED, "failed")
        ax.hist(
            result["posterior_predictive"].to_dataset()[name].values.ravel(), bins=20, color=BLUE, alpha=0.45
        )
        ax.axvline(float(summary["observed"]), color=color, linewidth=1.6)
        ax.set_title(
            f"{name}: p = {float(summary['p']):.3f}, {verdict}", fontsize=FONT, color=color, loc="left"
        )
        ax.set_xlabel(label, fontsize=FONT)
        ax.set_yticks([])
        ax.xaxis.set_major_locator(MaxNLocator(5))
        tidy(ax, "bottom")
    figure.supxlabel("bars: replicates from the model; line: the alignment", fontsize=FONT - 1, color="0.35")
    return figure
