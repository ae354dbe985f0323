"""Mixtures, and parts with lengths of their own, against IQ-TREE 3 and against the plain twin."""

import json
from pathlib import Path

import numpy as np
import pytest
import twin

import bayeslie as bl

IQTREE = json.loads((Path(__file__).parents[1] / "reference/iqtree_mixtures.json").read_text())


@pytest.mark.parametrize("case", IQTREE["fixed"], ids=lambda case: case["model"])
def test_at_fixed_values_the_likelihood_is_iqtrees(primates, case):
    fixed = case["fixed"] | {"branch_length": "tree"}
    fit = bl.fit_ml(primates, case["model"], tree=IQTREE["tree"], fixed=fixed)
    assert fit.log_likelihood == pytest.approx(case["log_likelihood"], abs=1e-3)
    assert fit.n_parameters == 0


@pytest.mark.parametrize("case", IQTREE["fitted"], ids=lambda case: case["model"])
def test_a_string_has_iqtrees_count_and_at_least_its_maximum(primates, case):
    fit = bl.fit_ml(primates, case["model"], tree=IQTREE["tree"])
    assert fit.n_parameters == case["n_parameters"]
    assert fit.converged and fit.log_likelihood > case["log_likelihood"] - 0.01


@pytest.mark.parametrize("lengths", IQTREE["parts"])
def test_parts_have_the_lengths_of_iqtrees_three_options(primates, lengths):
    model, theirs = bl.Partitioned("codon", "HKY+G4", branch_lengths=lengths), IQTREE["parts"][lengths]
    fit = bl.fit_ml(primates, model, tree=IQTREE["tree"])
    assert fit.n_parameters == theirs["n_parameters"]
    assert 0 <= fit.log_likelihood - theirs["log_likelihood"] < 0.05


# From IQ-TREE 3.1.3, with -te NAME.nwk -m MIX+MF.
@pytest.mark.parametrize(
    ("name", "model", "maximum", "n_parameters"),
    [
        ("primates", "MIX{HKY+FO,TPM2,TIM2+FO,K3Pu+FO}+G4", -5626.9468, 42),
        ("teleost", "MIX{TIM2e,JC}+G4", -13886.7743, 24),
        pytest.param(
            "geckos", "MIX{TVM+FO,TIM2+FO,TPM3u+FO,TIM2+FO}+I+R4", -28372.118, 113, marks=pytest.mark.slow
        ),
    ],
)
def test_the_mixtures_that_iqtree_chooses_reach_its_maximum(real_data, name, model, maximum, n_parameters):
    fit = bl.fit_ml(real_data / f"{name}.fasta", model, tree=real_data / f"{name}.nwk")
    assert fit.converged and fit.log_likelihood >= maximum
    assert fit.n_parameters == n_parameters


def test_the_probabilities_of_components_follow_from_bayes_rule(primates, primate_tree):
    fit = bl.fit_ml(primates, "MIX{HKY+G4,F81+I}", tree=primate_tree)
    named, joint = fit.parameters, []
    for at, rates in enumerate(["gamma_shape", "p_invariant"]):
        tree = fit.tree.with_lengths(fit.tree.lengths * named["component_rate"].values[at])
        own = {name: named[f"{name}_c{at + 1}"].values for name in ("rate_matrix", rates)}
        joint.append(named["component_weights"].values[at] * np.exp(twin.site_logs(primates, tree, **own)))
    found = bl.component_probabilities(fit)
    np.testing.assert_allclose(found.T, joint / np.sum(joint, axis=0), atol=1e-9)
    assert found["site"][0] == 1 and found["component"].values.tolist() == [1, 2]


def test_a_site_has_the_components_of_its_own_part(primates, primate_tree):
    models = {"pos1": "MIX{HKY,HKY}", "pos2": "HKY", "pos3": "MIX{JC,K80,F81}"}
    found = bl.component_probabilities(bl.fit_ml(primates, models, partitions="codon", tree=primate_tree))
    np.testing.assert_allclose(found.sum("component"), 1)
    assert (found[::3, 2] == 0).all() and (found[1::3, 0] == 1).all() and (found[2::3, 2] > 0).all()
    with pytest.raises(bl.InputError, match="not a mixture"):
        bl.component_probabilities(bl.fit_ml(primates, "JC", tree=primate_tree))


