"""Coordinates in which the posterior is close to a standard normal."""

import collections
import copy
import functools
from typing import Self

import numpy as np
from scipy import linalg, sparse

from bayeslie.errors import InputError
from bayeslie.inference.mcmc.curvature import STEP, measure, times
from bayeslie.inference.mcmc.density import Likelihood, LogPosterior, Term
from bayeslie.inference.optimise import maximise
from bayeslie.kernels.whitening import (
    DRIFT,
    HIERARCHICAL,
    SCALE,
    SKEW,
    Whitening,
    unwhiten,
    unwhiten_pullback,
    whiten,
)
from bayeslie.likelihood.problem import Problem

_WIDEST = 3.0  # in logs: the mode's curvature says little about a flatter direction
_MOST_AXES = 128
_MOST_AXES_WITH_BLOCKS = 32
_LEAST_STRETCH = 0.1  # the log of an axis's curvature; under it, a long axis saves less than it costs
_MOST_DENSE = 1500  # coordinates; past them, a whole Hessian would cost more than the sampling
# Of a cell's variance and of its mass. Each choice straightens the corners of some cones and bends others.
_SLACK_POWERS = ((1, 0), (2, -1), (1, 1))
_PROBES = 64
_FEWEST_PARTS = 32  # that are measured at once


def _constraint_weights(density: LogPosterior) -> list[dict[str, np.ndarray]]:
    """Choices of how far each cell of a simplex gives way to constraints: most if it is known least."""
    choices: list[dict[str, np.ndarray]] = [{} for _ in _SLACK_POWERS]
    for parameter in density.problem.free:
        if parameter.simplex is not None and not parameter.simplex.is_whole and parameter.start.ndim == 1:
            axes = density.axes[parameter.name]
            steps = (axes[:, None] == np.arange(density.size)) * density.scale
            curvatures, directions = np.linalg.eigh(times(density, steps.T)[axes] / density.scale[axes])
            steps[:, axes] = 1e-3 * (directions / np.sqrt(np.maximum(curvatures, _WIDEST**-2))).T
            changes = np.array([density.values(step) for step in steps]) - density.origin
            variances = ((changes[:, parameter.slots] @ parameter.simplex.membership) ** 2).sum(axis=0)
            masses = density.origin[parameter.slots] @ parameter.simplex.membership
            for constraint_weights, (of_variance, of_mass) in zip(choices, _SLACK_POWERS, strict=True):
                constraint_weight = variances**of_variance * masses**of_mass
                constraint_weights[parameter.name] = np.maximum(
                    constraint_weight / constraint_weight.max(), 1e-3
                )
    return list(filter(None, choices))


def _edge_blocks(density: LogPosterior) -> list[np.ndarray]:
    """Arrays with a row of coordinates for each edge. Lengths whose root pair is recast come last, apart."""
    n_edges, own = (
        density.problem.sites.tree.n_edges,
        [each for each in density.problem.free if each.dims[:1] == ("edge",)],
    )
    together, apart = (
        [density.axes[each.name].reshape(n_edges, -1) for each in own if bool(len(each.pair)) == paired]
        for paired in (False, True)
    )
    return ([np.hstack(together)] if together else []) + apart


def _part_blocks(density: LogPosterior) -> list[np.ndarray]:
    """If there are many parts, arrays with a row for each: its own coordinates.

    Given the rest, parts are independent. But if they have parameters by edge, those make the blocks.
    The array with the most coordinates comes first.
    """
    problem, by_size = density.problem, dict[int, list[list[int]]]()
    if sum("edge" in each.dims for each in problem.free) >= _FEWEST_PARTS:
        return []
    owners = collections.Counter(name for part in problem.parts for name in part.parameter_names)
    free = {each.name for each in problem.free if owners[each.name] == 1 and "edge" not in each.dims}
    free -= {each.hyperparameter for each in problem.free}
    rates = {}
    if "part_shares" in density.axes:
        shares = problem.parameter("part_shares")
        names, axes = problem.workspace.labels[shares.dims[0]], density.axes[shares.name]
        rates = {names[cell]: [axis] for cell, axis in zip(density.cells[shares.name], axes, strict=True)}
    for part in problem.parts:
        own = [axis for name in sorted(part.parameter_names & free) for axis in density.axes[name]]
        row = own + rates.get(part.name, [])
        by_size.setdefault(len(row), []).append(row)
    blocks = [np.array(rows) for size, rows in by_size.items() if size and len(rows) >= _FEWEST_PARTS]
    return sorted(blocks, key=np.size, reverse=True)


