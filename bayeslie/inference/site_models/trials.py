"""The models that a search has fitted to one set of sites, each started from an earlier fit."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from tqdm import tqdm

from bayeslie.catalogue.heterogeneous import BACKGROUND
from bayeslie.catalogue.model import Description
from bayeslie.inference.ml.local import BARRIER, ROUGH, optimise
from bayeslie.inference.ml.start import Start
from bayeslie.likelihood.build import build_problems
from bayeslie.likelihood.inputs import Inputs
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.sites import Sites
from bayeslie.results.fit import Fit

CRITERIA = ("aic", "aicc", "bic")
_SKETCH = 0.2  # a tolerance
_LONGEST = 3.0  # times the rough fit's tree


def penalty_of(criterion: str, sites: Sites) -> float:
    """What one parameter more adds to a criterion. AICc's is that at the size of a plain model."""
    n_sites, size = max(sites.alignment.n_observed_sites, 2), sites.tree.n_edges + 10
    if criterion == "aicc":
        return max(2 * n_sites * (n_sites - 1) / max(n_sites - size - 1, 1) ** 2, 2.0)
    return math.log(n_sites) if criterion == "bic" else 2.0


def count_shifts(problem: Problem) -> int:
    """The edges whose group is not that of the edge above. Where a search chose them, each is a parameter."""
    groups = np.array([*problem.model.edge_groups, BACKGROUND])
    return int((groups[problem.sites.tree.parent] != groups[:-1]).sum()) if len(groups) > 1 else 0


def _barrier(model: Description) -> float:
    return BARRIER * any(len(each.members) > 1 for each in model.part_models)


class Trials:
    """`build` gives a model's problem. With `scale_only`, as in a part, lengths keep their ratios."""

    def __init__(
        self, build: Callable[[Description], Problem], penalty: float, bar: tqdm, *, scale_only: bool = False
    ) -> None:
        self.build, self.penalty, self.bar, self.scale_only = build, penalty, bar, scale_only
        self.tolerance = ROUGH
        self.fits: dict[Description, Fit] = {}
        self.sizes: dict[Description, int] = {}

    @classmethod
    def on(cls, inputs: Inputs, penalty: float, bar: tqdm) -> "Trials":
        return cls(lambda model: build_problems(inputs, [model], None)[0].without_prior, penalty, bar)

    def of_part(self, sites: Sites) -> "Trials":
        return Trials(lambda model: Problem(sites, model, {}), self.penalty, self.bar, scale_only=True)

    def sketch(self, model: Description) -> "Trials":
        """For many quick trials near a model that has been fitted, which are not kept."""
        quick = self.of_part(self.fits[model].problem.sites)
        quick.tolerance = _SKETCH
        quick.add(model, self.fits[model])
        return quick

    def cost(self, model: Description) -> float:
        """The criterion. Lengths that are held are not counted."""
        return self.penalty * self.sizes[model] - 2 * self.fits[model].log_likelihood

    def best[Kind: Description](self, models: Iterable[Kind]) -> Kind:
        return min(models, key=self.cost)

    def start(self, model: Description) -> Start:
        return Start.of(self.fits[model])

    def add(self, model: Description, fit: Fit) -> None:
        """Keep a fit unless a higher one is known."""
        if model not in self.fits:
            self.sizes[model] = (
                model.n_parameters if self.scale_only else fit.n_parameters + count_shifts(fit.problem)
            )
            self.bar.update()
        if model not in self.fits or not fit.log_likelihood < self.fits[model].log_likelihood:
            self.fits[model] = fit

    def fit(self, model: Description, starts: Sequence[Start] = ()) -> Fit:
        """The highest maximum from these starts, or from a rough estimate. A model is fitted once."""
        if model in self.fits:
            return self.fits[model]
        problem = self.build(model)
        points = [each.values(problem) for each in starts] or [problem.start]
        barrier = _barrier(model)
        rough = (
            optimise(problem, at, self.tolerance, scale_only=self.scale_only, barrier=barrier)
            for at in points
        )
        self.add(model, max(rough, key=lambda each: each.log_likelihood))
        return self.fits[model]

    def finish(self, model: Description) -> None:
        """Take a rough fit to its maximum, unless that lies where a mixture's lengths have no end."""
        fit = self.fits[model]
        if all(part.edges.has_lengths for part in fit.problem.parts):
            better = optimise(fit.problem, fit.values, barrier=_barrier(model) / 10)
            is_sound = better.converged or not fit.converged
            is_near = better.tree.lengths.sum() < _LONGEST * fit.tree.lengths.sum() or not _barrier(model)
            if better.log_likelihood > fit.log_likelihood - 1e-3 and is_sound and is_near:
                self.fits[model] = better
