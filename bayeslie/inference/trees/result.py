"""Sampled trees as a result, with the verdict on their topologies."""

import json

import numpy as np
import xarray as xr

from bayeslie.data import Tree
from bayeslie.inference.mcmc.convergence import diagnose_posterior
from bayeslie.inference.mcmc.driver import Diagnosed
from bayeslie.inference.runtime.states import Trace
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.sampled_topology import SampledTopology
from bayeslie.results.labelled import BY_DRAW, assemble, labelled
from bayeslie.results.record import Record
from bayeslie.results.trees import TreeSample, consensus_tree

LARGEST_MCSE = 0.0175
LARGEST_ASDSF = 0.02
SMALLEST_TREE_ESS = 400


def _log_n_trees(tree: Tree, outgroup: int) -> float:
    """The log of the number of topologies, of which a rooted tree of n taxa has (2n - 3)!!."""
    sizes = [len(tree.taxa) - (not tree.rooted)]
    if outgroup:
        sizes = [outgroup.bit_count(), len(tree.taxa) - outgroup.bit_count()]
    return float(sum(np.log(np.arange(1, 2 * size - 2, 2)).sum() for size in sizes))


def trees_result(fixed: Problem, trace: Trace, seed: int, outgroup: int, prior_only: bool) -> Diagnosed:
    """`outgroup` has a bit for each of its taxa."""
    parents, counts = np.unique(np.concatenate(trace["parent"]), axis=0, return_counts=True)
    problem = SampledTopology(SampledTopology(fixed).with_parents(parents[counts.argmax()]))
    named = problem.describe(np.concatenate([trace["values"], trace["parent"]], axis=-1))
    by_edge = {name: named.pop(name) for name in list(named) if "edge" in named[name][0]}
    posterior, tree = labelled(problem, named, BY_DRAW), problem.sites.tree
    statistics = labelled(problem, {"lp": ((), trace["lp"])}, BY_DRAW)
    record = Record.of(problem, "trees", prior_only=prior_only)
    result = assemble(problem, posterior, statistics, diagnose_posterior(problem, posterior), record)
    result["trees"] = labelled(problem, by_edge, BY_DRAW).assign_coords(taxon=list(tree.taxa))
    result.attrs |= {
        "random_seed": seed,
        "prior_only": int(prior_only),
        "log_n_trees": _log_n_trees(tree, outgroup),
        "outgroup": json.dumps([name for tip, name in enumerate(tree.taxa) if outgroup >> tip & 1]),
        "tree": consensus_tree(result).with_twins(problem.sites.left_out).to_newick(),
    }
    result = diagnose_topology(result)
    return Diagnosed(result, not result.attrs["converged"])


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
