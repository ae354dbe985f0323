"""The geometry of a simplex under linear constraints, and the Dirichlet distribution restricted to it."""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayeslie.kernels.simplex import project

_ROUNDING = 1e-9
_POOL_SIZE = 8192
_POOL_DEGREES = 7


class SimplexMixture(NamedTuple):
    """A distribution of masses: choose a simplex, and weigh its corners by a Dirichlet draw."""

    corners: np.ndarray  # (simplex, corner, cell)
    proportions: np.ndarray  # (simplex,)
    concentration: np.ndarray  # (corner,)
    log_normaliser: float  # of prod(masses ** (alpha - 1)), by area


class ConstrainedSimplex:
    """The convex hull of `rays`, each a row of non-negative elements that sum to one.

    Elements that are always equal form one *cell*, whose *mass* is their sum. The masses fill the
    set {q > 0, A q = b}; most often that is their whole simplex.
    """

    def __init__(self, rays: np.ndarray) -> None:
        self.rays = rays
        # Columns are compared by their sums under unrelated weights, as cell by cell would be cubic.
        sums = np.cos(np.arange(len(rays))) @ rays
        first = (np.abs(sums[:, None] - sums) < _ROUNDING).argmax(axis=1)
        _, self.cells, self.sizes = np.unique(first, return_inverse=True, return_counts=True)
        self.membership = np.eye(len(self.sizes))[self.cells]
        self.vertices = rays @ self.membership
        _, spread, axes = np.linalg.svd(self.vertices - self.vertices[0])
        self.dimension = int(np.sum(spread > _ROUNDING))
        self.directions, self.constraints = axes[: self.dimension], axes[self.dimension :]
        self.is_whole = len(self.constraints) == 1
        self.centre = self.vertices.mean(axis=0)

    def holds(self, elements: np.ndarray) -> bool:
        """Whether proportions meet the constraints, to the rounding of numbers that were typed in."""
        masses = elements @ self.membership
        ties = elements - (masses / self.sizes)[..., self.cells]
        return bool(
            np.abs(ties).max() < 1e-6 and np.abs((masses - self.centre) @ self.constraints.T).max() < 1e-6
        )

    def weights(self, elements: np.ndarray) -> np.ndarray:
        """Those of the rays whose sum is nearest to these proportions."""
        if self.is_whole and len(self.rays) == len(self.sizes):
            return elements @ self.membership @ self.vertices.T
        from scipy.optimize import nnls  # its import takes longer than most fits

        return nnls(self.rays.T, elements)[0]

    def nearest(self, elements: np.ndarray) -> np.ndarray:
        """For each row of numbers that are not negative, proportions that meet the constraints."""
        elements = elements / elements.sum(axis=-1, keepdims=True)
        if self.is_whole or self.holds(elements):
            return (elements @ self.membership / self.sizes)[..., self.cells]
        weights = np.apply_along_axis(self.weights, -1, elements)
        return weights @ self.rays / weights.sum(axis=-1, keepdims=True)

    def concentration(self, of_elements: np.ndarray) -> np.ndarray:
        """The Dirichlet parameters of the masses, when those of the elements are constrained."""
        return (of_elements - 1) @ self.membership + 1

    def transform(self, masses: np.ndarray, constraint_weight: np.ndarray | None = None) -> "Transform":
        """Coordinates that are zero at `masses` and suit that place: the logs of its firmest cells."""
        constraint_weight = np.ones(len(masses)) if constraint_weight is None else constraint_weight
        order = linalg.qr(self.constraints * masses * constraint_weight, mode="r", pivoting=True)[1]
        bound, pivots = order[: len(self.constraints)], np.sort(order[len(self.constraints) :])
        square = self.constraints[:, bound]
        reduced = np.linalg.solve(square, self.constraints)
        reduced[np.abs(reduced) < _ROUNDING] = 0
        unmix = (
            np.eye(len(masses)) - (reduced * constraint_weight).T @ np.diag(1 / constraint_weight)[bound]
        )[pivots]
        system = np.vstack(
            [np.column_stack([reduced, reduced @ self.centre]), np.append(constraint_weight, 0)]
        )
        log_area = np.log(constraint_weight[bound]).sum() - np.linalg.slogdet(square)[1]
        return Transform(np.log(masses), pivots, system, unmix, log_area)

    @functools.cached_property
    def element_system(self) -> np.ndarray:
        """The system of `kernels.simplex` that constrains the elements themselves, ties included."""
        normals = linalg.null_space(self.rays - self.rays[0], rcond=_ROUNDING).T
        return np.vstack([np.column_stack([normals, normals @ self.rays[0]]), np.ones(len(self.cells) + 1)])

    def dirichlet(self, concentration: np.ndarray) -> SimplexMixture:
        """The distribution with density proportional to ``prod(masses ** (concentration - 1))``."""
        if self.is_whole:
            log_beta = sum(map(math.lgamma, concentration)) - math.lgamma(concentration.sum())
            size = len(concentration)
            return SimplexMixture(
                np.eye(size)[None], np.ones(1), concentration, log_beta + math.log(size) / 2
            )
        return self._uniform if np.all(concentration == 1) else self._weighted_pool(concentration)

    @functools.cached_property
    def _uniform(self) -> SimplexMixture:
        """An exact triangulation: a face is the cones from one vertex to the facets that lack it."""
        walls = [frozenset(np.flatnonzero(cell < _ROUNDING).tolist()) for cell in self.vertices.T]

        @functools.cache
        def triangulate(face: frozenset[int]) -> list[tuple[int, ...]]:
            apex = min(face)
            parts = {face & wall for wall in walls} - {face}
            facets = [part for part in parts if apex not in part and not any(part < other for other in parts)]
            if len(face) == 1:
                return [(apex,)]
            return [(apex, *simplex) for facet in facets for simplex in triangulate(facet)]

        corners = self.vertices[sorted(triangulate(frozenset(range(len(self.vertices)))))]
        volumes = np.abs(np.linalg.det((corners[:, 1:] - corners[:, :1]) @ self.directions.T))
        log_volume = math.log(volumes.sum()) - math.lgamma(self.dimension + 1)
        return SimplexMixture(corners, volumes / volumes.sum(), np.ones(self.dimension + 1), log_volume)

    def _weighted_pool(self, concentration: np.ndarray) -> SimplexMixture:
        """No formula is known, so: importance sampling from a Student t at the mode in log coordinates."""
        from scipy.stats import multivariate_t

        masses = self.centre
        for _ in range(500):
            gradient = self.directions @ (concentration / masses)
            curvature = self.directions * concentration / masses**2 @ self.directions.T
            step = np.linalg.solve(curvature, gradient)
            masses = masses + step @ self.directions / (1 + math.sqrt(step @ gradient))
        transform = self.transform(masses)
        stretch = transform.unmix / masses @ self.directions.T
        covariance = 1.3 * stretch @ np.linalg.solve(curvature, stretch.T)
        proposal = multivariate_t(np.zeros(self.dimension), covariance, df=_POOL_DEGREES, seed=0)
        points = proposal.rvs(_POOL_SIZE)
        logs, pool = np.tile(transform.origin, (2, _POOL_SIZE, 1))
        logs[:, transform.pivots] += points.reshape(_POOL_SIZE, -1)
        log_weights = np.array([project(transform.system, *pair) for pair in zip(logs, pool, strict=True)])
        log_weights += logs @ concentration - proposal.logpdf(points)
        log_total = np.logaddexp.reduce(log_weights)
        log_normaliser = log_total - math.log(_POOL_SIZE) + transform.log_area
        return SimplexMixture(pool[:, None], np.exp(log_weights - log_total), np.ones(1), log_normaliser)


class Transform(NamedTuple):
    """Coordinates on a constrained simplex, for `kernels.simplex.project`."""

    origin: np.ndarray  # (cell,): the log masses at zero
    pivots: np.ndarray  # (dimension,): the cells whose logs are free
    system: np.ndarray  # [A | b], with the identity at the other cells, over the constraint weights
    unmix: np.ndarray  # (dimension, cell): from log masses, less the origin, to coordinates
    log_area: float  # of the Jacobian's constant factor, for densities by area


@functools.cache
def tied(groups: tuple[int, ...]) -> ConstrainedSimplex:
    """The simplex on which elements of one group are equal."""
    members = np.equal.outer(np.unique(groups), groups)
    return ConstrainedSimplex(members / members.sum(axis=1, keepdims=True))


def whole_simplex(size: int) -> ConstrainedSimplex:
    return tied(tuple(range(size)))
