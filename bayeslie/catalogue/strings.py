"""Model strings, as IQ-TREE spells them: a base model or a mixture, then parts such as +F, +I and +G4."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from bayeslie.catalogue.combinations import check_combination
from bayeslie.catalogue.model import Description, Mixture, Model, ModelLike, ModelName
from bayeslie.catalogue.registry import list_models, nearest, registry
from bayeslie.catalogue.substitution import Substitution
from bayeslie.errors import InputError, check_choice

DEFAULT_RATES = ("", "+I", "+G4", "+I+G4")
JOINT_RATES = ("", "+I", "+I2")
MAX_GAMMA_CLASSES = 256
_MAX_FREE_CLASSES = 16
_MAX_COMPONENTS = 12

_FREQUENCIES = {"F": "empirical", "FQ": "equal", "FO": "estimated"}
_INVARIANT = {"I": "shared", "I1": "shared", "I2": "free"}
_SYNTAX = re.compile(
    r"\s*(?:MIX\s*\{(?P<components>[^{}]*)\}\s*|(?P<name>[^+*{}]*))(?P<parts>[+*][^{}]*)?", re.I
)


def parse_model(text: ModelLike) -> Description:
    """The model that a string such as "HKY+I+G4" or "MIX{HKY,GTR}+G4" names, in any case and order of parts.

    Raises
    ------
    InputError
        If the name or a part is unknown, or if parts conflict.
    """
    if isinstance(text, Description):
        return text
    if isinstance(text, ModelName):
        return text.description
    if isinstance(text, Substitution):
        return Model(text)
    if not isinstance(text, str):
        raise InputError(f'A model is a string such as "HKY+G4", not {text!r}.')
    if not (found := _SYNTAX.fullmatch(text)):
        if text.count("{") != text.count("}") or text.upper().count("MIX") > 1:
            raise InputError(f'A mixture has one pair of braces, as "MIX{{HKY,GTR}}+G4" does; not {text!r}.')
        raise InputError(f"Fixed values in braces are not supported in {text!r}; remove them.")
    settings = _settings(found["parts"] or "", text)
    frequencies, fused = settings.pop("frequencies", None), settings.pop("fused", None)
    if found["components"] is not None:
        components = [_component(each, frequencies, text) for each in _split(found["components"], ",")]
    elif not found["name"].strip():
        raise InputError(f'A model string starts with a name, as "HKY+G4" does; {text!r} has none.')
    else:
        base = registry().find(found["name"].strip())
        components = [Model(_with_frequencies(base, frequencies) if frequencies else base)]
        components *= int(fused[1:] or 4) if fused else 1
    model = _mixture(components, settings, fused, text)
    check_combination(model)
    return model


def base_model(text: ModelLike) -> Substitution:
    """That of a model with one kind of rate matrix, without its site rates."""
    if not isinstance(model := parse_model(text), Model):
        raise InputError(
            f"This needs a single model of the catalogue, such as HKY or RY8.8, and not {model}."
        )
    return model.substitution


def _split(text: str, separator: str) -> list[str]:
    """At the separators that are outside braces."""
    depths = itertools.accumulate((each == "{") - (each == "}") for each in text)
    cuts = [at for at, depth in enumerate(depths) if text[at] == separator and depth <= 0]
    return [text[first + 1 : stop].strip() for first, stop in itertools.pairwise([-1, *cuts, len(text)])]


def _component(own: str, frequencies: str | None, text: str) -> Model:
    if ":" in own:
        raise InputError(
            f"A rate or a weight after a colon is not supported in {text!r}. Leave it out, and hold "
            '"component_weights" or "component_relative_rates" with the option fixed or priors.'
        )
    model = parse_model(own)
    if not isinstance(model, Model) or model.ascertained or model.free_root:
        raise InputError(f"In {text!r}, +ASC, +f0, *R and *G apply to the whole mixture; put them after it.")
    # As in IQ-TREE, the mixture's frequencies pass over a component that has its own, or equal ones.
    if frequencies and "+F" not in own.upper() and model.substitution.frequencies == "estimated":
        return replace(model, substitution=_with_frequencies(model.substitution, frequencies))
    return model


def _mixture(
    components: list[Model], settings: dict[str, Any], fused: str | None, text: str
) -> Model | Mixture:
    if len(components) > _MAX_COMPONENTS:
        raise InputError(f"A mixture has at most {_MAX_COMPONENTS} components, and {text!r} has more.")
    if fused and (len(components) < 2 or int(fused[1:] or len(components)) != len(components)):
        raise InputError(f"*{fused} needs one class for each of two or more components, unlike {text!r}.")
    for kind, is_set in (
        ("invariant", lambda each: each.invariant),
        ("n_classes", lambda each: each.n_classes > 1),
    ):
        if kind in settings and any(map(is_set, components)):
            raise InputError(f"{text!r} sets site rates both in a component and for all of them; keep one.")
    if len(components) == 1:
        return replace(components[0], **settings)
    own = "free" if any(each.rates for each in components) else None
    return Mixture(
        tuple(components), **settings, component_rates={"R": "free", "G": "gamma"}[fused[0]] if fused else own
    )


def _settings(parts: str, text: str) -> dict[str, Any]:
    """The fields of a model that its parts set."""
    settings: dict[str, Any] = {}
    seen: dict[str, str] = {}
    for part in re.findall(r"[+*][^+*]*", parts):
        part = part[0] + part[1:].strip()
        kind, fields = _part(part.upper(), text)
        if kind in seen:
            raise InputError(f"{text!r} sets the {kind} twice, with {seen[kind]} and {part}; keep one.")
        seen[kind] = part
        settings |= fields
    return settings


def _part(signed: str, text: str) -> tuple[str, dict[str, Any]]:
    """What the part sets, in words and as fields."""
    part = signed.removeprefix("+")
    if re.fullmatch(r"\*[GR][0-9]{0,2}", part):
        return "rates of components", {"fused": part[1:]}
    if part in _FREQUENCIES:
        return "frequencies", {"frequencies": part}
    if part in _INVARIANT:
        return "invariable sites", {"invariant": _INVARIANT[part]}
    if rates := re.fullmatch("([GR])([0-9]{0,9})", part):
        classes, most = int(rates[2] or 4), MAX_GAMMA_CLASSES if rates[1] == "G" else _MAX_FREE_CLASSES
        if not 2 <= classes <= most:
            raise InputError(
                f"+{rates[1]} takes from 2 to {most} classes, not {classes} as in {text!r}. "
                "For one rate at all sites, leave it out."
            )
        return "rate classes", {"n_classes": classes, "free_rates": rates[1] == "R"}
    if part == "ASC":
        return "ascertainment", {"ascertained": True}
    if part == "F0":
        return "root frequencies", {"free_root": True}
    choices = [
        *(f"+{known}" for known in (*_INVARIANT, "G", "G4", "R3", "ASC", "f0", *_FREQUENCIES)),
        "*R",
        "*G",
    ]
    hint = nearest(signed, choices) if part else ""
    raise InputError(f"Unknown part '{signed}' in {text!r}.{hint} The parts are {', '.join(choices)}.")


def with_root(model: Description, root_frequencies: str | None) -> Description:
    """The model under the option `root_frequencies`. BH's root is free already."""
    if check_choice("root_frequencies", root_frequencies, (None, "equilibrium", "free")) == "free":
        check_combination(model := model.with_free_root())
    return model


