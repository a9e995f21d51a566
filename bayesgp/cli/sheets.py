"""From a file to a rectangle of cells under a header, indexed by line number."""

import csv
import lzma
import re
import warnings
import zlib
from argparse import Namespace
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd

from bayesgp._text import counted, listing
from bayesgp.data.labels import folded

_NUMBER = r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?"
_LAYOUT = "If there is a title above the header, pass --skip-rows N; for another separator, --sep."
#: The lines that are searched for the separator and the header: more than any file's notes.
_TOP = 1000


def read_cells(path: Path, args: Namespace, wanted: Sequence[str] = ()) -> pd.DataFrame:
    """Read Parquet with its types, and anything else as text. Row labels are named "".

    A table has at least two columns, unless only one is `wanted`.
    """
    if args.skip_rows < 0:
        raise ValueError("--skip-rows cannot be negative.")
    suffix = path.suffix.lower()
    try:
        if suffix in (".parquet", ".pq"):
            table = pd.read_parquet(path).rename(columns=lambda name: str(name).strip())
            if not isinstance(table.index, pd.RangeIndex):
                table.insert(0, "", table.index.to_flat_index())
            return table.set_axis(pd.RangeIndex(1, len(table) + 1))
        grid = _workbook(path, args) if suffix in (".xlsx", ".xlsm") else _text(path, args)
    except ImportError:
        raise ValueError(f"Reading {suffix} files needs: pip install 'bayesgp[files]'") from None
    except (EOFError, BadZipFile, KeyError, zlib.error, lzma.LZMAError, OSError) as error:
        if getattr(error, "filename", None):
            raise
        raise ValueError(f"This is not a whole {suffix} file ({error}). Save it again.") from None
    grid = grid.map(str.strip, na_action="ignore")
    grid = grid[_filled(grid).any(axis=1)]
    if grid.empty:
        raise ValueError("There are no rows of data.")
    if not args.no_header and (notes := _rows_above_header(grid.iloc[:_TOP], wanted)):
        text = grid.iloc[0][_filled(grid.iloc[0])].iloc[0]
        warnings.warn(
            f"Skipping {text[:60]!r}, down to the header on line {grid.index[notes]}.", stacklevel=2
        )
        grid = grid.iloc[notes:]
    return _under_header(grid, not args.no_header, least=1 if len(wanted) == 1 else 2)


def _workbook(path: Path, args: Namespace) -> pd.DataFrame:
    with pd.ExcelFile(path, engine="openpyxl") as book:
        if args.sheet is None and len(book.sheet_names) > 1:
            warnings.warn(f"Reading the first of {listing(book.sheet_names)}; see --sheet.", stacklevel=2)
        sheet = pd.read_excel(book, args.sheet or 0, header=None, dtype=object, na_filter=False)
    sheet = sheet.set_axis(sheet.index + 1).iloc[args.skip_rows :]
    # Numbers are written as the options say that those typed as text are.
    mark = args.decimal or ("," if args.thousands == "." else ".")
    return sheet.map(lambda cell: str(cell).replace(".", mark) if isinstance(cell, float) else str(cell))


def _text(path: Path, args: Namespace) -> pd.DataFrame:
    """Return a grid in which the cells that a short line lacks are missing."""
    whole_lines: dict[str, Any] = {"sep": "\x1f", "quoting": csv.QUOTE_NONE, "skip_blank_lines": False}
    try:
        text = pd.read_csv(path, names=[0], dtype=str, na_filter=False, encoding=args.encoding, **whole_lines)
    except (UnicodeError, LookupError, pd.errors.ParserError):
        raise ValueError(
            f"This is not text in the encoding {args.encoding!r}. Name its encoding, such as --encoding "
            "cp1252 or --encoding utf-16, or save it as CSV in UTF-8."
        ) from None
    lines = text[0].set_axis(text.index + 1).iloc[args.skip_rows :]
    separator = {"tab": "\t", r"\t": "\t", "space": " "}.get(args.sep, args.sep)
    # Excel's way to name the separator.
    if len(lines) and (hint := re.fullmatch("sep=(.)", lines.iloc[0])):
        separator, lines = separator or hint[1], lines.iloc[1:]
    separator = separator or _separator(lines.iloc[:_TOP].tolist())
    if len(separator) != 1:
        raise ValueError(f"--sep must be one character, 'tab' or 'space', not {args.sep!r}.")
    rows = _split(lines.str.strip() if separator == " " else lines, separator)
    grid = pd.DataFrame(zip_longest(*rows.values()), columns=list(rows), dtype=object).T
    grid.attrs["separator"] = separator
    return grid


