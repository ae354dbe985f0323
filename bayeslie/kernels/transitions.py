"""Transition matrices exp(Q r t), by uniformisation, and their pullback, for a batch of rates r at a time.

With the uniformisation rate mu, the largest rate of leaving a base, and R = I + Q / mu,

    exp(Q t) = sum over k of Poisson(k; mu t) R ** k.

All edges share the powers of R, no term is negative, and complex or repeated eigenvalues are nothing
special. A long edge is halved until the series is short, and the result squared.
"""

from typing import NamedTuple

import numpy as np

from bayeslie.kernels.batches import (
    SINGLE,
    Width,
    first_half,
    for_each_class,
    get_matrix,
    lane_of,
    n_batches,
    put_matrix,
    row_sums,
    sum_over_classes,
    transposed,
    twice,
    zero_matrix,
    zero_vector,
)
from bayeslie.kernels.jit import inlined, internal
from bayeslie.kernels.memory import Pointer, fill, on_stack, pointer, store
from bayeslie.kernels.simd import Matrix, Vector, broadcast, choose, full_like, largest, total

_LONGEST_SERIES = 4.0  # expected jumps
_MOST_TERMS = 34
_MOST_SQUARINGS = 60
_ROOM = 64  # for either
_RECIPROCALS = 1 / np.arange(1.0, _MOST_TERMS + 2)


class Times(NamedTuple):
    """Some edges, and the rates of the classes that cross them."""

    edges: Pointer
    n_edges: int
    lengths: Pointer  # by edge
    rates: Pointer
    n_classes: int


@inlined
def _shortened(jumps: float) -> tuple[float, int]:
    """The factor that leaves a short series, and the number of squarings that undo it."""
    factor, squarings = 1.0, 0
    while jumps * factor > _LONGEST_SERIES and squarings < _MOST_SQUARINGS:
        factor, squarings = factor * 0.5, squarings + 1
    return factor, squarings


@inlined
def _poisson(jumps: Vector, most: float, weights: Pointer) -> tuple[int, Vector]:
    """Fill in the series' weights; return how many `most` jumps need, and what normalises them."""
    own, most = first_half(jumps), min(most, _LONGEST_SERIES)
    own = choose(own, _LONGEST_SERIES, _LONGEST_SERIES, own)
    weight, whole = full_like(own, 1.0), full_like(own, 0.0)
    terms, highest, negligible = 0, 1.0, 1e-16 * min(most, 1.0)
    # Three jumps reach every base, however many rates are zero.
    while terms < 4 or (highest > negligible and terms < _MOST_TERMS):
        weights[terms], whole = weight, whole + weight
        reciprocal = pointer(_RECIPROCALS)[terms]
        weight, highest, terms = weight * (own * reciprocal), highest * (most * reciprocal), terms + 1
    return terms, twice(1.0 / whole)


@internal
def _powers(
    generator: Pointer, times: Times, powers: Pointer, copies: Pointer, width: Width
) -> tuple[float, int]:
    """Fill in as many powers of R as the longest time needs, and their copies for a batch.

    Returned are mu and that number.
    """
    mu = length = rate = 0.0
    for base in range(4):
        mu = max(mu, -generator[5 * base])
    for index in range(times.n_edges):
        length = max(length, times.lengths[times.edges[index]])
    for site_class in range(times.n_classes):
        rate = max(rate, times.rates[site_class])
    n_powers = _poisson(
        broadcast(0.0), mu * rate * length * 1.001, on_stack(first_half(broadcast(0.0)), _ROOM)
    )[0]
    powers[0] = zero_matrix(SINGLE)
    store(powers, 0, broadcast(1.0))
    put_matrix(generator, powers + 1, n_powers * 0, SINGLE)
    jump = powers[1] / mu + powers[0]
    power = powers[1] = jump
    for term in range(2, n_powers):
        power = powers[term] = power @ jump
    for term in range(n_powers):
        copies[term] = for_each_class(powers[term], width)
    return mu, n_powers


@inlined
def _rates(times: Times, batch: int, width: Width) -> Vector:
    """A batch that is not full repeats the last class."""
    rates = on_stack(zero_vector(width), 1)
    for member in range(len(width)):
        for base in range(4):
            site_class = min(batch * len(width) + member, times.n_classes - 1)
            pointer(rates)[lane_of(member, base, width)] = times.rates[site_class]
    return rates[0]


@inlined
def _series(powers: Pointer, weights: Pointer, terms: int, normaliser: Vector) -> Matrix:
    matrix = powers[0]
    for term in range(1, terms):
        matrix += twice(weights[term]) * powers[term]
    return matrix * normaliser


