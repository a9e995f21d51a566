"""`auto` on a series."""

import numpy as np
import pandas as pd
import pytest

import bayesgp as bg
from bayesgp.averaging import seasonal
from bayesgp.averaging.series import series_plan
from bayesgp.model.reading import read_process
from bayesgp.series.seasons import seasons_of

QUIET = {"progressbar": False, "cores": 1}
YEAR = 365.2425


def dates(count, step):
    return pd.DataFrame({"date": pd.date_range("2001-01-01", periods=count, freq=step)})


def noise(count):
    return np.random.default_rng(0).normal(size=count)


def process(X, y, **options):
    return read_process(bg.gp_model(X, y, **options), None)[0]


T = np.arange(900)
SOME = np.flatnonzero(noise(900)[::-1] * (abs(T - 400) > 60) > 0.3)
SEASONS = {
    "week and year, with gaps": (
        dates(900, "D").iloc[SOME],
        (np.sin(T * 2 * np.pi / YEAR) + (T % 7 > 4) + 0.3 * noise(900))[SOME],
        [YEAR, 7],
    ),
    "a day on a random walk": (dates(200, "h"), 3 * np.sin(T[:200] * np.pi / 12) + noise(200).cumsum(), [1]),
    "a spike, by number": (T[:120], 4.0 * (T[:120] % 12 == 3) + 0.1 * T[:120] + 0.3 * noise(120), [12]),
    "off the calendar": (dates(300, "D"), np.sin(T[:300] * 2 * np.pi / 29.53) + 0.1 * noise(300), [29.53]),
    "no noise": (dates(50, "D"), T[:50] % 7, [7]),
    "a line": (dates(50, "D"), T[:50], []),
    "white noise": (dates(900, "D"), noise(900), []),
    "a random walk": (dates(900, "D"), noise(900).cumsum(), []),
    "a smooth walk": (dates(900, "D"), noise(900).cumsum().cumsum(), []),
}


@pytest.mark.parametrize("case", SEASONS)
def test_the_periods_come_from_the_data(case):
    X, y, periods = SEASONS[case]
    assert seasons_of(process(X, y)) == pytest.approx(periods, rel=2e-3)


def test_numbers_are_a_time_only_if_they_tick_and_have_a_season():
    x = np.arange(80.0)
    y = np.sin(x) + 0.1 * noise(80)
    assert series_plan(process(x[::-1], y), {})
    assert not series_plan(process(x, noise(80).cumsum()), {})
    assert not series_plan(process(np.c_[x, noise(80)], y), {})
    assert not series_plan(process(20 * noise(80), np.sin(20 * noise(80))), {})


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
    monkeypatch.setattr(seasonal, "EFFORT", ((np.inf, None, 1),))
    X, y = dates(60, "D"), (T[:60] % 7 > 4) + 0.1 * noise(60)
    bg.auto(X, y, seed=0, **QUIET).save(tmp_path / "one.nc")
    result = bg.load(tmp_path / "one.nc")
    assert list(result.table) == ["weight", "call"]
    assert "mse_forecast" not in repr(result)
    rebuilt = eval(result.table["call"].item(), {"bg": bg, "X": X, "y": y})
    np.testing.assert_allclose(result.predict(X)["mean"], rebuilt.predict(X)["mean"], atol=1e-6)
