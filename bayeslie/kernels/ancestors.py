"""The posterior of each node's base and of the site's class, pattern by pattern."""

import numpy as np

from bayeslie.kernels.jit import threaded
from bayeslie.kernels.memory import accumulate, load, store, strided
from bayeslie.kernels.simd import broadcast, pack, total


@threaded
def reconstruct(
    matrices: np.ndarray, root: np.ndarray, invariant: np.ndarray, parent: np.ndarray, patterns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities (pattern, inner node, 4), and (pattern, class) with the invariable sites first.

    Unlike `prune`, it keeps a result for every pattern at every node, so it cannot use repeats.
    """
    (n_taxa, n_patterns), n_edges, n_classes = patterns.shape, len(parent), len(matrices)
    n_inner, tiny = n_edges + 1 - n_taxa, broadcast(1e-300)
    states, classes = np.zeros((n_patterns, n_inner, 4)), np.empty((n_patterns, n_classes + 1))
    below, across_edge = np.empty((n_classes + 1, n_edges + 1, 4)), np.empty((n_edges, 4))
    for pattern in range(n_patterns):
        for site_class in range(n_classes):
            own, first, log_scale = below[site_class + 1], 16 * n_edges * site_class, 0.0
            for node in range(n_edges + 1):
                mask = patterns[node, pattern] if node < n_taxa else 15
                store(own, node, pack(mask & 1, mask >> 1 & 1, mask >> 2 & 1, mask >> 3))
            for edge in range(n_edges):
                partial = broadcast(0.0)
                for base in range(4):
                    partial = partial + broadcast(own[edge, base]) * strided(
                        matrices, first + 16 * edge + base, 4
                    )
                store(across_edge, edge, partial)
                product = load(own, parent[edge]) * partial
                if 0 < total(product) < 1e-30:
                    log_scale += np.log(total(product))
                    product = product / broadcast(total(product))
                store(own, parent[edge], product)
            joint = load(own, n_edges) * load(root, site_class)
            classes[pattern, site_class + 1] = np.log(total(joint)) + log_scale
            store(own, n_edges, joint / (broadcast(total(joint)) + tiny))
            for edge in range(n_edges - 1, n_taxa - 1, -1):
                from_above = broadcast(0.0)
                for base in range(4):
                    weight = own[parent[edge], base] / (across_edge[edge, base] + 1e-300)
                    from_above = from_above + broadcast(weight) * load(matrices, first // 4 + 4 * edge + base)
                store(own, edge, from_above * load(own, edge))
        mask = 15
        for taxon in range(n_taxa):
            mask &= patterns[taxon, pattern]
        unchanged = pack(mask & 1, mask >> 1 & 1, mask >> 2 & 1, mask >> 3) * load(invariant, 0)
        classes[pattern, 0] = np.log(total(unchanged))
        for node in range(n_taxa, n_edges + 1):
            store(below, node, unchanged / (broadcast(total(unchanged)) + tiny))
        largest, whole = -np.inf, 0.0
        for site_class in range(n_classes + 1):
            largest = max(largest, classes[pattern, site_class])
        for site_class in range(n_classes + 1):
            classes[pattern, site_class] = np.exp(classes[pattern, site_class] - largest)
            whole += classes[pattern, site_class]
        for site_class in range(n_classes + 1):
            classes[pattern, site_class] /= whole
            for node in range(n_inner):
                weighted = broadcast(classes[pattern, site_class]) * load(below[site_class], n_taxa + node)
                accumulate(states, pattern * n_inner + node, weighted)
    return states, classes
