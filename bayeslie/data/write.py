"""Trees as Newick and NEXUS text."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from numbers import Integral, Real

import numpy as np

from bayeslie.data.names import is_support, quote
from bayeslie.display import TreeLike
from bayeslie.errors import InputError

type Annotations = Mapping[str, Iterable[object]]
type Support = Iterable[float | None] | Mapping[str, Iterable[float | None]]


def trees_to_nexus(trees: Iterable[TreeLike]) -> str:
    """NEXUS text for trees on the same taxa, which one translate table names."""
    trees = list(trees)
    if not trees:
        raise InputError("there are no trees to write")
    taxa = trees[0].taxa
    for number, tree in enumerate(trees, 1):
        if odd := sorted({*tree.taxa} ^ {*taxa}):
            raise InputError(f"trees 1 and {number} have different taxa: only one of them has {odd[0]!r}")
    return _nexus(taxa, [_numbered(tree, taxa, [""] * (tree.n_edges + 1)) for tree in trees])


def annotated_nexus(tree: TreeLike, annotations: Annotations) -> str:
    fields: list[list[str]] = [[] for _ in range(tree.n_edges + 1)]
    for key, values in annotations.items():
        if not isinstance(key, str) or not re.fullmatch(r"[\w%.!-]+", key):
            raise InputError(f"the annotation {key!r} needs a name of letters, digits and _ % . ! - only")
        for node, value in enumerate(_per_node(tree, key, values)):
            if not _is_missing(value):
                fields[node].append(f"{key}={_value(key, value)}")
    comments = [f"[&{','.join(pairs)}]" if pairs else "" for pairs in fields]
    return _nexus(tree.taxa, [_numbered(tree, tree.taxa, comments)])


def joined_support(tree: TreeLike, support: Support | None, spelling: str = ".6g") -> list[str]:
    """Each node's support as text. As in IQ-TREE, "/" joins several measures, and NA stands for a gap."""
    measures = support.values() if isinstance(support, Mapping) else [] if support is None else [support]
    columns = [[*_per_node(tree, "support", each), None] for each in measures]
    labels = [""] * (tree.n_edges + 1)
    for node in range(len(tree.taxa), len(labels)):
        if not _is_missing(values := [column[node] for column in columns]):
            labels[node] = "/".join(_number(value, spelling) for value in values)
    return labels


def support_legend(measures: Iterable[str]) -> str:
    return f"support: {'/'.join(measures)}"


def _number(value: object, spelling: str) -> str:
    if _is_missing(value):
        return "NA"
    if not isinstance(value, Real):
        raise InputError(f"support must be numbers, not {value!r}")
    return format(float(value), spelling)


def supported_newick(tree: TreeLike, support: Support | None, quote_underscores: bool) -> str:
    tips = [quote(name, quote_underscores) for name in tree.taxa]
    inner = map(_inner_label, tree.node_names, joined_support(tree, support), repeat(quote_underscores))
    return _brackets(tree, tips + list(inner)[len(tips) :])


def _inner_label(name: str | None, support: str = "", quote_underscores: bool = True) -> str:
    """As in IQ-TREE, support follows a name after a "/". Only quotes tell a numeric name from support."""
    if name is None:
        return support
    label = f"{name}/{support}" if support else name
    return f"'{label}'" if is_support(label) else quote(label, quote_underscores)


def rooting_flag(tree: TreeLike) -> str:
    return "[&R] " if tree.rooted else "[&U] "


def _brackets(tree: TreeLike, labels: list[str]) -> str:
    lengths = ["" if math.isnan(length) else f":{length!r}" for length in tree.lengths.tolist()] + [";"]
    parts: list[str] = []
    stack: list[int | str] = [tree.n_edges]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            parts.append(item)
        elif item < len(tree.taxa):
            parts.append(labels[item] + lengths[item])
        else:
            stack.append(")" + labels[item] + lengths[item])
            for child in reversed(tree.children[item]):
                stack += [child, ","]
            stack[-1] = "("
    return "".join(parts)


def _numbered(tree: TreeLike, taxa: Sequence[str], comments: list[str]) -> str:
    numbers = {name: number for number, name in enumerate(taxa, 1)}
    tips = [f"{numbers[name]}{comment}" for name, comment in zip(tree.taxa, comments, strict=False)]
    inner = [_inner_label(name) + comment for name, comment in zip(tree.node_names, comments, strict=True)]
    return rooting_flag(tree) + _brackets(tree, tips + inner[len(tips) :])


def _nexus(taxa: Sequence[str], newicks: list[str]) -> str:
    names = [quote(name) for name in taxa]
    lines = ["#NEXUS", "", "begin taxa;", f"\tdimensions ntax={len(taxa)};", "\ttaxlabels"]
    lines += [*(f"\t\t{name}" for name in names), "\t;", "end;", "", "begin trees;", "\ttranslate"]
    lines += [",\n".join(f"\t\t{number} {name}" for number, name in enumerate(names, 1)), "\t;"]
    lines += [f"\ttree tree{number} = {newick}" for number, newick in enumerate(newicks, 1)]
    return "\n".join([*lines, "end;", ""])


def _per_node(tree: TreeLike, what: str, values: object) -> list[object]:
    if hasattr(values, "__array__"):
        values = np.asarray(values).tolist()
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str | Mapping) else None
    if listed is None or len(listed) not in (tree.n_edges, tree.n_edges + 1):
        raise InputError(
            f"{what} needs a list with a value per edge ({tree.n_edges}) or per node ({tree.n_edges + 1})"
            + ("" if listed is None else f", not {len(listed)}")
        )
    return listed


def _is_missing(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_missing, value))
    return value is None or (isinstance(value, Real) and math.isnan(value))


def _value(key: str, value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, Real):
        return str(value) if isinstance(value, Integral) else repr(float(value))
    if isinstance(value, list | tuple | np.ndarray):
        return "{" + ",".join(_value(key, item) for item in value) + "}"
    if not isinstance(value, str) or re.search(r'["\[\]\n]', value):
        raise InputError(
            f"the annotation {key!r} holds {value!r}; use numbers, lists, or one line of text "
            "without square brackets or double quotes"
        )
    return f'"{value}"'
