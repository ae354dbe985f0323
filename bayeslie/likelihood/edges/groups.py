"""Edge processes that differ between groups of edges, or from edge to edge."""

import numpy as np

from bayeslie.catalogue import OFF_DIAGONAL, Substitution
from bayeslie.catalogue.heterogeneous import BACKGROUND, Heterogeneous
from bayeslie.catalogue.structure import equilibrium as solve_equilibrium
from bayeslie.likelihood.edges.base import EdgeProcess
from bayeslie.likelihood.edges.rates import (
    COLUMNS,
    Factor,
    RateMatrix,
    declare,
    declare_matrix,
    embed_matrix,
    factors_of,
    rate_matrix,
)
from bayeslie.likelihood.estimates import Estimate
from bayeslie.likelihood.parameters import LABELS
from bayeslie.likelihood.priors import Prior
from bayeslie.likelihood.scope import Scope
from bayeslie.likelihood.simplex import whole_simplex
from bayeslie.likelihood.sites import Sites
from bayeslie.likelihood.workspace import Assignment, Projection, Slots

_CONCENTRATION = 20.0, Prior("Exponential", lam=0.02)  # its start and its default prior


class Groups(EdgeProcess):
    """Edges in named groups. The background, if there is one, has the base matrix."""

    def __init__(self, scope: Scope, model: Heterogeneous) -> None:
        self.names, self.share = model.group_names, model.share
        is_by_edge = model.groups == "edges" or self.names == scope.sites.tree.edge_labels
        self.dim = "edge" if is_by_edge else "group"
        scope.workspace.labels["group"] = list(self.names)
        super().__init__(scope, model.model)
        number = {name: index for index, name in enumerate(self.names)}
        self.groups = np.array([number[name] for name in model.assignment])

    def hides_root(self, sites: Sites) -> bool:
        return super().hides_root(sites) and all(
            self.names[at] == BACKGROUND for at in self.groups[sites.root_edges]
        )

    def matrices_by_group(self, estimate: Estimate) -> np.ndarray:
        """Each group takes the matrix of its longest edge."""
        matrices = np.array([estimate.matrices.base] * len(self.names))
        if estimate.matrices.by_edge is not None:
            order = np.argsort(estimate.lengths)
            matrices[self.groups[order]] = estimate.matrices.by_edge[order]
        return matrices


class GroupMatrices(Groups):
    """Each group has a matrix of its own in every component, with independent priors.

    Every matrix is scaled at the root's composition. An edge's own equilibrium may be far from any
    composition that it ever has, and a length measured there would mean little.
    """

    scales_at_root = True

    def declare_component(self, scope: Scope, substitution: Substitution) -> RateMatrix:
        slots, size = {}, len(self.names)
        for factor in factors_of(scope, substitution):
            name, dim, start, information, simplex = factor
            if name == self.share:
                slots[name] = declare(scope, factor)
                continue
            slots[name] = scope.declare(
                name,
                name,
                (self.dim, dim),
                np.tile(start, (size, 1)),
                information / size,
                simplex=simplex,
                by_group=True,
            )
        self.declare_root(scope)
        return self._add(rate_matrix(scope, substitution, slots))

    def _add(self, matrix: RateMatrix) -> RateMatrix:
        """Keep a component's matrices, and return the first."""
        rates, frequencies = (np.broadcast_to(each, (len(self.names), each.shape[-1])) for each in matrix)
        self.by_group.append(RateMatrix(rates, frequencies))
        return RateMatrix(rates[0], frequencies[0])

    def declare_shared(self, scope: Scope) -> None:
        pass

    def embed(self, at: int, estimate: Estimate, into: Assignment, weight: float) -> np.ndarray:
        base, equilibrium, root, *_ = estimate.matrices
        own = self.matrices_by_group(estimate)
        for rates, frequencies, generator in zip(*self.by_group[at], own, strict=True):
            composition = equilibrium if np.array_equal(generator, base) else solve_equilibrium(generator)
            # Where a base is all but absent, rounding can leave it below zero.
            composition = np.maximum(composition, 1e-300)
            embed_matrix(
                RateMatrix(rates, frequencies), self.substitutions[at], generator, composition, into, weight
            )
        into.set(self.roots[at], root, weight)
        return estimate.lengths * (-own.diagonal(axis1=1, axis2=2) @ root)[self.groups]


