"""A site model rich enough for a claim about lineages to stand on.

Sites that differ in ways a model ignores look like lineages that differ. So the user's substitution model is
given rate classes, parts and mixture components for as long as a lenient criterion asks for them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bayeslie.catalogue.heterogeneous import Heterogeneous
from bayeslie.catalogue.model import Description, Mixture, Model
from bayeslie.catalogue.partitioned import Partitioned
from bayeslie.data import Part
from bayeslie.errors import check_choice
from bayeslie.inference.ml.maximum import fit, refit
from bayeslie.inference.ml.start import Start
from bayeslie.inference.site_models.parts import Scheme, Subset, own_parts
from bayeslie.inference.site_models.processes import ForSites, grow, with_rates
from bayeslie.inference.site_models.trials import Trials, penalty_of
from bayeslie.likelihood.inputs import Inputs
from bayeslie.progress import silent
from bayeslie.results.fit import Fit

# For each parameter. To a test, a site model that is too poor does far more harm than one that is too rich.
_PENALTY = 3.0
_LATER_PENALTY = 1.5  # once sites are seen to differ, for further components
_MOST_COMPONENTS = 8


def is_automatic(site_model: str | None) -> bool:
    return check_choice("site_model", site_model, ("auto", None)) is not None


def one_process(model: Description) -> Description:
    """With the same stationary process on every edge."""
    if isinstance(model, Partitioned):
        return model.with_models(one_process)
    plain: Any = model.homogeneous()
    return one_process(plain) if isinstance(plain, Partitioned) else replace(plain, free_root=False)


def has_one_process(model: Description) -> bool:
    return not (model.lineage_key or model.is_directed or any(each.free_root for each in model.members))


def enlarged(model: ForSites, n_more: int | None) -> ForSites:
    """With rate classes, and with so many more components, each of its own rate. None changes nothing."""
    if n_more is None:
        return model
    has_classes = any(each.n_classes > 1 for each in model.members)
    model = model if has_classes else replace(model, n_classes=4)
    if not n_more:
        return model
    if isinstance(model, Model):
        own = 1 if model.free_rates else model.n_classes
        return Mixture(
            (Model(model.substitution, n_classes=own),) * (1 + n_more),
            model.invariant,
            model.n_classes // own,
            model.free_rates,
            model.ascertained,
            model.free_root,
            "free",
        )
    return replace(
        model, components=model.components + model.components[-1:] * n_more, component_rates="free"
    )


@dataclass(frozen=True)
class Enrichment:
    """What `enlarged` adds to each part, and the parts themselves if the model is to be given some."""

    n_more: tuple[int | None, ...]
    parts: Mapping[str, np.ndarray] | None = None

    @property
    def is_empty(self) -> bool:
        return self.parts is None and set(self.n_more) == {None}

    def __call__(self, model: Description) -> Description:
        """For a resolved model."""
        if self.is_empty:
            return model
        if self.parts is None and not isinstance(model, Partitioned):
            return _changed(model, self.n_more[0])
        if not isinstance(model, Partitioned):
            assert self.parts is not None
            parts = {name: Part(sites) for name, sites in self.parts.items()}
            model = Partitioned(parts, dict.fromkeys(parts, model))
        sizes = self.n_more * len(model.by_part) if len(self.n_more) == 1 else self.n_more
        models = {name: _changed(own, n) for (name, own), n in zip(model.by_part.items(), sizes, strict=True)}
        return replace(model, models=models, label=None)


def _changed(model: Any, n_more: int | None) -> Description:
    if isinstance(model, Heterogeneous):
        return replace(model, model=enlarged(model.model, n_more), label=None)
    return enlarged(model, n_more)


class Enriched(NamedTuple):
    enrichment: Enrichment
    fit: Fit  # of the enriched model with one process


def _enlarge(trials: Trials, model: ForSites) -> int | None:
    """How much to enlarge a model that has been fitted."""
    first, size = with_rates(trials, model, enlarged(model, 0)), len(model.members)
    one_more = enlarged(model, 1).n_parameters - first.n_parameters

    def larger(n_components: int) -> Any:
        return enlarged(model, n_components - size)

    if grown := grow(trials, first, larger, trials.penalty * one_more, size + 1):
        later = _LATER_PENALTY if trials.penalty == _PENALTY else trials.penalty
        return 1 + len(grow(trials, grown[0], larger, later * one_more, _MOST_COMPONENTS))
    return 0 if trials.cost(first) < trials.cost(model) else None


type _Option = tuple[Enrichment, Start]


def _options(scheme: Scheme, parts: Mapping[str, np.ndarray] | None) -> Iterator[_Option]:
    """From the subsets as they are, one component at a time, to what each of them needs."""
    wanted = [_enlarge(each.trials, each.model) for each in scheme.subsets]
    # Joint matrices have no time, so a part without rate classes could not share the others' lengths.
    for most in (None, *range(max(-1 if each is None else each for each in wanted) + 1)):
        sizes = tuple(None if most is None else min(each or 0, most) for each in wanted)
        estimates = [
            each.trials.start(enlarged(each.model, n_more)).estimates[0]
            for each, n_more in zip(scheme.subsets, sizes, strict=True)
        ]
        yield Enrichment(sizes, parts), Start(estimates, scheme.sites)


def _schemes(inputs: Inputs, trials: Trials, model: Any) -> list[list[_Option]]:
    """The options for the model's own parts; or for the whole, and for any parts that the data suggest."""
    sites, start = trials.fits[model].problem.sites, trials.start(model)
    if isinstance(model, Partitioned):
        scheme = Scheme(trials, sites, {name: part.sites for name, part in model.partitions.items()})
        scheme.subsets = [
            scheme.subset([name], own, Start([estimates], sites))  # type: ignore[arg-type]  # of one process
            for (name, own), estimates in zip(model.by_part.items(), start.estimates, strict=True)
        ]
        return [list(_options(scheme, None))]
    whole, scheme = (Scheme(trials, sites, own_parts(inputs.alignment)) for _ in range(2))
    whole.subsets = [Subset(("",), np.arange(inputs.alignment.n_sites), trials, model)]
    scheme.begin(model, start)
    scheme.try_codons(strict=True)
    scheme.merge()
    return [
        list(_options(whole, None)),
        *([list(_options(scheme, scheme.columns))] if scheme.subsets[1:] else []),
    ]


def enrich(inputs: Inputs, model: Description, *, to_sample: bool = False) -> Enriched:
    """For a resolved model, which is judged with one process on all edges.

    Chains mix badly over components that the data cannot tell apart. So a model `to_sample` gets only those
    that BIC asks for even if every edge has its own composition, for lineages can look like sites too.
    """
    penalty = penalty_of("bic", inputs.sites(rooted=False)) if to_sample else _PENALTY
    model, trials = one_process(model), Trials.on(inputs, penalty, silent())
    trials.add(model, fit(trials.build(model)))
    schemes = _schemes(inputs, trials, model)
    found = [
        Enriched(enrichment, trials.fit(enrichment(model), [start]))
        for options in schemes
        for enrichment, start in (options if to_sample else options[-1:])
    ]

    def cost(each: Enriched) -> float:
        own = each.fit
        if to_sample and len(found) > 1:
            own = refit(trials.build(Heterogeneous(each.enrichment(model), "edges", effect="tilt")), own)
        return penalty * own.n_parameters - 2 * own.log_likelihood

    return min(found, key=cost)
