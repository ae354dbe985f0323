import itertools

import arviz as az
import numpy as np
import pytest
import twin
from scipy import stats

import bayeslie as bl
from bayeslie.inference.shifts.groups import regimes


def assert_mean(draws, expected):
    error = draws.std() / np.sqrt(az.ess(draws.astype(float), method="mean"))
    assert draws.mean() == pytest.approx(expected, abs=4 * error + 0.003)


def test_the_search_beats_the_papers_best_assignment(real_data):
    data = {
        "alignment": real_data / "hominoid_nd5_12.fasta",
        "tree": real_data / "hominoid_best.nwk",
        "outgroup": "Msyl",
    }
    best = bl.find_shifts(model="GTR+I2", criterion="aicc", site_model=None, **data)
    assert best.aicc <= 7190.40
    again = bl.fit_ml(model=bl.Heterogeneous("GTR+I2", edges=best.groups), **data)
    assert again.aicc == pytest.approx(best.aicc, abs=0.05)


@pytest.mark.parametrize("model", ["F81", pytest.param("RY5.6b+G4", marks=pytest.mark.slow)])
def test_with_the_likelihood_off_the_jumps_return_the_prior(small, model):
    result = bl.sample_shifts(small[0], model, tree=small[1], p_no_shift=0.2, prior_only=True, random_seed=1)
    posterior, chance = result["posterior"], 1 - 0.2 ** (1 / 8)
    for count in range(4):
        assert_mean(posterior["n_shifts"].values == count, stats.binom.pmf(count, 8, chance))
    for edge in range(8):
        assert_mean(posterior["shift"].values[..., edge], chance)
    assert_mean(posterior["tree_length"].values < 10, stats.expon.cdf(1))
    if model == "F81":
        assert_mean(posterior["frequencies"].values[..., 0, 0] < 0.1, stats.beta.cdf(0.1, 1, 3))


@pytest.mark.slow
def test_the_jumps_match_enumeration_by_evidence():
    alignment = {
        "a": "GGCGCAGCGGTCGCAAGCCG" * 2,
        "b": "GACTCAGTGGTCGTAAGACG" * 2,
        "c": "AACTTAGTGATCGTAATACA" * 2,
    }
    tree = bl.read_tree("((a,b),c);")
    options = {"tree": tree, "priors": {"branch_length": bl.Prior("Exponential", lam=5)}, "random_seed": 1}
    sets = np.array(list(itertools.product([0, 1], repeat=4)))
    evidence = []
    for shifts in sets:
        edges = {}
        for group, label in zip(regimes(tree, tuple(np.flatnonzero(shifts))), tree.edge_labels, strict=True):
            edges.setdefault(f"shift{group}" if group else "background", []).append(label)
        evidence.append(
            bl.evidence(bl.sample(alignment, bl.Heterogeneous("F81", edges=edges), **options)).log_evidence
        )
    chance = 1 - 0.3**0.25
    weights = np.exp(evidence - np.max(evidence)) * (chance / (1 - chance)) ** sets.sum(axis=1)
    drawn = bl.sample_shifts(alignment, "F81", p_no_shift=0.3, draws=2000, **options)["posterior"][
        "shift"
    ].values
    for shifts, probability in zip(sets, weights / weights.sum(), strict=True):
        assert_mean((drawn == shifts).all(axis=-1), probability)


def test_a_clear_shift_is_found_and_the_result_can_be_checked():
    tree = bl.read_tree("(((a:0.2,b:0.2):0.2,c:0.2):0.1,(d:0.2,e:0.2):0.1);")
    edge, usual = tree.edge_of(["a", "b"]), np.full(4, 0.25)
    generators = [twin.normalised(np.tile(pi, (4, 1))) for pi in (usual, np.array([0.1, 0.4, 0.4, 0.1]))]
    alignment = twin.evolve(
        np.random.default_rng(1), tree, [generators[g] for g in regimes(tree, (edge,))], usual, 2000
    )
    assert bl.find_shifts(alignment, "F81", tree=tree).groups["shift1"] == ["a", "b", "mrca(a,b)"]
    result = bl.sample_shifts(alignment, "F81", tree=tree, random_seed=1)
    np.testing.assert_allclose(
        result["posterior"]["shift"].mean(("chain", "draw")), np.arange(8) == edge, atol=0.1
    )
    assert bl.predictive_checks(result)["summary"]["passed"].all()
    with pytest.raises(bl.InputError, match="jumps"):
        bl.evidence(result)


def test_chains_find_a_pair_of_shifts_at_the_root_that_the_search_misses(primates):
    """By importance sampling, these three shifts are over 1000 times as likely as the one that BIC finds."""
    tree = bl.read_tree("(Tarsius_syrichta,(Lemur_catta,(Saimiri_sciureus,(Pongo,Homo_sapiens))));")
    options = {"tree": tree, "share": "exchangeabilities", "site_model": None, "random_seed": 1}
    result = bl.sample_shifts(primates.take(tree.taxa), "HKY+G4", **options)
    assert result.attrs["converged"]
    assert result["posterior"]["shift"].isel(edge=list(tree.children[-1])).mean() > 0.99
