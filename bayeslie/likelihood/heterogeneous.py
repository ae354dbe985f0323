"""Models whose rate matrix differs between groups of edges, or from edge to edge."""

import copy
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslie.catalogue.composite import BACKGROUND
from bayeslie.errors import InputError
from bayeslie.kernels import generators, process
from bayeslie.kernels.generators import BLOCK
from bayeslie.kernels.pooling import expand, expand_pullback
from bayeslie.likelihood.homogeneous import Homogeneous
from bayeslie.likelihood.parameters import Parameter, Priors
from bayeslie.likelihood.priors import Prior
from bayeslie.likelihood.problem import Arrays, Named, Problem
from bayeslie.likelihood.simplex import tied
from bayeslie.likelihood.sites import Sites


class Grouped(Homogeneous):
    """Each group has a block of `kernels.process`, and independent priors. The first is the root's.

    Every matrix is scaled at the root's composition. An edge's own equilibrium may be far from any
    composition that it ever has, and a length measured there would mean little.
    """

    def __init__(self, sites: Sites, model: Any, priors: Priors, names: list[str] | None = None) -> None:
        self.centre = Homogeneous(sites, model.model, {})
        self.names = names or sorted(dict.fromkeys(model.assignment), key=lambda name: name != BACKGROUND)
        self.dim = "edge" if self.names == list(sites.tree.edge_labels) else "group"
        self._head = process.LENGTHS + sites.tree.n_edges
        self.blocks = np.append(0, self._head + BLOCK * np.arange(len(self.names) - 1))
        number = {name: index for index, name in enumerate(self.names)}
        self.groups = np.array([number[name] for name in model.assignment])
        super().__init__(sites, model, priors)

    @property
    def base(self) -> Any:
        return self.model.model

    def regrouped(self, groups: np.ndarray) -> "Grouped":
        """The same parameters, on other edges."""
        view = copy.copy(self)
        view.groups = groups
        vars(view).pop("form", None)
        return view

    @functools.cached_property
    def form(self) -> np.ndarray:
        return process.make_form(
            self.blocks[self.groups], self.n_classes, free_rates=self.base.free_rates, at_root=True
        )

    def varies(self, parameter: Parameter) -> bool:
        return parameter.targets.max() < BLOCK and parameter.name != self.model.share

    def declare(self) -> list[Parameter]:
        parameters, n_groups = [], len(self.names)
        for each in self.centre.declare():
            targets = each.targets + (each.targets >= self._head) * BLOCK * (n_groups - 1)
            if self.varies(each):
                start, information = np.tile(each.start, (n_groups, 1)), each.information / n_groups
                each = replace(each, dims=(self.dim, *each.dims), start=start, information=information)
                targets = targets[:, None] + self.blocks[:, None]
            elif targets.max() < BLOCK:
                targets = np.concatenate(targets + self.blocks[:, None, None])
            parameters.append(replace(each, targets=targets))
        return parameters

    def spread(self, central: np.ndarray, blocks: np.ndarray | None = None) -> np.ndarray:
        """The values from those of the centre, and from each group's block if they differ."""
        blocks = np.tile(central[:BLOCK], len(self.names)) if blocks is None else blocks.ravel()
        return np.concatenate(
            [blocks[:BLOCK], central[BLOCK : self._head], blocks[BLOCK:], central[self._head :]]
        )

    def parts(self, values: Any, arrays: Any = np) -> tuple[Any, Any]:
        """The inverse of `spread`, with the root's block as the centre's."""
        tail = self._head + BLOCK * (len(self.names) - 1)
        central = arrays.concatenate([values[..., : self._head], values[..., tail:]], axis=-1)
        return central, values[..., self.blocks[:, None] + np.arange(BLOCK)]

    def constants(self) -> np.ndarray:
        return self.spread(self.centre.constants())

    def embed(self, other: Problem, values: np.ndarray) -> np.ndarray | None:
        central = self.centre.embed(other, values)
        if central is None or len(self.free) < len(self.parameters):
            return None
        if self.base.free_root:
            leaving = -generators.rate_matrix(central)[0].diagonal()
            central[process.LENGTHS : self._head] *= (
                leaving @ central[process.ROOT_FREQUENCIES : process.LENGTHS]
            )
        return self.spread(central)

    def derive(self, values: np.ndarray) -> Named:
        blocks = self.parts(values)[1]
        matrices, equilibria, _ = zip(
            *map(generators.rate_matrix, blocks.reshape(-1, BLOCK).copy()), strict=True
        )
        shape = blocks.shape[:2]
        return self._by_group(
            np.reshape(matrices, (*shape, 4, 4)), np.reshape(equilibria, (*shape, 4)), values
        )

    def _by_group(self, matrices: Any, equilibria: Any, values: Any) -> Named:
        root = (
            values[..., process.ROOT_FREQUENCIES : process.LENGTHS]
            if self.base.free_root
            else equilibria[..., 0, :]
        )
        flows = -(matrices[..., np.arange(4), np.arange(4)] * root[..., None, :]).sum(axis=-1)
        named = self.report(matrices / flows[..., None, None], equilibria, values)
        for name in {"rate_matrix", "frequencies", "exchangeabilities"} & set(named):
            named[name] = (self.dim, *named[name][0]), named[name][1]
        return named

    def symbolic(self, values: Any) -> tuple[list[tuple[Any, Any, Any]], Named]:
        import pytensor.tensor as pt

        from bayeslie.pymc.ops.process import Process, RateMatrix

        each = pt.vectorize(RateMatrix(), signature="(v)->(b,b),(b)")(self.parts(values, pt)[1])
        return [Process()(values, self.form)[:3]], self._by_group(each[0], each[1], values)

    @property
    def coordinates(self) -> dict[str, list[Any]]:
        return super().coordinates | {"group": self.names}

    @property
    def n_distinct_edges(self) -> int:
        """A reversible process at equilibrium on both sides of the root sees only the sum of its edges."""
        at_root = self.sites.root_edges
        hidden = (
            self.base.is_reversible
            and self.sites.tree.rooted
            and len(at_root)
            and not self.groups[at_root].any()
        )
        return super().n_distinct_edges - bool(hidden)


