"""The report's page, and the call that writes it."""

from pathlib import Path
from typing import Any

import xarray as xr

import bayeslie as bl
from bayeslie.comparison.compare import compare
from bayeslie.comparison.result import Comparison, Weights, check_weights
from bayeslie.data import AlignmentSource
from bayeslie.display import Html, join, tag
from bayeslie.errors import InputError
from bayeslie.reports import sections
from bayeslie.reports.methods import methods
from bayeslie.results.storage import PathLike, check_free, write_text

# The browser itself then refuses any request, and any script.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = Html("""
body { font: 15px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white; max-width: 60em;
       margin: 2em auto; padding: 0 1em; overflow-wrap: break-word }
h2 { border-bottom: 1px solid #ccc; margin-top: 1.8em }
nav a { margin-right: 1.2em; color: #0072b2 }
table { border-collapse: collapse; margin: .8em 0; font-size: 13px; font-variant-numeric: tabular-nums }
thead th { border-bottom: 1px solid #888; position: sticky; top: 0; background: white }
tbody tr:nth-child(even) { background: #f4f6f8 }
figure { margin: 1.4em 0; break-inside: avoid }
figcaption { font-size: 13px; color: #555 }
img { max-width: 100% }
.verdict { border-left: 4px solid #0072b2; background: #eef5fa; padding: .6em .8em }
.warning { border-left: 4px solid #d55e00; background: #fdf1e8; padding: .4em .8em }
@media print { nav { display: none } .scrolling { max-height: none !important } }
""")


def render(result: Comparison, title: str, weights: Weights) -> str:
    parts = {
        "Data": sections.data(result),
        "Comparison": sections.comparison(result, weights),
        "Estimates": sections.estimates(result, weights),
        "Adequacy": sections.adequacy(result, weights),
        "Convergence": sections.convergence(result),
        "Methods": methods(result, weights),
    }
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", name="generator", content=f"bayeslie {bl.__version__}"),
        tag("title", title),
        tag("style", _STYLE),
    )
    body = tag(
        "body",
        tag("h1", title),
        tag("nav", *(join([tag("a", name, href=f"#{name.lower()}"), " "]) for name in parts)),
        sections.gathered(sections.summary(result)),
        *(
            tag("section", tag("h2", name), sections.gathered(each), id=name.lower())
            for name, each in parts.items()
        ),
    )
    return f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n"


def report(
    alignment: AlignmentSource | Comparison,
    path: PathLike,
    *,
    title: str = "Models of DNA substitution",
    weights: Weights = None,
    overwrite: bool = False,
    **options: Any,
) -> Comparison:
    """Compare models, write one HTML page that needs no other file, and return the comparison.

    The page has the data checks, the comparison, averaged estimates, adequacy, convergence and methods.

    Parameters
    ----------
    alignment
        What `compare` takes, with its other `options`; or a finished comparison or posterior.
    weights
        By which the models are averaged; see `Comparison.weights`.
    """
    if check_free(path, overwrite).suffix.lower() != ".html":
        raise InputError(f"{Path(path)} must end in .html.")
    if weights is not None:
        check_weights(weights)
    if isinstance(alignment, xr.DataTree):
        alignment = {alignment.attrs.get("model", "model"): alignment}  # type: ignore[dict-item]
    if isinstance(alignment, Comparison) and options:
        raise InputError(f"This comparison is finished, so {', '.join(options)} cannot apply.")
    result = alignment if isinstance(alignment, Comparison) else compare(alignment, **options)
    write_text(render(result, title, weights), path, overwrite=overwrite)
    return result
