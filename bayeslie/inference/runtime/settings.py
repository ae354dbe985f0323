"""The options that every sampler shares."""

import os
from dataclasses import asdict, dataclass

from bayeslie.errors import check_count, check_proportion


@dataclass(frozen=True)
class Settings:
    """How to run a sampler. `draws` and `target_accept` are raised as needed unless the user has set them."""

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
            vars(self)["target_accept"] = check_proportion("target_accept", self.target_accept)

    def identity(self, *, draws: bool = True) -> dict[str, float | None]:
        """What must be the same for a run to go on. A checkpoint takes any number of draws."""
        return {name: value for name, value in asdict(self).items() if draws or name != "draws"}


def count_cores(cores: int | None) -> int:
    """The user's number, or else the cores that this process may use."""
    if cores is not None:
        return check_count("cores", cores)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
