"""The time until the posterior has converged at default settings, at both sizes of `growth`'s first pairs."""

import warnings

from common import Row, cpu_seconds
from growth import MODEL, PAIRS, label, study

import bayeslie as bl


def rows():
    for size in ((10, 50, 1), *(size for pair in PAIRS[:3] for size in pair)):
        alignment, options = study(*size)
        with warnings.catch_warnings(action="ignore"):
            seconds, result = cpu_seconds(
                lambda alignment=alignment, options=options: bl.sample(
                    alignment, MODEL, cores=1, random_seed=1, progressbar=False, **options
                )
            )
        steps = result["sample_stats"]["n_steps"]
        what = f"{steps.sizes['draw']} draws a chain, of {float(steps.mean()):.0f} gradients each"
        yield Row(f"{label(size, size)}: {what}. {result.attrs['verdict']}", seconds)
