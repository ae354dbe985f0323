"""The two passes of pruning over one block of patterns, for one batch of classes.

Where the passes are `scaled`, a step is rescaled if its product might come near the smallest double. Its rows
and those of the steps above it then have a binary exponent beside every entry:
true partial = partial * 2 ** exponent.
"""

from typing import NamedTuple

from bayeslie.kernels.batches import (
    WIDEST,
    Width,
    crossed,
    in_each_row,
    largest_by_class,
    row_sums,
)
from bayeslie.kernels.jit import inlined, internal
from bayeslie.kernels.memory import Pointer, fill, prefetch
from bayeslie.kernels.plan import (
    DOWNWARDS,
    EDGE,
    FIELDS,
    FIRST_STEP,
    KEPT,
    LEFT,
    MASKS,
    PAIR,
    RIGHT,
    ROOT,
    ROW,
    RUNS,
    SEGMENT,
    SIZE,
    SLOT,
    outside_run,
    unpacked,
)
from bayeslie.kernels.schedule import NO_EDGE
from bayeslie.kernels.simd import Matrix, Vector, choose, exponent, full_like, largest, power_of_two, smallest

NO_MAGNITUDE = -1e9
_LOWEST_FLOOR = 1e-140  # the product of two such entries is still a normal number
_HOPELESS = 1e-120  # a subtree that has fallen so far is seldom part of a tree that needs no scaling
_PLAIN, _CARRIED, _RESCALED = range(3)
_HAS_FEW_REGISTERS = len(WIDEST) == 2


class Rows(NamedTuple):
    """A batch's working memory."""

    partials: Pointer  # by ROW
    slots: Pointer  # by SLOT: exponents in the first pass, and derivatives by the partials in the second
    scales: Pointer  # by ROW: the factor of a scaled row; in the last step, its exponents
    floors: Pointer  # by step: the smallest entry of its rows
    kinds: Pointer  # by step: whether it has no exponents, only its sources', or new ones


@inlined
def magnitudes(product: Vector, carried: Vector) -> Vector:
    """The exponent of each true entry."""
    return choose(product, 0.0, carried + exponent(product), NO_MAGNITUDE)


@inlined
def product_of(left: Pointer, right: Pointer, pair: int) -> Vector:
    one, other, _, _ = unpacked(pair)
    return left[one] * right[other]


@inlined
def _floor(partials: Pointer, size: int) -> float:
    least = partials[0]
    for row in range(1, size):
        least = choose(least, partials[row], partials[row], least)
    return smallest(least)


@internal
def _scale(matrices: Pointer, steps: Pointer, step: int, is_last: bool, pairs: Pointer, rows: Rows) -> bool:
    """Give a step the exponents that it needs. If it is rescaled, compute its rows too and return True."""
    partials, slots, scales, floors, kinds = rows
    own, zero = steps + FIELDS * step, full_like(partials[0], 0.0)
    is_rescaled = is_last or not floors[own[LEFT]] * floors[own[RIGHT]] > _LOWEST_FLOOR
    if not is_rescaled and kinds[own[LEFT]] == kinds[own[RIGHT]] == _PLAIN:
        kinds[step] = _PLAIN
        return False
    for source in (own[LEFT], own[RIGHT]):
        if kinds[source] == _PLAIN:
            fill(slots + steps[FIELDS * source + SLOT], steps[FIELDS * source + SIZE], zero)
        else:
            is_rescaled |= steps[FIELDS * source + EDGE] == NO_EDGE
    left, right, pair = steps + FIELDS * own[LEFT], steps + FIELDS * own[RIGHT], pairs + own[PAIR]
    exponents = scales + own[ROW] if is_last else slots + own[SLOT]
    of_left, of_right = slots + left[SLOT], slots + right[SLOT]
    for row in range(own[SIZE]):
        one, other, _, _ = unpacked(pair[row])
        exponents[row] = of_left[one] + of_right[other]
    kinds[step] = _RESCALED if is_rescaled else _CARRIED
    matrix, has_edge = crossed(matrices[max(own[EDGE], 0)], own[DOWNWARDS] != 0), own[EDGE] != NO_EDGE
    from_left, from_right, first = partials + left[ROW], partials + right[ROW], own[ROW]
    for row in range(own[SIZE] * (is_rescaled and not is_last)):
        product, carried = product_of(from_left, from_right, pair[row]), exponents[row]
        # Inside a polytomy each base keeps its own exponent: one far behind may yet catch up.
        kept = largest_by_class(magnitudes(product, carried)) if has_edge else carried + exponent(product)
        scale = power_of_two(carried - kept)
        exponents[row], scales[first + row] = kept, scale
        partials[first + row] = matrix @ (product * scale) if has_edge else product * scale
    return is_rescaled


