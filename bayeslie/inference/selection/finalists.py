"""The models of a search that are worth sampling."""

from dataclasses import replace
from typing import NamedTuple

from bayeslie.catalogue.model import Description, Model
from bayeslie.inference.selection.search import MARGIN, ModelSearch
from bayeslie.inference.site_models.processes import Choices, choose_mixture

_MOST_TIES = 3
_WORTH_SHOWING = 30.0
# Larger mixtures have many modes, and their chains take hours where they converge at all.
_MOST_ADDED = 3  # components in all, beyond each part's first
_SMALL = Choices(most_components=3, mixes_freely=False)


class Finalists(NamedTuple):
    models: list[Description]
    contrast: list[Description]  # the best, and the best with one process if a reader will want it beside


def _can_be_sampled(model: Description) -> bool:
    mixed = [each.members for each in model.part_models if len(each.members) > 1]
    is_small = all(len(each) <= _SMALL.most_components and not each[0].free_rates for each in mixed)
    # Chains seldom exchange the roles of unlike components, whereas those of equal ones are summed exactly.
    are_alike = all(len(each) == 2 or len(set(each)) == 1 for each in mixed)
    return is_small and are_alike and sum(len(each) - 1 for each in mixed) <= _MOST_ADDED


def _smaller_site_models(search: ModelSearch) -> list[Description]:
    """With two components in the parts that gain most by them, or with a few in the whole alignment."""
    trials, scheme = search.trials, search.scheme
    found, gains = [each for each in search.site_models if _can_be_sampled(each)], {}
    if len(search.unmixed) > 1:
        scheme.subsets = [replace(each) for each in search.unmixed]
        for each in scheme.subsets:
            assert isinstance(each.model, Model)
            mixed = choose_mixture(each.trials, each.model, replace(_SMALL, most_components=2), float("inf"))
            gains[each] = each.trials.cost(each.model) - each.trials.cost(mixed), mixed
        for each in sorted(gains, key=lambda each: -gains[each][0])[:_MOST_ADDED]:
            each.model = gains[each][1]
        found.append(scheme.joined())
    return [*found, choose_mixture(trials, search.plain, _SMALL, trials.cost(trials.best(found)))]


def choose_finalists(search: ModelSearch) -> Finalists:
    """The best model and a few like it, the best site model of each kind, and its best lineages.

    If the best site model is too large, a smaller one stands in for it. That one is given only the lineages
    that were best under the larger, since it would find others where only sites differ.
    """
    trials, lineages, base, site_models = search.trials, search.lineages, search.base, search.site_models
    differing = [each for each, own in lineages.bases.items() if own == base]
    if not _can_be_sampled(base):
        paying = {trials.best([base, *differing])} - {base}
        trials.finish(base := trials.best(site_models := _smaller_site_models(search)))
        differing = [lineages.carry(each, base) for each in paying]
    one_process = [each for each in trials.fits if each not in lineages.bases and _can_be_sampled(each)]
    best = trials.best([base, *differing])
    found = [
        best,
        base,
        *search.ties(one_process, MARGIN)[:_MOST_TIES],
        *filter(_can_be_sampled, site_models),
    ]
    found += [each for each in differing if not each.is_directed]
    # A matrix on every edge is slow to sample, and adds nothing to the others unless AIC asks for it.
    aic = min(trials.fits[each].aic for each in found)
    found += [each for each in differing if trials.fits[each].aic < aic]
    return Finalists(list(dict.fromkeys(found)), search.ties([best, base], _WORTH_SHOWING))
