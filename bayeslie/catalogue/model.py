"""What a model string names: a base model with its site rates, or a mixture of such."""

import abc
from collections.abc import Container, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

from bayeslie.catalogue.registry import registry
from bayeslie.catalogue.substitution import Substitution
from bayeslie.data import Alignment, Tree
from bayeslie.display import card, facts


class Size(NamedTuple):
    """How many parameters of one kind a model has. Parts can share them only if their `form` is the same."""

    n_parameters: int
    form: Hashable


class Description(abc.ABC):
    """Any model as a user names it. It holds no data and no parameters' values."""

    @property
    @abc.abstractmethod
    def name(self) -> str: ...

    @property
    @abc.abstractmethod
    def members(self) -> list["Model"]:
        """The model of each component of each part, with the site rates that apply to it."""

    @property
    @abc.abstractmethod
    def sizes(self) -> dict[str, Size]:
        """The parameters other than those of the edges, by kind."""

    @abc.abstractmethod
    def with_free_root(self) -> "Description": ...

    @abc.abstractmethod
    def homogeneous(self) -> "Description":
        """The model that is left if every edge has the same process."""

    def resolved(self, alignment: Alignment) -> "Description":
        """With the sites and the model of each part spelt out."""
        return self

    def on_tree(self, tree: Tree, rooted: Tree, left_out: Container[str]) -> Self:
        """With the group of each edge of `tree`, of which `rooted` is the rooted form."""
        return self

    def reusable(self, groups: Mapping[str, list[str]], tree: Tree) -> "Description":
        """The inverse of `on_tree`, given the labels of each group's edges in that tree."""
        return self

    def reassigned(self, assignment: tuple[str, ...]) -> Self:
        """With the same groups in the same order, on the edges of another tree."""
        return self

    @property
    def part_models(self) -> list["Description"]:
        return [self]

    @property
    def n_parameters(self) -> int:
        """The free parameters other than those of the edges."""
        return sum(size.n_parameters for size in self.sizes.values())

    @property
    def sees_root(self) -> bool:
        """Whether the model needs a root on an edge."""
        return not all(each.is_reversible or each.substitution.joint for each in self.members)

    @property
    def is_directed(self) -> bool:
        """Whether edges have matrices of their own, which lead from their upper to their lower ends."""
        return any(each.substitution.joint for each in self.members)

    @property
    def has_time(self) -> bool:
        """Whether edges have lengths, along which rate matrices act."""
        return True

    @property
    def lineage_key(self) -> str | None:
        """Equal for models whose processes change in the same places and the same way; None for no change."""
        return None

    @property
    def edge_groups(self) -> tuple[str, ...]:
        """The group of each edge, once there is a tree; none if the process is the same on all."""
        return ()

    @property
    def is_ascertained(self) -> bool:
        return any(each.ascertained for each in self.members)

    @property
    def has_gamma(self) -> bool:
        return any(each.n_classes > 1 and not each.free_rates for each in self.members)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


class ModelName(str):
    """A name that stands for its `description` wherever a model is taken, even one that no string spells."""

    description: Description

    @classmethod
    def of(cls, description: Description) -> Self:
        name = cls(description.name)
        name.description = description
        return name


type ModelLike = str | Substitution | Description


def _spelt_rates(model: "Model | Mixture") -> str:
    invariant = {None: "", "shared": "+I", "free": "+I2"}[model.invariant]
    classes = f"+{'R' if model.free_rates else 'G'}{model.n_classes}" if model.n_classes > 1 else ""
    return "+ASC" * model.ascertained + invariant + classes


def _count_rates(model: "Model | Mixture") -> int:
    classes = 2 * (model.n_classes - 1) if model.free_rates else model.n_classes > 1
    return {None: 0, "shared": 1, "free": 4}[model.invariant] + classes


def _matrix_sizes(base: Substitution) -> dict[str, Size]:
    if base.joint:
        return {"frequencies": Size(3, "estimated")}
    if base.code is None:
        return {"relative_rates": Size(base.n_parameters, base)}
    return {
        "exchangeabilities": Size(max(base.code), base.code),
        "frequencies": Size(3 * (base.frequencies != "equal"), base.frequencies),
    }


