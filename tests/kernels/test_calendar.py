"""Periods that follow the wall clock and the calendar, against phases from the fields of the dates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesgp import kernels as k
from tests.helpers import finite_difference

_HOURS = np.random.default_rng(0).integers(0, 24 * 4 * 366, 40)
# The last three are around the night when the clocks go forward, and the first is before 1970.
TIMES = pd.Timestamp("2021-03-28 01:00", tz="UTC") + pd.to_timedelta(np.r_[-5e5, _HOURS, -1, 0, 1], unit="h")
LOCAL = TIMES.tz_convert("Europe/Berlin")
DAYS = np.asarray((TIMES - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1))
OF_DAY = LOCAL.hour.to_numpy() / 24
OF_WEEK = (LOCAL.day_of_week.to_numpy() + OF_DAY) / 7
OF_MONTH = (LOCAL.day.to_numpy() - 1 + OF_DAY) / LOCAL.days_in_month.to_numpy()
OF_YEAR = (LOCAL.month.to_numpy() - 1 + OF_MONTH) / 12
ORIGIN = np.array([18_000.3])


def in_berlin(kernel):
    return kernel.filled().on_calendar(["Europe/Berlin"], ORIGIN)


@pytest.mark.parametrize(
    ("period", "cycles"),
    [
        (1, OF_DAY),
        (pd.Timedelta("8h"), 3 * OF_DAY),
        (pd.offsets.Week(), OF_WEEK),
        (3.5, 2 * OF_WEEK),
        (pd.DateOffset(months=1), OF_MONTH),
        (pd.offsets.MonthBegin(), OF_MONTH),
        (np.timedelta64(1, "M"), OF_MONTH),
        (30.44, OF_MONTH),
        (15.22, 2 * OF_MONTH),
        (pd.offsets.QuarterEnd(), 4 * OF_YEAR),
        (pd.DateOffset(months=6), 2 * OF_YEAR),
        (pd.DateOffset(years=1), OF_YEAR),
        (365.25, OF_YEAR),
        (pd.Timedelta(hours=12.42), DAYS / 0.5175),
        (29.53, DAYS / 29.53),
        (0.99727, DAYS / 0.99727),
    ],
    ids=lambda value: "" if np.ndim(value) else str(value),
)
def test_periods_of_the_calendar_follow_it_and_others_elapsed_time(period, cycles):
    X = DAYS[:, None] - ORIGIN
    assert_allclose(in_berlin(k.Periodic(period=period)).block(X, X)[0], k.Periodic()(cycles), atol=1e-8)


def test_a_kernel_that_is_called_on_dates_follows_their_calendar():
    assert_allclose(k.Periodic(period=pd.Timedelta(days=1))(LOCAL), k.Periodic()(OF_DAY), atol=1e-8)
    assert_allclose(k.Periodic(period=30.44)(LOCAL.tz_localize(None)), k.Periodic()(OF_MONTH), atol=1e-8)
    with pytest.raises(TypeError, match="give it dates"):
        k.Periodic(period=pd.Timedelta(days=1))(DAYS)


def test_only_the_periodic_terms_on_dates_read_the_clock():
    X, seen = np.c_[DAYS, DAYS], np.c_[OF_DAY, DAYS]
    for daily in (k.Periodic(1, 1, period=1), k.Additive(k.Periodic(1, 1, period=[1, 1]))):
        kernel = daily * k.SE(300, 1) + k.Periodic(1, 1, period=1, calendar=False)
        found = kernel.on_calendar(["Europe/Berlin", None], np.zeros(2)).block(X, X)[0]
        assert_allclose(found, daily(seen) * k.SE(300)(X) + k.Periodic()(X), atol=1e-8)


def test_the_gradient_for_the_inputs_has_each_months_length():
    kernel, A = in_berlin(k.Periodic(period=pd.DateOffset(months=1))), (DAYS - ORIGIN)[1:9, None] + 0.01
    Q, dA, B = np.random.default_rng(0).normal(size=(8, 8)), np.zeros((8, 1)), A + 3
    kernel.block(A, B)[1](Q, dA)
    expected = finite_difference(lambda moves: np.vdot(Q, kernel.block(A + 100 * moves, B)[0]), 0 * A) / 100
    assert_allclose(dA, expected, rtol=1e-5)


@pytest.mark.parametrize("period", [pd.offsets.BusinessDay(), pd.DateOffset(month=3)])
def test_an_offset_that_is_no_length_is_refused(period):
    with pytest.raises(ValueError, match="no fixed length"):
        k.Periodic(period=period)
