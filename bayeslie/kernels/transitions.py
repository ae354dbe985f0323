"""Transition matrices exp(Q t), by uniformisation, and their pullback.

With the uniformisation rate mu, the largest rate of leaving a base, and R = I + Q / mu,

    exp(Q t) = sum over k of Poisson(k; mu t) R ** k.

All edges share the powers of R, no term is negative, and complex or repeated eigenvalues are nothing
special. A long edge is halved until the series is short, and the result squared.
"""

import numpy as np

from bayeslie.kernels.jit import internal
from bayeslie.kernels.simd import Vector, accumulate, broadcast, item, load, pack, put, store, strided, total

_LONGEST_SERIES = 4.0  # expected jumps
_MOST_TERMS = 34
_MOST_SQUARINGS = 60
ROOM = _MOST_TERMS + _MOST_SQUARINGS + 1  # matrices of scratch: powers of R, then a long edge's squares
_RECIPROCALS = 1 / np.arange(1.0, _MOST_TERMS + 2)


@internal
def _vector_times(vector: np.ndarray, first: int, stride: int, stack: np.ndarray, at: int) -> Vector:
    """``vector.flat[first::stride][:4] @ stack[at]``."""
    product = broadcast(0.0)
    for inner in range(4):
        product = product + broadcast(item(vector, first + stride * inner)) * load(stack, 4 * at + inner)
    return product


@internal
def multiply(
    left: np.ndarray, at_left: int, right: np.ndarray, at_right: int, out: np.ndarray, at: int
) -> None:
    """``out[at] = left[at_left] @ right[at_right]``, in stacks of 4 x 4 matrices."""
    for row in range(4):
        store(out, 4 * at + row, _vector_times(left, 16 * at_left + 4 * row, 1, right, at_right))


@internal
def _column(stack: np.ndarray, matrix: int, column: int) -> Vector:
    return strided(stack, 16 * matrix + column, 4)


@internal
def _multiply_pullback(stack: np.ndarray, left: int, right: int, d_stack: np.ndarray, product: int) -> None:
    """Pull the gradient ``d_stack[product]`` back, and add it to ``d_stack[left]`` and ``d_stack[right]``."""
    to_a, to_c = _column(stack, right, 0), _column(stack, right, 1)
    to_g, to_t = _column(stack, right, 2), _column(stack, right, 3)
    for row in range(4):
        at = 16 * product + 4 * row
        by_left = broadcast(item(d_stack, at)) * to_a + broadcast(item(d_stack, at + 1)) * to_c
        by_left = by_left + broadcast(item(d_stack, at + 2)) * to_g + broadcast(item(d_stack, at + 3)) * to_t
        accumulate(d_stack, 4 * left + row, by_left)
        accumulate(d_stack, 4 * right + row, _vector_times(stack, 16 * left + row, 4, d_stack, product))


@internal
def _poisson(jumps: float, weights: np.ndarray) -> tuple[int, int]:
    """Fill in the weights of the series, and return its length and the number of squarings to follow."""
    squarings = 0
    while jumps > _LONGEST_SERIES and squarings < _MOST_SQUARINGS:
        jumps *= 0.5
        squarings += 1
    jumps = min(jumps, _LONGEST_SERIES)
    weight = np.exp(-jumps)
    negligible = 1e-16 * min(jumps, 1.0)
    terms = 0
    # Three jumps reach every base, however many rates are zero.
    while terms < 4 or (weight > negligible and terms < _MOST_TERMS):
        put(weights, terms, weight)
        weight *= jumps * _RECIPROCALS[terms]
        terms += 1
    return terms, squarings


@internal
def _powers(
    generator: np.ndarray, longest: float, stack: np.ndarray, weights: np.ndarray
) -> tuple[float, int]:
    """Put on the stack as many powers of R as the longest time needs; return mu and that number."""
    mu = 0.0
    for base in range(4):
        mu = max(mu, -generator[base, base])
    for row in range(4):
        unit = pack(row == 0, row == 1, row == 2, row == 3)
        store(stack, row, unit)
        store(stack, 4 + row, unit + load(generator, row) / broadcast(mu))
    n_powers = _poisson(min(mu * longest * 1.001, _LONGEST_SERIES), weights)[0]
    for term in range(2, n_powers):
        multiply(stack, term - 1, stack, term * 0 + 1, stack, term)
    return mu, n_powers


@internal
def _longest(edges: np.ndarray, lengths: np.ndarray, rates: np.ndarray) -> float:
    length = rate = 0.0
    for index in range(len(edges)):
        length = max(length, lengths[edges[index]])
    for site_class in range(len(rates)):
        rate = max(rate, rates[site_class])
    return length * rate