def test_linked_parts_have_one_estimate(primates, primate_tree):
    link = {"exchangeabilities": ["pos1", "pos2"], "site_rates": ["pos1", "pos2", "pos3"]}
    fit = bl.fit_ml(primates, bl.Partitioned("codon", "HKY+G4", link=link), tree=primate_tree)
    assert fit.n_parameters == 38 - 1 - 2
    assert {"gamma_shape", "exchangeabilities_pos1_pos2", "exchangeabilities_pos3"} < set(fit.parameters)
    everything = bl.Partitioned("codon", "HKY+G4", link=[*link, "frequencies"], branch_lengths="linked")
    assert bl.fit_ml(primates, everything, tree=primate_tree).log_likelihood == pytest.approx(
        bl.fit_ml(primates, "HKY+G4", tree=primate_tree).log_likelihood, abs=1e-3
    )


@pytest.mark.parametrize(
    ("spelt", "name"),
    [
        ("mix{ hky , k2p }+g", "MIX{HKY,K80}+G4"),
        ("MIX{HKY,HKY}*R", "MIX{HKY,HKY}*R2"),
        ("HKY*G2", "MIX{HKY,HKY}*G2"),
        ("MIX{JC,HKY}+F", "MIX{JC,HKY+F}"),
        ("MIX{HKY}+G4", "HKY+G4"),
    ],
)
def test_spellings(spelt, name):
    assert bl.parse_model(spelt) == bl.parse_model(name)


HALVES = {"a": "1-400", "b": "401-898"}


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: "MIX{HKY,BH}", "all must be RBH, all SBH or all BH"),
        (lambda: "MIX{HKY,HKY", "one pair of braces"),
        (lambda: "MIX{HKY,MIX{JC,JC}}", "one pair of braces"),
        (lambda: "MIX{HKY:1:0.5,JC}", "after a colon"),
        (lambda: "MIX{HKY+G4,JC}+G4", "keep one"),
        (lambda: "MIX{HKY,JC}*R3", "one class for each"),
        (lambda: "MIX{HKY+f0,JC}", "put them after it"),
        (lambda: "MIX{HKY+I,JC}+ASC", "only variable sites were kept"),
        (lambda: f"MIX{{{','.join(['JC'] * 13)}}}", "at most 12"),
        (lambda: "SBH+G4+f0", "is stationary"),
        (lambda: "BH+ASC", "unless they have"),
        (lambda: bl.Heterogeneous("BH+G4", "edges"), "differ already"),
        (lambda: bl.Heterogeneous("MIX{JC,JC}", "edges", effect="matrix"), "nothing that could differ"),
        (lambda: bl.Heterogeneous("HKY", "edges", "frequencies", effect="tilt"), "cannot share"),
        (lambda: bl.Partitioned(HALVES, "BH", link="frequencies"), "cannot share frequencies"),
        (lambda: bl.Partitioned(HALVES, "RY8.8", link="frequencies"), "link both or neither"),
        (lambda: bl.Partitioned(HALVES, {"a": "HKY", "b": "GTR"}, link="exchangeabilities"), "differ"),
        (lambda: bl.Partitioned(HALVES, "HKY", link="site_rates"), "two of the parts must estimate"),
        (
            lambda: bl.Partitioned(
                HALVES, {"a": bl.Heterogeneous("HKY", "edges"), "b": bl.Heterogeneous("HKY", {"x": "Pan"})}
            ),
            "shared among parts",
        ),
    ],
)
def test_what_has_no_meaning_is_refused_with_the_reason(primates, primate_tree, make, reason):
    with pytest.raises(bl.InputError, match=reason):
        bl.fit_ml(primates, make(), tree=primate_tree)
