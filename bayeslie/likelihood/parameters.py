"""A model's named parameters: the one description from which PyMC models and compiled densities are made."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from bayeslie.catalogue import OFF_DIAGONAL, PAIRS
from bayeslie.catalogue.registry import nearest
from bayeslie.data import BASES, Tree
from bayeslie.errors import InputError
from bayeslie.likelihood.priors import DEFAULT_PRIORS, Prior, terms_of
from bayeslie.likelihood.simplex import ConstrainedSimplex

type Priors = Mapping[str, Prior | ArrayLike]  # a prior, or the value to hold

_LARGEST_START = 5.0
CHANGES = tuple(f"{BASES[row]}>{BASES[column]}" for row, column in zip(*OFF_DIAGONAL, strict=True))


LABELS = dict.fromkeys(("base", "from_base", "to_base"), tuple(BASES)) | {"pair": PAIRS, "change": CHANGES}


def coordinates(tree: Tree) -> dict[str, list[str]]:
    """The labels of the dimensions that every model has."""
    labels = LABELS | {"node": (*tree.edge_labels, "root"), "edge": tree.edge_labels, "taxon": tree.taxa}
    return {dimension: list(names) for dimension, names in labels.items()}


_NONE = np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Parameter:
    """An array of positive numbers, or of proportions on a constrained simplex."""

    name: str
    key: str  # its name without any part or component, under which it has its default prior
    dims: tuple[str, ...]
    start: np.ndarray  # a rough estimate; the value itself if there is no prior
    information: float  # roughly how many observations bear on it; it only scales the first steps
    simplex: ConstrainedSimplex | None = None
    upper: float = np.inf
    pair: np.ndarray = field(default_factory=lambda: _NONE)  # elements known mostly by their sum
    aliases: tuple[str, ...] = ()  # names in `priors` that come after its own and before its key
    default: Prior | None = None  # in place of its key's
    hyperparameter: str = ""  # the parameter that is the concentration of its symmetric Dirichlet prior
    by_group: bool = False  # whether each row belongs to a group of edges
    unfixable: str = ""  # why it cannot be held at a value
    slots: np.ndarray = field(default_factory=lambda: _NONE)  # where its elements are among the values
    prior: Prior | None = None
    total: Prior | None = None  # on the sum, when `prior` is a Dirichlet on the proportions

    @property
    def prior_names(self) -> tuple[str, ...]:
        return self.name, *self.aliases, self.key

    @property
    def concentration(self) -> np.ndarray:
        """The parameters of its Dirichlet prior, for the masses of its simplex if it has one."""
        assert self.prior is not None
        of_elements = self.prior.concentration(self.start.shape[-1])
        return of_elements if self.simplex is None else self.simplex.concentration(of_elements)

    def fixed_at(self, value: ArrayLike) -> "Parameter":
        if self.unfixable:
            raise InputError(self.unfixable)
        try:
            numbers = np.broadcast_to(np.asarray(value, dtype=float), self.start.shape).copy()
        except TypeError, ValueError:
            wanted = f"{self.start.size} numbers" if self.dims else "a number"
            raise InputError(
                f"{self.name} takes a bayeslie.Prior, or {wanted} to fix it; not {value!r}."
            ) from None
        if not np.all((numbers >= 0) & (numbers < self.upper)) or not (numbers.any() or self.upper == 1):
            raise InputError(f"{self.name} cannot be fixed at {value!r}, which is out of its range.")
        if self.simplex is not None:
            numbers /= numbers.sum(axis=-1, keepdims=True)
            if not self.simplex.holds(numbers):
                raise InputError(
                    f"{self.name} cannot be fixed at {value!r}, which breaks the model's constraints."
                )
        return replace(self, start=numbers, prior=None)

    def with_prior(self, prior: Prior, total: Prior | None = None) -> "Parameter":
        parameter = replace(self, prior=prior, total=total)
        if self.simplex is not None:
            if parameter.concentration.min() <= 0 or (
                not self.simplex.is_whole and parameter.concentration.min() < 1
            ):
                raise InputError(
                    f"{prior} on {self.name} may be improper under this model's constraints; use a >= 1."
                )
            return parameter
        if total is not None:
            prior.concentration(self.start.size)
        terms = terms_of(total or prior)
        if terms.lower < 0 or terms.upper > self.upper:
            raise InputError(
                f"{total or prior} allows {'tree_length' if total else self.name} from {terms.lower:g} to "
                f"{terms.upper:g}, but it lies between 0 and {self.upper:g}."
            )
        return replace(parameter, start=parameter.inside(self.start))

    def inside(self, numbers: np.ndarray) -> np.ndarray:
        """Positive numbers, moved if need be to where the prior allows them and no rate is extreme."""
        terms = terms_of(self.total or self.prior)
        numbers = np.minimum(numbers, _LARGEST_START)
        now = numbers.sum() if self.total else numbers
        margin = 0.01 * min(terms.upper - terms.lower, terms.lower)
        inside = np.clip(now, terms.lower + margin, terms.lower + 0.95 * (terms.upper - terms.lower))
        return numbers * inside / now


def apply_priors(parameters: Mapping[str, Parameter], priors: Priors, tree: Tree) -> list[Parameter]:
    """Give each parameter the user's prior or fixed value, or else its default prior."""
    result: list[Parameter] = []
    for parameter in parameters.values():
        if parameter.hyperparameter:
            hyperparameter = next(each for each in result if each.name == parameter.hyperparameter)
            result.append(parameter.with_prior(Prior("Dirichlet", a=hyperparameter.start)))
            continue
        # A part may be called as a component is, and then its parameter's own name means that alone.
        aliases = [name for name in parameter.aliases if name not in parameters]
        named = (priors[name] for name in (parameter.name, *aliases, parameter.key) if name in priors)
        given = next(named, parameter.default or DEFAULT_PRIORS[parameter.key])
        total = None
        if parameter.key == "branch_length":
            if isinstance(given, str) and given == "tree":
                given = known_lengths(tree)
            if isinstance(given, Prior) and given.name == "Dirichlet":
                on_sum = priors.get("tree_length", DEFAULT_PRIORS["tree_length"])
                total = on_sum if isinstance(on_sum, Prior) else None
            if "tree_length" in priors and total is None:
                raise InputError(
                    "tree_length takes a bayeslie.Prior, and only while branch_length is a Dirichlet."
                )
        result.append(
            parameter.with_prior(given, total) if isinstance(given, Prior) else parameter.fixed_at(given)
        )
    return result


def check_priors_apply(priors: Iterable[str], parameters: Iterable[Parameter]) -> None:
    """Refuse a prior that would be silently ignored."""
    own = (name for each in parameters if not each.hyperparameter for name in each.prior_names[::-1])
    names = list(dict.fromkeys([*own, "tree_length"]))
    for name in priors:
        if name not in names:
            raise InputError(
                f"There is no free parameter {name!r} here.{nearest(str(name), names)} "
                f"The parameters are {', '.join(names)}."
            )


def known_lengths(tree: Tree) -> np.ndarray:
    if np.isnan(tree.lengths).any():
        edge = tree.edge_labels[int(np.isnan(tree.lengths).argmax())]
        raise InputError(f"The tree's own branch lengths are needed, but the edge to {edge} has none.")
    return tree.lengths
