"""The partition: a model's parts, each put together from an edge process, a site model and lengths."""

import copy
from collections.abc import Sequence

import numpy as np

from bayeslie.catalogue.heterogeneous import Heterogeneous
from bayeslie.catalogue.model import Description, Mixture, Model
from bayeslie.catalogue.partitioned import Partitioned
from bayeslie.errors import InputError
from bayeslie.kernels.exponentials import process
from bayeslie.kernels.process import make_groups
from bayeslie.kernels.site_rates import RATE
from bayeslie.likelihood.backend import Array, Backend, Named, NumPyBackend
from bayeslie.likelihood.edges.base import EdgeProcess
from bayeslie.likelihood.edges.groups import GroupMatrices, GroupTilts, HierarchicalMatrices
from bayeslie.likelihood.edges.joint import FreeJointMatrices, JointMatrixPrior, JointRates
from bayeslie.likelihood.estimates import Estimate
from bayeslie.likelihood.lengths import FreeLengths, Member
from bayeslie.likelihood.scope import Scope, suffixes
from bayeslie.likelihood.site_models import SiteModel
from bayeslie.likelihood.sites import Sites
from bayeslie.likelihood.transitions import Exponentials
from bayeslie.likelihood.workspace import Assignment, Slots, Workspace


def _edge_process(scope: Scope, model: Description, has_prior: bool) -> EdgeProcess:
    """The one place that chooses among the kinds. Without a prior, nothing shrinks the edges together."""
    if isinstance(model, Heterogeneous):
        hierarchical = has_prior and model.groups == "edges"
        if model.is_tilted:
            return GroupTilts(scope, model, hierarchical=hierarchical)
        return (HierarchicalMatrices if hierarchical else GroupMatrices)(scope, model)
    assert isinstance(model, Model | Mixture)
    if isinstance(model, Model) and not model.has_time:
        return (JointMatrixPrior if has_prior else FreeJointMatrices)(scope, model)
    return JointRates(scope, model, has_prior=has_prior) if model.is_directed else EdgeProcess(scope, model)


class Part:
    """Sites that share one set of the arrays of `prune`. An alignment that is not partitioned is one part."""

    def __init__(
        self, name: str, columns: np.ndarray | None, scope: Scope, model: Description, has_prior: bool
    ) -> None:
        self.name, self._columns, self.sites, self.ending = name, columns, scope.sites, scope.part
        self.model, self.ascertained = model, model.is_ascertained
        for_sites = model.model if isinstance(model, Heterogeneous) else model
        assert isinstance(for_sites, Model | Mixture)
        self.for_sites = for_sites
        first = len(scope.workspace.declared)
        self.edges, self.site_model = _edge_process(scope, model, has_prior), SiteModel(scope, self.for_sites)
        self.parameter_names = {each.name for each in scope.workspace.declared[first:]}

    @property
    def columns(self) -> np.ndarray:
        """Its sites in the alignment."""
        return np.arange(self.sites.alignment.n_sites) if self._columns is None else self._columns

    @property
    def selection(self) -> np.ndarray | slice:
        """The same as an index, which is fast for a whole alignment."""
        return slice(None) if self._columns is None else self._columns

    def connect(self, scope: Scope, lengths: Slots | None) -> None:
        self.lengths, self.component_lengths, self.exponentials = lengths, [], None
        if lengths is not None:
            rates, n_components = self.site_model.rates, len(self.site_model.members)
            scaled = (
                [lengths] * n_components
                if rates is None
                else scope.workspace.multiply(rates[:, None], lengths)
            )
            self.component_lengths = list(scaled)
            self.exponentials = self.edges.exponentials(self.site_model, self.component_lengths)
        self.transitions = self.edges.transitions(scope, self.site_model, self.exponentials)

    def on(self, sites: Sites) -> "Part":
        view = copy.copy(self)
        view.sites = sites
        return view

    def regrouped(self, groups: np.ndarray) -> "Part":
        """The same parameters, on other edges."""
        if not self.model.lineage_key:
            return self
        assert self.exponentials is not None
        view = copy.copy(self)
        view.edges = copy.copy(self.edges)
        view.edges.groups = groups
        view.transitions = view.exponentials = Exponentials(self.exponentials.slots, make_groups(groups + 1))
        return view

    def report(self, backend: Backend, work: Array) -> tuple[Named, Array]:
        """Its derived quantities, and its lengths."""
        named = self.edges.report(backend, work, self.transitions, self.sites) | self.site_model.report(work)
        own = named.get(f"branch_length{self.ending}")
        return named, work[..., self.lengths] if own is None else own[1]

    def tree_lengths(self, work: np.ndarray) -> np.ndarray:
        """For each class, that of its component."""
        totals = [work[each].sum() for each in self.component_lengths]
        return np.repeat(totals, [each.n_classes for each in self.site_model.classes])

    def classes(self, work: np.ndarray, beside_others: bool) -> np.ndarray:
        """Rows with the rate and the proportion of the invariable sites, and then of each class.

        Rates are on any scale; or, `beside_others`, each is the length of the tree at such sites.
        """
        if self.exponentials is not None and self.model.has_time:
            _, root, invariant, classes = process(work, self.exponentials.slots, self.exponentials.groups)
            rates = classes[RATE] * self.tree_lengths(work)
        else:
            _, root, invariant = self.transitions.forward(work)[0]
            rates = np.full(
                1, self.report(NumPyBackend(), work[None])[1].sum() / root.sum() if beside_others else 1.0
            )
        # A class's rate can underflow, and only the invariable sites may have none.
        return np.array([[0, *np.maximum(rates, 1e-200)], [invariant.sum(), *root.sum(axis=1)]])

    def estimates(self, work: np.ndarray) -> list[Estimate]:
        if self.exponentials is None:
            return []
        bounds = np.cumsum([each.n_classes for each in self.site_model.classes])
        estimates = []
        for at, classes in enumerate(np.split(self.exponentials.classes(work), bounds[:-1], axis=1)):
            matrices = self.edges.estimate(at, work)
            rates = self.site_model.estimate(at, work, classes, matrices.root)
            estimates.append(
                Estimate(work[self.site_model.weights[at]], work[self.component_lengths[at]], rates, matrices)
            )
        return estimates

    def embed(self, estimates: Sequence[Estimate], into: Assignment) -> np.ndarray:
        """Ask for what gives these components, and return the lengths that the part then needs."""
        size = float(self.sites.n_sites)
        rescaled = [
            each._replace(lengths=self.edges.embed(at, each, into, size * each.weight))
            for at, each in enumerate(estimates)
        ]
        return self.site_model.embed(rescaled, into, size)