def _with_frequencies(substitution: Substitution, part: str) -> Substitution:
    if substitution.joint:
        raise InputError(f"+{part} cannot be added to {substitution.name}, which estimates its compositions.")
    if substitution.code is None:
        raise InputError(
            f"+{part} cannot be added to {substitution.name}: a Lie Markov model has no frequency "
            "parameters, because its rates determine its frequencies."
        )
    if substitution.frequencies == _FREQUENCIES[part]:
        return substitution
    changed = replace(substitution, name=f"{substitution.name}+{part}", frequencies=_FREQUENCIES[part])
    return registry().with_aliases(changed)


def expand_models(
    models: ModelLike | Iterable[ModelLike],
    rates: str | Iterable[str] | None = None,
    root_frequencies: str | None = None,
) -> dict[str, Description]:
    """The distinct models that a list of models and sets stands for, by label.

    Parameters
    ----------
    models
        Models and sets; within a string, commas separate them.
    rates
        Variants such as "+I+G4", added to every entry that has no +I or +G of its own. By default a
        set gets "", "+I", "+G4" and "+I+G4", and a single model is left as it is. RBH, SBH and
        BH get "", "+I" and "+I2".

    Returns
    -------
    dict
        A model named outright is labelled with the text given, any other with its name. Of several
        spellings of one model, the first is kept.
    """
    variants = DEFAULT_RATES if rates is None else _variants(rates)
    labels: dict[Description, str] = {}
    for entry in _entries(models):
        name, plus, parts = entry.partition("+") if isinstance(entry, str) else ("", "", "")
        is_set = name.strip().lower() in registry().sets
        members = [f"{member}{plus}{parts}" for member in list_models(name)] if is_set else [entry]
        for member in members:
            model = parse_model(member)
            if (is_set or rates is not None) and _takes_rates(model):
                for variant in JOINT_RATES if model.is_directed and rates is None else variants:
                    crossed = parse_model(f"{member}{variant}")
                    labels.setdefault(crossed, crossed.name)
            else:
                labels.setdefault(model, model.name if is_set else str(entry))
    if not labels:
        raise InputError('No models were given; name some, as in "HKY+G4,RY8.8+G4", or a set such as "lie".')
    rooted: dict[Description, str] = {}
    for model, label in labels.items():
        rooted.setdefault(with_root(model, root_frequencies), label)
    if len(set(rooted.values())) < len(rooted):
        raise InputError("Two different models have the same name; give each a label of its own.")
    return {label: model for model, label in rooted.items()}


def _takes_rates(model: Description) -> bool:
    return isinstance(model, Model | Mixture) and not (
        model.rates or any(each.rates for each in model.members)
    )


def _entries(models: ModelLike | Iterable[ModelLike]) -> Iterator[ModelLike]:
    for entry in [models] if isinstance(models, str) or not isinstance(models, Iterable) else models:
        if isinstance(entry, ModelName):
            yield entry.description
        elif isinstance(entry, str):
            yield from filter(None, _split(entry, ","))
        else:
            yield entry


def _variants(rates: str | Iterable[str]) -> tuple[str, ...]:
    given = [rates] if isinstance(rates, str) or not isinstance(rates, Iterable) else list(rates)
    if not given or not all(isinstance(variant, str) for variant in given):
        raise InputError(f'rates must be one or more strings such as "" and "+I+G4", not {rates!r}.')
    variants = tuple(text if text[:1] in "+*" else f"+{text}" for text in map(str.strip, given))
    for variant in variants:
        # A wrong variant is refused even if no entry ends up using it.
        parse_model(f"GTR{variant}")
    return variants
