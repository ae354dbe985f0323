"""The problem behind `sample_shifts`, its chains, and their states as that problem's values."""

import json
import operator

import numpy as np

from bayeslie.catalogue.records import to_record
from bayeslie.errors import InputError
from bayeslie.inference.shifts.groups import Regrouping, regimes, transfer
from bayeslie.inference.shifts.jumps import JumpChain
from bayeslie.inference.shifts.normals import Space
from bayeslie.inference.shifts.search import Search, shifts_of
from bayeslie.inference.shifts.surrogate import Surrogate
from bayeslie.likelihood.parameters import Priors, check_priors_apply
from bayeslie.progress import silent
from bayeslie.results.fit import Fit


class ShiftModel:
    """Its `problem` has a matrix on every edge, and so holds the draws under any set of shifts."""

    def __init__(self, model: Regrouping, priors: Priors) -> None:
        self.model, self.priors, self.problem = model, priors, model.by_edge(priors)
        if not any(each.by_group for each in self.problem.free):
            raise InputError("The rate matrix is fixed, so it cannot shift.")

    @property
    def identity(self) -> str:
        """What a checkpoint cannot tell from `problem`, whose root is always free."""
        return json.dumps(to_record(self.model.model), sort_keys=True)

    def start_chains(self, n_chains: int, p_no_shift: float, seed: int, prior_only: bool) -> list[JumpChain]:
        sites, search = self.model.sites, Search(self.model, operator.attrgetter("bic"), nested=True)
        check_priors_apply(self.priors, search.by_edge.parameters)
        found: tuple[int, ...] = ()
        unshifted = (0,) * sites.tree.n_edges
        if prior_only:
            centre = Fit(plain := search.problem(unshifted), plain.start, 0.0, True)
        else:
            found, centre = shifts_of(sites.tree, search.run(silent())), search.fits[unshifted]
        space = Space(self.model, self.priors, centre, found, prior_only)
        surrogate = Surrogate(space, found, 1 - p_no_shift ** (1 / sites.tree.n_edges))
        # The chains start apart: all but the first have one shift more than the best set.
        extra = np.random.default_rng(seed).integers(sites.tree.n_edges, size=n_chains).tolist()
        starts = [surrogate.best, *(tuple(sorted({*surrogate.best, edge})) for edge in extra[1:])]
        return [JumpChain(space, surrogate, start, (seed, number)) for number, start in enumerate(starts)]

    def values(self, chain: JumpChain) -> np.ndarray:
        source, own = chain.space.values(chain.shifts, chain.point)
        values = transfer(source, own, self.problem, regimes(self.model.sites.tree, chain.shifts))
        if not self.model.is_tilted:
            # With no background to give it, the root's composition is a parameter.
            work = source.workspace.forward(own)
            for part, other in zip(self.problem.parts, source.parts, strict=True):
                for at, slots in enumerate(part.edges.roots):
                    values[slots] = other.edges.root(at, work)
        return values
