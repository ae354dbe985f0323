"""Independent tasks on this process, on local cores or on a Dask cluster, with the same results."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from typing import TYPE_CHECKING, cast

from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from bayeslie.errors import InputError
from bayeslie.inference.runtime.settings import count_cores

if TYPE_CHECKING:
    from distributed import Client

type Task = tuple[object, ...]  # a function's arguments

_WORTH_PROCESSES = 5.0  # seconds of work left; starting them takes about two
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@functools.cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own, which must be loaded to be found)

    return ThreadpoolController()


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Ctrl-C during a call of compiled code arrives wrapped in a SystemError."""
    try:
        yield
    except SystemError as error:
        cause = error.__cause__
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        raise (cause if isinstance(cause, KeyboardInterrupt) else error) from None


@contextlib.contextmanager
def working() -> Iterator[None]:
    """Matrices here are small. BLAS's threads would only fight for the cores, and change the rounding."""
    with _thread_pools().limit(limits=1, user_api="blas"), interruptible():
        yield


def _attempt[Result](function: Callable[..., Result], task: Task) -> Result | Exception:
    try:
        with interruptible():
            return function(*task)
    except Exception as error:
        return error.with_traceback(None)


def _attempt_remotely[Result](function: Callable[..., Result], task: Task) -> Result | Exception:
    with working():
        return _attempt(function, task)


class Workers:
    """Work starts in this process, and moves to others once enough of it is seen to be left."""

    def __init__(self, cores: int | None = None, client: "Client | None" = None) -> None:
        if client is not None and not hasattr(client, "get_executor"):
            raise InputError(f"client must be a dask.distributed.Client, not {client!r}.")
        self.cores, self.client = count_cores(cores), client
        self._seconds, self._n_done = 0.0, 0

    def attempt[Result](
        self, function: Callable[..., Result], tasks: Sequence[Task], *, later: int = 0
    ) -> Iterator[tuple[int, Result | Exception]]:
        """Each task's index with its result or its exception, as they finish. `later` tasks will follow."""
        first = 0
        while first < len(tasks) and not self._should_distribute(len(tasks) - first, later):
            start = time.perf_counter()
            result = _attempt(function, tasks[first])
            # The very first may have compiled, so it counts only until there is a second.
            self._seconds = time.perf_counter() - start + self._seconds * (self._n_done > 1)
            self._n_done += 1
            yield first, result
            first += 1
        if first < len(tasks):
            yield from self._distribute(function, list(enumerate(tasks))[first:])

    def map[Result](self, function: Callable[..., Result], tasks: Sequence[Task], bar: tqdm) -> list[Result]:
        """Every task's result, in order. The first exception is raised."""
        results = {}
        for index, result in self.attempt(function, tasks):
            if isinstance(result, Exception):
                raise result
            results[index] = result
            bar.update()
        return [results[index] for index in range(len(tasks))]

    def _should_distribute(self, n_left: int, later: int) -> bool:
        each = self._seconds / max(self._n_done - 1, 1)
        is_local = self.cores == 1 or n_left == 1 or each * (n_left + later) < _WORTH_PROCESSES or each < 0.02
        return self.client is not None or not is_local

    def _executor(self) -> tuple[Executor, int]:
        if self.client is not None:
            return self.client.get_executor(pure=False), max(sum(self.client.nthreads().values()), 1)
        from loky import get_reusable_executor

        return get_reusable_executor(self.cores, timeout=10, env=_ONE_THREAD), self.cores

    def _distribute[Result](
        self, function: Callable[..., Result], waiting: list[tuple[int, Task]]
    ) -> Iterator[tuple[int, Result | Exception]]:
        running: dict[Future[Result | Exception], int] = {}
        try:
            while waiting or running:
                executor, width = self._executor()
                # Only a few tasks are sent ahead, as each carries its data.
                while waiting and len(running) <= width:
                    index, task = waiting.pop(0)
                    running[executor.submit(_attempt_remotely, function, task)] = index
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), cast(Exception | None, future.exception()) or future.result()
        finally:
            for future in running:
                future.cancel()
            if running and self.client is None:
                executor.shutdown(wait=False, kill_workers=True)  # type: ignore[call-arg]  # loky's own
