"""The likelihood of the processes of `kernels.process`, and their matrices as plain arrays."""

import numpy as np

from bayeslie.kernels.batches import SINGLE, WIDEST, Width, fills_widest, from_batches, to_batches
from bayeslie.kernels.jit import internal, kernel, preallocated
from bayeslie.kernels.memory import aligned, fill, keep, load, pointer, store
from bayeslie.kernels.plan import Plan
from bayeslie.kernels.process import batches_at, count_classes, make_batches, make_batches_pullback
from bayeslie.kernels.pruning import prune_batches, scratch_sizes
from bayeslie.kernels.simd import total


@internal
def _likelihood(
    values: np.ndarray,
    slots: np.ndarray,
    groups: np.ndarray,
    steps: np.ndarray,
    pairs: np.ndarray,
    patterns: np.ndarray,
    weights: np.ndarray,
    logs: np.ndarray,
    d_values: np.ndarray,
    width: Width,
    scratch: np.ndarray,
) -> tuple[float, int]:
    """The weighted log-likelihood and the size of scratch that it needs. Given less, it does nothing.

    Each pattern's own goes to `logs`. If there are weights, the gradient is added to `d_values`.
    """
    memory, n_edges, count = aligned(scratch), groups.shape[1], count_classes(slots, width)[1]
    out, taken = batches_at(memory, slots, n_edges, width)
    d_out = batches_at(memory + taken, slots, n_edges, width)[0]
    size = 8 + 2 * taken + scratch_sizes(steps, count, width)[0]
    if size > len(scratch):
        return 0.0, size
    if not make_batches(values, slots, groups, out, width):
        fill(pointer(logs), len(logs), -np.inf)
        return -np.inf, size
    value = prune_batches(
        out.matrices,
        out.root,
        out.invariant,
        count,
        n_edges,
        Plan(steps, pairs, patterns),
        weights,
        logs,
        d_out.matrices,
        d_out.root,
        d_out.invariant,
        width,
        memory + 2 * taken,
    )
    if len(weights) and value > -np.inf:
        make_batches_pullback(values, slots, groups, out, d_out, width, d_values)
    return value, size


@preallocated
def likelihood_into(
    values: np.ndarray,
    slots: np.ndarray,
    groups: np.ndarray,
    steps: np.ndarray,
    pairs: np.ndarray,
    patterns: np.ndarray,
    weights: np.ndarray,
    logs: np.ndarray,
    d_values: np.ndarray,
    scratch: np.ndarray,
) -> tuple[float, int]:
    """`_likelihood`, for `with_scratch`. It holds both widths, so that no later model waits."""
    arguments = values, slots, groups, steps, pairs, patterns, weights, logs, d_values
    if fills_widest(count_classes(slots, SINGLE)[0] / len(slots)):
        return _likelihood(*arguments, WIDEST, scratch)
    return _likelihood(*arguments, SINGLE, scratch)


@kernel
def process(
    values: np.ndarray, slots: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The `matrices`, `root` and `invariant` of `prune`, and each class's column of `site_classes`.

    The classes of the processes follow one another. At an impossible point all is zero, as is the likelihood.
    """
    n_classes, n_edges = count_classes(slots, SINGLE)[0], groups.shape[1]
    matrices, root = np.zeros((n_classes, n_edges, 4, 4)), np.zeros((n_classes, 4))
    invariant, classes = np.zeros(4), np.zeros((3, n_classes))
    scratch = np.empty(batches_at(pointer(values), slots, n_edges, SINGLE)[1])
    out = batches_at(pointer(scratch), slots, n_edges, SINGLE)[0]
    if make_batches(values, slots, groups, out, SINGLE):
        from_batches(out.matrices, out.root, matrices, root, SINGLE)
        store(invariant, 0, load(out.invariant, 0))
        for index in range(classes.size):
            pointer(classes)[index] = out.classes[index]
    keep(scratch)
    return matrices, root, invariant, classes


@kernel
def process_pullback(
    values: np.ndarray,
    slots: np.ndarray,
    groups: np.ndarray,
    matrices: np.ndarray,
    classes: np.ndarray,
    d_matrices: np.ndarray,
    d_root: np.ndarray,
    d_invariant: np.ndarray,
    d_values: np.ndarray,
) -> None:
    """Add to `d_values` what the derivatives by the outputs of `process` owe them."""
    if total(load(matrices, 0)) == 0:
        return
    taken = batches_at(pointer(values), slots, groups.shape[1], SINGLE)[1]
    scratch = np.empty(2 * taken)
    out = batches_at(pointer(scratch), slots, groups.shape[1], SINGLE)[0]
    d_out = batches_at(pointer(scratch) + taken, slots, groups.shape[1], SINGLE)[0]
    to_batches(matrices, d_root, out.matrices, out.root, SINGLE)
    to_batches(d_matrices, d_root, d_out.matrices, d_out.root, SINGLE)
    store(d_out.invariant, 0, load(d_invariant, 0))
    for index in range(classes.size):
        out.classes[index] = pointer(classes)[index]
    make_batches_pullback(values, slots, groups, out, d_out, SINGLE, d_values)
    keep(scratch)
