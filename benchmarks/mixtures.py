"""The gradient of k components beside k times that of one, and whole fits beside IQ-TREE 3."""

import re
import sys
from pathlib import Path

import numpy as np
from common import Row, load, microseconds, path, run
from peers.iqtree import fit_on_tree

from bayeslie.inference.mcmc.density import LogPosterior
from bayeslie.inference.prepare import build_problem

CHOSEN = {
    "primates": "MIX{HKY+FO,TPM2,TIM2+FO,K3Pu+FO}+G4",
    "teleost": "MIX{TIM2e,JC}+G4",
    "geckos": "MIX{TVM+FO,TIM2+FO,TPM3u+FO,TIM2+FO}+I+R4",
    "laurasiatherian": "MIX{GTR+FO,GTR+FO}+G4",
}


def gradient_time(name, model):
    alignment, tree = load(name)
    problem = build_problem(alignment, model, tree)
    density = LogPosterior(problem, problem.start)
    point = np.zeros(density.size)
    return microseconds(lambda: density(point), calls=20)


def fits(name, model):
    """Both are whole processes."""
    files = path(f"{name}.fasta"), path(f"{name}.nwk")
    ours = run(
        Path(sys.executable).with_name("bayeslie"),
        "fit",
        files[0],
        "--tree",
        files[1],
        "--model",
        model,
        "--cores",
        "1",
    )
    seconds, maximum = fit_on_tree(*files, model, "-st", "DNA", program="iqtree3")
    gain = float(re.search(r"log-likelihood (\S+)", ours.output)[1]) - maximum
    return Row(f"{name}: {model}, {gain:.2f} higher", ours.cpu_seconds, seconds)


def rows():
    for name in ("primates", "laurasiatherian", "acer_its", "yeast"):
        one = gradient_time(name, "GTR+G4")
        for size in (2, 4, 8):
            for component, shared in (("GTR", "+G4"), ("GTR+G4", "")):
                model = f"MIX{{{','.join([component] * size)}}}{shared}"
                yield Row(f"{name}: {size} of {component}", gradient_time(name, model), size * one, "µs")
    for name, model in CHOSEN.items():
        yield fits(name, model)
