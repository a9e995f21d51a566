"""The inputs and the target that the options select from a file."""

import re
import warnings
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from bayesgp._findings import Advice
from bayesgp._text import counted, listing
from bayesgp.cli.cells import typed
from bayesgp.cli.sheets import read_cells
from bayesgp.data.encoding import learn_column
from bayesgp.data.labels import folded
from bayesgp.data.response import encode_response, holds_classes, learn_classes
from bayesgp.data.tables import errors_about, incomplete
from bayesgp.storage.container import writable


def read_table(
    path: Path, args: Namespace, classify: bool | None = False, gaps: bool = False
) -> tuple[pd.DataFrame, pd.Series]:
    """Return a file's inputs and target, indexed by line number.

    `classify` says whether the target holds classes; None lets it show that. With `gaps`, inputs may lack
    cells.
    """
    with errors_about(path):
        table = read_cells(path, args)
        try:
            return split_table(table, args, classify, gaps)
        except ValueError as error:
            if [bool(re.search(r"\d", str(row))) for row in table.iloc[:2].to_numpy().tolist()] != [
                False,
                True,
            ]:
                raise
            text = (
                "{} Line {} holds no number: if it is the header, pass --skip-rows {}; if units, remove it."
            )
            raise ValueError(Advice(text, error.args[0], table.index[0], table.index[0] - 1)) from error


def split_table(
    table: pd.DataFrame, args: Namespace, classify: bool | None = False, gaps: bool = False
) -> tuple[pd.DataFrame, pd.Series]:
    """Choose, convert and check the columns of a table that has been read."""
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
    table, _ = typed(table[kept], args, dict.fromkeys(declared, ()))
    table = table.astype(dict.fromkeys(declared - dropped, "category"))
    table = complete_rows(table, [target] if gaps and not args.dropna else kept, args.dropna)
    X, y = table.drop(columns=target), table[target]
    # A model would make these checks too, but could not name the file.
    classify = holds_classes(y) if classify is None else classify
    encode_response(y, learn_classes(y, repr(target)) if classify else (), "", repr(target))
    for name in X.columns:
        learn_column(name, X[name])
        if re.fullmatch(r"(.*[ _])?(id|index)|row", name, re.IGNORECASE) and X[name].is_unique:
            warnings.warn(f"{name!r} looks like an identifier. If so, pass --drop {name!r}.", stacklevel=2)
    return X, y


def find(wanted: str, names: list[str]) -> str:
    """Return the column that an option names, whatever its letter case and spacing."""
    matches = [wanted] if wanted in names else [name for name in names if folded(name) == folded(wanted)]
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
    gaps = table[needed].apply(incomplete)
    rows, columns = gaps.any(axis=1), listing(gaps.columns[gaps.any()])
    if len(empty := gaps.columns[gaps.all()]) and least > 1:
        raise ValueError(f"Column {empty[0]!r} is empty. Pass --drop {empty[0]!r}.")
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


def check_outputs(outputs: Iterable[Path], sources: Iterable[Path | None]) -> None:
    """Refuse, before any work, a file that cannot be written, or that is being read under any name."""
    read = list(filter(None, sources))
    for out in outputs:
        if (target := writable(out)).exists() and any(map(target.samefile, read)):
            raise ValueError(f"--out would overwrite {out}, which this command reads. Give another name.")


def check_folder(folder: Path, names: Iterable[str], sources: Iterable[Path | None]) -> None:
    """Do as `check_outputs` for the files that will be written in a folder, which need not exist yet."""
    if (real := folder.resolve()).is_file():
        raise NotADirectoryError(f"--out names a folder, but {folder} is a file. Give another name.")
    check_outputs([real / name for name in names if real.is_dir()], sources)
