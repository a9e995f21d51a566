"""How often `compare` is confidently wrong on test data, and what following it costs."""

import argparse
from itertools import combinations

import numpy as np
import pandas as pd

import bayesgp as bg
from bayesgp.assessment.comparison import wide_error
from bayesgp.assessment.units import standard_error
from tests.benchmarks.tables import SETS, collect, split

QUIET = {"cores": 1, "progressbar": False}


def measure(name, rows, seed):
    X, y, *test = split(name, rows, seed)
    se, default, options = bg.gp_model(X, y, kernel="se"), bg.gp_model(X, y), {"seed": seed} | QUIET
    fits = {
        "se, ml": bg.fit(se, "ml", **options),
        "se, map": bg.fit(se, "map", **options),
        "map": bg.fit(default, "map", **options),
    }
    # Its 99 inputs would take longer than all other sets together.
    folds = 10 if name == "crime" else None
    if not folds:
        fits["nuts"] = bg.fit(default, "nuts", draws=250, **options)
    found = {}
    for label, fit in fits.items():
        fair, held_out = bg.loo(fit, folds=folds, **QUIET), fit.ensemble.held_out(*test)[1]
        found[label] = {"fair": fair.elpd_i.values.tolist(), "optimism": fair.p, "test": held_out.tolist()}
    return {"fits": found}


def gaps(fits):
    """Each pair as a table of two would show it, beside its gap on as many test rows."""
    for best, other in combinations(sorted(fits.values(), key=lambda fit: -sum(fit["fair"])), 2):
        fair, test = np.subtract(best["fair"], other["fair"]), np.subtract(best["test"], other["test"])
        yield {
            "gap": fair.sum(),
            "dse": standard_error(fair),
            "optimism": best["optimism"],
            "test": len(fair) * test.mean(),
            "test se": len(fair) * standard_error(test) / len(test),
        }


def losses(fits):
    """The test elpd per row that each way of choosing loses to the best fit."""
    table = pd.DataFrame(fits).T
    test, fair = table["test"].map(np.mean), table["fair"].map(sum)
    picks = {"elpd": fair.idxmax(), "elpd_plugin": (fair + table["optimism"].astype(float)).idxmax()}
    picks["default"] = "nuts" if "nuts" in fits else "map"
    return {way: test.max() - test[pick] for way, pick in picks.items()}


def report(samples):
    pairs = pd.DataFrame([pair for fits in samples for pair in gaps(fits)])
    print(f"{len(samples)} samples, {len(pairs)} pairs")
    for title, error in {"dse": pairs["dse"], "wide": wide_error(pairs["dse"], pairs["optimism"])}.items():
        sure = pairs["gap"] > 2 * error
        covered = (pairs["gap"] - pairs["test"]).abs() < 2 * np.hypot(error, pairs["test se"])
        wrong = (sure & (pairs["test"] < 0)).sum()
        print(f"{title}: {wrong} of {sure.sum()} gaps over two are backwards; covers {covered.mean():.0%}")
    print(pd.DataFrame(map(losses, samples)).agg(["mean", "median"]).round(3), "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50)
    parser.add_argument("--splits", type=int, default=2)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--log")
    args = parser.parse_args()
    cases = [(name, args.rows, seed) for seed in range(args.splits) for name in args.sets]
    report(list(collect(measure, cases, args.log)["fits"]))
