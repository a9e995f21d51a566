"""``bayesgp predict``: add a saved model's predictions to the rows of a file."""

import re
import sys
import warnings
from argparse import Namespace
from pathlib import Path

import bayesgp as bg
from bayesgp._checks import check_fraction
from bayesgp._text import counted, listing, spreadsheet_safe
from bayesgp.cli import files, models
from bayesgp.cli.cells import typed
from bayesgp.cli.sheets import read_cells
from bayesgp.data.tables import errors_about
from bayesgp.fits.predictor import SUMMARIES


def run(args: Namespace) -> None:
    """Predict, and write."""
    check_fraction("--prob", args.prob)
    files.check_outputs([args.out] if args.out else [], [args.model, args.file])
    tabs = args.out and _names_tabs(args.out)
    model = bg.load(args.model)
    trained = [member.data for member in model.ensemble.members]
    columns = {c.name: c for data in trained for c in data.encoder.columns if c.kind != "ignored"}
    with errors_about(args.file):
        table = read_cells(args.file, args, list(columns))
        X = table[[files.find(name, list(table)) for name in columns]].set_axis(list(columns), axis=1)
        # A few rows alone might not show that a column holds labels.
        X, marks = typed(X, args, {name: c.levels + c.unseen for name, c in columns.items() if c.levels})
        X = files.complete_rows(X, list(X), args.dropna, least=1, fate="No prediction for")
        table = table.drop(columns=list(files.find_all(args.drop, list(table))))
        if taken := [name for name in SUMMARIES if name in table]:
            raise ValueError(
                f"The predictions would replace {listing(taken)}. Rename, or pass --drop {','.join(taken)}."
            )
        # A label's own interval is always 0 to 1, or one of them, so its probability's is given.
        found = model.predict(X, noise=not (args.no_noise or trained[0].classes), prob=args.prob)
    if len(far := X.index[found.attrs["outside"]]):
        text = f"Rows {listing(far)} lie far outside the training data. No check vouches for them."
        warnings.warn(text, stacklevel=2)

    # Cells are written as they were read, so the predictions take the same decimal mark.
    table = spreadsheet_safe(table.join(found.to_dataframe()[list(SUMMARIES)]))
    separator = "\t" if tabs else ";" if marks.decimal == "," else ","
    print(table.to_csv(args.out, index=False, decimal=marks.decimal, sep=separator) or "", end="")
    what = models.predicted(trained[0])
    if args.out:
        print(
            f"Predicted {what} for {counted(len(X), 'row')}, with {args.prob * 100:g}% bounds, in {args.out}"
        )
    elif trained[0].classes:
        # The table does not say which class, and standard output must hold the table alone.
        print(f"mean is {what}.", file=sys.stderr)


def _names_tabs(out: Path) -> bool:
    """Whether a name asks for tabs between the cells. One that promises anything but text is refused."""
    suffix = Path(re.sub(r"\.(gz|bz2|xz|zip)$", "", out.name.lower())).suffix
    if suffix not in ("", ".csv", ".txt", ".dat", ".tsv", ".tab"):
        raise ValueError(f"Predictions are written as text, not as {suffix}. End --out in .csv or .tsv.")
    return suffix in (".tsv", ".tab")
