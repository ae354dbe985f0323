"""Chains of nutpie's NUTS, which can be continued and interrupted."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import nutpie
import pyarrow as pa
from nutpie.compiled_pyfunc import from_pyfunc

type Trace = dict[str, np.ndarray]  # "point" and the sampler's statistics, each by draw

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
_POLL_SECONDS = 0.02


class Target(Protocol):
    """A log density and its gradient, in coordinates in which it is near a standard normal."""

    size: int

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]: ...


class Chain:
    """One chain. Each stretch of draws starts where the last ended, after a warm-up of its own."""

    def __init__(self, posterior: Target, seed: Sequence[int]) -> None:
        self.posterior, self.seed = posterior, list(seed)
        self.trace: Trace = {}
        self.ticks = 0
        self.sampler: Any = None

    def __len__(self) -> int:
        return len(self.trace.get("point", ()))

    def warm_up(self, tune: int) -> int:
        return min(tune, max(tune // 3, _SHORTEST_RETUNE)) if len(self) else tune

    def start(self, until: int, tune: int, target_accept: float) -> None:
        generator, size = np.random.default_rng([*self.seed, len(self)]), self.posterior.size
        first = self.trace["point"][-1].copy() if len(self) else self._dispersed(generator)

        def record(point: np.ndarray) -> dict[str, np.ndarray]:
            self.ticks += 1
            return {"point": point}

        model = from_pyfunc(
            size,
            lambda: self.posterior,
            lambda *_: record,
            [np.dtype(float)],
            [(size,)],
            ["point"],
            make_initial_point_fn=lambda _: first,
        )
        self.sampler = nutpie.sample(
            model,
            draws=until - len(self),
            tune=self.warm_up(tune),
            chains=1,
            cores=1,
            seed=int(generator.integers(2**63)),
            target_accept=target_accept,
            progress_bar=False,
            save_warmup=False,
            return_raw_trace=True,
            blocking=False,
        )

    def wait(self) -> bool:
        """Whether the stretch has ended, after a short wait for it."""
        try:
            self.trace, self.sampler = self._with(self.sampler.wait(timeout=_POLL_SECONDS)), None
        except TimeoutError:
            return False
        return True

    def abort(self) -> None:
        sampler, self.sampler = self.sampler, None
        # A sampler that has just failed has nothing more to give, and its error is on its way up.
        with contextlib.suppress(ValueError, RuntimeError):
            self.trace = self._with(sampler.abort())

    def so_far(self) -> Trace:
        return self.trace if self.sampler is None else self._with(self.sampler.inspect())

    def _with(self, result: Any) -> Trace:
        draws, statistics = result.get_arrow_trace()
        if not draws or not draws[0].num_rows:
            return self.trace
        new = {name: np.asarray(statistics[0][source]) for name, source in STATISTICS.items()}
        new["point"] = np.reshape(pa.array(draws[0]["point"]).flatten().to_numpy(), (draws[0].num_rows, -1))
        kept = ~np.asarray(statistics[0]["tuning"])
        if not kept.any():
            return self.trace
        return {
            name: np.concatenate([self.trace.get(name, part[:0]), part[kept]]) for name, part in new.items()
        }

    def _dispersed(self, generator: np.random.Generator) -> np.ndarray:
        point = _DISPERSION * generator.standard_normal(self.posterior.size)
        for _ in range(20):
            if np.isfinite(self.posterior(point)[0]):
                break
            point /= 2
        return point


def advance(
    chains: Sequence[Chain],
    until: int,
    tune: int,
    target_accept: float,
    cores: int,
    watch: Callable[[], None],
) -> None:
    """Bring every chain to `until` draws. On any exception, each keeps the draws that it has."""
    waiting = [chain for chain in chains if len(chain) < until]
    running: list[Chain] = []
    try:
        while waiting or running:
            while waiting and len(running) < cores:
                waiting[0].start(until, tune, target_accept)
                running.append(waiting.pop(0))
            running = [chain for chain in running if not chain.wait()]
            watch()
    finally:
        for chain in chains:
            if chain.sampler is not None:
                chain.abort()


def draw_points(target: Target, draws: int, seed: Sequence[int]) -> np.ndarray:
    """The points of one chain."""
    chain = Chain(target, seed)
    advance([chain], draws, 100, 0.85, 1, lambda: None)
    return chain.trace["point"]


def largest_rectangle(chains: Sequence[Any]) -> list[Any]:
    """Of chains that an interruption left unequal, the equal ones with the most draws in all."""
    length = max(map(len, chains), key=lambda size: size * sum(len(each) >= size for each in chains))
    return [each[:length] for each in chains if len(each) >= length]


def stack(chains: Sequence[Chain]) -> Trace:
    """The traces by chain and draw."""
    traces = [chain.trace for chain in chains if chain.trace]
    return {name: np.array(largest_rectangle([trace[name] for trace in traces])) for name in traces[0]}