def _separator(lines: list[str]) -> str:
    """Choose the mark that most lines have, among those in a line of names and in the rows of data.

    csv.Sniffer gives up on titles and ragged lines, and counts decimal commas.
    """
    first, *rest = lines = [re.sub(r'"[^"]*"', "", line) for line in lines if line.strip()] or [""]
    names = first + "".join(
        line for line in rest if not re.search(rf"[\t;,|] *{_NUMBER} *[\t;,|]", f",{line},")
    )
    counted_lines = [first, *(re.sub(r"(?<=\d),(?=\d)", "", line) for line in rest)]
    end = "".join(lines[-2:])
    return max(
        "\t;,|", key=lambda mark: (mark in names and mark in end, sum(mark in s for s in counted_lines))
    )


def _split(lines: pd.Series, separator: str) -> dict[int, list[str]]:
    """Return each row's cells by its first line. pandas would pad short rows, and not say where rows span."""
    text, rows, start = (lines + "\n").tolist(), {}, 0
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if len(span := text[start : reader.line_num]) > 1:
                # A real cell of several lines closes its quote, and its lines are not each a whole row.
                next(csv.reader(span, reader.dialect, strict=True))
                if all(line.count(separator) >= len(cells) - 1 for line in span if line.strip()):
                    raise csv.Error
            rows[lines.index[start]], start = cells, reader.line_num
    except csv.Error:
        raise ValueError(
            f"Line {lines.index[start]} opens a quote that swallows the rows below. Close or remove it."
        ) from None
    return rows


def _filled(cells: Any) -> Any:
    return cells.notna() & cells.ne("")


def _rows_above_header(grid: pd.DataFrame, wanted: Sequence[str]) -> int:
    """Count the rows of title and notes. The header is the first row that names each column of the data."""
    if len(wanted) == 1:
        return int(grid.fillna("").map(folded).eq(folded(wanted[0])).any(axis=1).argmax())
    filled = _filled(grid)
    comment = grid.bfill(axis=1).iloc[:, 0].str.startswith("#")
    data = grid.fillna("").apply(lambda cells: cells.str.fullmatch(_NUMBER)).any(axis=1) & ~comment
    # A comment, or a line before an empty one, is a header only right above the data, as NumPy writes it.
    apart = comment | ((grid.index.to_series().diff(-1) < -1) & data.any())
    note = (filled.sum(axis=1) < 2) | (apart & ~data.shift(-1, fill_value=False))
    # A first column of row labels needs no name.
    too_narrow = (~filled & filled[data].any()).iloc[:, 1:].any(axis=1)
    too_wide = (filled & grid.iloc[-2:].isna().all()).any(axis=1)
    row = int((note | too_narrow | too_wide).argmin())
    # A narrow row may be a header that lacks a name. Then the next is data: numbers, or labels that recur.
    doubtful = data.iloc[row] or (grid.iloc[row + 1 :].eq(grid.iloc[row]) & filled.iloc[row]).any(axis=None)
    return 0 if doubtful and not note.iloc[:row].all() else row


def _under_header(grid: pd.DataFrame, has_header: bool, least: int) -> pd.DataFrame:
    """Name the columns, and refuse lines that are no rows of the table."""
    first, header, body = grid.index[0], grid.iloc[0].dropna(), grid.iloc[int(has_header) :]
    if not has_header:
        header = pd.Series([f"x{j + 1}" for j in header.index])
    names, filled = header[header != ""], _filled(body)
    if len(names) < least:
        raise ValueError(f"Line {first} should name the columns, but reads {names.iloc[0][:60]!r}. {_LAYOUT}")
    if body.empty:
        raise ValueError("There are no rows of data.")
    if len(uneven := body[body[names.index[-1]].isna() | filled.iloc[:, len(header) :].any(axis=1)]):
        raise ValueError(
            f"Line {uneven.index[0]} has {counted(uneven.iloc[0].count(), 'cell')}, but the header on line "
            f"{first} has {names.index[-1] + 1}. Correct or remove that line. {_LAYOUT}"
        )
    numbers = names.str.fullmatch(_NUMBER)
    if numbers.iloc[-1] and numbers.mean() >= 0.5 and list(names) != list(map(str, range(len(names)))):
        how = "--no-header" if first == 1 else f"--skip-rows {first - 1} --no-header"
        raise ValueError(f"Line {first} holds numbers, not column names. Add a header, or pass {how}.")
    if len(repeated := names[names.duplicated()].unique()):
        raise ValueError(f"More than one column is named {listing(repeated)}. Rename them.")
    last = body.iloc[-1][filled.iloc[-1]].iloc[0]
    summary = re.fullmatch(r"(grand )?totals?:?|sum|mean|average", last, re.IGNORECASE)
    if summary and body.eq(last).any(axis=1).sum() == 1:
        raise ValueError(f"Line {body.index[-1]} begins with {last!r}, so it is no observation. Remove it.")
    for j in filled.columns[filled.any()].difference(names.index):
        # This is how pandas and R write row labels.
        if j > 0 or not body[j].is_unique:
            raise ValueError(f"Column {j + 1} has no name on line {first}. Name it. {_LAYOUT}")
        names = header[[0, *names.index]]
    return body[names.index].set_axis(list(names), axis=1).astype(str)
