"""Damaged files, full disks, and the checkpoints and folders of format 1."""

import contextlib
import json
import runpy
import shutil
from pathlib import Path

import arviz as az
import pandas as pd
import pytest
import xarray as xr

import bayeslie as bl
from bayeslie.comparison import outcome
from bayeslie.inference.ml import many
from bayeslie.results import storage

pytestmark = pytest.mark.filterwarnings("ignore::bayeslie.ConvergenceWarning")

STORED = Path(__file__).parent / "stored"
DATA = {"alignment": STORED / "format1/alignment.fasta", "tree": STORED / "format1/tree.nwk"}
EXPECTED = json.loads((STORED / "format1/expected.json").read_text())
RUNS = runpy.run_path(str(STORED / "format1_runs/make.py"))
EXPECTED_RUNS = json.loads((STORED / "format1_runs/expected.json").read_text())
SHORT = {"draws": 30, "chains": 2, "random_seed": 1, "cores": 1}


@pytest.fixture(scope="module")
def posterior():
    return bl.load(STORED / "format1/posterior_hky.nc")


@contextlib.contextmanager
def files_of_at_most(size):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def forbid_fitting(monkeypatch):
    monkeypatch.setattr(many, "fit", lambda *_: pytest.fail("A model was fitted again."))
    monkeypatch.setattr(outcome, "NutsSampler", lambda *_: pytest.fail("A model was sampled again."))


def test_damage_anywhere_is_refused_before_parsing(posterior, tmp_path, monkeypatch):
    path = tmp_path / "posterior.nc"
    bl.save(posterior, path)
    with az.from_netcdf(path) as alone:
        assert alone.attrs["bayeslie_format"] == 2
        xr.testing.assert_equal(alone["posterior"].to_dataset(), posterior["posterior"].to_dataset())
    whole = path.read_bytes()
    versions = [whole + b"\n", whole[:-1], whole[:-82], whole[: len(whole) // 2]]
    versions += [
        whole[:at] + b"\xaa" * len(whole[at:][:4096]) + whole[at + 4096 :]
        for at in range(0, len(whole), 4096)
    ]
    versions += [
        whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole) - 90, len(whole))
    ]
    monkeypatch.setattr(xr, "open_datatree", lambda *_, **__: pytest.fail("A damaged file was parsed."))
    for content in versions:
        path.write_bytes(content)
        with pytest.raises(bl.InputError, match="fails its checksum"):
            bl.load(path)


