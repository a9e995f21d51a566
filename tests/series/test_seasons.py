"""The seasons that are found in series whose seasons are known."""

import numpy as np
import pandas as pd
import pytest

import bayesgp as bg
from bayesgp.model.reading import read_process
from bayesgp.series.seasons import seasons_of

YEAR, MONTH = 365.2425, 365.2425 / 12


def dates(count, step="D"):
    return pd.date_range("2001-01-01", periods=count, freq=step)


def noise(count):
    return np.random.default_rng(0).normal(size=count)


def sine(count, period):
    return np.sin(2 * np.pi * np.arange(count) / period)


def seasons(times, y):
    return seasons_of(read_process(bg.gp_model(times, y), None)[0])


T, DAYS = np.arange(900), dates(900)
SOME = np.flatnonzero(noise(900)[::-1] * (abs(T - 400) > 60) > 0.3)
OF_MONTH = ((DAYS.day - 1) / DAYS.days_in_month).to_numpy()
OF_QUARTER = ((DAYS.month.to_numpy() - 1) % 3 + OF_MONTH) / 3
CASES = {
    "week and year, with gaps": (
        DAYS[SOME],
        (sine(900, YEAR) + (T % 7 > 4) + 0.3 * noise(900))[SOME],
        [YEAR, 7],
    ),
    "a day on a random walk": (dates(200, "h"), 3 * sine(200, 24) + noise(200).cumsum(), [1]),
    "a spike, by number": (T[:120], 4.0 * (T[:120] % 12 == 3) + 0.1 * T[:120] + 0.3 * noise(120), [12]),
    "the moon": (dates(300), sine(300, 29.53) + 0.1 * noise(300), [29.53]),
    "under three months": (DAYS[:80], 30 * OF_MONTH[:80] + noise(80), [MONTH]),
    "the month's last day": (DAYS[:300], 6 * DAYS[:300].is_month_end + noise(300), [MONTH]),
    "30 days": (DAYS[:180], T[:180] % 30 + noise(180), [30]),
    "a third of a month": (DAYS[:300], 3 * sine(300, 10) + noise(300), [10]),
    "a quarter and no year": (DAYS[:600], 8 * OF_QUARTER[:600] + noise(600), [3 * MONTH]),
    "a year with a quarter in it": (
        dates(72, "MS"),
        2 * sine(72, 12) + sine(72, 3) + 0.3 * noise(72),
        [YEAR],
    ),
    "a strong overtone": (T[:200], 2 * sine(200, 6) + 0.6 * sine(200, 18) + 0.5 * noise(200), [18]),
    "two that are unrelated": (T[:400], 2 * sine(400, 10) + sine(400, 23) + 0.5 * noise(400), [23, 10]),
    "no noise": (dates(50), T[:50] % 7, [7]),
    "a line": (dates(50), T[:50], []),
    "white noise": (DAYS, noise(900), []),
    "a random walk": (DAYS, noise(900).cumsum(), []),
    "a smooth walk": (DAYS, noise(900).cumsum().cumsum(), []),
}


@pytest.mark.parametrize("case", CASES)
def test_the_periods_come_from_the_data(case):
    times, y, periods = CASES[case]
    assert [season.period for season in seasons(times, y)] == pytest.approx(periods, rel=2e-3)


@pytest.mark.parametrize("calendar", [True, False])
def test_the_data_say_whether_a_day_is_the_clocks_or_the_suns(calendar):
    times = pd.date_range("2024-10-22", periods=240, freq="h", tz="Europe/London")
    hour = (times if calendar else times.tz_convert("UTC")).hour.to_numpy()
    (day,) = seasons(times, 5 * np.exp(-((hour - 9) ** 2) / 6) + 0.3 * noise(240))
    assert (day.period, day.calendar) == (1, calendar)
    assert repr(eval(day.source, {"kernels": bg.kernels, "pd": pd})) == repr(day.kernel(None))
