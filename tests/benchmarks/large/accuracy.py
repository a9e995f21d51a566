"""Test error, time and memory on fold 0 of a large table.

python -m tests.benchmarks.large.accuracy kin40k [auto|sparse|cg|boosting]

Reads BAYESGP_TEST_DATA/large. One table per process, so that the peak memory is its own.
"""

import resource
import sys
import time

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

import bayesgp as bg
from tests.benchmarks.large.peers import load

#: The aim for "auto": the RMSE in standard deviations of y.
AIMS = {"kin40k": 0.095, "protein": 0.56, "elevators": 0.362, "pol": 0.09}


def boosting(X, y, X_test, y_test):
    """Print the RMSE of gradient boosting, with its defaults and with up to 2,000 trees."""
    for settings in ({}, {"max_iter": 2000}):
        cpu = time.process_time()
        trees = HistGradientBoostingRegressor(early_stopping=True, random_state=0, **settings).fit(X, y)
        rmse = np.sqrt(np.mean((trees.predict(X_test) - y_test) ** 2))
        print(f"{trees.n_iter_} trees: RMSE {rmse:.4f}, {time.process_time() - cpu:.0f} s CPU")


def main(name, setting="auto"):
    X, y, X_test, y_test = load(name)
    if setting == "boosting":
        boosting(X, y, X_test, y_test)
        return
    wall, cpu = time.perf_counter(), time.process_time()
    fit = bg.fit(bg.gp_model(X, y, solver=setting), "ml", seed=0, progressbar=False)
    score = fit.score(X_test, y_test)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    rmse = score["mse"] ** 0.5
    print(fit)
    print(
        f"{name} {setting}: RMSE {rmse:.4f} (aim {AIMS[name]}), "
        f"nlpd {score['nlpd']:.3f}, 90% coverage {score['coverage']:.3f}, "
        f"{fit.estimate.optima[0].evaluations} gradients on all rows, "
        f"{wall:.0f} s wall, {cpu:.0f} s CPU, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
