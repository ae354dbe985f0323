"""The posteriors of a comparison: those that could matter, and a second try at any that fail."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from bayeslie.comparison.outcome import NEGLIGIBLE, Outcome, sample_and_score, with_data
from bayeslie.comparison.screening import estimate, has_estimate
from bayeslie.errors import InputError, InterruptedWarning
from bayeslie.inference.ml.maximum import first_guess
from bayeslie.inference.runtime.folder import Folder
from bayeslie.inference.runtime.settings import Settings
from bayeslie.inference.runtime.workers import Workers
from bayeslie.progress import progress
from bayeslie.results.fit import Fit
from bayeslie.results.labelled import observed_data
from bayeslie.results.record import Record

_LARGEST_WAVE = 16  # of models that are sampled together; it ignores the cores, so that the result does
_RETRY_TUNE = 4  # times as long


class Sampling:
    """`log_prior` is what is added to each model's log evidence."""

    def __init__(
        self,
        outcomes: Sequence[Outcome],
        log_prior: np.ndarray,
        settings: Settings,
        workers: Workers,
        folder: Folder,
        progressbar: bool,
    ) -> None:
        self.outcomes, self.log_prior, self.settings = list(outcomes), log_prior, settings
        self.workers, self.folder = workers, folder
        self.bar = progress(0, "sampling", "models", progressbar)
        self._observed, self._estimated = observed_data(outcomes[0].problem), set[int]()

    def run(self, rows: list[int], certain: list[int]) -> list[Outcome]:
        """Of these rows, which are screened unless `certain`. An interruption keeps what had finished."""
        with self.bar:
            try:
                self._sample(sorted({*self._leaders(rows), *certain}))
                size = 1
                # The most hopeful go first, as each that does well rules out more of the rest.
                while waiting := self._could_matter(
                    [at for at in rows if self.outcomes[at].posterior is None]
                ):
                    self._sample(sorted(waiting, key=lambda at: -self.outcomes[at].ceiling.elpd)[:size])
                    size = min(2 * size, _LARGEST_WAVE)
                self._retry(rows)
            except KeyboardInterrupt:
                if not any(each.is_sampled for each in self.outcomes):
                    raise
                warnings.warn(
                    "Interrupted: the table ranks only the models that had finished.", InterruptedWarning, 3
                )
                for at in rows:
                    if self.outcomes[at].posterior is None and (at in certain or self._is_open(at)):
                        self._keep(at, RuntimeError("interrupted"))
        return self.outcomes

    def _leaders(self, rows: list[int]) -> list[int]:
        """The best by AIC, which foretells LOO, and by BIC, which foretells the evidence."""
        fits = {at: fit for at in rows if isinstance(fit := self.outcomes[at].fit, Fit) and fit.converged}
        if not fits:
            return rows
        by_bic = min(fits, key=lambda at: fits[at].bic - 2 * self.log_prior[at])
        return sorted({by_bic, min(fits, key=lambda at: fits[at].aic)})

    def _is_open(self, at: int) -> bool:
        """Whether a row could still be first by elpd, or hold more than a negligible probability."""
        known = [
            (each, own) for each, own in zip(self.outcomes, self.log_prior, strict=True) if each.is_ranked
        ]
        elpd = max((each.elpd for each, _ in known), default=-math.inf)
        evidence = np.fmax.reduce([each.log_evidence + own for each, own in known], initial=-math.inf)
        ceiling = self.outcomes[at].ceiling
        return not (ceiling.elpd < elpd and ceiling.log_evidence + self.log_prior[at] < evidence - NEGLIGIBLE)

    def _could_matter(self, rows: list[int]) -> list[int]:
        wanted = [at for at in rows if self._is_open(at) and at not in self._estimated]
        wanted = [at for at in wanted if self.outcomes[at].ceiling.elpd < math.inf]
        wanted = [at for at in wanted if has_estimate(self.outcomes[at].problem)]
        tasks = [(each.problem, each.fit, each.blocks) for each in map(self.outcomes.__getitem__, wanted)]
        for position, found in self.workers.attempt(estimate, tasks):
            if not isinstance(found, Exception):
                self.outcomes[wanted[position]] = replace(self.outcomes[wanted[position]], estimate=found)
        self._estimated.update(wanted)
        return [at for at in rows if self._is_open(at)]

    def _retry(self, rows: list[int]) -> None:
        """With another seed and a longer warm-up, unless the user's own number of draws was too small."""

        def is_wanted(outcome: Outcome) -> bool:
            if outcome.is_sampled:
                return (
                    not outcome.is_ranked
                    and self.settings.draws is None
                    and "retried" not in outcome.recovered.result.attrs
                )
            return not isinstance(outcome.posterior, InputError | None)

        missing = [
            at for at in rows if self.outcomes[at].posterior is not None and not self.outcomes[at].is_ranked
        ]
        self._sample([at for at in self._could_matter(missing) if is_wanted(self.outcomes[at])], again=True)

    def _sample(self, rows: list[int], *, again: bool = False) -> None:
        self.bar.total += len(rows)
        stored = {
            at: each for at in rows if not again and (each := self.folder.read_posterior(at)) is not None
        }
        for at, result in stored.items():
            self._keep(at, result)
        waiting, workers = [at for at in rows if at not in stored], self.workers
        cores = workers.cores if len(waiting) < 3 and workers.client is None else 1
        settings = replace(self.settings, tune=self.settings.tune * _RETRY_TUNE) if again else self.settings
        tasks = [
            (
                each.problem,
                first_guess(each.problem, each.fit) if isinstance(each.fit, Fit) else each.problem.start,
                settings,
                each.blocks,
                self.folder.seed + again,
                cores,
            )
            for each in map(self.outcomes.__getitem__, waiting)
        ]
        for position, outcome in Workers(workers.cores, workers.client).attempt(sample_and_score, tasks):
            if not isinstance(outcome, Exception):
                outcome.attrs |= {"retried": 1} if again else {}
                self.folder.write_posterior(waiting[position], outcome)
            self._keep(waiting[position], outcome)

    def _keep(self, at: int, result: xr.DataTree | Exception) -> None:
        problem = self.outcomes[at].problem
        if not isinstance(result, Exception):
            result = with_data(result, problem, Record.of(problem, "nuts"), self._observed)
        self.outcomes[at] = replace(self.outcomes[at], posterior=result)
        self.bar.update()
