"""How every kernel is compiled and cached."""

import contextlib
import functools
import gc
import hashlib
import re
import sys
from collections.abc import Callable
from pathlib import Path

import numba
from llvmlite import ir
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.registry import cpu_target

# What Numba compiles for: this machine, unless NUMBA_CPU_NAME and NUMBA_CPU_FEATURES name another.
_CPU = cpu_target.target_context.codegen().magic_tuple()
CPU_FEATURES: list[str] = _CPU[2].split(",")
CPU_DIGEST = hashlib.sha256(repr(_CPU).encode()).hexdigest()[:12]


@functools.cache
def source_digest(module: str) -> str:
    """A cache key that covers the kernels which a module imports. Numba's own covers the module alone."""
    source = Path(str(sys.modules[module].__file__)).read_text(encoding="utf-8")
    imported = re.findall(r"^from (bayeslie\.kernels\.\w+) import", source, re.MULTILINE)
    return hashlib.sha256("".join([source, *map(source_digest, imported)]).encode()).hexdigest()


# No flag here may assume that values are finite: impossible points must come out as -inf.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


@functools.cache
def _announce() -> None:
    print("bayeslie: compiling for this machine; later runs will start at once.", file=sys.stderr)


class _SourceCache(FunctionCache):
    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        # Numba numbers the files of all CPUs in one index, which machines that share a folder can cross.
        self._cache_file = IndexDataCacheFile(
            self._cache_path, f"{self._impl.filename_base}.{CPU_DIGEST}", source_digest(function.__module__)
        )

    def load_overload(
        self, signature: tuple[numba.types.Type, ...], context: BaseContext
    ) -> CompileResult | None:
        compiled = super().load_overload(signature, context)
        if compiled is None:
            _announce()
        return compiled


class _Unfinished(JITCodeLibrary):
    """Each caller optimises and assembles its own copy of a callee, so doing that here too is wasted."""

    def _optimize_functions(self, module: ir.Module) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Finished(JITCodeLibrary):
    """The passes over the whole module do all that those over each function would."""

    _optimize_functions = _Unfinished._optimize_functions


class _ForLinking(Compiler):
    def compile_extra(self, function: Callable[..., object]) -> CompileResult:
        self.state.library = _Unfinished(self.state.targetctx.codegen(), function.__name__)
        self.state.flags.no_compile = True
        result = super().compile_extra(function)
        # Numba files a compiled function under its entry point, which may be any distinct builtin.
        entry: Callable[..., None] = [].append
        self.state.targetctx.insert_user_function(entry, result.fndesc, [result.library])
        return result._replace(entry_point=entry)


class _ForPython(Compiler):
    def compile_extra(self, function: Callable[..., object]) -> CompileResult:
        self.state.library = _Finished(self.state.targetctx.codegen(), function.__name__)
        self.state.library.enable_object_caching()
        # The compiler makes many objects and frees few.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


def _cached[Function: Callable[..., object]](
    function: Function, *, nogil: bool, nrt: bool = True
) -> Function:
    dispatcher = numba.njit(function, nogil=nogil, pipeline_class=_ForPython, _nrt=nrt, **_OPTIONS)
    # Numba falls back from the package's folder to the user's. With neither writable, each process compiles.
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = _SourceCache(function)
    return dispatcher


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a short function that Python calls; giving up the GIL would cost more than it runs."""
    return _cached(function, nogil=False)


def threaded[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a long function that Python calls, and release the GIL while it runs."""
    return _cached(function, nogil=True)


def preallocated[Function: Callable[..., object]](function: Function) -> Function:
    """As `threaded`, for a function that allocates nothing. Numba refuses to compile one that would."""
    return _cached(function, nogil=True, nrt=False)


def internal[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a function that only other kernels call. It is cached as part of them.

    It counts no references, so it must neither allocate an array nor return one.
    """
    return numba.njit(function, no_cpython_wrapper=True, pipeline_class=_ForLinking, _nrt=False, **_OPTIONS)


def inlined[Function: Callable[..., object]](function: Function) -> Function:
    """As `internal`, for a function whose vectors are to stay in its caller's registers."""
    options = {"no_cpython_wrapper": True, "forceinline": True, **_OPTIONS}
    return numba.njit(function, pipeline_class=_ForLinking, _nrt=False, **options)


def allocating[Function: Callable[..., object]](function: Function) -> Function:
    """As `internal`, for a function that makes or returns arrays."""
    return numba.njit(function, no_cpython_wrapper=True, pipeline_class=_ForLinking, _nrt=True, **_OPTIONS)
