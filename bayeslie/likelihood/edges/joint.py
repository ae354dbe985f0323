"""RBH, SBH and BH: every edge departs from GTR in a way of its own.

Its off-diagonal cells are multiplied by a symmetric Dirichlet draw, and the matrix is rescaled to keep what
the model keeps. That prior is proper, leaves the one of the frequencies alone, favours the natural labelling
of hidden states, and tends to GTR as the concentration grows. With one class of sites the cells are those of
the transition matrix, as in the paper. With several, they are those of the rate matrix.
"""

from dataclasses import dataclass

import numpy as np

from bayeslie.catalogue import OFF_DIAGONAL, Substitution
from bayeslie.catalogue.model import Mixture, Model
from bayeslie.kernels.generators import BLOCK
from bayeslie.kernels.tilting import tilt, tilt_pullback
from bayeslie.likelihood.backend import Array, Backend, Named, NumPyBackend
from bayeslie.likelihood.edges.base import EdgeProcess
from bayeslie.likelihood.edges.rates import (
    CELLS,
    COLUMNS,
    PAIR_OF_CHANGE,
    ROWS,
    RateMatrix,
    equilibrium_of,
)
from bayeslie.likelihood.estimates import Estimate, Matrices
from bayeslie.likelihood.scope import Scope
from bayeslie.likelihood.simplex import whole_simplex
from bayeslie.likelihood.site_models import SiteModel
from bayeslie.likelihood.sites import Sites
from bayeslie.likelihood.transitions import Arrays, Exponentials, Pullback, Transitions
from bayeslie.likelihood.workspace import ONE, Assignment, Slots

_MATRIX = ("edge", "from_base", "to_base")
_CONCENTRATION = 2.0


def _declare_multipliers(scope: Scope, joint: str) -> Slots:
    """Shaped (edge, 12)."""
    n_edges, (dim, size) = scope.sites.tree.n_edges, ("pair", 6) if joint == "reversible" else ("change", 12)
    slots = scope.declare(
        "multipliers",
        "multipliers",
        ("edge", dim),
        np.full((n_edges, size), 1 / size),
        scope.sites.n_changes / n_edges + 2 * size,
        simplex=whole_simplex(size),
        hyperparameter=scope.concentration(_CONCENTRATION),
    )
    return slots[:, PAIR_OF_CHANGE] if size == 6 else slots


def _equilibria(rates: np.ndarray) -> np.ndarray:
    """Of rates shaped (edge, 12), even where some are zero."""
    blocks = np.ones((len(rates), BLOCK))
    blocks[:, CELLS] = rates + 1e-30
    return NumPyBackend().rate_matrix(blocks)[1]


class Joint(EdgeProcess):
    def __init__(self, scope: Scope, model: Model | Mixture) -> None:
        substitution = model.members[0].substitution
        self.joint, self.edge_parameters = substitution.joint, substitution.edge_parameters - 1
        super().__init__(scope, model)

    def hides_root(self, sites: Sites) -> bool:
        return False

    def report_edges(self, backend: Backend, work: Array, transitions: Transitions, sites: Sites) -> Named:
        """The joint matrices of all variable sites together."""
        matrices, root, _ = transitions.arrays(backend, work)
        parent = sites.tree.parent
        by_class = backend.compositions(matrices, root / root.sum(axis=(-2, -1), keepdims=True), parent)
        nodes, joint = by_class.sum(axis=-3), (by_class[..., parent, :, None] * matrices).sum(axis=-4)
        # An absent base has no joint probabilities, but it has a row in a single class's matrix.
        is_single = self.dim == ""
        marginal = matrices[..., 0, :, :, :] if is_single else joint / (nodes[..., parent, :, None] + 1e-300)
        return {
            f"joint_matrix{self.part}": (_MATRIX, joint),
            f"transition_matrix{self.part}": (_MATRIX, marginal),
            f"node_frequencies{self.part}": (("node", "base"), nodes),
        }


