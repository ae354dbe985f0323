"""A comparison, or the rootings of a tree, as the groups of a stored file."""

from typing import Any

import xarray as xr

from bayeslie.analysis.rooting import Rooting
from bayeslie.comparison.outcome import Outcome, with_data
from bayeslie.comparison.result import Comparison
from bayeslie.errors import InputError
from bayeslie.results.fit import Fit
from bayeslie.results.fits import estimates_of, fit_from
from bayeslie.results.labelled import data_groups
from bayeslie.results.recover import recover


def _groups(result: Comparison) -> xr.DataTree:
    """A group for each model, whose own groups are those of a posterior and of a fit, less the alignment."""
    groups: dict[str, Any] = {}
    for index, (label, (problem, fit, posterior, blocks)) in enumerate(result.outcomes.items()):
        own = data_groups(problem)
        groups["observed_data"] = own.pop("observed_data")
        if blocks is not None:
            groups["blocks"] = xr.Dataset({"block": ("site", blocks)})
        attrs: dict[Any, Any] = {"label": label, "model_prior": result.model_prior[label]}
        if isinstance(posterior, xr.DataTree):
            own |= {
                name: each.to_dataset()
                for name, each in posterior.children.items()
                if name != "observed_data"
            }
            attrs |= posterior.attrs
        if isinstance(fit, Fit):
            own["estimates"] = estimates_of(fit)
        failures = {"fit_failure": fit, "posterior_failure": posterior}
        attrs |= {name: str(each) for name, each in failures.items() if isinstance(each, Exception)}
        groups[f"model{index}"] = xr.Dataset(attrs=attrs)
        groups |= {f"model{index}/{name}": group for name, group in own.items()}
    return xr.DataTree.from_dict(groups | {"/": xr.Dataset(attrs={"n_models": len(result.outcomes)})})


def _comparison(groups: Any) -> Comparison:
    observed, outcomes, prior = groups["observed_data"].to_dataset(), {}, {}
    blocks = groups["blocks/block"].values if "blocks" in groups else None
    shared: dict[Any, Any] = {}
    for index in range(groups.attrs["n_models"]):
        own = groups[f"model{index}"].copy()
        label = own.attrs.pop("label")
        prior[label] = float(own.attrs.pop("model_prior"))
        problem = recover({"observed_data": observed, "constant_data": own["constant_data"]}, shared)
        fit = (
            fit_from(problem, own["estimates"])
            if "estimates" in own
            else RuntimeError(own.attrs.pop("fit_failure"))
        )
        posterior: Any = (
            RuntimeError(own.attrs["posterior_failure"]) if "posterior_failure" in own.attrs else None
        )
        if "posterior" in own:
            own.name = None
            posterior = with_data(own.drop_nodes("estimates", errors="ignore"), problem, observed)
        outcomes[label] = Outcome(problem, fit, posterior, blocks)
    return Comparison(outcomes, prior)


def take_apart(result: Any) -> tuple[xr.DataTree, str]:
    """The groups, and their kind."""
    if isinstance(result, Rooting):
        return _groups(result.comparison), "rooting"
    if not isinstance(result, Comparison):
        raise InputError(
            f"save takes a fit, a posterior or a comparison, not a {type(result).__name__}; see export."
        )
    return _groups(result), "comparison"


def put_together(groups: Any, kind: str) -> Comparison | Rooting:
    return _comparison(groups) if kind == "comparison" else Rooting(_comparison(groups))
