"""The picture of a tree."""

from os import PathLike
from typing import Any, Literal

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayeslie.analysis.rooting import Rooting
from bayeslie.comparison.result import Comparison
from bayeslie.data import Tree, read_tree
from bayeslie.data.write import joined_support, support_legend
from bayeslie.display import has_lengths, shortened, tree_layout
from bayeslie.plots import canvas
from bayeslie.plots.canvas import COLORS, FONT, GREY
from bayeslie.plots.edges import ByEdge, Coloring, coloring_of, supports_of
from bayeslie.results.export import tree_of
from bayeslie.results.fit import Fit

_MOST_NAMED_TAXA = 500
_NARROWEST_SCALE = 1e-6
_LABEL: dict[str, Any] = canvas.LITERAL | {
    "textcoords": "offset points",
    "color": "0.15",
    "zorder": 4,
    "bbox": {"facecolor": "white", "alpha": 0.75, "pad": 0, "linewidth": 0},
}


def _paint(ax: Axes, edges: LineCollection, coloring: Coloring, height: float) -> None:
    values = coloring.values
    edges.set_linewidth(2.2)
    if coloring.groups:
        colors = [COLORS[number % len(COLORS)] for number in range(len(coloring.groups))]
        edges.set_color([GREY if np.isnan(each) else colors[int(each)] for each in values])
        keys = [Line2D([], [], color=color, linewidth=2.2) for color in colors]
        names = shortened(coloring.groups, 24)
        canvas.legend(ax, keys, names, loc="lower left", bbox_to_anchor=(0, 1), ncols=3)
        return
    known = values[~np.isnan(values)]
    low, high = (0, 1) if coloring.is_probability or not len(known) else (known.min(), known.max())
    if high - low <= _NARROWEST_SCALE * abs(high):
        # Rounding error must not look like a difference.
        low, high = low - 0.05, high + 0.05
    reds = ListedColormap(colormaps["YlOrRd"](np.linspace(0.25, 1, 256)))
    # A collection with a colour of its own ignores its array.
    edges.set(edgecolor=None, array=np.ma.masked_invalid(values), norm=Normalize(low, high))
    edges.set_cmap((reds if coloring.is_probability else colormaps["viridis"]).with_extremes(bad=GREY))
    canvas.color_bar(ax, edges, coloring.label, location="left", **canvas.short_bar(height))


def _name_nodes(ax: Axes, tree: Tree, x: list[float], y: list[float], size: float) -> None:
    """To the right of each node, as its support is to the left."""
    nodes = [node for node, name in enumerate(tree.node_names) if name]
    for node, name in zip(nodes, shortened((tree.node_names[node] for node in nodes), 24), strict=True):
        ax.annotate(name, (x[node], y[node]), (2.5, 0), size=size, va="center", style="italic", **_LABEL)


def plot_tree(
    result: Fit | xr.DataTree | Comparison | Rooting | Tree | str | PathLike[str],
    *,
    support: ByEdge | str | Literal[False] | None = None,
    color: ByEdge | str | Literal[False] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """The tree of a fit, a posterior, a comparison or a rooting, or a tree itself.

    Numbers for the edges come by label, as a dict, a Series or a DataArray, or else in the order of the
    tree's edges, which for a posterior is that of its ``edge`` dimension.

    Parameters
    ----------
    support
        Numbers to write on the inner edges, or the name of one of a search's `supports`. By default, all
        those of a tree search or of a posterior over trees.
    color
        Numbers, or "shifts", "root", or "composition": the proportion of G and C that the model expects at
        each edge's lower end. By default "shifts" or "root" for a result that has them.

    False switches either off.
    """
    tree = read_tree(result) if isinstance(result, str | PathLike) else tree_of(result)
    supports, coloring = supports_of(result, tree, support), coloring_of(result, tree, color)
    n_tips, (x, y) = len(tree.taxa), tree_layout(tree)
    names = shortened(tree.taxa[tip] for tip in np.argsort(y[:n_tips])) if n_tips <= _MOST_NAMED_TAXA else []
    size, step = (FONT, 0.25) if n_tips <= 30 else (FONT - 2.5, 0.115)
    height = max(2.4, 0.8 + step * n_tips) if names else 10.0
    inches = (4.6 if n_tips <= 30 else 6.0) + 1.5 * max(0, len(supports) - 1) + 0.8 * (coloring is not None)
    figure, ax = canvas.panel(ax, inches + canvas.inches(names, size), height)

    pairs, right = list(enumerate(tree.parent.tolist())), 1.02 * max(x)
    uprights = [[(x[above], y[above]), (x[above], y[node])] for node, above in pairs]
    levels = [[(x[above], y[node]), (x[node], y[node])] for node, above in pairs]
    width = 1.0 if names else 0.3
    edges = LineCollection(
        levels, colors="black", linewidths=width, capstyle="projecting", gid="edges", zorder=3
    )
    ax.add_collection(LineCollection(uprights, colors="0.55" if coloring else "black", linewidths=width))
    ax.add_collection(edges)
    if coloring:
        _paint(ax, edges, coloring, height)
    if names:
        ax.hlines(y[:n_tips], x[:n_tips], right, "0.8", ":", linewidth=0.6, zorder=1)
    if supports:
        spelling = ".2f" if np.nanmax(np.abs([*supports.values()]), initial=0) <= 1 else ".3g"
        style: dict[str, Any] = _LABEL | {"ha": "right", "va": "bottom"}
        for node, text in enumerate(joined_support(tree, supports, spelling)):
            if text:
                ax.annotate(text, (x[node], y[node]), (-1.5, 1.8), size=size - 1.5, **style)

    if names:
        _name_nodes(ax, tree, x, y, size - 1.5)

    canvas.tidy(ax, *["bottom"] * has_lengths(tree))
    ax.yaxis.tick_right()
    ax.set_yticks([])
    if names:
        canvas.name_rows(ax, names, size)
    ax.set(xlim=(-0.02 * right, right), ylim=(n_tips - 0.3, -0.7))
    notes = ["substitutions per site"] if has_lengths(tree) else ["not to scale"]
    legend = f"\n{support_legend(supports)}" if {*supports} - {"support"} else ""
    ax.set_xlabel("; ".join(notes + ["unrooted"] * (not tree.rooted)) + legend, fontsize=FONT)
    if not has_lengths(tree):
        ax.set_xticks([])
    return figure
