"""Tests among given trees, by resampling their sites' log-likelihoods."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_ndtr, ndtr, ndtri

from bayeslie.catalogue.model import ModelLike
from bayeslie.comparison.select import warn_of
from bayeslie.data import AlignmentSource
from bayeslie.data.partitions import PartitionSource
from bayeslie.errors import InputError, check_count
from bayeslie.inference.ml.maximum import fit
from bayeslie.inference.prepare import Trees, prepare_each
from bayeslie.inference.runtime.workers import working
from bayeslie.likelihood.build import build_problems, single_model
from bayeslie.likelihood.inputs import Outgroup
from bayeslie.likelihood.transitions import NO_WEIGHTS
from bayeslie.seeds import Seed, make_generator

_SCALES = np.linspace(0.5, 1.4, 10)
_MOST_PATTERNS = 2000  # past this, the resampled sums are as good as normal, and are drawn so
_AT_ONCE = 1000
_TIE = 1e-3


def _resample(
    logs: np.ndarray, counts: np.ndarray, scale: float, replicates: int, generator: np.random.Generator
) -> np.ndarray:
    """The trees' total log-likelihoods (replicate, tree) in alignments `scale` times as long."""
    size, proportions = round(scale * counts.sum()), counts / counts.sum()
    if len(counts) > _MOST_PATTERNS:
        covariance = np.cov(logs, aweights=proportions, ddof=0)
        return generator.multivariate_normal(
            size * logs @ proportions, size * covariance, replicates, method="eigh"
        )
    batches = np.diff([*range(0, replicates, _AT_ONCE), replicates])
    return np.concatenate([generator.multinomial(size, proportions, batch) @ logs.T for batch in batches])


def _wins(totals: np.ndarray) -> np.ndarray:
    """Trees that tie, as those do whose differing edges have length zero, share a win."""
    best = totals >= totals.max(axis=1, keepdims=True) - _TIE
    return (best / best.sum(axis=1, keepdims=True)).mean(axis=0)


def _approximately_unbiased(proportions: np.ndarray, replicates: int) -> float:
    """Shimodaira (2002): at scale r a tree wins with chance Phi(-d r^0.5 - c / r^0.5); p is Phi(c - d)."""
    design, usable = np.column_stack([_SCALES**0.5, _SCALES**-0.5]), (proportions > 0) & (proportions < 1)
    if np.sum(np.minimum(proportions, 1 - proportions) * replicates >= 3) < 2:
        return float(proportions[5])

    def loss(pair: np.ndarray) -> float:
        return (
            -(proportions @ log_ndtr(-design @ pair) + (1 - proportions) @ log_ndtr(design @ pair))
            * replicates
        )

    distance, curvature = minimize(
        loss, np.linalg.lstsq(design[usable], -ndtri(proportions[usable]))[0], method="Nelder-Mead"
    ).x
    return float(ndtr(curvature - distance))


def resampling_tests(
    logs: np.ndarray, counts: np.ndarray, replicates: int, generator: np.random.Generator
) -> dict[str, np.ndarray]:
    """From log-likelihoods shaped (tree, pattern), and the patterns' counts."""
    totals = logs @ counts
    best, logs = totals.argmax(), logs - logs[totals.argmax()]
    drawn = [_resample(logs, counts, scale, replicates, generator) for scale in _SCALES]
    centred, other = drawn[5] - drawn[5].mean(axis=0), np.full(len(totals), best)
    other[best] = np.argsort(totals)[-2] if np.argsort(totals)[-1] == best else np.argsort(totals)[-1]
    behind = totals[other] - totals - _TIE
    proportions = np.array([_wins(each) for each in drawn])
    return {
        "log_likelihood": totals,
        "difference": totals - totals[best],
        "rell": proportions[5],
        "kh_p": (centred[:, other] - centred >= behind).mean(axis=0),
        "sh_p": (centred.max(axis=1, keepdims=True) - centred >= behind).mean(axis=0),
        "au_p": np.array([_approximately_unbiased(each, replicates) for each in proportions.T]),
    }


def tree_tests(
    alignment: AlignmentSource,
    trees: Trees,
    model: ModelLike = "GTR+G4",
    *,
    outgroup: Outgroup = None,
    root_frequencies: str | None = None,
    partitions: PartitionSource | None = None,
    replicates: int = 10_000,
    random_seed: Seed = 0,
) -> pd.DataFrame:
    """Fit a model on each of several trees, given as a list, a dict or a file, and test them.

    `rell` is the fraction of resampled alignments in which a tree is best. A small p-value rejects it: `kh_p`
    (Kishino-Hasegawa, one-sided against the best other tree), `sh_p` (Shimodaira-Hasegawa) or `au_p`
    (approximately unbiased). Only the last two allow for the best tree having been chosen by the data.
    """
    model, generator = single_model(model, root_frequencies, partitions), make_generator(random_seed)
    check_count("replicates", replicates, least=100)
    with working():
        by_tree = prepare_each(alignment, [] if trees is None else trees, outgroup)
        if len(by_tree) < 2:
            raise InputError("The tests need at least two trees.")
        fits = [fit(build_problems(inputs, [model], None)[0]) for inputs in by_tree.values()]
        logs = np.array([each.problem.evaluate(each.values, NO_WEIGHTS)[2] for each in fits])
        table = pd.DataFrame(
            resampling_tests(logs, fits[0].problem.counts, replicates, generator),
            pd.Index(by_tree, name="tree"),
        )
    table["converged"] = [each.converged for each in fits]
    if not table["converged"].all():
        table[["rell", "kh_p", "sh_p", "au_p"]] = np.nan
    warn_of(
        [
            f"The fit on {name} has not converged, so nothing is tested."
            for name in table.index[~table["converged"]]
        ]
    )
    return table
