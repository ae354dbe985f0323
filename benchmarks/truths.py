"""A simulator that shares no code with bayeslie, for alignments whose sites differ while lineages need not.

The tree and the codon positions are rounded from fits to the bundled primates. Every site follows HKY.
"""

from typing import NamedTuple

import numpy as np

import bayeslie as bl

TREE = bl.read_tree(
    "(((((((Homo:0.048,Pan:0.059):0.024,Gorilla:0.058):0.074,Pongo:0.132):0.044,Hylobates:0.164):0.109,"
    "(((fuscata:0.016,mulatta:0.022):0.034,fascicularis:0.055):0.042,sylvanus:0.071):0.235):0.105,"
    "Saimiri:0.431):0.143,(Tarsius:0.475,Lemur:0.326):0.106);"
)
CLADE = ("fuscata", "mulatta", "fascicularis", "sylvanus")
KINDS = ("codon", "gene", "continuous")
_IS_TRANSITION = np.eye(4, k=2) + np.eye(4, k=-2)


class Class(NamedTuple):
    frequencies: tuple[float, ...]
    kappa: float
    rate: float
    shape: float


CODONS = [
    Class((0.38, 0.28, 0.12, 0.22), 9.0, 0.55, 0.6),
    Class((0.17, 0.31, 0.11, 0.41), 7.0, 0.2, 0.45),
    Class((0.40, 0.40, 0.04, 0.16), 35.0, 3.0, 3.0),
]
GENES = [
    Class((0.35, 0.15, 0.15, 0.35), 4.0, 0.5, 0.5),
    Class((0.20, 0.32, 0.28, 0.20), 3.0, 0.3, 0.4),
    Class((0.33, 0.33, 0.08, 0.26), 15.0, 2.0, 0.8),
    Class((0.25, 0.25, 0.25, 0.25), 2.0, 0.7, 1.5),
    Class((0.30, 0.12, 0.22, 0.36), 8.0, 1.5, 0.6),
]
# Each site's composition is a Dirichlet draw around the mean, with this total concentration.
CONTINUOUS, CONCENTRATION = Class((0.32, 0.32, 0.11, 0.25), 10.0, 1.0, 0.5), 8.0


def _generators(frequencies, kappas):
    """Each site's rate matrix, with one substitution in a unit of time."""
    rates = (1 + (kappas[:, None, None] - 1) * _IS_TRANSITION) * frequencies[:, None] * (1 - np.eye(4))
    leaving = rates.sum(axis=2)
    return (rates - leaving[..., None] * np.eye(4)) / (leaving * frequencies).sum(axis=1)[:, None, None]


def _richer_in_gc(frequencies, points):
    """With every site's odds of G or C times the one factor that adds so many points to the mean."""
    factors = np.exp(np.linspace(0, 3, 301))[:, None]
    gc = frequencies[:, 1:3].sum(axis=1)
    gains = (factors * gc / (factors * gc + 1 - gc)).mean(axis=1) - gc.mean()
    factor = np.interp(points / 100, gains, factors[:, 0])
    tilted = frequencies * [1, factor, factor, 1]
    return tilted / tilted.sum(axis=1, keepdims=True)


def _evolve(tree, lengths, frequencies, kappas, rates, shifted, generator):
    def draw(chances):
        return np.minimum((generator.random((len(chances), 1)) > chances.cumsum(axis=1)).sum(axis=1), 3)

    def decomposed(own):
        root = np.sqrt(own)
        values, vectors = np.linalg.eigh(_generators(own, kappas) * root[..., None] / root[:, None])
        return values, vectors / root[..., None], vectors.mT * root[:, None]

    usual, other = decomposed(frequencies), decomposed(frequencies if shifted is None else shifted)
    states, sites = {tree.n_edges: draw(frequencies)}, np.arange(len(rates))
    for edge in reversed(range(tree.n_edges)):
        values, left, right = other if set(tree.clades[edge]) <= set(CLADE) else usual
        rows = left[sites, states[tree.parent[edge]]] * np.exp(values * (rates * lengths[edge])[:, None])
        states[edge] = draw(np.einsum("sk,skb->sb", rows, right))
    return np.array([states[tip] for tip in range(len(tree.taxa))])


def simulate(kind, n_sites, seed, *, gc_points=0):
    """Beside `KINDS` there are "lengths" and "trees": genes with branch lengths, or trees, of their own."""
    generator = np.random.default_rng((n_sites, seed))
    classes = {"codon": CODONS, "continuous": [CONTINUOUS]}.get(kind, GENES)
    of_site = np.arange(n_sites) % 3 if kind == "codon" else np.arange(n_sites) * len(classes) // n_sites
    frequencies, kappas, rates, shapes = (np.array(each)[of_site] for each in zip(*classes, strict=True))
    rates = rates * generator.gamma(shapes, 1 / shapes)
    if kind == "continuous":
        frequencies = generator.dirichlet(CONCENTRATION * frequencies[0], n_sites) * 0.996 + 0.001
    shifted = _richer_in_gc(frequencies, gc_points) if gc_points else frequencies
    states = np.empty((len(TREE.taxa), n_sites), int)
    for number in range(len(classes)):
        at, lengths, order = of_site == number, TREE.lengths, np.arange(len(TREE.taxa))
        if kind in ("lengths", "trees"):
            lengths = lengths * generator.lognormal(0, 0.5, len(lengths))
        if kind == "trees":
            neighbours = generator.integers(len(order) - 1) + np.arange(2)
            order[neighbours] = order[neighbours[::-1]]
        own = _evolve(TREE, lengths, frequencies[at], kappas[at], rates[at], shifted[at], generator)
        states[:, at] = own[order]
    rows = np.array(list("ACGT"))[states]
    return bl.read_alignment({name: "".join(row) for name, row in zip(TREE.taxa, rows, strict=True)})
