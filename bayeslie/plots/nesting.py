"""The diagram of which models are special cases of which, after Figure 1 of Woodhams et al. (2015)."""

import contextlib
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.typing import LineStyleType

from bayeslie.catalogue import Model, parse_model
from bayeslie.catalogue.model import Description
from bayeslie.catalogue.nesting import immediate, nesting_order
from bayeslie.comparison.result import Comparison
from bayeslie.comparison.select import CRITERIA
from bayeslie.display import shortened
from bayeslie.errors import InputError, check_choice
from bayeslie.plots.canvas import FONT, LITERAL, color_bar, inches, ink_on, legend, panel, short_bar, tidy
from bayeslie.plots.ranking import check_selection, weight_name

type Node = Description | str  # text is a label that names no model

_ROUNDS = 12
_VISIBLE = 0.005
_OUTLINES: tuple[LineStyleType, ...] = (":", "--", "-.", "-")  # by the degrees of freedom of the frequencies


def _support(
    result: Comparison | pd.DataFrame, weights: str | Mapping[str, float] | None
) -> tuple[dict[Node, float], str]:
    """The weight of each base model, summed over its site rates and trees, and what that weight is.

    A composite model stands for itself. Of one in a table, only the label is known.
    """
    if isinstance(result, Comparison):
        by_label = result.weights(weights)
        models = result.models
    else:
        kind = check_choice("weights", weights or "bic", CRITERIA)
        by_label = check_selection(result)[f"{kind}_weight"].dropna().rename(kind)
        models = {label: label for label in result.index}
        for label in models:
            with contextlib.suppress(InputError):
                models[label] = parse_model(label)
    support: dict[Node, float] = {}
    for label, model in models.items():
        node = Model(model.substitution) if isinstance(model, Model) else model
        support[node] = support.get(node, 0.0) + by_label.get(label, 0.0)
    return support, weight_name(by_label)


def _level(node: Node) -> tuple[tuple[float, ...], str]:
    """A key that rises from a model to any that holds it, and the label of its row."""
    if not isinstance(node, Model):
        return (np.inf,), "more"
    base, is_empirical = node.substitution, node.substitution.frequencies == "empirical"
    label = f"{base.edge_parameters} an edge" if base.joint else f"{base.dimension}{' (+F)' * is_empirical}"
    return (base.edge_parameters, base.dimension, not is_empirical), label


def _places(rows: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Across the page, from 0 to 1: each row in the order of the mean place of its nodes' neighbours."""
    near = (links | links.T) + 0.01 * np.eye(len(rows))
    places = np.linspace(0, 1, len(rows))
    for row in [*range(rows.max() + 1), *range(rows.max(), -1, -1)] * _ROUNDS:
        own = np.flatnonzero(rows == row)
        order = np.argsort(near[own] @ places / near[own].sum(axis=1), kind="stable")
        places[own[order]] = (np.arange(len(own)) + 0.5) / len(own)
    # Staggered rows keep a line that skips one from passing behind its boxes.
    return places + np.where(rows % 2, 0.1, -0.1) / np.bincount(rows)[rows]


def plot_nesting(
    result: Comparison | pd.DataFrame,
    *,
    weights: str | Mapping[str, float] | None = None,
    pairing: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """The models, each joined to those just above it that hold it, and shaded by support.

    A box sums the weights of one base model's variants of site rates.

    Parameters
    ----------
    weights
        For a comparison, as in `Comparison.weights`. For a table from `select`,
        "aic", "aicc" or, by default, "bic".
    pairing
        "RY", "WS" or "MK" leaves out the models of the other two pairings.
    """
    support, kind = _support(result, weights)
    others = (
        {"RY", "WS", "MK"} - {pairing} if check_choice("pairing", pairing, (None, "RY", "WS", "MK")) else ()
    )
    nodes = [
        each for each in support if not (isinstance(each, Model) and each.substitution.pairing in others)
    ]
    if not nodes:
        raise InputError("There are no models to draw.")
    known = {index: node for index, node in enumerate(nodes) if not isinstance(node, str)}
    links = np.zeros((len(nodes), len(nodes)), bool)
    links[np.ix_([*known], [*known])] = immediate(nesting_order([*known.values()]))
    levels = sorted({*map(_level, nodes)})
    rows = np.array([levels.index(_level(node)) for node in nodes])
    places, names = _places(rows, links), shortened(nodes, 30)

    size = FONT if np.bincount(rows).max() <= 8 else FONT - 2
    boxes = [inches([name, "0.00"], size) + 0.2 for name in names]
    width = max(boxes[node] * np.count_nonzero(rows == row) for node, row in enumerate(rows))
    height = max(2.6, 0.8 + 0.7 * len(levels))
    figure, ax = panel(ax, max(5.0, 2.0 + 1.1 * width), height)
    tidy(ax)
    points = np.column_stack([places, rows])
    # Lines meet at a stem above or below a box, so one that only passes behind it does not seem to end there.
    stems = np.array([(0, 0.32 if support[node] >= _VISIBLE else 0.22) for node in nodes])
    lines = [
        (points[inner], points[inner] + stems[inner], points[outer] - stems[outer], points[outer])
        for inner, outer in np.argwhere(links)
    ]
    ax.add_collection(LineCollection(lines, colors="0.6", linewidths=0.5, zorder=1))
    shading = ScalarMappable(PowerNorm(0.5, 0, 1), "Blues")
    for node, name, (place, row) in zip(nodes, names, points, strict=True):
        weight = support[node]
        color = tuple(shading.to_rgba(np.array(weight)))
        outline = _OUTLINES[node.substitution.frequency_df if isinstance(node, Model) else -1]
        box = {"boxstyle": "round,pad=0.3", "facecolor": color, "linewidth": 0.6, "linestyle": outline}
        text = f"{name}\n{weight:.2f}" if weight >= _VISIBLE else name
        ax.text(
            place, row, text, ha="center", va="center", size=size, color=ink_on(color), bbox=box, **LITERAL
        )
    ax.set(xlim=(0, 1), ylim=(-0.5, len(levels) - 0.5), xticks=[])
    ax.set_yticks(range(len(levels)), [label for _, label in levels])
    ax.tick_params(length=0)
    ax.set_ylabel("dimension", fontsize=FONT)
    color_bar(ax, shading, kind, ticks=[0, 0.05, 0.25, 0.5, 1], **short_bar(height))
    keys = [Patch(facecolor="white", edgecolor="black", linewidth=0.6, linestyle=each) for each in _OUTLINES]
    title = "degrees of freedom of the base frequencies"
    legend(ax, keys, list("0123"), title=title, ncols=4, loc="upper center", bbox_to_anchor=(0.5, 0))
    return figure
