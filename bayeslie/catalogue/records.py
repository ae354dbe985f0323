"""Models as plain data, so that a stored result does not depend on the catalogue or on a user's files."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from bayeslie.catalogue.heterogeneous import Heterogeneous
from bayeslie.catalogue.model import Description, Mixture, Model
from bayeslie.catalogue.partitioned import Partitioned
from bayeslie.catalogue.substitution import Substitution
from bayeslie.data.site_sets import Part


def as_ranges(sites: np.ndarray) -> list[list[int]]:
    """Ascending indices as the start, stop and step of a few ranges."""
    steps = np.diff(sites)
    step = int(np.bincount(steps).argmax()) if len(steps) else 1
    return [
        [int(run[0]), int(run[-1]) + 1, step] for run in np.split(sites, np.flatnonzero(steps != step) + 1)
    ]


def to_record(model: Description) -> dict[str, Any]:
    """An option at its default is left out."""
    if isinstance(model, Partitioned):
        parts = zip(model.partitions.items(), model.part_models, strict=True)
        record = {
            "label": model.name,
            "parts": [[name, as_ranges(part.sites), to_record(own)] for (name, part), own in parts],
        }
        lengths = {} if model.branch_lengths == "scaled" else {"branch_lengths": model.branch_lengths}
        return record | lengths | ({"link": model.links} if model.link else {})
    if isinstance(model, Heterogeneous):
        fields = {"groups": model.groups, "share": model.share, "assignment": model.assignment}
        effect = {"effect": "tilt"} if model.is_tilted else {}
        is_reordered = model.group_names != replace(model, names=()).group_names
        names = {"names": model.names} if is_reordered else {}
        return fields | {"label": model.name, "model": to_record(model.model)} | effect | names
    assert isinstance(model, Model | Mixture)
    plain = asdict(model)
    for each in plain.get("components", [plain]):
        del each["substitution"]["aliases"]
    return plain


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def from_record(record: dict[str, Any]) -> Description:
    own = dict(record)
    if parts := own.pop("parts", None):
        sites = {
            name: Part(np.concatenate([np.arange(*each) for each in ranges])) for name, ranges, _ in parts
        }
        return Partitioned(sites, {name: from_record(each) for name, _, each in parts}, **own)
    if "assignment" in own:
        own |= {"model": from_record(own["model"]), "assignment": tuple(own["assignment"])}
        own["names"] = tuple(own.get("names", ()))
        return Heterogeneous(**own | {"effect": own.get("effect", "matrix")})
    if "components" in own:
        own["components"] = tuple(map(from_record, own["components"]))
        return Mixture(**own)
    own["substitution"] = Substitution(
        **{name: _frozen(value) for name, value in own["substitution"].items()}
    )
    return Model(**own)
