"""NUTS on the whitened posterior, run until it has converged."""

import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from tqdm import tqdm

from bayeslie.catalogue.model import ModelLike
from bayeslie.data import AlignmentSource, TreeSource
from bayeslie.errors import ConvergenceWarning, InterruptedWarning
from bayeslie.inference.mcmc.chains import STATISTICS, Chain, Trace, advance, stack
from bayeslie.inference.mcmc.convergence import Convergence, diagnose_posterior, grown, result_size
from bayeslie.inference.mcmc.laplace import Whitened
from bayeslie.inference.ml.maximum import first_guess
from bayeslie.inference.prepare import build_problem
from bayeslie.inference.runtime.checkpoint import Checkpoint
from bayeslie.inference.runtime.settings import Settings, count_cores
from bayeslie.inference.runtime.workers import working
from bayeslie.likelihood.inputs import Outgroup
from bayeslie.likelihood.parameters import Priors
from bayeslie.likelihood.problem import Problem
from bayeslie.limits import check_limit
from bayeslie.progress import is_watched, progress, silent
from bayeslie.results.labelled import BY_DRAW, assemble, labelled
from bayeslie.results.record import Record
from bayeslie.results.storage import PathLike

_TARGETS = (0.8, 0.95, 0.99)
_MOST_GRADIENTS = 120_000  # of one chain, past which it is not run again or further
# With less work in a gradient than this, chains in threads mostly wait for each other's GIL.
_THREADED_ROWS = 15_000


def check_size(problem: Problem, settings: Settings) -> None:
    size = result_size(settings.draws or settings.first_draws, settings, len(problem.start))
    check_limit("numbers in one result", size, "Ask for fewer draws.")


def mark_interrupted(result: xr.DataTree) -> xr.DataTree:
    result.attrs |= {"interrupted": 1, "verdict": f"Interrupted. {result.attrs['verdict']}"}
    return result


class Run:
    """The chains of one posterior."""

    def __init__(
        self, problem: Problem, start: np.ndarray, settings: Settings, seed: int, *, prior_only: bool = False
    ) -> None:
        self.problem, self.settings, self.seed = problem, settings, seed
        check_size(problem, settings)
        self.posterior = Whitened(problem, start, prior_only=prior_only)
        self.prior_only = prior_only
        self.targets = [settings.target_accept] if settings.target_accept else list(_TARGETS)
        self._restart()

    def _restart(self) -> None:
        self.draws = self.settings.draws or self.settings.first_draws
        self.chains = [Chain(self.posterior, (self.seed, number)) for number in range(self.settings.chains)]

    def complete(
        self, cores: int, bar: Any = None, keep: Callable[["Run"], None] = lambda _: None
    ) -> xr.DataTree:
        bar = silent() if bar is None else bar
        discarded = 0
        while True:
            self._advance(cores if self.problem.work >= _THREADED_ROWS else 1, bar, keep)
            result, convergence = self.result()
            spent = discarded + self.chains[0].trace["n_steps"].sum()
            if spent > _MOST_GRADIENTS:
                return result
            # Even a few divergences can mean a corner of the posterior that is being missed.
            if convergence.divergences and len(self.targets) > 1:
                discarded = spent
                del self.targets[0]
                self._restart()
            elif convergence.unmixed and (more := grown(self.draws, self.settings, len(self.problem.start))):
                self.draws = more
            else:
                return result

    def _advance(self, cores: int, bar: tqdm, keep: Callable[["Run"], None]) -> None:
        chains, tune = self.chains, self.settings.tune
        done = bar.n - sum(chain.ticks for chain in chains)
        bar.total = bar.n + sum(self.draws - len(chain) + chain.warm_up(tune) for chain in chains)

        def watch() -> None:
            bar.update(done + sum(chain.ticks for chain in chains) - bar.n)
            keep(self)

        advance(chains, self.draws, tune, self.targets[0], cores, watch)

    def state(self) -> tuple[list[Trace], dict[str, Any]]:
        traces = [dict(chain.so_far()) for chain in self.chains]
        for trace in filter(None, traces):
            trace["values"] = self.posterior.values(trace.pop("point"))
        return traces, {"draws": self.draws, "targets": self.targets}

    def resume(self, traces: dict[int, Trace], numbers: dict[str, Any]) -> None:
        self.draws, self.targets = (
            self.settings.draws or max(self.draws, numbers["draws"]),
            numbers["targets"],
        )
        for number, trace in traces.items():
            trace["point"] = self.posterior.points(trace.pop("values"))
            self.chains[number].trace = trace

    def result(self) -> tuple[xr.DataTree, Convergence]:
        problem, trace = self.problem, stack(self.chains)
        posterior = labelled(problem, problem.describe(self.posterior.values(trace["point"])), BY_DRAW)
        statistics = labelled(problem, {name: ((), trace[name]) for name in STATISTICS}, BY_DRAW)
        convergence = diagnose_posterior(problem, posterior, trace["diverging"])
        result = assemble(
            problem,
            posterior,
            statistics,
            convergence,
            Record.of(problem, "nuts", prior_only=self.prior_only),
        )
        result.attrs |= {"random_seed": self.seed, "prior_only": int(self.prior_only)}
        return result, convergence


