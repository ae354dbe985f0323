"""No model's maximum is under that of a model that it holds, though each is fitted alone."""

import itertools

import numpy as np
import pytest

import bayeslie as bl
from bayeslie.catalogue.nesting import nesting_order
from bayeslie.likelihood.embedding import embed

APES = {"apes": ["Homo_sapiens", "Hylobates"]}
CHAIN = ("GTR", "RBH", "SBH", "BH")


def by_codon(model, **options):
    return bl.Partitioned("codon", model, **options)


FAMILIES = {
    "joint": [f"{base}{rates}" for base in CHAIN for rates in ("+G4", "+I+G4", "+R2")],
    "mixtures": [
        *("HKY", "HKY+G4", "HKY+R2", "GTR+G4", "MIX{HKY,HKY}", "MIX{HKY,HKY}*R2", "MIX{HKY,HKY}*G2"),
        *("MIX{HKY,HKY}+G4", "MIX{HKY,GTR}+G4", "MIX{HKY+G4,HKY+G4}", "MIX{HKY,HKY,RY8.8}+G4"),
        *("MIX{HKY,HKY,HKY}+G4", "MIX{HKY,HKY}+G4+f0", "HKY+G4+f0", "RY8.8+G4"),
    ],
    "lineages": [
        *("HKY+G4", "MIX{HKY,HKY}+G4", "MIX{HKY,HKY}+G4+f0"),
        *(
            bl.Heterogeneous(model, groups, effect=effect)
            for model in ("HKY+G4", "MIX{HKY,HKY}+G4")
            for groups in (APES, "edges")
            for effect in ("tilt", "matrix")
        ),
    ],
    "parts": [
        *("HKY+G4", "RBH+G4", by_codon("HKY+G4"), by_codon("HKY+G4+f0"), by_codon("MIX{HKY,HKY}+G4")),
        *(by_codon("HKY+G4", branch_lengths=each) for each in ("linked", "unlinked")),
        *(
            by_codon("HKY+G4", link=each)
            for each in ("frequencies", "site_rates", ["frequencies", "site_rates"])
        ),
        *(by_codon(bl.Heterogeneous("HKY+G4", groups)) for groups in (APES, "edges")),
        *(by_codon(base + rates) for base in CHAIN for rates in ("+G4", "+I")),
    ],
    "joint mixtures": [*(f"{base}+G4" for base in CHAIN), *(f"MIX{{{base},{base}}}+G4" for base in CHAIN)],
}


@pytest.mark.parametrize(
    "family", [pytest.param(name, marks=[pytest.mark.slow] * (name == "joint mixtures")) for name in FAMILIES]
)
def test_maxima_rise_along_the_nesting(primates, primate_tree, family):
    fits = [bl.fit_ml(primates, model, tree=primate_tree) for model in FAMILIES[family]]
    order = nesting_order([fit.problem.model for fit in fits]) & ~np.eye(len(fits), dtype=bool)
    assert (order.any(axis=0) | order.any(axis=1)).all()
    pairs = [(fits[inner], fits[outer]) for inner, outer in np.argwhere(order)]
    assert [(a.model, b.model) for a, b in pairs if b.log_likelihood < a.log_likelihood - 0.01] == []
    # A claim of nesting is proved by values of the outer model that have the inner one's likelihood.
    for inner, outer in pairs:
        if all(part.model.has_time for part in outer.problem.parts):
            values = embed(outer.problem, inner.problem, inner.values)
            assert outer.problem.log_likelihood(values) == pytest.approx(inner.log_likelihood, abs=0.01), (
                f"{inner.model} in {outer.model}"
            )


@pytest.mark.parametrize("rates", ["", "+I2", "+G4", "+I+R3", "*R2"])
def test_the_chain_from_gtr_to_bh_is_nested_under_every_site_model(rates):
    order = nesting_order([bl.parse_model(base + rates) for base in CHAIN])
    assert order.tolist() == [[inner <= outer for outer in range(4)] for inner in range(4)]


def test_joint_matrices_are_not_nested_in_rate_matrices():
    for base, rates in itertools.product(CHAIN[1:], ("+G4", "+R2")):
        assert not nesting_order([bl.parse_model(base), bl.parse_model(base + rates)])[0, 1]
