"""Which models are special cases of which."""

import functools
import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bayeslie.catalogue import cone
from bayeslie.catalogue.heterogeneous import BACKGROUND, Heterogeneous
from bayeslie.catalogue.model import Description, Mixture, Model
from bayeslie.catalogue.partitioned import BRANCH_LENGTHS, Partitioned
from bayeslie.catalogue.substitution import EDGE_PARAMETERS, Substitution
from bayeslie.data import Part

_INVARIANT_ORDER = {None: 0, "shared": 1, "free": 2}


@functools.cache
def _generic_member(model: Substitution) -> tuple[np.ndarray, np.ndarray]:
    """A rate matrix and its equilibrium. Models are algebraic, so one that holds it holds them all."""
    return cone.coded_member(model.code, 0) if model.rays is None else cone.generic_member(model.rays)


def substitution_order(models: Sequence[Substitution]) -> np.ndarray:
    """Entry (i, j) says whether model j holds every process of model i."""
    matrices, equilibria = map(np.array, zip(*map(_generic_member, models), strict=True))
    rates = matrices[:, *cone.OFF_DIAGONAL]
    exchangeabilities = (matrices / equilibria[:, None])[:, *np.triu_indices(4, 1)]
    reversible = np.array([model.reversible for model in models])
    empirical = np.array([model.frequencies == "empirical" for model in models])
    per_edge = np.array([model.edge_parameters for model in models])
    order = np.empty((len(models), len(models)), bool)
    for column, model in enumerate(models):
        if model.joint:
            holds = (per_edge <= EDGE_PARAMETERS[model.joint]) & (reversible | (not model.reversible))
        elif model.basis is not None:
            holds = (per_edge == 1) & cone.in_span(rates, model.basis)
        else:
            assert model.code is not None
            ties = exchangeabilities - exchangeabilities[:, [model.code.index(each) for each in model.code]]
            holds = (per_edge == 1) & reversible & (np.abs(ties).max(axis=1) < cone.TOLERANCE)
            holds &= empirical | (model.frequencies == "estimated")
        order[:, column] = holds
    return order


def _distinct[Item: Hashable](items: Iterable[Item]) -> tuple[list[Item], np.ndarray]:
    """Those that differ, and which of them each item is."""
    numbers: dict[Item, int] = {}
    places = [numbers.setdefault(item, len(numbers)) for item in items]
    return list(numbers), np.array(places, int)


def _plain_order(models: Sequence[Model], has_time: Sequence[bool]) -> np.ndarray:
    bases, rows = _distinct(model.substitution for model in models)
    invariant = np.array([_INVARIANT_ORDER[model.invariant] for model in models])
    classes, free, ascertained, free_root = (
        np.array([getattr(model, name) for model in models])
        for name in ("n_classes", "free_rates", "ascertained", "free_root")
    )
    joint, general, reversible = np.array(
        [(bool(base.joint), base.joint == "general", base.reversible) for base in bases]
    )[rows].T
    timed = np.array(has_time)
    same_gamma = (classes[:, None] == classes) & ~free[:, None]
    return (
        substitution_order(bases)[np.ix_(rows, rows)]
        & (invariant[:, None] <= invariant)
        & ((classes[:, None] == 1) | same_gamma | (free & (classes[:, None] <= classes)))
        & (ascertained[:, None] == ascertained)
        & (free_root[:, None] <= (free_root | (general & ~timed)))
        # Rate matrices give only embeddable joint matrices, and have no root in the middle of an edge.
        & ~(joint & timed & ~np.where(joint, timed, reversible)[:, None])
    )


def component_sources(inner: Model | Mixture, outer: Model | Mixture) -> tuple[bool, tuple[int, ...]] | None:
    """How `outer` holds `inner`, if it does.

    That is whether each rate class of `inner` becomes a component, and then which component or class each of
    outer's components takes. One that takes none has -1, and no weight.
    """
    rates = outer.component_rates if isinstance(outer, Mixture) else None
    if (found := _match(inner, outer, rates)) is not None:
        return False, found
    if isinstance(inner, Model) and inner.n_classes > 1 and rates:
        fused = Mixture(
            (Model(inner.substitution),) * inner.n_classes,
            inner.invariant,
            ascertained=inner.ascertained,
            free_root=inner.free_root,
            component_rates="free" if inner.free_rates else "gamma",
        )
        if (found := _match(fused, outer, rates)) is not None:
            return True, found
    return None