@inlined
def _step(matrices: Pointer, steps: Pointer, own: Pointer, pairs: Pointer, partials: Pointer) -> None:
    left, right = partials + steps[FIELDS * own[LEFT] + ROW], partials + steps[FIELDS * own[RIGHT] + ROW]
    out, pair, size, done = partials + own[ROW], pairs + own[PAIR], own[SIZE], 0
    if own[EDGE] == NO_EDGE:
        for row in range(size):
            out[row] = product_of(left, right, pair[row])
        return
    matrix = crossed(matrices[own[EDGE]], own[DOWNWARDS] != 0)
    while done < own[RUNS]:
        one, _, length, _ = unpacked(pair[done])
        with_left = matrix * in_each_row(left[one])
        for row in range(done, done + length):
            out[row] = with_left @ right[unpacked(pair[row])[1]]
        done += length
    for row in range(done, size):
        out[row] = matrix @ product_of(left, right, pair[row])


@internal
def post_order(
    matrices: Pointer,
    steps: Pointer,
    first: int,
    stop: int,
    pairs: Pointer,
    rows: Rows,
    scaled: bool,
    may_stop: bool,
) -> bool:
    """Compute the partial likelihoods, from the leaves to the centre; or again, those of one segment.

    The step at `stop` is the last of all unless it is such a segment's.
    If they are not `scaled`, and it `may_stop`, it returns False on meeting one that shows the need.
    """
    partials, floors = rows.partials, rows.floors
    floors[MASKS], floors[ROOT] = 1.0, smallest(partials[steps[FIELDS * ROOT + ROW]])
    rows.kinds[MASKS] = rows.kinds[ROOT] = _PLAIN
    is_again = steps[FIELDS * (stop - 1) + SEGMENT] != 0
    for step in range(first, stop + (scaled and not is_again)):
        own = steps + FIELDS * step
        if is_again and own[KEPT]:
            continue
        if step < stop:
            prefetch(matrices + own[FIELDS + EDGE])
        if not (scaled and _scale(matrices, steps, step, step == stop, pairs, rows)):
            _step(matrices, steps, own, pairs, partials)
        if scaled:
            if step < stop and not is_again:
                floors[step] = _floor(partials + own[ROW], own[SIZE])
        elif may_stop and own[SIZE] > 64 and not largest(partials[own[ROW] + own[SIZE] - 1]) > _HOPELESS:
            return False
    return True


class Sources(NamedTuple):
    """The two steps whose rows a step multiplies."""

    left: Pointer
    right: Pointer
    d_left: Pointer
    d_right: Pointer


@inlined
def sources_of(steps: Pointer, own: Pointer, rows: Rows) -> Sources:
    """With the row of zeros from which the first term of each derivative starts."""
    left, right = steps + FIELDS * own[LEFT], steps + FIELDS * own[RIGHT]
    d_left, d_right = rows.slots + left[SLOT], rows.slots + right[SLOT]
    d_left[-1] = d_right[-1] = full_like(d_left[0], 0.0)
    return Sources(rows.partials + left[ROW], rows.partials + right[ROW], d_left, d_right)


@inlined
def _product_pullback(sources: Sources, pair: int, d_product: Vector) -> Vector:
    """Add to the derivatives by a pair of rows, and return their product."""
    one, other, one_so_far, other_so_far = unpacked(pair)
    left, right = sources.left[one], sources.right[other]
    d_left = sources.d_left[one_so_far] + d_product * right
    d_right = sources.d_right[other_so_far] + d_product * left
    sources.d_left[one], sources.d_right[other] = d_left, d_right
    return left * right


@internal
def join_pullback(sources: Sources, own: Pointer, pair: Pointer, d_own: Pointer) -> None:
    """For a step with no edge. The derivative by each of its rows may be one number."""
    done = 0
    while done < own[RUNS]:
        one, _, length, _ = unpacked(pair[done])
        left, d_left = sources.left[one], sources.d_left[-1]
        for row in range(done, done + length):
            (_, other, _, so_far), d_row = unpacked(pair[row]), d_own[row]
            d_left += d_row * sources.right[other]
            sources.d_right[other] = sources.d_right[so_far] + d_row * left
        sources.d_left[one], done = d_left, done + length
    for row in range(done, own[SIZE]):
        _product_pullback(sources, pair[row], d_own[row])


