"""``bayesgp reproduce``: the published experiments, and one that goes past them."""

from __future__ import annotations

import argparse
from typing import Any

from bayesgp.cli import study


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

    methods = experiment("methods", "type-II ML, LOO, MAP and NUTS on those sets, as the rows grow", _methods)
    _add_data_arguments(methods)
    text = "training rows, or a fraction of each set (default: 50 150 0.9)"
    methods.add_argument(
        "--train-sizes", nargs="+", type=study.size, default=[50, 150, 0.9], metavar="SIZE", help=text
    )
    study.add_run_arguments(methods, replications=10)

    step = experiment("chapelle", "evidence against LOO on a step function (Chapelle, 2005)", _step)
    study.add_run_arguments(step, replications=100, stored=False)


def _add_data_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", metavar="DIR", help="read the data sets from this folder (default: download and cache)")
    add("--sets", nargs="+", metavar="NAME", help="only these data sets")
    text = "another number of replications for these sets, as in crime=20; 0 leaves one out"
    add("--replications-on", nargs="+", type=_count, default=[], metavar="NAME=N", help=text)


def _count(text: str) -> tuple[str, int]:
    name, _, count = text.partition("=")
    if not count.isdecimal():
        raise argparse.ArgumentTypeError(f"expected NAME=N, such as crime=20, not {text!r}")
    return name, int(count)


def _load(args: argparse.Namespace, more_than: float = 0) -> tuple[dict[str, Any], dict[str, int]]:
    """Return the data sets that have enough rows, smallest first, and each one's replications."""
    from bayesgp._checks import check_choice
    from bayesgp.study import datasets

    rows = {name: int(datasets.describe(name)["rows"]) for name in args.sets or datasets.names()}
    special = dict(args.replications_on)
    for name in special:
        check_choice("data set", name, rows)
    counts = {
        name: special.get(name, args.replications)
        for name in sorted(rows, key=rows.__getitem__)
        if rows[name] > more_than and special.get(name) != 0
    }
    if not counts:
        raise ValueError("No data set is left to study. Check --sets, --replications-on and the sizes.")
    return {name: datasets.load(name, folder=args.data) for name in counts}, counts


def _kernels(args: argparse.Namespace) -> int:
    from bayesgp.study import published, seven_kernels

    data, counts = _load(args)
    results = study.run_study(args, args.out, data, seven_kernels(starts=1), replications=counts)
    claims = published.claims(results)
    for claim, found, agrees in claims.itertuples():
        print(f"{claim}: {agrees}.\n  {found}\n")
    return study.report(results, args.out, {"The paper's claims": claims})


def _methods(args: argparse.Namespace) -> None:
    import matplotlib.pyplot as plt

    from bayesgp.cli import study_report
    from bayesgp.plots.canvas import save
    from bayesgp.plots.study import error_by_rows
    from bayesgp.study import load, published, store

    strategies = published.treatments()
    for size in args.train_sizes:
        data, counts = _load(args, more_than=size)
        folder = args.out / f"train-{size}"
        results = study.run_study(args, folder, data, strategies, replications=counts, train_size=size)
        study_report.write(results, folder)
    # Sizes from earlier calls count too, since the large ones are usually given fewer replications.
    stored = [load(path.parent) for path in args.out.glob(f"train-*/{store.FILE}")]
    stored.sort(key=lambda results: (results.attrs["train_size"] < 1, results.attrs["train_size"]))
    table = published.against_baseline({str(results.attrs["train_size"]): results for results in stored})
    table.to_csv(args.out / "against_ml.csv", index=False)
    figure, panels = plt.subplots(1, 3, figsize=(11, 5), sharey=True, layout="constrained")
    for name, panel in zip(("LOO", "MAP", "NUTS"), panels, strict=True):
        error_by_rows(table, name, published.BASELINE, ax=panel)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    save(figure, args.out / "against_ml.png")
    print("Against SE-ARD by type-II ML: the geometric mean of MSE ratios, and the median NLPD difference")
    print(published.across_sets(table).to_string(float_format="{:.2f}".format))
    print(f"\nThe table and picture by data set are in {args.out}, with a report for each size.")


def _step(args: argparse.Namespace) -> None:
    from bayesgp._checks import check_count
    from bayesgp.plots import study_step
    from bayesgp.plots.canvas import save
    from bayesgp.study import chapelle

    check_count("--replications", args.replications, least=2)
    args.out.mkdir(parents=True, exist_ok=True)
    results = chapelle.step_function(
        replications=args.replications, seed=args.seed, cores=args.cores, progressbar=not args.quiet
    )
    fitted = ["a", "theta", "noise_variance"]
    table = results[[*fitted, "chosen", "ratio"]].to_dataframe(["target", "replication", "criterion"])
    table.to_csv(args.out / "results.csv")
    save(study_step.criteria_against_theta(results), args.out / "criteria.png")
    save(study_step.ratios(results), args.out / "ratios.png")
    medians = results[fitted].median("replication").to_dataframe()
    print(f"Median hyperparameters by the evidence\n{medians.to_string(float_format='{:.3g}'.format)}\n")
    print(f"True MSE over the best in [θ/2, 2θ], in {args.replications} replications")
    print(chapelle.summarize(results).to_string(float_format="{:.3f}".format))
    print(f"\nresults.csv and the pictures are in {args.out}")
