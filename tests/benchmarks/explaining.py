"""CPU time and peak memory of the explanations on Friedman's function, beside scikit-learn's bare curve."""

import argparse
import time
import tracemalloc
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
FITS = {
    "map": lambda: quick_fit(bg.gp_model(X, y), starts=1),
    "nuts": lambda: quick_fit(bg.gp_model(X, y), "nuts", chains=1, draws=200),
    "classes": lambda: quick_fit(bg.gp_model(X, y > 14, likelihood="bernoulli"), starts=1),
    "log-laplace": lambda: quick_fit(bg.gp_model(X, np.exp(y / 10), transform="log"), "laplace", draws=100),
    "auto": lambda: bg.auto(X, y, seed=0, progressbar=False, cores=1),
}
CALLS = {
    "importance": bg.importance,
    "effects": partial(bg.effects, input=0),
    "plots.effects": bg.plots.effects,
}


def measure(call):
    tracemalloc.start()
    start = time.process_time()
    call()
    seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    plt.close("all")
    return {"seconds": seconds, "MB": peak / 1e6}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", nargs="+", choices=list(FITS), default=list(FITS))
    peer = GaussianProcessRegressor(kernels.Matern(np.ones(10), nu=2.5), optimizer=None).fit(X, y)
    unit = measure(partial(partial_dependence, peer, X, [0], grid_resolution=30))["seconds"]
    print(f"scikit-learn's partial_dependence, 30 points and no band: {unit:.2f} s")
    for name in parser.parse_args().fits:
        fit = FITS[name]()
        table = pd.DataFrame({label: measure(partial(call, fit)) for label, call in CALLS.items()}).T
        print(name, table.assign(ratio=table["seconds"] / unit).round(1), sep="\n", flush=True)


if __name__ == "__main__":
    main()
