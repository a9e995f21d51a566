import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesgp as bg
from bayesgp import kernels as k
from tests.explain.cases import CASES, fitted
from tests.helpers import base_data, quick_fit

GRID = [1.0, 6.5, 13.0]


def at(X, name, values):
    return pd.concat([X.assign(**{name: value}) for value in values], ignore_index=True)


def drawn(fit, X, name, values):
    functions = fit.sample_functions(at(X, name, values), draws=4000, seed=0)
    return functions.values.reshape(4000, len(values), -1).mean(axis=-1)


def assert_band(found, draws, tolerance=0.06):
    ends = np.quantile(draws, [0.05, 0.95], axis=0)
    error = np.abs([found["lower"], found["upper"]] - ends)
    assert (error <= tolerance * np.ptp(ends, axis=0) + 1e-12).all(), error / np.ptp(ends, axis=0)


@pytest.mark.parametrize("case", CASES)
def test_curve_and_slope_are_those_of_the_average_prediction(case):
    fit, X = fitted(case)

    def brute(values):
        return fit.predict(at(X, "dose", values))["mean"].values.reshape(len(values), -1).mean(axis=1)

    np.testing.assert_allclose(bg.effects(fit, "dose", grid=GRID)["mean"], brute(GRID), rtol=1e-4)
    slope = (brute(np.add(GRID, 1e-3)) - brute(np.add(GRID, -1e-3))) / 2e-3
    np.testing.assert_allclose(bg.effects(fit, "dose", grid=GRID, slope=True)["mean"], slope, 2e-3, 1e-4)


@pytest.mark.parametrize("case", [case for case in CASES if case not in ("log", "box-cox", "stack")])
def test_bands_are_those_of_whole_functions(case):
    fit, X = fitted(case)
    assert_band(bg.effects(fit, "dose", grid=GRID), drawn(fit, X, "dose", GRID))
    steps = np.diff(drawn(fit, X, "dose", [3.99, 4.01])) / 0.02
    assert_band(bg.effects(fit, "dose", grid=[4.0], slope=True), steps)
    levels = drawn(fit, X, "site", ["west", "north"])
    assert_band(bg.effects(fit, "site", grid=["west", "north"], slope=True), levels - levels[:, :1])


def test_a_transform_gives_the_mean_of_y_and_not_its_median():
    fit, X = fitted("log")
    lift = np.exp(fit.summary().loc["noise", "value"] ** 2 / 2)
    assert_band(bg.effects(fit, "dose", grid=GRID), lift * drawn(fit, X, "dose", GRID), 0.04)


def test_the_band_is_exact_under_a_kernel_that_is_not_stationary():
    X, y = base_data()
    kernel = k.Polynomial(1.0, 1.0, degree=2, offset=1.0) + k.SE(0.4, 1.0)
    with pm.Model() as model:
        bg.Marginal("y", X, y, kernel=kernel, noise=0.2)
    found = bg.effects(quick_fit(model), 0, grid=[0.2, 3.0], prob=0.6826894921)
    for value, half in zip([0.2, 3.0], (found["upper"] - found["mean"]).values, strict=True):
        new = np.column_stack([np.full(40, value), X[:, 1:]])
        cross = kernel(new, X)
        covariance = kernel(new) - cross @ np.linalg.solve(kernel(X) + 0.04 * np.eye(40), cross.T)
        assert half == pytest.approx(np.sqrt(covariance.mean()), rel=1e-6)


def test_dates_keep_their_zone_and_by_gives_a_curve_for_each_value():
    fit, X = fitted("gaussian")
    found = bg.effects(fit, "day", by="site")
    assert found["mean"].dims == ("day", "site")
    assert list(found.indexes["day"]) == sorted(set(X["day"]))
    day = X["day"][3]
    expected = fit.predict(X.assign(day=day, site="west"))["mean"].mean()
    assert float(found["mean"].sel(day=day, site="west")) == pytest.approx(float(expected))
    days = bg.effects(fit, "day", grid=[day - pd.Timedelta("12h"), day + pd.Timedelta("12h")])["mean"].values
    per_day = bg.effects(fit, "day", grid=[day], slope=True)["mean"].item()
    assert per_day == pytest.approx(days[1] - days[0], rel=1e-3)
    assert bg.effects(fit, "dose", by="day", grid={"dose": 7, "day": [day]})["mean"].shape == (7, 1)


