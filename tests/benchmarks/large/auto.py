"""The CPU time of `auto` on a large table, against that of one default fit by MAP."""

import argparse
import time

import bayesgp as bg
from tests.benchmarks.large.peers import load
from tests.benchmarks.tables import collect


def measure(contender, name, rows):
    X, y, *test = load(name)
    X, y, options, began = (
        X[:rows],
        y[:rows],
        {"seed": 0, "progressbar": False, "cores": 1},
        time.process_time(),
    )
    fit = bg.auto(X, y, **options) if contender == "auto" else bg.fit(bg.gp_model(X, y), "map", **options)
    found = {"contender": contender, "rows": len(y), "seconds": time.process_time() - began}
    print(fit, found, sep="\n", flush=True)
    return found | fit.score(*test)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", default="protein")
    parser.add_argument("--rows", type=int, default=40_000)
    parser.add_argument("--contenders", nargs="+", default=["auto", "map"], choices=["auto", "map"])
    parser.add_argument("--log")
    args = parser.parse_args()
    print(collect(measure, [(each, args.name, args.rows) for each in args.contenders], args.log))
