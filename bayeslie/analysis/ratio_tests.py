"""Likelihood-ratio tests of nested models, by the chi-square and a parametric bootstrap."""

import itertools
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from bayeslie.catalogue import expand_models
from bayeslie.catalogue.model import Description, ModelLike
from bayeslie.catalogue.nesting import nesting_order
from bayeslie.data import AlignmentSource, TreeSource
from bayeslie.errors import ConvergenceWarning, InputError, check_count, check_proportion
from bayeslie.inference.ml.maximum import fit
from bayeslie.inference.prepare import prepare
from bayeslie.inference.runtime.workers import Workers, working
from bayeslie.likelihood.build import build_problems
from bayeslie.likelihood.inputs import Inputs, Outgroup
from bayeslie.progress import progress
from bayeslie.results.fit import Fit
from bayeslie.seeds import Seed, choose_seed

if TYPE_CHECKING:
    from distributed import Client

_ASSUMPTIONS = {("GTR", "RBH"): "homogeneity", ("RBH", "SBH"): "reversibility", ("SBH", "BH"): "stationarity"}


def _assumption(null: Description, alternative: Description) -> str:
    """What a step along the chain from GTR to BH tests."""
    steps = {
        (simple.substitution.name, rich.substitution.name)
        for simple, rich in zip(null.members, alternative.members, strict=False)
    }
    return _ASSUMPTIONS.get(steps.pop(), "") if len(steps) == 1 else ""


def _fit_pair(inputs: Inputs, models: Iterable[Description]) -> tuple[Fit, Fit]:
    simple, rich = build_problems(inputs, models, None)
    null = fit(simple)
    return null, fit(rich, [null])


def _statistic(null: Fit, alternative: Fit) -> float:
    return max(2 * (alternative.log_likelihood - null.log_likelihood), 0.0)


def _replicate(
    inputs: Inputs, null: Fit, models: tuple[Description, Description], seed: tuple[int, ...]
) -> float:
    alignment = null.problem.replicate(null.values, np.random.default_rng(seed))
    return _statistic(*_fit_pair(inputs.of(alignment), models))


def likelihood_ratio_tests(
    alignment: AlignmentSource,
    models: str | Iterable[ModelLike] = ("GTR+I2", "RBH+I2", "SBH+I2", "BH+I2"),
    *,
    tree: TreeSource | None = None,
    outgroup: Outgroup = None,
    replicates: int = 199,
    level: float = 0.05,
    cores: int | None = None,
    client: "Client | None" = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Test each model against the next, in which it must be nested. There is a row for each test.

    `chi2_p` is the usual approximation. `bootstrap_p` is the rank of the statistic among those of
    `replicates` alignments drawn from the fitted null, with the data's gaps. Either can be too small where
    optima lie on the boundary, so the verdict, `rejected`, needs both to be at most `level`. With no
    replicates, or if a fit has not converged, there is no verdict.
    """
    chain = expand_models(models)
    _check_chain(chain, check_count("replicates", replicates, least=0), level)
    inputs, seed, workers = (
        prepare(alignment, tree, outgroup),
        choose_seed(random_seed),
        Workers(cores, client),
    )
    _check_nested(chain, inputs)
    rows = []
    with working(), progress(replicates * (len(chain) - 1), "bootstrap", "fits", progressbar) as bar:
        for step, labels in enumerate(itertools.pairwise(chain)):
            pair = chain[labels[0]], chain[labels[1]]
            null, alternative = _fit_pair(inputs, pair)
            statistic, df = _statistic(null, alternative), alternative.n_parameters - null.n_parameters
            converged = null.converged and alternative.converged
            if not converged:
                warnings.warn(f"{' or '.join(labels)} has not converged.", ConvergenceWarning, 2)
            tasks = [(inputs, null, pair, (seed, step, each)) for each in range(replicates * converged)]
            drawn = np.array(workers.map(_replicate, tasks, bar))
            # Statistics that are zero but for the optimiser's tolerance are ties.
            p_value = (1 + np.sum(drawn >= statistic - 1e-3)) / (1 + len(drawn)) if tasks else np.nan
            chi2_p = chdtrc(df, statistic) if df > 0 else np.nan
            rows.append(
                {
                    "null": labels[0],
                    "alternative": labels[1],
                    "assumption": _assumption(*pair),
                    "null_log_likelihood": null.log_likelihood,
                    "statistic": statistic,
                    "df": df,
                    "chi2_p": chi2_p,
                    "bootstrap_p": p_value,
                    "rejected": np.fmax(p_value, chi2_p) <= level if tasks else pd.NA,
                }
            )
    table = pd.DataFrame(rows).astype({"rejected": "boolean"})
    table.attrs = {"tree_origin": str(alternative.problem.sites.origin), "random_seed": seed}
    return table


def _check_chain(chain: dict[str, Description], replicates: int, level: float) -> None:
    if len(chain) < 2:
        raise InputError("A likelihood-ratio test needs two different models, the simpler first.")
    check_proportion("level", level)
    if 0 < replicates < 1 / level - 1:
        raise InputError(f"{replicates} replicates can never reject at the level {level}; use more.")


def _check_nested(chain: dict[str, Description], inputs: Inputs) -> None:
    """Parts and groups are known only on the alignment and the tree."""
    resolved = [problem.model for problem in build_problems(inputs, chain.values(), None)]
    is_nested = nesting_order(resolved).diagonal(1)
    for (null, alternative), nested in zip(itertools.pairwise(chain), is_nested, strict=True):
        if not nested:
            raise InputError(f"{null} is not nested in {alternative}. Put the simpler first, or use compare.")
