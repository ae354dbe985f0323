"""MrBayes (Debian's mrbayes) on a fixed topology: its efficiency under GTR, and its reversible jump."""

import contextlib
import re
import resource
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import arviz as az
import numpy as np

from bayeslie.data import Tree, read_tree

BURN_IN = 0.1
# Far below the slowest parameter's autocorrelation time, yet rare enough that writing costs little.
SAMPLE_EVERY = 200
BEAGLE = "set usebeagle=yes beaglesse=yes beaglescaling=dynamic beagleresource=0 beaglethreads=no;"

DATA = """#NEXUS
begin data;
dimensions ntax={n_taxa} nchar={n_sites};
format datatype=dna gap=- missing=?;
matrix
{matrix}
;
end;
"""
SCRIPT = """begin trees;
tree given = [&U] {newick}
end;
begin mrbayes;
set autoclose=yes nowarnings=yes seed={seed} swapseed={seed};
{beagle}
lset {model};
prset topologypr=fixed(given);
mcmcp nruns=1 nchains=1;
{moves}
mcmc ngen={generations} samplefreq={sample_every} printfreq={generations}
    data={data} checkpoint=no mcmcdiagn=no filename=chain;
quit;
end;
"""


@dataclass(frozen=True)
class MrBayesRun:
    cpu_seconds: float
    smallest_ess: float
    slowest_parameter: str
    generations: int
    n_draws: int
    beagle: str | None  # the implementation that MrBayes said it used

    @property
    def ess_per_second(self):
        return self.smallest_ess / self.cpu_seconds


def data_block(alignment):
    """MrBayes is particular about names, so the taxa are t0, t1 and so on."""
    rows = (f"t{number} {text}" for number, text in enumerate(alignment.sequences.values()))
    return DATA.format(n_taxa=alignment.n_taxa, n_sites=alignment.n_sites, matrix="\n".join(rows))


@contextlib.contextmanager
def _chain(alignment, tree, moves="", **settings):
    """Run MrBayes, and give the folder of its files, its CPU time and what it printed."""
    names = [f"t{number}" for number in range(len(tree.taxa))]
    script = data_block(alignment.take(tree.taxa)) + SCRIPT.format(
        beagle=BEAGLE,
        newick=Tree(names, tree.parent, np.full(tree.n_edges, np.nan)).to_newick(),
        moves=moves,
        **settings,
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "run.nex").write_text(script)
        before = _children_cpu_seconds()
        run = subprocess.run(
            ["mb", "run.nex"], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        cpu_seconds = _children_cpu_seconds() - before
        if run.returncode or "Analysis completed" not in run.stdout:
            raise RuntimeError(f"MrBayes failed:\n{run.stdout[-2000:]}{run.stderr}")
        yield folder, cpu_seconds, run.stdout


def jump_among_groupings(alignment, tree, generations, *, data=True, default_moves=False, seed=1):
    """Under `nst=mixed` with one site rate: the CPU time, and each draw's rate code and exchangeabilities.

    In 3.2.7a the move Splitmerge2 is biased: with it, a run with no data misses the prior. It is off unless
    `default_moves` is set.
    """
    tree = tree.for_taxa(alignment.taxa).unrooted()
    settings = {"model": "nst=mixed", "data": "yes" if data else "no", "sample_every": SAMPLE_EVERY // 4}
    settings["moves"] = "" if default_moves else "propset Splitmerge2(Revmat)$prob=0;"
    with _chain(alignment, tree, generations=generations, seed=seed, **settings) as (folder, seconds, _):
        traces = _parameters(folder / "chain.p")
    rates = np.transpose([trace for name, trace in traces.items() if "<->" in name])
    rates = rates[int(BURN_IN * len(rates)) :]
    # The file gives a grouping only as a number, but its tied rates are printed alike.
    codes = [tuple(map(list(dict.fromkeys(draw)).index, draw)) for draw in rates.tolist()]
    return seconds, codes, rates


def run_mrbayes(alignment, tree, generations=1_500_000, seed=1, model="nst=6 rates=gamma ngammacat=4"):
    """Run one chain with the default priors. The CPU time includes the burn-in; the ESS is bulk ESS."""
    tree = tree.for_taxa(alignment.taxa).unrooted()
    settings = {"model": model, "data": "yes", "sample_every": SAMPLE_EVERY}
    with _chain(alignment, tree, generations=generations, seed=seed, **settings) as chain:
        folder, cpu_seconds, output = chain
        traces = _parameters(folder / "chain.p") | _branch_lengths(folder / "chain.t", tree)

    kept = {name: trace[int(BURN_IN * len(trace)) :] for name, trace in traces.items()}
    ess = {name: float(az.ess(trace[None], method="bulk")) for name, trace in kept.items()}
    slowest = min(ess, key=ess.get)
    beagle = re.search(r"Impl Name\s*:\s*(\S+)", output)
    return MrBayesRun(
        cpu_seconds, ess[slowest], slowest, generations, len(kept[slowest]), beagle and beagle[1]
    )


def _children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _parameters(path):
    _, header, *rows = path.read_text().splitlines()
    columns = zip(header.split(), np.loadtxt(rows, ndmin=2).T, strict=True)
    return {name: column for name, column in columns if name.lower() not in ("gen", "lnl", "lnpr")}


def _branch_lengths(path, tree):
    """A trace for each edge of the tree. MrBayes numbers the taxa from 1 and may hang the tree anywhere."""
    numbers = [str(number + 1) for number in range(len(tree.taxa))]
    splits = _splits(Tree(numbers, tree.parent, tree.lengths))
    columns, draws = {}, []
    for newick in re.findall(r"\[&U\] (.*;)", path.read_text()):
        # Only the lengths change between most draws, so each distinct layout is parsed once.
        layout = re.sub(r":[^,)]+", ":{}", newick)
        lengths = re.findall(r":([^,)]+)", newick)
        if layout not in columns:
            numbered = read_tree(layout.format(*range(len(lengths))), taxa=numbers)
            position = dict(zip(_splits(numbered), numbered.lengths.astype(int), strict=True))
            columns[layout] = [position[split] for split in splits]
        draws.append(np.array(lengths, float)[columns[layout]])
    labels = (f"branch_length[{label}]" for label in tree.edge_labels)
    return dict(zip(labels, np.transpose(draws), strict=True))


def _splits(tree):
    """For each edge, the side without the first taxon."""
    everyone = frozenset(tree.taxa)
    return [everyone - set(clade) if tree.taxa[0] in clade else frozenset(clade) for clade in tree.clades]
