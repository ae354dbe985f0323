"""The structure of models: their order, their Cartesian parameters, closure and embeddability."""

import numpy as np
from numpy.typing import ArrayLike

from bayeslie.catalogue import cone
from bayeslie.catalogue.model import Description, ModelLike
from bayeslie.catalogue.nesting import immediate, substitution_order
from bayeslie.catalogue.registry import list_models, registry
from bayeslie.catalogue.strings import base_model
from bayeslie.catalogue.substitution import Substitution
from bayeslie.errors import InputError, check_count
from bayeslie.seeds import Seed, make_generator


def submodels(model: ModelLike, *, among: str | None = None, nearest: bool = False) -> list[str]:
    """The models of a set, or all named ones, that are special cases; if `nearest`, with none between."""
    return _related(model, among, nearest, upwards=False)


def supermodels(model: ModelLike, *, among: str | None = None, nearest: bool = False) -> list[str]:
    """The models of which this is a special case; see `submodels`."""
    return _related(model, among, nearest, upwards=True)


def _related(model: ModelLike, among: str | None, nearest: bool, *, upwards: bool) -> list[str]:
    base = base_model(model)
    others = [each for each in list_models(among) if each != base]
    order = substitution_order([base, *others])
    order = immediate(order) if nearest else order
    return [
        each.name for each, holds in zip(others, (order if upwards else order.T)[0, 1:], strict=True) if holds
    ]


def _matrices(name: str, given: ArrayLike, ndim: int) -> np.ndarray:
    try:
        array = np.array(given, dtype=float)
    except TypeError, ValueError:
        array = np.zeros(0)
    if array.ndim != ndim or array.shape[-2:] != (4, 4) or not array.size or not np.isfinite(array).all():
        raise InputError(f"{name} must be {'a 4 by 4 matrix' if ndim == 2 else 'a list of 4 by 4 matrices'}.")
    if np.abs(array.sum(axis=-1)).max() > 1e-6 * np.abs(array).max():
        raise InputError(f"The rows of {name} must sum to zero; transpose matrices whose columns do.")
    return array


def equilibrium(rate_matrix: ArrayLike) -> np.ndarray:
    """The frequencies of A, C, G and T that a rate matrix keeps."""
    matrix = _matrices("rate_matrix", rate_matrix, 2)
    if matrix[cone.OFF_DIAGONAL].min() < 0 or np.linalg.matrix_rank(matrix) < 3:
        raise InputError("rate_matrix must have no negative rate, and a single equilibrium.")
    return cone.equilibrium(matrix / np.abs(matrix).max())


def _directions(model: ModelLike) -> np.ndarray:
    """The rates of the basis matrices other than Jukes and Cantor's, each summing to zero."""
    base = base_model(model)
    spellings = (registry().find(name) for name in base.aliases)
    rates = np.array(next((each.basis_rates for each in (base, *spellings) if each.basis_rates), ()))
    if not rates.size or np.ptp(rates[0]):
        raise InputError(f"{base.name} has no Cartesian parameters, which need a basis that starts with JC.")
    # A matrix with a trace is replaced as the paper replaces A1 by 3 A1 - A.
    means = rates[1:].mean(axis=1, keepdims=True)
    return np.divide(rates[1:] - means, means, out=rates[1:], where=np.abs(means) > cone.TOLERANCE)


