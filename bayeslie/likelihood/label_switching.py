"""The components of a mixture whose labels can switch, and what does not depend on those labels."""

import numpy as np

from bayeslie.likelihood.problem import Problem

_ROUNDS = 5


def component_slots(problem: Problem) -> list[list[np.ndarray]]:
    """For each part that is a mixture, the slots of each component's own parameters."""
    mixtures: list[list[np.ndarray]] = []
    is_parameter = np.zeros(problem.workspace.n_values, bool)
    for each in problem.parameters:
        is_parameter[each.slots] = each.key != "concentration"
    for part in problem.parts:
        if len(part.site_model.members) > 1:
            rows = [
                np.concatenate([np.zeros(0, int), *edges, *sites], axis=None)
                for edges, sites in zip(part.edges.own_slots, part.site_model.own_slots, strict=True)
            ]
            mixtures.append([row[is_parameter[row]] for row in rows])
    return mixtures


def _prior_codes(problem: Problem) -> np.ndarray:
    """For each slot, a number that is the same where the priors or the fixed values are."""
    codes, numbers = np.zeros(problem.workspace.n_values, int), {}  # type: ignore[var-annotated]
    for each in problem.parameters:
        if each.prior is None:
            marks = [("fixed", value) for value in each.start.ravel()]
        elif each.simplex is not None:
            weights = np.broadcast_to(each.prior.concentration(each.start.shape[-1]), each.start.shape)
            marks = [("Dirichlet", value) for value in weights.ravel()]
        else:
            marks = [(repr(each.prior), 0)] * each.start.size
        codes[each.slots.ravel()] = [numbers.setdefault(mark, len(numbers)) for mark in marks]
    return codes


def exchangeable(problem: Problem) -> list[np.ndarray]:
    """Tables of slots (component, parameter), whose rows can be permuted with no change in the posterior."""
    parts = [part for part in problem.parts if len(part.site_model.members) > 1]
    if not parts:
        return []
    codes, families = _prior_codes(problem), []  # type: ignore[var-annotated]
    for part, rows in zip(parts, component_slots(problem), strict=True):
        kinds = [
            (member, codes[row].tobytes(), at * part.site_model.has_fixed_order)
            for at, (member, row) in enumerate(zip(part.site_model.members, rows, strict=True))
        ]
        # A linked parameter ties the labels of the parts that have it.
        for other in [each for each in families if np.intersect1d(np.hstack(each[0]), np.hstack(rows)).size]:
            families = [each for each in families if each is not other]
            rows = [np.append(*pair) for pair in zip(rows, other[0], strict=True)]
            kinds = list(zip(kinds, other[1], strict=True))  # type: ignore[arg-type]
        families.append((rows, kinds))
    tables = []
    for rows, kinds in families:
        for kind in dict.fromkeys(kinds):
            table = np.array([row for row, own in zip(rows, kinds, strict=True) if own == kind])
            if len(table) > 1:
                tables.append(table[:, np.sort(np.unique(table[0], return_index=True)[1])])
    return tables


def order_statistics(problem: Problem, values: np.ndarray) -> np.ndarray:
    """With each parameter sorted over the components that can be exchanged, so no labelling shows."""
    values = values.copy()
    for table in exchangeable(problem):
        values[..., table] = np.sort(values[..., table], axis=-2)
    return values


def heaviest_first(problem: Problem, values: np.ndarray) -> np.ndarray:
    """The same point, with exchangeable components in order of weight."""
    values, weights = values.copy(), np.concatenate([part.site_model.weights for part in problem.parts])
    for table in exchangeable(problem):
        order = np.argsort(-(values[table] * np.isin(table, weights)).sum(axis=1), kind="stable")
        values[table] = values[table[order]]
    return values


def relabelled(problem: Problem, values: np.ndarray) -> np.ndarray:
    """Draws with any leading dimensions, each in the labelling nearest to their mean (Celeux 1998)."""
    if not (tables := exchangeable(problem)):
        return values
    from scipy.optimize import linear_sum_assignment  # its import takes longer than most fits

    draws = values.reshape(-1, values.shape[-1]).copy()
    for table in tables:
        own = draws[:, table]
        roots = np.sqrt(own)
        centre, spread = roots[len(roots) // 2], roots.std(axis=(0, 1)) + 1e-12
        for _ in range(_ROUNDS):
            closeness = np.einsum("ip,djp->dij", centre / spread**2, roots)
            orders = np.array([linear_sum_assignment(each, maximize=True)[1] for each in closeness])[
                ..., None
            ]
            aligned = np.take_along_axis(roots, orders, axis=1)
            centre, spread = aligned.mean(axis=0), np.sqrt(aligned.var(axis=0).mean(axis=0)) + 1e-12
        # Of the labellings of the mean, the one that most draws have already.
        kept = linear_sum_assignment((orders == np.arange(len(table))).sum(axis=0).T, maximize=True)[1]
        draws[:, table] = np.take_along_axis(own, orders[:, kept], axis=1)
    return draws.reshape(values.shape)
