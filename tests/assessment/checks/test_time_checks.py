import re

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import linalg, signal, stats

import bayesgp as bg
from bayesgp import kernels as k
from bayesgp.assessment.checks.time_checks import _innovations, time_findings
from bayesgp.fits.fit import require_fit
from bayesgp.series.clock import evident_time
from tests.helpers import base_data, quick_fit

T = np.arange(200.0)
DAYS = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=200)})
NOISE = np.random.default_rng(0).normal(size=200)
TREND, WEEK = 3 * np.sin(T / 25), np.array([1.0, -1, 0, 0.5, -1, 1, -0.5])[T.astype(int) % 7]


def findings(X, y, **options):
    fit = quick_fit(bg.gp_model(X, y, **options), starts=1)
    return {finding.code: finding for finding in time_findings(fit)}


@pytest.mark.parametrize("solver", ["exact", "cg", bg.solvers.Sparse(60)], ids=str)
def test_innovations_are_the_errors_of_predicting_from_earlier_rows(solver):
    kernel, order, y = k.SE(25.0, 3.0), np.random.default_rng(0).permutation(200), TREND + NOISE
    model = bg.gp_model(DAYS.iloc[order], y[order], kernel=kernel, noise=1.0, mean=0.0, solver=solver)
    record = require_fit(quick_fit(model))
    expected = linalg.solve_triangular(np.linalg.cholesky(kernel(T) + np.eye(200)), y, lower=True)
    found = _innovations(record, evident_time(record.process.data))
    assert stats.spearmanr(found, expected).statistic > 0.9999


def test_a_cycle_is_reported_with_its_period_and_not_an_overtone():
    y = TREND + WEEK + 0.5 * NOISE
    (cycle,) = (f for f in bg.diagnose(quick_fit(bg.gp_model(DAYS, y)), cores=1) if f.code == "cycle")
    assert float(re.search(r"period of ([\d.]+) days", cycle.message)[1]) == pytest.approx(7, abs=0.03)
    assert "interpolation" in cycle.remedy and "forecast=" in cycle.remedy
    assert not findings(DAYS, y, kernel=k.Matern() + k.Periodic(period=pd.Timedelta(days=7)))


def test_autocorrelated_noise_is_no_cycle():
    y = TREND + signal.lfilter([0.3], [1, -0.6], NOISE)
    assert list(findings(T, y, kernel=k.SE(25.0))) == ["autocorrelated"]
    assert not findings(T, y, kernel=k.SE(25.0) + k.Matern(nu=0.5))


def test_a_cycle_in_counts():
    counts = np.random.default_rng(0).poisson(np.exp(2 + TREND / 5 + [0 * WEEK, 0.4 * WEEK]))
    assert not findings(DAYS, counts[0], likelihood="poisson")
    assert "cycle" in findings(DAYS, counts[1], likelihood="poisson")


def test_clean_series_and_ordinary_tables_pass():
    assert not findings(DAYS, TREND + NOISE * np.linspace(0.1, 2, 200))
    assert not findings(DAYS, TREND + NOISE + 10 * (T == 50))
    assert not findings(T, TREND)
    X, y = base_data(100)
    order = np.argsort(X[:, 0])
    assert not findings(X[order], y[order], kernel=k.SE(columns=1))


def test_a_bare_period_on_dates_says_that_it_means_days():
    months, y = pd.date_range("2000-01-01", periods=40, freq="MS"), NOISE[:40]

    def fitted(X, period):
        model = bg.gp_model(X, y, kernel=k.Periodic(1.0, 1.0, period=period), noise=1.0)
        return bg.fit(model, "map", cores=1, progressbar=False)

    for period in (1, 12):
        with pytest.warns(UserWarning, match="a bare number means days"):
            fit = fitted(months, period)
    assert "short-period" in [finding.code for finding in bg.diagnose(fit, cores=1)]
    with pytest.warns(UserWarning, match="cannot show such a cycle. Give a period longer"):
        fitted(T[:40], 1)
    assert "short-period" not in [finding.code for finding in bg.diagnose(fitted(months, 365.25), cores=1)]


@pytest.mark.parametrize(("step", "rows", "cycle"), [("h", 24, "day"), ("W", 52, "year"), ("h", 168, "week")])
def test_a_bare_period_that_counts_rows_is_questioned(step, rows, cycle):
    def fitted(period):
        kernel = k.Periodic(1.0, 1.0, period=period)
        model = bg.gp_model(
            pd.date_range("2000", periods=40, freq=step), NOISE[:40], kernel=kernel, noise=1.0
        )
        return bg.fit(model, "map", cores=1, progressbar=False)

    with pytest.warns(UserWarning, match=f"{rows} steps of .* make one {cycle}"):
        fitted(rows)
    for meant in (pd.Timedelta(days=rows), 365.25):
        assert "period-in-rows" not in [finding.code for finding in bg.diagnose(fitted(meant), cores=1)]


def test_a_healthy_fit_of_dates_is_no_promise_about_forecasts():
    X = pd.DataFrame({"<day>": pd.date_range("2000", periods=40)})
    model = bg.gp_model(X, NOISE[:40], kernel=k.SE(5.0, 0.1), noise=1.0)
    diagnosis = bg.diagnose(bg.fit(model, "map", cores=1, progressbar=False), cores=1)
    assert not diagnosis
    assert "forecast=" in str(diagnosis)
    assert "&lt;day&gt;" in diagnosis._repr_html_()
    with pytest.raises(ValueError, match="groups takes a value for each row, not a name"):
        bg.loo(bg.fit(model, "map", cores=1, progressbar=False), groups="<day>")


@pytest.mark.parametrize("times", [np.arange(12), pd.date_range("2000", periods=12)])
def test_series_of_a_panel_that_wander_apart_are_noticed(times):
    X = pd.DataFrame({"unit": np.repeat(np.arange(10), 12), "t": np.tile(times, 10)})
    steps = np.random.default_rng(0).normal(size=(10, 12))
    y = steps.cumsum(axis=1).ravel() + 1000 * X["unit"].to_numpy()
    offsets, walks = k.Group(3000.0, columns="unit"), k.Group(columns="unit") * k.Matern(nu=0.5)

    def advice(kernel):
        fit = bg.fit(bg.gp_model(X, y, kernel=kernel), "map", starts=1, seed=0, cores=1, progressbar=False)
        return [f.remedy for f in bg.diagnose(fit, folds=2, cores=1) if f.code == "autocorrelated"]

    assert "Group(columns='unit') * kernels.Matern(nu=0.5)" in advice(offsets)[0]
    assert not advice(offsets + walks)


def test_a_cycle_of_the_calendar_month_is_named_as_one():
    days = pd.date_range("2023-01-01", periods=240)
    y = np.sin(2 * np.pi * (days.day - 1) / days.days_in_month) + np.random.default_rng(0).normal(0, 0.3, 240)
    with pm.Model() as model:
        bg.Marginal(
            "y", pd.DataFrame({"day": days}), np.asarray(y), kernel=bg.kernels.SE(300.0, 1.0), noise=0.8
        )
    found = {finding.code: finding for finding in time_findings(quick_fit(model))}
    assert "DateOffset(months=1)" in found["cycle"].remedy
