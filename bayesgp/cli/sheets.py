"""From a file to a rectangle of cells under a header, indexed by line number."""

import argparse
import csv
import lzma
import re
import warnings
import zlib
from itertools import zip_longest
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd

from bayesgp._text import counted, listing
from bayesgp.cli.cells import decimal_mark

_SPELLED = {"tab": "\t", r"\t": "\t", "space": " "}
_LAYOUT = "If there is a title above the header, pass --skip-rows N; for another separator, --sep."


def read_cells(path: Path, args: argparse.Namespace, least: int = 2) -> pd.DataFrame:
    """Read at least `least` columns: from Parquet with their types, else as text. Row labels are named ""."""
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
    return _under_header(grid.map(str.strip, na_action="ignore"), not args.no_header, least)


def _workbook(path: Path, args: argparse.Namespace) -> pd.DataFrame:
    with pd.ExcelFile(path, engine="openpyxl") as book:
        if args.sheet is None and len(book.sheet_names) > 1:
            warnings.warn(f"Reading the first of {listing(book.sheet_names)}; see --sheet.", stacklevel=2)
        sheet = pd.read_excel(book, args.sheet or 0, header=None, dtype=object, na_filter=False)
    sheet = sheet.set_axis(sheet.index + 1).iloc[args.skip_rows :]
    return sheet.map(lambda c: str(c).replace(".", decimal_mark(args)) if isinstance(c, float) else str(c))


def _text(path: Path, args: argparse.Namespace) -> pd.DataFrame:
    whole_lines: dict[str, Any] = {"sep": "\x1f", "quoting": csv.QUOTE_NONE, "skip_blank_lines": False}
    try:
        text = pd.read_csv(path, names=[0], dtype=str, na_filter=False, encoding=args.encoding, **whole_lines)
    except (UnicodeError, LookupError, pd.errors.ParserError):
        raise ValueError(
            f"This is not text in the encoding {args.encoding!r}. Name its encoding, such as --encoding "
            "cp1252 or --encoding utf-16, or save it as CSV in UTF-8."
        ) from None
    lines = text[0].set_axis(text.index + 1).iloc[args.skip_rows :]
    separator = _SPELLED.get(args.sep, args.sep)
    # Excel's way to name the separator.
    if len(lines) and (hint := re.fullmatch("sep=(.)", lines.iloc[0])):
        separator, lines = separator or hint[1], lines.iloc[1:]
    filled = lines[lines.str.strip() != ""].tolist() or [""]
    header, last = re.sub(r'"[^"]*"', "", filled[0]), filled[-1]
    # Commas come late, because names and numbers contain them. csv.Sniffer gives up on ragged lines.
    separator = separator or max("\t;,|", key=lambda mark: (mark in header) * (1 + (mark in last)))
    if len(separator) != 1:
        raise ValueError(f"--sep must be one character, 'tab' or 'space', not {args.sep!r}.")
    rows = _split(lines.str.strip() if separator == " " else lines, separator)
    grid = pd.DataFrame(zip_longest(*rows.values()), columns=list(rows), dtype=object).T
    grid.attrs["separator"] = separator
    return grid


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


def _under_header(grid: pd.DataFrame, has_header: bool, least: int) -> pd.DataFrame:
    """Name the columns of a grid in which the cells that a short line lacks are NaN."""
    grid = grid[(grid.notna() & grid.ne("")).any(axis=1)]
    if len(grid) <= has_header:
        raise ValueError("There are no rows of data.")
    first, header, body = grid.index[0], grid.iloc[0].dropna(), grid.iloc[int(has_header) :]
    if not has_header:
        header = pd.Series([f"x{j + 1}" for j in header.index])
    names, filled = header[header != ""], body.notna() & body.ne("")
    if len(names) < least:
        raise ValueError(f"Line {first} should name the columns, but reads {names.iloc[0][:60]!r}. {_LAYOUT}")
    if len(uneven := body[body[names.index[-1]].isna() | filled.iloc[:, len(header) :].any(axis=1)]):
        raise ValueError(
            f"Line {uneven.index[0]} has {counted(uneven.iloc[0].count(), 'cell')}, but the header on line "
            f"{first} has {names.index[-1] + 1}. Correct or remove that line. {_LAYOUT}"
        )
    numbers = names.str.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+)?", case=False)
    if numbers.iloc[-1] and numbers.mean() >= 0.5 and list(names) != list(map(str, range(len(names)))):
        raise ValueError(f"Line {first} holds numbers, not column names. Add a header, or pass --no-header.")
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
