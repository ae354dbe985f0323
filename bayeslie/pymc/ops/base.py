"""An Op that is one call to compiled code, in Python and in Numba graphs alike."""

import hashlib
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from bayeslie.kernels.jit import CPU_DIGEST, source_digest
from bayeslie.pymc.ops import linking

type Tensor = Any  # PyTensor's annotations lose the type of a variable at every operation
type Arrays = tuple[np.ndarray, ...]
type Shape = tuple[Tensor, ...]


class KernelOp(Op):
    """A subclass gives the types of its outputs, and `run`: a function of arrays that Numba can compile.

    `run` passes its inputs through `plain`, or copies them. A kernel then meets one array type, and is not
    compiled again for the read-only constants and strided views that PyTensor may pass.
    """

    __props__: ClassVar[tuple[str, ...]] = ()
    output_types: ClassVar[tuple[pt.TensorType, ...]]
    run: ClassVar[Callable[..., np.ndarray | Arrays]]

    @property
    def linked(self) -> list[linking.Linked]:
        """The kernels that `run` calls by name."""
        return []

    @property
    def sources(self) -> list[str]:
        """The modules on whose kernels its compiled form depends."""
        return [type(self).__module__, linking.__name__]

    def make_node(self, *inputs: Tensor) -> Apply:
        return Apply(self, [pt.as_tensor(each) for each in inputs], [kind() for kind in self.output_types])

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[object]]) -> None:
        results = self.run(*inputs)
        for output, result in zip(outputs, results if len(outputs) > 1 else [results], strict=True):
            output[0] = result


@register_funcify_and_cache_key(KernelOp)
def _funcify(op: KernelOp, node: Apply, **_: object) -> tuple[Callable[..., object], str]:
    for kernel in op.linked:
        kernel.load()
    key = f"{op}{CPU_DIGEST}{[source_digest(module) for module in op.sources]}"
    return numba_njit(op.run), hashlib.sha256(key.encode()).hexdigest()


def connected(outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
    """The cotangents, with zeros for outputs that nothing uses."""
    return [
        pt.zeros_like(output) if isinstance(cotangent.type, DisconnectedType) else cotangent.astype("float64")
        for output, cotangent in zip(outputs, cotangents, strict=True)
    ]


def disconnected(count: int) -> list[Tensor]:
    return [DisconnectedType()() for _ in range(count)]
