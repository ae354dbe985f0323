"""The posterior of one model on one topology."""

import xarray as xr

from bayeslie.catalogue.model import ModelLike
from bayeslie.data import AlignmentSource, TreeSource
from bayeslie.data.partitions import PartitionSource
from bayeslie.inference.mcmc.driver import announce, check_size, drive
from bayeslie.inference.mcmc.sampling import NutsSampler
from bayeslie.inference.ml.maximum import first_guess
from bayeslie.inference.prepare import build_problem
from bayeslie.inference.runtime.checkpoint import Checkpoint
from bayeslie.inference.runtime.settings import Settings, count_cores
from bayeslie.inference.runtime.workers import working
from bayeslie.likelihood.inputs import Outgroup
from bayeslie.likelihood.parameters import Priors
from bayeslie.progress import progress
from bayeslie.results.storage import PathLike
from bayeslie.seeds import Seed


def sample(
    alignment: AlignmentSource,
    model: ModelLike,
    *,
    tree: TreeSource | None = None,
    priors: Priors | None = None,
    outgroup: Outgroup = None,
    root_frequencies: str | None = None,
    partitions: PartitionSource | None = None,
    draws: int | None = None,
    tune: int = Settings.tune,
    chains: int = Settings.chains,
    cores: int | None = None,
    target_accept: float | None = None,
    random_seed: Seed = None,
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
        A file in which to keep the draws every 30 seconds. The same call goes on from it, and ends
        with the draws of an unbroken run.

    Returns
    -------
    xarray.DataTree
        For ArviZ, `loo` and `waic`. Its `attrs` hold the `tree` with mean branch lengths, whether it
        `converged`, and the `verdict` in words, which is a `ConvergenceWarning` if it did not. After
        Ctrl-C or SIGTERM it holds the draws so far, and says that it was `interrupted`.
    """
    settings, cores = Settings(draws, tune, chains, target_accept), count_cores(cores)
    with working():
        problem = build_problem(alignment, model, tree, outgroup, priors, root_frequencies, partitions, cores)
        check_size(problem, settings)
        options = {"sampler": "nuts", "prior_only": bool(prior_only)}
        store = Checkpoint(checkpoint, problem, settings, random_seed, options)
        start = problem.start if prior_only else first_guess(problem)
        sampler = NutsSampler(problem, start, settings, store.seed, prior_only=prior_only)
        with progress(0, problem.model.name, "draws", progressbar) as bar:
            result = drive(sampler, cores, bar, store)
    announce(result, progressbar)
    return result
