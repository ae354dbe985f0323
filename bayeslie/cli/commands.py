"""What each subcommand calls, and how its result reads. Its docstring is its help."""

from typing import TYPE_CHECKING, Any

import bayeslie as bl
from bayeslie.display import rounded, wrapped

if TYPE_CHECKING:
    import xarray as xr

    from bayeslie.results.fit import Fit

type Output = tuple[object, list[str]]  # the result, and the lines to print

_SAMPLING_FLAGS = {name: f"--{name}" for name in ("draws", "tune", "chains")}
_SEARCH_FLAGS = {
    name: f"--{name.replace('_', '-')}"
    for name in ("exhaustive", "bootstrap", "ultrafast_bootstrap", "sh_alrt", "site_concordance")
} | {"refine_bootstrap": "--no-refine-bootstrap"}


def _edges(result: "Fit | xr.DataTree") -> str:
    return bl.edge_table(result).round(4).to_string()


def compare(**options: Any) -> Output:
    """Sample several models and rank them."""
    result = bl.compare(**options)
    return result, [str(result), *[result.tree.to_newick(quote_underscores=False)] * ("tree" not in options)]


def report(**options: Any) -> Output:
    """Compare models, and write one HTML page about them (default: report.html)."""
    return compare(**options)


def select(**options: Any) -> Output:
    """Fit many models by maximum likelihood and rank them."""
    table = bl.select(**options)
    lines = [wrapped(table.attrs["verdict"]), "", rounded(table).to_string()]
    return table, [*lines, f"tree: {table.attrs['tree_origin']}"]


def select_partitions(**options: Any) -> Output:
    """Choose a model for each part, and merge the parts that are alike."""
    from bayeslie.results.export import to_scheme

    result = bl.select_partitions(**{"partitions": "charsets"} | options)
    return result, [
        *str(result).split("\n")[:2],
        to_scheme(result).rstrip(),
        f"tree: {result.problem.sites.origin}",
    ]


def fit(**options: Any) -> Output:
    """Fit one model by maximum likelihood."""
    result = bl.fit_ml(**options)
    lines = [str(result), result.tree.to_newick(quote_underscores=False)]
    return result, lines + ([_edges(result)] if result.problem.model.is_directed else [])


def _summary(result: "xr.DataTree") -> str:
    from arviz_stats import summary

    posterior = result["posterior"].data_vars
    brief = [name for name, each in posterior.items() if each.ndim < 4 or str(name).startswith("rate_matrix")]
    return summary(
        result, var_names=[name for name in brief if posterior[name].std(("chain", "draw")).max() > 1e-12]
    ).to_string()


def sample(**options: Any) -> Output:
    """Sample one model's posterior and summarise it."""
    result = bl.sample(**options)
    has_joint = any(str(name).startswith("joint_matrix") for name in result["posterior"].data_vars)
    lines = [_summary(result), *([_edges(result)] if has_joint else [])]
    return result, [
        *lines,
        f"tree: {result.attrs['tree_origin']}",
        result.attrs["tree"],
        result.attrs["verdict"],
    ]


def tree(ml: bool = False, **options: Any) -> Output:
    """Sample the posterior over trees, or search for the best one."""
    for name, flag in (_SAMPLING_FLAGS if ml else _SEARCH_FLAGS).items():
        if name in options:
            raise bl.InputError(f"{flag} {'does not go with' if ml else 'needs'} --ml.")
    if "refine_bootstrap" in options and "ultrafast_bootstrap" not in options:
        raise bl.InputError("--no-refine-bootstrap needs --ultrafast-bootstrap.")
    if ml:
        from bayeslie.data.write import support_legend

        best = bl.search_tree(**options)
        legend = [support_legend(best.supports)] * bool(best.supports)
        return best, [str(best), *legend, best.tree.to_newick(best.supports, quote_underscores=False)]
    result = bl.sample_trees(**options)
    consensus = bl.read_tree(result.attrs["tree"])
    newick = consensus.to_newick(bl.edge_support(result, consensus), quote_underscores=False)
    return result, [
        _summary(result),
        f"consensus of trees {result.attrs['tree_origin']}:",
        newick,
        result.attrs["verdict"],
    ]


def symmetry(**options: Any) -> Output:
    """Test every pair of sequences for symmetry."""
    table = bl.symmetry_tests(**options)
    return table, [table.to_string(index=False)]


def lrt(as_written: bool = False, **options: Any) -> Output:
    """Test each model against the next (default: GTR, RBH, SBH and BH, with +I2)."""
    table = bl.likelihood_ratio_tests(**options, site_model=None if as_written else "auto")
    return table, [table.to_string(index=False), f"tree: {table.attrs['tree_origin']}"]


def models(set_name: str | None = None) -> Output:
    """List the models."""
    lines = [f"{'model':10}{'parameters':13}{'reversible':12}{'frequency df':14}also called"]
    for model in bl.list_models(set_name):
        count = f"{model.n_parameters}{f' + {model.edge_parameters}/edge' if model.joint else ''}"
        facts = f"{count:13}{'yes' if model.reversible else 'no':12}{model.frequency_df:<14}"
        lines.append(f"{model.name:10}{facts}{', '.join(model.aliases)}".rstrip())
    return None, lines
