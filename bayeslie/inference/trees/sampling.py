"""The joint posterior of the tree and the model's parameters."""

import math
from collections.abc import Iterator

import numpy as np
import xarray as xr

from bayeslie.catalogue.model import Description, ModelLike
from bayeslie.data import AlignmentSource, Tree, TreeSource
from bayeslie.data.clades import assemble, clades_of
from bayeslie.data.partitions import PartitionSource
from bayeslie.errors import InputError
from bayeslie.inference.mcmc.driver import Diagnosed, Sampler, announce, check_size, complete, drive
from bayeslie.inference.mcmc.stepwise import StepwiseChain
from bayeslie.inference.runtime.checkpoint import Checkpoint
from bayeslie.inference.runtime.settings import Settings, count_cores
from bayeslie.inference.runtime.states import ChainState, Trace, from_rows, to_rows
from bayeslie.inference.runtime.workers import working
from bayeslie.inference.trees.chain import TreeChain
from bayeslie.inference.trees.result import trees_result
from bayeslie.inference.trees.spr import can_move_subtrees
from bayeslie.inference.trees.starts import outgroup_clade, resolve, starting_inputs
from bayeslie.likelihood.build import single_model
from bayeslie.likelihood.inputs import Inputs, Outgroup
from bayeslie.likelihood.parameters import Priors, check_priors_apply
from bayeslie.likelihood.priors import terms_of
from bayeslie.likelihood.problem import Problem
from bayeslie.progress import progress
from bayeslie.results.storage import PathLike
from bayeslie.seeds import Seed

_FIRST_DRAWS = 600
_THREADED_ROWS = 50_000


def _nearest_to_root(tree: Tree) -> str:
    depths = np.zeros(tree.n_edges + 1)
    for node, length in reversed(list(enumerate(np.nan_to_num(tree.lengths)))):
        depths[node] = depths[tree.parent[node]] + length
    return min(zip(depths.round(9), tree.taxa, strict=False))[1]


def build_over_trees(inputs: Inputs, model: Description, priors: Priors | None) -> Problem:
    """The problem on a first binary tree.

    BH's prior starts from a root that its likelihood ignores. One taxon is then made the outgroup,
    which rules out no topology.
    """
    model = model.resolved(inputs.alignment)
    if model.lineage_key:
        raise InputError(
            "Groups of edges need a fixed tree. BH lets the process differ on every edge of any tree."
        )
    rooted = model.sees_root or any(each.substitution.joint == "general" for each in model.members)
    if inputs.alignment.n_taxa < 3:
        raise InputError("Two taxa have one tree; use sample.")
    arbitrary = rooted and not model.sees_root and inputs.outgroup is None
    if arbitrary:
        inputs.outgroup = [_nearest_to_root(inputs.sites(rooted=True).tree)]
        inputs.adopt(inputs.tree, inputs.source)
    sites = inputs.sites(rooted=rooted)
    tree = resolve(sites.tree)
    parent, order = assemble(clades_of(tree.parent.tolist(), len(tree.taxa), rooted), len(tree.taxa))
    sites = sites.on(
        Tree(tree.taxa, parent, tree.lengths[order], rooted=rooted),
        inputs.sampled_origin(rooted=rooted, arbitrary=arbitrary),
    )
    # No two edges stay beside the root, so none are treated as a pair.
    vars(sites)["root_edges"] = sites.root_edges[:0]
    problem = Problem(sites, model, priors or {})
    if not can_move_subtrees(problem):
        raise InputError(
            f"Trees cannot yet be sampled under {model}: not with unlinked lengths, nor under RBH, SBH or BH "
            "with parts, components or rate classes. search_tree finds the best tree under any model."
        )
    check_priors_apply(priors or {}, problem.parameters)
    lengths = problem.parameter("branch_length")
    is_even = lengths.total is None or not np.ptp(lengths.concentration)
    if lengths.prior is None or not is_even or terms_of(lengths.total or lengths.prior)[:2] != (0, math.inf):
        raise InputError(
            "While the tree changes, lengths need one prior for all edges, from zero to infinity."
        )
    return problem


