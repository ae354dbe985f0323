"""Maximum likelihood for joint matrices, by an exact EM, extrapolated as by Varadhan and Roland (2008).

A point is a vector: each edge's weights, then the root's and the invariable sites' probabilities as `prune`
takes them. RBH and SBH weigh the cycles of `kernels.circulations`, and BH weighs single cells.
"""

import functools
import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bayeslie.catalogue import Model
from bayeslie.kernels.circulations import maximise_circulations
from bayeslie.kernels.edges import compositions
from bayeslie.likelihood.sites import Sites
from bayeslie.likelihood.transitions import Arrays

_FLOOR = 1e-9  # an expected count; it keeps the weight of an absent base above zero
_REVIVED = 0.02
_MOST_CYCLES = 5000
_ROUGH, _FINE = 2e-3, 2e-6
_ORDERS = np.array(list(itertools.permutations(range(4))))


@functools.cache
def _cells(joint: str) -> np.ndarray:
    """The cells (weight, 16) to which each weight adds."""
    if joint == "general":
        return np.eye(16)
    sizes = (1, 2) if joint == "reversible" else (1, 2, 3, 4)
    cycles = [
        each for size in sizes for each in itertools.permutations(range(4), size) if each[0] == min(each)
    ]
    return np.array([np.eye(16)[4 * np.array(cycle) + np.roll(cycle, -1)].sum(axis=0) for cycle in cycles])


def _absent_bases(patterns: np.ndarray) -> np.ndarray:
    masks = np.flatnonzero(np.bincount(patterns.ravel()))
    plain = np.bitwise_or.reduce(masks[np.bitwise_count(masks) == 1])
    return (plain | np.bitwise_or.reduce(masks[masks & plain == 0])) >> np.arange(4) & 1 == 0


class Ascent(NamedTuple):
    """Where a search has reached. Every point whose likelihood is in the trace met the constraints."""

    point: np.ndarray
    trace: list[float]
    converged: bool = False


