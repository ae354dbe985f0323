"""From what a user passes to the problems that inference solves."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from bayeslie.catalogue import Model
from bayeslie.catalogue.composite import Heterogeneous, Partitioned
from bayeslie.catalogue.model import ModelLike, expand_models, parse_model, with_root
from bayeslie.errors import InputError
from bayeslie.likelihood.heterogeneous import Grouped, Pooled
from bayeslie.likelihood.homogeneous import Homogeneous
from bayeslie.likelihood.inputs import Inputs
from bayeslie.likelihood.joint import Tilted
from bayeslie.likelihood.parameters import Priors, check_priors_apply
from bayeslie.likelihood.partitioned import Parts
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.sites import Sites


def make_problem(sites: Sites, model: Any, priors: Priors) -> Problem:
    if isinstance(model, Partitioned):
        return Parts(sites, model, priors)
    if isinstance(model, Heterogeneous):
        return (Pooled if model.groups else Grouped)(sites, model, priors)
    return (Tilted if model.substitution.joint else Homogeneous)(sites, model, priors)


def build_problems(
    inputs: Inputs, models: Iterable[Any], priors: Priors | Callable[[Model], Priors] | None
) -> list[Problem]:
    """A problem for each model. A prior must apply to at least one of them."""
    problems = []
    named: dict[str, Any] = {}
    for model in models:
        if isinstance(model, Partitioned):
            model = model.resolved(inputs.alignment)
        if isinstance(model, Heterogeneous):
            model = model.resolved(
                inputs.sites_for(model).tree, inputs.sites(rooted=True).tree, inputs.left_out
            )
        own = priors(model) if callable(priors) else priors
        if not isinstance(own, Mapping | None):
            raise InputError(f"priors must be a dict from parameter names to priors, not {own!r}.")
        problems.append(make_problem(inputs.sites_for(model), model, own or {}))
        named |= own or {}
    if len({problem.model.ascertained for problem in problems}) > 1:
        raise InputError(
            "Models with and without +ASC give the probabilities of different events; compare them apart."
        )
    check_priors_apply(named, (parameter for problem in problems for parameter in problem.parameters))
    return problems


def single_model(model: Any, root_frequencies: str | None, partitions: Any) -> Any:
    parsed = parse_model(model) if partitions is None else Partitioned(partitions, model)
    return with_root(parsed, root_frequencies)


def expand(
    models: ModelLike | Iterable[ModelLike], rates: Any, root_frequencies: str | None, partitions: Any
) -> dict[str, Any]:
    """`expand_models`, with each model applied to every part if there are partitions."""
    labelled = expand_models(models, rates, root_frequencies)
    return (
        labelled
        if partitions is None
        else {label: Partitioned(partitions, each) for label, each in labelled.items()}
    )
