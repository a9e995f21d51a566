"""Times, declared categories, and the labels of rows and columns."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, cross_val_score

import bayesgp as bg
from bayesgp import kernels as k
from tests.helpers import base_data, quick_fit

X, y = base_data(24)
HOURS = pd.date_range("2024-03-01", periods=24, freq="5h")
DAYS = np.arange(24) * 5 / 24
SITES = pd.Categorical(list("abc") * 8, categories=list("adbce"))


def fixed(X, kernel=None, **arguments):
    """A fit with nothing to learn."""
    with pm.Model(model=None) as model:
        bg.Marginal("y", X, y, kernel=kernel or k.SE(), noise=0.3, **arguments)
    return quick_fit(model)


@pytest.mark.parametrize(
    "week",
    [
        timedelta(weeks=1),
        np.timedelta64(168, "h"),
        np.array([7], "m8[D]").astype("m8[ns]"),
        pd.Timedelta("7D"),
        pd.to_timedelta(["7D"]),
        [pd.offsets.Hour(168)],
        pd.offsets.Day(7),
        pd.offsets.Week(),
        pd.DateOffset(days=6, hours=24),
    ],
)
def test_durations_are_days(week):
    kernel, expected = k.Periodic(period=week) + k.SE(week), k.Periodic(period=7) + k.SE(7)
    found = bg.criteria(HOURS, y, kernel=kernel, noise=0.3)
    assert found == pytest.approx(bg.criteria(DAYS, y, kernel=expected, noise=0.3))
    assert_allclose(kernel(HOURS), expected(DAYS))


def test_durations_beside_numbers_and_in_override():
    table, day = pd.DataFrame({"t": HOURS, "x": X[:, 0]}), pd.Timedelta("24h")
    expected = bg.criteria(np.c_[DAYS, X[:, 0]], y - y.mean(), kernel=k.SE([1, 0.4]), noise=0.3)
    model = bg.gp_model(table, y, kernel=k.SE(amplitude=1), noise=0.3, override={"lengthscale": [day, 0.4]})
    assert quick_fit(model).criteria == pytest.approx(expected)
    with pytest.raises(ValueError, match="'x' holds no dates"):
        bg.gp_model(table, y, kernel=k.SE(day))
    with pytest.raises(TypeError, match="cannot be a duration"):
        k.Periodic(lengthscale=day)
    assert k.Periodic(period=np.timedelta64(1, "Y")).period == 365.2425


# The clocks go forward on the fourth day.
SPRING = pd.date_range("2024-03-07", periods=40, freq="5h", tz="America/New_York")


@pytest.mark.parametrize("period", [pd.Timedelta(days=1), 0.5, pd.DateOffset(months=1)], ids=str)
def test_a_period_on_zoned_times_is_that_of_the_wall_clock_in_every_use(period, tmp_path):
    zoned, naive = (
        quick_fit(bg.gp_model(times[:24], y, kernel=k.Periodic(period=period)), starts=1)
        for times in (SPRING, SPRING.tz_localize(None))
    )
    zoned.save(tmp_path / "fit.nc")
    expected = naive.predict(SPRING.tz_localize(None))["mean"]
    assert_allclose(zoned.predict(SPRING.tz_convert("Asia/Tokyo"))["mean"], expected, atol=1e-5)
    assert_allclose(bg.load(tmp_path / "fit.nc").predict(SPRING)["mean"], expected, atol=1e-5)
    # Refits center the times anew.
    for options in ({"folds": 2}, {"forecast": 10, "folds": 1}):
        elpds = [bg.loo(fit, cores=1, progressbar=False, **options).elpd for fit in (zoned, naive)]
        assert elpds[0] == pytest.approx(elpds[1], abs=1e-3)


def test_a_learned_period_keeps_elapsed_time():
    kernel, override = k.Periodic(1.0, 1.0), {"period": pm.LogNormal.dist(0, 0.01)}
    models = (
        bg.gp_model(t, y, kernel=kernel, override=override)
        for t in (SPRING[:24], SPRING[:24].tz_convert(None))
    )
    zoned, elapsed = (quick_fit(model, starts=1).criteria for model in models)
    assert zoned == pytest.approx(elapsed)


@pytest.mark.parametrize("dtype", [None, object])
def test_a_period_is_its_start(dtype):
    months = pd.Series(pd.period_range("2020-01", periods=26, freq="M"), dtype=dtype)
    starts = pd.date_range("2020-01-01", periods=26, freq="MS")
    found, expected = (fixed(t[:24], k.SE(90)).predict(t[24:])["mean"] for t in (months, starts))
    assert_allclose(found, expected)


def test_naive_and_zoned_times_are_not_mixed():
    tokyo = HOURS.tz_localize("Asia/Tokyo")
    naive, zoned = fixed(HOURS), fixed(pl.Series(HOURS.to_numpy()).dt.replace_time_zone("Asia/Tokyo"))
    for same in (tokyo, tokyo.tz_convert("America/Lima"), [t.isoformat() for t in tokyo]):
        assert_allclose(zoned.predict(same)["mean"], naive.predict(HOURS)["mean"])
    for fit, other in (
        (zoned, HOURS),
        (zoned, ["2024-03-02"]),
        (naive, tokyo),
        (naive, ["2024-03-02T00:00Z"]),
    ):
        with pytest.raises(ValueError, match="time zone at fitting"):
            fit.predict(other)
    with pytest.raises(ValueError, match="mixes times"):
        bg.gp_model([datetime(2024, 1, 1), datetime(2024, 1, 2, tzinfo=UTC)], [1, 2])
    assert bg.plots.prediction(zoned).lines[0].get_xdata()[0] == tokyo[0]


@pytest.mark.parametrize("kernel", [k.Matern(1.5, 1), k.Polynomial(1.5, 1)])
def test_a_declared_category_is_predicted_as_one_more_indicator(kernel):
    table = pd.DataFrame({"x": X[:, 0], "site": SITES})
    fit = quick_fit(bg.gp_model(table, y, kernel=kernel, noise=0.3, mean=0.0))
    found = fit.predict(table.assign(site="d"), noise=False)
    known = np.c_[X[:, 0], pd.get_dummies(SITES)].astype(float)
    new = np.c_[X[:, 0], np.tile(np.eye(5)[1], (24, 1))] - known.mean(axis=0)
    known -= known.mean(axis=0)
    weights = np.linalg.solve(kernel(known) + 0.09 * np.eye(24), kernel(known, new))
    assert_allclose(found["mean"], y @ weights)
    assert_allclose(found["sd"] ** 2, np.diag(kernel(new) - kernel(new, known) @ weights))
    with pytest.raises(ValueError, match="unseen category 'z'"):
        fit.predict(table.assign(site="z"))


def test_a_declared_category_under_other_kernels_and_means():
    table = pd.DataFrame({"x": X[:, 0], "site": SITES})
    with pytest.raises(ValueError, match="unseen category 'd'"):
        fixed(table, k.Polynomial()).predict(table.assign(site="d"))
    fit = fixed(table, k.SE(amplitude=1e-6), mean=lambda X: 1 + X["site"] @ np.array([2.0, 3.0, 4.0]))
    assert_allclose(fit.predict(table[:2].assign(site=["b", "d"]))["mean"], [4, 1])


def test_zones_durations_and_declared_categories_are_saved(tmp_path):
    table = pd.DataFrame({"t": HOURS.tz_localize("Asia/Tokyo"), "site": SITES})
    kernel = k.SE(pd.Timedelta("20h"), 1, columns="t") * k.Matern(1.0, columns="site")
    fit, new = quick_fit(bg.gp_model(table, y, kernel=kernel)), table.assign(site=["d", "e"] * 12)
    fit.save(tmp_path / "fit.nc")
    loaded = bg.load(tmp_path / "fit.nc")
    assert_allclose(loaded.predict(new)["sd"], fit.predict(new)["sd"])
    with pytest.raises(ValueError, match="time zone at fitting"):
        loaded.predict(table.assign(t=HOURS))
    with pytest.raises(ValueError, match="a joint draw can hold only one"):
        loaded.sample_functions(new)


def test_a_fit_keeps_the_coordinates_that_it_had():
    with pm.Model(coords={"obs": range(24), "input": list("abc")}) as model:
        inputs = pm.Data("X", X, dims=("obs", "input"))
        bg.Marginal("y", inputs, y, kernel=k.SE(pm.LogNormal("ls", dims="input")), noise=0.3)
        fit = quick_fit(model, starts=1)
        pm.set_data({"X": X}, coords={"input": list("pqr")})
    assert list(fit.idata.posterior["input"]) == list("abc")


def test_leaving_out_whole_categories():
    table, regressor = pd.DataFrame({"x": X[:, 0], "site": SITES}), bg.GPRegressor(options={"starts": 1})
    assert cross_val_score(regressor, table, y, groups=SITES.codes, cv=GroupKFold(3)).mean() > 0.3


def test_dims_name_columns_and_rows_and_follow_set_data():
    table = pd.DataFrame(X, columns=list("abc"), index=range(100, 124))
    with pm.Model(coords={"obs": table.index, "input": table.columns}) as model:
        inputs, target = pm.Data("X", table, dims=("obs", "input")), pm.Data("target", y[:, None])
        bg.Marginal("y", inputs, target, kernel=k.SE(0.3, columns="b"), noise=0.3, dims="obs")
        assert model.named_vars_to_dims["y"] == ("obs",)
        expected = fixed(X[:, 1], k.SE(0.3)).predict(X[:, 1])["mean"]
        assert_allclose(quick_fit(model).predict(table[["b", "c", "a"]])["mean"], expected)
        pm.set_data({"X": X, "target": 2 * y[:, None]}, coords={"obs": range(200, 224)})
        observed = quick_fit(model).idata.observed_data["y"]
        assert_allclose(observed, 2 * y)
        assert observed[observed.dims[0]][0] == 200
        pm.set_data({"X": X[:, ::-1]}, coords={"input": list("cba")})
        with pytest.raises(ValueError, match="are now 'c', 'b', 'a'"):
            quick_fit(model)
        with pytest.raises(ValueError, match="'input' has length 3"):
            bg.Marginal("z", X, y, kernel=k.SE(), noise=0.3, dims="input")


@pytest.mark.parametrize("labels", [[0, 1, 2], [2, 0, 1], [1, 2, 2020], [("a", 1), ("a", 2), ("b", 1)]])
def test_plots_take_the_tables_own_labels(labels):
    ax = bg.plots.prediction(fixed(pd.DataFrame(X, columns=labels)), labels[1], at={labels[0]: 0.9})
    grid, mean = ax.lines[0].get_data()
    new = np.c_[np.full(200, 0.9), grid, np.full(200, np.median(X[:, 2]))]
    assert_allclose(mean, fixed(X).predict(new)["mean"])


def test_dates_centuries_from_1970_are_days_too():
    dates = [datetime(1400 + 10 * i, 1, 1).date() for i in range(23)] + [datetime(9999, 12, 31).date()]
    days = np.array([(date - datetime(1970, 1, 1).date()).days for date in dates], dtype=float)
    fit = fixed({"t": dates}, k.SE(1e4))
    assert any("9999-12-31" in finding.message for finding in bg.diagnose(fit, progressbar=False, cores=1))
    expected = fixed(np.r_[days[:-1], 1e5], k.SE(1e4)).predict(days[:3])
    assert_allclose(fit.predict({"t": dates[:3]})["mean"], expected["mean"])


def test_dates_and_durations_are_not_taken_for_each_other():
    for old, new in ((HOURS, HOURS - HOURS[0]), (HOURS - HOURS[0], HOURS)):
        with pytest.raises(ValueError, match=r"'t' held d\w+ at fitting, and now holds d"):
            fixed({"t": old}).predict({"t": new})
