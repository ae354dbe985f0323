"""A model for each part, and the merging of parts that are alike (Lanfear et al. 2012).

While the ratios of the branch lengths are held, parts are independent, and their criteria add up.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayeslie.catalogue.model import Description, Model
from bayeslie.catalogue.partitioned import Partitioned
from bayeslie.data import Alignment, Part
from bayeslie.errors import InputError
from bayeslie.inference.ml.start import Start
from bayeslie.inference.site_models.processes import Choices, ForSites, choose_mixture, settle
from bayeslie.inference.site_models.trials import Trials
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.sites import Sites
from bayeslie.likelihood.transitions import NO_WEIGHTS

_FEWEST_CODONS = 10
_LONGEST_LABEL, _LONGEST_NAME = 24, 80
_HOPEFUL = 0.5  # a merger is fitted if this much of its estimated loss would leave a gain


def own_parts(alignment: Alignment) -> dict[str, np.ndarray]:
    """The parts that its file defines, and the rest. If they overlap or there are none, the whole is one."""
    try:
        parts = {name: part.sites for name, part in alignment.site_sets.parts().items() if len(part.sites)}
    except InputError:
        parts = {}
    uses = np.bincount(np.concatenate([np.zeros(0, int), *parts.values()]), minlength=alignment.n_sites)
    if not uses.all():
        parts[next(name for size in itertools.count() if (name := "rest" + "_" * size) not in parts)] = (
            np.flatnonzero(uses == 0)
        )
    return parts if len(parts) > 1 and uses.max() == 1 else {"": np.arange(alignment.n_sites)}


def _label(models: Sequence[ForSites]) -> str:
    """Short enough for a table."""
    kinds = dict.fromkeys(each.name for each in models)
    is_mixed = any(len(each.members) > 1 for each in models)
    own = "mixtures" if is_mixed else "own models"
    return f"{text if len(text := '/'.join(kinds)) <= _LONGEST_LABEL else own} in {len(models)} parts"


def _name(names: Sequence[str]) -> str:
    """It becomes part of the names of parameters, which a file must be able to hold."""
    return (
        text
        if len(text := "+".join(names)) <= _LONGEST_NAME or not names[1:]
        else f"{names[0]}+{len(names) - 1}more"
    )


@dataclass(eq=False)
class Subset:
    """Some of the named parts, under one model."""

    names: tuple[str, ...]
    columns: np.ndarray
    trials: Trials
    model: ForSites

    @property
    def cost(self) -> float:
        """With its rate."""
        return self.trials.cost(self.model) + self.trials.penalty

    @property
    def start(self) -> Start:
        return self.trials.start(self.model)


class Scheme:
    """The search among the partitions of `sites`, whose fits of the whole alignment go to `trials`."""

    def __init__(self, trials: Trials, sites: Sites, parts: Mapping[str, np.ndarray]) -> None:
        self.trials, self.sites = trials, sites
        has_data = sites.weights[sites.alignment.site_pattern] > 0
        self.parts = {name: columns for name, columns in parts.items() if has_data[columns].any()}
        # A part with no data has no likelihood, and may as well lie in any other.
        first = next(iter(self.parts))
        self.parts[first] = np.sort(
            np.concatenate([own for name, own in parts.items() if name == first or name not in self.parts])
        )
        self.subsets: list[Subset] = []

    def subset(self, names: Sequence[str], model: ForSites, start: Start) -> Subset:
        columns = np.sort(np.concatenate([self.parts[name] for name in names]))
        own = self.trials.of_part(self.sites.take(columns))
        own.fit(model, [start])
        return Subset(tuple(sorted(names, key=list(self.parts).index)), columns, own, model)

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """Each subset's sites. Its name is made of those of its parts."""
        return {_name(each.names): each.columns for each in self.subsets}

    @property
    def start(self) -> Start:
        return Start([each.start.estimates[0] for each in self.subsets], self.sites)

    def begin(self, model: ForSites, start: Start) -> None:
        self.subsets = [self.subset([name], model, start) for name in self.parts]

    def try_codons(self, *, strict: bool = False) -> None:
        """Divide each part into every third of its sites, where that pays.

        Unless `strict`, it need only come near: merging and simpler models may yet make up the rest.
        """
        kept, has_data = [], self.sites.weights[self.sites.alignment.site_pattern] > 0
        for whole in self.subsets:
            [name], divided = whole.names, [whole]
            thirds = {f"{name}{'_' * bool(name)}pos{at + 1}": whole.columns[at::3] for at in range(3)}
            is_long = min(has_data[each].sum() for each in thirds.values()) >= _FEWEST_CODONS
            if is_long and not thirds.keys() & self.parts:
                self.parts |= thirds
                divided = [self.subset([each], whole.model, whole.start) for each in thirds]
            spare = self.trials.penalty * (whole.model.n_parameters + 1) * (not strict)
            kept += divided if sum(each.cost for each in divided) - spare < whole.cost else [whole]
        self.subsets = kept

    def joined(self) -> Description:
        """Fit the subsets together with the lengths free, and go on from those lengths."""
        if len(self.subsets) == 1:
            self.trials.fit(self.subsets[0].model, [self.start])
            return self.subsets[0].model
        parts = {name: Part(columns) for name, columns in self.columns.items()}
        models = {name: each.model for name, each in zip(parts, self.subsets, strict=True)}
        model = Partitioned(parts, models, _label(list(models.values())))
        self.trials.fit(model, [self.start])
        self.subsets = [
            self.subset(each.names, each.model, Start([own], self.sites))
            for each, own in zip(self.subsets, self.trials.start(model).estimates, strict=True)
        ]
        return model

    def settle(self, choices: Choices) -> None:
        for each in self.subsets:
            each.model = settle(each.trials, each.model, choices)

    def mix(self, choices: Choices) -> bool:
        """Whether any subset is better as a mixture."""
        before = [each.model for each in self.subsets]
        for each in self.subsets:
            if isinstance(each.model, Model):
                each.model = choose_mixture(each.trials, each.model, choices, np.inf)
        return before != [each.model for each in self.subsets]

    def _by_part(self, subset: Subset) -> dict[str, float]:
        """The log-likelihood of every part under one subset's process."""
        fit = subset.trials.fits[subset.model]
        problem = Problem(self.sites, subset.model, {})
        logs = problem.evaluate(fit.values, NO_WEIGHTS)[2].clip(-1e4)[problem.site_pattern]
        return {name: logs[self.parts[name]].sum() for each in self.subsets for name in each.names}

    def _merged(self, one: Subset, other: Subset, choices: Choices | None) -> Subset:
        larger = max(one, other, key=lambda each: len(each.columns))
        merged = self.subset(one.names + other.names, larger.model, larger.start)
        if choices is not None:
            merged.model = settle(merged.trials, merged.model, choices)
        return merged

    def merge(self, choices: Choices | None = None) -> None:
        """Greedily. With `choices`, the model of each merged subset is chosen anew.

        If each of two subsets loses a and b under the other's process, their best common one loses about
        ab / (a + b). Only the pairs for which that is small are fitted.
        """
        logs = {each: self._by_part(each) for each in self.subsets}

        def hope(one: Subset, other: Subset) -> tuple[float, float]:
            a, b = (
                max(sum(logs[own][name] - logs[rest][name] for name in own.names), 1e-9)
                for own, rest in ((one, other), (other, one))
            )
            saved = min(one.model.n_parameters, other.model.n_parameters) + 1
            loss = 2 * a * b / (a + b)
            return saved * self.trials.penalty - loss, saved * self.trials.penalty - _HOPEFUL * loss

        hopes = {pair: hope(*pair) for pair in itertools.combinations(self.subsets, 2)}
        while hopes := {pair: each for pair, each in hopes.items() if each[1] > 0}:
            one, other = pair = max(hopes, key=hopes.__getitem__)
            del hopes[pair]
            if (merged := self._merged(one, other, choices)).cost < one.cost + other.cost:
                self.subsets[self.subsets.index(one)] = merged
                self.subsets.remove(other)
                logs[merged] = self._by_part(merged)
                hopes = {each: own for each, own in hopes.items() if not {one, other} & {*each}}
                hopes |= {(each, merged): hope(each, merged) for each in self.subsets if each is not merged}

    def reassign(self) -> bool:
        """Move parts to the subset whose process fits them best, which undoes what greed got wrong."""
        before = [each.names for each in self.subsets]
        logs = [self._by_part(each) for each in self.subsets]
        homes = {name: int(np.argmax([own[name] for own in logs])) for name in logs[0]}
        groups = [tuple(name for name in self.parts if homes.get(name) == at) for at in range(len(logs))]
        self.subsets = [
            each if names == each.names else self.subset(names, each.model, each.start)
            for each, names in zip(self.subsets, groups, strict=True)
            if names
        ]
        return before != [each.names for each in self.subsets]


def choose_scheme(scheme: Scheme, choices: Choices, *, merge: bool = True) -> Description:
    """From subsets under a first model, to the best merged scheme with a model for each subset."""
    tried = [scheme.joined()]
    while len(tried) == 1 or (merge and scheme.reassign()):
        scheme.settle(choices)
        if merge:
            scheme.merge(choices)
        tried.append(scheme.joined())
        if scheme.trials.cost(tried[-1]) > scheme.trials.cost(tried[-2]) - 0.1:
            break
    return scheme.trials.best(tried)
