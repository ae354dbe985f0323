"""One model of one alignment on one tree, with its priors."""

import copy
import functools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bayeslie.catalogue.model import Description
from bayeslie.data import Alignment, Tree
from bayeslie.data.alphabet import UNKNOWN
from bayeslie.errors import InputError
from bayeslie.likelihood.backend import Array, Backend, Named, NumPyBackend
from bayeslie.likelihood.counting import count_edges, count_held
from bayeslie.likelihood.parameters import Parameter, Priors, apply_priors, coordinates
from bayeslie.likelihood.partition import Part, make_parts
from bayeslie.likelihood.priors import Prior
from bayeslie.likelihood.simulation import draw_states
from bayeslie.likelihood.sites import Sites
from bayeslie.likelihood.transitions import NO_WEIGHTS, Arrays
from bayeslie.likelihood.workspace import Workspace
from bayeslie.limits import check_limit

_CELLS_AT_ONCE = 2**22


def _weighted_sum(weights: np.ndarray, arrays: Sequence[Array]) -> Array:
    return functools.reduce(operator.add, map(operator.mul, arrays, weights, strict=True))


class Problem:
    """What inference needs of a model. Its likelihood is a function of one vector of `values`.

    Without `has_prior`, it has the form in which maximum likelihood is found.
    """

    def __init__(self, sites: Sites, model: Description, priors: Priors, *, has_prior: bool = True) -> None:
        self.sites, self.model, self.priors = sites, model, priors
        n_classes = max(sum(each.n_classes for each in own.members) for own in model.part_models)
        check_limit("taxa times rate classes", len(sites.tree.taxa) * n_classes)
        self.workspace, self.n_classes = Workspace(), n_classes
        self.parts, self.length_sets = make_parts(self.workspace, sites, model, has_prior)
        self.workspace.close()
        self.parameters = apply_priors(self.workspace.parameters, priors, sites.tree)
        self.free = [parameter for parameter in self.parameters if parameter.prior is not None]
        # How many sites with data show each of the patterns that `evaluate` weighs, part after part.
        by_part = [part.sites.weights for part in self.parts]
        self.counts = np.concatenate(by_part) if by_part[1:] else by_part[0]
        self.bounds: list[int] = np.cumsum([0, *map(len, by_part)]).tolist()

    @property
    def is_hierarchical(self) -> bool:
        """Whether a prior shrinks the edges together."""
        return any(parameter.hyperparameter for parameter in self.parameters)

    @property
    def without_prior(self) -> "Problem":
        return self._without_prior if self.is_hierarchical else self

    @functools.cached_property
    def _without_prior(self) -> "Problem":
        fixed = {key: value for key, value in self.priors.items() if not isinstance(value, Prior)}
        return Problem(self.sites, self.model, fixed, has_prior=False)

    def with_model(self, model: Description) -> "Problem":
        """Another model of the same sites, for maximum likelihood."""
        return Problem(self.sites, model, {}, has_prior=False)

    # The likelihood.

    @functools.cached_property
    def site_pattern(self) -> np.ndarray:
        if len(self.parts) == 1:
            return self.sites.alignment.site_pattern
        patterns = np.empty(self.sites.alignment.n_sites, np.int64)
        for part, first in zip(self.parts, self.bounds, strict=False):
            patterns[part.columns] = first + part.sites.alignment.site_pattern
        return patterns

    def evaluate(self, values: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The weighted log-likelihood, its gradient, and each pattern's; `NO_WEIGHTS` asks for the last."""
        workspace = self.workspace
        work = workspace.forward(values) if workspace.maps else values
        gradient = np.zeros(len(work))
        if len(self.parts) == 1:
            part = self.parts[0]
            value, logs = part.transitions.evaluate(work, part.sites, part.ascertained, weights, gradient)
        else:
            totals, by_part = zip(
                *(
                    part.transitions.evaluate(
                        work, part.sites, part.ascertained, weights[first:stop], gradient
                    )
                    for part, first, stop in zip(self.parts, self.bounds, self.bounds[1:], strict=False)
                    if stop > first
                ),
                strict=True,
            )
            value, logs = sum(totals), np.concatenate(by_part)
        if workspace.maps and len(weights):
            gradient = workspace.pullback(work, gradient)
        return value, gradient, logs

    def log_likelihood(self, values: np.ndarray) -> float:
        logs = self.evaluate(values, NO_WEIGHTS)[2]
        return float(logs @ self.counts) if logs.min() > -np.inf else -np.inf

    def arrays(self, values: np.ndarray) -> list[tuple[Part, Arrays]]:
        """Each part, with its arrays of `prune`."""
        work = self.workspace.forward(values)
        return [(part, part.transitions.forward(work)[0]) for part in self.parts]

    def site_rates(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rate and the proportion of the invariable sites and then of each class, part after part."""
        work = self.workspace.forward(values)
        rates, proportions = np.hstack(
            [
                part.classes(work, len(self.parts) > 1) * [[1], [size]]
                for part, size in zip(self.parts, self._sizes, strict=True)
            ]
        )
        proportions /= proportions.sum()
        return rates / (rates @ proportions), proportions

    @property
    def work(self) -> int:
        """The number of partial likelihoods in one call of the kernel."""
        rows = (
            len(plan.pairs) * part.site_model.n_classes for part in self.parts for plan in part.sites.plans
        )
        return sum(rows) // len(self.parts)

    @functools.cached_property
    def _sizes(self) -> np.ndarray:
        """Each part's proportion of the sites."""
        sizes = np.array([part.sites.weights.sum() for part in self.parts])
        return sizes / sizes.sum()

    # Views, which take the same values.

    def _view(self, **changes: object) -> "Problem":
        view = copy.copy(self)
        vars(view).update(changes)
        vars(view).pop("_without_prior", None)
        return view

    def restricted(self, patterns: np.ndarray) -> "Problem":
        """A view that evaluates only these patterns, which ascend."""
        if len(patterns) == len(self.counts):
            return self
        by_part, parts = np.split(patterns, np.searchsorted(patterns, self.bounds[1:-1])), []
        for part, own, first in zip(self.parts, by_part, self.bounds, strict=False):
            if len(own):
                columns = Alignment(self.sites.tree.taxa, part.sites.alignment.patterns[:, own - first])
                part = part.on(Sites(columns, self.sites.tree, cores=self.sites.cores))
            parts.append(part)
        return self._view(
            parts=parts, counts=self.counts[patterns], bounds=np.cumsum([0, *map(len, by_part)]).tolist()
        )

    def without(self, counts: np.ndarray) -> "Problem":
        """A view that has so many fewer sites of each pattern, under the same priors."""
        return self._view(counts=self.counts - counts)

    def on(self, tree: Tree) -> "Problem":
        """A view on another tree with as many edges."""
        sites = self.sites.on(tree)
        parts = [part.on(sites if part.sites is self.sites else part.sites.on(tree)) for part in self.parts]
        return self._view(sites=sites, parts=parts)

    def starting_at(self, values: np.ndarray) -> "Problem":
        """A view whose rough estimate is these values."""
        return self._view(start=values)

    def regrouped(self, groups: np.ndarray) -> "Problem":
        """A view in which each edge is in the group of this number."""
        return self._view(parts=[part.regrouped(groups) for part in self.parts])

    def reassigned(self, assignment: tuple[str, ...]) -> "Problem":
        """A view in which each edge is in the group of this name, if the model has groups."""
        for part in self.parts:
            if part.model.lineage_key:
                numbers = dict(zip(self.model.edge_groups, part.edges.groups, strict=True))
                view = self.regrouped(np.array([numbers[name] for name in assignment]))
                return view._view(model=self.model.reassigned(assignment))
        return self

    # Simulation.

    def draw(self, values: np.ndarray, n_sites: int | None, generator: np.random.Generator) -> np.ndarray:
        """The state masks (taxon, site) of new sites; by default, one in the place of each observed one."""
        tree, size = self.sites.tree, self.sites.alignment.n_sites
        if len(self.parts) > 1 and n_sites not in (None, size):
            raise InputError(f"A partitioned model has {size} sites, and simulates no other number.")
        check_limit("taxa times sites", len(tree.taxa) * (n_sites or size))
        states = np.empty((len(tree.taxa), n_sites or size), np.uint8)
        for part, arrays in self.arrays(values):
            columns = part.selection
            states[:, columns] = draw_states(
                arrays, tree, len(states[0, columns]), generator, part.ascertained
            )
        return states

    def replicate(self, values: np.ndarray, generator: np.random.Generator) -> Alignment:
        """An alignment like the observed one, and unknown wherever that has no plain base."""
        observed, states = self.sites.alignment, self.draw(values, None, generator)
        return Alignment(observed.taxa, np.where(np.bitwise_count(observed.states) == 1, states, UNKNOWN))

    # Values and their names.

    def parameter(self, name: str) -> Parameter:
        return next(each for each in self.parameters if name in (each.name, each.key))

    def values(self, named: Mapping[str, np.ndarray], draws: tuple[int, ...] = ()) -> np.ndarray:
        """The values from named parameters whose leading dimensions are `draws`."""
        values = np.tile(self.workspace.constants, (*draws, 1))
        for parameter in self.parameters:
            values[..., parameter.slots] = named[parameter.name]
        return values

    def named(self, values: np.ndarray) -> Named:
        """The inverse of `values`: the parameters alone, for values with any leading dimensions."""
        return {each.name: (each.dims, values[..., each.slots]) for each in self.parameters}

    def _filled(self, lengths: tuple[Array, ...]) -> tuple[Array, ...]:
        """Where a part has lengths of its own and no data, the mean of the other parts' takes their place."""
        shared = {at for _, numbers in self.length_sets if numbers[1:] for at in numbers}
        absent = [
            () if at in shared else part.sites.alignment.empty_taxa for at, part in enumerate(self.parts)
        ]
        if not any(absent):
            return lengths
        has_data = np.array([list(map(bool, self.sites.clades_among(each))) for each in absent])
        weights = (has_data + 1e-100) * self._sizes[:, None]
        mean = _weighted_sum(weights / weights.sum(axis=0), lengths)
        return tuple(
            own * known + mean * (1 - known) for own, known in zip(lengths, has_data * 1.0, strict=True)
        )

    def report(self, backend: Backend, work: Array) -> Named:
        """What results hold beside the parameters."""
        by_part, lengths = zip(*(part.report(backend, work) for part in self.parts), strict=True)
        named = {name: each for own in by_part for name, each in own.items()}
        lengths = self._filled(lengths)
        mean = _weighted_sum(self._sizes, lengths) if lengths[1:] else lengths[0]
        total = mean.sum(axis=-1)
        if self.parts[0].name:
            totals = backend.xp.stack([own.sum(axis=-1) for own in lengths], axis=-1)
            named["part_rate"] = ("part",), totals / total[..., None]
        named |= {"branch_length": (("edge",), mean), "tree_length": ((), total)}
        return {name: each for name, each in named.items() if name not in self.workspace.parameters}

    def describe(self, values: np.ndarray) -> Named:
        """Every named quantity, for values with any leading dimensions."""
        draws, workspace = values.reshape(-1, values.shape[-1]), self.workspace
        size = len(draws) * (workspace.n_values + workspace.n_derived) * self.n_classes
        reports = [
            self.report(
                NumPyBackend(), np.array(list(map(workspace.forward, batch))) if workspace.maps else batch
            )
            for batch in np.array_split(
                np.array(draws, order="C", copy=None), min(math.ceil(size / _CELLS_AT_ONCE), len(draws))
            )
        ]
        named = self.named(values)
        for name, (dims, first) in reports[0].items():
            array = np.concatenate([each[name][1] for each in reports])
            named[name] = dims, array.reshape(values.shape[:-1] + first.shape[1:])
        return named

    @property
    def coordinates(self) -> dict[str, Sequence[str | int]]:
        """The labels of every named dimension."""
        return {**coordinates(self.sites.tree), **self.workspace.labels}

    # Starting points.

    @functools.cached_property
    def start(self) -> np.ndarray:
        """The values at a rough estimate."""
        return self.values({parameter.name: parameter.start for parameter in self.parameters})

    def alternative_starts(self, values: np.ndarray) -> Iterator[np.ndarray]:
        """Where to look for a higher maximum than one at `values`: with the root at its edge's far end."""
        for parameter in self.free:
            if len(parameter.pair):
                slots, start = parameter.slots[parameter.pair], values.copy()
                # A rough estimate has the two equal, and rounding must not choose between them.
                is_first = values[slots[0]] > (1 - 1e-9) * values[slots[1]]
                ends = np.array([0.02, 0.98] if is_first else [0.98, 0.02])
                start[slots] = values[slots].sum() * ends
                yield start

    def rough_starts(self) -> list[np.ndarray]:
        """Points near `start`. Those that see the root lean two ways, as reversibility is often a saddle."""
        near = next(self.alternative_starts(self.start), None)
        if near is None:
            return [self.start]
        ends = [near, next(self.alternative_starts(near))]
        for parameter in self.free:
            if parameter.simplex is not None and parameter.dims[-1] == "change":
                rays = parameter.simplex.rays
                lean = np.cos(np.arange(len(rays)) ** 2) @ (rays - rays.mean(axis=0))
                lean = 0.5 * lean / (np.abs(lean / parameter.start).max() + 1e-300)
                for end, sign in zip(ends, (1, -1), strict=True):
                    end[parameter.slots] += sign * lean
        return ends

    def interior(self, values: np.ndarray) -> np.ndarray:
        """Near `values`, but off every boundary and inside the support of every prior."""
        values = 0.98 * values + 0.02 * self.start
        for parameter in self.free:
            if parameter.simplex is None:
                values[parameter.slots] = parameter.inside(values[parameter.slots])
        return values

    # Counts for information criteria.

    @property
    def n_parameters(self) -> int:
        """The number of estimated parameters."""
        held = [each for each in self.parameters if each.prior is None and each.key != "concentration"]
        count = self.model.n_parameters - count_held(self.parts, held)
        count += sum(part.edges.edge_parameters * count_edges([part]) for part in self.parts)
        for lengths, numbers in self.length_sets:
            n_edges = count_edges([self.parts[at] for at in numbers])
            count += lengths.n_parameters(n_edges, {each.name for each in held})
        return count

    @property
    def n_central_parameters(self) -> int:
        """Those that remain if the prior shrinks all edges together."""
        return (
            self.with_model(self.model.homogeneous()).n_parameters
            if self.is_hierarchical
            else self.n_parameters
        )
