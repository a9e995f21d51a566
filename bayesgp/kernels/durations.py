"""Durations as kernel parameters. Times are counted in days."""

from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

_DAY = pd.Timedelta(days=1)
_FIXED = {"weeks", "days", "hours", "minutes", "seconds", "milliseconds", "microseconds", "nanoseconds"}


def in_days(value: Any) -> tuple[Any, tuple[bool, ...]]:
    """Turn the durations in a value or a list into days, and mark the entries that were; () if none was."""
    several = pd.api.types.is_list_like(value)
    entries = list(value) if several else [value[()] if isinstance(value, np.ndarray) else value]
    timed = tuple(isinstance(v, timedelta | np.timedelta64 | pd.offsets.BaseOffset) for v in entries)
    if not any(timed):
        return value, ()
    days = [_days(entry) if is_time else entry for entry, is_time in zip(entries, timed, strict=True)]
    return days if several else days[0], timed


def _days(duration: Any) -> float:
    if isinstance(duration, np.timedelta64):
        unit = np.datetime_data(duration.dtype)[0]
        if unit == "generic":
            raise ValueError(f"{duration!r} has no unit. Give one, as in np.timedelta64(7, 'D').")
        # NumPy's months and years are the calendar's averages.
        return float((duration.astype("m8[s]") if unit in ("M", "Y") else duration) / np.timedelta64(1, "D"))
    if isinstance(duration, timedelta | pd.offsets.Tick):
        return pd.Timedelta(duration) / _DAY
    if isinstance(duration, pd.offsets.Day | pd.offsets.Week):
        return duration.n * (7.0 if isinstance(duration, pd.offsets.Week) else 1.0)
    if type(duration) is pd.DateOffset and _FIXED.issuperset(duration.kwds):
        return (pd.Timestamp(0) + duration - pd.Timestamp(0)) / _DAY
    raise ValueError(
        f"{duration!r} has no fixed length. Give a duration, such as pd.Timedelta(days=365.2425) for a year."
    )


def times_in_days(times: Any) -> Any:
    """Count an array of dates from 1970, or one of durations, in days."""
    times = np.asarray(times)
    if times.dtype.kind not in "mM":
        raise TypeError(
            "This kernel has a duration as a parameter, so its inputs must be datetime64 or timedelta64."
        )
    return (times - np.datetime64(0, "s") if times.dtype.kind == "M" else times) / np.timedelta64(1, "D")
