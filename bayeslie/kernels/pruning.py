"""Felsenstein's pruning and the pre-order pass for its gradient: the one likelihood behind every model.

A block of patterns is first pruned as it stands. No partial likelihood exceeds one, so if every pattern's
likelihood ends well above the smallest double, nothing that mattered was lost. Otherwise the block is
pruned again with a binary exponent beside every entry: true partial = partial * 2 ** exponent.
"""

import numpy as np

from bayeslie.kernels.jit import internal, threaded
from bayeslie.kernels.plan import FIRST_ROW, NO_EDGE, ROOT_ROW, Plan
from bayeslie.kernels.simd import (
    Vector,
    accumulate,
    broadcast,
    choose,
    exponent,
    item,
    lane,
    load,
    pack,
    power_of_two,
    store,
    strided,
    swap,
    total,
)

_SAFE_LIKELIHOOD = 1e-270
_NO_MAGNITUDE = -1e9
# Of partial likelihoods. To compute those of further classes twice is faster than to fetch them from memory.
_MOST_KEPT_ROWS = 2**16


@internal
def _magnitude(product: Vector, carried: Vector) -> Vector:
    """The exponent of the largest true entry, broadcast."""
    each = choose(product, broadcast(0.0), carried + exponent(product), broadcast(_NO_MAGNITUDE))
    pair = choose(each, swap(each, 1), each, swap(each, 1))
    return choose(pair, swap(pair, 2), pair, swap(pair, 2))


@internal
def _diagonal(matrices: np.ndarray, first: int, across: int, down: int, flip: int) -> Vector:
    """Entries (i, i ^ flip) of the matrix that starts at `first`, given its two strides."""
    return pack(
        item(matrices, first + flip * across),
        item(matrices, first + down + (1 ^ flip) * across),
        item(matrices, first + 2 * down + (2 ^ flip) * across),
        item(matrices, first + 3 * down + (3 ^ flip) * across),
    )


@internal
def _post_order(
    matrices: np.ndarray,
    steps: np.ndarray,
    bounds: np.ndarray,
    pairs: np.ndarray,
    partials: np.ndarray,
    exponents: np.ndarray,
    scaled: bool,
) -> None:
    """Compute one class's partial likelihoods, from the leaves to the centre."""
    shift = FIRST_ROW - item(bounds, 0)
    for step in range(len(steps) - 1):
        edge = steps[step, 2]
        across, down = (4, 1) if steps[step, 3] else (1, 4)
        first = 16 * max(edge, 0)
        same, flip_1 = (
            _diagonal(matrices, first, across, down, 0),
            _diagonal(matrices, first, across, down, 1),
        )
        flip_2, flip_3 = (
            _diagonal(matrices, first, across, down, 2),
            _diagonal(matrices, first, across, down, 3),
        )
        for row in range(item(bounds, step), item(bounds, step + 1)):
            left, right = item(pairs, 2 * row), item(pairs, 2 * row + 1)
            product = load(partials, left) * load(partials, right)
            if scaled:
                carried = load(exponents, left) + load(exponents, right)
                # Inside a polytomy each base keeps its own exponent: one far behind may yet catch up.
                kept = carried + exponent(product) if edge == NO_EDGE else _magnitude(product, carried)
                store(exponents, row + shift, kept)
                product = product * power_of_two(carried - kept)
            if edge != NO_EDGE:
                halves = swap(product, 2)
                product = (
                    same * product + flip_1 * swap(product, 1) + flip_2 * halves + flip_3 * swap(halves, 1)
                )
            store(partials, row + shift, product)