@functools.lru_cache(4096)
def _match(inner: Model | Mixture, outer: Model | Mixture, rates: str | None) -> tuple[int, ...] | None:
    small, large = inner.members, outer.members
    if len(small) > len(large):
        return None
    has_time = [inner.has_time] * len(small) + [outer.has_time] * len(large)
    holds = _plain_order([*small, *large], has_time)[: len(small), len(small) :]
    if isinstance(inner, Mixture):
        own_invariant = any(each.invariant for each in inner.components)
        own_classes = any(each.n_classes > 1 for each in inner.components)
        if (own_invariant and outer.invariant) or (own_classes and outer.n_classes > 1):
            return None
        if rates != "free" and inner.component_rates != rates:
            return None
    if rates == "gamma":  # its weights and the order of its rates are fixed
        sources = tuple(range(len(large))) if len(small) > 1 else (0,) * len(large)
        return sources if max(sources) < len(small) and holds[sources, range(len(large))].all() else None

    def assign(taken: tuple[int, ...]) -> tuple[int, ...] | None:
        if len(taken) == len(small):
            return tuple(taken.index(at) if at in taken else -1 for at in range(len(large)))
        # Of equal components that are left, one is as good as another.
        left = {large[at]: at for at in np.flatnonzero(holds[len(taken)])[::-1].tolist() if at not in taken}
        return next(filter(None, (assign((*taken, at)) for at in sorted(left.values()))), None)

    return assign(())


def _site_order(models: Sequence[Model | Mixture]) -> np.ndarray:
    members, places = _distinct((each, model.has_time) for model in models for each in model.members)
    among_members = _plain_order(*zip(*members, strict=True))
    firsts = np.cumsum([0, *(len(model.members) for model in models[:-1])])
    # Every component of the one must be held by some component of the other, which is all for plain models.
    held = np.logical_or.reduceat(among_members[np.ix_(places, places)], firsts, axis=1)
    order = np.logical_and.reduceat(held, firsts, axis=0)
    is_mixture = np.array([isinstance(model, Mixture) for model in models])
    has_classes = np.array([model.n_classes > 1 for model in models])  # which may become components
    for row, column in np.argwhere((order | has_classes[:, None]) & (is_mixture[:, None] | is_mixture)):
        order[row, column] = component_sources(models[row], models[column]) is not None
    return order


def _holds_lineages(inner: Description, outer: Description) -> bool:
    """Given that the models for sites are nested."""
    if not isinstance(outer, Heterogeneous):
        return not isinstance(inner, Heterogeneous)
    if not isinstance(inner, Heterogeneous):
        # Scaled at their free roots, components that share one rate would no longer have it.
        is_rescaled = isinstance(outer.model, Mixture) and outer.model.component_rates != "free"
        return not (inner.members[0].free_root and is_rescaled and not outer.is_tilted)
    if inner.is_tilted != outer.is_tilted or outer.share not in (None, inner.share):
        return False
    if not (inner.assignment and len(inner.assignment) == len(outer.assignment)):
        return inner.lineage_key == outer.lineage_key
    pairs = set(zip(outer.assignment, inner.assignment, strict=True))
    keeps_root = all(small == BACKGROUND for large, small in pairs if large == BACKGROUND)
    if len(outer.members) > 1 and not outer.is_tilted and outer.model.free_root != inner.model.free_root:
        return keeps_root and len(pairs) == len(dict(pairs)) and not inner.model.free_root
    return len(pairs) == len(dict(pairs)) and (keeps_root or (outer.model.free_root and not outer.is_tilted))


def _part_order(models: Sequence[Description]) -> np.ndarray:
    bases, rows = _distinct(model.model if isinstance(model, Heterogeneous) else model for model in models)
    order = _site_order(bases)[np.ix_(rows, rows)]  # type: ignore[arg-type]
    changes = np.array([isinstance(model, Heterogeneous) for model in models])
    for row, column in np.argwhere(order & (changes[:, None] | changes)):
        order[row, column] = _holds_lineages(models[row], models[column])
    return order