def test_a_later_format_is_refused(posterior, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT", 3)
        bl.save(posterior, tmp_path / "later.nc")
    with pytest.raises(bl.InputError, match="upgrade to read it"):
        bl.load(tmp_path / "later.nc")


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_file_that_is_overwritten_keeps_its_mode(posterior, mode, tmp_path):
    for write, path in [(bl.save, tmp_path / "a.nc"), (bl.export, tmp_path / "a.nwk")]:
        write(posterior, path)
        path.chmod(mode)
        write(posterior, path, overwrite=True)
        assert path.stat().st_mode & 0o777 == mode


def test_on_a_full_disk_save_raises_and_leaves_the_earlier_file(posterior, tmp_path):
    bl.save(posterior, path := tmp_path / "posterior.nc")
    before = path.read_bytes()
    with pytest.raises(bl.InputError, match="cannot be written"), files_of_at_most(5000):
        bl.save(posterior, path, overwrite=True)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize("size", [100, 5000])
def test_on_a_full_disk_a_run_warns_and_gives_its_result(size, tmp_path):
    sampled, table = (
        bl.sample(model="K80", **DATA, **SHORT),
        bl.compare(models="JC,K80", **DATA, **SHORT).table,
    )
    with pytest.warns(UserWarning, match="without its checkpoint"), files_of_at_most(size):
        result = bl.sample(model="K80", **DATA, **SHORT, checkpoint=tmp_path / "run.nc")
    xr.testing.assert_identical(result, sampled)
    assert not list(tmp_path.iterdir())
    with pytest.warns(UserWarning, match="without its folder"), files_of_at_most(size):
        compared = bl.compare(models="JC,K80", **DATA, **SHORT, folder=tmp_path)
    pd.testing.assert_frame_equal(compared.table, table)
    pd.testing.assert_frame_equal(bl.compare(models="JC,K80", **DATA, **SHORT, folder=tmp_path).table, table)


def test_a_folder_trusts_no_file_by_its_name(tmp_path):
    def table(folder="a", **options):
        return bl.compare(models="JC,K80", **DATA, **SHORT | options, folder=tmp_path / folder).table

    first, folder = table(), tmp_path / "a"
    table("b", random_seed=2)
    fit = (folder / "model0.json").read_bytes()
    for name, content, fault in [
        ("model0.nc", (folder / "model1.nc").read_bytes(), "another model"),
        ("model0.nc", (tmp_path / "b/model0.nc").read_bytes(), "another model or run"),
        ("model0.nc", (folder / "model0.nc").read_bytes()[:-1000], "damaged"),
        ("model1.json", fit, "another model"),
        ("model0.json", fit.replace(b"-967", b"-867"), "damaged"),
        *(("model0.json", junk, "damaged") for junk in (b"\xff\xfe\x80", b"{}", b"[]", b"")),
    ]:
        (folder / name).write_bytes(content)
        with pytest.warns(UserWarning, match=f"{name} .*{fault}"):
            pd.testing.assert_frame_equal(table(), first)
    for junk in (b"\xff\xfe\x80", b"{}", b"[]"):
        (folder / "bayeslie.json").write_bytes(junk)
        with pytest.raises(bl.InputError, match="damaged"):
            table()


def test_a_folder_gives_back_the_fits_of_every_family(tmp_path, monkeypatch):
    problems, fit_all, fits = RUNS["folder_models"](), many.fit_all, []

    def keep_fits(*arguments, **options):
        fits.append(fit_all(*arguments, **options))
        return fits[-1]

    monkeypatch.setattr("bayeslie.comparison.select.fit_all", keep_fits)
    first = bl.select(models=problems, **DATA, folder=tmp_path, cores=1)
    forbid_fitting(monkeypatch)
    pd.testing.assert_frame_equal(bl.select(models=problems, **DATA, folder=tmp_path, cores=1), first)
    for fit in fits[1]:
        assert fit.problem.log_likelihood(fit.values) == pytest.approx(fit.log_likelihood, abs=1e-4)


def test_a_checkpoint_of_format_1_resumes(tmp_path):
    path = shutil.copy(STORED / "format1/checkpoint.nc", tmp_path)
    options = DATA | {"model": "K80", "chains": 2, "checkpoint": path}
    with pytest.raises(bl.InputError, match="differs in its models or priors"):
        bl.sample(**options | {"model": "HKY"})
    for draws in (100, 150, 100):
        lengths = bl.sample(**options, draws=draws)["posterior"]["tree_length"]
        assert lengths.shape == (2, draws)
        assert lengths[:, :100].mean() == pytest.approx(EXPECTED["checkpoint"]["mean_tree_length"], rel=1e-12)


@pytest.mark.parametrize("name", RUNS["checkpoints"]())
def test_checkpoints_of_format_1_resume_for_every_family(name, tmp_path):
    function, model, options = RUNS["checkpoints"]()[name]
    path = shutil.copy(STORED / f"format1_runs/{name}.nc", tmp_path)
    draws = function(RUNS["ALIGNMENT"], model, **options | {"draws": 12}, checkpoint=path)["posterior"]
    assert draws.sizes["draw"] == 12
    found = {key: float(draws[key].isel(draw=slice(8)).std()) for key in EXPECTED_RUNS[name]}
    assert found == pytest.approx(EXPECTED_RUNS[name], rel=1e-6)


def test_a_folder_of_format_1_resumes(tmp_path, monkeypatch):
    folder = shutil.copytree(STORED / "format1/folder", tmp_path / "folder")
    options = DATA | {"models": "JC,K80", "draws": 300, "folder": folder, "cores": 1}
    with pytest.raises(bl.InputError, match="differs in its settings"):
        bl.compare(**options | {"draws": 200})
    with monkeypatch.context() as patch:
        forbid_fitting(patch)
        result = bl.compare(**options)
    assert result.table["elpd"].to_dict() == pytest.approx(EXPECTED["folder"]["elpd"], rel=1e-12)
    assert bl.loo(result.fits["K80"]).elpd == pytest.approx(EXPECTED["folder"]["elpd"]["K80"])

    # What takes the place of a wrong file has today's format, and is read beside the old ones.
    for suffix in ("nc", "json"):
        shutil.copy(folder / f"model1.{suffix}", folder / f"model0.{suffix}")
    with pytest.warns(UserWarning, match="another model") as caught:
        again = bl.compare(**options).table
    assert sum("another model" in str(each.message) for each in caught) == 2
    assert again["elpd"].to_dict() == pytest.approx(EXPECTED["folder"]["elpd"], abs=1)
    forbid_fitting(monkeypatch)
    pd.testing.assert_frame_equal(bl.compare(**options).table, again)


def test_the_fits_in_a_folder_of_format_1_come_back_for_every_family(tmp_path, monkeypatch):
    """A fit whose parameters do not give its log-likelihood would be fitted again."""
    folder = shutil.copytree(STORED / "format1_runs/select", tmp_path / "select")
    forbid_fitting(monkeypatch)
    table = bl.select(models=RUNS["folder_models"](), **DATA, folder=folder, cores=1)
    assert table["log_likelihood"].to_dict() == EXPECTED_RUNS["select"]
