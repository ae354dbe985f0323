"""The report's sections of results. Each yields its paragraphs, tables and figures."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayeslie.analysis.adequacy import predictive_checks
from bayeslie.analysis.symmetry import symmetry_tests
from bayeslie.comparison.result import Comparison, Weights
from bayeslie.comparison.table import UNSAMPLED
from bayeslie.data import BASES
from bayeslie.display import Html, facts, frame, join, numbers, rounded, tag
from bayeslie.errors import InputError
from bayeslie.likelihood.sites import Sites
from bayeslie.plots.checks import TESTS, plot_checks, plot_symmetry
from bayeslie.plots.nesting import plot_nesting
from bayeslie.plots.ranking import plot_comparison, plot_elpd_differences
from bayeslie.plots.rates import plot_rate_matrix
from bayeslie.plots.trees import plot_tree
from bayeslie.results.convergence import LARGEST_RHAT, MOST_DIVERGENT, SMALLEST_ESS
from bayeslie.results.export import columns

_LEVEL = 0.05
_RANKED = ["rank", "elpd", "elpd_diff", "dse", "p", "weight", "log_evidence", "probability", "aic", "bic"]


def gathered(parts: Iterator[Html]) -> Html:
    """A section as far as the result allows, and then why it ends; the rest of the page is still of use."""
    done: list[Html] = []
    try:
        done.extend(parts)
    except InputError as error:
        done.append(_warning(f"Not available: {error}"))
    return join(done)


def _warning(text: str) -> Html:
    return tag("p", text, class_="warning")


def _figure(draw: Callable[[], Figure], caption: str) -> Html:
    content = io.BytesIO()
    # Text is left to the browser, which has letters that matplotlib's font lacks.
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "bayeslie"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        draw().savefig(content, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"
    return tag("figure", tag("img", src=source, alt=caption.partition(".")[0]), tag("figcaption", caption))


def sites_of(result: Comparison) -> Sites:
    return result.outcomes[result.table.index[0]].problem.sites


def summary(result: Comparison) -> Iterator[Html]:
    yield tag("p", result.verdict, class_="verdict")
    yield from map(_warning, result.doubts)


def data(result: Comparison) -> Iterator[Html]:
    sites = sites_of(result)
    alignment = sites.alignment
    yield facts(
        {
            "taxa": alignment.n_taxa,
            "sites": alignment.n_sites,
            "distinct patterns": alignment.n_patterns,
            "constant sites": len(alignment.constant_sites),
            "sites with no data": len(alignment.empty_sites),
            "gaps and ambiguous bases": f"{np.mean(np.bitwise_count(alignment.states) > 1):.1%}",
            "base frequencies": numbers(sites.frequencies, [BASES]),
            "taxa left out, with no data": ", ".join(sites.left_out) or "none",
            "identical sequences": "; ".join(map(" = ".join, alignment.identical_taxa)) or "none",
        }
    )
    table = symmetry_tests(alignment)
    rows = {
        f"{test.title()} ({null})": {
            "smallest p": f"{table[f'{test}_p'].min():.2g}",
            f"pairs with p < {_LEVEL}": f"{(table[f'{test}_p'] < _LEVEL).sum()} of {len(table)}",
            "after Holm's correction": (table[f"{test}_p_adjusted"] < _LEVEL).sum(),
        }
        for test, null in TESTS.items()
    }
    yield frame(pd.DataFrame(rows).T)
    if (table["stuart_p_adjusted"] < _LEVEL).any():
        yield _warning("Base composition differs between taxa, which no stationary model allows.")
    elif (table["bowker_p_adjusted"] < _LEVEL).any():
        yield _warning("Some pairs reject symmetry, which one reversible process on the whole tree implies.")
    yield _figure(
        lambda: plot_symmetry(table),
        "Bowker's test for each pair. Points under the line count against symmetry.",
    )


def comparison(result: Comparison, weights: Weights) -> Iterator[Html]:
    is_screened = result.table["status"].isin(UNSAMPLED)
    yield tag(
        "p",
        "elpd is the log probability with which a model predicts data that were left out, dse the standard "
        "error of its difference from the best, and p the effective number of parameters. The weight is that "
        "of stacking. The probability comes from the evidence, and depends more on the priors.",
    )
    yield frame(rounded(result.table.loc[~is_screened, _RANKED]))
    if is_screened.any():
        screened = rounded(result.table.loc[is_screened, ["log_likelihood", "n_parameters", "aic", "bic"]])
        yield tag(
            "details",
            tag("summary", f"{len(screened)} more, only fitted by maximum likelihood"),
            frame(screened),
        )
    yield _figure(lambda: plot_comparison(result), "The models by elpd.")
    if result.table["rank"].count() > 1:
        yield _figure(lambda: plot_elpd_differences(result), "Where along the alignment the models differ.")
        yield _figure(
            lambda: plot_nesting(result, weights=weights),
            "Which models hold which. A box sums over the variants of site rates.",
        )
    support = result.support(weights).map("{:.3f}".format)
    yield tag("p", "The total weight of the models with each property, beside its share of the prior.")
    yield frame(support.set_axis(support.index.map(" = ".join)))


def estimates(result: Comparison, weights: Weights) -> Iterator[Html]:
    average = result.average(weights)
    posterior = average["posterior"].to_dataset()
    drawn = [name for name in map(str, posterior) if name.startswith(("branch_length", "rate_matrix"))]
    draws = columns(posterior.drop_vars(drawn), ("chain", "draw"))
    table = {
        "mean": draws.mean(),
        "sd": draws.std(),
        "2.5%": draws.quantile(0.025),
        "97.5%": draws.quantile(0.975),
    }
    yield tag(
        "p",
        f"This is the {average.attrs['model']} of the quantities that the models share. site_rate is the "
        "mean rate in each quarter of the sites, and rate_variance the variance of rates across sites.",
    )
    yield frame(pd.DataFrame(table).map("{:.3f}".format))
    if "rate_matrix" in posterior:
        yield _figure(lambda: plot_rate_matrix(average), "The averaged rate matrix.")
    is_shared = "tree" in average.attrs
    lengths = "averaged branch lengths" if is_shared else "the branch lengths of the model that predicts best"
    yield _figure(lambda: plot_tree(average if is_shared else result), f"The tree, with {lengths}.")
    newick = average.attrs["tree"] if is_shared else result.tree.to_newick()
    yield tag("details", tag("summary", "As Newick"), tag("code", newick))


def adequacy(result: Comparison, weights: Weights) -> Iterator[Html]:
    checks = predictive_checks(result, weights=weights, level=_LEVEL)
    table = checks["summary"].to_dataset().to_dataframe()
    if failed := list(table.index[~table["passed"]]):
        yield _warning(
            f"The data are unlike the models' replicates in: {', '.join(failed)}. "
            "The best model need not be a good one."
        )
    else:
        yield tag("p", f"No statistic tells the data from the models' replicates, at the level {_LEVEL}.")
    yield frame(table.round(3))
    yield _figure(lambda: plot_checks(checks), "Posterior predictive checks of the averaged models.")


def convergence(result: Comparison) -> Iterator[Html]:
    table = result.table[~result.table["status"].isin(UNSAMPLED)]
    yield tag(
        "p",
        f"{table['converged'].sum()} of {len(table)} posteriors converged. That needs every R-hat under "
        f"{LARGEST_RHAT}, every bulk ESS at least {SMALLEST_ESS}, and at most {MOST_DIVERGENT:.1%} of draws "
        "divergent. pareto_k is the largest among the observations that were not refitted.",
    )
    shown = rounded(table[["status", "rhat", "ess", "pareto_k", "refitted", "evidence_se"]])
    runs = {
        label: (result.outcomes[label].n_draws, each.attrs.get("divergences", "-"))
        for label, each in result.fits.items()
    }
    shown[["draws", "divergences"]] = [runs.get(label, ("-", "-")) for label in shown.index]
    yield frame(shown)
