"""From the parameters of continuous-time processes to what pruning needs, and back.

A process is one component of a mixture, or the whole of a model that is none. Its row of `slots`, from
`make_slots`, says where each of its numbers is in a vector of `values`, so processes share a parameter by
naming the same slot. `groups`, from `make_groups`, says which block of `kernels.generators` each edge has.
"""

import numpy as np

from bayeslie.kernels.generators import BLOCK, rate_matrix_pullback, scaled_matrix
from bayeslie.kernels.jit import allocating, internal, kernel, threaded
from bayeslie.kernels.plan import Plan
from bayeslie.kernels.pruning import drop_overflow, prune
from bayeslie.kernels.simd import accumulate, broadcast, load, store, total
from bayeslie.kernels.site_rates import PROPORTION, RATE, site_classes, site_classes_pullback
from bayeslie.kernels.transitions import ROOM, transition_matrices, transition_pullback

# A row starts with four plain numbers.
_N_CLASSES, _FREE, _END, _AT_ROOT = range(4)
_WEIGHT, _GAMMA_SHAPE, _P_INVARIANT = range(4, 7)
_INVARIANT_FREQUENCIES, _ROOT_FREQUENCIES, _LENGTHS = 7, 11, 15


def make_slots(
    *,
    n_classes: int,
    at_root: bool,
    weight: np.ndarray,
    gamma_shape: np.ndarray,
    p_invariant: np.ndarray,
    invariant_frequencies: np.ndarray,
    root_frequencies: np.ndarray,
    lengths: np.ndarray,
    blocks: np.ndarray,
    free_classes: np.ndarray,
) -> np.ndarray:
    """The row of one process.

    Root frequencies that are all zero stand for the first block's equilibrium, and invariant frequencies that
    are all zero for the root's. Every block is scaled at that equilibrium, or with `at_root` at the root.
    """
    numbers = [weight, gamma_shape, p_invariant, invariant_frequencies, root_frequencies, lengths, blocks]
    free = _LENGTHS + lengths.size + blocks.size
    header = [n_classes, free, free + free_classes.size, at_root]
    return np.concatenate([header, *numbers, free_classes], axis=None)


def stack_slots(rows: list[np.ndarray]) -> np.ndarray:
    slots = np.zeros((len(rows), max(map(len, rows))), np.int64)
    for padded, row in zip(slots, rows, strict=True):
        padded[: len(row)] = row
    return slots


def make_groups(blocks: np.ndarray) -> np.ndarray:
    """From the number of each edge's block: the edges in order of block, over those numbers."""
    edges = np.argsort(blocks, kind="stable")
    return np.array([edges, blocks[edges]], np.int64)


