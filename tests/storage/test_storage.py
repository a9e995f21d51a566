import json
import os
import pickle
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import bayesgp as bg
from bayesgp import kernels as k
from bayesgp.model.priors.base import add_log_normal
from tests.helpers import base_data, quick_fit

X, Y = base_data(30)
TABLE = pd.DataFrame(
    {
        "a/b": X[:, 0],
        "<b>": np.where(X[:, 1] > 0.5, "née", "=A1"),
        "$x$": pd.to_datetime(X[:, 2] * 90, unit="D"),
    },
    index=[f"r{i}" for i in range(30)],
)


fit = partial(quick_fit, starts=1)


def reloaded(fitted, folder, **arguments):
    fitted.save(folder / "fit.nc")
    with warnings.catch_warnings(action="error", category=UserWarning):
        return bg.load(folder / "fit.nc", **arguments)


@pytest.fixture(scope="module")
def point():
    return fit(bg.gp_model(X, Y))


@pytest.fixture
def path(point, tmp_path):
    point.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


@pytest.mark.slow
def test_every_solver_predicts_the_same_in_a_new_process(tmp_path):
    solvers = ["exact", bg.solvers.Sparse(8), bg.solvers.Sparse(5, basis="optimized"), bg.solvers.CG(rank=5)]
    fits = [fit(bg.gp_model(X, Y, solver=solver)) for solver in solvers]
    for i, fitted in enumerate(fits):
        fitted.save(tmp_path / f"{i}.nc")
    script = (
        "import bayesgp as bg, numpy as np\n"
        "np.save('out.npy', [bg.load(f'{i}.nc').predict(np.eye(3)).to_dataarray() for i in range(4)])"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    expected = [fitted.predict(np.eye(3)).to_dataarray() for fitted in fits]
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("nuts", {"draws": 50, "chains": 2, "tune": 50}),
        ("laplace", {"draws": 100}),
        ("ml", {}),
        ("validation", {}),
    ],
)
def test_a_loaded_fit_is_the_same_fit(method, options, tmp_path):
    fitted = fit(bg.gp_model(TABLE, Y), method, **options)
    loaded = reloaded(fitted, tmp_path)
    xr.testing.assert_equal(loaded.predict(TABLE), fitted.predict(TABLE))
    xr.testing.assert_equal(loaded.idata, fitted.idata)
    pd.testing.assert_frame_equal(loaded.optima, fitted.optima)
    assert repr(loaded) == repr(fitted)
    with warnings.catch_warnings(action="ignore"):
        table = bg.compare(
            {"a": fitted, "b": reloaded(loaded, tmp_path)}, folds=2, cores=1, progressbar=False
        )
    assert table.loc["a", "elpd"] == table.loc["b", "elpd"]
    assert list(az.from_netcdf(tmp_path / "fit.nc").posterior["input"].values) == list(TABLE.columns)


@pytest.mark.parametrize(
    "arguments",
    [
        {"kernel": k.SE([0.3, 2.0], columns=[0, 1]) * k.Periodic(period=1.0, columns=0) + k.Matern(nu=None)},
        {"noise": np.linspace(0.1, 0.3, 30), "mean": "linear", "prior": bg.priors.Weak(2), "ard": False},
        {"kernel": k.SE(0.5, 1.0), "noise": 0.2, "mean": 0.0},
    ],
)
def test_gp_models_arguments_are_rebuilt(arguments, tmp_path):
    fitted = fit(bg.gp_model(X, Y, **arguments))
    xr.testing.assert_equal(reloaded(fitted, tmp_path).predict(X, False), fitted.predict(X, False))


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020", periods=30),
        pd.date_range("2020", periods=30, tz="Europe/Paris"),
        pd.period_range("2020", periods=30, freq="M"),
        pd.MultiIndex.from_product([range(10), list("abc")]),
        pd.Index([1, "a", None] * 10),
    ],
)
def test_any_row_labels_can_be_saved(index, tmp_path):
    fitted = fit(bg.gp_model(pd.DataFrame(X, index), Y))
    assert reloaded(fitted, tmp_path).criteria == fitted.criteria


def own(kernel=k.SE, y=Y, spread=1.0, level=0.0):
    with pm.Model() as model:
        slope, ls, sigma = pm.Normal("slope"), pm.LogNormal("ls", 0, spread), pm.HalfNormal("sigma")
        bg.Marginal("y", X, y, kernel=kernel(ls), noise=sigma, mean=lambda x: level + slope * x[:, 1] ** 2)
    return model


def test_a_users_own_model_must_be_passed_and_must_be_the_same(tmp_path):
    fitted = fit(own())
    xr.testing.assert_equal(reloaded(fitted, tmp_path, model=own()).predict(X), fitted.predict(X))
    others = {
        r"bg.load\(path, model=model\)": None,
        "its kernel": own(kernel=k.Matern),
        "its data": own(y=Y[::-1]),
        "its priors": own(spread=2.0),
        "what it computes": own(level=1.0),
        "its hyperparameters": bg.gp_model(X, Y),
    }
    for message, model in others.items():
        with pytest.raises(ValueError, match=message):
            bg.load(tmp_path / "fit.nc", model)


def test_an_overridden_prior_needs_its_model(tmp_path):
    model = bg.gp_model(X, Y, override={"noise": pm.HalfNormal.dist(0.3)})
    assert reloaded(fit(model), tmp_path, model=model).criteria == fit(model).criteria
    with pytest.raises(ValueError, match="model=model"):
        bg.load(tmp_path / "fit.nc")


