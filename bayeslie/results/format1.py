"""The record of a result of format 1, which kept part of it in prose. Nothing else may parse that prose."""

from __future__ import annotations

import json
import re
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, cast

import numpy as np

from bayeslie.data import Tree
from bayeslie.errors import InputError
from bayeslie.likelihood.origin import QUICK_SEARCH, ROOTINGS, Source, TreeOrigin
from bayeslie.results.record import Record, Sampler, store_record

if TYPE_CHECKING:
    import xarray as xr

_ORIGIN = re.compile(
    r"(?P<source>.+?)(?: on (?P<sites>\d+) of the sites)?, "
    r"(?P<directed>unrooted, with edges pointing as if )?"
    f"(?P<rooting>{'|'.join(ROOTINGS.values())})"
)


def _origin(prose: str, group: xr.DataTree) -> TreeOrigin:
    if not (found := _ORIGIN.match(prose)):
        raise InputError(f"This result is damaged: {prose!r} is no origin of a tree.")
    return TreeOrigin(
        cast(Source, found["source"].replace(QUICK_SEARCH, "quick search")),
        next(rooting for rooting, words in ROOTINGS.items() if words == found["rooting"]),
        directed_only=bool(found["directed"]),
        outgroup=tuple(json.loads(group.attrs.get("outgroup", "[]"))),
        n_searched_sites=int(found["sites"]) if found["sites"] else None,
    )


def _sampler(group: xr.DataTree, tree_sampled: bool) -> Sampler | None:
    if "posterior" not in group:
        return None
    if "n_parameters" in group["constant_data"]:
        return "pymc"
    return "trees" if tree_sampled else "shifts" if "jumps" in group.attrs else "nuts"


def _numbered_taxa(observed: xr.DataTree, parent: xr.DataArray, is_sampled: bool) -> list[str]:
    """Format 1 numbered nodes by their place along `edge`, so that dimension must be as it was written."""
    taxa, edges = observed.coords["taxon"].values.tolist(), parent["edge"].values.tolist()
    if is_sampled:
        return taxa
    try:
        tips = edges[: len(taxa)]
        if {*tips} == {*taxa} and [*Tree(tips, parent.values.astype(int), parent * 0).edge_labels] == edges:
            return tips
    except InputError:
        pass
    raise InputError(
        "This result has format 1, and has lost taxa or edges, or their order. "
        "Open its file with bayeslie.load, which upgrades it."
    )


def _record(group: xr.DataTree, observed: xr.DataTree, text: str) -> Record:
    old, parent = json.loads(text), group["constant_data"].to_dataset()["parent"]
    # Only the attribute says that a posterior is one of the rootings of a tree.
    origin = replace(_origin(group.attrs.get("tree_origin", old["origin"]), group), left_out=old["left_out"])
    if origin.rooting == "each edge" and "label" in group.attrs:
        origin = replace(origin, root_edge=group.attrs["label"].partition(" @ ")[2])
    sampler = _sampler(group, old["tree_sampled"])
    plain = {name: old[name] for name in ("model", "priors", "rooted")} | {
        "kind": "fit" if sampler is None else "posterior",
        "origin": asdict(origin),
        "taxa": _numbered_taxa(observed, parent, origin.is_sampled),
        "parent": (parent.sortby("edge") if origin.is_sampled else parent).values.astype(int).tolist(),
        "n_sites": sum(size for dim, size in observed.sizes.items() if str(dim).startswith("site")),
        "sampler": sampler,
        "prior_only": bool(group.attrs.get("prior_only", False)),
        "p_no_shift": group.attrs.get("p_no_shift"),
    }
    return Record.from_json(json.dumps(plain, default=float))


def _record_of_average(group: xr.DataTree) -> Record:
    """An average kept neither its data nor its topology's numbering."""
    origin, taxa, rooted = _origin(group.attrs["tree_origin"], group), [], False
    if "trees" in group:
        taxa = group["trees"].coords["taxon"].values.tolist()
        rooted = group["trees"].sizes["edge"] == 2 * len(taxa) - 2
    elif "edge" in group["posterior"].dims:
        taxa = [
            each for each in group["posterior"].coords["edge"].values.tolist() if not each.startswith("mrca(")
        ]
    if origin.rooting == "arbitrary":
        words = group.attrs["tree_origin"].partition(f"{ROOTINGS['arbitrary']} ")[2]
        origin = replace(origin, outgroup=(words.partition(", without ")[0],))
    return Record("average", origin, tuple(taxa), (), rooted, 0)


def old_record(group: xr.DataTree) -> Record | None:
    """That of a fit, a posterior, an average or one model of a comparison, if it has format 1."""
    if "constant_data" not in group:
        is_average = "posterior" in group and str(group.attrs.get("model")).startswith("average by ")
        return _record_of_average(group) if is_average else None
    if "specification" not in group["constant_data"].coords:
        return None
    text = group["constant_data/specification"].item()
    if "tree_sampled" not in json.loads(text):
        return None
    holder = group if "observed_data" in group else group.root
    return _record(group, holder.children["observed_data"], text)


def _number(group: xr.DataTree) -> None:
    """Format 1 left some dimensions without labels. Sites count from one."""
    for dim, size in dict(group.sizes).items():
        if dim not in group.coords:
            group.coords[dim] = np.arange(size) + (dim == "site")


def upgrade(groups: xr.DataTree) -> xr.DataTree:
    """A copy of a fit, a posterior, a comparison or a rooting, with today's records and labels."""
    groups = groups.copy()
    records = [(group, old_record(group)) for group in (groups, *groups.children.values())]
    for group, record in records:
        if record is not None:
            store_record(group, record)
    if any(record for _, record in records):
        for group in groups.leaves:
            if group.name in ("estimates", "search", "trees", "scores", "blocks"):
                _number(group)
    return groups
