"""Several models of one alignment, sampled and ranked."""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from bayeslie.catalogue.model import Description, ModelLike
from bayeslie.catalogue.strings import JOINT_RATES
from bayeslie.comparison.criteria import Blocks, block_numbers
from bayeslie.comparison.finished import are_posteriors, compare_finished
from bayeslie.comparison.outcome import Outcome, sample_and_score, with_data
from bayeslie.comparison.result import Comparison, ModelPrior, masses
from bayeslie.comparison.select import warn_of
from bayeslie.data import AlignmentSource
from bayeslie.data.partitions import PartitionSource
from bayeslie.errors import InputError, InterruptedWarning, check_count
from bayeslie.inference.mcmc.driver import check_size
from bayeslie.inference.ml.many import fit_all
from bayeslie.inference.ml.maximum import first_guess
from bayeslie.inference.prepare import Trees, prepare_each
from bayeslie.inference.runtime.folder import Folder
from bayeslie.inference.runtime.settings import Settings
from bayeslie.inference.runtime.workers import Workers, working
from bayeslie.likelihood.build import build_problems, expand
from bayeslie.likelihood.inputs import Outgroup
from bayeslie.likelihood.parameters import Priors
from bayeslie.likelihood.problem import Problem
from bayeslie.progress import progress
from bayeslie.results.fit import Fit, criteria
from bayeslie.results.labelled import observed_data
from bayeslie.results.record import Record
from bayeslie.results.storage import PathLike
from bayeslie.seeds import Seed, choose_seed

if TYPE_CHECKING:
    from distributed import Client

# AIC foretells LOO, and BIC the evidence. A model this far behind on both has about 1 / 1000 of the weight.
_SCREEN_MARGIN = 14.0
_FIRST_DRAWS = 650


def could_matter(
    problems: Sequence[Problem], fits: Sequence[Fit | Exception], log_prior: np.ndarray
) -> list[int]:
    """The models that screening cannot rule out."""
    scores, hopes = np.full((2, len(fits), 2), np.inf)
    for index, (problem, best) in enumerate(zip(problems, fits, strict=True)):
        hopes[index] = -np.inf
        if isinstance(best, Fit) and best.converged:
            # A prior that shrinks edges together can make their parameters cost as little as one unit of
            # AIC each, which is what they gain when they fit noise.
            extra = best.n_parameters - problem.n_central_parameters
            n_sites, penalty = problem.sites.alignment.n_observed_sites, np.array([0, -2 * log_prior[index]])
            hope = criteria(best.log_likelihood - extra / 2, problem.n_central_parameters, n_sites)
            scores[index], hopes[index] = penalty + np.array(
                [[best.aic, best.bic], [hope["aic"], hope["bic"]]]
            )
    return np.flatnonzero((hopes <= scores.min(axis=0) + _SCREEN_MARGIN).any(axis=1)).tolist()


def _sample_all(
    outcomes: dict[int, Outcome], settings: Settings, workers: Workers, folder: Folder, progressbar: bool
) -> dict[int, Outcome]:
    results: dict[int, xr.DataTree | Exception] = {
        index: stored for index in outcomes if (stored := folder.read_posterior(index)) is not None
    }
    waiting = [index for index in outcomes if index not in results]
    cores = workers.cores if len(waiting) < 3 and workers.client is None else 1
    tasks = [
        (
            each.problem,
            first_guess(each.problem, each.fit) if isinstance(each.fit, Fit) else each.problem.start,
            settings,
            each.blocks,
            folder.seed,
            cores,
        )
        for each in map(outcomes.__getitem__, waiting)
    ]
    try:
        with progress(len(outcomes), "sampling", "models", progressbar) as bar:
            bar.update(len(results))
            for position, result in Workers(workers.cores, workers.client).attempt(sample_and_score, tasks):
                index = waiting[position]
                results[index] = result
                if not isinstance(result, Exception):
                    folder.write_posterior(index, result)
                bar.update()
    except KeyboardInterrupt:
        if not results:
            raise
        warnings.warn(
            "Interrupted: the table ranks only the models that had finished.", InterruptedWarning, 3
        )
        results = dict.fromkeys(waiting, RuntimeError("interrupted")) | results
    observed = observed_data(next(iter(outcomes.values())).problem)
    for index, result in results.items():
        if not isinstance(result, Exception):
            problem = outcomes[index].problem
            results[index] = with_data(result, problem, Record.of(problem, "nuts"), observed)
    return {index: replace(each, posterior=results[index]) for index, each in outcomes.items()}


