"""Sampled trees as a result, with the verdict on their topologies."""

import numpy as np
import xarray as xr

from bayeslie.inference.mcmc.convergence import diagnose_posterior
from bayeslie.inference.mcmc.driver import Diagnosed
from bayeslie.inference.runtime.states import Trace
from bayeslie.likelihood.label_switching import relabelled
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.topologies import Topologies
from bayeslie.results.draws import Draws
from bayeslie.results.labelled import BY_DRAW, assemble, labelled
from bayeslie.results.record import Record
from bayeslie.results.trees import TreeSample, consensus_tree

LARGEST_MCSE = 0.0175
LARGEST_ASDSF = 0.02
SMALLEST_TREE_ESS = 400


def trees_result(first: Problem, trace: Trace, seed: int, prior_only: bool) -> Diagnosed:
    """`first` is the problem on any tree. The record has the commonest."""
    parents, counts = np.unique(np.concatenate(trace["parent"]), axis=0, return_counts=True)
    problem = Topologies(first).with_parents(parents[counts.argmax()])
    named = Draws(problem, relabelled(problem, trace["values"]), trace["parent"]).describe()
    by_edge = {name: named.pop(name) for name in list(named) if "edge" in named[name][0]}
    posterior, tree = labelled(problem, named, BY_DRAW), problem.sites.tree
    statistics = labelled(problem, {"lp": ((), trace["lp"])}, BY_DRAW)
    record = Record.of(problem, "trees", prior_only=prior_only)
    result = assemble(problem, posterior, statistics, diagnose_posterior(problem, posterior, "trees"), record)
    result["trees"] = labelled(problem, by_edge, BY_DRAW).assign_coords(taxon=list(tree.taxa))
    result.attrs |= {
        "random_seed": seed,
        "tree": consensus_tree(result).with_twins(problem.sites.left_out).to_newick(),
    }
    result = diagnose_topology(result)
    return Diagnosed(result, not result.attrs["converged"])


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
