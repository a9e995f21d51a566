"""``bayesgp compare``: fit one GP every way, and print one fair table."""

import warnings
from argparse import Namespace
from pathlib import Path

from sklearn.datasets import load_diabetes

import bayesgp as bg
from bayesgp.assessment.strategies import DEFAULT_METHODS, Strategies, compare_grid, strategy_grid
from bayesgp.cli import advice, files, models
from bayesgp.explain.inputs import Inputs
from bayesgp.explain.shares import totals
from bayesgp.fits.convergence import convergence_findings
from bayesgp.methods.table import METHODS
from bayesgp.model.reading import read_model
from bayesgp.plots.canvas import save

_LEGEND = """\
elpd: log predictive density of left-out rows, summed; higher is better. It accounts for the fitting of the
hyperparameters; optimism is how much higher it would look otherwise. p_worse is the probability that a fit
predicts new rows worse than the recommended one."""
_KEPT = ("comparison.csv", "report.txt", "comparison.png", "relevance.png", "prediction.png")


def run(args: Namespace) -> None:
    """Do the comparison."""
    names = _listed(args.methods) if args.methods else DEFAULT_METHODS
    methods = {name: models.method_options(name, args) for name in names}
    for options in methods.values():
        del options["seed"], options["cores"]
    if args.file:
        rows = files.read_table(args.file, args, models.classifies(args), bool(args.missing))
    else:
        diabetes = load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": "progression"})
        rows = files.split_table(diabetes, args)
    given, priors = models.arguments(args, rows), _listed(args.prior)
    ard = [False, True] if args.ard == args.isotropic else [args.ard]
    del given["ard"], given["prior"]
    grid = strategy_grid(rows.X, rows.y, methods, priors, ard, **given)
    if args.out:
        files.check_folder(args.out, [*_KEPT, *map(_file_name, grid)], [args.file])
        args.out.mkdir(parents=True, exist_ok=True)
    process = read_model(next(iter(grid.values()))[0]).process
    title = (
        f"{models.title(args.file.name if args.file else 'diabetes', process)}\nKernel {args.kernel}, "
        f"{' and '.join('ARD' if each else 'isotropic' for each in ard)}; likelihood "
        f"{process.likelihood.describe()}; prior {', '.join(priors)}; solver {process.solver.describe()}; "
        f"seed {args.seed}"
    )
    print(title, flush=True)
    scoring = {"groups": models.groups(args, rows), "folds": args.folds}
    # What fit and compare would warn of is printed under the table.
    with warnings.catch_warnings(record=True):
        result = compare_grid(grid, args.seed, True, args.cores, refit=args.refit, **scoring)
    notes = [
        f"{m}: {line}"
        for m, f in result.fits.items()
        for line in METHODS[f.method].notes(f.estimate, f.table)
    ]
    blocks = [str(result), _LEGEND, "\n".join(notes), advice.bullets(_findings(result, args))]
    report = "\n\n".join(filter(None, blocks))
    print(f"\n{report}", flush=True)
    if args.out:
        _keep(args.out, result, f"{title}\n\n{report}\n")
        print(f"\nThe table, pictures and fits are in {args.out}")


def _listed(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _file_name(strategy: str) -> str:
    """ARD is every command's default, so a file's name leaves it out."""
    return strategy.replace("-ard", "") + ".nc"


def _findings(result: Strategies, args: Namespace) -> list[str]:
    """Diagnose the recommended fit in full. Of the others, say only what makes their row unreliable."""
    notes = []
    for name, estimator in result.table["estimator"].items():
        fit = result.fits[str(name)]
        chosen = fit is result.recommended
        found = bg.diagnose(fit, folds=args.folds, cores=args.cores) if chosen else convergence_findings(fit)
        # The table has the optimism on new groups, and `diagnose` that on new rows.
        kept = [each for each in found if not (args.group and each.code == "overfitted")]
        notes += [f"{name}: {note}" for note in advice.notes(kept, estimator, args)]
    return notes


def _keep(folder: Path, result: Strategies, report: str) -> None:
    table, best = result.table, result.recommended
    table.to_csv(folder / "comparison.csv", index_label="method")
    (folder / "report.txt").write_text(report, encoding="utf-8")
    for name, fit in result.fits.items():
        fit.save(folder / _file_name(name))
    along = totals(best.ensemble, Inputs(best.ensemble)).idxmax()
    save(bg.plots.comparison(table), folder / "comparison.png")
    save(bg.plots.relevance(best), folder / "relevance.png")
    save(bg.plots.prediction(best, along), folder / "prediction.png")
