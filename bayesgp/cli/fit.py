"""``bayesgp fit``: fit a model to a file, say how good it is and what matters, and save it."""

import warnings
from argparse import Namespace
from typing import Any

import bayesgp as bg
from bayesgp.averaging.either import fit_table
from bayesgp.cli import advice, files, models

# Each fold repeats the fit. Only its hyperparameters lack the fold, and with many rows they hardly move.
_MANY_ROWS, _FEW_FOLDS = 150, 4
_LEGEND = """\
mean uses no input, and linear is a linear model of all. r2 is the share of the variance explained. elpd is
the log predictive density, summed; higher is better. p_worse is the probability of predicting new rows worse
than the GP."""


def run(args: Namespace) -> None:
    """Fit, save and report."""
    options = models.method_options(args.method, args)
    files.check_outputs([args.out] if args.out else [], [args.file])
    rows = files.read_table(args.file, args, models.classifies(args), bool(args.missing))
    model, groups = models.arguments(args, rows), models.groups(args, rows)
    with warnings.catch_warnings(record=True) as caught:
        fitted = fit_table(rows.X, rows.y, model, args.method, **options)
    # Saved first, so that an interrupted report loses no fit.
    if args.out:
        fitted.save(args.out)
    print(f"{models.title(args.file.name, fitted.process)}\n\n{_describe(fitted, args)}", flush=True)
    if args.out:
        print(f"\nThe model is in {args.out}, for bayesgp predict.", flush=True)
    if args.linear:
        slopes = fitted.coefficients()
        print(f"\nSlopes, with 90% bounds: the {slopes.columns.name}")
        print(slopes.to_string(float_format="{:.4g}".format, index_names=False), flush=True)

    with warnings.catch_warnings(record=True):
        folds = args.folds or (_FEW_FOLDS if len(rows.y) > _MANY_ROWS else None)
        scoring = {"folds": folds, "cores": args.cores}
        table = bg.compare({"GP": fitted}, groups, refit=args.refit, baselines=True, **scoring)
        estimator = str(table["estimator"]["GP"])
        accuracy = models.scores(table[["rmse", "r2", "elpd", "elpd_diff", "dse", "p_worse"]])
        units = "rows" if groups is None else f"levels of {groups.name}"
        print(f"\nAccuracy on left-out {units} ({estimator})\n{accuracy}\n{_LEGEND}", flush=True)
        findings = bg.diagnose(fitted, **scoring)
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
    how = f"likelihood {fitted.process.likelihood.describe()}; by {args.method}"
    if isinstance(fitted, bg.Fit):
        return f"Kernel {models.kernel_name(args)}; {how}"
    weights = fitted.weights.sort_values(ascending=False)
    lines = (f"{weight:6.2f}  {name}" for name, weight in weights.items())
    return "\n".join([f"An average of structures; {how}", *lines])
