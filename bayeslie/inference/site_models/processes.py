"""The choice of a substitution model, of site rates and of a mixture's components, for one set of sites."""

import functools
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaincinv

from bayeslie.catalogue import Substitution, list_models
from bayeslie.catalogue.model import Mixture, Model
from bayeslie.catalogue.nesting import substitution_order
from bayeslie.catalogue.strings import base_model
from bayeslie.inference.ml.mixtures import split
from bayeslie.inference.ml.start import Start
from bayeslie.inference.site_models.trials import Trials
from bayeslie.likelihood.estimates import Estimate

type ForSites = Model | Mixture

_MOST_FREE_CLASSES = 10
_FEWEST_SPLITS = 3
_LEAST_COMPONENT = 4  # parameters; a component that cannot pay for so few is not added
_USUALLY_SAVED, _MOST_SAVED = 3.0, 8.0  # parameters of a component, by a simpler model than GTR+G4
_LARGEST_SHAPE = 5.0  # of a start: beyond it the likelihood is flat


@dataclass(frozen=True)
class Choices:
    """What may be tried. Substitution models are tried unless they must cost `margin` more than the best."""

    invariants: tuple[str | None, ...] = (None, "shared", "free")
    has_lie_models: bool = False
    margin: float = 0.0
    most_components: int = 6  # the time of a fit grows with the cube of their number
    mixes_freely: bool = True  # or else components share a substitution model, and have no free rates


@functools.cache
def _catalogue(bases: tuple[Substitution, ...]) -> tuple[list[Substitution], np.ndarray]:
    """The largest first, and which holds which."""
    ordered = sorted(bases, key=lambda each: -each.n_parameters)
    return ordered, substitution_order(ordered)


def _bases(has_lie_models: bool) -> tuple[Substitution, ...]:
    families = ("reversible", "lie") if has_lie_models else ("reversible",)
    return tuple(each for each in list_models() if each.family in families)


def _choose_base(
    trials: Trials, first: ForSites, with_base: Callable[[Substitution], ForSites], choices: Choices
) -> ForSites:
    """Branch and bound: no model's likelihood is above that of a model that holds it."""
    bases, order = _catalogue(_bases(choices.has_lie_models))
    bounds, best, start = np.full(len(bases), np.inf), first, trials.start(first)
    offset = trials.sizes[first] - first.n_parameters
    # HKY is often near the best, and then rules out most of the others.
    for at in dict.fromkeys(
        [*(bases.index(base_model(each)) for each in ("GTR", "HKY")), *range(len(bases))]
    ):
        model = with_base(bases[at])
        least = trials.penalty * (model.n_parameters + offset) - 2 * bounds[at]
        if model in trials.fits or least < trials.cost(best) + choices.margin:
            fit = trials.fit(model, [start])
            bounds[order[:, at]] = np.minimum(bounds[order[:, at]], fit.log_likelihood)
            best = min(best, model, key=trials.cost)
    return best


def _with_base(model: ForSites, places: Container[int], base: Substitution) -> ForSites:
    if isinstance(model, Model):
        return replace(model, substitution=base)
    components = (
        replace(each, substitution=base) if at in places else each for at, each in enumerate(model.components)
    )
    return replace(model, components=tuple(components))


def choose_bases(trials: Trials, model: ForSites, choices: Choices) -> ForSites:
    """The substitution model, or each component's in turn."""
    every = range(len(model.members))
    for places in [[at] for at in every] if choices.mixes_freely else [list(every)]:
        model = _choose_base(trials, model, functools.partial(_with_base, model, places), choices)
    return model


def _rate_starts(start: Start, model: ForSites) -> Iterator[Start]:
    """With invariable sites, a shape and classes from which each of them can move."""

    def changed(each: Estimate, member: Model, halved: int | None) -> Estimate:
        rates, size = each.rates, member.n_classes
        levels, weights = rates.class_rates, rates.class_weights
        shape = rates.gamma_shape if rates.gamma_shape < 1e6 else 1.0
        if halved is not None and len(levels) == size - 1:
            levels = np.sort(np.append(np.delete(levels, halved), levels[halved] * np.array([0.6, 1.5])))
            weights = np.insert(weights, halved, weights[halved] / 2)
            weights[halved + 1] /= 2
        elif len(levels) != size:
            levels, weights = gammaincinv(min(shape, 2.0), np.arange(0.5, size) / size), np.ones(size)
        own = rates._replace(
            gamma_shape=min(shape, _LARGEST_SHAPE),
            p_invariant=max(rates.p_invariant, 0.1),
            class_rates=levels,
            class_weights=weights,
        )
        return each._replace(rates=own)

    [estimates], size = start.estimates, model.members[0].n_classes
    can_split = model.members[0].free_rates and len(estimates[0].rates.class_rates) == size - 1 > 1
    for halved in (0, size - 2) if can_split else (None,):
        own = [changed(each, member, halved) for each, member in zip(estimates, model.members, strict=True)]
        yield start._replace(estimates=[own])


