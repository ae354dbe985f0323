"""A greedy search, by maximum likelihood, for the groups of edges that need matrices of their own."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslie.catalogue import OFF_DIAGONAL
from bayeslie.catalogue.composite import BACKGROUND, Heterogeneous
from bayeslie.catalogue.model import ModelLike, parse_model, with_root
from bayeslie.data import AlignmentSource, Tree, TreeSource, read_alignment
from bayeslie.errors import check_choice
from bayeslie.inference.ml.maximum import fit, optimise, warn_if_unconverged
from bayeslie.inference.prepare import prepare
from bayeslie.inference.runtime.workers import working
from bayeslie.kernels import generators
from bayeslie.likelihood.heterogeneous import Grouped
from bayeslie.likelihood.inputs import Outgroup
from bayeslie.likelihood.sites import Sites
from bayeslie.limits import check_limit
from bayeslie.progress import progress
from bayeslie.results.fit import Fit

_FITS_PER_ROUND = 12

type Groups = tuple[int, ...]  # of each edge; 0 is the root's


def regimes(tree: Tree, shifts: tuple[int, ...]) -> np.ndarray:
    """Each edge's group, if group i + 1 starts on the edge ``shifts[i]``."""
    starts, groups = {edge: number for number, edge in enumerate(shifts, 1)}, [0] * (tree.n_edges + 1)
    for edge, above in reversed(list(enumerate(tree.parent.tolist()))):
        groups[edge] = starts.get(edge, groups[above])
    return np.array(groups[:-1])


def shifts_of(tree: Tree, groups: Groups) -> tuple[int, ...]:
    return tuple(np.flatnonzero(np.append(groups, 0)[tree.parent] != groups).tolist())


def _tidy(groups: np.ndarray) -> Groups:
    number = {group: index for index, group in enumerate(dict.fromkeys([0, *groups[::-1].tolist()]))}
    return tuple(number[group] for group in groups.tolist())


