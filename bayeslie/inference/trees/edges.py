"""What each edge has of a problem's values, as rows that a move of the tree can carry."""

import math
from typing import NamedTuple

import numpy as np

from bayeslie.data import Tree
from bayeslie.data.clades import assemble, clades_of
from bayeslie.likelihood.parameters import Parameter
from bayeslie.likelihood.priors import compiled_density, terms_of
from bayeslie.likelihood.problem import Problem

_TRANSPOSED = np.arange(16).reshape(4, 4).T.ravel()


class State(NamedTuple):
    """A binary tree, numbered by `assemble`, and the values on it."""

    parent: np.ndarray
    clades: list[int]
    values: np.ndarray


def length_parameters(problem: Problem) -> list[Parameter]:
    """One for each set of lengths."""
    return [problem.parameter(lengths.name) for lengths, _ in problem.length_sets]


def _length_terms(lengths: Parameter) -> tuple[float, float, float]:
    """The power of each length in their prior, and the power and the rate of their total."""
    terms = terms_of(lengths.total or lengths.prior)
    if lengths.total is None:
        return terms.alpha - 1, 0.0, terms.beta
    return lengths.concentration[0] - 1, terms.alpha - lengths.concentration.sum(), terms.beta


class EdgeTable:
    """A row has an edge's length, its `stretches`, its `multipliers`, and then its other parameters.

    If parts have lengths of their own, the length is their mean, and a stretch is each one's ratio to that.
    """

    def __init__(self, problem: Problem) -> None:
        tree, self._sets = problem.sites.tree, length_parameters(problem)
        self.taxa, self.rooted, n_sets = tree.taxa, tree.rooted, len(self._sets)
        cells = [part.edges.multipliers for part in problem.parts if part.edges.multipliers is not None]
        others = [each.slots for each in problem.parameters if each.hyperparameter]
        self.lengths = np.column_stack([each.slots for each in self._sets])
        self.slots = np.hstack([self.lengths, *cells, *(each for each in others if not _among(each, cells))])
        self.stretches = slice(1, 1 + n_sets)
        self.multipliers = slice(1 + n_sets, 1 + n_sets + 16 * len(cells))
        # The columns of an edge that is seen from its other end.
        self.turned = np.arange(1 + self.slots.shape[1])
        self.turned[self.multipliers] = self.turned[self.multipliers].reshape(-1, 16)[:, _TRANSPOSED].ravel()
        terms = np.array([_length_terms(each) for each in self._sets], float)
        # Going from the sets' lengths to their mean and their stretches has a Jacobian.
        self.power, self.totals = float(terms[:, 0].sum() + n_sets - 1), terms[:, 1:].copy()
        self.unknown_priors = [each for each in self._sets if not terms_of(each.total or each.prior).exact]

    def rows(self, values: np.ndarray) -> np.ndarray:
        rows = np.empty((len(self.slots), len(self.turned)))
        rows[:, 1:] = values[self.slots]
        rows[:, 0] = rows[:, self.stretches].sum(axis=1) / len(self._sets)
        rows[:, self.stretches] /= rows[:, :1]
        return rows

    def state(self, clades: list[int], rows: np.ndarray, values: np.ndarray) -> State:
        """From clades in any order, each with its row."""
        parent, order = assemble(clades, len(self.taxa))
        rows, values = rows[order], values.copy()
        rows[:, self.stretches] *= rows[:, :1]
        values[self.slots] = rows[:, 1:]
        return State(parent, [clades[index] for index in order], values)

    def restored(self, values: np.ndarray, parent: np.ndarray) -> State:
        return State(parent, clades_of(parent.tolist(), len(self.taxa), self.rooted), values)

    def of(self, tree: Tree, values: np.ndarray) -> State:
        """The state of a binary tree in any numbering, whose multipliers are as yet all alike."""
        clades = clades_of(tree.parent.tolist(), len(self.taxa), self.rooted)
        return self.state(clades, self.rows(values), values)

    def tree(self, state: State) -> Tree:
        return Tree(self.taxa, state.parent, self.rows(state.values)[:, 0], rooted=self.rooted)

    def unknown_log_prior(self, values: np.ndarray) -> float:
        """The part of the lengths' prior that `power` and `totals` leave out."""
        density = 0.0
        for each in self.unknown_priors:
            lengths = values[each.slots].sum(keepdims=True) if each.total else values[each.slots]
            density += float(compiled_density(each.total or each.prior)(lengths)[0])
        return density

    def log_prior(self, values: np.ndarray) -> float:
        """Of the rows, up to a term that no change of their first column or of their order affects."""
        lengths = values[self.lengths]
        density = self.power * np.log(lengths.sum(axis=1)).sum() + self.unknown_log_prior(values)
        for whole, (power, rate) in zip(lengths.sum(axis=0), self.totals, strict=True):
            density += power * math.log(whole) - rate * whole
        return density


def _among(slots: np.ndarray, tables: list[np.ndarray]) -> bool:
    return any(slots[0, 0] in each[0] for each in tables)
