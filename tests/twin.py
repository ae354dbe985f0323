"""Slow, plain versions of what the kernels compute. They share no code with the package."""

import itertools

import numpy as np
from scipy import linalg, special, stats

import bayeslie as bl


def equilibrium(rate_matrix):
    vector = linalg.null_space(rate_matrix.T, rcond=1e-12)[:, 0]
    return vector / vector.sum()


def normalised(rates):
    matrix = np.array(rates, dtype=float)
    np.fill_diagonal(matrix, 0)
    matrix -= np.diag(matrix.sum(axis=1))
    return matrix / -(equilibrium(matrix) @ matrix.diagonal())


def gamma_means(shape, n_classes):
    cuts = stats.gamma.ppf(np.linspace(0, 1, n_classes + 1), shape)
    return n_classes * np.diff(stats.gamma.cdf(cuts, shape + 1))


def indicators(states):
    return states[..., None] >> np.arange(4) & 1


def prune_logs(states, parent, matrices, root):
    """Each site's log-likelihood by pruning in log space, for one matrix per edge."""
    with np.errstate(divide="ignore"):
        partial = [*np.log(indicators(states).astype(float)), *[0.0] * (len(parent) + 1 - len(states))]
        for node, above in enumerate(parent):
            terms = np.log(np.maximum(matrices[node], 0)) + partial[node][:, None, :]
            partial[above] = partial[above] + np.logaddexp.reduce(terms, axis=-1)
        return np.logaddexp.reduce(partial[-1] + np.log(root), axis=-1)


def sum_over_ancestors(states, parent, matrices, root):
    """The same, with no pruning at all."""
    n_taxa, tips = len(states), indicators(states)
    likelihood = 0.0
    for inner in itertools.product(range(4), repeat=len(parent) + 1 - n_taxa):
        term = root[inner[-1]]
        for node, above in enumerate(parent):
            row = matrices[node][inner[above - n_taxa]]
            term = term * (tips[node] @ row if node < n_taxa else row[inner[node - n_taxa]])
        likelihood = likelihood + term
    return np.log(likelihood)


def with_invariable(states, variable_logs, p_invariant, frequencies):
    with np.errstate(divide="ignore"):
        constant = np.log(p_invariant * indicators(states).all(axis=0) @ frequencies)
    return np.logaddexp(variable_logs + np.log1p(-p_invariant), constant)


def site_logs(
    alignment,
    tree,
    rate_matrix,
    gamma_shape=None,
    gamma_classes=4,
    p_invariant=0.0,
    invariant_frequencies=None,
    root_frequencies=None,
):
    tree, matrix = tree.for_taxa(alignment.taxa), normalised(rate_matrix)
    root = equilibrium(matrix) if root_frequencies is None else np.asarray(root_frequencies)
    rates = np.ones(1) if gamma_shape is None else gamma_means(gamma_shape, gamma_classes)
    by_class = [
        prune_logs(alignment.states, tree.parent, linalg.expm(matrix * times[:, None, None]), root)
        for times in np.outer(rates / (1 - p_invariant), tree.lengths)
    ]
    variable = special.logsumexp(by_class, axis=0) - np.log(len(rates))
    unchanging = root if invariant_frequencies is None else np.asarray(invariant_frequencies)
    return with_invariable(alignment.states, variable, p_invariant, unchanging)


def finite_differences(function, point, step=1e-6):
    """Central differences; `step` may differ by coordinate."""
    point = np.asarray(point, dtype=float)
    steps = np.diag(np.broadcast_to(step, point.shape))
    return np.array([(function(point + each) - function(point - each)) / (2 * each.sum()) for each in steps])


def random_tree(generator, n_taxa, mean_length=0.1, widest=2):
    """Rooted; nodes have from 2 to `widest` children."""
    parts = [f"t{tip}" for tip in range(n_taxa)]
    while len(parts) > 1:
        size = min(len(parts), generator.integers(2, widest + 1))
        children = [parts.pop(generator.integers(len(parts))) for _ in range(size)]
        parts.append(f"({','.join(f'{child}:{generator.exponential(mean_length)}' for child in children)})")
    return bl.read_tree(f"[&R] {parts[0]};", taxa=[f"t{tip}" for tip in range(n_taxa)])


