"""From a column of text to numbers, dates or categories, with no silent guess."""

import argparse
import re
import warnings

import pandas as pd
from pandas.tseries.api import guess_datetime_format

_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null")
# In a column of words, these may be categories.
_MISSING_NUMBER = ("?", "-", "–", "—", ".", "none")
_DATE = (
    r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}(\D.*)?|\d{4}-\d\d|(\d\d?[-. ]+)?[^\W\d]{3,9}\.?[- ](\d\d?,? )?\d{2,4}"
)
_DECORATED = r"[-+(]?[$€£¥]? ?-?\d[\d.,' ]*(e[-+]?\d+)? ?[%$€£¥)-]?"


def convert(column: pd.Series, args: argparse.Namespace, categorical: bool) -> pd.Series:
    """Give a column its type. One that mixes numbers and words is left for the encoder to refuse."""
    if pd.api.types.infer_dtype(column) != "string":
        return column.astype("category") if categorical else column
    cells = column.str.normalize("NFC").map(lambda cell: " ".join(cell.split()), na_action="ignore")
    cells = cells.mask(cells.str.lower().isin(_MISSING))
    if categorical:
        return cells.astype("category")
    given = cells.dropna()
    given = given[~given.str.lower().isin(_MISSING_NUMBER)]
    if given.str.lower().isin(("true", "false")).all():
        return given.str.lower().eq("true").astype(float).reindex(cells.index)
    plain = _respell(given.str.replace("−", "-"), args)
    numeric = pd.to_numeric(plain, errors="coerce").notna()
    if numeric.all():
        return plain.astype(float).reindex(cells.index)
    if _matches(given, _DATE).mean() > 0.5 and (dates := _dates(given, args.date_format)) is not None:
        return dates.reindex(cells.index)
    odd = given[~numeric & _matches(given.str.replace("−", "-"), _DECORATED)]
    if len(odd) and len(odd) + numeric.sum() > len(given) / 2:
        raise ValueError(f"{_cell(odd)}, which is not a plain number. {_number_remedy(odd.iloc[0], args)}")
    if numeric.any():
        cells[given.index[numeric]] = plain[numeric]
    _warn_of_spellings(given)
    return cells


def _matches(cells: pd.Series, pattern: str) -> pd.Series:
    return cells.map(re.compile(pattern, re.IGNORECASE).fullmatch).notna()


def _cell(cells: pd.Series) -> str:
    return f"Column {cells.name!r} has {cells.iloc[0]!r} in row {cells.index[0]}"


def _respell(cells: pd.Series, args: argparse.Namespace) -> pd.Series:
    """Write numbers as Python reads them."""
    if args.thousands == args.decimal:
        raise ValueError("--thousands and --decimal must differ.")
    if args.thousands:
        pattern = rf"[-+]?\d{{1,3}}({re.escape(args.thousands)}\d{{3}})+({re.escape(args.decimal)}\d*)?"
        cells = cells.mask(_matches(cells, pattern), cells.str.replace(args.thousands, ""))
    # Swapped, so that 1.234 is no number where the decimal mark is a comma.
    return cells.str.translate(str.maketrans(".,", ",.")) if args.decimal == "," else cells


def _number_remedy(cell: str, args: argparse.Namespace) -> str:
    other = "," if args.decimal == "." else "."
    if other in cell:
        return f"Pass --decimal {other!r} if that is the decimal mark, or --thousands {other!r}."
    if mark := re.search(r"\d([' ])\d", cell):
        return f"If {mark[1]!r} groups digits, pass --thousands {mark[1]!r}."
    return "Remove the units and signs, or pass --categorical or --drop for the column."


def _dates(cells: pd.Series, given: str | None) -> pd.Series | None:
    """Return the dates if there is one way to read them, and None if they are not dates."""
    example = cells[_matches(cells, _DATE)].iloc[0]
    if re.match(r"\d{4}-", example):
        layouts = {"ISO8601"}
    else:
        with warnings.catch_warnings(action="ignore"):
            orders = (False,) if re.match(r"\d{4}", example) else (False, True)
            layouts = {found for first in orders if (found := guess_datetime_format(example, dayfirst=first))}
    if given and (
        not layouts or pd.to_datetime(cells, format=given, errors="coerce", utc=True).notna().any()
    ):
        layouts = {given}
    if not layouts and re.search(r"[^\W\d]{3}", example):
        return None
    readings = [pd.to_datetime(cells, format=layout, errors="coerce", utc=True) for layout in sorted(layouts)]
    whole = [dates for dates in readings if dates.notna().all()]
    remedy = "give the format, such as --date-format %d/%m/%Y or --date-format %m/%d/%y."
    if not whole:
        unread = cells[max(readings, key=pd.Series.count).isna()] if readings else cells
        raise ValueError(f"{_cell(unread)}, which cannot be read as a date. Correct it, or {remedy}")
    if (differ := whole[0] != whole[-1]).any():
        raise ValueError(f"{_cell(cells[differ])}, where the day or the month may come first: {remedy}")
    return whole[0]


def _warn_of_spellings(cells: pd.Series) -> None:
    levels = cells.drop_duplicates()
    twins = levels[levels.str.normalize("NFKC").str.casefold().str.rstrip(".").duplicated()]
    if len(twins):
        message = f"{_cell(twins)}, which counts as a category apart from its other spelling."
        warnings.warn(message, stacklevel=2)
