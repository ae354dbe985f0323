"""From the parameters of continuous-time processes to what pruning needs, and back.

A process is one component of a mixture, or the whole of a model that is none. Its row of `slots`, from
`make_slots`, says where each of its numbers is in a vector of `values`, so processes share a parameter by
naming the same slot. `groups`, from `make_groups`, says which block of `kernels.generators` each edge has.
"""

from typing import NamedTuple

import numpy as np

from bayeslie.kernels.batches import Width, lane_of, matrices_in, n_batches, vectors, zero_vector
from bayeslie.kernels.generators import BLOCK, COMPOSITION, SCALED, scale_matrix, scale_matrix_pullback
from bayeslie.kernels.jit import inlined, internal
from bayeslie.kernels.memory import Pointer, accumulate, drop_overflow, fill, load, on_stack, pointer, store
from bayeslie.kernels.simd import broadcast, total
from bayeslie.kernels.site_rates import PROPORTION, RATE, classes_at, site_classes, site_classes_pullback
from bayeslie.kernels.transitions import Times, transition_matrices, transition_pullback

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


class Batches(NamedTuple):
    """What pruning needs, or the derivatives by that. Each process starts a new batch."""

    matrices: Pointer  # (batch, edge)
    root: Pointer  # (batch,)
    invariant: Pointer  # (4,)
    classes: Pointer  # (3, class): the rows of `site_classes`, process after process
    own: Pointer  # room for the numbers of one process


@internal
def count_classes(slots: np.ndarray, width: Width) -> tuple[int, int]:
    """The numbers of classes and of batches."""
    n_classes = count = 0
    for index in range(len(slots)):
        n_classes += slots[index, _N_CLASSES]
        count += n_batches(slots[index, _N_CLASSES], width)
    return n_classes, count


