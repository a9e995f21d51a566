"""Time in kernels: durations as parameters, and the clock that a period of the calendar follows.

Times are counted in days, and dates from 1970 in UTC.
"""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas import offsets

from bayesgp._types import Array

#: The averages of the Gregorian calendar.
YEAR, MONTH = 365.2425, 365.2425 / 12
_DAY = pd.Timedelta(days=1)
_OFFSETS = {
    (offsets.Day,): 1.0,
    (offsets.Week,): 7.0,
    (offsets.MonthBegin, offsets.MonthEnd): MONTH,
    (offsets.QuarterBegin, offsets.QuarterEnd): 3 * MONTH,
    (offsets.YearBegin, offsets.YearEnd): YEAR,
}


def in_days(value: Any) -> tuple[Any, tuple[bool, ...]]:
    """Turn the durations in a value or a list into days, and mark the entries that were; () if none was."""
    several = pd.api.types.is_list_like(value)
    entries = list(value) if several else [value[()] if isinstance(value, np.ndarray) else value]
    timed = tuple(isinstance(v, timedelta | np.timedelta64 | offsets.BaseOffset) for v in entries)
    if not any(timed):
        return value, ()
    days = [_days(entry) if is_time else entry for entry, is_time in zip(entries, timed, strict=True)]
    return days if several else days[0], timed


def _days(duration: Any) -> float:
    if isinstance(duration, np.timedelta64):
        unit = np.datetime_data(duration.dtype)[0]
        if unit == "generic":
            raise ValueError(f"{duration!r} has no unit. Give one, as in np.timedelta64(7, 'D').")
        return float((duration.astype("m8[s]") if unit in ("M", "Y") else duration) / np.timedelta64(1, "D"))
    if isinstance(duration, timedelta | offsets.Tick):
        return pd.Timedelta(duration) / _DAY
    for kinds, days in _OFFSETS.items():
        if isinstance(duration, kinds):
            return duration.n * days
    # Its keywords in the singular, such as month=1, replace a field of the date.
    if type(duration) is pd.DateOffset and all(unit.endswith("s") for unit in duration.kwds):
        rest = dict(duration.kwds or {"days": 1})
        months = 12 * rest.pop("years", 0) + rest.pop("months", 0)
        return duration.n * (months * MONTH + pd.Timedelta(**rest or {"days": 0}) / _DAY)
    raise ValueError(f"{duration!r} has no fixed length. Give a pd.Timedelta, or pd.DateOffset(months=...).")


def times_in_days(values: Any) -> tuple[Any, Any]:
    """Count dates or durations in days. Also return the zone: "" for naive dates, and None for no dates."""
    if zone := getattr(getattr(values, "dtype", None), "tz", ""):
        values = pd.DatetimeIndex(values).tz_convert(None)
    values = np.asarray(values)
    if values.dtype.kind == "M":
        return (values - np.datetime64(0, "s")) / np.timedelta64(1, "D"), zone
    return (values / np.timedelta64(1, "D") if values.dtype.kind == "m" else values), None


@dataclass(frozen=True)
class Clock:
    """A count of days in which a period of the calendar always has the same length.

    It is the wall clock of `zone`. With `month`, every month is also stretched to that many days, so that
    a date is at the same point of every year, and the first of the month at the same point of every month.
    """

    zone: str
    month: float | None = None
    #: The date from which the times that it reads are counted.
    origin: float = 0.0

    @classmethod
    def of(cls, period: float, zone: str, origin: float = 0.0) -> Self | None:
        """Return the clock of a period on dates in this zone ("" for none); None if that is elapsed time."""
        zone = "" if zone == "UTC" else zone
        # Down to the hour. The tolerance is for a period that was printed and read again.
        if any(np.isclose(period, unit * _simple(period / unit, 24), 1e-6, 0) for unit in (1, 7)):
            return cls(zone, None, origin) if zone else None
        # Down to the weeks of a month. People write 30.44 for a month, and 365.25 for a year.
        months = _simple(period / MONTH, 4)
        near = abs(period - months * MONTH) < 0.01 * max(months / 12, 1)
        return cls(zone, period / months, origin) if near else None

    def read(self, times: Array) -> tuple[Array, Array | float]:
        """Return what the clock shows at some times, and how fast it runs there."""
        days = times + self.origin
        if self.zone:
            # pandas knows zones from the year 1 to 9999.
            utc = pd.DatetimeIndex(np.rint(86_400 * days.clip(-7e5, 2.9e6)).astype("M8[s]"), tz="UTC")
            days = days + (utc.tz_convert(self.zone).tz_localize(None).asi8 - utc.asi8) / 86_400
        if self.month is None:
            return days, 1.0
        month = np.floor(days).astype("M8[D]").astype("M8[M]")
        first, following = np.array([month, month + np.timedelta64(1, "M")], "M8[D]").astype(float)
        rate = self.month / (following - first)
        return self.month * month.astype(float) + rate * (days - first), rate


def _simple(ratio: float, most: int) -> float:
    """Round to a whole number, or to one part in up to `most`."""
    return round(ratio) if ratio > 0.75 else 1 / min(round(1 / ratio), most)
