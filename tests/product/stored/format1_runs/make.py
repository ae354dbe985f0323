"""Made the files beside it, when run on commit ca03f6e. The tests repeat its calls."""

import json
import warnings
from pathlib import Path

import bayeslie as bl

HERE = Path(__file__).parent
ALIGNMENT = bl.read_alignment(HERE.parent / "format1/alignment.fasta")
TREE = HERE.parent / "format1/tree.nwk"
APES = {"african": ["Homo_sapiens", "Pan", "Gorilla"]}
PARTS = {"a b": range(0, 100), "c": range(100, ALIGNMENT.n_sites)}


def checkpoints():
    """A function, a model and options, by the name of the file."""
    short = {"draws": 8, "tune": 30, "chains": 2, "random_seed": 1}
    fixed = short | {"tree": TREE, "target_accept": 0.9}
    return {
        "parts": (bl.sample, {"a b": "HKY+I+R2", "c": "RY3.3b+G4"}, fixed | {"partitions": PARTS}),
        "groups": (bl.sample, bl.Heterogeneous("HKY+G4+f0", APES), fixed | {"outgroup": "Hylobates"}),
        "edges": (bl.sample, bl.Heterogeneous("HKY+I", "edges"), fixed | {"priors": {"p_invariant": 0.2}}),
        "joint": (bl.sample, "SBH+I2", fixed),
        "trees": (bl.sample_trees, "HKY+G4", short | {"outgroup": ["Pongo", "Hylobates"]}),
        "rooted_trees": (bl.sample_trees, "BH", short),
    }


def folder_models():
    return [
        "GTR+F+I+R2",
        "RY5.6b+I2+G4+f0",
        "RBH",
        "BH+I2",
        bl.Partitioned(PARTS, {"a b": "HKY+R2", "c": "RY3.3b+I+G4"}),
        bl.Heterogeneous("HKY+R2+f0", APES),
        bl.Heterogeneous("TN93", APES, share="frequencies"),
        bl.Heterogeneous("F81", "edges"),
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    expected = {}
    for name, (function, model, options) in checkpoints().items():
        result = function(ALIGNMENT, model, checkpoint=HERE / f"{name}.nc", **options)
        expected[name] = {key: float(each.std()) for key, each in result["posterior"].items()}
    table = bl.select(ALIGNMENT, folder_models(), tree=TREE, folder=HERE / "select", cores=1)
    expected["select"] = table["log_likelihood"].to_dict()
    (HERE / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
