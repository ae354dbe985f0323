"""The record of what a result is. Its prose is rendered from this, and never parsed."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from bayeslie.catalogue.model import Description
from bayeslie.catalogue.records import from_record, to_record
from bayeslie.data import Tree
from bayeslie.likelihood.origin import TreeOrigin
from bayeslie.likelihood.priors import Prior
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.tree_prior import log_n_trees

if TYPE_CHECKING:
    import xarray as xr

type Kind = Literal["fit", "posterior", "average"]
type Sampler = Literal["nuts", "shifts", "trees", "pymc"]


@dataclass(frozen=True, eq=False)
class Record:
    """With the alignment, all that is needed to build a result's problem again.

    The order of `taxa` numbers the tips, whatever becomes of the order of a result's arrays. If the tree was
    sampled, `parent` is that of the commonest topology.
    """

    kind: Kind
    origin: TreeOrigin
    taxa: tuple[str, ...]
    parent: tuple[int, ...]
    rooted: bool
    n_sites: int
    model: Description | None = None  # an average has none
    priors: Mapping[str, Prior | ArrayLike] = field(default_factory=dict)  # or the value that is held
    sampler: Sampler | None = None
    prior_only: bool = False
    p_no_shift: float | None = None
    node_names: tuple[str | None, ...] | None = None

    @classmethod
    def of(
        cls,
        problem: Problem,
        sampler: Sampler | None = None,
        *,
        prior_only: bool = False,
        p_no_shift: float | None = None,
    ) -> "Record":
        """That of a posterior, or with no sampler that of a fit."""
        priors: dict[str, Prior | ArrayLike] = {}
        for parameter in problem.parameters:
            priors[parameter.name] = parameter.start.tolist() if parameter.prior is None else parameter.prior
            if parameter.total is not None:
                priors["tree_length"] = parameter.total
        sites = problem.sites
        return cls(
            "fit" if sampler is None else "posterior",
            sites.origin,
            sites.tree.taxa,
            tuple(sites.tree.parent.tolist()),
            sites.tree.rooted,
            sites.alignment.n_sites,
            problem.model,
            priors,
            sampler,
            bool(prior_only),
            None if p_no_shift is None else float(p_no_shift),
            sites.tree.node_names if any(sites.tree.node_names) else None,
        )

    @cached_property
    def tree(self) -> Tree:
        """With no lengths."""
        lengths = np.full(len(self.parent), np.nan)
        return Tree(self.taxa, self.parent, lengths, rooted=self.rooted, node_names=self.node_names)

    @property
    def log_n_trees(self) -> float:
        """Of the binary topologies that the prior allows; NaN if they cannot be counted."""
        return log_n_trees(self.origin, self.taxa, self.rooted)

    @property
    def attrs(self) -> dict[str, str | int | float]:
        """What a result's attributes tell its reader."""
        attrs: dict[str, str | int | float] = {"tree_origin": str(self.origin)}
        if self.sampler is not None:
            attrs["prior_only"] = int(self.prior_only)
        if self.p_no_shift is not None:
            attrs["p_no_shift"] = self.p_no_shift
        if self.sampler == "trees":
            attrs |= {"log_n_trees": self.log_n_trees, "outgroup": json.dumps(self.origin.outgroup)}
        return attrs

    def to_json(self) -> str:
        plain = {each.name: getattr(self, each.name) for each in fields(self)}
        plain["origin"], plain["model"] = asdict(self.origin), self.model and to_record(self.model)
        return json.dumps(plain, default=Prior.to_record)

    @classmethod
    def from_json(cls, text: str) -> "Record":
        plain = json.loads(text)
        plain["origin"] = TreeOrigin.from_record(plain["origin"])
        plain["node_names"] = plain.get("node_names") and tuple(plain["node_names"])
        plain["taxa"], plain["parent"] = tuple(plain["taxa"]), tuple(plain["parent"])
        plain["model"] = plain["model"] and from_record(plain["model"])
        plain["priors"] = {
            name: Prior(**each) if isinstance(each, dict) else each for name, each in plain["priors"].items()
        }
        return cls(**plain)


def store_record(result: "xr.DataTree", record: Record) -> None:
    import xarray as xr  # slow to load, and `select` needs records but no groups

    constant = result["constant_data"].to_dataset() if "constant_data" in result else xr.Dataset()
    result["constant_data"] = xr.DataTree(constant.assign_coords(specification=[record.to_json()]))


def specify(problem: Problem) -> str:
    """The record of whatever PyMC samples from this problem, as JSON, which a coordinate can carry."""
    return Record.of(problem, "pymc").to_json()