def announce(result: xr.DataTree, progressbar: bool) -> None:
    """Give the verdict: as a warning if it is bad, and else to anyone who is watching."""
    verdict = f"{result.attrs['model']} (tree: {result.attrs['tree_origin']}). {result.attrs['verdict']}"
    if "interrupted" in result.attrs or not result.attrs["converged"]:
        warnings.warn(verdict, InterruptedWarning if "interrupted" in result.attrs else ConvergenceWarning, 3)
    elif progressbar and is_watched():
        print(verdict, file=sys.stderr)


def sample(
    alignment: AlignmentSource,
    model: ModelLike,
    *,
    tree: TreeSource | None = None,
    priors: Priors | None = None,
    outgroup: Outgroup = None,
    root_frequencies: str | None = None,
    partitions: Any = None,
    draws: int | None = None,
    tune: int = Settings.tune,
    chains: int = Settings.chains,
    cores: int | None = None,
    target_accept: float | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
    prior_only: bool = False,
    checkpoint: PathLike | None = None,
) -> xr.DataTree:
    """Draw from the posterior of a model and of the branch lengths, on a fixed topology.

    Parameters
    ----------
    model
        A model string, such as "RY8.8+G4".
    tree
        By default, one is estimated.
    priors
        For any parameter, a `Prior` in place of the default, or a value to hold it at.
    outgroup
        Taxa on whose edge to root the tree. Without one, a model that needs a root takes the tree's own,
        or else its midpoint.
    root_frequencies
        "free" gives the root a composition of its own, as "+f0" in the model string does.
    partitions
        Give each part of the alignment its own model and rate; see `Partitioned`. `model` may then be a
        dict by part.
    draws
        For each chain. By default 1000, and more if the chains have not yet converged.
    target_accept
        By default 0.8, and higher if draws diverge.
    tune, chains, cores, random_seed, progressbar
        As in `pm.sample`. A seed fixes the result, on any number of cores.
    prior_only
        Switch the likelihood off.
    checkpoint
        A file in which to keep the draws every 30 seconds. The same call goes on from it.

    Returns
    -------
    xarray.DataTree
        For ArviZ, `loo` and `waic`. Its `attrs` hold the `tree` with mean branch lengths, whether it
        `converged`, and the `verdict` in words, which is a `ConvergenceWarning` if it did not. After
        Ctrl-C it holds the draws so far, and says that it was `interrupted`.
    """
    settings, cores = Settings(draws, tune, chains, target_accept), count_cores(cores)
    with working():
        problem = build_problem(alignment, model, tree, outgroup, priors, root_frequencies, partitions, cores)
        check_size(problem, settings)
        store = Checkpoint(checkpoint, problem, settings, random_seed, prior_only)
        start = problem.start if prior_only else first_guess(problem)
        run = Run(problem, start, settings, store.seed, prior_only=prior_only)
        store.restore(run)
        try:
            with progress(0, problem.model.name, "draws", progressbar) as bar:
                result = run.complete(cores, bar, store.keep)
        except KeyboardInterrupt:
            if not any(run.chains):
                raise
            result = mark_interrupted(run.result()[0])
        finally:
            store.keep(run, now=True)
    announce(result, progressbar)
    return result