class JointRates(Joint):
    """A rate matrix on each edge. One departure serves every component, whose base matrix is GTR.

    Under SBH, the rates out of each base are scaled so that the component's frequencies are kept. Under BH,
    they are scaled towards those frequencies times the equilibrium of the multipliers alone.
    """

    dim = "edge"

    def __init__(self, scope: Scope, model: Model | Mixture, *, has_prior: bool) -> None:
        joint = model.members[0].substitution.joint
        # Scaled or not, one component under BH has any matrices, and unscaled they are far easier to fit.
        self._is_unscaled = joint == "general" and len(model.members) == 1 and not has_prior
        super().__init__(scope, model)

    def declare_shared(self, scope: Scope) -> None:
        workspace, is_scaled = scope.workspace, self.joint != "reversible" and not self._is_unscaled
        self.groups, self._departures = np.arange(len(self.groups)), _declare_multipliers(scope, self.joint)
        shift = equilibrium_of(workspace, self._departures) if is_scaled and self.joint == "general" else None
        for exchangeabilities, frequencies in self.base:
            rates = workspace.multiply(exchangeabilities, self._departures)
            if is_scaled:
                own = equilibrium_of(workspace, workspace.multiply(rates, frequencies[COLUMNS]))
                wanted = frequencies if shift is None else workspace.multiply(frequencies, shift)
                rates = workspace.multiply(rates, workspace.divide(own, wanted)[:, ROWS])
            self.by_group.append(RateMatrix(rates, frequencies))

    def report(self, backend: Backend, work: Array, transitions: Transitions, sites: Sites) -> Named:
        return super().report(backend, work, transitions, sites) | self.report_edges(
            backend, work, transitions, sites
        )

    def estimate(self, at: int, work: np.ndarray) -> Matrices:
        departures, matrices = work[self._departures], super().estimate(at, work)
        if self.joint == "stationary":
            departures = departures * _equilibria(departures)[:, ROWS]
        elif self._is_unscaled:
            rates = departures * matrices.base[OFF_DIAGONAL]
            departures = (
                departures * (matrices.equilibrium * _equilibria(departures) / _equilibria(rates))[:, ROWS]
            )
        return matrices._replace(departures=departures / departures.sum(axis=1, keepdims=True))

    def embed(self, at: int, estimate: Estimate, into: Assignment, weight: float) -> np.ndarray:
        base, _, _, by_edge, departures = estimate.matrices
        if self._is_unscaled and by_edge is not None:
            departures = by_edge[:, *OFF_DIAGONAL] / (base[OFF_DIAGONAL] + 1e-300)
        if departures is not None:
            into.set(self._departures, departures, weight)
        return super().embed(at, estimate, into, weight)


@dataclass(frozen=True)
class _Rescaled(Transitions):
    """One class of exponentials, tilted by `kernels.tilting`."""

    centre: Exponentials
    multipliers: Slots
    n_kept: int  # of the root's frequencies: all, or none

    def forward(self, work: np.ndarray) -> tuple[Arrays, Pullback]:
        (matrices, root, invariant), central_pullback = self.centre.forward(work)
        inputs = matrices, work[self.multipliers], root[0, : self.n_kept]
        tilted = tilt(*inputs)

        def pullback(
            d_tilted: np.ndarray, d_root: np.ndarray, d_invariant: np.ndarray, gradient: np.ndarray
        ) -> None:
            d_matrices, d_multipliers, d_kept = tilt_pullback(*inputs, tilted, d_tilted)
            d_root[0, : self.n_kept] += d_kept
            gradient += np.bincount(self.multipliers, d_multipliers, len(gradient))
            central_pullback(d_matrices, d_root, d_invariant, gradient)

        return (tilted, root, invariant), pullback

    def arrays(self, backend: Backend, work: Array) -> tuple[Array, Array, Array]:
        matrices, root, invariant = self.centre.arrays(backend, work)
        return (
            backend.tilt(matrices, work[..., self.multipliers], root[..., 0, : self.n_kept]),
            root,
            invariant,
        )


class JointMatrices(Joint):
    """The models of the paper. They have no time, so their lengths are read from the matrices."""

    def hides_root(self, sites: Sites) -> bool:
        """The product of two such matrices is one, unless they must be symmetric."""
        return self.joint != "reversible"

    def report_edges(self, backend: Backend, work: Array, transitions: Transitions, sites: Sites) -> Named:
        """A length counts substitutions under the rate matrix log(P); failing that, it is the LogDet."""
        named, xp = super().report_edges(backend, work, transitions, sites), backend.xp
        matrices, nodes = (named[name + self.part][1] for name in ("transition_matrix", "node_frequencies"))
        leaving = -backend.logarithms(matrices)[..., np.arange(4), np.arange(4)]
        counted = ((nodes[..., sites.tree.parent, :] + nodes[..., :-1, :]) / 2 * leaving).sum(axis=-1)
        log_det = -xp.log(abs(xp.linalg.det(matrices)) + 1e-300) / 4
        lengths = xp.maximum(xp.where(xp.isnan(counted), log_det, counted), 0) * (
            1 - work[..., self._invariable[None]]
        )
        return named | {f"branch_length{self.part}": (("edge",), lengths)}

    def transitions(
        self, scope: Scope, site_model: SiteModel, exponentials: Exponentials | None
    ) -> Transitions:
        self._invariable = site_model.invariable[0].proportion
        return self._transitions(scope, site_model, exponentials)

    def _transitions(
        self, scope: Scope, site_model: SiteModel, exponentials: Exponentials | None
    ) -> Transitions:
        raise NotImplementedError


