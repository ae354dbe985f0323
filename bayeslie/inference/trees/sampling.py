"""The joint posterior of the tree and the model's parameters."""

import json
import math
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

import numpy as np
import xarray as xr

from bayeslie.catalogue import Model
from bayeslie.catalogue.composite import Heterogeneous
from bayeslie.data import AlignmentSource, Tree, TreeSource
from bayeslie.data.clades import assemble, clades_of
from bayeslie.errors import InputError
from bayeslie.inference.mcmc.chains import Trace, largest_rectangle
from bayeslie.inference.mcmc.convergence import diagnose_posterior, grown
from bayeslie.inference.mcmc.sampling import announce, check_size, mark_interrupted
from bayeslie.inference.runtime.checkpoint import Checkpoint
from bayeslie.inference.runtime.settings import Settings, count_cores
from bayeslie.inference.runtime.workers import working
from bayeslie.inference.trees.chain import TreeChain
from bayeslie.inference.trees.starts import outgroup_clade, resolve, starting_inputs
from bayeslie.likelihood.build import make_problem, single_model
from bayeslie.likelihood.inputs import Inputs, Outgroup
from bayeslie.likelihood.parameters import Priors, check_priors_apply
from bayeslie.likelihood.priors import terms_of
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.sampled_topology import SampledTopology
from bayeslie.progress import progress, silent
from bayeslie.results.labelled import BY_DRAW, labelled
from bayeslie.results.labelled import assemble as assemble_result
from bayeslie.results.record import Record
from bayeslie.results.storage import PathLike
from bayeslie.results.trees import ARBITRARY_ROOT, TreeSample, consensus_tree

LARGEST_MCSE = 0.0175
LARGEST_ASDSF = 0.02
SMALLEST_TREE_ESS = 400
_FIRST_DRAWS = 600
_THREADED_ROWS = 50_000


def _nearest_to_root(tree: Tree) -> str:
    depths = np.zeros(tree.n_edges + 1)
    for node, length in reversed(list(enumerate(np.nan_to_num(tree.lengths)))):
        depths[node] = depths[tree.parent[node]] + length
    return min(zip(depths.round(9), tree.taxa, strict=False))[1]


def build_over_trees(inputs: Inputs, model: Any, priors: Priors | None) -> Problem:
    """The problem on a first binary tree.

    BH's prior starts from a root that its likelihood ignores. The study is given one taxon as an outgroup,
    which rules out no topology.
    """
    if isinstance(model, Heterogeneous):
        raise InputError(
            "Groups of edges need a fixed tree. BH lets the process differ on every edge of any tree."
        )
    model = model.resolved(inputs.alignment) if hasattr(model, "partitions") else model
    rooted = model.sees_root or (isinstance(model, Model) and model.substitution.joint == "general")
    if inputs.alignment.n_taxa < 3:
        raise InputError("Two taxa have one tree; use sample.")
    root = (
        "unrooted" if not rooted else "with its root" if inputs.outgroup is None else "rooted on the outgroup"
    )
    if not rooted and len(inputs.outgroup or ()) > 1:
        root += ", with the outgroup on one side"
    if rooted and not model.sees_root and inputs.outgroup is None:
        inputs.outgroup = [_nearest_to_root(inputs.sites(rooted=True).tree)]
        inputs.adopt(inputs.tree, inputs.source)
        root = f"{ARBITRARY_ROOT} {inputs.outgroup[0]}"
    sites = inputs.sites(rooted=rooted)
    tree = resolve(sites.tree)
    parent, order = assemble(clades_of(tree.parent.tolist(), len(tree.taxa), rooted), len(tree.taxa))
    sites = sites.on(
        Tree(tree.taxa, parent, tree.lengths[order], rooted=rooted),
        inputs.sampled_origin(rooted=rooted, arbitrary=ARBITRARY_ROOT in root),
    )
    # No two edges stay beside the root, so none are treated as a pair.
    vars(sites)["root_edges"] = sites.root_edges[:0]
    problem = make_problem(sites, model, priors or {})
    check_priors_apply(priors or {}, problem.parameters)
    lengths = problem.parameter("branch_length")
    is_even = lengths.total is None or not np.ptp(lengths.concentration)
    if lengths.prior is None or not is_even or terms_of(lengths.total or lengths.prior)[:2] != (0, math.inf):
        raise InputError(
            "While the tree changes, lengths need one prior for all edges, from zero to infinity."
        )
    return problem


