"""`auto` on a series."""

import numpy as np
import pandas as pd
import pytest

import bayesgp as bg
from bayesgp.averaging import large, tables
from bayesgp.model.reading import read_process

QUIET = {"progressbar": False, "cores": 1}


def dates(count, step):
    return pd.DataFrame({"date": pd.date_range("2001-01-01", periods=count, freq=step)})


def noise(count):
    return np.random.default_rng(0).normal(size=count)


def is_series(X, y):
    return tables.plan(read_process(bg.gp_model(X, y), None)[0], {}, ())[1] == "mse_forecast"


T = np.arange(900)


def test_numbers_are_a_time_only_if_they_tick_and_have_a_season():
    x = np.arange(80.0)
    y = np.sin(x) + 0.1 * noise(80)
    assert is_series(x[::-1], y)
    assert not is_series(x, noise(80).cumsum())
    assert not is_series(np.c_[x, noise(80)], y)
    assert not is_series(20 * noise(80), np.sin(20 * noise(80)))


MONTHS = dates(72, "MS")
TRUTH = 20 + 0.1 * T[:72] + 2 * np.sin(T[:72] * np.pi / 6)
Y = TRUTH + 0.3 * noise(72)


@pytest.fixture(scope="module")
def result():
    return bg.auto(MONTHS[:48], Y[:48], seed=0, **QUIET)


def test_it_carries_trend_and_season_forward(result):
    # Against new values, it may cost half again the error of least squares that is told the true form.
    told = np.c_[np.ones(72), T[:72], np.sin(T[:72] * np.pi / 6), np.cos(T[:72] * np.pi / 6)]
    best = np.mean((told[48:] @ np.linalg.lstsq(told[:48], Y[:48])[0] - Y[48:]) ** 2)
    assert np.sqrt(result.score(MONTHS[48:], Y[48:])["mse"] / best) < 1.5
    table = result.table
    assert table["mse_forecast"].is_monotonic_increasing and table.index.str.contains("year").all()
    again = eval(table["call"].iloc[0], {"bg": bg, "X": MONTHS[:48], "y": Y[:48]})
    xs = [fit.predict(MONTHS)["mean"] for fit in (again, result.fits[table.index[0]])]
    np.testing.assert_allclose(*xs, rtol=1e-6)


@pytest.mark.slow
def test_a_date_beside_other_inputs_is_a_series_with_covariates():
    price = np.random.default_rng(1).normal(size=72)
    X, y = MONTHS.assign(price=price), Y - 1.5 * price
    found = bg.auto(X[:48], y[:48], seed=0, **QUIET)
    assert "mse_forecast" in found.table and found.table.index.str.contains("year").all()
    told = np.c_[np.ones(72), T[:72], np.sin(T[:72] * np.pi / 6), np.cos(T[:72] * np.pi / 6), price]
    best = np.mean((told[48:] @ np.linalg.lstsq(told[:48], y[:48])[0] - y[48:]) ** 2)
    assert np.sqrt(found.score(X[48:], y[48:])["mse"] / best) < 1.5
    dearer, usual = (found.predict(X[48:].assign(price=value))["mean"] for value in (1.0, 0.0))
    np.testing.assert_allclose(dearer - usual, -1.5, atol=0.15)


@pytest.mark.slow
def test_a_loaded_average_looks_for_periods_in_the_past_only(tmp_path):
    # The season starts in the later half, so a fair forecast from the middle cannot know of it.
    X, y = dates(80, "D"), 0.1 * noise(80) + (T[:80] >= 40) * np.sin(T[:80] * 2 * np.pi / 7)
    whole, past = (bg.auto(X[:rows], y[:rows], seed=0, **QUIET) for rows in (80, 40))
    assert "week" in whole.table.index[0] and "week" not in past.table.index[0]
    whole.save(tmp_path / "series.nc")
    loaded = bg.load(tmp_path / "series.nc")
    np.testing.assert_allclose(loaded.predict(X)["mean"], whole.predict(X)["mean"])
    expected = -40 * past.score(X[40:], y[40:])["nlpd"]
    assert bg.loo(loaded, forecast=40, **QUIET).elpd == pytest.approx(expected, rel=1e-3)


def test_a_lone_structure_is_not_scored_and_is_the_fit_that_it_names(monkeypatch, tmp_path):
    monkeypatch.setattr(large, "EFFORT", ((np.inf, None, 1),))
    X, y = dates(60, "D"), (T[:60] % 7 > 4) + 0.1 * noise(60)
    bg.auto(X, y, seed=0, **QUIET).save(tmp_path / "one.nc")
    result = bg.load(tmp_path / "one.nc")
    assert list(result.table) == ["weight", "call"]
    assert "mse_forecast" not in repr(result)
    rebuilt = eval(result.table["call"].item(), {"bg": bg, "X": X, "y": y})
    np.testing.assert_allclose(result.predict(X)["mean"], rebuilt.predict(X)["mean"], atol=1e-6)


def test_a_month_is_found_and_forecast_also_in_the_refits_of_loo(monkeypatch):
    monkeypatch.setattr(large, "EFFORT", ((np.inf, None, 1),))
    X = dates(181, "D")
    truth = 10 * (X["date"].dt.day.to_numpy() - 1) / X["date"].dt.days_in_month.to_numpy()
    y = truth + 0.5 * noise(181)
    past, whole = (bg.auto(X[:rows], y[:rows], seed=0, **QUIET) for rows in (91, 181))
    assert "month" in past.table.index[0]
    # With a period of 30.44 days, the drop at the first of the month would come a day early or late.
    assert np.abs(past.predict(X[91:])["mean"] - truth[91:]).max() < 3
    expected = -90 * past.score(X[91:], y[91:])["nlpd"]
    assert bg.loo(whole, forecast=90, **QUIET).elpd == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("kept", [None, 1])
def test_the_forecast_of_a_positive_skewed_series_is_above_zero(monkeypatch, kept):
    monkeypatch.setattr(large, "EFFORT", ((np.inf, None, kept),))
    y = np.exp(np.sin(T[:48] * np.pi / 6) + 0.7 * noise(48))
    assert (bg.auto(MONTHS[:48], y, seed=0, **QUIET).predict(MONTHS[48:])["lower"] >= 0).all()
