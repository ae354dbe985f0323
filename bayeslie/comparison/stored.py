"""A comparison as the groups of a stored file."""

from collections.abc import Hashable

import xarray as xr

from bayeslie.comparison.outcome import Outcome, with_data
from bayeslie.comparison.result import Comparison
from bayeslie.comparison.screening import Ceiling
from bayeslie.results.fit import Fit
from bayeslie.results.fits import estimates_of, fit_from
from bayeslie.results.labelled import constant_data, observed_data
from bayeslie.results.labels import arranged
from bayeslie.results.record import Record
from bayeslie.results.recover import Problems, record_of


def comparison_groups(result: Comparison) -> xr.DataTree:
    """A group for each model, whose own groups are those of a posterior and of a fit, less the alignment."""
    first = next(iter(result.outcomes.values()))
    groups = {"observed_data": observed_data(first.problem)}
    if first.blocks is not None:
        groups["blocks"] = xr.Dataset(
            {"block": ("site", first.blocks)}, {"site": groups["observed_data"]["site"]}
        )
    for index, (label, outcome) in enumerate(result.outcomes.items()):
        problem, fit, posterior = outcome.problem, outcome.fit, outcome.posterior
        attrs: dict[Hashable, object] = {"label": label, "model_prior": result.prior.given[label]}
        if label in (result.prior.finalists or ()):
            attrs["finalist"] = 1
        own, record = {}, outcome.recovered.record if outcome.is_sampled else Record.of(problem)
        if isinstance(posterior, xr.DataTree):
            own = {
                name: each.to_dataset()
                for name, each in posterior.children.items()
                if name != "observed_data"
            }
            attrs |= posterior.attrs
        own["constant_data"] = constant_data(problem, record)
        if isinstance(fit, Fit):
            own["estimates"] = estimates_of(fit)
        if outcome.estimate is not None:
            attrs["ceiling"] = list(outcome.estimate)
        failures = {"fit_failure": fit, "posterior_failure": posterior}
        attrs |= {name: str(each) for name, each in failures.items() if isinstance(each, Exception)}
        groups[f"model{index}"] = xr.Dataset(attrs=attrs)
        groups |= {f"model{index}/{name}": group for name, group in own.items()}
    return xr.DataTree.from_dict(groups | {"/": xr.Dataset(attrs={"n_models": len(result.outcomes)})})


def whole_comparison(groups: xr.DataTree) -> Comparison:
    observed, problems = groups["observed_data"].to_dataset(), Problems(groups)
    outcomes, prior, blocks, finalists = {}, {}, None, []
    if "blocks" in groups:
        sites = range(1, observed.sizes["site"] + 1)
        blocks = arranged(groups.children["blocks"], {"site": sites})["block"].values
    for index in range(groups.attrs["n_models"]):
        own = groups.children[f"model{index}"].copy()
        label, record = own.attrs.pop("label"), record_of(own)
        prior[label], problem = float(own.attrs.pop("model_prior")), problems.of(record)
        finalists += [label] * int(own.attrs.pop("finalist", 0))
        estimate = Ceiling(*own.attrs.pop("ceiling")) if "ceiling" in own.attrs else None
        fit = (
            fit_from(problem, own.children["estimates"])
            if "estimates" in own
            else RuntimeError(own.attrs.pop("fit_failure"))
        )
        posterior: xr.DataTree | Exception | None = None
        if record.kind == "posterior":
            own.name = None
            posterior = with_data(own.drop_nodes("estimates", errors="ignore"), problem, record, observed)
        elif "posterior_failure" in own.attrs:
            posterior = RuntimeError(own.attrs["posterior_failure"])
        outcomes[label] = Outcome(problem, fit, posterior, blocks, estimate)
    return Comparison(outcomes, prior, finalists or None)