def _scopes(workspace: Workspace, sites: Sites, model: Partitioned) -> dict[str, Scope]:
    endings = {
        name: f"_{suffix}" for name, suffix in zip(model.partitions, suffixes(model.partitions), strict=True)
    }

    def of(names: Sequence[str]) -> Sites:
        return sites.take(np.concatenate([model.partitions[name].sites for name in names]))

    links = {
        kind: ("", sites)
        if len(names) == len(endings) or kind == "tilts"
        else ("".join(map(endings.__getitem__, names)), of(names))
        for kind, names in model.sharing.items()
    }
    return {
        name: Scope(
            workspace,
            of([name]),
            ending,
            links={kind: links[kind] for kind in links if name in model.sharing[kind]},
        )
        for name, ending in endings.items()
    }


def make_parts(
    workspace: Workspace, sites: Sites, model: Description, has_prior: bool
) -> tuple[list[Part], list[tuple[FreeLengths, list[int]]]]:
    """The parts; and each set of lengths, with the numbers of the parts that have it."""
    if isinstance(model, Partitioned):
        scopes, parts, sharing = _scopes(workspace, sites, model), [], model.branch_lengths
        for name, scope in scopes.items():
            try:
                if not scope.sites.alignment.n_observed_sites:
                    raise InputError("There are only gaps and unknown bases.")
                parts.append(Part(name, model.partitions[name].sites, scope, model.by_part[name], has_prior))
            except InputError as error:
                raise InputError(f"In the part {name!r}: {error}") from None
        workspace.labels["part"] = list(scopes)
    else:
        scopes, sharing = {"": Scope(workspace, sites)}, "linked"
        parts = [Part("", None, scopes[""], model, has_prior)]

    # A joint matrix has no time, so it can share none.
    together = [at for at, part in enumerate(parts) if sharing != "unlinked" and part.model.has_time]
    alone = [[at] for at, part in enumerate(parts) if at not in together and part.edges.has_lengths]
    sets, lengths = [], dict[int, Slots]()
    for numbers in filter(None, [*alone, together]):
        first, is_whole = parts[numbers[0]], len(numbers) == len(parts)
        if numbers is together:
            name = "branch_length" if is_whole else "shared_length"
        else:
            name = ("branch_length" if first.model.has_time else "central_length") + first.ending
        members = [Member(parts[at].name, scopes[parts[at].name]) for at in numbers]
        scaled = numbers is together and sharing == "scaled"
        sets.append(
            (FreeLengths(name, members, scaled=scaled, dim="part" if is_whole else "scaled_part"), numbers)
        )
        lengths |= dict(zip(numbers, sets[-1][0].by_part, strict=True))
    for at, part in enumerate(parts):
        part.connect(scopes[part.name], lengths.get(at))
    return parts, sets
