"""Dates as days since 1970, and the time zone whose clock they follow."""

from datetime import timedelta, timezone
from itertools import groupby
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import pandas as pd

from bayesgp._findings import Advice

# In seconds, because a sum takes the finer unit, and nanoseconds reach only from 1677 to 2262.
DAY, EPOCH = pd.Timedelta(days=1).as_unit("s"), pd.Timestamp(0, tz="UTC").as_unit("s")
#: The zone of times that have none.
NAIVE = ""


def instants(cells: pd.Series) -> pd.Series:
    """Turn dates, periods or ISO 8601 text into times in UTC, which stands for no zone too; else NaT."""
    return pd.to_datetime(_timestamps(cells), utc=True, format="ISO8601", errors="coerce")


def zone_of(cells: pd.Series, label: str) -> str:
    """Name the time zone of a column, as "Europe/Berlin", "UTC+09:00" or NAIVE.

    Times that bear only offsets, or a zone without a name, get a zone whose clock agrees with theirs. If
    there is none, as for times from all over the world, they get UTC.
    """
    if not is_zoned(cells, label):
        return NAIVE
    last = pd.Timestamp(cells.max()).to_pydatetime(warn=False)
    zone: Any = last.tzinfo
    is_fixed = zone.utcoffset(None) is not None
    if cells.dtype.kind == "M" or all(str(time.tzinfo) == str(zone) for time in cells):
        if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
            return name
        if is_fixed:
            return str(timezone(zone.utcoffset(None)))
    # A zone shows the changes of its clock within a year; an offset says nothing of the future.
    times = [*cells, *((last + timedelta(days)).replace(hour=12) for days in range(0 if is_fixed else 365))]

    def agrees(name: str) -> bool:
        return all(time.astimezone(ZoneInfo(name)).utcoffset() == time.utcoffset() for time in times)

    names = sorted(available_timezones())
    # dateutil shows the file that it read a zone from.
    if shown := next((name for name in names if f"/{name}'" in repr(zone) and agrees(name)), None):
        return shown
    times = _ends_of_days(times)
    # Zones that agree on these times may part on other days. The clock that most of them keep is likeliest.
    around = [last + timedelta(days) for days in range(-366, 2 * 366)]
    clocks: dict[tuple[Any, ...], list[str]] = {}
    for name in filter(agrees, names):
        clock = tuple(time.astimezone(ZoneInfo(name)).utcoffset() for time in around)
        clocks.setdefault(clock, []).append(name)
    return max(clocks.values(), key=len, default=["UTC"])[0]


def _ends_of_days(times: list[Any]) -> list[Any]:
    """Keep the first and last time of each day and offset, which show all that the others do of a clock."""
    runs = [list(run) for _, run in groupby(sorted(times), lambda time: (time.date(), time.utcoffset()))]
    return [end for run in runs for end in (run[0], run[-1])]


def require_clock(cells: pd.Series, zone: str, label: str) -> None:
    """Refuse new times whose offsets cast doubt on `zone` as the clock that a cycle follows.

    An offset names no place, so any other offset may be the same place in another season. A named zone may
    have been inferred from offsets, and is in doubt if a bare offset, other than UTC's, is up to an hour off.
    """
    is_offset = zone.startswith(("UTC+", "UTC-"))
    cells = _timestamps(cells).dropna()
    # Text that is no time, and times without a zone, are refused when they are encoded.
    times = instants(cells).dt.tz_convert(zone)
    if times.isna().any() or not is_zoned(cells, label):
        return
    if cells.dtype.kind == "M" and cells.dt.tz_localize(None).eq(times.dt.tz_localize(None)).all():
        return
    for row, written, ours in zip(cells.index, map(pd.Timestamp, cells), times, strict=True):
        shift = abs(written.utcoffset() - ours.utcoffset())
        if shift and (is_offset or (shift <= timedelta(hours=1) and written.tz.utcoffset(None))):
            text = (
                "{0} has {1} in row {2}, but the model's cycle follows the clock of {3}, which then shows "
                "{4:%H:%M}. If the clocks have changed, fit again with the place's time zone, as in "
            )
            python = ".dt.tz_convert('America/New_York'). If not, predict at .dt.tz_convert({3!r})."
            shell = "--time-zone America/New_York. If not, predict with --time-zone {3}."
            raise ValueError(Advice(text + python, label, written, row, zone, ours, shell=text + shell))


def require_zone(cells: pd.Series, zone: str | None, label: str) -> None:
    """Refuse naive times after a fit on zoned ones, and the reverse: the shift between them is unknown."""
    zoned = is_zoned(cells, label)
    if zone and zoned is False:
        how = Advice(".dt.tz_localize({!r})", zone, shell="--time-zone {}")
        text = "{} had a time zone at fitting, and now has none. Say which zone these times are in, with {}."
        raise ValueError(Advice(text, label, how))
    if zone == NAIVE and zoned:
        how = Advice("drop it with .dt.tz_localize(None)", shell="write them without it")
        text = "{} had no time zone at fitting, and now has one. Convert to the training rows' zone, and {}."
        raise ValueError(Advice(text, label, how))


def is_zoned(cells: pd.Series, label: str) -> bool | None:
    """Whether the times have a zone; None if there are no times."""
    cells = _timestamps(cells).dropna()
    # Only a column of objects or text can differ from cell to cell.
    cells = cells.iloc[:1] if cells.dtype.kind == "M" else cells
    rows = {pd.Timestamp(cell).tz is not None: row for row, cell in cells.iloc[::-1].items()}
    if len(rows) > 1:
        raise ValueError(
            f"{label} mixes times that have a time zone, as in row {rows[True]}, with times that have none, "
            f"as in row {rows[False]}. Give them all a zone."
        )
    return next(iter(rows), None)


def _timestamps(cells: pd.Series) -> pd.Series:
    """Stand a period's start in for it."""
    if cells.dtype.kind == "O":
        return cells.astype(object).map(lambda cell: cell.start_time if isinstance(cell, pd.Period) else cell)
    return cells
