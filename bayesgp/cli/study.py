"""``bayesgp study``: which strategy is best across these files?"""

from __future__ import annotations

import argparse
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import xarray as xr


def add_run_arguments(parser: argparse.ArgumentParser, replications: int) -> None:
    """Add the options that say how much to run, and where."""
    add = parser.add_argument
    add("--out", required=True, metavar="DIR", help="the folder for the results; name it again to resume")
    add("--replications", type=int, default=replications, metavar="N", help=f"(default: {replications})")
    add("--seed", type=int, default=0, metavar="S", help="(default: 0)")
    add("--cores", type=int, metavar="N", help="the most cores to use (default: all)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")
    add("--quiet", action="store_true", help="show no progress")


def run_study(args: argparse.Namespace, data: Any, strategies: Any, **settings: Any) -> xr.Dataset:
    """Run a study as the options say."""
    from bayesgp.study import run

    return run(
        data,
        strategies,
        seed=args.seed,
        out=args.out,
        cores=args.cores,
        progressbar=not args.quiet,
        **settings,
    )
