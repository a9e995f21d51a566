"""``bayesgp reproduce``: the published experiments, and one that goes past them."""

from __future__ import annotations

import argparse
from typing import Any

from bayesgp.cli import study

#: Sets with at least this many rows take most of the time.
_LARGE_ROWS = 600


def add_parser(subparsers: Any) -> None:
    """Register the subcommand."""
    text = "redo a published experiment"
    experiments = subparsers.add_parser("reproduce", help=text, description=text).add_subparsers(
        title="experiments", metavar="EXPERIMENT", required=True
    )

    def experiment(name: str, text: str, run: Any) -> argparse.ArgumentParser:
        parser = experiments.add_parser(name, help=text, description=text)
        parser.set_defaults(run=run)
        return parser

    kernels = experiment(
        "mohammed-cawley", "seven kernels by type-II ML on eleven sets (Mohammed & Cawley, 2017)", _kernels
    )
    _add_data_arguments(kernels)
    study.add_run_arguments(kernels, replications=100)


def _add_data_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", metavar="DIR", help="read the data sets from this folder (default: download and cache)")
    add("--sets", nargs="+", metavar="NAME", help="only these data sets")
    text = f"replications for the four sets of over {_LARGE_ROWS} rows; 0 leaves them out (default: the same)"
    add("--large-replications", type=int, metavar="N", help=text)


def _load(args: argparse.Namespace, more_than: int = 0) -> tuple[dict[str, Any], dict[str, int]]:
    """Return the data sets that have enough rows, and each one's replications."""
    from bayesgp.study import datasets

    rows = {name: int(datasets.describe(name)["rows"]) for name in args.sets or datasets.names()}
    large = args.replications if args.large_replications is None else args.large_replications
    counts = {
        name: large if rows[name] >= _LARGE_ROWS else args.replications
        for name in sorted(rows, key=rows.__getitem__)
        if rows[name] > more_than and (large or rows[name] < _LARGE_ROWS)
    }
    return {name: datasets.load(name, folder=args.data) for name in counts}, counts


def _kernels(args: argparse.Namespace) -> int:
    from bayesgp.study import seven_kernels

    data, counts = _load(args)
    results = study.run_study(args, data, seven_kernels(starts=1), replications=counts)
    return 0