@internal
def _sum_series(stack: np.ndarray, weights: np.ndarray, terms: int, squarings: int) -> int:
    """Put the series and its successive squares on the stack, and return where the last one is."""
    from_a = from_c = from_g = from_t = broadcast(0.0)
    for term in range(terms):
        weight = broadcast(item(weights, term))
        from_a, from_c = from_a + weight * load(stack, 4 * term), from_c + weight * load(stack, 4 * term + 1)
        from_g, from_t = (
            from_g + weight * load(stack, 4 * term + 2),
            from_t + weight * load(stack, 4 * term + 3),
        )
    store(stack, 4 * _MOST_TERMS, from_a)
    store(stack, 4 * _MOST_TERMS + 1, from_c)
    store(stack, 4 * _MOST_TERMS + 2, from_g)
    store(stack, 4 * _MOST_TERMS + 3, from_t)
    for level in range(_MOST_TERMS, _MOST_TERMS + squarings):
        multiply(stack, level, stack, level, stack, level + 1)
        # Each squaring would double the rounding error of the row sums.
        for row in range(4 * level + 4, 4 * level + 8):
            store(stack, row, load(stack, row) / broadcast(total(load(stack, row))))
    return _MOST_TERMS + squarings


@internal
def transition_matrices(
    generator: np.ndarray,
    edges: np.ndarray,
    lengths: np.ndarray,
    rates: np.ndarray,
    matrices: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Fill in exp(Q r t) for each site rate r on these edges. `scratch` is shaped (3, ROOM, 4, 4)."""
    stack, weights = scratch[0], scratch[2]
    mu, _ = _powers(generator, _longest(edges, lengths, rates), stack, weights)
    for site_class in range(len(rates)):
        for index in range(len(edges)):
            edge = item(edges, index)
            terms, squarings = _poisson(mu * item(rates, site_class) * item(lengths, edge), weights)
            last = _sum_series(stack, weights, terms, squarings)
            for row in range(4):
                store(
                    matrices, 4 * (site_class * matrices.shape[1] + edge) + row, load(stack, 4 * last + row)
                )


@internal
def transition_pullback(
    generator: np.ndarray,
    edges: np.ndarray,
    lengths: np.ndarray,
    rates: np.ndarray,
    matrices: np.ndarray,
    scratch: np.ndarray,
    d_matrices: np.ndarray,
    d_lengths: np.ndarray,
    d_rates: np.ndarray,
) -> None:
    """Add to `d_lengths` and `d_rates`, and leave the derivatives by the rate matrix in ``scratch[1, 1]``.

    They are right for changes that keep the rows' sums at zero.
    """
    stack, d_stack, weights = scratch[0], scratch[1], scratch[2]
    mu, n_powers = _powers(generator, _longest(edges, lengths, rates), stack, weights)
    zero = broadcast(0.0)
    for row in range(4 * n_powers):
        store(d_stack, row, zero)

    for site_class in range(len(rates)):
        for index in range(len(edges)):
            edge = item(edges, index)
            first = 4 * (site_class * matrices.shape[1] + edge)
            terms, squarings = _poisson(mu * item(rates, site_class) * item(lengths, edge), weights)
            last = _sum_series(stack, weights, terms, squarings) if squarings else _MOST_TERMS
            by_time = zero
            for row in range(4):
                d_row = load(d_matrices, first + row)
                store(d_stack, 4 * last + row, d_row)
                by_time = by_time + d_row * _vector_times(matrices, 4 * (first + row), 1, generator, 0)
            d_lengths[edge] += total(by_time) * item(rates, site_class)
            d_rates[site_class] += total(by_time) * item(lengths, edge)

            for level in range(last - 1, _MOST_TERMS - 1, -1):
                for row in range(4 * level, 4 * level + 4):
                    d_row = load(d_stack, row + 4)
                    store(d_stack, row + 4, d_row - broadcast(total(d_row * load(stack, row + 4))))
                    store(d_stack, row, zero)
                _multiply_pullback(stack, level, level, d_stack, level + 1)
            from_a, from_c = load(d_stack, 4 * _MOST_TERMS), load(d_stack, 4 * _MOST_TERMS + 1)
            from_g, from_t = load(d_stack, 4 * _MOST_TERMS + 2), load(d_stack, 4 * _MOST_TERMS + 3)
            for term in range(terms):
                weight = broadcast(item(weights, term))
                accumulate(d_stack, 4 * term, weight * from_a)
                accumulate(d_stack, 4 * term + 1, weight * from_c)
                accumulate(d_stack, 4 * term + 2, weight * from_g)
                accumulate(d_stack, 4 * term + 3, weight * from_t)

    for term in range(n_powers - 1, 1, -1):
        _multiply_pullback(stack, term - 1, term * 0 + 1, d_stack, term)
    for row in range(4, 8):
        store(d_stack, row, load(d_stack, row) / broadcast(mu))
