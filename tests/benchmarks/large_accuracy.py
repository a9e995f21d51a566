"""Test error, time and memory on fold 0 of a large table.

python -m tests.benchmarks.large_accuracy kin40k [auto|wide|cg]

Reads BAYESGP_TEST_DATA/large. One table per process, so that the peak memory is its own.
"""

import os
import resource
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayesgp as bg

#: RMSE in standard deviations of y: the aim for "auto", and that of published full-kernel GPs.
REFERENCE = {
    "kin40k": (0.15, 0.099),
    "protein": (0.63, 0.550),
    "elevators": (0.375, 0.364),
    "pol": (0.125, 0.117),
}


def wide(X, y):
    """Spend the time on 4,000 basis points, with hyperparameters fixed by the exact GP of 2,000 rows."""
    rows = np.random.default_rng(0).choice(len(y), 2000, replace=False)
    pilot = bg.fit(bg.gp_model(X[rows], y[rows]), "map", seed=0, starts=1, progressbar=False).idata.posterior
    lengthscale, amplitude, noise = (
        pilot[name].values[0, 0] for name in ("lengthscale", "amplitude", "noise")
    )
    kernel = bg.kernels.Matern(lengthscale, amplitude)
    return bg.gp_model(X, y, kernel=kernel, noise=float(noise), solver=bg.solvers.Sparse(4000))


MODELS = {"auto": bg.gp_model, "wide": wide, "cg": partial(bg.gp_model, solver=bg.solvers.CG(tolerance=1e-3))}


def load(name):
    """Return the training X and y, then the test X and y, with y in its standard deviations."""
    folder = Path(os.environ["BAYESGP_TEST_DATA"], "large")
    table = pd.read_csv(folder / f"{name}.csv.gz").to_numpy()
    test = pd.read_csv(folder / f"{name}_folds.csv").to_numpy()[:, -1] == 0
    X, y = table[:, :-1], table[:, -1] / table[~test, -1].std()
    X = X[:, np.ptp(X[~test], axis=0) > 0]
    return X[~test], y[~test], X[test], y[test]


def main(name, setting="auto"):
    X, y, X_test, y_test = load(name)
    wall, cpu = time.perf_counter(), time.process_time()
    fit = bg.fit(MODELS[setting](X, y), "ml", seed=0, progressbar=False)
    score = fit.score(X_test, y_test)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    rmse, (aim, published) = score["mse"] ** 0.5, REFERENCE[name]
    print(fit)
    print(
        f"{name} {setting}: RMSE {rmse:.4f} (aim {aim}; {rmse / published:.2f} of published), "
        f"nlpd {score['nlpd']:.3f}, 90% coverage {score['coverage']:.3f}, "
        f"{fit._record.estimate.optima[0].evaluations} gradients on all rows, "
        f"{wall:.0f} s wall, {cpu:.0f} s CPU, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
