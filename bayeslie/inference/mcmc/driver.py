"""The one loop behind every sampler: it warms up, extends, diagnoses, checkpoints and handles Ctrl-C."""

import abc
import contextlib
import sys
import threading
import time
import warnings
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import NamedTuple, Protocol

import xarray as xr
from tqdm import tqdm

from bayeslie.errors import ConvergenceWarning, InterruptedWarning
from bayeslie.inference.mcmc.convergence import grown, result_size
from bayeslie.inference.runtime.checkpoint import Checkpoint
from bayeslie.inference.runtime.settings import Settings
from bayeslie.inference.runtime.signals import deferred_interrupts, terminable
from bayeslie.inference.runtime.states import ChainState, RunState, Trace, from_rows, head, length
from bayeslie.likelihood.problem import Problem
from bayeslie.limits import check_limit
from bayeslie.progress import is_watched, silent

_SECONDS_BETWEEN = 30.0  # checkpoints
_POLL_SECONDS = 0.1  # a signal that reaches another thread is handled only when the main one wakes

# Short steps of a chain, between which it can be paused or closed. Each yields how many draws it added.
type Steps = Generator[int]


class Chain(Protocol):
    """One chain. It is never called by two threads at once, and never in the middle of a step."""

    def __len__(self) -> int: ...

    def steps(self, goal: int) -> Steps:
        """Warm up if need be, and draw until there are `goal` draws."""

    def trace(self) -> Trace: ...

    def state(self) -> ChainState: ...

    def restore(self, state: ChainState) -> None: ...


class Diagnosed(NamedTuple):
    result: xr.DataTree
    needs_more: bool  # whether more draws could mend its verdict


class Sampler(abc.ABC):
    """The chains of one posterior, and how their draws become a result."""

    problem: Problem
    settings: Settings
    chains: Sequence[Chain]
    threaded = False  # whether chains gain by running at once

    @abc.abstractmethod
    def diagnose(self, trace: Trace) -> Diagnosed:
        """The result, from arrays by chain and draw."""

    def is_spent(self, trace: Trace) -> bool:
        """Whether these draws cost so much that no more should be tried."""
        return False

    def restart(self, trace: Trace) -> bool:
        """Replace the chains by more careful ones if these draws call for it, and say so."""
        return False


def check_size(problem: Problem, settings: Settings) -> None:
    size = result_size(settings.draws or settings.first_draws, settings, len(problem.start))
    check_limit("numbers in one result", size, "Ask for fewer draws.")


def largest_rectangle(traces: Sequence[Trace]) -> Trace:
    """By chain and draw. Of chains that an interruption left unequal, those with the most draws in all."""
    lengths = list(map(length, traces))
    n_draws = max(lengths, key=lambda size: size * sum(each >= size for each in lengths))
    return from_rows([head(trace, n_draws) for trace in traces if length(trace) >= n_draws])


class _Driver:
    def __init__(self, sampler: Sampler, cores: int, bar: tqdm, checkpoint: Checkpoint | None) -> None:
        self.sampler, self.bar, self.checkpoint = sampler, bar, checkpoint
        self.n_threads, settings = cores if sampler.threaded else 1, sampler.settings
        self.goal = self._first_goal = settings.draws or settings.first_draws
        self._stored_goal, self._due = 0, time.monotonic() + _SECONDS_BETWEEN
        if checkpoint is not None and (stored := checkpoint.read()):
            self._stored_goal, self.goal = stored.goal, settings.draws or max(self.goal, stored.goal)
            for chain, state in zip(sampler.chains, stored.chains, strict=True):
                chain.restore(state)

    def trace(self) -> Trace:
        return largest_rectangle([head(chain.trace(), self.goal) for chain in self.sampler.chains])

    def keep(self) -> None:
        if self.checkpoint is not None and self.checkpoint.path is not None:
            states = [chain.state() for chain in self.sampler.chains]
            self.checkpoint.write(RunState(max(self.goal, self._stored_goal), states))
        self._due = time.monotonic() + _SECONDS_BETWEEN

    def complete(self) -> xr.DataTree:
        sampler = self.sampler
        while True:
            self._advance()
            trace = self.trace()
            # To start again would throw away the longer run of which only a part was asked for.
            is_last = self.goal < self._stored_goal or sampler.is_spent(trace)
            if not is_last and sampler.restart(trace):
                self.goal, self._stored_goal = self._first_goal, 0
                continue
            result, needs_more = sampler.diagnose(trace)
            more = grown(self.goal, sampler.settings, len(sampler.problem.start))
            if is_last or not needs_more or more is None:
                return result
            self.goal = more

    def _advance(self) -> None:
        """Bring every chain to the goal. All pause between two steps for a checkpoint, and for Ctrl-C."""
        chains, pause = [chain for chain in self.sampler.chains if len(chain) < self.goal], threading.Event()
        self.bar.total = self.bar.n + sum(self.goal - len(chain) for chain in chains)

        def run_until_paused(steps: Steps) -> bool:
            while not (pause.is_set() or signals):
                if (n_added := next(steps, None)) is None:
                    return True
                self.bar.update(n_added)
                if time.monotonic() > self._due:
                    pause.set()
            return False

        with deferred_interrupts() as signals, contextlib.ExitStack() as stack:
            unfinished = [stack.enter_context(contextlib.closing(each.steps(self.goal))) for each in chains]
            pool = stack.enter_context(ThreadPoolExecutor(self.n_threads))
            stack.callback(pause.set)
            while unfinished and not signals:
                running = {pool.submit(run_until_paused, steps): steps for steps in unfinished}
                while running:
                    for future in wait(running, _POLL_SECONDS, FIRST_EXCEPTION).done:
                        steps = running.pop(future)
                        if future.result():
                            unfinished.remove(steps)
                if pause.is_set():
                    self.keep()
                    pause.clear()


def complete(sampler: Sampler, cores: int = 1) -> xr.DataTree:
    """Run until the chains have converged or may grow no more. It is silent, and Ctrl-C passes through."""
    return _Driver(sampler, cores, silent(), None).complete()


def drive(sampler: Sampler, cores: int, bar: tqdm, checkpoint: Checkpoint) -> xr.DataTree:
    """`complete` for a user: from the checkpoint, and after Ctrl-C or SIGTERM with the draws so far."""
    driver = _Driver(sampler, cores, bar, checkpoint)
    try:
        with terminable():
            return driver.complete()
    except KeyboardInterrupt:
        if not any(sampler.chains):
            raise
    finally:
        driver.keep()
    return mark_interrupted(sampler.diagnose(driver.trace()).result)


def mark_interrupted(result: xr.DataTree) -> xr.DataTree:
    result.attrs |= {"interrupted": 1, "verdict": f"Interrupted. {result.attrs['verdict']}"}
    return result


def announce(result: xr.DataTree, progressbar: bool) -> None:
    """Give the verdict: as a warning if it is bad, and else to anyone who is watching."""
    verdict = f"{result.attrs['model']} (tree: {result.attrs['tree_origin']}). {result.attrs['verdict']}"
    if "interrupted" in result.attrs or not result.attrs["converged"]:
        warnings.warn(verdict, InterruptedWarning if "interrupted" in result.attrs else ConvergenceWarning, 3)
    elif progressbar and is_watched():
        print(verdict, file=sys.stderr)