def compare(
    alignment: AlignmentSource,
    models: ModelLike | Iterable[ModelLike] | None = None,
    *,
    tree: Trees | None = None,
    rates: str | Iterable[str] | None = None,
    priors: Priors | Callable[[Description], Priors] | None = None,
    model_prior: ModelPrior = None,
    outgroup: Outgroup = None,
    root_frequencies: str | None = None,
    partitions: PartitionSource | None = None,
    screen: bool | None = None,
    blocks: Blocks = None,
    draws: int | None = None,
    tune: int = Settings.tune,
    chains: int = Settings.chains,
    target_accept: float | None = None,
    folder: PathLike | None = None,
    cores: int | None = None,
    client: "Client | None" = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Comparison:
    """Sample and fit each model, and rank them by leave-one-site-out cross-validation.

    Parameters
    ----------
    alignment
        Or a dict of finished posteriors by label, such as those of `sample_trees`, to rank as they are.
    models, rates
        Models and sets, and the variants of site rates to cross them with. By default, the sets "all" and
        "joint", screened.
    tree
        One tree, or several in a list, a dict or a file. Each model then has a row on each tree.
    priors
        As for `sample`, or a function from a model to its priors.
    model_prior
        Prior weights of the models: a dict, in which a missing model has one, or a function of the model.
    screen
        Fit every model by maximum likelihood, and sample only those that could matter.
    blocks
        Leave out whole blocks of sites, as in `loo`.
    folder
        Where to keep each finished fit. The same call resumes from it.
    cores, client
        The number of local cores, or a Dask client to use in their place. Neither changes the result.

    The other options are those of `sample`.
    """
    settings, workers = Settings(draws, tune, chains, target_accept, _FIRST_DRAWS), Workers(cores, client)
    if are_posteriors(alignment):
        unused = models, tree, rates, priors, outgroup, root_frequencies, partitions, screen, folder, client
        if any(each is not None for each in unused) or settings != Settings(first_draws=_FIRST_DRAWS):
            raise InputError("Posteriors are ranked as they are, so the options for sampling do not apply.")
        with working():
            result = compare_finished(
                alignment, model_prior, blocks, choose_seed(random_seed or 0), progressbar
            )
        warn_of(result.doubts)
        return result
    check_count("chains times draws", settings.chains * (settings.draws or _FIRST_DRAWS), least=25)
    variants = rates if rates is None else [rates] if isinstance(rates, str) else list(rates)
    labelled = expand("all" if models is None else models, variants, root_frequencies, partitions)
    if models is None and partitions is None:
        for name, variant in itertools.product(("RBH", "SBH", "BH"), variants or JOINT_RATES):
            # By default, those that cannot take an option are left out.
            with contextlib.suppress(InputError):
                labelled |= expand(name, variant, root_frequencies, None)
    with working():
        by_tree = prepare_each(alignment, tree, outgroup)
        problems = [
            each for inputs in by_tree.values() for each in build_problems(inputs, labelled.values(), priors)
        ]
        labels = [f"{label} @ {name}" if name else label for name in by_tree for label in labelled]
        prior = masses(
            model_prior, {label: each.model for label, each in zip(labels, problems, strict=True)}, 1.0
        )
        check_size(max(problems, key=lambda problem: len(problem.start)), settings)
        blocks = block_numbers(blocks, problems[0].sites.alignment.n_sites)
        store = Folder(folder, problems, settings, blocks, random_seed)
        fits = fit_all(problems, workers, store, progressbar, n_trees=len(by_tree))
        outcomes = {at: Outcome(problem, fits[at], None, blocks) for at, problem in enumerate(problems)}
        chosen = list(outcomes)
        if models is None if screen is None else screen:
            chosen = could_matter(problems, fits, np.log(prior.to_numpy() + 1e-300))
        outcomes |= _sample_all(
            {index: outcomes[index] for index in chosen}, settings, workers, store, progressbar
        )
        result = Comparison(dict(zip(labels, outcomes.values(), strict=True)), prior)
    warn_of(result.doubts)
    return result
