"""The model and the draws behind a result."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from bayeslie.data import Alignment, Tree
from bayeslie.errors import InputError
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.sites import Sites
from bayeslie.results.draws import Draws
from bayeslie.results.format1 import old_record
from bayeslie.results.labels import BY_DRAW, arranged, array_of, labels_of
from bayeslie.results.record import Record

_NOT_A_RESULT = "This needs the result of bayeslie.sample, or of pm.sample on bayeslie.build_model."


def find_record(result: object) -> Record | None:
    """A result's record, if it is of a kind that has one."""
    if not isinstance(result, xr.DataTree):
        return None
    try:
        return old_record(result) or Record.from_json(result["constant_data/specification"].item())
    except KeyError:
        return None


def record_of(result: object) -> Record:
    if (record := find_record(result)) is None:
        raise InputError(_NOT_A_RESULT)
    return record


def _alignment(observed: xr.DataTree, record: Record) -> Alignment:
    """A partitioned PyMC model observes each part on its own, along a dimension of its own."""
    parts = [
        array.rename({dim: "site" for dim in array.dims if str(dim).startswith("site_")})
        for name, array in observed.data_vars.items()
        if str(name).partition("_")[0] == "alignment"
    ]
    if not parts:
        raise InputError(_NOT_A_RESULT)
    whole = (parts[0] if len(parts) == 1 else xr.concat(parts, "site")).to_dataset(name="alignment")
    whole = arranged(whole, {"taxon": record.taxa, "site": range(1, record.n_sites + 1)})
    return Alignment(record.taxa, array_of(whole, "alignment", ("taxon", "site")))


class Problems:
    """Builds again the problems of one alignment, which share it and their trees."""

    def __init__(self, result: xr.DataTree) -> None:
        if "observed_data" not in result:
            raise InputError(_NOT_A_RESULT)
        self._observed = result.children["observed_data"]
        self._alignments: dict[tuple[str, ...], Alignment] = {}
        self._sites: dict[Hashable, Sites] = {}

    def of(self, record: Record) -> Problem:
        if record.taxa not in self._alignments:
            self._alignments[record.taxa] = _alignment(self._observed, record)
        sites = self._sites.setdefault(
            (record.taxa, record.parent, record.node_names, repr(record.origin)),
            Sites(self._alignments[record.taxa], record.tree, record.origin),
        )
        assert record.model is not None
        return Problem(sites, record.model, record.priors)


@dataclass(frozen=True, eq=False)
class Posterior:
    """A result with its record and its problem. Its arrays are read once, and by label."""

    result: xr.DataTree
    record: Record
    problem: Problem

    @cached_property
    def variables(self) -> xr.Dataset:
        """The group `posterior`, in the problem's order."""
        if "posterior" not in self.result:
            raise InputError("This result has no posterior group.")
        variables = arranged(self.result.children["posterior"], labels_of(self.problem))
        if not all(variables.sizes.get(dim) for dim in BY_DRAW):
            raise InputError("This result needs draws along the dimensions 'chain' and 'draw'.")
        return variables

    def group(self, name: str) -> xr.Dataset:
        """Another group, at the posterior's draws. It is empty if the result lacks it."""
        if name not in self.result:
            return xr.Dataset()
        at = {dim: self.variables[dim].values.tolist() for dim in BY_DRAW if dim in self.variables.coords}
        return arranged(self.result.children[name], {**labels_of(self.problem), **at})

    @cached_property
    def with_latent(self) -> xr.Dataset:
        """With the variables that are kept out of ArviZ's sight."""
        return self.variables.assign(self.group("latent").data_vars)

    @cached_property
    def draws(self) -> Draws:
        """Shaped (chain, draw)."""
        variables, parents = self.with_latent, None
        if self.record.sampler == "trees":
            variables = variables.assign(self.group("trees").data_vars)
            parents = np.ascontiguousarray(array_of(variables, "parent", (*BY_DRAW, "edge")), np.int64)
        named = {
            each.name: each.start
            if each.prior is None
            else array_of(variables, each.name, (*BY_DRAW, *each.dims))
            for each in self.problem.parameters
        }
        shape = tuple(variables.sizes[dim] for dim in BY_DRAW)
        return Draws(self.problem, self.problem.values(named, shape), parents)

    @property
    def mean_tree(self) -> Tree:
        """The fixed tree, with its mean lengths."""
        # The rounding of a mean depends on the order in memory.
        lengths = np.ascontiguousarray(self.variables["branch_length"].values)
        return self.problem.sites.shown(lengths.mean(axis=(0, 1)))


def recover(result: xr.DataTree) -> Posterior:
    """What is behind a DataTree from one of our samplers, or from PyMC's on `build_model`."""
    record = record_of(result)
    if record.kind == "average":
        raise InputError("This needs one model, or for some purposes the comparison itself, not its average.")
    return Posterior(result, record, Problems(result).of(record))
