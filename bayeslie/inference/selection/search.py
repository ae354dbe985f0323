"""The search over substitution models, site models and lineages."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from bayeslie.catalogue.model import Description, Model
from bayeslie.catalogue.strings import base_model
from bayeslie.data import PartitionSource, read_partitions
from bayeslie.inference.ml.maximum import fit
from bayeslie.inference.selection.lineages import Lineages
from bayeslie.inference.selection.topology import better_tree
from bayeslie.inference.site_models.parts import Scheme, choose_scheme, own_parts
from bayeslie.inference.site_models.processes import Choices, choose_mixture, settle
from bayeslie.inference.site_models.trials import Trials, penalty_of
from bayeslie.likelihood.inputs import Inputs
from bayeslie.limits import LIMITS
from bayeslie.progress import progress
from bayeslie.results.fit import Fit

MARGIN = 6.0  # a model within this much of the best criterion cannot be told from it
FIRST_MODEL = Model(base_model("GTR"), n_classes=4)
_MOST_TREES = 3
_RIVALS = 2  # site models on which lineages are weighed, beside the best


class ModelSearch:
    """On one tree: the site model first, then lineages on top of it, and round again while that gains."""

    def __init__(self, inputs: Inputs, parts: Mapping[str, np.ndarray], criterion: str, bar: tqdm) -> None:
        self.inputs, self.sites = inputs, inputs.sites(rooted=False)
        self.trials = trials = Trials.on(inputs, penalty_of(criterion, self.sites), bar)
        self.lineages = Lineages(trials, inputs)
        # The best of each kind of site model.
        self.site_models = self._choose_sites(parts)
        self.base = trials.best(self.site_models)
        self._weigh_lineages()
        self._finish()

    @property
    def best(self) -> Description:
        return self.trials.best(self.trials.fits)

    def _choose_sites(self, parts: Mapping[str, np.ndarray]) -> list[Description]:
        trials = self.trials
        trials.fit(FIRST_MODEL)
        plain = settle(trials, FIRST_MODEL, Choices(has_lie_models=True, margin=MARGIN))
        assert isinstance(plain, Model)
        self.plain, found = plain, list[Description]([plain])
        scheme = self.scheme = Scheme(trials, self.sites, parts)
        scheme.begin(FIRST_MODEL, trials.start(FIRST_MODEL))
        scheme.try_codons()
        if len(scheme.subsets) > 1:
            found.append(choose_scheme(scheme, Choices()))
        self.unmixed = [replace(each) for each in scheme.subsets]
        if len(scheme.subsets) > 1 and scheme.mix(Choices()):
            found.append(scheme.joined())
        found.append(choose_mixture(trials, plain, Choices(), trials.cost(trials.best(found))))
        return list(dict.fromkeys([*found, trials.best(trials.fits)]))

    def _weigh_lineages(self) -> None:
        trials, lineages, done = self.trials, self.lineages, set()
        if self.inputs.alignment.n_taxa <= LIMITS["taxa in a search for shifts"]:
            lineages.try_joint_matrices(self.base)
        while self.base not in done:
            done.add(self.base)
            lineages.try_tilts(self.base)
            if (best := self.best) not in lineages.bases:
                return
            # Sites that seemed to differ may have been lineages that did, and the other way round.
            near = sorted((each for each in trials.fits if each not in lineages.bases), key=trials.cost)
            rivals = [*near[: _RIVALS + 1], *sorted(self.site_models, key=trials.cost)[: _RIVALS + 1]]
            for rival in dict.fromkeys(rivals):
                if rival not in done and trials.cost(rival) - trials.cost(self.base) < 2 * self._gain(best):
                    lineages.carry(best, rival)
            self.base = lineages.bases[self.best]

    def _gain(self, model: Description) -> float:
        """Twice the log-likelihood that its lineages add."""
        fits = self.trials.fits
        return 2 * (fits[model].log_likelihood - fits[self.lineages.bases[model]].log_likelihood)

    def _finish(self) -> None:
        """Fits were rough. Those that could be first are taken to their maxima, and retried if need be."""
        trials = self.trials
        for model in [*self.site_models, *self.ties(trials.fits, 2 * MARGIN)]:
            trials.finish(model)
        for model in self.ties(trials.fits, 2 * MARGIN):
            if not trials.fits[model].converged:
                trials.fits[model] = fit(trials.fits[model].problem, [trials.fits[model]])

    def ties(self, models: Iterable[Description], margin: float) -> list[Description]:
        ranked = sorted(models, key=self.trials.cost)
        return [each for each in ranked if self.trials.cost(each) < self.trials.cost(ranked[0]) + margin]

    @property
    def labels(self) -> dict[Description, str]:
        """Models that read alike are numbered."""
        labels: dict[Description, str] = {}
        uses: dict[str, int] = {}
        for model in sorted(self.trials.fits, key=self.trials.cost):
            uses[model.name] = count = uses.get(model.name, 0) + 1
            labels[model] = model.name + f" ({count})" * (count > 1)
        return labels

    @property
    def fits(self) -> dict[str, Fit]:
        return {label: self.trials.fits[model] for model, label in self.labels.items()}


def search_models(
    inputs: Inputs, partitions: PartitionSource | None, criterion: str, progressbar: bool
) -> ModelSearch:
    """A tree that was not given is sought again under the winner, and the search goes on if it changes."""
    parts = own_parts(inputs.alignment)
    if partitions is not None:
        parts = {name: part.sites for name, part in read_partitions(partitions, inputs.alignment).items()}
    with progress(0, "search", "fits", progressbar) as bar:
        search = ModelSearch(inputs, parts, criterion, bar)
        for _ in range((_MOST_TREES - 1) * (inputs.source == "quick search")):
            trials, best = search.trials, search.best
            differing = trials.fits[best] if best in search.lineages.bases else None
            if (tree := better_tree(search.inputs, trials.fits[search.base], differing)) is None:
                break
            search = ModelSearch(search.inputs.on(tree, "searched"), parts, criterion, bar)
    return search
