"""The posterior of where on the tree the process changes."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from bayeslie.catalogue.model import ModelLike
from bayeslie.data import AlignmentSource, PartitionSource, TreeSource
from bayeslie.errors import check_proportion
from bayeslie.inference.mcmc.driver import Diagnosed, Sampler, announce, check_size, drive
from bayeslie.inference.mcmc.stepwise import StepwiseChain
from bayeslie.inference.runtime.checkpoint import Checkpoint
from bayeslie.inference.runtime.settings import Settings
from bayeslie.inference.runtime.states import ChainState, Trace, to_rows
from bayeslie.inference.runtime.workers import working
from bayeslie.inference.shifts.find import shift_inputs
from bayeslie.inference.shifts.jumps import JumpChain
from bayeslie.inference.shifts.model import ShiftModel
from bayeslie.inference.shifts.result import shifts_result
from bayeslie.inference.site_models.enrich import is_automatic
from bayeslie.likelihood.build import single_model
from bayeslie.likelihood.inputs import Outgroup
from bayeslie.likelihood.parameters import Priors
from bayeslie.progress import progress
from bayeslie.results.storage import PathLike
from bayeslie.seeds import Seed

_FIRST_DRAWS = 500


class _Run(StepwiseChain):
    def __init__(self, model: ShiftModel, chain: JumpChain, tune: int, seed: tuple[int, ...]) -> None:
        super().__init__(chain.generator, seed)
        self.model, self.chain, self.tune = model, chain, tune
        self._point = chain.point  # of the last draw

    def make_ready(self) -> Iterator[None]:
        for _ in range(self.tune * self.chain.hamiltonian.tuning):
            self.chain.advance()
            yield
        self.chain.hamiltonian.tuning = False

    def draw(self) -> Trace:
        chain = self.chain
        chain.advance()
        self._point = chain.point.copy()
        return {
            "values": self.model.values(chain),
            "shift": np.bincount(chain.shifts, minlength=self.model.problem.sites.tree.n_edges),
            "lp": np.array(chain.value),
            "n_jumps": np.array(chain.n_jumps),
        }

    def state(self) -> ChainState:
        tuning = {"step_size": np.array(self.chain.hamiltonian.step), "point": self._point}
        return ChainState(self.trace(), tuning, {})

    def restore(self, state: ChainState) -> None:
        self.rows = to_rows(state.draws)
        if self.rows:
            chain, last = self.chain, self.rows[-1]
            chain.shifts, self._point = tuple(np.flatnonzero(last["shift"]).tolist()), state.tuning["point"]
            chain.point = self._point.copy()
            chain.value, chain.n_jumps = float(last["lp"]), int(last["n_jumps"])
            chain.hamiltonian.fix_step(float(state.tuning["step_size"]))


class ShiftSampler(Sampler):
    def __init__(
        self, model: ShiftModel, settings: Settings, seed: int, p_no_shift: float, prior_only: bool
    ) -> None:
        self.problem, self.settings, self._options = model.problem, settings, (seed, p_no_shift, prior_only)
        chains = model.start_chains(settings.chains, p_no_shift, seed, prior_only)
        self.chains = [_Run(model, each, settings.tune, (seed, number)) for number, each in enumerate(chains)]

    def diagnose(self, trace: Trace) -> Diagnosed:
        return shifts_result(self.problem, trace, *self._options)


def sample_shifts(
    alignment: AlignmentSource,
    model: ModelLike,
    *,
    tree: TreeSource | None = None,
    outgroup: Outgroup = None,
    share: str | None = None,
    effect: str | None = None,
    root_frequencies: str | None = None,
    partitions: PartitionSource | None = None,
    site_model: str | None = "auto",
    priors: Priors | None = None,
    p_no_shift: float = 0.5,
    draws: int | None = None,
    tune: int = 100,
    chains: int = Settings.chains,
    random_seed: Seed = None,
    progressbar: bool = True,
    prior_only: bool = False,
    checkpoint: PathLike | None = None,
) -> xr.DataTree:
    """Sample where the process shifts, and how often, by reversible jumps.

    At a shift, an edge and all below it take a new matrix or a new tilt from the prior, in all parts. Each
    edge has one independently, with the chance that leaves the whole tree homogeneous with probability
    `p_no_shift`. `share` and `effect` are as for `Heterogeneous`, `site_model` as for `find_shifts`, and
    the other options as for `sample`. The result's attribute ``site_model`` names what was sampled.

    Returns
    -------
    xarray.DataTree
        The mean of the posterior's ``shift`` is each edge's probability of a shift. It also has
        ``n_shifts``, and each edge's ``rate_matrix`` and ``frequencies``.
    """
    settings = Settings(draws, tune, chains, first_draws=_FIRST_DRAWS)
    p_no_shift = check_proportion("p_no_shift", p_no_shift)
    with working(), progress(0, "shifts", "draws", progressbar) as bar:
        base = single_model(model, root_frequencies, partitions)
        enriches = is_automatic(site_model) and not prior_only
        regrouping = shift_inputs(
            alignment, base, tree, outgroup, share, effect, to_sample=True, enriches=enriches
        )
        shifting = ShiftModel(regrouping, dict(priors or {}))
        check_size(shifting.problem, settings)
        options = {"model": shifting.identity, "p_no_shift": p_no_shift, "prior_only": bool(prior_only)}
        store = Checkpoint(
            checkpoint, shifting.problem, settings, random_seed, options | {"sampler": "shifts"}
        )
        result = drive(ShiftSampler(shifting, settings, store.seed, p_no_shift, prior_only), 1, bar, store)
    result.attrs["site_model"] = regrouping.name
    announce(result, progressbar)
    return result
