"""Support, constraints and checkpoints of the search."""

import numpy as np
import pytest
import twin
from test_constraints import has_splits

import bayeslie as bl
from bayeslie.inference.trees import local_optima, search
from bayeslie.inference.trees.support import resampled

ALL = {"bootstrap": 3, "ultrafast_bootstrap": 50, "sh_alrt": 50, "site_concordance": 10}


@pytest.fixture(scope="module")
def apes(primates):
    return primates.take(primates.taxa[1:8]).take_sites(range(300))


def test_support_is_the_chance_that_the_most_sites_favour_a_split():
    """With long tips alike, the best of the three trees is the one that the most sites favour."""
    columns = (
        ["AACC"] * 14 + ["ACAC"] * 10 + ["ACCA"] * 4 + ["AAAA"] * 400 + ["CAAA", "ACAA", "AACA", "AAAC"] * 9
    )
    alignment = dict(zip("abcd", map("".join, zip(*columns, strict=True)), strict=True))
    counts = np.random.default_rng(0).multinomial(464, np.array([14, 10, 4, 436]) / 464, 100_000)[:, :3]
    chance = np.mean((counts + np.random.default_rng(1).random(counts.shape)).argmax(axis=1) == 0)
    centred = np.sort(counts - [14, 10, 4])
    sh_like = np.mean(4 + 0.5 * np.array([[-1], [1]]) > centred[:, 2] - centred[:, 1])
    best = bl.search_tree(alignment, "JC", bootstrap=150, ultrafast_bootstrap=1000, sh_alrt=2000, cores=1)
    found = {name: np.nanmax(each) for name, each in best.supports.items()}
    assert found["ultrafast_bootstrap"] == pytest.approx(chance, abs=0.04)
    assert found["bootstrap"] == pytest.approx(chance, abs=0.1)
    assert found["sh_alrt"] == pytest.approx(sh_like, abs=0.06)


def test_sites_are_resampled_within_parts(apes):
    problem = bl.fit_ml(apes, "JC", partitions="codon").problem
    counts = resampled(problem, 5, np.random.default_rng(0))
    assert (np.add.reduceat(counts, problem.bounds[:-1], axis=1) == 100).all()
    assert (counts != problem.counts).any(axis=1).all()


def test_a_model_with_a_fit_for_every_tree_has_like_support(apes):
    """Unlinked lengths take the slow way, though with one part they are the plain model."""
    options = {"ultrafast_bootstrap": 400, "sh_alrt": 400, "cores": 1}
    model = bl.Partitioned({"all": "1-300"}, "HKY", branch_lengths="unlinked")
    quick, slow = (bl.search_tree(apes, each, **options) for each in ("HKY", model))
    same_edges = list(map(slow.tree.splits.index, quick.tree.splits))
    assert np.nanmin(quick.support_by_edge) < 0.9
    for name, values in quick.supports.items():
        np.testing.assert_allclose(slow.supports[name][same_edges], values, atol=0.1)


