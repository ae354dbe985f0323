"""Models in which sites and lineages both differ converge at default settings."""

import pytest

import bayeslie as bl

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("name", ["primates", "carnivores20"])]


def study(real_data, name):
    return {"alignment": real_data / f"{name}.fasta", "tree": real_data / f"{name}.nwk"}


@pytest.mark.parametrize("model", ["MIX{HKY,HKY}+G4", "BH+G4"])
def test_two_seeds_converge_to_one_posterior(real_data, name, model):
    results = [bl.sample(model=model, **study(real_data, name), random_seed=seed) for seed in (2, 3)]
    assert all(each.attrs["converged"] for each in results)
    one, other = (each["posterior"]["tree_length"] for each in results)
    assert abs(one.mean() - other.mean()) < 0.25 * one.std()


def test_shifts_over_codon_positions(real_data, name):
    options = study(real_data, name) | {"model": "HKY+G4", "partitions": "codon", "site_model": None}
    results = [bl.sample_shifts(**options, random_seed=seed) for seed in (3, 4)]
    assert all(each.attrs["converged"] for each in results)
    one, other = (each["posterior"]["shift"].mean(("chain", "draw")) for each in results)
    assert abs(one - other).max() < 0.1
