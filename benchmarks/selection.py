"""The default `select`, `select_partitions` and `compare`, beside ModelFinder and MixtureFinder."""

import json

from common import Row, path, python
from peers.iqtree import find_model

PLAIN = ["primates", "teleost", "turtles", "spiders", "ds3", "geckos", "laurasiatherian"]
PARTITIONED = ["crocodiles", "geckos", "spiders", "turtles"]
FROM_30_TAXA = ["spiders", "ds3", "geckos", "laurasiatherian"]
COMPARED = ["geckos", "laurasiatherian"]
PROOF = 11  # MixtureFinder is stopped after so many times our time


def ours(name, call, result):
    """The CPU time of a whole process, and one number of its result."""
    files = f"data, tree, parts = {[str(path(name + each)) for each in ('.fasta', '.nwk', '.parts.nex')]}"
    process = python(f"import bayeslie as bl; {files}; r = bl.{call}; print(float({result}))")
    return process.cpu_seconds, json.loads(process.output.split("\n")[0])


def searches():
    for name in PLAIN:
        seconds, bic = ours(name, "select(data, tree=tree, cores=1)", "r.bic.min()")
        files = path(f"{name}.fasta"), path(f"{name}.nwk")
        peer_seconds, peer_bic = find_model(*files, "MF")
        yield Row(f"{name}: select, beside ModelFinder", seconds, peer_seconds)
        yield Row(f"{name}: its BIC, less ModelFinder's", bic - peer_bic, unit="")
        if name in FROM_30_TAXA:
            mixed_seconds, mixed_bic = find_model(*files, "MIX+MF", limit=PROOF * seconds - peer_seconds)
            stopped = ", which was stopped" * (mixed_bic is None)
            yield Row(
                f"{name}: beside that and MixtureFinder{stopped}", seconds, peer_seconds + mixed_seconds
            )


def schemes():
    for name in PARTITIONED:
        seconds, bic = ours(name, "select_partitions(data, parts, tree=tree)", "r.bic")
        files = path(f"{name}.fasta"), path(f"{name}.nwk")
        peer_seconds, peer_bic = find_model(*files, "MF+MERGE", "-p", path(f"{name}.parts.nex"))
        yield Row(f"{name}: select_partitions, beside MF+MERGE", seconds, peer_seconds)
        yield Row(f"{name}: its BIC, less MF+MERGE's", bic - peer_bic, unit="")


def comparisons():
    for name in COMPARED:
        seconds, n_holes = ours(name, "compare(data, tree=tree, cores=1, random_seed=1)", "len(r.holes)")
        peer_seconds, _ = find_model(path(f"{name}.fasta"), path(f"{name}.nwk"), "MF")
        yield Row(f"{name}: compare, beside ModelFinder", seconds, peer_seconds)
        yield Row(f"{name}: models that could matter and did not converge", n_holes, unit="")


def rows():
    ours("primates", "select(data, tree=tree)", "0")  # compiles
    yield from searches()
    yield from schemes()
    yield from comparisons()
