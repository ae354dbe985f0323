"""One model of one alignment on one tree, with its priors."""

import abc
import copy
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from bayeslie.data import Alignment, Tree
from bayeslie.data.alphabet import UNKNOWN
from bayeslie.errors import InputError
from bayeslie.likelihood.parameters import Parameter, Priors, apply_priors, coordinates
from bayeslie.likelihood.simulation import draw_states
from bayeslie.likelihood.sites import Sites
from bayeslie.limits import check_limit

type Named = dict[str, tuple[tuple[str, ...], Any]]  # name -> its dimensions and its array
type Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # the matrices, root and invariant of `prune`

NO_WEIGHTS = np.zeros(0)


class Piece(NamedTuple):
    """Sites that share one set of arrays."""

    problem: "Problem"
    values: np.ndarray
    columns: Any  # an index of the alignment's sites


class Problem(abc.ABC):
    """What inference needs of a family. Its likelihood is a function of one vector of `values`."""

    def __init__(self, sites: Sites, model: Any, priors: Priors) -> None:
        self.sites, self.model, self.priors = sites, model, priors
        check_limit("taxa times rate classes", len(sites.tree.taxa) * self.n_classes)
        self.parameters = apply_priors(self.declare(), priors, sites.tree)
        self.free = [parameter for parameter in self.parameters if parameter.prior is not None]

    # What a family defines.

    @abc.abstractmethod
    def declare(self) -> list[Parameter]:
        """The model's parameters, as yet without priors."""

    @abc.abstractmethod
    def constants(self) -> np.ndarray:
        """The values, with anything where a parameter goes."""

    @abc.abstractmethod
    def forward(self, values: np.ndarray) -> tuple[Arrays, Callable[..., np.ndarray]]:
        """The arrays of `prune`, and the function from derivatives by them to those by the values."""

    @abc.abstractmethod
    def derive(self, values: np.ndarray) -> Named:
        """What results report beside the parameters, for values shaped (draw, value)."""

    def symbolic(self, values: Any) -> tuple[list[tuple[Any, Any, Any]], Named]:
        """For a tensor of values: each piece's arrays, and what `derive` gives."""
        raise TypeError(f"{type(self).__name__} has no prior, and so no PyMC model.")

    def pieces(self, values: np.ndarray) -> list[Piece]:
        return [Piece(self, values, slice(None))]

    def gather(self, values: np.ndarray, slopes: list[np.ndarray]) -> np.ndarray:
        """The derivatives by the values, from those by each piece's."""
        return slopes[0]

    def embed(self, other: "Problem", values: np.ndarray) -> np.ndarray | None:
        """The values that give the process of a nested problem's `values`, if this family can tell."""
        return None

    def site_rates(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rate and the share of the invariable sites, and then of each class."""
        share = self.forward(values)[0][2].sum()
        return np.array([0, 1 / (1 - share)]), np.array([share, 1 - share])

    @property
    def without_prior(self) -> "Problem":
        """The form in which maximum likelihood is found."""
        return self

    # The likelihood.

    @functools.cached_property
    def counts(self) -> np.ndarray:
        """How many sites with data show each of the patterns that `evaluate` weighs."""
        return self.sites.weights

    @property
    def site_pattern(self) -> np.ndarray:
        return self.sites.alignment.site_pattern

    def evaluate(self, values: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The weighted log-likelihood, its gradient, and each pattern's; `NO_WEIGHTS` asks for the last."""
        arrays, pullback = self.forward(values)
        value, patterns, *slopes = self.sites.prune(arrays, weights, ascertained=self.model.ascertained)
        return value, pullback(*slopes) if len(weights) else weights, patterns

    def log_likelihood(self, values: np.ndarray) -> float:
        logs = self.evaluate(values, NO_WEIGHTS)[2]
        return float(logs @ self.counts) if logs.min() > -np.inf else -np.inf

    def restricted(self, patterns: np.ndarray) -> "Problem":
        """A view that evaluates only these patterns, which ascend."""
        if len(patterns) == len(self.counts):
            return self
        alignment, view = self.sites.alignment, copy.copy(self)
        columns = Alignment(alignment.taxa, alignment.patterns[:, patterns])
        vars(view).update(
            sites=Sites(columns, self.sites.tree, cores=self.sites.cores), counts=self.counts[patterns]
        )
        return view

    def without(self, counts: np.ndarray) -> "Problem":
        """A view that has so many fewer sites of each pattern, under the same priors."""
        view = copy.copy(self)
        vars(view)["counts"] = self.counts - counts
        return view

    def on(self, tree: Tree) -> "Problem":
        """A view on another tree with as many edges, for the same values."""
        view = copy.copy(self)
        view.sites = self.sites.on(tree)
        return view

    @property
    def n_classes(self) -> int:
        return self.model.n_classes

    @property
    def work(self) -> int:
        """The number of messages in one call of the kernel."""
        return sum(len(plan.pairs) for plan in self.sites.plans) * self.n_classes

    def draw(self, values: np.ndarray, n_sites: int | None, generator: np.random.Generator) -> np.ndarray:
        """The state masks (taxon, site) of new sites; by default, one in the place of each observed one."""
        pieces, size = self.pieces(values), self.sites.alignment.n_sites
        if len(pieces) > 1 and n_sites not in (None, size):
            raise InputError(f"A partitioned model has {size} sites, and simulates no other number.")
        check_limit("taxa times sites", len(self.sites.tree.taxa) * (n_sites or size))
        states = np.empty((len(self.sites.tree.taxa), n_sites or size), np.uint8)
        for part, own, columns in pieces:
            arrays, n_own = part.forward(own)[0], len(states[0, columns])
            states[:, columns] = draw_states(
                arrays, part.sites.tree, n_own, generator, part.model.ascertained
            )
        return states

    def replicate(self, values: np.ndarray, generator: np.random.Generator) -> Alignment:
        """An alignment like the observed one, and unknown wherever that has no plain base."""
        observed, states = self.sites.alignment, self.draw(values, None, generator)
        return Alignment(observed.taxa, np.where(np.bitwise_count(observed.states) == 1, states, UNKNOWN))

    # Values and their names.

    def parameter(self, name: str) -> Parameter:
        return next(each for each in self.parameters if name in (each.name, each.key))

    def values(self, named: Mapping[str, Any], draws: tuple[int, ...] = ()) -> np.ndarray:
        """The values from named parameters whose leading dimensions are `draws`."""
        values = np.tile(self.constants(), (*draws, 1))
        for parameter in self.parameters:
            for targets in parameter.targets:
                values[..., targets] = named[parameter.name]
        return values

    def named(self, values: np.ndarray) -> Named:
        """The inverse of `values`: the parameters alone, for values with any leading dimensions."""
        return {each.name: (each.dims, values[..., each.targets[0]]) for each in self.parameters}

    def describe(self, values: np.ndarray) -> Named:
        """Every named quantity, for values with any leading dimensions."""
        draws = values.reshape(-1, values.shape[-1])
        named = self.named(draws)
        named = named | {name: value for name, value in self.derive(draws).items() if name not in named}
        return {
            name: (dims, array.reshape(values.shape[:-1] + array.shape[1:]))
            for name, (dims, array) in named.items()
        }

    @property
    def coordinates(self) -> dict[str, list[Any]]:
        """The labels of every named dimension."""
        return coordinates(self.sites.tree) | {"rate_class": list(range(1, self.n_classes + 1))}

    # Starting points.

    @functools.cached_property
    def start(self) -> np.ndarray:
        """The values at a rough estimate."""
        return self.values({parameter.name: parameter.start for parameter in self.parameters})

    def alternative_starts(self, values: np.ndarray) -> Iterator[np.ndarray]:
        """Where to look for a higher maximum than one at `values`: with the root at its edge's far end."""
        for parameter in self.free:
            if len(parameter.pair):
                targets, start = parameter.targets[:, parameter.pair], values.copy()
                ends = np.array([0.02, 0.98] if values[targets[0]].argmax() == 0 else [0.98, 0.02])
                start[targets] = values[targets[0]].sum() * ends
                yield start

    def rough_starts(self) -> list[np.ndarray]:
        """Points near `start`. Those that see the root lean two ways, as reversibility is often a saddle."""
        ends = list(self.alternative_starts(self.start))
        ends += [other for end in ends for other in self.alternative_starts(end)]
        for parameter in self.free:
            if parameter.simplex is not None and parameter.dims[-1] == "change":
                rays = parameter.simplex.rays
                lean = np.cos(np.arange(len(rays)) ** 2) @ (rays - rays.mean(axis=0))
                lean = 0.5 * lean / (np.abs(lean / parameter.start).max() + 1e-300)
                for end, sign in zip(ends, (1, -1), strict=False):
                    end[parameter.targets] += sign * lean
        return ends or [self.start]

    def interior(self, values: np.ndarray) -> np.ndarray:
        """Near `values`, but off every boundary and inside the support of every prior."""
        values = 0.98 * values + 0.02 * self.start
        for parameter in self.free:
            if parameter.simplex is None:
                values[parameter.targets] = parameter.inside(values[parameter.targets[0]])
        return values

    # Counts for information criteria.

    @property
    def n_parameters(self) -> int:
        """The number of estimated parameters."""
        count = self.model.n_parameters + self.n_distinct_edges
        for each in self.parameters:
            if each.prior is None and each.key != "concentration":
                size = self.n_distinct_edges if each.key == "branch_length" else each.start.size
                count -= (
                    size if each.simplex is None else each.simplex.dimension * size // len(each.simplex.cells)
                )
        return count

    @property
    def n_central_parameters(self) -> int:
        """Those that remain if the prior shrinks all edges together."""
        return self.n_parameters

    @property
    def n_distinct_edges(self) -> int:
        """Two taxa on an unrooted tree are held as two edges, which count as one."""
        tree = self.sites.tree
        return tree.n_edges - (tree.n_edges == 2 and not tree.rooted)
