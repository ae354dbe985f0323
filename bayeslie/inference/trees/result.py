"""Sampled trees as a result, with the verdict on their topologies."""

import numpy as np
import xarray as xr

from bayeslie.inference.mcmc.convergence import diagnose_posterior
from bayeslie.inference.mcmc.driver import Diagnosed
from bayeslie.inference.runtime.states import Trace
from bayeslie.inference.trees.geometry import posterior_mode
from bayeslie.inference.trees.peaks import Peaks
from bayeslie.likelihood.label_switching import relabelled
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.topologies import Topologies
from bayeslie.results.draws import Draws
from bayeslie.results.labelled import BY_DRAW, assemble, labelled
from bayeslie.results.labels import arranged, array_of
from bayeslie.results.record import Record
from bayeslie.results.trees import TreeSample, consensus_tree

LARGEST_MCSE = 0.0175
LARGEST_ASDSF = 0.02
SMALLEST_TREE_ESS = 400


def trees_result(first: Problem, trace: Trace, peaks: Peaks | None, seed: int, prior_only: bool) -> Diagnosed:
    """`first` is the problem on any tree. The record has the commonest."""
    parents, topology, counts = np.unique(
        np.concatenate(trace["parent"]), axis=0, return_inverse=True, return_counts=True
    )
    problem = Topologies(first).with_parents(parents[counts.argmax()])
    named = Draws(problem, relabelled(problem, trace["values"]), trace["parent"]).describe()
    by_edge = {name: named.pop(name) for name in list(named) if "edge" in named[name][0]}
    posterior, tree = labelled(problem, named, BY_DRAW), problem.sites.tree
    statistics = labelled(problem, {"lp": ((), trace["lp"])}, BY_DRAW)
    n_peaks = 0
    if peaks is not None:
        if (n_peaks := peaks.count_high()) > 1:
            # The hunt is under a single process, so the runs may have found a far better tree.
            values = np.concatenate(trace["values"])[np.argmax(topology == counts.argmax())]
            n_peaks = peaks.count_high(posterior_mode(problem, values)[1])
        nearest = np.array([peaks.nearest(peaks.table.restored(first.start, each)) for each in parents])
        statistics["peak"] = BY_DRAW, nearest[topology].reshape(trace["lp"].shape)
    record = Record.of(problem, "trees", prior_only=prior_only)
    result = assemble(problem, posterior, statistics, diagnose_posterior(problem, posterior, "trees"), record)
    result["trees"] = labelled(problem, by_edge, BY_DRAW).assign_coords(taxon=list(tree.taxa))
    result.attrs |= {
        "random_seed": seed,
        "n_peaks": n_peaks,
        "tree": consensus_tree(result).with_twins(problem.sites.left_out).to_newick(),
    }
    result = diagnose_topology(result)
    return Diagnosed(result, not result.attrs["converged"])


def _count_unentered(result: xr.DataTree) -> int:
    """Of several high peaks, those into which no run has crossed from another."""
    n_peaks = int(result.attrs.get("n_peaks", 0))
    if n_peaks < 2 or "sample_stats" not in result:
        return 0
    peak = array_of(arranged(result.children["sample_stats"]), "peak", BY_DRAW)
    return len(np.setdiff1d(np.arange(n_peaks), peak[:, 1:][np.diff(peak) != 0]))


def diagnose_topology(result: xr.DataTree) -> xr.DataTree:
    tree_sample = TreeSample(result)
    table = tree_sample.table(rooted=tree_sample.rooted)
    variance, error = (table["support"] * (1 - table["support"])).sum(), (table["mcse"] ** 2).sum()
    sds = table.loc[table["support"] > 0.1, "sd_between_runs"].dropna()
    figures = {
        "tree_ess": float(variance / error if error else len(tree_sample.topology)),
        "asdsf": float(sds.mean()) if len(sds) else 0.0,
        "split_mcse": float(table["mcse"].max()) if len(table) else 0.0,
    }
    n_unentered = _count_unentered(result)
    tests = {
        f"no run crossed into {n_unentered} of the {result.attrs.get('n_peaks')} high peaks": not n_unentered,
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
