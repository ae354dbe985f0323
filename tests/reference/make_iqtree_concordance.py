"""Writes iqtree_concordance.json: IQ-TREE 3's site concordance factors of the primates."""

import json
import subprocess
import tempfile
from pathlib import Path

import dendropy
import pandas as pd

import bayeslie as bl

APES = "((((Homo_sapiens,Pan),Gorilla),Pongo),Hylobates)"
TREES = {
    "binary": f"(Tarsius_syrichta,Lemur_catta,(({APES},(((Macaca_fuscata,M_mulatta),M_fascicularis),"
    "M_sylvanus)),Saimiri_sciureus));",
    "polytomies": "(Tarsius_syrichta,Lemur_catta,Saimiri_sciureus,(((Homo_sapiens,Pan,Gorilla),Pongo),"
    "Hylobates,((Macaca_fuscata,M_mulatta),M_fascicularis,M_sylvanus)));",
}
# On so few sites as the last, many quartets have no decisive one.
CASES = {"binary": ("binary", 898), "polytomies": ("polytomies", 898), "sparse": ("binary", 24)}
COMMAND = "iqtree3 -s a.fasta -t a.nwk --scf 100000 --prefix out -T 1 --seed 1"


def factors(newick: str, n_sites: int) -> list[dict[str, object]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "a.fasta").write_text(bl.datasets.primates().take_sites(range(n_sites)).to_fasta())
        (folder / "a.nwk").write_text(newick)
        subprocess.run(COMMAND.split(), cwd=folder, check=True, capture_output=True)
        table = pd.read_csv(folder / "out.cf.stat", sep="\t", comment="#", index_col="ID")
        tree = dendropy.Tree.get(path=folder / "out.cf.branch", schema="newick", preserve_underscores=True)
    return [
        {"taxa": [leaf.taxon.label for leaf in node.leaf_iter()]}
        | table.loc[int(node.label), ["sCF", "sDF1", "sDF2", "sN"]].to_dict()
        for node in tree.internal_nodes(exclude_seed_node=True)
    ]


if __name__ == "__main__":
    version = subprocess.check_output(["iqtree3", "--version"], text=True).split("\n")[0]
    cases = {
        name: {"tree": TREES[tree], "n_sites": n_sites, "edges": factors(TREES[tree], n_sites)}
        for name, (tree, n_sites) in CASES.items()
    }
    record = {"version": version, "command": COMMAND, "cases": cases}
    Path(__file__).with_name("iqtree_concordance.json").write_text(json.dumps(record) + "\n")
