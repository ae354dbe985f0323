"""The one place in which a combination of parts that has no meaning is refused."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from bayeslie.catalogue.model import Description, Mixture, Model
from bayeslie.errors import InputError


class Lineages(Protocol):
    """How a process differs between groups of edges."""

    @property
    def share(self) -> str | None: ...

    @property
    def effect(self) -> str | None: ...


def check_combination(
    model: Description,
    *,
    lineages: Lineages | None = None,
    parts: Mapping[str, Description] | None = None,
    links: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Refuse a model by itself, or under `lineages`, or as `parts` that share the parameters in `links`."""
    reasons = [
        *_of_sites(model),
        *(_of_lineages(model, lineages) if lineages else ()),
        *(_of_parts(parts, links or {}) if parts else ()),
    ]
    if reasons:
        raise InputError(reasons[0])


def _of_sites(model: Description) -> Iterator[str]:
    for each in model.members:
        joint = each.substitution.joint
        if each.ascertained and each.invariant:
            yield f"{model} has invariable sites, but +ASC says that only variable sites were kept."
        if joint == "general" and each.free_root:
            yield f"+f0 cannot be added to {each.substitution}, whose root is free already."
        if joint and each.free_root:
            yield f"{each.substitution} is stationary, so its root cannot be free; that of BH is."
    if isinstance(model, Model) and model.ascertained and not model.has_time:
        yield f"+ASC cannot be added to joint matrices, as in {model}, unless they have +G or +R."
    if isinstance(model, Mixture) and len({each.substitution.joint for each in model.components}) > 1:
        yield (
            f"In {model}, each edge's departure from GTR would serve every component, so all must be RBH, "
            "all SBH or all BH, or else none."
        )


def _of_lineages(model: Description, lineages: Lineages) -> Iterator[str]:
    bases, share = [each.substitution for each in model.members], lineages.share
    if model.is_directed or model.lineage_key:
        yield f"{model} cannot be made heterogeneous, as its edges differ already; use one rate matrix."
    if lineages.effect == "tilt":
        if share == "frequencies":
            yield "A tilt changes the frequencies, so the groups cannot share them."
        return
    for base in bases:
        if share and base.code is None:
            yield f"The rates of {base.name} determine its frequencies, so it can share neither alone."
    varies = (
        (base.frequencies == "estimated" and share != "frequencies")
        or (share != "exchangeabilities" and base.code != (0,) * 6)
        for base in bases
    )
    if bases and not any(varies):
        yield f"{model}{f' with shared {share}' * bool(share)} has nothing that could differ."


def _of_parts(parts: Mapping[str, Description], links: Mapping[str, Sequence[str]]) -> Iterator[str]:
    if len({each.lineage_key for each in parts.values()} - {None}) > 1:
        yield "Where the process changes is shared among parts, so all need the same groups and effect."
    for kind, names in links.items():
        for name in names:
            base = parts[name].members[0].substitution
            if not parts[name].has_time or (base.joint and kind == "exchangeabilities"):
                yield f"Each edge of {parts[name]} has its own parameters, so {name!r} cannot share {kind}."
            is_whole = all(name in links.get(each, ()) for each in ("exchangeabilities", "frequencies"))
            for base in (each.substitution for each in parts[name].members):
                if base.family == "lie" and base.frequency_df and kind != "site_rates" and not is_whole:
                    yield f"The rates of {base.name} determine its frequencies, so link both or neither."
