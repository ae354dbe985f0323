"""Calls from compiled graphs to kernels.

Numba would copy a kernel into each function of a graph that leads to it, and optimise it again in every one.
A large kernel is therefore called where it already lies, by a name that stays the same between processes.
"""

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, overload

from bayeslie.kernels.scratch import with_scratch
from bayeslie.kernels.simd import Intrinsic, Values


def plain(array: np.ndarray) -> np.ndarray:
    """For a kernel that only reads it: as a writable C-contiguous array, copied only if it must be."""
    return np.require(array, requirements=["C", "W"])


@intrinsic
def _as_writable(typing: Context, array: types.Array) -> Intrinsic:
    kind = types.Array(array.dtype, array.ndim, "C")
    return kind(array), lambda context, builder, _, values: impl_ret_borrowed(
        context, builder, kind, values[0]
    )


@overload(plain)
def _compiled_plain(array: types.Array) -> Callable[[np.ndarray], np.ndarray]:
    def implementation(array: types.Array) -> np.ndarray:
        return _as_writable(np.ascontiguousarray(array))

    return implementation


class Linked:
    """A kernel for `with_scratch`, with the types of its arguments before the scratch.

    `call` runs it, from Python or from compiled code, with a scratch of its own: a graph has no memory that
    lasts between its calls. Compiled code may run only after `load`.
    """

    def __init__(self, kernel: Any, *arguments: types.Type) -> None:
        self._kernel, self._name = kernel, f"bayeslie_{kernel.__name__}"
        self._types = kinds = (*arguments, types.float64[::1])
        result, name = types.Tuple([types.float64, types.int64]), self._name

        def generate(context: BaseContext, builder: IRBuilder, signature: Signature, values: Values) -> Value:
            kind = context.call_conv.get_function_type(result, kinds)
            function = cgutils.get_or_insert_function(builder.module, kind, name)
            given = cgutils.unpack_tuple(builder, values[0])
            return context.call_conv.call_function(builder, function, result, kinds, given)[1]

        @intrinsic
        def by_name(typing: Context, given: types.Tuple) -> Intrinsic:
            return result(types.Tuple(kinds)), generate

        def call(*given: Any) -> float:
            return with_scratch(kernel, *given)

        @overload(call)
        def _compiled(*given: types.Type) -> Callable[..., float]:
            def implementation(*given: types.Type) -> float:
                size = by_name(given + (np.empty(0),))[1]  # noqa: RUF005
                return by_name(given + (np.empty(size),))[0]  # noqa: RUF005

            return implementation

        self.call = call

    def load(self) -> None:
        self._kernel.compile(self._types)
        compiled = self._kernel.overloads[self._types]
        llvm.add_symbol(self._name, compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))