@inlined
def batches_at(memory: Pointer, slots: np.ndarray, n_edges: int, width: Width) -> tuple[Batches, int]:
    """Also returned is the number of doubles that they take."""
    n_classes, count = count_classes(slots, width)
    root = 16 * len(width) * count * n_edges
    invariant = root + 4 * len(width) * count
    own = invariant + 4 + 3 * n_classes
    batches = Batches(
        matrices_in(memory, width),
        vectors(memory + root, width),
        memory + invariant,
        memory + (invariant + 4),
        memory + own,
    )
    return batches, ((own + slots.shape[1]) // 8 + 1) * 8


@internal
def _read(values: np.ndarray, row: Pointer, n_edges: int, own: Pointer, first: Pointer) -> tuple[bool, bool]:
    """Fill in a process's numbers and its `first` block's `scale_matrix`.

    Returned is whether they are possible, and whether that block is scaled at a free root.
    """
    for index in range(_WEIGHT, row[_END]):
        own[index] = values[row[index]]
    is_given = row[_AT_ROOT] != 0 and total(load(own + _ROOT_FREQUENCIES, 0)) != 0
    possible = scale_matrix(own + (_LENGTHS + n_edges), own + _ROOT_FREQUENCIES, is_given, first)
    possible &= own[_GAMMA_SHAPE] > 0 and own[_P_INVARIANT] < 1 and own[_WEIGHT] >= 0
    for index in range(_P_INVARIANT, _LENGTHS + n_edges):
        possible &= (own[index] >= 0) & (own[index] < np.inf)
    return possible, is_given


@internal
def _run(groups: np.ndarray, first: int, own: Pointer, rates: Pointer, n_classes: int) -> tuple[Times, int]:
    """The edges from the `first` on that have one block, and its number."""
    blocks, stop = pointer(groups) + groups.shape[1], first + 1
    while stop < groups.shape[1] and blocks[stop] == blocks[first]:
        stop += 1
    return Times(pointer(groups) + first, stop - first, own + _LENGTHS, rates, n_classes), blocks[first]


@inlined
def _at_root(root: Pointer, site_class: int, base: int, width: Width) -> Pointer:
    return pointer(root + site_class // len(width)) + lane_of(site_class % len(width), base, width)


@internal
def make_batches(
    values: np.ndarray, slots: np.ndarray, groups: np.ndarray, out: Batches, width: Width
) -> bool:
    """Fill in `out`, unless the point is impossible."""
    (n_total, count), n_edges, own = count_classes(slots, width), groups.shape[1], out.own
    first_matrix, other_matrix = on_stack(0.0, SCALED), on_stack(0.0, SCALED)
    equilibrium = first_matrix + COMPOSITION
    store(out.invariant, 0, broadcast(0.0))
    fill(out.root, count, zero_vector(width))
    done = batch = n_total * 0
    for index in range(len(slots)):
        row = pointer(slots) + index * slots.shape[1]
        n_classes, classes = row[_N_CLASSES], classes_at(out.classes + done, n_total)
        if not _read(values, row, n_edges, own, first_matrix)[0]:
            return False
        is_free = row[_END] > row[_FREE]
        site_classes(own[_GAMMA_SHAPE], own + row[_FREE], is_free, own[_P_INVARIANT], n_classes, classes)
        for site_class in range(n_classes):
            if not 0 <= classes[RATE][site_class] < np.inf:
                return False
        first = n_classes * 0
        while first < n_edges:
            times, block = _run(groups, first, own, classes[RATE], n_classes)
            at = _LENGTHS + n_edges + BLOCK * block
            if block and not scale_matrix(own + at, equilibrium, block > 0, other_matrix):
                return False
            generator = other_matrix if block else first_matrix
            transition_matrices(generator, times, out.matrices + batch * n_edges, n_edges, width)
            first += times.n_edges

        at_root, at_invariant = own + _ROOT_FREQUENCIES, own + _INVARIANT_FREQUENCIES
        if total(load(at_root, 0)) == 0:
            at_root = equilibrium
        if total(load(at_invariant, 0)) == 0:
            at_invariant = at_root
        accumulate(out.invariant, 0, load(at_invariant, 0) * (own[_WEIGHT] * own[_P_INVARIANT]))
        for site_class in range(n_classes):
            weight = own[_WEIGHT] * classes[PROPORTION][site_class]
            for base in range(4):
                _at_root(out.root + batch, site_class, base, width)[0] = at_root[base] * weight
        done, batch = done + n_classes, batch + n_batches(n_classes, width)
    return True


@internal
def make_batches_pullback(
    values: np.ndarray,
    slots: np.ndarray,
    groups: np.ndarray,
    out: Batches,
    d_out: Batches,
    width: Width,
    d_values: np.ndarray,
) -> None:
    """Add to `d_values` what the derivatives by the matrices, root and invariant owe them."""
    n_total, n_edges, own, d_own = count_classes(slots, width)[0], groups.shape[1], out.own, d_out.own
    first_matrix, other_matrix = on_stack(0.0, SCALED), on_stack(0.0, SCALED)
    d_first, d_other, d_equilibrium = on_stack(0.0, 16), on_stack(0.0, 16), on_stack(0.0, 4)
    equilibrium = first_matrix + COMPOSITION
    fill(d_out.classes, 2 * n_total, 0.0)
    done = batch = n_total * 0
    for index in range(len(slots)):
        row = pointer(slots) + index * slots.shape[1]
        n_classes, is_given = row[_N_CLASSES], _read(values, row, n_edges, own, first_matrix)[1]
        classes, d_classes = (
            classes_at(out.classes + done, n_total),
            classes_at(d_out.classes + done, n_total),
        )
        fill(d_own, row[_END], 0.0)
        store(d_equilibrium, 0, broadcast(0.0))
        for base in range(4):
            store(d_first, base, broadcast(0.0))
        at_root, d_at_root = own + _ROOT_FREQUENCIES, d_own + _ROOT_FREQUENCIES
        if total(load(at_root, 0)) == 0:
            at_root, d_at_root = equilibrium, d_equilibrium
        at_invariant, d_at_invariant = own + _INVARIANT_FREQUENCIES, d_own + _INVARIANT_FREQUENCIES
        if total(load(at_invariant, 0)) == 0:
            at_invariant, d_at_invariant = at_root, d_at_root
        weight, by_invariant = own[_WEIGHT], total(load(d_out.invariant, 0) * load(at_invariant, 0))
        accumulate(d_at_invariant, 0, load(d_out.invariant, 0) * (weight * own[_P_INVARIANT]))
        d_own[_WEIGHT] = by_invariant * own[_P_INVARIANT]
        for site_class in range(n_classes):
            for base in range(4):
                by_root = _at_root(d_out.root + batch, site_class, base, width)[0]
                d_at_root[base] += by_root * weight * classes[PROPORTION][site_class]
                d_classes[PROPORTION][site_class] += by_root * weight * at_root[base]
                d_own[_WEIGHT] += by_root * classes[PROPORTION][site_class] * at_root[base]

        d_scale, first = d_at_root if is_given else d_equilibrium, n_classes * 0
        matrices, d_matrices = out.matrices + batch * n_edges, d_out.matrices + batch * n_edges
        while first < n_edges:
            times, block = _run(groups, first, own, classes[RATE], n_classes)
            at = _LENGTHS + n_edges + BLOCK * block
            generator, d_generator = (other_matrix, d_other) if block else (first_matrix, d_first)
            if block:
                scale_matrix(own + at, equilibrium, block > 0, generator)
            d_lengths, d_rates = d_own + _LENGTHS, d_classes[RATE]
            transition_pullback(
                generator, times, matrices, d_matrices, n_edges, width, d_lengths, d_rates, d_generator
            )
            if block:
                scale_matrix_pullback(own + at, generator, block > 0, d_generator, d_scale, d_own + at)
            first += times.n_edges
        at = _LENGTHS + n_edges
        scale_matrix_pullback(own + at, first_matrix, is_given, d_first, d_scale, d_own + at)

        free, d_free, is_free = own + row[_FREE], d_own + row[_FREE], row[_END] > row[_FREE]
        d_own[_GAMMA_SHAPE], d_proportion = site_classes_pullback(
            free, is_free, own[_P_INVARIANT], n_classes, classes, d_classes, d_free
        )
        d_own[_P_INVARIANT] = d_proportion + weight * by_invariant
        drop_overflow(d_own, row[_END])
        for place in range(_WEIGHT, row[_END]):
            d_values[row[place]] += d_own[place]
        done, batch = done + n_classes, batch + n_batches(n_classes, width)
