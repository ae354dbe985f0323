"""Ops around the pruning kernel, and its inverse, the evolution of sites."""

from collections.abc import Callable, Sequence

import numpy as np
import pytensor.tensor as pt
from numba import typeof, types
from numba.extending import register_jitable
from pytensor.graph import Apply, Constant, FunctionGraph, node_rewriter
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_canonicalize, register_specialize

from bayeslie.data import compress
from bayeslie.errors import InputError
from bayeslie.kernels.batches import SINGLE
from bayeslie.kernels.evolution import evolve
from bayeslie.kernels.exponentials import likelihood_into
from bayeslie.kernels.plan import find_repeats, make_plan
from bayeslie.kernels.pruning import prune_into
from bayeslie.kernels.schedule import schedule
from bayeslie.pymc.ops.base import Arrays, KernelOp, Shape, Tensor, connected, disconnected
from bayeslie.pymc.ops.linking import Linked, plain
from bayeslie.pymc.ops.process import Process

type Array = np.ndarray

_MASKS = "States must be bit masks from 1 to 15 (A=1, C=2, G=4, T=8), at one site or more."


class Repeats(KernelOp):
    """A schedule, state masks shaped (taxon, pattern) -> a plan."""

    output_types = (pt.itensor3, pt.lvector, pt.ivector)

    @staticmethod
    def run(order: Array, patterns: Array) -> Arrays:
        return find_repeats(plain(order), plain(patterns))


_VECTOR, _SLOTS = types.float64[::1], types.int64[:, ::1]
_MATRICES = types.float64[:, :, :, ::1], types.float64[:, ::1], _VECTOR
_PATTERNS = types.int32[:, :, ::1], types.int64[::1], types.int32[::1], _VECTOR, _VECTOR
_PRUNE = Linked(prune_into, *_MATRICES, *_PATTERNS, *_MATRICES, typeof(SINGLE))
_LIKELIHOOD = Linked(likelihood_into, _VECTOR, _SLOTS, _SLOTS, *_PATTERNS, _VECTOR)
_prune, _likelihood = _PRUNE.call, _LIKELIHOOD.call


@register_jitable
def _of_matrices(inputs: Arrays, weights: Array) -> tuple[float, Array, Arrays]:
    """matrices, root, invariant, plan -> the weighted log-likelihood, each pattern's, and derivatives."""
    arrays = plain(inputs[0]), plain(inputs[1]), plain(inputs[2])
    plan = plain(inputs[3]), plain(inputs[4]), plain(inputs[5])
    derivatives = np.zeros(arrays[0].shape), np.zeros(arrays[1].shape), np.zeros(4)
    logs = np.empty(len(plan[2]))
    return _prune(*arrays, *plan, weights, logs, *derivatives, SINGLE), logs, derivatives


@register_jitable
def _of_processes(inputs: Arrays, weights: Array) -> tuple[float, Array, Arrays]:
    """The same from the inputs of `Process`, with the derivatives by its values."""
    arrays = plain(inputs[0]), plain(inputs[1]), plain(inputs[2])
    plan = plain(inputs[3]), plain(inputs[4]), plain(inputs[5])
    d_values, logs = np.zeros(len(arrays[0])), np.empty(len(plan[2]))
    return _likelihood(*arrays, *plan, weights, logs, d_values), logs, (d_values,)


class _Likelihood(KernelOp):
    """Its inputs are the six of `_of_processes` or else of `_of_matrices`, and one more."""

    __props__ = ("of_processes",)

    def __init__(self, of_processes: bool) -> None:
        self.of_processes, self.n_derivatives = of_processes, 1 if of_processes else 3

    @property
    def linked(self) -> list[Linked]:
        return [_LIKELIHOOD if self.of_processes else _PRUNE]

    @property
    def _likelihood(self) -> Callable[..., tuple[float, Array, Arrays]]:
        return _of_processes if self.of_processes else _of_matrices

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[position < self.n_derivatives] * len(node.outputs) for position in range(7)]


