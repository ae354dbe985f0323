"""Fits, posteriors and comparisons in netCDF files, from which they come back whole.

The code for comparisons is imported only when needed, as it loads the samplers.
"""

import json
from typing import TYPE_CHECKING

import xarray as xr

from bayeslie.errors import InputError
from bayeslie.results.fit import Fit
from bayeslie.results.fits import fit_groups, whole_fit
from bayeslie.results.format1 import upgrade
from bayeslie.results.storage import PathLike, read_groups, write_groups

if TYPE_CHECKING:
    from bayeslie.analysis.rooting import Rooting
    from bayeslie.comparison.result import Comparison


def _comparison_groups(result: object) -> tuple[xr.DataTree, str]:
    from bayeslie.analysis.rooting import Rooting
    from bayeslie.comparison.result import Comparison
    from bayeslie.comparison.stored import comparison_groups

    if isinstance(result, Rooting):
        return comparison_groups(result.comparison), "rooting"
    if isinstance(result, Comparison):
        return comparison_groups(result), "comparison"
    raise InputError(
        f"save takes a fit, a posterior or a comparison, not a {type(result).__name__}; see export."
    )


def save(result: object, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a fit, a posterior, a comparison or the like as one netCDF file, whole or not at all.

    The file holds the data, tree, models, priors, seed and package version. ArviZ opens it alone.
    """
    if isinstance(result, xr.DataTree):
        groups, kind = upgrade(result), "posterior"
    elif isinstance(result, xr.Dataset):
        groups, kind = xr.DataTree(result), "dataset"
    elif isinstance(result, Fit):
        groups, kind = fit_groups(result), "fit"
    else:
        groups, kind = _comparison_groups(result)
    write_groups(groups, kind, path, overwrite=overwrite)


def load(path: PathLike) -> "Fit | xr.DataTree | xr.Dataset | Comparison | Rooting":
    """The result that `save` wrote."""
    kind, groups = read_groups(path)
    if kind == "dataset":
        return groups.to_dataset()
    if kind not in ("posterior", "fit", "comparison", "rooting"):
        raise InputError(f"{path} is a {kind}. Repeat the call that made it, to get its result.")
    try:
        groups = upgrade(groups)
        if kind in ("posterior", "fit"):
            return groups if kind == "posterior" else whole_fit(groups)
        from bayeslie.analysis.rooting import Rooting
        from bayeslie.comparison.stored import whole_comparison

        return whole_comparison(groups) if kind == "comparison" else Rooting(whole_comparison(groups))
    except (KeyError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is damaged: it lacks {error}.") from None
