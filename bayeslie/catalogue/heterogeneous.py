"""A model whose process differs between groups of edges."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

from bayeslie.catalogue.combinations import check_combination
from bayeslie.catalogue.model import Description, Mixture, Model, Size
from bayeslie.catalogue.strings import parse_model
from bayeslie.data import Alignment, Tree
from bayeslie.display import card, facts
from bayeslie.errors import InputError, check_choice

type Clade = str | Iterable[str]

BACKGROUND = "background"


@dataclass(frozen=True, eq=False, repr=False)
class Heterogeneous(Description):
    """A model whose rate matrix differs between groups of edges. Its site rates are the same on all.

    Parameters
    ----------
    model
        Any model with rate matrices: also a mixture, or a `Partitioned`.
    groups
        "edges" gives every edge its own matrix, under a prior that shrinks them together. "marks" takes
        the groups that are marked in the tree's file. A dict names a clade for each group: some taxa whose
        last common ancestor it is, or an edge's label. A clade includes its stem, and gives way to a
        smaller one. Edges in no group are the "background", whose equilibrium is the root's composition.
    share
        What all groups have in common: "frequencies", "exchangeabilities", or None.
    edges
        For each group, a list of single edges to put in it.
    label
        The name in tables.
    effect
        How groups differ. With "matrix", each has its own rate matrix in every part and component. With
        "tilt", each has four factors that multiply the frequencies of all parts and components alike. The
        default is "tilt" if there are several of those and their frequencies may differ, and else "matrix".
    """

    model: Any
    groups: str | Mapping[str, Clade] | None = None
    share: str | None = None
    edges: Mapping[str, str | Iterable[Clade]] | None = None
    label: str | None = None
    assignment: tuple[str, ...] = ()  # the group of each edge, once there is a tree
    _: KW_ONLY
    effect: str | None = None
    names: tuple[str, ...] = ()  # of the groups in order, if some may have no edge
    named_on: Tree | None = None  # the tree of the fit whose labels are in `edges`

    def __post_init__(self) -> None:
        vars(self)["model"] = parse_model(self.model)
        check_choice("share", self.share, (None, "frequencies", "exchangeabilities"))
        check_choice("effect", self.effect, (None, "matrix", "tilt"))
        check_combination(self.model, lineages=self)
        if isinstance(self.groups, str):
            check_choice("groups", self.groups, ("edges", "marks"))
        elif not (isinstance(self.groups, Mapping | None) and (self.groups or self.edges or self.assignment)):
            raise InputError('groups must be "edges", "marks", or a dict from names to clades.')

    @property
    def members(self) -> list[Model]:
        return self.model.members

    @property
    def lineage_key(self) -> str:
        return repr((self.groups, self.edges, self.assignment, self.is_tilted))

    @property
    def edge_groups(self) -> tuple[str, ...]:
        return self.assignment

    def default_effect(self, members: list[Model]) -> str:
        """Beside these components and parts."""
        may_tilt = self.share != "frequencies" and any(each.substitution.frequency_df for each in members)
        return self.effect or ("tilt" if len(members) > 1 and may_tilt else "matrix")

    @property
    def is_tilted(self) -> bool:
        return self.default_effect(self.members) == "tilt"

    @property
    def group_names(self) -> tuple[str, ...]:
        """With the background first, if there is one."""
        return self.names or tuple(
            sorted(dict.fromkeys(self.assignment), key=lambda name: name != BACKGROUND)
        )

    @property
    def sizes(self) -> dict[str, Size]:
        if not self.assignment:
            raise InputError("The number of parameters depends on the groups; see a fit's model.")
        sizes, n_groups = self.model.sizes, len(self.group_names)
        if self.is_tilted:
            has_background = BACKGROUND in self.group_names
            # With every edge tilted, free frequencies are the root's own already. The form says so.
            is_free = all(each.substitution.frequencies == "estimated" for each in self.members)
            is_absorbed = self.model.free_root and is_free and not has_background
            n_tilts = n_groups - has_background + self.model.free_root - is_absorbed
            return sizes | {"root_frequencies": Size(0, None), "tilts": Size(3 * n_tilts, is_absorbed)}
        for kind in {"exchangeabilities", "frequencies", "relative_rates"} & set(sizes):
            own = [each.sizes[kind] for each in self.members if kind in each.sizes and kind != self.share]
            varying = sum(size.n_parameters for size in own if size.form != "empirical")
            if varying:
                sizes[kind] = Size(
                    sizes[kind].n_parameters + varying * (n_groups - 1), (sizes[kind].form, "by group")
                )
        return sizes | {
            "root_frequencies": Size(3 * self.model.free_root * len(self.members), len(self.members))
        }

    @property
    def is_stationary(self) -> bool:
        def keeps_frequencies(base: Model) -> bool:
            is_free = base.substitution.frequencies == "estimated" and self.share != "frequencies"
            return not (
                base.free_root or (is_free if base.substitution.code else base.substitution.frequency_df)
            )

        return not self.is_tilted and all(map(keeps_frequencies, self.members))

    @property
    def sees_root(self) -> bool:
        return self.model.sees_root or not self.is_stationary

    @property
    def name(self) -> str:
        names = ",".join({**self.groups, **(self.edges or {})}) if isinstance(self.groups, Mapping) else None
        scheme = self.groups if isinstance(self.groups, str) else f"[{names or ','.join(self.edges or ())}]"
        how = f", same {self.share}" * bool(self.share) + f", {self.effect}" * bool(self.effect)
        return self.label or f"{self.model.name} by {scheme}{how}"

    def _repr_html_(self) -> str:
        clades = self.groups if isinstance(self.groups, Mapping) else {}
        named = {"model": self.model, "groups": None if clades else self.groups, "shared": self.share}
        for kind, groups in (("clade", clades), ("edges", self.edges or {})):
            for name, each in groups.items():
                named[f"{kind} of {name}"] = each if isinstance(each, str) else ", ".join(map(str, each))
        named["stationary"] = "yes" if self.is_stationary else "no"
        return card(f"Heterogeneous {self.name}", facts(named))

    def with_free_root(self) -> "Heterogeneous":
        return replace(self, model=self.model.with_free_root())

    def homogeneous(self) -> Description:
        return self.model

    def resolved(self, alignment: Alignment) -> Description:
        if isinstance(self.model, Model | Mixture):
            return self
        parts = self.model.resolved(alignment)
        effect = self.default_effect(parts.members)
        return parts.with_models(lambda own: replace(self, model=own, effect=effect), self.name).resolved(
            alignment
        )

    def reusable(self, groups: Mapping[str, list[str]], tree: Tree) -> Self:
        return replace(self, assignment=(), names=(), edges=None if self.groups else groups, named_on=tree)

    def reassigned(self, assignment: tuple[str, ...]) -> Self:
        return replace(self, assignment=assignment, names=self.group_names)

    def on_tree(self, tree: Tree, rooted: Tree, left_out: Container[str]) -> Self:
        if self.assignment and not self.groups:
            raise InputError(
                "This model belongs to a fit. Make it anew, as Heterogeneous(model, edges=fit.groups)."
            )
        if self.groups == "edges":
            groups = list(tree.edge_labels)
        elif self.groups == "marks":
            if not any(tree.marks):
                raise InputError("The tree has no marks. Write #1 after an edge, or $1 after a clade.")
            groups = [mark or BACKGROUND for mark in tree.marks]
        else:
            groups, everyone = [BACKGROUND] * tree.n_edges, set(tree.taxa)
            given = self.groups if isinstance(self.groups, Mapping) else {}
            clades = {name: _side(rooted, tree, taxa, left_out) for name, taxa in given.items()}
            for name in sorted(clades, key=lambda each: -len(clades[each])):
                for edge, below in enumerate(map(set, tree.clades)):
                    if below <= clades[name] or (not tree.rooted and everyone - below <= clades[name]):
                        groups[edge] = str(name)
        for name, edges in (self.edges or {}).items():
            for each in [edges] if isinstance(edges, str) else edges:
                is_label = isinstance(each, str) and each in tree.edge_labels
                groups[tree.edge_of(each if is_label else sorted(_side(rooted, tree, each, left_out)))] = str(
                    name
                )
        named = [*(self.groups if isinstance(self.groups, Mapping) else ()), *(self.edges or ())]
        if empty := {str(name) for name in named} - set(groups):
            raise InputError(f"The group {empty.pop()!r} has no edge of its own.")
        # With no background, no one matrix could give the root its composition.
        has_root = self.is_tilted or self.is_stationary or BACKGROUND in groups
        return replace(
            self,
            model=self.model if has_root else self.model.with_free_root(),
            groups="edges" if self.groups == "edges" and not self.edges else None,
            edges=None,
            named_on=None,
            label=self.name,
            assignment=tuple(groups),
            effect=self.default_effect(self.members),
        )


def _side(rooted: Tree, tree: Tree, clade: Clade, left_out: Container[str]) -> set[str]:
    """The taxa of a clade. In an unrooted tree, those on either side of an edge are one."""
    clade = clade if isinstance(clade, str) else [name for name in clade if name not in left_out]
    try:
        return set(rooted.clades[rooted.edge_of(clade)])
    except InputError:
        below = set(tree.clades[tree.edge_of(clade)])
        return below if isinstance(clade, str) or below & set(clade) else set(tree.taxa) - below
