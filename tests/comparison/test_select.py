import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayeslie as bl
from bayeslie.catalogue.nesting import nesting_order


def worst_inversion(table):
    order = nesting_order([bl.parse_model(label) for label in table.index])
    logs = table["log_likelihood"].to_numpy()
    return (logs[:, None] - logs)[order].max()


def test_every_fit_of_teleost_reaches_iqtree(real_data):
    table = bl.select(real_data / "teleost.fasta", "lie", tree=real_data / "teleost.nwk")
    ours = {bl.parse_model(label): value for label, value in table["log_likelihood"].items()}
    lines = (Path(__file__).parents[1] / "reference/iqtree_teleost.tsv").read_text().splitlines()
    gaps = [
        ours[bl.parse_model(name)] - float(value) for name, value in csv.reader(lines[1:], delimiter="\t")
    ]
    assert len(gaps) == 396
    assert min(gaps) > -0.05
    assert worst_inversion(table) < 0.01


def test_no_model_scores_below_one_nested_in_it(small):
    table = bl.select(
        small[0], "all,joint,HKY+R2,GTR+R3,GTR+G3,GTR+I2,GTR+f0", tree=small[1], rates=["", "+I"]
    )
    assert table["converged"].all()
    assert worst_inversion(table) < 0.01
    assert table["bic"].is_monotonic_increasing
    relative = np.exp((table["aicc"].min() - table["aicc"]) / 2)
    np.testing.assert_allclose(table["aicc_weight"], relative / relative.sum())
    assert table.loc["HKY+I", "aic"] == pytest.approx(
        bl.fit_ml(small[0], "HKY+I", tree=small[1]).aic, abs=0.01
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*only gaps")
@pytest.mark.parametrize(
    "name", ["primates", "cormorants", "buttercups", "ratites", "yeast", "thermus_16s", "ds4"]
)
def test_no_nested_pair_is_inverted_on_real_data(real_data, name):
    tree = None if name == "ratites" else real_data / f"{name}.nwk"
    table = bl.select(real_data / f"{name}.fasta", "all,joint", tree=tree)
    assert table["converged"].all()
    assert worst_inversion(table) < 0.01


def test_the_protocol_of_woodhams_gives_their_table_4(real_data):
    table = bl.select(real_data / "cormorants.fasta", "HKY,TN,K81u,RY8.8,TIM", protocol="woodhams")
    assert list(table.index[:5]) == [f"{name}+I+G8" for name in ("HKY", "TN", "K81u", "RY8.8", "TIM")]
    # RY8.8 also depends on the paper's root, which is not published.
    reversible = table["bic"].iloc[[1, 2, 4]] - table["bic"].iloc[0]
    np.testing.assert_allclose(reversible, [6.5, 6.8, 13.3], atol=0.3)


def test_ranks_are_taken_under_each_alignments_best_rates():
    one = pd.DataFrame({"bic": {"HKY+G4": 1, "JC": 2, "GTR+G4": 3, "JC+G4": 4}})
    two = pd.DataFrame({"bic": {"1.1": 1, "HKY": 2, "GTR": 3}})
    summary = bl.rank_summary({"one": one, "two": two})
    assert summary["median_rank"].to_dict() == {"HKY": 1.5, "JC": 2, "GTR": 2.5}
    assert summary["frequency_df"].tolist() == [3, 0, 3]


def test_a_failed_fit_is_flagged_and_the_rest_go_on(small, monkeypatch):
    from bayeslie.inference.ml import many

    fit = many.fit
    monkeypatch.setattr(
        many, "fit", lambda problem, nested: fit(problem, nested) if problem.model.name != "HKY" else 1 / 0
    )
    with pytest.warns(bl.ConvergenceWarning, match="HKY is not ranked: failed: division by zero"):
        table = bl.select(small[0], "JC,HKY,GTR", tree=small[1], cores=1)
    assert table.index[-1] == "HKY"
    assert table["bic"].count() == 2 and table["bic_weight"].isna().all()
    assert table.attrs["verdict"].startswith("The winner is not known")