def test_a_pm_gp_fit_is_saved_and_pickled(tmp_path):
    with pm.Model() as model:
        gp = pm.gp.Marginal(cov_func=pm.gp.cov.Linear(3, pm.Normal("c")) + pm.gp.cov.ExpQuad(3, 0.3))
        gp.marginal_likelihood("y", X, Y, sigma=pm.HalfNormal("sigma"))
    fitted = fit(model, gp=gp)
    for copy in (reloaded(fitted, tmp_path, model=model, gp=gp), pickle.loads(pickle.dumps(fitted))):
        xr.testing.assert_equal(copy.predict(X), fitted.predict(X))
    xr.testing.assert_allclose(bg.load(tmp_path / "fit.nc", model).predict(X), fitted.predict(X))


def test_predictions_outlive_a_rewritten_default_prior(point, path, monkeypatch):
    def rewritten(self, name, size, width):
        return add_log_normal(f"{name}_scale", 0.0, 1.0) * add_log_normal(name, 0.0, 0.5, (size,))

    monkeypatch.setattr(bg.priors.Shrinkage, "_lengthscale", rewritten)
    with pytest.warns(UserWarning, match="other priors"):
        loaded = bg.load(path)
    xr.testing.assert_equal(loaded.predict(X), point.predict(X))
    pd.testing.assert_frame_equal(loaded.summary(), point.summary())
    assert loaded.optima["noise"][0] == pytest.approx(point.optima["noise"][0])


@pytest.mark.filterwarnings("ignore:The fit was saved under other priors")
def test_a_file_of_format_1_stays_readable():
    """The file is never written again: a new format gets a file of its own."""
    path = Path(__file__).with_name("fit_format_1.nc")
    loaded, trace = bg.load(path), az.from_netcdf(path)
    assert (loaded.method, loaded.idata.posterior.sizes["draw"]) == ("nuts", 20)
    # The mixture over the saved draws, from the ArviZ groups and the kernel's formula alone.
    x, side, y = X[:12, 0], X[:12, 1] > 0.5, Y[:12]
    x, side, means = np.r_[x, 0.4], np.r_[side, True], []
    for draw in range(20):
        at = trace["posterior"].to_dataset().isel(chain=0, draw=draw)
        (for_x, for_side), amplitude, noise = (at[v].values for v in ("lengthscale", "amplitude", "noise"))
        squared = (x[:, None] - x) ** 2 / for_x**2 + 2 * (side[:, None] != side) / for_side**2
        K = amplitude**2 * np.exp(-squared / 2)
        means.append(K[-1, :-1] @ np.linalg.solve(K[:-1, :-1] + noise**2 * np.eye(12), y - y.mean()))
    new = pd.DataFrame({"side": ["left"], "x": [0.4]})
    assert loaded.predict(new)["mean"].item() == pytest.approx(y.mean() + np.mean(means), rel=1e-8)


def test_a_failed_save_leaves_the_old_file_whole(point, path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        fit(point.model, "ml").save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
    with pytest.raises(FileNotFoundError, match="does not exist"):
        point.save(path.parent / "nowhere" / "fit.nc")


def test_truncated_and_foreign_files_are_named(point, path):
    whole = path.read_bytes()
    with h5py.File(path) as file:
        offset = file["bayesgp/theta"].id.get_chunk_info(0).byte_offset + 10
    flipped = whole[:offset] + bytes([whole[offset] ^ 1]) + whole[offset + 1 :]
    trace = bytes(point.idata.to_netcdf(engine="h5netcdf"))
    cases = [
        (whole[:-100], "truncated"),
        (whole[:50], "truncated"),
        (flipped, "damaged"),
        (trace, "ArviZ trace"),
    ]
    for content, message in [*cases, (b"", "not a saved"), (pickle.dumps([1]), "not a saved")]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            bg.load(path)


def test_a_newer_format_and_an_unknown_class_are_refused(path):
    with h5py.File(path, "r+") as file:
        description = json.loads(file["bayesgp"].attrs["description"])
        description["solver"]["class"] = "solvers.Future"
        file["bayesgp"].attrs["description"] = json.dumps(description)
    with pytest.raises(ValueError, match=r"'solvers\.Future', which this version"):
        bg.load(path)
    with h5py.File(path, "r+") as file:
        file.attrs["bayesgp_format"] += 1
    with pytest.raises(ValueError, match="Upgrade bayesgp"):
        bg.load(path)


@pytest.mark.parametrize(
    "labels",
    [
        np.arange("1600", "1630", dtype="datetime64[Y]").astype("datetime64[s]"),
        np.arange("0001", "9000", 300, dtype="datetime64[Y]").astype("datetime64[s]"),
        np.datetime64("2024-01-01", "ns") + np.arange(30) * 10**9 + np.arange(30),
        np.where(np.arange(30) == 3, np.datetime64("NaT"), np.datetime64("2400-01-01", "us") + np.arange(30)),
    ],
)
def test_rows_labelled_by_any_dates_keep_their_labels(labels, tmp_path):
    loaded = reloaded(fit(bg.gp_model(pd.DataFrame(X, index=labels), Y)), tmp_path)
    np.testing.assert_array_equal(loaded.idata["observed_data"]["row"], labels)
