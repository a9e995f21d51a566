"""``bayesgp compare``: fit one GP every way, and print one fair table."""

import sys
import time
import warnings
from argparse import Namespace
from pathlib import Path

import pandas as pd
from sklearn.datasets import load_diabetes

import bayesgp as bg
from bayesgp.cli import advice, files, models
from bayesgp.fits.convergence import convergence_findings
from bayesgp.methods.table import METHODS
from bayesgp.model.reading import read_model
from bayesgp.plots.canvas import save

_LEGEND = """\
elpd: log predictive density of left-out rows, summed; higher is better. It accounts for the fitting of the
hyperparameters. elpd_plugin does not, and optimism is the difference."""
_KEPT = ("comparison.csv", "report.txt", "comparison.png", "relevance.png", "prediction.png")


def run(args: Namespace) -> None:
    """Do the comparison."""
    methods = {name: models.method_options(name, args) for name in map(str.strip, args.methods.split(","))}
    if args.out:
        files.check_folder(args.out, [*_KEPT, *(f"{method}.nc" for method in methods)], [args.file])
    if args.file:
        X, y = files.read_table(args.file, args, args.likelihood == "bernoulli")
    else:
        diabetes = load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": "progression"})
        X, y = files.split_table(diabetes, args)
    model = bg.gp_model(X, y, **models.arguments(args, X.columns))
    process = read_model(model).process
    for method in methods:
        process.require(METHODS[method].needs, repr(method), "Use 'map'")
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)
    title = (
        f"{models.title(args.file.name if args.file else 'diabetes', process.data)}\nKernel {args.kernel}, "
        f"{'isotropic' if args.isotropic else 'ARD'}; likelihood {process.likelihood.describe()}; "
        f"prior {args.prior}; solver {process.solver.describe()}; seed {args.seed}"
    )
    print(title, flush=True)
    fits = {}
    # What fit and compare would warn of is printed under the table.
    with warnings.catch_warnings(record=True):
        for method, options in methods.items():
            began = time.monotonic()
            fits[method] = bg.fit(model, method, **options)
            print(f"Fitted by {method} in {time.monotonic() - began:.1f} s", file=sys.stderr)
        table = bg.compare(fits, folds=args.folds, refit=args.refit, cores=args.cores)
    notes = [f"{m}: {line}" for m, fit in fits.items() for line in METHODS[m].notes(fit.estimate, fit.table)]
    blocks = [str(table), _LEGEND, "\n".join(notes), advice.bullets(_findings(table, fits, args))]
    report = "\n\n".join(filter(None, blocks))
    print(f"\n{report}", flush=True)
    if args.out:
        _keep(args.out, table, fits, f"{title}\n\n{report}\n")
        print(f"\nThe table, pictures and fits are in {args.out}")


def _findings(table: pd.DataFrame, fits: dict[str, bg.Fit], args: Namespace) -> list[str]:
    """Diagnose the best fit in full. Of the others, say only what makes their row of the table unreliable."""
    notes = []
    for rank, (method, estimator) in enumerate(table["estimator"].items()):
        fit = fits[method]
        found = convergence_findings(fit) if rank else bg.diagnose(fit, folds=args.folds, cores=args.cores)
        notes += [f"{method}: {note}" for note in advice.notes(found, estimator, args)]
    return notes


def _keep(folder: Path, table: pd.DataFrame, fits: dict[str, bg.Fit], report: str) -> None:
    table.to_csv(folder / "comparison.csv", index_label="method")
    (folder / "report.txt").write_text(report, encoding="utf-8")
    for method, fit in fits.items():
        fit.save(folder / f"{method}.nc")
    best = fits[table.index[0]]
    lengthscales = best.idata.posterior["lengthscale"].median(("chain", "draw")).values
    along = best.process.data.encoder.names[(lengthscales / best.posed.scales.x_scale).argmin()]
    save(bg.plots.comparison(table), folder / "comparison.png")
    save(bg.plots.relevance(best), folder / "relevance.png")
    save(bg.plots.prediction(best, along), folder / "prediction.png")
