"""Several models of one alignment, sampled and ranked."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from bayeslie.catalogue.model import Description, ModelLike
from bayeslie.catalogue.strings import JOINT_RATES
from bayeslie.comparison.criteria import Blocks, block_numbers
from bayeslie.comparison.finished import are_posteriors, compare_finished
from bayeslie.comparison.lineages import PriorOverModels
from bayeslie.comparison.outcome import Outcome
from bayeslie.comparison.result import Comparison, ModelPrior, masses
from bayeslie.comparison.sampling import Sampling
from bayeslie.comparison.select import warn_of
from bayeslie.data import AlignmentSource
from bayeslie.data.partitions import PartitionSource
from bayeslie.errors import InputError, check_count
from bayeslie.inference.mcmc.driver import check_size
from bayeslie.inference.ml.many import fit_all
from bayeslie.inference.ml.maximum import refit
from bayeslie.inference.prepare import Trees, prepare_each
from bayeslie.inference.runtime.folder import Folder
from bayeslie.inference.runtime.settings import Settings
from bayeslie.inference.runtime.workers import Workers, working
from bayeslie.inference.selection.finalists import choose_finalists
from bayeslie.inference.selection.search import search_models
from bayeslie.likelihood.build import build_problems, expand
from bayeslie.likelihood.inputs import Inputs, Outgroup
from bayeslie.likelihood.parameters import Priors
from bayeslie.likelihood.problem import Problem
from bayeslie.results.fit import Fit
from bayeslie.results.storage import PathLike
from bayeslie.seeds import Seed, choose_seed

if TYPE_CHECKING:
    from distributed import Client

_FIRST_DRAWS = 650

type PriorsByModel = Priors | Callable[[Description], Priors] | None


class _Candidates(NamedTuple):
    labels: list[str]
    problems: list[Problem]
    fits: list[Fit] | None = None  # if a search has made them
    finalists: list[str] | None = None
    contrast: Sequence[str] = ()  # sampled whatever screening says


def _listed(
    by_tree: dict[str, Inputs], labelled: dict[str, Description], priors: PriorsByModel
) -> _Candidates:
    problems = [
        each for inputs in by_tree.values() for each in build_problems(inputs, labelled.values(), priors)
    ]
    return _Candidates([_on_tree(label, name) for name in by_tree for label in labelled], problems)


def _on_tree(label: str, tree: str) -> str:
    return f"{label} @ {tree}" if tree else label


def _searched(
    by_tree: dict[str, Inputs], partitions: PartitionSource | None, priors: PriorsByModel, progressbar: bool
) -> _Candidates:
    labels, problems, fits, finalists, contrast = list[str](), [], [], [], []
    for name, inputs in by_tree.items():
        search = search_models(inputs, partitions, "bic", progressbar)
        chosen = choose_finalists(search)
        own = {model: _on_tree(label, name) for model, label in search.labels.items()}
        labels += own.values()
        finalists += [own[model] for model in chosen.models]
        contrast += [own[model] for model in chosen.contrast]
        problems += (built := build_problems(search.inputs, own, priors))
        fits += [
            _under(problem, search.trials.fits[model]) for problem, model in zip(built, own, strict=True)
        ]
    return _Candidates(labels, problems, fits, finalists, contrast)


def _under(problem: Problem, found: Fit) -> Fit:
    """The search knows no priors, so a value that they fix is put in afterwards."""
    is_held = len(problem.without_prior.free) < len(found.problem.free)
    return refit(problem, found) if is_held else replace(found, problem=problem.without_prior)


def _named(
    models: ModelLike | Iterable[ModelLike] | None,
    rates: str | Iterable[str] | None,
    root_frequencies: str | None,
    partitions: PartitionSource | None,
) -> dict[str, Description]:
    variants = rates if rates is None else [rates] if isinstance(rates, str) else list(rates)
    labelled = expand("all" if models is None else models, variants, root_frequencies, partitions)
    if models is None and partitions is None:
        for name, variant in itertools.product(("RBH", "SBH", "BH"), variants or JOINT_RATES):
            # Those that cannot take an option are left out.
            with contextlib.suppress(InputError):
                labelled |= expand(name, variant, root_frequencies, None)
    return labelled


def compare(
    alignment: AlignmentSource,
    models: ModelLike | Iterable[ModelLike] | None = None,
    *,
    tree: Trees | None = None,
    rates: str | Iterable[str] | None = None,
    priors: PriorsByModel = None,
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
        Models and sets, and the variants of site rates to cross them with. By default, a search chooses
        the substitution model, the site model and the lineages, and its finalists are screened and sampled.
        With `rates` or `root_frequencies` alone, the models are the sets "all" and "joint", screened.
    tree
        One tree, or several in a list, a dict or a file. Each model then has a row on each tree.
    priors
        As for `sample`, or a function from a model to its priors.
    model_prior
        Prior weights of the models: a dict, in which a missing model has one, or a function of the model.
    screen
        Sample only the models that could be first by elpd, or hold 1% of the probability.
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
    searches = models is None and rates is None and root_frequencies is None
    labelled = {} if searches else _named(models, rates, root_frequencies, partitions)
    with working():
        by_tree = prepare_each(alignment, tree, outgroup)
        blocks = block_numbers(blocks, next(iter(by_tree.values())).alignment.n_sites)
        labels, problems, found, finalists, contrast = (
            _searched(by_tree, partitions, priors, progressbar)
            if searches
            else _listed(by_tree, labelled, priors)
        )
        by_label = {label: each.model for label, each in zip(labels, problems, strict=True)}
        given, rows = masses(model_prior, by_label, 1.0), [labels.index(each) for each in finalists or labels]
        prior = PriorOverModels(dict(zip(labels, problems, strict=True)), given, finalists)
        check_size(max((problems[at] for at in rows), key=lambda problem: len(problem.start)), settings)
        store = Folder(folder, problems, settings, blocks, random_seed)
        fits = found or fit_all(problems, workers, store, progressbar, n_trees=len(by_tree))
        outcomes = [Outcome(problem, fit, None, blocks) for problem, fit in zip(problems, fits, strict=True)]
        sampling = Sampling(outcomes, prior.logs.to_numpy(), settings, workers, store, progressbar)
        screens = models is None if screen is None else screen
        outcomes = sampling.run(sorted(rows), [labels.index(each) for each in contrast] if screens else rows)
        result = Comparison(dict(zip(labels, outcomes, strict=True)), given, finalists)
    warn_of(result.doubts)
    return result