@internal
def _square(squares: Pointer, squarings: int) -> None:
    """Put after the first matrix its successive squares."""
    for level in range(squarings):
        square = squares[level] @ squares[level]
        # Each squaring would double the rounding error of the row sums.
        squares[level + 1] = square * (1.0 / row_sums(square))


@internal
def _square_pullback(squares: Pointer, squarings: int, d_matrix: Pointer) -> None:
    """From the derivatives by the last square to those by the first matrix, in place."""
    for level in range(squarings - 1, -1, -1):
        d_square, back = d_matrix[0] - row_sums(d_matrix[0] * squares[level + 1]), transposed(squares[level])
        d_matrix[0] = d_square @ back + back @ d_square


@internal
def transition_matrices(
    generator: Pointer, times: Times, matrices: Pointer, stride: int, width: Width
) -> None:
    """Fill in these edges' matrices, where those of a batch start `stride` after the one before."""
    powers, weights = on_stack(zero_matrix(SINGLE), _ROOM), on_stack(first_half(zero_vector(width)), _ROOM)
    squares, copies = on_stack(zero_matrix(width), _ROOM), on_stack(zero_matrix(width), _ROOM)
    mu, _ = _powers(generator, times, powers, copies, width)
    for batch in range(n_batches(times.n_classes, width)):
        jumps = mu * _rates(times, batch, width)
        most = largest(jumps)
        for index in range(times.n_edges):
            edge = times.edges[index]
            factor, squarings = _shortened(most * times.lengths[edge])
            length = times.lengths[edge] * factor
            terms, normaliser = _poisson(jumps * length, most * length, weights)
            matrix = _series(copies, weights, terms, normaliser)
            if squarings:
                squares[0] = matrix
                _square(squares, squarings)
                matrix = squares[squarings]
            matrices[batch * stride + edge] = matrix


@internal
def transition_pullback(
    generator: Pointer,
    times: Times,
    matrices: Pointer,
    d_matrices: Pointer,
    stride: int,
    width: Width,
    d_lengths: Pointer,
    d_rates: Pointer,
    d_generator: Pointer,
) -> None:
    """Add to `d_lengths` and `d_rates`, fill in `d_generator`, and spoil `d_matrices`.

    The derivatives by the rate matrix are right for changes that keep the rows' sums at zero.
    """
    powers, weights = on_stack(zero_matrix(SINGLE), _ROOM), on_stack(first_half(zero_vector(width)), _ROOM)
    squares, d_powers = on_stack(zero_matrix(width), _ROOM), on_stack(zero_matrix(width), _ROOM)
    single, by_rates = on_stack(zero_matrix(SINGLE), 1), on_stack(zero_vector(width), 1)
    copies = on_stack(zero_matrix(width), _ROOM)
    mu, n_powers = _powers(generator, times, powers, copies, width)
    fill(d_powers, n_powers, zero_matrix(width))
    put_matrix(generator, single, n_powers * 0, SINGLE)
    copies[_ROOM - 1] = for_each_class(single[0], width)
    for batch in range(n_batches(times.n_classes, width)):
        rates, by_rates[0] = _rates(times, batch, width), zero_vector(width)
        jumps = mu * rates
        most = largest(jumps)
        for index in range(times.n_edges):
            edge = times.edges[index]
            at = batch * stride + edge
            by_time = row_sums(d_matrices[at] * (copies[_ROOM - 1] @ matrices[at]))
            d_lengths[edge] += total(by_time * rates)
            by_rates[0] += by_time * times.lengths[edge]

            factor, squarings = _shortened(most * times.lengths[edge])
            length = times.lengths[edge] * factor
            terms, normaliser = _poisson(jumps * length, most * length, weights)
            if squarings:
                squares[0] = _series(copies, weights, terms, normaliser)
                _square(squares, squarings)
                _square_pullback(squares, squarings, d_matrices + at)
            d_series = d_matrices[at] * normaliser
            for term in range(1, terms):
                d_powers[term] += twice(weights[term]) * d_series
        for member in range(min(len(width), times.n_classes - batch * len(width))):
            for base in range(4):
                d_rates[batch * len(width) + member] += pointer(by_rates)[lane_of(member, base, width)]

    back, d_power, d_jump = transposed(powers[1]), zero_matrix(SINGLE), zero_matrix(SINGLE)
    for term in range(n_powers - 1, 0, -1):
        d_power = d_power @ back + sum_over_classes(d_powers[term])
        d_jump += transposed(powers[term - 1]) @ d_power
    single[0] = d_jump / mu
    get_matrix(d_generator, single, n_powers * 0, SINGLE)
