"""Posteriors with two peaks, and the memory of their runs."""

import functools

import numpy as np
import pytest
from scipy.special import expit

import bayeslie as bl
from bayeslie.inference.trees import archive, spr
from bayeslie.inference.trees.sampling import _threads_that_fit
from bayeslie.inference.verdict import diagnosed_afresh
from bayeslie.limits import LIMITS
from bayeslie.results.recover import recover

pytestmark = pytest.mark.filterwarnings("ignore::bayeslie.ConvergenceWarning")

TREES = (
    "((Homo_sapiens,Pan),(M_mulatta,Macaca_fuscata),Lemur_catta);",
    "((Homo_sapiens,Macaca_fuscata),(M_mulatta,Pan),Lemur_catta);",
)
GENES = {"one": "1-898", "two": "899-1792"}
MODELS = {
    "HKY": "HKY",
    "HKY+G4": "HKY+G4",
    "HKY by gene": bl.Partitioned(GENES, "HKY"),
    "HKY+G4 by gene": bl.Partitioned(GENES, "HKY+G4"),
}


@functools.cache
def conflict():
    """The second gene is the first with two taxa exchanged, and four constant sites fewer."""
    rows = dict(bl.datasets.primates().take(bl.read_tree(TREES[0]).taxa).sequences)
    other = rows | {"Pan": rows["Macaca_fuscata"], "Macaca_fuscata": rows["Pan"]}
    dropped = [at for at, column in enumerate(zip(*rows.values(), strict=True)) if len({*column}) == 1][:4]
    return bl.read_alignment(
        {name: rows[name] + "".join(np.delete([*other[name]], dropped)) for name in rows}
    )


@functools.cache
def exact_support(name):
    first, second = (bl.evidence(bl.sample(conflict(), MODELS[name], tree=at, random_seed=1)) for at in TREES)
    return expit(first.log_evidence - second.log_evidence)


def support(result):
    return bl.split_support(result)["support"].get("M_mulatta,Macaca_fuscata", 0.0)


def test_runs_cross_between_peaks_whose_parameters_differ():
    result = bl.sample_trees(conflict(), MODELS["HKY+G4 by gene"], draws=150, tune=60, random_seed=1)
    assert result.attrs["n_peaks"] == 2
    assert np.count_nonzero(np.diff(result["sample_stats"]["peak"]), axis=1).min() > 5


def test_runs_that_agree_on_one_of_two_peaks_have_not_converged(monkeypatch):
    monkeypatch.setattr(archive.Archive, "propose", lambda *_: None)
    result = bl.sample_trees(conflict(), MODELS["HKY by gene"], draws=30, tune=10, chains=3, random_seed=1)
    # The first and the third run start on the same peak.
    same = result.isel(chain=[0, 2])
    assert support(same) in (0, 1)
    verdict = diagnosed_afresh(recover(same)).attrs["verdict"]
    assert "no run crossed into 2 of the 2 high peaks" in verdict


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 9))
@pytest.mark.parametrize("name", MODELS)
def test_two_peaks_have_their_exact_odds(name, seed):
    result = bl.sample_trees(conflict(), MODELS[name], random_seed=seed)
    assert support(result) == pytest.approx(exact_support(name), abs=0.05)


def test_partial_likelihoods_are_held_once_a_thread_and_the_limit_counts_each(monkeypatch):
    made, make = [], spr.Buffers
    monkeypatch.setattr(spr, "Buffers", lambda *arguments: made.append(make(*arguments)) or made[-1])
    problem = recover(bl.sample_trees(conflict(), "JC", draws=2, tune=2, cores=1, random_seed=1)).problem
    assert len(made) == 1
    size, limit = made[0].partials.rows.nbytes, "bytes of partial likelihoods in a search of trees"
    monkeypatch.setitem(LIMITS, limit, 2 * size)
    assert _threads_that_fit(problem, 4) == 2
    monkeypatch.setitem(LIMITS, limit, size // 2)
    with pytest.raises(bl.InputError, match="past the limit"):
        bl.sample_trees(conflict(), "JC")
