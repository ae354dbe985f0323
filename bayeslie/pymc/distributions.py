"""The PyMC distributions of an alignment, of constrained proportions, and of branch lengths."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import Discrete, SymbolicRandomVariable
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.logprob.transforms import Transform
from pytensor.tensor.random.utils import normalize_size_param

from bayeslie.data import read_tree
from bayeslie.data.alphabet import UNKNOWN
from bayeslie.data.read import TreeSource
from bayeslie.errors import InputError
from bayeslie.kernels.plan import constant_sites
from bayeslie.likelihood.fixed import check_shapes, in_order_of, n_gamma_classes, one_process
from bayeslie.likelihood.parameters import Parameter, known_lengths
from bayeslie.likelihood.simplex import ConstrainedSimplex
from bayeslie.pymc.ops.base import Tensor
from bayeslie.pymc.ops.process import Process
from bayeslie.pymc.ops.pruning import Evolve, site_log_likelihoods
from bayeslie.pymc.ops.simplex import Project


class SitesRV(SymbolicRandomVariable):
    name = "phylo_ctmc"
    ascertained = False
    extended_signature = "[rng],[size],(c,e,b,b),(c,b),(b),(e)->[rng],(t)"
    _print_name = ("PhyloCTMC", "\\operatorname{PhyloCTMC}")

    @classmethod
    def rv_op(
        cls,
        matrices: Tensor,
        root: Tensor,
        invariant: Tensor,
        parent: Tensor,
        *,
        size: Tensor = None,
        rng: Tensor = None,
    ) -> Tensor:
        parent, size = pt.as_tensor(parent), normalize_size_param(size)
        rng = pm.pytensorf.normalize_rng_param(rng)
        n_nodes, n_taxa = len(parent.data) + 1, int(parent.data.min())
        batch = () if rv_size_is_none(size) else tuple(size)
        next_rng, uniforms = pt.random.uniform(
            size=(math.prod(batch), n_nodes), rng=rng, return_next_rng=True
        )
        inner = [each.type() for each in (matrices, root, invariant, parent)]
        states = Evolve()(*inner, uniforms, np.int64(n_taxa * cls.ascertained))[:, :n_taxa].reshape(
            (*batch, n_taxa)
        )
        return cls(inputs=[rng, size, *inner], outputs=[next_rng, states])(
            rng, size, matrices, root, invariant, parent
        )


class PrunedSites(Discrete):
    """Independent sites, given the arrays of `kernels.pruning.prune` and the tree's parents."""

    rv_type = SitesRV
    rv_op = SitesRV.rv_op

    @classmethod
    def dist(
        cls, matrices: Tensor, root: Tensor, invariant: Tensor, parent: np.ndarray, **options: Any
    ) -> Tensor:
        return super().dist([matrices, root, invariant, parent], **options)

    def support_point(rv: Tensor, *_: Tensor) -> Tensor:
        return pt.ones_like(rv)

    def logp(value: Tensor, matrices: Tensor, root: Tensor, invariant: Tensor, parent: Tensor) -> Tensor:
        if value.ndim == 2:
            return site_log_likelihoods(value, matrices, root, invariant, parent.data)
        rows = value.reshape((-1, value.shape[-1]))
        return site_log_likelihoods(rows, matrices, root, invariant, parent.data).reshape(
            tuple(value.shape)[:-1]
        )


class VariableSitesRV(SitesRV):
    ascertained = True


class VariableSites(PrunedSites):
    """The same, given that each site is variable."""

    rv_type = VariableSitesRV
    rv_op = VariableSitesRV.rv_op

    def logp(value: Tensor, matrices: Tensor, root: Tensor, invariant: Tensor, parent: Tensor) -> Tensor:
        constant = pt.as_tensor(constant_sites(int(parent.data.min())).T)
        logs, unseen = (
            PrunedSites.logp(each, matrices, root, invariant, parent) for each in (value, constant)
        )
        return logs - pt.any(pt.neq(value, UNKNOWN), axis=-1) * pt.log1mexp(pt.logsumexp(unseen))


def PhyloCTMC(
    name: str,
    *,
    tree: TreeSource,
    rate_matrix: Tensor,
    branch_length: Tensor = None,
    gamma_shape: Tensor = None,
    gamma_classes: int = 4,
    p_invariant: Tensor = None,
    invariant_frequencies: Tensor = None,
    root_frequencies: Tensor = None,
    observed: Any = None,
    n_sites: int | None = None,
    dims: tuple[str, str] | None = None,
) -> Tensor:
    """Add an alignment to the current PyMC model: sites that evolve down a tree under any rate matrix.

    The variable holds state masks shaped (site, taxon): A=1, C=2, G=4, T=8, and their sums for ambiguous
    bases. It has one log-likelihood per site. Each parameter may be a tensor or a number, and means what
    it does in `log_likelihood`. A point at which one is out of range has log-likelihood -inf.

    Parameters
    ----------
    tree
        Used as it stands, with its root. Columns follow `tree.taxa`.
    branch_length : (edge,)
        In the order of `tree.edge_labels`. By default, the tree's own.
    observed
        The alignment. Without one, give `n_sites`.
    """
    tree = read_tree(tree)
    states = None if observed is None else np.ascontiguousarray(in_order_of(tree, observed).states.T)
    if states is None and n_sites is None and dims is None:
        raise InputError("PhyloCTMC needs an observed alignment, or n_sites.")
    given = {
        "rate_matrix": rate_matrix,
        "branch_length": known_lengths(tree) if branch_length is None else branch_length,
        "gamma_shape": gamma_shape,
        "p_invariant": p_invariant,
        "invariant_frequencies": invariant_frequencies,
        "root_frequencies": root_frequencies,
    }
    tensors = {
        key: pt.as_tensor(value).astype("float64") for key, value in given.items() if value is not None
    }
    shapes = check_shapes({key: tensor.type.shape for key, tensor in tensors.items()}, tree)
    # Compiled code trusts these shapes, so those that are not yet known are checked at run time.
    checked = {
        key: pt.specify_shape(each, shapes[key]) if shapes[key] else each for key, each in tensors.items()
    }
    arrays = Process()(*one_process(pt, checked, tree.n_edges, n_gamma_classes(gamma_shape, gamma_classes)))[
        :3
    ]
    size = n_sites if states is None else len(states)
    return PrunedSites(name, *arrays, tree.parent, observed=states, size=size, dims=dims)


