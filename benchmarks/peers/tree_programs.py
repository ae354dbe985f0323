"""MrBayes's default run over trees."""

import re
import tempfile
from collections import Counter
from pathlib import Path

from common import run
from peers.mrbayes import BEAGLE, data_block

import bayeslie as bl

BURN_IN = 0.25
SCRIPT = """begin mrbayes;
set autoclose=yes nowarnings=yes seed=1 swapseed=1;
{beagle}
{model}
mcmc ngen={generations} samplefreq=100 printfreq={generations} checkpoint=no mcmcdiagn=no filename=chain;
quit;
end;
"""


def mrbayes_splits(alignment, model, generations):
    """The CPU time of two runs of four chains, and each run's split frequencies by `Tree.splits`."""
    script = data_block(alignment) + SCRIPT.format(beagle=BEAGLE, model=model, generations=generations)
    numbers, runs = [str(number + 1) for number in range(alignment.n_taxa)], []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "run.nex").write_text(script)
        seconds = run("mb", "run.nex", cwd=folder).cpu_seconds
        for path in sorted(Path(folder).glob("chain.run*.t")):
            trees = re.findall(r"\[&U\] (.*;)", re.sub(r":[^,)]+", "", path.read_text()))
            kept, counts = trees[int(BURN_IN * len(trees)) :], Counter()
            for newick, count in Counter(kept).items():
                counts.update(dict.fromkeys(bl.read_tree(newick, taxa=numbers).splits, count / len(kept)))
            runs.append(counts)
    return seconds, runs
