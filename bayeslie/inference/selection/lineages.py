"""Whether lineages differ, weighed on top of a site model: a free root, shifts, RBH, SBH and BH."""

import functools
from dataclasses import replace

from bayeslie.catalogue.heterogeneous import BACKGROUND, Heterogeneous
from bayeslie.catalogue.model import Description, Mixture, Model
from bayeslie.catalogue.partitioned import Partitioned
from bayeslie.catalogue.strings import base_model
from bayeslie.inference.ml.maximum import refit
from bayeslie.inference.shifts.groups import Regrouping
from bayeslie.inference.shifts.search import Search
from bayeslie.inference.site_models.processes import ForSites
from bayeslie.inference.site_models.trials import Trials, count_shifts
from bayeslie.likelihood.inputs import Inputs
from bayeslie.limits import LIMITS
from bayeslie.results.fit import Fit

type Edges = dict[str, list[str]]  # the labels of each group's edges


def tilted(model: Description, edges: Edges, *, free_root: bool) -> Description:
    """One tilt of the composition in each group of edges serves all parts and components."""
    if not (edges.keys() - {BACKGROUND} or isinstance(model, Partitioned)):
        return model.with_free_root()
    n_shifts = len(edges.keys() - {BACKGROUND})
    notes = [f"{n_shifts} shift{'s' * (n_shifts > 1)}"] * bool(n_shifts) + ["a free root"] * free_root
    label = f"{model.name} with {' and '.join(notes)}"

    def changed(own: Description) -> Heterogeneous:
        return Heterogeneous(
            own.with_free_root() if free_root else own, edges=edges, label=label, effect="tilt"
        )

    return model.with_models(changed, label) if isinstance(model, Partitioned) else changed(model)


def with_joint(model: Description, name: str) -> Description:
    """The same sites, with a matrix on every edge."""

    def changed(own: ForSites) -> Description:
        if isinstance(own, Mixture):
            return replace(own, components=tuple(replace(each, substitution=base) for each in own.components))
        # A part needs rate classes to have lengths that it can share.
        return replace(
            own, substitution=base, n_classes=own.n_classes if own is model or own.n_classes > 1 else 4
        )

    base = base_model(name)
    if isinstance(model, Partitioned):
        return model.with_models(changed, f"{model.name} with {name}")
    assert isinstance(model, Model | Mixture)
    return changed(model)


class Lineages:
    """Fits go to `trials`, and `bases` has the model of one process on which each was built."""

    def __init__(self, trials: Trials, inputs: Inputs) -> None:
        self.trials, self.inputs, self.sites = trials, inputs, inputs.sites(rooted=True)
        self.bases: dict[Description, Description] = {}
        self.changes: dict[Description, functools.partial[Description]] = {}

    def _add(self, base: Description, change: functools.partial[Description], source: Fit) -> Description:
        model = change(base)
        self.trials.add(model, refit(self.trials.build(model), source))
        self.bases[model], self.changes[model] = base, change
        return model

    def carry(self, model: Description, base: Description) -> Description:
        """The lineages of one model, on another site model."""
        return self._add(base, self.changes[model], self.trials.fits[base])

    def try_tilts(self, base: Description) -> list[Description]:
        """A free root; the best shifts, or the best one if none pays; and both, if either does."""
        trials, root = self.trials, {BACKGROUND: [self.sites.tree.edge_labels[0]]}
        tried = [self._add(base, functools.partial(tilted, edges=root, free_root=True), trials.fits[base])]
        if 2 < len(self.sites.tree.taxa) <= LIMITS["taxa in a search for shifts"] and (
            best := self._shifts(base)
        ):
            edges = {name: own for name, own in best.groups.items() if name != BACKGROUND}
            tried.append(self._add(base, functools.partial(tilted, edges=edges, free_root=False), best))
            if max(map(trials.cost, tried)) < trials.cost(base):
                both = functools.partial(tilted, edges=edges, free_root=True)
                tried.append(self._add(base, both, trials.fits[tried[-1]]))
        return tried

    def _shifts(self, base: Description) -> Fit | None:
        def cost(fit: Fit) -> float:
            return (
                self.trials.penalty * (fit.n_parameters + count_shifts(fit.problem)) - 2 * fit.log_likelihood
            )

        plain = Heterogeneous(base, assignment=(BACKGROUND,), effect="tilt").resolved(self.inputs.alignment)
        search = Search(
            Regrouping(self.sites, plain, base.name, self.trials.fits[base]), cost, nested=True, quick=True
        )
        search.run(self.trials.bar)
        return min((fit for groups, fit in search.fits.items() if any(groups)), key=cost, default=None)

    def try_joint_matrices(self, base: Description) -> list[Description]:
        source, tried = self.trials.fits[base], []
        for name in ("RBH", "SBH", "BH"):
            tried.append(self._add(base, functools.partial(with_joint, name=name), source))
            source = self.trials.fits[tried[-1]]
        return tried