class _Scheme(NamedTuple):
    """All of a model but what its parts' models are."""

    sites: Hashable  # each part's, as bytes; or, if they are not yet known, what names them; or None
    links: Hashable = ()
    freedom: int = -1  # of the parts' branch lengths


def _scheme(model: Description) -> _Scheme:
    if not isinstance(model, Partitioned):
        return _Scheme(None)
    given = model.partitions
    is_known = isinstance(given, Mapping) and all(isinstance(part, Part) for part in given.values())
    sites = (
        tuple(part.sites.astype(np.int64).tobytes() for part in given.values()) if is_known else repr(given)
    )
    links = frozenset(model.links.items()) if is_known else repr(model.link) if model.link else ()
    return _Scheme(sites, links or (), BRANCH_LENGTHS.index(model.branch_lengths))


def source_parts(inner: Sequence[np.ndarray], outer: Sequence[np.ndarray]) -> list[int] | None:
    """For each of the outer parts, the inner one that has all its sites, if there always is one."""
    owner = np.empty(sum(map(len, inner)), int)
    for number, sites in enumerate(inner):
        owner[sites] = number
    sources = [int(owner[sites[0]]) for sites in outer]
    return (
        sources if all((owner[sites] == at).all() for sites, at in zip(outer, sources, strict=True)) else None
    )


def _links_as_much(inner: _Scheme, outer: _Scheme) -> bool:
    if not (isinstance(inner.links, frozenset) and isinstance(outer.links, frozenset)):
        return inner[:2] == outer[:2]
    own = dict(inner.links)
    return inner.sites == outer.sites and all({*names} <= {*own.get(kind, ())} for kind, names in outer.links)


def _paired_parts(inner: _Scheme, outer: _Scheme, n_inner: int, n_outer: int) -> list[int] | None:
    if inner.sites is None:
        return [0] * n_outer
    if inner.freedom > outer.freedom or (outer.links and not _links_as_much(inner, outer)):
        return None
    if isinstance(inner.sites, tuple) and isinstance(outer.sites, tuple):
        return source_parts(
            *([np.frombuffer(each, np.int64) for each in own] for own in (inner.sites, outer.sites))
        )
    return list(range(n_outer)) if inner.sites == outer.sites and n_inner == n_outer else None


def nesting_order(models: Sequence[Description]) -> np.ndarray:
    """Entry (i, j) says whether model i is model j or is known to be a special case of it."""
    by_part = [model.part_models for model in models]
    # What is heterogeneous over parts, or takes its models from a file, is known only once it is resolved.
    known = [
        at
        for at, own in enumerate(by_part)
        if own and not any(isinstance(getattr(each, "model", None), Partitioned) for each in own)
    ]
    order = np.eye(len(models), dtype=bool)
    if not known:
        return order
    parts, places = _distinct(each for at in known for each in by_part[at])
    among_parts = _part_order(parts)
    # Parts have empirical frequencies of their own, and under a tilt they share the root's.
    is_empirical = np.array(
        [any(each.substitution.frequencies == "empirical" for each in own.members) for own in parts]
    )
    has_root = np.array([own.members[0].free_root and not own.lineage_key for own in parts])
    is_tilted = np.array([isinstance(own, Heterogeneous) and own.is_tilted for own in parts])
    kinds: dict[tuple[_Scheme, int], dict[int, np.ndarray]] = {}
    for at, own in zip(known, np.split(places, np.cumsum([len(by_part[at]) for at in known])), strict=False):
        kinds.setdefault((_scheme(models[at]), len(own)), {})[at] = own
    for ((inner, n_inner), small), ((outer, n_outer), large) in itertools.product(kinds.items(), repeat=2):
        if (sources := _paired_parts(inner, outer, n_inner, n_outer)) is None:
            continue
        holds = among_parts & ~(is_empirical & (inner[:2] != outer[:2]))
        if inner.sites is not None:
            holds = holds & ~(has_root[:, None] & is_tilted)
        rows, columns = np.array(list(small.values()))[:, None, sources], np.array(list(large.values()))
        order[np.ix_(list(small), list(large))] |= holds[rows, columns].all(axis=-1)
    return order


def immediate(order: np.ndarray) -> np.ndarray:
    """The pairs of an order with no model strictly between them."""
    strict = (order & ~order.T).astype(np.float32)
    return (strict > 0) & (strict @ strict == 0)
