"""Chains of nutpie's NUTS, which can be interrupted and continued.

nutpie cannot hand over its state. So a chain is a series of stretches, each of which starts where the last
ended, with a short warm-up and a seed that follows from its place. A resumed chain repeats the stretch that
was unfinished, and so makes the draws of an unbroken one.
"""

import contextlib
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import nutpie
import pyarrow as pa
from nutpie.compiled_pyfunc import from_pyfunc

from bayeslie.inference.mcmc.driver import Steps
from bayeslie.inference.runtime.settings import Settings
from bayeslie.inference.runtime.states import ChainState, Trace, head, length

STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "lp": "logp",
    "n_steps": "n_steps",
    "tree_depth": "depth",
    "step_size": "step_size",
    "acceptance_rate": "mean_tree_accept",
}
_DISPERSION = 1.5
_SHORTEST_RETUNE = 60
_DRAWS_PER_RETUNE = 1000  # in a stretch, for each 60 draws of its warm-up
_POLL_SECONDS = 0.02


class Target(Protocol):
    """A log density and its gradient, in coordinates in which it is near a standard normal."""

    size: int

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]: ...


class Posterior(Target, Protocol):
    """A target whose points stand for a problem's values."""

    def values(self, points: np.ndarray) -> np.ndarray: ...

    def points(self, values: np.ndarray) -> np.ndarray:
        """Points that have these values, though perhaps not those from which the values came."""


def _dispersed(target: Target, generator: np.random.Generator) -> np.ndarray:
    point = _DISPERSION * generator.standard_normal(target.size)
    for _ in range(20):
        if np.isfinite(target(point)[0]):
            break
        point /= 2
    return point


def _read(raw: "nutpie._lib.PyTrace") -> Trace:
    """The "point" and the statistics of each draw after the warm-up."""
    draws, statistics = raw.get_arrow_trace()
    if not draws or not draws[0].num_rows:
        return {}
    trace = {name: np.asarray(statistics[0][source]) for name, source in STATISTICS.items()}
    trace["point"] = np.reshape(pa.array(draws[0]["point"]).flatten().to_numpy(), (draws[0].num_rows, -1))
    kept = ~np.asarray(statistics[0]["tuning"])
    return {name: array[kept] for name, array in trace.items()}


class _Stretch:
    """One run of nutpie, in a thread of its own."""

    def __init__(
        self,
        target: Target,
        first: np.ndarray | None,
        seed: Sequence[int],
        draws: int,
        tune: int,
        target_accept: float,
    ) -> None:
        generator = np.random.default_rng(seed)
        first = _dispersed(target, generator) if first is None else first.copy()
        # A list, as a callback that held the stretch would keep it alive from inside nutpie.
        self._counter = counter = [-tune]
        self._ended: Trace | None = None

        def record(point: np.ndarray) -> dict[str, np.ndarray]:
            counter[0] += 1
            return {"point": point}

        model = from_pyfunc(
            target.size,
            lambda: target,
            lambda *_: record,
            [np.dtype(float)],
            [(target.size,)],
            ["point"],
            make_initial_point_fn=lambda _: first,
        )
        self._sampler = nutpie.sample(
            model,
            draws=draws,
            tune=tune,
            chains=1,
            cores=1,
            seed=int(generator.integers(2**63)),
            target_accept=target_accept,
            progress_bar=False,
            save_warmup=False,
            return_raw_trace=True,
            blocking=False,
        )

    @property
    def n_draws(self) -> int:
        return max(self._counter[0], 0)

    def wait(self) -> bool:
        """Whether it has ended, after a short wait for that."""
        with contextlib.suppress(TimeoutError):
            self._ended = _read(self._sampler.wait(timeout=_POLL_SECONDS))
        return self._ended is not None

    def close(self) -> None:
        if self._ended is None:
            self._ended = {}
            # A sampler that has just failed has nothing more to give, and its error is on its way up.
            with contextlib.suppress(ValueError, RuntimeError):
                self._ended = _read(self._sampler.abort())

    def so_far(self) -> Trace:
        return _read(self._sampler.inspect()) if self._ended is None else self._ended


def draw_points(target: Target, draws: int, seed: Sequence[int]) -> np.ndarray:
    """The points of one chain."""
    with contextlib.closing(_Stretch(target, None, [*seed, 0], draws, 100, 0.85)) as stretch:
        while not stretch.wait():
            pass
    return stretch.so_far()["point"]


class NutsChain:
    """`discarded` counts the gradients of earlier attempts, at a lower `target_accept`."""

    def __init__(
        self,
        posterior: Posterior,
        settings: Settings,
        seed: Sequence[int],
        target_accept: float,
        discarded: int = 0,
    ) -> None:
        self.posterior, self.settings, self.seed = posterior, settings, seed
        self.target_accept, self.discarded = target_accept, discarded
        self._trace: Trace = {}
        # The draws of the finished stretches, and the last one's point.
        self._n_settled, self._point = 0, np.zeros(0)
        self._running: tuple[_Stretch, int] | None = None

    def __len__(self) -> int:
        return length(self._trace)

    def steps(self, goal: int) -> Steps:
        tune = self.settings.tune
        retune = min(tune, max(tune // 3, _SHORTEST_RETUNE))
        longest = _DRAWS_PER_RETUNE * max(retune, _SHORTEST_RETUNE) // _SHORTEST_RETUNE
        while len(self) < goal:
            start, n_counted = self._n_settled, len(self)
            # A stretch does not end at the user's own number of draws, so that a higher one extends it.
            end = start + longest if self.settings.draws else min(start + longest, goal)
            stretch = _Stretch(
                self.posterior,
                self._point if start else None,
                [*self.seed, start],
                min(end, goal) - start,
                retune if start else tune,
                self.target_accept,
            )
            self._running = stretch, end
            try:
                has_ended = False
                while not has_ended:
                    has_ended = stretch.wait()
                    n_added = max(start + stretch.n_draws - n_counted, 0)
                    n_counted += n_added
                    yield n_added
            finally:
                stretch.close()
                self._collect()

    def _collect(self) -> None:
        """Take over the running stretch's draws, unless it is still repeating those that are here."""
        if self._running is None:
            return
        stretch, end = self._running
        new, settled = dict(stretch.so_far()), head(self._trace, self._n_settled)
        if self._n_settled + length(new) <= len(self):
            return
        points = new.pop("point")
        new["values"] = self.posterior.values(points)
        self._trace = {
            name: np.concatenate([settled.get(name, each[:0]), each]) for name, each in new.items()
        }
        if len(self) == end:
            self._n_settled, self._point, self._running = end, points[-1], None

    def trace(self) -> Trace:
        self._collect()
        return self._trace

    def state(self) -> ChainState:
        trace = self.trace()
        numbers = {"target_accept": self.target_accept, "discarded": self.discarded}
        tuning = {name: np.array(each) for name, each in (numbers | {"n_settled": self._n_settled}).items()}
        return ChainState(trace, tuning | ({"point": self._point} if self._n_settled else {}), {})

    def restore(self, state: ChainState) -> None:
        self._trace, self._n_settled = state.draws, int(state.tuning["n_settled"])
        self.target_accept = float(state.tuning["target_accept"])
        self.discarded = int(state.tuning["discarded"])
        if self._n_settled:
            values, point = state.draws["values"][self._n_settled - 1], state.tuning.get("point", self._point)
            # Another version or machine may have found other coordinates.
            is_same = len(point) == self.posterior.size and np.allclose(self.posterior.values(point), values)
            self._point = point if is_same else self.posterior.points(values[None])[0]
