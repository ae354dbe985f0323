"""A model for each part of the sites."""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, Self

from bayeslie.catalogue.combinations import check_combination
from bayeslie.catalogue.heterogeneous import Heterogeneous
from bayeslie.catalogue.model import Description, Model, ModelLike, Size
from bayeslie.catalogue.strings import parse_model, with_root
from bayeslie.data import Alignment, Part, Tree, read_partitions
from bayeslie.display import card, facts
from bayeslie.errors import InputError, check_choice

BRANCH_LENGTHS = ("linked", "scaled", "unlinked")
# What each name in `link` shares, by the kinds of `Description.sizes`.
_LINKS = {
    "exchangeabilities": ("exchangeabilities", "relative_rates"),
    "frequencies": ("frequencies", "root_frequencies"),
    "site_rates": ("site_rates",),
}


@dataclass(frozen=True, eq=False, repr=False)
class Partitioned(Description):
    """A model for each part of the alignment, on one topology.

    Parameters
    ----------
    partitions
        "codon", "charsets", the path of a RAxML or NEXUS file, or a dict; see `read_partitions`.
    models
        One model, of which each part gets its own parameters, or a dict by part. A part that is not in the
        dict has the model that the file names.
    label
        The name in tables.
    link
        The parameters that parts share: any of "exchangeabilities", "frequencies" and "site_rates". A dict
        gives for each of those the parts that share it.
    branch_lengths
        "scaled" gives the parts one set of lengths and a rate each, "linked" the same lengths, and
        "unlinked" lengths of their own.
    """

    partitions: Any
    models: ModelLike | Mapping[str, ModelLike] | None = None
    label: str | None = None
    free_root: bool = False
    _: KW_ONLY
    link: str | Iterable[str] | Mapping[str, Iterable[str]] = ()
    branch_lengths: str = "scaled"

    def __post_init__(self) -> None:
        check_choice("branch_lengths", self.branch_lengths, BRANCH_LENGTHS)
        link = [self.link] if isinstance(self.link, str) or not isinstance(self.link, Iterable) else self.link
        kinds = tuple(check_choice("link", kind, tuple(_LINKS)) for kind in link)
        if isinstance(link, Mapping):
            if any(isinstance(names, str) or not isinstance(names, Iterable) for names in link.values()):
                raise InputError("A dict in link gives a list of parts for each kind of parameter.")
            vars(self)["link"] = {kind: tuple(dict.fromkeys(link[kind])) for kind in kinds}
        else:
            vars(self)["link"] = kinds
        for model in self.part_models:
            _check_part(model)

    @cached_property
    def part_models(self) -> list[Description]:
        given = self.models.values() if isinstance(self.models, Mapping) else filter(None, [self.models])
        return [parse_model(model) for model in given]

    @property
    def members(self) -> list[Model]:
        return [each for model in self.part_models for each in model.members]

    @property
    def name(self) -> str:
        models = "/".join(dict.fromkeys(model.name for model in self.part_models)) or "the file's models"
        scheme = f"[{','.join(self.partitions)}]" if isinstance(self.partitions, Mapping) else self.partitions
        notes = [f", linked {'/'.join(self.link)}"] * bool(self.link)
        notes += [f", {self.branch_lengths} lengths"] * (self.branch_lengths != "scaled")
        return (
            self.label
            or f"{models}{'+f0' * self.free_root} by {getattr(scheme, 'name', scheme)}{''.join(notes)}"
        )

    @property
    def sees_root(self) -> bool:
        return self.free_root or any(model.sees_root for model in self.part_models)

    @property
    def lineage_key(self) -> str | None:
        return next(filter(None, (model.lineage_key for model in self.part_models)), None)

    @property
    def edge_groups(self) -> tuple[str, ...]:
        return next(filter(None, (model.edge_groups for model in self.part_models)), ())

    @property
    def by_part(self) -> dict[str, Description]:
        if not (
            isinstance(self.models, Mapping)
            and isinstance(self.partitions, Mapping)
            and self.models.keys() == self.partitions.keys()
        ):
            raise InputError("The number of parameters depends on the parts; see a fit's model.")
        return dict(zip(self.models, self.part_models, strict=True))

    @cached_property
    def links(self) -> dict[str, tuple[str, ...]]:
        """For each name in `link`, the parts that are to share it."""
        return self.link if isinstance(self.link, dict) else dict.fromkeys(self.link, tuple(self.by_part))

    @cached_property
    def sharing(self) -> dict[str, tuple[str, ...]]:
        """For each kind of parameter that is shared, the parts that have it in common."""
        sizes = {name: model.sizes for name, model in self.by_part.items()}

        def having(kind: str, names: Iterable[str]) -> tuple[str, ...]:
            return tuple(name for name in names if kind in sizes[name] and sizes[name][kind].n_parameters)

        sharing: dict[str, tuple[str, ...]] = {}
        for link, names in self.links.items():
            own = {kind: parts for kind in _LINKS[link] if len(parts := having(kind, names)) > 1}
            is_lie = link == "frequencies" and len(having("relative_rates", names)) > 1
            if not (own or is_lie):
                raise InputError(f"To link {link}, two of the parts must estimate them.")
            sharing |= own
        for kind, names in sharing.items():
            for name in names:
                if sizes[name][kind] != sizes[names[0]][kind]:
                    raise InputError(
                        f"The parts {names[0]!r} and {name!r} cannot share {kind}, as their models differ in "
                        "those. Give them one model, or name in link the parts that have it."
                    )
        return sharing | {"tilts": tuple(name for name in sizes if "tilts" in sizes[name])}

    @property
    def sizes(self) -> dict[str, Size]:
        counts = {"part_rates": 0}
        for name, model in self.by_part.items():
            for kind, size in model.sizes.items():
                counts[kind] = counts.get(kind, 0) + size.n_parameters * (
                    name not in self.sharing.get(kind, ())[1:]
                )
        if tilts := [self.by_part[name].sizes["tilts"] for name in self.sharing["tilts"]]:
            # A tilt of the root is no parameter only if every part's frequencies absorb it.
            most = max(size.n_parameters + 3 * bool(size.form) for size in tilts)
            counts["tilts"] = most - 3 * all(size.form for size in tilts)
        if self.branch_lengths == "scaled":
            counts["part_rates"] = max(sum(model.has_time for model in self.part_models) - 1, 0)
        return {kind: Size(count, None) for kind, count in counts.items()}

    def with_free_root(self) -> "Partitioned":
        return replace(self, free_root=True)

    def with_models(self, change: Callable[[Any], Description], label: str | None = None) -> Self:
        """A resolved model, with each part's changed."""
        models = {name: change(model) for name, model in self.by_part.items()}
        return replace(self, models=models, label=label or self.label)

    def homogeneous(self) -> "Partitioned":
        return self.with_models(lambda model: model.homogeneous())

    def _repr_html_(self) -> str:
        models = self.models if isinstance(self.models, Mapping) else {"every part": self.models}
        return card(f"Partitioned {self.name}", facts(models), notes=["The parts share one tree."])

    def resolved(self, alignment: Alignment) -> "Partitioned":
        parts = read_partitions(self.partitions, alignment)
        given = self.models if isinstance(self.models, Mapping) else dict.fromkeys(parts, self.models)
        linked = (
            [name for names in self.link.values() for name in names] if isinstance(self.link, dict) else []
        )
        if unknown := {*given, *linked} - set(parts):
            raise InputError(f"There is no part {unknown.pop()!r}. The parts are {', '.join(parts)}.")
        models = {}
        for name, part in parts.items():
            if not (model := given.get(name) or part.model):
                raise InputError(f"The part {name!r} has no model; name one.")
            models[name] = with_root(parse_model(model), "free" if self.free_root else None)
        changing = {name: model for name, model in models.items() if isinstance(model, Heterogeneous)}
        members = [each for model in changing.values() for each in model.members]
        models |= {
            name: replace(model, effect=model.default_effect(members)) for name, model in changing.items()
        }
        sites = {name: Part(part.sites) for name, part in parts.items()}
        result = replace(self, partitions=sites, models=models, label=self.name, free_root=False)
        check_combination(result, parts=models, links=result.links)
        return result

    def reusable(self, groups: Mapping[str, list[str]], tree: Tree) -> Self:
        return self.with_models(lambda model: model.reusable(groups, tree))

    def reassigned(self, assignment: tuple[str, ...]) -> Self:
        return self.with_models(lambda model: model.reassigned(assignment))

    def on_tree(self, tree: Tree, rooted: Tree, left_out: Container[str]) -> Self:
        return (
            self.with_models(lambda model: model.on_tree(tree, rooted, left_out))
            if self.lineage_key
            else self
        )


def _check_part(model: Description) -> None:
    if isinstance(model.homogeneous() if isinstance(model, Heterogeneous) else model, Partitioned):
        raise InputError(f"{model} has parts already, so it cannot be the model of a part.")
