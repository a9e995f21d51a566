"""CPU time and peak memory of the explanations on Friedman's function, beside scikit-learn's bare curve."""

import argparse
import resource
import time
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.inspection import partial_dependence

import bayesgp as bg
from tests.helpers import quick_fit

X, y = make_friedman1(500, 10, noise=1.0, random_state=0)
QUIET = {"progressbar": False, "cores": 1}
FITS = {
    "map": lambda: quick_fit(bg.gp_model(X, y)),
    "nuts": lambda: quick_fit(bg.gp_model(X, y), "nuts", chains=2, draws=500),
    "auto": lambda: bg.auto(X, y, seed=0, **QUIET),
    "classes": lambda: quick_fit(bg.gp_model(X, y > 14, likelihood="bernoulli")),
}


def calls(folds):
    """The last two reuse the refits of loo_predict."""
    fair = {"folds": folds, **QUIET}
    return {
        "effects": partial(bg.effects, input=0),
        "importance": bg.importance,
        "plots.effects": bg.plots.effects,
        "loo_predict": partial(bg.loo_predict, **fair),
        "baselines": lambda fit: bg.compare({"GP": fit}, baselines=True, **fair),
        "overview": partial(bg.plots.overview, **fair),
    }


def peak():
    """Return the most memory that the process has held so far, in MB on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def measure(call):
    start = time.process_time()
    call()
    plt.close("all")
    return {"seconds": time.process_time() - start, "peak MB": peak()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", nargs="+", choices=list(FITS), default=["map", "nuts", "auto"])
    parser.add_argument("--folds", type=int)
    args = parser.parse_args()
    peer = GaussianProcessRegressor(kernels.Matern(np.ones(10), nu=2.5), optimizer=None).fit(X, y)
    unit = measure(partial(partial_dependence, peer, X, [0], grid_resolution=30))["seconds"]
    print(f"scikit-learn's partial_dependence, 30 points and no band: {unit:.2f} s")
    for name in args.fits:
        start = time.process_time()
        fit = FITS[name]()
        print(f"{name}: fitted in {time.process_time() - start:.1f} s, peak {peak():.0f} MB")
        table = pd.DataFrame({k: measure(partial(call, fit)) for k, call in calls(args.folds).items()}).T
        print(table.assign(ratio=table["seconds"] / unit).round(1), flush=True)


if __name__ == "__main__":
    main()
