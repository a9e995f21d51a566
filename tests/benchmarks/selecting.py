"""Which inputs `select` keeps of Friedman's function, where the first 5 of 20 matter, and in what time.

python -m tests.benchmarks.selecting [--method nuts] [--samples 20] [--cores 2]
"""

import argparse
import time
import warnings

import pandas as pd
from sklearn.datasets import make_friedman1

import bayesgp as bg


def trial(seed, method, cores):
    X, y = make_friedman1(100, 20, noise=1.0, random_state=seed)
    quiet = {"progressbar": False, "cores": cores}
    fit = bg.fit(bg.gp_model(X, y), method, seed=seed, **quiet)
    wall, cpu = time.perf_counter(), time.process_time()
    keep = bg.select(fit, **quiet)["keep"]
    true = int(keep[[f"x{j}" for j in range(5)]].sum())
    times = {"seconds": time.perf_counter() - wall, "cpu seconds": time.process_time() - cpu}
    return {"all five": true == 5, "others": int(keep.sum()) - true, **times}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", default="nuts")
    parser.add_argument("--samples", type=int, default=20)
    parser.add_argument("--cores", type=int)
    args, found = parser.parse_args(), []
    warnings.simplefilter("ignore", UserWarning)
    for seed in range(args.samples):
        found.append(trial(seed, args.method, args.cores))
        print(seed, found[-1], flush=True)
    print(pd.DataFrame(found).mean().round(2).to_string())