def test_a_choice_of_rows_stands_for_many():
    X, y = base_data(1500)
    with pm.Model() as model:
        bg.Marginal("y", X, y + 20 * X[:, 1], kernel=k.SE([0.3, 3.0, 3.0], 10.0), noise=0.2)
    fit = quick_fit(model)
    found = bg.effects(fit, 0, grid=[0.5])
    expected = fit.predict(np.column_stack([np.full(1500, 0.5), X[:, 1:]]))["mean"].mean()
    assert abs(found["mean"] - expected) < 0.1 * (found["upper"] - found["lower"])


def test_an_input_may_be_called_mean_and_lie_far_from_zero():
    X, y = base_data()
    table = pd.DataFrame({"mean": 1e4 * X[:, 0] + 1.7e9, "b": X[:, 1]})
    moved = bg.effects(quick_fit(bg.gp_model(table, 1e-6 * y)), "mean", slope=True)
    plain = bg.effects(quick_fit(bg.gp_model(X[:, :2], y)), 0, slope=True)
    np.testing.assert_allclose(1e10 * moved.to_dataarray(), plain.to_dataarray(), atol=5e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"input": "dos"}, "Did you mean 'dose'"),
        ({"input": "size"}, "no input of the model"),
        ({"input": "dose", "by": "dose"}, "another input"),
        ({"input": "dose", "grid": [1.0, np.nan]}, "Drop them from the grid"),
        ({"input": "dose", "grid": []}, "list of values"),
        ({"input": "dose", "grid": {"site": 3}}, "neither the input nor by"),
        ({"input": "dose", "by": "site", "grid": 5000}, "limit is 10,000"),
        ({"input": "site", "grid": ["east"]}, "unseen category 'east'"),
        ({"input": "day", "grid": [1.0]}, "Give dates"),
        ({"input": "dose", "prob": 90}, "between 0 and 1"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        bg.effects(fitted("poisson")[0], **arguments)


def test_the_slope_of_a_flag_is_its_difference_even_where_the_tangent_is_flat():
    X, y = base_data()
    table = pd.DataFrame({"x": X[:, 0], "flag": X[:, 1] > 0.5})
    with pm.Model() as model:
        bg.Marginal("y", table, y + 3 * table["flag"], kernel=k.SE([0.3, 0.2], 2.0), noise=0.3)
    fit = quick_fit(model)
    off, on = (fit.predict(table.assign(flag=value))["mean"].mean() for value in (False, True))
    np.testing.assert_allclose(bg.effects(fit, "flag", slope=True)["mean"], float(on - off), rtol=1e-6)


def test_the_default_grid_resolves_the_bulk_of_a_skewed_input():
    X, y = base_data()
    skewed = np.column_stack([np.exp(12 * X[:, 0]), X[:, 1]])
    grid = bg.effects(quick_fit(bg.gp_model(skewed, y, warp_inputs=True)), 0)["x0"]
    assert np.histogram(skewed[:, 0], grid)[0].max() <= 6


def test_effects_and_errors_beside_a_run_of_zero_counts_stay_on_the_scale_of_the_data():
    rng = np.random.default_rng(4)
    X = pd.DataFrame({"x": np.linspace(0, 10, 50), "other": rng.normal(size=50)})
    y = rng.poisson(np.where(X["x"] < 5, 0, 300))
    fit = quick_fit(bg.gp_model(X, y, likelihood="poisson"), starts=1)
    found = bg.effects(fit, "x", grid=[2.0, 8.0])
    expected = [float(fit.predict(X.assign(x=value))["mean"].mean()) for value in (2.0, 8.0)]
    np.testing.assert_allclose(found["mean"], expected, rtol=1e-6)
    assert found["mean"][0] < 1 and found["upper"][0] < 10 and found["lower"][1] < 300 < found["upper"][1]
    assert bg.loo_predict(fit, folds=2, cores=1)["mean"][5:15].max() < 1