class TreeRun:
    """Independent runs, each with its own start and its own archive."""

    def __init__(
        self, problem: Problem, settings: Settings, seed: int, outgroup: int, prior_only: bool
    ) -> None:
        self.problem, self.settings, self.draws = problem, settings, settings.draws or settings.first_draws
        self.chains = [
            TreeChain(problem, outgroup, prior_only, (seed, each)) for each in range(settings.chains)
        ]
        self.records: list[list[np.ndarray]] = [[] for _ in self.chains]
        tree, self._stop = problem.sites.tree, threading.Event()
        # The log of the number of topologies, of which a rooted tree of n taxa has (2n - 3)!!.
        sizes = [len(tree.taxa) - (not tree.rooted)]
        if outgroup:
            sizes = [outgroup.bit_count(), len(tree.taxa) - outgroup.bit_count()]
        count = float(sum(np.log(np.arange(1, 2 * size - 2, 2)).sum() for size in sizes))
        self.attrs: dict[str, Any] = {
            "random_seed": seed,
            "prior_only": int(prior_only),
            "log_n_trees": count,
        }
        self.attrs["outgroup"] = json.dumps(
            [name for tip, name in enumerate(tree.taxa) if outgroup >> tip & 1]
        )

    def _advance(self, number: int, bar: Any) -> None:
        chain, records = self.chains[number], self.records[number]
        if chain.hamiltonian.tuning and len(records) < self.draws:
            for _ in chain.warm_up(self.settings.tune):
                if self._stop.is_set():
                    return
            if records:
                last = self._trace(records[-1:])
                chain.go_on_from(last["values"][0], last["parent"][0], len(records))
        while len(records) < self.draws and not self._stop.is_set():
            chain.advance()
            records.append(np.concatenate([chain.state.values, chain.state.parent, [chain.value]]))
            bar.update()

    def complete(self, cores: int, bar: Any, keep: Callable[["TreeRun"], None]) -> xr.DataTree:
        is_heavy = self.problem.sites.alignment.patterns.size * self.problem.n_classes >= _THREADED_ROWS
        bar.update(sum(map(len, self.records)))
        with ThreadPoolExecutor(cores if is_heavy else 1) as pool:
            try:
                while True:
                    bar.total = self.draws * len(self.chains)
                    running = {pool.submit(self._advance, number, bar) for number in range(len(self.chains))}
                    while running:
                        done, running = wait(running, 1, FIRST_EXCEPTION)
                        for future in done:
                            future.result()
                        keep(self)
                    result, more = self.result(), grown(self.draws, self.settings, len(self.problem.start))
                    if result.attrs["converged"] or more is None:
                        return result
                    self.draws = more
            finally:
                self._stop.set()

    def _trace(self, records: list[np.ndarray]) -> Trace:
        values, parent, lp = np.split(np.array(records), [len(self.problem.start), -1], axis=1)
        return {"values": values.copy(), "parent": parent.astype(np.int64), "lp": lp[:, 0]}

    def state(self) -> tuple[list[Trace], dict[str, Any]]:
        return [self._trace(each.copy()) if each else {} for each in self.records], {"draws": self.draws}

    def resume(self, traces: dict[int, Trace], numbers: dict[str, Any]) -> None:
        self.draws = self.settings.draws or max(self.draws, numbers["draws"])
        for number, trace in traces.items():
            self.records[number] = list(np.column_stack([trace["values"], trace["parent"], trace["lp"]]))

    def result(self) -> xr.DataTree:
        records = np.array(largest_rectangle(self.records))
        flat = records.reshape(-1, records.shape[-1])
        parents, counts = np.unique(
            flat[:, -1 - self.problem.sites.tree.n_edges : -1], axis=0, return_counts=True
        )
        problem = SampledTopology(
            SampledTopology(self.problem).with_parents(parents[counts.argmax()].astype(np.int64))
        )
        named = problem.describe(records[..., :-1])
        by_edge = {name: named.pop(name) for name in list(named) if "edge" in named[name][0]}
        posterior = labelled(problem, named, BY_DRAW)
        statistics = labelled(problem, {"lp": ((), records[..., -1])}, BY_DRAW)
        result = assemble_result(
            problem,
            posterior,
            statistics,
            diagnose_posterior(problem, posterior),
            Record.of(problem, "trees", prior_only=self.attrs["prior_only"]),
        )
        result["trees"] = labelled(problem, by_edge, BY_DRAW).assign_coords(
            taxon=list(problem.sites.tree.taxa)
        )
        result.attrs |= self.attrs | {
            "tree": consensus_tree(result).with_twins(problem.sites.left_out).to_newick()
        }
        return diagnose_topology(result)


