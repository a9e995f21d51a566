"""Dates as days since 1970, with naive and zoned times kept apart."""

import pandas as pd

# In seconds, because a sum takes the finer unit, and nanoseconds reach only from 1677 to 2262.
DAY, _EPOCH = pd.Timedelta(days=1).as_unit("s"), pd.Timestamp(0, tz="UTC").as_unit("s")
#: The zone of times that have none.
NAIVE = ""


def zone_of(cells: pd.Series, label: str) -> str | None:
    """Name the time zone of a column: NAIVE if it has none, and None if it has no times to tell by."""
    cells = _timestamps(cells).dropna()
    # Only a column of objects or text can differ from cell to cell.
    zones = {pd.Timestamp(cell).tz for cell in (cells[:1] if cells.dtype.kind == "M" else cells.unique())}
    if None in zones and len(zones) > 1:
        raise ValueError(
            f"{label} mixes times that have a time zone with times that have none. Give them all a zone."
        )
    if not zones or None in zones:
        return NAIVE if zones else None
    zone = zones.pop()
    # Only plots use the name; any zone that has none is shown as UTC.
    return "UTC" if zones else getattr(zone, "key", None) or "UTC"


def require_zone(cells: pd.Series, zone: str | None, label: str) -> None:
    """Refuse naive times after a fit on zoned ones, and the reverse: the shift between them is unknown."""
    found = zone_of(cells, label)
    if zone and found == NAIVE:
        raise ValueError(
            f"{label} had a time zone at fitting, and now has none. Say which zone these times are in, as "
            f"with .dt.tz_localize({zone!r})."
        )
    if zone == NAIVE and found:
        raise ValueError(
            f"{label} had no time zone at fitting, and now has one. Convert these times to the zone of the "
            "training rows, and drop it with .dt.tz_localize(None)."
        )


def since_1970(cells: pd.Series) -> pd.Series:
    """Turn dates, periods or ISO 8601 text into durations."""
    return pd.to_datetime(_timestamps(cells), utc=True, format="ISO8601") - _EPOCH


def _timestamps(cells: pd.Series) -> pd.Series:
    """Stand a period's start in for it."""
    if isinstance(cells.dtype, pd.PeriodDtype):
        return cells.dt.start_time
    if cells.dtype.kind == "O":
        return cells.astype(object).map(lambda cell: cell.start_time if isinstance(cell, pd.Period) else cell)
    return cells
