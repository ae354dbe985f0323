"""From what a user passes to the problems that inference solves."""

from collections.abc import Callable, Iterable, Mapping

from bayeslie.catalogue.model import Description, ModelLike
from bayeslie.catalogue.partitioned import Partitioned
from bayeslie.catalogue.strings import expand_models, parse_model, with_root
from bayeslie.data.partitions import PartitionSource
from bayeslie.errors import InputError
from bayeslie.likelihood.inputs import Inputs
from bayeslie.likelihood.parameters import Priors, check_priors_apply
from bayeslie.likelihood.problem import Problem


def build_problems(
    inputs: Inputs, models: Iterable[Description], priors: Priors | Callable[[Description], Priors] | None
) -> list[Problem]:
    """A problem for each model. A prior must apply to at least one of them."""
    problems = []
    named: dict[str, object] = {}
    for model in models:
        model = model.resolved(inputs.alignment)
        sites = inputs.sites_for(model)
        if model.lineage_key:
            model = model.on_tree(sites.tree, inputs.sites(rooted=True).tree, inputs.left_out)
        own = priors(model) if callable(priors) else priors
        if not isinstance(own, Mapping | None):
            raise InputError(f"priors must be a dict from parameter names to priors, not {own!r}.")
        problems.append(Problem(sites, model, own or {}))
        named |= own or {}
    if len({problem.model.is_ascertained for problem in problems}) > 1:
        raise InputError(
            "Models with and without +ASC give the probabilities of different events; compare them apart."
        )
    check_priors_apply(named, (parameter for problem in problems for parameter in problem.parameters))
    return problems


def single_model(
    model: ModelLike | Mapping[str, ModelLike],
    root_frequencies: str | None,
    partitions: PartitionSource | None,
) -> Description:
    if partitions is not None:
        return with_root(Partitioned(partitions, model), root_frequencies)
    if isinstance(model, Mapping):
        raise InputError("A dict gives a model for each part, so it needs the option partitions.")
    return with_root(parse_model(model), root_frequencies)


def expand(
    models: ModelLike | Iterable[ModelLike],
    rates: str | Iterable[str] | None,
    root_frequencies: str | None,
    partitions: PartitionSource | None,
) -> dict[str, Description]:
    """`expand_models`, with each model applied to every part if there are partitions."""
    labelled = expand_models(models, rates, root_frequencies)
    return (
        labelled
        if partitions is None
        else {label: Partitioned(partitions, each) for label, each in labelled.items()}
    )