def with_rates(trials: Trials, source: ForSites, model: ForSites) -> ForSites:
    """Fit a model from one that differs in its site rates."""
    if model not in trials.fits:
        trials.fit(model, list(_rate_starts(trials.start(source), model)))
    return model


def _shared(model: ForSites, n_classes: int, *, free_rates: bool = False) -> ForSites:
    if isinstance(model, Mixture):
        model = replace(model, components=tuple(Model(each.substitution) for each in model.components))
    return replace(model, n_classes=n_classes, free_rates=free_rates)


def choose_rates(trials: Trials, model: ForSites, choices: Choices) -> ForSites:
    """Gamma rates, none, and free rates while they may pay, each with every kind of invariable sites."""
    tried = [model]

    def attempt(source: ForSites, form: ForSites) -> ForSites:
        for invariant in choices.invariants:
            tried.append(source := with_rates(trials, source, replace(form, invariant=invariant)))
        return trials.best(tried[-len(choices.invariants) :])

    def is_near(each: ForSites, n_parameters: int) -> bool:
        return trials.cost(each) - n_parameters * trials.penalty < min(map(trials.cost, tried))

    gamma = attempt(model, _shared(model, 4))
    attempt(gamma, _shared(model, 1))
    if isinstance(gamma, Mixture):
        attempt(gamma, with_own_shapes(gamma))
        other = replace(gamma, component_rates=None if gamma.component_rates else "free")
        tried.append(with_rates(trials, gamma, other))
        if not choices.mixes_freely:
            return trials.best(tried)
        gamma = trials.best([gamma, other])
    four = with_rates(trials, gamma, _shared(replace(gamma, invariant=None), 4, free_rates=True))
    # Fewer classes can only lose likelihood, and more are tried while the last was nearly the best.
    last = four
    while last.n_classes > 2 and is_near(last, 3):
        attempt(gamma, last := replace(last, n_classes=last.n_classes - 1))
    last = four
    while is_near(last, 2) and is_near(attempt(last, last), 1) and last.n_classes < _MOST_FREE_CLASSES:
        last = with_rates(trials, last, replace(last, n_classes=last.n_classes + 1))
    return trials.best(tried)


def with_own_shapes(model: Mixture) -> Mixture:
    components = tuple(Model(each.substitution, n_classes=4) for each in model.components)
    return replace(model, components=components, n_classes=1, free_rates=False, component_rates="free")


def settle(trials: Trials, model: ForSites, choices: Choices) -> ForSites:
    """Site rates and substitution models in turn, until neither gains."""
    model = choose_rates(trials, model, choices)
    while (other := choose_bases(trials, model, choices)) != model:
        if (model := choose_rates(trials, other, choices)) == other:
            break
    return model


def add_component(trials: Trials, source: ForSites, model: Mixture) -> None:
    """Fit a mixture from the same with its last component left out, by splitting each of the others."""
    start, generator = next(_rate_starts(trials.start(source), source)), np.random.default_rng(0)
    [components], size = start.estimates, len(source.members)
    heaviest = np.argsort([-each.weight for each in components])
    starts = [
        start._replace(estimates=[split(components, heaviest[attempt % size], size, generator)])
        for attempt in range(max(size, _FEWEST_SPLITS))
    ]
    trials.fit(model, starts)


def grow(
    trials: Trials, source: ForSites, larger: Callable[[int], Mixture], least: float, most: int
) -> list[Mixture]:
    """Mixtures of ever more components, while each adds `least` to twice the log-likelihood."""
    grown: list[Mixture] = []
    for size in range(len(source.members) + 1, most + 1):
        add_component(trials, source, model := larger(size))
        if 2 * (trials.fits[model].log_likelihood - trials.fits[source].log_likelihood) < least:
            break
        grown.append(source := model)
    return grown


def _simplified(trials: Trials, model: Mixture, choices: Choices) -> ForSites:
    quick = trials.sketch(model)
    simple = replace(model, components=(Model(base_model("HKY"), n_classes=4),) * len(model.components))
    quick.fit(simple, [quick.start(model)])
    best = settle(quick, choose_bases(quick, quick.best([model, simple]), choices), choices)
    trials.fit(best, [quick.start(best)])
    return best


def choose_mixture(trials: Trials, plain: Model, choices: Choices, to_beat: float) -> ForSites:
    """Components are added as GTR, each with its own rate and shape, and then made as simple as will do."""
    gtr = Model(base_model("GTR"), n_classes=4)
    grown = grow(
        trials,
        with_rates(trials, plain, gtr),
        lambda size: Mixture((gtr,) * size, component_rates="free"),
        _LEAST_COMPONENT * trials.penalty,
        choices.most_components,
    )

    def cost(model: Mixture, n_saved: float) -> float:
        return trials.cost(model) - n_saved * len(model.components) * trials.penalty

    best: ForSites = plain
    for model in sorted(grown, key=lambda each: cost(each, _USUALLY_SAVED))[:2]:
        if cost(model, _MOST_SAVED if best is plain else _USUALLY_SAVED) < min(trials.cost(best), to_beat):
            best = trials.best([best, model, _simplified(trials, model, choices)])
    return best
