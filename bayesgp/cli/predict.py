"""``bayesgp predict``: add a saved model's predictions to the rows of a file."""

import sys
import warnings
from argparse import Namespace

import pandas as pd
import xarray as xr

import bayesgp as bg
from bayesgp._checks import check_fraction
from bayesgp._text import counted, listing, spreadsheet_safe
from bayesgp.cli import files, models, saved
from bayesgp.cli.sheets import read_cells
from bayesgp.data.labels import as_text
from bayesgp.data.tables import errors_about


def run(args: Namespace) -> None:
    """Predict, and write."""
    check_fraction("--prob", args.prob)
    files.check_outputs([args.out] if args.out else [], [args.model, args.file])
    separator = args.out and files.separator_for(args.out)
    model = bg.load(args.model)
    columns, process = saved.columns_of(model), model.process
    if exclude := args.exclude and files.find(args.exclude, list(columns)):
        del columns[exclude]
    # A label's own interval is always 0 to 1, or one of them, so its probability's is given.
    two_classes = bool(process.data.classes) and not process.likelihood.multiclass
    with errors_about(args.file):
        table = read_cells(args.file, args, list(columns))
        X, marks = saved.inputs_in(table, columns, args)
        X = files.complete_rows(X, saved.needed(columns), args.dropna, least=1, fate="No prediction for")
        table = table.drop(columns=list(files.find_all(args.drop, list(table))))
        noise = not (args.no_noise or two_classes)
        found = model.predict(X, noise, prob=args.prob, above=args.above, exclude=exclude)
        added = _columns(found, process.likelihood.codes == process.data.classes)
        if taken := [name for name in added if name in table]:
            raise ValueError(
                f"The predictions would replace {listing(taken)}. Rename, or pass --drop {','.join(taken)}."
            )
    if len(far := X.index[found.attrs["outside"]]):
        text = f"Rows {listing(far)} lie far outside the training data. No check vouches for them."
        warnings.warn(text, stacklevel=2)

    # Cells are written as they were read, so the predictions take the same decimal mark.
    table = spreadsheet_safe(table.join(added))
    separator = separator or (";" if marks.decimal == "," else ",")
    print(table.to_csv(args.out, index=False, decimal=marks.decimal, sep=separator) or "", end="")
    what, bounds = models.predicted(process), f", with {args.prob * 100:g}% bounds" * ("lower" in added)
    if args.out:
        print(f"Predicted {what} for {counted(len(X), 'row')}{bounds}, in {args.out}")
    elif two_classes:
        # The table does not say which class, and standard output must hold the table alone.
        print(f"mean is {what}.", file=sys.stderr)


def _columns(found: xr.Dataset, numbers: bool) -> pd.DataFrame:
    """Lay out a prediction. Classes that are not `numbers` have no mean and no interval."""
    summaries = found.drop_dims("class", errors="ignore").to_dataframe()
    if "probability" not in found:
        return summaries
    chances = pd.DataFrame(found["probability"].to_pandas())
    chances.columns = as_text(chances.columns.to_series())
    classes = chances.add_prefix("p_").assign(likeliest=chances.idxmax(axis=1))
    return summaries.join(classes) if numbers else summaries.filter(["p_above"]).join(classes)
