"""Maximum likelihood on one tree, from what a user passes."""

from collections.abc import Mapping

from bayeslie.catalogue.model import ModelLike
from bayeslie.data.partitions import PartitionSource
from bayeslie.data.read import AlignmentSource, TreeSource
from bayeslie.errors import InputError
from bayeslie.inference.ml.maximum import fit, warn_if_unconverged
from bayeslie.inference.prepare import build_problem
from bayeslie.inference.runtime.settings import count_cores
from bayeslie.inference.runtime.workers import working
from bayeslie.likelihood.inputs import Outgroup
from bayeslie.likelihood.parameters import Priors
from bayeslie.likelihood.priors import Prior
from bayeslie.results.fit import Fit


def fit_ml(
    alignment: AlignmentSource,
    model: ModelLike,
    *,
    tree: TreeSource | None = None,
    outgroup: Outgroup = None,
    root_frequencies: str | None = None,
    partitions: PartitionSource | None = None,
    fixed: Priors | None = None,
    cores: int | None = None,
) -> Fit:
    """Fit a model and the tree's branch lengths by maximum likelihood.

    Parameters
    ----------
    tree, outgroup, root_frequencies, partitions
        As for `sample`.
    fixed
        Values to hold, such as ``{"gamma_shape": 0.5}``; ``{"branch_length": "tree"}`` keeps the tree's.
    cores
        Threads among which a large alignment is divided. The result is the same for any number.
    """
    if not isinstance(fixed, Mapping | None) or any(
        isinstance(each, Prior) for each in (fixed or {}).values()
    ):
        raise InputError("fixed is a dict from parameter names to numbers; maximum likelihood has no priors.")
    with working():
        problem = build_problem(
            alignment, model, tree, outgroup, fixed, root_frequencies, partitions, count_cores(cores)
        )
        return warn_if_unconverged(fit(problem))
