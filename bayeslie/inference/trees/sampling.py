"""The joint posterior of the tree and the model's parameters."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from bayeslie.catalogue.model import ModelLike
from bayeslie.data import AlignmentSource, TreeSource, read_alignment
from bayeslie.data.partitions import PartitionSource
from bayeslie.inference.mcmc.driver import Diagnosed, Sampler, announce, check_size, complete, drive
from bayeslie.inference.mcmc.stepwise import StepwiseChain
from bayeslie.inference.runtime.checkpoint import Checkpoint
from bayeslie.inference.runtime.settings import Settings, count_cores
from bayeslie.inference.runtime.states import ChainState, Trace, from_rows, to_rows
from bayeslie.inference.runtime.workers import working
from bayeslie.inference.trees.buffers import partial_bytes
from bayeslie.inference.trees.build import build_over_trees, first_inputs
from bayeslie.inference.trees.chain import TreeChain
from bayeslie.inference.trees.constraints import Constraints
from bayeslie.inference.trees.exploration import Exploration
from bayeslie.inference.trees.result import trees_result
from bayeslie.likelihood.build import single_model
from bayeslie.likelihood.inputs import Outgroup
from bayeslie.likelihood.parameters import Priors
from bayeslie.likelihood.problem import Problem
from bayeslie.limits import LIMITS, check_limit
from bayeslie.progress import progress
from bayeslie.results.storage import PathLike
from bayeslie.seeds import Seed

_FIRST_DRAWS = 600
_THREADED_ROWS = 50_000
_BYTES = "bytes of partial likelihoods in a search of trees"


class _Run(StepwiseChain):
    """A run with an archive of its own. It shares only the peaks with the others."""

    def __init__(self, exploration: Exploration, tune: int, seed: int, number: int) -> None:
        super().__init__(np.random.default_rng((seed, number)), (seed, number))
        self.exploration, self.tune, self.number = exploration, tune, number
        self._chain: TreeChain | None = None
        # Once it has warmed up: the peaks, and then the draws of the warm-up.
        self._archive: Trace = {}
        self._step = np.nan

    def make_ready(self) -> Iterator[None]:
        if self._chain is not None:
            return
        peaks = yield from self.exploration.steps(self.number)
        chain, restored = TreeChain(peaks, self._generator), peaks.table.restored
        if self._archive:
            states = [restored(row["values"], row["parent"]) for row in to_rows(self._archive)]
            chain.take_up(states, self._step)
        else:
            yield from chain.warm_up(self.tune, self.number)
            states = chain.archive.states
            heights = np.full(len(states), np.nan)
            heights[: len(peaks.heights)] = peaks.heights
            rows = from_rows([{"values": each.values, "parent": each.parent} for each in states])
            self._archive, self._step = rows | {"peak_height": heights}, chain.hamiltonian.step
        if self.rows:
            chain.state = restored(self.rows[-1]["values"], self.rows[-1]["parent"])
        self._chain = chain

    def draw(self) -> Trace:
        chain = self._chain
        assert chain is not None
        chain.advance()
        return {"values": chain.state.values, "parent": chain.state.parent, "lp": np.array(chain.value)}

    def state(self) -> ChainState:
        return ChainState(self.trace(), {"step_size": np.array(self._step)}, self._archive)

    def restore(self, state: ChainState) -> None:
        self.rows = to_rows(state.draws)
        if "peak_height" in state.archive:
            self._archive, self._step = state.archive, float(state.tuning["step_size"])
            self.exploration.restore(*(self._archive[name] for name in ("values", "parent", "peak_height")))


class TreeSampler(Sampler):
    def __init__(self, problem: Problem, settings: Settings, seed: int, prior_only: bool) -> None:
        self.problem, self.settings, self._options = problem, settings, (seed, prior_only)
        self._exploration = Exploration(problem, settings.chains, seed, prior_only)
        self.chains = [_Run(self._exploration, settings.tune, seed, at) for at in range(settings.chains)]
        self.threaded = problem.sites.alignment.patterns.size * problem.n_classes >= _THREADED_ROWS

    def diagnose(self, trace: Trace) -> Diagnosed:
        return trees_result(self.problem, trace, self._exploration.peaks, *self._options)


def _threads_that_fit(problem: Problem, cores: int) -> int:
    """Each thread holds partial likelihoods of its own, and the limit is on all of them."""
    size = partial_bytes(problem)
    check_limit(_BYTES, size, "Take fewer sites.")
    return min(cores, LIMITS[_BYTES] // size)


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
    constraint: TreeSource | None = None,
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
    those with the `outgroup` on one side. The chains look for peaks from varied trees, and then move
    between all that any has found. A draw tries to move every subtree. Other options are those of `sample`.

    Parameters
    ----------
    model
        Any model. If it has groups of edges, every tree keeps the clades at which the group changes.
    start
        The tree in which a model's groups are named. By default it is that of the fit from which the model
        came, or else the neighbour-joining tree.
    constraint
        A tree whose splits every sampled tree has. It may have polytomies and only some of the taxa, and its
        root is ignored.

    Returns
    -------
    xarray.DataTree
        Its ``posterior`` has the parameters, and its ``trees`` are read by `posterior_trees`,
        `split_support`, `consensus_tree` and the like. `attrs["tree"]` is the consensus.
    """
    settings, cores = Settings(draws, tune, chains, first_draws=_FIRST_DRAWS), count_cores(cores)
    model = single_model(model, root_frequencies, partitions)
    with working(), progress(0, "trees", "draws", progressbar) as bar:
        alignment = read_alignment(alignment)
        check_limit("taxa in a sample of trees", alignment.n_taxa)
        inputs = first_inputs(alignment, model, start, outgroup, constraint)
        problem = build_over_trees(inputs, model, priors, constraint)
        check_size(problem, settings)
        cores, origin = _threads_that_fit(problem, cores), problem.sites.origin
        options = {
            "sampler": "trees",
            "outgroup": Constraints.of(inputs).outgroup,
            "prior_only": bool(prior_only),
            "constraint": [origin.constraint_taxa, *origin.constraint] if origin.constraint else None,
            "groups of edges": [list(each) for each in origin.held] or None,
        }
        store = Checkpoint(checkpoint, problem, settings, random_seed, options)
        result = drive(TreeSampler(problem, settings, store.seed, prior_only), cores, bar, store)
    announce(result, progressbar)
    return result