class Em:
    def __init__(self, sites: Sites, model: Model) -> None:
        joint, self.invariant = model.substitution.joint, model.invariant
        self.sites, self.cells, self.stationary = sites, _cells(joint), joint != "general"
        self.visits = self.cells.reshape(-1, 4, 4).sum(axis=-1)
        self.n_sites = self.sites.weights.sum()
        # At inner nodes, a base that no sequence has would be a spare hidden class, and no longer a base.
        absent = _absent_bases(self.sites.alignment.patterns)
        touches = self.cells @ np.logical_or.outer(absent, absent).ravel() > 0
        self.damping = np.where(np.append(np.tile(touches, self.sites.tree.n_edges), [absent] * 2), 1e-9, 1)

    def arrays(self, point: np.ndarray) -> Arrays:
        joint = (point[:-8].reshape(-1, len(self.cells)) @ self.cells).reshape(1, -1, 4, 4)
        scale = point[-8:].sum()
        return joint / joint.sum(axis=-1, keepdims=True), point[None, -8:-4] / scale, point[-4:] / scale

    def point(self, arrays: Arrays) -> np.ndarray:
        """The weights that give these arrays, which must be of this model."""
        from scipy.optimize import nnls

        joint = self.joint_matrices(arrays).reshape(-1, 16)
        weights = [nnls(self.cells.T, each)[0] for each in joint] if self.stationary else joint
        return np.maximum(np.concatenate([weights, arrays[1], arrays[2]], axis=None), 1e-14)

    def joint_matrices(self, arrays: Arrays) -> np.ndarray:
        matrices, root, _ = arrays
        parent = self.sites.tree.parent.copy()
        return compositions(matrices, root / root.sum(), parent)[0, parent, :, None] * matrices[0]

    def step(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The likelihood of any positive point, and the next point, which meets the constraints."""
        point = point * self.damping
        weights = point[:-8].reshape(-1, len(self.cells))
        matrices, root, invariant = arrays = self.arrays(point)
        value, _, d_matrices, d_root, d_invariant = self.sites.prune(arrays, self.sites.weights)
        pairs = (matrices * d_matrices).reshape(-1, 16)
        counts = weights * ((pairs / (weights @ self.cells)) @ self.cells.T) + _FLOOR
        at_root = root[0] * d_root[0] + _FLOOR
        unchanging = (invariant * d_invariant + _FLOOR) * bool(self.invariant)
        proportion = unchanging.sum() / (unchanging.sum() + at_root.sum())
        shared = self.invariant == "shared"
        on_root = at_root + unchanging * shared
        if self.stationary:
            divisors = pairs.reshape(-1, 4, 4).sum(axis=(0, 2)) - on_root
            weights, pi = maximise_circulations(self.visits, counts, divisors, root[0] / root.sum())
        else:
            weights, pi = counts / at_root.sum(), on_root / on_root.sum()
        invariant = pi * proportion if shared else unchanging / (unchanging.sum() + at_root.sum())
        return value, np.concatenate([weights, pi * (1 - proportion), invariant], axis=None)

    def initialise(self, point: np.ndarray) -> Ascent:
        point = self.step(point)[1]
        return Ascent(point, [self.step(point)[0]])

    def optimise(self, ascent: Ascent, tolerance: float) -> Ascent:
        """Go on until four steps in a row gain less than `tolerance` each. The likelihood never falls."""
        point, trace = ascent.point, list(ascent.trace)
        first, reach, idle = self.step(point)[1], 4.0, 0
        for _ in range(_MOST_CYCLES):
            second = self.step(first)[1]
            # In square roots, counts have even variance, and no extrapolation makes a weight negative.
            here, then, last = np.sqrt([point, first, second])
            change, bend = then - here, last - 2 * then + here
            length = min(reach, max(1.0, np.sqrt((change @ change) / (bend @ bend + 1e-300))))
            extrapolation = (here + 2 * length * change + length**2 * bend) ** 2 + 1e-300 * (second > 0)
            if idle == 1:
                # EM regrows a weight from near zero too slowly for any test of convergence to notice.
                extrapolation = np.where(
                    second > 1.002 * first, np.maximum(extrapolation, _REVIVED / self.n_sites), extrapolation
                )
            landing = self.step(extrapolation)[1]
            value, after = self.step(landing)
            if value >= trace[-1]:
                reach *= 3 if length == reach else 1
            else:
                reach, landing = max(1.0, length / 3), second
                value, after = self.step(second)
            idle = 0 if value - trace[-1] > tolerance else idle + 1
            if value >= trace[-1]:
                point, first = landing, after
                trace.append(value)
            if idle == 4:
                return Ascent(point, trace, np.isfinite(trace[-1]))
        return Ascent(point, trace)

    def relabelled(self, point: np.ndarray) -> np.ndarray | None:
        """None if each inner node's states are labelled so as to agree most with its neighbours'.

        Otherwise the joint matrices with those labels.
        """
        tree, joint = self.sites.tree, self.joint_matrices(self.arrays(point))
        natural = True
        for node in range(len(tree.taxa), tree.n_edges + 1):
            below = tree.parent == node
            agreement = joint[below].sum(axis=0) + (joint[node].T if node < tree.n_edges else 0)
            scores = agreement[_ORDERS, range(4)].sum(axis=1)
            if scores.max() > scores[0] + 1e-6:
                natural, order = False, _ORDERS[scores.argmax()]
                joint[below] = joint[below][:, order]
                joint[node : node + 1] = joint[node : node + 1, :, order]
        return None if natural else joint

    def best(self, exact: Iterable[Arrays], rough: Iterable[np.ndarray]) -> Ascent:
        """The highest naturally labelled optimum, from nested models' optima and from other points."""
        nested = [self.point(arrays) for arrays in exact]
        # A weight at zero stays there, so a nested optimum is also tried from just inside the boundary.
        lifted = [point + _REVIVED / self.n_sites for point in nested]
        ascents = []
        for start in (*lifted, *rough):
            ascents.append(self.optimise(self.initialise(start), _ROUGH))
            if not self.stationary and (joint := self.relabelled(ascents[-1].point)) is not None:
                root = joint[-1].sum(axis=1) * ascents[-1].point[-8:-4].sum()
                start = np.concatenate([joint, root, ascents[-1].point[-4:]], axis=None)
                ascents.append(self.optimise(self.initialise(start), _ROUGH))
        ascents = sorted([*ascents, *map(self.initialise, nested)], key=lambda each: -each.trace[-1])
        for ascent in ascents:
            ascent = self.optimise(ascent, _FINE)
            if self.relabelled(ascent.point) is None:
                return ascent
        return self.optimise(ascents[0], _FINE)

    def perturbed(self, arrays: Arrays, count: int) -> list[np.ndarray]:
        """Diagonally dominant points around a homogeneous fit, the same on every run."""
        centre, generator = self.point(arrays) + 0.2 / self.n_sites, np.random.default_rng(0)
        changes = np.append(
            np.tile(self.cells[:, ::5].sum(axis=1) == 0, arrays[0].shape[1]), np.zeros(8, bool)
        )
        return [centre * np.where(changes, generator.gamma(2, 0.5, len(centre)), 1) for _ in range(count)]
