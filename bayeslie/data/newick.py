"""The Newick grammar."""

import math
import re
from collections.abc import Callable, Sequence

from bayeslie.data.marks import MARK, split_marks
from bayeslie.data.names import NUMBER, QUOTED, match, unquote
from bayeslie.data.nodes import ROUNDING, Node, assemble, read_inner_label
from bayeslie.data.statements import ROOTING, Statement
from bayeslie.data.tree import Tree

_LABEL = rf"""{QUOTED}|[^\s(),:'"\[][^(),:\[\n]*+"""
_MARKS = rf"(?:(?:{MARK})\s*+)*+"
_NODE = re.compile(
    rf"\s*+(?P<label>{_LABEL})?\s*+(?P<early>{_MARKS})"
    rf"(?::\s*+(?P<length>[^\s(),#${{]*+))?\s*+(?P<late>{_MARKS})"
)
_OPENING = re.compile(r"\s*+\(")
_NUMBER = re.compile(NUMBER)
_DECIMAL_COMMA = re.compile(r"-?[0-9]++,[0-9]++([eE][+-]?[0-9]++)?\s*+[,)]")


def parse_newick(
    source: Statement, known: Sequence[str] = (), translate: Callable[[list[str]], list[str]] = list
) -> Tree:
    """One tree. `translate` turns the labels of all its tips into their names.

    A label among the `known` names is never taken to end in a mark.
    """
    rooted = None
    if flag := re.match(ROOTING, source.text):
        rooted, source = "R" in flag[0].upper(), source.after(flag.end())
    nodes = _nodes(source)
    tips = [node for node in nodes if node.name is not None]
    for tip, name in zip(tips, translate(_take_marks(tips, known)), strict=True):
        tip.name = name
    return assemble(nodes, rooted)


def _nodes(source: Statement) -> list[Node]:
    """With each tip's label as written."""
    text, position = source.text, 0
    if not _OPENING.match(text):
        raise source.error(f"a Newick tree starts with '(', not with {text.strip()[:20]!r}")
    nodes: list[Node] = []
    unclosed, closed = [-1], None
    while True:
        if closed is None and (opening := _OPENING.match(text, position)):
            nodes.append(Node(unclosed[-1]))
            unclosed.append(len(nodes) - 1)
            position = opening.end()
            continue
        found = _NODE.match(text, position)
        assert found  # every part of the pattern is optional
        position, label, marks = found.end(), (found["label"] or "").strip(), found["early"] + found["late"]
        if closed is not None and label:
            text_of_label = unquote(label)
            nodes[closed].inner_name, late = read_inner_label(text_of_label, is_quoted=text_of_label != label)
            marks += late
        if closed == 0:
            nodes[0].marks = marks
            break
        if position == len(text):
            n_open = len(unclosed) - 1
            raise source.error(f"the tree is incomplete: {n_open} of its parentheses never close", -1)
        if text[position] not in ",)":
            raise source.error(f"expected ',' or ')' before {text[position : position + 20]!r}", position)
        if closed is not None:
            nodes[closed].length, nodes[closed].marks = _length(source, found), marks
        elif label:
            nodes.append(Node(unclosed[-1], label, _length(source, found), marks))
        else:
            raise source.error(f"a tip has no name, before {text[position : position + 20]!r}", position)
        closed = unclosed.pop() if text[position] == ")" else None
        position += 1
    if position < len(text):
        raise source.error(
            f"{text[position : position + 20]!r} follows the end of the tree: its parentheses are "
            "unbalanced, or there are several trees with no ';' between them",
            position,
        )
    return nodes


def _take_marks(tips: list[Node], known: Sequence[str]) -> list[str]:
    """The tips' names. Marks that end their labels move to the nodes, unless only they tell tips apart."""
    labels = [str(tip.name) for tip in tips]
    splits = [split_marks(label) for label in labels]
    if any(marks for _, marks in splits):
        are_needed = not known and len({bare for bare, _ in splits}) < len(tips)
        for index, ((bare, marks), place) in enumerate(zip(splits, match(labels, known), strict=True)):
            if bare and place is None and not are_needed:
                labels[index], tips[index].marks = bare, marks + tips[index].marks
    return [unquote(label) for label in labels]


def _length(source: Statement, node: re.Match[str]) -> float:
    text, position = node["length"], node.start("length")
    if text is None:
        return math.nan
    if comma := _DECIMAL_COMMA.match(source.text, position):
        raise source.error(f"{comma[0][:-1]!r} looks like a length with a decimal comma; use '.'", position)
    if not _NUMBER.fullmatch(text):
        raise source.error(f"the branch length {text[:30]!r} is not a number", position)
    if float(text) < -ROUNDING:
        raise source.error(f"the branch length {text} is negative; set it to 0 or leave it out", position)
    return float(text)
