"""From columns of text to numbers, dates or categories, with no silent guess."""

import re
import warnings
from argparse import Namespace
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from bayesgp.cli.dates import as_dates, in_zone
from bayesgp.data.labels import first_cell, folded, matching, respelled

MISSING = ("na", "n/a", "#n/a", "<na>", "nan", "nat", "null")
# In a column of words, these are categories.
_MISSING_NUMBER = ("?", "-", "–", "—", ".", "none")
_NUMBER = (
    r"[-+−]?(?:(?!.*[eE])[1-9]\d{0,2}(?P<thousands>[.,' ])\d{3}(?:(?P=thousands)\d{3})*|\d*)"
    r"(?:(?P<decimal>[.,])\d+)?(?:[eE][-+]?\d+)?"
)
#: As in 3,087 or 1.200, where the mark may be of either kind.
_EITHER = r"[-+−]?[1-9]\d{0,2}[.,]\d{3}"
_DECORATED = r"[-+−(]?[$€£¥]? ?[-−]?\d[\d.,' ]*(e[-+]?\d+)? ?[%$€£¥)-]?"


class Marks(NamedTuple):
    """How a file writes its numbers."""

    decimal: str
    thousands: str | None

    def plain(self, cells: pd.Series) -> pd.Series:
        """Write numbers as Python reads them."""
        cells = cells.str.replace("−", "-")
        if self.thousands:
            grouped = rf"[-+]?\d{{1,3}}({re.escape(self.thousands)}\d{{3}})+({re.escape(self.decimal)}\d*)?"
            cells = cells.mask(matching(cells, grouped), cells.str.replace(self.thousands, ""))
        # Swapped, so that 1.234 is no number where the decimal mark is a comma.
        return cells.str.translate(str.maketrans(".,", ",.")) if self.decimal == "," else cells

    def remedy(self, cell: str) -> str:
        """Say how a cell that looks like a number could be read."""
        if (other := "," if self.decimal == "." else ".") in cell:
            return f"Pass --decimal {other!r} if that is the decimal mark, or --thousands {other!r}."
        if mark := re.search(r"\d([' ])\d", cell):
            return f"If {mark[1]!r} groups digits, pass --thousands {mark[1]!r}."
        return "Remove the units and signs, or pass --categorical or --drop for the column."


def typed(
    table: pd.DataFrame, args: Namespace, categorical: Mapping[str, Sequence[str]]
) -> tuple[pd.DataFrame, Marks]:
    """Give each column of text its type. `categorical` has the levels, if known, of those that are labels."""
    text = {name: _tidy(c) for name, c in table.items() if pd.api.types.infer_dtype(c) == "string"}
    others = [_without(cells, MISSING + _MISSING_NUMBER) for n, cells in text.items() if n not in categorical]
    marks, table = _marks(others, args, table.attrs.get("separator", ",")), table.copy()
    for name, cells in text.items():
        if name not in categorical:
            table[name] = _converted(cells, marks, args.date_format)
        elif levels := categorical[str(name)]:
            cells = respelled(table[name].where(table[name].isin(levels), cells), levels, f"Column {name!r}")
            table[name] = cells.where(cells.isin(levels), _without(cells, MISSING))
        else:
            table[name] = _declared(cells, marks)
    for name, cells in table.items() if args.time_zone else ():
        if name not in categorical and pd.api.types.infer_dtype(cells) in ("datetime64", "datetime", "date"):
            table[name] = in_zone(cells.dropna(), args.time_zone)
    return table, marks


def _tidy(cells: pd.Series) -> pd.Series:
    blank = re.compile(r"[\s\0\u200b]+")
    tidy = cells.str.normalize("NFC").map(lambda cell: blank.sub(" ", cell).strip(), na_action="ignore")
    return tidy.mask(tidy == "")


def _without(cells: pd.Series, markers: Collection[str]) -> pd.Series:
    return cells[cells.notna() & ~cells.str.lower().isin(markers)]


