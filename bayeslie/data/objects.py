"""Alignments and trees held by Biopython, DendroPy and cogent3, known by their attributes alone."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from bayeslie.data.alignment import Alignment
from bayeslie.data.alphabet import letter_for, squeeze
from bayeslie.data.names import unquote
from bayeslie.data.nodes import Node, assemble, read_inner_label
from bayeslie.data.site_sets import SiteSets, checked_sites
from bayeslie.data.tree import Tree
from bayeslie.errors import InputError

if TYPE_CHECKING:
    import dendropy
    from Bio.Phylo.BaseTree import Clade

type Described[Item] = tuple[list[Item], str | None, float | None]  # a node's children, label and length


def alignment_from(source: Any) -> Alignment:
    if _has(source, "taxon_namespace", "character_subsets"):
        return _dendropy_alignment(source)
    if _has(source, "moltype", "names", "to_dict"):  # cogent3
        _check_kind(source.moltype.label)
        rows = list(source.to_dict().items())
    elif isinstance(source, Mapping):
        rows = list(source.items())
    elif _has(source, "sequences", "coordinates"):  # Bio.Align, whose records lack the gaps
        rows = list(zip(_record_names(source.sequences, source), source, strict=True))
    else:
        records = list(source) if isinstance(source, Iterable) else [source]
        rows = list(zip(_record_names(records, source), records, strict=True))
    return Alignment.from_rows([(name, _text(name, sequence)) for name, sequence in rows])


def is_tree(source: object) -> bool:
    return any(_has(source, name) for name in ("seed_node", "get_terminals", "get_newick"))


def tree_from(source: Any) -> Tree:
    if _has(source, "seed_node"):
        return _walk(source.seed_node, _dendropy_node, source.is_rooted)
    if _has(source, "get_terminals"):
        # Biopython calls every Newick tree unrooted, so only its "rooted" is a statement.
        return _walk(source.root, _biopython_node, getattr(source, "rooted", None) or None)
    return _walk(source, _cogent3_node, None)


def _has(source: object, *names: str) -> bool:
    return all(hasattr(source, name) for name in names)


def _check_kind(kind: str) -> None:
    if kind not in ("dna", "rna", "nucleotide", "text", "bytes"):
        raise InputError(f"the sequences are of the type {kind!r}, but only DNA and RNA can be analysed")


def _record_names(records: list[Any], source: object) -> list[str]:
    if not all(_has(record, "id", "seq", "description") for record in records):
        raise InputError(
            "an alignment is a path, a dict, an Alignment, or named sequences from Biopython, DendroPy "
            f"or cogent3, not this {type(source).__name__}"
        )
    names = [record.id for record in records]
    headers = [record.description for record in records]
    # As in a FASTA file: where first words repeat, the whole headers are the names.
    if len({*names}) < len(names) and [header.split()[:1] for header in headers] == [[n] for n in names]:
        return headers
    return names


def _text(name: str, sequence: Any) -> str:
    if _has(sequence, "id", "seq"):
        sequence = sequence.seq
    if not (isinstance(sequence, str) or _has(sequence, "complement") or _has(sequence, "gapped_seq")):
        raise InputError(f"the sequence of {name!r} must be text, not {type(sequence).__name__}")
    return squeeze(str(sequence))


def _dendropy_alignment(matrix: "dendropy.CharacterMatrix") -> Alignment:
    _check_kind(matrix.data_type)
    rows = [
        (taxon.label, "".join(state.symbol or letter_for(state.fundamental_symbols) for state in states))
        for taxon, states in matrix.items()
    ]
    n_sites = matrix.max_sequence_size
    try:
        subsets = matrix.character_subsets.items()
        sets = SiteSets(
            {name: checked_sites(sorted(one.character_indices), n_sites) for name, one in subsets}
        )
    except InputError as error:
        sets = SiteSets(charset_fault=f"in a character subset, {error}")
    return Alignment.from_rows(rows, sets)


def _dendropy_node(node: "dendropy.Node") -> Described["dendropy.Node"]:
    return node.child_nodes(), node.label if node.taxon is None else node.taxon.label, node.edge_length


def _biopython_node(clade: "Clade") -> Described["Clade"]:
    # Its NEXUS reader leaves the quotes around a name.
    return clade.clades, clade.name and unquote(clade.name), clade.branch_length


def _cogent3_node(node: Any) -> Described[Any]:
    # It makes up a name for each inner node that has none.
    is_named = not node.children or (node.name_loaded and node.name != "root")
    return list(node.children), node.name if is_named else None, node.length


def _walk[Item](root: Item, describe: Callable[[Item], Described[Item]], rooted: bool | None) -> Tree:
    nodes: list[Node] = []
    stack = [(root, -1)]
    while stack:
        item, above = stack.pop()
        children, label, length = describe(item)
        stack += [(child, len(nodes)) for child in reversed(children)]
        label, length = str(label or ""), math.nan if length is None else float(length)
        name, marks = read_inner_label(label) if children else (None, "")
        nodes.append(Node(above, None if children else label, length, marks, name))
    return assemble(nodes, rooted)
