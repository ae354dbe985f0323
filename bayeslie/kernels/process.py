"""From the parameters of continuous-time processes to what pruning needs, and back.

The parameters travel as one vector of `values`. It starts with the block of `kernels.generators` for the
process at the root, and goes on as the offsets below say. After the lengths come the blocks of any other
processes, and last the free rate classes, if there are any. A `form` from `make_form` describes it.
"""

import numpy as np

from bayeslie.kernels.generators import rate_matrix_pullback, scaled_matrix
from bayeslie.kernels.jit import allocating, internal, kernel, threaded
from bayeslie.kernels.plan import Plan
from bayeslie.kernels.pruning import drop_overflow, prune
from bayeslie.kernels.simd import accumulate, broadcast, load, store, total
from bayeslie.kernels.site_rates import RATE, SHARE, site_classes, site_classes_pullback
from bayeslie.kernels.transitions import ROOM, transition_matrices, transition_pullback

GAMMA_SHAPE = 20
P_INVARIANT = 21
INVARIANT_FREQUENCIES = 22  # 4; all zero stands for the root's
ROOT_FREQUENCIES = 26  # 4; all zero stands for the equilibrium
LENGTHS = 30  # one for each edge


def make_form(
    blocks: np.ndarray, n_classes: int, *, free_rates: bool = False, at_root: bool = False
) -> np.ndarray:
    """From where each edge's block starts: the edges in order of block, over those starts.

    The last column holds the number of classes, over the number of values that free rates take. The one
    before says whether every matrix is scaled at the root's composition, or the only one at its equilibrium.
    """
    edges = np.argsort(blocks, kind="stable")
    return np.array([[*edges, at_root, n_classes], [*blocks[edges], 0, 2 * n_classes * free_rates]], np.int64)


@allocating
def _root_matrix(values: np.ndarray, form: np.ndarray) -> tuple[tuple[np.ndarray, np.ndarray, float], bool]:
    """The first block's `scaled_matrix`, and whether it is scaled at a free root."""
    free = values[ROOT_FREQUENCIES:LENGTHS]
    is_given = form[0, -2] != 0 and total(load(free, 0)) != 0
    return scaled_matrix(values, free[: 4 * is_given]), is_given


@internal
def _is_possible(values: np.ndarray, n_edges: int) -> bool:
    possible = values[GAMMA_SHAPE] > 0 and values[P_INVARIANT] < 1
    for index in range(P_INVARIANT, LENGTHS + n_edges):
        possible &= 0 <= values[index] < np.inf
    return possible


@internal
def _run_end(form: np.ndarray, first: int) -> int:
    stop = first + 1
    while stop < form.shape[1] - 2 and form[1, stop] == form[1, first]:
        stop += 1
    return stop


