"""Writes iqtree_mixtures.json: IQ-TREE 3's likelihoods and counts for mixtures and unlinked parts."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import bayeslie as bl

HERE = Path(__file__).parent
TREE = (
    "((Tarsius_syrichta:0.5,Lemur_catta:0.35):0.1,((((((Homo_sapiens:0.05,Pan:0.06):0.03,Gorilla:0.06):0.08,"
    "Pongo:0.15):0.05,Hylobates:0.17):0.13,(((Macaca_fuscata:0.02,M_mulatta:0.02):0.04,M_fascicularis:0.06):"
    "0.04,M_sylvanus:0.07):0.26):0.12,Saimiri_sciureus:0.45):0.2);"
)
RATES = {"HKY": [1, 6, 1, 1, 6, 1], "GTR": [1.5, 9, 0.4, 0.8, 14, 1], "TIM2": [2, 4, 2, 1, 11, 1]}
IQTREE_RATES = {"HKY": "HKY{6}", "GTR": "GTR{1.5,9,0.4,0.8,14}", "TIM2": "TIM2{2,4,11}"}
FREQUENCIES = [[0.4, 0.3, 0.05, 0.25], [0.2, 0.25, 0.2, 0.35], [0.3, 0.45, 0.1, 0.15]]
WEIGHTS = {2: [0.3, 0.7], 3: [0.2, 0.5, 0.3]}
# Components; then the site rates as IQ-TREE fixes them, as we name them, and as we fix them.
FIXED = [
    (["HKY", "HKY"], "", "", {}),
    (["HKY", "GTR", "TIM2"], "+G4{0.4}", "+G4", {"gamma_shape": 0.4}),
    (["GTR", "HKY"], "+I{0.2}+G4{0.9}", "+I+G4", {"gamma_shape": 0.9, "p_invariant": 0.2}),
    (
        ["HKY", "TIM2"],
        "+R2{0.6,0.25,0.4,2.125}",
        "+R2",
        {"class_weights": [0.6, 0.4], "class_steps": [2, 15]},
    ),
    (["HKY", "HKY"], "*R2{0.3,2.4,0.7,0.4}", "*R2", {"component_relative_rates": [2.4, 0.4]}),
    (["HKY", "GTR", "HKY"], "*G3{0.5}", "*G3", {"component_shape": 0.5}),
]
COUNTED = [
    *("MIX{HKY+FO,HKY+FO}+G4", "MIX{HKY+F,HKY+F}", "MIX{JC,HKY}+FO", "MIX{K80,HKY}+F", "MIX{HKY,GTR}+FQ"),
    *("MIX{HKY+FO,HKY+FO}*R2", "MIX{K80,F81+FO}+I*G2", "MIX{JC,K80}+I+R3", "MIX{RY3.3b,RY8.8}", "K80*R2"),
]


def run(*options):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.fasta").write_text(bl.datasets.primates().to_fasta())
        Path(folder, "a.nwk").write_text(TREE)
        Path(folder, "codon").write_text("".join(f"HKY+FO+G4, pos{at} = {at}-898\\3\n" for at in (1, 2, 3)))
        command = ["iqtree3", "-s", "a.fasta", "-te", "a.nwk", "-pre", "a", "-T", "1", "-seed", "1", *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        text = Path(folder, "a.iqtree").read_text()
    return {
        "options": " ".join(options),
        "log_likelihood": float(re.search(r"Log-likelihood of the tree: (\S+)", text)[1]),
        "n_parameters": int(re.search(r"Number of free parameters.*: (\d+)", text)[1]),
    }


def at_fixed_values(names, theirs, ours, held):
    weights = np.ones(len(names)) if theirs[:1] == "*" else WEIGHTS[len(names)]
    components = [
        f"{IQTREE_RATES[name]}+F{{{','.join(map(str, own))}}}:1:{weight}"
        for name, own, weight in zip(names, FREQUENCIES, weights, strict=False)
    ]
    held = held | ({} if "*G" in ours else {"component_weights": WEIGHTS[len(names)]})
    for at, name in enumerate(names):
        held |= {f"exchangeabilities_c{at + 1}": RATES[name], f"frequencies_c{at + 1}": FREQUENCIES[at]}
    found = run("-blfix", "-m", f"MIX{{{','.join(components)}}}{theirs}")
    del found["n_parameters"]
    return {"model": f"MIX{{{','.join(names)}}}{ours}", "fixed": held} | found


if __name__ == "__main__":
    version = subprocess.run(["iqtree3", "--version"], capture_output=True, text=True).stdout.split(" for ")[
        0
    ]
    reference = {
        "program": version,
        "tree": TREE,
        "fixed": [at_fixed_values(*each) for each in FIXED],
        "fitted": [{"model": model} | run("-m", model) for model in COUNTED],
        "parts": {
            lengths: run(option, "codon")
            for lengths, option in {"linked": "-q", "scaled": "-p", "unlinked": "-Q"}.items()
        },
    }
    (HERE / "iqtree_mixtures.json").write_text(json.dumps(reference, indent=1) + "\n")
