"""How often `compare`, and plug-in LOO, choose between "ml" and "map" as held-out rows do."""

import argparse

import bayesgp as bg
from tests.benchmarks.tables import SETS, collect, split


def measure(name, seed):
    X, y, *held_out = split(name, 50, seed)
    model = bg.gp_model(X, y, kernel="se")
    fits = {method: bg.fit(model, method, seed=seed, cores=1) for method in ("ml", "map")}
    table = bg.compare(fits, cores=1)
    nlpd = {method: fit.score(*held_out)["nlpd"] for method, fit in fits.items()}
    truth = min(nlpd, key=nlpd.get)
    return {
        "name": name,
        "compare": table.index[0] == truth,
        "plug-in": table["elpd_plugin"].idxmax() == truth,
        "map is better": truth == "map",
        "test gap": abs(nlpd["ml"] - nlpd["map"]),
        "gap in dse": -table["elpd_diff"].iloc[1] / table["dse"].iloc[1],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--log")
    args = parser.parse_args()
    results = collect(measure, [(name, seed) for seed in range(args.splits) for name in SETS], args.log)
    print(results.groupby("name").mean(), f"\n\nAgreement on {len(results)} samples")
    print(results[["compare", "plug-in", "map is better"]].mean().round(3))
    for title, chosen in (
        ("two dse", results["gap in dse"] > 2),
        ("0.2 test nats", results["test gap"] > 0.2),
    ):
        print(f"Gap over {title}: {chosen.sum()} samples")
        print(results.loc[chosen, ["compare", "plug-in"]].mean().round(3))
