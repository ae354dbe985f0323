"""Classes of site rates: equally likely gamma classes at their means (Yang 1994), or free ones."""

import math

import numpy as np

from bayeslie.kernels.jit import allocating, internal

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
def _gamma_rates(true_shape: float, result: np.ndarray) -> None:
    """Fill in the classes' rates, whose mean is one, and their exact derivatives by the shape."""
    n_classes = result.shape[1]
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
        result[RATE, site_class], result[BY_SHAPE, site_class] = rate, d_rate
        below, d_below = mean, d_mean


@allocating
def site_classes(shape: float, free: np.ndarray, p_invariant: float, n_classes: int) -> np.ndarray:
    """Rows RATE and PROPORTION of the classes of variable sites. The mean rate of all sites is one.

    `free` is empty, or holds the classes' weights, which sum to one, and then the steps from zero through
    their rates, on any scale. The rates therefore ascend.
    """
    classes, variable = np.zeros((3, n_classes)), 1 - p_invariant
    if len(free) == 0:
        _gamma_rates(shape, classes)
    level = mean = 0.0
    for site_class in range(n_classes):
        weight = 1 / n_classes
        if len(free):
            weight = free[site_class]
            level = classes[RATE, site_class] = level + free[n_classes + site_class]
        mean += weight * classes[RATE, site_class]
        classes[PROPORTION, site_class] = weight * variable
    for site_class in range(n_classes):
        classes[RATE, site_class] /= variable * mean
        classes[BY_SHAPE, site_class] /= variable
    return classes


@internal
def site_classes_pullback(
    free: np.ndarray, p_invariant: float, classes: np.ndarray, d_classes: np.ndarray, d_free: np.ndarray
) -> tuple[float, float]:
    """Fill in `d_free`, and return the derivatives by the shape and by the invariable proportion."""
    n_classes, variable = classes.shape[1], 1 - p_invariant
    d_shape = d_scale = d_variable = fastest = 0.0
    for site_class in range(n_classes):
        d_shape += d_classes[RATE, site_class] * classes[BY_SHAPE, site_class]
        d_scale += d_classes[RATE, site_class] * classes[RATE, site_class]
        d_variable += d_classes[PROPORTION, site_class] * classes[PROPORTION, site_class]
        fastest += free[n_classes + site_class] if len(free) else 0.0
    d_level = 0.0
    for site_class in range(len(free) // 2 - 1, -1, -1):
        d_free[site_class] = variable * (
            d_classes[PROPORTION, site_class] - d_scale * classes[RATE, site_class]
        )
        d_level += d_classes[RATE, site_class] - d_scale * classes[PROPORTION, site_class]
        d_free[n_classes + site_class] = d_level * classes[RATE, n_classes - 1] / fastest
    return d_shape, (d_scale - d_variable) / variable
