"""The options that describe an input file, and the table that they select from it."""

from __future__ import annotations

import argparse
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that `read_table` reads. The file itself is the subcommand's to add."""
    add = parser.add_argument_group("columns and rows").add_argument
    add("--target", metavar="COLUMN", help="the column to predict (default: the last)")
    for flag, text in (("--drop", "leave out"), ("--categorical", "treat as categories")):
        text = f"columns to {text}, separated by commas; may be repeated"
        add(flag, metavar="COLUMNS", action="append", default=[], help=text)
    add("--dropna", action="store_true", help="drop rows with missing cells, rather than stop")
    add_format_arguments(parser)


def add_format_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that say how a file is written."""
    add = parser.add_argument_group("reading a file (CSV, TSV, either gzipped, Parquet, xlsx)").add_argument
    add("--sep", help="the separator, or 'tab' or 'space' (default: the header's comma, semicolon, tab or |)")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark (default: .)")
    add("--thousands", metavar="MARK", help="the mark between groups of three digits")
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y, where the order is ambiguous")
    add("--encoding", default="utf-8", help="such as cp1252 or utf-16 (default: utf-8)")
    add("--skip-rows", type=int, default=0, metavar="N", help="lines to skip above the header")
    add("--no-header", action="store_true", help="the file has no header; name the columns x1, x2, ...")
    add("--sheet", metavar="NAME", help="the sheet of a workbook (default: the first)")


def read_table(
    path: str | Path, args: argparse.Namespace, gaps: bool = False, labels: bool = False
) -> tuple[pd.DataFrame, pd.Series]:
    """Return a file's inputs and target, indexed by line number.

    With `gaps`, inputs may lack cells. With `labels`, the target may be text, if it has two values.
    """
    from bayesgp.cli.sheets import read_cells

    with named_in_errors(path):
        return split_table(read_cells(Path(path), args), args, gaps, labels)


def check_out(out: Path, *sources: Path) -> None:
    """Refuse, before any work, a file that cannot be written or that is being read."""
    from bayesgp.storage.container import writable

    if writable(out).exists() and any(map(out.samefile, sources)):
        raise ValueError(f"--out would overwrite {out}, which this command reads. Give another name.")


@contextmanager
def named_in_errors(path: str | Path) -> Iterator[None]:
    """Say which file a mistake is in."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def split_table(
    table: pd.DataFrame, args: argparse.Namespace, gaps: bool = False, labels: bool = False
) -> tuple[pd.DataFrame, pd.Series]:
    """Choose, convert and check the columns of a table that has been read."""
    from bayesgp._text import listing
    from bayesgp.cli.cells import convert, refuse_dotted_thousands, text_columns
    from bayesgp.data.encoding import learn_column
    from bayesgp.data.tables import as_numbers

    if "" in table:
        warnings.warn("Ignoring the first column, which has no name, as row labels.", stacklevel=2)
    names = [name for name in table.columns if name]
    dropped, declared = find_all(args.drop, names), find_all(args.categorical, names)
    kept = [name for name in names if name not in dropped]
    if len(kept) < 2:
        raise ValueError("At least two columns are needed, an input and the target. Check --sep and --drop.")
    target = kept[-1] if args.target is None else find(args.target, names)
    if target in dropped | declared:
        raise ValueError(f"{target!r} is the target, so it cannot be in --drop or --categorical.")
    table = table[kept].copy()
    text = text_columns(table)
    refuse_dotted_thousands(table[[name for name in text if name not in declared]], args)
    for name in text:
        table[name] = convert(table[name], args, name in declared)
    table = table.astype(dict.fromkeys(declared - dropped, "category"))
    y = table[target]
    if y.dtype.kind in "biuf" or (
        not (labels and y.nunique() == 2) and y.astype(str).str.contains(r"^-?[\d.]+$").any()
    ):
        table[target] = as_numbers(y, f"The target {target!r}")
    elif not labels or y.nunique() > 2:
        raise ValueError(
            f"The target {target!r} does not hold numbers, but {listing(y.dropna().unique())}. Choose "
            "another with --target. Two classes, and no more, can be fitted with --likelihood bernoulli."
        )
    table = complete_rows(table, [target] if gaps and not args.dropna else kept, args.dropna)
    X = table.drop(columns=target)
    for name in X.columns:
        learn_column(name, X[name])
        if re.fullmatch(r"(.*[ _])?(id|index)|row", name, re.IGNORECASE) and X[name].is_unique:
            warnings.warn(f"{name!r} looks like an identifier. If so, pass --drop {name!r}.", stacklevel=2)
    return X, table[target]


def find(wanted: str, names: list[str]) -> str:
    """Return the column that an option names, whatever its letter case and spacing."""
    from bayesgp._text import listing

    if wanted in names:
        return wanted
    matches = [name for name in names if name.casefold().split() == wanted.casefold().split()]
    if len(matches) > 1:
        raise ValueError(f"{wanted!r} could mean {listing(matches)}. Give the exact name.")
    if not matches:
        raise ValueError(f"There is no column {wanted!r}. The columns are {listing(names, 30)}.")
    return matches[0]


def find_all(given: list[str], names: list[str]) -> set[str]:
    """Return the columns that an option lists."""
    # A name may itself contain a comma.
    return {find(part, names) for text in given for part in ([text] if text in names else text.split(","))}


def complete_rows(
    table: pd.DataFrame, needed: list[str], dropna: bool, least: int = 2, fate: str = "Dropped"
) -> pd.DataFrame:
    """Refuse rows that lack a needed cell, or leave them out and say so."""
    from bayesgp._text import counted, listing
    from bayesgp.data.tables import incomplete

    gaps = table[needed].apply(incomplete)
    rows, columns = gaps.any(axis=1), listing(gaps.columns[gaps.any()])
    if rows.any() and not dropna:
        raise ValueError(
            f"Cells of {columns} are missing or infinite in rows {listing(table.index[rows])}. Pass --dropna "
            "to go on without those rows."
        )
    if (~rows).sum() < least:
        raise ValueError(f"There is too little data: {counted(int((~rows).sum()), 'complete row')}.")
    if rows.any():
        warnings.warn(f"{fate} {rows.sum():,} of {len(rows):,} rows, for gaps in {columns}.", stacklevel=2)
    return table[~rows]
