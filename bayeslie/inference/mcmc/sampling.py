"""NUTS on the whitened posterior."""

import numpy as np

from bayeslie.inference.mcmc.chains import NutsChain
from bayeslie.inference.mcmc.driver import Diagnosed, Sampler, check_size
from bayeslie.inference.mcmc.modes import whitened_target
from bayeslie.inference.mcmc.result import nuts_result
from bayeslie.inference.runtime.settings import Settings
from bayeslie.inference.runtime.states import Trace
from bayeslie.likelihood.problem import Problem

_TARGETS = (0.8, 0.95, 0.99)
_MOST_GRADIENTS = 120_000  # of one chain, past which it is not run again or further
# With less work in a gradient than this, chains in threads mostly wait for each other's GIL.
_THREADED_ROWS = 15_000


class NutsSampler(Sampler):
    chains: list[NutsChain]

    def __init__(
        self, problem: Problem, start: np.ndarray, settings: Settings, seed: int, *, prior_only: bool = False
    ) -> None:
        check_size(problem, settings)
        self.problem, self.settings, self.seed, self.prior_only = problem, settings, seed, prior_only
        self.posterior = whitened_target(problem, start, prior_only=prior_only)
        self.threaded = problem.work >= _THREADED_ROWS
        self._start_chains(settings.target_accept or _TARGETS[0], 0)

    def _start_chains(self, target_accept: float, discarded: int) -> None:
        self.chains = [
            NutsChain(self.posterior, self.settings, (self.seed, number), target_accept, discarded)
            for number in range(self.settings.chains)
        ]

    def _n_gradients(self, trace: Trace) -> int:
        return self.chains[0].discarded + int(trace["n_steps"][0].sum())

    def is_spent(self, trace: Trace) -> bool:
        return self._n_gradients(trace) > _MOST_GRADIENTS

    def restart(self, trace: Trace) -> bool:
        higher = [each for each in _TARGETS if each > self.chains[0].target_accept]
        # Even a few divergences can mean a corner of the posterior that is being missed.
        if self.settings.target_accept or not higher or not trace["diverging"].any():
            return False
        self._start_chains(higher[0], self._n_gradients(trace))
        return True

    def diagnose(self, trace: Trace) -> Diagnosed:
        return nuts_result(self.problem, trace, self.seed, self.prior_only)
