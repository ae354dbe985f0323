"""Posterior predictive checks: could the model have made this alignment?"""

import math

import numpy as np
import xarray as xr

from bayeslie.analysis.realisations import Fitted, realisations
from bayeslie.comparison.checks import STATISTICS, check
from bayeslie.comparison.result import Weights
from bayeslie.errors import check_count, check_proportion
from bayeslie.inference.runtime.workers import working
from bayeslie.seeds import Seed, make_generator


def predictive_checks(
    result: Fitted,
    *,
    draws: int = 200,
    level: float = 0.05,
    weights: Weights = None,
    random_seed: Seed = 0,
) -> xr.DataTree:
    """Set the alignment beside replicates from a posterior, a fit, or a comparison averaged by its `weights`.

    Replicates have the data's gaps. The statistics are the chi-square of ``composition`` across taxa, the
    largest ``bowker`` statistic of any pair (of at most 100 taxa), the log ``multinomial`` likelihood of the
    patterns, and the ``diversity``: the mean number of different bases at a site.

    Returns
    -------
    xarray.DataTree
        ``posterior_predictive`` and ``observed_data`` are for `az.plot_ppc_tstat`. ``summary`` has each
        statistic's ``p`` and whether it ``passed``: one-sided for the first two, two-sided for the others.
    """
    check_count("draws", draws, least=math.ceil(2 / check_proportion("level", level)))
    generator = make_generator(random_seed)
    drawn = realisations(result, draws, weights, generator)
    with working():
        observed, replicated, p_values = check(drawn, generator)
    summary = {
        "observed": observed,
        "expected": replicated.mean(axis=0),
        "sd": replicated.std(axis=0, ddof=1),
    }
    summary |= {"p": p_values, "passed": p_values > level}
    labels = {"chain": [0], "draw": np.arange(len(drawn)), "alignment": [0]}
    groups = {
        "posterior_predictive": xr.Dataset(
            {
                name: (tuple(labels), column[None, :, None])
                for name, column in zip(STATISTICS, replicated.T, strict=True)
            },
            labels,
        ),
        "observed_data": xr.Dataset(
            {name: ("alignment", [value]) for name, value in zip(STATISTICS, observed, strict=True)},
            {"alignment": [0]},
        ),
        "summary": xr.Dataset(
            {name: ("statistic", each) for name, each in summary.items()}, {"statistic": list(STATISTICS)}
        ),
    }
    return xr.DataTree.from_dict(groups)