def unshared(
    values: np.ndarray, slots: np.ndarray, n_edges: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same processes with a slot for every number: values, slots, and those (process, block, cell)."""
    own = np.arange(slots.size).reshape(slots.shape)
    copied = np.zeros(slots.shape)
    copied[:, _WEIGHT:], own[:, :_WEIGHT] = values[slots[:, _WEIGHT:]], slots[:, :_WEIGHT]
    return copied.ravel(), own, own[:, _LENGTHS + n_edges : slots[0, _FREE]].reshape(len(slots), -1, BLOCK)


@allocating
def _read(values: np.ndarray, row: np.ndarray) -> np.ndarray:
    own = np.empty(row[_END])
    for index in range(_WEIGHT, len(own)):
        own[index] = values[row[index]]
    return own


@allocating
def _first_matrix(
    own: np.ndarray, row: np.ndarray, n_edges: int
) -> tuple[tuple[np.ndarray, np.ndarray, float], bool]:
    """The first block's `scaled_matrix`, and whether it is scaled at a free root."""
    free = own[_ROOT_FREQUENCIES:_LENGTHS]
    is_given = row[_AT_ROOT] != 0 and total(load(free, 0)) != 0
    return scaled_matrix(own[_LENGTHS + n_edges :], free[: 4 * is_given]), is_given


@internal
def _is_possible(own: np.ndarray, n_edges: int) -> bool:
    possible = own[_GAMMA_SHAPE] > 0 and own[_P_INVARIANT] < 1 and own[_WEIGHT] >= 0
    for index in range(_P_INVARIANT, _LENGTHS + n_edges):
        possible &= 0 <= own[index] < np.inf
    return possible


@internal
def _run_end(groups: np.ndarray, first: int) -> int:
    stop = first + 1
    while stop < groups.shape[1] and groups[1, stop] == groups[1, first]:
        stop += 1
    return stop


@kernel
def process(
    values: np.ndarray, slots: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The `matrices`, `root` and `invariant` of `prune`, and each class's column of `site_classes`.

    The classes of the processes follow one another. At an impossible point all is zero, as is the likelihood.
    """
    n_edges, n_total = groups.shape[1], 0
    for index in range(len(slots)):
        n_total += slots[index, _N_CLASSES]
    matrices, scratch = np.empty((n_total, n_edges, 4, 4)), np.empty((3, ROOM, 4, 4))
    root, invariant, every_class = np.zeros((n_total, 4)), np.zeros(4), np.empty((3, n_total))
    done = n_total * 0
    for index in range(len(slots)):
        row = slots[index]
        own, n_classes = _read(values, row), row[_N_CLASSES]
        (generator, equilibrium, factor), _ = _first_matrix(own, row, n_edges)
        possible = factor > 0 and _is_possible(own, n_edges)
        shape = own[_GAMMA_SHAPE] if possible else 1.0
        classes = site_classes(shape, own[row[_FREE] :], own[_P_INVARIANT], n_classes)
        for site_class in range(n_classes):
            possible &= 0 <= classes[RATE, site_class] < np.inf
        first = n_classes * 0
        while possible and first < n_edges:
            stop, block = _run_end(groups, first), groups[1, first]
            if block:
                generator, _, factor = scaled_matrix(own[_LENGTHS + n_edges + BLOCK * block :], equilibrium)
            possible = factor > 0
            if possible:
                transition_matrices(
                    generator, groups[0, first:stop], own[_LENGTHS:], classes[RATE], matrices[done:], scratch
                )
            first = stop
        if not possible:
            return np.zeros(matrices.shape), np.zeros(root.shape), np.zeros(4), np.zeros(every_class.shape)

        at_root, at_invariant = load(own[_ROOT_FREQUENCIES:], 0), load(own[_INVARIANT_FREQUENCIES:], 0)
        if total(at_root) == 0:
            at_root = load(equilibrium, 0)
        if total(at_invariant) == 0:
            at_invariant = at_root
        accumulate(invariant, 0, at_invariant * broadcast(own[_WEIGHT] * own[_P_INVARIANT]))
        for site_class in range(n_classes):
            store(root, done, at_root * broadcast(own[_WEIGHT] * classes[PROPORTION, site_class]))
            for kind in range(3):
                every_class[kind, done] = classes[kind, site_class]
            done += 1
    return matrices, root, invariant, every_class


@kernel
def process_pullback(
    values: np.ndarray,
    slots: np.ndarray,
    groups: np.ndarray,
    matrices: np.ndarray,
    every_class: np.ndarray,
    d_matrices: np.ndarray,
    d_root: np.ndarray,
    d_invariant: np.ndarray,
    d_values: np.ndarray,
) -> None:
    """Add to `d_values` what the derivatives by the outputs of `process` owe them."""
    if total(load(matrices, 0)) == 0:
        return
    n_edges, scratch = groups.shape[1], np.empty((3, ROOM, 4, 4))
    d_generator, done = scratch[1, 1], n_edges * 0
    for index in range(len(slots)):
        row = slots[index]
        own, n_classes, d_own = _read(values, row), row[_N_CLASSES], np.zeros(row[_END])
        classes, d_classes = np.empty((3, n_classes)), np.zeros((2, n_classes))
        first_matrix, is_given = _first_matrix(own, row, n_edges)
        equilibrium, d_equilibrium, d_first = first_matrix[1], np.zeros(4), np.zeros((4, 4))
        at_root, d_at_root = load(own[_ROOT_FREQUENCIES:], 0), d_own[_ROOT_FREQUENCIES:]
        if total(at_root) == 0:
            at_root, d_at_root = load(equilibrium, 0), d_equilibrium
        at_invariant, d_at_invariant = load(own[_INVARIANT_FREQUENCIES:], 0), d_own[_INVARIANT_FREQUENCIES:]
        if total(at_invariant) == 0:
            at_invariant, d_at_invariant = at_root, d_at_root
        weight, by_invariant = own[_WEIGHT], total(load(d_invariant, 0) * at_invariant)
        accumulate(d_at_invariant, 0, load(d_invariant, 0) * broadcast(weight * own[_P_INVARIANT]))
        d_own[_WEIGHT] = by_invariant * own[_P_INVARIANT]
        for site_class in range(n_classes):
            for kind in range(3):
                classes[kind, site_class] = every_class[kind, done + site_class]
            by_root = load(d_root, done + site_class)
            accumulate(d_at_root, 0, by_root * broadcast(weight * classes[PROPORTION, site_class]))
            d_classes[PROPORTION, site_class] = weight * total(by_root * at_root)
            d_own[_WEIGHT] += classes[PROPORTION, site_class] * total(by_root * at_root)

        d_scale, first = d_at_root if is_given else d_equilibrium, n_classes * 0
        while first < n_edges:
            stop, block = _run_end(groups, first), groups[1, first]
            at = _LENGTHS + n_edges + BLOCK * block
            scaled = scaled_matrix(own[at:], equilibrium) if block else first_matrix
            transition_pullback(
                scaled[0],
                groups[0, first:stop],
                own[_LENGTHS:],
                classes[RATE],
                matrices[done:],
                scratch,
                d_matrices[done:],
                d_own[_LENGTHS:],
                d_classes[RATE],
            )
            if block:
                rate_matrix_pullback(own[at:], scaled, block > 0, d_generator, d_scale, d_own[at:])
            else:
                for base in range(4):
                    store(d_first, base, load(d_generator, base))
            first = stop
        at = _LENGTHS + n_edges
        rate_matrix_pullback(own[at:], first_matrix, is_given, d_first, d_scale, d_own[at:])

        d_own[_GAMMA_SHAPE], d_proportion = site_classes_pullback(
            own[row[_FREE] :], own[_P_INVARIANT], classes, d_classes, d_own[row[_FREE] :]
        )
        d_own[_P_INVARIANT] = d_proportion + weight * by_invariant
        drop_overflow(d_own)
        for place in range(_WEIGHT, len(own)):
            d_values[row[place]] += d_own[place]
        done += n_classes


@threaded
def likelihood(
    values: np.ndarray,
    slots: np.ndarray,
    groups: np.ndarray,
    plan: Plan,
    weights: np.ndarray,
    d_values: np.ndarray,
) -> tuple[float, np.ndarray]:
    """The weighted log-likelihood and each pattern's own. Its gradient is added to `d_values`."""
    matrices, root, invariant, classes = process(values, slots, groups)
    value, patterns, d_matrices, d_root, d_invariant = prune(matrices, root, invariant, plan, weights)
    if len(weights):
        process_pullback(values, slots, groups, matrices, classes, d_matrices, d_root, d_invariant, d_values)
    return value, patterns
