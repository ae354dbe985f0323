"""A table of models in which every kind of each part meets the other parts. They suit the fixture `small`."""

from bayeslie import Heterogeneous, Partitioned
from bayeslie.inference.mcmc.density import LogPosterior

HALVES = {"a": "1-60", "b": "61-150"}
THIRDS = {"a": "1-50", "b": "51-100", "c": "101-150"}
CLADE = {"one": "t1"}
EVERYTHING = ("exchangeabilities", "frequencies", "site_rates")

SITE_MODELS = [
    *("GTR+I2+G4", "RY5.6b+R3", "HKY+F+I+f0", "TN93+ASC+G2"),
    *("MIX{HKY,HKY,RY8.8}+G4", "MIX{HKY,HKY}+I*R2", "MIX{K80,F81}*G2", "MIX{HKY+F,GTR+F}+I2+R2"),
    *("MIX{HKY+G4,HKY+G4}", "MIX{JC+I2,RY3.4+R2}+f0", "MIX{F81,HKY}+ASC+f0"),
]
JOINT = [
    *("RBH", "SBH+I", "BH+I2", "RBH+G4", "SBH+I2+R2", "BH+I+G2", "BH+ASC+G2"),
    *("MIX{RBH,RBH}", "MIX{SBH,SBH}+G2", "MIX{BH+G2,BH+G2}"),
]
HETEROGENEOUS = [
    Heterogeneous("HKY+G2", CLADE),
    Heterogeneous("RY5.6b+I", "edges"),
    Heterogeneous("GTR", "edges", "frequencies"),
    Heterogeneous("K80+f0", CLADE, effect="tilt"),
    Heterogeneous("MIX{HKY,RY3.4}+G2", CLADE),
    Heterogeneous("MIX{HKY+G2,HKY+G2}+f0", CLADE),
    Heterogeneous("MIX{F81,F81}+I", "edges"),
    Heterogeneous("MIX{HKY,JC}+f0", CLADE, effect="matrix"),
    Heterogeneous("MIX{HKY,HKY}*R2", "edges", "exchangeabilities", effect="matrix"),
]
PARTITIONED = [
    Partitioned(HALVES, {"a": "HKY+G2+f0", "b": "RY3.3b+I"}),
    Partitioned(THIRDS, "HKY+I+R2", link={"exchangeabilities": ["a", "b"], "site_rates": ["a", "b", "c"]}),
    Partitioned(HALVES, "RY5.6b+G2", link=EVERYTHING, branch_lengths="linked"),
    Partitioned(HALVES, {"a": "GTR+F", "b": "12.12"}, branch_lengths="unlinked"),
    Partitioned(HALVES, {"a": "MIX{HKY,F81}+G2", "b": "MIX{K80,K80}*R2"}),
    Partitioned(HALVES, "MIX{HKY,HKY}", link="frequencies", branch_lengths="unlinked"),
    Partitioned(HALVES, "BH+G2"),
    Partitioned(HALVES, "SBH+I2"),
    Partitioned(THIRDS, {"a": "HKY", "b": "RBH+G2", "c": "BH+I"}),
    Partitioned(HALVES, Heterogeneous("HKY+G2", "edges")),
    Partitioned(HALVES, Heterogeneous("HKY+f0", CLADE)),
    Partitioned(HALVES, Heterogeneous("HKY", CLADE, effect="matrix"), link="exchangeabilities"),
    Partitioned(HALVES, {"a": Heterogeneous("RY3.4", "edges"), "b": "K80"}),
    Heterogeneous(Partitioned(HALVES, {"a": "MIX{HKY,HKY}", "b": "JC+I"}, branch_lengths="unlinked"), CLADE),
]
COMBINATIONS = [*SITE_MODELS, *JOINT, *HETEROGENEOUS, *PARTITIONED]


def data_for(model, alignment):
    return alignment.variable_sites() if "ASC" in str(model) else alignment


def random_values(problem, generator):
    density = LogPosterior(problem, problem.start)
    return density.values(generator.normal(0, 0.5, density.size))
