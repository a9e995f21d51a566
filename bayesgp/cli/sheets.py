"""From a file to a rectangle of cells under a header, indexed by line number."""

import argparse
import csv
import re
import warnings
import zlib
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd

from bayesgp._text import counted, listing

_SEPARATORS = ("\t", ";", ",", "|")
_SPELLED = {"tab": "\t", r"\t": "\t", "space": " "}
_LAYOUT = "If there is a title above the header, pass --skip-rows N; for another separator, --sep."

#: Each line's cells, by line number.
type Rows = dict[int, list[str]]


def read_cells(path: Path, args: argparse.Namespace) -> pd.DataFrame:
    """Read a Parquet file with its types, and any other as text."""
    if args.skip_rows < 0:
        raise ValueError("--skip-rows cannot be negative.")
    suffix = path.suffix.lower()
    try:
        if suffix in (".parquet", ".pq"):
            table = pd.read_parquet(path).rename(columns=lambda name: str(name).strip())
            return table.set_axis(pd.RangeIndex(1, len(table) + 1))
        rows = _workbook_rows(path, args) if suffix in (".xlsx", ".xlsm") else _text_rows(path, args)
    except ImportError:
        raise ValueError(f"Reading {suffix} files needs: pip install 'bayesgp[files]'") from None
    except (EOFError, BadZipFile, KeyError, zlib.error, OSError) as error:
        if getattr(error, "filename", None):
            raise
        raise ValueError(f"This is not a whole {suffix} file ({error}). Save it again.") from None
    return _rectangle({number: cells for number, cells in rows.items() if any(cells)}, not args.no_header)


def _text_rows(path: Path, args: argparse.Namespace) -> Rows:
    whole_lines: dict[str, Any] = {"sep": "\x1f", "quoting": csv.QUOTE_NONE, "skip_blank_lines": False}
    try:
        text = pd.read_csv(path, names=[0], dtype=str, na_filter=False, encoding=args.encoding, **whole_lines)
    except (UnicodeError, LookupError, pd.errors.ParserError):
        raise ValueError(
            f"This is not text in the encoding {args.encoding!r}. Name its encoding, such as --encoding "
            "cp1252 or --encoding utf-16, or save it as CSV in UTF-8."
        ) from None
    lines = [f"{line}\n" for line in text[0].iloc[args.skip_rows :]]
    separator = _SPELLED.get(args.sep, args.sep)
    # Excel's way to name the separator.
    if lines and (hint := re.fullmatch(r"sep=(.)\n", lines[0])):
        separator, lines[0] = separator or hint[1], "\n"
    separator = separator or _separator(lines)
    if len(separator) != 1:
        raise ValueError(f"--sep must be one character, 'tab' or 'space', not {args.sep!r}.")
    if separator == " ":
        lines = [line.strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        numbered = [(reader.line_num + args.skip_rows, cells) for cells in reader]
    except csv.Error as error:
        raise ValueError(f"Line {reader.line_num + args.skip_rows}: {error}. Is a quote left open?") from None
    return {number: [cell.strip() for cell in cells] for number, cells in numbered}


def _separator(lines: list[str]) -> str:
    """Return the separator that the header uses. Commas come late, because names and numbers contain them."""
    header = re.sub(r'"[^"]*"', "", next((line for line in lines if line.strip()), ""))
    last = next((line for line in reversed(lines) if line.strip()), "")
    found = [separator for separator in _SEPARATORS if separator in header]
    return next((separator for separator in found if separator in last), found[0] if found else ",")


def _workbook_rows(path: Path, args: argparse.Namespace) -> Rows:
    with pd.ExcelFile(path, engine="openpyxl") as book:
        if args.sheet is None and len(book.sheet_names) > 1:
            warnings.warn(f"Reading the first of {listing(book.sheet_names)}; see --sheet.", stacklevel=2)
        sheet = pd.read_excel(book, args.sheet or 0, header=None, dtype=object, na_filter=False)

    def spell(cell: Any) -> str:
        return str(cell).replace(".", args.decimal) if isinstance(cell, float) else str(cell).strip()

    rows = enumerate(sheet.to_numpy().tolist(), start=1)
    return {number: [spell(cell) for cell in cells] for number, cells in rows if number > args.skip_rows}


def _rectangle(rows: Rows, has_header: bool) -> pd.DataFrame:
    if len(rows) < 2:
        raise ValueError("There are no rows of data.")
    first = min(rows)
    header = rows.pop(first) if has_header else [f"x{j + 1}" for j in range(len(rows[first]))]
    named = [name for name in header if name]
    if len(named) < 2:
        raise ValueError(f"Line {first} should name the columns, but reads {named[0][:60]!r}. {_LAYOUT}")
    needed = len(header) - next(j for j, name in enumerate(reversed(header)) if name)
    for number, cells in rows.items():
        if len(cells) < needed or any(cells[len(header) :]):
            raise ValueError(
                f"Line {number} has {counted(len(cells), 'cell')}, but the header on line {first} has "
                f"{needed}. Correct or remove that line. {_LAYOUT}"
            )
    numbers = [bool(re.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+)?", name, re.IGNORECASE)) for name in named]
    if numbers[-1] and 2 * sum(numbers) >= len(named) and named != [str(j) for j in range(len(named))]:
        raise ValueError(f"Line {first} holds numbers, not column names. Add a header, or pass --no-header.")
    if repeated := sorted({name for name in named if named.count(name) > 1}):
        raise ValueError(f"More than one column is named {listing(repeated)}. Rename them.")
    last = next(cell for cell in rows[max(rows)] if cell)
    if re.fullmatch(r"(grand )?totals?:?|sum|mean|average", last, re.IGNORECASE) and (
        sum(last in cells for cells in rows.values()) == 1
    ):
        raise ValueError(f"Line {max(rows)} begins with {last!r}, so it is no observation. Remove that line.")
    padded = [(cells + [""] * len(header))[: len(header)] for cells in rows.values()]
    table = pd.DataFrame(padded, index=list(rows), dtype=str)
    for j, name in enumerate(header):
        if name or (table[j] == "").all():
            continue
        # This is how pandas and R write row labels.
        if j > 0 or not table[j].is_unique:
            raise ValueError(f"Column {j + 1} has no name on line {first}. Name it. {_LAYOUT}")
        warnings.warn("Ignoring the first column, which has no name, as row labels.", stacklevel=2)
    return table[[j for j, name in enumerate(header) if name]].set_axis(named, axis=1)
