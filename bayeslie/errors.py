"""What bayeslie raises and warns of."""

import math
from numbers import Integral, Real


class InputError(ValueError):
    """The user's file, model string or option cannot be used; the message says why."""


class ConvergenceWarning(UserWarning):
    """A fit or a posterior has not converged, so its numbers are not to be trusted yet."""


class InterruptedWarning(ConvergenceWarning):
    """Ctrl-C ended the work, and the result holds what had been done."""


def check_count(name: str, value: object, *, least: int = 1, most: float = math.inf) -> int:
    """An option that must be a whole number."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        limits = f"from {least} to {most}" if most < math.inf else f"of at least {least}"
        raise InputError(f"{name} must be a whole number {limits}, not {value!r}.")
    return int(value)


def check_proportion(name: str, value: object) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(f"{name} must lie between 0 and 1, not {value!r}.")
    return float(value)


def check_choice[Choice](name: str, value: Choice, choices: tuple[Choice, ...]) -> Choice:
    if not isinstance(value, str | None) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; not {value!r}.")
    return value