def _from_cartesian(directions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    perturbation = weights @ directions
    lowest = np.minimum(perturbation.min(axis=-1, keepdims=True), -1e-300)
    return cone.with_diagonal(
        1 - np.abs(weights).max(axis=-1, keepdims=True, initial=0) * (perturbation / lowest)
    )


def from_cartesian(model: ModelLike, weights: ArrayLike) -> np.ndarray:
    """The rate matrix, of trace -12, at Woodhams et al.'s Cartesian parameters, each from -1 to 1."""
    directions, numbers = _directions(model), np.array(weights)
    if (
        numbers.shape != (len(directions),)
        or numbers.dtype.kind not in "if"
        or not np.all(np.abs(numbers) <= 1)
    ):
        raise InputError(f"{model} takes {len(directions)} Cartesian parameters, each from -1 to 1.")
    return _from_cartesian(directions, numbers)


def to_cartesian(model: ModelLike, rate_matrix: ArrayLike) -> np.ndarray:
    """The inverse of `from_cartesian`, for a rate matrix of the model on any scale."""
    directions, rates = _directions(model), _matrices("rate_matrix", rate_matrix, 2)[cone.OFF_DIAGONAL]
    if rates.min() < 0 or not rates.any():
        raise InputError("rate_matrix must have positive rates, and no negative one.")
    perturbation = rates / rates.mean() - 1
    weights = np.linalg.lstsq(directions.T, perturbation)[0]
    if np.abs(weights @ directions - perturbation).max() > 1e-6:
        raise InputError(f"This rate matrix is not one of {model}.")
    return weights * -perturbation.min() / max(np.abs(weights).max(initial=0), 1e-300)


def lie_closure(basis: ArrayLike | ModelLike) -> Substitution:
    """The smallest linear model that holds these matrices, or this model, and is closed under the commutator.

    It has its catalogue name if it has one, and serves wherever a model does.
    """
    if isinstance(basis, str | Substitution | Description):
        known = base_model(basis)
        if known.joint:
            raise InputError(f"{known.name} has no rate matrices to close.")
        basis = (
            known.basis
            if known.basis is not None
            else [cone.coded_member(known.code, seed)[0] for seed in range(12)]
        )
    matrices, dimension = _matrices("basis", basis, 3), 0  # type: ignore[arg-type]
    while True:
        _, sizes, axes = np.linalg.svd(matrices[:, *cone.OFF_DIAGONAL], full_matrices=False)
        axes = axes[sizes > 1e-8 * sizes[0]]
        if len(axes) == dimension:
            break
        dimension, span = len(axes), cone.with_diagonal(axes)
        products = span[:, None] @ span
        matrices = np.concatenate([span, (products - products.swapaxes(0, 1)).reshape(-1, 4, 4)])
    closed = Substitution(f"closure{dimension}", "lie", basis_rates=tuple(map(tuple, axes.tolist())))
    if not dimension or closed.rays is None or not closed.rays.any(axis=0).all():
        raise InputError("The closure has no matrix with all 12 rates positive; add the Jukes-Cantor matrix.")
    names = registry().synonyms.get(closed)
    return registry().find(names[0]) if names else closed


def embeddability(
    model: ModelLike, saturation: float, *, n_pairs: int = 2000, random_seed: Seed = None
) -> dict[str, float]:
    """How often log(exp(Q1) exp(Q2)) fails to be a rate matrix of the model (Woodhams et al., Table 6).

    Q1 and Q2 have uniform Cartesian parameters and the trace -4 `saturation`. The result gives the
    proportions of principal logarithms that are "complex", have a "negative" rate, lie "outside" the model's
    span, and that "failed" in any of these ways.
    """
    from scipy.linalg import expm

    if not (isinstance(saturation, int | float) and 0 < saturation <= 5):
        raise InputError(f"saturation must be above 0 and at most 5, not {saturation!r}.")
    directions, size = _directions(model), (2, check_count("n_pairs", n_pairs))
    weights = make_generator(random_seed).uniform(-1, 1, (*size, len(directions)))
    first, second = expm(_from_cartesian(directions, weights) * saturation / 3)
    eigenvalues, vectors = np.linalg.eig((first @ second).astype(complex))
    logs = (vectors * np.log(eigenvalues)[:, None] @ np.linalg.inv(vectors))[:, *cone.OFF_DIAGONAL]
    # A product's smallest eigenvalue can be near the rounding error of its largest.
    tolerance = 1e-9 + 1e-14 * np.linalg.cond(vectors) / np.abs(eigenvalues).min(axis=1)
    span = np.linalg.qr(np.vstack([np.ones(12), directions]).T).Q
    faults = {
        "complex": np.abs(logs.imag).max(axis=1) > tolerance,
        "negative": logs.real.min(axis=1) < -tolerance,
        "outside": np.abs(logs - logs @ span @ span.T).max(axis=1) > 1e3 * tolerance,
    }
    faults["failed"] = np.any(list(faults.values()), axis=0)
    return {name: float(each.mean()) for name, each in faults.items()}
