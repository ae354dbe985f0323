"""Results in the formats that other programs read."""

import csv
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from bayeslie.catalogue.dialects import has_scheme, scheme_rows
from bayeslie.data import Tree, read_tree, trees_to_nexus
from bayeslie.errors import InputError
from bayeslie.results.fit import Fit, TreeFit
from bayeslie.results.labels import BY_DRAW, arranged
from bayeslie.results.recover import find_record, record_of
from bayeslie.results.storage import PathLike, write_text
from bayeslie.results.trees import edge_support, posterior_trees, split_support

_ENDS = (0.025, 0.975)


def columns(dataset: xr.Dataset, leading: tuple[str, ...] = ()) -> pd.DataFrame:
    """A column for each element of each variable, named as ArviZ names it."""
    named = {}
    for name, array in dataset.data_vars.items():
        own = [dim for dim in array.dims if dim not in leading]
        flat = array.transpose(*leading, *own).values.reshape(
            -1, int(np.prod([array.sizes[dim] for dim in own]))
        )
        labels = pd.MultiIndex.from_product([array[dim].values for dim in own]) if own else [()]
        for label, column in zip(labels, flat.T, strict=True):
            named[f"{name}[{', '.join(map(str, label))}]" if own else name] = column
    return pd.DataFrame(named)


def table_of(result: object) -> pd.DataFrame:
    """The rows that stand for a result: its own table, a fit's estimates, or a posterior's summary."""
    if isinstance(result, Fit):
        scores = {
            name: getattr(result, name) for name in ("log_likelihood", "n_parameters", "aic", "aicc", "bic")
        }
        estimates = columns(result.parameters).iloc[0].to_dict()
        if isinstance(result, TreeFit):
            for name, by_label in result.support_table.items():
                estimates |= {f"{name}[{label}]": value for label, value in by_label.items()}
        return (
            pd.Series(scores | {"converged": result.converged} | estimates, dtype=float)
            .rename_axis("parameter")
            .to_frame("estimate")
        )
    if isinstance(result, xr.Dataset) and "state" in result:
        return (
            result[["site_rate", "site_rate_lower", "site_rate_upper", "invariable"]]
            .to_dataframe()
            .join(result["state"].sortby("base").idxmax("base").transpose("site", "node").to_pandas())
        )
    if isinstance(result, xr.DataTree) and "summary" in result:
        return result["summary"].to_dataset().to_dataframe()
    if isinstance(result, xr.DataTree) and "trees" in result:
        return split_support(result)
    if isinstance(result, xr.DataTree) and "posterior" in result:
        from arviz_stats import summary

        with np.errstate(invalid="ignore", divide="ignore"):
            return summary(arranged(result.children["posterior"]), ci_prob=0.95, round_to="none").rename_axis(
                "parameter"
            )
    table = getattr(result, "table", result)
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"A {type(result).__name__} has no table.")
    return table


def _flat(result: object) -> pd.DataFrame:
    table = table_of(result)
    return table.reset_index(drop=table.index.names == [None])


