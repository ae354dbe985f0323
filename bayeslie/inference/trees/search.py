"""The maximum-likelihood tree."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from bayeslie.catalogue import parse_model
from bayeslie.catalogue.heterogeneous import Heterogeneous
from bayeslie.catalogue.model import Description, ModelLike
from bayeslie.catalogue.partitioned import Partitioned
from bayeslie.data import AlignmentSource, PartitionSource, Tree, TreeSource
from bayeslie.data.clades import assemble, clades_of, interchanges, topologies
from bayeslie.errors import InputError, check_count
from bayeslie.inference.ml.maximum import fit, quick_fit, warn_if_unconverged
from bayeslie.inference.runtime.workers import Workers, working
from bayeslie.inference.trees.local_optima import fit_lengths, local_optima, optimise_tree
from bayeslie.inference.trees.spr import SprProposal, State, partial_bytes
from bayeslie.inference.trees.starts import outgroup_clade, resolve, starting_inputs
from bayeslie.likelihood.build import build_problems, single_model
from bayeslie.likelihood.inputs import Inputs, Outgroup
from bayeslie.likelihood.origin import Source
from bayeslie.likelihood.problem import Problem
from bayeslie.limits import LIMITS, check_limit
from bayeslie.progress import progress, silent
from bayeslie.results.fit import TreeFit
from bayeslie.seeds import Seed, choose_seed

if TYPE_CHECKING:
    from distributed import Client

_PATIENCE = 50  # local optima in a row that are no higher, after which a thorough search ends
_QUICK_PATIENCE = 6
_NO_LENGTH = 1e-7
_NEAR = 3.0
_KEPT_TREES = 20
_DEFAULT_BYTES = 2**30


def _surrogate_model(model: Description) -> Description:
    """The nearest model whose edges have one process and one length, under which subtrees are moved."""
    if isinstance(model, Partitioned) and model.branch_lengths == "unlinked":
        model = replace(model, branch_lengths="scaled")
    return model.homogeneous() if model.lineage_key or model.is_directed else model


def _initial_state(inputs: Inputs, model: Description) -> tuple[SprProposal, State]:
    problem = _problem(inputs, model, resolve(inputs.tree))
    spr = SprProposal(problem, outgroup=outgroup_clade(inputs))
    return spr, spr.of(problem.sites.tree, problem.start)


def _refine(spr: SprProposal, state: State, generator: np.random.Generator) -> tuple[State, float]:
    """A move is scored with most lengths held, so those that nearly gained are tried with all refitted."""
    while True:
        state, value = optimise_tree(spr, state, generator)
        trials: dict[bytes, State] = {}
        for _ in range(2):
            if not spr.round(state, np.inf, generator)[1]:
                trials |= {each.parent.tobytes(): each for each in spr.near_misses(state, _NEAR)}
        best = max(
            (fit_lengths(spr, each) for each in trials.values()),
            key=lambda each: each[1],
            default=(state, value),
        )
        if best[1] < value + 0.02:
            return state, value
        state = best[0]


def search_local_optima(
    inputs: Inputs,
    model: Description,
    patience: int,
    seed: int | tuple[int, ...],
    bar: tqdm | None = None,
) -> list[Tree]:
    """The best local optima that were seen, highest first."""
    if inputs.alignment.n_taxa < 4:
        return [inputs.tree]
    generator, (spr, state) = np.random.default_rng(seed), _initial_state(inputs, model)
    found: dict[bytes, tuple[State, float]] = {}
    best, idle = -np.inf, 0
    for optimum, value in local_optima(spr, state, generator):
        found[optimum.parent.tobytes()] = optimum, value
        best, idle = max(best, value), 0 if value > best + 0.1 else idle + 1
        if bar is not None:
            bar.update()
        if idle >= patience:
            break
    ranked = sorted(found.values(), key=lambda each: -each[1])[:_KEPT_TREES]
    if patience > _QUICK_PATIENCE:
        ranked[:3] = sorted(
            (_refine(spr, optimum, generator) for optimum, _ in ranked[:3]), key=lambda each: -each[1]
        )
    return [spr.tree(optimum) for optimum, _ in ranked]


def estimate_tree(inputs: Inputs) -> tuple[Tree, Source, int | None]:
    """A quick search under GTR+G4, the same on every run; its source; and its sites, if only some."""
    alignment, own = inputs.alignment, inputs
    if not 4 <= alignment.n_taxa <= LIMITS["taxa in a search of trees"]:
        return inputs.tree, inputs.source, None
    has_data = np.flatnonzero(alignment.states.min(axis=0) < 15)
    size = (
        _DEFAULT_BYTES
        * alignment.n_patterns
        // partial_bytes(build_problems(inputs, [parse_model("JC+G4")], None)[0])
    )
    if alignment.n_patterns > size:
        own = inputs.of(
            alignment.take_sites(np.sort(np.random.default_rng(0).choice(has_data, size, replace=False)))
        )
    tree = search_local_optima(own, parse_model("GTR+G4"), _QUICK_PATIENCE * (alignment.n_taxa <= 200), 0)[0]
    return tree.unrooted(), "quick search", None if own is inputs else size


def _problem(inputs: Inputs, model: Description, tree: Tree) -> Problem:
    return build_problems(inputs.on(tree, "searched"), [model], None)[0]


def _scores(inputs: Inputs, model: Description, trees: list[Tree]) -> list[float]:
    """Minus infinity for a tree that lacks the outgroup, or a clade that the model names."""
    scores = [-np.inf] * len(trees)
    for index, tree in enumerate(trees):
        with contextlib.suppress(InputError):
            scores[index] = quick_fit(_problem(inputs, model, tree))
    return scores


def _from_clades(inputs: Inputs, clades: list[int], lengths: ArrayLike, rooted: bool) -> Tree:
    parent, order = assemble(clades, inputs.alignment.n_taxa)
    return Tree(inputs.alignment.taxa, parent, np.broadcast_to(lengths, len(clades))[order], rooted=rooted)


def neighbouring_trees(inputs: Inputs, tree: Tree, rooted: bool) -> Iterator[Tree]:
    tree = tree if rooted else tree.unrooted()
    n_taxa = len(tree.taxa)
    tree = _from_clades(inputs, clades_of(tree.parent.tolist(), n_taxa, rooted), tree.lengths, rooted)
    for clades in interchanges(tree.parent.tolist(), clades_of(tree.parent.tolist(), n_taxa, rooted), n_taxa):
        yield _from_clades(inputs, clades, tree.lengths, rooted)
    yield from map(tree.rooted_on, tree.clades if rooted else ())


class Ranking:
    """Trees by their likelihood under the model itself."""

    def __init__(self, inputs: Inputs, model: Description, workers: Workers, bar: tqdm) -> None:
        self.inputs, self.model, self.workers, self.bar = inputs, model, workers, bar
        self.rooted = model.sees_root and inputs.outgroup is None
        self.seen: dict[frozenset[int], tuple[Tree, float]] = {}

    def add(self, trees: Iterable[Tree]) -> None:
        shaped = (tree if tree.rooted or not self.rooted else tree.rooted_at_midpoint() for tree in trees)
        keyed = {
            frozenset(
                clades_of(each.parent.tolist(), len(each.taxa), True) if self.rooted else each.splits
            ): each
            for each in shaped
        }
        new = [key for key in keyed if key not in self.seen]
        tasks = [
            (self.inputs, self.model, [keyed[key] for key in batch])
            for batch in itertools.batched(new, 25, strict=False)
        ]
        scores = itertools.chain(*self.workers.map(_scores, tasks, self.bar))
        self.seen |= {key: (keyed[key], score) for key, score in zip(new, scores, strict=True)}

    def best(self, count: int) -> list[Tree]:
        return [
            tree
            for tree, score in sorted(self.seen.values(), key=lambda each: -each[1])[:count]
            if score > -np.inf
        ]


def _search(
    inputs: Inputs,
    model: Description,
    exhaustive: bool,
    patience: int,
    seed: int | tuple[int, ...],
    workers: Workers,
    bar: tqdm,
) -> list[Tree]:
    ranking = Ranking(inputs, model, workers, bar)
    if exhaustive and inputs.alignment.n_taxa > 2:
        each = topologies(inputs.alignment.n_taxa, ranking.rooted)
        ranking.add(_from_clades(inputs, clades, np.nan, ranking.rooted) for clades in each)
        return ranking.best(_KEPT_TREES)
    surrogate = _surrogate_model(model)
    trees = search_local_optima(inputs, surrogate, patience, seed, bar)
    if surrogate is model and not ranking.rooted:
        return trees
    ranking.add(trees)
    leader = None
    while (best := ranking.best(1)) and best[0] is not leader:
        leader = best[0]
        if inputs.alignment.n_taxa > 2:
            ranking.add(neighbouring_trees(inputs, leader, ranking.rooted))
    return ranking.best(_KEPT_TREES)


def _replicate(inputs: Inputs, model: Description, seed: tuple[int, ...]) -> set[int]:
    """The splits of the tree of resampled sites. Each part of a partitioned model is resampled on its own."""
    generator, problem = np.random.default_rng(seed), build_problems(inputs, [model], None)[0]
    sites = np.arange(inputs.alignment.n_sites)
    for part in problem.parts:
        with_data = part.columns[part.sites.weights[part.sites.alignment.site_pattern] > 0]
        sites[with_data] = generator.choice(with_data, len(with_data))
    # From the data's own tree, a search would find it again too often.
    resampled = inputs.alignment.take_sites(sites)
    fresh = starting_inputs(resampled, None, inputs.outgroup)
    trees = _search(fresh, model, False, _QUICK_PATIENCE, seed, Workers(1), silent())
    best = fit(_problem(fresh, model, trees[0])).tree if trees else None
    # An edge of no length is a tie, and no evidence for its split.
    return set() if best is None else set(itertools.compress(best.splits, best.lengths > _NO_LENGTH))


def search_tree(
    alignment: AlignmentSource,
    model: ModelLike | Mapping[str, ModelLike] = "GTR+G4",
    *,
    start: TreeSource | None = None,
    outgroup: Outgroup = None,
    root_frequencies: str | None = None,
    partitions: PartitionSource | None = None,
    exhaustive: bool = False,
    bootstrap: int = 0,
    cores: int | None = None,
    client: "Client | None" = None,
    random_seed: Seed = 0,
    progressbar: bool = True,
) -> TreeFit:
    """Search for the maximum-likelihood tree under any model, and for its root if the model sees one.

    Parameters
    ----------
    start
        By default, the neighbour-joining tree.
    outgroup
        Taxa that are held on one side of an edge, which has the root.
    exhaustive
        Fit every topology, of up to 8 taxa.
    bootstrap
        The number of alignments to resample and search, for `support_by_edge`.
    """
    parsed, workers = single_model(model, root_frequencies, partitions), Workers(cores, client)
    seed, n_replicates = choose_seed(random_seed), check_count("bootstrap", bootstrap, least=0)
    with working():
        inputs = starting_inputs(alignment, start, outgroup)
        parsed = parsed.resolved(inputs.alignment)
        if any(isinstance(each, Heterogeneous) and each.groups == "marks" for each in parsed.part_models):
            raise InputError("Marks belong to one tree. Name each group's clade by its taxa instead.")
        build_problems(inputs, [parsed], None)  # refuses here what would be refused on every tree
        if exhaustive:
            check_limit("taxa in an exhaustive search", inputs.alignment.n_taxa)
        with progress(0, "search", "steps", progressbar) as bar:
            trees = _search(inputs, parsed, exhaustive, _PATIENCE, seed, workers, bar)
        fits = []
        for tree in trees:
            with contextlib.suppress(InputError):
                fits.append(fit(_problem(inputs, parsed, tree)))
        if not fits:
            raise InputError("None of the best trees has the edges that the model names.")
        fits.sort(key=lambda each: -each.log_likelihood)
        best, support = warn_if_unconverged(fits[0]), None
        if n_replicates:
            with progress(n_replicates, "bootstrap", "trees", progressbar) as bar:
                tasks = [(inputs, parsed, (seed, number)) for number in range(n_replicates)]
                counts = Counter(itertools.chain(*workers.map(_replicate, tasks, bar)))
            # Taxa with no data come last in the tree as shown, and take no part in a split.
            n_taxa = inputs.alignment.n_taxa
            splits = [split & (1 << n_taxa) - 1 for split in best.tree.splits]
            support = np.array(
                [
                    counts[each] / n_replicates if 1 < each.bit_count() < n_taxa - 1 else np.nan
                    for each in splits
                ]
            )
    ranked = tuple((each.tree, each.log_likelihood) for each in fits)
    return TreeFit.of(best, ranked, {} if support is None else {"bootstrap": support})