def _multipliers(parameter: Parameter, starts: np.ndarray) -> Parameter:
    """For each edge, a share for each set of the parameter's elements that its model ties together."""
    assert parameter.simplex is not None
    sizes, n_edges = parameter.simplex.sizes, len(starts)
    # A smaller set needs fewer copies, and its spare ones go to a diagonal cell, which is ignored.
    targets = np.zeros((len(parameter.targets), sizes.max(), len(sizes)), int)
    for cell, size in enumerate(sizes):
        targets[:, :size, cell] = parameter.targets[:, parameter.simplex.cells == cell]
    dim = parameter.dims[0] if sizes.max() == 1 else "rate_set"
    return Parameter(
        f"{parameter.name}_multipliers",
        ("edge", dim),
        targets.reshape(-1, 1, len(sizes)) + starts,
        np.full((n_edges, len(sizes)), 1 / len(sizes)),
        parameter.information / n_edges + 20 * len(sizes),
        tied(tuple(range(len(sizes)))),
        hyperparameter="concentration",
    )


class Pooled(Problem):
    """A matrix for each edge: the centre's, times multipliers whose prior shrinks them to one.

    Its values are those of the centre, then a block of multipliers for each edge, then the concentration.
    The rates of a Lie Markov model are moved back onto its slice afterwards.
    """

    def __init__(self, sites: Sites, model: Any, priors: Priors) -> None:
        self._unpooled = Grouped(sites, replace(model, groups=None), {})
        self.centre, self._first = self._unpooled.centre, len(self._unpooled.centre.start)
        cone = next((each for each in self.centre.parameters if each.name == "relative_rates"), None)
        self._cone = None if cone is None or cone.simplex is None or cone.simplex.is_whole else cone
        super().__init__(sites, model, {"concentration": Prior("Exponential", lam=0.02), **priors})
        if held := [each.key for each in self.parameters if each.name != each.key and each.prior is None]:
            raise InputError(
                f"{held[0]} cannot be fixed while it differs from edge to edge; share it instead."
            )

    @functools.cached_property
    def without_prior(self) -> Problem:
        fixed = {key: value for key, value in self.priors.items() if not isinstance(value, Prior)}
        return Grouped(self.sites, self._unpooled.model, fixed)

    def declare(self) -> list[Parameter]:
        n_edges, parameters, multipliers = self.sites.tree.n_edges, [], []
        starts = self._first + BLOCK * np.arange(n_edges)[:, None]
        for each in self.centre.declare():
            if each.simplex is not None and self._unpooled.varies(each):
                multipliers.append(_multipliers(each, starts))
                each = replace(each, name=f"central_{each.name}", prior_name=each.name)
            parameters.append(each)
        at = np.array([self._first + BLOCK * n_edges])
        return [*parameters, Parameter("concentration", (), at, np.array(20.0), 1.0), *multipliers]

    def constants(self) -> np.ndarray:
        return np.append(self.centre.constants(), np.ones(BLOCK * self.sites.tree.n_edges + 1))

    @functools.cached_property
    def _layout(self) -> tuple[int, int, np.ndarray, np.ndarray]:
        """The arguments of `expand`, which end with the cells of the 12 rates and their slice's system."""
        n_edges, cells, system = self.sites.tree.n_edges, np.zeros(0, np.int64), np.zeros((0, 0))
        if self._cone is not None and self._cone.simplex is not None:
            cells, system = self._cone.targets[0], self._cone.simplex.element_system
        return n_edges, process.LENGTHS + n_edges, cells, system

    def forward(self, values: np.ndarray) -> tuple[Arrays, Callable[..., np.ndarray]]:
        expanded = expand(values, *self._layout)
        arrays, pullback = self._unpooled.forward(expanded)
        return arrays, lambda *slopes: expand_pullback(values, *self._layout, expanded, pullback(*slopes))

    def evaluate(self, values: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        # A view has sites of its own, which the unpooled problem lacks.
        if self.sites is not self._unpooled.sites or not len(weights):
            return super().evaluate(values, weights)
        expanded = expand(values, *self._layout)
        value, slopes, patterns = self._unpooled.evaluate(expanded, weights)
        return value, expand_pullback(values, *self._layout, expanded, slopes), patterns

    def site_rates(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.centre.site_rates(values[: self._first])

    def derive(self, values: np.ndarray) -> Named:
        return self._unpooled.derive(np.array([expand(draw, *self._layout) for draw in values.copy()]))

    def symbolic(self, values: Any) -> tuple[list[tuple[Any, Any, Any]], Named]:
        import pytensor.tensor as pt

        from bayeslie.pymc.ops.simplex import Project

        central, (_, head, cells, system) = values[: self._first], self._layout
        blocks = central[:BLOCK] * values[self._first : -1].reshape((-1, BLOCK))
        if len(cells):
            logs = pt.vectorize(Project(), signature="(m,n),(k)->(k),()")(
                pt.as_tensor(system), pt.log(blocks[:, cells])
            )[0]
            blocks = blocks[:, cells].set(pt.exp(logs))
        return self._unpooled.symbolic(
            pt.concatenate([blocks[0], central[BLOCK:head], blocks[1:].ravel(), central[head:]])
        )

    @property
    def coordinates(self) -> dict[str, list[Any]]:
        labels = super().coordinates
        for each in self.centre.parameters:
            if each.simplex is not None and each.simplex.sizes.max() > 1:
                names = np.array(labels[each.dims[0]])
                labels["rate_set"] = ["=".join(names[column > 0]) for column in each.simplex.membership.T]
        return labels

    @property
    def n_classes(self) -> int:
        return self.centre.n_classes

    @property
    def n_parameters(self) -> int:
        return self.without_prior.n_parameters

    @property
    def n_central_parameters(self) -> int:
        return self.centre.n_parameters
