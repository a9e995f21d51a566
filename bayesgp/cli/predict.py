"""``bayesgp predict``: add a saved model's predictions to the rows of a file."""

from __future__ import annotations

import argparse
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bayesgp as bg
from bayesgp.cli import files, models

if TYPE_CHECKING:
    import pandas as pd

    from bayesgp.data.encoding import Column


def add_parser(subparsers: Any) -> None:
    """Register the subcommand."""
    summary = "write a table's rows with a saved model's mean, sd, lower and upper"
    parser = subparsers.add_parser("predict", help=summary, description=f"{summary.capitalize()}.")
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL.nc", help="from bayesgp fit or bayesgp compare")
    add("file", type=Path, metavar="NEW", help="a table with the model's inputs, in any order")
    add("--out", type=Path, metavar="FILE.csv", help="default: standard output")
    add("--prob", type=float, default=0.9, help="the probability from lower to upper (default: %(default)s)")
    add("--no-noise", action="store_true", help="predict the function alone, not a new observation")
    add("--drop", metavar="COLUMNS", action="append", default=[], help="columns to leave out of the output")
    add("--dropna", action="store_true", help="leave rows with missing inputs unpredicted, rather than stop")
    files.add_format_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    """Predict, and write."""
    from bayesgp._checks import check_fraction
    from bayesgp._text import counted, listing
    from bayesgp.fits.predictor import SUMMARIES, ensemble_of

    check_fraction("--prob", args.prob)
    if args.out:
        files.check_out(args.out, args.model, args.file)
    model = bg.load(args.model)
    members = ensemble_of(model).members
    data = next(iter(members)).data
    columns = {c.name: c for each in members for c in each.data.encoder.columns if c.kind != "ignored"}
    with files.named_in_errors(args.file):
        table, X = _read(args, columns)
        if taken := [name for name in SUMMARIES if name in table]:
            raise ValueError(
                f"The predictions would replace {listing(taken)}. Rename, or pass --drop {','.join(taken)}."
            )
        # A label's own interval is always 0 to 1, or one of them, so its probability's is given.
        found = model.predict(X, noise=not (args.no_noise or data.classes), prob=args.prob)
    if len(far := X.index[found.attrs["outside"]]):
        warnings.warn(
            f"Rows {listing(far)} lie far outside the training data. No check vouches for them.", stacklevel=2
        )
    _write(table.join(found.to_dataframe()[list(SUMMARIES)]), args)
    what = f"the probability that {models.event(data)}" if data.classes else data.target
    if data.classes and not args.out:
        # The table does not say which class, and standard output must hold the table alone.
        print(f"mean is {what}.", file=sys.stderr)
    if args.out:
        print(
            f"Predicted {what} for {counted(len(X), 'row')}, with {args.prob * 100:g}% bounds, in {args.out}"
        )


def _read(args: argparse.Namespace, columns: dict[str, Column]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the cells to write, and the inputs, with the kinds that they had at fitting."""
    from bayesgp.cli.cells import as_fitted, refuse_dotted_thousands, text_columns
    from bayesgp.cli.sheets import read_cells

    table = read_cells(args.file, args, least=min(len(columns), 2))
    X = table[[files.find(name, list(table)) for name in columns]].set_axis(list(columns), axis=1)
    text = text_columns(X)
    refuse_dotted_thousands(X[[name for name in text if not columns[name].levels]], args)
    for name in text:
        X[name] = as_fitted(X[name], columns[name], args)
    X = files.complete_rows(X, list(X), args.dropna, least=1, fate="No prediction for")
    return table.drop(columns=list(files.find_all(args.drop, list(table)))), X


def _write(table: pd.DataFrame, args: argparse.Namespace) -> None:
    """Cells are written as they were read, so the predictions take the same decimal mark."""
    from bayesgp._text import spreadsheet_safe
    from bayesgp.cli.cells import decimal_mark

    mark = decimal_mark(args)
    text = spreadsheet_safe(table).to_csv(
        args.out, index=False, decimal=mark, sep=";" if mark == "," else ","
    )
    print(text or "", end="")
