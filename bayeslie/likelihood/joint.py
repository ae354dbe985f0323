"""Models with a joint matrix on every edge: RBH, SBH and BH.

As priors, they are GTR with each edge's matrix tilted. Its off-diagonal cells are multiplied by a symmetric
Dirichlet draw scaled to mean one, and the matrix is rescaled by `kernels.tilting`. That is proper, leaves
the prior of the frequencies alone, favours the natural labelling of hidden states, and tends to GTR as
the concentration grows.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslie.catalogue import OFF_DIAGONAL, parse_model
from bayeslie.kernels import process
from bayeslie.kernels.edges import compositions, logarithms
from bayeslie.kernels.tilting import tilt, tilt_pullback
from bayeslie.likelihood.homogeneous import ABOVE_DIAGONAL, Homogeneous
from bayeslie.likelihood.parameters import Parameter
from bayeslie.likelihood.problem import Arrays, Named, Problem
from bayeslie.likelihood.simplex import tied

MATRIX = ("edge", "from_base", "to_base")


def report_edges(
    arrays: Any, matrices: Any, nodes: Any, logs: Any, variable: Any, parent: np.ndarray
) -> Named:
    """What a biologist reads of each edge; `arrays` is NumPy or PyTensor's tensor module.

    A length counts substitutions under the rate matrix log(P), or is the LogDet distance if there is none.
    """
    above, below = nodes[..., parent, :], nodes[..., :-1, :]
    leaving = -logs[..., np.arange(4), np.arange(4)]
    counted = ((above + below) / 2 * leaving).sum(axis=-1)
    log_det = -arrays.log(abs(arrays.linalg.det(matrices)) + 1e-300) / 4
    lengths = arrays.maximum(arrays.where(arrays.isnan(counted), log_det, counted), 0) * variable[..., None]
    return {
        "joint_matrix": (MATRIX, above[..., None] * matrices),
        "transition_matrix": (MATRIX, matrices),
        "node_frequencies": (("node", "base"), nodes),
        "branch_length": (("edge",), lengths),
        "tree_length": ((), lengths.sum(axis=-1)),
    }


def read_edges(matrices: np.ndarray, root: np.ndarray, parent: np.ndarray) -> Named:
    """`report_edges` for the matrices and root of `prune`, with a draw in place of each class."""
    variable = root.sum(axis=-1)
    nodes = compositions(matrices, root / variable[:, None], parent.copy())
    logs = logarithms(matrices.reshape(-1, 4, 4)).reshape(matrices.shape)
    return report_edges(np, matrices, nodes, logs, variable, parent)


class JointFamily(Problem):
    @property
    def n_parameters(self) -> int:
        return self.model.n_parameters + self.model.substitution.edge_parameters * self.n_distinct_edges


class Tilted(JointFamily):
    """Its values are those of its `centre`, then 16 multipliers for each edge, then the concentration."""

    @functools.cached_property
    def centre(self) -> Homogeneous:
        return Homogeneous(self.sites, replace(self.model, substitution=parse_model("GTR").substitution), {})

    @functools.cached_property
    def without_prior(self) -> "Untilted":
        return Untilted(self.sites, self.model, {})

    @property
    def n_central_parameters(self) -> int:
        return self.centre.n_parameters

    def declare(self) -> list[Parameter]:
        *shared, lengths = self.centre.declare()
        n_edges, first = self.sites.tree.n_edges, len(self.centre.start)
        cells = first + np.arange(16 * n_edges).reshape(-1, 4, 4)
        if self.model.substitution.reversible:
            dim, targets = "pair", np.array([cells[:, *ABOVE_DIAGONAL], cells.mT[:, *ABOVE_DIAGONAL]])
        else:
            dim, targets = "change", cells[None, :, *OFF_DIAGONAL]
        size = targets.shape[-1]
        information = self.sites.sketch.changes.sum() / n_edges + 2 * size
        even, simplex = np.full((n_edges, size), 1 / size), tied(tuple(range(size)))
        return [
            *shared,
            replace(lengths, name="central_length", prior_name="branch_length"),
            Parameter("concentration", (), np.array([first + 16 * n_edges]), np.array(2.0), 1.0),
            Parameter(
                "multipliers",
                ("edge", dim),
                targets,
                even,
                information,
                simplex,
                hyperparameter="concentration",
            ),
        ]

    def constants(self) -> np.ndarray:
        # Rows are rescaled, so a diagonal at the shares' mean stands for multipliers of mean one.
        mean = 1 / (6 if self.model.substitution.reversible else 12)
        return np.append(self.centre.constants(), np.full(16 * self.sites.tree.n_edges + 1, mean))

    def _parts(self, values: Any) -> tuple[Any, Any, int]:
        first = len(self.centre.start)
        return values[:first], values[first:-1], 0 if self.model.substitution.joint == "general" else 4

    def forward(self, values: np.ndarray) -> tuple[Arrays, Callable[..., np.ndarray]]:
        own, multipliers, n_kept = self._parts(values)
        (matrices, root, invariant), central_pullback = self.centre.forward(own)
        inputs = matrices, multipliers, root[0, :n_kept]
        tilted = tilt(*inputs)

        def pullback(d_tilted: np.ndarray, d_root: np.ndarray, d_invariant: np.ndarray) -> np.ndarray:
            d_matrices, d_multipliers, d_kept = tilt_pullback(*inputs, tilted, d_tilted)
            d_root[0, :n_kept] += d_kept
            return np.concatenate([central_pullback(d_matrices, d_root, d_invariant), d_multipliers, [0.0]])

        return (tilted, root, invariant), pullback

    def derive(self, values: np.ndarray) -> Named:
        matrices, root, _ = zip(*(self.forward(draw)[0] for draw in values), strict=True)
        edges = read_edges(np.concatenate(matrices), np.concatenate(root), self.sites.tree.parent)
        return self.centre.derive(values[:, : len(self.centre.start)]) | edges

    def symbolic(self, values: Any) -> tuple[list[tuple[Any, Any, Any]], Named]:
        import pytensor.tensor as pt

        from bayeslie.pymc.ops.tilting import ReadEdges, Tilt

        own, multipliers, n_kept = self._parts(values)
        [(matrices, root, invariant)], named = self.centre.symbolic(own)
        tilted, parent = Tilt()(matrices, multipliers, root[0, :n_kept]), self.sites.tree.parent
        nodes, logs = ReadEdges()(tilted, root / root.sum(), parent)
        variable = 1 - own[process.P_INVARIANT]
        return [(tilted, root, invariant)], named | report_edges(pt, tilted[0], nodes, logs, variable, parent)


class Untilted(JointFamily):
    """The same models with no prior, for maximum likelihood. The values are the arrays of `prune`."""

    def declare(self) -> list[Parameter]:
        return []

    def constants(self) -> np.ndarray:
        return np.zeros(16 * self.sites.tree.n_edges + 8)

    def values(self, named: Mapping[str, Any], draws: tuple[int, ...] = ()) -> np.ndarray:
        share, root = named.get("p_invariant", 0.0), named["frequencies"]
        invariant = named.get("invariant_frequencies", root) * share
        return np.concatenate([named["transition_matrix"], root * (1 - share), invariant], axis=None)

    def forward(self, values: np.ndarray) -> tuple[Arrays, Callable[..., np.ndarray]]:
        arrays = values[:-8].reshape(1, -1, 4, 4), values[None, -8:-4], values[-4:]
        return arrays, lambda *slopes: np.concatenate(slopes, axis=None)

    def derive(self, values: np.ndarray) -> Named:
        root, invariant = values[:, -8:-4], values[:, -4:]
        named: Named = {"frequencies": (("base",), root / root.sum(axis=-1, keepdims=True))}
        if self.model.invariant:
            named["p_invariant"] = (), invariant.sum(axis=-1)
        if self.model.invariant == "free":
            named["invariant_frequencies"] = ("base",), invariant / invariant.sum(axis=-1, keepdims=True)
        matrices = np.array(values[:, :-8]).reshape(len(values), -1, 4, 4)
        # The data say nothing of what becomes of a base that is not there.
        parent = self.sites.tree.parent.copy()
        absent = compositions(matrices, np.array(root), parent)[:, parent] < 1e-7
        return named | read_edges(
            np.where(absent[..., None], np.eye(4), matrices), root, self.sites.tree.parent
        )
