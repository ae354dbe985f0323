"""The likelihood and simulation at parameters that the user gives."""

import contextlib
from collections.abc import Mapping, Sized
from types import ModuleType
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from bayeslie.catalogue.strings import MAX_GAMMA_CLASSES
from bayeslie.data import Alignment, AlignmentSource, Tree, TreeSource, read_alignment, read_tree
from bayeslie.errors import InputError, check_count
from bayeslie.kernels import exponentials, generators, process
from bayeslie.likelihood.backend import Array
from bayeslie.likelihood.inputs import Inputs, Outgroup
from bayeslie.likelihood.parameters import known_lengths
from bayeslie.likelihood.simulation import draw_states
from bayeslie.likelihood.site_models import refuse_constant_sites
from bayeslie.likelihood.sites import Sites
from bayeslie.likelihood.transitions import NO_WEIGHTS, Arrays
from bayeslie.limits import check_limit
from bayeslie.seeds import Seed, make_generator

type Shape = tuple[int | None, ...]


def check_shapes(shapes: Mapping[str, Shape], tree: Tree) -> dict[str, Shape]:
    """The shape that each parameter must have. A size of None is not yet known, and passes."""
    wanted: dict[str, Shape] = {"rate_matrix": (4, 4), "joint_matrix": (tree.n_edges, 4, 4)}
    wanted |= {"branch_length": (tree.n_edges,), "gamma_shape": (), "p_invariant": ()}
    wanted |= dict.fromkeys(("invariant_frequencies", "root_frequencies"), (4,))
    wanted |= dict.fromkeys(("class_weights", "class_rates"), shapes.get("class_weights", ())[:1] or (2,))
    for name, shape in shapes.items():
        if len(shape) != len(wanted[name]) or any(
            size not in (None, right) for size, right in zip(shape, wanted[name], strict=True)
        ):
            raise InputError(f"{name} must have the shape {wanted[name]}, not {shape}.")
    if "invariant_frequencies" in shapes and "p_invariant" not in shapes:
        raise InputError("invariant_frequencies needs p_invariant.")
    return wanted


def n_gamma_classes(gamma_shape: object, gamma_classes: int) -> int:
    return 1 if gamma_shape is None else check_count("gamma_classes", gamma_classes, most=MAX_GAMMA_CLASSES)


