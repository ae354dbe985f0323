"""However the kernel lays out its work, it gives what plain pruning in logs gives."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import twin
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

import bayeslie as bl
from bayeslie.inference.prepare import build_problem
from bayeslie.kernels import scratch
from bayeslie.kernels.plan import ROW, RUNS, SEGMENT, make_plan
from bayeslie.kernels.pruning import _MOST_KEPT_ROWS, prune

WIDTHS = [(0,) * size for size in (1, 2, 4)]


def in_logs(matrices, root, invariant, parent, states, weights):
    """The outputs of `prune`, with the derivatives from a pass outwards from the root."""
    with np.errstate(divide="ignore"):
        tips = np.log(states[..., None] >> np.arange(4) & 1, dtype=float)
        log_root, unchanged = np.log(root), tips.sum(axis=0)
    below, across = np.zeros((2, len(parent) + 1, len(root), states.shape[1], 4))
    below[: len(states)] = tips[:, None]

    def times(logs, matrix):
        most = logs.max(axis=-1, keepdims=True)
        return np.log(np.exp(logs - most) @ matrix) + most

    for node, above in enumerate(parent):
        across[node] = times(below[node], matrices[:, node].mT)
        below[above] += across[node]
    variable = logsumexp(below[-1] + log_root[:, None], axis=(0, 2))
    logs = np.logaddexp(variable, logsumexp(unchanged + np.log(invariant), axis=1))
    outside, d_matrices = np.empty(below.shape), np.empty(matrices.shape)
    outside[-1] = log_root[:, None] - logs[:, None]
    for node in range(len(parent) - 1, -1, -1):
        top = outside[parent[node]] + below[parent[node]] - across[node]
        most = below[node].max(axis=-1, keepdims=True)
        d_matrices[:, node] = (np.exp(top + most) * weights[:, None]).mT @ np.exp(below[node] - most)
        outside[node] = times(top, matrices[:, node])
    d_root, d_invariant = (weights @ np.exp(each - logs[:, None]) for each in (below[-1], unchanged))
    return logs @ weights, logs, d_matrices, d_root, d_invariant


def check(generator, parent, states, n_classes, widths=WIDTHS, change=0.3):
    """The plan and the patterns' logs. Classes differ so much in rate that each needs a scale of its own."""
    rates = change * np.geomspace(1, 1e-3, n_classes)[:, None, None, None]
    matrices = (1 - rates) * np.eye(4) + rates * generator.dirichlet(
        np.full(4, 3), (n_classes, len(parent), 4)
    )
    arrays = matrices, generator.uniform(0.1, 1, (n_classes, 4)) / n_classes / 4, generator.random(4) / 4
    plan, weights = make_plan(parent, states), generator.exponential(size=states.shape[1])
    expected = in_logs(*arrays, parent, states, weights)
    for width in widths:
        # Whatever an earlier call left there must not matter.
        for memory in scratch._idle:
            memory[:] = np.nan
        for ours, theirs in zip(prune(*arrays, plan, weights, width), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-9)
        np.testing.assert_allclose(
            prune(*arrays, plan, weights[:0], width)[1], expected[1], rtol=1e-11, atol=1e-12
        )
    return plan, expected[1]


def evolved(generator, parent, n_taxa, n_sites, change):
    """Sites of all rates, with gaps and ambiguous bases."""
    states, rates = np.empty((len(parent) + 1, n_sites), np.uint8), change * generator.random(n_sites) ** 2
    states[-1] = 1 << generator.integers(4, size=n_sites)
    for node in range(len(parent) - 1, -1, -1):
        new = 1 << generator.integers(4, size=n_sites)
        states[node] = np.where(generator.random(n_sites) < rates, new, states[parent[node]])
    tips = states[:n_taxa]
    return tips | (generator.random(tips.shape) < 0.01) * generator.integers(
        16, size=tips.shape, dtype=np.uint8
    )


