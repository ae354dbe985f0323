"""Likelihood-ratio tests of nested models, by the chi-square and a parametric bootstrap."""

import itertools
import warnings
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from bayeslie.catalogue import expand_models
from bayeslie.catalogue.model import Description, ModelLike
from bayeslie.catalogue.nesting import nesting_order
from bayeslie.catalogue.partitioned import Partitioned
from bayeslie.catalogue.records import to_record
from bayeslie.data import AlignmentSource, TreeSource
from bayeslie.errors import ConvergenceWarning, InputError, check_count, check_proportion
from bayeslie.inference.ml.maximum import fit, refit
from bayeslie.inference.prepare import prepare
from bayeslie.inference.runtime.workers import Workers, working
from bayeslie.inference.site_models.enrich import Enriched, enrich, is_automatic, one_process
from bayeslie.likelihood.build import build_problems
from bayeslie.likelihood.inputs import Inputs, Outgroup
from bayeslie.progress import progress
from bayeslie.results.fit import Fit
from bayeslie.seeds import Seed, choose_seed

if TYPE_CHECKING:
    from distributed import Client

_ASSUMPTIONS = {("GTR", "RBH"): "homogeneity", ("RBH", "SBH"): "reversibility", ("SBH", "BH"): "stationarity"}
# Rates at zero in a fitted null would make the bootstrap's statistics too small.
_BARRIER = 0.5

type Pair = tuple[Description, Description]


def _assumption(null: Description, alternative: Description) -> str:
    """What a step along the chain from GTR to BH tests."""
    steps = {
        (simple.substitution.name, rich.substitution.name)
        for simple, rich in zip(null.members, alternative.members, strict=False)
    }
    return _ASSUMPTIONS.get(steps.pop(), "") if len(steps) == 1 else ""


class Step:
    """One test: the fits of a null and an alternative, under the site model that it stands on.

    An enriched model has too many maxima to search anew, so it is fitted from `source`, a fit with the same
    parts and components.
    """

    def __init__(self, inputs: Inputs, models: Pair, source: Fit | None = None) -> None:
        self.inputs, self.models, self.is_enriched = inputs, models, source is not None
        simple, rich = build_problems(inputs, models, None)
        if source is None:
            self.null = fit(simple)
            self.alternative = fit(rich, [self.null])
            return
        null = refit(simple, source, _BARRIER)
        self.null, self.alternative = null, refit(rich, null, _BARRIER)
        # The alternative may have found better components, which are no credit to its lineages.
        while (
            null := refit(simple, self.alternative, _BARRIER)
        ).log_likelihood > self.null.log_likelihood + 0.5:
            fits = self.alternative, refit(rich, null, _BARRIER)
            self.null, self.alternative = null, max(fits, key=lambda each: each.log_likelihood)

    @property
    def statistic(self) -> float:
        return max(2 * (self.alternative.log_likelihood - self.null.log_likelihood), 0.0)

    @property
    def df(self) -> int:
        return self.alternative.n_parameters - self.null.n_parameters

    @property
    def converged(self) -> bool:
        return self.null.converged and self.alternative.converged

    def replicate(self, seed: tuple[int, ...]) -> float:
        """The statistic of an alignment that is drawn from the fitted null."""
        alignment = self.null.problem.replicate(self.null.values, np.random.default_rng(seed))
        return Step(self.inputs.of(alignment), self.models, self.null if self.is_enriched else None).statistic


def _lineages(model: Description) -> tuple[object, ...]:
    return model.lineage_key, {(each.substitution.joint, each.free_root) for each in model.members}


def _sites(model: Description) -> tuple[object, ...]:
    parts = model.partitions if isinstance(model, Partitioned) else {}
    return [each.sites.tobytes() for each in parts.values()], [
        len(each.members) for each in model.part_models
    ]


