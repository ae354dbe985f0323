"""Classes of site rates: equally likely gamma classes at their means (Yang 1994), or free ones."""

import math

import numpy as np

from bayeslie.kernels.jit import inlined, internal
from bayeslie.kernels.memory import Pointer

type Classes = tuple[Pointer, Pointer, Pointer]  # RATE, PROPORTION and BY_SHAPE, each by class

RATE, PROPORTION, BY_SHAPE = range(3)
# Beyond this shape the series is slow and the gamma is a normal, whose spread falls as 1 / sqrt(shape).
_NORMAL_SHAPE = 1e5
# Below this one the fastest class already has all the rate.
_SMALLEST_SHAPE = 1e-8


@internal
def _digamma(value: float) -> float:
    result = 0.0
    while value < 12:
        result -= 1 / value
        value += 1
    inverse = 1 / (value * value)
    tail = inverse * (
        1 / 12 - inverse * (1 / 120 - inverse * (1 / 252 - inverse * (1 / 240 - inverse / 132)))
    )
    return result + math.log(value) - 0.5 / value - tail


@internal
def _series(shape: float, point: float) -> tuple[float, float]:
    """S = sum over n >= 1 of x ** n / ((a + 1) ... (a + n)), and its derivative by a.

    With h = x ** a exp(-x) / Gamma(a + 1), the incomplete gamma P(a, x) is h (1 + S) and P(a + 1, x) is h S.
    """
    term, harmonic, value, derivative = 1.0, 0.0, 0.0, 0.0
    while term > 1e-17 * value:
        shape += 1
        inverse = 1 / shape
        term *= point * inverse
        harmonic += inverse
        value += term
        derivative -= term * harmonic
    return value, derivative


@internal
def gamma_classes(true_shape: float, n_classes: int, rates: Pointer, by_shape: Pointer) -> None:
    """Fill in the classes' rates, whose mean is one, and their exact derivatives by the shape."""
    shape = min(max(true_shape, _SMALLEST_SHAPE), _NORMAL_SHAPE)
    log_gamma, digamma = math.lgamma(shape + 1), _digamma(shape + 1)
    below = d_below = 0.0
    for site_class in range(n_classes):
        mean = 1.0
        d_mean = 0.0
        if site_class < n_classes - 1:
            proportion = (site_class + 1) / n_classes
            log_proportion = math.log(proportion)
            # Start from the better of the bound for small shapes and the Wilson-Hilferty cube.
            normal = 4.91 * (proportion**0.14 - (1 - proportion) ** 0.14)
            cube = max(1 - 1 / (9 * shape) + normal / math.sqrt(9 * shape), 0.0)
            log_point = max((log_proportion + log_gamma) / shape, math.log(shape) + 3 * np.log(cube))
            step = point = series = d_series = 1.0
            # log P is concave in log x, so Newton's method cannot stray.
            for _ in range(50):
                point = math.exp(log_point)
                series, d_series = _series(shape, point)
                if abs(step) < 1e-7:
                    break
                error = shape * log_point - point - log_gamma + math.log1p(series) - log_proportion
                step = error * (1 + series) / shape
                log_point -= step
            mean = proportion * series / (1 + series)
            d_log_proportion = log_point - digamma + d_series / (1 + series)
            d_log_point = -d_log_proportion * (1 + series) / shape
            d_mean = mean * (log_point - digamma) + proportion / (1 + series) * (
                d_series + point * d_log_point
            )
        rate, d_rate = n_classes * (mean - below), n_classes * (d_mean - d_below)
        if true_shape > _NORMAL_SHAPE:
            rate = 1 + (rate - 1) * math.sqrt(shape / true_shape)
            d_rate = (1 - rate) / (2 * true_shape)
        rates[site_class], by_shape[site_class] = rate, d_rate
        below, d_below = mean, d_mean


@inlined
def classes_at(table: Pointer, stride: int) -> Classes:
    return table, table + stride, table + 2 * stride


@internal
def site_classes(
    shape: float, free: Pointer, is_free: bool, p_invariant: float, n_classes: int, classes: Classes
) -> None:
    """Fill in the classes of variable sites. The mean rate of all sites is one.

    Where they are free, `free` holds the classes' weights, which sum to one, and then the steps from zero
    through their rates, on any scale. The rates therefore ascend.
    """
    (rates, proportions, by_shape), variable = classes, 1 - p_invariant
    if not is_free:
        gamma_classes(shape, n_classes, rates, by_shape)
    level = mean = 0.0
    for site_class in range(n_classes):
        weight = 1 / n_classes
        if is_free:
            weight, level = free[site_class], level + free[n_classes + site_class]
            rates[site_class], by_shape[site_class] = level, 0.0
        mean += weight * rates[site_class]
        proportions[site_class] = weight * variable
    for site_class in range(n_classes):
        rates[site_class] /= variable * mean
        by_shape[site_class] /= variable


@internal
def site_classes_pullback(
    free: Pointer,
    is_free: bool,
    p_invariant: float,
    n_classes: int,
    classes: Classes,
    d_classes: Classes,
    d_free: Pointer,
) -> tuple[float, float]:
    """Fill in `d_free`, and return the derivatives by the shape and by the invariable proportion."""
    (rates, proportions, by_shape), (d_rates, d_proportions, _) = classes, d_classes
    d_shape = d_scale = d_variable = fastest = 0.0
    for site_class in range(n_classes):
        d_shape += d_rates[site_class] * by_shape[site_class]
        d_scale += d_rates[site_class] * rates[site_class]
        d_variable += d_proportions[site_class] * proportions[site_class]
        fastest += free[n_classes + site_class] if is_free else 0.0
    d_level, variable = 0.0, 1 - p_invariant
    for site_class in range(n_classes * is_free - 1, -1, -1):
        d_free[site_class] = variable * (d_proportions[site_class] - d_scale * rates[site_class])
        d_level += d_rates[site_class] - d_scale * proportions[site_class]
        d_free[n_classes + site_class] = d_level * rates[n_classes - 1] / fastest
    return d_shape, (d_scale - d_variable) / variable
