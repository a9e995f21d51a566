"""From a column of text to dates, if there is one way to read them."""

import calendar
import itertools
import re
import shlex
import warnings
from datetime import date

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from bayesgp.data.labels import first_cell, matching
from bayesgp.data.times import instants, is_zoned

_MONTH = "|".join([*calendar.month_name[1:], *calendar.month_abbr[1:]])
_DATE = (
    r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}(\D.*)?|\d{4}-\d\d|\d\d?/\d{4}|"
    rf"(\w+,? )?(\d\d?[-./ ]+)?({_MONTH})\.?[-/ ](\d\d?,? )?\d\d.*"
)
# What pandas does not guess: two-digit years, months without a day, and the twelve-hour clock.
# A space stands for any mark between the parts.
_DAYS = (
    *("%d %m %Y", "%m %d %Y", "%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
    *("%d %m %y", "%m %d %y", "%y %m %d", "%d %b %y", "%d %B %y"),
    *("%m %Y", "%b %Y", "%B %Y"),
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def as_dates(cells: pd.Series, layout: str | None) -> pd.Series | None:
    """Return the dates, with the zones that they state, or None if these are no dates.

    The user's `layout` applies to the columns that it fits, since a file may have others.
    """
    examples = cells[matching(cells, _DATE)]
    layouts = [layout] if layout and _parsed(cells, layout).notna().any() else []
    if not layouts and 2 * len(examples) <= len(cells):
        return None
    readings = {each: _parsed(cells, each) for each in layouts or _layouts(examples.iloc[0])}
    whole = {each: dates for each, dates in readings.items() if dates.notna().all()}
    if not whole:
        unread = cells[max(readings.values(), key=pd.Series.count).isna()] if readings else cells
        raise ValueError(
            f"{first_cell(unread)}, which cannot be read as a date. Correct it, or give the format, such as "
            f"--date-format %d/%m/%Y or --date-format %b-%y. For labels, pass --categorical {cells.name!r}."
        )
    layout, dates = next(iter(whole.items()))
    if (differ := pd.DataFrame(whole).ne(dates, axis=0).any(axis=1)).any():
        flags = " or ".join(f"--date-format {shlex.quote(each)}" for each in whole)
        raise ValueError(
            f"{first_cell(cells[differ])}, where the day or the month may come first: pass {flags}."
        )
    # Python reads 00 to 68 as this century. Plans reach some years ahead, but 55 may well be 1955.
    if "%y" in layout and len(ahead := cells[[each.year > date.today().year + 10 for each in dates]]):
        raise ValueError(f"{first_cell(ahead)}, whose century is unclear. Write the years with four digits.")
    return dates


def in_zone(dates: pd.Series, zone: str) -> pd.Series:
    """Convert times that have a zone or an offset to `zone`, and read the others on its clock."""
    try:
        pd.Timestamp(0, tz=zone)
    except (KeyError, ValueError, OSError):
        text = f"--time-zone {zone} is unknown. Give a name such as America/New_York, UTC or UTC-05:00."
        raise ValueError(text) from None
    if is_zoned(dates, f"Column {dates.name!r}"):
        return instants(dates).dt.tz_convert(zone)
    placed = instants(dates).dt.tz_localize(None).dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    if placed.isna().any():
        raise ValueError(
            f"{first_cell(dates[placed.isna()].astype(str))}, which the clocks of {zone} skip or show twice. "
            "Write each time with its offset, or leave out --time-zone."
        )
    return placed


def _layouts(example: str) -> list[str]:
    """List the layouts in which one date can be read."""

    def fits(layout: str) -> bool:
        return bool(pd.notna(pd.to_datetime(example, format=layout, errors="coerce")))

    if re.match(r"\d{4}-", example) and fits("ISO8601"):
        return ["ISO8601"]
    found = {day.replace(" ", mark) + clock for day, mark, clock in itertools.product(_DAYS, "/.- ", _CLOCKS)}
    with warnings.catch_warnings(action="ignore"):
        guesses = {guess_datetime_format(example, dayfirst=first) for first in (False, True)}
    # Nobody writes the day between the year and the month.
    found |= {guess for guess in guesses if guess and not re.match("%Y.%d", guess)}
    return sorted(filter(fits, found))


def _parsed(cells: pd.Series, layout: str) -> pd.Series:
    """Read each time with its own offset, which pandas does only for one offset at a time."""
    after_clock = cells.str.replace(r"^[^:]*[\d:.]*", "", regex=True)
    parts = [pd.to_datetime(part, format=layout, errors="coerce") for _, part in cells.groupby(after_clock)]
    return pd.concat(parts).reindex(cells.index)
