"""From what a user passes to its inputs, with a tree estimated if none is given."""

import warnings
from collections.abc import Hashable, Iterable, Mapping

from bayeslie.catalogue.model import ModelLike
from bayeslie.data import AlignmentSource, Tree, TreeSource, read_alignment, read_trees
from bayeslie.data.partitions import PartitionSource
from bayeslie.errors import InputError
from bayeslie.likelihood.build import build_problems, single_model
from bayeslie.likelihood.inputs import Inputs, Outgroup
from bayeslie.likelihood.parameters import Priors
from bayeslie.likelihood.problem import Problem

type Trees = TreeSource | Iterable[TreeSource] | Mapping[str, TreeSource]


def prepare(
    alignment: AlignmentSource,
    tree: TreeSource | None,
    outgroup: Outgroup,
    *,
    search: bool = True,
    cores: int = 1,
) -> Inputs:
    if tree is not None or not search:
        return Inputs(alignment, tree, outgroup, cores)
    # Their import takes longer than a small fit.
    from bayeslie.inference.trees.search import estimate_tree
    from bayeslie.inference.trees.starts import starting_inputs

    inputs = starting_inputs(alignment, None, outgroup)
    inputs.cores = cores
    return inputs.on(*estimate_tree(inputs))


def _shape(tree: Tree) -> Hashable:
    """All of a tree but its lengths, which are fitted anew."""
    tree = tree.for_taxa(sorted(tree.taxa))
    return tree.taxa, frozenset(zip(tree.clades if tree.rooted else tree.splits, tree.marks, strict=True))


def named_trees(source: Trees) -> dict[str, TreeSource]:
    """Trees by name, from a dict of them, or numbered from a list, a file or text."""
    if isinstance(source, Mapping):
        trees = {str(name): tree for name, tree in source.items()}
    else:
        each = read_trees(source)
        firsts = dict(reversed([(_shape(tree), at) for at, tree in enumerate(each)])).values()
        if len(firsts) < len(each):
            warnings.warn(
                f"Only the first tree of each topology is kept: {len(firsts)} of {len(each)}.", stacklevel=3
            )
        trees = {f"tree{at + 1}" * (len(each) > 1): each[at] for at in sorted(firsts)}
    if not trees:
        raise InputError("There are no trees.")
    return trees


def prepare_each(alignment: AlignmentSource, trees: Trees | None, outgroup: Outgroup) -> dict[str, Inputs]:
    """The inputs for each tree. A single tree has no name."""
    alignment = read_alignment(alignment)
    named = {"": None} if trees is None else named_trees(trees)
    return {name: prepare(alignment, tree, outgroup) for name, tree in named.items()}


def build_problem(
    alignment: AlignmentSource,
    model: ModelLike,
    tree: TreeSource | None,
    outgroup: Outgroup = None,
    priors: Priors | None = None,
    root_frequencies: str | None = None,
    partitions: PartitionSource | None = None,
    cores: int = 1,
) -> Problem:
    parsed = single_model(model, root_frequencies, partitions)
    return build_problems(prepare(alignment, tree, outgroup, cores=cores), [parsed], priors)[0]
