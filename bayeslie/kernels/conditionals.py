"""Conditional likelihoods for a search of trees, and the passes over the patterns that combine them.

A conditional has, for each group of LANES patterns, four vectors for each class and then one with the
patterns' binary exponents. A tip's four vectors serve all classes. The top tip holds the root's composition
and the classes' weights as well, so whatever includes it moves away from the root.

Under parsimony there is one class, and the four vectors are the bits of Fitch's (1971) sets.
"""

from typing import NamedTuple

import numpy as np

from bayeslie.kernels.jit import inlined, internal, preallocated
from bayeslie.kernels.memory import Pointer, pointer
from bayeslie.kernels.simd import Vector, total
from bayeslie.kernels.singles import (
    LANES,
    as_doubles,
    bit_count,
    copies,
    exponent_of,
    maximum,
    numbers,
    rescaling,
    scaled_logarithm,
    singles,
    widened,
    without,
)
from bayeslie.kernels.spectra import CELLS, LEFT, RIGHT, SPECTRUM, of_class, set_derivatives, set_matrices

type Bases = tuple[Vector, Vector, Vector, Vector]

PLACE, STEP, HAS_TOP, HASHES = range(4)  # the columns of `layout`; there are two hashes
_LEAST = 1e-35


class Conditionals(NamedTuple):
    memory: np.ndarray  # float32
    layout: (
        np.ndarray
    )  # (conditional, 5): its first vector, its step from class to class, and what it includes
    parts: np.ndarray  # (part, 2): the numbers of classes and of groups
    spectra: np.ndarray  # (block of classes, SPECTRUM, LANES), which are none under parsimony
    fastest: np.ndarray  # (block,): a bound on the size of its eigenvalues
    matrices: np.ndarray  # (2, block, 16, LANES)
    patterns: np.ndarray  # (2, pattern): the weights, and the log-likelihoods of the last edge


@inlined
def _start(partials: Conditionals, number: int) -> tuple[Pointer, int]:
    own = pointer(partials.layout) + 5 * number
    return singles(partials.memory) + own[PLACE], own[STEP]


@inlined
def _bases(at: Pointer) -> Bases:
    return at[0], at[1], at[2], at[3]


@inlined
def _dot(row: Pointer, bases: Bases) -> Vector:
    a, c, g, t = bases
    return row[0] * a + row[LANES] * c + row[2 * LANES] * g + row[3 * LANES] * t


@inlined
def _matrices(partials: Conditionals, slot: int, number: int, length: float) -> Pointer:
    out = singles(partials.matrices) + slot * 16 * len(partials.fastest)
    set_matrices(
        singles(partials.spectra), partials.fastest, length, partials.layout[number, HAS_TOP] != 0, out
    )
    return numbers(out)


@inlined
def _fitch(one: Bases, other: Bases) -> Bases:
    a, c, g, t = one[0] & other[0], one[1] & other[1], one[2] & other[2], one[3] & other[3]
    shared = a | c | g | t
    return (
        a | without(one[0] | other[0], shared),
        c | without(one[1] | other[1], shared),
        g | without(one[2] | other[2], shared),
        t | without(one[3] | other[3], shared),
    )


@internal
def combine(
    partials: Conditionals, first: int, to_first: float, second: int, to_second: float, target: int
) -> None:
    """Make the conditional of a node that has two others at these distances."""
    layout = pointer(partials.layout)
    for column in range(HAS_TOP, 5):
        layout[5 * target + column] = layout[5 * first + column] ^ layout[5 * second + column]
    (one, one_step), (other, other_step), out = (
        _start(partials, first),
        _start(partials, second),
        _start(partials, target)[0],
    )
    if not len(partials.fastest):
        for at in range(0, 4 * partials.parts[0, 1], 4):
            out[at], out[at + 1], out[at + 2], out[at + 3] = _fitch(_bases(one + at), _bases(other + at))
        return
    to_one, to_other = (
        _matrices(partials, target * 0, first, to_first),
        _matrices(partials, target * 0 + 1, second, to_second),
    )
    first_class = target * 0
    for part in range(len(partials.parts)):
        n_classes = partials.parts[part, 0]
        for _ in range(partials.parts[part, 1]):
            largest = copies(_LEAST)
            for own in range(n_classes):
                left, right = (
                    of_class(to_one, 16, first_class + own),
                    of_class(to_other, 16, first_class + own),
                )
                ones, others = _bases(one + own * one_step), _bases(other + own * other_step)
                for base in range(4):
                    value = _dot(left + 4 * LANES * base, ones) * _dot(right + 4 * LANES * base, others)
                    out[4 * own + base], largest = value, maximum(largest, value)
            one, other = one + (5 + one_step * (n_classes - 1)), other + (5 + other_step * (n_classes - 1))
            factor = rescaling(largest)
            for _ in range(n_classes):
                for base in range(4):
                    out[base] = out[base] * factor
                out = out + 4
            out[0], out = one[-1] + other[-1] + exponent_of(largest), out + 1
        first_class += n_classes