def ladder(n_taxa):
    return np.concatenate(
        [[n_taxa], np.arange(n_taxa, 2 * n_taxa - 1), np.arange(n_taxa + 1, 2 * n_taxa - 1)]
    )


@given(st.integers(0, 2**32), st.integers(2, 30), st.integers(1, 200), st.integers(1, 9))
def test_every_width_on_small_trees(seed, n_taxa, n_sites, n_classes):
    generator = np.random.default_rng(seed)
    parent = twin.random_tree(generator, n_taxa, widest=int(generator.choice([2, 5]))).parent
    check(generator, parent, evolved(generator, parent, n_taxa, n_sites, 0.3), n_classes)


def test_several_blocks_with_runs():
    generator = np.random.default_rng(0)
    parent = twin.random_tree(generator, 20).parent
    plan, _ = check(generator, parent, evolved(generator, parent, 20, 14_000, 0.5), 3)
    assert len(plan.steps) == 2
    assert plan.steps[..., RUNS].sum() > len(plan.pairs) / 2


@pytest.mark.parametrize("shape", ["binary", "ladder", "polytomies"])
@pytest.mark.parametrize("is_scaled", [False, True])
def test_segments_and_batches_that_are_computed_twice(shape, is_scaled):
    generator, n_taxa = np.random.default_rng(1), 800 if is_scaled else 420
    parent = twin.random_tree(generator, n_taxa, widest=2 if shape == "binary" else 40).parent
    parent = ladder(n_taxa) if shape == "ladder" else parent
    states = evolved(generator, parent, n_taxa, 600 if is_scaled else 1000, 1.0 if is_scaled else 0.4)
    plan, logs = check(generator, parent, states, 9)
    assert 9 * plan.steps[0, -1, ROW] > _MOST_KEPT_ROWS
    assert plan.steps[0, :, SEGMENT].any()
    assert (logs.min() < np.log(1e-270)) == is_scaled


def test_a_base_that_is_far_behind_in_a_polytomy_catches_up():
    """Each half of a star favours its own base by far more than a double can hold, and a ladder is larger."""
    generator, n_taxa = np.random.default_rng(2), 3000
    star = ",".join(f"s{at}" for at in range(1200))
    newick = "(" * 1800 + f"({star})" + "".join(f",t{at})" for at in range(1800)) + ";"
    tree = bl.read_tree(newick)
    states = 1 << generator.integers(4, size=(n_taxa, 3), dtype=np.uint8)
    members = [tree.taxa.index(f"s{at}") for at in range(1200)]
    states[members] = np.repeat([[1, 1, 4], [2, 1, 8]], [500, 700], axis=0)
    check(generator, tree.parent, states, 2, change=0.05)


def test_only_a_later_block_needs_scaling():
    generator = np.random.default_rng(3)
    parent = twin.random_tree(generator, 520).parent
    states = np.hstack([evolved(generator, parent, 520, 520, change) for change in (0.01, 2.0)])
    plan, logs = check(generator, parent, states, 2, WIDTHS[1:2])
    assert len(plan.steps) == 2
    assert logs[520:].min() < np.log(1e-270) < logs[:520].min()


@pytest.fixture(scope="module")
def problem():
    generator = np.random.default_rng(4)
    tree = twin.random_tree(generator, 100)
    return build_problem(twin.random_alignment(generator, tree, 300), "MIX{GTR,HKY}+I+G4", tree)


def test_a_call_allocates_only_its_results(problem):
    problem.evaluate(problem.start, problem.counts)
    tracemalloc.start()
    _, gradient, logs = problem.evaluate(problem.start, problem.counts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * gradient.nbytes + logs.nbytes + 10_000


def test_threads_do_not_share_their_scratch(problem):
    points = [problem.start * (1 + at / 100) for at in range(40)]

    def gradient(values):
        return problem.evaluate(values, problem.counts)[1]

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(gradient, points)), list(map(gradient, points)))
