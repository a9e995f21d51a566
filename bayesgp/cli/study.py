"""``bayesgp study``: rank strategies across several files."""

from __future__ import annotations

import argparse
import sys
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesgp.cli import files, models

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_CONNECT_SECONDS = 10


def add_parser(subparsers: Any) -> None:
    """Register the subcommand."""
    summary = "rank strategies on random splits of several tables"
    description = f"{summary.capitalize()}. Missing inputs are filled from each split's training rows."
    parser = subparsers.add_parser("study", help=summary, description=description)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="tables, each one a data set")
    text = "the fraction of rows to train on, or their number (default: 0.9)"
    parser.add_argument("--train-size", type=size, default=0.9, metavar="SIZE", help=text)
    add_run_arguments(parser, replications=10)
    add = parser.add_argument_group(
        "strategies (default: Mohammed & Cawley's seven kernels by type-II ML)",
        "Lists are separated by commas, and every combination is run.",
    ).add_argument
    add(
        "--kernels",
        help="se, matern12, matern32, matern52, matern, rq, poly2; isotropic, unless as in se-ard; or auto",
    )
    add(
        "--methods",
        help="ml (default), map (default for auto), loo-nlp, loo-mse, mixed, validation, laplace, nuts",
    )
    add("--priors", help="shrinkage (default), weak, sparse, ridge, pc")
    add("--starts", type=int, metavar="N", help="the optimizer's starts for each fit (default: 4)")
    add("--strategies", metavar="TOML", help="instead, a file with a [strategies.NAME] table for each")
    text = "The likelihood, transform and noise take lists too, such as --transform none,log."
    models.add_likelihood_arguments(parser, text)
    files.add_arguments(parser)
    parser.set_defaults(run=run)


def add_run_arguments(parser: argparse.ArgumentParser, replications: int, stored: bool = True) -> None:
    """Add the options that say how much to run, and where."""
    add = parser.add_argument
    text = "the folder for the results" + "; name it again to resume or extend" * stored
    add("--out", required=True, type=Path, metavar="DIR", help=text)
    add("--replications", type=int, default=replications, metavar="N", help="default: %(default)s")
    add("--seed", type=int, default=0, metavar="S", help="default: %(default)s")
    add("--cores", type=int, metavar="N", help="default: all")
    if stored:
        add("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler instead")
    add("--quiet", action="store_true", help="show no progress")


def size(text: str) -> float:
    """Read a number of rows, or a fraction."""
    return int(text) if text.isdecimal() else float(text)


def run(args: argparse.Namespace) -> int:
    """Do the study."""
    import pandas as pd

    from bayesgp.cli import study_strategies
    from bayesgp.data.tables import incomplete
    from bayesgp.study.strategy import likelihood_of

    strategies = study_strategies.choose(args)
    labels = any(likelihood_of(strategy).classifies for strategy in strategies.values())
    data = {name: files.read_table(path, args, True, labels) for name, path in _named(args.files).items()}
    results = run_study(
        args, args.out, data, strategies, replications=args.replications, train_size=args.train_size
    )
    gaps = pd.concat({name: X.apply(incomplete).sum() for name, (X, _) in data.items()})
    filled = gaps[gaps > 0].to_frame("cells")
    return report(results, args.out, {"Missing cells that were filled": filled} if len(filled) else None)


def run_study(args: argparse.Namespace, out: Path, data: Any, strategies: Any, **settings: Any) -> xr.Dataset:
    """Run a study where the options say."""
    from bayesgp import study

    with ExitStack() as stack:
        client = stack.enter_context(_connect(args.scheduler)) if args.scheduler else None
        settings |= {"seed": args.seed, "cores": args.cores, "progressbar": not args.quiet}
        try:
            return study.run(data, strategies, out=out, client=client, **settings)
        except KeyboardInterrupt:
            print(f"The finished fits are stored in {out}. The same command resumes.", file=sys.stderr)
            raise


def report(results: xr.Dataset, out: Path, extra: dict[str, pd.DataFrame] | None = None) -> int:
    """Write and print the results. The exit status is 1 if no fit succeeded."""
    from bayesgp.cli import study_report

    print(study_report.write(results, out, extra))
    print(f"\nThe report is {out / 'report.html'}; results.csv and the pictures are beside it.")
    return 0 if (results["status"] == "ok").any() else 1


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("--scheduler needs Dask. Install it with: pip install 'bayesgp[dask]'") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        raise OSError(
            f"No Dask scheduler answers at {address}. Start one, or leave out --scheduler."
        ) from error
    if not client.nthreads():
        warnings.warn(f"The scheduler at {address} has no workers yet. Waiting for one.", stacklevel=2)
    return client


def _named(paths: list[Path]) -> dict[str, Path]:
    """Name each data set by its file, without the folder, so that the study resumes from anywhere."""
    named: dict[str, Path] = {}
    for path in paths:
        name = Path(path.name.removesuffix(".gz")).stem
        if name in named:
            raise ValueError(f"{named[name]} and {path} would both be the data set {name!r}. Rename one.")
        named[name] = path
    return named