def sample_again(problem: Problem, result: Any, seed: int) -> xr.DataTree:
    """Another problem's posterior, over the trees that were open to a result."""
    outgroup = sum(1 << problem.sites.tree.taxa.index(name) for name in json.loads(result.attrs["outgroup"]))
    run = TreeRun(problem, Settings(first_draws=_FIRST_DRAWS), seed, outgroup, prior_only=False)
    return run.complete(1, silent(), lambda _: None)


def diagnose_topology(result: xr.DataTree) -> xr.DataTree:
    tree_sample = TreeSample(result)
    table = tree_sample.table(rooted=tree_sample.rooted)
    variance, error = (table["support"] * (1 - table["support"])).sum(), (table["mcse"] ** 2).sum()
    spreads = table.loc[table["support"] > 0.1, "sd_between_runs"].dropna()
    figures = {
        "tree_ess": float(variance / error if error else len(tree_sample.topology)),
        "asdsf": float(spreads.mean()) if len(spreads) else 0.0,
        "split_mcse": float(table["mcse"].max()) if len(table) else 0.0,
    }
    tests = {
        "one run cannot show that runs agree": tree_sample.shape[0] > 1,
        f"the tree ESS is under {SMALLEST_TREE_ESS}": figures["tree_ess"] >= SMALLEST_TREE_ESS,
        f"the runs' ASDSF is over {LARGEST_ASDSF}": figures["asdsf"] <= LARGEST_ASDSF,
        f"a split's error is over {LARGEST_MCSE}": figures["split_mcse"] <= LARGEST_MCSE,
    }
    faults = [fault for fault, passed in tests.items() if not passed]
    verdict = f"NOT converged, as {' and '.join(faults)}" if faults else "converged"
    numbers = "tree ESS {tree_ess:.0f}, ASDSF {asdsf:.4f}, largest error of a split {split_mcse:.4f}".format(
        **figures
    )
    result.attrs |= figures | {
        "converged": int(result.attrs["converged"] and not faults),
        "verdict": f"Topology {verdict}: {numbers}. Parameters: {result.attrs['verdict']}",
    }
    return result


def sample_trees(
    alignment: AlignmentSource,
    model: Any,
    *,
    start: TreeSource | None = None,
    priors: Priors | None = None,
    outgroup: Outgroup = None,
    root_frequencies: str | None = None,
    partitions: Any = None,
    draws: int | None = None,
    tune: int = 150,
    chains: int = Settings.chains,
    cores: int | None = None,
    random_seed: Any = None,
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
        options = outgroup_clade(inputs), prior_only
        store = Checkpoint(checkpoint, SampledTopology(problem), settings, random_seed, *options)
        run = TreeRun(problem, settings, store.seed, *options)
        store.restore(run)
        try:
            result = run.complete(cores, bar, store.keep)
        except KeyboardInterrupt:
            if not any(run.records):
                raise
            result = mark_interrupted(run.result())
        finally:
            store.keep(run, now=True)
    announce(result, progressbar)
    return result
