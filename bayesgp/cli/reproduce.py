"""``bayesgp reproduce``: the published experiments, and one that goes past them."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

from bayesgp._checks import check_choice, check_count
from bayesgp.cli import files, study_report
from bayesgp.cli.study import report, run_study
from bayesgp.plots import study_step
from bayesgp.plots.canvas import save
from bayesgp.plots.study import error_by_rows
from bayesgp.study import chapelle, datasets, load, published, seven_kernels, store


def kernels(args: Namespace) -> int:
    """Rank Mohammed & Cawley's seven kernels, and check their claims."""
    counts = _replications(args)
    files.check_folder(args.out, study_report.FILES, _sources(args, counts))
    results = run_study(args, args.out, _load(args, counts), seven_kernels(starts=1), replications=counts)
    claims = published.claims(results)
    for claim, found, agrees in claims.itertuples():
        print(f"{claim}: {agrees}.\n  {found}\n")
    return report(results, args.out, {"The paper's claims": claims})


def methods(args: Namespace) -> None:
    """Set each treatment of the hyperparameters against type-II ML, at several sizes."""
    planned = {size: _replications(args, more_than=size) for size in args.train_sizes}
    sources = [path for counts in planned.values() for path in _sources(args, counts)]
    files.check_folder(args.out, ["against_ml.csv", "against_ml.png"], sources)
    for size in planned:
        files.check_folder(args.out / f"train-{size}", study_report.FILES, sources)
    for size, counts in planned.items():
        folder, data = args.out / f"train-{size}", _load(args, counts)
        results = run_study(args, folder, data, published.treatments(), replications=counts, train_size=size)
        study_report.write(results, folder, {})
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


def step(args: Namespace) -> None:
    """Run Chapelle's step function."""
    check_count("--replications", args.replications, least=2)
    files.check_folder(args.out, ["results.csv", "criteria.png", "ratios.png"], [])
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


def _replications(args: Namespace, more_than: float = 0) -> dict[str, int]:
    """Return the replications of each data set that has enough rows, smallest first."""
    rows = {name: int(datasets.describe(name)["rows"]) for name in args.sets or datasets.names()}
    special = dict(args.replications_on)
    for name in special:
        check_choice("data set", name, rows)
    kept = [name for name in sorted(rows, key=rows.__getitem__) if rows[name] > more_than]
    if not (
        counts := {name: special.get(name, args.replications) for name in kept if special.get(name) != 0}
    ):
        raise ValueError("No data set is left to study. Check --sets, --replications-on and the sizes.")
    return counts


def _sources(args: Namespace, names: Any) -> list[Path]:
    return [datasets.locate(name, args.data) for name in names]


def _load(args: Namespace, names: Any) -> dict[str, Any]:
    return {name: datasets.load(name, folder=args.data) for name in names}
