"""``bayesgp compare``: fit one GP every way, and print one fair table."""

from __future__ import annotations

import argparse
import sys
import textwrap
import time
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bayesgp as bg
from bayesgp.cli import files

if TYPE_CHECKING:
    import pandas as pd

_LEGEND = """\
elpd: log predictive density of left-out rows, summed; higher is better. It accounts for the fitting of the
hyperparameters. elpd_plugin does not, and optimism is the difference. An elpd_diff within about two dse
of zero is a tie."""
_FORMATS = {"weight": "{:.2f}", "mse_loo": "{:.4g}", "estimator": "{}"}
_KEPT = ("comparison.csv", "report.txt", "comparison.png", "relevance.png", "prediction.png")
_WIDTH = 110


def add_parser(subparsers: Any) -> None:
    """Register the subcommand."""
    summary = "fit one GP by several methods, and rank the fits on rows that they have not seen"
    parser = subparsers.add_parser("compare", help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    add = parser.add_argument
    add("file", nargs="?", metavar="FILE", help="a table (default: scikit-learn's diabetes table)")
    add("--methods", default="ml,map,loo-nlp,nuts", help="separated by commas (default: %(default)s)")
    add("--kernel", default="matern52", help="se, matern12, matern32, matern52 (default), matern, rq, poly2")
    add("--isotropic", action="store_true", help="one lengthscale for all standardized inputs")
    add("--prior", default="shrinkage", help="shrinkage (default), weak, sparse, ridge or pc")
    add("--solver", default="auto", help="auto (default), exact or sparse")
    add("--draws", type=int, metavar="N", help="draws per chain, for nuts and laplace (default: 1000)")
    add("--chains", type=int, metavar="N", help="chains, for nuts (default: 4)")
    add("--folds", type=int, metavar="N", help="for point fits (default: one per row up to 150, else 10)")
    add("--refit", action="store_true", help="refit for each row whose Pareto k is too high")
    add("--seed", type=int, default=0, help="default: %(default)s")
    add("--cores", type=int, metavar="N", help="default: all")
    add("--out", type=Path, metavar="DIR", help="keep the table, the pictures and the fits in this folder")
    files.add_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    """Do the comparison."""
    from bayesgp.model.reading import read_model

    methods = _methods(args)
    X, y = _diabetes(args) if args.file is None else files.read_table(args.file, args)
    model = bg.gp_model(
        X, y, kernel=args.kernel, ard=not args.isotropic, prior=args.prior, solver=args.solver
    )
    process = read_model(model).process
    if "loo" not in process.gives:
        raise ValueError(f"The solver {args.solver!r} has no leave-one-out terms. Use --solver sparse.")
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


def _methods(args: argparse.Namespace) -> dict[str, dict[str, Any]]:
    """Return each method's options, refusing now what would otherwise fail after minutes of fitting."""
    from bayesgp._checks import check_count
    from bayesgp.methods.table import check_method

    sampling = {"nuts": ("draws", "chains"), "laplace": ("draws",)}
    methods = {}
    for method in map(str.strip, args.methods.split(",")):
        given = {name: getattr(args, name) for name in sampling.get(method, ())}
        methods[method] = {name: value for name, value in given.items() if value is not None}
        check_method(method, methods[method])
    least = {"draws": 100 if "laplace" in methods else 4, "chains": 1, "folds": 2, "cores": 1, "seed": 0}
    for name in least:
        if getattr(args, name) is not None:
            check_count(f"--{name}", getattr(args, name), least[name])
    return methods


def _check_out(folder: Path, methods: Iterable[str]) -> None:
    from bayesgp.results.storage.container import writable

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
        f"prior {args.prior}; solver {process.solver.describe()}; seed {args.seed}"
    )


def _report(table: pd.DataFrame, fits: dict[str, bg.Fit], args: argparse.Namespace) -> str:
    from bayesgp.methods.table import METHODS
    from bayesgp.results.fit import record_of

    formatters = {column: _FORMATS.get(column, "{:.1f}").format for column in table.columns}
    blocks = [table.to_string(formatters=formatters), _LEGEND]
    records = {method: record_of(fit) for method, fit in fits.items()}
    blocks.append(
        "\n".join(
            f"{m}: {line}" for m, r in records.items() for line in METHODS[m].notes(r.estimate, r.table)
        )
    )
    notes = _findings(table, fits, args)
    blocks.append("\n".join(textwrap.fill(f"- {note}", _WIDTH, subsequent_indent="  ") for note in notes))
    return "\n\n".join(filter(None, blocks))


def _findings(table: pd.DataFrame, fits: dict[str, bg.Fit], args: argparse.Namespace) -> list[str]:
    """Diagnose the best fit in full. Of the others, say only what makes their row of the table unreliable."""
    from bayesgp.results.convergence import convergence_findings
    from bayesgp.results.fit import record_of

    notes = []
    for rank, (method, estimator) in enumerate(table["estimator"].items()):
        fit = fits[method]
        findings = convergence_findings(record_of(fit)) if rank else bg.diagnose(fit, cores=args.cores)
        notes += [f"{method}: {finding}" for finding in findings if finding.code != "pareto-k"]
        if "high k" in estimator:
            notes.append(
                f"{method}: Pareto k is too high for some rows, so elpd is probably too optimistic. Pass "
                "--refit to fit again without each of them."
            )
    return notes


def _keep(folder: Path, table: pd.DataFrame, fits: dict[str, bg.Fit], report: str) -> None:
    from bayesgp.plots.canvas import save
    from bayesgp.results.fit import record_of

    table.to_csv(folder / "comparison.csv", index_label="method")
    (folder / "report.txt").write_text(report, encoding="utf-8")
    for method, fit in fits.items():
        fit.save(folder / f"{method}.nc")
    best = fits[table.index[0]]
    inputs = record_of(best).process.data.encoder.names
    lengthscales = best.idata.posterior["lengthscale"].median(("chain", "draw")).values
    along = inputs[(lengthscales / record_of(best).posed.scales.x_scale).argmin()]
    save(bg.plots.comparison(table), folder / "comparison.png")
    save(bg.plots.relevance(best), folder / "relevance.png")
    save(bg.plots.prediction(best, along), folder / "prediction.png")
