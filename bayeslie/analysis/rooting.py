"""The posterior of the edge that holds the root."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeslie.catalogue.heterogeneous import Heterogeneous
from bayeslie.catalogue.model import ModelLike
from bayeslie.comparison.compare import compare
from bayeslie.comparison.result import Comparison
from bayeslie.data import AlignmentSource, PartitionSource, Tree, TreeSource, read_alignment
from bayeslie.display import card, frame, rounded, tree_picture
from bayeslie.errors import InputError
from bayeslie.inference.prepare import prepare
from bayeslie.inference.runtime.workers import working
from bayeslie.inference.site_models.enrich import enrich, is_automatic
from bayeslie.likelihood.build import single_model
from bayeslie.results.labelled import set_record

_CREDIBLE = 0.95
_CLEAR_FACTOR = 10


class Rooting:
    """A `comparison` of one model on every rooting of a tree. Its `table` has a row for each edge."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        table = comparison.table[["probability", "log_evidence", "evidence_se", "log_likelihood", "status"]]
        origins = (comparison.outcomes[label].problem.sites.origin for label in table.index)
        edges = pd.Index([origin.root_edge for origin in origins], name="edge")
        table = table.set_axis(edges).sort_values("probability", ascending=False, kind="stable")
        table.loc[table["status"] == "screened", "probability"] = 0.0
        # By default the prior spreads the root evenly along the tree, and so favours long edges.
        fitted = next(iter(comparison.ml_fits.values()))
        lengths = fitted.parameters["branch_length"].values
        for edge, label in zip(edges, comparison.table.index, strict=True):
            sites = comparison.outcomes[label].problem.sites
            own = sites.lengths_from(fitted.problem.sites, lengths)
            table.loc[edge, "share_of_length"] = own[sites.root_edges].sum() / own.sum()
        self.table = table

    @property
    def tree(self) -> Tree:
        """Rooted on the likeliest edge."""
        return self.comparison.outcomes[self.comparison.table["probability"].fillna(-1).idxmax()].tree

    @property
    def credible_edges(self) -> list[str]:
        """The fewest edges that hold the root with probability 0.95."""
        if not self._is_complete:
            return list(self.table.index)
        return list(self.table.index[: 1 + int(np.sum(self.table["probability"].cumsum() < _CREDIBLE))])

    @property
    def _is_complete(self) -> bool:
        return bool(self.comparison.table["probability"].notna().any())

    @property
    def model(self) -> str:
        """As it was sampled, with the site model that it was given."""
        return next(iter(self.comparison.models.values())).name

    @property
    def notes(self) -> list[str]:
        return [self.verdict, f"model: {self.model}", *self.comparison.doubts]

    @property
    def verdict(self) -> str:
        if not self._is_complete:
            return "There is no verdict, as some rootings have not converged."
        edges, best = self.credible_edges, self.table["probability"].iloc[0]
        likeliest = f"the edge to {edges[0]}, with probability {best:.2f}"
        proportion = self.table["share_of_length"].iloc[0]
        is_seen = best * (1 - proportion) > _CLEAR_FACTOR * proportion * (1 - best)
        if len(edges) == 1 and is_seen:
            return f"The root is on {likeliest}."
        spread = f"{len(edges)} of the {len(self.table)} edges are needed for a probability of {_CREDIBLE}"
        lead = (
            "lean towards a root, but do not settle it" if is_seen and best > 0.5 else "cannot place the root"
        )
        return (
            f"The data {lead}: {spread}. The likeliest is {likeliest}; it has {proportion:.0%} of the length."
        )

    def average(self, **options: Any) -> xr.DataTree:
        """The posterior with the root integrated out; see `Comparison.average`."""
        return self.comparison.average(**options)

    def __repr__(self) -> str:
        shown = self.table[self.table["status"] != "screened"].round(3).to_string()
        return f"{shown}\nmodel: {self.model}\n{self.verdict}"

    def _repr_html_(self) -> str:
        shown = rounded(self.table[self.table["status"] != "screened"])
        return card("Where the root is", frame(shown), tree_picture(self.tree), notes=self.notes[:2])


def root_posterior(
    alignment: AlignmentSource,
    model: ModelLike,
    *,
    tree: TreeSource | None = None,
    root_frequencies: str | None = None,
    partitions: PartitionSource | None = None,
    site_model: str | None = "auto",
    **options: Any,
) -> Rooting:
    """The probability that each edge holds the root, from the evidence of each rooting.

    Under the default priors, every point along the tree is equally likely beforehand. Rootings that screening
    rules out are not sampled, and have probability zero. `site_model` is as for `find_shifts`, and other
    `options` are those of `compare`.
    """
    alignment = read_alignment(alignment)
    parsed = single_model(model, root_frequencies, partitions).resolved(alignment)
    if parsed.is_directed and not parsed.sees_root:
        raise InputError(
            f"Under {parsed} every edge has a matrix of its own, and the root is on no edge. Use one "
            'matrix that is not reversible, such as 12.12, or Heterogeneous(model, "edges").'
        )
    if not parsed.sees_root:
        raise InputError(
            f"The likelihood of {parsed} is the same wherever the root is. Use a model that is not "
            'reversible, such as 12.12, or root_frequencies="free".'
        )
    if any(isinstance(each, Heterogeneous) and each.groups != "edges" for each in parsed.part_models):
        raise InputError(
            'A root inside a group would change its edges. Use groups="edges", or a homogeneous model.'
        )
    if "outgroup" in options:
        raise InputError("An outgroup would decide the root, which is what is being asked.")
    enriches, inputs = is_automatic(site_model), prepare(alignment, tree, None)
    sites = inputs.sites(rooted=False)
    if len(sites.tree.taxa) < 3:
        raise InputError("Two taxa have one edge, which holds the root.")
    if enriches:
        with working():
            parsed = enrich(inputs, parsed, to_sample=True).enrichment(parsed)
    rootings = {
        label: sites.tree.rooted_on(clade)
        for label, clade in zip(sites.tree.edge_labels, sites.tree.clades, strict=True)
    }
    options.setdefault("screen", True)
    comparison = compare(alignment, [parsed], tree=rootings, **options)
    outcomes = {}
    for edge, (label, outcome) in zip(rootings, comparison.outcomes.items(), strict=True):
        origin = replace(sites.origin, rooting="each edge", root_edge=edge, root=None)
        outcome.problem.sites.origin = origin
        if outcome.is_sampled:
            set_record(outcome.recovered.result, replace(outcome.recovered.record, origin=origin))
        outcomes[label] = replace(outcome)  # which forgets the record that it had read
    comparison.outcomes = outcomes
    return Rooting(comparison)
