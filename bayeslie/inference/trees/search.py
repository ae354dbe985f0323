"""The maximum-likelihood tree."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from bayeslie.catalogue import parse_model
from bayeslie.catalogue.heterogeneous import Heterogeneous
from bayeslie.catalogue.model import Description, ModelLike
from bayeslie.data import AlignmentSource, PartitionSource, Tree, TreeSource, concordance, read_alignment
from bayeslie.errors import InputError, check_count
from bayeslie.inference.ml.maximum import fit, warn_if_unconverged
from bayeslie.inference.runtime.identity import digest
from bayeslie.inference.runtime.workers import Workers, working
from bayeslie.inference.trees.build import first_inputs, problem_on, rooted_on_largest, surrogate_model
from bayeslie.inference.trees.climber import split_hashes
from bayeslie.inference.trees.constraints import Constraints
from bayeslie.inference.trees.local_optima import Effort, Pool
from bayeslie.inference.trees.ranking import Ranking
from bayeslie.inference.trees.search_checkpoint import SearchCheckpoint
from bayeslie.inference.trees.starts import first_tree, resolve
from bayeslie.inference.trees.support import (
    REPLICATES_AT_ONCE,
    Alternatives,
    UnderAnyModel,
    UnderOneProcess,
    resampled,
    resolved_splits,
)
from bayeslie.likelihood.build import single_model
from bayeslie.likelihood.inputs import Inputs, Outgroup
from bayeslie.likelihood.origin import Source
from bayeslie.likelihood.problem import Problem
from bayeslie.limits import check_limit
from bayeslie.progress import progress, silent
from bayeslie.results.fit import Fit, TreeFit
from bayeslie.results.storage import PathLike
from bayeslie.seeds import Seed

if TYPE_CHECKING:
    from distributed import Client

_KEPT_TREES = 20
# The default tree takes so many taxa times patterns, but no fewer than so many sites.
_DEFAULT_CELLS, _DEFAULT_SITES = 2 * 10**6, 2000


def _first_problem(inputs: Inputs, model: Description) -> Problem:
    return problem_on(inputs, model, resolve(inputs.tree))


class _Search:
    """Where the kernels cannot take the model, they find the local optima of a surrogate, to be ranked."""

    def __init__(
        self,
        inputs: Inputs,
        model: Description,
        constraints: Constraints,
        effort: Effort,
        seed: tuple[int, ...],
        workers: Workers,
        bar: tqdm,
    ) -> None:
        self.inputs, self.model, self.bar, surrogate = inputs, model, bar, surrogate_model(model)
        self.ranking, self.is_direct = Ranking(inputs, model, constraints, workers, bar), surrogate is model
        origin = inputs.origin if self.is_direct else problem_on(inputs, model, inputs.tree).sites.origin
        self._held = origin.held_clades
        self._surrogate, self._options = (
            surrogate,
            (constraints.holding(self._held), effort, seed, workers.cores),
        )

    @functools.cached_property
    def pool(self) -> Pool:
        return Pool(_first_problem(self.inputs, self._surrogate), *self._options)

    def _fits(self, trees: Iterable[Tree]) -> list[Fit]:
        fits = [fit(problem_on(self.inputs, self.model, tree)) for tree in trees]
        if not fits:
            raise InputError("None of the best trees has the edges that the model names.")
        return sorted(fits, key=lambda each: -each.log_likelihood)

    def exhaustive(self) -> list[Fit]:
        self.ranking.add_all()
        return self._fits(self.ranking.best(_KEPT_TREES))

    def heuristic(self, store: SearchCheckpoint | None = None, *, only_best: bool = False) -> list[Fit]:
        """The best trees, highest first."""
        if store is not None:
            store.restore(self.pool)
        for value in self.pool.generations():
            self.bar.set_postfix_str(f"log-likelihood {value:.2f}", refresh=False)
            self.bar.update()
            if store is not None:
                store.note(self.pool)
        fits = self.pool.fits(only_rivals=only_best and self.is_direct)[:_KEPT_TREES]
        if self.is_direct:
            return fits
        trees = list(map(self.pool.climber.tree_of, fits))
        if self._held:
            # The midpoint may lie inside a clade that the model needs.
            trees += [rooted_on_largest(each, self._held) for each in trees]
        self.ranking.add([*trees, resolve(self.inputs.tree)])
        self.ranking.climb()
        return self._fits(self.ranking.best(1 if only_best else _KEPT_TREES))

    def alternatives(self, fits: list[Fit]) -> Alternatives:
        return UnderOneProcess(self.pool, fits[0]) if self.is_direct else UnderAnyModel(self.ranking, fits)


def estimate_tree(inputs: Inputs) -> tuple[Tree, Source, int | None]:
    """A quick search under GTR+G4, the same on every run; its source; and its sites, if only some."""
    alignment, own = inputs.alignment, inputs
    if alignment.n_taxa < 4:
        return inputs.tree, inputs.source, None
    if alignment.n_patterns > (size := max(_DEFAULT_CELLS // alignment.n_taxa, _DEFAULT_SITES)):
        has_data = np.flatnonzero(alignment.states.min(axis=0) < 15)
        own = inputs.of(
            alignment.take_sites(np.sort(np.random.default_rng(0).choice(has_data, size, replace=False)))
        )
    problem = _first_problem(own, parse_model("GTR+G4"))
    pool = Pool(problem, Constraints.of(inputs), Effort.quick(alignment.n_taxa), (0,), inputs.cores)
    list(pool.generations())
    return pool.climber.tree(pool.state.members[0]), "quick search", None if own is inputs else size


def _replicate(
    inputs: Inputs, model: Description, constraints: Constraints, seed: tuple[int, ...]
) -> np.ndarray:
    """The hashes of the splits of the tree of resampled sites. Each part is resampled on its own."""
    generator, problem = np.random.default_rng(seed), problem_on(inputs, model, inputs.tree)
    sites, n_taxa = np.arange(inputs.alignment.n_sites), constraints.n_taxa
    for part in problem.parts:
        with_data = part.columns[part.sites.weights[part.sites.alignment.site_pattern] > 0]
        sites[with_data] = generator.choice(with_data, len(with_data))
    # From the data's own tree, a search would find it again too often.
    alignment = inputs.alignment.take_sites(sites)
    fresh = inputs.of(alignment)
    # Groups of edges may be named in a way that another tree does not allow.
    if not model.lineage_key:
        fresh = fresh.on(constraints.imposed_on(first_tree(alignment)), "neighbour joining")
    search = _Search(fresh, model, constraints, Effort.replicate(n_taxa), seed, Workers(1), silent())
    return resolved_splits(search.heuristic(only_best=True)[0].tree, problem)


def _proportions(replicates: list[np.ndarray], count: int, splits: np.ndarray) -> np.ndarray:
    counts = Counter(itertools.chain.from_iterable(set(each.tolist()) for each in replicates[:count]))
    return np.array([counts[split] / count if split else np.nan for split in splits.tolist()])


def search_tree(
    alignment: AlignmentSource,
    model: ModelLike | Mapping[str, ModelLike] = "GTR+G4",
    *,
    start: TreeSource | None = None,
    outgroup: Outgroup = None,
    constraint: TreeSource | None = None,
    root_frequencies: str | None = None,
    partitions: PartitionSource | None = None,
    exhaustive: bool = False,
    bootstrap: int = 0,
    ultrafast_bootstrap: int = 0,
    refine_bootstrap: bool = True,
    sh_alrt: int = 0,
    site_concordance: int = 0,
    cores: int | None = None,
    client: "Client | None" = None,
    random_seed: Seed = 0,
    progressbar: bool = True,
    checkpoint: PathLike | None = None,
) -> TreeFit:
    """Search for the maximum-likelihood tree under any model, and for its root if the model sees one.

    Parameters
    ----------
    start
        One of the starts, beside those from parsimony. By default it is the neighbour-joining tree.
    outgroup
        Taxa that are held on one side of an edge, which has the root.
    constraint
        A tree whose splits are held. It may have polytomies, and only some of the taxa.
    exhaustive
        Fit every topology, of up to 8 taxa.
    bootstrap
        The number of alignments to resample and search.
    ultrafast_bootstrap
        The number of replicates that each choose among the trees of the search; 1000 is usual.
    refine_bootstrap
        Whether each of those replicates then improves its tree by NNI.
    sh_alrt
        The number of replicates of the SH-like approximate likelihood-ratio test; 1000 is usual.
    site_concordance
        The number of quartets for each edge's site concordance factor; 100 is usual.
    checkpoint
        A file from which the same call goes on after an interruption.
    """
    parsed, workers = single_model(model, root_frequencies, partitions), Workers(cores, client)
    asked = {
        name: check_count(name, count, least=0)
        for name, count in {
            "bootstrap": bootstrap,
            "ultrafast_bootstrap": ultrafast_bootstrap,
            "sh_alrt": sh_alrt,
            "site_concordance": site_concordance,
        }.items()
    }
    with working():
        alignment = read_alignment(alignment)
        check_limit("taxa in a search of trees", alignment.n_taxa)
        inputs = first_inputs(alignment, parsed, start, outgroup, constraint)
        parsed, constraints = parsed.resolved(inputs.alignment), Constraints.of(inputs, constraint)
        if any(isinstance(each, Heterogeneous) and each.groups == "marks" for each in parsed.part_models):
            raise InputError("Marks belong to one tree. Name each group's clade by its taxa instead.")
        # This refuses at once what would be refused on every tree.
        problem, n_taxa = problem_on(inputs, parsed, inputs.tree), constraints.n_taxa
        if exhaustive:
            check_limit("taxa in an exhaustive search", n_taxa)
        options = {
            "outgroup": digest([hex(constraints.outgroup).encode()]),
            "constraint": digest(
                hex(each).encode() for each in (constraints.given.taxa, *sorted(constraints.given.splits))
            ),
            "exhaustive": bool(exhaustive),
            "refine_bootstrap": bool(refine_bootstrap),
        }
        store = SearchCheckpoint(checkpoint, problem, random_seed, options)
        with store.kept():
            with progress(0, "search", "steps", progressbar) as bar:
                search = _Search(
                    inputs, parsed, constraints, Effort.thorough(n_taxa), (store.seed,), workers, bar
                )
                fits = search.heuristic(store) if n_taxa > 3 and not exhaustive else search.exhaustive()
            best = warn_if_unconverged(fits[0])
            supports = _supports(search, fits, asked, refine_bootstrap, store, progressbar)
    return TreeFit.of(best, tuple((each.tree, each.log_likelihood) for each in fits), supports)


def _supports(
    search: _Search,
    fits: list[Fit],
    asked: dict[str, int],
    refine: bool,
    store: SearchCheckpoint,
    progressbar: bool,
) -> dict[str, np.ndarray]:
    inputs, constraints, tree, supports = search.inputs, search.ranking.constraints, fits[0].tree, {}
    splits, seed = split_hashes(tree, constraints.n_taxa), store.seed
    if not splits.any():
        return {name: splits * np.nan for name, count in asked.items() if count}
    if asked["site_concordance"]:
        generator = np.random.default_rng(seed)
        supports["site_concordance"] = concordance.site_concordance(
            inputs.alignment, tree, asked["site_concordance"], generator
        )
    if asked["sh_alrt"] or asked["ultrafast_bootstrap"]:
        alternatives = search.alternatives(fits)
    if asked["sh_alrt"]:
        by_split = alternatives.sh_alrt(asked["sh_alrt"], np.random.default_rng((seed, 0))) | {0: np.nan}
        supports["sh_alrt"] = np.array([by_split.get(split, np.nan) for split in splits.tolist()])
    for name, done in store.replicates.items():
        if not (count := asked[name]):
            continue
        with progress(count, name.replace("_", " "), "trees", progressbar) as bar:
            bar.update(min(len(done), count))
            while (first := len(done)) < count:
                if name == "bootstrap":
                    numbers = range(first, min(first + REPLICATES_AT_ONCE, count) if store.path else count)
                    tasks = [(inputs, search.model, constraints, (seed, 1, number)) for number in numbers]
                    done += search.ranking.workers.map(_replicate, tasks, bar)
                else:
                    generator = np.random.default_rng((seed, 2, first))
                    counts = resampled(alternatives.problem, REPLICATES_AT_ONCE, generator)
                    done += alternatives.replicates(counts, refine, generator)
                    bar.update(min(len(done), count) - first)
                store.note()
        supports[name] = _proportions(done, count, splits)
    return supports