@internal
def _pre_order(
    matrices: np.ndarray,
    steps: np.ndarray,
    bounds: np.ndarray,
    pairs: np.ndarray,
    partials: np.ndarray,
    exponents: np.ndarray,
    scaled: bool,
    d_partials: np.ndarray,
    d_matrices: np.ndarray,
) -> None:
    """Carry the gradient by one class's partials back to the leaves, and leave `d_partials` zeroed."""
    shift = FIRST_ROW - item(bounds, 0)
    zero = broadcast(0.0)
    for step in range(len(steps) - 2, -1, -1):
        edge = steps[step, 2]
        across, down = (4, 1) if steps[step, 3] else (1, 4)
        first = 16 * max(edge, 0)
        row_a, row_c = strided(matrices, first, across), strided(matrices, first + down, across)
        row_g, row_t = (
            strided(matrices, first + 2 * down, across),
            strided(matrices, first + 3 * down, across),
        )
        sum_a = sum_c = sum_g = sum_t = zero
        for row in range(item(bounds, step), item(bounds, step + 1)):
            left, right = item(pairs, 2 * row), item(pairs, 2 * row + 1)
            from_left, from_right = load(partials, left), load(partials, right)
            here = row + shift
            if scaled:
                scale = power_of_two(load(exponents, left) + load(exponents, right) - load(exponents, here))
                from_left, from_right, product = (
                    from_left * scale,
                    from_right * scale,
                    from_left * from_right * scale,
                )
            else:
                product = from_left * from_right
            if edge == NO_EDGE:
                d_product = load(d_partials, here)
            else:
                a, c = broadcast(item(d_partials, 4 * here)), broadcast(item(d_partials, 4 * here + 1))
                g, t = broadcast(item(d_partials, 4 * here + 2)), broadcast(item(d_partials, 4 * here + 3))
                sum_a, sum_c = sum_a + a * product, sum_c + c * product
                sum_g, sum_t = sum_g + g * product, sum_t + t * product
                d_product = a * row_a + c * row_c + g * row_g + t * row_t
            store(d_partials, here, zero)
            accumulate(d_partials, left, d_product * from_right)
            accumulate(d_partials, right, d_product * from_left)
        if steps[step, 3]:
            for base in range(4):
                column = pack(lane(sum_a, base), lane(sum_c, base), lane(sum_g, base), lane(sum_t, base))
                accumulate(d_matrices, 4 * edge + base, column)
        elif edge != NO_EDGE:
            accumulate(d_matrices, 4 * edge, sum_a)
            accumulate(d_matrices, 4 * edge + 1, sum_c)
            accumulate(d_matrices, 4 * edge + 2, sum_g)
            accumulate(d_matrices, 4 * edge + 3, sum_t)


