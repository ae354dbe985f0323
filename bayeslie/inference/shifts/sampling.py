"""The posterior of where on the tree the process changes."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayeslie.catalogue.model import ModelLike
from bayeslie.data import AlignmentSource, TreeSource
from bayeslie.errors import InputError, check_share
from bayeslie.inference.mcmc.chains import largest_rectangle
from bayeslie.inference.mcmc.convergence import diagnose_posterior, grown
from bayeslie.inference.mcmc.sampling import announce, check_size, mark_interrupted
from bayeslie.inference.runtime.settings import Settings
from bayeslie.inference.runtime.workers import interruptible, working
from bayeslie.inference.shifts.jumps import JumpChain, Space
from bayeslie.inference.shifts.search import Search, shift_inputs, shifts_of
from bayeslie.kernels import generators, process
from bayeslie.likelihood.heterogeneous import Grouped
from bayeslie.likelihood.inputs import Outgroup
from bayeslie.likelihood.parameters import Priors, check_priors_apply
from bayeslie.progress import progress, silent
from bayeslie.results.labelled import BY_DRAW, assemble, labelled, set_record
from bayeslie.results.record import Record
from bayeslie.seeds import choose_seed

_FIRST_DRAWS = 500


def _record(chain: JumpChain, problem: Grouped) -> tuple[np.ndarray, np.ndarray, float]:
    central, blocks = chain.space.values(chain.shifts, chain.point)
    root = slice(process.ROOT_FREQUENCIES, process.LENGTHS)
    if not central[root].any():
        central[root] = generators.rate_matrix(central)[1]
    return problem.spread(central, blocks), np.bincount(chain.shifts, minlength=len(blocks)), chain.value


def _result(problem: Grouped, records: list[list[Any]]) -> tuple[xr.DataTree, bool]:
    records = largest_rectangle(records)
    values, shifts, densities = (
        np.array([[draw[at] for draw in chain] for chain in records]) for at in range(3)
    )
    named = {"shift": (("edge",), shifts), "n_shifts": ((), shifts.sum(axis=-1))} | problem.describe(values)
    posterior = labelled(problem, named, BY_DRAW)
    convergence = diagnose_posterior(problem, posterior)
    statistics = labelled(problem, {"lp": ((), densities)}, BY_DRAW)
    return assemble(
        problem, posterior, statistics, convergence, Record.of(problem, "shifts")
    ), convergence.unmixed


@interruptible()
def _complete(
    runs: list[JumpChain], records: list[list[Any]], problem: Grouped, settings: Settings, bar: Any
) -> xr.DataTree:
    goal: int | None = settings.draws or settings.first_draws
    while goal:
        bar.total = goal * len(runs)
        for chain, own in zip(runs, records, strict=True):
            for _ in range(settings.tune * chain.hamiltonian.tuning):
                chain.advance()
            chain.hamiltonian.tuning = False
            while len(own) < goal:
                chain.advance()
                own.append(_record(chain, problem))
                bar.update()
        result, unmixed = _result(problem, records)
        goal = grown(goal, settings, len(problem.start)) if unmixed else None
    return result


def sample_shifts(
    alignment: AlignmentSource,
    model: ModelLike,
    *,
    tree: TreeSource | None = None,
    outgroup: Outgroup = None,
    share: str | None = None,
    root_frequencies: str | None = None,
    priors: Priors | None = None,
    p_no_shift: float = 0.5,
    draws: int | None = None,
    tune: int = 100,
    chains: int = Settings.chains,
    random_seed: Any = None,
    progressbar: bool = True,
    prior_only: bool = False,
) -> xr.DataTree:
    """Sample where the process shifts, and how often, by reversible jumps.

    At a shift, an edge and all below it take a new matrix from the prior. Each edge has one independently,
    with the chance that leaves the whole tree homogeneous with probability `p_no_shift`. `share` is as for
    `Heterogeneous`, and the other options as for `sample`.

    Returns
    -------
    xarray.DataTree
        The mean of the posterior's ``shift`` is each edge's probability of a shift. It also has
        ``n_shifts``, and each edge's ``rate_matrix`` and ``frequencies``.
    """
    settings, seed = Settings(draws, tune, chains, first_draws=_FIRST_DRAWS), choose_seed(random_seed)
    check_share("p_no_shift", p_no_shift)
    with working(), progress(0, "shifts", "draws", progressbar) as bar:
        sites, base = shift_inputs(alignment, model, tree, outgroup, share, root_frequencies, True)
        label, priors = f"{base.model.name} with shifts", dict(priors or {})
        problem = Grouped(
            sites, replace(base.with_free_root(), assignment=sites.tree.edge_labels, label=label), priors
        )
        check_size(problem, settings)
        if not any(each.dims[:1] == ("edge",) and each.simplex for each in problem.free):
            raise InputError("The rate matrix is fixed, so it cannot shift.")
        search = Search(sites, base, "bic", nested=True)
        check_priors_apply(priors, search.by_edge.parameters)
        found: tuple[int, ...] = ()
        centre = search.by_edge.centre.start
        if not prior_only:
            found = shifts_of(sites.tree, search.run(silent()))
            centre = search.fits[(0,) * sites.tree.n_edges].values
        space, chance = (
            Space(sites, base, priors, centre, found, prior_only),
            1 - p_no_shift ** (1 / sites.tree.n_edges),
        )
        # The chains start apart: all but the first have one shift more than the search found.
        toggled = np.random.default_rng(seed).integers(sites.tree.n_edges, size=settings.chains).tolist()
        starts = [found, *(tuple(sorted({*found} | {edge})) for edge in toggled[1:])]
        runs = [JumpChain(space, start, chance, (seed, number)) for number, start in enumerate(starts)]
        records: list[list[Any]] = [[] for _ in runs]
        try:
            result = _complete(runs, records, problem, settings, bar)
        except KeyboardInterrupt:
            if not any(records):
                raise
            result = mark_interrupted(_result(problem, records)[0])
    result.attrs |= {
        "random_seed": seed,
        "prior_only": int(prior_only),
        "jumps": sum(each.n_jumps for each in runs),
    }
    set_record(result, Record.of(problem, "shifts", prior_only=prior_only, p_no_shift=p_no_shift))
    announce(result, progressbar)
    return result
