"""The problem behind `sample_shifts`, its chains, and their states as that problem's values."""

import json
from dataclasses import replace

import numpy as np

from bayeslie.catalogue.composite import Heterogeneous
from bayeslie.catalogue.records import to_record
from bayeslie.errors import InputError
from bayeslie.inference.shifts.jumps import JumpChain, Space
from bayeslie.inference.shifts.search import Search, shifts_of
from bayeslie.kernels import generators, process
from bayeslie.likelihood.heterogeneous import Grouped
from bayeslie.likelihood.parameters import Priors, check_priors_apply
from bayeslie.likelihood.sites import Sites
from bayeslie.progress import silent


class ShiftModel:
    """Its `problem` has a matrix on every edge, and so holds the draws under any set of shifts."""

    def __init__(self, sites: Sites, base: Heterogeneous, priors: Priors) -> None:
        self.sites, self.base, self.priors, label = sites, base, priors, f"{base.model.name} with shifts"
        self.problem = Grouped(
            sites, replace(base.with_free_root(), assignment=sites.tree.edge_labels, label=label), priors
        )
        if not any(each.dims[:1] == ("edge",) and each.simplex for each in self.problem.free):
            raise InputError("The rate matrix is fixed, so it cannot shift.")

    @property
    def identity(self) -> str:
        """What a checkpoint cannot tell from `problem`, whose root is always free."""
        return json.dumps(to_record(self.base), sort_keys=True)

    def start_chains(self, n_chains: int, p_no_shift: float, seed: int, prior_only: bool) -> list[JumpChain]:
        sites, base, priors = self.sites, self.base, self.priors
        search = Search(sites, base, "bic", nested=True)
        check_priors_apply(priors, search.by_edge.parameters)
        found: tuple[int, ...] = ()
        centre = search.by_edge.centre.start
        if not prior_only:
            found = shifts_of(sites.tree, search.run(silent()))
            centre = search.fits[(0,) * sites.tree.n_edges].values
        space, chance = (
            Space(sites, base, priors, centre, found, prior_only),
            1 - p_no_shift ** (1 / sites.tree.n_edges),
        )
        # The chains start apart: all but the first have one shift more than the search found.
        toggled = np.random.default_rng(seed).integers(sites.tree.n_edges, size=n_chains).tolist()
        starts = [found, *(tuple(sorted({*found} | {edge})) for edge in toggled[1:])]
        return [JumpChain(space, start, chance, (seed, number)) for number, start in enumerate(starts)]

    def values(self, chain: JumpChain) -> np.ndarray:
        central, blocks = chain.space.values(chain.shifts, chain.point)
        root = slice(process.ROOT_FREQUENCIES, process.LENGTHS)
        if not central[root].any():
            central[root] = generators.rate_matrix(central)[1]
        return self.problem.spread(central, blocks)