@dataclass(frozen=True, repr=False)
class Model(Description):
    """A substitution model with its variation of rates across sites. Equality ignores spelling.

    Attributes
    ----------
    substitution
        The base model.
    invariant
        None; "shared" (+I) if invariable sites have the equilibrium composition; "free" (+I2) if
        they have their own.
    n_classes
        The number of rate classes of variable sites; 1 without +G or +R.
    free_rates
        Whether the classes have free rates and weights (+R) rather than a gamma's.
    ascertained
        Whether only variable sites were kept (+ASC).
    free_root
        Whether the root has a composition of its own (+f0).
    """

    substitution: Substitution
    invariant: str | None = None
    n_classes: int = 1
    free_rates: bool = False
    ascertained: bool = False
    free_root: bool = False

    @property
    def rates(self) -> str:
        """The parts that concern sites, such as "+I+G4"."""
        return _spelt_rates(self)

    @property
    def name(self) -> str:
        """The normal spelling, such as "HKY+F+I+G4"."""
        return self.substitution.name + self.rates + "+f0" * self.free_root

    @property
    def members(self) -> list["Model"]:
        return [self]

    @property
    def is_reversible(self) -> bool:
        return self.substitution.reversible and not self.free_root

    @property
    def has_time(self) -> bool:
        """False for a joint matrix on each edge. With rate classes, a rate matrix takes its place."""
        return not self.substitution.joint or self.n_classes > 1

    @property
    def sizes(self) -> dict[str, Size]:
        return _matrix_sizes(self.substitution) | {
            "site_rates": Size(_count_rates(self), self.rates),
            "root_frequencies": Size(3 * self.free_root, None),
        }

    def with_free_root(self) -> "Model":
        return self if self.substitution.joint == "general" else replace(self, free_root=True)

    def homogeneous(self) -> "Model":
        return replace(self, substitution=registry().find("GTR")) if self.substitution.joint else self

    def __repr__(self) -> str:
        return f"<Model {self.name}: {'' if self.is_reversible else 'not '}reversible, {self._size}>"

    @property
    def _size(self) -> str:
        own = f"{self.n_parameters} parameter{'s' * (self.n_parameters != 1)}"
        return f"{own} and {self.substitution.edge_parameters} for each edge"

    def _repr_html_(self) -> str:
        base, kind = self.substitution, "free" if self.free_rates else "gamma"
        families = {
            "reversible": "GTR or a submodel",
            "lie": "Lie Markov",
            "joint": "a joint matrix on each edge",
        }
        invariant = {None: None, "shared": "of the same composition", "free": "of their own composition"}
        named = {
            "family": families[base.family],
            "also called": ", ".join(base.aliases),
            "size": self._size,
            "reversible": "yes" if self.is_reversible else "no",
            "frequencies": f"{base.frequencies or 'estimated'}, df {base.frequency_df}"
            if base.frequency_df
            else "equal",
            "rate classes": f"{self.n_classes}, {kind}" if self.n_classes > 1 else None,
            "invariable sites": invariant[self.invariant],
            "sites": "variable only" if self.ascertained else None,
            "root": "of its own composition" if self.free_root else None,
        }
        return card(f"Model {self.name}", facts(named))


@dataclass(frozen=True, repr=False)
class Mixture(Description):
    """Each site evolves under one of several processes, and which one is unknown.

    Attributes
    ----------
    components
        Their models, each with any site rates of its own.
    component_rates
        None if all have the same mean rate; "free" if each has its own (*R, or site rates of their own);
        "gamma" if they have the rates and the equal weights of a gamma's classes (*G).

    The other attributes are those of `Model`, and apply to all components.
    """

    components: tuple[Model, ...]
    invariant: str | None = None
    n_classes: int = 1
    free_rates: bool = False
    ascertained: bool = False
    free_root: bool = False
    component_rates: str | None = None

    @property
    def rates(self) -> str:
        """The parts that concern sites, such as "+I*R2"."""
        is_implied = any(each.rates for each in self.components) and self.component_rates == "free"
        fused = {None: "", "free": "*R", "gamma": "*G"}[None if is_implied else self.component_rates]
        return _spelt_rates(self) + (fused and f"{fused}{len(self.components)}")

    @property
    def name(self) -> str:
        components = ",".join(each.name for each in self.components)
        return f"MIX{{{components}}}{self.rates}{'+f0' * self.free_root}"

    @cached_property
    def members(self) -> list[Model]:
        return [
            Model(
                each.substitution,
                each.invariant or self.invariant,
                max(each.n_classes, self.n_classes),
                each.free_rates or self.free_rates,
                self.ascertained,
                self.free_root,
            )
            for each in self.components
        ]

    @property
    def sizes(self) -> dict[str, Size]:
        own = [each.homogeneous().sizes for each in self.components]
        counts = {kind: sum(each.get(kind, (0,))[0] for each in own) for each in own for kind in each}
        # Empirical frequencies are the same in every component, and the edges' own rates absorb one GTR's.
        if n_empirical := sum(each.substitution.frequencies == "empirical" for each in self.components):
            counts["frequencies"] -= 3 * (n_empirical - 1)
        if self.is_directed:
            counts["exchangeabilities"] -= 5
        spare = len(own) - 1
        weights_and_rates = {None: spare, "free": 2 * spare, "gamma": 1}[self.component_rates]
        counts["site_rates"] += _count_rates(self) + weights_and_rates
        forms = {kind: tuple(each.get(kind) for each in own) for kind in counts}
        forms["site_rates"] += (Size(0, self.rates),)
        sizes = {kind: Size(count, forms[kind]) for kind, count in counts.items()}
        return sizes | {"root_frequencies": Size(3 * self.free_root, "tilt")}

    def with_free_root(self) -> "Mixture":
        return self if self.components[0].substitution.joint == "general" else replace(self, free_root=True)

    def homogeneous(self) -> "Mixture":
        return replace(self, components=tuple(each.homogeneous() for each in self.components))

    def without(self, component: int) -> "Model | Mixture":
        """With one component fewer."""
        rest = replace(self, components=self.components[:component] + self.components[component + 1 :])
        return rest if len(rest.components) > 1 else rest.members[0]

    def _repr_html_(self) -> str:
        named = {f"component {at}": each for at, each in enumerate(self.components, 1)}
        shared = {"shared site rates": _spelt_rates(self), "parameters": self.n_parameters}
        return card(f"Mixture {self.name}", facts(named | shared))
