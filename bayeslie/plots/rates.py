"""The picture of a rate matrix."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeslie.analysis.rooting import Rooting
from bayeslie.comparison.result import Comparison
from bayeslie.data import BASES
from bayeslie.data.names import listing
from bayeslie.display import shortened
from bayeslie.errors import InputError, check_proportion
from bayeslie.plots.canvas import FONT, LITERAL, color_bar, ink_on, panel, tidy
from bayeslie.results.fit import Fit
from bayeslie.results.labels import arranged


def _matrices(result: Fit | xr.DataTree | Comparison | Rooting) -> tuple[dict[str | None, xr.DataArray], str]:
    """Each rate matrix by its part, group or edge, or by None if it is the only one; and the model's name."""
    if isinstance(result, Comparison | Rooting):
        result = result.average()
    if isinstance(result, Fit):
        source, model = result.parameters, result.model
    elif isinstance(result, xr.DataTree) and "posterior" in result:
        source, model = (
            arranged(result.children["posterior"], {"from_base": BASES, "to_base": BASES}),
            result.attrs.get("model", ""),
        )
    else:
        raise InputError(f"This needs a fit, a posterior or a comparison, not a {type(result).__name__}.")
    matrices: dict[str | None, xr.DataArray] = {}
    for name, array in source.data_vars.items():
        if str(name).startswith("rate_matrix"):
            owner = str(name).removeprefix("rate_matrix")[1:]
            if dim := next((each for each in ("group", "edge") if each in array.dims), None):
                prefix = f"{owner}:" * bool(owner)
                matrices |= {f"{prefix}{label}": array.sel({dim: label}) for label in array[dim].values}
            else:
                matrices[owner or None] = array
    if not matrices:
        raise InputError(f"This result ({model}) has no rate matrix.")
    return matrices, model


def plot_rate_matrix(
    result: Fit | xr.DataTree | Comparison | Rooting,
    *,
    of: str | None = None,
    prob: float = 0.95,
    ax: Axes | None = None,
) -> Figure:
    """The rates of a fit, or their means and equal-tailed intervals of probability `prob`.

    A comparison gives the average over its models. Where there are several matrices, `of` names a part, a
    component such as "c1", a group or an edge; a group within a part or component is written "c1:group".
    """
    check_proportion("prob", prob)
    matrices, model = _matrices(result)
    if of not in matrices:
        choices = listing([name for name in matrices if name])
        raise InputError(
            f"Choose a matrix with of=, from {choices}." if choices else "There is only one matrix."
        )
    draws = matrices[of].transpose(..., "from_base", "to_base").values.reshape(-1, 4, 4)
    mean, (lower, upper) = draws.mean(axis=0), np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    figure, ax = panel(ax, 5.2, 4.3)
    tidy(ax)
    image = ax.imshow(np.ma.masked_where(np.eye(4) > 0, mean), cmap="Blues", vmin=0)
    for cell in np.ndindex(4, 4):
        ink = "0.4" if cell[0] == cell[1] else ink_on(tuple(image.to_rgba(mean[cell])))
        style: dict[str, Any] = {"ha": "center", "va": "center", "color": ink}
        row, column = cell
        ax.text(column, row - 0.1 * (len(draws) > 1), f"{mean[cell]:.3f}", fontsize=FONT + 1, **style)
        if len(draws) > 1:
            ax.text(column, row + 0.17, f"{lower[cell]:.2f} to {upper[cell]:.2f}", fontsize=FONT - 2, **style)
    ax.set_xticks(range(4), BASES)
    ax.set_yticks(range(4), BASES)
    ax.tick_params(length=0)
    ax.set_xlabel("to", fontsize=FONT)
    ax.set_ylabel("from", fontsize=FONT)
    kind = f"means and {100 * prob:g}% intervals" if len(draws) > 1 else "point estimates"
    title = ", ".join(shortened(filter(None, (model, of)), 30))
    ax.set_title(f"{title}\n{kind}".strip(), fontsize=FONT, **LITERAL)
    color_bar(ax, image, "rate", shrink=0.8)
    return figure