@internal
def _fetch(matrices: np.ndarray, sink: np.ndarray) -> None:
    """Read them into the cache. Memory gives them in order far faster than in the order of the tree."""
    for row in range(0, matrices.size // 4, 2):
        accumulate(sink, 0, load(matrices, row))


@internal
def logarithm(values: Vector) -> Vector:
    """The natural logarithm of positive normal numbers, by the series for artanh, to the last digit."""
    power = exponent(values * broadcast(2**0.5))
    mantissa = values * power_of_two(broadcast(0.0) - power)
    ratio = (mantissa - broadcast(1.0)) / (mantissa + broadcast(1.0))
    series = broadcast(2 / 19)
    for odd in range(17, 0, -2):
        series = series * (ratio * ratio) + broadcast(2 / odd)
    return series * ratio + power * broadcast(np.log(2.0))


@internal
def drop_overflow(gradient: np.ndarray) -> None:
    """Zero the entries that are past the range of a double, as they are only where the density is nil."""
    for index in range(len(gradient)):
        if not abs(gradient[index]) < np.inf:
            gradient[index] = 0.0


@threaded
def prune(
    matrices: np.ndarray, root: np.ndarray, invariant: np.ndarray, plan: Plan, weights: np.ndarray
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
    steps, all_bounds, pairs, constant = plan
    n_classes, n_steps = len(matrices), len(steps)
    height = width = 0
    for block in range(len(all_bounds)):
        height = max(height, FIRST_ROW + all_bounds[block, n_steps - 1] - all_bounds[block, 0])
        width = max(width, all_bounds[block, n_steps] - all_bounds[block, n_steps - 1] + 3)
    n_kept = min(n_classes, max(_MOST_KEPT_ROWS // height, 4))
    # The spare room is never touched. With it, malloc keeps the matrices' pages from one call to the next.
    partials = np.empty((n_kept + matrices.size // (2 * height) * (n_kept < n_classes), height, 4))
    exponents, mixtures = np.empty((n_kept, 0, 4)), np.empty((width, 4))
    d_partials = np.zeros((height if len(weights) else 0, 4))
    likelihoods, powers, logs = np.zeros(width), np.zeros(width), np.zeros(len(constant) + 3)
    d_matrices, d_root, d_invariant = np.zeros(matrices.shape), np.zeros(root.shape), np.zeros(4)
    by_mask, d_by_mask = np.zeros(16), np.zeros(16)
    zero = broadcast(0.0)
    for mask in range(16):
        indicator = pack(mask & 1, mask >> 1 & 1, mask >> 2 & 1, mask >> 3)
        by_mask[mask] = total(indicator * load(invariant, 0))
        for place in range(n_kept):
            store(partials, place * height + mask, indicator)

    value, done, block = 0.0, 0, 0
    scaled = len(constant) < 0
    while block < len(all_bounds):
        bounds = all_bounds[block]
        start = bounds[n_steps - 1]
        size = bounds[n_steps] - start
        for pattern in range(size):
            store(mixtures, pattern, zero)
            if scaled:
                powers[pattern] = lane(
                    _magnitude(broadcast(item(by_mask, item(constant, done + pattern))), zero), 0
                )
        for site_class in range(n_classes):
            own, own_exponents = partials[site_class % n_kept], exponents[site_class % n_kept]
            if n_kept < n_classes:
                _fetch(matrices[site_class], own[ROOT_ROW])
            store(own, ROOT_ROW, load(root, site_class))
            _post_order(matrices[site_class], steps, bounds, pairs, own, own_exponents, scaled)
            for pattern in range(size):
                left, right = item(pairs, 2 * (start + pattern)), item(pairs, 2 * (start + pattern) + 1)
                product = load(own, left) * load(own, right)
                if scaled:
                    carried, power = (
                        load(own_exponents, left) + load(own_exponents, right),
                        broadcast(powers[pattern]),
                    )
                    largest = _magnitude(product, carried)
                    largest = choose(largest, power, largest, power)
                    store(mixtures, pattern, load(mixtures, pattern) * power_of_two(power - largest))
                    product, powers[pattern] = product * power_of_two(carried - largest), lane(largest, 0)
                accumulate(mixtures, pattern, product)

        safe = True
        for pattern in range(size):
            unchanged = item(by_mask, item(constant, done + pattern))
            if scaled:
                unchanged *= lane(power_of_two(broadcast(-powers[pattern])), 0)
            likelihood = likelihoods[pattern] = total(load(mixtures, pattern)) + unchanged
            safe &= likelihood > _SAFE_LIKELIHOOD
        if not (safe or scaled):
            scaled = True
            exponents = np.zeros((n_kept, height, 4))
            continue

        block_logs = logs[done:]
        for quad in range((size + 3) // 4):
            four = load(likelihoods, quad)
            finite = logarithm(four) + load(powers, quad) * broadcast(np.log(2.0))
            store(block_logs, quad, choose(four, zero, finite, broadcast(-np.inf)))
            store(likelihoods, quad, choose(four, zero, broadcast(1.0) / four, zero))

        if len(weights):
            for pattern in range(size):
                weight = item(weights, done + pattern)
                if weight != 0:
                    value += weight * item(block_logs, pattern)
                ratio = likelihoods[pattern] = weight * item(likelihoods, pattern)
                mask = item(constant, done + pattern)
                if mask:
                    d_by_mask[mask] += ratio * lane(power_of_two(broadcast(-powers[pattern])), 0)
            for site_class in range(n_classes - 1, -1, -1):
                own, own_exponents = partials[site_class % n_kept], exponents[site_class % n_kept]
                if site_class < n_classes - n_kept:
                    _fetch(matrices[site_class], own[ROOT_ROW])
                    _fetch(d_matrices[site_class], own[ROOT_ROW])
                    store(own, ROOT_ROW, load(root, site_class))
                    _post_order(matrices[site_class], steps, bounds, pairs, own, own_exponents, scaled)
                for pattern in range(size):
                    left, right = item(pairs, 2 * (start + pattern)), item(pairs, 2 * (start + pattern) + 1)
                    d_product = broadcast(item(likelihoods, pattern))
                    if scaled:
                        carried = load(own_exponents, left) + load(own_exponents, right)
                        d_product = d_product * power_of_two(carried - broadcast(item(powers, pattern)))
                    accumulate(d_partials, left, d_product * load(own, right))
                    accumulate(d_partials, right, d_product * load(own, left))
                _pre_order(
                    matrices[site_class],
                    steps,
                    bounds,
                    pairs,
                    own,
                    own_exponents,
                    scaled,
                    d_partials,
                    d_matrices[site_class],
                )
                accumulate(d_root, site_class, load(d_partials, ROOT_ROW))
                store(d_partials, ROOT_ROW, zero)
        done += size
        block += 1

    if not value > -np.inf:
        return -np.inf, logs[:done], np.zeros(matrices.shape), np.zeros(root.shape), d_invariant
    for mask in range(16):
        accumulate(d_invariant, 0, load(partials, mask) * broadcast(d_by_mask[mask]))
    return value, logs[:done], d_matrices, d_root, d_invariant
