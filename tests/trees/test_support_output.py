"""Measures of support reach every place where a tree is written or drawn."""

import json

import dendropy
import numpy as np
import pandas as pd
import pytest

import bayeslie as bl
from bayeslie.cli import main
from bayeslie.results.fit import TreeFit

HOMININES, HUMAN_AND_CHIMP = ["Homo_sapiens", "Pan", "Gorilla"], ["Homo_sapiens", "Pan"]


@pytest.fixture(scope="module")
def fit(primates):
    apes = primates.take(["Pongo", "Hylobates", *HOMININES])
    return bl.fit_ml(apes, "JC", tree="(Pongo,Hylobates,((Homo_sapiens,Pan),Gorilla));")


def supported(fit, **pairs):
    supports = {name: np.full(fit.tree.n_edges, np.nan) for name in pairs}
    for name, pair in pairs.items():
        supports[name][[fit.tree.edge_of(HUMAN_AND_CHIMP), fit.tree.edge_of(HOMININES)]] = pair
    return TreeFit.of(fit, ((fit.tree, fit.log_likelihood),), supports)


@pytest.fixture(scope="module")
def best(fit):
    return supported(fit, site_concordance=(0.4, np.nan), ultrafast_bootstrap=(0.7, 1), sh_alrt=(0.25, 0.99))


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["sh_alrt", "ultrafast_bootstrap", "bootstrap"], "bootstrap"),
        (["sh_alrt", "ultrafast_bootstrap"], "ultrafast_bootstrap"),
        (["site_concordance"], "site_concordance"),
        (["sh_alrt", "site_concordance"], None),
        ([], None),
    ],
)
def test_the_main_measure(fit, names, chosen, tmp_path):
    made = supported(fit, **{name: (0.1 * number, 1) for number, name in enumerate(names)})
    bl.save(made, tmp_path / "a.nc")
    loaded = bl.load(tmp_path / "a.nc")
    assert made.support_by_edge is made.supports.get(chosen)
    assert list(loaded.supports) == list(made.supports)
    np.testing.assert_equal(loaded.supports, made.supports)


def test_newick_joins_the_measures_in_the_order_of_iqtree(best, tmp_path):
    bl.export(best, tmp_path / "a.nwk")
    tree = dendropy.Tree.get(path=tmp_path / "a.nwk", schema="newick")
    labels = {len(node.leaf_nodes()): node.label for node in tree.internal_nodes()}
    assert labels == {2: "0.25/0.7/0.4", 3: "0.99/1/NA", 5: None}
    assert bl.read_tree(tmp_path / "a.nwk").to_newick() == best.tree.to_newick()


def test_the_other_exports_name_each_measure(best, tmp_path):
    for suffix in ("nex", "csv", "json"):
        bl.export(best, tmp_path / f"a.{suffix}")
    tree = dendropy.Tree.get(path=tmp_path / "a.nex", schema="nexus")
    found = tree.find_node_with_taxon_label("Pan").parent_node.annotations.values_as_dict()
    assert found == {
        "support": "0.7",
        "sh_alrt": "0.25",
        "ultrafast_bootstrap": "0.7",
        "site_concordance": "0.4",
    }
    assert (
        pd.read_csv(tmp_path / "a.csv", index_col=0).at["sh_alrt[mrca(Homo_sapiens,Pan)]", "estimate"] == 0.25
    )
    record = json.loads((tmp_path / "a.json").read_text())
    assert record["support"] == ["sh_alrt", "ultrafast_bootstrap", "site_concordance"]
    assert ")0.25/0.7/0.4:" in record["tree"]


def test_pictures_and_text_say_which_is_which(best, fit):
    legend = "support: sh_alrt/ultrafast_bootstrap/site_concordance"
    ax = bl.plot_tree(best).axes[0]
    assert [each.get_text() for each in ax.texts] == ["0.25/0.70/0.40", "0.99/1.00/NA"]
    assert ax.get_xlabel().endswith(legend)
    assert [each.get_text() for each in bl.plot_tree(best, support="sh_alrt").axes[0].texts] == [
        "0.25",
        "0.99",
    ]
    assert legend in best._repr_html_() and ">0.25/0.70/0.40<" in best._repr_html_()
    assert str(best).split("\n")[-2].split() == ["mrca(Homo_sapiens,Pan)", "0.250", "0.700", "0.400"]
    for result in (best, fit):
        with pytest.raises(bl.InputError, match="support"):
            bl.plot_tree(result, support="bootstrap")


@pytest.fixture
def files(fit, tmp_path):
    (tmp_path / "a.fasta").write_text(fit.problem.sites.alignment.to_fasta())
    (tmp_path / "c.nwk").write_text("((Pan,Pongo),(Gorilla,Hylobates));")
    return ["tree", str(tmp_path / "a.fasta"), "--model", "JC", "--cores", "1"]


def test_the_command_line_searches_with_every_measure(files, tmp_path, capsys):
    options = [
        "--ml",
        "--bootstrap",
        "2",
        "--ultrafast-bootstrap",
        "100",
        "--sh-alrt",
        "100",
        "--site-concordance",
        "10",
    ]
    paths = ["--checkpoint", str(tmp_path / "run.nc"), "--output", str(tmp_path / "best.nc")]
    assert main([*files, *options, "--no-refine-bootstrap", "--outgroup", "Hylobates", *paths]) == 0
    *_, legend, newick = capsys.readouterr().out.splitlines()
    best = bl.load(tmp_path / "best.nc")
    assert legend == "support: sh_alrt/bootstrap/ultrafast_bootstrap/site_concordance"
    assert newick == best.tree.to_newick(best.supports, quote_underscores=False)
    assert best.support_table.notna().sum().tolist() == [2] * 4 and (tmp_path / "run.nc").exists()
    alone = bl.site_concordance(tmp_path / "a.fasta", best.tree)["concordance"]
    np.testing.assert_allclose(best.supports["site_concordance"], alone)


@pytest.mark.parametrize("options", ["--ml", "--draws 10 --tune 10 --chains 1 --seed 1"])
def test_the_command_line_takes_a_constraint(files, options, tmp_path, capsys):
    main([*files, *options.split(), "--constraint", str(tmp_path / "c.nwk"), "--json"])
    tree = bl.read_tree(json.loads(capsys.readouterr().out)["tree"])
    assert tree.pruned_to(["Pan", "Pongo", "Gorilla", "Hylobates"]).unrooted().splits[-1] == 0b1100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--sh-alrt 100", "--sh-alrt needs --ml"),
        ("--ml --draws 9", "--draws does not go with --ml"),
        ("--ml --no-refine-bootstrap", "needs --ultrafast-bootstrap"),
        ("--ml --site-concordance -1", "site_concordance must be"),
    ],
)
def test_misplaced_flags_are_refused(files, options, message, capsys):
    assert main([*files, *options.split()]) == 2
    assert message in capsys.readouterr().err