class _Run(StepwiseChain):
    """An independent run, with its own start and its own archive."""

    def __init__(self, chain: TreeChain, tune: int, seed: tuple[int, ...]) -> None:
        super().__init__(chain.generator, seed)
        self.chain, self.tune = chain, tune
        # Once it has warmed up: the state from which its coordinates come, and then the archive.
        self._archive: Trace = {}
        self._is_ready = False

    def make_ready(self) -> Iterator[None]:
        if self._is_ready:
            return
        chain = self.chain
        if self._archive:
            origin, *states = (chain.state_of(**row) for row in to_rows(self._archive))
            chain.take_up(origin, states)
        else:
            yield from chain.warm_up(self.tune)
            states = [chain.origin, *chain.archive.states]
            self._archive = from_rows([{"values": each.values, "parent": each.parent} for each in states])
        if self.rows:
            chain.state = chain.state_of(self.rows[-1]["values"], self.rows[-1]["parent"])
        self._is_ready = True

    def draw(self) -> Trace:
        chain = self.chain
        chain.advance()
        return {"values": chain.state.values, "parent": chain.state.parent, "lp": np.array(chain.value)}

    def state(self) -> ChainState:
        return ChainState(self.trace(), {"step_size": np.array(self.chain.hamiltonian.step)}, self._archive)

    def restore(self, state: ChainState) -> None:
        self.rows, self._archive = to_rows(state.draws), state.archive
        if state.archive:
            self.chain.hamiltonian.fix_step(float(state.tuning["step_size"]))


class TreeSampler(Sampler):
    def __init__(self, problem: Problem, settings: Settings, seed: int, prior_only: bool) -> None:
        self.problem, self.settings, self._options = problem, settings, (seed, prior_only)
        outgroup = sum(1 << problem.sites.tree.taxa.index(name) for name in problem.sites.origin.outgroup)
        self.chains = [
            _Run(TreeChain(problem, outgroup, prior_only, (seed, number)), settings.tune, (seed, number))
            for number in range(settings.chains)
        ]
        self.threaded = problem.sites.alignment.patterns.size * problem.n_classes >= _THREADED_ROWS

    def diagnose(self, trace: Trace) -> Diagnosed:
        return trees_result(self.problem, trace, *self._options)


def sample_again(problem: Problem, seed: int) -> xr.DataTree:
    """The posterior over trees of a result's problem, or of a view of it."""
    return complete(TreeSampler(problem, Settings(first_draws=_FIRST_DRAWS), seed, False))


def sample_trees(
    alignment: AlignmentSource,
    model: ModelLike,
    *,
    start: TreeSource | None = None,
    priors: Priors | None = None,
    outgroup: Outgroup = None,
    root_frequencies: str | None = None,
    partitions: PartitionSource | None = None,
    draws: int | None = None,
    tune: int = 150,
    chains: int = Settings.chains,
    cores: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    prior_only: bool = False,
    checkpoint: PathLike | None = None,
) -> xr.DataTree:
    """Draw from the joint posterior of topology, root, branch lengths and parameters.

    All binary topologies are equally likely beforehand: rooted ones if the model sees the root, and only
    those with the `outgroup` on one side. Each chain is an independent run from a scrambled tree. A draw
    tries to move every subtree. The other options are those of `sample`.

    Returns
    -------
    xarray.DataTree
        Its ``posterior`` has the parameters, and its ``trees`` are read by `posterior_trees`,
        `split_support`, `consensus_tree` and the like. `attrs["tree"]` is the consensus.
    """
    settings, cores = Settings(draws, tune, chains, first_draws=_FIRST_DRAWS), count_cores(cores)
    model = single_model(model, root_frequencies, partitions)
    with working(), progress(0, "trees", "draws", progressbar) as bar:
        inputs = starting_inputs(alignment, start, outgroup)
        problem = build_over_trees(inputs, model, priors)
        check_size(problem, settings)
        clade = outgroup_clade(inputs)
        options = {"sampler": "trees", "outgroup": clade, "prior_only": bool(prior_only)}
        store = Checkpoint(checkpoint, problem, settings, random_seed, options)
        result = drive(TreeSampler(problem, settings, store.seed, prior_only), cores, bar, store)
    announce(result, progressbar)
    return result
