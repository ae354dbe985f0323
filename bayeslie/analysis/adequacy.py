"""Posterior predictive checks: could the model have made this alignment?"""

import math
from collections.abc import Sequence

import numpy as np
import xarray as xr

from bayeslie.analysis.realisations import Fitted, realisations
from bayeslie.analysis.symmetry import bowker, divergence_matrices
from bayeslie.comparison.result import Weights
from bayeslie.data import Alignment
from bayeslie.data.alphabet import UNKNOWN
from bayeslie.errors import check_count, check_proportion
from bayeslie.inference.runtime.workers import working
from bayeslie.seeds import Seed, make_generator

# For each statistic, whether only large values count against the model.
STATISTICS = {"composition": True, "bowker": True, "multinomial": False, "diversity": False}
_MOST_PAIRED_TAXA = 100


def statistics(alignment: Alignment, taxa: Sequence[str] = ()) -> list[float]:
    """In the order of `STATISTICS`, for an alignment with no ambiguous base but the unknown one.

    Pairs are chosen by the order of `taxa`, which is by default the alignment's.
    """
    taxa = taxa or alignment.taxa
    present = alignment.patterns[..., None] == np.array([1, 2, 4, 8], np.uint8)
    has_data = present.any(axis=(0, 2))
    present, counts = present[:, has_data], alignment.counts[has_data]
    table = np.einsum("tpb,p->tb", present, counts)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    paired = alignment.take(taxa[:: -(-alignment.n_taxa // _MOST_PAIRED_TAXA)])
    return [
        ((table - expected) ** 2 / np.maximum(expected, 1e-300)).sum(),
        bowker(divergence_matrices(paired))[0].max(),
        counts @ np.log(counts / counts.sum()),
        present.any(axis=0).sum(axis=1) @ counts / counts.sum(),
    ]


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
    data = drawn[0][0].sites.alignment
    with working():
        observed = np.array(
            statistics(
                Alignment(data.taxa, np.where(np.bitwise_count(data.states) == 1, data.states, UNKNOWN))
            )
        )
        replicated = np.array(
            [statistics(problem.replicate(values, generator), data.taxa) for problem, values in drawn]
        )
    above, below = (
        (1 + (sign * (replicated - observed) > -1e-9).sum(axis=0)) / (1 + len(drawn)) for sign in (1, -1)
    )
    p_values = np.where(list(STATISTICS.values()), above, np.minimum(2 * np.minimum(above, below), 1))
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