def one_process(
    xp: ModuleType, given: Mapping[str, Array], n_edges: int, n_classes: int
) -> tuple[Array, np.ndarray, np.ndarray]:
    """The arguments of `kernels.process` for these parameters; `xp` is NumPy or PyTensor's tensor module."""
    defaults = {
        "rate_matrix": np.ones(16),
        "frequencies": np.ones(4),
        "lengths": np.zeros(n_edges),
        "weight": np.ones(1),
        "gamma_shape": np.ones(1),
        "p_invariant": np.zeros(1),
        "invariant_frequencies": np.zeros(4),
        "root_frequencies": np.zeros(4),
        "free_classes": np.zeros(2 * n_classes * ("free_classes" in given)),
    }
    given = {**given, "lengths": given["branch_length"]}
    values = xp.concatenate([given.get(name, default).reshape((-1,)) for name, default in defaults.items()])
    ends = np.cumsum([each.size for each in defaults.values()])
    slots = dict(zip(defaults, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
    blocks = np.append(slots.pop("rate_matrix"), slots.pop("frequencies"))
    row = process.make_slots(n_classes=n_classes, at_root=False, blocks=blocks, **slots)
    return values, row[None], process.make_groups(np.zeros(n_edges, int))


def _checked(tree: Tree, given: Mapping[str, ArrayLike | None]) -> dict[str, np.ndarray]:
    arrays = {}
    for name, value in given.items():
        try:
            if value is not None:
                arrays[name] = np.array(value, dtype=float)
        except TypeError, ValueError:
            raise InputError(f"{name} must be numbers, not {value!r}.") from None
    check_shapes({name: array.shape for name, array in arrays.items()}, tree)
    for name, array in arrays.items():
        if name == "rate_matrix":
            # Rows that do not sum to zero are most likely the columns of the other convention.
            if array.trace() and np.abs(array.sum(axis=1)).max() > 1e-2 * np.abs(array).max():
                raise InputError(
                    "The rows of rate_matrix must sum to zero, or its diagonal be zero; "
                    "row i holds the rates out of base i."
                )
            np.fill_diagonal(array, 0)
        if not np.all((array >= 0) & (array < np.inf)):
            raise InputError(f"{name} must be finite and not negative, but is {array.tolist()}.")
        if name.endswith(("frequencies", "weights")):
            if abs(array.sum() - 1) > 1e-2:
                raise InputError(f"{name} must sum to one, not {array.sum():g}.")
            array /= array.sum()
    if arrays.get("gamma_shape") == 0 or arrays.get("p_invariant", 0) >= 1:
        raise InputError("gamma_shape must be above zero, and p_invariant below one.")
    return arrays


def _from_joint(tree: Tree, given: dict[str, np.ndarray]) -> Arrays:
    if extra := {"rate_matrix", "gamma_shape", "root_frequencies", "class_rates"} & set(given):
        raise InputError(f"{extra.pop()} has no meaning beside joint_matrix.")
    joint, proportion = given["joint_matrix"], given.get("p_invariant", 0.0)
    above = joint.sum(axis=2)
    nodes = np.vstack([joint.sum(axis=1), above[-1]])
    errors = np.abs(above - nodes[tree.parent]).max(axis=1) + np.abs(above.sum(axis=1) - 1)
    if errors.max() > 1e-3 or not above.all():
        raise InputError(
            f"The joint_matrix of the edge to {tree.edge_labels[errors.argmax()]} must sum to one, and "
            "its rows must sum to the composition at its upper node, which must have every base."
        )
    root = nodes[-1] / nodes[-1].sum()
    return (
        (joint / above[..., None])[None],
        root[None] * (1 - proportion),
        given.get("invariant_frequencies", root) * proportion,
    )


def _arrays(
    source: TreeSource, outgroup: Outgroup, gamma_classes: int, **given: ArrayLike | None
) -> tuple[Tree, Arrays]:
    tree = read_tree(source)
    if given["joint_matrix"] is not None:
        if outgroup is not None:
            raise InputError("joint_matrix follows the tree's edges as they stand, so it takes no outgroup.")
        with contextlib.suppress(TypeError):
            # A fit's tree may show a root, and so one more edge than the fit has matrices.
            tree = tree.unrooted() if len(cast(Sized, given["joint_matrix"])) == tree.n_edges - 1 else tree
        return tree, _from_joint(tree, _checked(tree, given))
    if given["rate_matrix"] is None:
        raise InputError("Give a rate_matrix, or a joint_matrix for each edge.")
    known_lengths(tree)
    if outgroup is not None or not tree.rooted:
        tree = tree.rooted_at_midpoint() if outgroup is None else tree.rooted_on(outgroup)
    numbers, n_classes = _checked(tree, given), n_gamma_classes(given["gamma_shape"], gamma_classes)
    if free := [numbers.pop(name) for name in ("class_rates", "class_weights") if name in numbers]:
        if len(free) < 2 or "gamma_shape" in numbers or not free[0] @ free[1] > 0:
            raise InputError(
                "class_rates, which are not all zero, and class_weights together replace gamma_shape."
            )
        order = np.argsort(free[0])
        numbers["free_classes"] = np.append(free[1][order], np.diff(free[0][order], prepend=0))
        n_classes = len(order)
    values, *layout = one_process(np, numbers | {"branch_length": tree.lengths}, tree.n_edges, n_classes)
    if not generators.rate_matrix(values)[2]:
        raise InputError(
            "rate_matrix has no single equilibrium at which bases change, so it cannot be scaled."
        )
    return tree, exponentials.process(values, *layout)[:3]


def in_order_of(tree: Tree, source: AlignmentSource) -> Alignment:
    alignment = read_alignment(source)
    tree.for_taxa(alignment.taxa)  # refuses other taxa, and names them
    return alignment.take(tree.taxa)


def log_likelihood(
    alignment: AlignmentSource,
    tree: TreeSource,
    *,
    rate_matrix: ArrayLike | None = None,
    joint_matrix: ArrayLike | None = None,
    gamma_shape: float | None = None,
    gamma_classes: int = 4,
    class_rates: ArrayLike | None = None,
    class_weights: ArrayLike | None = None,
    p_invariant: float | None = None,
    invariant_frequencies: ArrayLike | None = None,
    root_frequencies: ArrayLike | None = None,
    ascertained: bool = False,
    outgroup: Outgroup = None,
) -> float:
    """The log-likelihood of an alignment at given parameters and the tree's own branch lengths.

    Parameters
    ----------
    tree
        If unrooted, it is rooted on `outgroup`, or else at its midpoint.
    rate_matrix : (4, 4)
        Entry (i, j) is the rate from base i to base j, in the order A, C, G, T. It is scaled to one
        expected substitution per unit length at equilibrium.
    joint_matrix : (edge, 4, 4)
        In place of a rate matrix and lengths: for each of `tree.edge_labels`, the probabilities of the
        bases at its upper end (rows) and its lower end, in a variable site. With one too few, as a fit
        has for a tree that it shows rooted, they are those of `tree.unrooted()`.
    gamma_shape, gamma_classes
        Equally likely rate classes, each at its mean. Without a shape, all sites have one rate.
    class_rates, class_weights : (class,)
        Free classes in their place. The rates are scaled to mean one.
    ascertained
        Condition on every site being variable.
    p_invariant
        The proportion of invariable sites. The rates of the others are divided by 1 - p_invariant.
    invariant_frequencies, root_frequencies : (4,)
        The composition at the root is by default the equilibrium, and that of invariable sites the root's.
    """
    alignment, tree = read_alignment(alignment), read_tree(tree)
    if joint_matrix is None and 0 < len(alignment.empty_taxa) < alignment.n_taxa - 1:
        # Their edges would move the midpoint.
        inputs = Inputs(alignment, tree, outgroup)
        alignment, tree, outgroup = inputs.alignment, inputs.tree, None
    tree, arrays = _arrays(
        tree,
        outgroup,
        gamma_classes,
        rate_matrix=rate_matrix,
        joint_matrix=joint_matrix,
        gamma_shape=gamma_shape,
        class_rates=class_rates,
        class_weights=class_weights,
        p_invariant=p_invariant,
        invariant_frequencies=invariant_frequencies,
        root_frequencies=root_frequencies,
    )
    sites = Sites(in_order_of(tree, alignment), tree)
    check_limit("taxa times rate classes", len(tree.taxa) * len(arrays[0]))
    if ascertained:
        refuse_constant_sites(sites.alignment)
    logs = sites.prune(arrays, NO_WEIGHTS, ascertained=ascertained)[1]
    return float(logs @ sites.alignment.counts)


def simulate(tree: TreeSource, n_sites: int, *, random_seed: Seed = None, **parameters: Any) -> Alignment:
    """An alignment drawn from the distribution whose density `log_likelihood` gives, with its keywords.

    To draw from a fitted model of any family, use `Fit.simulate`.
    """
    defaults = log_likelihood.__kwdefaults__ or {}
    if unknown := set(parameters) - set(defaults):
        raise TypeError(f"simulate() got an unexpected keyword argument {unknown.pop()!r}")
    options = defaults | parameters
    ascertained = bool(options.pop("ascertained"))
    tree, arrays = _arrays(tree, **options)
    check_limit("taxa times sites", len(tree.taxa) * check_count("n_sites", n_sites))
    return Alignment(tree.taxa, draw_states(arrays, tree, n_sites, make_generator(random_seed), ascertained))