class HierarchicalMatrices(GroupMatrices):
    """A matrix for each edge: the centre's, times multipliers whose prior shrinks them to one.

    The rates of a Lie Markov model are moved back into the model afterwards.
    """

    def declare_component(self, scope: Scope, substitution: Substitution) -> RateMatrix:
        central, by_edge = {}, {}
        for factor in factors_of(scope, substitution):
            if factor.name == self.share:
                central[factor.name] = by_edge[factor.name] = declare(scope, factor)
                continue
            why = f"{factor.name} cannot be fixed while it differs from edge to edge; share it instead."
            central[factor.name] = declare(scope, factor, "central_", unfixable=why)
            by_edge[factor.name] = self._by_edge(scope, factor, central[factor.name])
        self.declare_root(scope)
        self._add(rate_matrix(scope, substitution, by_edge))
        return rate_matrix(scope, substitution, central)

    def _by_edge(self, scope: Scope, factor: Factor, central: Slots) -> Slots:
        """Each edge has a multiplier for each set of elements that the model ties together."""
        name, dim, _, information, simplex = factor
        n_edges, size = len(self.names), len(simplex.sizes)
        if simplex.sizes.max() > 1:
            labels = ("=".join(np.array(LABELS[dim])[column > 0]) for column in simplex.membership.T)
            dim = scope.dimension("rate_set", labels, name)
        multipliers = scope.declare(
            name,
            f"{name}_multipliers",
            ("edge", dim),
            np.full((n_edges, size), 1 / size),
            information / n_edges + 20 * size,
            simplex=whole_simplex(size),
            hyperparameter=scope.concentration(*_CONCENTRATION),
        )
        products = scope.workspace.multiply(central, multipliers[:, simplex.cells])
        if simplex.is_whole:
            return products
        return scope.workspace.apply(Projection, products, len(central), simplex.element_system)

    def embed(self, at: int, estimate: Estimate, into: Assignment, weight: float) -> np.ndarray:
        return EdgeProcess.embed(self, at, estimate, into, weight)


class GroupTilts(Groups):
    """Four factors for each group multiply the frequencies of every component, in every part alike.

    Matrices are scaled at the equilibrium of the base matrix, which is the root's composition unless that is
    free. If `hierarchical`, a prior shrinks the factors to one.
    """

    def __init__(self, scope: Scope, model: Heterogeneous, *, hierarchical: bool) -> None:
        self._hierarchical = hierarchical
        super().__init__(scope, model)

    def declare_component(self, scope: Scope, substitution: Substitution) -> RateMatrix:
        return declare_matrix(scope, substitution)

    def declare_shared(self, scope: Scope) -> None:
        workspace, has_background = scope.workspace, self.names[0] == BACKGROUND
        tilted, dim = self.names[has_background:], "tilted_group" if has_background else self.dim
        workspace.labels["tilted_group"] = list(tilted)
        self.tilts = workspace.constant(np.full((int(has_background), 4), 0.25))
        if tilted:
            slots = scope.declare(
                "tilts",
                "tilt",
                (dim, "base"),
                np.full((len(tilted), 4), 0.25),
                scope.sites.n_changes / len(self.names) + 80 * self._hierarchical,
                simplex=whole_simplex(4),
                by_group=True,
                hyperparameter=scope.concentration(*_CONCENTRATION) if self._hierarchical else "",
            )
            self.tilts = np.vstack([self.tilts, slots])
        self.by_group = [
            RateMatrix(rates, workspace.multiply(frequencies, self.tilts)) for rates, frequencies in self.base
        ]
        self.declare_root_tilt(scope, "tilts")

    def embed(self, at: int, estimate: Estimate, into: Assignment, weight: float) -> np.ndarray:
        arriving = self.matrices_by_group(estimate)[:, *OFF_DIAGONAL] @ np.eye(4)[COLUMNS] + 1e-300
        tilts = arriving / (estimate.matrices.base[OFF_DIAGONAL] @ np.eye(4)[COLUMNS] + 1e-300)
        into.set(self.tilts, tilts / tilts.sum(axis=1, keepdims=True), weight)
        return super().embed(at, estimate, into, weight)