@inlined
def _edge_pullback(
    sources: Sources,
    matrix: Matrix,
    own: Pointer,
    pair: Pointer,
    d_own: Pointer,
    by_matrix: bool,
    by_rows: bool,
) -> Matrix:
    """Carry a step's derivatives back to its matrix, to its sources' rows, or to both.

    The matrix and the derivative by it are transposed, so that they share one vector's shuffles.
    """
    d_matrix, done, n_in_runs, size = full_like(matrix, 0.0), 0, own[RUNS], own[SIZE]
    while done < n_in_runs:
        one, _, length, _ = unpacked(pair[done])
        with_left, d_with_left = sources.left[one] * matrix, full_like(matrix, 0.0)
        for row in range(done, done + length):
            (_, other, _, so_far), d_row = unpacked(pair[row]), d_own[row]
            d_with_left += sources.right[other] * in_each_row(d_row)
            if by_rows:
                sources.d_right[other] = sources.d_right[so_far] + with_left @ d_row
        if by_matrix:
            d_matrix += sources.left[one] * d_with_left
            sources.d_left[one] = row_sums(matrix * d_with_left)
        done += length
    for row in range(done, size):
        d_row, current = d_own[row], pair[row]
        if by_matrix:
            d_matrix += product_of(sources.left, sources.right, current) * in_each_row(d_row)
        if by_rows:
            _product_pullback(sources, current, matrix @ d_row)
    return d_matrix


@inlined
def _rescaled_pullback(
    sources: Sources, matrix: Matrix, own: Pointer, pair: Pointer, d_own: Pointer, scales: Pointer
) -> Matrix:
    """As `_edge_pullback`. A run's rows have different scales, so they are taken one by one."""
    d_matrix = full_like(matrix, 0.0)
    for row in range(own[RUNS]):
        sources.d_left[unpacked(pair[row])[0]] = sources.d_left[-1]
    for row in range(own[SIZE]):
        d_row, scale, current = (
            d_own[row],
            scales[row],
            outside_run(pair[row]) if row < own[RUNS] else pair[row],
        )
        d_product = d_row if own[EDGE] == NO_EDGE else matrix @ d_row
        d_matrix += _product_pullback(sources, current, d_product * scale) * scale * in_each_row(d_row)
    return d_matrix


@internal
def pre_order(
    matrices: Pointer,
    steps: Pointer,
    last: int,
    pairs: Pointer,
    rows: Rows,
    scaled: bool,
    d_matrices: Pointer,
    adds: bool,
    width: Width,
) -> None:
    """Carry the derivatives by the last step's sources to the leaves. Set `d_matrices`, or add to them."""
    # With 16 registers, a matrix and the derivative by it each need a loop of their own.
    is_apart = _HAS_FEW_REGISTERS and len(width) > 1
    for step in range(last - 1, FIRST_STEP - 1, -1):
        own = steps + FIELDS * step
        if own[SEGMENT]:
            post_order(matrices, steps, own[SEGMENT] + 0, step + 1, pairs, rows, scaled, step < 0)
        edge, pair, d_own = own[EDGE], pairs + own[PAIR], rows.slots + own[SLOT]
        prefetch(matrices + own[EDGE - FIELDS])
        prefetch(d_matrices + own[EDGE - FIELDS])
        d_matrix = full_like(matrices[0], 0.0)
        if own[LEFT] == own[RIGHT] == MASKS:
            for row in range(own[SIZE]):
                d_matrix += rows.partials[unpacked(pair[row])[0]] * in_each_row(d_own[row])
        else:
            sources = sources_of(steps, own, rows)
            matrix = crossed(matrices[max(edge, 0)], own[DOWNWARDS] == 0)
            if scaled and rows.kinds[step] == _RESCALED:
                d_matrix = _rescaled_pullback(sources, matrix, own, pair, d_own, rows.scales + own[ROW])
            elif edge == NO_EDGE:
                join_pullback(sources, own, pair, d_own)
            else:
                if is_apart:
                    _edge_pullback(sources, matrix, own, pair, d_own, False, True)
                d_matrix = _edge_pullback(sources, matrix, own, pair, d_own, True, not is_apart)
        if edge != NO_EDGE:
            d_matrix = crossed(d_matrix, own[DOWNWARDS] == 0)
            d_matrices[edge] = d_matrices[edge] + d_matrix if adds else d_matrix
