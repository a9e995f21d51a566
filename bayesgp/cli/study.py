"""``bayesgp study``: rank strategies across several files."""

import sys
import warnings
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from bayesgp import study
from bayesgp.cli import files, study_report, study_strategies
from bayesgp.data.tables import incomplete
from bayesgp.study.strategy import likelihood_of


def run(args: Namespace) -> int:
    """Do the study."""
    strategies, scripts = study_strategies.choose(args)
    files.check_folder(args.out, study_report.FILES, [*args.files, args.strategies, *scripts])
    classify = any(likelihood_of(strategy).classifies for strategy in strategies.values())
    # Named without the folder, so that the study resumes from anywhere.
    paths: dict[str, Path] = {}
    for path in args.files:
        if (name := Path(path.name.removesuffix(".gz")).stem) in paths:
            raise ValueError(f"{paths[name]} and {path} would both be the data set {name!r}. Rename one.")
        paths[name] = path
    data = {name: files.read_table(path, args, classify, not args.dropna)[:2] for name, path in paths.items()}
    settings = {"replications": args.replications, "train_size": args.train_size}
    results = run_study(args, args.out, data, strategies, **settings)
    gaps = pd.concat({name: X.apply(incomplete).sum() for name, (X, _) in data.items()})
    return report(results, args.out, {"Missing cells that were filled": gaps[gaps > 0].to_frame("cells")})


def run_study(args: Namespace, out: Path, data: Any, strategies: Any, **settings: Any) -> xr.Dataset:
    """Run a study where the options say."""
    settings |= {"seed": args.seed, "cores": args.cores, "progressbar": not args.quiet}
    with _connect(args.scheduler) if args.scheduler else nullcontext() as client:
        try:
            return study.run(data, strategies, out=out, client=client, **settings)
        except KeyboardInterrupt:
            print(f"The finished fits are stored in {out}. The same command resumes.", file=sys.stderr)
            raise


def report(results: xr.Dataset, out: Path, extra: dict[str, pd.DataFrame]) -> int:
    """Write and print the results. The exit status is 1 if no fit succeeded."""
    print(study_report.write(results, out, extra))
    print(f"\nThe report is {out / 'report.html'}; results.csv and the pictures are beside it.")
    return 0 if (results["status"] == "ok").any() else 1


def _connect(address: str) -> Any:
    try:
        from distributed import Client

        client = Client(address, timeout="10s", set_as_default=False)
    except ImportError:
        raise ImportError("--scheduler needs Dask. Install it with: pip install 'bayesgp[dask]'") from None
    except OSError as error:
        raise OSError(f"No Dask scheduler answers at {address}. Start one, or omit --scheduler.") from error
    if not client.nthreads():
        warnings.warn(f"The scheduler at {address} has no workers yet. Waiting for one.", stacklevel=2)
    return client
