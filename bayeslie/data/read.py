"""Reading alignments and trees, and telling a file's format from its content."""

import io
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from bayeslie.data import clustal, nexus, objects, paml, phylip
from bayeslie.data.alignment import Alignment
from bayeslie.data.fasta import parse_fasta
from bayeslie.data.files import opened
from bayeslie.data.names import checked_taxa, listing
from bayeslie.data.newick import parse_newick
from bayeslie.data.nexus import TreeText
from bayeslie.data.nexus_matrix import parse_nexus_alignment
from bayeslie.data.statements import statements
from bayeslie.data.tree import Tree
from bayeslie.errors import InputError

# Any stands for the objects of Biopython, DendroPy and cogent3, which need not be installed.
type AlignmentSource = Alignment | Mapping[str, str] | str | os.PathLike[str] | Any
type TreeSource = Tree | str | os.PathLike[str] | Any

_FASTA = re.compile(r"\s*+(;.*+\s*+)*+>")


def read_alignment(source: AlignmentSource) -> Alignment:
    """A DNA alignment from a path, a dict of names and sequences, or Biopython, DendroPy or cogent3.

    The file is FASTA, PHYLIP, NEXUS or Clustal, in UTF-8, and may be gzipped; its suffix is ignored.
    An `Alignment` is returned as it is. Raises `InputError`, naming the file, the place and the cause,
    and warns if a file has rows without data.
    """
    if isinstance(source, Alignment):
        return source
    if not isinstance(source, str | os.PathLike):
        return objects.alignment_from(source)
    prefix = f"{os.fspath(source)}: "
    with opened(source) as text:
        alignment = _parse_alignment(text, prefix)
    if empty := alignment.empty_taxa:
        warnings.warn(f"{prefix}there are only gaps and unknown bases for {listing(empty)}", stacklevel=2)
    return alignment


def read_tree(source: TreeSource, *, taxa: Iterable[str] | None = None) -> Tree:
    """One tree from a path, Newick or NEXUS text, a `Tree`, or Biopython, DendroPy or cogent3.

    With `taxa`, the tips must be exactly those, and are numbered in their order; without, in the order
    written. Raises `InputError`, naming the file, the place and the cause.
    """
    taxa = None if taxa is None else checked_taxa(taxa)
    if isinstance(source, str | os.PathLike):
        with _tree_texts(source) as texts:
            starred = [text for text in texts if text.is_default]
            if len(texts) > 1 and len(starred) != 1:
                raise InputError(
                    f"there are {len(texts)} trees where one is needed; keep only one, "
                    "mark one 'tree *' in a NEXUS file, or choose from read_trees"
                )
            return _parse_tree((starred or texts)[0], taxa)
    if objects.is_tree(source):
        source = objects.tree_from(source)
    if not isinstance(source, Tree):
        raise InputError(
            "a tree is a path, Newick text, a Tree, or one tree from Biopython, DendroPy or cogent3, "
            f"not {type(source).__name__}"
        )
    return source if taxa is None else source.for_taxa(taxa)


def read_trees(source: TreeSource | Iterable[TreeSource], taxa: Iterable[str] | None = None) -> list[Tree]:
    """Every tree of a Newick or NEXUS file or text, or of a collection of what `read_tree` takes."""
    taxa = None if taxa is None else checked_taxa(taxa)
    if isinstance(source, str | os.PathLike):
        with _tree_texts(source) as texts:
            return _each_tree(texts, taxa)
    if isinstance(source, Iterable) and not objects.is_tree(source):
        return _each_tree(source, taxa)
    return _each_tree([source], taxa)


def _each_tree(items: Iterable[TreeSource | TreeText], taxa: tuple[str, ...] | None) -> list[Tree]:
    trees: list[Tree] = []
    for item in items:
        try:
            trees.append(
                _parse_tree(item, taxa) if isinstance(item, TreeText) else read_tree(item, taxa=taxa)
            )
        except InputError as error:
            raise InputError(f"tree {len(trees) + 1}: {error}") from None
    return trees


def _parse_alignment(text: str, prefix: str) -> Alignment:
    if _FASTA.match(text):
        return parse_fasta(text)
    if header := nexus.HEADER.match(text):
        return parse_nexus_alignment(text, header, prefix)
    if header := phylip.HEADER.match(text):
        return phylip.parse_phylip(text, header)
    if header := clustal.HEADER.match(text):
        return clustal.parse_clustal(text, header)
    start = text.lstrip()[:40].split("\n")[0]
    if start.startswith(("(", "[&")):
        raise InputError("this looks like a tree, not an alignment")
    raise InputError(
        f"the file starts with {start!r}, so it is not FASTA ('>'), PHYLIP (the numbers of taxa and "
        "sites), NEXUS ('#NEXUS') or Clustal ('CLUSTAL') in the UTF-8 encoding"
    )


def _parse_tree(text: TreeText, taxa: tuple[str, ...] | None) -> Tree:
    tree = parse_newick(text.newick, text.known or taxa or (), text.translate)
    return tree if taxa is None else tree.for_taxa(taxa)


@contextmanager
def _tree_texts(source: str | os.PathLike[str]) -> Iterator[list[TreeText]]:
    """The trees, not yet parsed, of a file or of text."""
    # Unlike Path.exists, os.path.exists takes text that is too long to be a path.
    if isinstance(source, str) and _is_tree_text(source) and not os.path.exists(source):  # noqa: PTH110
        yield _split_trees(io.StringIO(source, newline=None).read())
    else:
        with opened(source) as text:
            yield _split_trees(text)


def _is_tree_text(text: str) -> bool:
    return text.lstrip().upper().startswith(("(", "[", "#NEXUS")) or text.rstrip().endswith(";")


def _split_trees(text: str) -> list[TreeText]:
    if header := nexus.HEADER.match(text):
        return nexus.tree_texts(text, header)
    if text.lstrip().startswith(">"):
        raise InputError("this looks like an alignment, not a tree")
    text, n_declared = paml.tree_text(text)
    found = list(statements(text))
    if not found:
        raise InputError("there is no tree, only comments or semicolons")
    for stray in found[1:]:
        if "(" not in stray.text:
            parse_newick(found[0])  # a fault in the tree, such as a ';' in a name, is the likelier cause
            raise stray.error(f"{stray.text[:20]!r} follows the ';' that ends the tree")
    if len(found) < n_declared:
        raise InputError(f"the first line declares {n_declared} trees, but there are {len(found)}")
    return [TreeText(newick) for newick in found]
