"""Priors: PyMC distributions given by name, so that they can be stored and shared among models."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayeslie.display import card, facts
from bayeslie.errors import InputError


class Terms(NamedTuple):
    """A density on (lower, upper) in the form that the kernels evaluate.

    Above a lower bound alone, the log density of y = x - lower is (alpha - 1) log y - beta y + constant.
    Between two bounds, with y the fraction of the way, it is (alpha - 1) log y + (beta - 1) log(1 - y) +
    constant. A prior of any other form has the terms of a flat one, and `exact` false.
    """

    lower: float
    upper: float
    alpha: float
    beta: float
    constant: float
    exact: bool = True


def _gamma(alpha: float, beta: float) -> Terms:
    return Terms(0.0, math.inf, alpha, beta, alpha * math.log(beta) - math.lgamma(alpha))


def _beta(alpha: float, beta: float) -> Terms:
    return Terms(0.0, 1.0, alpha, beta, math.lgamma(alpha + beta) - math.lgamma(alpha) - math.lgamma(beta))


_CLOSED_FORMS: dict[tuple[str, ...], Callable[..., Terms]] = {
    ("Exponential", "lam"): lambda lam: _gamma(1.0, lam),
    ("Gamma", "alpha", "beta"): _gamma,
    ("Beta", "alpha", "beta"): _beta,
}


class Prior:
    """A PyMC distribution and its parameters, such as ``Prior("Exponential", lam=10)``."""

    def __init__(self, name: str, **parameters: Any) -> None:
        self.name = name
        try:
            self.parameters = {
                key: np.asarray(value, dtype=float).tolist() for key, value in parameters.items()
            }
        except TypeError, ValueError:
            raise InputError(
                f"The parameters of Prior({name!r}) must be numbers. For a hierarchy of priors, write a PyMC "
                "model around PhyloCTMC."
            ) from None

    def __repr__(self) -> str:
        return f"Prior({self.name!r}{''.join(f', {key}={value}' for key, value in self.parameters.items())})"

    def _repr_html_(self) -> str:
        return card(f"{self.name} prior", facts(self.parameters))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prior) and (self.name, self.parameters) == (other.name, other.parameters)

    def __hash__(self) -> int:
        return hash(self.name)

    def to_record(self) -> dict[str, Any]:
        """The keywords that make it again."""
        return {"name": self.name, **self.parameters}

    def distribution(self, **options: Any) -> Any:
        """The unnamed PyMC random variable."""
        import pymc as pm

        family: Any = getattr(pm, self.name, None)
        if pm.Continuous not in getattr(family, "__mro__", ()) or "Flat" in self.name:
            raise InputError(f"{self}: {self.name!r} is not a proper, continuous PyMC distribution.")
        try:
            return family.dist(**self.parameters, **options)
        except (TypeError, ValueError) as error:
            raise InputError(f"{self}: {error}") from None

    def concentration(self, size: int) -> np.ndarray:
        """The parameters of a Dirichlet prior on `size` proportions."""
        values = np.array(self.parameters.get("a", math.nan))
        if self.name != "Dirichlet" or len(self.parameters) != 1 or values.shape not in ((), (size,)):
            raise InputError(
                f'{size} proportions need Prior("Dirichlet", a=...) with 1 or {size} numbers, not {self}.'
            )
        if not np.all((values > 0) & (values < math.inf)):
            raise InputError(f"{self}: a must be positive.")
        return np.broadcast_to(values, size).copy()


@functools.cache
def terms_of(prior: Prior) -> Terms:
    """The support of a prior on one number, and its density if the kernels know the form."""
    if not all(isinstance(value, float) for value in prior.parameters.values()):
        raise InputError(
            f"{prior}: this prior is on one number at a time, so its parameters are single numbers."
        )
    if closed_form := _CLOSED_FORMS.get((prior.name, *sorted(prior.parameters))):
        if not all(0 < value < math.inf for value in prior.parameters.values()):
            raise InputError(f"{prior}: the parameters must be positive.")
        return closed_form(**prior.parameters)

    from pymc.distributions.distribution import support_point
    from pymc.distributions.transforms import _default_transform
    from pymc.logprob import logp
    from pymc.logprob.utils import ParameterValueError

    variable = prior.distribution()
    transform = _default_transform(variable.owner.op, variable)
    try:
        logp(variable, support_point(variable)).eval(mode="FAST_COMPILE")
    except ParameterValueError as error:
        raise InputError(f"{prior} needs {str(error).splitlines()[0]}.") from None
    lower, upper = -math.inf, math.inf
    if transform is not None:
        ends = transform.backward(np.array([-700.0, 700.0]), *variable.owner.inputs).eval(mode="FAST_COMPILE")
        lower, upper = np.where(
            np.abs(ends) > 1e300, ends * math.inf, np.where(np.abs(ends) < 1e-300, 0, ends)
        )
    return Terms(
        float(min(lower, upper)), float(max(lower, upper)), 1.0, float(upper < math.inf), 0.0, exact=False
    )


@functools.cache
def compiled_density(prior: Prior) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """PyMC's log density of independent numbers under a prior, and its gradient."""
    import pymc as pm
    import pytensor.tensor as pt

    numbers = pt.dvector("numbers")
    density = pm.logp(prior.distribution(), numbers).sum()
    # The bare compiled function keeps no state between calls, so chains may share it.
    return pm.compile([numbers], [density, pt.grad(density, numbers)], mode="NUMBA").vm.jit_fn


FLAT = Prior("Dirichlet", a=1)
DEFAULT_PRIORS: dict[str, Prior | float] = {
    "exchangeabilities": FLAT,
    "frequencies": FLAT,
    "relative_rates": FLAT,
    "gamma_shape": Prior("Exponential", lam=1),
    "p_invariant": Prior("Beta", alpha=1, beta=1),
    "invariant_frequencies": FLAT,
    "root_frequencies": FLAT,
    "class_weights": FLAT,
    "class_steps": FLAT,
    "component_weights": FLAT,
    "component_relative_rates": FLAT,
    "component_shape": Prior("Exponential", lam=1),
    "tilt": FLAT,
    "root_tilt": FLAT,
    "transition_matrix": FLAT,
    "part_shares": FLAT,
    "tree_length": Prior("Gamma", alpha=1, beta=0.1),
    "branch_length": FLAT,
    "concentration": 2.0,
}