class JointMatrixPrior(JointMatrices):
    """As the posterior has them: GTR's transition matrices, tilted."""

    def declare_shared(self, scope: Scope) -> None:
        slots = _declare_multipliers(scope, self.joint)
        # Rows are rescaled, so a diagonal at the proportions' mean stands for multipliers of mean one.
        cells = np.full((len(slots), 4, 4), scope.workspace.constant(1 / len(np.unique(slots[0]))))
        cells[:, *OFF_DIAGONAL] = slots
        self.multipliers, self.keeps_composition = cells.reshape(-1, 16), self.joint != "general"

    def _transitions(
        self, scope: Scope, site_model: SiteModel, exponentials: Exponentials | None
    ) -> Transitions:
        assert exponentials is not None and self.multipliers is not None
        return _Rescaled(exponentials, self.multipliers.ravel(), 4 * self.keeps_composition)

    def report(self, backend: Backend, work: Array, transitions: Transitions, sites: Sites) -> Named:
        central = EdgeProcess.report(self, backend, work, transitions, sites)
        return central | self.report_edges(backend, work, transitions, sites)


@dataclass(frozen=True)
class _Given(Transitions):
    """The arrays are parameters themselves."""

    matrices: Slots
    root: Slots
    invariant: Slots

    def forward(self, work: np.ndarray) -> tuple[Arrays, Pullback]:
        def pullback(*arrays: np.ndarray) -> None:
            for slots, derivatives in zip((self.matrices, self.root, self.invariant), arrays, strict=False):
                arrays[-1][slots] += derivatives

        return (work[self.matrices], work[self.root], work[self.invariant]), pullback

    def arrays(self, backend: Backend, work: Array) -> tuple[Array, Array, Array]:
        return work[..., self.matrices], work[..., self.root], work[..., self.invariant]


class FreeJointMatrices(JointMatrices):
    """As maximum likelihood has them. EM keeps the constraints of RBH and SBH, which nothing here does."""

    has_lengths = False

    def __init__(self, scope: Scope, model: Model) -> None:
        super().__init__(scope, model)
        self.edge_parameters += 1

    def declare_component(self, scope: Scope, substitution: Substitution) -> RateMatrix:
        sites, four = scope.sites, whole_simplex(4)
        frequencies = scope.declare(
            "", "frequencies", ("base",), sites.smoothed_frequencies, sites.n_sites, simplex=four
        )
        start = np.tile(0.96 * np.eye(4) + 0.01, (sites.tree.n_edges, 1, 1))
        self._matrices = scope.declare("", "transition_matrix", _MATRIX, start, sites.n_sites, simplex=four)
        return RateMatrix(np.full(12, ONE), frequencies)

    def _transitions(
        self, scope: Scope, site_model: SiteModel, exponentials: Exponentials | None
    ) -> Transitions:
        workspace, root, (proportion, own) = (
            scope.workspace,
            self.base[0].frequencies,
            site_model.invariable[0],
        )
        variable = workspace.add(ONE, workspace.multiply(proportion, workspace.constant(-1)))
        self._own = own if own.any() else root
        return _Given(
            self._matrices[None],
            workspace.multiply(root, variable)[None],
            workspace.multiply(self._own, proportion),
        )

    def report(self, backend: Backend, work: Array, transitions: Transitions, sites: Sites) -> Named:
        return self.report_edges(backend, work, transitions, sites)

    def set_arrays(self, values: np.ndarray, arrays: Arrays) -> None:
        """Write into `values` the parameters that give these arrays."""
        matrices, root, invariant = arrays
        values[self._matrices], proportion = matrices[0], invariant.sum()
        if self._invariable:
            values[self._invariable], values[self._own] = proportion, invariant / proportion
        values[self.base[0].frequencies] = root[0] / root.sum()
