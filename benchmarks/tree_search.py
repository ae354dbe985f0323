"""The search, without and with the ultrafast bootstrap, beside IQ-TREE 3's. Our own fit scores both trees."""

import tempfile
from pathlib import Path

from common import Row, path, python
from peers import iqtree
from synthetic import simulated

import bayeslie as bl

PARTITIONED = ["turtles", "geckos", "spiders", "crocodiles"]
PLAIN = ["ds3", "h3n2", "wasps", "acer_its"]
THEIR_MODELS = {"GTR+G4": "GTR+FO+G4", "12.12+G4": "UNREST+G4"}
PROOF = 10  # IQ-TREE is stopped after so many times our time


def compare(data, model="GTR+G4", *, parts=None, truth=None, seed=1, replicates=0, proof=PROOF):
    """Rows for one whole process of each program."""
    options = f"partitions={parts and str(parts)!r}, ultrafast_bootstrap={replicates}, random_seed={seed}"
    call = f"bl.search_tree({str(data)!r}, {model!r}, {options}, cores=1)"
    ours = python(f"import bayeslie as bl; print({call}.log_likelihood)")
    theirs = ["-m", THEIR_MODELS[model], "-seed", str(seed), *["-p", parts] * bool(parts)]
    theirs += ["-B", str(replicates), "-bnni"] * bool(replicates)
    seconds, newick = iqtree.search(data, *theirs, limit=proof and proof * ours.cpu_seconds)
    name = f"{data.stem}, {model}" + ", ultrafast bootstrap" * bool(replicates)
    yield Row(name + ", IQ-TREE stopped" * (newick is None), ours.cpu_seconds, seconds)
    for rival, tree in {"IQ-TREE's tree": newick, "the true tree": truth}.items():
        if tree is not None:
            score = bl.fit_ml(data, model, tree=tree, partitions=parts).log_likelihood
            yield Row(f"{name}: our lead over {rival}", float(ours.output.split()[0]) - score, unit="")


def published(name, model="GTR+G4", **options):
    parts = path(f"{name}.parts.nex") if name in PARTITIONED else None
    yield from compare(path(f"{name}.fasta"), model, parts=parts, **options)


def large(n_taxa, **options):
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, f"{n_taxa}_taxa.fasta")
        alignment, truth = simulated(n_taxa, 1000)
        data.write_text(alignment.to_fasta())
        yield from compare(data, truth=truth, **options)


def rows():
    bl.search_tree(bl.datasets.primates(), ultrafast_bootstrap=1, progressbar=False)  # compiles
    for replicates in (0, 1000):
        for name in PARTITIONED + PLAIN:
            yield from published(name, replicates=replicates)
        yield from published("h3n2", "12.12+G4", replicates=replicates)
    yield from large(1000)
    yield from large(5000)
