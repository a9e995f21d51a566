"""``bayesgp fit``: fit a model to a file, say how good it is and what matters, and save it."""

from __future__ import annotations

import argparse
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bayesgp as bg
from bayesgp.cli import advice, files, models

if TYPE_CHECKING:
    import pandas as pd

# Each fold repeats the fit. Only its hyperparameters lack the fold, and with many rows they hardly move.
_MANY_ROWS, _FEW_FOLDS = 150, 4
_ACCURACY = {"rmse": "{:.4g}", "r2": "{:.3f}", "elpd": "{:.1f}", "elpd_diff": "{:.1f}", "dse": "{:.1f}"}
_LEGEND = """\
mean uses no input, and linear is a ridge regression on all. r2 is the share of the variance explained. elpd
is the log predictive density, summed; higher is better, and an elpd_diff within about two dse is a tie."""


def add_parser(subparsers: Any) -> None:
    """Register the subcommand."""
    summary = "fit a model, report its fair accuracy, its faults and the inputs that matter, and save it"
    description = f"{summary.capitalize()}. A target with two values is taken as two classes."
    parser = subparsers.add_parser("fit", help=summary, description=description)
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a table")
    add("--out", type=Path, metavar="MODEL.nc", help="save the model here, for bayesgp predict")
    add("--method", default="map", help="map (default), nuts, laplace, ml, loo-nlp")
    folds = f"10 for auto, else one per row; {_FEW_FOLDS} past {_MANY_ROWS} rows"
    models.add_arguments(parser, kernel="auto", folds=folds)
    files.add_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    """Fit, save and report."""
    from bayesgp._text import counted
    from bayesgp.averaging.either import fit_table
    from bayesgp.fits.predictor import ensemble_of

    ((method, options),) = models.method_options([args.method], args).items()
    if args.solver == "cg":
        raise ValueError("The solver 'cg' has no leave-one-out terms. Use --solver sparse.")
    if args.out:
        files.check_out(args.out, args.file)
    unsaid = not (args.likelihood or args.trials or args.exposure or args.transform or args.noise)
    X, y = files.read_table(args.file, args, labels=unsaid or args.likelihood == "bernoulli")
    model = models.arguments(args, X.columns)
    if unsaid and y.nunique() == 2:
        model["likelihood"] = "bernoulli"
    with warnings.catch_warnings(record=True) as caught:
        fitted = fit_table(X, y, model, method, seed=args.seed, cores=args.cores, **options)
    # Saved first, so that an interrupted report loses no fit.
    if args.out:
        fitted.save(args.out)
    process = ensemble_of(fitted).components[0].process
    data = process.data
    what = f"whether {models.event(data)}" if data.classes else data.target
    inputs, rows = counted(len(data.encoder.names), "input"), counted(len(data.y), "row")
    print(f"{args.file.name}: predicting {what} from {inputs}, {rows}\n\n{_model(fitted, args)}", flush=True)
    if args.out:
        print(f"\nThe model is in {args.out}, for bayesgp predict.", flush=True)

    with warnings.catch_warnings(record=True):
        folds = args.folds or (_FEW_FOLDS if len(data.y) > _MANY_ROWS else None)
        table = bg.compare({"GP": fitted}, folds=folds, refit=args.refit, baselines=True, cores=args.cores)
        estimator = str(table["estimator"]["GP"])
        print(f"\nAccuracy on left-out rows ({estimator})\n{_accuracy(table)}\n{_LEGEND}", flush=True)
        findings = bg.diagnose(fitted, folds=folds, cores=args.cores)
    # What the fit warned of is mostly among the findings.
    said = [str(w.message) for w in caught if not any(each.message in str(w.message) for each in findings)]
    notes = [*(advice.reworded(text, args) for text in said), *advice.notes(findings, estimator, args)]
    print(f"\nFindings\n{advice.bullets(notes) or 'None.'}", flush=True)
    shares = bg.importance(fitted)
    if not shares["correlated_with"].astype(bool).any():
        del shares["correlated_with"]
    print(
        "\nImportance: shares of the fitted function's variance, alone (main) and with interactions (total)"
    )
    print(shares.to_string(float_format="{:.2f}".format, index_names=False))


def _model(fitted: Any, args: argparse.Namespace) -> str:
    from bayesgp.fits.fit import require_fit

    if args.kernel == "auto":
        weights = fitted.weights.sort_values(ascending=False)
        return f"An average of structures, by {args.method}\n" + "\n".join(
            f"{weight:6.2f}  {name}" for name, weight in weights.items()
        )
    likelihood = require_fit(fitted).process.likelihood.describe()
    return f"Kernel {args.kernel}; likelihood {likelihood}; by {args.method}"


def _accuracy(table: pd.DataFrame) -> str:
    return table[list(_ACCURACY)].to_string(
        formatters={name: text.format for name, text in _ACCURACY.items()}
    )