class WeightedLikelihood(_Likelihood):
    """With the patterns' weights -> the weighted log-likelihood and its derivatives."""

    @property
    def output_types(self) -> tuple[pt.TensorType, ...]:  # type: ignore[override]
        return pt.dscalar, *([pt.dvector] if self.of_processes else [pt.dtensor4, pt.dmatrix, pt.dvector])

    @property
    def run(self) -> Callable[..., Arrays]:  # type: ignore[override]
        likelihood = self._likelihood

        def run(*inputs: Array) -> Arrays:
            value, _, derivatives = likelihood(inputs, plain(inputs[6]))
            return (np.asarray(value),) + derivatives  # noqa: RUF005 (Numba cannot unpack a tuple into one)

        return run

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        if any(isinstance(cotangent.type, pt.TensorType) for cotangent in cotangents[1:]):
            raise NotImplementedError("The phylogenetic likelihood has no second derivatives.")
        return [*(cotangents[0] * each for each in outputs[1:]), *disconnected(7 - self.n_derivatives)]


class SiteLikelihoods(_Likelihood):
    """With each site's pattern -> each site's log-likelihood."""

    output_types = (pt.dvector,)

    @property
    def run(self) -> Callable[..., Array]:  # type: ignore[override]
        likelihood = self._likelihood

        def run(*inputs: Array) -> Array:
            return likelihood(inputs, np.zeros(0))[1][inputs[6]]

        return run

    def infer_shape(self, *arguments: Sequence[Shape]) -> list[Shape]:
        return [arguments[-1][-1]]

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        derivatives = self.weighted(inputs, *connected(outputs, cotangents))[1:]
        return [*derivatives, *disconnected(7 - self.n_derivatives)]

    def weighted(self, inputs: list[Tensor], site_weights: Tensor) -> list[Tensor]:
        *shared, patterns, site_pattern = inputs
        weights = pt.zeros(patterns.shape, "float64")[site_pattern].inc(site_weights)
        return WeightedLikelihood(self.of_processes)(*shared, patterns, weights)


@register_specialize
@register_canonicalize
@node_rewriter([Sum])
def _sum_in_the_kernel(graph: FunctionGraph, node: Apply) -> list[Tensor] | None:
    """A model's logp sums over sites, and one call then gives both it and its gradient."""
    sites = node.inputs[0].owner
    if sites is None or not isinstance(sites.op, SiteLikelihoods) or node.outputs[0].type != pt.dscalar:
        return None
    return sites.op.weighted(sites.inputs, pt.ones(sites.inputs[-1].shape, "float64"))[:1]


def site_log_likelihoods(
    states: Tensor, matrices: Tensor, root: Tensor, invariant: Tensor, parent: Array
) -> Tensor:
    """The log-likelihood of each row of state masks, which are shaped (site, taxon)."""
    n_taxa = int(parent.min())
    states = pt.specify_shape(states, (None, n_taxa)) if states.type.shape[1:] != (n_taxa,) else states
    if isinstance(states, Constant):
        if not np.isin(states.data, np.arange(1, 16)).all():
            raise InputError(_MASKS)
        patterns, _, site_pattern = compress(states.data.T.astype(np.uint8))
        plan = make_plan(parent, patterns)
    else:
        states = CheckAndRaise(InputError, _MASKS)(
            states, states.shape[0] > 0, ((states > 0) & (states < 16)).all()
        )
        order = schedule(parent, np.zeros((n_taxa, 0)))
        plan, site_pattern = Repeats()(order, states.T.astype("uint8")), pt.arange(states.shape[0])
    source = matrices.owner
    if source and isinstance(source.op, Process) and source.outputs[:3] == [matrices, root, invariant]:
        # One call then goes from the values to their gradient, and no matrix passes through the graph.
        return SiteLikelihoods(True)(*source.inputs, *plan, site_pattern)
    return SiteLikelihoods(False)(matrices, root, invariant, *plan, site_pattern)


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
