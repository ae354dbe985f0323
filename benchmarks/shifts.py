"""How often the jump sampler finds two shifts, and supports one where there is none.

Each replicate has its own tree of 25 taxa, and 10,000 sites from HKY at 40% G+C. Two separate clades of 3 to
8 taxa shift to 60% and to 25%. The runs are short: 2 chains of 150 draws, after 50.
"""

import warnings

import numpy as np
from common import Row, cpu_seconds
from scipy.linalg import expm
from synthetic import FREQUENCIES, hky, random_tree

import bayeslie as bl
from bayeslie.inference.shifts.groups import regimes

N_TAXA, N_SITES, N_REPLICATES = 25, 10_000, 100
COMPOSITIONS = [FREQUENCIES, np.array([0.2, 0.3, 0.3, 0.2]), np.array([0.375, 0.125, 0.125, 0.375])]
SHORT_RUN = {"chains": 2, "draws": 150, "tune": 50, "progressbar": False}


def two_clades(tree, generator):
    """Their stems, which meet neither each other nor the root: there, other shifts give the same process."""
    stems = [edge for edge, clade in enumerate(tree.clades) if 3 <= len(clade) <= 8]
    pairs = [
        (one, other)
        for one in stems
        for other in stems
        if set(tree.clades[one]).isdisjoint(tree.clades[other])
        and len({tree.parent[one], tree.parent[other], tree.n_edges}) == 3
    ]
    return pairs[generator.integers(len(pairs))]


def evolve(tree, shifts, generator):
    nodes, joint = {tree.n_edges: FREQUENCIES}, np.empty((tree.n_edges, 4, 4))
    for edge, group in reversed(list(enumerate(regimes(tree, shifts)))):
        joint[edge] = nodes[tree.parent[edge]][:, None] * expm(hky(COMPOSITIONS[group]) * tree.lengths[edge])
        nodes[edge] = joint[edge].sum(axis=0)
    return bl.simulate(tree, N_SITES, joint_matrix=joint, random_seed=generator)


def replicate(seed, *, shifted):
    """The smaller of the true edges' probabilities, or else that of no shift."""
    generator = np.random.default_rng((seed, shifted))
    tree = random_tree(N_TAXA, generator)
    shifts = two_clades(tree, generator) if shifted else ()
    alignment = evolve(tree, shifts, generator)
    with warnings.catch_warnings(action="ignore"):
        posterior = bl.sample_shifts(
            alignment, "HKY", tree=tree, site_model=None, random_seed=seed, **SHORT_RUN
        )["posterior"]
    if not shifted:
        return float((posterior["n_shifts"] == 0).mean())
    stems = [tree.edge_labels[edge] for edge in shifts]
    return float(posterior["shift"].sel(edge=stems).mean(("chain", "draw")).min())


def replicates(*, shifted):
    return cpu_seconds(lambda: np.array([replicate(seed, shifted=shifted) for seed in range(N_REPLICATES)]))


def rows():
    seconds, found = replicates(shifted=True)
    yield Row(f"two shifts: both have a probability over 0.5, of {len(found)}", (found > 0.5).sum(), unit="")
    yield Row("two shifts: the lowest probability of a true one", found.min(), unit="")
    yield Row("two shifts: one replicate", seconds / len(found))
    seconds, none = replicates(shifted=False)
    yield Row(f"homogeneous: P(no shift) is under 0.5, of {len(none)}", (none < 0.5).sum(), unit="")
    yield Row("homogeneous: the lowest P(no shift)", none.min(), unit="")
    yield Row("homogeneous: one replicate", seconds / len(none))