@internal
def attach(
    partials: Conditionals, first: int, to_first: float, second: int, to_second: float, third: int
) -> float:
    """The log-likelihood where three conditionals meet, the third at no distance. It is not a tip's.

    Under parsimony it is minus the steps that the third adds, up to a constant.
    """
    (one, one_step), (other, other_step), joining = (
        _start(partials, first),
        _start(partials, second),
        _start(partials, third)[0],
    )
    if not len(partials.fastest):
        shared = 0
        for at in range(0, 4 * partials.parts[0, 1], 4):
            a, c, g, t = _fitch(_bases(one + at), _bases(other + at))
            shared += bit_count(
                a & joining[at] | c & joining[at + 1] | g & joining[at + 2] | t & joining[at + 3]
            )
        return float(shared)
    to_one, to_other = (
        _matrices(partials, third * 0, first, to_first),
        _matrices(partials, third * 0 + 1, second, to_second),
    )
    weights, value, first_class = as_doubles(partials.patterns), widened(copies(0.0)), third * 0
    for part in range(len(partials.parts)):
        n_classes = partials.parts[part, 0]
        for _ in range(partials.parts[part, 1]):
            likelihood = copies(_LEAST)
            for own in range(n_classes):
                left, right = (
                    of_class(to_one, 16, first_class + own),
                    of_class(to_other, 16, first_class + own),
                )
                ones, others = _bases(one + own * one_step), _bases(other + own * other_step)
                for base in range(4):
                    arrived = _dot(left + 4 * LANES * base, ones) * joining[base]
                    likelihood += arrived * _dot(right + 4 * LANES * base, others)
                joining = joining + 4
            one, other = one + (5 + one_step * (n_classes - 1)), other + (5 + other_step * (n_classes - 1))
            value += weights[0] * scaled_logarithm(likelihood, one[-1] + other[-1] + joining[0])
            joining, weights = joining + 1, weights + 1
        first_class += n_classes
    return total(value)


@internal
def tabulate(partials: Conditionals, first: int, second: int, table: int) -> None:
    """For the edge between two conditionals, keep the likelihood's terms in e, x and y, and its constant."""
    first, second = (first, second) if partials.layout[first, HAS_TOP] else (second, first)
    (one, one_step), (other, other_step), out = (
        _start(partials, first),
        _start(partials, second),
        _start(partials, table)[0],
    )
    first_class = table * 0
    for part in range(len(partials.parts)):
        n_classes = partials.parts[part, 0]
        for _ in range(partials.parts[part, 1]):
            constant = copies(0.0)
            for own in range(n_classes):
                spectrum = of_class(numbers(partials.spectra), SPECTRUM, first_class + own)
                right, left, cells = (
                    spectrum + RIGHT * LANES,
                    spectrum + LEFT * LANES,
                    spectrum + CELLS * LANES,
                )
                upper, lower = _bases(one + own * one_step), _bases(other + own * other_step)
                constant += (
                    upper[0] * lower[0] + upper[1] * lower[1] + upper[2] * lower[2] + upper[3] * lower[3]
                )
                out[0] = _dot(right, upper) * _dot(left, lower)
                u, v = _dot(right + 4 * LANES, upper), _dot(right + 8 * LANES, upper)
                w, z = _dot(left + 4 * LANES, lower), _dot(left + 8 * LANES, lower)
                out[1], out[2], out = u * w + v * z, cells[0] * (u * z) + cells[LANES] * (v * w), out + 3
            one, other = one + (5 + one_step * (n_classes - 1)), other + (5 + other_step * (n_classes - 1))
            out[0], out[1], out = constant, one[-1] + other[-1], out + 2
        first_class += n_classes


@internal
def along_edge(partials: Conditionals, table: int, length: float) -> tuple[float, float, float]:
    """The log-likelihood of a tabulated edge at this length, and its first and second derivatives."""
    set_derivatives(singles(partials.spectra), partials.fastest, length, singles(partials.matrices))
    terms, weights, first_class = _start(partials, table)[0], as_doubles(partials.patterns), table * 0
    n_groups = partials.patterns.shape[1] // LANES
    value = slope = curvature = widened(copies(0.0))
    for part in range(len(partials.parts)):
        n_classes = partials.parts[part, 0]
        for _ in range(partials.parts[part, 1]):
            change = once = twice = copies(0.0)
            for own in range(n_classes):
                factors = of_class(numbers(partials.matrices), 9, first_class + own)
                e, x, y, terms = terms[0], terms[1], terms[2], terms + 3
                change += factors[0] * e + factors[LANES] * x + factors[2 * LANES] * y
                once += factors[3 * LANES] * e + factors[4 * LANES] * x + factors[5 * LANES] * y
                twice += factors[6 * LANES] * e + factors[7 * LANES] * x + factors[8 * LANES] * y
            # What is left of a sum that cancels is rounding error.
            likelihood = maximum(terms[0] + change, terms[0] * 1e-7 + _LEAST)
            inverse, logs = 1.0 / likelihood, scaled_logarithm(likelihood, terms[1])
            ratio, weight = widened(once * inverse), weights[0]
            value, slope = value + weight * logs, slope + weight * ratio
            curvature += weight * (widened(twice * inverse) - ratio * ratio)
            weights[n_groups], weights, terms = logs, weights + 1, terms + 2
        first_class += n_classes
    return total(value), total(slope), total(curvature)


@preallocated
def set_tips(partials: Conditionals, masks: np.ndarray, ones: int, roots: np.ndarray) -> None:
    """From the state masks (tip, pattern), whose last row is for the conditional `ones`.

    The top tip is multiplied by `roots` (class, 4), each class's composition times its weight.
    """
    for tip in range(len(masks)):
        out, step = _start(partials, tip if tip + 1 < len(masks) else ones)
        own, first_class = pointer(masks) + tip * masks.shape[1], 0
        for part in range(len(partials.parts)):
            for _ in range(partials.parts[part, 1]):
                for site_class in range(first_class, first_class + (partials.parts[part, 0] if step else 1)):
                    for base in range(4):
                        weight = np.float32(roots[site_class, base] if step else 1.0)
                        for lane in range(LANES):
                            numbers(out)[lane] = weight if own[lane] & 1 << base else np.float32(0)
                        out = out + 1
                out[0], out, own = copies(0.0), out + 1, own + LANES
            first_class += partials.parts[part, 0]
