"""Results as text and as HTML. Whatever is not `Html` already is escaped."""

import html
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

_DECIMALS = {"pareto_k": 2, "probability": 3, "rhat": 3, "ess": 0, "log_likelihood": 2, "evidence_se": 2}
_DECIMALS |= {"share_of_length": 3}
_CELL = "padding:2px 10px;vertical-align:top;text-align:"
_BASE_COLORS = {"A": "#009e7355", "C": "#0072b255", "G": "#e69f0055", "T": "#cc79a755"}
_MOST_DRAWN_TAXA = 300


class TreeLike(Protocol):
    """What drawing and writing need of a `Tree`, whose methods call them."""

    @property
    def taxa(self) -> tuple[str, ...]: ...
    @property
    def parent(self) -> "np.ndarray": ...
    @property
    def lengths(self) -> "np.ndarray": ...
    @property
    def rooted(self) -> bool: ...
    @property
    def node_names(self) -> tuple[str | None, ...]: ...
    @property
    def n_edges(self) -> int: ...
    @property
    def children(self) -> list[list[int]]: ...


def rounded(table: "pd.DataFrame") -> "pd.DataFrame":
    """A table of models with each cell as text, to as many decimals as mean something."""
    text = table.astype(str)
    for name in table.select_dtypes(float):
        decimals = 3 if str(name).endswith("weight") else _DECIMALS.get(str(name), 1)
        text[name] = table[name].map(f"{{:.{decimals}f}}".format)
    return text.where(table.notna(), "-").rename_axis(None)


def printable(text: object) -> str:
    """Without the control characters that a terminal would obey and that XML forbids."""
    return "".join(each if each.isprintable() else " " for each in str(text))


def shortened(names: Iterable[object], most: int = 48) -> list[str]:
    """Long names lose their middles, unless two would then read the same."""
    whole = [printable(name) for name in names]
    tail = most // 3
    short = [name if len(name) <= most else f"{name[: most - tail - 1]}…{name[-tail:]}" for name in whole]
    return short if len(set(short)) == len(set(whole)) else whole


class Html(str):
    """Markup that is safe as it stands."""


def join(parts: Iterable[object]) -> Html:
    return Html("".join(part if isinstance(part, Html) else html.escape(str(part)) for part in parts))


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """An element. In an attribute's name, an underscore stands for a hyphen and a last one is dropped."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"'
        for key, value in attributes.items()
    )
    closing = "" if name in ("img", "meta") else f"{join(children)}</{name}>"
    return Html(f"<{name}{written}>{closing}")


def _row(label: object, cells: Iterable[object], side: str, kind: str = "td") -> Html:
    return tag(
        "tr", tag("th", label, style=f"{_CELL}left"), *(tag(kind, each, style=_CELL + side) for each in cells)
    )


def scrolling(*children: object) -> Html:
    return tag("div", *children, style="overflow:auto;max-height:36em", class_="scrolling")


def grid(header: Iterable[object], rows: Iterable[Sequence[object]]) -> Html:
    """A table whose rows each start with their label."""
    body = (_row(row[0], row[1:], "right") for row in rows)
    return scrolling(tag("table", tag("thead", _row("", header, "right", "th")), tag("tbody", *body)))


def frame(table: "pd.DataFrame") -> Html:
    return grid(table.columns, table.itertuples(name=None))


def facts(named: Mapping[str, object]) -> Html:
    """A table of names and values, without those that are None or empty."""
    return tag(
        "table", *(_row(name, [each], "left") for name, each in named.items() if each not in (None, ""))
    )


def wrapped(text: str) -> str:
    """For a terminal. The name of a model is never broken."""
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


def card(title: str, *parts: object, notes: Iterable[str] = ()) -> str:
    """What `_repr_html_` returns. Its classes keep Jupyter from reading dollars in names as mathematics."""
    lines = (tag("div", note) for note in notes)
    return str(tag("div", tag("strong", title), *parts, *lines, class_="tex2jax_ignore mathjax_ignore"))


def numbers(array: "np.ndarray", labels: Sequence[Iterable[object]]) -> str:
    """A number, a labelled vector or a labelled matrix; with more dimensions, one for each first label."""
    if len(labels) > 2:
        return facts(
            {str(name): numbers(each, labels[1:]) for name, each in zip(labels[0], array, strict=True)}
        )
    if len(labels) == 2:
        rows = zip(labels[0], array, strict=True)
        return grid(labels[1], ([name, *(f"{each:.4f}" for each in row)] for name, row in rows))
    if labels:
        return ", ".join(f"{name} {each:.4f}" for name, each in zip(labels[0], array, strict=True))
    return f"{float(array):.4g}"


def alignment_text(title: str, rows: Mapping[str, str], notes: Iterable[str]) -> str:
    width = max(map(len, rows))
    return "\n".join([title, *(f"{name:{width}}  {text}" for name, text in rows.items()), *notes])


def alignment_html(title: str, rows: Mapping[str, str], notes: Iterable[str]) -> str:
    def colored(base: str) -> str:
        return tag("span", base, style=f"background:{_BASE_COLORS[base]}") if base in _BASE_COLORS else base

    style = "font-family:monospace;white-space:pre"
    shown = facts({name: tag("span", *map(colored, text), style=style) for name, text in rows.items()})
    return card(title, scrolling(shown), notes=notes)


def has_lengths(tree: TreeLike) -> bool:
    return bool(tree.lengths.sum() > 0)  # false also if any is NaN


def tree_layout(tree: TreeLike) -> tuple[list[float], list[float]]:
    """Each node's distance from the root, and its row. A tree without lengths has its tips in line."""
    children, n_tips, parent = tree.children, len(tree.taxa), tree.parent.tolist()
    sizes, heights = [1] * len(children), [0.0] * len(children)
    for node in range(n_tips, len(children)):
        sizes[node] = sum(sizes[child] for child in children[node])
        heights[node] = 1 + max(heights[child] for child in children[node])
    depths, rows = [heights[-1] - height for height in heights], [0.0] * len(children)
    if has_lengths(tree):
        for node in reversed(range(tree.n_edges)):
            depths[node] = depths[parent[node]] + float(tree.lengths[node])
    for node in reversed(range(n_tips, len(children))):
        first = rows[node]
        for child in sorted(children[node], key=sizes.__getitem__):
            rows[child], first = first, first + sizes[child]
    for node in range(n_tips, len(children)):
        own = [rows[child] for child in children[node]]
        rows[node] = (min(own) + max(own)) / 2
    return depths, rows


