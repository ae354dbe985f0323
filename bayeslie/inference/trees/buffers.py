"""The arrays of `kernels.partials` for a problem: their size, their layout, and its parameters in them."""

import numpy as np

from bayeslie.kernels import exponentials, generators
from bayeslie.kernels.partials import GROUP, ONES, TIPS, Partials
from bayeslie.kernels.plan import constant_sites
from bayeslie.kernels.scratch import aligned_empty
from bayeslie.kernels.site_rates import RATE
from bayeslie.likelihood.problem import Problem
from bayeslie.likelihood.transitions import NO_WEIGHTS

_ROWS_PER_TAXON = 7  # of the nine that are allocated; the others are never touched, and cost nothing


def partial_bytes(problem: Problem) -> int:
    widths = (len(part.sites.weights) * part.site_model.n_classes for part in problem.parts)
    return 32 * _ROWS_PER_TAXON * len(problem.sites.tree.taxa) * sum(widths)


def _processes(problem: Problem) -> np.ndarray:
    sets = {at: number for number, (_, members) in enumerate(problem.length_sets) for at in members}
    rows, n_tilted = [], 0
    for at, part in enumerate(problem.parts):
        is_tilted = part.edges.multipliers is not None
        row = sets[at], n_tilted if is_tilted else -1, 4 * part.edges.keeps_composition
        rows += [row] * len(part.site_model.classes)
        n_tilted += is_tilted
    return np.array(rows)


class Buffers:
    """Tips are scaled so that each pattern's likelihood at `values` is near one, and nothing underflows."""

    def __init__(self, problem: Problem, values: np.ndarray, prior_only: bool) -> None:
        self.problem, n_taxa = problem, len(problem.sites.tree.taxa)
        self.edges_differ = any(part.edges.by_group for part in problem.parts)
        segments: list[tuple[int, int, int]] = []
        unseen: list[tuple[int, float]] = []
        tips, weights, self._masks = [], [], []
        n_groups = n_processes = 0
        every_log = np.maximum(problem.evaluate(values, NO_WEIGHTS)[2], -1e4)
        by_part = (np.split(each, problem.bounds[1:-1]) for each in (problem.counts, every_log))
        for part, counts, logs in zip(problem.parts, *by_part, strict=True):
            patterns = part.sites.alignment.patterns
            if prior_only:
                patterns, counts, logs = patterns[:, :1], np.zeros(1), np.zeros(1)
            spare = -(len(counts) + 4 * part.ascertained) % GROUP + 4 * part.ascertained
            patterns = np.hstack([patterns, constant_sites(n_taxa)[:, np.arange(-spare, 0) % 4]])
            logs, size = np.pad(logs, (0, spare)), (len(counts) + spare) // GROUP
            tips.append((patterns, np.exp(-logs / n_taxa), part.site_model.n_classes))
            for classes in part.site_model.classes:
                segments += [(n_processes, n_groups, size)] * classes.n_classes
                n_processes += 1
            weights.append(np.pad(counts, (0, spare)))
            shared = np.bitwise_and.reduce(patterns)[:, None] >> np.arange(4) & 1
            self._masks.append(shared * np.exp(np.minimum(-logs, 600))[:, None])
            n_groups += size
            unseen += [(GROUP * n_groups - 4, counts.sum())] * part.ascertained
        size, processes = 2 * n_taxa - 1, _processes(problem)
        rows = aligned_empty(4 * size + TIPS + n_taxa, 4 * GROUP * sum(each[2] for each in segments))
        rows[4 * size + ONES] = 1
        for tip, row in enumerate(rows[4 * size + TIPS :]):
            row[:] = np.concatenate([_tip(own[tip], scale, count) for own, scale, count in tips])
        self.partials = Partials(
            np.zeros((4, size), np.int64),
            np.zeros(size),
            np.ones((size, len(problem.length_sets))),
            np.zeros((size if self.edges_differ else 1, n_processes, 4, 4)),
            np.ones((size, processes[:, 1].max() + 1, 16)),
            np.empty((size + 3, len(segments), 1, 4, 4)),
            rows,
            np.zeros(4 * size, bool),
            np.array(segments),
            processes,
            np.empty(len(segments)),
            np.empty((n_processes, 4)),
            np.array([np.concatenate(weights)] * 3),
            np.array(unseen, float).reshape(-1, 2),
            np.empty((len(segments) + 4, 4, 4)),
            np.empty(2 * size, np.int64),
            np.empty((2, size), np.int64),
        )

    def set_shared(self, values: np.ndarray) -> None:
        """Take up the parameters that belong to no edge."""
        partials, work = self.partials, self.problem.workspace.forward(values)
        totals = [values[lengths.slots].sum() for lengths, _ in self.problem.length_sets]
        matrices: list[np.ndarray] = []
        rates, roots, unchanged = [], [], []
        for part, masks in zip(self.problem.parts, self._masks, strict=True):
            assert part.exponentials is not None
            _, root, invariant, classes = exponentials.process(
                work, part.exponentials.slots, part.exponentials.groups
            )
            first = len(matrices)
            partials.compositions[first] = root[0]
            matrices += [generators.rate_matrix(work[each.block])[0] for each in part.edges.base]
            rates.append(classes[RATE] * part.tree_lengths(work) / totals[partials.processes[first, 0]])
            roots.append(np.repeat(np.repeat(root, GROUP, axis=1), len(masks) // GROUP, axis=0))
            unchanged.append(masks @ invariant)
        partials.generators[:] = matrices
        partials.rates[:], partials.patterns[1] = np.concatenate(rates), np.concatenate(unchanged)
        partials.rows[2 * len(partials.lengths) - 1] = np.concatenate(roots, axis=None)

    def set_generators(self, view: Problem, values: np.ndarray, edges: np.ndarray) -> None:
        """Give each node the rate matrices of one of the `edges` of the problem on some tree."""
        work, first = view.workspace.forward(values), 0
        for part in view.parts:
            for at in range(len(part.edges.by_group)):
                own = part.edges.scaled_matrices(at, work)
                self.partials.generators[:-1, first + at] = own[part.edges.groups[edges] + 1]
            first += len(part.edges.base)


def _tip(masks: np.ndarray, scale: np.ndarray, n_classes: int) -> np.ndarray:
    scaled = (masks[:, None] >> np.arange(4) & 1) * scale[:, None]
    return np.tile(scaled.reshape(-1, GROUP, 4).mT.ravel(), n_classes)
