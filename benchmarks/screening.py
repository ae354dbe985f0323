"""Whether screening drops a model that a full run puts first, or gives over 1% of the probability."""

import warnings

import numpy as np
import truths
from common import Row, cpu_seconds, read

import bayeslie as bl
from bayeslie.inference.runtime.workers import Workers
from bayeslie.progress import silent

BASES = ["JC", "F81", "K80", "HKY", "TN", "K81u", "TIM", "SYM", "GTR", "RY3.3b", "RY5.6b", "RY8.8", "12.12"]
MODELS = [
    *(base + rates for base in BASES for rates in ("", "+G4")),
    *("HKY+I", "HKY+I+G4", "GTR+I2+G4", "HKY+R3", "HKY+G4+f0", "MIX{K80,HKY}+G4", "BH"),
    bl.Partitioned("codon", "HKY+G4"),
]
REAL = [
    *("primates", "teleost", "thermus_16s", "hominoid_nd5", "hominoid_nd5_12", "ratites", "buttercups"),
    *("cormorants", "ds1", "ds3", "geckos", "laurasiatherian", "carnivores20", "spiders", "yeast"),
]
JC = (1 - 4 * np.eye(4)) / 3
MOST_TAXA, MOST_SITES = 9, 1500
TRUTHS = ["JC", "K80+G4", "HKY", "HKY+I", "TN+G4", "GTR+G4", "RY5.6b+G4", "12.12", "HKY+R3"]


def close_relatives(seed):
    """Nearly all of the change is on one edge, where the composition shifts."""
    tree = bl.read_tree("((a:1,b:1):1,(c:1,d:1):1,((e:1,f:1):1,((g:1,h:1):1,(i:1,z:70):1):1):1);")
    usual = bl.simulate(tree.with_lengths(tree.lengths * 7e-4), 1500, rate_matrix=JC, random_seed=seed)
    generator, states = np.random.default_rng(seed), usual.states.copy()
    row, changed = usual.taxa.index("z"), generator.random(1500) < 0.06
    states[row, changed] = generator.choice([1, 2, 4, 8], changed.sum(), p=[0.05, 0.45, 0.45, 0.05])
    return bl.Alignment(usual.taxa, states)


def alignments():
    for name in REAL:
        whole = read(name)
        step = -(-whole.n_taxa // MOST_TAXA)
        yield name, whole.take(whole.taxa[::step]).take_sites(range(min(whole.n_sites, MOST_SITES)))
    primates = bl.datasets.primates()
    for seed, model in enumerate(TRUTHS):
        fit = bl.fit_ml(primates.take(primates.taxa[seed % 3 :: 2]), model)
        yield model, fit.simulate((150, 600, 3000)[seed % 3], random_seed=seed)
    for kind in truths.KINDS:
        yield kind, truths.simulate(kind, 600, 0).take(truths.TREE.taxa[:8])
    for seed in range(3):
        yield f"close relatives {seed}", close_relatives(seed)


def both(alignment):
    """The models that mattered, those of them that were dropped, the number sampled, and the two times."""
    options = {"cores": 1, "random_seed": 1, "progressbar": False}
    with warnings.catch_warnings(action="ignore"):
        (full_seconds, full), (seconds, screened) = (
            cpu_seconds(lambda screen=screen: bl.compare(alignment, MODELS, screen=screen, **options))
            for screen in (False, True)
        )
    evidence = full.table["log_evidence"].dropna()
    odds = np.exp(evidence - evidence.max())
    mattered = {full.table.index[0], *odds.index[odds > 0.01 * odds.sum()]}
    return len(mattered), sorted(mattered - set(screened.fits)), len(screened.fits), seconds, full_seconds


def rows():
    names, data = zip(*alignments(), strict=True)
    mattered, dropped, sampled, seconds, full_seconds = zip(
        *Workers().map(both, [(each,) for each in data], silent()), strict=True
    )
    yield Row(f"models that mattered, in {len(names)} alignments", sum(mattered), unit="")
    lost = "; ".join(f"{name}: {own}" for name, own in zip(names, dropped, strict=True) if own)
    yield Row(f"those that screening dropped {lost}", sum(map(len, dropped)), unit="")
    yield Row("models sampled", sum(sampled), len(names) * len(MODELS), unit="")
    yield Row("time, beside that of full runs", sum(seconds), sum(full_seconds))
