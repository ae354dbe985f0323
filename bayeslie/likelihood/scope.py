"""How a part, or a component of one, names its parameters."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslie.likelihood.parameters import Parameter
from bayeslie.likelihood.priors import Prior
from bayeslie.likelihood.sites import Sites
from bayeslie.likelihood.workspace import Slots, Workspace


def suffixes(names: Iterable[str]) -> list[str]:
    """What the parts' variables end in: their names, as far as PyMC and netCDF allow."""
    plain = [re.sub(r"\W+", "_", name).strip("_") for name in names]
    return (
        plain if all(plain) and len(set(plain)) == len(plain) else [str(at + 1) for at in range(len(plain))]
    )


@dataclass(frozen=True)
class Scope:
    """A parameter's name ends in its component and its part, unless those share it with others."""

    workspace: Workspace
    sites: Sites
    part: str = ""
    component: str = ""
    # For each kind of parameter that this part shares: the ending of the shared name, and all their sites.
    links: Mapping[str, tuple[str, Sites]] = field(default_factory=dict)
    proportion_of_sites: float = 1.0  # roughly, of the part's

    def components(self, count: int) -> list["Scope"]:
        if count == 1:
            return [self]
        return [replace(self, component=f"_c{at + 1}", proportion_of_sites=1 / count) for at in range(count)]

    def ending(self, kind: str = "") -> str:
        return self.component + (self.links[kind][0] if kind in self.links else self.part)

    def dimension(self, name: str, labels: Iterable[str] | Iterable[int], kind: str = "") -> str:
        """One whose labels are this scope's own."""
        self.workspace.labels[name + self.ending(kind)] = list(labels)
        return name + self.ending(kind)

    def declare(
        self,
        kind: str,
        name: str,
        dims: tuple[str, ...],
        start: ArrayLike,
        information: float,
        **options: Any,
    ) -> Slots:
        """The options are fields of `Parameter`, and `kind` is one of `Description.sizes`."""
        key = options.pop("key", name)
        aliases = (
            (key + self.ending(kind), key + self.component, key + self.part) if self.ending(kind) else ()
        )
        parameter = Parameter(
            name + self.ending(kind),
            key,
            dims,
            np.asarray(start, float),
            information * self.proportion_of_sites,
            aliases=aliases,
            **options,
        )
        return self.workspace.declare(parameter, shared=kind in self.links)

    def concentration(self, start: float, default: Prior | None = None) -> str:
        """Declare the one concentration of all priors that shrink edges together, and return its name."""
        name = "concentration"
        self.workspace.declare(Parameter(name, name, (), np.array(start), 1.0, default=default), shared=True)
        return name
