"""The working memory of kernels, which is kept from one call to the next."""

from collections.abc import Callable

import numpy as np

from bayeslie.kernels.memory import LINE

# Not one for each thread: a sampler's own threads get a new Python state at every call.
_idle: list[np.ndarray] = []
_MOST_KEPT_BYTES = 2**27  # a call that needs more is long enough to hide the cost of fresh memory


def with_scratch(kernel: Callable[..., tuple[float, int]], *arguments: object) -> float:
    """Call a kernel whose last argument is its scratch, and that returns a value and the size that it needs.

    Given less, it must do nothing.
    """
    try:
        scratch = _idle.pop()
    except IndexError:
        scratch = np.empty(0)
    value, size = kernel(*arguments, scratch)
    if size > len(scratch):
        scratch = np.empty(size + size // 4)
        value, _ = kernel(*arguments, scratch)
    if scratch.nbytes <= _MOST_KEPT_BYTES:
        _idle.append(scratch)
    return value


def aligned_empty(n_rows: int, n_columns: int) -> np.ndarray:
    """An array that starts at a line of the cache. A vector that straddles two is read at half the speed."""
    memory = np.empty(n_rows * n_columns + LINE // 8)
    return memory[-memory.ctypes.data % LINE // 8 :][: n_rows * n_columns].reshape(n_rows, n_columns)
