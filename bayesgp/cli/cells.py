"""From a column of text to numbers, dates or categories, with no silent guess."""

import argparse
import re
import shlex
import warnings

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from bayesgp.data.encoding import Column

_MISSING = ("na", "n/a", "#n/a", "<na>", "nan", "nat", "null")
# In a column of words, these are categories.
_MISSING_NUMBER = ("?", "-", "–", "—", ".", "none")
_BLANK = re.compile(r"[\s\0\u200b]+")
_DATE = (
    r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}(\D.*)?|\d{4}-\d\d|(\d\d?[-. ]+)?[^\W\d]{3,9}\.?[- ](\d\d?,? )?\d{2,4}"
)
_ZONED = r".*:\d\d ?(\.\d+)?(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)"
_DECORATED = r"[-+(]?[$€£¥]? ?-?\d[\d.,' ]*(e[-+]?\d+)? ?[%$€£¥)-]?"


def text_columns(table: pd.DataFrame) -> list[str]:
    """Name the columns that have no type yet."""
    return [name for name in table.columns if pd.api.types.infer_dtype(table[name]) == "string"]


def _tidy(cells: pd.Series) -> pd.Series:
    tidy = cells.str.normalize("NFC").map(lambda cell: _BLANK.sub(" ", cell).strip(), na_action="ignore")
    return tidy.mask(tidy == "")


def as_fitted(cells: pd.Series, column: Column, args: argparse.Namespace) -> pd.Series:
    """Read new cells as the kind that a model was fitted on, which a few rows alone might not show."""
    if column.levels:
        known = pd.Series(column.levels + column.unseen)
        levels, tidy = dict(zip(_tidy(known), known, strict=True)), _tidy(cells)
        matched = cells.where(cells.isin(known), tidy.map(levels))
        return matched.where(matched.notna(), tidy.mask(tidy.str.lower().isin(_MISSING)))
    values = convert(cells, args, categorical=False)
    # Times that name no zone were taken as UTC, which is right only if those of the training rows were too.
    if values.dtype.kind == "M" and column.zone != "UTC" and not _matches(cells, _ZONED).any():
        return values.dt.tz_localize(None)
    return values


def convert(column: pd.Series, args: argparse.Namespace, categorical: bool) -> pd.Series:
    """Give a column of text its type. One that mixes numbers and words is left for the encoder to refuse."""
    written = _tidy(column)
    markers = written[written.str.lower().isin(_MISSING)]
    cells = written.mask(written.isin(markers))
    given = cells[~cells.str.lower().isin(_MISSING_NUMBER)].dropna()
    plain = _respell(given.str.replace("−", "-"), args)
    numeric = pd.to_numeric(plain, errors="coerce").notna()
    if categorical:
        if numeric.all() or markers.empty:
            return cells
        warnings.warn(f"{_cell(markers)}, read as a category. If it is missing, empty it.", stacklevel=2)
        return written
    if given.str.lower().isin(("true", "false")).all():
        return given.str.lower().eq("true").astype(float).reindex(cells.index)
    if numeric.all():
        return plain.astype(float).reindex(cells.index)
    if _matches(given, _DATE).mean() > 0.5 and (dates := _dates(given, args.date_format)) is not None:
        return dates.reindex(cells.index)
    odd = given[~numeric & _matches(given.str.replace("−", "-"), _DECORATED)]
    if len(odd) and len(odd) + numeric.sum() > len(given) / 2:
        raise ValueError(f"{_cell(odd)}, which is not a plain number. {_number_remedy(odd.iloc[0], args)}")
    if len(markers) and numeric.mean() < 0.5:
        remedy = f"If it is a category, pass --categorical {column.name!r}."
        warnings.warn(f"{_cell(markers)}, which is taken as missing. {remedy}", stacklevel=2)
    levels = given.drop_duplicates()
    if len(twins := levels[levels.str.normalize("NFKC").str.casefold().str.rstrip(".").duplicated()]):
        warnings.warn(
            f"{_cell(twins)}, which counts as a category apart from its other spelling.", stacklevel=2
        )
    return plain[numeric].reindex(cells.index).fillna(cells)


def refuse_dotted_thousands(table: pd.DataFrame, args: argparse.Namespace) -> None:
    """Stop where 1.200 may mean 1200: beside 950, or between semicolons with no sign of a decimal point."""
    if args.thousands and args.thousands == args.decimal:
        raise ValueError("--thousands and --decimal must differ.")
    if args.decimal or args.thousands:
        return
    grouped = table.apply(_matches, pattern=r"[-+−]?[1-9]\d{0,2}(\.\d{3})+")
    whole = table.apply(_matches, pattern=r"[-+−]?\d{1,3}")
    decimal = table.apply(_matches, pattern=r"[-+−]?\d*\.\d+(e.*)?") & ~grouped
    separator = table.attrs.get("separator", ",")
    for name in table.columns[grouped.any() & ~decimal.any()]:
        cells = table[name][grouped[name]]
        # A writer that pads 1.2 to 1.200 would have padded 950 too.
        mixed = whole[name].any() and (separator != "," or cells.str.endswith("0").any())
        if mixed or (separator == ";" and not decimal.any(axis=None)):
            raise ValueError(
                f"{_cell(cells)}. If the dot groups digits, pass --thousands '.'; if not, --decimal '.'."
            )


def _matches(cells: pd.Series, pattern: str) -> pd.Series:
    return cells.map(re.compile(pattern, re.IGNORECASE).fullmatch, na_action="ignore").notna()


def _cell(cells: pd.Series) -> str:
    return f"Column {cells.name!r} has {cells.iloc[0]!r} in row {cells.index[0]}"


def decimal_mark(args: argparse.Namespace) -> str:
    """Return the decimal mark that the options give or imply."""
    return args.decimal or ("," if args.thousands == "." else ".")


def _respell(cells: pd.Series, args: argparse.Namespace) -> pd.Series:
    """Write numbers as Python reads them."""
    if args.thousands:
        pattern = rf"[-+]?\d{{1,3}}({re.escape(args.thousands)}\d{{3}})+({re.escape(decimal_mark(args))}\d*)?"
        cells = cells.mask(_matches(cells, pattern), cells.str.replace(args.thousands, ""))
    # Swapped, so that 1.234 is no number where the decimal mark is a comma.
    return cells.str.translate(str.maketrans(".,", ",.")) if decimal_mark(args) == "," else cells


def _number_remedy(cell: str, args: argparse.Namespace) -> str:
    if (other := "," if decimal_mark(args) == "." else ".") in cell:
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
    if not whole:
        remedy = "give the format, such as --date-format %d/%m/%Y or --date-format %m/%d/%y."
        unread = cells[max(readings, key=pd.Series.count).isna()] if readings else cells
        raise ValueError(f"{_cell(unread)}, which cannot be read as a date. Correct it, or {remedy}")
    if (differ := whole[0] != whole[-1]).any():
        flags = " or ".join(f"--date-format {shlex.quote(layout)}" for layout in sorted(layouts))
        raise ValueError(f"{_cell(cells[differ])}, where the day or the month may come first: pass {flags}.")
    return whole[0]
