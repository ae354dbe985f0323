"""Statistics of an alignment, and how those of the data stand among a model's replicates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayeslie.data import Alignment
from bayeslie.data.alphabet import UNKNOWN
from bayeslie.data.pairs import bowker, divergence_matrices
from bayeslie.likelihood.problem import Problem

# For each statistic, whether only large values count against the model.
STATISTICS = {"composition": True, "bowker": True, "multinomial": False, "diversity": False}
_MOST_PAIRED_TAXA = 100


def statistics(alignment: Alignment, taxa: Sequence[str] = ()) -> list[float]:
    """In the order of `STATISTICS`, for an alignment with no ambiguous base but the unknown one.

    Pairs are chosen by the order of `taxa`, which is by default the alignment's.
    """
    taxa = taxa or alignment.taxa
    present = alignment.patterns[..., None] == np.array([1, 2, 4, 8], np.uint8)
    has_data = present.any(axis=(0, 2))
    present, counts = present[:, has_data], alignment.counts[has_data]
    table = np.einsum("tpb,p->tb", present, counts)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    paired = alignment.take(taxa[:: -(-alignment.n_taxa // _MOST_PAIRED_TAXA)])
    return [
        ((table - expected) ** 2 / np.maximum(expected, 1e-300)).sum(),
        bowker(divergence_matrices(paired))[0].max(),
        counts @ np.log(counts / counts.sum()),
        present.any(axis=0).sum(axis=1) @ counts / counts.sum(),
    ]


class Checks(NamedTuple):
    observed: np.ndarray  # (statistic,)
    replicated: np.ndarray  # (draw, statistic)
    p_values: np.ndarray


def check(drawn: Sequence[tuple[Problem, np.ndarray]], generator: np.random.Generator) -> Checks:
    """With a replicate from each problem at its values."""
    data = drawn[0][0].sites.alignment
    plain = Alignment(data.taxa, np.where(np.bitwise_count(data.states) == 1, data.states, UNKNOWN))
    observed = np.array(statistics(plain))
    replicated = np.array(
        [statistics(problem.replicate(values, generator), data.taxa) for problem, values in drawn]
    )
    above, below = (
        (1 + (sign * (replicated - observed) > -1e-9).sum(axis=0)) / (1 + len(drawn)) for sign in (1, -1)
    )
    both = np.minimum(2 * np.minimum(above, below), 1)
    return Checks(observed, replicated, np.where(list(STATISTICS.values()), above, both))