def tree_text(tree: TreeLike, width: int = 40) -> str:
    """An outline, roughly to scale, with a line for each taxon."""
    if len(tree.taxa) > _MOST_DRAWN_TAXA:
        return repr(tree)
    depths, rows = tree_layout(tree)
    scale, names = width / max(depths), shortened(tree.taxa)
    lines, waiting = [repr(tree)], [(tree.n_edges, 0, "", "")]
    while waiting:
        node, column, line, margin = waiting.pop()
        step = max(0, round(depths[node] * scale) - column)
        line, margin = line + "─" * step, margin + " " * step
        if node < len(names):
            lines.append(f"{line} {names[node]}")
            continue
        first, *middle, last = sorted(tree.children[node], key=rows.__getitem__)
        column += step + 1
        waiting.append((last, column, f"{margin}└", f"{margin} "))
        waiting += [(child, column, f"{margin}├", f"{margin}│") for child in reversed(middle)]
        waiting.append((first, column, f"{line}┬", f"{margin}│"))
    return "\n".join(lines)


def tree_picture(tree: TreeLike, by_node: Sequence[str] = (), width: int = 320, step: int = 16) -> Html:
    """An SVG drawing, with a scale bar if the tree has lengths, and inner nodes' names and text `by_node`."""
    if len(tree.taxa) > _MOST_DRAWN_TAXA:
        return tag("div", f"A tree of over {_MOST_DRAWN_TAXA} taxa is drawn only by plot_tree.")
    depths, rows = tree_layout(tree)
    scale, names = width / max(depths), shortened(tree.taxa)
    x, y = [round(4 + depth * scale, 1) for depth in depths], [round(step * (row + 0.7), 1) for row in rows]
    path = "".join(f"M{x[above]} {y[above]}V{y[node]}H{x[node]}" for node, above in enumerate(tree.parent))
    labels = [(name, x[tip], y[tip]) for tip, name in enumerate(names)]
    texts = (" ".join(shortened(filter(None, pair))) for pair in zip_longest(tree.node_names, by_node))
    inner = [(text, x[node], y[node]) for node, text in enumerate(texts) if text and node >= len(names)]
    if has_lengths(tree):
        bar, bottom = 10 ** math.floor(math.log10(max(depths) / 2)), step * (len(names) + 0.9)
        path += f"M4 {bottom:.1f}h{bar * scale:.1f}"
        labels.append((f"{bar:g}", 4 + bar * scale, bottom))
    picture = tag(
        "svg",
        tag("path", d=path, fill="none", stroke="currentColor"),
        *(tag("text", text, x=f"{left + 4:.1f}", y=f"{top + 4:.1f}") for text, left, top in labels),
        *(
            tag("text", text, x=f"{left + 3:.1f}", y=f"{top + 3:.1f}", font_size=9, opacity=0.75)
            for text, left, top in inner
        ),
        width=width + 20 + 8 * max(map(len, names)),
        height=step * (len(names) + 2),
        style="font:12px sans-serif;fill:currentColor;max-width:none",
    )
    return scrolling(picture)
