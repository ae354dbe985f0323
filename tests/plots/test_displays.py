import html
import re
import subprocess
import sys

import bayeslie as bl

MARKUP = "<img src=x>"
OWN_TAGS = {"div", "p", "strong", "span", "table", "thead", "tbody", "tr", "th", "td", "svg", "path", "text"}


def read(shown):
    """The text of an object's HTML, in which only our own elements may occur."""
    page = shown._repr_html_()
    assert set(re.findall(r"<(\w+)", page)) <= OWN_TAGS
    return html.unescape(re.sub("<[^>]*>", "", page))


def test_names_are_shown_as_text(marked, grouped, rooting):
    for shown in (marked, grouped, grouped.tree, rooting):
        assert marked.taxa[1] in read(shown)
    for shown in (
        bl.Partitioned({MARKUP: "1-10"}, {MARKUP: "JC"}, label=MARKUP),
        bl.Heterogeneous("HKY", {MARKUP: [MARKUP, "b"]}, edges={"x": MARKUP}),
        bl.Prior(MARKUP, **{MARKUP: 1}),
    ):
        assert read(shown).count(MARKUP) >= 2


def test_results_show_their_numbers(compared, grouped, rooting, unconverged):
    assert f"{compared.table['elpd'].iloc[0]:.1f}" in read(compared)
    assert "JC is not ranked" in read(unconverged)
    assert f"{grouped.log_likelihood:.3f}" in read(grouped)
    assert f"{grouped.parameters['rate_matrix'].values[1, 2, 3]:.4f}" in read(grouped)
    assert rooting.verdict in read(rooting)


def test_a_model_says_what_it_is():
    assert repr(bl.parse_model("sbh")) == "<Model SBH: not reversible, 3 parameters and 9 for each edge>"
    assert "Lie Markov" in read(bl.parse_model("RY8.8+G4"))


def test_a_tree_prints_as_an_outline():
    assert [re.sub("─+", "─", line).split() for line in str(bl.read_tree("((a,b),c);")).splitlines()[1:]] == [
        ["┬─", "c"],
        ["└─┬─", "a"],
        ["└─", "b"],
    ]


def test_large_data_are_cut_short(primates):
    assert str(primates).splitlines()[1].split()[1] == primates.sequences[primates.taxa[0]][:60]
    assert "The first 60 sites" in read(primates)
    star = bl.read_tree(f"({','.join(f't{number}' for number in range(2000))});")
    assert len(str(star)) + len(star._repr_html_()) < 500


def test_displays_of_data_load_nothing_heavy():
    program = (
        "import sys, bayeslie as bl; bl.datasets.primates()._repr_html_(); "
        "bl.parse_model('JC')._repr_html_(); print({'pandas', 'numba', 'matplotlib'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