class SimplexTransform(Transform):
    """The map of `kernels.simplex` between R^d and constrained proportions."""

    name = "constrained"
    ndim_supp = 1

    def __init__(self, space: ConstrainedSimplex) -> None:
        self.space, self.transform = space, space.transform(space.centre)

    def forward(self, value: Tensor, *_: Tensor) -> Tensor:
        return (pt.log(value @ self.space.membership) - self.transform.origin) @ self.transform.unmix.T

    def backward(self, value: Tensor, *_: Tensor) -> Tensor:
        return pt.exp(self._project(value)[0])[..., self.space.cells] / self.space.sizes[self.space.cells]

    def log_jac_det(self, value: Tensor, *_: Tensor) -> Tensor:
        logs, correction = self._project(value)
        return logs.sum(axis=-1) + correction + self.transform.log_area

    def _project(self, value: Tensor) -> list[Tensor]:
        logs = pt.zeros((*tuple(value.shape)[:-1], len(self.space.sizes)), "float64")[
            ..., self.transform.pivots
        ].set(value)
        project = Project() if value.ndim == 1 else pt.vectorize(Project(), signature="(m,n),(k)->(k),()")
        return project(pt.as_tensor(self.transform.system), logs + self.transform.origin)


class LengthTransform(Transform):
    """Logs of lengths. A pair known by its sum has the log of the sum and the log of the ratio instead."""

    name = "log"
    ndim_supp = 1

    def __init__(self, pair: np.ndarray) -> None:
        self.pair = pair.tolist()

    def forward(self, value: Tensor, *_: Tensor) -> Tensor:
        logs = pt.log(value)
        if self.pair:
            one, other = (value[..., edge] for edge in self.pair)
            logs = (
                logs[..., self.pair[0]].set(pt.log(one + other))[..., self.pair[1]].set(pt.log(one / other))
            )
        return logs

    def backward(self, value: Tensor, *_: Tensor) -> Tensor:
        return pt.exp(self._logs(value))

    def log_jac_det(self, value: Tensor, *_: Tensor) -> Tensor:
        return self._logs(value).sum(axis=-1)

    def _logs(self, value: Tensor) -> Tensor:
        if self.pair:
            whole, ratio = (value[..., edge] for edge in self.pair)
            other = whole - pt.softplus(ratio)
            value = value[..., self.pair[0]].set(other + ratio)[..., self.pair[1]].set(other)
        return value


def constrained_dirichlet(parameter: Parameter) -> Tensor:
    """Proportions with a Dirichlet prior, restricted to their constrained simplex."""
    space, concentration = parameter.simplex, parameter.concentration
    assert space is not None
    if space.dimension == len(space.cells) - 1:
        return pm.Dirichlet(parameter.name, concentration, shape=parameter.start.shape, dims=parameter.dims)
    mixture = space.dirichlet(concentration)

    def draw(size: Tensor) -> Tensor:
        corners = pt.as_tensor(mixture.corners)[pm.Categorical.dist(mixture.proportions, size=size)]
        weights = pm.Gamma.dist(mixture.concentration, 1, shape=tuple(corners.shape)[:-1])
        masses = (weights[..., None] * corners).sum(axis=-2) / weights.sum(axis=-1, keepdims=True)
        return (masses / space.sizes)[..., space.cells]

    def logp(value: Tensor) -> Tensor:
        return pt.log(value @ space.membership) @ (concentration - 1) - mixture.log_normaliser

    return _custom(parameter, draw, logp, SimplexTransform(space))


def gamma_dirichlet(parameter: Parameter) -> Tensor:
    """Lengths with a prior on their total, and a Dirichlet on their proportions (Rannala et al. 2012)."""
    total, concentration = parameter.total, parameter.concentration
    assert total is not None
    log_beta = sum(map(math.lgamma, concentration)) - math.lgamma(concentration.sum())

    def draw(size: Tensor) -> Tensor:
        return total.distribution(size=size)[..., None] * pm.Dirichlet.dist(concentration, size=size)

    def logp(value: Tensor) -> Tensor:
        length = value.sum(axis=-1)
        proportions = (
            pt.log(value) @ (concentration - 1) - (concentration.sum() - 1) * pt.log(length) - log_beta
        )
        return pm.logp(total.distribution(), length) + proportions

    return _custom(parameter, draw, logp, LengthTransform(parameter.pair))


def _custom(
    parameter: Parameter, draw: Callable[..., Tensor], logp: Callable[..., Tensor], transform: Transform
) -> Tensor:
    return pm.CustomDist(
        parameter.name,
        dist=draw,
        logp=logp,
        support_point=lambda variable, size: pt.zeros_like(variable) + parameter.start,
        signature="->(n)",
        size=parameter.start.shape[:-1] or None,
        default_transform=transform,
        dims=parameter.dims,
        class_name="GammaDirichlet" if parameter.total else "SlicedDirichlet",
    )
