"""``bayesgp fit``: fit a model to a file, say how good it is and what matters, and save it."""

import warnings
from argparse import Namespace
from typing import Any

import bayesgp as bg
from bayesgp.averaging.either import fit_table
from bayesgp.cli import advice, files, models
from bayesgp.data.response import holds_classes

# Each fold repeats the fit. Only its hyperparameters lack the fold, and with many rows they hardly move.
_MANY_ROWS, _FEW_FOLDS = 150, 4
_LEGEND = """\
mean uses no input, and linear is a ridge regression on all. r2 is the share of the variance explained. elpd
is the log predictive density, summed; higher is better, and an elpd_diff within about two dse is a tie."""


def run(args: Namespace) -> None:
    """Fit, save and report."""
    options = models.method_options(args.method, args)
    files.check_outputs([args.out] if args.out else [], [args.file])
    unsaid = not (args.likelihood or args.trials or args.exposure or args.transform or args.noise)
    X, y = files.read_table(args.file, args, None if unsaid else args.likelihood == "bernoulli")
    model = models.arguments(args, X.columns)
    if unsaid and holds_classes(y):
        model["likelihood"] = "bernoulli"
    elif unsaid and y.nunique() == 2:
        text = f"{y.name!r} has two values, taken as numbers. For classes, pass --likelihood bernoulli."
        warnings.warn(text, stacklevel=2)
    with warnings.catch_warnings(record=True) as caught:
        fitted = fit_table(X, y, model, args.method, **options)
    # Saved first, so that an interrupted report loses no fit.
    if args.out:
        fitted.save(args.out)
    data = fitted.ensemble.components[0].process.data
    print(f"{models.title(args.file.name, data)}\n\n{_describe(fitted, args)}", flush=True)
    if args.out:
        print(f"\nThe model is in {args.out}, for bayesgp predict.", flush=True)

    with warnings.catch_warnings(record=True):
        folds = args.folds or (_FEW_FOLDS if len(data.y) > _MANY_ROWS else None)
        table = bg.compare({"GP": fitted}, folds=folds, refit=args.refit, baselines=True, cores=args.cores)
        estimator = str(table["estimator"]["GP"])
        accuracy = models.scores(table[["rmse", "r2", "elpd", "elpd_diff", "dse"]])
        print(f"\nAccuracy on left-out rows ({estimator})\n{accuracy}\n{_LEGEND}", flush=True)
        findings = bg.diagnose(fitted, folds=folds, cores=args.cores)
    # What the fit warned of is mostly among the findings.
    said = [w.message for w in caught if not any(each.message in str(w.message) for each in findings)]
    notes = [*(advice.reworded(text, args) for text in said), *advice.notes(findings, estimator, args)]
    print(f"\nFindings\n{advice.bullets(notes) or 'None.'}", flush=True)
    shares = bg.importance(fitted)
    if not shares["correlated_with"].astype(bool).any():
        del shares["correlated_with"]
    print("\nImportance: shares of the fitted function's variance, alone (main) and in all (total)")
    print(shares.to_string(float_format="{:.2f}".format, index_names=False))


def _describe(fitted: Any, args: Namespace) -> str:
    if args.kernel != "auto":
        return f"Kernel {args.kernel}; likelihood {fitted.process.likelihood.describe()}; by {args.method}"
    weights = fitted.weights.sort_values(ascending=False)
    lines = (f"{weight:6.2f}  {name}" for name, weight in weights.items())
    return "\n".join([f"An average of structures, by {args.method}", *lines])
