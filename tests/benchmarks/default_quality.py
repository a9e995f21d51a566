"""The default fit against SE-ARD by type-II ML, on held-out rows of the real tables."""

import argparse
import time

import numpy as np

import bayesgp as bg
from tests.benchmarks.tables import SETS, collect, split

#: The default prior's constants were chosen on the other seven.
CONFIRMING = ["concrete", "istanbul", "mpg", "servo"]
#: Enough for the predictions, at a twentieth of the cost, but not for the diagnostics.
SHORT = {"chains": 1, "draws": 150, "tune": 100, "target_accept": 0.8}


def measure(name, rows, seed, short):
    X, y, *held_out = split(name, rows, seed)
    baseline = bg.fit(bg.gp_model(X, y, kernel="se"), "ml", seed=seed, cores=1).score(*held_out)
    began = time.process_time()
    fit = bg.fit(bg.gp_model(X, y), seed=seed, cores=1, **(SHORT if short else {}))
    stats = fit.idata.sample_stats
    return {
        "name": name,
        "rows": rows,
        "seconds": time.process_time() - began,
        "tested": len(held_out[1]),
        "r_hat": fit.summary()["r_hat"].max(),
        "diverging": float(stats["diverging"].mean()),
        "repeated": stats.sizes["draw"] > 1000,
        **fit.score(*held_out),
        **{f"ml_{key}": value for key, value in baseline.items()},
    }


def report(results, short):
    results["log_ratio"] = np.log(results["mse"] / results["ml_mse"])
    results["healthy"] = (results["r_hat"] <= 1.01) & (results["diverging"] < 0.01)
    for rows, part in results.groupby("rows"):
        table = part.groupby("name").agg(
            splits=("mse", "size"),
            mse_ratio=("log_ratio", lambda logs: np.exp(logs.mean())),
            nlpd=("nlpd", "median"),
            ml_nlpd=("ml_nlpd", "median"),
            healthy=("healthy", "mean"),
            repeated=("repeated", "mean"),
            seconds=("seconds", "median"),
        )
        logs = np.log(table["mse_ratio"])
        print(f"\n{rows} training rows")
        print(table.drop(columns=["healthy", "repeated"] if short else []).round(2))
        overall, confirming = np.exp([logs.mean(), logs.reindex(CONFIRMING).mean()])
        print(f"MSE ratio {overall:.3f}, confirming sets {confirming:.3f}")
        print(f"Better median NLPD on {(table['nlpd'] < table['ml_nlpd']).sum()} of {len(table)}")
        print(f"Coverage {np.average(part['coverage'], weights=part['tested']):.1%}")
        if not short:
            print(f"Healthy {part['healthy'].mean():.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[50, 150])
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--log", help="a file that keeps finished fits, so that the run can resume")
    parser.add_argument("--short", action="store_true", help="one short chain in place of the defaults")
    args = parser.parse_args()
    cases = [
        (name, rows, seed, args.short)
        for seed in range(args.splits)
        for rows in args.rows
        for name in args.sets
    ]
    report(collect(measure, cases, args.log), args.short)