def _marks(columns: list[pd.Series], args: Namespace, separator: str) -> Marks:
    """Return the marks that the options give or, failing that, on which all unambiguous numbers agree."""
    if args.thousands and args.thousands == args.decimal:
        raise ValueError("--thousands and --decimal must differ.")
    numeric = [cells for cells in columns if matching(cells, _NUMBER).mean() > 0.5]
    # One cell of each shape will do.
    numeric = [cells[~cells.str.replace("[1-9]", "1", regex=True).duplicated()] for cells in numeric]
    shown = [cells[~matching(cells, _EITHER)].str.extract(f"^{_NUMBER}$") for cells in numeric]
    decimals, thousands = (
        {getattr(args, kind)} - {None} or {mark for each in shown for mark in each[kind].dropna()}
        for kind in Marks._fields
    )
    if args.thousands or len(decimals) > 1 or len(thousands) > 1 or decimals & thousands:
        decimals, thousands = {args.decimal} - {None}, {args.thousands} - {None}
    marks = Marks(min(decimals, default="," if "." in thousands else "."), min(thousands, default=None))
    if not (args.decimal or args.thousands) and marks != (".", None):
        grouping = f", and {marks.thousands!r} between thousands" if marks.thousands else ""
        warnings.warn(f"Reading numbers with {marks.decimal!r} as the decimal mark{grouping}.", stacklevel=2)
    elif not (args.decimal or args.thousands):
        for cells, each in zip(numeric, shown, strict=True):
            if each["decimal"].isna().all():
                _refuse_dotted_thousands(cells, separator, points_elsewhere=bool(decimals))
    return marks


def _refuse_dotted_thousands(cells: pd.Series, separator: str, points_elsewhere: bool) -> None:
    """Stop where 1.200 may mean 1200: beside 950, or between semicolons with no sign of a decimal point."""
    dotted = cells[matching(cells, _EITHER) & cells.str.contains(".", regex=False)]
    # A writer that pads 1.2 to 1.200 would have padded 950 too.
    mixed = matching(cells, r"[-+−]?\d{1,3}").any() and (separator != "," or dotted.str.endswith("0").any())
    if len(dotted) and (mixed or (separator == ";" and not points_elsewhere)):
        remedy = "If the dot groups digits, pass --thousands '.'; if not, --decimal '.'."
        raise ValueError(f"{first_cell(dotted)}. {remedy}")


def _converted(written: pd.Series, marks: Marks, date_format: str | None) -> pd.Series:
    """Return the cells that are not missing. Numbers mixed with words are left for the encoder to refuse."""
    cells, given = _without(written, MISSING), _without(written, MISSING + _MISSING_NUMBER)
    if given.str.lower().isin(("true", "false")).all():
        return given.str.lower().eq("true").astype(float)
    plain = marks.plain(given)
    numeric = pd.to_numeric(plain, errors="coerce").notna()
    if numeric.all():
        return plain.astype(float)
    if (dates := as_dates(given, date_format)) is not None:
        return dates
    odd = given[~numeric & matching(given, _DECORATED)]
    if len(odd) and len(odd) + numeric.sum() > len(given) / 2:
        raise ValueError(f"{first_cell(odd)}, which is not a plain number. {marks.remedy(odd.iloc[0])}")
    if numeric.mean() >= 0.5:
        return plain.where(numeric, given)
    if len(markers := written.dropna().drop(cells.index)):
        remedy = f"If it is a category, pass --categorical {written.name!r}."
        warnings.warn(f"{first_cell(markers)}, which is taken as missing. {remedy}", stacklevel=2)
    return merged(cells)


def merged(cells: pd.Series) -> pd.Series:
    """Write each label in its commonest spelling, unless spelling is all that varies, as in AA, Aa and aa."""
    spellings = cells.value_counts(sort=False).sort_values(ascending=False, kind="stable").index
    levels = spellings[~spellings.map(folded).duplicated()]
    label = f"Column {cells.name!r} (to keep its spellings apart, name it in --categorical)"
    return respelled(cells, levels if len(levels) > 1 else spellings, label)


def _declared(written: pd.Series, marks: Marks) -> pd.Series:
    """Keep labels as they are written, but for marks of missing cells among numeric codes."""
    codes = pd.to_numeric(marks.plain(_without(written, MISSING + _MISSING_NUMBER)), errors="coerce")
    if codes.notna().all():
        return _without(written, MISSING)
    if len(markers := written[written.str.lower().isin(MISSING)]):
        warnings.warn(f"{first_cell(markers)}, read as a category. If it is missing, empty it.", stacklevel=2)
    return written
