"""Forecast scores against fits that were only ever given the earlier rows."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.signal import lfilter

import bayesgp as bg
from bayesgp import kernels as k
from bayesgp.assessment.series.forecast import overlapping_error
from tests.helpers import quick_fit

QUIET = {"progressbar": False, "cores": 1}
RNG = np.random.default_rng(0)
T = np.arange(16.0)
F = 2 + 0.05 * T + np.sin(T / 2)
Y = F + 0.2 * RNG.normal(size=16)
# Not in time order.
ORDER = RNG.permutation(16)
X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=16), "size": RNG.integers(5, 9, 16)})
CASES = {
    "normal": (Y, {"mean": "linear"}),
    "box-cox": (Y, {"transform": "box-cox"}),
    "varying": (Y, {"noise": "varying"}),
    "counts": (RNG.poisson(X["size"] * F), {"likelihood": bg.likelihoods.Poisson(exposure="size")}),
}


def score(fit, forecast=3, **options):
    return bg.loo(fit, forecast=forecast, **QUIET, **options)


@pytest.mark.parametrize("case", CASES)
def test_it_equals_fitting_the_past_again_at_every_origin(case):
    y, options = CASES[case]
    table, y, ticks = X.iloc[ORDER, : 1 + (case == "counts")], y[ORDER], T[ORDER]
    result = score(quick_fit(bg.gp_model(table, y, **options), starts=1), forecast=6, folds=3)
    found = []
    for origin in (8, 9, 10):
        fit = quick_fit(bg.gp_model(table[ticks < origin], y[ticks < origin], **options), starts=1)
        for step in range(6):
            new, truth = table[ticks == origin + step], y[ticks == origin + step]
            scores = fit.score(new, truth)
            found.append((origin + step, step + 1, -scores["nlpd"], scores["mse"], scores["coverage"]))
    found = pd.DataFrame(found, columns=["row", "horizon", "elpd", "mse", "coverage"])
    by_row, by_horizon = found.groupby("row")["elpd"].mean(), found.groupby("horizon").mean()
    np.testing.assert_allclose(result.elpd_i.sel(row=by_row.index.astype(int)), by_row, atol=1e-3)
    np.testing.assert_allclose(result.horizons["rmse"] ** 2, by_horizon["mse"], rtol=1e-3)
    np.testing.assert_allclose(result.horizons["coverage"], by_horizon["coverage"])


def test_between_refits_the_function_is_updated():
    kernel = k.SE(3.0, 1.0)
    with pm.Model() as model:
        bg.Marginal("y", T, Y, kernel=kernel, noise=pm.LogNormal("noise", -1, 1))
    with pm.Model() as early:
        bg.Marginal("y", T[:8], Y[:8], kernel=kernel, noise=pm.LogNormal("noise", -1, 1))
    noise = quick_fit(early).idata.posterior["noise"].item()
    nle = [bg.criteria(T[:n], Y[:n], kernel=kernel, noise=noise)["nle"] for n in range(8, 17)]
    result = score(quick_fit(model), forecast=1, folds=1)
    np.testing.assert_allclose(result.elpd_i, -np.diff(nle), atol=1e-4)


@pytest.mark.parametrize(
    ("method", "y", "options"),
    [
        ("laplace", Y, {}),
        ("validation", Y, {"warp_inputs": True}),
        ("ml", Y, {"solver": bg.solvers.Sparse(5)}),
        ("map", Y, {"likelihood": "student-t"}),
        ("map", Y, {"noise": np.linspace(0.1, 0.3, 16)}),
        ("map", 1.0 * (np.sin(T) > 0), {"likelihood": "bernoulli"}),
    ],
)
def test_the_last_row_changes_no_other_score(method, y, options):
    changed = np.r_[y[:-1], 1 - y[-1]]
    more = {"starts": 1} | ({"draws": 100} if method == "laplace" else {})
    first, second = (
        score(quick_fit(bg.gp_model(t, each, **options), method, **more), folds=1).elpd_i.values
        for t, each in ((T, y), (np.r_[T[:-1], 17], changed))
    )
    np.testing.assert_allclose(first[:-1], second[:-1], atol=1e-4)
    assert abs(first[-1] - second[-1]) > 1e-3


@pytest.fixture(scope="module")
def fits():
    return {name: quick_fit(bg.gp_model(T, Y, kernel=name), starts=1) for name in ("se", "matern12")}


def test_a_stack_mixes_its_members_unless_its_weights_saw_the_future(fits):
    each = [np.exp(score(fit, 1, folds=1).elpd_i) for fit in fits.values()]
    mixed = score(bg.stack(fits, {"se": 0.25, "matern12": 0.75}), 1, folds=1)
    np.testing.assert_allclose(np.exp(mixed.elpd_i), 0.25 * each[0] + 0.75 * each[1])
    with pytest.raises(ValueError, match="saw the later rows"):
        score(bg.stack(fits, bg.compare(fits, forecast=1, folds=1, **QUIET)))


def test_arviz_is_not_left_to_take_overlapping_forecasts_as_independent(fits):
    with pytest.raises(TypeError, match=r"Use bg\.compare"):
        az.compare({name: score(fit, 1, folds=1) for name, fit in fits.items()})


def test_the_last_value_of_each_series_is_a_baseline():
    panel = pd.DataFrame({"t": np.tile(T, 2), "site": np.repeat(["a", "b"], 16)})
    y = np.array([Y, 5 - Y[::-1]])
    fit = quick_fit(bg.gp_model(panel, y.ravel(), kernel=k.Group(columns="site") * k.SE()), starts=1)
    table = bg.compare({"gp": fit}, forecast=2, folds=1, baselines=True, **QUIET)
    assert set(table.index) == {"gp", "mean", "linear", "last value"}
    errors = [y[:, origin : origin + 2] - y[:, [origin - 1]] for origin in range(8, 15)]
    assert table.loc["last value", "rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))
    assert table.loc["gp", "elpd"] == pytest.approx(score(fit, 2, folds=1).elpd)
    assert np.isfinite(table[["elpd", "se", "dse", "coverage"]]).all(axis=None)


@pytest.mark.parametrize(("times", "horizon"), [(60, 1), (60, 12), (200, 12), (200, 50)])
def test_two_standard_errors_cover_a_sum_of_overlapping_errors(times, horizon):
    shocks = np.random.default_rng(0).normal(size=(1000, times + horizon))
    series = lfilter(np.ones(horizon), 1, shocks)[:, horizon:]
    covered = np.mean([abs(each.sum()) < 2 * overlapping_error(each, horizon) for each in series])
    assert 0.9 < covered < 0.98


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"forecast": 9}, "too far for 16"),
        ({"forecast": 0}, "forecast"),
        ({"forecast": 1.5}, "forecast"),
        ({"forecast": None, "along": 0}, "Give forecast="),
        ({"along": "when"}, "when"),
        ({"groups": T // 4}, "no groups="),
        ({"refit": True}, "no refit="),
    ],
)
def test_refusals(fits, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        score(fits["se"], **options)


def test_among_several_numbers_the_time_must_be_named():
    fit = quick_fit(bg.gp_model(pd.DataFrame({"t": T, "u": 1.0 * ORDER}), Y), starts=1)
    with pytest.raises(ValueError, match="along="):
        score(fit)
    assert list(score(fit, along="u", folds=1).elpd_i["row"]) == list(np.flatnonzero(ORDER >= 8))