def steps(inputs: Inputs, chain: Iterable[Description], *, enriches: bool) -> Iterator[Step]:
    """Only a test about lineages is enriched, and tests with the same sites and substitutions alike."""
    found: dict[str, Enriched] = {}
    for pair in itertools.pairwise(each.resolved(inputs.alignment) for each in chain):
        if not enriches or _lineages(pair[0]) == _lineages(pair[1]) or _sites(pair[0]) != _sites(pair[1]):
            yield Step(inputs, pair)
            continue
        if (key := repr(to_record(one_process(pair[0])) | {"label": None})) not in found:
            found[key] = enrich(inputs, pair[0])
        enrichment, source = found[key]
        models = enrichment(pair[0]), enrichment(pair[1])
        # Unlike site rates can leave them not nested, and the test is then about sites too.
        if enrichment.is_empty or not _is_nested(models, inputs).all():
            yield Step(inputs, pair)
            continue
        yield (step := Step(inputs, models, source))
        if _assumption(*pair):
            found[key] = Enriched(enrichment, step.alternative)


def likelihood_ratio_tests(
    alignment: AlignmentSource,
    models: str | Iterable[ModelLike] = ("GTR+I2", "RBH+I2", "SBH+I2", "BH+I2"),
    *,
    tree: TreeSource | None = None,
    outgroup: Outgroup = None,
    site_model: str | None = "auto",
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

    Where two models differ in their lineages, `site_model="auto"` gives both the rate classes, parts and
    mixture components that the null needs, and the column ``site_model`` names the result. None tests the
    models as they are written.
    """
    chain, enriches = expand_models(models), is_automatic(site_model)
    _check_chain(chain, check_count("replicates", replicates, least=0), level)
    inputs, seed, workers = (
        prepare(alignment, tree, outgroup),
        choose_seed(random_seed),
        Workers(cores, client),
    )
    _check_nested(chain, inputs)
    rows = []
    with working(), progress(replicates * (len(chain) - 1), "bootstrap", "fits", progressbar) as bar:
        tests = zip(itertools.pairwise(chain), steps(inputs, chain.values(), enriches=enriches), strict=True)
        for number, (labels, step) in enumerate(tests):
            if not step.converged:
                warnings.warn(f"{' or '.join(labels)} has not converged.", ConvergenceWarning, 2)
            tasks = [(step, (seed, number, each)) for each in range(replicates * step.converged)]
            drawn = np.array(workers.map(Step.replicate, tasks, bar))
            # Statistics that are zero but for the optimiser's tolerance are ties.
            p_value = (1 + np.sum(drawn >= step.statistic - 1e-3)) / (1 + len(drawn)) if tasks else np.nan
            chi2_p = chdtrc(step.df, step.statistic) if step.df > 0 else np.nan
            rows.append(
                {
                    "null": labels[0],
                    "alternative": labels[1],
                    "assumption": _assumption(chain[labels[0]], chain[labels[1]]),
                    "null_log_likelihood": step.null.log_likelihood,
                    "statistic": step.statistic,
                    "df": step.df,
                    "chi2_p": chi2_p,
                    "bootstrap_p": p_value,
                    "rejected": np.fmax(p_value, chi2_p) <= level if tasks else pd.NA,
                    "site_model": one_process(step.models[0]).name if step.is_enriched else "as written",
                }
            )
    table = pd.DataFrame(rows).astype({"rejected": "boolean"})
    table.attrs = {"tree_origin": str(step.alternative.problem.sites.origin), "random_seed": seed}
    return table


def _check_chain(chain: dict[str, Description], replicates: int, level: float) -> None:
    if len(chain) < 2:
        raise InputError("A likelihood-ratio test needs two different models, the simpler first.")
    check_proportion("level", level)
    if 0 < replicates < 1 / level - 1:
        raise InputError(f"{replicates} replicates can never reject at the level {level}; use more.")


def _is_nested(models: Iterable[Description], inputs: Inputs) -> np.ndarray:
    """Whether each is in the next. Parts and groups are known only on the alignment and the tree."""
    return nesting_order([problem.model for problem in build_problems(inputs, models, None)]).diagonal(1)


def _check_nested(chain: dict[str, Description], inputs: Inputs) -> None:
    is_nested = _is_nested(chain.values(), inputs)
    for (null, alternative), nested in zip(itertools.pairwise(chain), is_nested, strict=True):
        if not nested:
            raise InputError(f"{null} is not nested in {alternative}. Put the simpler first, or use compare.")
