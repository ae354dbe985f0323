"""What every edge process has, and the simplest: one matrix on all edges."""

from collections.abc import Sequence

import numpy as np

from bayeslie.catalogue import Substitution
from bayeslie.catalogue.model import Mixture, Model
from bayeslie.kernels import generators, process
from bayeslie.likelihood.backend import Array, Backend, Named
from bayeslie.likelihood.edges.rates import (
    ABOVE_DIAGONAL,
    CELLS,
    COLUMNS,
    ROWS,
    RateMatrix,
    declare_matrix,
    embed_matrix,
    equilibrium_of,
)
from bayeslie.likelihood.estimates import Estimate, Matrices
from bayeslie.likelihood.scope import Scope
from bayeslie.likelihood.simplex import whole_simplex
from bayeslie.likelihood.site_models import SiteModel
from bayeslie.likelihood.sites import Sites
from bayeslie.likelihood.transitions import Exponentials, Transitions
from bayeslie.likelihood.workspace import ZERO, Assignment, Slots


class EdgeProcess:
    """Each component has a `base` matrix. A subclass may give groups of edges other matrices, `by_group`."""

    edge_parameters = 0  # of each edge, beside its length and what the model's description counts
    has_lengths = True
    scales_at_root = False  # rather than at the base matrix's equilibrium
    dim = ""  # of the groups
    # Where a tree move finds the cells of each edge's tilt, and whether the root's composition is kept.
    multipliers: Slots | None = None
    keeps_composition = False

    def __init__(self, scope: Scope, model: Model | Mixture) -> None:
        self.members, scopes = model.members, scope.components(len(model.members))
        self.part, self.endings = scope.part, [each.ending() for each in scopes]
        self.substitutions = [each.homogeneous().substitution for each in self.members]
        self.groups = np.full(scope.sites.tree.n_edges, -1)  # each edge's row of `by_group`
        self.by_group: list[RateMatrix] = []
        self.roots = [np.full(4, ZERO)] * len(self.members)
        self._root_tilt: Slots | None = None
        self.base: list[RateMatrix] = []
        self.own_slots: list[list[Slots]] = []  # the parameters that each component declares
        declared = scope.workspace.declared
        for own, substitution in zip(scopes, self.substitutions, strict=True):
            first = len(declared)
            self.base.append(self.declare_component(own, substitution))
            self.own_slots.append([each.slots for each in declared[first:]])
        self.declare_shared(scope)

    def declare_component(self, scope: Scope, substitution: Substitution) -> RateMatrix:
        """Declare what is one component's own, and return its base matrix."""
        matrix = declare_matrix(scope, substitution)
        if len(self.members) == 1:
            self.declare_root(scope)
        return matrix

    def declare_shared(self, scope: Scope) -> None:
        """Declare what serves all components."""
        if len(self.members) > 1:
            self.declare_root_tilt(scope, "root_frequencies")

    def declare_root(self, scope: Scope) -> None:
        if self.members[0].free_root:
            sites, name = scope.sites, "root_frequencies"
            self.roots[len(self.base)] = scope.declare(
                name, name, ("base",), sites.smoothed_frequencies, sites.n_sites / 4, simplex=whole_simplex(4)
            )

    def declare_root_tilt(self, scope: Scope, kind: str) -> None:
        """A free root whose four factors multiply every component's equilibrium."""
        if not self.members[0].free_root:
            return
        workspace, information = scope.workspace, scope.sites.n_sites / 4
        tilt = scope.declare(
            kind, "root_tilt", ("base",), np.full(4, 0.25), information, simplex=whole_simplex(4)
        )
        for at, (matrix, substitution) in enumerate(zip(self.base, self.substitutions, strict=True)):
            own = matrix.frequencies if substitution.code else equilibrium_of(workspace, matrix.rates)
            tilted = workspace.multiply(own, tilt)
            self.roots[at] = workspace.divide(tilted, workspace.sum(tilted))
        self._root_tilt = tilt

    def blocks(self, at: int) -> Slots:
        """A component's base matrix, and then those of the groups."""
        return np.vstack([self.base[at].block, *(each.block for each in self.by_group[at : at + 1])])

    def exponentials(self, site_model: SiteModel, lengths: Sequence[Slots]) -> Exponentials:
        """For these lengths of each component."""
        rows = [
            process.make_slots(
                n_classes=classes.n_classes,
                at_root=self.scales_at_root,
                weight=site_model.weights[at],
                gamma_shape=classes.gamma_shape,
                p_invariant=invariable.proportion,
                invariant_frequencies=invariable.frequencies,
                root_frequencies=self.roots[at],
                lengths=lengths[at],
                blocks=self.blocks(at),
                free_classes=classes.free,
            )
            for at, (classes, invariable) in enumerate(
                zip(site_model.classes, site_model.invariable, strict=True)
            )
        ]
        return Exponentials(process.stack_slots(rows), process.make_groups(self.groups + 1))

    def transitions(
        self, scope: Scope, site_model: SiteModel, exponentials: Exponentials | None
    ) -> Transitions:
        assert exponentials is not None
        return exponentials

    def hides_root(self, sites: Sites) -> bool:
        """Whether only the sum of the root's two edges matters, as under a reversible process."""
        return all(each.is_reversible for each in self.members)

    def report(self, backend: Backend, work: Array, transitions: Transitions, sites: Sites) -> Named:
        """What results hold beside the parameters. Those by edge or node may depend on the topology."""
        named: Named = {}
        for at, ending in enumerate(self.endings):
            matrix, equilibrium = backend.rate_matrix(work[..., self.base[at].block])
            central, dims = equilibrium, (self.dim,) if self.by_group else ()
            if self.by_group:
                is_free = self.scales_at_root and self.roots[at].any()
                composition = work[..., self.roots[at]] if is_free else equilibrium
                matrix, equilibrium = backend.rate_matrix(work[..., self.by_group[at].block])
                flows = -(matrix[..., np.arange(4), np.arange(4)] * composition[..., None, :]).sum(axis=-1)
                matrix = matrix / flows[..., None, None]
            named[f"rate_matrix{ending}"] = (*dims, "from_base", "to_base"), matrix
            named[f"frequencies{ending}"] = (*dims, "base"), equilibrium
            if self.members[at].substitution.reversible:
                ratios = matrix[..., *ABOVE_DIAGONAL] / equilibrium[..., ABOVE_DIAGONAL[1]]
                named[f"exchangeabilities{ending}"] = (
                    (*dims, "pair"),
                    ratios / ratios.sum(axis=-1, keepdims=True),
                )
            if self.roots[at].any() or (self.by_group and not self.scales_at_root):
                named[f"root_frequencies{ending}"] = (
                    ("base",),
                    work[..., self.roots[at]] if self.roots[at].any() else central,
                )
        return named

    def root(self, at: int, work: np.ndarray) -> np.ndarray:
        """A component's composition at the root."""
        return (
            work[self.roots[at]]
            if self.roots[at].any()
            else generators.rate_matrix(work[self.base[at].block])[1]
        )

    def scaled_matrices(self, at: int, work: np.ndarray) -> np.ndarray:
        """A component's base matrix and then those of the groups, on the scale of the lengths."""
        blocks = work[self.blocks(at)]
        composition = self.root(at, work) if self.scales_at_root else generators.rate_matrix(blocks[0])[1]
        matrices = np.zeros((len(blocks), 4, 4))
        matrices[:, ROWS, COLUMNS] = blocks[:, CELLS] * blocks[:, generators.FREQUENCIES + COLUMNS]
        leaving = matrices.sum(axis=2)
        matrices[:, range(4), range(4)] = -leaving
        return matrices / (leaving @ composition + 1e-300)[:, None, None]

    def estimate(self, at: int, work: np.ndarray) -> Matrices:
        base, equilibrium, _ = generators.rate_matrix(work[self.base[at].block])
        root = work[self.roots[at]] if self.roots[at].any() else equilibrium
        if not self.by_group:
            return Matrices(base, equilibrium, root)
        matrices = self.scaled_matrices(at, work)
        return Matrices(matrices[0], equilibrium, root, matrices[self.groups + 1])

    def embed(self, at: int, estimate: Estimate, into: Assignment, weight: float) -> np.ndarray:
        """Ask for what gives a component these matrices, and return its lengths on this process's scale."""
        base, equilibrium, root, *_ = estimate.matrices
        embed_matrix(self.base[at], self.substitutions[at], base, equilibrium, into, weight)
        if self._root_tilt is not None:
            tilt = (root + 1e-300) / (equilibrium + 1e-300)
            into.set(self._root_tilt, tilt / tilt.sum(), weight)
        elif self.roots[at].any():
            into.set(self.roots[at], root, weight)
        composition = root if self.scales_at_root and self.roots[at].any() else equilibrium
        matrices = base[None] if estimate.matrices.by_edge is None else estimate.matrices.by_edge
        return estimate.lengths * (-matrices.diagonal(axis1=1, axis2=2) @ composition)
