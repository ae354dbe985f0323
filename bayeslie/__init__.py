"""Which model of DNA substitution does an alignment support, and how sure can you be?"""

import importlib
from typing import Any

# Each name is imported on first use, so that no call pays for libraries that it does not need.
_HOMES = {
    "errors": ["ConvergenceWarning", "InputError", "InterruptedWarning"],
    "data": [
        "Alignment",
        "Tree",
        "neighbour_joining",
        "read_alignment",
        "read_tree",
        "read_trees",
        "read_partitions",
    ],
    "catalogue": ["list_models", "load_models", "parse_model"],
    "catalogue.structure": [
        *("submodels", "supermodels", "equilibrium", "from_cartesian", "to_cartesian"),
        *("lie_closure", "embeddability"),
    ],
    "likelihood.priors": ["Prior"],
    "likelihood.fixed": ["log_likelihood", "simulate"],
    "pymc.distributions": ["PhyloCTMC"],
    "pymc.build": ["build_model"],
    "results.fit": ["Fit"],
    "inference.fit_ml": ["fit_ml"],
    "inference.sample": ["sample"],
    "comparison.criteria": ["add_log_likelihood", "loo", "waic"],
    "analysis.symmetry": ["symmetry_tests"],
    "analysis.ratio_tests": ["likelihood_ratio_tests"],
    "analysis.departures": ["edge_table"],
    "comparison.select": ["rank_summary", "select"],
    "comparison.evidence": ["evidence"],
    "comparison.result": ["Comparison"],
    "store": ["load", "save"],
    "results.export": ["export"],
    "catalogue.heterogeneous": ["Heterogeneous"],
    "catalogue.partitioned": ["Partitioned"],
    "inference.selection.select_partitions": ["select_partitions"],
    "inference.shifts.find": ["find_shifts"],
    "inference.shifts.sampling": ["sample_shifts"],
    "inference.trees.search": ["search_tree"],
    "inference.trees.sampling": ["sample_trees"],
    "results.trees": [
        *("posterior_trees", "split_support", "root_support", "edge_support"),
        *("consensus_tree", "mcc_tree", "credible_trees"),
    ],
    "analysis.topology_tests": ["tree_tests"],
    "analysis.concordance": ["site_concordance"],
    "analysis.rooting": ["root_posterior"],
    "analysis.adequacy": ["predictive_checks"],
    "analysis.ancestral": ["ancestral"],
    "analysis.components": ["component_probabilities", "relabel"],
    "comparison.many": ["for_each"],
    "comparison.compare": ["compare"],
    "plots.ranking": ["plot_comparison", "plot_elpd_differences"],
    "plots.nesting": ["plot_nesting"],
    "plots.rates": ["plot_rate_matrix"],
    "plots.trees": ["plot_tree"],
    "plots.checks": ["plot_checks", "plot_symmetry"],
    "reports.page": ["report"],
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names}
__all__ = sorted([*_MODULES, "datasets"])


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name == "datasets":
        return importlib.import_module(f"{__name__}.datasets")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
