"""Felsenstein's pruning with its gradient: the one likelihood behind every model.

A block of patterns is first pruned as it stands. If every pattern's likelihood ends well above the smallest
double, nothing that mattered was lost. Otherwise it is pruned again with scaling, as are the blocks after it.
"""

import numpy as np

from bayeslie.kernels.batches import (
    SINGLE,
    WIDEST,
    Width,
    fills_widest,
    for_each_class,
    from_batches,
    matrices_in,
    n_batches,
    to_batches,
    vectors,
)
from bayeslie.kernels.jit import inlined, internal, preallocated
from bayeslie.kernels.memory import Pointer, accumulate, aligned, fill, load, on_stack, pointer, store
from bayeslie.kernels.passes import (
    Rows,
    join_pullback,
    magnitudes,
    post_order,
    pre_order,
    product_of,
    sources_of,
)
from bayeslie.kernels.plan import FIELDS, FIRST_STEP, LEFT, PAIR, RIGHT, ROOT, ROW, SIZE, SLOT, Plan
from bayeslie.kernels.scratch import with_scratch
from bayeslie.kernels.simd import (
    Vector,
    broadcast,
    choose,
    full_like,
    lane,
    largest,
    logarithm,
    pack,
    power_of_two,
    total,
    totals,
)

_SAFE_LIKELIHOOD = 1e-270
# Of partial likelihoods. To compute those of further batches twice is faster than to fetch them from memory.
_MOST_KEPT_ROWS = 2**18
_LANES = 4 * len(WIDEST)


