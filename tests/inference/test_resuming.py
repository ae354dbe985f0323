import itertools
import shutil
import signal
import threading

import pytest
import xarray as xr

import bayeslie as bl
from bayeslie.inference.mcmc import chains, driver
from bayeslie.inference.mcmc.laplace import Whitened
from bayeslie.inference.runtime.checkpoint import Checkpoint
from bayeslie.inference.shifts.jumps import JumpChain
from bayeslie.inference.trees.chain import TreeChain

pytestmark = pytest.mark.filterwarnings("ignore::bayeslie.ConvergenceWarning")

# The function, its model, and the method at whose so-manieth call the second chain is among its draws.
CASES = {
    "nuts": (bl.sample, "HKY+G4", {"draws": 2500}, Whitened, "__call__", 20_000),
    "shifts": (bl.sample_shifts, "F81", {"draws": 60, "tune": 15}, JumpChain, "advance", 110),
    "trees": (bl.sample_trees, "K80+G4", {"draws": 200, "tune": 40}, TreeChain, "advance", 400),
    "rooted trees": (bl.sample_trees, "BH", {"draws": 200, "tune": 40}, TreeChain, "advance", 400),
}


def caller(case, small):
    function, model, options = CASES[case][:3]
    tree = {} if function is bl.sample_trees else {"tree": small[1]}
    return lambda **more: function(small[0], model, **{"chains": 2, "random_seed": 1} | tree | options | more)


def signal_at(monkeypatch, owner, name, count, number=signal.SIGINT):
    calls, method = itertools.count(1), getattr(owner, name)

    def counted(*arguments, **options):
        if next(calls) == count:
            signal.pthread_kill(threading.main_thread().ident, number)
        return method(*arguments, **options)

    monkeypatch.setattr(owner, name, counted)


@pytest.mark.parametrize(
    ("case", "number"), list(zip(CASES, [signal.SIGINT, signal.SIGTERM] * 2, strict=True))
)
def test_an_interrupted_run_resumes_to_the_draws_of_an_unbroken_one(
    case, number, small, tmp_path, monkeypatch
):
    call, path = caller(case, small), tmp_path / "run.nc"
    whole = call()
    signal_at(monkeypatch, *CASES[case][3:], number)
    with pytest.warns(bl.InterruptedWarning):
        partial = call(checkpoint=path)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    assert partial["posterior"]["tree_length"].size < whole["posterior"]["tree_length"].size
    with xr.open_datatree(path, engine="h5netcdf") as stored:
        assert 0 < stored["chain1/draws"].sizes["draw"] < CASES[case][2]["draws"]
    xr.testing.assert_identical(call(checkpoint=path, random_seed=None), whole)


@pytest.mark.parametrize("case", ["nuts", "shifts", "trees"])
def test_a_killed_run_resumes_from_any_of_its_checkpoints(case, small, tmp_path, monkeypatch):
    call, copies, write = caller(case, small), [], Checkpoint.write

    def write_and_copy(self, state):
        write(self, state)
        copies.append(shutil.copy(self.path, tmp_path / f"{len(copies)}.nc"))

    whole = call()
    with monkeypatch.context() as patch:
        patch.setattr(driver, "_SECONDS_BETWEEN", 0.005)
        patch.setattr(Checkpoint, "write", write_and_copy)
        xr.testing.assert_identical(call(checkpoint=tmp_path / "run.nc"), whole)
    assert len(copies) >= 4
    for path in copies[:: len(copies) // 3]:
        xr.testing.assert_identical(call(checkpoint=path), whole)


@pytest.mark.parametrize("case", ["nuts", "shifts", "trees"])
def test_a_checkpoint_gives_fewer_or_more_draws_as_a_fresh_run_would(case, small, tmp_path):
    call, path = caller(case, small), tmp_path / "run.nc"
    # Divergences restart a run, which would then depend on how many draws were asked for.
    options = {"target_accept": 0.8} if case == "nuts" else {}
    short, long = (call(draws=draws, **options) for draws in (20, 50))
    for draws, fresh in [(20, short), (50, long), (20, short)]:
        xr.testing.assert_identical(call(draws=draws, checkpoint=path, **options), fresh)
    with xr.open_datatree(path, engine="h5netcdf") as stored:
        assert stored["chain0/draws"].sizes["draw"] == 50


def test_a_run_that_was_extended_and_restarted_resumes_exactly(small, tmp_path, monkeypatch):
    read = chains._read

    def diverge_at_first(raw):
        trace = read(raw)
        return trace and trace | {"diverging": trace["step_size"] > 0.6}

    monkeypatch.setattr(chains, "_read", diverge_at_first)
    monkeypatch.setattr("bayeslie.results.convergence.SMALLEST_ESS", 4000)
    options = {"tree": small[1], "chains": 2, "random_seed": 1}
    whole = bl.sample(small[0], "JC", **options)
    assert whole["posterior"].sizes["draw"] > 1000
    assert whole["sample_stats"]["acceptance_rate"].mean() > 0.9
    for n_breaks in itertools.count():
        with monkeypatch.context() as patch:
            signal_at(patch, chains._Stretch, "__init__", 2)
            try:
                result = bl.sample(small[0], "JC", checkpoint=tmp_path / "run.nc", **options)
            except KeyboardInterrupt:
                continue
        if "interrupted" not in result.attrs:
            break
        assert n_breaks < 30
    assert n_breaks >= 3
    xr.testing.assert_identical(result, whole)


@pytest.mark.parametrize("change", [{"p_no_shift": 0.4}, {"root_frequencies": "free"}, {"random_seed": 2}])
def test_a_checkpoint_of_shifts_refuses_another_call(change, small, tmp_path):
    call = caller("shifts", small)
    call(draws=5, checkpoint=tmp_path / "run.nc")
    with pytest.raises(bl.InputError, match="differs in its"):
        call(draws=5, checkpoint=tmp_path / "run.nc", **change)
