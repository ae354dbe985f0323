"""Ops around the pruning kernel, and its inverse, the evolution of sites."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Constant, FunctionGraph, node_rewriter
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_canonicalize, register_specialize

from bayeslie.data import compress
from bayeslie.errors import InputError
from bayeslie.kernels.evolution import evolve
from bayeslie.kernels.plan import Plan, find_repeats, schedule
from bayeslie.kernels.pruning import prune
from bayeslie.pymc.ops.base import Arrays, KernelOp, Shape, Tensor, connected, disconnected

type Array = np.ndarray

_MASKS = "States must be bit masks from 1 to 15 (A=1, C=2, G=4, T=8), at one site or more."


class Repeats(KernelOp):
    """steps, state masks shaped (taxon, pattern) -> the rest of a plan."""

    output_types = (pt.lmatrix, pt.TensorType("uint32", (None, None)), pt.TensorType("uint8", (None,)))

    @staticmethod
    def run(steps: Array, patterns: Array) -> Arrays:
        return find_repeats(steps.copy(), patterns.copy())


class WeightedLikelihood(KernelOp):
    """matrices, root, invariant, plan, weights -> the weighted log-likelihood and its three derivatives."""

    output_types = (pt.dscalar, pt.dtensor4, pt.dmatrix, pt.dvector)

    @staticmethod
    def run(
        matrices: Array,
        root: Array,
        invariant: Array,
        steps: Array,
        bounds: Array,
        pairs: Array,
        constant: Array,
        weights: Array,
    ) -> Arrays:
        plan = Plan(steps.copy(), bounds.copy(), pairs.copy(), constant.copy())
        value, _, d_matrices, d_root, d_invariant = prune(
            matrices.copy(), root.copy(), invariant.copy(), plan, weights.copy()
        )
        return np.asarray(value), d_matrices, d_root, d_invariant

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[position < 3] * 4 for position in range(8)]

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        if any(isinstance(cotangent.type, pt.TensorType) for cotangent in cotangents[1:]):
            raise NotImplementedError("The phylogenetic likelihood has no second derivatives.")
        return [*(cotangents[0] * derivative for derivative in outputs[1:]), *disconnected(5)]


class SiteLikelihoods(KernelOp):
    """matrices, root, invariant, plan, each site's pattern -> each site's log-likelihood."""

    output_types = (pt.dvector,)

    @staticmethod
    def run(
        matrices: Array,
        root: Array,
        invariant: Array,
        steps: Array,
        bounds: Array,
        pairs: Array,
        constant: Array,
        site_pattern: Array,
    ) -> np.ndarray:
        plan = Plan(steps.copy(), bounds.copy(), pairs.copy(), constant.copy())
        return prune(matrices.copy(), root.copy(), invariant.copy(), plan, np.zeros(0))[1][site_pattern]

    def infer_shape(self, *arguments: Sequence[Shape]) -> list[Shape]:
        return [arguments[-1][-1]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[position < 3] for position in range(8)]

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        return [*_weighted(inputs, *connected(outputs, cotangents))[1:], *disconnected(5)]


def _weighted(inputs: list[Tensor], site_weights: Tensor) -> list[Tensor]:
    *shared, constant, site_pattern = inputs
    return WeightedLikelihood()(
        *shared, constant, pt.zeros(constant.shape, "float64")[site_pattern].inc(site_weights)
    )


@register_specialize
@register_canonicalize
@node_rewriter([Sum])
def _sum_in_the_kernel(graph: FunctionGraph, node: Apply) -> list[Tensor] | None:
    """A model's logp sums over sites, and one call then gives both it and its gradient."""
    sites = node.inputs[0].owner
    if sites is None or not isinstance(sites.op, SiteLikelihoods) or node.outputs[0].type != pt.dscalar:
        return None
    return _weighted(sites.inputs, pt.ones(sites.inputs[-1].shape, "float64"))[:1]


def site_log_likelihoods(
    states: Tensor, matrices: Tensor, root: Tensor, invariant: Tensor, parent: Array
) -> Tensor:
    """The log-likelihood of each row of state masks, which are shaped (site, taxon)."""
    n_taxa = int(parent.min())
    steps = schedule(parent, n_taxa)
    states = pt.specify_shape(states, (None, n_taxa)) if states.type.shape[1:] != (n_taxa,) else states
    if isinstance(states, Constant):
        if not np.isin(states.data, np.arange(1, 16)).all():
            raise InputError(_MASKS)
        patterns, _, site_pattern = compress(states.data.T.astype(np.uint8))
        plan = Repeats.run(steps, patterns)
    else:
        states = CheckAndRaise(InputError, _MASKS)(
            states, states.shape[0] > 0, ((states > 0) & (states < 16)).all()
        )
        plan, site_pattern = Repeats()(steps, states.T.astype("uint8")), pt.arange(states.shape[0])
    return SiteLikelihoods()(matrices, root, invariant, steps, *plan, site_pattern)


class Evolve(KernelOp):
    """The arguments of `evolve` -> state masks shaped (site, node)."""

    output_types = (pt.TensorType("uint8", (None, None)),)

    @staticmethod
    def run(
        matrices: Array, root: Array, invariant: Array, parent: Array, uniforms: Array, n_varied: Array
    ) -> np.ndarray:
        return evolve(
            matrices.copy(), root.copy(), invariant.copy(), parent.copy(), uniforms.copy(), n_varied.item()
        )

    def infer_shape(self, *arguments: Sequence[Shape]) -> list[Shape]:
        return [arguments[-1][-2]]
