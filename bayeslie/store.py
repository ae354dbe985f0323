"""Fits, posteriors and comparisons in netCDF files, from which they come back whole.

The code for each kind is imported only when needed, as that for comparisons loads the samplers.
"""

import json
from typing import Any

import xarray as xr

from bayeslie.errors import InputError
from bayeslie.results.storage import PathLike, read_groups, write_groups


def save(result: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a fit, a posterior, a comparison or the like as one netCDF file, whole or not at all.

    The file holds the data, tree, models, priors, seed and package version. ArviZ opens it alone.
    """
    from bayeslie.results.fit import Fit
    from bayeslie.results.fits import fit_groups

    if isinstance(result, xr.DataTree):
        groups, kind = result, "posterior"
    elif isinstance(result, xr.Dataset):
        groups, kind = xr.DataTree(result), "dataset"
    elif isinstance(result, Fit):
        groups, kind = fit_groups(result), "fit"
    else:
        from bayeslie.comparison.stored import take_apart

        groups, kind = take_apart(result)
    write_groups(groups, kind, path, overwrite=overwrite)


def load(path: PathLike) -> Any:
    """The result that `save` wrote."""
    kind, groups = read_groups(path)
    if kind in ("posterior", "dataset"):
        return groups if kind == "posterior" else groups.to_dataset()
    if kind not in ("fit", "comparison", "rooting"):
        raise InputError(f"{path} is a {kind}. Repeat the call that made it, to get its result.")
    try:
        if kind == "fit":
            from bayeslie.results.fits import whole_fit

            return whole_fit(groups)
        from bayeslie.comparison.stored import put_together

        return put_together(groups, kind)
    except (KeyError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is damaged: it lacks {error}.") from None