@kernel
def process(values: np.ndarray, form: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The `matrices`, `root` and `invariant` of `prune`, and the rows of `site_classes`.

    At an impossible point all are zero, so that the likelihood is too.
    """
    n_edges, n_classes = form.shape[1] - 2, form[0, -1]
    matrices, scratch = np.empty((n_classes, n_edges, 4, 4)), np.empty((3, ROOM, 4, 4))
    root, invariant = np.zeros((n_classes, 4)), np.zeros(4)
    (generator, equilibrium, factor), _ = _root_matrix(values, form)
    possible = factor > 0 and _is_possible(values, n_edges)
    free = values[len(values) - form[1, -1] :]
    classes = site_classes(values[GAMMA_SHAPE] if possible else 1.0, free, values[P_INVARIANT], n_classes)
    for site_class in range(n_classes):
        possible &= 0 <= classes[RATE, site_class] < np.inf
    first = n_classes * 0
    while possible and first < n_edges:
        stop = _run_end(form, first)
        if form[1, first]:
            generator, _, factor = scaled_matrix(values[form[1, first] :], equilibrium)
        possible = factor > 0
        if possible:
            transition_matrices(
                generator, form[0, first:stop], values[LENGTHS:], classes[RATE], matrices, scratch
            )
        first = stop
    if not possible:
        return np.zeros(matrices.shape), root, invariant, np.zeros(classes.shape)

    at_root, at_invariant = load(values[ROOT_FREQUENCIES:], 0), load(values[INVARIANT_FREQUENCIES:], 0)
    if total(at_root) == 0:
        at_root = load(equilibrium, 0)
    store(invariant, 0, (at_invariant if total(at_invariant) else at_root) * broadcast(values[P_INVARIANT]))
    for site_class in range(n_classes):
        store(root, site_class, at_root * broadcast(classes[SHARE, site_class]))
    return matrices, root, invariant, classes


@kernel
def process_pullback(
    values: np.ndarray,
    form: np.ndarray,
    matrices: np.ndarray,
    classes: np.ndarray,
    d_matrices: np.ndarray,
    d_root: np.ndarray,
    d_invariant: np.ndarray,
) -> np.ndarray:
    """The derivatives by `values`, from those by the outputs of `process`."""
    n_edges, n_classes = form.shape[1] - 2, form[0, -1]
    d_values, d_classes = np.zeros(len(values)), np.zeros((2, n_classes))
    if total(load(matrices, 0)) == 0:
        return d_values
    first_block, is_given = _root_matrix(values, form)
    equilibrium, d_equilibrium, d_first = first_block[1], np.zeros(4), np.zeros((4, 4))
    at_root, d_at_root = load(values[ROOT_FREQUENCIES:], 0), d_values[ROOT_FREQUENCIES:]
    if total(at_root) == 0:
        at_root, d_at_root = load(equilibrium, 0), d_equilibrium
    at_invariant, d_at_invariant = load(values[INVARIANT_FREQUENCIES:], 0), d_values[INVARIANT_FREQUENCIES:]
    if total(at_invariant) == 0:
        at_invariant, d_at_invariant = at_root, d_at_root
    accumulate(d_at_invariant, 0, load(d_invariant, 0) * broadcast(values[P_INVARIANT]))
    for site_class in range(n_classes):
        accumulate(d_at_root, 0, load(d_root, site_class) * broadcast(classes[SHARE, site_class]))
        d_classes[SHARE, site_class] = total(load(d_root, site_class) * at_root)

    scratch, first = np.empty((3, ROOM, 4, 4)), n_classes * 0
    d_generator = scratch[1, 1]
    while first < n_edges:
        stop, block = _run_end(form, first), form[1, first]
        scaled = scaled_matrix(values[block:], equilibrium) if block else first_block
        transition_pullback(
            scaled[0],
            form[0, first:stop],
            values[LENGTHS:],
            classes[RATE],
            matrices,
            scratch,
            d_matrices,
            d_values[LENGTHS:],
            d_classes[RATE],
        )
        if block:
            rate_matrix_pullback(values[block:], scaled, block > 0, d_generator, d_at_root, d_values[block:])
        else:
            for row in range(4):
                store(d_first, row, load(d_generator, row))
        first = stop
    rate_matrix_pullback(
        values, first_block, is_given, d_first, d_at_root if is_given else d_equilibrium, d_values
    )

    free = len(values) - form[1, -1]
    d_values[GAMMA_SHAPE], d_share = site_classes_pullback(
        values[free:], values[P_INVARIANT], classes, d_classes, d_values[free:]
    )
    d_values[P_INVARIANT] = d_share + total(load(d_invariant, 0) * at_invariant)
    drop_overflow(d_values)
    return d_values


@threaded
def likelihood(
    values: np.ndarray, form: np.ndarray, plan: Plan, weights: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The weighted log-likelihood, its gradient by `values`, and each pattern's own; see `prune`."""
    matrices, root, invariant, classes = process(values, form)
    value, patterns, d_matrices, d_root, d_invariant = prune(matrices, root, invariant, plan, weights)
    if len(weights) == 0:
        return value, weights, patterns
    return value, process_pullback(values, form, matrices, classes, d_matrices, d_root, d_invariant), patterns
