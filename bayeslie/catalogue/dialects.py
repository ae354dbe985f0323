"""Models as IQ-TREE and RAxML-NG spell them."""

import re

from bayeslie.catalogue.model import Description, Mixture, Model
from bayeslie.catalogue.partitioned import Partitioned
from bayeslie.catalogue.records import as_ranges
from bayeslie.catalogue.strings import base_model
from bayeslie.errors import InputError

# The names that both programs read, with equal frequencies and with unequal ones.
_NAMES = [
    *(("JC", "F81"), ("K80", "HKY"), ("TrNef", "TrN"), ("K81", "K81uf"), ("TPM2", "TPM2uf")),
    *(("TPM3", "TPM3uf"), ("TIM1ef", "TIM1"), ("TIM2ef", "TIM2"), ("TIM3ef", "TIM3"), ("TVMef", "TVM")),
    ("SYM", "GTR"),
]
_FREQUENCIES = {"equal": "", "estimated": "+FO", "empirical": "+F"}


def _reversible(model: Model) -> str | None:
    base = model.substitution
    names = next((each for each in _NAMES if base_model(each[1]).code == base.code), None)
    return names and names[base.frequencies != "equal"] + _FREQUENCIES[str(base.frequencies)]


def iqtree_string(model: Description) -> str | None:
    """None if IQ-TREE has no such model, or takes it only from a file of parts."""
    if not isinstance(model, Model | Mixture) or model.free_root or model.is_directed:
        return None
    if model.invariant == "free":
        return None
    if isinstance(model, Model):
        name = _reversible(model) if model.substitution.code else model.substitution.name
        return name and name + model.rates
    names = [_reversible(each) for each in model.components]
    # There a component has no site rates of its own, and a rate of its own only in place of rate classes.
    if any(each.rates for each in model.components) or (model.component_rates and model.n_classes > 1):
        return None
    return f"MIX{{{','.join(map(str, names))}}}{model.rates}" if all(names) else None


def has_scheme(model: Description) -> bool:
    """Whether it has parts, each with a model that both programs have."""
    return (
        isinstance(model, Partitioned)
        and not model.link
        and all(
            isinstance(each, Model) and each.substitution.code and iqtree_string(each)
            for each in model.part_models
        )
    )


def scheme_rows(model: Description) -> list[tuple[str, str, list[str]]]:
    """For each part, a name that any program takes, its model, and the ranges of its sites."""
    if not has_scheme(model):
        raise InputError(
            f"{model} is no scheme that IQ-TREE and RAxML-NG read. That needs parts, each with GTR or a "
            "submodel and no +I2, as select_partitions gives."
        )
    assert isinstance(model, Partitioned)
    names = [re.sub(r"\W", "_", name, flags=re.ASCII) for name in model.partitions]
    if len({name.lower() for name in names}) < len(names) or not all(name[0].isalpha() for name in names):
        names = [f"part{number}_{name}" for number, name in enumerate(names, 1)]
    return [
        (name, str(iqtree_string(own)), [_spelt(*each) for each in as_ranges(part.sites)])
        for name, part, own in zip(names, model.partitions.values(), model.part_models, strict=True)
    ]


def _spelt(start: int, stop: int, step: int) -> str:
    return str(stop) if stop == start + 1 else f"{start + 1}-{stop}" + f"\\{step}" * (step > 1)
