"""The GTR+G likelihood by libpll-2, the kernel of RAxML-NG, set up to run as fast as it can."""

import ctypes
import math
import os
import sys
import timeit
import weakref
from ctypes import c_char_p, c_double, c_int, c_uint, c_void_p
from functools import cache

import numpy as np

# From pll.h.
ARCH_AVX2 = 1 << 2
PATTERN_TIP = 1 << 4
SITE_REPEATS = 1 << 10
NO_SCALER = -1
GAMMA_MEANS = 0
SIGNATURES = {
    "pll_partition_create": (c_void_p, [c_uint] * 9),
    "pll_partition_destroy": (None, [c_void_p]),
    "pll_set_tip_states": (c_int, [c_void_p, c_uint, c_void_p, c_char_p]),
    "pll_set_pattern_weights": (None, [c_void_p, c_void_p]),
    "pll_set_subst_params": (None, [c_void_p, c_uint, c_void_p]),
    "pll_set_frequencies": (None, [c_void_p, c_uint, c_void_p]),
    "pll_set_category_rates": (None, [c_void_p, c_void_p]),
    "pll_compute_gamma_cats": (c_int, [c_double, c_uint, c_void_p, c_int]),
    "pll_update_prob_matrices": (c_int, [c_void_p] * 4 + [c_uint]),
    "pll_update_partials_rep": (None, [c_void_p, c_void_p, c_uint, c_uint]),
    "pll_compute_edge_loglikelihood": (
        c_double,
        [c_void_p, c_uint, c_int, c_uint, c_int, c_uint, c_void_p, c_void_p],
    ),
}
LETTER_OF_MASK = np.frombuffer(b"-ACMGRSVTWYHKDBN", np.uint8)


def libpll_likelihood(alignment, tree, exchangeabilities, frequencies, gamma_shape, classes=4):
    """A function that recomputes the matrices, every partial and the log-likelihood.

    It finds its site repeats and the eigenvectors once. Scalers are used only if the value changes without
    them. Of site repeats and tips stored as characters, and of the tree's own root and its centre, it takes
    whichever times faster. The function's `settings` attribute records the choices.
    """
    tree = tree.for_taxa(alignment.taxa).unrooted()
    if tree.n_edges != 2 * len(tree.taxa) - 3:
        raise ValueError("libpll needs a binary tree of three or more taxa")

    def prepare(**settings):
        evaluate = _prepare(alignment, tree, exchangeabilities, frequencies, gamma_shape, classes, **settings)
        evaluate.settings = settings
        return evaluate

    below = np.arange(tree.n_edges + 1) < len(tree.taxa)
    below = below.astype(int)
    for node, above in enumerate(tree.parent):
        below[above] += below[node]
    roots = {tree.n_edges, int(np.argmax(2 * below > len(tree.taxa)))}
    safe, bare = (prepare(repeats=True, scalers=scalers, root=tree.n_edges)() for scalers in (True, False))
    scalers = not math.isclose(safe, bare, rel_tol=1e-12)
    candidates = [
        prepare(repeats=repeats, scalers=scalers, root=root) for repeats in (True, False) for root in roots
    ]
    return min(candidates, key=lambda evaluate: min(timeit.repeat(evaluate, number=1, repeat=30)))


@cache
def _library():
    if "BAYESLIE_LIBPLL" not in os.environ:
        sys.exit("Set BAYESLIE_LIBPLL to the file libpll.so of libpll-2.")
    pll = ctypes.CDLL(os.environ["BAYESLIE_LIBPLL"])
    for name, (result, arguments) in SIGNATURES.items():
        function = getattr(pll, name)
        function.restype, function.argtypes = result, arguments
    return pll


def _array(kind, values):
    return (kind * len(values))(*values)


def _check(succeeded):
    if not succeeded:
        raise RuntimeError(f"libpll: {(ctypes.c_char * 200).in_dll(_library(), 'pll_errmsg').value.decode()}")


def _prepare(
    alignment, tree, exchangeabilities, frequencies, gamma_shape, classes, *, repeats, scalers, root
):
    pll = _library()
    n_tips, n_patterns = alignment.patterns.shape
    n_inner, n_edges = n_tips - 2, tree.n_edges
    flags = ARCH_AVX2 | (SITE_REPEATS if repeats else PATTERN_TIP)
    partition = pll.pll_partition_create(
        n_tips, n_inner, 4, n_patterns, 1, n_edges, classes, n_inner if scalers else 0, flags
    )
    _check(partition)
    letter_map = (ctypes.c_ulonglong * 256).in_dll(pll, "pll_map_nt")
    for tip, masks in enumerate(alignment.patterns):
        _check(pll.pll_set_tip_states(partition, tip, letter_map, LETTER_OF_MASK[masks].tobytes()))
    pll.pll_set_pattern_weights(partition, _array(c_uint, [int(count) for count in alignment.counts]))
    pll.pll_set_subst_params(partition, 0, _array(c_double, exchangeabilities))
    pll.pll_set_frequencies(partition, 0, _array(c_double, frequencies))
    rates = (c_double * classes)()
    _check(pll.pll_compute_gamma_cats(gamma_shape, classes, rates, GAMMA_MEANS))
    pll.pll_set_category_rates(partition, rates)

    def partial(node):
        return [node, node - n_tips if scalers and node >= n_tips else NO_SCALER]

    neighbours = [[] for _ in range(n_edges + 1)]
    for node, above in enumerate(tree.parent.tolist()):
        neighbours[node].append(above)
        neighbours[above].append(node)
    # The likelihood is taken across the edge between the root and its last neighbour.
    other = max(neighbours[root])
    pending, steps = [(root, other), (other, root)], []
    while pending:
        node, toward = pending.pop()
        if children := [each for each in neighbours[node] if each != toward]:
            # A pll_operation_t is eight integers: the parent's partial and scaler, then each child's
            # partial, matrix and scaler. Nodes and edges keep the tree's own numbers.
            steps.append(partial(node))
            for child in children:
                steps[-1] += [child, min(child, node), partial(child)[1]]
                pending.append((child, node))
    operations = _array(c_int, [field for step in reversed(steps) for field in step])
    last_edge = (*partial(root), *partial(other), min(root, other))
    matrix_of_class = (c_uint * classes)()
    edges, lengths = _array(c_uint, range(n_edges)), _array(c_double, tree.lengths)

    def evaluate(find_repeats=0):
        pll.pll_update_prob_matrices(partition, matrix_of_class, edges, lengths, n_edges)
        pll.pll_update_partials_rep(partition, operations, n_inner, find_repeats)
        return pll.pll_compute_edge_loglikelihood(partition, *last_edge, matrix_of_class, None)

    evaluate(1)
    weakref.finalize(evaluate, pll.pll_partition_destroy, partition)
    return evaluate
