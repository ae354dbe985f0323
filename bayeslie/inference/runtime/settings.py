"""The options that every sampler shares."""

import os
from dataclasses import dataclass

from bayeslie.errors import check_count, check_share


@dataclass(frozen=True)
class Settings:
    """How to run NUTS. `draws` and `target_accept` are raised as needed unless the user has set them."""

    draws: int | None = None
    tune: int = 80
    chains: int = 4
    target_accept: float | None = None
    first_draws: int = 1000

    def __post_init__(self) -> None:
        # Plain numbers, so that equal settings read the same in a results folder.
        vars(self).update(tune=check_count("tune", self.tune), chains=check_count("chains", self.chains))
        if self.draws is not None:
            vars(self)["draws"] = check_count("draws", self.draws)
        if self.target_accept is not None:
            vars(self)["target_accept"] = check_share("target_accept", self.target_accept)


def count_cores(cores: int | None) -> int:
    """The user's number, or else the cores that this process may use."""
    if cores is not None:
        return check_count("cores", cores)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
