"""The inputs and the target that the options select from a file."""

import re
import warnings
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from bayesgp._findings import Advice
from bayesgp._text import counted, listing
from bayesgp.cli.cells import MISSING, merged, typed
from bayesgp.cli.sheets import read_cells
from bayesgp.data.encoding import learn_column
from bayesgp.data.labels import as_text, folded
from bayesgp.data.response import encode_response, holds_classes, learn_classes
from bayesgp.data.tables import errors_about, incomplete
from bayesgp.storage.container import writable


class Table(NamedTuple):
    """A file's rows, by line number. `censored` is as `gp_model` takes it."""

    X: pd.DataFrame
    y: pd.Series
    censored: pd.Series | None


def read_table(path: Path, args: Namespace, classify: bool | None = False, gaps: bool = False) -> Table:
    """Read the inputs and the target.

    `classify` says whether the target holds classes; None lets it show that. With `gaps`, inputs may lack
    cells.
    """
    with errors_about(path):
        table = read_cells(path, args)
        try:
            return split_table(table, args, classify, gaps)
        except ValueError as error:
            digits = [bool(re.search(r"\d", str(row))) for row in table.iloc[:2].to_numpy().tolist()]
            if digits != [False, True]:
                raise
            text = (
                "{} Line {} holds no number: if it is the header, pass --skip-rows {}; if units, remove it."
            )
            raise ValueError(Advice(text, error.args[0], table.index[0], table.index[0] - 1)) from error


def split_table(
    table: pd.DataFrame, args: Namespace, classify: bool | None = False, gaps: bool = False
) -> Table:
    """Choose, convert and check the columns of a table that has been read."""
    if "" in table:
        warnings.warn("Ignoring the first column, which has no name, as row labels.", stacklevel=2)
    # A study has no flags for groups, outputs, levels or censoring.
    flags, names = vars(args), [name for name in table.columns if name]
    sides = read_censoring(table, flags.get("censored"))
    labels = {find(flags[flag], names) for flag in ("group", "outputs") if flags.get(flag)}
    dropped, declared = find_all(args.drop, names) | set(sides), find_all(args.categorical, names)
    kept = [name for name in names if name not in dropped]
    if len(kept) < 2:
        raise ValueError("At least two columns are needed, an input and the target. Check --sep and --drop.")
    target = kept[-1] if args.target is None else find(args.target, names)
    if target in dropped | declared | labels:
        raise ValueError(f"{target!r} is the target, so no other option can name it. See --target.")
    if labels & dropped:
        raise ValueError(f"{listing(labels & dropped)} must stay an input, for --group or --outputs.")
    levels = [level.strip() for level in flags["levels"].split(",")] if flags.get("levels") else []
    as_written = dict.fromkeys(declared | labels, ()) | ({target: levels} if levels else {})
    table, _ = typed(table[kept], args, as_written)
    table = table.assign(**{name: merged(table[name].dropna()) for name in labels - declared})
    table = table.astype(dict.fromkeys((declared | labels) - dropped, "category")).join(sides)
    needed = [target, *labels, *sides]
    impute = "missing" in flags and not gaps and table[needed].notna().all(axis=None)
    otherwise = ", or --missing impute to keep them" * bool(impute)
    table = complete_rows(table, needed if gaps else list(table), args.dropna, otherwise=otherwise)
    X, y = table.drop(columns=[target, *sides]), _ordered(table[target], levels) if levels else table[target]
    # A model would make these checks too, but could not name the file.
    classify = holds_classes(y) if classify is None else classify
    encode_response(y, learn_classes(y, repr(target), many=True) if classify else (), "", repr(target))
    for name in X.columns.difference(list(labels), sort=False):
        learn_column(name, X[name])
        if re.fullmatch(r"(.*[ _])?(id|index)|row", name, re.IGNORECASE) and X[name].is_unique:
            warnings.warn(f"{name!r} looks like an identifier. If so, pass --drop {name!r}.", stacklevel=2)
    return Table(X, y, next((table[name] for name in sides), None))


def read_censoring(table: pd.DataFrame, option: str | None) -> pd.DataFrame:
    """Return the column that --censored names, with each row's side; without the option, no column."""
    if option is None:
        return table[[]]
    name, _, value = (option, "", "") if option in table else option.partition("=")
    cells = table[name := find(name, list(table))]
    words = as_text(cells.dropna()).map(_flag_word)
    if not value:
        # No default is safe: a status of 1, or of true, usually marks the rows that are not censored.
        if not words.isin(["left", "right", "none", ""]).all():
            raise ValueError(
                f"Say which of {listing(sorted(set(words) - {''}))} means that the target is only a lower "
                f"bound, as in --censored {name}=VALUE. Or write left, right or none in that column."
            )
        return words.replace("", "none").reindex(table.index, fill_value="none").to_frame()
    words = words[~words.isin(["", *MISSING])]
    if not (marked := words == _flag_word(value)).any() and words.nunique() > 1:
        raise ValueError(f"Column {name!r} has no {value!r}, but {listing(sorted(set(words)))}.")
    return marked.map({True: "right", False: "none"}).reindex(table.index).to_frame()


def _flag_word(text: str) -> str:
    return re.sub(r"(?<=\d)[.,]0+$", "", folded(text))


def _ordered(y: pd.Series, levels: list[str]) -> pd.Series:
    y = as_text(y)
    if len(set(levels)) < len(levels) or not y.isin(levels).all():
        raise ValueError(f"--levels must list each of {listing(sorted(set(y)), 30)} once, lowest first.")
    return y.astype(pd.CategoricalDtype(levels, ordered=True))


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
    table: pd.DataFrame,
    needed: list[str],
    dropna: bool,
    least: int = 2,
    fate: str = "Dropped",
    otherwise: str = "",
) -> pd.DataFrame:
    """Refuse rows that lack a needed cell, or leave them out and say so."""
    gaps = pd.DataFrame({name: incomplete(table[name]) for name in needed}, table.index)
    rows, columns = gaps.any(axis=1), listing(gaps.columns[gaps.any()])
    if len(empty := gaps.columns[gaps.all()]) and least > 1:
        raise ValueError(f"Column {empty[0]!r} is empty. Pass --drop {empty[0]!r}.")
    if rows.any() and not dropna:
        raise ValueError(
            f"Cells of {columns} are missing or infinite in rows {listing(table.index[rows])}. Pass --dropna "
            f"to go on without those rows{otherwise}."
        )
    if (~rows).sum() < least:
        raise ValueError(f"There is too little data: {counted(int((~rows).sum()), 'complete row')}.")
    if rows.any():
        warnings.warn(f"{fate} {rows.sum():,} of {len(rows):,} rows, for gaps in {columns}.", stacklevel=2)
    return table[~rows]


def separator_for(out: Path, others: str = "") -> str | None:
    """Return a tab if a name asks for one. A name that promises anything but text is refused."""
    suffix = Path(re.sub(r"\.(gz|bz2|xz|zip)$", "", out.name.lower())).suffix
    if suffix not in ("", ".csv", ".txt", ".dat", ".tsv", ".tab"):
        raise ValueError(f"Tables are written as text, not as {suffix}. End --out in .csv or .tsv{others}.")
    return "\t" if suffix in (".tsv", ".tab") else None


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