def _block_diagonal(size: int, members: np.ndarray, blocks: np.ndarray) -> sparse.csr_array:
    rows, columns = np.broadcast_arrays(members[:, :, None], members[:, None])
    own = sparse.csr_array(
        ((blocks - np.eye(members.shape[1])).ravel(), (rows.ravel(), columns.ravel())), (size, size)
    )
    return own + sparse.eye_array(size)


def _held(density: LogPosterior) -> np.ndarray:
    """A hierarchy's joint mode is far from its mass, so a concentration is held where it starts."""
    held = np.zeros(density.size, bool)
    for name in {each.hyperparameter for each in density.problem.free} & set(density.axes):
        held[density.axes[name]] = True
    return held


def find_mode(problem: Problem, start: np.ndarray, *, prior_only: bool = False) -> tuple[float, np.ndarray]:
    """The log density at the nearest mode in log coordinates, and the values there."""
    density = LogPosterior(problem, start, prior_only=prior_only)
    if not density.size:
        raise InputError("Every parameter is fixed, so there is nothing to sample.")
    # Each scale already follows its own mass, and a stored posterior's evidence rests on this very path.
    mode = maximise(density, np.zeros(density.size), density.scale * ~_held(density), 0.02, learns=False)
    return mode.value, density.values(mode.point)