class Search:
    """With `nested`, a group is all that lies below an edge and above other groups. Else it is any edges."""

    def __init__(self, sites: Sites, model: Heterogeneous, criterion: str, *, nested: bool) -> None:
        self.sites, self.model, self.criterion, self.nested = sites, model, criterion, nested
        labels = sites.tree.edge_labels
        self.by_edge = Grouped(sites, replace(model, assignment=labels), {}, [BACKGROUND, *labels])
        self.cost = functools.cache(self._cost)
        self.fits: dict[Groups, Fit] = {}

    def problem(self, groups: Groups) -> Grouped:
        names = [BACKGROUND, *(f"shift{number}" for number in range(1, max(groups) + 1))]
        label = f"{self.model.model.name} in {len(names)} group{'s' * (len(names) > 1)}"
        label += f", same {self.model.share}" * bool(self.model.share)
        model = replace(self.model, assignment=tuple(names[group] for group in groups), label=label)
        return Grouped(self.sites, model, {}, names)

    def _cost(self, groups: Groups) -> float:
        return getattr(self.fits[groups], self.criterion) if self.fits[groups].converged else np.inf

    def _fit(self, groups: Groups, source: Groups) -> None:
        """Each group starts from the matrix that most of its edges had."""
        problem, old = self.problem(groups), self.fits[source]
        central, blocks = old.problem.parts(old.values)  # type: ignore[attr-defined]
        overlap = np.zeros((max(groups) + 1, len(blocks)))
        np.add.at(overlap, (groups, source), self.sites.sketch.lengths)
        self.fits[groups] = optimise(problem, problem.spread(central, blocks[overlap.argmax(axis=1)]))

    def _moves(self, groups: Groups) -> Iterator[tuple[float, Groups]]:
        """Each neighbouring assignment, with a rough guess at the log-likelihood that it gains."""
        tree, best, current = self.sites.tree, self.fits[groups], np.array(groups)
        central, blocks = best.problem.parts(best.values)  # type: ignore[attr-defined]
        values = self.by_edge.spread(central, blocks[np.append(0, current)])
        slopes = self.by_edge.parts(self.by_edge.evaluate(values, self.by_edge.counts)[1] * values)[1][1:]
        matrices, equilibria, _ = map(np.array, zip(*map(generators.rate_matrix, blocks.copy()), strict=True))
        cells = np.ravel_multi_index(OFF_DIAGONAL, (4, 4))
        # The slope by a log rate is the excess of such changes, whose variance is about their number.
        excess, logs = slopes[:, cells], np.log(matrices[:, *OFF_DIAGONAL] + 1e-4)
        lengths = best.values[best.problem.parameter("branch_length").targets[0]]
        expected = (
            (equilibria[..., None] * matrices)[:, *OFF_DIAGONAL][current]
            * lengths[:, None]
            * self.sites.weights.sum()
        )
        for edge in range(tree.n_edges):
            below = (regimes(tree, (edge,)) > 0) & (current == current[edge])
            for chosen in (
                [below] if self.nested or below.sum() == 1 else [below, np.arange(len(below)) == edge]
            ):
                surplus, usual = excess[chosen].sum(axis=0), expected[chosen].sum(axis=0) + 0.5
                yield (surplus**2 / usual).sum() / 2 - 4, _tidy(np.where(chosen, len(blocks), current))
                above = np.append(current, 0)[tree.parent[edge]]
                for group in [above] if self.nested else range(len(blocks)):
                    change = np.clip(logs[group] - logs[current[edge]], -2, 2)
                    gain = surplus @ change - usual @ change**2 / 2
                    yield (
                        gain + 4 * (chosen == (current == current[edge])).all(),
                        _tidy(np.where(chosen, group, current)),
                    )

    def run(self, bar: Any) -> Groups:
        groups = (0,) * self.sites.tree.n_edges
        problem = self.problem(groups)
        self.fits[groups] = fit(problem)
        while True:
            ranked = dict.fromkeys(each for _, each in sorted(self._moves(groups), reverse=True))
            trials = [each for each in ranked if each not in self.fits and 0 in each]
            for trial in trials[: _FITS_PER_ROUND * (1 if self.nested else 3)]:
                self._fit(trial, groups)
                bar.update()
            best = min(self.fits, key=self.cost)
            if best == groups:
                return groups
            groups = best


def shift_inputs(
    alignment: AlignmentSource,
    model: ModelLike,
    tree: Any,
    outgroup: Outgroup,
    share: str | None,
    root: str | None,
    rooted: bool,
) -> tuple[Sites, Heterogeneous]:
    """The sites on the tree, and the model as yet with one group."""
    base = Heterogeneous(with_root(parse_model(model), root), share=share, assignment=(BACKGROUND,))
    alignment = read_alignment(alignment)
    check_limit("taxa in a search for shifts", alignment.n_taxa)
    inputs = prepare(alignment, tree, outgroup)
    return inputs.sites(rooted=rooted or base.sees_root), base


def find_shifts(
    alignment: AlignmentSource,
    model: ModelLike,
    *,
    tree: TreeSource | None = None,
    outgroup: Outgroup = None,
    share: str | None = None,
    root_frequencies: str | None = None,
    criterion: str = "bic",
    progressbar: bool = True,
) -> Fit:
    """The best assignment of edges to rate matrices that a greedy search finds, by "bic" or "aicc".

    `fit.groups` lists each group's edges, as `Heterogeneous` takes them in `edges`. The criterion does not
    charge for the search itself, so AICc finds groups in homogeneous data too; `sample_shifts` does charge.
    """
    check_choice("criterion", criterion, ("aicc", "bic"))
    with working(), progress(0, "search", "fits", progressbar) as bar:
        search = Search(
            *shift_inputs(alignment, model, tree, outgroup, share, root_frequencies, False),
            criterion,
            nested=False,
        )
        return warn_if_unconverged(search.fits[search.run(bar)])
