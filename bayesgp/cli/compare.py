"""``bayesgp compare``: fit one GP every way, and print one fair table."""

from __future__ import annotations

import argparse
import sys
import time
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bayesgp as bg
from bayesgp.cli import advice, files, models

if TYPE_CHECKING:
    import pandas as pd

_LEGEND = """\
elpd: log predictive density of left-out rows, summed; higher is better. It accounts for the fitting of the
hyperparameters. elpd_plugin does not, and optimism is the difference. An elpd_diff within about two dse
of zero is a tie, and so is a wider one that a note below doubts."""
_FORMATS = {"weight": "{:.2f}", "mse_loo": "{:.4g}", "rmse": "{:.4g}", "r2": "{:.3f}", "estimator": "{}"}
_KEPT = ("comparison.csv", "report.txt", "comparison.png", "relevance.png", "prediction.png")


def add_parser(subparsers: Any) -> None:
    """Register the subcommand."""
    summary = "fit one GP by several methods, and rank the fits on rows that they have not seen"
    parser = subparsers.add_parser("compare", help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    add = parser.add_argument
    add("file", nargs="?", metavar="FILE", help="a table (default: scikit-learn's diabetes table)")
    add("--methods", default="ml,map,loo-nlp,nuts", help="separated by commas (default: %(default)s)")
    add("--out", type=Path, metavar="DIR", help="keep the table, the pictures and the fits in this folder")
    models.add_arguments(parser, kernel="matern52", folds="one per row up to 150, else 10")
    files.add_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    """Do the comparison."""
    from bayesgp.methods.table import METHODS
    from bayesgp.model.reading import read_model

    methods = models.method_options(args.methods.split(","), args)
    labels = args.likelihood == "bernoulli"
    X, y = _diabetes(args) if args.file is None else files.read_table(args.file, args, labels=labels)
    model = bg.gp_model(X, y, **models.arguments(args, X.columns))
    process = read_model(model).process
    if "loo" not in process.gives:
        raise ValueError(f"The solver {args.solver!r} has no leave-one-out terms. Use --solver sparse.")
    for method in methods:
        process.require(METHODS[method].needs, repr(method), "Use 'map'")
    if args.out:
        _check_out(args.out, methods)
    title = _title(process, args)
    print(title, flush=True)
    fits = {}
    # What fit and compare would warn of is printed under the table.
    with warnings.catch_warnings(record=True):
        for method, options in methods.items():
            began = time.monotonic()
            fits[method] = bg.fit(model, method, seed=args.seed, cores=args.cores, **options)
            print(f"Fitted by {method} in {time.monotonic() - began:.1f} s", file=sys.stderr)
        table = bg.compare(fits, folds=args.folds, refit=args.refit, cores=args.cores)
    report = _report(table, fits, args)
    print(f"\n{report}", flush=True)
    if args.out:
        _keep(args.out, table, fits, f"{title}\n\n{report}\n")
        print(f"\nThe table, pictures and fits are in {args.out}")


def _diabetes(args: argparse.Namespace) -> tuple[pd.DataFrame, pd.Series]:
    from sklearn.datasets import load_diabetes

    table = load_diabetes(as_frame=True, scaled=False).frame
    return files.split_table(table.rename(columns={"target": "progression"}), args)


def _check_out(folder: Path, methods: Iterable[str]) -> None:
    from bayesgp.storage.container import writable

    if folder.is_file():
        raise NotADirectoryError(f"--out names a folder, but {folder} is a file. Give another name.")
    folder.mkdir(parents=True, exist_ok=True)
    for name in (*_KEPT, *(f"{method}.nc" for method in methods)):
        writable(folder / name)


def _title(process: Any, args: argparse.Namespace) -> str:
    from bayesgp._text import counted

    data, source = process.data, Path(args.file).name if args.file else "diabetes"
    return (
        f"{source}: predicting {data.target} from {counted(len(data.encoder.names), 'input')}, "
        f"{counted(len(data.y), 'row')}\nKernel {args.kernel}, {'isotropic' if args.isotropic else 'ARD'}; "
        f"likelihood {process.likelihood.describe()}; prior {args.prior}; "
        f"solver {process.solver.describe()}; seed {args.seed}"
    )


def _report(table: pd.DataFrame, fits: dict[str, bg.Fit], args: argparse.Namespace) -> str:
    from bayesgp.fits.fit import require_fit
    from bayesgp.methods.table import METHODS

    formatters = {column: _FORMATS.get(column, "{:.1f}").format for column in table.columns}
    blocks = [table.to_string(formatters=formatters), _LEGEND]
    records = {method: require_fit(fit) for method, fit in fits.items()}
    blocks.append(
        "\n".join(
            f"{m}: {line}" for m, r in records.items() for line in METHODS[m].notes(r.estimate, r.table)
        )
    )
    notes = _findings(table, fits, args)
    blocks.append(advice.bullets(notes))
    return "\n\n".join(filter(None, blocks))


def _findings(table: pd.DataFrame, fits: dict[str, bg.Fit], args: argparse.Namespace) -> list[str]:
    """Diagnose the best fit in full. Of the others, say only what makes their row of the table unreliable."""
    from bayesgp.assessment.comparison import doubt
    from bayesgp.fits.convergence import convergence_findings
    from bayesgp.fits.fit import require_fit

    notes = [message] if (message := doubt(table)) else []
    for rank, (method, estimator) in enumerate(table["estimator"].items()):
        fit = fits[method]
        findings = (
            convergence_findings(require_fit(fit))
            if rank
            else bg.diagnose(fit, folds=args.folds, cores=args.cores)
        )
        notes += [f"{method}: {note}" for note in advice.notes(findings, estimator, args)]
    return notes


def _keep(folder: Path, table: pd.DataFrame, fits: dict[str, bg.Fit], report: str) -> None:
    from bayesgp.fits.fit import require_fit
    from bayesgp.plots.canvas import save

    table.to_csv(folder / "comparison.csv", index_label="method")
    (folder / "report.txt").write_text(report, encoding="utf-8")
    for method, fit in fits.items():
        fit.save(folder / f"{method}.nc")
    best = fits[table.index[0]]
    inputs = require_fit(best).process.data.encoder.names
    lengthscales = best.idata.posterior["lengthscale"].median(("chain", "draw")).values
    along = inputs[(lengthscales / require_fit(best).posed.scales.x_scale).argmin()]
    save(bg.plots.comparison(table), folder / "comparison.png")
    save(bg.plots.relevance(best), folder / "relevance.png")
    save(bg.plots.prediction(best, along), folder / "prediction.png")