class Whitened:
    """The posterior, centred on its mode, with each coordinate's skew and the correlations taken out."""

    def __init__(self, problem: Problem, start: np.ndarray, *, prior_only: bool = False) -> None:
        value, self.origin = find_mode(problem, start, prior_only=prior_only)
        if not np.isfinite(value):
            raise InputError("The alignment is impossible under these fixed values and priors.")
        at_mode = functools.partial(LogPosterior, problem, self.origin, prior_only=prior_only)
        self.problem, self.density = problem, at_mode()
        self._held = _held(self.density)
        self._hyperparameter = int(self._held.argmax()) if self._held.any() else -1
        self.size, choices = self.density.size, []
        for constraint_weights in _constraint_weights(self.density):
            other = copy.copy(self)
            other.density = at_mode(constraint_weights=constraint_weights)
            other._fit()
            choices.append(
                (
                    other._misfit(np.concatenate([self.density.axes[name] for name in constraint_weights])),
                    other,
                )
            )
        if choices:
            vars(self).update(vars(min(choices, key=lambda each: each[0])[1]))
        else:
            self._fit()

    def _misfit(self, axes: np.ndarray) -> float:
        """How far the gradient is from a standard normal's, out into the tails of these coordinates."""
        points = np.zeros((_PROBES, self.size))
        points[:, axes] = 1.7 * np.random.default_rng(0).standard_normal((_PROBES, len(axes)))
        errors = np.array([(self(point)[1] + point)[axes] for point in points])
        return float(np.log1p(np.square(np.nan_to_num(errors, nan=1e6).clip(-1e6, 1e6)).sum(axis=1)).mean())

    def _fit(self) -> None:
        density, size, held, rows = self.density, self.size, self._held, np.zeros((4, self.size))
        by_edge, by_part = _edge_blocks(density), _part_blocks(density)
        coarse = by_edge + by_part if size > _MOST_DENSE or by_part else []
        alone = np.delete(np.arange(size), np.concatenate([np.zeros(0, int), *coarse], axis=None))
        precision, thirds = measure(density, alone, coarse)
        coupling = (precision @ held) * ~held
        diagonal = np.where(held, 4.0, np.maximum(precision.diagonal(), _WIDEST**-2))
        scale = rows[SCALE] = diagonal**-0.5
        rows[SKEW] = np.clip(thirds / diagonal, -1, 1) * ~held

        members = next((each for each in by_edge + by_part if each.shape[1] > 1), np.zeros((0, 1), np.int64))
        at = np.broadcast_arrays(members[:, :, None], members[:, None])
        within = np.reshape(precision[at[0].ravel(), at[1].ravel()] if len(members) else [], at[0].shape)
        within, turns = np.linalg.eigh((within + within.mT) / 2 * scale[at[0]] * scale[at[1]])
        blocks = turns / np.sqrt(within := np.maximum(within, 1e-4))[:, None] @ turns.mT
        local = sparse.diags_array(scale * ~held) @ _block_diagonal(size, members, blocks)

        if coarse:
            # Outside its block, an edge is tied mostly to the shared parameters and to all edges' mean.
            means = [np.isin(np.arange(size), column) / scale for each in by_part for column in each.T]
            basis = np.column_stack([np.arange(size)[:, None] == alone, 1 / scale, *means])
            basis = linalg.orth(
                np.hstack([basis, local.T @ times(density, local @ (basis / linalg.norm(basis, axis=0)))])
            )
            reduced = (local @ basis).T @ times(density, local @ basis)
        else:
            basis, reduced = sparse.eye_array(size).tocsr(), local.T @ precision @ local
        own = basis.T @ held
        curvatures, axes = np.linalg.eigh((reduced + reduced.T) / 2 + np.outer(own, own))
        axes = basis @ axes
        directions = local @ axes
        curvatures = np.maximum(curvatures, (directions**2).sum(axis=0) / _WIDEST**2)

        def covariance_times(vectors: np.ndarray) -> np.ndarray:
            return local @ (local.T @ vectors) + directions * (1 / curvatures - 1) @ (directions.T @ vectors)

        leads = np.array(list(density.leads), dtype=np.int64)
        with_leads = covariance_times(np.equal.outer(np.arange(size), leads).astype(float)).T
        shear = np.linalg.solve(with_leads[:, leads], with_leads)
        shear[:, leads] = 0
        if held.any():
            covariance = local @ local.T if coarse else covariance_times(np.eye(size))
            hierarchical = ((covariance @ self._hierarchical_precision()) * covariance).sum(axis=1)
            rows[HIERARCHICAL] = np.clip(hierarchical / (covariance.diagonal() + held), 0, 0.99)
            rows[DRIFT] = -covariance_times(coupling)
        stretches, least = np.abs(np.log(curvatures)), _LEAST_STRETCH * (size > _MOST_AXES)
        rank = min(_MOST_AXES_WITH_BLOCKS if len(members) else _MOST_AXES, (stretches >= least).sum())
        kept = np.argsort(-stretches)[:rank]
        stretched, shrunk = (
            np.ascontiguousarray(axes[:, kept] * (curvatures[kept] ** p - 1)) for p in (-0.5, 0.5)
        )
        shear = np.column_stack([shear, list(density.leads.values())]).copy()
        self.whitening = Whitening(
            rows, axes.T[kept], stretched, members.copy(), blocks, leads, shear, self._hyperparameter
        )
        self._inverse = self.whitening._replace(stretched=shrunk, blocks=np.linalg.inv(blocks))
        self._log_volume = np.log(scale).sum() - (np.log(curvatures[kept]).sum() + np.log(within).sum()) / 2

    def _hierarchical_precision(self) -> sparse.csr_array:
        """The part of the precision that grows with the concentration. It ties only cells of one simplex."""
        step, entries = STEP * self._held, []
        for parameter in self.density.problem.free:
            if parameter.hyperparameter:
                assert parameter.simplex is not None
                members = self.density.axes[parameter.name].reshape(-1, parameter.simplex.dimension)
                for column in members.T:
                    shift = STEP * np.isin(np.arange(self.size), column)
                    corners = [self.density(point)[1] for point in (0 * step, step, shift, step + shift)]
                    bends = (np.array([-1, 1, 1, -1]) @ corners)[members] / STEP**2
                    entries.append((bends, members, np.broadcast_to(column[:, None], members.shape)))
        values, *places = (np.concatenate(each, axis=None) for each in zip(*entries, strict=True))
        return sparse.csr_array((values, tuple(places)), (self.size, self.size))

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        bent, straight, log_jacobian = unwhiten(point, self.whitening)
        value, gradient = self.density(bent)
        unwhiten_pullback(self.whitening, bent, straight, gradient)
        return value + log_jacobian + self._log_volume, gradient

    def with_likelihood(self, likelihood: Likelihood) -> Self:
        other = copy.copy(self)
        other.density = self.density.with_likelihood(likelihood)
        return other

    def with_term(self, term: Term) -> Self:
        other = copy.copy(self)
        other.density = self.density.with_term(term)
        return other

    def value(self, point: np.ndarray) -> float:
        bent, _, log_jacobian = unwhiten(point, self.whitening)
        return self.density.value(bent) + log_jacobian + self._log_volume

    def values(self, points: np.ndarray) -> np.ndarray:
        """The likelihood's values, for points with any leading dimensions."""
        flat = np.array(points.reshape(-1, self.size), order="C")
        values = [self.density.values(unwhiten(point, self.whitening)[0]) for point in flat]
        return np.array(values).reshape(*points.shape[:-1], -1)

    def points(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `values`."""
        points = np.ascontiguousarray(self.density.points(values.reshape(-1, values.shape[-1])))
        for point in points:
            whiten(point, self._inverse)
        return points.reshape(*values.shape[:-1], -1)