@inlined
def _padded(size: int) -> int:
    return (size // 16 + 1) * 16


@internal
def scratch_sizes(steps: np.ndarray, count: int, width: Width) -> tuple[int, int, int, int, int]:
    """The doubles that `prune_batches` needs; and the batches kept, and the most rows, slots and patterns."""
    height = n_slots = n_patterns = 0
    for block in range(len(steps)):
        last = pointer(steps) + FIELDS * ((block + 1) * steps.shape[1] - 1)
        height, n_slots = max(height, last[ROW] + last[SIZE]), max(n_slots, last[SLOT])
        n_patterns = max(n_patterns, _padded(last[SIZE]))
    n_kept = min(count, max(_MOST_KEPT_ROWS // height, 4) // len(width))
    size = 4 * len(width) * n_kept * (2 * height + n_slots) + 2 * n_kept * steps.shape[1] + 4 * n_patterns
    return size, n_kept, height, n_slots, n_patterns


@inlined
def _indicator(mask: int) -> Vector:
    return pack(mask & 1, mask >> 1 & 1, mask >> 2 & 1, mask >> 3)


@inlined
def _two_to(power: float) -> float:
    return lane(power_of_two(broadcast(power)), 0)


@inlined
def _add_likelihoods(
    steps: Pointer,
    last: Pointer,
    pairs: Pointer,
    rows: Rows,
    scaled: bool,
    likelihoods: Pointer,
    powers: Pointer,
) -> None:
    """Add a batch's terms to each pattern's likelihood, which if `scaled` is in units of its power of two."""
    left = rows.partials + steps[FIELDS * last[LEFT] + ROW]
    right = rows.partials + steps[FIELDS * last[RIGHT] + ROW]
    pair, exponents = pairs + last[PAIR], rows.scales + last[ROW]
    n_plain = 0 if scaled else last[SIZE] // 4
    for quad in range(n_plain):
        own = pair + 4 * quad
        first, second = product_of(left, right, own[0]), product_of(left, right, own[1])
        third, fourth = product_of(left, right, own[2]), product_of(left, right, own[3])
        accumulate(likelihoods, quad, totals(first, second, third, fourth))
    for row in range(4 * n_plain, last[SIZE]):
        product = product_of(left, right, pair[row])
        if scaled:
            power = max(largest(magnitudes(product, exponents[row])), powers[row])
            likelihoods[row] *= _two_to(powers[row] - power)
            product, powers[row] = product * power_of_two(exponents[row] - power), power
        likelihoods[row] += total(product)


@inlined
def _likelihoods_pullback(
    steps: Pointer, last: Pointer, pairs: Pointer, rows: Rows, scaled: bool, ratios: Pointer, powers: Pointer
) -> None:
    sources, pair, scales = sources_of(steps, last, rows), pairs + last[PAIR], rows.scales + last[ROW]
    if not scaled:
        join_pullback(sources, last, pair, ratios)
        return
    for row in range(last[SIZE]):
        scales[row] = ratios[row] * power_of_two(scales[row] - powers[row])
    join_pullback(sources, last, pair, scales)


@internal
def _weigh(
    likelihoods: Pointer, powers: Pointer, weights: Pointer, logs: Pointer, size: int
) -> tuple[float, bool]:
    """Fill in `logs`, and turn `weights` into the derivatives of their weighted sum by the likelihoods.

    Returned are that sum, and whether every likelihood is safe from underflow.
    """
    fill(likelihoods + size, _padded(size) - size, 1.0)
    fill(powers + size, _padded(size) - size, 0.0)
    fill(weights + size, _padded(size) - size, 0.0)
    each, scales, ratios, out = (
        vectors(likelihoods, WIDEST),
        vectors(powers, WIDEST),
        vectors(weights, WIDEST),
        vectors(logs, WIDEST),
    )
    value = unsafe = full_like(each[0], 0.0)
    for group in range((size + _LANES - 1) // _LANES):
        own, weight = each[group], ratios[group]
        log = choose(own, 0.0, logarithm(own) + scales[group] * np.log(2.0), -np.inf)
        value += weight * choose(weight * weight, 0.0, log, 0.0)
        unsafe += choose(own, _SAFE_LIKELIHOOD, 0.0, 1.0)
        out[group], ratios[group] = log, choose(own, 0.0, weight / own, 0.0)
    return total(value), total(unsafe) == 0


@internal
def prune_batches(
    matrices: Pointer,
    root: Pointer,
    invariant: Pointer,
    count: int,
    n_edges: int,
    plan: Plan,
    weights: np.ndarray,
    logs: np.ndarray,
    d_matrices: Pointer,
    d_root: Pointer,
    d_invariant: Pointer,
    width: Width,
    scratch: Pointer,
) -> float:
    """`prune`, for `count` batches of classes. If the sum is -inf, the derivatives mean nothing."""
    _, n_kept, height, n_slots, n_patterns = scratch_sizes(plan.steps, count, width)
    likelihoods, powers = scratch, scratch + n_patterns
    ratios, own_logs = scratch + 2 * n_patterns, scratch + 3 * n_patterns
    slots = vectors(scratch + 4 * n_patterns, width)
    partials, scales = slots + n_kept * n_slots, slots + n_kept * (n_slots + height)
    floors, n_steps, pairs = pointer(scales + n_kept * height), plan.steps.shape[1], pointer(plan.pairs)
    by_mask, d_by_mask = on_stack(0.0, 16), on_stack(0.0, 16)
    for mask in range(16):
        by_mask[mask], d_by_mask[mask] = total(_indicator(mask) * load(invariant, 0)), 0.0
        for place in range(n_kept):
            partials[place * height + mask] = for_each_class(_indicator(mask), width)

    value, done, block = 0.0, 0, 0
    scaled, n_passes = count < 0, 2 * count if len(weights) else count
    while block < len(plan.steps):
        steps = pointer(plan.steps) + FIELDS * n_steps * block
        last, patterns = steps + FIELDS * (n_steps - 1), pointer(plan.patterns) + done
        size = last[SIZE]
        for row in range(size):
            likelihoods[row], powers[row] = by_mask[patterns[row] & 15], 0.0
        for row in range(size * scaled):
            powers[row] = lane(magnitudes(broadcast(likelihoods[row]), broadcast(0.0)), 0)
            likelihoods[row] *= _two_to(-powers[row])
        # Each batch has a post-order pass, and then each in reverse a pre-order pass. The last batch goes
        # first: its classes are the fastest, and if even they fall low, scaling is needed.
        for turn in range(n_passes):
            batch = max(count - 1 - turn, turn - count)
            place, own = batch % n_kept, matrices + batch * n_edges
            own_slots = slots + place * n_slots * scaled
            own_floors = floors + 2 * place * n_steps
            rows = Rows(
                partials + place * height,
                own_slots,
                scales + place * height,
                own_floors,
                own_floors + n_steps,
            )
            if turn < count or batch >= n_kept:
                rows.partials[steps[FIELDS * ROOT + ROW]] = root[batch]
                if not post_order(
                    own, steps, turn * 0 + FIRST_STEP, n_steps - 1, pairs, rows, scaled, turn == 0
                ):
                    scaled = True
                    break
            if turn >= count:
                _likelihoods_pullback(steps, last, pairs, rows, scaled, ratios, powers)
                pre_order(
                    own,
                    steps,
                    n_steps - 1,
                    pairs,
                    rows,
                    scaled,
                    d_matrices + batch * n_edges,
                    block > 0,
                    width,
                )
                by_root = own_slots[steps[FIELDS * ROOT + SLOT]]
                d_root[batch] = d_root[batch] + by_root if block else by_root
                continue
            _add_likelihoods(steps, last, pairs, rows, scaled, likelihoods, powers)
            if turn < count - 1:
                continue
            for row in range(size):
                ratios[row] = pointer(weights)[done + (patterns[row] >> 4)] if len(weights) else 0.0
            whole, safe = _weigh(likelihoods, powers, ratios, own_logs, size)
            if not (safe or scaled):
                scaled = True
                break
            value += whole
        else:
            for row in range(size):
                pointer(logs)[done + (patterns[row] >> 4)] = own_logs[row]
                if patterns[row] & 15:
                    d_by_mask[patterns[row] & 15] += ratios[row] * _two_to(-powers[row])
            done, block = done + size, block + 1

    store(d_invariant, 0, broadcast(0.0))
    for mask in range(16):
        accumulate(d_invariant, 0, _indicator(mask) * d_by_mask[mask])
    return value if value > -np.inf else -np.inf


@preallocated
def prune_into(
    matrices: np.ndarray,
    root: np.ndarray,
    invariant: np.ndarray,
    steps: np.ndarray,
    pairs: np.ndarray,
    patterns: np.ndarray,
    weights: np.ndarray,
    logs: np.ndarray,
    d_matrices: np.ndarray,
    d_root: np.ndarray,
    d_invariant: np.ndarray,
    width: Width,
    scratch: np.ndarray,
) -> tuple[float, int]:
    """`prune`, for `with_scratch`. It leaves the derivatives alone if the sum is -inf."""
    count, n_edges = n_batches(len(matrices), width), matrices.shape[1]
    packed = 16 * len(width) * count * (n_edges + 1)
    size = 8 + 2 * packed + scratch_sizes(steps, count, width)[0]
    if size > len(scratch):
        return 0.0, size
    memory, by_invariant = aligned(scratch), on_stack(0.0, 4)
    batches, d_batches = matrices_in(memory, width), matrices_in(memory + packed, width)
    at_root, d_at_root = (
        vectors(batches + count * n_edges, width),
        vectors(d_batches + count * n_edges, width),
    )
    to_batches(matrices, root, batches, at_root, width)
    value = prune_batches(
        batches,
        at_root,
        pointer(invariant),
        count,
        n_edges,
        Plan(steps, pairs, patterns),
        weights,
        logs,
        d_batches,
        d_at_root,
        by_invariant,
        width,
        memory + 2 * packed,
    )
    if len(weights) and value > -np.inf:
        from_batches(d_batches, d_at_root, d_matrices, d_root, width)
        store(d_invariant, 0, load(by_invariant, 0))
    return value, size


def prune(
    matrices: np.ndarray,
    root: np.ndarray,
    invariant: np.ndarray,
    plan: Plan,
    weights: np.ndarray,
    width: Width | None = None,
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The log-likelihood of each pattern, and their weighted sum with its gradient.

    Parameters
    ----------
    matrices : (class, edge, 4, 4)
        Transition probabilities, from the parent's base to the child's.
    root : (class, 4)
        The probability that a site is in each class with each base at the root.
    invariant : (4,)
        The probability that a site is invariable with each base.
    weights : (pattern,) or (0,)
        With no weights, the pre-order pass is skipped and only the patterns' values are meaningful.

    Returns
    -------
    The sum, the patterns' values, and the sum's derivatives by `matrices`, `root` and `invariant`.
    If the sum is -inf, the derivatives are zero.
    """
    results = np.empty(len(plan.patterns)), np.zeros(matrices.shape), np.zeros(root.shape), np.zeros(4)
    width = width or (WIDEST if fills_widest(len(matrices)) else SINGLE)
    return with_scratch(prune_into, matrices, root, invariant, *plan, weights, *results, width), *results
