import pytest
from input_helpers import INPUTS, marked, saved

from bayeslie.data import Tree, read_tree, read_trees
from bayeslie.errors import InputError

PLAIN = "((A:1.0,B:2.0):0.5,C:3.0);"
BEAST = """#NEXUS
Begin taxa; Dimensions ntax=3; Taxlabels A 'B' C ; End;
Begin trees;
\tTranslate
\t\t   1 C,
\t\t   2 'B',
\t\t   3 A
;
tree STATE_0 [&lnP=-12.5,joint=-3.0] = [&R] ((3[&loc="St. John's"]:[&rate=1.0]1.0,2:2E0)[&set={1,2}]:.5,1:3);
tree STATE_10 = [&W 1/2] [&U] ((1:1,2:2):0.5,3:3):0.0;
End;
begin figtree; set appearance.branchColorAttribute="User selection"; end;
"""


@pytest.mark.parametrize(
    "text",
    [
        "((A: 1, B : 2) : 5e-1 , C:+3.):0.1;",
        f'"{PLAIN}"\t\n',
        f"1\n{PLAIN}",
        f"#NEXUS\nbegin trees; tree a = (A,(B,C)); tree * b = {PLAIN} end;",
        "#NEXUS\nbegin taxa; taxlabels A B C; end; begin trees; tree t = ((1:1,2:2):0.5,3:3); end;",
    ],
)
def test_dialects(text, tmp_path):
    assert read_tree(saved(tmp_path, text)).to_newick() == PLAIN


@pytest.mark.parametrize(
    ("text", "inner", "root"),
    [
        ('(((A:1,B:2)95:0.25):0.25[80],"C":3)root;', "", "root"),
        (
            "3 1\n((A:1,B:2) '>.06<.08':0.5,C:3) @0.7;  // dated\n\n//end of file\nit's ((A,C),B);",
            "'>.06<.08'",
            "'@0.7'",
        ),
    ],
)
def test_dialects_with_inner_labels(text, inner, root, tmp_path):
    assert read_tree(saved(tmp_path, text)).to_newick() == f"((A:1.0,B:2.0){inner}:0.5,C:3.0){root};"


def test_many_trees(tmp_path):
    first, second = read_trees(saved(tmp_path, BEAST), "ABC")
    assert first.to_newick() == PLAIN
    assert second.to_newick() == "[&U] (A:3.0,(B:2.0,C:1.0):0.5);"
    assert len(read_trees(INPUTS / "err_t7.nwk")) == 2
    assert [tree.to_newick() for tree in read_trees([PLAIN, first]) + read_trees(first)] == [PLAIN] * 3
    with pytest.raises(InputError, match=r"input\.txt: tree 2: .*lacks 'C'"):
        read_trees(saved(tmp_path, f"{PLAIN}\n(A,B,D);"), "ABC")


def test_tips_take_the_spelling_of_the_alignment():
    taxa = ("caf\xe9", "a b", "a_b", "c_d", "e_f")
    tree = read_tree("((a_b,'c d'),'a b',e\xa0f,cafe\u0301);", taxa=taxa)
    assert (tree.taxa, tree.clades[-1]) == (taxa, ("a_b", "c_d"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(A:0,5,B:0,3);", "decimal comma"),
        ("(A:1,\nB:x,C);", "line 2: the branch length 'x'"),
        ("(A:1 B:2,C);", "expected ',' or"),
        ("(A,,B,C);", "no name"),
        ("(A,B),C);", "unbalanced"),
        ("(A,B,C)\n(A,C,B)", "several trees"),
        ("(A,B,C); done", "follows the ';'"),
        ("(A:1e999,B,C);", "finite"),
        ("(A);", "at least two taxa"),
        ("3 1\n((1,2),3);", "in place of the numbers"),
        ("3 2\n((A,B),C);", "declares 2 trees"),
        (">A\nACGT", "looks like an alignment"),
        ("#NEXUS\nbegin trees; translate 1 A, 2 B; tree t = (1,2,3);", "tip 3"),
        ("#NEXUS\nbegin trees; translate 1 A, 1 B; tree t = (1,2,3);", "key 1 twice"),
        (BEAST, "2 trees"),
    ],
)
def test_faults(text, message, tmp_path):
    with pytest.raises(InputError, match=rf"input\.txt: .*{message}"):
        read_tree(saved(tmp_path, text), taxa="ABC")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("((A #1,B#2) #1,C,D);", {"A": "1", "B": "2", "AB": "1"}),
        ("((A:1 #1,'B' # 2:1)95#3:1,C:1#4,D #0);", {"A": "1", "B": "2", "AB": "3", "C": "4"}),
        ("((A,B)'#1',C,D);", {"AB": "1"}),
        ("(((A,B #0) $2,C) $1 #3,D,E);", {"A": "2", "AB": "2", "C": "1", "ABC": "3"}),
        ("(A,B #2,C) $1;", {"A": "1", "B": "2", "C": "1"}),
        ("((A{Test}:1,B:1{my set})Node1{Test}:1,C,D);", {"A": "Test", "B": "my set", "AB": "Test"}),
        ("(((A) #1,B),C,D);", {"A": "1"}),
        ("#NEXUS\nbegin trees; translate 1 A, 2 B, 3 C; tree t = (1 #1,2{x},3);", {"A": "1", "B": "x"}),
    ],
)
def test_marks(text, expected):
    assert marked(read_tree(text)) == expected


@pytest.mark.parametrize(
    ("text", "taxa"), [("(x#1,x#2,y);", None), ("('x#1',z,y);", None), ("(x#1,z,y);", ("x#1", "z", "y"))]
)
def test_names_that_resemble_marks(text, taxa):
    tree = read_tree(text, taxa=taxa)
    assert (tree.taxa[0], tree.marks) == ("x#1", (None,) * 3)


def test_marks_stay_with_their_edges():
    tree = read_tree("(((A:1 #1,B:1):1 #2,C:9):1,(D:1,E:1):1 #3);")
    before = {"A": "1", "AB": "2", "DE": "3"}
    assert marked(tree.for_taxa("EDCBA").with_lengths(range(8))) == before
    assert marked(tree.unrooted()) == {"A": "1", "AB": "2", "ABC": "3"}
    assert marked(tree.rooted_on("A")) == {"A": "1", "BCDE": "1", "CDE": "2", "DE": "3"}
    assert marked(tree.rooted_at_midpoint()) == before
    assert marked(tree.rooted_on(["D", "E"])) == before
    with pytest.raises(InputError, match="as many marks"):
        Tree(tree.taxa, tree.parent, tree.lengths, marks=["1"])


def test_edge_of():
    tree = read_tree("((('A a',B),C),(D,E));")
    assert [tree.edge_of(label) for label in tree.edge_labels] == list(range(8))
    assert [tree.edge_of(clade) for clade in tree.clades] == list(range(8))
    assert tree.clades[tree.edge_of(["C", "A_a"])] == ("A a", "B", "C")
    assert tree.edge_of("mrca(C,B)") == tree.edge_of(["A a", "C"])
    assert tree.unrooted().edge_of(["D", "E"]) == tree.unrooted().edge_of(["A a", "B", "C"])
    for taxa, message in ((["B", "D"], "is the root"), ("F", "no taxon 'F'"), ([], "at least one")):
        with pytest.raises(InputError, match=message):
            tree.edge_of(taxa)
