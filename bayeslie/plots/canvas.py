"""What all the pictures share: figures, colours, and text that is drawn as it was written."""

import io
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colorizer import ColorizingArtist
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.typing import ColorType

from bayeslie.errors import InputError

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
BLUE, RED, GREY = COLORS[0], COLORS[1], "#b0b0b0"
FONT = 9.0
# A name may hold dollars or underscores, which are not mathematics.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


class Picture(Figure):
    """A figure that Jupyter shows although pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        content = io.BytesIO()
        self.savefig(content, format="png")
        return content.getvalue()


def new_figure(width: float, height: float) -> Figure:
    return Picture(figsize=(width, height), layout="constrained")


def panel(ax: Axes | None, width: float, height: float) -> tuple[Figure, Axes]:
    """The user's axes, or those of a new figure of this size in inches."""
    if not isinstance(ax, Axes | None):
        raise InputError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}.")
    ax = new_figure(width, height).add_subplot() if ax is None else ax
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure, ax


def tidy(ax: Axes, *kept: str) -> None:
    """Small tick labels, and only these sides of the frame."""
    ax.tick_params(labelsize=FONT)
    for side, spine in ax.spines.items():
        spine.set_visible(side in kept)


def inches(names: Iterable[str], size: float = FONT) -> float:
    """About the width of the longest."""
    return 0.62 * size / 72 * max(map(len, names), default=0)


def name_rows(ax: Axes, names: Sequence[str], size: float = FONT) -> None:
    """Label rows 0, 1, ... from the top."""
    ax.set_yticks(range(len(names)), names, fontsize=size, **LITERAL)
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(len(names) - 0.5, -0.5)


def legend(ax: Axes, handles: Sequence[Artist], names: Sequence[str], **options: Any) -> None:
    box = ax.legend(handles, names, frameon=False, fontsize=FONT - 1, title_fontsize=FONT - 1, **options)
    for text in box.get_texts():
        text.set(**LITERAL)


def color_bar(ax: Axes, shading: ScalarMappable | ColorizingArtist, label: str, **options: Any) -> Colorbar:
    bar = ax.figure.colorbar(shading, ax=ax, **options)
    bar.set_label(label, fontsize=FONT, **LITERAL)
    bar.ax.tick_params(labelsize=FONT - 1)
    bar.outline.set_linewidth(0.5)
    return bar


def short_bar(height: float) -> dict[str, Any]:
    """The options of a colour bar that stays short beside a panel of `height` inches."""
    return {"shrink": min(0.9, 2.4 / height), "aspect": 18, "pad": 0.02, "anchor": (0, 1)}


def ink_on(color: ColorType) -> str:
    red, green, blue = to_rgb(color)
    return "black" if 0.3 * red + 0.59 * green + 0.11 * blue > 0.5 else "white"
