"""The site model: classes of rates, invariable sites, and the weights and rates of a mixture's components."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv

from bayeslie.catalogue.model import Mixture, Model
from bayeslie.data import Alignment
from bayeslie.errors import InputError
from bayeslie.kernels.site_rates import PROPORTION, RATE
from bayeslie.likelihood.backend import Array, Named
from bayeslie.likelihood.estimates import Estimate, SiteRates
from bayeslie.likelihood.scope import Scope
from bayeslie.likelihood.simplex import whole_simplex
from bayeslie.likelihood.workspace import NO_SLOTS, ONE, ZERO, Assignment, GammaRates, Slots

NO_GAMMA = 1e12
_KIND = "site_rates"
_FIRST_SHAPE = 0.7


def refuse_constant_sites(alignment: Alignment) -> None:
    if len(sites := alignment.constant_sites):
        shown = ", ".join(map(str, sites[:30] + 1)) + f" and {len(sites) - 30} more" * (len(sites) > 30)
        raise InputError(
            f"+ASC is for variable sites alone, but these could be constant (counted from 1): {shown}. "
            "Alignment.constant_sites lists them all, and Alignment.variable_sites() leaves them out."
        )


def _gamma_quantiles(shape: float, size: int) -> np.ndarray:
    return gammaincinv(shape, np.arange(0.5, size) / size)


class RateClasses(NamedTuple):
    """The classes of a component's variable sites, as `kernels.site_rates` takes them."""

    n_classes: int = 1
    gamma_shape: Slots = ONE
    free: Slots = NO_SLOTS  # the weights, and then the steps between the rates
    dim: str = ""


class Invariable(NamedTuple):
    proportion: Slots = ZERO
    frequencies: Slots = np.full(4, ZERO)


def _declare_classes(scope: Scope, model: Model | Mixture) -> RateClasses:
    size, of_weights = model.n_classes, min(scope.sites.n_changes, scope.sites.n_sites)
    # With many changes at a site its class is certain, and each change then bears on the class's rate.
    of_rates = max(of_weights, scope.sites.n_changes / 2)
    if size == 1:
        return RateClasses()
    if not model.free_rates:
        return RateClasses(size, scope.declare(_KIND, "gamma_shape", (), _FIRST_SHAPE, of_rates / 5))
    dim, quantiles = (
        scope.dimension("rate_class", range(1, size + 1), _KIND),
        _gamma_quantiles(_FIRST_SHAPE, size),
    )
    starts = {
        "class_weights": (np.full(size, 1 / size), of_weights),
        "class_steps": (np.diff(quantiles, prepend=0) / quantiles[-1], of_rates),
    }
    free = [
        scope.declare(_KIND, name, (dim,), start, information / 10, simplex=whole_simplex(size))
        for name, (start, information) in starts.items()
    ]
    return RateClasses(size, ONE, np.concatenate(free), dim)


def _declare_invariable(scope: Scope, model: Model | Mixture, has_classes: bool) -> Invariable:
    if not model.invariant:
        return Invariable()
    sites = scope.sites
    constant = sites.weights[sites.constant > 0].sum() / sites.n_sites
    start = np.clip(constant * (0.4 if has_classes else 0.8), 0.02, 0.9)
    proportion = scope.declare(_KIND, "p_invariant", (), start, sites.n_sites / 2, upper=1)
    if model.invariant != "free":
        return Invariable(proportion)
    frequencies = scope.declare(
        _KIND,
        "invariant_frequencies",
        ("base",),
        sites.smoothed_frequencies,
        sites.n_sites / 4,
        simplex=whole_simplex(4),
    )
    return Invariable(proportion, frequencies)


