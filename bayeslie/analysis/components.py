"""The components of a mixture: which of them each site follows, and labels that keep their meaning."""

import numpy as np
import xarray as xr
from scipy.special import softmax

from bayeslie.errors import InputError, check_count
from bayeslie.likelihood.label_switching import relabelled
from bayeslie.likelihood.transitions import NO_WEIGHTS
from bayeslie.results.draws import Draws
from bayeslie.results.fit import Fit
from bayeslie.results.labelled import labelled
from bayeslie.results.labels import BY_DRAW
from bayeslie.results.recover import Posterior, recover
from bayeslie.seeds import Seed, make_generator


def _draws(posterior: Posterior) -> Draws:
    """Our own samplers keep one labelling, and PyMC's chains may each have another."""
    draws = posterior.draws
    is_raw = posterior.record.sampler == "pymc"
    return Draws(draws.problem, relabelled(draws.problem, draws.values)) if is_raw else draws


def component_probabilities(
    result: Fit | xr.DataTree, *, draws: int = 200, random_seed: Seed = 0
) -> xr.DataArray:
    """The probability that each site follows each component of a mixture, by ``site`` and ``component``.

    A fit gives it at the estimates, and a posterior gives its mean over so many `draws`. With partitions, a
    site's components are those of its own part.
    """
    if isinstance(result, Fit):
        chosen = Draws(result.problem, result.values[None])
    else:
        every = _draws(recover(result))
        chosen = every.choose(min(check_count("draws", draws), len(every)), make_generator(random_seed))
    model, alignment = chosen.problem.model, chosen.problem.sites.alignment
    size = max(len(each.members) for each in model.part_models)
    if size == 1:
        raise InputError(f'{model} is not a mixture, as "MIX{{HKY,HKY}}+G4" is.')
    totals = np.zeros((alignment.n_sites, size))
    for problem, values in chosen:
        work = problem.workspace.forward(values)
        for part in problem.parts:
            logs = [
                each.evaluate(work, part.sites, False, NO_WEIGHTS, np.zeros(len(work)))[1]
                for each in part.transitions.components()
            ]
            totals[part.columns, : len(logs)] += softmax(logs, axis=0).T[part.sites.alignment.site_pattern]
    labels = {"site": np.arange(1, alignment.n_sites + 1), "component": np.arange(1, size + 1)}
    return xr.DataArray(totals / len(chosen), labels, name="probability")


def relabel(result: xr.DataTree) -> xr.DataTree:
    """A copy of the result of `pm.sample` on a mixture, in which a component means the same in every draw.

    Equal components can change labels between chains and within one, which spoils their means and R-hats.
    bayeslie's own samplers need no such step.
    """
    posterior = recover(result)
    named = labelled(posterior.problem, _draws(posterior).describe(), BY_DRAW)
    variables = posterior.variables
    result = result.copy()
    result["posterior"] = variables.assign(
        {name: each.variable for name, each in named.items() if name in variables}
    )
    return result
