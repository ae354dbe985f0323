"""Tables 2 to 4 of Jayaswal et al. (2011) from our own matrices, and the size of the tests on the boundary.

The bootstrap is warp-speed: each alignment gives one replicate, and they are pooled.
"""

import itertools
from collections import defaultdict

import numpy as np
from common import Row, load
from scipy.stats import chi2

import bayeslie as bl
from bayeslie.inference.ml.maximum import fit
from bayeslie.inference.prepare import prepare
from bayeslie.likelihood.build import build_problems

TREE = bl.read_tree("((a,b),c,(d,e));")
FREQUENCIES = np.array([0.18, 0.31, 0.32, 0.19])
INVARIABLE = {"p_invariant": 1 / 3, "invariant_frequencies": np.array([0.33, 0.25, 0.17, 0.25])}
CHAIN = ["GTR", "RBH", "SBH", "BH"]
LEVEL = 0.05
N_TESTED, N_SAMPLED, N_ESTIMATED, N_NULL = 100, 6, 100, 200


def joint_matrices(truth):
    """Each edge has exchanges of its own; under SBH, also a flow round the four bases in a random order."""
    generator, matrices = np.random.default_rng(1), []
    for _ in range(TREE.n_edges):
        upper = np.triu(generator.uniform(0.2, 1.8, (4, 4)), 1) * np.outer(FREQUENCIES, FREQUENCIES)
        changes, cycle = (upper + upper.T) * 0.06 / upper.sum(), generator.permutation(4)
        changes[cycle, np.roll(cycle, 1)] += 0.012 * (truth == "SBH")
        matrices.append(changes + np.diag(FREQUENCIES - changes.sum(axis=1)))
    return np.array(matrices)


def alignments(truth, n_sites, count, **options):
    options["joint_matrix"] = joint_matrices(truth)
    return [
        bl.simulate(TREE, n_sites, random_seed=np.random.default_rng((n_sites, seed)), **options)
        for seed in range(count)
    ]


def fit_pair(alignment, tree, pair):
    """As `likelihood_ratio_tests` does: the null's fit, the statistic and its degrees of freedom."""
    simple, rich = build_problems(prepare(alignment, tree, None), map(bl.parse_model, pair), None)
    null = fit(simple)
    alternative = fit(rich, [null])
    gain = alternative.log_likelihood - null.log_likelihood
    return null, 2 * gain, alternative.n_parameters - null.n_parameters


def rejections(data, tree, pair):
    """For each alignment, the statistic and the verdicts of the chi-square, the bootstrap and both."""
    nulls, statistics, dfs = zip(*(fit_pair(each, tree, pair) for each in data), strict=True)
    drawn = [fit_pair(null.simulate(random_seed=seed), tree, pair)[1] for seed, null in enumerate(nulls)]
    p_values = (1 + np.less_equal.outer(statistics, drawn).sum(axis=1)) / (1 + len(drawn))
    verdicts = {"chi-square": chi2.sf(statistics, dfs) <= LEVEL, "bootstrap": p_values <= LEVEL}
    return np.array(statistics), verdicts | {"verdict": verdicts["chi-square"] & verdicts["bootstrap"]}


def chosen_by_tests(truth, n_sites):
    data, right = alignments(truth, n_sites, N_TESTED), defaultdict(lambda: True)
    for pair in itertools.pairwise(CHAIN[: CHAIN.index(truth) + 2]):
        statistics, verdicts = rejections(data, TREE, pair)
        gain = f"{truth}, {n_sites} sites: mean gain of {pair[1]} over {pair[0]}"
        yield Row(f"{gain} (sd {statistics.std(ddof=1) / 2:.1f})", statistics.mean() / 2, unit="")
        right = {test: right[test] & (rejected == (pair[0] != truth)) for test, rejected in verdicts.items()}
    for test, each in right.items():
        yield Row(f"{truth}, {n_sites} sites: chosen by the {test}, of {N_TESTED}", each.sum(), unit="")


def chosen_by_loo(truth, n_sites):
    options = {"tree": TREE, "cores": 1, "random_seed": 1, "progressbar": False}
    tables = [bl.compare(each, CHAIN, **options).table for each in alignments(truth, n_sites, N_SAMPLED)]
    for name, column in (("LOO", "elpd"), ("evidence", "probability")):
        firsts = [table[column].idxmax() for table in tables]
        yield Row(
            f"{truth}, {n_sites} sites: first by {name} ({' '.join(firsts)})", firsts.count(truth), unit=""
        )


def bias(truth):
    data = alignments(truth, 1800, N_ESTIMATED, **INVARIABLE)
    fits = [bl.fit_ml(each, f"{truth}+I2", tree=TREE).parameters for each in data]
    for name, value in (INVARIABLE | {"frequencies": FREQUENCIES}).items():
        errors = np.array([each[name].values - value for each in fits]).reshape(len(fits), -1)
        worst = errors[:, np.abs(errors.mean(axis=0)).argmax()]
        spread = f"sd {worst.std(ddof=1):.3f} in {len(fits)} fits"
        yield Row(f"{truth}+I2: largest bias in {name} ({spread})", worst.mean(), unit="")


def size(pair):
    alignment, tree = load("hominoid_nd5_12", "hominoid_best")
    truth = bl.fit_ml(alignment, pair[0], tree=tree)
    data = [truth.simulate(random_seed=np.random.default_rng((1, seed))) for seed in range(N_NULL)]
    statistics, verdicts = rejections(data, tree, pair)
    label = f"hominoid {pair[0]} against {pair[1]}"
    yield Row(f"{label}: mean statistic", statistics.mean(), unit="")
    for test, rejected in verdicts.items():
        yield Row(f"{label}: size of the {test} at {LEVEL}, in {N_NULL}", rejected.mean(), unit="")


def rows():
    for truth in ("RBH", "SBH"):
        for n_sites in (1200, 5000, 10000):
            yield from chosen_by_tests(truth, n_sites)
        yield from chosen_by_loo(truth, 1200)
        yield from bias(truth)
    for pair in itertools.pairwise(CHAIN):
        yield from size([f"{name}+I2" for name in pair])