class SiteModel:
    """Each component has a weight, a rate, `classes` and `invariable` sites. A plain model has one."""

    def __init__(self, scope: Scope, model: Model | Mixture) -> None:
        if model.ascertained:
            refuse_constant_sites(scope.sites.alignment)
        self.members, self._part = model.members, scope.part
        scopes, has_classes = scope.components(len(self.members)), self.members[0].n_classes > 1
        self._endings = [each.ending() for each in scopes]
        self.classes = [_declare_classes(scope, model)] * len(scopes)
        self.invariable = [_declare_invariable(scope, model, has_classes)] * len(scopes)
        self.weights, self.dim = ONE[None], ""
        self.rates: Slots | None = None
        self._relative_rates: Slots | None = None
        self._fused_shape: Slots | None = None
        # For each component, what is its alone.
        self.own_slots: list[list[Slots]] = [[] for _ in scopes]
        if isinstance(model, Mixture):
            self._declare_mixture(scope, scopes, model)

    def _declare_mixture(self, scope: Scope, scopes: list[Scope], model: Mixture) -> None:
        workspace, size = scope.workspace, len(scopes)
        self.dim = scope.dimension("component", range(1, size + 1), _KIND)
        information, simplex = min(scope.sites.n_changes, scope.sites.n_sites) / 10, whole_simplex(size)
        even = np.full(size, 1 / size)
        if model.component_rates == "gamma":
            self.weights = workspace.constant(even)
            self._fused_shape = scope.declare(_KIND, "component_shape", (), _FIRST_SHAPE, information)
            self.rates = workspace.apply(GammaRates, self._fused_shape.reshape(1, 1), size)[0]
        else:
            self.weights = scope.declare(
                _KIND, "component_weights", (self.dim,), even, information, simplex=simplex
            )
        if model.component_rates == "free":
            start = _gamma_quantiles(2.0, size)
            relative = self._relative_rates = scope.declare(
                _KIND,
                "component_relative_rates",
                (self.dim,),
                start / start.sum(),
                information,
                simplex=simplex,
            )
            self.rates = workspace.divide(relative, workspace.sum(workspace.multiply(self.weights, relative)))
        for at, (own, component) in enumerate(zip(scopes, model.components, strict=True)):
            slots = self.own_slots[at]
            slots += [each[at] for each in (self.weights, self._relative_rates) if each is not None]
            if component.n_classes > 1:
                self.classes[at] = _declare_classes(own, component)
                slots += [self.classes[at].gamma_shape, self.classes[at].free]
            if component.invariant:
                self.invariable[at] = _declare_invariable(own, component, self.classes[at].n_classes > 1)
                slots += self.invariable[at]

    @property
    def n_classes(self) -> int:
        return sum(each.n_classes for each in self.classes)

    @property
    def has_fixed_order(self) -> bool:
        """Whether the components' rates are in an order that tells them apart."""
        return self._fused_shape is not None

    def report(self, work: Array) -> Named:
        named: Named = {}
        is_shared = all(each is own[0] for own in (self.classes, self.invariable) for each in own)
        for classes, invariable, ending in zip(self.classes, self.invariable, self._endings, strict=True):
            if len(classes.free):
                weights, levels = (
                    work[..., classes.free[: classes.n_classes]],
                    work[..., classes.free[classes.n_classes :]].cumsum(axis=-1),
                )
                mean = (levels * weights).sum(axis=-1, keepdims=True) * (
                    1 - work[..., invariable.proportion[None]]
                )
                named[f"class_rates{self._part if is_shared else ending}"] = (classes.dim,), levels / mean
        if self.rates is not None:
            named[f"component_rate{self._part}"] = (self.dim,), work[..., self.rates]
        return named

    def estimate(self, at: int, work: np.ndarray, classes: np.ndarray, root: np.ndarray) -> SiteRates:
        """Of a component, given its columns of `kernels.site_rates.site_classes`."""
        own = work[self.invariable[at].frequencies]
        shape = work[self.classes[at].gamma_shape] if self.members[at].has_gamma else NO_GAMMA
        proportion = float(work[self.invariable[at].proportion])
        return SiteRates(
            float(shape), proportion, own if own.any() else root, classes[RATE], classes[PROPORTION]
        )

    def embed(self, estimates: Sequence[Estimate], into: Assignment, size: float) -> np.ndarray:
        """Ask for what gives these components, and return the lengths of the part."""
        weights, totals = np.array([(each.weight, each.lengths.sum() + 1e-300) for each in estimates]).T
        weights = weights / weights.sum()
        into.set(self.weights, weights, size)
        if self._relative_rates is not None:
            into.set(self._relative_rates, totals / totals.sum(), size)
        if self._fused_shape is not None:
            into.set(self._fused_shape, _shape_of(totals / totals.mean()), size)
        for classes, invariable, weight, (_, _, rates, _) in zip(
            self.classes, self.invariable, weights * size, estimates, strict=True
        ):
            into.set(classes.gamma_shape, rates.gamma_shape, weight)
            into.set(invariable.proportion, rates.p_invariant, weight)
            into.set(invariable.frequencies, rates.invariant_frequencies, weight)
            if len(classes.free):
                free, levels = np.zeros((2, classes.n_classes)), rates.class_rates[-classes.n_classes :]
                free[0, : len(levels)] = rates.class_weights[-classes.n_classes :]
                free[1, : len(levels)] = np.maximum(np.diff(levels, prepend=0), 0)
                into.set(classes.free, (free / free.sum(axis=1, keepdims=True)).ravel(), weight)
        return weights @ np.array([each.lengths for each in estimates])


def _shape_of(rates: np.ndarray) -> float:
    """The shape whose equally likely classes have rates as varied as these, by bisection."""
    low, high, own = np.log(1e-3), np.log(NO_GAMMA), np.empty(len(rates) + 1)
    for _ in range(50):
        own[0] = np.exp((low + high) / 2)
        GammaRates.forward(own, np.arange(len(own))[None], np.zeros((0, 0)))
        low, high = (np.log(own[0]), high) if own[1:].var() > rates.var() else (low, np.log(own[0]))
    return float(own[0])
