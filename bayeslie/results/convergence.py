"""Whether chains have converged, in figures and in words."""

from typing import NamedTuple

LARGEST_RHAT = 1.01
SMALLEST_ESS = 400
MOST_DIVERGENT = 0.002


class Convergence(NamedTuple):
    """The worst rank-normalised split R-hat and bulk ESS of any parameter, and the divergent draws."""

    rhat: float
    ess: float
    divergences: int
    n_draws: int

    @property
    def unmixed(self) -> bool:
        return not (self.rhat < LARGEST_RHAT and self.ess >= SMALLEST_ESS)

    @property
    def diverged(self) -> bool:
        return self.divergences > MOST_DIVERGENT * self.n_draws

    @property
    def faults(self) -> list[str]:
        tests = {
            f"R-hat is not under {LARGEST_RHAT}": self.rhat < LARGEST_RHAT,
            f"ESS is under {SMALLEST_ESS}": self.ess >= SMALLEST_ESS,
            f"over {MOST_DIVERGENT:.1%} of draws diverged": not self.diverged,
        }
        return [fault for fault, passed in tests.items() if not passed]

    @property
    def attrs(self) -> dict[str, str | int | float]:
        figures = {"rhat": self.rhat, "ess": self.ess, "divergences": self.divergences}
        return {"converged": int(not self.faults), "verdict": str(self), **figures}

    def __str__(self) -> str:
        figures = (
            f"largest R-hat {self.rhat:.3f}, smallest ESS {self.ess:.0f}, {self.divergences} divergences"
        )
        if not self.faults:
            return f"Converged: {figures}."
        remedy = "Raise target_accept" if self.diverged else "Raise draws"
        return f"NOT converged, as {' and '.join(self.faults)}: {figures}. {remedy}."