@pytest.mark.parametrize("model", ["HKY", "RY3.3b", bl.Heterogeneous("F81", "edges")], ids=str)
def test_a_constrained_search_finds_the_best_tree_that_is_allowed(apes, model):
    apes = apes.take(apes.taxa[:5])
    constraint = bl.read_tree("((Homo_sapiens,Pongo),Pan,Gorilla);")
    best = bl.search_tree(apes, model, constraint=constraint, cores=1, **ALL)
    exhaustive = bl.search_tree(apes, model, constraint=constraint, exhaustive=True, cores=1)
    assert all(has_splits(tree, constraint) for tree, _ in best.trees + exhaustive.trees)
    assert best.log_likelihood == pytest.approx(exhaustive.log_likelihood, abs=0.02)
    assert best.log_likelihood < bl.search_tree(apes, model, cores=1).log_likelihood - 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constraint": "((Pan,Nobody),Gorilla,Pongo);"}, "constraint.*no taxon 'Nobody'"),
        ({"constraint": "(Pan,Gorilla,Pongo);"}, "holds no split"),
        (
            {"constraint": "((Pan,Pongo),Gorilla,Hylobates);", "outgroup": ["Pan", "Gorilla"]},
            "No tree has both",
        ),
        ({"ultrafast_bootstrap": -1}, "ultrafast_bootstrap"),
    ],
)
def test_bad_options_are_refused(apes, options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.search_tree(apes, "JC", **options)


def same(one, other):
    assert one.tree.to_newick(one.supports) == other.tree.to_newick(other.supports)
    assert [value for _, value in one.trees] == [value for _, value in other.trees]


def test_the_result_is_the_same_on_any_number_of_cores(primates):
    same(*(bl.search_tree(primates, "HKY", cores=cores, **ALL) for cores in (1, 2)))


@pytest.mark.parametrize(("owner", "name"), [(local_optima, "fuse"), (search, "resampled")])
def test_an_interrupted_search_goes_on_to_the_same_result(primates, tmp_path, monkeypatch, owner, name):
    options, calls, function = (
        {"cores": 1, "checkpoint": tmp_path / "search.nc", **ALL},
        [],
        getattr(owner, name),
    )
    last = {"fuse": 9, "resampled": 2}[name]

    def counted(*arguments):
        calls.append(name)
        if len(calls) == last:
            raise KeyboardInterrupt
        return function(*arguments)

    monkeypatch.setattr(owner, name, counted)
    with pytest.raises(KeyboardInterrupt):
        bl.search_tree(primates, "HKY", **options)
    resumed, n_resumed = bl.search_tree(primates, "HKY", **options), len(calls) - last
    same(resumed, bl.search_tree(primates, "HKY", cores=1, **ALL))
    assert n_resumed < len(calls) - last - n_resumed
    with pytest.raises(bl.InputError, match="differs in its models"):
        bl.search_tree(primates, "JC", **options)


def test_nearly_identical_genomes_with_missing_runs_get_as_good_a_tree_as_the_true_one():
    generator = np.random.default_rng(1)
    tree = twin.random_tree(generator, 120, mean_length=1e-4)
    states = bl.simulate(tree, 6000, rate_matrix=1 - np.eye(4), random_seed=1).states.copy()
    for row in states:
        for first in generator.integers(6000, size=generator.integers(6)):
            row[first : first + generator.integers(50, 600)] = 15
    alignment = bl.Alignment(tree.taxa, states)
    true, found = (bl.fit_ml(alignment, "JC", tree=each).log_likelihood for each in (tree, None))
    assert found > true - 0.5


def test_a_search_under_a_fits_shifts_mends_the_tree_inside_a_shifted_clade():
    truth = bl.read_tree("(((a:.1,b:.1):.1,(c:.1,d:.1):.1):.1,((e:.1,f:.1):.1,(g:.1,h:.1):.1):.1);")
    rich, plain = (
        (1 - np.eye(4)) * each - np.diag(1 - np.array(each)) for each in ([0.1, 0.4, 0.4, 0.1], [0.25] * 4)
    )
    matrices = [rich if {*clade} <= {*"abcd"} else plain for clade in truth.clades]
    alignment = twin.evolve(np.random.default_rng(0), truth, matrices, [0.25] * 4, 1500)
    model = bl.Heterogeneous("F81", {"rich": [*"abcd"]})
    right = bl.fit_ml(alignment, model, tree=truth)
    wrong = bl.fit_ml(alignment, model, tree="(((a,c),(b,d)),((e,g),(f,h)));")
    best = bl.search_tree(alignment, wrong.model, bootstrap=2, cores=1)
    assert set(best.tree.splits) == set(truth.splits)
    assert best.log_likelihood > right.log_likelihood - 0.05
    assert np.nanmin(best.support_by_edge) == 1
    assert best.log_likelihood == pytest.approx(
        bl.fit_ml(alignment, best.model, tree=best.tree).log_likelihood, abs=0.05
    )


def test_support_under_ascertainment_rests_on_the_conditional_likelihood(primates):
    alignment = primates.take(primates.taxa[6:11])
    plain = np.flatnonzero((np.bitwise_count(alignment.states) == 1).all(axis=0))
    alignment = alignment.take_sites(plain).variable_sites()
    quick, slow = (
        bl.search_tree(alignment, model, sh_alrt=1000, ultrafast_bootstrap=400, cores=1)
        for model in (
            "HKY+ASC",
            bl.Partitioned({"all": f"1-{alignment.n_sites}"}, "HKY+ASC", branch_lengths="unlinked"),
        )
    )
    for name, values in quick.supports.items():
        assert np.nanmin(values) == pytest.approx(np.nanmin(slow.supports[name]), abs=0.1)


def test_a_replicate_is_not_lost_to_groups_that_its_first_tree_lacks(primates):
    model = bl.Heterogeneous("HKY", {"g": ["Homo_sapiens", "Pan"], "h": ["Homo_sapiens", "Gorilla"]})
    best = bl.search_tree(
        primates.take(primates.taxa[:6]).take_sites(range(300)), model, bootstrap=6, cores=1
    )
    assert np.nanmax(best.support_by_edge) == 1


@pytest.mark.parametrize("refine", [False, True])
def test_identical_sequences_have_no_ultrafast_support(refine):
    best = bl.search_tree(
        dict.fromkeys("abcdef", "ACGTAC"), "JC", ultrafast_bootstrap=20, refine_bootstrap=refine
    )
    assert np.nansum(best.support_by_edge) == 0


@pytest.mark.parametrize(("model", "tips"), [("RY3.3b", [0, 1, 2, 3]), ("HKY+f0", [3, 7, 6, 2, 10])])
def test_each_root_is_fitted_from_starts_of_its_own(primates, model, tips):
    alignment = primates.take([primates.taxa[tip] for tip in tips]).take_sites(range(300))
    heuristic, exhaustive = (
        bl.search_tree(alignment, model, exhaustive=each, cores=1) for each in (False, True)
    )
    assert heuristic.log_likelihood == pytest.approx(exhaustive.log_likelihood, abs=0.05)