def random_alignment(generator, tree, n_sites, ambiguous=0.15):
    """Related sequences, with some cells replaced by any IUPAC code or a gap."""
    states = bl.simulate(tree, n_sites, rate_matrix=1 - np.eye(4), random_seed=generator).states.copy()
    blurred = generator.random(states.shape) < ambiguous
    states[blurred] |= generator.integers(1, 16, blurred.sum(), dtype=np.uint8)
    return bl.Alignment(tree.taxa, states)


def evolve(generator, tree, rate_matrices, root, n_sites):
    """Sites under a rate matrix for each edge."""
    bases = {tree.n_edges: generator.choice(4, n_sites, p=root)}
    for edge in reversed(range(tree.n_edges)):
        cumulative = linalg.expm(rate_matrices[edge] * tree.lengths[edge]).cumsum(axis=1)[:, :3]
        bases[edge] = (generator.random((n_sites, 1)) > cumulative[bases[tree.parent[edge]]]).sum(axis=1)
    return bl.Alignment(tree.taxa, 1 << np.array([bases[tip] for tip in range(len(tree.taxa))]))


def _part_logs(states, tree, model, lengths, get):
    """`get` finds an estimate by its plain name and its component's ending."""
    if not model.has_time:
        variable = prune_logs(states, tree.parent, get("transition_matrix"), get("frequencies"))
        own = get("invariant_frequencies", default=get("frequencies"))
        return with_invariable(states, variable, get("p_invariant", default=0.0), own)
    members, logs = model.members, []
    weights = get("component_weights", default=np.full(len(members), 1 / len(members)))
    speeds = get("component_relative_rates", default=np.ones(len(members)))
    if (shape := get("component_shape")) is not None:
        speeds = gamma_means(shape, len(members))
    for at, member in enumerate(members):
        ending = f"_c{at + 1}" * (len(members) > 1)
        matrices, p_invariant = (
            get("rate_matrix", ending),
            get("p_invariant", ending, 0.0) * bool(member.invariant),
        )
        if get("tilt") is None and not member.substitution.joint and not member.free_root:
            root = equilibrium(matrices.reshape(-1, 4, 4)[0])
        else:
            root = get("root_frequencies", ending)
        if matrices.ndim == 3 and len(matrices) != tree.n_edges:
            matrices = matrices[[list(get("group")).index(name) for name in model.assignment]]
        rates, shares = np.ones(1), np.ones(1)
        if member.free_rates:
            shares, rates = get("class_weights", ending), get("class_steps", ending).cumsum()
        elif member.n_classes > 1:
            rates = gamma_means(get("gamma_shape", ending), member.n_classes)
            shares = np.full(len(rates), 1 / len(rates))
        rates = rates / (rates @ shares) * speeds[at] / (speeds @ weights) / (1 - p_invariant)
        by_class = [
            prune_logs(states, tree.parent, linalg.expm(matrices * (rate * lengths)[:, None, None]), root)
            for rate in rates
        ]
        own = get("invariant_frequencies", ending) if member.invariant == "free" else root
        logs.append(
            with_invariable(states, special.logsumexp(by_class, 0, shares[:, None]), p_invariant, own)
        )
    return special.logsumexp(logs, 0, weights[:, None])


def composed_logs(alignment, tree, model, estimates):
    """Each site's log-likelihood under any model, from the Dataset of one fit or draw."""
    parts = model.by_part if isinstance(model, bl.Partitioned) else {"": model}
    logs = np.empty(alignment.n_sites)
    for name, own in parts.items():
        endings = [f"_{name}" * bool(name), "_" + "_".join(list(parts)[:2]), ""]

        def get(plain, component="", default=None, endings=endings):
            names = (plain + first + last for first in (component, "") for last in endings)
            return next((estimates[each].values for each in names if each in estimates.variables), default)

        lengths = get("branch_length")
        if name and f"branch_length_{name}" not in estimates:
            lengths = estimates.get("shared_length", estimates["branch_length"]).values
            rate = estimates["part_rate"].sel(part=name).item() if "part_rate" in estimates else 1
            lengths = lengths / lengths.sum() * estimates["tree_length"].item() * rate
        sites = model.partitions[name].sites if name else slice(None)
        logs[sites] = _part_logs(alignment.states[:, sites], tree, own, lengths, get)
        if own.is_ascertained:
            constant = np.tile([1, 2, 4, 8], (alignment.n_taxa, 1))
            logs[sites] -= np.log1p(-np.exp(_part_logs(constant, tree, own, lengths, get)).sum())
    return logs