def _as_text(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def to_csv(result: object) -> str:
    table = _flat(result).astype(object).map(_as_text).rename(columns=_as_text)
    return table.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")


def to_json(result: object) -> str:
    """An object with the `table` as a list of rows, and what the result says of itself."""
    facts = dict(getattr(result, "attrs", {}))
    if isinstance(result, Fit):
        facts = {
            "model": str(result.model),
            "tree": to_newick(result).rstrip(),
            "tree_origin": str(result.problem.sites.origin),
        }
    if isinstance(result, TreeFit):
        facts["support"] = list(result.supports)
    if isinstance(verdict := getattr(result, "verdict", None), str):
        facts = {"verdict": verdict} | facts
    if hasattr(result, "notes"):
        facts["notes"] = result.notes
    # pandas writes NaN and infinity as null, as strict JSON needs.
    record = json.loads(pd.Series(facts, dtype=object).to_json(double_precision=15))
    record["table"] = json.loads(_flat(result).to_json(orient="records", double_precision=15))
    return json.dumps(record, indent=1, ensure_ascii=False) + "\n"


def to_trace(result: object) -> str:
    """Tracer's format, with the chains end to end."""
    if not isinstance(result, xr.DataTree) or "posterior" not in result:
        raise InputError("Only a posterior has a trace.")
    table = columns(arranged(result.children["posterior"]), BY_DRAW).rename(
        columns=lambda name: "_".join(name.split())
    )
    return table.rename_axis("state").to_csv(
        sep="\t", lineterminator="\n", quoting=csv.QUOTE_NONE, quotechar=None
    )


def edge_variables(result: object) -> xr.Dataset | None:
    """The posterior of a result that has variables by edge, with its edges in the order of its record."""
    record = find_record(result)
    if record is None or not isinstance(result, xr.DataTree) or "posterior" not in result:
        return None
    posterior = result.children["posterior"]
    if "edge" not in posterior.coords:
        return None
    return arranged(posterior, {"edge": record.tree.edge_labels} if record.parent else None)


def tree_of(result: object) -> Tree:
    if isinstance(result, Tree):
        return result
    if isinstance(tree := getattr(result, "tree", None), Tree):
        return tree
    if "tree" not in (attrs := getattr(result, "attrs", {})):
        raise InputError(f"This {type(result).__name__} has no tree.")
    tree = read_tree(attrs["tree"])
    # Edge labels depend on the order of the taxa.
    first = () if edge_variables(result) is None else record_of(result).taxa
    return tree.for_taxa(dict.fromkeys([*first, *tree.taxa]))


def fitted_tree(result: object) -> Tree | None:
    """The one tree whose edges a result's arrays follow. It may lack the root and some taxa of that shown."""
    if isinstance(result, Fit):
        return result.problem.sites.tree
    record = find_record(result)
    return record.tree if record and record.parent and not record.origin.is_sampled else None


def shared_edges(result: object, tree: Tree) -> list[int]:
    """The two edges at the root of a result's tree as shown, if its model has them as one; else none."""
    fitted = fitted_tree(result)
    is_shared = fitted is not None and not fitted.rooted and tree.rooted and len(fitted.taxa) > 2
    return tree.children[-1] if is_shared and len(tree.children[-1]) == 2 else []


def by_edge[Value](result: object, tree: Tree, by_label: Mapping[str, Value]) -> list[Value | None]:
    """Values by a result's edge labels, in the order of its tree as shown."""
    shared = shared_edges(result, tree)
    values: list[Value | None] = [None] * tree.n_edges
    own = {label: edge for edge, label in enumerate(tree.edge_labels)}
    for label, value in by_label.items():
        edge = own[label] if label in own else tree.edge_of(str(label))
        # A taxon with no data hangs at no distance from another, whose own edge is then the one above.
        may_be_reattached = edge < len(tree.taxa) and len(by_label) < tree.n_edges - bool(shared)
        while may_be_reattached and tree.lengths[edge] == 0 and tree.parent[edge] < tree.n_edges:
            edge = int(tree.parent[edge])
        values[edge] = value
    for edge, other in zip(shared, reversed(shared), strict=True):
        if values[edge] is None:
            values[edge] = values[other]
    return values


def own_supports(result: object, tree: Tree) -> Mapping[str, np.ndarray]:
    """Each measure of support that a result has, by edge of its tree."""
    if isinstance(result, xr.DataTree) and "trees" in result:
        return {"posterior": edge_support(result, tree)}
    if isinstance(result, TreeFit):
        return result.supports
    return {} if (own := getattr(result, "support_by_edge", None)) is None else {"support": own}


def to_newick(result: object) -> str:
    tree = tree_of(result)
    return tree.to_newick(own_supports(result, tree)) + "\n"


def to_nexus(result: object) -> str:
    """Edges carry what is known of them: support, a length's 95% interval, the chance of a shift."""
    tree = tree_of(result)
    annotations: dict[str, Sequence[object]] = {}
    supports = own_supports(result, tree)
    if (main := getattr(result, "support_by_edge", supports.get("posterior"))) is not None:
        annotations["support"] = list(main)
    if isinstance(result, TreeFit):
        annotations |= {name: list(values) for name, values in supports.items()}
    if (posterior := edge_variables(result)) is not None:
        ends = np.quantile(posterior["branch_length"].values, _ENDS, axis=(0, 1)).T.tolist()
        intervals = by_edge(result, tree, dict(zip(posterior["edge"].values, ends, strict=True)))
        for edge in (shared := shared_edges(result, tree)):
            proportion = tree.lengths[edge] / (tree.lengths[shared].sum() or 1)
            intervals[edge] = [proportion * end for end in intervals[edge] or ()]
        annotations["length_95%_interval"] = intervals
        if record_of(result).sampler == "shifts":
            annotations["shift"] = by_edge(
                result, tree, posterior["shift"].mean(BY_DRAW).to_series().to_dict()
            )
    return tree.to_nexus(annotations) + _sets_block(result)


def _sets_block(result: object) -> str:
    if not (isinstance(result, Fit) and has_scheme(result.problem.model)):
        return ""
    rows = scheme_rows(result.problem.model)
    charsets = "".join(f"  charset {name} = {' '.join(ranges)};\n" for name, _, ranges in rows)
    models = ", ".join(f"{model}: {name}" for name, model, _ in rows)
    return f"begin sets;\n{charsets}  charpartition scheme = {models};\nend;\n"


def to_scheme(result: object) -> str:
    """RAxML's format of parts, which IQ-TREE reads too."""
    if not isinstance(result, Fit):
        raise InputError("Only a fit has a scheme of parts, as that of select_partitions does.")
    rows = scheme_rows(result.problem.model)
    return "".join(f"{model}, {name} = {', '.join(ranges)}\n" for name, model, ranges in rows)


def to_trees(result: object) -> str:
    if not isinstance(result, xr.DataTree):
        raise InputError("This needs the result of bayeslie.sample_trees.")
    return trees_to_nexus(posterior_trees(result))


FORMATS: dict[str, Callable[[object], str]] = {
    ".csv": to_csv,
    ".json": to_json,
    ".log": to_trace,
    ".nwk": to_newick,
    ".nex": to_nexus,
    ".trees": to_trees,
    ".part": to_scheme,
}


def export(result: object, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a result in the format that the suffix names.

    .csv and .json hold its table, .log a posterior's draws for Tracer, .nwk its tree, .nex its tree
    with annotations for FigTree, and .trees every tree of `sample_trees`. .part holds the parts and models
    of a fit for IQ-TREE and RAxML-NG, and its .nex has them too.
    """
    if (suffix := Path(path).suffix.lower()) not in FORMATS:
        raise InputError(f"{path} must end in one of {', '.join(FORMATS)}; for .nc, use save.")
    write_text(FORMATS[suffix](result), path, overwrite=overwrite)
