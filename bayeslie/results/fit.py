"""The result of maximum likelihood."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayeslie.catalogue.model import ModelName
from bayeslie.data import Alignment, Tree
from bayeslie.data.write import joined_support, support_legend
from bayeslie.display import Html, card, facts, join, numbers, tag, tree_picture
from bayeslie.errors import check_count
from bayeslie.likelihood.problem import Problem
from bayeslie.seeds import Seed, make_generator

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

# In the order in which IQ-TREE joins them.
MEASURES = ("sh_alrt", "bootstrap", "ultrafast_bootstrap", "site_concordance")
_GROUPS = {"group", "tilted_group"}
_PRINTED_EDGES = 20


def criteria(log_likelihood: float, n_parameters: int, n_sites: int) -> dict[str, float]:
    aic, spare = 2 * n_parameters - 2 * log_likelihood, n_sites - n_parameters - 1
    return {
        "aic": aic,
        "aicc": aic + 2 * n_parameters * (n_parameters + 1) / spare if spare > 0 else math.inf,
        "bic": n_parameters * math.log(n_sites) - 2 * log_likelihood,
    }


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A maximum-likelihood fit. Sites with any data are the sample size of AICc and BIC."""

    problem: Problem
    values: np.ndarray
    log_likelihood: float
    converged: bool
    trace: tuple[float, ...] = ()  # of EM: the log-likelihood after each accelerated step

    @property
    def model(self) -> str:
        """Its name, which any function takes as a model, with the parts and groups of edges."""
        return ModelName.of(self.problem.model.reusable(self.groups, self.problem.sites.tree))

    @property
    def n_parameters(self) -> int:
        return self.problem.n_parameters

    @cached_property
    def _criteria(self) -> dict[str, float]:
        return criteria(self.log_likelihood, self.n_parameters, self.problem.sites.alignment.n_observed_sites)

    @property
    def aic(self) -> float:
        return self._criteria["aic"]

    @property
    def aicc(self) -> float:
        return self._criteria["aicc"]

    @property
    def bic(self) -> float:
        return self._criteria["bic"]

    @cached_property
    def tree(self) -> Tree:
        """The tree that the fit rests on, with the fitted branch lengths, and any root that it was given.

        If the model cannot see that root, the two edges beside it share one fitted length.
        """
        return self.problem.sites.shown(self.problem.describe(self.values)["branch_length"][1])

    @cached_property
    def parameters(self) -> "xr.Dataset":
        """The estimates, labelled as a posterior's are."""
        from bayeslie.results.labelled import labelled

        return labelled(self.problem, self.problem.describe(self.values))

    @cached_property
    def site_log_likelihood(self) -> "xr.DataArray":
        """Each site's log-likelihood, or 0 if it has no data. Sites count from one, and name their `part`."""
        from bayeslie.results.labelled import site_log_likelihood

        return site_log_likelihood(self.problem, self.values)

    @cached_property
    def part_log_likelihood(self) -> "xr.DataArray":
        """The sum over each part's sites. A model without parts has the one part "all"."""
        from bayeslie.results.labelled import part_log_likelihood

        return part_log_likelihood(self.problem, self.site_log_likelihood)

    @property
    def groups(self) -> dict[str, list[str]]:
        """The labels of the edges in each group of a heterogeneous model."""
        groups: dict[str, list[str]] = {}
        for name, label in zip(
            self.problem.model.edge_groups, self.problem.sites.tree.edge_labels, strict=False
        ):
            groups.setdefault(name, []).append(label)
        return groups

    def simulate(self, n_sites: int | None = None, *, random_seed: Seed = None) -> Alignment:
        """An alignment drawn from the fitted model. By default it has the data's length and gaps."""
        generator = make_generator(random_seed)
        if n_sites is None:
            return self.problem.replicate(self.values, generator)
        states = self.problem.draw(self.values, check_count("n_sites", n_sites), generator)
        return Alignment(self.problem.sites.tree.taxa, states)

    def _repr_html_(self) -> str:
        title, scores = repr(self).split("\n")[:2]
        estimates = {
            str(name): numbers(each.values, [each[dim].values for dim in each.dims])
            for name, each in self.parameters.items()
            if not {"edge", "node"} & {*each.dims} and name != "concentration"
        }
        notes = [f"tree: {self.problem.sites.origin}"]
        if _GROUPS & set(self.parameters.dims):
            notes += [f"{name}: {' '.join(edges)}" for name, edges in self.groups.items()]
        return card(title, facts({"fit": scores} | estimates), self._picture(), notes=notes)

    def _picture(self) -> Html:
        return tree_picture(self.tree)

    def __repr__(self) -> str:
        n_empty = len(self.problem.sites.alignment.empty_sites)
        note = f"{n_empty} sites have no data\n" if n_empty else ""
        named = self.problem.describe(self.values)
        estimates = (
            f"{name}: {np.array2string(array, precision=4, suppress_small=True, prefix=f'{name}: ')}\n"
            for name, (dims, array) in named.items()
            if not {"edge", "node"} & {*dims} and name != "concentration"
        )
        if any(_GROUPS & set(dims) for dims, _ in named.values()):
            note += "".join(f"{name}: {' '.join(edges)}\n" for name, edges in self.groups.items())
        return (
            f"{self.model} by maximum likelihood{'' if self.converged else ' (NOT CONVERGED)'}\n"
            f"log-likelihood {self.log_likelihood:.3f} with {self.n_parameters} parameters; "
            f"AIC {self.aic:.2f}, AICc {self.aicc:.2f}, BIC {self.bic:.2f}\n"
            f"{''.join(estimates)}{note}tree: {self.problem.sites.origin}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class TreeFit(Fit):
    """A fit on the best tree found, with the best `trees` that were seen and their log-likelihoods.

    `supports` has each measure that was asked for, as a proportion for each edge of `tree`, or NaN.
    """

    trees: tuple[tuple[Tree, float], ...] = ()
    supports: Mapping[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(
        cls, fit: Fit, trees: tuple[tuple[Tree, float], ...], supports: Mapping[str, np.ndarray]
    ) -> "TreeFit":
        ordered = {name: np.asarray(supports[name], float) for name in sorted(supports, key=MEASURES.index)}
        assert all(each.shape == (fit.tree.n_edges,) for each in ordered.values())
        return cls(fit.problem, fit.values, fit.log_likelihood, fit.converged, fit.trace, trees, ordered)

    @property
    def support_by_edge(self) -> np.ndarray | None:
        """The bootstrap's support, else the ultrafast bootstrap's, else the only measure, else None."""
        only = next(iter(self.supports.values())) if len(self.supports) == 1 else None
        return self.supports.get("bootstrap", self.supports.get("ultrafast_bootstrap", only))

    @property
    def support_table(self) -> "pd.DataFrame":
        """A row for each edge that has any support, and a column for each measure."""
        import pandas as pd

        table = pd.DataFrame(dict(self.supports), pd.Index(self.tree.edge_labels, name="edge"))
        return table.dropna(how="all")

    def _picture(self) -> Html:
        if not self.supports:
            return super()._picture()
        labels = joined_support(self.tree, self.supports, ".2f")
        return join([tree_picture(self.tree, labels), tag("div", support_legend(self.supports))])

    def __repr__(self) -> str:
        if (table := self.support_table).empty:
            return super().__repr__()
        weakest = table.loc[table.min(axis=1).nsmallest(_PRINTED_EDGES).index]
        which = f"the {len(weakest)} weakest of {len(table)}" if len(weakest) < len(table) else "the"
        rows = weakest.rename_axis(None).to_string(float_format="{:.3f}".format, na_rep="-")
        return f"{super().__repr__()}\nsupport of {which} inner edges:\n{rows}"
